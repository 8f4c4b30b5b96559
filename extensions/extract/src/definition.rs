//! An extractor's declaration: its relation, and its rules, pack or description.

use std::sync::Arc;

use rkyv::util::AlignedVec;
use surmise_common::{Error, Result, format_suggestion};
use surmise_ext_support::statements::format_pattern;
use surmise_query::lookup::find_edges_between;
use surmise_storage::{Codec, EdgeId, Graph, NodeId};

use crate::fingerprint::fingerprint_fields;
use crate::packs::RulePack;
use crate::records::{Convert, Stored, convert_fields, extractors_v2, v1};
use crate::rule_syntax::Rule;

const DEFINITION_ARTIFACT: &str = "extractor";
pub(crate) const TRAINED_ARTIFACT: &str = "trained extractor";

/// The edge pattern that an extractor extracts.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Relation {
    /// The source and target labels.
    pub labels: [String; 2],
    pub edge_type: String,
    pub directed: bool,
}

#[derive(Clone)]
pub(crate) struct Extractor {
    pub name: String,
    pub relation: Relation,
    pub rules: Vec<Rule>,
    /// The pack whose pretrained model it starts from.
    pub model: Option<RulePack>,
    /// The relation as a statement about `{source}` and `{target}`.
    pub description: Option<String>,
}

fingerprint_fields!(Relation { labels, edge_type, directed });
convert_fields!(Relation <=> v1::Relation { labels, edge_type, directed });
convert_fields!(Rule <=> v1::Rule { name, vote, condition });
convert_fields!(Extractor <=> extractors_v2::Extractor { name, relation, rules, model, description });

impl Convert for Option<RulePack> {
    type Record = Option<String>;

    fn into_record(self) -> Self::Record {
        self.map(|pack| pack.get_name().to_owned())
    }

    fn from_record(name: Self::Record) -> Self {
        RulePack::from_name(&name?)
    }
}

impl Stored for Extractor {
    const VERSION: u32 = 2;

    fn decode_version(version: u32, body: &AlignedVec) -> Result<Self> {
        if version != 1 {
            return Self::decode_current_version(version, body);
        }
        let v1::Extractor { name, relation, rules } = v1::Extractor::decode(body)?;
        let rules = Vec::from_record(rules);
        Ok(Self {
            name,
            relation: Relation::from_record(relation),
            model: RulePack::from_rules(&rules),
            rules,
            description: None,
        })
    }
}

impl Relation {
    pub fn find_edges(&self, graph: &Graph, endpoints: [NodeId; 2]) -> Result<Vec<EdgeId>> {
        find_edges_between(graph, &self.edge_type, endpoints, self.directed)
    }

    /// Returns whether `endpoints` have an edge that did not come from `ACCEPT`.
    pub fn is_curated(&self, graph: &Graph, endpoints: [NodeId; 2]) -> Result<bool> {
        self.find_edges(graph, endpoints)?
            .into_iter()
            .try_fold(false, |found, edge| Ok(found || !graph.is_accepted(edge)?))
    }

    /// Whether a pair and its reverse are the same edge between nodes of one label.
    pub fn is_symmetric(&self) -> bool {
        !self.directed && self.labels[0] == self.labels[1]
    }

    /// Returns the canonical order of the pair: ascending if the relation is symmetric.
    pub fn canonicalize_pair(&self, source: NodeId, target: NodeId) -> [NodeId; 2] {
        if source > target && self.is_symmetric() { [target, source] } else { [source, target] }
    }
}

impl std::fmt::Display for Relation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format_pattern(self.labels.each_ref().map(Some), &self.edge_type, self.directed))
    }
}

impl Extractor {
    pub fn find_by_name(graph: &Graph, name: &str) -> Result<Option<Arc<Self>>> {
        graph.load_artifact(DEFINITION_ARTIFACT, name, Self::from_bytes)
    }

    pub fn get_by_name(graph: &Graph, name: &str) -> Result<Arc<Self>> {
        Self::find_by_name(graph, name)?.ok_or_else(|| {
            let hint = format_suggestion(name, graph.list_artifacts(DEFINITION_ARTIFACT));
            let suggestion = format!("Declare it with CREATE EXTRACTOR {name} FOR (:A)-[:T]->(:B)");
            Error::query(format!("there is no extractor `{name}`.{hint} {suggestion}"))
        })
    }

    pub fn list_all(graph: &Graph) -> Result<Vec<Arc<Self>>> {
        graph.list_artifacts(DEFINITION_ARTIFACT).into_iter().map(|name| Self::get_by_name(graph, name)).collect()
    }

    pub fn get_rule_index(&self, name: &str) -> Result<usize> {
        self.rules.iter().position(|rule| rule.name == name).ok_or_else(|| {
            let (hint, extractor_name) =
                (format_suggestion(name, self.rules.iter().map(|rule| rule.name.as_str())), &self.name);
            Error::query(format!(
                "the extractor `{extractor_name}` has no rule `{name}`.{hint} CALL rules('{extractor_name}') lists them"
            ))
        })
    }

    pub fn store_definition(&self, graph: &mut Graph) -> Result<()> {
        graph.put_artifact(DEFINITION_ARTIFACT, &self.name, &self.clone().into_bytes()?)
    }

    pub fn remove_artifacts(&self, graph: &mut Graph) {
        graph.remove_artifact(DEFINITION_ARTIFACT, &self.name);
        graph.remove_artifact(TRAINED_ARTIFACT, &self.name);
    }
}
