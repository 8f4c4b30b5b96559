//! Scalar functions: how one is declared and called. `builtin` lists them.

pub(crate) mod builtin;
pub(crate) mod labels;
mod lists;
mod matching;
pub(crate) mod temporal;
pub(crate) mod text;

use surmise_common::{Error, ExecutionContext, Result};
use surmise_storage::NodeId;

use crate::datum::{Datum, Map, Type};

/// The endpoints and type name of a stored or proposed edge.
pub(crate) struct EdgeParts<'a> {
    pub source: NodeId,
    pub edge_type: &'a str,
    pub target: NodeId,
}

/// The access that a function has to the running statement.
pub(crate) trait FunctionContext {
    fn execution_context(&self) -> &ExecutionContext;
    /// Returns the time in epoch nanoseconds, which is the same throughout the statement.
    fn get_statement_time(&self) -> i128;
    /// Returns the entries of a map, or the properties of a node or an edge. `operation` is named in a type error.
    fn get_entries(&self, source: &Datum, operation: &str) -> Result<Map>;
    /// Fails if `entity` is a node or an edge that has been deleted.
    fn require_existing(&self, entity: &Datum) -> Result<()>;
    fn get_label_names(&self, node: NodeId) -> Result<Vec<&str>>;
    /// Returns `None` if `edge` is not a stored or proposed edge.
    fn get_edge_parts<'b>(&'b self, edge: &'b Datum) -> Result<Option<EdgeParts<'b>>>;
}

pub(crate) struct Function {
    pub name: &'static str,
    pub arity: std::ops::RangeInclusive<usize>,
    /// The accepted types of the first argument, checked if its type is known at bind time. Empty accepts any type.
    pub first_types: &'static [Type],
    pub result: Type,
    pub(crate) body: Body,
}

/// A function's implementation. A null argument yields null without calling it. `Float` and `Part` are vectorized.
#[derive(Clone, Copy)]
pub(crate) enum Body {
    General(fn(Arguments<'_>) -> Result<Datum>),
    Float(fn(f64) -> f64),
    /// Returns a substring of the first argument. The other arguments are non-negative integers.
    Part(for<'a> fn(&'a str, &[usize]) -> &'a str),
}

#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a> {
    pub cx: &'a dyn FunctionContext,
    pub values: &'a [Datum],
    name: &'static str,
}

impl<'a> Arguments<'a> {
    pub fn type_error(&self, position: usize, expected: &str) -> Error {
        self.values[position]
            .make_type_error(&format!("{}()", self.name), expected)
            .with_code("TypeError.InvalidArgumentValue")
    }

    pub fn get_string(&self, position: usize) -> Result<&'a str> {
        self.values[position].as_str().ok_or_else(|| self.type_error(position, "a string"))
    }

    fn get_number(&self, position: usize) -> Result<f64> {
        self.values[position].as_number().ok_or_else(|| self.type_error(position, "a number"))
    }

    /// Returns the argument at `position` as a non-negative integer.
    fn get_count(&self, position: usize) -> Result<usize> {
        let Datum::Int(count) = self.values[position] else { return Err(self.type_error(position, "an integer")) };
        let message = |_| format!("{}() cannot take the negative number {count}", self.name);
        count
            .try_into()
            .map_err(|error| Error::query(message(error)).with_code("ArgumentError.NegativeIntegerArgument"))
    }

    fn get_list(&self) -> Result<&'a [Datum]> {
        self.get_list_at(0)
    }

    fn get_path(&self) -> Result<&'a [u32]> {
        if let Datum::Path(ids) = &self.values[0] { Ok(ids) } else { Err(self.type_error(0, "a path")) }
    }

    fn get_edge(&self) -> Result<EdgeParts<'a>> {
        self.cx.get_edge_parts(&self.values[0])?.ok_or_else(|| self.type_error(0, "an edge"))
    }

    /// Applies `convert` to each item of the list argument. Items that cannot be converted become null.
    fn convert_list(self, convert: fn(&Datum) -> Option<Datum>) -> Result<Datum> {
        Ok(self.get_list()?.iter().map(convert).collect())
    }

    fn convert_value(self, convert: fn(&Datum) -> Option<Datum>, expected: &str) -> Result<Datum> {
        convert(&self.values[0]).ok_or_else(|| self.type_error(0, expected))
    }
}
