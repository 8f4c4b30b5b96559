//! The strengths and times of the edges of a training graph.

use std::sync::OnceLock;

use crate::graph::{Relation, TrainingGraph, Triple, TypedEdges};

/// An edge's recency weight falls by a factor of e over this age.
const RECENCY_SCALE: f32 = 0.25;
/// Strengths are relative to the mean of their type, and capped so that an outlier does not dominate.
const MAX_STRENGTH: f64 = 10.0;

/// Arrays that are parallel to the graph's adjacency lists, or empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct EdgeAttributes {
    /// Relative to the mean of the edge's type.
    pub strengths: Vec<f32>,
    /// The fraction of the predicted edges that are no later. Zero for an edge without a time.
    pub times: Vec<f32>,
    recency: OnceLock<Recency>,
}

#[derive(Clone, Debug)]
struct Recency {
    /// The time of the latest predicted edge.
    now: f32,
    /// Each edge's strength times its recency weight.
    weights: Vec<f32>,
}

impl EdgeAttributes {
    pub fn new(strengths: Vec<f32>, times: Vec<f32>) -> Self {
        Self { strengths, times, recency: OnceLock::new() }
    }

    /// Appends the values that `other` has at `indices`.
    pub fn extend_from(&mut self, other: &Self, indices: &[usize]) {
        self.strengths.extend(indices.iter().map_while(|&index| other.strengths.get(index)));
        self.times.extend(indices.iter().map_while(|&index| other.times.get(index)));
    }

    pub fn has_valid_shape(&self, len: usize) -> bool {
        [&self.strengths, &self.times].iter().all(|values| values.is_empty() || values.len() == len)
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        4 * self.strengths.len() + 8 * self.times.len()
    }
}

impl PartialEq for EdgeAttributes {
    fn eq(&self, other: &Self) -> bool {
        self.strengths == other.strengths && self.times == other.times
    }
}

impl TrainingGraph {
    /// Sets the attributes from `types`. Parallel edges have their greatest strength and their earliest time.
    pub(crate) fn with_attributes(mut self, types: &[TypedEdges]) -> Self {
        let normalize_strengths = |edges: &TypedEdges| {
            let known = || edges.strengths.iter().filter(|strength| !strength.is_nan());
            let mean = (known().sum::<f64>() / known().count() as f64).max(f64::MIN_POSITIVE);
            let normalize = |&value: &f64| if value.is_nan() { 1.0 } else { (value / mean).min(MAX_STRENGTH) as f32 };
            edges.strengths.iter().map(normalize).collect()
        };
        let strengths = self.scatter_values(types, normalize_strengths, f32::max, 1.0);

        let predicted_times = types.iter().filter(|edges| edges.predicted).flat_map(|edges| &edges.times);
        let mut sorted_times: Vec<f64> = predicted_times.copied().filter(|time| !time.is_nan()).collect();
        sorted_times.sort_unstable_by(f64::total_cmp);
        let to_fraction = |&time: &f64| {
            sorted_times.partition_point(|&other| other <= time) as f32 / sorted_times.len().max(1) as f32
        };
        let times = self.scatter_values(types, |edges| edges.times.iter().map(to_fraction).collect(), f32::min, 0.0);
        self.attributes = EdgeAttributes::new(strengths, times);
        self
    }

    /// Returns the values of the pairs of `types` in the order of the adjacency lists, or nothing if there are none.
    fn scatter_values(
        &self,
        types: &[TypedEdges],
        compute_values: impl Fn(&TypedEdges) -> Vec<f32>,
        merge: fn(f32, f32) -> f32,
        default: f32,
    ) -> Vec<f32> {
        let mut merged = Vec::new();
        for (edge_type, edges) in types.iter().enumerate() {
            let forward = Relation::forward(edge_type);
            for (&(source, target), value) in edges.pairs.iter().zip(compute_values(edges)) {
                merged.resize(self.neighbors.len(), f32::NAN);
                let backward_index = self.find_edge(target, self.invert_relation(forward), source);
                for index in self.find_edge(source, forward, target).into_iter().chain(backward_index) {
                    merged[index] = merge(merged[index], value);
                }
            }
        }
        merged.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = default);
        merged
    }

    /// Returns the index in the adjacency lists of the edge from `head` to `tail`.
    pub(crate) fn find_edge(&self, head: u32, relation: Relation, tail: u32) -> Option<usize> {
        let range = self.get_neighbor_range(head, Some(relation));
        Some(range.start + self.neighbors[range].binary_search(&tail).ok()?)
    }

    /// Whether the edges have times.
    pub fn has_times(&self) -> bool {
        !self.attributes.times.is_empty()
    }

    /// Returns the time of `edge`, which must exist in a graph that has times.
    pub(crate) fn get_time(&self, edge: Triple) -> f32 {
        let index = self.find_edge(edge.source, Relation::forward(edge.edge_type), edge.target);
        index.map_or(0.0, |index| self.attributes.times[index])
    }

    /// Returns the times of the predicted edges, ascending.
    pub(crate) fn sort_predicted_times(&self) -> Vec<f32> {
        let predicted = self.iter_edges().filter(|edge| self.edge_types[edge.edge_type].predicted);
        let mut times: Vec<f32> = predicted.map(|edge| self.get_time(edge)).collect();
        times.sort_unstable_by(f32::total_cmp);
        times
    }

    fn get_recency(&self) -> &Recency {
        self.attributes.recency.get_or_init(|| {
            let predicted = self.iter_queries().filter(|query| self.get_edge_type(query.relation).predicted);
            let indices = predicted.flat_map(|query| self.get_neighbor_range(query.head, Some(query.relation)));
            let now = indices.map(|index| self.attributes.times[index]).fold(f32::MIN_POSITIVE, f32::max);
            let compute_weight = |(index, time): (usize, &f32)| {
                self.get_strength(index) * ((time / now - 1.0).min(0.0) / RECENCY_SCALE).exp()
            };
            Recency { now, weights: self.attributes.times.iter().enumerate().map(compute_weight).collect() }
        })
    }

    #[inline]
    pub(crate) fn get_strength(&self, index: usize) -> f32 {
        self.attributes.strengths.get(index).copied().unwrap_or(1.0)
    }

    /// Returns the age of the edge at `index` in a graph that has times: the fraction of the predicted edges that are
    /// later.
    #[inline]
    pub(crate) fn get_age(&self, index: usize) -> f32 {
        1.0 - self.attributes.times[index] / self.get_recency().now
    }

    /// Returns each edge's strength times its recency weight. Empty if all are 1.
    #[inline]
    pub(crate) fn get_evidence_weights(&self) -> &[f32] {
        if self.has_times() { &self.get_recency().weights } else { &self.attributes.strengths }
    }
}
