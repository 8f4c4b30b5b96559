//! Delivers result batches to the caller's sink.

use bumpalo::Bump;
use surmise_common::Result;

use super::rows::add_columns;
use crate::datum::Datum;
use crate::expression::vector::ValueVector;
use crate::interface::{ColumnSink, ColumnValue, RowSink};
use crate::logical::expr::{Expr, Slot};
use crate::runtime::batch::RowBatch;
use crate::runtime::context::QueryContext;
use crate::runtime::memory::MemoryTracker;
use crate::runtime::typed_array::TypedArray;
use crate::value::Value;

/// Sends the columns `outputs` to `sink`, first evaluating those in `items`. Returns whether `sink` accepts more rows.
pub(crate) fn send_batch(
    cx: QueryContext<'_>,
    mut batch: RowBatch,
    items: &[(Slot, Expr)],
    outputs: &[Slot],
    sink: &mut dyn RowSink,
) -> Result<bool> {
    let mut memory_tracker = cx.create_memory_tracker()?;
    if let Some(sink) = sink.by_column() {
        let (arena, variables) = (Bump::new(), outputs.iter().copied().map(Expr::Variable).collect::<Vec<_>>());
        let columns = outputs.iter().zip(&variables).map(|(output, variable)| {
            let expr = items.iter().find(|(slot, _)| slot == output).map_or(variable, |(_, expr)| expr);
            evaluate_output_column(cx, expr, &batch, &arena, sink, &mut memory_tracker)
        });
        let columns = columns.collect::<Result<_>>()?;
        return sink.append(columns).map(|()| true);
    }
    add_columns(cx, items, &mut batch, &mut memory_tracker)?;
    let row = |index| {
        let mut values = Vec::with_capacity(outputs.len());
        for &slot in outputs {
            values.push(cx.materialize_value(&cx.get_row(&batch, index).get(slot), &mut memory_tracker)?);
        }
        Ok(values)
    };
    sink.rows((0..batch.len).map(row).collect::<Result<_>>()?)
}

/// Evaluates `expr` for `batch`. Strings are borrowed where possible, as reference counting would dominate the cost.
fn evaluate_output_column<'a>(
    cx: QueryContext<'a>,
    expr: &'a Expr,
    batch: &'a RowBatch,
    arena: &'a Bump,
    sink: &dyn ColumnSink,
    memory_tracker: &mut MemoryTracker,
) -> Result<Vec<ColumnValue<'a>>> {
    let vector = ValueVector::new(cx, expr, batch, arena)?;
    let vectorized: Option<Vec<_>> = match &vector.array {
        Some(TypedArray::Int(ints)) => Some(ints.iter().map(|&int| ColumnValue::Value(Value::Int(int))).collect()),
        Some(TypedArray::Float(floats)) => {
            Some(floats.iter().map(|&float| ColumnValue::Value(Value::Float(float))).collect())
        }
        Some(TypedArray::String(texts)) => {
            // The sink copies the strings.
            memory_tracker.charge_bytes(texts.iter().map(|text| text.len()).sum())?;
            Some(texts.iter().copied().map(ColumnValue::Text).collect())
        }
        _ => None,
    };
    let mut cell = |row| {
        let datum = vector.get_value(cx, expr, batch, row)?;
        memory_tracker.charge_bytes(datum.estimate_memory_bytes())?;
        match datum {
            Datum::Node(node) if sink.has_node(node) => Ok(ColumnValue::Value(Value::Null)),
            other => cx.materialize_value(&other, memory_tracker).map(ColumnValue::Value),
        }
    };
    let Some(mut array) = vectorized else { return (0..batch.len).map(cell).collect() };
    for row in vector.fallback_rows() {
        array[row] = cell(row)?;
    }
    Ok(array)
}
