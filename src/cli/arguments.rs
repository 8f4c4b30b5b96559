//! Command-line arguments.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{ArgGroup, CommandFactory, Parser, ValueHint};
use clap_complete::Shell;
use serde_json::Value as Json;

use super::runner::OutputFormat;
use crate::{EngineKind, Value};

/// An embedded graph database that also predicts missing edges and explains each prediction.
///
/// With no -c or -f, it opens the shell on a terminal, and otherwise runs standard input as a script.
/// The first error stops a script, with exit code 1.
#[derive(Parser)]
#[command(name = "surmise", version, group = ArgGroup::new("input"))]
pub(super) struct Arguments {
    /// The database, which is created if it does not exist. Without it, the database is in memory
    #[arg(value_hint = ValueHint::AnyPath)]
    pub path: Option<PathBuf>,

    /// Run these statements and exit. May be repeated
    #[arg(short = 'c', long, value_name = "TEXT", group = "input")]
    pub command: Vec<String>,

    /// Run the statements in this file and exit. May be repeated
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath, group = "input")]
    pub file: Vec<PathBuf>,

    /// Run the main workflow on a small synthetic dataset, then stay in the shell if on a terminal
    #[arg(long, conflicts_with = "read_only")]
    pub demo: bool,

    /// Serve the explorer to a browser on this machine, until the shell ends or Ctrl-C is pressed
    #[arg(long)]
    pub ui: bool,

    /// The explorer's port [default: any free port]
    #[arg(long, value_name = "N", requires = "ui")]
    pub port: Option<u16>,

    /// Serve the Model Context Protocol on standard input and output, read-only and without file access
    #[arg(long, conflicts_with_all = ["input", "demo", "ui"])]
    pub mcp: bool,

    /// Let the MCP client modify the database, and read and write files
    #[arg(long, requires = "mcp", conflicts_with = "read_only")]
    pub allow_writes: bool,

    /// The time limit of each statement of the MCP client [default: 30]
    #[arg(long, value_name = "SECONDS", requires = "mcp")]
    pub timeout: Option<NonZeroU64>,

    /// The format of results on standard output
    #[arg(long, value_enum, default_value_t = OutputFormat::Table)]
    pub format: OutputFormat,

    /// Set the parameter $NAME. VALUE is parsed as JSON if valid, and is otherwise a string. May be repeated
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parse_parameter)]
    pub parameters: Vec<(String, Value)>,

    /// Reject every statement that would modify the database
    #[arg(long)]
    pub read_only: bool,

    /// The number of threads [default: one per core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,

    /// The memory limit for statements, such as 256MB [default: half of the machine's memory]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,

    /// The storage engine of a new database: redb or sled. Detected for an existing database [default: redb]
    #[arg(long)]
    pub engine: Option<EngineKind>,

    /// Print the completion script for a shell
    #[arg(long, value_name = "SHELL", exclusive = true)]
    completions: Option<Shell>,

    /// Print the man page
    #[arg(long, exclusive = true)]
    man: bool,
}

impl Arguments {
    /// Returns the completion script or the man page, if either was requested.
    pub fn generate_documentation(&self) -> std::io::Result<Option<Vec<u8>>> {
        let mut text = Vec::new();
        match self.completions {
            Some(shell) => clap_complete::generate(shell, &mut Self::command(), "surmise", &mut text),
            None if self.man => clap_mangen::Man::new(Self::command()).render(&mut text)?,
            None => return Ok(None),
        }
        Ok(Some(text))
    }
}

fn parse_parameter(argument: &str) -> Result<(String, Value), String> {
    let (name, text) = argument.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), serde_json::from_str::<Json>(text).map_or_else(|_| text.into(), Value::from)))
}
