//! The state of the planner, and the requirements that it propagates from operator to operator.

use std::collections::BTreeSet;

use surmise_storage::Graph;

use crate::logical::expr::Slot;
use crate::logical::tables::BindingTables;

pub(super) type LiveSlots = BTreeSet<Slot>;

/// How downstream operators consume duplicate rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DuplicateMode {
    Enumerated,
    /// One row with a multiplicity is sufficient.
    Counted,
    Ignored,
}

#[derive(Clone, Copy)]
pub(super) struct RequiredProperties {
    pub duplicates: DuplicateMode,
    /// A downstream operator may stop after the first rows, so rows should not be buffered.
    pub streaming: bool,
}

pub(super) const STREAM_ALL_ROWS: RequiredProperties =
    RequiredProperties { duplicates: DuplicateMode::Enumerated, streaming: true };

/// The source of a pipeline's input rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum InputMode {
    /// The pipeline runs once, at the start of the statement.
    Start,
    Row,
    Batches,
}

pub(super) struct Planner<'a> {
    pub graph: &'a Graph,
    pub tables: &'a BindingTables,
    pub operator_count: usize,
    /// The estimated number of rows that evaluate each subquery, or 0 if unknown.
    pub estimated_evaluations: Vec<f64>,
}
