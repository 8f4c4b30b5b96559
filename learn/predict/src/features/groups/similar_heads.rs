//! Collaborative filtering: the tails of the heads that share positives with the query's head.

use crate::features::group::{Feature, FeatureGroup};
use crate::features::knn::{VoteFeatures, find_similar_heads, solve_ridge_regression};
use crate::features::{FeatureMatrix, QueryInput, Workspace};

pub(super) const VOTES: VoteFeatures = VoteFeatures {
    sum: Feature::logarithmic("knn_sum", 0.001).with_initial_weight(0.2),
    vote: Feature::logarithmic("knn_vote", 0.02),
    max: Feature::logarithmic("knn_max", 0.2),
};
const REGRESSION: Feature = Feature::logarithmic("knn_regression", 0.01);

pub(super) const GROUP: FeatureGroup = FeatureGroup { features: &[&VOTES.to_array(), &[REGRESSION]], compute };

fn compute(input: &QueryInput, workspace: &mut Workspace, features: &mut FeatureMatrix) {
    let others = find_similar_heads(input.graph, input.query, &mut workspace.accumulator);
    VOTES.accumulate(input, others.iter().map(|other| (other.node, other.similarity)), features);
    let [regression] = features.get_columns_mut([REGRESSION]);
    let weights = solve_ridge_regression(input.graph, input.query.relation, &others, &mut workspace.node_scores);
    for (other, weight) in others.iter().zip(weights) {
        let tails = input.graph.get_tails(other.node, input.query.relation);
        tails.iter().for_each(|&tail| regression[input.candidate_set.index_or_sentinel(tail)] += weight);
    }
}
