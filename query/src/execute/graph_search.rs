//! Variable-length pattern search: depth-first to enumerate trails, breadth-first for reachability and shortest paths.

use surmise_common::Result;
use surmise_storage::{EdgeId, NodeId};

use super::node_map::NodeMap;
use crate::datum::Datum;
use crate::logical::operators::VarLengthSpec;
use crate::runtime::batch::{NULL_ID, RowView};
use crate::runtime::context::QueryContext;
use crate::runtime::memory::MemoryTracker;
use crate::runtime::topology::ScanSet;
use crate::syntax::ast::LengthRange;

const STEPS_PER_CANCELLATION_CHECK: usize = 4096;
const NODES_PER_CANCELLATION_CHECK: usize = 256;

/// Consumes a path's end node and edges, and returns whether it accepts more paths.
pub(super) type PathSink<'a> = dyn FnMut(NodeId, &[EdgeId]) -> Result<bool> + 'a;

/// Expands the paths of one input row, subject to the pattern's edge and node predicates.
#[derive(Clone, Copy)]
pub(super) struct PathExpander<'a, 's> {
    pub cx: QueryContext<'a>,
    pub row: &'a RowView<'a>,
    pub scans: &'a ScanSet<'s>,
    pub repeat: &'a VarLengthSpec,
    /// The edges already bound by the rest of the pattern.
    pub used_edges: &'a [EdgeId],
}

impl PathExpander<'_, '_> {
    fn is_unrestricted(&self) -> bool {
        self.used_edges.is_empty() && self.repeat.edge_predicates.is_empty() && self.repeat.node_predicates.is_empty()
    }

    fn allows_step(&self, node: NodeId, edge: EdgeId) -> Result<bool> {
        for (tests, value) in
            [(&self.repeat.edge_predicates, Datum::Edge(edge)), (&self.repeat.node_predicates, Datum::Node(node))]
        {
            for (item, test) in tests {
                if !self.cx.evaluate_predicate(test, &self.row.with_binding(*item, &value))? {
                    return Ok(false);
                }
            }
        }
        Ok(!self.used_edges.contains(&edge))
    }

    #[inline]
    fn for_each_step(&self, node: NodeId, mut visit: impl FnMut(NodeId, EdgeId)) -> Result<()> {
        let unrestricted = self.is_unrestricted();
        for scan in self.scans.get_for_node(node)?.iter() {
            for (neighbor, edge) in scan.adjacency.get_list(node)?.iter() {
                if !(scan.skips_self_loops && neighbor == node) && (unrestricted || self.allows_step(neighbor, edge)?) {
                    visit(neighbor, edge);
                }
            }
        }
        Ok(())
    }

    /// Calls `sink` with each path from `start` that has a length within `length` and repeats no edge.
    /// Returns whether `sink` accepts more paths.
    pub fn for_each_trail(&self, start: NodeId, length: LengthRange, sink: &mut PathSink<'_>) -> Result<bool> {
        // The DFS stack: a node, the edge to it, and the length of the path before that edge.
        let mut stack = vec![(start, NULL_ID, 0)];
        let mut path = Vec::new();
        let (mut memory_tracker, mut charged_bytes, mut step_count) = (self.cx.create_memory_tracker()?, 0, 0);
        while let Some((node, edge, depth)) = stack.pop() {
            path.truncate(depth as usize);
            path.extend((edge != NULL_ID).then_some(edge));
            if (length.min..=length.max).contains(&(path.len() as u32)) && !sink(node, &path)? {
                return Ok(false);
            }
            if (path.len() as u32) < length.max {
                let (previous_len, is_last) = (stack.len(), path.len() as u32 + 1 == length.max);
                self.for_each_step(node, |neighbor, edge| {
                    stack.extend(path.iter().all(|&path_edge| path_edge != edge).then_some((
                        neighbor,
                        edge,
                        path.len() as u32,
                    )));
                })?;

                memory_tracker
                    .charge_bytes(size_of::<(NodeId, EdgeId, u32)>() * stack.len().saturating_sub(charged_bytes))?;
                charged_bytes = charged_bytes.max(stack.len());
                step_count += 1 + stack.len() - previous_len;
                if step_count > STEPS_PER_CANCELLATION_CHECK {
                    step_count = 0;
                    self.cx.state.context.check_cancelled()?;
                }
                if is_last && length.min <= length.max {
                    let position = path.len();
                    path.push(NULL_ID);
                    for (neighbor, edge, _) in stack.drain(previous_len..) {
                        path[position] = edge;
                        if !sink(neighbor, &path)? {
                            return Ok(false);
                        }
                    }
                }
                stack[previous_len..].reverse();
            }
        }
        Ok(true)
    }
}

/// A link to a node's predecessor on a shortest path.
#[derive(Clone, Copy)]
struct Predecessor {
    /// The discovery index of the preceding node.
    parent_index: u32,
    edge: EdgeId,
    /// The index in `alternatives` of the node's next predecessor, or `NULL_ID`.
    next_alternative: u32,
}

#[derive(Clone, Copy)]
struct VisitedNode {
    depth: u32,
    /// The first edge of the path from the start to this node.
    first_edge: EdgeId,
    predecessor: Predecessor,
}

/// A breadth-first search. Nodes are indexed in discovery order.
pub(super) struct BreadthFirstSearch {
    pub visited: NodeMap,
    visits: Vec<VisitedNode>,
    alternatives: Vec<Predecessor>,
    /// The discovery index of the first node of the frontier.
    pub frontier_start: usize,
    pub depth: u32,
    /// The length of the shortest trail seen that returns to the start.
    pub cycle_length: Option<u32>,
    memory_tracker: MemoryTracker,
    charged_bytes: usize,
}

impl BreadthFirstSearch {
    pub fn new(cx: QueryContext<'_>) -> Result<Self> {
        let (visited, memory_tracker) = (NodeMap::new(cx)?, cx.create_memory_tracker()?);
        Ok(Self {
            visited,
            visits: Vec::new(),
            alternatives: Vec::new(),
            frontier_start: 0,
            depth: 0,
            cycle_length: None,
            memory_tracker,
            charged_bytes: 0,
        })
    }

    pub fn restart(&mut self, start: NodeId) {
        self.visited.clear();
        self.visited.insert(start);
        self.visits.clear();
        self.visits.push(VisitedNode {
            depth: 0,
            first_edge: NULL_ID,
            predecessor: Predecessor { parent_index: NULL_ID, edge: NULL_ID, next_alternative: NULL_ID },
        });
        self.alternatives.clear();
        (self.frontier_start, self.depth, self.cycle_length) = (0, 0, None);
    }

    /// Returns the nodes of the last level.
    pub fn frontier(&self) -> &[NodeId] {
        &self.visited.nodes()[self.frontier_start..]
    }

    /// Expands the frontier by one level. With `all_paths`, records every shortest path to a node, not only the first.
    /// Searches for cycles until it finds one of at most `max_cycle_length` edges.
    pub fn expand_frontier(
        &mut self,
        expander: &PathExpander<'_, '_>,
        all_paths: bool,
        max_cycle_length: u32,
    ) -> Result<()> {
        let end = self.visits.len();
        let undirected = expander.scans.is_undirected();
        self.depth += 1;
        for parent_index in self.frontier_start..end {
            if parent_index % NODES_PER_CANCELLATION_CHECK == 0 {
                expander.cx.state.context.check_cancelled()?;
            }
            let (parent_first_edge, depth) = (self.visits[parent_index].first_edge, self.depth);
            let handles_revisits = all_paths || (self.cycle_length.is_none() && max_cycle_length > 0);
            expander.for_each_step(self.visited.nodes()[parent_index], |neighbor, edge| {
                match self.visited.get(neighbor) {
                    None => {
                        self.visited.insert(neighbor);
                        let (first_edge, parent_index) =
                            (if parent_index == 0 { edge } else { parent_first_edge }, parent_index as u32);
                        self.visits.push(VisitedNode {
                            depth,
                            first_edge,
                            predecessor: Predecessor { parent_index, edge, next_alternative: NULL_ID },
                        });
                    }
                    Some(index) if handles_revisits => {
                        let visit = &mut self.visits[index];
                        // Two paths that leave the start by different edges and meet form a closed trail.
                        let closes_cycle = if index == 0 {
                            edge != parent_first_edge
                        } else {
                            undirected && visit.first_edge != parent_first_edge
                        };
                        if closes_cycle && depth + visit.depth <= max_cycle_length {
                            self.cycle_length = Some(depth + visit.depth);
                        }
                        if all_paths && visit.depth == depth {
                            let alternative = std::mem::replace(
                                &mut visit.predecessor.next_alternative,
                                self.alternatives.len() as u32,
                            );
                            self.alternatives.push(Predecessor {
                                parent_index: parent_index as u32,
                                edge,
                                next_alternative: alternative,
                            });
                        }
                    }
                    Some(_) => {}
                }
            })?;
        }
        self.frontier_start = end;
        let bytes = size_of_val(&self.visits[..]) + size_of_val(&self.alternatives[..]);
        self.memory_tracker.charge_bytes(bytes.saturating_sub(self.charged_bytes))?;
        self.charged_bytes = self.charged_bytes.max(bytes);
        Ok(())
    }

    /// Calls `sink` with each recorded path to `node`, with its edges ordered from `node` back to the start.
    pub fn for_each_reverse_path(&self, node: NodeId, sink: &mut PathSink<'_>) -> Result<bool> {
        let Some(mut index) = self.visited.get(node) else { return Ok(true) };
        let (mut chain, mut edges) = (Vec::<Predecessor>::new(), Vec::new());
        loop {
            while index != 0 {
                chain.push(self.visits[index].predecessor);
                index = self.visits[index].predecessor.parent_index as usize;
            }
            edges.clear();
            edges.extend(chain.iter().map(|predecessor| predecessor.edge));
            if !sink(node, &edges)? {
                return Ok(false);
            }
            let mut predecessors = std::iter::from_fn(|| chain.pop());
            let Some(&alternative) =
                predecessors.find_map(|predecessor| self.alternatives.get(predecessor.next_alternative as usize))
            else {
                return Ok(true);
            };
            chain.push(alternative);
            index = alternative.parent_index as usize;
        }
    }
}
