//! Runs the scripts in this directory, each on an empty graph. A line that starts with `>` is a statement. The lines
//! after it are its expected notices and rows in order, or `!` and its error code. `#` starts a comment.

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use surmise_common::{CancelFlag, ExecutionContext, MemoryBudget, Observer, Result};
use surmise_storage::Store;

use crate::interface::{Host, RowSink};
use crate::value::Value;
use crate::{CsvRecord, CsvRequest, CsvVisitor, Parameters, QueryEngine};

const MEMORY_BUDGET: usize = 32 << 20;

#[derive(Default)]
struct Transcript(Mutex<Vec<String>>);

impl Observer for Transcript {
    fn notice(&self, message: &str) {
        self.0.lock().push(format!("notice: {message}"));
    }
}

impl RowSink for &Transcript {
    fn columns(&mut self, _names: &Arc<[String]>) -> Result<()> {
        Ok(())
    }

    fn rows(&mut self, rows: Vec<Vec<Value>>) -> Result<bool> {
        self.0.lock().extend(rows.iter().map(|row| row.iter().join(" | ")));
        Ok(true)
    }
}

/// Interprets `path` as the file's content, with `/` as the line separator.
struct InlineFiles;

impl Host for InlineFiles {
    fn read_csv(&self, request: &CsvRequest, _: &ExecutionContext, visit: &mut CsvVisitor) -> Result<()> {
        for (line_number, line) in (1..).zip(request.path.split('/')) {
            let fields = line.split(char::from(request.separator.unwrap_or(b',')));
            let fields = &fields.map(|field| Some(field).filter(|field| !field.is_empty())).collect_vec();
            let is_header = line_number == 1 && request.column_names.is_some();
            if !visit(&CsvRecord { fields, path: request.path, line_number, is_header })? {
                break;
            }
        }
        Ok(())
    }
}

fn run_script(script: &str) {
    let (engine, mut transaction) =
        (QueryEngine::new([]), Store::in_memory(false).begin_transaction(ExecutionContext::default()).unwrap());
    let mut mismatches = Vec::new();
    for case in script.split("\n> ").skip(1) {
        let mut lines = case.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let (statement, transcript) = (lines.next().unwrap(), Arc::new(Transcript::default()));
        let context = ExecutionContext::new(
            CancelFlag::default(),
            None,
            MemoryBudget::new(MEMORY_BUDGET),
            Some(transcript.clone()),
        );
        let result = transaction.run_statement(context.clone(), |transaction| {
            engine.prepare(statement)?.execute(
                transaction,
                &Parameters::new(),
                &context,
                &InlineFiles,
                &mut &*transcript,
            )
        });
        let mut actual = transcript.0.lock();
        actual.extend(
            result.err().map(|error| format!("! {}", error.code().map_or(format!("{:?}", error.kind()), Into::into))),
        );
        if !lines.eq(actual.iter()) {
            mismatches.push(format!("> {statement}\n{}", actual.iter().take(30).join("\n")));
        }
    }
    assert!(mismatches.is_empty(), "statements with unexpected output:\n{}", mismatches.join("\n"));
}

#[test]
fn expression_script_matches_expected_output() {
    run_script(include_str!("expressions.txt"));
}

#[test]
fn temporal_script_matches_expected_output() {
    run_script(include_str!("temporal.txt"));
}

#[test]
fn idiom_script_matches_expected_output() {
    run_script(include_str!("idioms.txt"));
}

#[test]
fn index_script_matches_expected_output() {
    run_script(include_str!("indexes.txt"));
}

#[test]
fn clause_script_matches_expected_output() {
    run_script(include_str!("clauses.txt"));
}

#[test]
fn path_script_matches_expected_output() {
    run_script(include_str!("paths.txt"));
}

#[test]
fn plan_and_limit_script_matches_expected_output() {
    run_script(include_str!("plans.txt"));
}
