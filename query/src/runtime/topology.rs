//! A pattern's labels and types, resolved against the graph.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use roaring::RoaringBitmap;
use surmise_common::Result;
use surmise_storage::{Adjacency, Direction, Edge, EdgeId, Graph, NodeId, TypeId};

use super::batch::RowView;
use super::context::QueryContext;
use crate::datum::Datum;
use crate::logical::expr::{EdgeFilter, Labels, Slot};
use crate::plan::operator::Expand;
use crate::syntax::ast::EdgeDirection;

/// The edges of one type in one direction.
#[derive(Clone, Copy)]
pub(crate) struct AdjacencyScan<'a> {
    pub adjacency: Adjacency<'a>,
    pub type_id: TypeId,
    pub direction: Direction,
    /// Set on the second direction of an undirected pattern, so that a self-loop is not matched twice.
    pub skips_self_loops: bool,
}

impl<'a> AdjacencyScan<'a> {
    /// Returns the neighbor that `edge` connects `node` to, if this scan matches `edge`.
    fn follow_edge(&self, edge: Edge, node: NodeId) -> Option<NodeId> {
        let (origin, neighbor) = match self.direction {
            Direction::Outgoing => (edge.source, edge.target),
            Direction::Incoming => (edge.target, edge.source),
        };
        (edge.type_id == self.type_id && origin == node && !(self.skips_self_loops && origin == neighbor))
            .then_some(neighbor)
    }

    /// Returns the number of edges from `node`: to `target` if it is set, otherwise to any node that matches `labels`.
    #[inline(always)]
    pub fn count_edges(&self, node: NodeId, target: Option<NodeId>, labels: &LabelFilter<'_>) -> Result<usize> {
        let row = self.adjacency.get_list(node)?;
        let is_skipped = |neighbor| self.skips_self_loops && neighbor == node;
        Ok(match target {
            Some(neighbor) if is_skipped(neighbor) || !labels.matches(neighbor) => 0,
            Some(neighbor) => row.find_edges_to(neighbor).len(),
            None if !labels.is_unrestricted() => {
                row.neighbours.iter().filter(|&&neighbor| !is_skipped(neighbor) && labels.matches(neighbor)).count()
            }
            None if self.skips_self_loops => row.len() - row.find_edges_to(node).len(),
            None => row.len(),
        })
    }
}

/// With more edge types than this, a pattern that names no type looks up the types of each node.
const MAX_SCANNED_TYPES: usize = 64;

/// The directions that a pattern follows, each with its [`AdjacencyScan::skips_self_loops`].
type ScanDirections = &'static [(Direction, bool)];

#[inline]
fn get_scan_directions(edge_filter: &EdgeFilter) -> ScanDirections {
    match edge_filter.direction {
        EdgeDirection::Right => &[(Direction::Outgoing, false)],
        EdgeDirection::Left => &[(Direction::Incoming, false)],
        EdgeDirection::Either => &[(Direction::Outgoing, false), (Direction::Incoming, true)],
    }
}

/// The scans of a pattern's edge: one for each direction and non-empty edge type.
pub(crate) struct ScanSet<'a> {
    graph: &'a Graph,
    directions: ScanDirections,
    /// Set if the pattern matches any of many types. Then `scans` is filled only when it is needed.
    is_indexed: bool,
    scans: OnceLock<Vec<AdjacencyScan<'a>>>,
}

impl<'a> ScanSet<'a> {
    fn new(cx: QueryContext<'a>, edge_filter: &EdgeFilter, directions: ScanDirections) -> Self {
        let mut set = Self::new_unresolved(cx.graph, edge_filter, directions);
        if !set.is_indexed {
            set.scans = OnceLock::from(Vec::from_iter(set.iter_scans(cx.iter_types(edge_filter))));
        }
        set
    }

    #[inline]
    fn new_unresolved(graph: &'a Graph, edge_filter: &EdgeFilter, directions: ScanDirections) -> Self {
        let is_indexed = edge_filter.types.is_empty() && graph.catalog().types.ids().len() > MAX_SCANNED_TYPES;
        Self { graph, directions, is_indexed, scans: OnceLock::new() }
    }

    #[inline]
    fn create_scan(&self, type_id: TypeId, (direction, skips_self_loops): (Direction, bool)) -> AdjacencyScan<'a> {
        AdjacencyScan { adjacency: self.graph.get_adjacency(type_id, direction), type_id, direction, skips_self_loops }
    }

    #[inline]
    fn iter_scans(&self, types: impl Iterator<Item = TypeId>) -> impl Iterator<Item = AdjacencyScan<'a>> {
        let types = types.filter(|&type_id| self.graph.edge_count(type_id) > 0);
        types.flat_map(move |type_id| self.directions.iter().map(move |&entry| self.create_scan(type_id, entry)))
    }

    #[inline]
    pub fn get_all(&self) -> &[AdjacencyScan<'a>] {
        self.scans.get_or_init(|| self.iter_scans(self.graph.catalog().types.ids()).collect())
    }

    /// Returns a subset of [`Self::get_all`] that includes every scan with an edge from `node`.
    #[inline]
    pub fn get_for_node(&self, node: NodeId) -> Result<Cow<'_, [AdjacencyScan<'a>]>> {
        if self.is_indexed { self.look_up_scans(node) } else { Ok(Cow::Borrowed(self.get_all())) }
    }

    #[inline(never)]
    fn look_up_scans(&self, node: NodeId) -> Result<Cow<'_, [AdjacencyScan<'a>]>> {
        let Some(candidates) = self.graph.find_candidate_types(node)? else { return Ok(Cow::Borrowed(self.get_all())) };
        let mut scans = Vec::new();
        for (type_id, direction) in candidates {
            let entry = self.directions.iter().find(|(followed, _)| *followed == direction);
            scans.extend(entry.map(|&entry| self.create_scan(type_id, entry)));
        }
        // Rows come in the same order with or without the index.
        scans.sort_unstable_by_key(|scan| (scan.type_id, scan.skips_self_loops));
        Ok(Cow::Owned(scans))
    }

    pub fn is_undirected(&self) -> bool {
        self.directions.len() > 1
    }

    /// Returns the neighbor that `edge` connects `node` to, if a scan matches `edge`.
    #[inline]
    pub fn follow_edge(&self, edge: Edge, node: NodeId) -> Option<NodeId> {
        if self.is_indexed {
            return self
                .directions
                .iter()
                .find_map(|&entry| self.create_scan(edge.type_id, entry).follow_edge(edge, node));
        }
        self.get_all().iter().find_map(|scan| scan.follow_edge(edge, node))
    }
}

/// A conjunction of node sets: a node matches if it is in all of them.
#[derive(Default)]
pub(crate) struct LabelFilter<'a>(Vec<Cow<'a, RoaringBitmap>>);

impl<'a> LabelFilter<'a> {
    #[inline]
    pub fn matches(&self, node: NodeId) -> bool {
        self.0.iter().all(|set| set.contains(node))
    }

    #[inline]
    pub fn is_unrestricted(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes the redundant sets: those that contain every node that `scans` can reach.
    pub fn remove_redundant_sets(&mut self, cx: QueryContext<'_>, scans: &ScanSet<'_>) -> Result<()> {
        // With many types, this would cost more than it saves.
        if self.is_unrestricted() || scans.is_indexed {
            return Ok(());
        }
        let reachable =
            scans.get_all().iter().map(|scan| cx.graph.nodes_with_edges(scan.type_id, scan.direction.reversed()));
        let reachable = reachable.collect::<Result<Vec<_>>>()?;
        self.0.retain(|set| !reachable.iter().all(|reachable| reachable.is_subset(set)));
        Ok(())
    }

    /// Returns the set of matching nodes.
    pub fn into_node_set(self, cx: QueryContext<'a>) -> Result<Cow<'a, RoaringBitmap>> {
        let members = self.0.into_iter().reduce(|a, b| Cow::Owned(&*a & &*b));
        members.map_or_else(|| cx.graph.node_ids().map(Cow::Borrowed), Ok)
    }
}

impl<'a> QueryContext<'a> {
    /// Iterates over the existing edge types that `edge_filter` matches.
    #[inline]
    fn iter_types(self, edge_filter: &EdgeFilter) -> impl Iterator<Item = TypeId> {
        let all_types = if edge_filter.types.is_empty() { self.graph.catalog().types.ids() } else { 0..0 };
        edge_filter.types.iter().filter_map(move |&name| self.resolve_symbol(name)).chain(all_types)
    }

    pub fn resolve_scans(self, edge_filter: &EdgeFilter) -> ScanSet<'a> {
        ScanSet::new(self, edge_filter, get_scan_directions(edge_filter))
    }

    /// Returns the scans of the same edges as [`Self::resolve_scans`], from their other endpoints.
    pub fn resolve_reversed_scans(self, edge_filter: &EdgeFilter) -> ScanSet<'a> {
        let directions: ScanDirections = match edge_filter.direction {
            EdgeDirection::Right => &[(Direction::Incoming, false)],
            EdgeDirection::Left => &[(Direction::Outgoing, false)],
            EdgeDirection::Either => &[(Direction::Incoming, false), (Direction::Outgoing, true)],
        };
        ScanSet::new(self, edge_filter, directions)
    }

    /// Calls `visit` with the scans that may have an edge from `node`, until it returns false. For a single node this
    /// is faster than [`Self::resolve_scans`], which allocates.
    #[inline]
    pub fn visit_scans(
        self,
        edge_filter: &EdgeFilter,
        node: NodeId,
        mut visit: impl FnMut(&AdjacencyScan<'a>) -> Result<bool>,
    ) -> Result<()> {
        let set = ScanSet::new_unresolved(self.graph, edge_filter, get_scan_directions(edge_filter));
        if set.is_indexed {
            let is_last = |result: &Result<bool>| !matches!(result, Ok(true));
            return set.look_up_scans(node)?.iter().map(visit).find(is_last).transpose().map(drop);
        }
        for type_id in self.iter_types(edge_filter) {
            for &entry in set.directions {
                if !visit(&set.create_scan(type_id, entry))? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    pub fn resolve_label_filter(self, labels: &Labels) -> Result<LabelFilter<'a>> {
        let mut sets = Vec::new();
        for alternatives in labels {
            let mut union: Option<Cow<'a, RoaringBitmap>> = None;
            for label in alternatives.iter().filter_map(|&label| self.resolve_symbol(label)) {
                let members = self.graph.nodes_with_label(label)?;
                union = Some(union.map_or(Cow::Borrowed(members), |union| Cow::Owned(&*union | members)));
            }
            sets.push(union.unwrap_or_default());
        }
        Ok(LabelFilter(sets))
    }
}

/// Returns `nodes` as a range if they are contiguous, as those of a label imported from one file are.
/// A range is much faster to iterate than a bitmap.
pub(crate) fn as_contiguous_range(nodes: &RoaringBitmap) -> Option<Range<NodeId>> {
    Some(nodes.min()?..nodes.max()? + 1).filter(|range| range.len() as u64 == nodes.len())
}

/// Replaces the contents of `edges` with the edge ids that `row` holds in `slots`, directly or in lists.
#[inline]
pub(crate) fn collect_used_edges(row: &RowView<'_>, slots: &[Slot], edges: &mut Vec<u32>) {
    edges.clear();
    for &slot in slots {
        match row.get(slot) {
            Datum::Edge(edge) => edges.push(edge),
            Datum::List(items) => {
                edges.extend(
                    items.iter().filter_map(|item| if let Datum::Edge(edge) = item { Some(*edge) } else { None }),
                );
            }
            _ => {}
        }
    }
}

/// Returns the node id in a pattern variable's `value`, or `None` for null.
pub(crate) fn to_pattern_node(value: &Datum) -> Result<Option<NodeId>> {
    match value {
        Datum::Node(node) => Ok(Some(*node)),
        Datum::Null => Ok(None),
        other => Err(other.make_type_error("a pattern", "a node")),
    }
}

/// Counts the edges that an expansion matches from any start node.
pub(crate) struct DegreeCounter<'a> {
    pub scans: ScanSet<'a>,
    pub labels: LabelFilter<'a>,
}

impl<'a> DegreeCounter<'a> {
    pub fn new(cx: QueryContext<'a>, spec: &'a Expand) -> Result<Self> {
        Ok(Self { scans: cx.resolve_scans(&spec.spec.edge_filter), labels: cx.resolve_label_filter(&spec.labels)? })
    }

    pub fn new_simplified(cx: QueryContext<'a>, spec: &'a Expand) -> Result<Self> {
        let mut degree_counter = Self::new(cx, spec)?;
        // A subquery is instantiated once per outer row, too often to afford the subset tests.
        if cx.outer_row.is_none() {
            degree_counter.labels.remove_redundant_sets(cx, &degree_counter.scans)?;
        }
        Ok(degree_counter)
    }

    /// Returns whether the expansion matches `edge` from `node`, to `target` if it is set.
    #[inline]
    pub fn matches_edge(&self, edge: Edge, node: NodeId, target: Option<NodeId>) -> bool {
        let is_match = |neighbor| target.is_none_or(|target| target == neighbor) && self.labels.matches(neighbor);
        self.scans.follow_edge(edge, node).is_some_and(is_match)
    }

    /// Returns the number of matching edges from each of `nodes`.
    pub fn count_edges_of_each(&self, cx: QueryContext<'_>, nodes: &[NodeId]) -> Result<Vec<i64>> {
        if self.scans.is_indexed {
            return nodes.iter().map(|&node| Ok(self.count_edges(cx, node, None, &[])? as i64)).collect();
        }
        let mut counts = vec![0; nodes.len()];
        for scan in self.scans.get_all() {
            for (count, &node) in counts.iter_mut().zip(nodes) {
                *count += scan.count_edges(node, None, &self.labels)? as i64;
            }
        }
        Ok(counts)
    }

    /// Returns the number of matching edges from `node`, excluding `used_edges`.
    #[inline]
    pub fn count_edges(
        &self,
        cx: QueryContext<'_>,
        node: NodeId,
        target: Option<NodeId>,
        used_edges: &[EdgeId],
    ) -> Result<u64> {
        let mut count = 0;
        for scan in self.scans.get_for_node(node)?.iter() {
            count += scan.count_edges(node, target, &self.labels)?;
        }
        for &edge in used_edges {
            count -= usize::from(count > 0 && self.matches_edge(cx.get_edge(edge)?, node, target));
        }
        Ok(count as u64)
    }
}
