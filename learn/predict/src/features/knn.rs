//! Nearest-neighbor searches and aggregates that feature groups share. Every search has a fixed cost budget.

use surmise_kernels::solve_conjugate_gradient;

use super::group::{Feature, QueryInput};
use super::matrix::FeatureMatrix;
use crate::graph::{CandidateSet, LinkQuery, Relation, TrainingGraph};
use crate::sparse::{CsrMatrix, SparseAccumulator, retain_top_k, sample_strided};

/// A head that shares positives with the head of a query.
#[derive(Clone, Copy)]
pub(crate) struct SimilarHead {
    pub node: u32,
    /// The cosine similarity of the two sets of positives.
    pub similarity: f32,
    /// The estimated number of shared positives.
    pub shared_count: f32,
}

/// Returns the other heads whose positives are most similar to those of `query`, by descending similarity.
pub(crate) fn find_similar_heads(
    graph: &TrainingGraph,
    query: LinkQuery,
    accumulator: &mut SparseAccumulator,
) -> Vec<SimilarHead> {
    const MAX_HEADS: usize = 192;
    const MAX_POSITIVES_READ: usize = 24_000;
    const MAX_SAMPLED_POSITIVES: usize = 1000;
    const EDGE_BUDGET: usize = 100_000;
    const MIN_HEADS_PER_POSITIVE: usize = 300;
    const MAX_HEADS_PER_POSITIVE: usize = 2000;
    let (positives, reverse) = (graph.get_positives(query), graph.invert_relation(query.relation));
    let sample = sample_strided(positives, MAX_SAMPLED_POSITIVES);
    let weight = positives.len() as f32 / sample.len().max(1) as f32;
    let quota = (EDGE_BUDGET / sample.len().max(1)).clamp(MIN_HEADS_PER_POSITIVE, MAX_HEADS_PER_POSITIVE);
    for positive in sample {
        sample_strided(graph.get_tails(positive, reverse), quota).for_each(|other| accumulator.add(other, weight));
    }
    let degree = |head| graph.get_tails(head, query.relation).len();
    let cosine = |(other, shared): (u32, f32)| {
        ((other, shared as u32), (shared / ((degree(other) * positives.len()) as f32).sqrt()).min(1.0))
    };
    let mut others: Vec<_> = accumulator.drain(query.head).into_iter().map(cosine).collect();
    retain_top_k(&mut others, MAX_HEADS);
    let mut read_count = 0;
    let is_within_budget = |&((other, _), _): &((u32, u32), f32)| {
        let has_budget = read_count < MAX_POSITIVES_READ;
        read_count += degree(other);
        has_budget
    };
    let to_similar_head =
        |((node, shared), similarity): ((u32, u32), f32)| SimilarHead { node, similarity, shared_count: shared as f32 };
    others.into_iter().take_while(is_within_budget).map(to_similar_head).collect()
}

/// Returns the weights with which the rows of `others` reconstruct their query's row of positives, by ridge regression.
/// This is EASE (Steck 2019) for one head and its nearest neighbors. `sums` is a buffer with a value for each node.
pub(crate) fn solve_ridge_regression(
    graph: &TrainingGraph,
    relation: Relation,
    others: &[SimilarHead],
    sums: &mut [f32],
) -> Vec<f32> {
    const RIDGE_PENALTY: f32 = 12.0;
    const ITERATIONS: usize = 10;
    let rows = Vec::from_iter(others.iter().map(|other| graph.get_tails(other.node, relation)));
    let multiply = |direction: &[f32]| {
        rows.iter().copied().flatten().for_each(|&tail| sums[tail as usize] = 0.0);
        for (row, weight) in rows.iter().zip(direction) {
            row.iter().for_each(|&tail| sums[tail as usize] += weight);
        }
        let multiply_row = |(row, component): (&&[u32], &f32)| {
            RIDGE_PENALTY * component + row.iter().map(|&tail| sums[tail as usize]).sum::<f32>()
        };
        rows.iter().zip(direction).map(multiply_row).collect()
    };
    let precondition = |values: &[f32]| {
        values.iter().zip(&rows).map(|(value, row)| value / (row.len() as f32 + RIDGE_PENALTY)).collect()
    };
    solve_conjugate_gradient(
        others.iter().map(|other| other.shared_count).collect(),
        ITERATIONS,
        multiply,
        precondition,
    )
}

/// The neighbors of `hub` by `relation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NeighborGroup {
    pub hub: u32,
    pub relation: Relation,
}

impl NeighborGroup {
    pub fn get_members(self, graph: &TrainingGraph) -> &[u32] {
        graph.get_tails(self.hub, self.relation)
    }
}

/// Sets `out[node]` to the dot product of `bag` and the node's row, using the `postings` of the top-weighted tokens.
pub(crate) fn compute_bag_similarities(mut bag: Vec<(u32, f32)>, postings: &CsrMatrix, out: &mut [f32]) {
    const MIN_POSTING_BUDGET: usize = 50_000;
    const MAX_TOKENS: usize = 256;
    let mut budget = MIN_POSTING_BUDGET.max(2 * out.len());
    retain_top_k(&mut bag, MAX_TOKENS);
    out.fill(0.0);
    for (token, weight) in bag {
        let nodes = postings.iter_row(token);
        if let Some(remaining) = budget.checked_sub(nodes.len()) {
            budget = remaining;
            nodes.for_each(|(node, value)| out[node as usize] += weight * value);
        }
    }
}

/// Aggregates over the similar heads that link to the candidate.
pub(super) struct VoteFeatures {
    /// The sum of their cubed similarities.
    pub sum: Feature,
    /// Their fraction of the similarity-weighted vote.
    pub vote: Feature,
    /// Their maximum similarity.
    pub max: Feature,
}

impl VoteFeatures {
    pub const fn to_array(&self) -> [Feature; 3] {
        [self.sum, self.vote, self.max]
    }

    /// Accumulates the votes of `others`, given as `(head, similarity)`, for their positives.
    pub fn accumulate(
        &self,
        input: &QueryInput,
        others: impl Iterator<Item = (u32, f32)> + Clone,
        features: &mut FeatureMatrix,
    ) {
        const VOTE_EXPONENT: i32 = 6;
        const EPSILON: f32 = 1e-12;
        let [sum, vote, max] = features.get_columns_mut([self.sum, self.vote, self.max]);
        let total = others.clone().map(|(_, similarity)| similarity.powi(VOTE_EXPONENT)).sum::<f32>() + EPSILON;
        for (other, similarity) in others {
            let (cube, fraction) = (similarity.powi(3), similarity.powi(VOTE_EXPONENT) / total);
            for &tail in input.graph.get_tails(other, input.query.relation) {
                let index = input.candidate_set.index_or_sentinel(tail);
                sum[index] += cube;
                vote[index] += fraction;
                max[index] = max[index].max(similarity);
            }
        }
    }
}

/// Aggregates over several fractions of one candidate.
pub(super) struct FractionFeatures {
    pub max: Feature,
    pub sum_of_squares: Feature,
}

impl FractionFeatures {
    pub const fn to_array(&self) -> [Feature; 2] {
        [self.max, self.sum_of_squares]
    }

    /// Returns a function that adds a fraction to the aggregates of a node.
    pub fn create_accumulator<'a>(
        &self,
        candidate_set: &'a CandidateSet,
        features: &'a mut FeatureMatrix,
    ) -> impl FnMut(u32, f32) + use<'a> {
        let [max, sum_of_squares] = features.get_columns_mut([self.max, self.sum_of_squares]);
        move |node, fraction| {
            let index = candidate_set.index_or_sentinel(node);
            max[index] = max[index].max(fraction);
            sum_of_squares[index] += fraction * fraction;
        }
    }
}
