//! Community detection by modularity, with the Leiden algorithm (Traag, Waltman and van Eck 2019). The refinement picks
//! the best merge instead of a random one.

use std::collections::VecDeque;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use surmise_common::{ExecutionContext, Result};
use surmise_storage::NodeId;

use crate::projection::CsrProjection;

/// The whole algorithm runs this many times, each from the previous result.
const ITERATION_COUNT: u64 = 2;
/// The estimated memory of a node and of an arc, at all levels.
const BYTES_PER_NODE: usize = 128;
const BYTES_PER_ARC: usize = 48;
/// Smaller relative gains are rounding errors, on which a node could move back and forth forever.
const MIN_RELATIVE_GAIN: f64 = 1e-10;

pub(crate) fn shuffle_nodes(nodes: &mut [NodeId], seed: u64) {
    nodes.shuffle(&mut rand::rngs::StdRng::seed_from_u64(seed));
}

#[derive(Clone, Copy)]
struct WeightedArc {
    neighbour: u32,
    weight: f64,
}

/// An undirected graph. Self-loops count only in `degrees`.
struct WeightedGraph {
    offsets: Vec<usize>,
    arcs: Vec<WeightedArc>,
    degrees: Vec<f64>,
}

/// Sums weights by community, in time proportional to the number of additions.
struct WeightAccumulator {
    weights: Vec<f64>,
    communities: Vec<u32>,
}

impl WeightAccumulator {
    fn new(community_bound: usize) -> Self {
        Self { weights: vec![0.0; community_bound], communities: Vec::new() }
    }

    /// `weight` is positive.
    fn add_weight(&mut self, community: u32, weight: f64) {
        if self.weights[community as usize] == 0.0 {
            self.communities.push(community);
        }
        self.weights[community as usize] += weight;
    }

    fn drain_totals(&mut self) -> impl Iterator<Item = WeightedArc> {
        let weights = &mut self.weights;
        let take_total =
            |neighbour| WeightedArc { neighbour, weight: std::mem::take(&mut weights[neighbour as usize]) };
        self.communities.drain(..).map(take_total)
    }
}

impl WeightedGraph {
    fn from_projection(projection: &CsrProjection) -> Self {
        let mut graph = Self { offsets: vec![0], arcs: Vec::new(), degrees: Vec::new() };
        for node in 0..projection.node_bound() as NodeId {
            let to_arc = |arc| WeightedArc { neighbour: projection.sources[arc], weight: projection.arc_weight(arc) };
            let arcs = projection.incoming_arcs(node).map(to_arc).filter(|arc| arc.weight > 0.0);
            graph
                .degrees
                .push(arcs.clone().map(|arc| arc.weight * if arc.neighbour == node { 2.0 } else { 1.0 }).sum());
            graph.arcs.extend(arcs.filter(|arc| arc.neighbour != node));
            graph.offsets.push(graph.arcs.len());
        }
        graph
    }

    fn get_arcs(&self, node: u32) -> &[WeightedArc] {
        &self.arcs[self.offsets[node as usize]..self.offsets[node as usize + 1]]
    }

    fn sum_degrees_by_group(&self, groups: &[u32], group_bound: usize) -> Vec<f64> {
        let mut totals = vec![0.0; group_bound];
        groups.iter().zip(&self.degrees).for_each(|(&group, degree)| totals[group as usize] += degree);
        totals
    }

    /// Returns the graph that has a node for each of the `group_count` values in `groups`.
    fn aggregate_nodes(&self, groups: &[u32], group_count: usize, context: &ExecutionContext) -> Result<Self> {
        let mut nodes: Vec<u32> = (0..groups.len() as u32).collect();
        nodes.sort_by_key(|&node| groups[node as usize]);
        let (mut offsets, mut arcs, mut accumulator) = (vec![0], Vec::new(), WeightAccumulator::new(group_count));
        for (group, members) in (0..).zip(nodes.chunk_by(|&a, &b| groups[a as usize] == groups[b as usize])) {
            context.check_cancelled_periodically(group as usize)?;
            for arc in members.iter().flat_map(|&node| self.get_arcs(node)) {
                accumulator.add_weight(groups[arc.neighbour as usize], arc.weight);
            }
            arcs.extend(accumulator.drain_totals().filter(|arc| arc.neighbour != group));
            offsets.push(arcs.len());
        }
        Ok(Self { offsets, arcs, degrees: self.sum_degrees_by_group(groups, group_count) })
    }
}

struct LeidenLevel<'a> {
    graph: &'a WeightedGraph,
    /// The nodes in random order.
    order: Vec<u32>,
    /// The resolution divided by the sum of all degrees. The expected weight between two sets is this times their degrees.
    expected_weight_factor: f64,
    context: &'a ExecutionContext,
}

impl LeidenLevel<'_> {
    /// Moves nodes to the best neighbouring or empty community until no move raises the modularity.
    fn move_nodes(&self, communities: &mut [u32]) -> Result<()> {
        let (graph, node_count) = (self.graph, communities.len());
        let (mut totals, mut sizes) = (graph.sum_degrees_by_group(communities, node_count), vec![0u32; node_count]);
        communities.iter().for_each(|&community| sizes[community as usize] += 1);
        let mut empty_communities: Vec<u32> = (0..node_count as u32).filter(|&id| sizes[id as usize] == 0).collect();
        let (mut queue, mut is_queued) = (VecDeque::from(self.order.clone()), vec![true; node_count]);
        let mut accumulator = WeightAccumulator::new(node_count);
        while let Some(node) = queue.pop_front() {
            self.context.check_cancelled_periodically(node as usize)?;
            is_queued[node as usize] = false;
            let (current, degree) = (communities[node as usize], graph.degrees[node as usize]);
            totals[current as usize] -= degree;
            graph
                .get_arcs(node)
                .iter()
                .for_each(|arc| accumulator.add_weight(communities[arc.neighbour as usize], arc.weight));
            let compute_gain =
                |community: u32, weight| weight - self.expected_weight_factor * degree * totals[community as usize];
            let current_gain = compute_gain(current, accumulator.weights[current as usize]);
            let (mut best, mut best_gain) = (current, current_gain + MIN_RELATIVE_GAIN * degree);
            let empty = empty_communities.last().map(|&neighbour| WeightedArc { neighbour, weight: 0.0 });
            for WeightedArc { neighbour: community, weight } in accumulator.drain_totals().chain(empty) {
                if compute_gain(community, weight) > best_gain {
                    (best, best_gain) = (community, compute_gain(community, weight));
                }
            }
            totals[best as usize] += degree;
            if best == current {
                continue;
            }
            communities[node as usize] = best;
            empty_communities.pop_if(|empty| *empty == best);
            sizes[best as usize] += 1;
            sizes[current as usize] -= 1;
            empty_communities.extend((sizes[current as usize] == 0).then_some(current));
            for arc in graph.get_arcs(node).iter().filter(|arc| communities[arc.neighbour as usize] != best) {
                if !std::mem::replace(&mut is_queued[arc.neighbour as usize], true) {
                    queue.push_back(arc.neighbour);
                }
            }
        }
        Ok(())
    }

    /// Splits each community into well-connected subsets, by merging single nodes into neighbouring subsets.
    fn refine_communities(&self, communities: &[u32]) -> Result<Vec<u32>> {
        let (graph, node_count) = (self.graph, communities.len());
        let community_totals = graph.sum_degrees_by_group(communities, node_count);
        let iter_inner_arcs = |node: u32| {
            let is_inner = move |arc: &&WeightedArc| communities[arc.neighbour as usize] == communities[node as usize];
            graph.get_arcs(node).iter().filter(is_inner)
        };
        let (mut subsets, mut totals) = (Vec::from_iter(0..node_count as u32), graph.degrees.clone());
        // For each subset, the weight of its edges to the rest of its community.
        let mut cut_weights: Vec<f64> =
            subsets.iter().map(|&node| iter_inner_arcs(node).map(|arc| arc.weight).sum()).collect();
        let (mut is_single, mut accumulator) = (vec![true; node_count], WeightAccumulator::new(node_count));
        for &node in &self.order {
            self.context.check_cancelled_periodically(node as usize)?;
            let (degree, community_total) =
                (graph.degrees[node as usize], community_totals[communities[node as usize] as usize]);
            let is_well_connected = |subset: u32| {
                let total = totals[subset as usize];
                cut_weights[subset as usize] >= self.expected_weight_factor * total * (community_total - total)
            };
            if !is_single[node as usize] || !is_well_connected(node) {
                continue;
            }
            iter_inner_arcs(node).for_each(|arc| accumulator.add_weight(subsets[arc.neighbour as usize], arc.weight));
            let compute_gain =
                |arc: &WeightedArc| arc.weight - self.expected_weight_factor * degree * totals[arc.neighbour as usize];
            let candidates =
                accumulator.drain_totals().filter(|arc| is_well_connected(arc.neighbour) && compute_gain(arc) >= 0.0);
            if let Some(WeightedArc { neighbour: subset, weight }) =
                candidates.max_by(|a, b| compute_gain(a).total_cmp(&compute_gain(b)))
            {
                (subsets[node as usize], is_single[subset as usize]) = (subset, false);
                totals[subset as usize] += degree;
                cut_weights[subset as usize] += cut_weights[node as usize] - 2.0 * weight;
            }
        }
        Ok(subsets)
    }
}

/// Renumbers `groups` consecutively from 0, and returns their number. Each is less than `group_bound`.
fn renumber_groups(groups: &mut [u32], group_bound: usize) -> usize {
    let (mut numbers, mut count) = (vec![None; group_bound], 0);
    for group in groups {
        *group = *numbers[*group as usize].get_or_insert_with(|| {
            count += 1;
            count - 1
        });
    }
    count as usize
}

/// Returns the community of each node id. Every community is connected.
pub(crate) fn find_communities(
    projection: &CsrProjection,
    resolution: f64,
    seed: u64,
    context: &ExecutionContext,
) -> Result<Vec<u32>> {
    let node_bound = projection.node_bound();
    let _memory = context.reserve_memory(BYTES_PER_NODE * node_bound + BYTES_PER_ARC * projection.sources.len())?;
    let base = WeightedGraph::from_projection(projection);
    let expected_weight_factor = resolution / base.degrees.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let mut result = Vec::from_iter(0..node_bound as u32);
    for iteration in 0..ITERATION_COUNT {
        // From here on, `result` maps each node to the node of the current level that contains it.
        let (mut communities, mut aggregated) =
            (std::mem::replace(&mut result, (0..node_bound as u32).collect()), None);
        loop {
            let (graph, node_count) = (aggregated.as_ref().unwrap_or(&base), communities.len());
            let mut order = Vec::from_iter(0..node_count as u32);
            shuffle_nodes(&mut order, seed.wrapping_add(iteration));
            let level = LeidenLevel { graph, order, expected_weight_factor, context };
            level.move_nodes(&mut communities)?;
            let mut subsets = level.refine_communities(&communities)?;
            let subset_count = renumber_groups(&mut subsets, node_count);
            if subset_count == node_count {
                break;
            }
            let mut subset_communities = vec![0; subset_count];
            subsets
                .iter()
                .zip(communities)
                .for_each(|(&subset, community)| subset_communities[subset as usize] = community);
            renumber_groups(&mut subset_communities, node_count);
            result.iter_mut().for_each(|node| *node = subsets[*node as usize]);
            (aggregated, communities) =
                (Some(graph.aggregate_nodes(&subsets, subset_count, context)?), subset_communities);
        }
    }
    Ok(result)
}
