//! A statement after binding: the representation that the binder produces and the planner and evaluator consume.

pub(crate) mod expr;
pub(crate) mod operators;
pub(crate) mod tables;
