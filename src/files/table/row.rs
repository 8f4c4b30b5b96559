//! The current row of a table.

use std::borrow::Cow;

use surmise_common::{Error, Result};
use surmise_storage::Value;

use super::{TableBody, TableReader};
use crate::files::text_rows::TextRow;
use crate::files::typed::{TypedRow, coerce_cell};

/// A row that has a cell for every column in the header.
pub(crate) struct TableRow<'a> {
    pub(super) cells: RowCells<'a>,
    pub table: &'a TableReader<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum RowCells<'a> {
    Text(TextRow<'a>),
    Typed(TypedRow<'a>),
}

impl<'a> TableRow<'a> {
    /// Returns the text of the cell at `column_index` in the header, or the empty string if it has another type.
    #[inline]
    pub fn get_text(&self, column_index: usize) -> &'a str {
        match self.cells {
            RowCells::Text(row) => row.get_text(column_index),
            RowCells::Typed(row) => row.get_text(column_index),
        }
    }

    /// Like [`Self::get_text`], but formats any other scalar.
    #[inline]
    pub fn format_cell(&self, column_index: usize) -> Cow<'a, str> {
        match self.get_text(column_index) {
            "" if let Some(value) = self.get_value(column_index) => {
                coerce_cell(value, true).as_str().unwrap_or_default().to_owned().into()
            }
            text => text.into(),
        }
    }

    /// Returns the value at `column_index`, or `None` if the table is untyped.
    #[inline]
    pub fn get_value(&self, column_index: usize) -> Option<Value> {
        if let RowCells::Typed(row) = self.cells { Some(row.get_value(column_index)) } else { None }
    }

    /// Returns whether the cell at `column_index` is a string, even if it is empty. In text, it must be quoted.
    pub fn is_string(&self, column_index: usize) -> bool {
        match &self.table.body {
            TableBody::Text(rows) => rows.record.is_quoted(column_index),
            TableBody::Typed(_) => matches!(self.get_value(column_index), Some(Value::String(_))),
        }
    }

    /// Yields the strings in the cell at `column_index`, if it is a list.
    #[inline]
    pub fn iter_list_strings(&self, column_index: usize) -> impl Iterator<Item = &'a str> + use<'a> {
        let items = if let RowCells::Typed(row) = self.cells { row.get_list_items(column_index) } else { &[] };
        items.iter().filter_map(Value::as_str)
    }

    /// Returns the cell of the expected column `column`, or `None` if the column is absent or the cell is blank.
    #[inline]
    pub fn get(&self, column: usize) -> Option<&'a str> {
        Some(self.get_text(self.table.column_indexes[column]?)).filter(|cell| !cell.trim_start().is_empty())
    }

    /// Like [`Self::get`], but a missing value is an error.
    #[inline]
    pub fn get_required(&self, column: usize) -> Result<&'a str> {
        self.get(column).ok_or_else(|| {
            let column_index = self.table.column_indexes[column];
            let column_name = column_index.map_or("a cell", |column_index| &self.table.column_names[column_index]);
            Error::data(match column_index.and_then(|column_index| self.get_value(column_index)) {
                Some(Value::List(_) | Value::Map(_)) => {
                    format!("`{column_name}` is a list or a map. Expected text or a number")
                }
                _ => format!("`{column_name}` is empty. A value is required"),
            })
        })
    }

    pub fn line_number(&self) -> u64 {
        self.table.line_number()
    }
}
