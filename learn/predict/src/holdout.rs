//! Holdout folds: the edges that training hides, chosen to resemble those that the user lacks.
//!
//! A fold hides a random ninth of the predicted edges with their twins, and all predicted edges of a few nodes, which
//! stand for cold nodes. If edges have times, it hides the latest ninth instead.

use std::ops::Range;

use roaring::RoaringBitmap;
use surmise_kernels::{hash_pair, hash_to_unit_interval};

use crate::graph::{Relation, TrainingGraph, Triple};
use crate::leakage::Leakage;

/// The number of folds. Holding one out leaves one missing edge per eight training edges.
pub(crate) const FOLD_COUNT: u64 = 9;
/// The number of missing edges per existing edge that probabilities assume.
pub(crate) const ASSUMED_MISSING_RATIO: f32 = 1.0 / (FOLD_COUNT - 1) as f32;
/// The fraction of the nodes that a fold makes cold.
const COLD_FRACTION: f32 = 0.02;
/// A node is not made cold if it has more than this fraction of all edges, unless it has few.
const MAX_COLD_EDGE_FRACTION: f32 = 0.005;
const MIN_COLD_DEGREE_LIMIT: f32 = 100.0;
/// Nodes without edges are cold only if fewer than one in this many of their kind are such.
const MIN_NODES_PER_COLD_NODE: usize = 5;

/// A graph split into training edges and held-out edges of its predicted types.
pub(crate) struct Fold {
    pub train: TrainingGraph,
    /// The held-out edges between nodes that are not cold.
    pub holdout: TrainingGraph,
    /// The nodes all of whose predicted edges are held out, and those edges.
    pub cold_nodes: RoaringBitmap,
    pub cold_holdout: TrainingGraph,
    /// The nodes that give no labels: those that are cold in the whole graph, or later than the held-out period.
    pub unlabelled_nodes: RoaringBitmap,
}

/// Creates the folds of one graph.
pub(crate) struct FoldFactory<'a> {
    pub graph: &'a TrainingGraph,
    pub leakage: Leakage<'a>,
    pub seed: u64,
    /// The cold nodes of the whole graph, if folds are to have cold nodes.
    pub cold_nodes: Option<&'a RoaringBitmap>,
}

impl FoldFactory<'_> {
    pub fn create_fold(&self, index: u64) -> Fold {
        if self.graph.has_times() { self.split_by_time(index) } else { self.split_at_random(index) }
    }

    fn is_predicted(&self, edge: Triple) -> bool {
        self.graph.edge_types()[edge.edge_type].predicted
    }

    fn split_at_random(&self, index: u64) -> Fold {
        let (graph, cold_nodes) = (self.graph, self.sample_cold_nodes(index));
        let is_cold = |edge: Triple| cold_nodes.contains(edge.source) || cold_nodes.contains(edge.target);
        let is_in_fold = |Triple { source, edge_type, target }| {
            let pair_key = u64::from(source) << 32 | u64::from(target);
            hash_pair(hash_pair(self.seed, edge_type as u64), pair_key) % FOLD_COUNT == index
        };
        let is_hidden =
            |edge| self.leakage.find_representative(edge).is_some_and(|edge| is_in_fold(edge) || is_cold(edge));
        let hidden = graph.filter_edges(|edge| self.is_predicted(edge) && is_hidden(edge));
        Fold {
            train: graph.filter_edges(|edge| !is_hidden(edge)),
            holdout: hidden.filter_edges(|edge| !is_cold(edge)),
            cold_holdout: hidden.filter_edges(is_cold),
            unlabelled_nodes: self.cold_nodes.cloned().unwrap_or_default(),
            cold_nodes,
        }
    }

    fn sample_cold_nodes(&self, index: u64) -> RoaringBitmap {
        let Some(already_cold) = self.cold_nodes else { return RoaringBitmap::new() };
        let (graph, first) = (self.graph, index as f32 * COLD_FRACTION);
        let max_degree = (MAX_COLD_EDGE_FRACTION * graph.neighbors.len() as f32).max(MIN_COLD_DEGREE_LIMIT);
        let is_sampled = |&node: &u32| {
            (first..first + COLD_FRACTION).contains(&hash_to_unit_interval(!self.seed, node.into()))
                && graph.get_neighbors(node).len() as f32 <= max_degree
        };
        (0..graph.node_count() as u32).filter(is_sampled).collect::<RoaringBitmap>() - already_cold
    }

    fn split_by_time(&self, index: u64) -> Fold {
        let (graph, period) = (self.graph, find_period(self.graph, index, FOLD_COUNT));
        let get_time = |edge| self.leakage.get_time(edge);
        let until_end = graph.filter_edges(|edge| get_time(edge) < period.end);
        let is_later = |&node: &u32| graph.has_predicted_edges(node) && !until_end.has_predicted_edges(node);
        Fold {
            train: until_end.filter_edges(|edge| get_time(edge) < period.start),
            holdout: until_end.filter_edges(|edge| self.is_predicted(edge) && get_time(edge) >= period.start),
            cold_nodes: RoaringBitmap::new(),
            cold_holdout: graph.with_edges(&[]),
            unlabelled_nodes: (0..graph.node_count() as u32).filter(is_later).collect(),
        }
    }
}

/// Returns the times of the period at `index`, counted from the latest, when the predicted edges of `graph` are divided
/// into `period_count` periods. Edges with equal times share a period, and the earliest are in none.
pub(crate) fn find_period(graph: &TrainingGraph, index: u64, period_count: u64) -> Range<f32> {
    let times = graph.sort_predicted_times();
    let earliest_count = times.partition_point(|&time| time <= times[0]);
    let (mut end_index, mut period) = (times.len(), f32::INFINITY..f32::INFINITY);
    for _ in 0..=index {
        let start_index = end_index.saturating_sub((times.len() / period_count as usize).max(1)).max(earliest_count);
        let start = times.get(start_index).copied().unwrap_or(f32::INFINITY);
        (end_index, period) = (times.partition_point(|&time| time < start), start..period.start);
    }
    period
}

/// Returns the nodes that lack predicted edges because nobody has recorded any yet, as far as the degrees show.
///
/// Losing edges at random leaves far fewer nodes with no edge than with one. Where many nodes of a kind have no edge,
/// having none is normal for that kind.
pub(crate) fn find_cold_nodes(graph: &TrainingGraph) -> RoaringBitmap {
    let mut cold_nodes = RoaringBitmap::new();
    let relations = graph.list_predicted_relations();
    let mut candidate_sets: Vec<usize> =
        relations.iter().map(|&relation| graph.get_candidate_set_index(relation)).collect();
    candidate_sets.sort_unstable();
    candidate_sets.dedup();
    for nodes in candidate_sets.into_iter().map(|index| graph.candidate_sets()[index].nodes()) {
        let count_edges = |node: u32| {
            let groups = graph.iter_groups(node).filter(|(relation, _)| graph.get_edge_type(*relation).predicted);
            groups.map(|(_, tails)| tails.len()).sum::<usize>()
        };
        let iter_with_degree = |degree| nodes.iter().copied().filter(move |&node| count_edges(node) == degree);
        if (iter_with_degree(1).count() + 1..nodes.len() / MIN_NODES_PER_COLD_NODE)
            .contains(&iter_with_degree(0).count())
        {
            cold_nodes.extend(iter_with_degree(0));
        }
    }
    cold_nodes
}

impl Fold {
    pub fn count_holdout_edges(&self, relation: Relation) -> usize {
        self.holdout.get_head_degrees(relation).iter().map(|&(_, degree)| degree as usize).sum()
    }

    /// Returns the holdout edge count of the median predicted type.
    pub fn compute_median_holdout_count(&self) -> usize {
        let types = self.train.list_predicted_relations().into_iter().filter(|relation| !relation.is_backward());
        let mut sizes: Vec<usize> = types.map(|relation| self.count_holdout_edges(relation)).collect();
        sizes.sort_unstable();
        sizes[sizes.len() / 2]
    }
}
