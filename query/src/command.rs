//! The input and output types of commands, which are the statements other than queries.

use surmise_common::{ExecutionContext, Result};
use surmise_storage::StoreTransaction;

use crate::datum::Datum;
use crate::interface::Host;

type CommandBody = dyn Fn(CommandContext<'_>) -> Result<ResultTable> + Send + Sync;

/// A parsed command of an extension, which can be executed any number of times.
pub struct ExtensionCommand {
    pub(crate) is_write: bool,
    pub(crate) body: Box<CommandBody>,
}

impl ExtensionCommand {
    /// Creates a command that does not modify the database.
    pub fn read_only(body: impl Fn(CommandContext<'_>) -> Result<ResultTable> + Send + Sync + 'static) -> Self {
        Self { is_write: false, body: Box::new(body) }
    }

    /// Creates a command that may modify the database.
    pub fn read_write(body: impl Fn(CommandContext<'_>) -> Result<ResultTable> + Send + Sync + 'static) -> Self {
        Self { is_write: true, body: Box::new(body) }
    }
}

/// The context of one command execution. [`StoreTransaction::graph_for_write`] has not been called yet.
pub struct CommandContext<'a> {
    pub transaction: &'a mut StoreTransaction,
    pub context: &'a ExecutionContext,
    pub host: &'a dyn Host,
    /// The evaluated argument expressions, in the order that the command's documentation lists them.
    pub arguments: Vec<Datum>,
    pub options: serde_json::Map<String, serde_json::Value>,
}

impl CommandContext<'_> {
    /// Returns the path argument after `ON`, if any.
    pub fn parse_path(&self) -> Result<Option<String>> {
        parse_path_argument(&self.arguments)
    }
}

pub fn parse_path_argument(arguments: &[Datum]) -> Result<Option<String>> {
    let to_path_string =
        |path: &Datum| path.as_str().map(str::to_owned).ok_or_else(|| path.make_type_error("a path", "a string"));
    arguments.first().map(to_path_string).transpose()
}

/// A command's result. The default has no columns.
#[derive(Default)]
pub struct ResultTable {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Datum>>,
}

impl ResultTable {
    /// Builds a table from rows of `(column name, value)` pairs. All rows must have the same columns.
    pub fn from_named_rows<Name: Into<String> + Clone>(rows: Vec<Vec<(Name, Datum)>>) -> Self {
        let columns = rows.first().into_iter().flatten().map(|cell| cell.0.clone().into()).collect();
        Self { columns, rows: rows.into_iter().map(|row| row.into_iter().map(|cell| cell.1).collect()).collect() }
    }

    pub fn from_single_row<'a>(cells: impl IntoIterator<Item = (&'a str, Datum)>) -> Self {
        Self::from_named_rows(vec![cells.into_iter().collect()])
    }
}
