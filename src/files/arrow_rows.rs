//! Reads Arrow record batches, from a data frame or a Parquet file, row by row.

use std::path::Path;

use arrow_array::{Array, LargeStringArray, RecordBatch};
use surmise_common::{ExecutionContext, ProgressTask, Result};
use surmise_storage::Value;

use crate::frames::{BatchStream, column_to_strings, column_to_values};

/// One column of a batch.
pub(super) enum ArrowColumn {
    Strings(LargeStringArray),
    Values(Vec<Value>),
}

pub(super) struct ArrowRowReader<'a> {
    batches: BatchStream<'a>,
    task: ProgressTask<'a>,
    column_names: Vec<String>,
    /// The columns of the current batch.
    pub columns: Vec<ArrowColumn>,
    batch_row_count: usize,
    /// The index of the current row in its batch.
    pub row_index: usize,
    /// The 1-based number of the current row in the table.
    pub row_number: u64,
}

impl<'a> ArrowRowReader<'a> {
    pub fn new(path: &Path, batches: BatchStream<'a>, context: &'a ExecutionContext) -> Self {
        let task = context.start_task(&format!("Reading {}", path.display()), Some(batches.row_count));
        // pandas writes an unnamed index as a column with this prefix. A column with an empty name is ignored.
        let to_column_name =
            |name: &String| if name.starts_with("__index_level_") { String::new() } else { name.clone() };
        let column_names = batches.schema.fields().iter().map(|field| to_column_name(field.name())).collect();
        Self { batches, task, column_names, columns: Vec::new(), batch_row_count: 0, row_index: 0, row_number: 0 }
    }

    pub fn column_names(&self) -> &[String] {
        &self.column_names
    }

    /// Returns false at end of input. Columns flagged in `as_text` are read as strings.
    #[inline]
    pub fn advance_row(&mut self, as_text: &[bool]) -> Result<bool> {
        (self.row_index, self.row_number) = (self.row_index + 1, self.row_number + 1);
        while self.row_index >= self.batch_row_count {
            let Some(batch) = self.batches.batches.next().transpose()? else { return Ok(false) };
            self.task.advance(batch.num_rows() as u64)?;
            (self.columns, self.row_index, self.batch_row_count) =
                (self.convert_batch(&batch, as_text)?, 0, batch.num_rows());
        }
        Ok(true)
    }

    fn convert_batch(&self, batch: &RecordBatch, as_text: &[bool]) -> Result<Vec<ArrowColumn>> {
        let column = |column_index: usize| {
            let (array, column_name) = (batch.column(column_index), &self.column_names[column_index]);
            let field = batch.schema_ref().field(column_index);
            let column = match as_text[column_index] && !array.data_type().is_nested() {
                _ if column_name.is_empty() => Ok(ArrowColumn::Values(vec![Value::Null; array.len()])),
                true => column_to_strings(field, array).map(ArrowColumn::Strings),
                false => column_to_values(field, array).map(ArrowColumn::Values),
            };
            column.map_err(|error| {
                error.at(format_args!("the column `{column_name}` cannot be read in the batch that starts here"))
            })
        };
        (0..self.column_names.len()).map(column).collect()
    }
}
