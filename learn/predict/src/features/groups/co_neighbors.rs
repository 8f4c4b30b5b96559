//! The tails of the nodes that share a neighbor with the head. These are AnyBURL's rules with constants.

use crate::features::group::{Feature, FeatureGroup};
use crate::features::knn::{FractionFeatures, NeighborGroup};
use crate::features::{FeatureMatrix, QueryInput, Workspace};
use crate::graph::NONE;
use crate::sparse::{SparseAccumulator, sample_strided};

/// Over the groups that contain the head: the fraction of the other members that link to the candidate.
pub(super) const FRACTIONS: FractionFeatures = FractionFeatures {
    max: Feature::logarithmic("co_neighbor_max", 0.05),
    sum_of_squares: Feature::logarithmic("co_neighbor_sum", 0.02),
};

pub(super) const GROUP: FeatureGroup = FeatureGroup { features: &[&FRACTIONS.to_array()], compute };

fn compute(input: &QueryInput, workspace: &mut Workspace, features: &mut FeatureMatrix) {
    let mut accumulate = FRACTIONS.create_accumulator(input.candidate_set, features);
    visit_co_neighbor_tails(input, &mut workspace.accumulator, |fractions| {
        fractions.iter().for_each(|&(node, fraction)| accumulate(node, fraction));
    });
}

/// For each sampled group that contains the head, calls `visit` with the fraction of its other members that link to
/// each tail.
fn visit_co_neighbor_tails(
    &QueryInput { graph, query, .. }: &QueryInput,
    accumulator: &mut SparseAccumulator,
    mut visit: impl FnMut(&[(u32, f32)]),
) {
    const EDGE_BUDGET: usize = 40_000;
    const MAX_HUBS_PER_RELATION: usize = 12;
    const MAX_GROUPS: usize = 64;
    const EXPECTED_EDGES_PER_MEMBER: usize = 12;
    const PSEUDOCOUNT: f32 = 3.0;
    let groups = graph.iter_groups(query.head).flat_map(|(relation, hubs)| {
        let relation = graph.invert_relation(relation);
        sample_strided(hubs, MAX_HUBS_PER_RELATION).map(move |hub| NeighborGroup { hub, relation })
    });
    let groups: Vec<NeighborGroup> = groups.collect();
    let (groups, mut fractions) = (sample_strided(&groups, MAX_GROUPS), Vec::new());
    let quota = EDGE_BUDGET / groups.len().max(1);
    for group in groups {
        let (mut cost, mut co_neighbor_count) = (0, 0);
        let members = sample_strided(group.get_members(graph), quota / EXPECTED_EDGES_PER_MEMBER);
        for co_neighbor in members.filter(|&member| member != query.head) {
            let positives = graph.get_tails(co_neighbor, query.relation);
            positives.iter().for_each(|&positive| accumulator.add(positive, 1.0));
            cost += positives.len();
            co_neighbor_count += usize::from(!positives.is_empty());
            if cost > quota {
                break;
            }
        }
        accumulator.drain_into(&mut fractions, NONE);
        fractions.iter_mut().for_each(|(_, count)| *count /= co_neighbor_count as f32 + PSEUDOCOUNT);
        visit(&fractions);
    }
}
