//! `WHERE`. A predicate on a single node is memoized per node, and an `EXISTS` that is tested for many rows is
//! evaluated once for all nodes, as a semi-join.

use std::sync::atomic::AtomicI64;

use roaring::RoaringBitmap;
use surmise_common::Result;

use super::node_map::{NodeMemo, find_memoizable_column};
use crate::logical::expr::{Expr, Slot};
use crate::plan::SUBQUERY_COST;
use crate::runtime::batch::{BatchColumn, BatchConsumer, RowBatch};
use crate::runtime::context::QueryContext;
use crate::runtime::get_or_try_init;
use crate::runtime::stage::{BoxedStage, Stage};

/// The row budget of a semi-join attempt, as a multiple of the cost of evaluating the subquery row by row.
const SEMI_JOIN_BUDGET_FACTOR: usize = 4;

pub(super) fn create_filter_stage<'a>(
    cx: QueryContext<'a>,
    condition: &'a Expr,
    output_slots: &'a [Slot],
) -> BoxedStage<'a> {
    Box::new(FilterStage {
        cx,
        condition,
        output_slots,
        result_cache: None,
        rows_seen: 0,
        retry_at_row_count: 0,
        semi_join_nodes: None,
    })
}

struct FilterStage<'a> {
    cx: QueryContext<'a>,
    condition: &'a Expr,
    output_slots: &'a [Slot],
    /// For a predicate on a single node: the result for each node seen.
    result_cache: Option<NodeMemo<bool>>,
    rows_seen: usize,
    retry_at_row_count: usize,
    semi_join_nodes: Option<RoaringBitmap>,
}

impl Stage for FilterStage<'_> {
    fn push(&mut self, batch: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        if let Some(rows) = self.filter_by_semi_join(&batch)? {
            return next(batch.select_rows(&rows, self.output_slots));
        }
        let (cx, condition) = (self.cx, self.condition);
        let results = match find_memoizable_column(cx, [condition].into_iter(), &batch) {
            Some(nodes) => get_or_try_init(&mut self.result_cache, || NodeMemo::new(cx))?
                .get_or_compute(nodes, |uncached| cx.evaluate_predicate_batch(condition, uncached))?,
            None => cx.evaluate_predicate_batch(condition, &batch)?,
        };
        // Branchless selection: every index is written, and the next one overwrites it if the predicate failed.
        let (mut rows, mut match_count) = (vec![0; batch.len], 0);
        for (row, is_match) in (0..).zip(results) {
            rows[match_count] = row;
            match_count += usize::from(is_match);
        }
        rows.truncate(match_count);
        next(batch.select_rows(&rows, self.output_slots))
    }
}

impl FilterStage<'_> {
    /// Returns the matching rows once the semi-join is cheaper than per-row evaluation, and `None` until then.
    fn filter_by_semi_join(&mut self, batch: &RowBatch) -> Result<Option<Vec<u32>>> {
        let Some((position, expected)) = self.condition.as_subquery_predicate() else { return Ok(None) };
        let Some(plan) = &self.cx.state.plan.semi_joins[position] else { return Ok(None) };
        let Some(BatchColumn::Nodes(nodes)) = batch.get_column(plan.slot) else { return Ok(None) };
        self.rows_seen += batch.len;
        if self.semi_join_nodes.is_none()
            && (plan.eager || self.rows_seen > plan.break_even_rows)
            && self.rows_seen >= self.retry_at_row_count
        {
            // A high-degree node can make the cost far exceed the estimate. Then abort, and retry with backoff.
            let attempt_rows =
                self.rows_seen.max(plan.break_even_rows).saturating_add(1).saturating_mul(SEMI_JOIN_BUDGET_FACTOR);
            let row_budget = AtomicI64::new((attempt_rows as f64 * SUBQUERY_COST) as i64);
            let (cx, mut matching_nodes) =
                (QueryContext { row_budget: Some(&row_budget), ..self.cx }, RoaringBitmap::new());
            let result = cx.run_operators(&plan.operators, RowBatch::unit(), &mut |rows| {
                matching_nodes.extend(rows.get_node_ids(plan.slot));
                Ok(true)
            });
            // An error may come from a node that no row references. Otherwise per-row evaluation raises it again.
            (self.semi_join_nodes, self.retry_at_row_count) = (result.is_ok().then_some(matching_nodes), attempt_rows);
        }
        let select_matching_rows = |matching_nodes: &RoaringBitmap| {
            (0..)
                .zip(nodes)
                .filter(|(_, node)| matching_nodes.contains(**node) == expected)
                .map(|(row, _)| row)
                .collect()
        };
        Ok(self.semi_join_nodes.as_ref().map(select_matching_rows))
    }
}
