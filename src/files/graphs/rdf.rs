//! RDF as a property graph: a resource is a node, its `rdf:type` is a label, a literal is a property, and any other
//! triple is an edge.

use std::io::BufRead;

use oxrdf::vocab::{rdf, xsd};
use oxrdf::{Literal, Quad, Term};
use oxttl::{NQuadsParser, TriGParser, TurtleSyntaxError};
use rustc_hash::FxHashMap;
use surmise_common::{Error, ExecutionContext, Reservation, Result};
use surmise_storage::Value;
use xxhash_rust::xxh3::Xxh3Default;

use super::LABEL_COLUMN;
use crate::files::TableRole;
use crate::files::memory_table::MemoryTable;
use crate::files::records::for_each_line;

/// Resolves relative IRIs, and is removed from them again.
const BASE_IRI: &str = "surmise-base:/";
const BLANK_PREFIX: &str = "_:";
/// The local names of the predicates that give a node's `name`, by priority.
const NAME_PREDICATES: [&str; 3] = ["prefLabel", "label", "name"];
const ALIAS_PREDICATES: [&str; 3] = ["altLabel", "hasExactSynonym", "alternateName"];
/// `IAO_0000115` is the definition of a term in the OBO ontologies.
const DOCUMENT_PREDICATES: [&str; 5] = ["definition", "IAO_0000115", "comment", "description", "abstract"];
const INTEGER_TYPES: [&str; 13] = [
    "integer",
    "long",
    "int",
    "short",
    "byte",
    "nonNegativeInteger",
    "positiveInteger",
    "nonPositiveInteger",
    "negativeInteger",
    "unsignedLong",
    "unsignedInt",
    "unsignedShort",
    "unsignedByte",
];
/// The estimated memory usage of an interned IRI or a literal, excluding its text.
const TERM_OVERHEAD_BYTES: usize = 96;

/// Numbers IRIs in order of first occurrence.
#[derive(Default)]
struct IriInterner {
    indexes: FxHashMap<String, usize>,
    iris: Vec<String>,
    first_lines: Vec<u64>,
}

impl IriInterner {
    fn intern(&mut self, iri: &str, line_number: u64, memory: &mut Reservation) -> Result<usize> {
        let iri = iri.strip_prefix(BASE_IRI).unwrap_or(iri);
        if let Some(&index) = self.indexes.get(iri) {
            return Ok(index);
        }
        memory.grow(TERM_OVERHEAD_BYTES + 2 * iri.len())?;
        self.indexes.insert(iri.to_owned(), self.iris.len());
        self.iris.push(iri.to_owned());
        self.first_lines.push(line_number);
        Ok(self.iris.len() - 1)
    }

    /// Returns the local name of each IRI, or the whole IRI if another has the same local name.
    fn build_short_names(&self) -> Vec<&str> {
        let mut use_counts = FxHashMap::<&str, usize>::default();
        self.iris.iter().for_each(|iri| *use_counts.entry(get_local_name(iri)).or_default() += 1);
        self.iris
            .iter()
            .map(|iri| Some(get_local_name(iri)).filter(|name| use_counts[name] == 1).unwrap_or(iri))
            .collect()
    }
}

fn get_local_name(iri: &str) -> &str {
    iri.rsplit(['#', '/', ':']).next().filter(|name| !name.is_empty()).unwrap_or(iri)
}

enum Object {
    Node(usize),
    Class(usize),
    Literal { value: Value, is_english: bool },
}

struct Statement {
    line_number: u64,
    subject: usize,
    predicate: usize,
    object: Object,
}

struct RdfGraph {
    role: TableRole,
    nodes: IriInterner,
    predicates: IriInterner,
    classes: IriInterner,
    /// Only those that `role` needs.
    statements: Vec<Statement>,
    /// Hashes the text, whose blank nodes are not those of any other file.
    hasher: Xxh3Default,
    memory: Reservation,
}

pub(super) fn read_rdf(
    text: &mut dyn BufRead,
    is_turtle: bool,
    role: TableRole,
    mut table: MemoryTable,
    context: &ExecutionContext,
) -> Result<MemoryTable> {
    let (nodes, predicates, classes, statements, hasher) = Default::default();
    let mut graph =
        RdfGraph { role, nodes, predicates, classes, statements, hasher, memory: context.reserve_memory(0)? };
    let mut turtle = TriGParser::new().with_base_iri(BASE_IRI).expect("the base IRI is valid").low_level();
    let (mut lines, mut last_line_number) = (NQuadsParser::new().low_level(), 1);
    // The parser gets one line at a time, so that each triple has a line number. `None` ends the input.
    let mut parse_line = |line_number: u64, line: Option<&str>| {
        graph.hasher.update(line.unwrap_or_default().trim_end().as_bytes());
        match (line, is_turtle) {
            (Some(line), true) => turtle.extend_from_slice(line.as_bytes()),
            (Some(line), false) => lines.extend_from_slice(line.as_bytes()),
            (None, true) => turtle.end(),
            (None, false) => lines.end(),
        }
        let convert_error = |error: TurtleSyntaxError| {
            let format_name = if is_turtle { "Turtle" } else { "N-Triples" };
            Error::data(format!("this is not valid {format_name}: {}", error.message().replace(char::is_control, " ")))
        };
        let mut quads = std::iter::from_fn(|| if is_turtle { turtle.parse_next() } else { lines.parse_next() });
        quads.try_for_each(|quad| graph.add_quad(line_number, quad.map_err(convert_error)?))
    };
    for_each_line(text, |line_number, line| {
        last_line_number = line_number;
        parse_line(line_number, Some(line))
    })?;
    parse_line(last_line_number, None).map_err(|error| error.at(format_args!("line {last_line_number}")))?;
    graph.fill_table(&mut table, context).map(|()| table)
}

impl RdfGraph {
    fn intern_node(&mut self, term: Term, line_number: u64) -> Result<usize> {
        match term {
            Term::NamedNode(node) => self.nodes.intern(node.as_str(), line_number, &mut self.memory),
            blank => self.nodes.intern(&blank.to_string(), line_number, &mut self.memory),
        }
    }

    fn add_quad(&mut self, line_number: u64, Quad { subject, predicate, object, .. }: Quad) -> Result<()> {
        let subject = self.intern_node(subject.into(), line_number)?;
        let object = match object {
            Term::NamedNode(class) if predicate == rdf::TYPE => {
                Object::Class(self.classes.intern(class.as_str(), line_number, &mut self.memory)?)
            }
            Term::Literal(literal) => {
                self.memory.grow(if self.role == TableRole::Edges {
                    0
                } else {
                    TERM_OVERHEAD_BYTES + literal.value().len()
                })?;
                let is_english = literal.language().is_none_or(|language| language.split('-').next() == Some("en"));
                Object::Literal { value: convert_literal(&literal), is_english }
            }
            node => Object::Node(self.intern_node(node, line_number)?),
        };
        if matches!(object, Object::Node(_)) == (self.role == TableRole::Edges) {
            let predicate = self.predicates.intern(predicate.as_str(), line_number, &mut self.memory)?;
            self.memory.grow(2 * size_of::<Statement>())?;
            self.statements.push(Statement { line_number, subject, predicate, object });
        }
        Ok(())
    }

    fn fill_table(mut self, table: &mut MemoryTable, context: &ExecutionContext) -> Result<()> {
        let file_hash = self.hasher.digest();
        for (index, iri) in self.nodes.iris.iter_mut().enumerate().filter(|(_, iri)| iri.starts_with(BLANK_PREFIX)) {
            *iri = format!("{BLANK_PREFIX}{file_hash:016x}-{index}");
        }
        if self.role == TableRole::Nodes {
            self.statements.sort_by_key(|statement| (statement.subject, statement.predicate));
            return self.fill_node_table(table, context);
        }
        let (predicate_names, ids) = (self.predicates.build_short_names(), &self.nodes.iris);
        for (index, Statement { line_number, subject, predicate, object }) in self.statements.iter().enumerate() {
            context.check_cancelled_periodically(index)?;
            let local_name = || get_local_name(&self.predicates.iris[*predicate]);
            let is_selected = || match self.role {
                TableRole::Aliases => ALIAS_PREDICATES.contains(&local_name()),
                _ => DOCUMENT_PREDICATES.contains(&local_name()),
            };
            match object {
                Object::Node(target) => {
                    table.push_row(*line_number, &[&ids[*subject], predicate_names[*predicate], &ids[*target]])?;
                }
                Object::Literal { value: Value::String(text), .. } if is_selected() && !text.trim().is_empty() => {
                    table.push_row(*line_number, &[&ids[*subject], text])?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn fill_node_table(&self, table: &mut MemoryTable, context: &ExecutionContext) -> Result<()> {
        let (predicate_names, class_names) = (self.predicates.build_short_names(), self.classes.build_short_names());
        let name_ranks =
            self.predicates.iris.iter().map(|iri| NAME_PREDICATES.iter().position(|name| *name == get_local_name(iri)));
        let name_ranks: Vec<Option<usize>> = name_ranks.collect();
        let mut groups = self.statements.chunk_by(|a, b| a.subject == b.subject).peekable();
        for (node, id) in self.nodes.iris.iter().enumerate() {
            context.check_cancelled_periodically(node)?;
            let statements = groups.next_if(|group| group[0].subject == node).unwrap_or_default();
            let names = statements.iter().filter_map(|statement| match &statement.object {
                Object::Literal { value, is_english } => Some(((!is_english, name_ranks[statement.predicate]?), value)),
                _ => None,
            });
            let name = names.min_by_key(|(rank, _)| *rank).map(|(_, value)| value);
            for group in statements.chunk_by(|a, b| a.predicate == b.predicate) {
                let (predicate, mut labels, mut values) = (group[0].predicate, Vec::new(), Vec::new());
                for statement in group {
                    match &statement.object {
                        Object::Class(class) => labels.push(class_names[*class].into()),
                        Object::Literal { value, .. } => values.push(value.clone()),
                        Object::Node(_) => {}
                    }
                }
                values.dedup();
                if !labels.is_empty() {
                    table.push_cell(LABEL_COLUMN, Value::List(labels.into()))?;
                }
                let key = Some(predicate_names[predicate])
                    .filter(|key| *key != "name")
                    .unwrap_or(&self.predicates.iris[predicate]);
                match &values[..] {
                    [] => {}
                    [value] if name_ranks[predicate].is_some() && Some(value) == name => {}
                    [value] => table.push_cell(key, value.clone())?,
                    _ => table.push_cell(key, Value::List(values.into()))?,
                }
            }
            name.map_or(Ok(()), |name| table.push_cell("name", name.clone()))?;
            table.push_row(self.nodes.first_lines[node], &[id])?;
        }
        Ok(())
    }
}

/// A literal that is not valid for its type, or that no value can hold exactly, keeps its text.
fn convert_literal(literal: &Literal) -> Value {
    let (text, namespace) = (literal.value(), xsd::STRING.as_str().trim_end_matches("string"));
    let value = match literal.datatype().as_str().strip_prefix(namespace).unwrap_or_default() {
        "boolean" => match text {
            "true" | "1" => Some(Value::Bool(true)),
            "false" | "0" => Some(Value::Bool(false)),
            _ => None,
        },
        "decimal" | "double" | "float" => text.parse().ok().map(Value::Float),
        "date" | "time" | "dateTime" | "dateTimeStamp" | "duration" | "dayTimeDuration" | "yearMonthDuration" => {
            crate::files::parse_iso_temporal(text)
        }
        datatype if INTEGER_TYPES.contains(&datatype) => text.parse().ok().map(Value::Int),
        _ => None,
    };
    value.unwrap_or_else(|| text.into())
}
