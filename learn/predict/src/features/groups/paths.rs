//! Paths from the head to the candidate: of any types, and along the metapaths of the mined rules.

use crate::features::group::{Feature, FeatureGroup};
use crate::features::path_counts::{Frontier, PathCounter};
use crate::features::{FeatureMatrix, QueryInput, Workspace};
use crate::sparse::sample_strided;

pub(super) const TWO_HOP_PATHS: Feature = Feature::logarithmic("two_hop_paths", 0.003).with_initial_weight(0.1);
/// Degree-weighted counts of the paths of any types, by length.
const PATH_COUNTS: [Feature; 4] = [
    Feature::logarithmic("one_hop_paths", 0.01),
    TWO_HOP_PATHS,
    Feature::logarithmic("three_hop_paths", 0.003).with_initial_weight(0.1),
    Feature::logarithmic("four_hop_paths", 0.003),
];
/// The fraction of the candidate's neighbors that are positives.
const POSITIVE_FRACTION: Feature = Feature::logarithmic("positive_neighbor_fraction", 0.02);
/// The confidence of the best and the second-best rule that reach the candidate, and the sum over all that do.
const BEST_RULE: Feature = Feature::logarithmic("best_rule", 0.001);
const SECOND_RULE: Feature = Feature::logarithmic("second_rule", 0.001);
pub(super) const RULE_SUM: Feature = Feature::logarithmic("rule_sum", 0.003).with_initial_weight(0.3);

macro_rules! declare_rule_weights {
    ($($rank:literal)*) => { &[$(Feature::logarithmic(concat!("rule_", $rank), 0.3)),*] };
}

/// The path weight of each of the relation's best rules, relative to that of a typical positive.
const RULE_WEIGHTS: &[Feature] = declare_rule_weights!(0 1 2 3 4 5 6 7 8 9 10 11 12 13);

pub(super) const GROUP: FeatureGroup = FeatureGroup {
    features: &[&PATH_COUNTS, &[POSITIVE_FRACTION, BEST_RULE, SECOND_RULE, RULE_SUM], RULE_WEIGHTS],
    compute,
};

fn compute(input: &QueryInput, Workspace { path_counter, .. }: &mut Workspace, features: &mut FeatureMatrix) {
    let QueryInput { graph, query, candidate_set, rules, .. } = *input;
    path_counter.propagate_path_counts(graph, query.head, PATH_COUNTS.len(), |depth, reached| {
        features.scatter_column(PATH_COUNTS[depth], candidate_set, reached.iter().copied());
    });
    compute_positive_fractions(input, features);
    traverse_rules(input, path_counter, |rule_index, reached| {
        let rule = &rules[rule_index];
        let [best, second, sum] = features.get_columns_mut([BEST_RULE, SECOND_RULE, RULE_SUM]);
        for &(node, weight) in reached {
            let (index, confidence) = (candidate_set.index_or_sentinel(node), rule.get_confidence(weight));
            second[index] = second[index].max(best[index].min(confidence));
            best[index] = best[index].max(confidence);
            sum[index] += confidence;
        }
        if let Some(&feature) = RULE_WEIGHTS.get(rule_index) {
            let weights = reached.iter().map(|&(node, weight)| (node, weight / rule.scale));
            features.scatter_column(feature, candidate_set, weights);
        }
    });
}

fn compute_positive_fractions(
    &QueryInput { graph, query, candidate_set, .. }: &QueryInput,
    features: &mut FeatureMatrix,
) {
    const MAX_POSITIVES: usize = 300;
    const MAX_NEIGHBORS: usize = 1000;
    const PSEUDOCOUNT: f32 = 2.0;
    let [counts] = features.get_columns_mut([POSITIVE_FRACTION]);
    for positive in sample_strided(graph.get_positives(query), MAX_POSITIVES) {
        for node in sample_strided(graph.get_neighbors(positive), MAX_NEIGHBORS) {
            counts[candidate_set.index_or_sentinel(node)] += 1.0;
        }
    }
    for (count, &node) in counts.iter_mut().zip(candidate_set.nodes()).filter(|(count, _)| **count > 0.0) {
        *count /= graph.get_neighbors(node).len() as f32 + PSEUDOCOUNT;
    }
}

/// Calls `visit` with the index of each rule, and the nodes that it reaches from the head.
fn traverse_rules(input: &QueryInput, path_counter: &mut PathCounter, mut visit: impl FnMut(usize, &Frontier)) {
    let metapaths: Vec<_> = input.rules.iter().map(|rule| rule.metapath.as_slice()).collect();
    path_counter.traverse_metapaths(input.graph, input.query.head, &metapaths, None, |rule_index, reached, _| {
        visit(rule_index, reached)
    });
}
