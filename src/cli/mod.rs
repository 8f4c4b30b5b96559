//! The `surmise` command.

mod arguments;
mod cell_formatter;
mod demo;
mod explorer;
mod interrupt;
mod language;
mod mcp;
mod progress;
mod runner;
mod shell;
mod table;
mod terminal;

use std::ffi::OsString;
use std::io::ErrorKind::BrokenPipe;
use std::io::{IsTerminal, Write};

use clap::Parser;

use self::arguments::Arguments;
use self::explorer::Explorer;
use self::runner::StatementRunner;
use self::terminal::{print_error, print_stderr};
use crate::files::{Encoding, InputFile};
use crate::{Error, ErrorKind, Options, Result};

/// Runs the command line, and returns its exit code: 0 on success, 1 on an error, or 2 on a usage error.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    // A library panic on a corrupt file is caught and reported as an error, so suppress the panic message.
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !surmise_common::is_catching_panics() {
            default_hook(panic);
        }
    }));
    match run_cli(arguments) {
        Ok(()) => 0,
        Err(error) => {
            print_error(&error);
            1
        }
    }
}

fn run_cli(arguments: Arguments) -> Result<()> {
    if let Some(text) = arguments.generate_documentation()? {
        let result = std::io::stdout().write_all(&text);
        return result.or_else(|error| if error.kind() == BrokenPipe { Ok(()) } else { Err(error.into()) });
    }
    if let Some(threads) = arguments.threads {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.get()).build_global();
        pool.map_err(|error| Error::new(ErrorKind::Limit, format!("cannot start {threads} threads: {error}")))?;
    }
    if let Some(path) = arguments.path.as_ref().filter(|path| arguments.demo && path.exists()) {
        return Err(Error::query(format!(
            "{} exists, and the demo would add synthetic data to it. Specify a new file",
            path.display()
        )));
    }
    // Open the scripts first, so that a wrong script path does not create a database.
    let default_context = surmise_common::ExecutionContext::default();
    let files = arguments
        .file
        .iter()
        .map(|path| Ok((path, InputFile::from_path(path).open_text(Encoding::default(), &default_context)?)));
    let files = files.collect::<Result<Vec<_>>>()?;

    let is_restricted = arguments.mcp && !arguments.allow_writes;
    let mut options = Options::default().read_only(arguments.read_only || is_restricted).file_access(!is_restricted);
    options.engine = arguments.engine;
    options.memory = arguments.memory.map(|size| size.as_u64() as usize);
    let database = match &arguments.path {
        Some(path) => options.open(path)?,
        None => options.in_memory(),
    };
    if arguments.mcp {
        return mcp::serve_stdio(database, arguments.allow_writes, arguments.timeout);
    }
    let mut runner = StatementRunner::new(&database, arguments.format, arguments.parameters);

    if arguments.demo {
        demo::run_demo(&mut runner)?;
    }
    for text in &arguments.command {
        runner.run_script(text.as_bytes(), None)?;
    }
    for (path, text) in files {
        runner.run_script(text, Some(&path.display().to_string()))?;
    }
    let explorer = arguments.ui.then(|| Explorer::start(&database, arguments.port.unwrap_or(0))).transpose()?;
    explorer.iter().for_each(Explorer::print_url);
    let reads_input = arguments.command.is_empty() && arguments.file.is_empty();
    if reads_input && std::io::stdin().is_terminal() {
        shell::run_shell(&mut runner, explorer)?;
        close_runner(runner);
        return Ok(());
    }
    if reads_input && !arguments.demo {
        runner.run_script(crate::files::decode_text(std::io::stdin(), Encoding::default()), None)?;
    }
    close_runner(runner);
    if explorer.is_some() {
        interrupt::wait_for_interrupt();
    }
    Ok(())
}

fn close_runner(mut runner: StatementRunner) {
    if runner.connection_mut().in_transaction() {
        print_stderr("note: the transaction was never committed, so it is rolled back");
    }
}
