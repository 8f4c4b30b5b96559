//! A sparse table in memory, for the formats whose columns are known only after the whole file has been read.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use surmise_common::{ExecutionContext, Reservation, Result};
use surmise_storage::Value;

use super::typed::{MAX_KEYS, coerce_cell, too_many_keys_error};

/// The estimated size of an interned string, excluding its text.
const STRING_OVERHEAD_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TableOrigin {
    /// Rows have line numbers, and the user chose the column names.
    Json,
    /// Rows have row numbers.
    Sheet,
    /// Rows have line numbers, and the column names are literal.
    GraphFile,
}

struct Cell {
    column_index: u32,
    value: Value,
}

struct RowExtent {
    line_number: u64,
    /// The index after the row's last cell.
    cells_end: usize,
}

pub(super) struct MemoryTable {
    pub origin: TableOrigin,
    pub column_names: Vec<String>,
    column_indexes: FxHashMap<String, usize>,
    cells: Vec<Cell>,
    rows: Vec<RowExtent>,
    strings: FxHashSet<Arc<str>>,
    memory: Reservation,
}

impl MemoryTable {
    pub fn new(origin: TableOrigin, column_names: &[&str], context: &ExecutionContext) -> Result<Self> {
        let (names, column_indexes, cells, rows, strings) = Default::default();
        let memory = context.reserve_memory(0)?;
        let mut table = Self { origin, column_names: names, column_indexes, cells, rows, strings, memory };
        column_names.iter().try_for_each(|name| table.find_or_add_column(name).map(drop))?;
        Ok(table)
    }

    pub fn find_or_add_column(&mut self, name: &str) -> Result<usize> {
        if let Some(&index) = self.column_indexes.get(name) {
            return Ok(index);
        } else if self.column_names.len() == MAX_KEYS {
            return Err(too_many_keys_error());
        }
        self.column_indexes.insert(name.to_owned(), self.column_names.len());
        self.column_names.push(name.to_owned());
        Ok(self.column_names.len() - 1)
    }

    /// Returns `text` as a value that shares its memory with equal ones.
    pub fn intern(&mut self, text: &str) -> Result<Value> {
        if let Some(interned) = self.strings.get(text) {
            return Ok(Value::String(interned.clone()));
        }
        self.memory.grow(STRING_OVERHEAD_BYTES + text.len())?;
        let interned = Arc::<str>::from(text);
        self.strings.insert(interned.clone());
        Ok(Value::String(interned))
    }

    /// Adds a cell to the current row. A later cell in the same column replaces it.
    pub fn push_cell_at(&mut self, column_index: usize, value: Value) -> Result<()> {
        let nested_bytes = if value.as_str().is_some() { 0 } else { estimate_nested_bytes(&value) };
        self.memory.grow(2 * size_of::<Cell>() + nested_bytes)?;
        let value = if let Some(text) = value.as_str() { self.intern(text)? } else { value };
        self.cells.push(Cell { column_index: column_index as u32, value });
        Ok(())
    }

    pub fn push_cell(&mut self, column_name: &str, value: Value) -> Result<()> {
        let column_index = self.find_or_add_column(column_name)?;
        self.push_cell_at(column_index, value)
    }

    /// Adds a row whose first cells are `texts`, after any cells that were pushed before.
    pub fn push_row(&mut self, line_number: u64, texts: &[&str]) -> Result<()> {
        for (column_index, text) in (0..).zip(texts) {
            let value = self.intern(text)?;
            self.cells.push(Cell { column_index, value });
        }
        self.rows.push(RowExtent { line_number, cells_end: self.cells.len() });
        self.memory.grow(2 * (size_of::<RowExtent>() + texts.len() * size_of::<Cell>()))
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Iterates over the line number of each row, with the column index and value of each of its cells.
    pub fn iter_rows(&self) -> impl Iterator<Item = (u64, impl Iterator<Item = (usize, &Value)>)> {
        (0..self.rows.len()).map(|row_index| {
            let cells = self.get_cells(row_index).iter().map(|cell| (cell.column_index as usize, &cell.value));
            (self.rows[row_index].line_number, cells)
        })
    }

    fn get_cells(&self, row_index: usize) -> &[Cell] {
        let start = row_index.checked_sub(1).map_or(0, |previous| self.rows[previous].cells_end);
        &self.cells[start..self.rows[row_index].cells_end]
    }

    /// Removes the rows up to `line_number`.
    pub fn remove_leading_rows(&mut self, line_number: u64) {
        let row_count = self.rows.iter().take_while(|row| row.line_number <= line_number).count();
        let cell_count = self.rows.drain(..row_count).next_back().map_or(0, |row| row.cells_end);
        self.cells.drain(..cell_count);
        self.rows.iter_mut().for_each(|row| row.cells_end -= cell_count);
    }
}

pub(super) fn estimate_nested_bytes(value: &Value) -> usize {
    let estimate_item_bytes = |item| size_of::<Cell>() + estimate_nested_bytes(item);
    match value {
        Value::String(text) => text.len(),
        Value::List(items) => items.iter().map(estimate_item_bytes).sum(),
        Value::Map(entries) => entries.iter().map(|(key, item)| key.len() + estimate_item_bytes(item)).sum(),
        _ => 0,
    }
}

pub(super) struct MemoryRowReader<'a> {
    pub table: MemoryTable,
    context: &'a ExecutionContext,
    /// The current row, with a cell for every column.
    pub values: Vec<Value>,
    rows_read: usize,
}

impl<'a> MemoryRowReader<'a> {
    pub fn new(table: MemoryTable, context: &'a ExecutionContext) -> Self {
        Self { values: vec![Value::Null; table.column_names.len()], table, context, rows_read: 0 }
    }

    /// Returns false at end of input. Columns flagged in `as_text` are read as strings.
    pub fn advance_row(&mut self, as_text: &[bool]) -> Result<bool> {
        self.context.check_cancelled_periodically(self.rows_read)?;
        if self.rows_read == self.table.rows.len() {
            return Ok(false);
        }
        for cell in self.rows_read.checked_sub(1).map_or(&[][..], |previous| self.table.get_cells(previous)) {
            self.values[cell.column_index as usize] = Value::Null;
        }
        for Cell { column_index, value } in self.table.get_cells(self.rows_read) {
            self.values[*column_index as usize] = coerce_cell(value.clone(), as_text[*column_index as usize]);
        }
        self.rows_read += 1;
        Ok(true)
    }

    pub fn line_number(&self) -> u64 {
        self.rows_read.checked_sub(1).map_or(0, |row_index| self.table.rows[row_index].line_number)
    }
}
