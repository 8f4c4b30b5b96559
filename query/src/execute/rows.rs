//! Streaming row operators: projection, `UNWIND`, `DISTINCT`, `SKIP`/`LIMIT` and procedure calls.

use bumpalo::Bump;
use surmise_common::{Error, Result};

use crate::datum::{Datum, Type};
use crate::expression::gather::gather_property_column;
use crate::expression::vector::ValueVector;
use crate::functions::builtin::iter_range;
use crate::logical::expr::{Expr, Slot};
use crate::logical::operators::{LimitOffset, ProcedureInvocation};
use crate::procedure::{Field, Invocation, ProcedureBody};
use crate::runtime::batch::{BatchColumn, FanoutBuilder, RowBatch, RowView};
use crate::runtime::context::QueryContext;
use crate::runtime::key_interner::KeyInterner;
use crate::runtime::memory::MemoryTracker;
use crate::runtime::stage::{BoxedStage, streaming_stage};

pub(super) fn create_project_stage<'a>(cx: QueryContext<'a>, items: &'a [(Slot, Expr)]) -> BoxedStage<'a> {
    streaming_stage(move |mut batch, next| {
        let mut memory_tracker = cx.create_memory_tracker()?;
        add_columns(cx, items, &mut batch, &mut memory_tracker)?;
        next(batch)
    })
}

pub(super) fn add_columns(
    cx: QueryContext<'_>,
    items: &[(Slot, Expr)],
    batch: &mut RowBatch,
    memory_tracker: &mut MemoryTracker,
) -> Result<()> {
    for (slot, expr) in items {
        if let Some(column) = gather_property_column(cx, expr, batch)? {
            batch.columns.push((*slot, column));
            continue;
        }
        let arena = Bump::new();
        let (vector, mut column) = (ValueVector::new(cx, expr, batch, &arena)?, BatchColumn::default());
        for row in 0..batch.len {
            let value = vector.get_value(cx, expr, batch, row)?;
            if matches!(value, Datum::String(_) | Datum::List(_) | Datum::Map(_)) {
                memory_tracker.charge_bytes(value.estimate_memory_bytes())?;
            }
            column.push(value);
        }
        batch.columns.push((*slot, column));
    }
    Ok(())
}

pub(super) fn create_unwind_stage<'a>(
    cx: QueryContext<'a>,
    slot: Slot,
    list: &'a Expr,
    output_slots: &'a [Slot],
) -> BoxedStage<'a> {
    streaming_stage(move |batch, next| {
        let mut output = FanoutBuilder::new(&batch, output_slots, [slot]);
        for index in 0..batch.len {
            let row = cx.get_row(&batch, index);
            // Iterate over a range lazily, without materializing a list.
            if let Expr::Function(function, arguments) = list
                && function.name == "range"
            {
                for int in iter_range(&cx.evaluate_all(arguments, &row)?)?.into_iter().flatten() {
                    if !output.push(index, |_| Datum::Int(int), next)? {
                        return Ok(false);
                    }
                }
                continue;
            }
            let items = match cx.evaluate(list, &row)? {
                Datum::List(items) => items,
                Datum::Null => continue,
                single => vec![single].into(),
            };
            for mut item in items.into_items() {
                if !output.push(index, |_| std::mem::take(&mut item), next)? {
                    return Ok(false);
                }
            }
        }
        output.flush(next)
    })
}

pub(super) fn create_distinct_stage<'a>(
    cx: QueryContext<'a>,
    slots: &'a [Slot],
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let (mut seen, columns) =
        (KeyInterner::new(cx.state.context)?, slots.iter().copied().map(Expr::Variable).collect::<Vec<_>>());
    Ok(streaming_stage(move |batch, next| {
        let mut rows = Vec::new();
        seen.intern_rows(cx, columns.iter(), &batch, None, |new_key| {
            rows.push(new_key.row as u32);
            Ok(())
        })?;
        next(RowBatch { multiplicities: None, ..batch }.select_rows(&rows, output_slots))
    }))
}

/// Evaluates the argument `count` of `keyword`, which is `SKIP`, `LIMIT` or `TOP`.
pub(super) fn evaluate_row_count(cx: QueryContext<'_>, count: &Option<Expr>, keyword: &str) -> Result<Option<usize>> {
    let Some(count) = count else { return Ok(None) };
    match cx.evaluate(count, &cx.get_row(&RowBatch::unit(), 0))? {
        Datum::Int(count) => usize::try_from(count).map(Some).map_err(|_| {
            Error::query(format!("{keyword} cannot be negative")).with_code("SyntaxError.NegativeIntegerArgument")
        }),
        other => Err(other.make_type_error(keyword, "an integer").with_code("SyntaxError.InvalidArgumentType")),
    }
}

pub(super) fn create_limit_stage<'a>(
    cx: QueryContext<'a>,
    limit_offset: &LimitOffset,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let mut skip = evaluate_row_count(cx, &limit_offset.skip, "SKIP")?.unwrap_or(0);
    let mut limit = evaluate_row_count(cx, &limit_offset.limit, "LIMIT")?.unwrap_or(usize::MAX);
    Ok(streaming_stage(move |batch, next| {
        let start = skip.min(batch.len);
        let rows: Vec<_> = (start as u32..batch.len as u32).take(limit).collect();
        skip -= start;
        limit -= rows.len();
        Ok(next(batch.select_rows(&rows, output_slots))? && limit > 0)
    }))
}

/// Returns one value for each input of the procedure, and checks their types.
pub(super) fn evaluate_procedure_arguments(
    cx: QueryContext<'_>,
    ProcedureInvocation { procedure, arguments, .. }: &ProcedureInvocation,
    row: &RowView<'_>,
) -> Result<Vec<Datum>> {
    let mut arguments = cx.evaluate_all(arguments, row)?;
    arguments.resize(procedure.inputs.len(), Datum::Null);
    for (argument, Field { name, value_type: expected_type }) in arguments.iter_mut().zip(&procedure.inputs) {
        match (&*argument, expected_type) {
            (&Datum::Int(int), Type::Float) => *argument = Datum::Float(int as f64),
            _ if expected_type.is_compatible_with(argument.type_of()) => {}
            _ => {
                let consumer = format!("`{name}` of {}()", procedure.name);
                return Err(argument.make_type_error(&consumer, expected_type.display_name()));
            }
        }
    }
    Ok(arguments)
}

pub(super) fn create_call_stage<'a>(
    cx: QueryContext<'a>,
    call: &'a ProcedureInvocation,
    output_slots: &'a [Slot],
) -> BoxedStage<'a> {
    let procedure = &*call.procedure;
    let ProcedureBody::Read(body) = &procedure.body else { unreachable!("the binder checks the kind of body") };
    let is_projected = |output| {
        call.yields.iter().any(|yielded| yielded.output_index == output && output_slots.contains(&yielded.slot))
    };
    let projected_outputs: Vec<_> = (0..procedure.outputs.len()).map(is_projected).collect();
    streaming_stage(move |batch, next| {
        let mut output = FanoutBuilder::new(&batch, output_slots, call.yields.iter().map(|yielded| yielded.slot));
        for index in 0..batch.len {
            let arguments = evaluate_procedure_arguments(cx, call, &cx.get_row(&batch, index))?;
            let mut needs_more = true;
            let emit = &mut |values: Vec<Datum>| {
                let yielded =
                    |position: usize| values.get(call.yields[position].output_index).cloned().unwrap_or_default();
                needs_more = needs_more && (procedure.outputs.is_empty() || output.push(index, yielded, next)?);
                Ok(needs_more)
            };
            cx.state.context.check_cancelled()?;
            body(&mut Invocation {
                graph: cx.graph,
                context: cx.state.context,
                arguments: &arguments,
                projected: &projected_outputs,
                emit,
            })?;
            if !needs_more || (procedure.outputs.is_empty() && !output.push(index, |_| Datum::Null, next)?) {
                return Ok(false);
            }
        }
        output.flush(next)
    })
}
