//! The similarity of the candidate's text to those of the head's positives.

use crate::features::group::{Feature, FeatureGroup};
use crate::features::knn::{FractionFeatures, compute_bag_similarities};
use crate::features::{FeatureMatrix, QueryInput, Workspace};
use crate::graph::NONE;
use crate::sparse::{SparseAccumulator, retain_top_k, sample_strided};

/// The dot product with the centroid of the positives.
const SIMILARITY: Feature = Feature::logarithmic("positive_text_similarity", 0.01);
/// Over the candidate's rare tokens: the density of positives among the nodes that contain the token.
const RARE_TOKENS: FractionFeatures = FractionFeatures {
    max: Feature::logarithmic("rare_token_max", 0.05),
    sum_of_squares: Feature::logarithmic("rare_token_sum", 0.005),
};

pub(super) const GROUP: FeatureGroup = FeatureGroup { features: &[&[SIMILARITY], &RARE_TOKENS.to_array()], compute };

const MAX_POSITIVES: usize = 100;

fn compute(
    input: &QueryInput,
    Workspace { accumulator, node_scores, .. }: &mut Workspace,
    features: &mut FeatureMatrix,
) {
    if input.texts.terms().is_empty() {
        return;
    }
    let postings = &input.texts.get_index().postings;
    compute_bag_similarities(compute_centroid(input, accumulator), postings, node_scores);
    features.set_column(SIMILARITY, input.candidate_set.nodes().iter().map(|&node| node_scores[node as usize]));

    let mut accumulate = RARE_TOKENS.create_accumulator(input.candidate_set, features);
    for (token, density) in find_rare_tokens(input, accumulator) {
        postings.get_row(token).0.iter().for_each(|&node| accumulate(node, density));
    }
}

/// Returns the mean tf-idf vector of the positives.
fn compute_centroid(input: &QueryInput, accumulator: &mut SparseAccumulator) -> Vec<(u32, f32)> {
    let sample = sample_strided(input.graph.get_positives(input.query), MAX_POSITIVES);
    let weight = 1.0 / sample.len() as f32;
    for (tokens, weights) in sample.map(|positive| input.texts.get_index().tf_idf.get_row(positive)) {
        accumulator.add_all(tokens, weights, weight);
    }
    accumulator.drain(NONE)
}

/// Returns the rare tokens with the highest density in the positives, each with the fraction of its nodes that are
/// positives. They identify clusters among the positives that the centroid would average out.
fn find_rare_tokens(input: &QueryInput, accumulator: &mut SparseAccumulator) -> Vec<(u32, f32)> {
    const MAX_TOKENS: usize = 128;
    const MAX_DOCUMENT_FREQUENCY: f32 = 400.0;
    const DISCOUNT: f32 = 0.5;
    const PSEUDOCOUNT: f32 = 3.0;
    let (index, positives) = (input.texts.get_index(), input.graph.get_positives(input.query));
    let sample = sample_strided(positives, MAX_POSITIVES);
    let weight = (positives.len() as f32 / sample.len().max(1) as f32).sqrt();
    sample.flat_map(|positive| index.tf_idf.get_row(positive).0).for_each(|&token| accumulator.add(token, weight));
    let compute_density = |(token, count): (u32, f32)| {
        let node_count = index.postings.get_row(token).0.len() as f32;
        (count < node_count && node_count <= MAX_DOCUMENT_FREQUENCY)
            .then(|| (token, (count - DISCOUNT) / (node_count + PSEUDOCOUNT)))
    };
    let mut tokens: Vec<_> = accumulator.drain(NONE).into_iter().filter_map(compute_density).collect();
    retain_top_k(&mut tokens, MAX_TOKENS);
    tokens
}
