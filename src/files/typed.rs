//! Tables with typed cells: data frames, lists of maps, Parquet, JSON Lines, and tables in memory.

use arrow_array::Array;
use surmise_common::{Error, ExecutionContext, Result};
use surmise_storage::Value;

use super::arrow_rows::{ArrowColumn, ArrowRowReader};
use super::json_lines::JsonLinesReader;
use super::map_rows::MapRowReader;
use super::memory_table::{MemoryRowReader, MemoryTable, TableOrigin};
use super::partitions::add_partition_columns;
use super::{Encoding, InputFile};
use crate::frames::{BatchStream, TableParameter, parquet};

/// Bounds the row width, because every row has a cell for each distinct key in the table.
pub(super) const MAX_KEYS: usize = 10_000;

pub(super) fn too_many_keys_error() -> Error {
    Error::data(format!("its rows have more than {MAX_KEYS} different keys"))
}

/// Returns whether `file` is a table parameter, Parquet or JSON Lines.
pub(super) fn is_typed(file: &InputFile) -> bool {
    file.frame.is_some() || matches!(file.extension().as_str(), "parquet" | "jsonl" | "ndjson")
}

/// Converts a number, a boolean or a temporal value to a string if `as_text` is set.
#[inline]
pub(super) fn coerce_cell(value: Value, as_text: bool) -> Value {
    match value {
        Value::Float(float) if as_text => float.to_string().as_str().into(),
        Value::Bool(_) | Value::Int(_) | Value::Temporal(_) if as_text => value.to_string().as_str().into(),
        _ => value,
    }
}

enum RowSource<'a> {
    Arrow(ArrowRowReader<'a>),
    Json(JsonLinesReader<'a>),
    Maps(MapRowReader<'a>),
    Memory(MemoryRowReader<'a>),
}

/// A cursor over the rows of a typed table.
pub(super) struct TypedRowReader<'a> {
    source: RowSource<'a>,
    pub column_names: Vec<String>,
    /// For each column, whether non-string scalars are converted to strings.
    pub as_text: Vec<bool>,
}

impl<'a> TypedRowReader<'a> {
    /// Returns `None` unless `file` [is typed](is_typed).
    pub fn open(file: &InputFile<'a>, encoding: Encoding, context: &'a ExecutionContext) -> Result<Option<Self>> {
        let add_path_context = |error: Error| error.at(file.name.display());
        let open_arrow = |batches: BatchStream<'a>| {
            let rows = ArrowRowReader::new(&file.name, batches.with_range_index(), context);
            (rows.column_names().to_vec(), RowSource::Arrow(rows))
        };
        let (column_names, source) = match file.frame {
            _ if !is_typed(file) => return Ok(None),
            Some(TableParameter::Frame(frame)) => open_arrow(frame.stream_batches()),
            Some(TableParameter::Maps(maps)) => {
                let (column_names, rows) = MapRowReader::new(maps, context).map_err(add_path_context)?;
                (column_names, RowSource::Maps(rows))
            }
            None if file.extension() == "parquet" => {
                let batches = parquet::read_batches(&file.path).map_err(add_path_context)?;
                open_arrow(add_partition_columns(batches, &file.partitions))
            }
            None => {
                let (column_names, lines) = JsonLinesReader::open(file, encoding, context)?;
                (column_names, RowSource::Json(lines))
            }
        };
        Ok(Some(Self { source, as_text: vec![true; column_names.len()], column_names }))
    }

    pub fn from_memory(table: MemoryTable, context: &'a ExecutionContext) -> Self {
        let column_names = table.column_names.clone();
        let source = RowSource::Memory(MemoryRowReader::new(table, context));
        Self { source, as_text: vec![true; column_names.len()], column_names }
    }

    pub fn has_origin(&self, origin: TableOrigin) -> bool {
        matches!(&self.source, RowSource::Memory(rows) if rows.table.origin == origin)
    }

    /// Returns the 1-based number of the current row or line.
    #[inline]
    pub fn row_number(&self) -> u64 {
        match &self.source {
            RowSource::Arrow(rows) => rows.row_number,
            RowSource::Json(lines) => lines.line_number,
            RowSource::Maps(rows) => rows.row_number,
            RowSource::Memory(rows) => rows.line_number(),
        }
    }

    /// Returns whether the source is JSON without rows, which has no columns.
    pub fn is_blank(&self) -> bool {
        match &self.source {
            RowSource::Json(_) => self.column_names.is_empty(),
            RowSource::Memory(rows) => rows.table.is_empty() && rows.table.origin != TableOrigin::Sheet,
            _ => false,
        }
    }

    /// Returns the unit of [`Self::row_number`], for messages.
    pub fn location_unit(&self) -> &'static str {
        match &self.source {
            RowSource::Json(_) => "line",
            RowSource::Memory(rows) if rows.table.origin != TableOrigin::Sheet => "line",
            _ => "row",
        }
    }

    /// Advances to the next row. Returns false at end of input.
    #[inline]
    pub fn advance_row(&mut self) -> Result<bool> {
        match &mut self.source {
            RowSource::Arrow(rows) => rows.advance_row(&self.as_text),
            RowSource::Json(lines) => lines.advance_row(&self.as_text),
            RowSource::Maps(rows) => rows.advance_row(&self.as_text),
            RowSource::Memory(rows) => rows.advance_row(&self.as_text),
        }
    }

    /// Returns the current row, or an error if it is malformed.
    #[inline]
    pub fn get_row(&self) -> Result<TypedRow<'_>> {
        match &self.source {
            RowSource::Arrow(rows) => Ok(TypedRow::Columnar(&rows.columns, rows.row_index)),
            RowSource::Json(lines) => lines.get_row().map(TypedRow::Values),
            RowSource::Maps(rows) => rows.get_row().map(TypedRow::Values),
            RowSource::Memory(rows) => Ok(TypedRow::Values(&rows.values)),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum TypedRow<'a> {
    Columnar(&'a [ArrowColumn], usize),
    Values(&'a [Value]),
}

enum TypedCell<'a> {
    Text(Option<&'a str>),
    Value(&'a Value),
}

impl<'a> TypedRow<'a> {
    #[inline]
    fn get_cell(self, column_index: usize) -> TypedCell<'a> {
        match self {
            Self::Values(values) => TypedCell::Value(&values[column_index]),
            Self::Columnar(columns, row) => match &columns[column_index] {
                ArrowColumn::Strings(texts) => TypedCell::Text(texts.is_valid(row).then(|| texts.value(row))),
                ArrowColumn::Values(values) => TypedCell::Value(&values[row]),
            },
        }
    }

    /// Returns the empty string unless the cell is a string or was converted to one.
    #[inline]
    pub fn get_text(self, column_index: usize) -> &'a str {
        match self.get_cell(column_index) {
            TypedCell::Text(text) => text.unwrap_or_default(),
            TypedCell::Value(value) => value.as_str().unwrap_or_default(),
        }
    }

    /// Returns an empty slice unless the cell is a list.
    #[inline]
    pub fn get_list_items(self, column_index: usize) -> &'a [Value] {
        if let TypedCell::Value(value) = self.get_cell(column_index) { value.as_list_items() } else { &[] }
    }

    #[inline]
    pub fn get_value(self, column_index: usize) -> Value {
        match self.get_cell(column_index) {
            TypedCell::Text(text) => text.map_or(Value::Null, Value::from),
            TypedCell::Value(value) => value.clone(),
        }
    }
}
