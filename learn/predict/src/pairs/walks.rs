//! Exact degree-weighted counts of the walks between a head and each of several tails.
//!
//! Mass spreads from the head along all steps but the last, which each tail reads from its own edges. Nothing is pruned
//! by its mass and sums have double precision, so a count is the same from either end.

use super::Tail;
use crate::graph::{NONE, Relation, TrainingGraph};

#[derive(Default)]
pub(crate) struct WalkCounter {
    /// The `(node, mass)` pairs after each step.
    frontiers: Vec<Vec<(u32, f64)>>,
    /// By node: the mass of the frontier at `dense_depth`, and zero elsewhere.
    masses: Vec<f64>,
    dense_depth: usize,
    /// The number of edges traversed.
    pub cost: usize,
}

impl WalkCounter {
    fn reset_frontiers(&mut self, graph: &TrainingGraph, head: u32) {
        self.clear_masses();
        self.masses.resize(self.masses.len().max(graph.node_count()), 0.0);
        self.frontiers.resize(self.frontiers.len().max(1), Vec::new());
        self.frontiers[0] = vec![(head, 1.0)];
        self.load_masses(0);
    }

    fn clear_masses(&mut self) {
        let frontier = self.frontiers.get(self.dense_depth).into_iter().flatten();
        frontier.for_each(|&(node, _)| self.masses[node as usize] = 0.0);
    }

    fn load_masses(&mut self, depth: usize) {
        self.dense_depth = depth;
        self.frontiers[depth].iter().for_each(|&(node, mass)| self.masses[node as usize] = mass);
    }

    /// Spreads the frontier at `depth` along `relation` (`None` for all) to the nodes that `is_allowed`.
    fn spread_mass(
        &mut self,
        graph: &TrainingGraph,
        depth: usize,
        relation: Option<Relation>,
        is_allowed: impl Fn(u32) -> bool,
    ) {
        self.clear_masses();
        self.frontiers.resize(self.frontiers.len().max(depth + 2), Vec::new());
        let (neighbors, weights) = graph.get_weighted_adjacency();
        let mut next = std::mem::take(&mut self.frontiers[depth + 1]);
        next.clear();
        for &(node, mass) in &self.frontiers[depth] {
            let range = graph.get_neighbor_range(node, relation);
            self.cost += range.len();
            for (&neighbor, &weight) in neighbors[range.clone()].iter().zip(&weights[range]) {
                let sum = &mut self.masses[neighbor as usize];
                if *sum == 0.0 {
                    next.push((neighbor, 0.0));
                }
                // A sum must not stay zero, or its node would be listed twice.
                *sum += mass * f64::from(weight) + f64::MIN_POSITIVE;
            }
        }
        next.retain_mut(|(node, mass)| {
            let (sum, is_allowed) = (&mut self.masses[*node as usize], is_allowed(*node));
            *mass = if is_allowed { *sum } else { std::mem::take(sum) };
            is_allowed
        });
        (self.frontiers[depth + 1], self.dense_depth) = (next, depth + 1);
    }

    /// Returns the mass that reaches `tail` through its edges of `relation` (`None` for all).
    fn gather_mass(&self, graph: &TrainingGraph, tail: &Tail, relation: Option<Relation>) -> f32 {
        let ((neighbors, weights), range) =
            (graph.get_weighted_adjacency(), graph.get_neighbor_range(tail.node, relation));
        let removed = match relation {
            Some(relation) => tail.find_removed_neighbor(relation),
            None => tail.removed_edge.map_or(NONE, |(_, neighbor)| neighbor),
        };
        let edges = neighbors[range.clone()].iter().zip(&weights[range]).filter(|(node, _)| **node != removed);
        edges.fold(0.0, |sum, (&node, &weight)| sum + self.masses[node as usize] * f64::from(weight)) as f32
    }

    /// Calls `visit` with the index of each metapath, the index of each tail that it reaches from `head`, and the count.
    pub fn count_typed_walks(
        &mut self,
        graph: &TrainingGraph,
        head: u32,
        metapaths: &[&[Relation]],
        tails: &[Tail],
        mut visit: impl FnMut(usize, usize, f32),
    ) {
        self.reset_frontiers(graph, head);
        let mut order: Vec<usize> = (0..metapaths.len()).collect();
        order.sort_unstable_by_key(|&index| metapaths[index].split_last().map(|(last, prefix)| (prefix, last)));
        let mut previous: &[Relation] = &[];
        for indices in order.chunk_by(|&a, &b| metapaths[a] == metapaths[b]) {
            let Some((&last, prefix)) = metapaths[indices[0]].split_last() else { continue };
            // A prefix sorts before its extensions, so the last frontier is always the dense one.
            let shared_len = prefix.iter().zip(previous).take_while(|(a, b)| a == b).count();
            for (depth, &relation) in prefix.iter().enumerate().skip(shared_len) {
                self.spread_mass(graph, depth, Some(relation), |_| true);
            }
            previous = prefix;
            if !self.frontiers[prefix.len()].is_empty() {
                for (tail_index, tail) in tails.iter().enumerate() {
                    let count = self.gather_mass(graph, tail, Some(graph.invert_relation(last)));
                    indices.iter().filter(|_| count > 0.0).for_each(|&index| visit(index, tail_index, count));
                }
            }
        }
    }

    /// Calls `visit` with each length in `lengths`, the index of each tail, and the count of walks of any types whose
    /// inner nodes have at most `max_degree` edges.
    pub fn count_untyped_walks(
        &mut self,
        graph: &TrainingGraph,
        head: u32,
        (lengths, max_degree): (&[usize], usize),
        tails: &[Tail],
        mut visit: impl FnMut(usize, usize, f32),
    ) {
        self.reset_frontiers(graph, head);
        for &length in lengths {
            for depth in self.dense_depth..length - 1 {
                self.spread_mass(graph, depth, None, |node| graph.get_neighbors(node).len() <= max_degree);
            }
            for (index, tail) in tails.iter().enumerate().take_while(|_| !self.frontiers[length - 1].is_empty()) {
                visit(length, index, self.gather_mass(graph, tail, None));
            }
        }
    }
}
