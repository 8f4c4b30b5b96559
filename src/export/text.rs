//! Writes rows as CSV, TSV, JSON or JSON Lines, for both `EXPORT` and the command line.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, mpsc};

use serde::Serializer;
use surmise_query::{ColumnSink, ColumnValue};

use crate::files::is_spreadsheet_formula;
use crate::frames::PackedColumn;
use crate::{Result, RowSink, Value};

/// Smaller batches are formatted on the calling thread.
const MIN_PARALLEL_ROWS: usize = 256;
/// The maximum number of batches by which the query may run ahead of the output.
const MAX_PENDING_BATCHES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TextFormat {
    Csv,
    Tsv,
    /// One array of objects.
    Json,
    /// One object on each line.
    Jsonl,
}

/// Writes one result. A result without columns produces no output.
pub(crate) struct RowWriter<W> {
    format: TextFormat,
    output: W,
    columns: Arc<[String]>,
    /// The header is deferred to the first row or `finish`, so that a statement that fails early writes nothing.
    header_written: bool,
    row_count: u64,
    /// The batches that worker threads are formatting concurrently with the query, in output order.
    pending: VecDeque<mpsc::Receiver<io::Result<Vec<u8>>>>,
}

impl<W: Write> RowWriter<W> {
    pub fn new(format: TextFormat, output: W) -> Self {
        Self { format, output, columns: Arc::default(), header_written: false, row_count: 0, pending: VecDeque::new() }
    }

    /// Terminates and flushes the output, and returns the row count.
    pub fn finish(mut self) -> Result<u64> {
        self.write_batch(Vec::new())?;
        if self.format == TextFormat::Json && !self.columns.is_empty() {
            self.output.write_all(b"]\n")?;
        }
        self.output.flush()?;
        Ok(self.row_count)
    }

    fn write_batch(&mut self, columns: Vec<Vec<ColumnValue<'_>>>) -> io::Result<()> {
        let (format, names, is_first_batch) = (self.format, self.columns.clone(), self.row_count == 0);
        if names.is_empty() {
            return Ok(());
        }
        self.write_header()?;
        let row_count = columns.first().map_or(0, Vec::len);
        self.row_count += row_count as u64;
        let format_batch = move |columns: &[Vec<ColumnValue<'_>>]| {
            let rows = (0..row_count).map(|row| columns.iter().map(move |column| &column[row]));
            match format {
                TextFormat::Csv | TextFormat::Tsv => format_delimited_rows(format, rows),
                TextFormat::Json | TextFormat::Jsonl => format_json_rows(format, &names, is_first_batch, rows),
            }
        };
        // A rayon worker must not block on other workers: they could all be blocked here, and deadlock.
        if row_count < MIN_PARALLEL_ROWS || rayon::current_num_threads() == 1 || rayon::current_thread_index().is_some()
        {
            self.write_pending(0)?;
            return self.output.write_all(&format_batch(&columns)?);
        }
        let mut packed: Vec<_> = columns.into_iter().map(PackedColumn::from_cells).collect();
        let (sender, receiver) = mpsc::sync_channel(1);
        rayon::spawn_fifo(move || {
            drop(sender.send(format_batch(&packed.iter_mut().map(PackedColumn::take_cells).collect::<Vec<_>>())))
        });
        self.pending.push_back(receiver);
        self.write_pending(MAX_PENDING_BATCHES)
    }

    fn write_header(&mut self) -> io::Result<()> {
        match self.format {
            _ if std::mem::replace(&mut self.header_written, true) => Ok(()),
            TextFormat::Csv | TextFormat::Tsv => {
                let names: Vec<_> = self.columns.iter().map(|name| ColumnValue::Text(name)).collect();
                self.output.write_all(&format_delimited_rows(self.format, [&names].into_iter())?)
            }
            TextFormat::Json => self.output.write_all(b"["),
            TextFormat::Jsonl => Ok(()),
        }
    }

    /// Writes pending batches until at most `max_pending` remain.
    fn write_pending(&mut self, max_pending: usize) -> io::Result<()> {
        let mut receivers = self.pending.drain(..self.pending.len().saturating_sub(max_pending));
        receivers.try_for_each(|receiver| self.output.write_all(&receiver.recv().map_err(io::Error::other)??))
    }
}

fn format_delimited_rows<'a>(
    format: TextFormat,
    rows: impl Iterator<Item: IntoIterator<Item = &'a ColumnValue<'a>>>,
) -> io::Result<Vec<u8>> {
    let is_tsv = format == TextFormat::Tsv;
    let mut builder = csv::WriterBuilder::new();
    if is_tsv {
        builder.delimiter(b'\t').quote_style(csv::QuoteStyle::Never);
    }
    let (mut writer, mut digits) = (builder.from_writer(Vec::new()), Vec::new());
    for row in rows {
        for cell in row {
            digits.clear();
            if let ColumnValue::Value(value) = cell
                && write_number(value, &mut digits)?
            {
                writer.write_field(&digits)?;
                continue;
            }
            let text = format_field(cell)?;
            // Other quotes are not escaped in TSV, where most tools treat them as literal text.
            if is_tsv && (text.starts_with('"') || text.contains(['\t', '\n', '\r'])) {
                writer.write_field(format!("\"{}\"", text.replace('"', "\"\"")))?;
            } else {
                writer.write_field(&*text)?;
            }
        }
        writer.write_record(None::<&[u8]>)?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}

fn format_json_rows<'a>(
    format: TextFormat,
    columns: &[String],
    is_first_batch: bool,
    rows: impl Iterator<Item: Iterator<Item = &'a ColumnValue<'a>>>,
) -> io::Result<Vec<u8>> {
    let (is_array, mut buffer) = (format == TextFormat::Json, Vec::new());
    for (row_index, row) in rows.enumerate() {
        if is_array && (row_index > 0 || !is_first_batch) {
            buffer.extend(b",\n");
        }
        serde_json::Serializer::new(&mut buffer).collect_map(columns.iter().zip(row))?;
        if !is_array {
            buffer.push(b'\n');
        }
    }
    Ok(buffer)
}

impl<W: Write> RowSink for RowWriter<W> {
    fn columns(&mut self, names: &Arc<[String]>) -> Result<()> {
        self.columns = names.clone();
        Ok(())
    }

    fn rows(&mut self, rows: Vec<Vec<Value>>) -> Result<bool> {
        let column = |column: usize| rows.iter().map(|row| ColumnValue::Value(row[column].clone())).collect();
        self.write_batch((0..self.columns.len()).map(column).collect())?;
        Ok(true)
    }

    fn by_column(&mut self) -> Option<&mut dyn ColumnSink> {
        Some(self)
    }
}

impl<W: Write> ColumnSink for RowWriter<W> {
    fn append(&mut self, columns: Vec<Vec<ColumnValue<'_>>>) -> Result<()> {
        Ok(self.write_batch(columns)?)
    }
}

fn format_field<'a>(cell: &'a ColumnValue<'_>) -> io::Result<Cow<'a, str>> {
    Ok(match cell {
        _ if let Some(text) = cell.as_str().filter(|text| is_spreadsheet_formula(text)) => format!("'{text}").into(),
        ColumnValue::Text(text) => (*text).into(),
        ColumnValue::Value(Value::Null) => "".into(),
        ColumnValue::Value(other) => to_plain_text(other)?,
    })
}

/// Fast path of [`to_plain_text`] for numbers. Returns false for other values, and where the JSON format differs.
#[inline]
pub(super) fn write_number(value: &Value, output: &mut impl Write) -> io::Result<bool> {
    match value {
        Value::Int(int) => serde_json::to_writer(output, int)?,
        Value::Float(float) if (1e-4..1e15).contains(&float.abs()) => serde_json::to_writer(output, float)?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// Formats `value` as text: strings unquoted, and nested values as JSON.
#[inline]
pub(crate) fn to_plain_text(value: &Value) -> io::Result<Cow<'_, str>> {
    Ok(match value {
        Value::String(text) => (&**text).into(),
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => value.to_string().into(),
        Value::Temporal(temporal) => temporal.to_string().into(),
        _ => serde_json::to_string(value)?.into(),
    })
}
