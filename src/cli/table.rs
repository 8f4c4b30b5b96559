//! Prints rows as a human-readable table. A long result is split into several tables, so it is never materialized.

use std::io::Write;
use std::sync::Arc;

use comfy_table::{Cell, CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};
use console::{measure_text_width, style};

use super::cell_formatter::CellFormatter;
use super::terminal::escape_control_chars;
use crate::{Result, RowSink, Value};

const ROWS_PER_TABLE: usize = 1000;
/// Text wrapped to fewer characters than this is hard to read.
const MIN_COLUMN_WIDTH: usize = 16;
/// The width of a column's padding and border.
const COLUMN_MARGIN: usize = 3;
/// The maximum width of the name column in a vertical table, as a percentage of the table's width.
const MAX_NAME_WIDTH_PERCENT: u16 = 40;

pub(super) struct TableWriter<W> {
    output: W,
    max_displayed_rows: u64,
    columns: Arc<[String]>,
    buffered_rows: Vec<Vec<Value>>,
    row_count: u64,
}

impl<W: Write> TableWriter<W> {
    /// Rows after the first `max_displayed_rows` are counted but not printed.
    pub fn new(output: W, max_displayed_rows: u64) -> Self {
        Self { output, max_displayed_rows, columns: Arc::default(), buffered_rows: Vec::new(), row_count: 0 }
    }

    /// Writes the buffered rows, and returns the total row count.
    pub fn finish(mut self) -> Result<u64> {
        if !self.columns.is_empty() && (self.row_count == 0 || !self.buffered_rows.is_empty()) {
            self.flush_rows()?;
        }
        if self.row_count > self.max_displayed_rows {
            writeln!(
                self.output,
                "{} more are not shown. See them with .rows all",
                self.row_count - self.max_displayed_rows
            )?;
        }
        self.output.flush()?;
        Ok(self.row_count)
    }

    fn flush_rows(&mut self) -> Result<()> {
        let (rows, terminal_width) =
            (std::mem::take(&mut self.buffered_rows), create_table().width().filter(|&width| width > 0));
        let formatter = CellFormatter { columns: &self.columns, is_terminal: terminal_width.is_some() };
        let texts: Vec<_> = rows.iter().map(|row| formatter.format_row(row)).collect();
        let names: Vec<_> =
            self.columns.iter().map(|name| style(escape_control_chars(name)).bold().to_string()).collect();
        let measure_column_width = |column: usize| {
            let lines = texts.iter().map(|row| &row[column]).chain([&names[column]]).flat_map(|text| text.lines());
            lines.map(measure_text_width).max().unwrap_or(0)
        };
        let min_table_width = || {
            (0..names.len())
                .map(|column| measure_column_width(column).min(MIN_COLUMN_WIDTH) + COLUMN_MARGIN)
                .sum::<usize>()
        };
        if !rows.is_empty() && terminal_width.is_some_and(|terminal_width| min_table_width() >= terminal_width.into()) {
            return texts
                .into_iter()
                .try_for_each(|row| Ok(writeln!(self.output, "{}", create_vertical_table(&names, row))?));
        }
        let mut table = create_table();
        table.set_header(&names);
        for (row, texts) in rows.iter().zip(texts) {
            table.add_row(row.iter().zip(texts).map(|(value, text)| create_aligned_cell(value, text)));
        }
        Ok(writeln!(self.output, "{table}")?)
    }
}

impl<W: Write> RowSink for TableWriter<W> {
    fn columns(&mut self, names: &Arc<[String]>) -> Result<()> {
        self.columns = names.clone();
        Ok(())
    }

    fn rows(&mut self, rows: Vec<Vec<Value>>) -> Result<bool> {
        for row in rows.into_iter().filter(|row| !row.is_empty()) {
            self.row_count += 1;
            if self.row_count <= self.max_displayed_rows {
                self.buffered_rows.push(row);
            }
            if self.buffered_rows.len() == ROWS_PER_TABLE {
                self.flush_rows()?;
            }
        }
        Ok(true)
    }
}

fn create_table() -> Table {
    let mut table = Table::new();
    // A terminal of unknown size reports a width of 0.
    let arrangement = if table.width() == Some(0) { ContentArrangement::Disabled } else { ContentArrangement::Dynamic };
    table.load_style(presets::UTF8_FULL_CONDENSED).set_content_arrangement(arrangement);
    table
}

fn create_aligned_cell(value: &Value, text: String) -> Cell {
    let is_number = matches!(value, Value::Int(_) | Value::Float(_));
    Cell::new_owned(text).set_alignment(if is_number { CellAlignment::Right } else { CellAlignment::Left })
}

/// Lays out `row` with one line per column, for when the columns do not fit side by side.
fn create_vertical_table(names: &[String], row: Vec<String>) -> Table {
    let mut table = create_table();
    table.add_rows(names.iter().cloned().zip(row).map(<[String; 2]>::from));
    table.set_constraints([ColumnConstraint::UpperBoundary(comfy_table::Width::Percentage(MAX_NAME_WIDTH_PERCENT))]);
    table
}
