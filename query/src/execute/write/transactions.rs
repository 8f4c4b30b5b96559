//! `CALL { ... } IN TRANSACTIONS`: commits after each group of input rows.

use surmise_common::{Error, ErrorKind, Result};

use super::{MaterializedRows, WriteExecutor};
use crate::datum::Datum;
use crate::logical::expr::Slot;
use crate::logical::operators::{NestedOperator, TransactionBatching};
use crate::plan::operator::PlanNode;
use crate::runtime::batch::{BatchColumn, RowBatch, RowView};
use crate::syntax::ast::OnError;

impl WriteExecutor<'_> {
    pub(super) fn run_in_transactions(
        &mut self,
        spec: &NestedOperator<PlanNode>,
        batching: &TransactionBatching,
        output_slots: &[Slot],
        input: &MaterializedRows,
    ) -> Result<MaterializedRows> {
        let group_size = match self.evaluate(&batching.row_count, &RowView::from_batch(&RowBatch::unit(), 0, None))? {
            Datum::Int(row_count @ 1..) => row_count as usize,
            other => return Err(other.make_type_error("IN TRANSACTIONS OF", "a positive integer")),
        };
        let mut rows = input.batches.iter().flat_map(|batch| (0..batch.len as u32).map(move |row| (batch, row)));
        let (mut output, mut committed_count, mut failed_count) = (self.materialize_rows(Vec::new())?, 0, 0);
        let mut first_error: Option<Error> = None;
        while let group @ [_, ..] = &*Vec::from_iter(rows.by_ref().take(group_size)) {
            let parts = Vec::from_iter(
                group
                    .chunk_by(|a, b| std::ptr::eq(a.0, b.0))
                    .map(|part| part[0].0.gather_all_columns(&Vec::from_iter(part.iter().map(|(_, row)| *row)))),
            );
            let is_started = first_error.is_none() || batching.on_error != OnError::Break;
            let result = is_started.then(|| self.run_transaction(spec, batching.on_error, output_slots, &parts));
            let (batches, error) = match result {
                Some(Ok(rows)) => (Some(rows.batches), None),
                Some(Err(error))
                    if batching.on_error == OnError::Fail
                        || !matches!(error.kind(), ErrorKind::Query | ErrorKind::Data) =>
                {
                    let is_partial = committed_count > 0 && self.committer.is_some();
                    return Err(if is_partial {
                        error.at(format_args!("after {committed_count} rows were committed"))
                    } else {
                        error
                    });
                }
                Some(Err(error)) => (None, Some(error)),
                None => (None, None),
            };
            *(if batches.is_some() { &mut committed_count } else { &mut failed_count }) += group.len();
            let status = Datum::from_entries([
                ("started", is_started.into()),
                ("committed", batches.is_some().into()),
                ("errorMessage", error.as_ref().map(Error::message).into()),
            ]);
            first_error = first_error.or(error);
            // The rows of a failed transaction pass through, with null for the subquery's columns.
            for mut batch in batches.unwrap_or(parts) {
                for &slot in output_slots.iter().filter(|&&slot| slot >= spec.first_slot) {
                    let is_status = Some(slot) == batching.status_slot;
                    if is_status || batch.columns.iter().all(|(existing, _)| *existing != slot) {
                        let value = if is_status { status.clone() } else { Datum::Null };
                        batch.set_column(slot, BatchColumn::Values(vec![value; batch.len]));
                    }
                }
                output.add_batch(batch)?;
            }
        }
        if let Some(error) = first_error {
            self.state
                .context
                .emit_notice(&format!("{failed_count} rows were not committed. The first error: {error}"));
        }
        Ok(output)
    }

    /// Runs the subquery for the rows of `parts`, and commits. Unless `on_error` is `Fail`, a failure changes nothing.
    fn run_transaction(
        &mut self,
        spec: &NestedOperator<PlanNode>,
        on_error: OnError,
        output_slots: &[Slot],
        parts: &[RowBatch],
    ) -> Result<MaterializedRows> {
        let savepoint = (on_error != OnError::Fail).then(|| (self.graph.clone(), self.counters));
        let mut output = self.materialize_rows(Vec::new())?;
        let result = (parts.iter().try_for_each(|part| self.run_nested(spec, output_slots, part, None, &mut output)))
            .and_then(|()| self.apply_deferred_deletes());
        if let (Err(_), Some(savepoint)) = (&result, savepoint) {
            (*self.graph, self.counters) = savepoint;
            self.deferred_deletes.clear();
        }
        result?;
        self.committer.as_ref().map_or(Ok(()), |committer| committer.commit(self.graph)).map(|()| output)
    }
}
