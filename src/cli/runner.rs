//! Runs statements for the command line, and writes their results.

use std::io::{self, BufRead, IsTerminal, Write};
use std::sync::Arc;

use surmise_query::{ScriptStatement, split_script};

use super::interrupt;
use super::progress::ProgressReporter;
use super::table::TableWriter;
use super::terminal::{EscapingWriter, StdoutWriter, print_status};
use crate::export::{RowWriter, TextFormat};
use crate::{Connection, Counters, Database, Error, Parameters, Result, RowSink, Value};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum OutputFormat {
    Table,
    Tsv,
    Csv,
    Json,
    Jsonl,
}

pub(super) struct StatementRunner {
    pub format: OutputFormat,
    /// The maximum number of rows that the table format displays.
    pub max_displayed_rows: u64,
    database: Database,
    connection: Connection,
    parameters: Parameters,
    output: StdoutWriter,
}

impl StatementRunner {
    pub fn new(database: &Database, format: OutputFormat, parameters: Vec<(String, Value)>) -> Self {
        let mut connection = database.connect();
        connection.set_observer(Arc::new(ProgressReporter::default()));
        interrupt::install_handler(connection.cancel_flag());
        let parameters = parameters.into_iter().collect();
        Self {
            format,
            max_displayed_rows: u64::MAX,
            database: database.clone(),
            connection,
            parameters,
            output: StdoutWriter::new(),
        }
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    pub fn connection_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }

    /// Prints `rows`, which are not a statement's result, as a table.
    pub fn print_table(&mut self, columns: &[&str], rows: Vec<Vec<Value>>) -> Result<()> {
        let mut writer = TableWriter::new(&mut self.output, u64::MAX);
        writer.columns(&columns.iter().map(ToString::to_string).collect())?;
        writer.rows(rows)?;
        writer.finish().map(drop)
    }

    /// Runs each statement as soon as its `;` has been read, so that `script` can be a long-lived pipe.
    pub fn run_script(&mut self, mut script: impl BufRead, name: Option<&str>) -> Result<()> {
        let name = name.map(|name| format!("{name}, ")).unwrap_or_default();
        // `pending` begins at the start of a line. Text that has already run is replaced by spaces.
        let (mut pending, mut first_line) = (String::new(), 1);
        loop {
            let start = pending.len();
            let at_eof = 0
                == script.read_line(&mut pending).map_err(|error| {
                    Error::from(error).at(format_args!("{name}line {}", first_line + count_newlines(&pending)))
                })?;
            if !at_eof && !pending[start..].contains(';') {
                continue;
            }
            let mut consumed_bytes = 0;
            for statement in split_script(&pending).into_iter().filter(|statement| statement.terminated || at_eof) {
                if let Err(error) = self.run_script_statement(statement.text) {
                    return Err(self.locate_error(error, &name, first_line, &pending, statement));
                }
                if interrupt::was_interrupted() {
                    return Err(Error::new(crate::ErrorKind::Cancelled, "the script was cancelled"));
                }
                consumed_bytes = statement.offset + statement.text.len();
            }
            if at_eof {
                return Ok(());
            }
            first_line += count_newlines(&pending[..consumed_bytes]);
            pending.replace_range(..consumed_bytes, &pad_to_column(&pending[..consumed_bytes]));
        }
    }

    /// Converts the location in `error` from statement-relative to script-relative.
    fn locate_error(
        &self,
        error: Error,
        name: &str,
        first_line: usize,
        pending: &str,
        statement: ScriptStatement,
    ) -> Error {
        let before = &pending[..statement.offset];
        let line = first_line + count_newlines(before);
        let padded_statement = format!("{}{}{}", "\n".repeat(line - 1), pad_to_column(before), statement.text);
        match self.database.prepare(&padded_statement) {
            Err(error) if name.is_empty() => error,
            Err(error) => error.at(name.trim_end_matches(", ")),
            Ok(_) if name.is_empty() && line == 1 => error,
            Ok(_) => error.at(format_args!("{name}in the statement on line {line}")),
        }
    }

    /// Runs one statement of a script, and prints a summary of its changes, if any.
    pub fn run_script_statement(&mut self, text: &str) -> Result<()> {
        let (_, counters) = self.run_statement(text)?;
        if counters != Counters::default() {
            print_status(&format_summary(0, counters));
        }
        Ok(())
    }

    /// Runs one statement, and returns its row count and change counters.
    pub fn run_statement(&mut self, text: &str) -> Result<(u64, Counters)> {
        match interrupt::run_interruptible(|| self.write_result(text)) {
            // Broken pipe, as with `| head`. Later statements still run, since they may write.
            Err(_) if std::mem::take(&mut self.output.is_closed) => Ok(Default::default()),
            result => result,
        }
    }

    fn write_result(&mut self, text: &str) -> Result<(u64, Counters)> {
        let statement = self.database.prepare(text)?;
        let format = match self.format {
            OutputFormat::Tsv => TextFormat::Tsv,
            OutputFormat::Csv => TextFormat::Csv,
            OutputFormat::Json => TextFormat::Json,
            OutputFormat::Jsonl => TextFormat::Jsonl,
            OutputFormat::Table => {
                // `TableWriter` escapes control characters itself, and its ANSI color codes must not be escaped.
                let mut writer = TableWriter::new(&mut self.output, self.max_displayed_rows);
                let counters = self.connection.stream(&statement, &self.parameters, &mut writer)?;
                return Ok((writer.finish()?, counters));
            }
        };
        let output: Box<dyn Write + Send + '_> = if io::stdout().is_terminal() {
            Box::new(EscapingWriter::new(&mut self.output))
        } else {
            Box::new(&mut self.output)
        };
        let mut writer = RowWriter::new(format, output);
        let counters = self.connection.stream(&statement, &self.parameters, &mut writer)?;
        Ok((writer.finish()?, counters))
    }
}

fn count_newlines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

/// Returns one space per character in the last line of `text`.
fn pad_to_column(text: &str) -> String {
    " ".repeat(text.chars().rev().take_while(|&c| c != '\n').count())
}

/// Formats a statement's row count and change counters, such as `2 rows, 1 node created`.
pub(super) fn format_summary(rows: u64, counters: Counters) -> String {
    let counts = [
        (rows, "row", ""),
        (counters.nodes_created, "node", " created"),
        (counters.nodes_deleted, "node", " deleted"),
        (counters.edges_created, "edge", " created"),
        (counters.edges_deleted, "edge", " deleted"),
        (counters.properties_set, "value", " set"),
        (counters.labels_added, "label", " added"),
        (counters.labels_removed, "label", " removed"),
    ];
    let format_count = |(count, noun, verb)| format!("{count} {noun}{}{verb}", if count == 1 { "" } else { "s" });
    let phrases: Vec<_> = counts.into_iter().filter(|count| count.0 > 0).map(format_count).collect();
    if phrases.is_empty() { "done".to_owned() } else { phrases.join(", ") }
}
