//! The pairs of nodes that stored articles mention in one sentence.
//!
//! They come from entity linking alone. No extractor takes part, so nothing that it learned from a held-out edge can
//! reach a model.

use crate::graph::{LinkQuery, Relation, TrainingGraph, Triple};

/// The sentence that best shows a pair.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Citation {
    /// The id of its article.
    pub article: String,
    /// Its text.
    pub sentence: String,
}

/// A pair that could be an edge of a predicted type, and the sentences that mention both of its nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct CoMention {
    /// The pair and the type.
    pub edge: Triple,
    /// The number of articles with such a sentence.
    pub article_count: u32,
    /// The number of such sentences.
    pub sentence_count: u32,
    /// The number of those that are the first or the last of their article, which state its findings.
    pub summary_count: u32,
    /// The sum over the sentences of one divided by their number of pairs. A list of names adds little.
    pub specificity: f32,
    /// The best sentence.
    pub citation: Citation,
}

/// The co-mentions of all predicted types.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Literature {
    /// Each pair once for each type.
    pub co_mentions: Vec<CoMention>,
}

/// The co-mentions of each query.
#[derive(Debug)]
pub(crate) struct LiteratureIndex {
    /// Ascending.
    entries: Vec<LiteratureEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LiteratureEntry {
    query: LinkQuery,
    pub tail: u32,
    /// An index into [`Literature::co_mentions`].
    pub index: usize,
}

impl LiteratureIndex {
    pub fn new(literature: &Literature, graph: &TrainingGraph) -> Self {
        let mut entries = Vec::new();
        for (index, CoMention { edge, .. }) in literature.co_mentions.iter().enumerate() {
            let forward = Relation::forward(edge.edge_type);
            let backward = graph.invert_relation(forward);
            for (head, relation, tail) in [(edge.source, forward, edge.target), (edge.target, backward, edge.source)] {
                entries.push(LiteratureEntry { query: LinkQuery { head, relation }, tail, index });
            }
        }
        entries.sort_unstable();
        entries.dedup_by_key(|entry| (entry.query, entry.tail));
        Self { entries }
    }

    /// Returns the entries of `query`, by ascending tail.
    pub fn get_entries(&self, query: LinkQuery) -> &[LiteratureEntry] {
        let rest = &self.entries[self.entries.partition_point(|entry| entry.query < query)..];
        &rest[..rest.partition_point(|entry| entry.query == query)]
    }
}
