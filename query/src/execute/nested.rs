//! Read-only `OPTIONAL`, `UNION` and `CALL { }`, and batched evaluation of `COUNT { }`.

use surmise_common::Result;

use crate::datum::Datum;
use crate::logical::expr::Slot;
use crate::logical::operators::{NestedKind, NestedOperator};
use crate::plan::operator::PlanNode;
use crate::runtime::batch::{BatchColumn, BatchConsumer, FanoutBuilder, NULL_ID, RowBatch, tag_rows};
use crate::runtime::context::QueryContext;
use crate::runtime::stage::{BoxedStage, streaming_stage};

pub(super) fn create_nested_stage<'a>(
    cx: QueryContext<'a>,
    spec: &'a NestedOperator<PlanNode>,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let added_slots = get_added_slots(spec, output_slots);
    Ok(match spec.kind {
        NestedKind::Optional { row_index_slot: tag } => {
            // The body has no folds, so it buffers no rows and one pipeline can be reused for every batch.
            let body = &spec.bodies[0];
            let mut pipeline = cx.create_pipeline(body)?;
            streaming_stage(move |batch, next| run_optional(&mut pipeline, tag, batch, added_slots, output_slots, next))
        }
        NestedKind::Call { optional, .. } => streaming_stage(move |batch, next| {
            let mut output = FanoutBuilder::new(&batch, output_slots, added_slots.iter().copied());
            for index in 0..batch.len {
                let (row, mut needs_more, mut has_match) = (cx.get_row(&batch, index), true, false);
                // Without an outer row, operators can assume that they run once, and precompute more.
                let outer = if batch.len == 1 && batch.columns.is_empty() { cx.outer_row } else { Some(&row) };
                for body in &spec.bodies {
                    QueryContext { outer_row: outer, ..cx }.run_operators(body, RowBatch::unit(), &mut |rows| {
                        has_match = true;
                        needs_more = needs_more && output.join_rows(index, rows, next)?;
                        Ok(needs_more)
                    })?;
                    if !needs_more {
                        return Ok(false);
                    }
                }
                if optional && !has_match && !output.push(index, |_| Datum::Null, next)? {
                    return Ok(false);
                }
            }
            output.flush(next)
        }),
        NestedKind::Merge { .. } => unreachable!("write operators run between pipelines"),
    })
}

/// Returns the `output_slots` that are bound inside `spec`.
pub(super) fn get_added_slots<'a>(spec: &NestedOperator<PlanNode>, output_slots: &'a [Slot]) -> &'a [Slot] {
    &output_slots[output_slots.partition_point(|&slot| slot < spec.first_slot)..]
}

/// Left outer join of `batch` with `body`. The body preserves row order, so a missing tag marks an unmatched row.
fn run_optional(
    body: &mut BoxedStage<'_>,
    tag: Slot,
    batch: RowBatch,
    added_slots: &[Slot],
    output_slots: &[Slot],
    next: &mut BatchConsumer<'_>,
) -> Result<bool> {
    let mut next_unmatched_row = 0;
    let mut needs_more = true;
    let mut emit = |matches: RowBatch, until: u32| {
        let (mut outer, mut inner) = (Vec::new(), Vec::new());
        let tags = if matches.len == 0 { &[] } else { matches.get_node_ids(tag) };
        for (row, &tag) in tags.iter().enumerate() {
            outer.extend(next_unmatched_row..tag);
            inner.resize(outer.len(), NULL_ID);
            outer.push(tag);
            inner.push(row as u32);
            next_unmatched_row = next_unmatched_row.max(tag + 1);
        }
        outer.extend(next_unmatched_row..until);
        inner.resize(outer.len(), NULL_ID);
        let mut output = batch.gather(&outer, output_slots);
        for &slot in added_slots {
            output.set_column(slot, matches.get_column(slot).unwrap_or(&BatchColumn::default()).gather(&inner));
        }
        if let Some(multiplicities) = &matches.multiplicities {
            let multiplicity = |(&outer, &inner): (&u32, &u32)| {
                batch
                    .get_multiplicity(outer as usize)
                    .saturating_mul(multiplicities.get(inner as usize).copied().unwrap_or(1))
            };
            output.multiplicities = Some(outer.iter().zip(&inner).map(multiplicity).collect());
        }
        needs_more = needs_more && next(output)?;
        Ok(needs_more)
    };
    body.push(tag_rows(&batch, tag), &mut |matches| emit(matches, 0))?;
    emit(RowBatch::default(), batch.len as u32)
}
