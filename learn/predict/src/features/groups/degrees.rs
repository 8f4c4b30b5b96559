//! The degrees of the candidate and of the head.

use std::iter::{once, repeat};

use crate::features::group::{Feature, FeatureGroup};
use crate::features::{FeatureMatrix, QueryInput, Workspace};

/// The candidate's degree in the query's edge type, as a tail and as a head.
const TAIL_DEGREE: Feature = Feature::logarithmic("tail_degree", 1.0).with_initial_weight(0.2);
const TAIL_DEGREE_AS_HEAD: Feature = Feature::logarithmic("tail_degree_as_head", 1.0);
const TAIL_TOTAL_DEGREE: Feature = Feature::logarithmic("tail_total_degree", 1.0);
/// The number of distinct tokens in the candidate's text.
const TAIL_TOKEN_COUNT: Feature = Feature::logarithmic("tail_token_count", 10.0);
const IS_HEAD: Feature = Feature::linear("is_head");
const HEAD_DEGREE: Feature = Feature::logarithmic("head_degree", 1.0);
const HEAD_TOTAL_DEGREE: Feature = Feature::logarithmic("head_total_degree", 1.0);

pub(super) const GROUP: FeatureGroup = FeatureGroup {
    features: &[
        &[TAIL_DEGREE, TAIL_DEGREE_AS_HEAD, TAIL_TOTAL_DEGREE, TAIL_TOKEN_COUNT, IS_HEAD],
        &[HEAD_DEGREE, HEAD_TOTAL_DEGREE],
    ],
    compute,
};

fn compute(input: &QueryInput, _: &mut Workspace, features: &mut FeatureMatrix) {
    let QueryInput { graph, texts, query, candidate_set, .. } = *input;
    let iter_degrees = |relation| graph.get_head_degrees(relation).iter().map(|&(node, degree)| (node, degree as f32));
    let candidates = || candidate_set.nodes().iter().copied();
    features.scatter_column(TAIL_DEGREE, candidate_set, iter_degrees(graph.invert_relation(query.relation)));
    features.scatter_column(TAIL_DEGREE_AS_HEAD, candidate_set, iter_degrees(query.relation));
    features.set_column(TAIL_TOTAL_DEGREE, candidates().map(|node| graph.get_neighbors(node).len() as f32));
    features.set_column(TAIL_TOKEN_COUNT, candidates().map(|node| texts.term_counts().get_row(node).0.len() as f32));
    features.scatter_column(IS_HEAD, candidate_set, once((query.head, 1.0)));
    features.set_column(HEAD_DEGREE, repeat(graph.get_positives(query).len() as f32));
    features.set_column(HEAD_TOTAL_DEGREE, repeat(graph.get_neighbors(query.head).len() as f32));
}
