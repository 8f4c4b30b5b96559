//! The neighbor groups in which the head's positives are concentrated, such as a pathway for a disease's genes.

use crate::features::group::{Feature, FeatureGroup};
use crate::features::knn::{FractionFeatures, NeighborGroup};
use crate::features::{FeatureMatrix, QueryInput, Workspace};
use crate::graph::Relation;
use crate::sparse::{SparseAccumulator, retain_top_k, sample_strided};

/// Over the groups that contain the candidate: their density of positives.
const DENSITIES: FractionFeatures = FractionFeatures {
    max: Feature::logarithmic("group_density_max", 0.03),
    sum_of_squares: Feature::logarithmic("group_density_sum", 0.003),
};

pub(super) const GROUP: FeatureGroup = FeatureGroup { features: &[&DENSITIES.to_array()], compute };

fn compute(input: &QueryInput, workspace: &mut Workspace, features: &mut FeatureMatrix) {
    let mut accumulate = DENSITIES.create_accumulator(input.candidate_set, features);
    for (group, density) in find_positive_groups(input, &mut workspace.accumulator) {
        group.get_members(input.graph).iter().for_each(|&node| accumulate(node, density));
    }
}

/// Returns the groups with the highest density of positives, with that density, in descending order.
fn find_positive_groups(
    &QueryInput { graph, query, .. }: &QueryInput,
    accumulator: &mut SparseAccumulator,
) -> Vec<(NeighborGroup, f32)> {
    const EDGE_BUDGET: usize = 100_000;
    const MIN_POSITIVES: usize = 2;
    const MAX_GROUPS: usize = 96;
    const MAX_GROUP_SIZE: usize = 1500;
    const PSEUDOCOUNT: f32 = 5.0;
    let positives = graph.get_positives(query);
    let cost: usize = positives.iter().map(|&positive| graph.get_neighbors(positive).len()).sum();
    let sample = sample_strided(positives, (positives.len() * EDGE_BUDGET / cost.max(1)).max(MIN_POSITIVES));
    let weight = positives.len() as f32 / sample.len().max(1) as f32;
    let mut hub_lists: Vec<(Relation, &[u32])> = sample.flat_map(|positive| graph.iter_groups(positive)).collect();
    hub_lists.sort_by_key(|(relation, _)| *relation);
    let (mut groups, mut counts) = (Vec::new(), Vec::new());
    for hub_lists in hub_lists.chunk_by(|a, b| a.0 == b.0) {
        hub_lists.iter().flat_map(|(_, hubs)| *hubs).for_each(|&hub| accumulator.add(hub, 1.0));
        accumulator.drain_into(&mut counts, query.head);
        for &(hub, count) in counts.iter().filter(|(_, count)| *count >= MIN_POSITIVES as f32) {
            let group = NeighborGroup { hub, relation: graph.invert_relation(hub_lists[0].0) };
            let size = group.get_members(graph).len();
            if size <= MAX_GROUP_SIZE {
                // One positive is subtracted, because the group was found through it.
                groups.push((group, ((count - 1.0) * weight / (size as f32 + PSEUDOCOUNT)).min(1.0)));
            }
        }
    }
    retain_top_k(&mut groups, MAX_GROUPS);
    groups
}
