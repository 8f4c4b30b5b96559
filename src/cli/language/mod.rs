//! Tokenization and completion of partial statements, for the shell and the explorer.

mod builtins;
mod catalog;
mod complete;
mod tokens;

pub(super) use catalog::{SchemaRow, query_schema};
pub(super) use complete::{Completion, complete_statement};
pub(super) use tokens::{TokenKind, tokenize};
