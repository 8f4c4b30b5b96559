//! The records of version 1, as Surmise 0.1.0 wrote them, encoded by rkyv.
//!
//! These types are frozen: the order and types of their fields are the layout. Change one by adding a version.

use rkyv::rancor::Failure;
use rkyv::{Archive, Deserialize, Serialize};
use serde_json::json;
use surmise_common::Result;
use surmise_tensors::{Tensor, TensorRecord, malformed_error};

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Concept {
    pub entity_type: String,
    pub id: String,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Mention {
    pub span: Span,
    pub concept: u32,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Token {
    pub span: Span,
    pub pos: String,
    pub head: Option<u32>,
    pub relation: String,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Article {
    pub id: String,
    pub text: String,
    pub sentences: Vec<Span>,
    pub is_annotated: bool,
    pub mentions: Vec<Mention>,
    pub concepts: Vec<Concept>,
    pub type_mappings: Vec<(String, String)>,
    pub parse: Vec<Token>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct LinkedMention {
    pub span: Span,
    pub node: u32,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct ImportedCandidate {
    pub id: String,
    pub text: String,
    pub source: LinkedMention,
    pub target: LinkedMention,
    pub label: Option<bool>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub sentence: u32,
    pub source: LinkedMention,
    pub target: LinkedMention,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Sentence {
    pub article: u32,
    pub span: Span,
    pub mentions: Vec<Span>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Candidates {
    pub sentences: Vec<Sentence>,
    pub rows: Vec<Candidate>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct RuleVotes {
    pub condition_hash: u64,
    pub rows: Vec<u32>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct ScoredCandidate {
    pub source: u32,
    pub target: u32,
    pub logit: f32,
    pub label: Option<bool>,
}

pub(crate) type Labels = std::collections::BTreeMap<String, Option<bool>>;

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Relation {
    pub labels: [String; 2],
    pub edge_type: String,
    pub directed: bool,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub name: String,
    pub vote: bool,
    pub condition: String,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Extractor {
    pub name: String,
    pub relation: Relation,
    pub rules: Vec<Rule>,
}

#[derive(Archive)]
struct LabelingFunction {
    _polarity: bool,
    reads_graph: bool,
    condition_hash: u64,
}

#[derive(Archive)]
#[expect(dead_code, reason = "only the archived form is constructed")]
struct TrainedExtractor {
    rules: Vec<Rule>,
    labeling_functions: Vec<LabelingFunction>,
    model: surmise_extract::record::v1::Model,
    cutoff: f32,
    proper_names: [bool; 2],
    version: u64,
    /// As JSON.
    options: String,
    labelled_sentences: Vec<[u8; 8]>,
}

/// Returns the record of layout 2 that is equivalent to `bytes`, which must be 16-byte aligned.
pub(crate) fn upgrade_trained_extractor(bytes: &[u8]) -> Result<TensorRecord<'_>> {
    let trained = rkyv::access::<ArchivedTrainedExtractor, Failure>(bytes)
        .map_err(|_| malformed_error("it is not an extractor of layout 1"))?;
    let rules = trained.rules.iter().zip(trained.labeling_functions.iter()).map(|(rule, function)| {
        json!({
            "name": rule.name.as_str(),
            "vote": rule.vote,
            "condition": rule.condition.as_str(),
            "reads_graph": function.reads_graph,
            "condition_hash": function.condition_hash.to_native(),
        })
    });
    let training = json!({
        "rules": Vec::from_iter(rules),
        "cutoff": trained.cutoff.to_native(),
        "proper_names": trained.proper_names,
        "version": trained.version.to_native(),
        "options": serde_json::from_str::<serde_json::Value>(&trained.options).map_err(malformed_error)?,
    });
    let mut record = trained.model.upgrade()?;
    record.put_metadata("training", training)?;
    record.put_tensor("labelled_sentences", Tensor::from_bytes::<u64>(trained.labelled_sentences.as_flattened()));
    Ok(record)
}
