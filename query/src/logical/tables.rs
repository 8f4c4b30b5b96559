//! The per-statement tables that bound operators and expressions refer to by index.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use surmise_storage::{Catalog, NameInterner};

use super::expr::Slot;
use super::operators::LogicalOperator;
use crate::syntax::ast::SubqueryKind;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Namespace {
    Label,
    Type,
    Key,
}

impl Namespace {
    pub fn get_interner(self, catalog: &Catalog) -> &NameInterner {
        match self {
            Self::Label => &catalog.labels,
            Self::Type => &catalog.types,
            Self::Key => &catalog.keys,
        }
    }
}

pub(crate) struct SymbolName {
    pub namespace: Namespace,
    pub name: Arc<str>,
    /// Whether the statement looks the symbol up in the graph, and whether it may create it.
    pub is_read: bool,
    pub is_written: bool,
}

/// The body of `EXISTS`, `COUNT`, `COLLECT` or a pattern in an expression.
pub(crate) struct Subquery<T> {
    pub kind: SubqueryKind,
    pub body: Vec<T>,
    /// The slot whose values `COLLECT` returns.
    pub result: Option<Slot>,
}

/// The tables that a statement's operators and expressions refer to by index.
#[derive(Default)]
pub(crate) struct BindingTables {
    pub symbols: Vec<SymbolName>,
    pub parameters: Vec<String>,
    /// Empty where a slot has no name.
    pub slot_names: Vec<String>,
    pub subqueries: Vec<Subquery<LogicalOperator>>,
    /// Maps the row slot of each `LOAD CSV WITH HEADERS` to the fields read by name, which occupy the following slots.
    pub csv_field_names: FxHashMap<Slot, Vec<String>>,
}

/// The variables that hold `linenumber()` and `file()` of a `LOAD CSV`, in the slots before that of its row.
pub(crate) const CSV_POSITION_VARIABLES: [&str; 2] = ["linenumber()", "file()"];
