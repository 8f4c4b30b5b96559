//! `ORDER BY`: a stable sort. With a `LIMIT`, only the rows that can still be in the top k are buffered.

use std::cmp::Ordering;

use bumpalo::Bump;
use rayon::prelude::*;
use surmise_common::Result;

use super::rows::evaluate_row_count;
use crate::datum::Datum;
use crate::expression::gather::prefetch_properties;
use crate::expression::vector::ValueVector;
use crate::logical::expr::{Expr, Slot};
use crate::logical::operators::LimitOffset;
use crate::runtime::batch::{BatchConsumer, RowBatch, emit_rows};
use crate::runtime::context::QueryContext;
use crate::runtime::memory::MemoryTracker;
use crate::runtime::stage::{BoxedStage, Stage};
use crate::runtime::typed_array::TypedArray;
use crate::syntax::ast::SortKey;

/// Rows are sorted in runs of this many and then merged, so that a long sort can be cancelled.
const RUN_ROWS: usize = 1 << 16;

/// Estimated memory per buffered row, in addition to its values.
const ROW_OVERHEAD_BYTES: usize = 32;

/// The buffer is truncated to the top k when it holds twice that many rows plus this number.
const TRUNCATION_SLACK_ROWS: usize = 16;

pub(super) fn create_sort_stage<'a>(
    cx: QueryContext<'a>,
    keys: &'a [SortKey<Expr>],
    limit_offset: &LimitOffset,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    // A volatile count could differ from the one that the `SKIP`/`LIMIT` operator evaluates.
    let is_deterministic = !limit_offset.skip.iter().chain(&limit_offset.limit).any(Expr::is_volatile);
    let limit =
        evaluate_row_count(cx, &limit_offset.limit, "LIMIT")?.filter(|_| is_deterministic).unwrap_or(usize::MAX);
    let top_k = limit.saturating_add(evaluate_row_count(cx, &limit_offset.skip, "SKIP")?.unwrap_or(0));
    Ok(Box::new(SortStage {
        cx,
        keys,
        output_slots,
        top_k,
        values: Vec::new(),
        has_threshold: false,
        memory_tracker: cx.create_memory_tracker()?,
    }))
}

#[derive(Clone, Copy)]
struct SortEntry {
    /// The abbreviated first two sort keys, which decide most comparisons without reading the row.
    key_prefixes: [u64; 2],
    row: usize,
}

struct SortStage<'a> {
    cx: QueryContext<'a>,
    keys: &'a [SortKey<Expr>],
    output_slots: &'a [Slot],
    top_k: usize,
    /// Row-major: each row's sort keys, then its output columns.
    values: Vec<Datum>,
    /// Whether the first `top_k` rows are sorted. The last of them is the threshold that a new row must sort before.
    has_threshold: bool,
    memory_tracker: MemoryTracker,
}

impl SortStage<'_> {
    fn row_width(&self) -> usize {
        self.keys.len() + self.output_slots.len()
    }

    fn compare_rows(&self, a: usize, b: usize) -> Ordering {
        let (first, second) = (&self.values[a * self.row_width()..], &self.values[b * self.row_width()..]);
        for ((first, second), SortKey { descending, .. }) in first.iter().zip(second).zip(self.keys) {
            let order = if *descending { second.cmp(first) } else { first.cmp(second) };
            if order.is_ne() {
                return order;
            }
        }
        a.cmp(&b)
    }

    /// Returns the indices of the first `top_k` rows in sort order.
    fn compute_sorted_indices(&self) -> Result<Vec<usize>> {
        let rows = self.values.chunks(self.row_width());
        let abbreviate = |row: &[Datum], key: usize| {
            row[key].to_abbreviated_key() ^ if self.keys[key].descending { u64::MAX } else { 0 }
        };
        let has_second = self.keys.len() > 1 && rows.clone().all(|row| row[0].has_exact_abbreviated_key());
        let compute_prefixes = |row| [abbreviate(row, 0), if has_second { abbreviate(row, 1) } else { 0 }];
        let mut order: Vec<SortEntry> =
            rows.map(compute_prefixes).zip(0..).map(|(key_prefixes, row)| SortEntry { key_prefixes, row }).collect();
        let compare = |a: &SortEntry, b: &SortEntry| {
            a.key_prefixes.cmp(&b.key_prefixes).then_with(|| self.compare_rows(a.row, b.row))
        };
        if order.len() <= RUN_ROWS {
            if self.top_k < order.len() {
                order.select_nth_unstable_by(self.top_k, compare);
                order.truncate(self.top_k);
            }
            order.sort_unstable_by(compare);
            return Ok(order.into_iter().map(|entry| entry.row).collect());
        }
        let context = self.cx.state.context;
        order
            .par_chunks_mut(RUN_ROWS)
            .try_for_each(|run| context.check_cancelled().map(|()| run.sort_unstable_by(compare)))?;
        let runs = order.chunks(RUN_ROWS).map(|run| run.iter().copied());
        let merged = itertools::kmerge_by(runs, |a: &SortEntry, b: &SortEntry| compare(a, b).is_lt());
        let check_cancelled = |(rank, SortEntry { row, .. })| {
            if rank % RUN_ROWS == 0 { context.check_cancelled() } else { Ok(()) }.map(|()| row)
        };
        merged.take(self.top_k).enumerate().map(check_cancelled).collect()
    }

    /// Drops the rows whose first key sorts strictly after the threshold's, as most do under a small `LIMIT`.
    fn filter_by_threshold(&self, batch: RowBatch) -> Result<RowBatch> {
        let (SortKey { expr: key, descending }, threshold, arena) =
            (&self.keys[0], &self.values[(self.top_k - 1) * self.row_width()], Bump::new());
        let vector = ValueVector::new(self.cx, key, &batch, &arena)?;
        let rejected_order = if *descending { Ordering::Less } else { Ordering::Greater };
        let is_after_threshold = |row: usize| match (vector.get_array_for_row(row), threshold) {
            (Some(TypedArray::Int(ints)), Datum::Int(threshold)) => ints[row].cmp(threshold) == rejected_order,
            (Some(TypedArray::Float(floats)), Datum::Float(threshold)) => {
                floats[row].partial_cmp(threshold) == Some(rejected_order)
            }
            (Some(TypedArray::String(texts)), Datum::String(threshold)) => texts[row].cmp(threshold) == rejected_order,
            _ => false,
        };
        let rows: Vec<_> = (0..batch.len as u32).filter(|&row| !is_after_threshold(row as usize)).collect();
        Ok(if rows.len() == batch.len { batch } else { batch.gather_all_columns(&rows) })
    }

    fn truncate_to_top_k(&mut self) -> Result<()> {
        let width = self.row_width();
        let value_indices = self.compute_sorted_indices()?.into_iter().flat_map(|row| row * width..(row + 1) * width);
        self.values = value_indices.map(|value_index| std::mem::take(&mut self.values[value_index])).collect();
        self.has_threshold = true;
        self.memory_tracker = self.cx.create_memory_tracker()?;
        self.memory_tracker.charge_bytes(self.values.iter().map(Datum::estimate_memory_bytes).sum())
    }
}

impl Stage for SortStage<'_> {
    fn push(&mut self, batch: RowBatch, _next: &mut BatchConsumer<'_>) -> Result<bool> {
        if self.top_k == 0 {
            return Ok(false);
        }
        let (batch, width) =
            (if self.has_threshold { self.filter_by_threshold(batch)? } else { batch }, self.row_width());
        let max_value_count = self.top_k.saturating_mul(2).saturating_add(TRUNCATION_SLACK_ROWS).saturating_mul(width);
        self.keys.iter().for_each(|key| prefetch_properties(self.cx, &key.expr, &batch));
        'rows: for index in 0..batch.len {
            let (row, start) = (self.cx.get_row(&batch, index), self.values.len());
            let mut tied = self.has_threshold;
            for (position, SortKey { expr: key, descending }) in self.keys.iter().enumerate() {
                let value = self.cx.evaluate(key, &row)?;
                if tied {
                    let threshold = &self.values[(self.top_k - 1) * width + position];
                    let order = if *descending { threshold.cmp(&value) } else { value.cmp(threshold) };
                    tied = order.is_eq();
                    if order.is_gt() || (tied && position + 1 == self.keys.len()) {
                        self.values.truncate(start);
                        continue 'rows;
                    }
                }
                self.values.push(value);
            }
            self.values.extend(self.output_slots.iter().map(|&slot| row.get(slot)));
            self.memory_tracker.charge_bytes(
                ROW_OVERHEAD_BYTES + self.values[start..].iter().map(Datum::estimate_memory_bytes).sum::<usize>(),
            )?;
            if self.values.len() >= max_value_count {
                self.truncate_to_top_k()?;
            }
        }
        Ok(true)
    }

    fn finish(&mut self, next: &mut BatchConsumer<'_>) -> Result<()> {
        let (order, width, keys) = (self.compute_sorted_indices()?, self.row_width(), self.keys.len());
        let value =
            |rank: usize, column: usize| Ok(std::mem::take(&mut self.values[order[rank] * width + keys + column]));
        emit_rows(self.output_slots, order.len(), value, next)
    }
}
