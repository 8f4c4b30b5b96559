//! The interactive shell. A statement ends at its `;`, and an error aborts only the current input.

mod commands;
mod editor;
mod help;
mod schema;

use std::path::PathBuf;
use std::time::Instant;

use rustyline::error::ReadlineError;
use rustyline::{CompletionType, Config, Editor};
use surmise_query::split_script;

use self::editor::EditorHelper;
use super::explorer::Explorer;
use super::interrupt::{self, InterruptMode};
use super::runner::{StatementRunner, format_summary};
use super::terminal::{print_error, print_status, print_stderr};
use crate::{Error, ErrorKind, Result};

const DEFAULT_MAX_DISPLAYED_ROWS: u64 = 100;
const MAX_HISTORY_ENTRIES: usize = 10_000;

struct Shell<'a> {
    runner: &'a mut StatementRunner,
    explorer: Option<Explorer>,
    should_exit: bool,
}

pub(super) fn run_shell(runner: &mut StatementRunner, explorer: Option<Explorer>) -> Result<()> {
    let terminal_error = |error: ReadlineError| Error::new(ErrorKind::Io, format!("the terminal failed: {error}"));
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(MAX_HISTORY_ENTRIES);
    let mut editor = Editor::with_config(config.map_err(terminal_error)?.build()).map_err(terminal_error)?;
    editor.set_helper(Some(EditorHelper { database: runner.database().clone() }));
    // History is optional, so errors in loading or saving it are ignored.
    let history = prepare_history_path();
    let _ = history.as_ref().map(|path| editor.load_history(path));
    print_stderr(&format!("Surmise {}. Type .help for help.", env!("CARGO_PKG_VERSION")));
    interrupt::set_mode(InterruptMode::Shell);
    runner.max_displayed_rows = DEFAULT_MAX_DISPLAYED_ROWS;

    let mut shell = Shell { runner, explorer, should_exit: false };
    while !shell.should_exit {
        let prompt = if shell.runner.connection_mut().in_transaction() { "surmise*> " } else { "surmise> " };
        let input = match editor.readline(prompt) {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(terminal_error(error)),
        };
        if editor.add_history_entry(input.trim()).unwrap_or(false) {
            let _ = history.as_ref().map(|path| editor.append_history(path));
        }
        if let Err(error) = shell.run_input(&input) {
            print_error(&error);
        }
    }
    Ok(())
}

impl Shell<'_> {
    /// Runs `input`. Pasted input may contain dot commands followed by any number of statements.
    fn run_input(&mut self, mut input: &str) -> Result<()> {
        while let Some((command, rest)) = commands::split_command(input) {
            commands::run_command(self, command)?;
            input = if self.should_exit { "" } else { rest };
        }
        for statement in split_script(input) {
            let start_time = Instant::now();
            let (row_count, counters) = self.runner.run_statement(statement.text)?;
            print_status(&format!("{} in {:.1?}", format_summary(row_count, counters), start_time.elapsed()));
            if interrupt::was_interrupted() {
                break;
            }
        }
        Ok(())
    }
}

fn prepare_history_path() -> Option<PathBuf> {
    let directory = dirs::data_local_dir()?.join("surmise");
    std::fs::create_dir_all(&directory).ok()?;
    Some(directory.join("history"))
}
