//! The head's text: its similarity to the candidate's, and the tails of the heads with similar text.

use crate::features::group::{Feature, FeatureGroup};
use crate::features::knn::{VoteFeatures, compute_bag_similarities};
use crate::features::{FeatureMatrix, QueryInput, Workspace};
use crate::sparse::retain_top_k;

/// The cosine similarity of the candidate's text to the head's.
pub(super) const SIMILARITY: Feature = Feature::logarithmic("head_text_similarity", 0.02).with_initial_weight(0.2);
/// The fraction of the candidate's title that occurs in the head's text, and vice versa.
pub(super) const TAIL_TITLE_OVERLAP: Feature = Feature::logarithmic("tail_title_overlap", 1.0);
const HEAD_TITLE_OVERLAP: Feature = Feature::logarithmic("head_title_overlap", 1.0);
const PAIR_FEATURES: [Feature; 3] = [SIMILARITY, TAIL_TITLE_OVERLAP, HEAD_TITLE_OVERLAP];

pub(super) const VOTES: VoteFeatures = VoteFeatures {
    sum: Feature::logarithmic("text_knn_sum", 0.002).with_initial_weight(0.1),
    vote: Feature::logarithmic("text_knn_vote", 0.02),
    max: Feature::logarithmic("text_knn_max", 0.2),
};

pub(super) const GROUP: FeatureGroup = FeatureGroup { features: &[&PAIR_FEATURES, &VOTES.to_array()], compute };

fn compute(input: &QueryInput, Workspace { node_scores, .. }: &mut Workspace, features: &mut FeatureMatrix) {
    const MAX_TITLE_TOKENS: usize = 32;
    let QueryInput { texts, query, candidate_set, .. } = *input;
    if texts.terms().is_empty() {
        return;
    }
    let (index, candidates) = (texts.get_index(), candidate_set.nodes());
    let tokens = index.tf_idf.iter_row(query.head).map(|(token, _)| (token, 1.0)).collect();
    compute_bag_similarities(tokens, &index.title_postings, node_scores);
    features.set_column(TAIL_TITLE_OVERLAP, candidates.iter().map(|&node| node_scores[node as usize]));

    let others = find_similar_heads(input, node_scores);
    features.set_column(SIMILARITY, candidates.iter().map(|&node| node_scores[node as usize]));
    VOTES.accumulate(input, others.iter().copied(), features);

    let [overlaps] = features.get_columns_mut([HEAD_TITLE_OVERLAP]);
    for (token, fraction) in index.titles.iter_row(query.head).take(MAX_TITLE_TOKENS) {
        let nodes = index.postings.get_row(token).0;
        nodes.iter().for_each(|&node| overlaps[candidate_set.index_or_sentinel(node)] += fraction);
    }
}

/// Returns the relation's other heads with the most similar text. Sets `similarities` to that of every node.
fn find_similar_heads(
    &QueryInput { graph, texts, query, .. }: &QueryInput,
    similarities: &mut [f32],
) -> Vec<(u32, f32)> {
    const MIN_SIMILARITY: f32 = 0.02;
    const MAX_HEADS: usize = 32;
    let index = texts.get_index();
    compute_bag_similarities(index.tf_idf.iter_row(query.head).collect(), &index.postings, similarities);
    let heads = graph.get_head_degrees(query.relation).iter().map(|&(head, _)| (head, similarities[head as usize]));
    let mut others = heads.filter(|&(head, similarity)| similarity > MIN_SIMILARITY && head != query.head).collect();
    retain_top_k(&mut others, MAX_HEADS);
    others
}
