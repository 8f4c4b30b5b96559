//! Quantified path patterns whose body has several edges, or conditions on its nodes: a depth-first search for trails.

use surmise_common::Result;
use surmise_storage::{EdgeId, NodeId};

use super::graph_search::PathSink;
use crate::datum::Datum;
use crate::logical::expr::Expr;
use crate::logical::operators::Repetition;
use crate::runtime::batch::{NULL_ID, RowView};
use crate::runtime::context::QueryContext;
use crate::runtime::topology::ScanSet;
use crate::syntax::ast::LengthRange;

/// The body of a quantified path pattern, in the order of traversal.
pub(super) struct RepetitionMatcher<'a> {
    cx: QueryContext<'a>,
    repetition: &'a Repetition,
    is_reversed: bool,
    steps: Vec<RepetitionStep<'a>>,
}

struct RepetitionStep<'a> {
    scans: ScanSet<'a>,
    /// The conditions whose last input this step binds.
    conditions: Vec<&'a Expr>,
}

/// An entry of the search stack.
struct PendingStep {
    edge: EdgeId,
    node: NodeId,
    /// The number of edges in the path, including `edge`.
    depth: usize,
}

impl<'a> RepetitionMatcher<'a> {
    pub fn new(cx: QueryContext<'a>, repetition: &'a Repetition, is_reversed: bool) -> Self {
        let Repetition { edge_filters, slots, conditions } = repetition;
        let resolve = if is_reversed { QueryContext::resolve_reversed_scans } else { QueryContext::resolve_scans };
        let create_step = |filter| RepetitionStep { scans: resolve(cx, filter), conditions: Vec::new() };
        let mut steps: Vec<_> = edge_filters.iter().map(create_step).collect();
        if is_reversed {
            steps.reverse();
        }
        for condition in conditions {
            let read_slots = condition.collect_read_slots().into_iter().filter(|slot| slots.contains(slot));
            let positions = read_slots.map(|slot| if is_reversed { slots.end - 1 - slot } else { slot - slots.start });
            steps[positions.max().unwrap_or(0).saturating_sub(1) / 2].conditions.push(condition);
        }
        Self { cx, repetition, is_reversed, steps }
    }

    /// Calls `sink` with each path from `start` that repeats the body, has a length within `length`, and uses no edge
    /// twice and none of `used_edges`. Returns whether `sink` accepts more paths.
    pub fn for_each_trail(
        &self,
        row: &RowView<'_>,
        start: NodeId,
        used_edges: &[EdgeId],
        length: LengthRange,
        sink: &mut PathSink<'_>,
    ) -> Result<bool> {
        let mut stack = vec![PendingStep { edge: NULL_ID, node: start, depth: 0 }];
        let (mut nodes, mut edges) = (Vec::new(), Vec::new());
        let (mut memory_tracker, mut charged_count) = (self.cx.create_memory_tracker()?, 0);
        let mut locals = vec![Datum::Null; self.repetition.slots.len()];
        while let Some(PendingStep { edge, node, depth }) = stack.pop() {
            self.cx.state.context.check_cancelled()?;
            nodes.truncate(depth);
            nodes.push(node);
            if depth > 0 {
                edges.truncate(depth - 1);
                edges.push(edge);
                if !self.accepts_last_step(row, &nodes, &edges, &mut locals)? {
                    continue;
                }
            }
            let step_index = depth % self.steps.len();
            if step_index == 0 && depth >= length.min as usize && !sink(node, &edges)? {
                return Ok(false);
            }
            if depth >= length.max as usize {
                continue;
            }
            for scan in self.steps[step_index].scans.get_for_node(node)?.iter() {
                for (neighbor, edge) in scan.adjacency.get_list(node)?.iter() {
                    let is_used = edges.contains(&edge) || used_edges.contains(&edge);
                    if !(is_used || scan.skips_self_loops && neighbor == node) {
                        stack.push(PendingStep { edge, node: neighbor, depth: depth + 1 });
                    }
                }
            }
            memory_tracker.charge_bytes(size_of::<PendingStep>() * stack.len().saturating_sub(charged_count))?;
            charged_count = charged_count.max(stack.len());
        }
        Ok(true)
    }

    /// Binds the elements of the current repetition in `locals`, and tests the conditions of the last step.
    fn accepts_last_step(
        &self,
        row: &RowView<'_>,
        nodes: &[NodeId],
        edges: &[EdgeId],
        locals: &mut [Datum],
    ) -> Result<bool> {
        let step_index = (edges.len() - 1) % self.steps.len();
        let first_index = edges.len() - 1 - step_index;
        let elements = itertools::interleave(
            nodes[first_index..].iter().copied().map(Datum::Node),
            edges[first_index..].iter().copied().map(Datum::Edge),
        );
        for (position, element) in elements.enumerate() {
            locals[if self.is_reversed { locals.len() - 1 - position } else { position }] = element;
        }
        let row = RowView::from_locals(self.repetition.slots.start, locals, Some(row));
        for condition in &self.steps[step_index].conditions {
            if !self.cx.evaluate_predicate(condition, &row)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
