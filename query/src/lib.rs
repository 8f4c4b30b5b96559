//! Surmise's query language: parse, bind, plan, execute. It knows no extension: see [`extension::Extension`].
//!
//! The names at the root are for applications. The public modules are for extensions.

mod bind;
pub mod command;
pub mod compiled_expression;
pub mod datum;
pub mod decisions;
pub mod dump;
mod engine;
mod execute;
mod expression;
pub mod extension;
mod functions;
pub mod indexes;
mod interface;
pub mod keywords;
mod logical;
pub mod lookup;
mod plan;
mod prepared;
pub mod procedure;
pub mod proposal;
mod refactor;
pub mod regex;
mod runtime;
mod schema;
#[cfg(test)]
mod scripts;
mod stack;
pub mod syntax;
mod value;

pub use datum::Type;
pub use engine::QueryEngine;
pub use interface::{
    ColumnSink, ColumnValue, Counters, CsvRecord, CsvRequest, CsvVisitor, Host, HostRequest, InferHeader, RowSink,
    RowVisitor,
};
pub use prepared::{Parameters, PreparedStatement, materialize_values};
pub use syntax::command::{EdgeSignature, HostCommand};
pub use syntax::script::{ScriptStatement, is_complete, split_script};
pub use value::{Edge, Entries, Node, Path, QuotedName, Value};
