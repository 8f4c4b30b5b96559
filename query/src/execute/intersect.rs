//! Matches a cycle by intersecting the adjacency lists of two bound nodes, without enumerating open paths.
//!
//! The build side's neighbors are indexed in an array, which is reused while consecutive rows have the same node, and
//! the probe side's list is scanned. If one list is much shorter, its nodes are binary-searched in the other instead.

use surmise_common::Result;
use surmise_storage::{AdjacencyList, EdgeId, NodeId};

use super::node_map::NodeMap;
use crate::datum::Datum;
use crate::logical::expr::{Labels, Slot};
use crate::plan::operator::ExpandSpec;
use crate::runtime::batch::{BatchConsumer, FanoutBuilder, NULL_ID, RowBatch};
use crate::runtime::context::QueryContext;
use crate::runtime::stage::{BoxedStage, Stage};
use crate::runtime::topology::{LabelFilter, ScanSet, collect_used_edges};

/// The length ratio above which binary search in the longer list is faster than scanning it.
const BINARY_SEARCH_RATIO: usize = 24;

/// After this many input rows, redundant sets are removed from the label filter.
const ROWS_BEFORE_SIMPLIFYING: usize = 100;

const ROWS_PER_CANCELLATION_CHECK: usize = 64;

pub(super) fn create_intersect_stage<'a>(
    cx: QueryContext<'a>,
    expand_specs: &'a [ExpandSpec; 2],
    to: Slot,
    labels: &Labels,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let (scans, labels) = (
        expand_specs.each_ref().map(|expand_spec| cx.resolve_scans(&expand_spec.edge_filter)),
        cx.resolve_label_filter(labels)?,
    );
    let visited = VisitedSet { source: None, nodes: NodeMap::new(cx)?, list_heads: Vec::new(), edges: Vec::new() };
    let lists = Default::default();
    Ok(Box::new(IntersectStage { cx, expand_specs, to, output_slots, scans, lists, labels, visited, rows_seen: 0 }))
}

struct IntersectStage<'a> {
    cx: QueryContext<'a>,
    expand_specs: &'a [ExpandSpec; 2],
    to: Slot,
    output_slots: &'a [Slot],
    scans: [ScanSet<'a>; 2],
    lists: [NeighborLists<'a>; 2],
    labels: LabelFilter<'a>,
    visited: VisitedSet,
    rows_seen: usize,
}

struct VisitedSet {
    /// The side and the node whose neighbors are indexed.
    source: Option<(usize, NodeId)>,
    nodes: NodeMap,
    /// For each neighbor, the index in `edges` of the head of its linked list.
    list_heads: Vec<u32>,
    edges: Vec<EdgeLink>,
}

struct EdgeLink {
    edge: EdgeId,
    /// The index of the next edge to the same neighbor, or `NULL_ID`.
    next: u32,
}

/// The adjacency lists of one side's current node, which consecutive rows often share.
#[derive(Default)]
struct NeighborLists<'a> {
    node: Option<NodeId>,
    /// Each list, with the neighbor to skip in it: `node` if its scan skips self-loops, otherwise `NULL_ID`.
    lists: Vec<(AdjacencyList<'a>, NodeId)>,
    degree: usize,
}

impl<'a> NeighborLists<'a> {
    #[inline]
    fn load(&mut self, scans: &ScanSet<'a>, node: NodeId) -> Result<()> {
        if self.node == Some(node) {
            return Ok(());
        }
        self.lists.clear();
        self.degree = 0;
        for scan in scans.get_for_node(node)?.iter() {
            let list = scan.adjacency.get_list(node)?;
            self.degree += list.len();
            self.lists.push((list, if scan.skips_self_loops { node } else { NULL_ID }));
        }
        self.node = Some(node);
        Ok(())
    }

    #[inline]
    fn for_each_edge(&self, mut visit: impl FnMut(NodeId, EdgeId)) {
        for &(list, skipped) in &self.lists {
            list.iter().filter(|&(neighbor, _)| neighbor != skipped).for_each(|(neighbor, edge)| visit(neighbor, edge));
        }
    }
}

impl VisitedSet {
    fn index_neighbors(&mut self, side: usize, node: NodeId, lists: &NeighborLists<'_>) {
        self.source = Some((side, node));
        self.nodes.clear();
        self.list_heads.clear();
        self.edges.clear();
        lists.for_each_edge(|neighbor, edge| {
            let index = self.nodes.get(neighbor).unwrap_or_else(|| {
                self.list_heads.push(NULL_ID);
                self.nodes.insert(neighbor)
            });
            let next = std::mem::replace(&mut self.list_heads[index], self.edges.len() as u32);
            self.edges.push(EdgeLink { edge, next });
        });
    }
}

impl IntersectStage<'_> {
    /// Replaces the contents of `matches` with each common neighbor of `nodes` and the edge to it from each side.
    fn find_common_neighbors(
        &mut self,
        nodes: [NodeId; 2],
        build_side: usize,
        matches: &mut Vec<(NodeId, [EdgeId; 2])>,
    ) -> Result<()> {
        matches.clear();
        for ((lists, scans), node) in self.lists.iter_mut().zip(&self.scans).zip(nodes) {
            lists.load(scans, node)?;
        }
        let (other, is_indexed) = (1 - build_side, self.visited.source == Some((build_side, nodes[build_side])));
        let (build_degree, probe_degree) = (self.lists[build_side].degree, self.lists[other].degree);
        let order_by_side = |side, own, other| if side == 0 { [own, other] } else { [other, own] };
        if probe_degree > BINARY_SEARCH_RATIO * build_degree
            || (!is_indexed && build_degree > BINARY_SEARCH_RATIO * probe_degree)
        {
            let shorter_side = if probe_degree > build_degree { build_side } else { other };
            self.lists[shorter_side].for_each_edge(|neighbor, edge| {
                for (list, _) in self.lists[1 - shorter_side].lists.iter().filter(|(_, skipped)| neighbor != *skipped) {
                    let edges = list.find_edges_to(neighbor);
                    matches.extend(edges.iter().map(|&other| (neighbor, order_by_side(shorter_side, edge, other))));
                }
            });
            return Ok(());
        }
        if !is_indexed {
            self.visited.index_neighbors(build_side, nodes[build_side], &self.lists[build_side]);
        }
        let visited = &self.visited;
        self.lists[other].for_each_edge(|neighbor, edge| {
            if let Some(index) = visited.nodes.get(neighbor) {
                let mut link = visited.list_heads[index];
                while let Some(&EdgeLink { edge: build_edge, next }) = visited.edges.get(link as usize) {
                    matches.push((neighbor, order_by_side(build_side, build_edge, edge)));
                    link = next;
                }
            }
        });
        Ok(())
    }
}

impl Stage for IntersectStage<'_> {
    fn push(&mut self, batch: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        if (self.rows_seen..self.rows_seen + batch.len).contains(&ROWS_BEFORE_SIMPLIFYING) {
            self.labels.remove_redundant_sets(self.cx, &self.scans[0])?;
        }
        self.rows_seen += batch.len;
        let sources = self.expand_specs.each_ref().map(|expand_spec| batch.get_node_ids(expand_spec.from));
        let change_counts = sources.map(|nodes| nodes.windows(2).filter(|pair| pair[0] != pair[1]).count());
        let build_side = usize::from(change_counts[1] < change_counts[0]);
        let mut output = FanoutBuilder::new(
            &batch,
            self.output_slots,
            [self.to, self.expand_specs[0].edge, self.expand_specs[1].edge],
        );
        let (mut matches, mut used_edges) = (Vec::new(), [Vec::new(), Vec::new()]);
        for row in 0..batch.len {
            if (row + 1) % ROWS_PER_CANCELLATION_CHECK == 0 {
                self.cx.state.context.check_cancelled()?;
            }
            self.find_common_neighbors(sources.map(|nodes| nodes[row]), build_side, &mut matches)?;
            if matches.is_empty() {
                continue;
            }
            for (expand_spec, used_edges) in self.expand_specs.iter().zip(&mut used_edges) {
                collect_used_edges(&self.cx.get_row(&batch, row), &expand_spec.distinct_from, used_edges);
            }
            for &(node, [a, b]) in &matches {
                let are_distinct = a != b
                    && used_edges[0].iter().all(|&edge| edge != a)
                    && used_edges[1].iter().all(|&edge| edge != b);
                if are_distinct
                    && self.labels.matches(node)
                    && !output.push(
                        row,
                        |position| if position == 0 { Datum::Node(node) } else { Datum::Edge([a, b][position - 1]) },
                        next,
                    )?
                {
                    return Ok(false);
                }
            }
        }
        output.flush(next)
    }
}
