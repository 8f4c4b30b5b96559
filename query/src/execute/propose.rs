//! `PREDICT` and `EXTRACT`: converts input rows to queries for an edge provider, and its virtual edges to output rows.

use std::borrow::Cow;

use itertools::Itertools;
use roaring::RoaringBitmap;
use surmise_common::{Error, Result, format_suggestion};

use super::rows::evaluate_row_count;
use crate::datum::Datum;
use crate::logical::expr::{Expr, Slot};
use crate::logical::operators::{MatchNode, ProposeOperator};
use crate::proposal::{EdgeProvider, EdgeRequest, EdgeRequestBatch, Endpoint, VirtualEdge};
use crate::runtime::batch::{BatchConsumer, FanoutBuilder, RowBatch};
use crate::runtime::context::QueryContext;
use crate::runtime::stage::{BoxedStage, Stage};
use crate::runtime::topology::to_pattern_node;

const DEFAULT_TOP_K: usize = 10;

/// Small enough that a `LIMIT` saves work, and large enough for efficient matrix multiplication.
const QUERY_BATCH_SIZE: usize = 256;

const MAX_LABELS_IN_ERROR: usize = 20;

pub(super) fn create_propose_stage<'a>(
    cx: QueryContext<'a>,
    spec: &'a ProposeOperator,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let (graph, context) = (cx.graph, cx.state.context);
    for &label in spec.endpoints.iter().flat_map(|(node, _)| node.labels.iter().flatten()) {
        if cx.resolve_symbol(label).is_none() {
            let name = cx.state.get_symbol_name(label);
            let (hint, existing_labels) = (
                format_suggestion(name, graph.catalog().labels.iter()),
                graph.catalog().labels.iter().take(MAX_LABELS_IN_ERROR).join(", "),
            );
            return Err(Error::query(format!(
                "the graph has no label `{name}`.{hint} Its labels include: {existing_labels}"
            )));
        }
    }
    let (top_k, mut min_row_count) = (evaluate_row_count(cx, &spec.top, "TOP")?, 0);
    if let Some(bounds) = spec.limit.as_ref().filter(|_| spec.definition.syntax.has_top && top_k.is_none())
        && let Some(limit) = evaluate_row_count(cx, &bounds.limit, "LIMIT")?
    {
        min_row_count = limit.saturating_add(evaluate_row_count(cx, &bounds.skip, "SKIP")?.unwrap_or(0));
    }
    let edge_provider = (spec.definition.create_provider)(&spec.clause, graph, context)?;
    let allowed_nodes =
        [compute_allowed_nodes(cx, &spec.endpoints[0])?, compute_allowed_nodes(cx, &spec.endpoints[1])?];
    let top_k = top_k.unwrap_or(DEFAULT_TOP_K);
    Ok(Box::new(ProposeStage {
        cx,
        spec,
        output_slots,
        edge_provider,
        allowed_nodes,
        top_k,
        min_row_count,
        input_row_count: 0,
        pending: Vec::new(),
    }))
}

struct ProposeStage<'a> {
    cx: QueryContext<'a>,
    spec: &'a ProposeOperator,
    output_slots: &'a [Slot],
    edge_provider: Box<dyn EdgeProvider>,
    allowed_nodes: [Cow<'a, RoaringBitmap>; 2],
    top_k: usize,
    /// The number of rows that the `LIMIT` after a `PREDICT` without `TOP` asks for.
    min_row_count: usize,
    input_row_count: usize,
    /// Input is held back until it is known whether `top_k` must grow to give `min_row_count` rows.
    pending: Vec<RowBatch>,
}

impl Stage for ProposeStage<'_> {
    fn push(&mut self, batch: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        self.input_row_count += batch.len;
        self.pending.push(batch);
        if self.input_row_count.saturating_mul(self.top_k) < self.min_row_count {
            Ok(true)
        } else {
            self.flush_pending(next)
        }
    }

    fn finish(&mut self, next: &mut BatchConsumer<'_>) -> Result<()> {
        self.top_k = self.top_k.max(self.min_row_count.div_ceil(self.input_row_count.max(1)));
        self.flush_pending(next).map(drop)
    }
}

impl ProposeStage<'_> {
    fn flush_pending(&mut self, next: &mut BatchConsumer<'_>) -> Result<bool> {
        for batch in std::mem::take(&mut self.pending) {
            if !self.propose_edges(batch, next)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn propose_edges(&mut self, batch: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        let Self { cx, spec, top_k, .. } = *self;
        let slots = [spec.endpoints[0].0.slot, spec.endpoints[1].0.slot, spec.edge];
        let (mut indices, mut queries) = (Vec::new(), Vec::new());
        for index in 0..batch.len {
            if let Some(query) = build_query(cx, spec, &self.allowed_nodes, &batch, index)? {
                indices.push(index);
                queries.push(query);
            }
        }
        let mut output = FanoutBuilder::new(&batch, self.output_slots, slots);
        for (indices, rows) in indices.chunks(QUERY_BATCH_SIZE).zip(queries.chunks(QUERY_BATCH_SIZE)) {
            let predicate = |position: usize, virtual_edge: &VirtualEdge| {
                let Some(filter) = &spec.filter else { return Ok(true) };
                let (row, [source, target, edge]) =
                    (cx.get_row(&batch, indices[position]), to_slot_values(virtual_edge));
                cx.evaluate_predicate(
                    filter,
                    &row.with_binding(slots[0], &source).with_binding(slots[1], &target).with_binding(slots[2], &edge),
                )
            };
            let queries = EdgeRequestBatch {
                graph: cx.graph,
                context: cx.state.context,
                requests: rows,
                top_k,
                predicate: &predicate,
            };
            for (&index, virtual_edges) in indices.iter().zip(self.edge_provider.provide_edges(&queries)?) {
                for virtual_edge in virtual_edges {
                    let values = to_slot_values(&virtual_edge);
                    if !output.push(index, |position| values[position].clone(), next)? {
                        return Ok(false);
                    }
                }
            }
            if !output.flush(next)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Returns the values of the pattern's source, target and edge slots.
fn to_slot_values(VirtualEdge { edge, reversed }: &VirtualEdge) -> [Datum; 3] {
    let (source, target) = if *reversed { (edge.target, edge.source) } else { (edge.source, edge.target) };
    [Datum::Node(source), Datum::Node(target), Datum::Proposed(edge.clone())]
}

/// Returns the nodes that have the labels of `node` and, if it is unbound, satisfy `condition`.
fn compute_allowed_nodes<'a>(
    cx: QueryContext<'a>,
    (node, condition): &(MatchNode, Option<Expr>),
) -> Result<Cow<'a, RoaringBitmap>> {
    let members = cx.resolve_label_filter(&node.labels)?.into_node_set(cx)?;
    let Some(condition) = condition.as_ref().filter(|_| !node.bound) else { return Ok(members) };
    let (unit, mut matching) = (RowBatch::unit(), RoaringBitmap::new());
    for member in &*members {
        cx.state.context.check_cancelled()?;
        matching.extend(
            cx.evaluate_predicate(condition, &cx.get_row(&unit, 0).with_binding(node.slot, &Datum::Node(member)))?
                .then_some(member),
        );
    }
    Ok(Cow::Owned(matching))
}

fn build_query<'a>(
    cx: QueryContext<'_>,
    spec: &ProposeOperator,
    allowed_nodes: &'a [Cow<'_, RoaringBitmap>; 2],
    batch: &RowBatch,
    index: usize,
) -> Result<Option<EdgeRequest<'a>>> {
    let row = cx.get_row(batch, index);
    let resolve_endpoint = |side: usize| -> Result<Option<Endpoint<'a>>> {
        let (node, condition) = &spec.endpoints[side];
        if !node.bound {
            return Ok(Some(Endpoint::Unbound(&allowed_nodes[side])));
        }
        let Some(id) = to_pattern_node(&row.get(node.slot))?.filter(|&id| allowed_nodes[side].contains(id)) else {
            return Ok(None);
        };
        Ok(condition
            .as_ref()
            .map_or(Ok(true), |condition| cx.evaluate_predicate(condition, &row))?
            .then_some(Endpoint::Bound(id)))
    };
    let (Some(source), Some(target)) = (resolve_endpoint(0)?, resolve_endpoint(1)?) else { return Ok(None) };
    let text = match spec.text.as_ref().map(|text| cx.evaluate(text, &row)).transpose()? {
        None => None,
        Some(Datum::String(text)) => Some(text),
        Some(Datum::Null) => return Ok(None),
        Some(other) => return Err(other.make_type_error("FROM", "a string")),
    };
    Ok(Some(EdgeRequest { source, target, text }))
}
