//! The embedding's scores from both ends.

use surmise_kernels::{dot, log_sum_exp};

use crate::explain::Explainer;
use crate::features::Feature;
use crate::features::find_log_partition;
use crate::graph::LinkQuery;
use crate::pairs::PairExtractor;
use crate::pairs::{End, GroupColumns, PairBatch, PairGroup, PairWorkspace, Polarity};

pub(super) const GROUP: PairGroup = PairGroup {
    kind: "embedding",
    shared: &[Feature::linear("is_untrained")],
    per_end: &[
        // The log-probability of the other end, queried from this one.
        Feature::linear("log_probability").with_initial_weight(0.3),
        // The part of its score that the two texts give.
        Feature::linear("text_score"),
    ],
    compute,
    describe,
    polarity: Polarity::Supporting(|explainer, tail| {
        format!("the embeddings of {} do not fit {}", explainer.format_pair(tail), explainer.format_edge_kind())
    }),
};

const MIN_LOG_PROBABILITY: f32 = -25.0;
/// Stands for the log-probability of a pair with a node whose own vector says nothing.
const UNTRAINED_LOG_PROBABILITY: f32 = -7.0;

/// One end's vectors.
struct EndVectors {
    node: Vec<f32>,
    query: Vec<f32>,
    log_partition: f32,
    is_untrained: bool,
}

impl EndVectors {
    fn new(extractor: &PairExtractor, link_query: LinkQuery) -> Self {
        let PairExtractor { view, embedding, log_partitions, cold_nodes, .. } = *extractor;
        let query = embedding.compute_query_vector(link_query);
        // A query without a stored log partition is normalized over the most frequent tails.
        let log_partition = find_log_partition(log_partitions, view.graph, link_query).unwrap_or_else(|| {
            let scores =
                embedding.score_candidates(std::slice::from_ref(&query), view.get_frequent_tails(link_query.relation));
            log_sum_exp(&scores[0]).max(MIN_LOG_PROBABILITY)
        });
        let is_untrained = cold_nodes.contains(link_query.head) || view.graph.get_neighbors(link_query.head).is_empty();
        Self { node: embedding.get_node_vector(link_query.head), query, log_partition, is_untrained }
    }
}

fn compute(batch: &PairBatch, _: &mut PairWorkspace, columns: &mut GroupColumns) {
    let (head, text_start) =
        (EndVectors::new(&batch.extractor, batch.query), batch.extractor.embedding.nodes.table.width());
    for (index, tail) in batch.tails.iter().enumerate() {
        let tail = EndVectors::new(&batch.extractor, batch.get_reverse_query(tail));
        let is_untrained = head.is_untrained || tail.is_untrained;
        columns.get_shared_mut(index)[0] = f32::from(is_untrained);
        for (end, this, other) in [(End::Head, &head, &tail), (End::Tail, &tail, &head)] {
            let text_score = dot(&this.query[text_start..], &other.node[text_start..]);
            let score = dot(&this.query[..text_start], &other.node[..text_start]) + text_score;
            let log_probability = match is_untrained {
                true => UNTRAINED_LOG_PROBABILITY,
                false => (score - this.log_partition).clamp(MIN_LOG_PROBABILITY, -MIN_LOG_PROBABILITY),
            };
            columns.get_end_mut(index, end).copy_from_slice(&[log_probability, text_score]);
        }
    }
}

fn describe(batch: &PairBatch, explainer: &Explainer, _: &mut PairWorkspace) -> Vec<Option<String>> {
    let edge_kind = explainer.format_edge_kind();
    batch
        .tails
        .iter()
        .map(|tail| Some(format!("the embeddings of {} fit {edge_kind}", explainer.format_pair(tail.node))))
        .collect()
}
