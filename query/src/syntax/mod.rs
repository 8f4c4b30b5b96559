//! Parses text into a syntax tree, with no access to the graph and no name resolution.

pub mod ast;
mod clauses;
pub mod command;
mod expressions;
mod labels;
pub mod lexemes;
mod lexer;
mod parser;
mod patterns;
mod schema;
pub(crate) mod script;
pub mod span;
pub mod statements;
