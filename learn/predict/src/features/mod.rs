//! The retriever's input features: for one query, one column per feature over all candidates.
//!
//! Each file in `groups` declares some features by name, and computes their values. Searches from the head are pruned
//! to a budget, so these features are cheap for all candidates, but differ between the two ends of a pair.

mod group;
pub(crate) mod groups;
pub(crate) mod knn;
mod log_partition;
mod matrix;
pub(crate) mod path_counts;
pub(crate) mod rules;

use std::cell::Cell;

pub(crate) use group::{Feature, QueryInput, Workspace, compute_signed_log};
pub(crate) use groups::{FEATURE_COUNT, GROUPS};
pub(crate) use log_partition::{compute_log_partitions, find_log_partition, update_log_partitions};
pub(crate) use matrix::{FeatureMatrix, get_columns};

use crate::embedding::Embedding;
use crate::graph::LinkQuery;
use crate::sparse::CsrMatrix;
use crate::view::GraphView;
use rules::PathRule;

const APPROXIMATE_STEP_BUDGET: usize = 6000;

/// Computes features from a graph, its documents, its embedding and its rules.
#[derive(Clone, Copy)]
pub(crate) struct FeatureExtractor<'a> {
    pub view: GraphView<'a>,
    pub embedding: &'a Embedding,
    pub log_partitions: &'a CsrMatrix,
    pub rules: &'a [Vec<PathRule>],
    /// Whether the features only choose a shortlist, so that searches may be pruned harder.
    pub is_approximate: bool,
}

thread_local! {
    /// Reused across queries, since faulting in new pages would cost as much as computing the features.
    static BUFFERS: Cell<(FeatureMatrix, Workspace)> = Cell::default();
}

impl FeatureExtractor<'_> {
    /// Calls `map_features` with the index and the features of each query. All `queries` must have the same
    /// candidate set.
    pub fn map_feature_matrices<T>(
        &self,
        queries: &[LinkQuery],
        mut map_features: impl FnMut(usize, &FeatureMatrix) -> T,
    ) -> Vec<T> {
        let Self { view: view @ GraphView { graph, texts, .. }, embedding, log_partitions, rules, is_approximate } =
            *self;
        let candidate_set = graph.get_candidate_set(queries[0].relation);
        let embedding_scores = groups::embedding::score_queries(embedding, graph, queries);
        let (mut features, mut workspace) = BUFFERS.take();
        workspace.ensure_capacity(graph, texts);
        workspace.path_counter.step_budget = is_approximate.then_some(APPROXIMATE_STEP_BUDGET);
        let extract_features = |(index, (&query, embedding_scores)): (usize, (&LinkQuery, _))| {
            let rules = rules.get(query.relation.index()).map_or(&[][..], Vec::as_slice);
            let input =
                QueryInput { view, graph, texts, query, candidate_set, rules, embedding_scores, log_partitions };
            features.reset(candidate_set.nodes().len());
            GROUPS.iter().for_each(|group| (group.compute)(&input, &mut workspace, &mut features));
            map_features(index, &features)
        };
        let results = queries.iter().zip(&embedding_scores).enumerate().map(extract_features).collect();
        BUFFERS.set((features, workspace));
        results
    }
}
