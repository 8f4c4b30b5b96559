//! Degree-weighted path counts from one node, computed by propagating mass along edges under a cost budget.

use std::ops::Range;

use crate::graph::{Relation, TrainingGraph};
use crate::sparse::SparseAccumulator;

/// The maximum number of edges traversed in one step. Above it, the nodes with the least mass per edge are pruned.
const MAX_EDGES_PER_STEP: usize = 40_000;
/// The number of values of a float's exponent and top mantissa bit.
const MASS_BUCKET_COUNT: usize = 512;

pub(crate) const MAX_COUNTED_PATHS: usize = 100;

/// `(node, mass)` pairs.
pub(crate) type Frontier = Vec<(u32, f32)>;

/// Buffers for propagation. No path revisits its start node.
#[derive(Default)]
pub(crate) struct PathCounter {
    accumulator: SparseAccumulator,
    ranges: Vec<(Range<usize>, f32)>,
    frontiers: Vec<Frontier>,
    /// The cumulative traversal cost, in edges.
    pub cost: usize,
    /// If set, it replaces [`MAX_EDGES_PER_STEP`].
    pub step_budget: Option<usize>,
}

impl PathCounter {
    /// Propagates the frontier at `depth` along `relation` (`None` for all) into the next frontier.
    fn propagate_step(&mut self, graph: &TrainingGraph, depth: usize, relation: Option<Relation>) {
        self.ranges.clear();
        let mut total_edge_count = 0;
        for &(node, mass) in &self.frontiers[depth] {
            let range = graph.get_neighbor_range(node, relation);
            if !range.is_empty() {
                total_edge_count += range.len();
                self.ranges.push((range, mass));
            }
        }
        // Bucketing the mass per edge by its exponent and top mantissa bit ranks the nodes without a sort.
        let get_bucket = |(range, mass): &(Range<usize>, f32)| {
            ((mass / range.len() as f32).to_bits() >> 22) as usize % MASS_BUCKET_COUNT
        };
        let budget = self.step_budget.unwrap_or(MAX_EDGES_PER_STEP);
        if total_edge_count > budget {
            let mut edges = [0; MASS_BUCKET_COUNT];
            self.ranges.iter().for_each(|entry| edges[get_bucket(entry)] += entry.0.len());
            let mut total = 0;
            let min_bucket = (0..MASS_BUCKET_COUNT).rev().find(|&bucket| {
                total += edges[bucket];
                total >= budget
            });
            self.ranges.retain(|entry| Some(get_bucket(entry)) >= min_bucket);
        }
        let (neighbors, weights) = graph.get_weighted_adjacency();
        let edges: usize = self.ranges.iter().map(|(range, _)| range.len()).sum();
        let rows = self.ranges.iter().map(|(range, mass)| (&neighbors[range.clone()], &weights[range.clone()], *mass));
        if edges < graph.node_count() {
            rows.for_each(|(nodes, weights, mass)| self.accumulator.add_all(nodes, weights, mass));
        } else {
            self.accumulator.accumulate_dense(rows, graph.node_count());
        }
        self.cost += edges;
        if self.frontiers.len() <= depth + 1 {
            self.frontiers.push(Frontier::new());
        }
        let head = self.frontiers[0][0].0;
        self.accumulator.drain_into(&mut self.frontiers[depth + 1], head);
        self.cost += 8 * self.frontiers[depth].len() + 4 * self.frontiers[depth + 1].len();
    }

    fn reset_frontiers(&mut self, graph: &TrainingGraph, head: u32) {
        self.accumulator.ensure_capacity(graph.node_count());
        self.frontiers.resize(self.frontiers.len().max(1), Frontier::new());
        self.frontiers[0] = vec![(head, 1.0)];
    }

    /// Calls `visit` with the frontier after each of `step_count` steps along edges of any type.
    pub fn propagate_path_counts(
        &mut self,
        graph: &TrainingGraph,
        head: u32,
        step_count: usize,
        mut visit: impl FnMut(usize, &Frontier),
    ) {
        self.reset_frontiers(graph, head);
        for depth in 0..step_count {
            self.propagate_step(graph, depth, None);
            visit(depth, &self.frontiers[depth + 1]);
        }
    }

    /// Calls `visit` with each metapath's index, final frontier and incremental cost. Common prefixes are traversed
    /// once. The head's edges in `masked_edges` (a relation and its sorted tails) are skipped.
    pub fn traverse_metapaths(
        &mut self,
        graph: &TrainingGraph,
        head: u32,
        metapaths: &[&[Relation]],
        masked_edges: Option<(Relation, &[u32])>,
        mut visit: impl FnMut(usize, &Frontier, usize),
    ) {
        self.reset_frontiers(graph, head);
        let mut order: Vec<usize> = (0..metapaths.len()).collect();
        order.sort_unstable_by_key(|&metapath| metapaths[metapath]);
        let mut previous: &[Relation] = &[];
        for index in order {
            let (metapath, initial_cost) = (metapaths[index], self.cost);
            let prefix_len = metapath.iter().zip(previous).take_while(|(a, b)| a == b).count();
            for (depth, &relation) in metapath.iter().enumerate().skip(prefix_len) {
                self.propagate_step(graph, depth, Some(relation));
                if let Some((_, tails)) = masked_edges.filter(|masked_edges| depth == 0 && masked_edges.0 == relation) {
                    self.frontiers[1].retain(|(node, _)| tails.binary_search(node).is_err());
                }
            }
            visit(index, &self.frontiers[metapath.len()], self.cost - initial_cost);
            previous = metapath;
        }
    }

    /// Computes the frontiers that [`Self::find_path`] and [`Self::count_paths`] search for `metapath` from `head`.
    pub fn prepare_path_search(&mut self, graph: &TrainingGraph, head: u32, metapath: &[Relation]) {
        self.traverse_metapaths(graph, head, &[&metapath[..metapath.len() - 1]], None, |_, _, _| {});
        self.frontiers[..metapath.len()].iter_mut().for_each(|frontier| frontier.sort_unstable_by_key(|entry| entry.0));
    }

    /// Returns the nodes of a high-weight path along `metapath` to `tail` whose edges satisfy `is_usable`.
    pub fn find_path(
        &self,
        graph: &TrainingGraph,
        tail: u32,
        metapath: &[Relation],
        is_usable: &impl Fn(u32, Relation, u32) -> bool,
    ) -> Option<Vec<u32>> {
        let mut path = vec![tail];
        self.extend_path_backward(graph, metapath, is_usable, &mut path).then(|| path.into_iter().rev().collect())
    }

    /// Returns the number of ways to extend `path` backwards along `metapath` without repeating a node. Counting stops
    /// at [`MAX_COUNTED_PATHS`].
    pub fn count_paths(&self, graph: &TrainingGraph, metapath: &[Relation], path: &mut Vec<u32>) -> usize {
        let Some((&last, rest)) = metapath.split_last() else { return 1 };
        let (neighbors, frontier) =
            (graph.get_tails(path[path.len() - 1], graph.invert_relation(last)), &self.frontiers[rest.len()]);
        let shared: Vec<u32> = match neighbors.len() < frontier.len() {
            true => neighbors
                .iter()
                .copied()
                .filter(|node| frontier.binary_search_by_key(node, |entry| entry.0).is_ok())
                .collect(),
            false => {
                frontier.iter().map(|entry| entry.0).filter(|node| neighbors.binary_search(node).is_ok()).collect()
            }
        };
        let mut path_count = 0;
        for previous in shared {
            if path_count < MAX_COUNTED_PATHS && !path.contains(&previous) {
                path.push(previous);
                path_count += self.count_paths(graph, rest, path);
                path.pop();
            }
        }
        path_count
    }

    /// Extends `path` backwards from the tail by backtracking search, trying the edges with the most mass first.
    fn extend_path_backward(
        &self,
        graph: &TrainingGraph,
        metapath: &[Relation],
        is_usable: &impl Fn(u32, Relation, u32) -> bool,
        path: &mut Vec<u32>,
    ) -> bool {
        const MAX_BRANCHING: usize = 4;
        let Some((&last, rest)) = metapath.split_last() else { return true };
        let (node, frontier) = (path[path.len() - 1], &self.frontiers[rest.len()]);
        let ((neighbors, weights), range) =
            (graph.get_weighted_adjacency(), graph.get_neighbor_range(node, Some(graph.invert_relation(last))));
        let compute_edge_mass = |index: usize| {
            let position = frontier.binary_search_by_key(&neighbors[index], |entry| entry.0).ok()?;
            Some((neighbors[index], frontier[position].1 * weights[index]))
        };
        let mut predecessors: Vec<_> =
            range.filter_map(compute_edge_mass).filter(|(previous, _)| !path.contains(previous)).collect();
        crate::sparse::retain_top_k(&mut predecessors, MAX_BRANCHING);
        predecessors.into_iter().filter(|&(previous, _)| is_usable(previous, last, node)).any(|(previous, _)| {
            path.push(previous);
            let complete = self.extend_path_backward(graph, rest, is_usable, path);
            path.truncate(path.len() - usize::from(!complete));
            complete
        })
    }
}
