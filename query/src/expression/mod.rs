//! Evaluates bound expressions: `interpreter` for one row, and `vector` for a whole batch where possible.

mod entities;
pub(crate) mod gather;
mod interpreter;
pub(crate) mod operand_slot;
mod operators;
pub(crate) mod vector;
mod vectorize;
