//! The shell's dot commands.

use clap::ValueEnum;
use surmise_common::{ExecutionContext, expand_home, format_suggestion};

use super::{Shell, help, schema};
use crate::cli::explorer::Explorer;
use crate::cli::runner::OutputFormat;
use crate::cli::terminal::print_stderr;
use crate::files::{Encoding, InputFile};
use crate::{Error, Result};

pub(super) const COMMANDS: [(&str, &str); 7] = [
    (".help WORD", "Show an example of a statement. `.help all` shows all"),
    (".schema", "List the labels, types, indexes, models and extractors"),
    (".format NAME", "Write results as table, tsv, csv, json or jsonl"),
    (".rows N", "Show the first N rows of a table, or `all`"),
    (".read FILE", "Run the statements in a file"),
    (".ui", "Serve the explorer, and show its address"),
    (".quit", "Exit the shell"),
];

pub(super) fn list_command_names() -> impl Iterator<Item = &'static str> {
    COMMANDS.into_iter().filter_map(|(usage, _)| usage.split(' ').next())
}

pub(super) fn list_format_names() -> Vec<String> {
    let values = OutputFormat::value_variants().iter().filter_map(ValueEnum::to_possible_value);
    values.map(|value| value.get_name().to_owned()).collect()
}

/// Returns the command at the start of `input`, without its dot, and the remaining lines.
pub(super) fn split_command(input: &str) -> Option<(&str, &str)> {
    let (line, rest) = input.trim_start().split_once('\n').unwrap_or((input, ""));
    let line = line.trim().trim_end_matches(';');
    // These commands are also accepted without the dot, for new users.
    let command = line.strip_prefix('.').or(["help", "quit", "exit"].contains(&line).then_some(line))?;
    Some((command, rest))
}

pub(super) fn run_command(shell: &mut Shell, command: &str) -> Result<()> {
    let (name, argument) = command.split_once(' ').map_or((command, ""), |(name, rest)| (name, rest.trim()));
    let runner = &mut *shell.runner;
    match name {
        "quit" | "exit" => shell.should_exit = true,
        "help" => print_stderr(&help::format_help(argument)?),
        "schema" => {
            let rows = schema::query_schema_rows(runner.connection_mut())?;
            runner.print_table(&schema::COLUMNS, rows)?;
        }
        "format" => {
            let unknown_format_error =
                |_| Error::query(format!("write .format and one of {}", list_format_names().join(", ")));
            runner.format = OutputFormat::from_str(argument, true).map_err(unknown_format_error)?;
        }
        "rows" if argument == "all" => runner.max_displayed_rows = u64::MAX,
        "rows" => {
            runner.max_displayed_rows =
                argument.parse().map_err(|_| Error::query("write .rows and a number, or `all`"))?
        }
        "read" if argument.is_empty() => return Err(Error::query("write .read and a file's path")),
        "read" => {
            let path = argument.trim_matches(['\'', '"']);
            runner.run_script(
                InputFile::from_path(&expand_home(path))
                    .open_text(Encoding::default(), &ExecutionContext::default())?,
                Some(path),
            )?;
        }
        "ui" => match &shell.explorer {
            Some(explorer) => explorer.print_url(),
            None => shell.explorer.insert(Explorer::start(runner.database(), 0)?).print_url(),
        },
        _ => {
            let hint = format_suggestion(&format!(".{name}"), list_command_names());
            return Err(Error::query(format!("there is no command `.{name}`.{hint} .help lists them")));
        }
    }
    Ok(())
}
