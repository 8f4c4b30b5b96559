//! The subgraph that an algorithm runs on, in compressed sparse row (CSR) form. The last one built is cached.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use surmise_common::{Error, ExecutionContext, Result};
use surmise_query::lookup::resolve_name;
use surmise_storage::{Direction, EdgeId, Graph, KeyId, NodeId, RoaringBitmap, TypeId, Value};

/// The estimated memory of a node and of an arc, including an algorithm's own arrays.
const BYTES_PER_NODE: usize = 48;
const BYTES_PER_ARC: usize = 16;

/// Selects the nodes and edges of a projection.
#[derive(Hash)]
pub(crate) struct SubgraphFilter<'a> {
    /// Empty selects all nodes.
    pub labels: &'a [String],
    /// Empty selects all edge types.
    pub types: &'a [String],
    /// If false, each edge yields an arc in both directions.
    pub directed: bool,
    /// The edge property that holds weights. If `None`, every weight is 1.
    pub weight: Option<&'a str>,
}

/// The incoming arcs of each node. Rows are indexed by node id, so unselected nodes have empty rows.
pub(crate) struct CsrProjection {
    pub nodes: RoaringBitmap,
    offsets: Vec<usize>,
    /// Indexed by arc, like `edges` and `weights`.
    pub sources: Vec<NodeId>,
    pub edges: Vec<EdgeId>,
    pub weights: Option<Vec<f64>>,
}

impl CsrProjection {
    fn estimate_memory_bytes(&self) -> usize {
        let weight_bytes = self.weights.as_deref().map_or(0, size_of_val);
        size_of_val(&self.offsets[..]) + size_of_val(&self.sources[..]) + size_of_val(&self.edges[..]) + weight_bytes
    }

    /// Returns the maximum node id plus 1.
    pub fn node_bound(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn incoming_arcs(&self, node: NodeId) -> Range<usize> {
        self.offsets[node as usize]..self.offsets[node as usize + 1]
    }

    #[inline]
    pub fn arc_weight(&self, arc: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[arc])
    }
}

impl SubgraphFilter<'_> {
    pub fn load_projection(&self, graph: &Graph, context: &ExecutionContext) -> Result<Arc<CsrProjection>> {
        let revision = FxBuildHasher.hash_one((self, graph.nodes_revision(), graph.edges_revision()));
        graph.get_or_build_derived("projection", revision, CsrProjection::estimate_memory_bytes, || {
            self.build_projection(graph, context)
        })
    }

    fn build_projection(&self, graph: &Graph, context: &ExecutionContext) -> Result<CsrProjection> {
        let (catalog, node_bound) = (graph.catalog(), graph.next_node_id() as usize);
        let mut nodes = if self.labels.is_empty() { graph.node_ids()?.clone() } else { RoaringBitmap::new() };
        for label in self.labels {
            nodes |= graph.nodes_with_label(resolve_name(&catalog.labels, "label", label)?)?;
        }
        let requested_types = self
            .types
            .iter()
            .map(|name| resolve_name(&catalog.types, "edge type", name))
            .collect::<Result<Vec<_>>>()?;
        let types: Vec<_> = catalog
            .types
            .ids()
            .filter(|type_id| requested_types.is_empty() || requested_types.contains(type_id))
            .collect();
        let weight_key = self.weight.map(|name| resolve_name(&catalog.keys, "property", name)).transpose()?;
        let max_arcs: u64 = types.iter().map(|&id| graph.edge_count(id) * if self.directed { 1 } else { 2 }).sum();
        let _memory = context.reserve_memory(node_bound * BYTES_PER_NODE + max_arcs as usize * BYTES_PER_ARC)?;

        let mut offsets = vec![0; node_bound + 1];
        self.for_each_arc(graph, &nodes, &types, context, |target, _, _| offsets[target as usize + 1] += 1)?;
        (0..node_bound).for_each(|node| offsets[node + 1] += offsets[node]);
        let (mut cursors, mut sources, mut edges) =
            (offsets.clone(), vec![0; offsets[node_bound]], vec![0; offsets[node_bound]]);
        self.for_each_arc(graph, &nodes, &types, context, |target, source, edge| {
            let arc = &mut cursors[target as usize];
            (sources[*arc], edges[*arc]) = (source, edge);
            *arc += 1;
        })?;
        let weights = weight_key.map(|key| edges.iter().map(|&edge| read_edge_weight(graph, edge, key)).collect());
        Ok(CsrProjection { nodes, offsets, sources, edges, weights: weights.transpose()? })
    }

    /// Calls `visit` with the target, the source and the edge of each arc.
    fn for_each_arc(
        &self,
        graph: &Graph,
        nodes: &RoaringBitmap,
        types: &[TypeId],
        context: &ExecutionContext,
        mut visit: impl FnMut(NodeId, NodeId, EdgeId),
    ) -> Result<()> {
        for &type_id in types {
            let adjacency = graph.get_adjacency(type_id, Direction::Incoming);
            for target in graph.nodes_with_edges(type_id, Direction::Incoming)? & nodes {
                context.check_cancelled()?;
                for (source, edge) in adjacency.get_list(target)?.iter() {
                    if self.labels.is_empty() || nodes.contains(source) {
                        visit(target, source, edge);
                        if !self.directed && source != target {
                            visit(source, target, edge);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

fn read_edge_weight(graph: &Graph, edge: EdgeId, key: KeyId) -> Result<f64> {
    match graph.edge_property(edge, key)? {
        &Value::Int(weight) if weight >= 0 => Ok(weight as f64),
        &Value::Float(weight) if weight >= 0.0 && weight.is_finite() => Ok(weight),
        other => Err(Error::data(format!(
            "edge {edge} has weight {other}, but a weight is a number of 0 or more. Fix the edge, or exclude it with `types`"
        ))),
    }
}
