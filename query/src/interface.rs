//! The traits that the engine's caller implements, and the results other than rows.

use std::sync::Arc;

use surmise_common::{ColumnSpec, Error, ExecutionContext, Result};

use crate::syntax::command::HostCommand;
use crate::value::Value;

/// Reads files for `LOAD CSV` and `EVALUATE ... ON`.
pub trait Host: Sync {
    /// Calls `visit` with each record of the files that `request` names, until it returns false. Errors name the file
    /// and line.
    fn read_csv(&self, request: &CsvRequest, context: &ExecutionContext, visit: &mut CsvVisitor) -> Result<()>;

    /// Reads the table at `path` as `IMPORT` does, and calls `on_row` with each row's cells of `columns`. A blank cell
    /// is `None`. If the table has no header, `infer_header` receives its first row and may return column names.
    fn read_columns(
        &self,
        path: &str,
        _columns: &[ColumnSpec],
        _context: &ExecutionContext,
        _infer_header: &mut InferHeader,
        _on_row: &mut RowVisitor,
    ) -> Result<()> {
        Err(Error::query(format!("{path} cannot be read, because the application provides no files")))
    }
}

/// What a `LOAD CSV` reads.
pub struct CsvRequest<'a> {
    /// A path, a glob pattern or a `file:` URL.
    pub path: &'a str,
    /// If it is `None`, it is detected.
    pub separator: Option<u8>,
    /// With `WITH HEADERS`, the columns that the statement reads by name. They help to find the header.
    pub column_names: Option<&'a [String]>,
}

/// A header or a row of a `LOAD CSV`.
pub struct CsvRecord<'a> {
    /// An empty field that is not quoted is `None`.
    pub fields: &'a [Option<&'a str>],
    /// The file that contains the record.
    pub path: &'a str,
    /// 1-based.
    pub line_number: u64,
    /// Whether the fields are column names. With `WITH HEADERS`, each file begins with such a record.
    pub is_header: bool,
}

/// Receives a record, and returns whether to continue.
pub type CsvVisitor<'a> = dyn FnMut(&CsvRecord) -> Result<bool> + 'a;
/// Returns the column names of a table without a header, from its first row.
pub type InferHeader<'a> = dyn FnMut(&[String]) -> Option<Vec<String>> + 'a;
/// Receives the cells of one row.
pub type RowVisitor<'a> = dyn FnMut(&[Option<&str>]) -> Result<()> + 'a;

/// Receives the result of a statement as it is produced.
pub trait RowSink {
    /// Called once, before any row. A statement that returns nothing has no columns.
    fn columns(&mut self, names: &Arc<[String]>) -> Result<()>;
    /// Receives a batch of rows. Returning false stops execution; the statement's writes are complete by then.
    fn rows(&mut self, rows: Vec<Vec<Value>>) -> Result<bool>;
    /// Returns the sink for the next rows, if they should be delivered in columnar form.
    #[doc(hidden)]
    fn by_column(&mut self) -> Option<&mut dyn ColumnSink> {
        None
    }
}

/// A value in a column of a result.
#[derive(serde::Serialize)]
#[serde(untagged)]
pub enum ColumnValue<'a> {
    /// A borrowed string.
    Text(&'a str),
    /// Any value, which may be a string too.
    Value(Value),
}

impl ColumnValue<'_> {
    /// Returns the text if the value is a string.
    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Value(Value::String(text)) => Some(text),
            Self::Value(_) => None,
        }
    }

    /// Converts to an owned value, copying a borrowed string.
    pub fn into_value(self) -> Value {
        match self {
            Self::Text(text) => text.into(),
            Self::Value(value) => value,
        }
    }
}

/// Receives rows in columnar form, which avoids allocating a vector per row.
pub trait ColumnSink {
    /// Receives a batch of rows, as one vector per column.
    fn append(&mut self, columns: Vec<Vec<ColumnValue<'_>>>) -> Result<()>;
    /// Returns whether the sink already has this node, in which case null may be passed instead.
    fn has_node(&self, _id: u32) -> bool {
        false
    }
}

/// A command that the caller must execute itself, with its expressions evaluated.
#[derive(Clone, Debug)]
pub struct HostRequest {
    /// The command to execute.
    pub command: HostCommand,
    /// The path. It is empty for the commands that have none.
    pub path: String,
    /// The `OPTIONS`, for [`surmise_common::parse_options`].
    pub options: serde_json::Map<String, serde_json::Value>,
}

/// What a statement changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counters {
    /// Nodes created.
    pub nodes_created: u64,
    /// Nodes deleted.
    pub nodes_deleted: u64,
    /// Edges created.
    pub edges_created: u64,
    /// Edges deleted.
    pub edges_deleted: u64,
    /// Properties set or removed.
    pub properties_set: u64,
    /// Labels added to nodes.
    pub labels_added: u64,
    /// Labels removed from nodes.
    pub labels_removed: u64,
}
