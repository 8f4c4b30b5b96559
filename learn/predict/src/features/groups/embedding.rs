//! The embedding's scores, as log-probabilities.

use std::iter::repeat;

use surmise_kernels::{log_sum_exp, max};

use crate::embedding::Embedding;
use crate::features::group::{Feature, FeatureGroup};
use crate::features::log_partition::get_log_partitions;
use crate::features::{FeatureMatrix, QueryInput, Workspace};
use crate::graph::{LinkQuery, TrainingGraph};

/// The log-probability of the candidate, normalized over the non-excluded candidates.
pub(super) const FORWARD_LOG_PROBABILITY: Feature = Feature::linear("forward_log_probability").with_initial_weight(0.5);
/// The log-probability of the head, queried from the candidate.
const REVERSE_LOG_PROBABILITY: Feature = Feature::linear("reverse_log_probability");
/// The embedding's confidence in the query, which is constant across candidates.
const UNOBSERVED_LOG_MASS: Feature = Feature::linear("unobserved_log_mass");
const MAX_LOG_PROBABILITY: Feature = Feature::linear("max_forward_log_probability");

pub(super) const GROUP: FeatureGroup = FeatureGroup {
    features: &[&[FORWARD_LOG_PROBABILITY, REVERSE_LOG_PROBABILITY, UNOBSERVED_LOG_MASS, MAX_LOG_PROBABILITY]],
    compute,
};

/// Log-probabilities are clamped to this minimum.
const MIN_LOG_PROBABILITY: f32 = -25.0;
const EXCLUDED_SCORE: f32 = -1e4;

/// The embedding's raw scores for one query, by candidate index.
pub(crate) struct EmbeddingScores {
    forward: Vec<f32>,
    /// The score of the head as the candidate's tail, without `reverse_bias`.
    reverse: Vec<f32>,
    reverse_bias: f32,
}

/// Scores `queries`, which must have the same candidate set, in one pass over the candidates' vectors.
pub(crate) fn score_queries(
    embedding: &Embedding,
    graph: &TrainingGraph,
    queries: &[LinkQuery],
) -> Vec<EmbeddingScores> {
    let (mut query_vectors, mut reverse_biases) = (Vec::new(), Vec::new());
    for &query in queries {
        let (reverse, bias) = embedding.compute_reverse_query_vector(query.head, graph.invert_relation(query.relation));
        query_vectors.extend([embedding.compute_query_vector(query), reverse]);
        reverse_biases.push(bias);
    }
    let mut scores = embedding.score_candidates(&query_vectors, graph.get_candidate_set(queries[0].relation).nodes());
    let to_scores = |(pair, reverse_bias): (&mut [Vec<f32>; 2], f32)| {
        let [forward, reverse] = std::mem::take(pair);
        EmbeddingScores { forward, reverse, reverse_bias }
    };
    scores.as_chunks_mut().0.iter_mut().zip(reverse_biases).map(to_scores).collect()
}

fn compute(input: &QueryInput, _: &mut Workspace, features: &mut FeatureMatrix) {
    let EmbeddingScores { forward, reverse, reverse_bias } = input.embedding_scores;
    let mut unobserved = forward.clone();
    input.graph.mask_excluded(input.query, &mut unobserved, EXCLUDED_SCORE);
    let total_log_partition = log_sum_exp(forward);
    let log_partition = log_sum_exp(&unobserved).max(total_log_partition + MIN_LOG_PROBABILITY);
    let clamp = |log_probability: f32| log_probability.clamp(MIN_LOG_PROBABILITY, 0.0);
    features.set_column(FORWARD_LOG_PROBABILITY, forward.iter().map(|score| clamp(score - log_partition)));
    features.set_column(UNOBSERVED_LOG_MASS, repeat(log_partition - total_log_partition));
    features.set_column(MAX_LOG_PROBABILITY, repeat((max(&unobserved) - log_partition).max(MIN_LOG_PROBABILITY)));

    let (mean_log_partition, log_partitions) = get_log_partitions(input.log_partitions, input.query.relation);
    let [column] = features.get_columns_mut([REVERSE_LOG_PROBABILITY]);
    column[..reverse.len()].copy_from_slice(reverse);
    for (node, log_partition) in log_partitions {
        if let Some(candidate_index) = input.candidate_set.index_of(node) {
            column[candidate_index] += mean_log_partition - log_partition;
        }
    }
    column.iter_mut().for_each(|score| *score = clamp(*score + reverse_bias - mean_log_partition));
}
