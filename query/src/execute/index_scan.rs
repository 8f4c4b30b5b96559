//! Starts a pattern from a range index.

use surmise_common::Result;
use surmise_storage::{EntityKind, KeyRange};

use super::rows::evaluate_row_count;
use crate::logical::expr::Slot;
use crate::plan::operator::{IndexCondition, IndexScan, IndexTop};
use crate::runtime::batch::{BATCH_ROWS, BatchColumn, RowView};
use crate::runtime::context::QueryContext;
use crate::runtime::stage::{BoxedStage, streaming_stage};
use crate::syntax::ast::BinaryOperator;

/// If a range has more than this fraction of a label's nodes, reading all of them is faster.
const MAX_INDEXED_FRACTION: f64 = 0.2;

/// Returns `None` if no value can satisfy the conditions of `scan`.
fn evaluate_range(cx: QueryContext<'_>, scan: &IndexScan, row: &RowView<'_>) -> Result<Option<KeyRange>> {
    use BinaryOperator::*;
    let mut leading_values = Vec::new();
    for equality in &scan.equalities {
        let Some(value) = cx.evaluate(&equality.value, row)?.to_stored().filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        leading_values.push(value);
    }
    let mut range = KeyRange::new(&leading_values);
    for IndexCondition { operator, value, .. } in &scan.bounds {
        let value = cx.evaluate(value, row)?;
        match (operator, value.as_str(), value.to_stored()) {
            (StartsWith, Some(prefix), _) => range.add_string_prefix(prefix),
            _ if *operator == StartsWith || value.is_null() => return Ok(None),
            (_, _, Some(bound)) => range.add_bound(
                &bound,
                matches!(operator, Less | LessOrEqual),
                matches!(operator, LessOrEqual | GreaterOrEqual),
            ),
            (_, _, None) => {}
        }
    }
    Ok(Some(range))
}

fn to_column(entity: EntityKind, ids: Vec<u32>) -> BatchColumn {
    if entity == EntityKind::Node { BatchColumn::Nodes(ids) } else { BatchColumn::Edges(ids) }
}

/// Emits ids in ascending order, which is that of their properties in memory.
pub(super) fn create_index_scan_stage<'a>(
    cx: QueryContext<'a>,
    scan: &'a IndexScan,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let labels = cx.resolve_label_filter(&scan.labels)?;
    let find_ids = move |range: &KeyRange| -> Result<Vec<u32>> {
        if scan.entity == EntityKind::Node
            && cx.graph.estimate_range_fraction(scan.index_id, range)? > MAX_INDEXED_FRACTION
        {
            return Ok(cx.resolve_label_filter(&scan.labels)?.into_node_set(cx)?.iter().collect());
        }
        let mut ids = Vec::new();
        cx.graph.scan_range_index(scan.index_id, range, false, cx.state.context, |id, _| {
            ids.extend(labels.matches(id).then_some(id));
            Ok(true)
        })?;
        ids.sort_unstable();
        Ok(ids)
    };
    Ok(streaming_stage(move |batch, next| {
        let (mut rows, mut ids) = (Vec::new(), Vec::new());
        let mut flush = |rows: &mut Vec<u32>, ids: &mut Vec<u32>| {
            let mut output = batch.gather(&std::mem::take(rows), output_slots);
            output.set_column(scan.slot, to_column(scan.entity, std::mem::take(ids)));
            next(output)
        };
        for row in 0..batch.len {
            let Some(range) = evaluate_range(cx, scan, &cx.get_row(&batch, row))? else { continue };
            let found = find_ids(&range)?;
            let (mut remaining, _memory) = (&found[..], cx.state.context.reserve_memory(size_of_val(&found[..]))?);
            while let Some(part @ [_, ..]) = remaining.split_off(..remaining.len().min(BATCH_ROWS - ids.len())) {
                ids.extend_from_slice(part);
                rows.resize(ids.len(), row as u32);
                if ids.len() == BATCH_ROWS && !flush(&mut rows, &mut ids)? {
                    return Ok(false);
                }
            }
        }
        flush(&mut rows, &mut ids)
    }))
}

/// Runs the body on growing batches of entries. Once it has enough rows, it continues only through the entries that
/// tie with the last, since other sort keys may prefer them.
pub(super) fn create_index_top_stage<'a>(cx: QueryContext<'a>, top: &'a IndexTop) -> BoxedStage<'a> {
    let IndexTop { scan, sort_key, is_descending, limit_offset, body } = top;
    streaming_stage(move |input, next| {
        let skip = evaluate_row_count(cx, &limit_offset.skip, "SKIP")?.unwrap_or(0);
        let required_rows =
            skip.saturating_add(evaluate_row_count(cx, &limit_offset.limit, "LIMIT")?.unwrap_or(usize::MAX));
        let Some(range) = evaluate_range(cx, scan, &cx.get_row(&input, 0))? else { return Ok(true) };
        let (mut ids, mut row_count) = (Vec::new(), 0);
        let mut run_body = |ids: Vec<u32>| {
            let mut batch = input.gather_all_columns(&vec![0; ids.len()]);
            batch.set_column(scan.slot, to_column(scan.entity, ids));
            cx.run_operators(body, batch, &mut |output| {
                row_count += output.len;
                next(output)
            })?;
            Ok::<_, surmise_common::Error>(row_count)
        };
        let (mut batch_size, mut tie_prefix) = (required_rows.clamp(1, BATCH_ROWS), None::<Vec<u8>>);
        cx.graph.scan_range_index(scan.index_id, &range, *is_descending, cx.state.context, |id, entry| {
            if tie_prefix.as_ref().is_some_and(|prefix| !entry.starts_with(prefix)) {
                return Ok(false);
            }
            ids.push(id);
            if ids.len() == batch_size {
                batch_size = BATCH_ROWS.min(2 * batch_size);
                if run_body(std::mem::take(&mut ids))? >= required_rows {
                    tie_prefix = Some(range.encode_entry_prefix(cx.graph.get_column(scan.entity, *sort_key).get(id)?));
                }
            }
            Ok(true)
        })?;
        if ids.is_empty() { Ok(true) } else { run_body(ids).map(|_| true) }
    })
}
