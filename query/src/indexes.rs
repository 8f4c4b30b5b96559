//! `CREATE`, `DROP` and `SHOW` of indexes and uniqueness constraints.
//!
//! Storage knows no names, and its hash index covers a key for all labels. So each declaration is recorded in an
//! artifact, which allows dropping it by name and keeps a key hashed while any declaration needs it.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};
use surmise_common::{Error, ExecutionContext, Result, format_suggestion, parse_options, reject_options};
use surmise_storage::{EntityKind, Graph, ID_KEY, IndexDefinition, IndexKind, TextAnalyzer, VectorMetric};

use crate::command::{CommandContext, ResultTable};
use crate::datum::{Datum, Type};
use crate::procedure::{Invocation, Procedure};
use crate::syntax::command::{IndexTarget, SchemaCommand, SchemaKind};
use crate::value::{QuotedName, Value};

const ARTIFACT_KIND: &str = "schema";
const ARTIFACT_NAME: &str = "indexes";

/// The aliases and defaults read the declarations of format 1.
#[derive(Clone, Serialize, Deserialize)]
struct IndexDeclaration {
    name: Option<String>,
    unique: bool,
    #[serde(default)]
    is_edge: bool,
    #[serde(alias = "label", deserialize_with = "deserialize_names")]
    owners: Vec<String>,
    #[serde(alias = "key", deserialize_with = "deserialize_names")]
    keys: Vec<String>,
    /// Its entry in the catalog's `indexes`. `None` if it has only a hash index.
    #[serde(default)]
    index_id: Option<u32>,
}

fn deserialize_names<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Names {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::Many(names) => names,
    })
}

impl IndexDeclaration {
    fn find_definition<'a>(&self, graph: &'a Graph) -> Option<&'a IndexDefinition> {
        graph.catalog().indexes.iter().find(|index| Some(index.id) == self.index_id)
    }

    fn get_kind(&self, graph: &Graph) -> SchemaKind {
        match self.find_definition(graph).map(|index| index.kind) {
            Some(IndexKind::FullText(_)) => SchemaKind::FullText,
            Some(IndexKind::Vector { .. }) => SchemaKind::Vector,
            _ if self.unique => SchemaKind::UniqueConstraint,
            _ => SchemaKind::Range,
        }
    }

    fn get_type_name(&self, graph: &Graph) -> &'static str {
        match self.get_kind(graph) {
            SchemaKind::FullText => "FULLTEXT",
            SchemaKind::Vector => "VECTOR",
            _ if self.index_id.is_some() => "RANGE",
            _ => "HASH",
        }
    }

    /// Returns its name, or one that is derived from what it covers.
    fn get_name(&self, graph: &Graph) -> String {
        self.name.clone().unwrap_or_else(|| {
            let prefix = if self.unique { "unique" } else { self.get_type_name(graph) }.to_lowercase();
            [prefix].iter().chain(&self.owners).chain(&self.keys).join("_")
        })
    }

    /// Returns the key of its hash index, which serves `=` and `IN` faster than a range index does.
    fn get_hashed_key(&self, graph: &Graph) -> Option<&str> {
        let is_hashed = matches!(self.get_kind(graph), SchemaKind::UniqueConstraint | SchemaKind::Range);
        (is_hashed && !self.is_edge && self.keys.len() == 1).then(|| &*self.keys[0])
    }

    /// Returns the `OPTIONS` that recreate it.
    fn build_options(&self, graph: &Graph) -> Option<Value> {
        let mut entries: Vec<(Arc<str>, Value)> = Vec::new();
        match self.find_definition(graph)?.kind {
            IndexKind::Range => return None,
            IndexKind::FullText(analyzer) => {
                entries.push(("fulltext.analyzer".into(), format!("{analyzer:?}").to_lowercase().into()))
            }
            IndexKind::Vector { metric, dimensions } => {
                entries.extend(dimensions.map(|dimensions| ("vector.dimensions".into(), dimensions.into())));
                entries.push(("vector.similarity_function".into(), format!("{metric:?}").to_lowercase().into()));
            }
        }
        Some(Value::Map(vec![("indexConfig".into(), Value::Map(entries))]))
    }

    fn format_statement(&self, graph: &Graph) -> String {
        let name = self.name.as_ref().map(|name| format!(" `{}`", name.replace('`', "``"))).unwrap_or_default();
        let owners = self.owners.iter().map(|owner| QuotedName(owner)).join("|");
        let pattern = if self.is_edge { format!("()-[n:{owners}]-()") } else { format!("(n:{owners})") };
        let keys = self.keys.iter().map(|key| format!("n.{}", QuotedName(key))).join(", ");
        let options = self.build_options(graph).map(|options| format!(" OPTIONS {options}")).unwrap_or_default();
        match self.get_kind(graph) {
            SchemaKind::UniqueConstraint => format!("CREATE CONSTRAINT{name} FOR {pattern} REQUIRE {keys} IS UNIQUE"),
            SchemaKind::Range => format!("CREATE INDEX{name} FOR {pattern} ON ({keys})"),
            SchemaKind::FullText => format!("CREATE FULLTEXT INDEX{name} FOR {pattern} ON EACH [{keys}]{options}"),
            SchemaKind::Vector => format!("CREATE VECTOR INDEX{name} FOR {pattern} ON ({keys}){options}"),
        }
    }
}

fn load_declarations(graph: &Graph) -> Result<Arc<Vec<IndexDeclaration>>> {
    let decode = |bytes: &[u8]| serde_json::from_slice(bytes).map_err(Error::damaged);
    Ok(graph.load_artifact(ARTIFACT_KIND, ARTIFACT_NAME, decode)?.unwrap_or_default())
}

/// Returns the statements that recreate all indexes and constraints.
pub fn dump_declarations(graph: &Graph) -> Result<Vec<String>> {
    Ok(load_declarations(graph)?.iter().map(|declaration| declaration.format_statement(graph)).collect())
}

/// Returns the index `name`, which must cover `entity` and be of the type `type_name`, such as `VECTOR`.
pub fn find_index<'a>(
    graph: &'a Graph,
    name: &str,
    type_name: &str,
    entity: EntityKind,
) -> Result<&'a IndexDefinition> {
    let declarations = load_declarations(graph)?;
    let indexes = declarations.iter().filter(|declaration| declaration.get_type_name(graph) == type_name);
    let indexes =
        indexes.filter_map(|declaration| Some((declaration.get_name(graph), declaration.find_definition(graph)?)));
    let indexes = indexes.filter(|(_, index)| index.entity == entity).collect_vec();
    indexes.iter().find(|(other, _)| other == name).map(|(_, index)| *index).ok_or_else(|| {
        let hint = format_suggestion(name, indexes.iter().map(|(name, _)| name.as_str()));
        let (type_name, entities) =
            (type_name.to_lowercase(), if entity == EntityKind::Node { "nodes" } else { "edges" });
        Error::query(format!(
            "there is no {type_name} index `{name}` on {entities}.{hint} SHOW INDEXES lists the indexes"
        ))
    })
}

pub(crate) fn declare_procedures() -> Vec<Procedure> {
    const OUTPUTS: [(&str, Type); 8] = [
        ("name", Type::String),
        ("type", Type::String),
        ("entityType", Type::String),
        ("labelsOrTypes", Type::List),
        ("properties", Type::List),
        ("createStatement", Type::String),
        ("options", Type::Map),
        ("state", Type::String),
    ];
    vec![
        Procedure::new("db.indexes", |call| list_declarations(call, false))
            .with_optional_input("type", Type::String)
            .with_outputs(&OUTPUTS),
        Procedure::new("db.constraints", |call| list_declarations(call, true)).with_outputs(&OUTPUTS[..6]),
    ]
}

fn list_declarations(call: &mut Invocation, unique: bool) -> Result<()> {
    let (graph, expected_type) = (call.graph, call.arguments.first().and_then(Datum::as_str));
    let build_row = |declaration: &IndexDeclaration| {
        let type_name = if unique { "UNIQUENESS" } else { declaration.get_type_name(graph) };
        let is_listed =
            declaration.unique == unique && expected_type.is_none_or(|name| name.eq_ignore_ascii_case(type_name));
        is_listed.then(|| {
            vec![
                declaration.get_name(graph).into(),
                type_name.into(),
                if declaration.is_edge { "RELATIONSHIP" } else { "NODE" }.into(),
                declaration.owners.iter().cloned().collect(),
                declaration.keys.iter().cloned().collect(),
                declaration.format_statement(graph).into(),
                declaration.build_options(graph).as_ref().into(),
                "ONLINE".into(),
            ]
        })
    };
    call.emit_all(load_declarations(graph)?.iter().filter_map(build_row).sorted())
}

type JsonMap = serde_json::Map<String, serde_json::Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct IndexOptions {
    index_config: JsonMap,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FullTextConfig {
    #[serde(rename = "fulltext.analyzer")]
    analyzer: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VectorConfig {
    #[serde(rename = "vector.dimensions")]
    dimensions: Option<std::num::NonZeroU32>,
    #[serde(rename = "vector.similarity_function")]
    similarity_function: Option<String>,
}

/// Returns `None` for a constraint.
fn parse_index_kind(command: &SchemaCommand, options: JsonMap) -> Result<Option<IndexKind>> {
    if !command.create || matches!(command.kind, SchemaKind::UniqueConstraint | SchemaKind::Range) {
        return reject_options(&options).map(|()| (command.kind == SchemaKind::Range).then_some(IndexKind::Range));
    }
    let config = parse_options::<IndexOptions>(options)?.index_config;
    if command.kind == SchemaKind::FullText {
        return Ok(Some(IndexKind::FullText(match parse_options::<FullTextConfig>(config)?.analyzer.as_deref() {
            None | Some("english") => TextAnalyzer::English,
            Some("standard" | "standard-no-stop-words") => TextAnalyzer::Standard,
            Some(other) => {
                return Err(Error::query(format!("unknown analyzer '{other}'. Use 'english' or 'standard'")));
            }
        })));
    }
    let VectorConfig { dimensions, similarity_function } = parse_options(config)?;
    let metric = match similarity_function.map(|name| name.to_lowercase()).as_deref() {
        None | Some("cosine") => VectorMetric::Cosine,
        Some("euclidean") => VectorMetric::Euclidean,
        Some(other) => {
            return Err(Error::query(format!("unknown similarity function '{other}'. Use 'cosine' or 'euclidean'")));
        }
    };
    Ok(Some(IndexKind::Vector { metric, dimensions: dimensions.map(Into::into) }))
}

pub(crate) fn run_schema_command(command: &SchemaCommand, context: CommandContext<'_>) -> Result<ResultTable> {
    let index_kind = parse_index_kind(command, context.options)?;
    let graph = context.transaction.graph_for_write()?;
    let mut declarations = load_declarations(graph)?.to_vec();
    let SchemaCommand { create, kind, name, target, conditional } = command;
    let unique = *kind == SchemaKind::UniqueConstraint;
    let object_kind = if unique { "constraint" } else { "index" };
    let is_match = |other: &IndexDeclaration| {
        let other_target =
            IndexTarget { is_edge: other.is_edge, owners: other.owners.clone(), keys: other.keys.clone() };
        let has_same_target = other.get_kind(graph) == *kind && *target == Some(other_target);
        has_same_target || (other.unique == unique && *name == Some(other.get_name(graph)))
    };
    match (declarations.iter().position(is_match), target.clone()) {
        (None, Some(IndexTarget { is_edge, owners, keys })) if *create => {
            let mut declaration =
                IndexDeclaration { name: name.clone(), unique, is_edge, owners, keys, index_id: None };
            create_declared(graph, &mut declaration, index_kind, context.context)?;
            declarations.push(declaration);
        }
        (Some(position), _) if !create => {
            let dropped = declarations.remove(position);
            drop_declared(graph, &dropped, &declarations, context.context)?;
        }
        _ if *conditional => return Ok(ResultTable::default()),
        (Some(position), _) => {
            let IndexDeclaration { owners, keys, .. } = &declarations[position];
            let (owners, keys) = (owners.join("|"), keys.join(", "));
            return Err(Error::query(format!(
                "that {object_kind} exists already, on :{owners}({keys}). Add IF NOT EXISTS to allow that"
            )));
        }
        (None, _) => {
            let names = declarations.iter().filter_map(|other| other.name.as_deref());
            let hint = name.as_ref().map(|name| format_suggestion(name, names)).unwrap_or_default();
            return Err(Error::query(format!("there is no such {object_kind}.{hint} Add IF EXISTS to allow that")));
        }
    }
    let bytes = serde_json::to_vec(&declarations).map_err(std::io::Error::from)?;
    graph.put_artifact(ARTIFACT_KIND, ARTIFACT_NAME, &bytes).map(|()| ResultTable::default())
}

fn create_declared(
    graph: &mut Graph,
    declaration: &mut IndexDeclaration,
    index_kind: Option<IndexKind>,
    context: &ExecutionContext,
) -> Result<()> {
    let entity = if declaration.is_edge { EntityKind::Edge } else { EntityKind::Node };
    let intern_owner = if declaration.is_edge { Graph::intern_type } else { Graph::intern_label };
    let owners = declaration.owners.iter().map(|owner| intern_owner(graph, owner)).collect_vec();
    let keys = declaration.keys.iter().map(|key| graph.intern_key(key)).collect_vec();
    let Some(kind) = index_kind else {
        return graph.set_unique_constraint(owners[0], keys[0], true, context).map(drop);
    };
    let definition = IndexDefinition { id: 0, entity, owners, keys: keys.clone(), kind };
    declaration.index_id = Some(graph.create_property_index(definition, context)?);
    declaration.get_hashed_key(graph).map_or(Ok(()), |_| graph.create_index(keys[0], context).map(drop))
}

fn drop_declared(
    graph: &mut Graph,
    dropped: &IndexDeclaration,
    remaining: &[IndexDeclaration],
    context: &ExecutionContext,
) -> Result<()> {
    let (key, hashed_key) = (graph.intern_key(&dropped.keys[0]), dropped.get_hashed_key(graph));
    if dropped.unique {
        let label = graph.intern_label(&dropped.owners[0]);
        graph.set_unique_constraint(label, key, false, context)?;
    }
    if key != ID_KEY && hashed_key.is_some() && remaining.iter().all(|other| other.get_hashed_key(graph) != hashed_key)
    {
        graph.drop_index(key)?;
    }
    dropped.index_id.into_iter().for_each(|index_id| graph.drop_property_index(index_id));
    Ok(())
}
