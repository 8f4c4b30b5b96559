//! Decisions on edges as training data: rejected pairs, and the edges that a curator accepted by hand.

use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Result};
use surmise_query::decisions::RejectedPairs;
use surmise_storage::{Graph, NodeId, Value};

use crate::batches::CandidateBatch;
use crate::definition::Relation;
use crate::retraction::get_map_entry;

/// The property that is true on an edge that was accepted by hand.
pub(crate) const REVIEWED_KEY: &str = "reviewed";
/// A curator reads only the first sentences of an edge's evidence, so only those become positive examples.
const REVIEWED_SENTENCE_COUNT: usize = 3;
/// The maximum number of negative examples from one rejected pair in one batch.
const MAX_REJECTED_CANDIDATES: usize = 5;

pub(crate) struct EdgeFeedback<'a> {
    relation: &'a Relation,
    rejected: RejectedPairs,
    reviewed_sentences: FxHashMap<[NodeId; 2], Vec<String>>,
}

impl<'a> EdgeFeedback<'a> {
    pub fn load(graph: &Graph, relation: &'a Relation, context: &ExecutionContext) -> Result<Self> {
        let (catalog, mut reviewed_sentences) = (graph.catalog(), FxHashMap::default());
        if let [Some(reviewed), Some(evidence)] = [REVIEWED_KEY, "evidence"].map(|key| catalog.keys.get_id(key)) {
            for id in graph.find_accepted_edges()? {
                context.check_cancelled()?;
                let edge =
                    graph.get_edge(id)?.filter(|edge| catalog.types.get_name(edge.type_id) == relation.edge_type);
                if let Some(edge) = edge
                    && matches!(graph.edge_property(id, reviewed)?, Value::Bool(true))
                {
                    let items = graph.edge_property(id, evidence)?.as_list_items();
                    let texts = items
                        .iter()
                        .take(REVIEWED_SENTENCE_COUNT)
                        .filter_map(|item| get_map_entry(item, "text").as_str());
                    reviewed_sentences.insert([edge.source, edge.target], texts.map(str::to_owned).collect());
                }
            }
        }
        Ok(Self { relation, rejected: RejectedPairs::load(graph, &relation.edge_type)?, reviewed_sentences })
    }

    /// Returns, for each candidate of `batch`, what a decision on its edge implies for its sentence.
    pub fn label_batch(&self, batch: &CandidateBatch) -> Vec<Option<bool>> {
        let mut rejected_counts = FxHashMap::<[NodeId; 2], usize>::default();
        let label_row = |row: usize| {
            let view = batch.get_candidate_view(row);
            let pair = [view.source.node, view.target.node];
            if self.rejected.contains(pair, self.relation.directed) {
                let count = rejected_counts.entry(pair).or_default();
                *count += 1;
                return (*count <= MAX_REJECTED_CANDIDATES).then_some(false);
            }
            let reversed = || self.reviewed_sentences.get(&[pair[1], pair[0]]).filter(|_| !self.relation.directed);
            self.reviewed_sentences.get(&pair).or_else(reversed)?.iter().any(|text| text == view.text).then_some(true)
        };
        (0..batch.len()).map(label_row).collect()
    }
}
