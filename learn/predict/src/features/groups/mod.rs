//! The feature groups of the retriever.

mod co_neighbors;
mod degrees;
pub(crate) mod embedding;
mod head_text;
mod paths;
mod positive_groups;
mod positive_text;
mod side_information;
mod similar_heads;

use surmise_kernels::{axpy, softmax, sum};

use super::group::FeatureGroup;
use super::matrix::FeatureMatrix;

pub(crate) const GROUPS: &[FeatureGroup] = &[
    paths::GROUP,
    embedding::GROUP,
    degrees::GROUP,
    similar_heads::GROUP,
    co_neighbors::GROUP,
    positive_groups::GROUP,
    head_text::GROUP,
    positive_text::GROUP,
    side_information::GROUP,
];

/// The number of features of all groups.
pub(crate) const FEATURE_COUNT: usize = {
    let (mut count, mut groups) = (0, GROUPS);
    while let [group, remaining_groups @ ..] = groups {
        let mut lists = group.features;
        while let [list, remaining_lists @ ..] = lists {
            (count, lists) = (count + list.len(), remaining_lists);
        }
        groups = remaining_groups;
    }
    count
};

/// Returns the hard-negative sampling weight of each candidate in `features`: a mixture of distributions, each of
/// which is proportional to a power of one feature.
pub(crate) fn compute_sampling_weights(features: &FeatureMatrix) -> Vec<f32> {
    const INVERSE_TEMPERATURE: f32 = 0.8;
    const TEXT_MIXTURE_WEIGHT: f32 = 0.1;
    const MIN_TOTAL: f32 = 1e-20;
    let log_probabilities = features.get_column(embedding::FORWARD_LOG_PROBABILITY);
    let mut weights: Vec<f32> = log_probabilities.iter().map(|score| INVERSE_TEMPERATURE * score).collect();
    softmax(&mut weights);
    let mut mix = |values: &[f32], weight: f32| axpy(&mut weights, weight / sum(values).max(MIN_TOTAL), values);
    for (feature, mixture_weight) in [
        (paths::RULE_SUM, 0.3),
        (similar_heads::VOTES.sum, 0.2),
        (co_neighbors::FRACTIONS.sum_of_squares, 0.2),
        (paths::TWO_HOP_PATHS, 0.2),
        (head_text::VOTES.sum, 0.15),
        (side_information::RECENT_DEGREE, 0.5),
        (side_information::ARTICLE_COUNT, 0.1),
    ] {
        mix(features.get_column(feature), mixture_weight);
    }
    for feature in [head_text::SIMILARITY, head_text::TAIL_TITLE_OVERLAP] {
        mix(&Vec::from_iter(features.get_column(feature).iter().map(|value| value.powi(3))), TEXT_MIXTURE_WEIGHT);
    }
    weights
}
