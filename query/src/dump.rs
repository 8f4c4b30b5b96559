//! The contents of a dump: statements, and sections of JSON records. The caller does the file I/O.

use std::io::{self, BufRead, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use surmise_common::{Error, ErrorKind, ExecutionContext, Result};
use surmise_storage::Graph;

/// One record type of a dump, with the functions that write and read all its records.
pub struct DumpSection {
    /// The name of the record type.
    pub name: &'static str,
    /// Writes a graph's records.
    pub write: fn(&Graph, &ExecutionContext, &mut DumpWriter) -> Result<()>,
    /// Adds the records to a graph that has none of this type.
    pub read: fn(&mut Graph, &ExecutionContext, &mut DumpReader) -> Result<()>,
}

/// Writes one JSON record per line.
pub struct DumpWriter<'a> {
    /// The destination of the records.
    pub output: &'a mut dyn Write,
    /// Checked for cancellation before each record.
    pub context: &'a ExecutionContext,
    /// The number of records written.
    pub record_count: u64,
}

impl DumpWriter<'_> {
    /// Writes one record.
    pub fn write_record(&mut self, record: &impl Serialize) -> Result<()> {
        self.context.check_cancelled()?;
        self.record_count += 1;
        let mut line = serde_json::to_vec(record).map_err(io::Error::from)?;
        line.push(b'\n');
        Ok(self.output.write_all(&line)?)
    }
}

/// Reads the output of a [`DumpWriter`].
pub struct DumpReader<'a> {
    /// The source of the records.
    pub input: &'a mut dyn BufRead,
    /// The number of records read.
    pub record_count: u64,
}

impl DumpReader<'_> {
    /// Calls `handle_record` on each record. Errors are prefixed with the line number.
    pub fn for_each_record<T: DeserializeOwned>(
        &mut self,
        mut handle_record: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        for (line_number, line) in (1_u64..).zip(self.input.split(b'\n')) {
            let line = line?;
            if !line.trim_ascii().is_empty() {
                self.record_count += 1;
                let record = serde_json::from_slice(&line).map_err(convert_json_error);
                record.and_then(&mut handle_record).map_err(|error| error.at(format_args!("line {line_number}")))?;
            }
        }
        Ok(())
    }
}

/// Converts the parse error of one JSON line, removing the parser's own line number.
pub fn convert_json_error(error: serde_json::Error) -> Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    Error::new(ErrorKind::Data, format!("{cause}, at character {}", error.column()))
}
