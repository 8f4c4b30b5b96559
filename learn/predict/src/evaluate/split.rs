//! The splits of a graph on which a model's definition is evaluated.

use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::hash_pair;

use crate::graph::{TrainingGraph, Triple};
use crate::holdout::find_period;
use crate::leakage::Leakage;

/// One of ten ways to split the predicted edges of each head 80/10/10. If edges have times, it is one tenth of them
/// by time instead, and training sees only what is earlier.
pub struct EdgeSplit {
    /// The 10% of edges that are neither trained on nor counted as negatives.
    pub validation: TrainingGraph,
    /// The 10% of edges that are ranked.
    pub test: TrainingGraph,
    /// The edges of both, and their twins of other types.
    held_out: TrainingGraph,
}

impl EdgeSplit {
    /// The number of different splits for one seed. Their test edges are disjoint and cover all.
    pub const COUNT: u64 = 10;
    /// The number of held-out edges per training edge in a random split.
    pub const MISSING_RATIO: f32 = 2.0 / (Self::COUNT - 2) as f32;
    const TEST_PARTITION: u64 = 0;
    const VALIDATION_PARTITION: u64 = 5;

    /// Builds the split with this `index`. Both directions of an undirected edge go to the same partition, and so do
    /// an edge and its mirror, inverse or duplicate.
    pub fn new(graph: &TrainingGraph, index: u64, seed: u64, context: &ExecutionContext) -> Result<Self> {
        let leakage = Leakage::detect(graph, seed, context)?;
        if graph.has_times() {
            let period = find_period(graph, index, Self::COUNT);
            let is_tested =
                |edge: Triple| graph.edge_types()[edge.edge_type].predicted && period.contains(&leakage.get_time(edge));
            let held_out = graph.filter_edges(|edge| leakage.get_time(edge) >= period.start);
            return Ok(Self { validation: graph.with_edges(&[]), test: graph.filter_edges(is_tested), held_out });
        }
        let mut edges: Vec<_> =
            graph.iter_edges().filter(|&edge| leakage.find_representative(edge) == Some(edge)).collect();
        let hash = |edge_type: usize, a: u32, b: u32| {
            hash_pair(hash_pair(!seed, edge_type as u64), u64::from(a) << 32 | u64::from(b))
        };
        edges.sort_by_cached_key(|&Triple { source, edge_type, target }| {
            (source, edge_type, hash(edge_type, source, target))
        });
        // Each head's shuffled edges are assigned to the partitions round-robin, from a random offset.
        let mut partitions = FxHashMap::default();
        for edges in edges.chunk_by(|a, b| (a.source, a.edge_type) == (b.source, b.edge_type)) {
            let offset = hash(edges[0].edge_type, edges[0].source, u32::MAX) % Self::COUNT + index;
            partitions.extend(edges.iter().zip(offset..).map(|(&edge, position)| (edge, position % Self::COUNT)));
        }
        let held_out_partition = |edge| {
            let partition = partitions[&leakage.find_representative(edge)?];
            [Self::VALIDATION_PARTITION, Self::TEST_PARTITION].contains(&partition).then_some(partition)
        };
        let held_out = graph.filter_edges(|edge| held_out_partition(edge).is_some());
        let [validation, test] = [Self::VALIDATION_PARTITION, Self::TEST_PARTITION].map(|partition| {
            held_out.filter_edges(|edge| {
                graph.edge_types()[edge.edge_type].predicted && held_out_partition(edge) == Some(partition)
            })
        });
        Ok(Self { validation, test, held_out })
    }

    /// Returns `graph` without the validation and test edges.
    pub fn build_training_graph(&self, graph: &TrainingGraph) -> TrainingGraph {
        graph.filter_edges(|edge| !self.held_out.contains_triple(edge))
    }
}
