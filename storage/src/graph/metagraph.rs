//! The metagraph: which edge types connect which labels, with edge counts.

use std::sync::Arc;

use petgraph::graph::{DiGraph, Edge, Node};
use roaring::RoaringBitmap;
use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Result};

use super::{Direction, Graph};
use crate::tables::TableKind;
use crate::{LabelId, NodeId, TypeId};

/// A label, or `None` for the nodes that have no label.
pub type NodeGroup = Option<LabelId>;

/// A node for each group that has members. The edges are in ascending order of their types.
pub type Metagraph = DiGraph<NodeGroup, MetaEdge>;

/// The edges of one type from one label to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetaEdge {
    pub type_id: TypeId,
    pub count: u64,
}

/// Up to this many candidate groups are tested for each node. With more, the node's labels are looked up.
const MAX_TESTED_GROUPS: usize = 16;

/// The nodes of a graph, grouped by label.
pub struct NodeGroups<'a> {
    graph: &'a Graph,
    unlabelled: RoaringBitmap,
}

impl<'a> NodeGroups<'a> {
    pub fn new(graph: &'a Graph, context: &ExecutionContext) -> Result<Self> {
        let mut unlabelled = graph.node_ids()?.clone();
        for label in graph.catalog.labels.ids() {
            context.check_cancelled()?;
            unlabelled -= graph.nodes_with_label(label)?;
        }
        Ok(Self { graph, unlabelled })
    }

    pub fn get_members(&self, group: NodeGroup) -> Result<&RoaringBitmap> {
        group.map_or(Ok(&self.unlabelled), |label| self.graph.nodes_with_label(label))
    }

    /// Returns the groups that contain any of `nodes`, in ascending order. It iterates over the nodes or over the
    /// labels, whichever are fewer.
    pub fn find_groups(&self, nodes: &RoaringBitmap) -> Result<Vec<NodeGroup>> {
        let labels = self.graph.catalog.labels.ids();
        let mut groups = Vec::from_iter((!self.unlabelled.is_disjoint(nodes)).then_some(None));
        if nodes.len() < labels.len() as u64 {
            for node in nodes {
                groups.extend(self.graph.get_node_labels(node)?.into_iter().map(Some));
            }
            groups.sort_unstable();
            groups.dedup();
        } else {
            for label in labels {
                groups.extend((!self.graph.nodes_with_label(label)?.is_disjoint(nodes)).then_some(Some(label)));
            }
        }
        Ok(groups)
    }

    /// Replaces the contents of `groups` with those of `node`, all of which must be among `candidates`.
    fn collect_node_groups(&self, node: NodeId, candidates: &[NodeGroup], groups: &mut Vec<NodeGroup>) -> Result<()> {
        groups.clear();
        if candidates.len() > MAX_TESTED_GROUPS {
            groups.extend(self.graph.get_node_labels(node)?.into_iter().map(Some));
            groups.extend(groups.is_empty().then_some(None));
        } else {
            for &group in candidates {
                groups.extend(self.get_members(group)?.contains(node).then_some(group));
            }
        }
        Ok(())
    }

    /// Returns the number of edges of `type_id` for each pair of a source group and a target group.
    fn count_edges(&self, type_id: TypeId, context: &ExecutionContext) -> Result<FxHashMap<[NodeGroup; 2], u64>> {
        let sources = self.graph.nodes_with_edges(type_id, Direction::Outgoing)?;
        let targets = self.graph.nodes_with_edges(type_id, Direction::Incoming)?;
        let (source_candidates, target_candidates) = (self.find_groups(sources)?, self.find_groups(targets)?);
        let has_uniform_groups = |nodes: &RoaringBitmap, groups: &[NodeGroup]| {
            groups.iter().all(|&group| self.get_members(group).is_ok_and(|members| nodes.is_subset(members)))
        };
        let mut counts = FxHashMap::default();
        let mut add_edges = |source_groups: &[NodeGroup], target_groups: &[NodeGroup], edge_count: u64| {
            for &source in source_groups {
                target_groups.iter().for_each(|&target| *counts.entry([source, target]).or_default() += edge_count);
            }
        };
        let has_uniform_targets = has_uniform_groups(targets, &target_candidates);
        if has_uniform_targets && has_uniform_groups(sources, &source_candidates) {
            add_edges(&source_candidates, &target_candidates, self.graph.edge_count(type_id));
            return Ok(counts);
        }
        let (adjacency, mut step_count) = (self.graph.get_adjacency(type_id, Direction::Outgoing), 0);
        let (mut source_groups, mut target_groups) = (Vec::new(), Vec::new());
        for source in sources {
            self.collect_node_groups(source, &source_candidates, &mut source_groups)?;
            // Targets with the same groups are counted together.
            let neighbours = adjacency.get_list(source)?.neighbours;
            for run in neighbours.chunks(if has_uniform_targets { usize::MAX } else { 1 }) {
                step_count += 1;
                context.check_cancelled_periodically(step_count)?;
                self.collect_node_groups(run[0], &target_candidates, &mut target_groups)?;
                add_edges(&source_groups, &target_groups, run.len() as u64);
            }
        }
        Ok(counts)
    }
}

impl Graph {
    /// Returns the cached metagraph. An edge is counted once for each pair of its endpoints' labels.
    pub fn get_metagraph(&self, context: &ExecutionContext) -> Result<Arc<Metagraph>> {
        let revision = self.combine_revisions(&[TableKind::Nodes, TableKind::Label, TableKind::Edges]);
        let estimate_bytes = |metagraph: &Metagraph| {
            metagraph.node_count() * size_of::<Node<NodeGroup>>() + metagraph.edge_count() * size_of::<Edge<MetaEdge>>()
        };
        self.get_or_build_derived("metagraph", revision, estimate_bytes, || self.build_metagraph(context))
    }

    fn build_metagraph(&self, context: &ExecutionContext) -> Result<Metagraph> {
        let (groups, mut memory) = (NodeGroups::new(self, context)?, context.reserve_memory(0)?);
        let (mut metagraph, mut indices) = (Metagraph::new(), FxHashMap::default());
        for group in self.catalog.labels.ids().map(Some).chain([None]) {
            if !groups.get_members(group)?.is_empty() {
                indices.insert(group, metagraph.add_node(group));
            }
        }
        for type_id in self.catalog.types.ids() {
            context.check_cancelled()?;
            let counts = groups.count_edges(type_id, context)?;
            memory.grow(counts.len() * size_of::<Edge<MetaEdge>>())?;
            for ([source, target], count) in counts {
                metagraph.add_edge(indices[&source], indices[&target], MetaEdge { type_id, count });
            }
        }
        Ok(metagraph)
    }
}
