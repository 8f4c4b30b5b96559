//! Conversion to and from Arrow tables, shared by data frames and Parquet files.

mod from_arrow;
mod packed;
#[cfg_attr(not(feature = "parquet"), path = "no_parquet.rs")]
pub(crate) mod parquet;
mod temporal;
mod to_arrow;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchReader};
use arrow_schema::{Field, Schema, SchemaRef};
use surmise_common::{ExecutionContext, Reservation};
use surmise_query::PreparedStatement;
use surmise_storage::Value as Stored;

pub(crate) use from_arrow::{column_to_strings, column_to_values, to_data_error};
pub(crate) use packed::{PackedColumn, PackedColumnBuilder};
pub(crate) use temporal::split_days;
pub(crate) use to_arrow::{build_array, build_record_batch};

use crate::{Entries, Parameters, Result, Value};

const BATCH_ROWS: usize = 4096;
/// The estimated memory usage of one cell after conversion to a map entry.
const BYTES_PER_MAP_ENTRY: usize = 200;

/// A table that is read in batches of at most [`BATCH_ROWS`] rows.
pub(crate) struct BatchStream<'a> {
    pub schema: SchemaRef,
    pub row_count: u64,
    pub batches: Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>,
}

/// How pandas describes an index of evenly spaced integers, which it does not store as a column.
#[derive(serde::Deserialize)]
struct RangeIndex {
    name: String,
    start: i64,
    stop: i64,
    step: i64,
}

impl BatchStream<'_> {
    /// Appends the column `name`, unless there is one. `build_array` returns its values for a range of row indexes.
    pub fn with_column(self, name: &str, build_array: impl Fn(Range<usize>) -> ArrayRef + 'static) -> Self {
        if self.schema.column_with_name(name).is_some() {
            return self;
        }
        let field = Arc::new(Field::new(name, build_array(0..0).data_type().clone(), true));
        let fields = Vec::from_iter(self.schema.fields().iter().cloned().chain([field]));
        let schema = Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone()));
        let (batch_schema, mut next_row) = (schema.clone(), 0);
        let batches = self.batches.map(move |batch| {
            let batch = batch?;
            next_row += batch.num_rows();
            let columns = [batch.columns(), &[build_array(next_row - batch.num_rows()..next_row)]].concat();
            RecordBatch::try_new(batch_schema.clone(), columns).map_err(to_data_error)
        });
        Self { schema, batches: Box::new(batches), ..self }
    }

    /// Appends the named range index of a pandas frame as a column.
    pub fn with_range_index(self) -> Self {
        let parse_index = |metadata: &str| {
            let metadata: serde_json::Value = serde_json::from_str(metadata).ok()?;
            <RangeIndex as serde::Deserialize>::deserialize(&metadata["index_columns"][0]).ok()
        };
        // A filtered Arrow table keeps the description of the whole frame.
        let has_every_row = |index: &RangeIndex| {
            index.step != 0 && index.stop.abs_diff(index.start).div_ceil(index.step.unsigned_abs()) == self.row_count
        };
        match self.schema.metadata().get("pandas").and_then(|metadata| parse_index(metadata)).filter(has_every_row) {
            Some(RangeIndex { name, start, step, .. }) => self.with_column(&name, move |rows| {
                Arc::new(Int64Array::from_iter_values(
                    rows.map(|row| start.wrapping_add(step.wrapping_mul(row as i64))),
                ))
            }),
            None => self,
        }
    }
}

/// An in-memory table, which `IMPORT` reads like a file. Cloning is cheap.
///
/// ```
/// use std::sync::Arc;
/// use surmise::arrow_array::{RecordBatch, StringArray};
///
/// let genes = RecordBatch::try_from_iter([("id", Arc::new(StringArray::from(vec!["IL4", "IL13"])) as _)])?;
/// let mut connection = surmise::Database::in_memory().connect();
/// connection.query_with_frames("IMPORT NODES (:Gene) FROM $genes", Default::default(), [("genes", genes)])?;
/// assert_eq!(connection.query("MATCH (g:Gene) RETURN g.id")?.to_arrow()?.num_rows(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Frame {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl Frame {
    /// Reads all batches from `reader`.
    pub fn read(reader: impl RecordBatchReader) -> Result<Self> {
        Ok(Self { schema: reader.schema(), batches: reader.collect::<Result<_, _>>().map_err(to_data_error)? })
    }

    pub(crate) fn stream_batches(&self) -> BatchStream<'_> {
        let slices = self.batches.iter().flat_map(|batch| {
            let row_count = batch.num_rows();
            (0..row_count).step_by(BATCH_ROWS).map(move |row| Ok(batch.slice(row, BATCH_ROWS.min(row_count - row))))
        });
        let row_count = self.batches.iter().map(|batch| batch.num_rows() as u64).sum();
        BatchStream { schema: self.schema.clone(), row_count, batches: Box::new(slices) }
    }

    /// Converts the table to a list with one map per row.
    fn to_map_list(&self, memory: &mut Reservation) -> Result<Value> {
        let BatchStream { schema, batches, .. } = self.stream_batches().with_range_index();
        let keys: Vec<_> = schema.fields().iter().map(|field| field.name().as_str().into()).collect();
        let mut rows = Vec::new();
        for batch in batches {
            let batch = batch?;
            memory.grow(BYTES_PER_MAP_ENTRY * batch.num_rows() * keys.len())?;
            let columns = schema.fields().iter().zip(batch.columns()).map(|(field, column)| {
                column_to_values(field, column).map_err(|error| error.at(format_args!("the column `{}`", field.name())))
            });
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let row = |row: usize| {
                keys.iter().cloned().zip(columns.iter().map(|values| to_public_value(&values[row]))).collect()
            };
            rows.extend((0..batch.num_rows()).map(row).map(Value::Map));
        }
        Ok(Value::List(rows))
    }
}

impl From<RecordBatch> for Frame {
    fn from(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: vec![batch] }
    }
}

pub(crate) fn to_public_value(value: &Stored) -> Value {
    match value {
        Stored::Null => Value::Null,
        Stored::Bool(boolean) => Value::Bool(*boolean),
        Stored::Int(int) => Value::Int(*int),
        Stored::Float(float) => Value::Float(*float),
        Stored::String(text) => Value::String(text.clone()),
        Stored::Temporal(temporal) => Value::Temporal(temporal.clone()),
        Stored::Floats(floats) => floats.to_vec().into(),
        Stored::List(items) => Value::List(items.iter().map(to_public_value).collect()),
        Stored::Map(entries) => {
            Value::Map(entries.iter().map(|(key, value)| (key.clone(), to_public_value(value))).collect())
        }
    }
}

/// A table that is passed as a statement parameter.
#[derive(Clone)]
pub(crate) enum TableParameter {
    Frame(Frame),
    Maps(Vec<Entries>),
}

impl TableParameter {
    /// Returns `None` unless `value` is a list of maps.
    fn from_map_list(value: &Value) -> Option<Self> {
        let Value::List(rows) = value else { return None };
        let entries = |row: &Value| if let Value::Map(entries) = row { Some(entries.clone()) } else { None };
        rows.iter().map(entries).collect::<Option<_>>().map(Self::Maps)
    }

    /// Returns whether the table has neither rows nor columns.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Frame(Frame { schema, batches }) => {
                schema.fields().is_empty() && batches.iter().all(|batch| batch.num_rows() == 0)
            }
            Self::Maps(maps) => maps.is_empty(),
        }
    }
}

/// The table parameters of one call, keyed by parameter name.
#[derive(Clone, Default)]
pub(crate) struct TableParameters(pub HashMap<String, TableParameter>);

/// The prefix of the pseudo-path that identifies a table parameter. Messages show that path as the location.
const PATH_PREFIX: &str = "the data frame $";

impl TableParameters {
    /// Returns the table that the pseudo-path `path` identifies, if any.
    pub fn get_by_path(&self, path: &str) -> Option<&TableParameter> {
        self.0.get(path.strip_prefix(PATH_PREFIX)?)
    }

    /// Adds the path parameter of `statement` as a table, if its value is a list of maps.
    pub fn with_map_list(self: &Arc<Self>, statement: &PreparedStatement, parameters: &Parameters) -> Arc<Self> {
        let mut frames = self.clone();
        if let Some((name, value)) = statement.find_path_parameter().and_then(|name| parameters.get_key_value(name))
            && let Some(frame) = TableParameter::from_map_list(value)
        {
            Arc::make_mut(&mut frames).0.insert(name.clone(), frame);
        }
        frames
    }

    /// Binds the tables that `statement` references: as lists of maps in a query, and as pseudo-paths otherwise.
    pub fn bind_parameters<'a>(
        &self,
        statement: &PreparedStatement,
        parameters: &'a Parameters,
        context: &ExecutionContext,
    ) -> Result<(Cow<'a, Parameters>, Option<Reservation>)> {
        let (mut bound, mut memory) = (Cow::Borrowed(parameters), None);
        for (name, frame) in statement.parameter_names().iter().filter_map(|name| self.0.get_key_value(name)) {
            let path = format!("{PATH_PREFIX}{name}");
            let value = match frame {
                TableParameter::Frame(frame) if statement.is_query() => frame
                    .to_map_list(memory.get_or_insert(context.reserve_memory(0)?))
                    .map_err(|error| error.at(path))?,
                _ => path.into(),
            };
            bound.to_mut().insert(name.clone(), value);
        }
        Ok((bound, memory))
    }
}
