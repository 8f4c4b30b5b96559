//! The votes of the nodes that are most similar to one end of a pair, for the other end.
//!
//! Finding the voters of a node is slow, so it is done only for the end of a directed type that has fewer nodes, and
//! the result is kept.

use std::sync::OnceLock;

use super::{PairBatch, PairWorkspace};
use crate::features::knn::{find_similar_heads, solve_ridge_regression};
use crate::graph::{LinkQuery, TrainingGraph};

/// A voter's share of each vote is proportional to its similarity to one of these powers.
const VOTE_EXPONENTS: [i32; 3] = [2, 6, 16];
/// The regression weight, then a share for each exponent.
pub(crate) const VOTE_COUNT: usize = 1 + VOTE_EXPONENTS.len();
const MAX_VOTERS: usize = 96;

/// The nodes that are most similar to the head of one query.
#[derive(Debug, Default)]
struct VoterSet {
    /// By ascending node.
    voters: Box<[(u32, [f32; VOTE_COUNT])]>,
    /// The two greatest similarities.
    top_similarities: [f32; 2],
}

/// The voters of each group of a graph, computed on first use.
#[derive(Debug)]
pub(crate) struct VoterCache(Vec<OnceLock<Box<VoterSet>>>);

impl VoterCache {
    pub fn new(graph: &TrainingGraph) -> Self {
        Self(std::iter::repeat_with(OnceLock::new).take(graph.relations.len()).collect())
    }
}

impl VoterSet {
    fn new(graph: &TrainingGraph, query: LinkQuery, workspace: &mut PairWorkspace) -> Self {
        workspace.accumulator.ensure_capacity(graph.node_count());
        workspace.node_sums.resize(workspace.node_sums.len().max(graph.node_count()), 0.0);
        let mut others = find_similar_heads(graph, query, &mut workspace.accumulator);
        others.truncate(MAX_VOTERS);
        let weights = solve_ridge_regression(graph, query.relation, &others, &mut workspace.node_sums);
        let top_similarities = [0, 1].map(|rank| others.get(rank).map_or(0.0, |other| other.similarity));
        let compute_shares =
            |similarity: f32| VOTE_EXPONENTS.map(|exponent| (similarity / top_similarities[0]).powi(exponent));
        let totals: [f32; VOTE_EXPONENTS.len()] =
            std::array::from_fn(|index| others.iter().map(|other| compute_shares(other.similarity)[index]).sum());
        let mut voters = Box::from_iter(others.iter().zip(weights).map(|(other, weight)| {
            let shares = compute_shares(other.similarity);
            (
                other.node,
                std::array::from_fn(|index| if index == 0 { weight } else { shares[index - 1] / totals[index - 1] }),
            )
        }));
        voters.sort_unstable_by_key(|voter| voter.0);
        Self { voters, top_similarities }
    }
}

impl PairBatch<'_> {
    /// Calls `visit` with the index of each pair, its votes, and the two greatest similarities among its voters.
    pub(super) fn visit_votes(
        &self,
        workspace: &mut PairWorkspace,
        mut visit: impl FnMut(usize, [f32; VOTE_COUNT], [f32; 2]),
    ) {
        let view = self.extractor.view;
        if view.graph.get_edge_type(self.query.relation).undirected {
            return;
        }
        for (index, tail) in self.tails.iter().enumerate() {
            let (mut voting, mut other) = (self.query, self.get_reverse_query(tail));
            let mut removed_voter = tail.find_removed_neighbor(other.relation);
            if voting.relation == self.orientation {
                (voting, other, removed_voter) = (other, voting, crate::graph::NONE);
            }
            let Some(group) = view.graph.find_group(voting.head, voting.relation) else { continue };
            let voter_set =
                view.get_voter_cache().0[group].get_or_init(|| Box::new(VoterSet::new(view.graph, voting, workspace)));
            let (linked, mut votes) = (view.graph.get_positives(other), [0.0; VOTE_COUNT]);
            let mut add_shares = |(node, shares): &(u32, [f32; VOTE_COUNT])| {
                votes.iter_mut().zip(shares).filter(|_| *node != removed_voter).for_each(|(vote, share)| *vote += share)
            };
            let voters = &voter_set.voters;
            if linked.len() < voters.len() {
                let positions =
                    linked.iter().filter_map(|node| voters.binary_search_by_key(node, |voter| voter.0).ok());
                positions.for_each(|position| add_shares(&voters[position]));
            } else {
                voters.iter().filter(|voter| linked.binary_search(&voter.0).is_ok()).for_each(add_shares);
            }
            visit(index, votes, voter_set.top_similarities);
        }
    }
}
