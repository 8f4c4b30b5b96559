//! Batched property reads and prefetching.

use std::sync::Arc;

use surmise_common::Result;
use surmise_storage::{PropertyColumn, Value as Stored};

use crate::datum::Datum;
use crate::logical::expr::Expr;
use crate::runtime::batch::{BatchColumn, RowBatch};
use crate::runtime::context::QueryContext;

/// Smaller batches do not benefit from batched reads.
const MIN_GATHER_ROWS: usize = 64;

/// A larger distance between consecutive ids indicates random access to a column that exceeds the L1 and L2 caches.
const RANDOM_ACCESS_DISTANCE: u32 = 1 << 15;

/// If `expr` is a property of a node or edge column, returns the stored property column and each row's entity id.
pub(super) fn find_stored_column<'a>(
    cx: QueryContext<'a>,
    expr: &Expr,
    batch: &'a RowBatch,
) -> Option<(PropertyColumn<'a>, &'a [u32])> {
    let Expr::Property(base, key) = expr else { return None };
    let Expr::Variable(slot) = **base else { return None };
    match batch.get_column(slot)? {
        BatchColumn::Nodes(ids) => Some((cx.graph.node_column(cx.resolve_symbol(*key)?), ids)),
        BatchColumn::Edges(ids) => Some((cx.graph.edge_column(cx.resolve_symbol(*key)?), ids)),
        BatchColumn::Values(_) => None,
    }
}

/// Prefetches the randomly accessed properties that `expr` reads, so that their cache misses overlap. The row
/// interpreter would incur them one at a time.
pub(crate) fn prefetch_properties(cx: QueryContext<'_>, expr: &Expr, batch: &RowBatch) {
    if batch.len >= MIN_GATHER_ROWS {
        expr.visit_preorder(&mut |subexpr| {
            if let Some((column, ids)) = find_stored_column(cx, subexpr, batch)
                && ids
                    .windows(2)
                    .take(MIN_GATHER_ROWS)
                    .filter(|pair| pair[0].abs_diff(pair[1]) > RANDOM_ACCESS_DISTANCE)
                    .count()
                    > MIN_GATHER_ROWS / 8
                && let Ok(stored) = column.gather(ids)
            {
                prefetch_strings(&stored);
            }
        });
    }
}

fn prefetch_strings(stored: &[&Stored]) {
    let reference_count = |value: &&Stored| if let Stored::String(text) = value { Arc::strong_count(text) } else { 0 };
    std::hint::black_box(stored.iter().map(reference_count).sum::<usize>());
}

/// Returns the values of `expr` if it is a property of a node or edge column.
///
/// Incrementing a string's reference count stalls on a cache miss, one string at a time. Reading all the counts first
/// lets those misses overlap.
pub(crate) fn gather_property_column(
    cx: QueryContext<'_>,
    expr: &Expr,
    batch: &RowBatch,
) -> Result<Option<BatchColumn>> {
    let (MIN_GATHER_ROWS.., Some((column, ids))) = (batch.len, find_stored_column(cx, expr, batch)) else {
        return Ok(None);
    };
    let stored = column.gather(ids)?;
    prefetch_strings(&stored);
    let mut values = Vec::with_capacity(ids.len());
    for (row, value) in stored.into_iter().enumerate() {
        values.push(match value {
            // The node or edge may be null or deleted.
            Stored::Null => cx.evaluate(expr, &cx.get_row(batch, row))?,
            Stored::String(text) => Datum::String(text.clone()),
            other => other.into(),
        });
    }
    Ok(Some(BatchColumn::Values(values)))
}
