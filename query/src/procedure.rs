//! How a procedure for `CALL` is declared and invoked.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use surmise_common::{Error, ExecutionContext, Result, parse_options};
use surmise_storage::Graph;

use crate::datum::{Datum, Type};
use crate::interface::Counters;

type ReadBody = dyn Fn(&mut Invocation<'_>) -> Result<()> + Send + Sync;
/// Returns one value for each output.
type WriteBody = fn(WriteInvocation<'_>) -> Result<Vec<Datum>>;

#[derive(Clone)]
pub enum ProcedureBody {
    Read(Arc<ReadBody>),
    Write(WriteBody),
}

/// An input or an output of a procedure.
#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub value_type: Type,
}

/// The executor checks the number and types of a procedure's arguments, any of which may be null.
#[derive(Clone)]
pub struct Procedure {
    pub name: String,
    pub inputs: Vec<Field>,
    /// The number of leading `inputs` that are required. An omitted optional input is null.
    pub required_input_count: usize,
    pub outputs: Vec<Field>,
    pub body: ProcedureBody,
}

impl Procedure {
    /// Declares a procedure that only reads.
    pub fn new(name: &str, body: impl Fn(&mut Invocation<'_>) -> Result<()> + Send + Sync + 'static) -> Self {
        Self::from_body(name, ProcedureBody::Read(Arc::new(body)))
    }

    /// Declares a procedure that writes, and yields exactly one row.
    pub fn new_writing(name: &str, body: WriteBody) -> Self {
        Self::from_body(name, ProcedureBody::Write(body))
    }

    fn from_body(name: &str, body: ProcedureBody) -> Self {
        Self { name: name.to_owned(), inputs: Vec::new(), required_input_count: 0, outputs: Vec::new(), body }
    }

    pub fn with_input(mut self, name: &str, input_type: Type) -> Self {
        self.required_input_count += 1;
        self.with_optional_input(name, input_type)
    }

    pub fn with_optional_input(mut self, name: &str, input_type: Type) -> Self {
        self.inputs.push(Field { name: name.to_owned(), value_type: input_type });
        self
    }

    pub fn with_outputs(mut self, outputs: &[(&str, Type)]) -> Self {
        self.outputs = outputs.iter().map(|&(name, value_type)| Field { name: name.to_owned(), value_type }).collect();
        self
    }
}

/// One call of a procedure, for one row.
pub struct Invocation<'a> {
    pub graph: &'a Graph,
    pub context: &'a ExecutionContext,
    /// One for each input.
    pub arguments: &'a [Datum],
    /// For each output, whether the query projects it. The others may be left null.
    pub projected: &'a [bool],
    /// Emits a row with one value for each output. Returns false when the procedure should stop.
    pub emit: &'a mut dyn FnMut(Vec<Datum>) -> Result<bool>,
}

/// One call of a procedure that writes.
pub struct WriteInvocation<'a> {
    pub graph: &'a mut Graph,
    pub context: &'a ExecutionContext,
    /// One for each input.
    pub arguments: &'a [Datum],
    pub counters: &'a mut Counters,
}

impl Invocation<'_> {
    /// Emits `rows` until they are exhausted or `emit` returns false.
    pub fn emit_all(&mut self, rows: impl IntoIterator<Item = Vec<Datum>>) -> Result<()> {
        for row in rows {
            if !(self.emit)(row)? {
                break;
            }
        }
        Ok(())
    }

    /// Returns the non-negative integer argument at `index`, or `default` if it is null. `name` is for the error.
    pub fn get_count_argument(&self, index: usize, name: &str, default: usize) -> Result<usize> {
        let Datum::Int(count) = self.arguments[index] else { return Ok(default) };
        usize::try_from(count).map_err(|_| Error::query(format!("`{name}` cannot be negative, but is {count}")))
    }

    /// Parses the argument at `index`, a map or null, into an options struct.
    pub fn parse_options_argument<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        let provided = Some(&self.arguments[index]).filter(|argument| !argument.is_null());
        parse_options(provided.map(Datum::to_options).transpose()?.unwrap_or_default())
    }
}
