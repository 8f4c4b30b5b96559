//! Variable-length edge patterns: all trails, reachable nodes, or shortest paths.

use surmise_common::Result;
use surmise_storage::{EdgeId, NodeId};

use super::graph_search::{BreadthFirstSearch, PathExpander, PathSink};
use super::repeat::RepetitionMatcher;
use crate::datum::Datum;
use crate::logical::expr::Slot;
use crate::plan::operator::Traverse;
use crate::runtime::batch::FanoutBuilder;
use crate::runtime::context::QueryContext;
use crate::runtime::stage::{BoxedStage, streaming_stage};
use crate::runtime::topology::{LabelFilter, collect_used_edges};
use crate::syntax::ast::{LengthRange, ShortestPathMode};

pub(super) fn create_traverse_stage<'a>(
    cx: QueryContext<'a>,
    spec: &'a Traverse,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let scans = cx.resolve_scans(&spec.spec.edge_filter);
    let reverse_scans = cx.resolve_reversed_scans(&spec.spec.edge_filter);
    let mut labels = cx.resolve_label_filter(&spec.labels)?;
    if spec.var_length.length.min > 0 && cx.outer_row.is_none() && !labels.is_unrestricted() {
        labels.remove_redundant_sets(cx, &scans)?;
    }
    let repetition = spec.var_length.repetition.as_deref();
    let matcher = repetition.map(|repetition| RepetitionMatcher::new(cx, repetition, spec.reversed));
    let uses_bfs = spec.reachability_only || spec.var_length.shortest.is_some();
    let mut searches = if uses_bfs { Some([BreadthFirstSearch::new(cx)?, BreadthFirstSearch::new(cx)?]) } else { None };
    Ok(streaming_stage(move |batch, next| {
        let (mut output, mut used_edges) =
            (FanoutBuilder::new(&batch, output_slots, [spec.to.slot, spec.spec.edge]), Vec::new());
        for (index, &start) in batch.get_node_ids(spec.spec.from).iter().enumerate() {
            let row = cx.get_row(&batch, index);
            collect_used_edges(&row, &spec.spec.distinct_from, &mut used_edges);
            let expander =
                PathExpander { cx, row: &row, scans: &scans, repeat: &spec.var_length, used_edges: &used_edges };
            let target = spec.to.bound.then(|| batch.get_node_ids(spec.to.slot)[index]);
            let traversal = TraversalState {
                spec,
                expander,
                reverse_expander: PathExpander { scans: &reverse_scans, ..expander },
                labels: &labels,
                start,
                target,
            };
            let sink = &mut |node, edges: &[EdgeId]| {
                output.push(
                    index,
                    |position| if position == 0 { Datum::Node(node) } else { traversal.build_edge_list(edges) },
                    next,
                )
            };
            let needs_more = match &mut searches {
                None => {
                    let sink = &mut |node, edges: &[EdgeId]| Ok(!traversal.is_valid_end(node) || sink(node, edges)?);
                    match &matcher {
                        Some(matcher) => {
                            matcher.for_each_trail(&row, start, &used_edges, spec.var_length.length, sink)?
                        }
                        None => expander.for_each_trail(start, spec.var_length.length, sink)?,
                    }
                }
                Some(searches) if spec.reachability_only => traversal.emit_reachable_nodes(searches, sink)?,
                Some(searches) => traversal.emit_shortest_paths(searches, sink)?,
            };
            if !needs_more {
                return Ok(false);
            }
        }
        output.flush(next)
    }))
}

/// The traversal for one input row.
struct TraversalState<'a, 's> {
    spec: &'a Traverse,
    expander: PathExpander<'a, 's>,
    reverse_expander: PathExpander<'a, 's>,
    labels: &'a LabelFilter<'a>,
    start: NodeId,
    target: Option<NodeId>,
}

impl TraversalState<'_, '_> {
    fn is_valid_end(&self, node: NodeId) -> bool {
        self.target.map_or_else(|| self.labels.matches(node), |target| target == node)
    }

    /// Returns `edges` as a list in the pattern's left-to-right order.
    fn build_edge_list(&self, edges: &[EdgeId]) -> Datum {
        let edges = edges.iter().copied().map(Datum::Edge);
        if self.spec.reversed { edges.rev().collect() } else { edges.collect() }
    }

    /// Calls `sink` with each reachable node. A shortest walk repeats no edge, so BFS reaches the same nodes as trails.
    /// The exception is the start node, which requires a cycle.
    fn emit_reachable_nodes(&self, searches: &mut [BreadthFirstSearch; 2], sink: &mut PathSink<'_>) -> Result<bool> {
        let LengthRange { min, max } = self.spec.var_length.length;
        if let Some(target) = self.target.filter(|&target| target != self.start) {
            return Ok(self.search_bidirectional(searches, target, false)?.is_empty() || sink(target, &[])?);
        }
        let search = &mut searches[0];
        search.restart(self.start);
        let mut start_is_pending = self.is_valid_end(self.start);
        loop {
            if start_is_pending && (min == 0 || search.cycle_length.is_some()) {
                start_is_pending = false;
                if !sink(self.start, &[])? {
                    return Ok(false);
                }
            }
            if search.depth == max || search.frontier().is_empty() || (self.target.is_some() && !start_is_pending) {
                return Ok(true);
            }
            search.expand_frontier(&self.expander, false, if start_is_pending { max } else { 0 })?;
            for &node in search.frontier() {
                if self.is_valid_end(node) && !sink(node, &[])? {
                    return Ok(false);
                }
            }
        }
    }

    /// Runs a bidirectional BFS and returns the nodes at which the two searches meet on shortest paths.
    fn search_bidirectional(
        &self,
        searches: &mut [BreadthFirstSearch; 2],
        target: NodeId,
        all_paths: bool,
    ) -> Result<Vec<NodeId>> {
        searches[0].restart(self.start);
        searches[1].restart(target);
        let mut side = 0;
        loop {
            let is_meeting_node = |node: &&NodeId| searches[1 - side].visited.get(**node).is_some();
            let meeting_nodes: Vec<_> = searches[side].frontier().iter().filter(is_meeting_node).copied().collect();
            side = usize::from(searches[1].frontier().len() < searches[0].frontier().len());
            let exhausted = searches[0].depth + searches[1].depth == self.spec.var_length.length.max;
            if !meeting_nodes.is_empty() || exhausted || searches[side].frontier().is_empty() {
                return Ok(meeting_nodes);
            }
            searches[side].expand_frontier([&self.expander, &self.reverse_expander][side], all_paths, 0)?;
        }
    }

    fn emit_shortest_paths(&self, searches: &mut [BreadthFirstSearch; 2], sink: &mut PathSink<'_>) -> Result<bool> {
        let all_paths = self.spec.var_length.shortest == Some(ShortestPathMode::All) || self.spec.condition.is_some();
        let mut path = Vec::new();
        if let Some(target) = self.target {
            let meeting_nodes = self.search_bidirectional(searches, target, all_paths)?;
            let [forward, backward] = &*searches;
            let mut paths = |sink: &mut PathSink<'_>| {
                for &meeting_node in &meeting_nodes {
                    let needs_more = forward.for_each_reverse_path(meeting_node, &mut |_, first_half| {
                        backward.for_each_reverse_path(meeting_node, &mut |_, second_half| {
                            path.clear();
                            path.extend(first_half.iter().rev().chain(second_half));
                            sink(target, &path)
                        })
                    })?;
                    if !needs_more {
                        break;
                    }
                }
                Ok(())
            };
            return Ok(meeting_nodes.is_empty()
                || self.emit_matching_paths(target, forward.depth + backward.depth, &mut paths, sink)?);
        }
        let search = &mut searches[0];
        search.restart(self.start);
        loop {
            for &node in search.frontier().iter().filter(|&&node| self.is_valid_end(node)) {
                let mut paths = |sink: &mut PathSink<'_>| {
                    let reversing_sink = &mut |node, edges: &[EdgeId]| {
                        path.clear();
                        path.extend(edges.iter().rev());
                        sink(node, &path)
                    };
                    search.for_each_reverse_path(node, reversing_sink).map(drop)
                };
                if !self.emit_matching_paths(node, search.depth, &mut paths, sink)? {
                    return Ok(false);
                }
            }
            if search.depth == self.spec.var_length.length.max || search.frontier().is_empty() {
                return Ok(true);
            }
            search.expand_frontier(&self.expander, all_paths, 0)?;
        }
    }

    /// Emits the first, or all, of the shortest `paths` to `end` that satisfy the pattern's predicates. If none does,
    /// tries longer trails by iterative deepening.
    fn emit_matching_paths(
        &self,
        end: NodeId,
        distance: u32,
        paths: &mut dyn FnMut(&mut PathSink<'_>) -> Result<()>,
        sink: &mut PathSink<'_>,
    ) -> Result<bool> {
        let (LengthRange { min, max }, PathExpander { cx, row, .. }) = (self.spec.var_length.length, self.expander);
        let (found, mut needs_more) = (std::cell::Cell::new(false), true);
        let mut emit_if_matching = |node, edges: &[EdgeId]| {
            if let Some(condition) = &self.spec.condition {
                cx.state.context.check_cancelled()?;
                let (node, edges) = (Datum::Node(node), self.build_edge_list(edges));
                if !cx.evaluate_predicate(
                    condition,
                    &row.with_binding(self.spec.to.slot, &node).with_binding(self.spec.spec.edge, &edges),
                )? {
                    return Ok(true);
                }
            }
            found.set(true);
            needs_more = sink(node, edges)?;
            Ok(needs_more && self.spec.var_length.shortest == Some(ShortestPathMode::All))
        };
        if distance >= min {
            paths(&mut emit_if_matching)?;
        }
        // The only shortest path from a node to itself is the empty path.
        let mut longer_exist = end != self.start;
        for length in min.max(distance + 1)..=max {
            if found.get() || !std::mem::take(&mut longer_exist) {
                break;
            }
            self.expander.for_each_trail(
                self.start,
                LengthRange { min: length, max: length },
                &mut |node, edges| {
                    longer_exist = true;
                    Ok(node != end || emit_if_matching(node, edges)?)
                },
            )?;
        }
        Ok(needs_more)
    }
}
