//! Expressions after binding: variables are slots, names are symbols, and functions are resolved.

use std::sync::Arc;

use crate::datum::Datum;
use crate::functions::Function;
use crate::syntax::ast::{BinaryOperator, BooleanOperator, EdgeDirection, Quantifier, UnaryOperator};

/// The column id of a variable. Each variable of a statement has its own, numbered in binding order.
pub(crate) type Slot = usize;

/// An index into a statement's table of labels, types and keys. Its catalog id is resolved for each execution.
pub(crate) type Symbol = usize;

/// A label predicate in conjunctive normal form: a node must have one label of each inner list.
pub(crate) type Labels = Vec<Vec<Symbol>>;

#[derive(Clone)]
pub(crate) enum Expr {
    Constant(Datum),
    Parameter(usize),
    Variable(Slot),
    List(Vec<Expr>),
    Map(Vec<(Arc<str>, Expr)>),
    /// Null if `base` is null; otherwise the map `entries`, merged over the properties of `base` if `all_properties`.
    MapProjection {
        base: Box<Expr>,
        all_properties: bool,
        entries: Box<Expr>,
    },
    Property(Box<Expr>, Symbol),
    Index(Box<Expr>, Box<Expr>),
    Slice(Box<[Expr; 3]>),
    HasLabels(Box<Expr>, Labels),
    Unary(UnaryOperator, Box<Expr>),
    Binary(BinaryOperator, Box<Expr>, Box<Expr>),
    /// `=~` with a constant pattern.
    Matches(Box<Expr>, Arc<surmise_common::CompiledPattern>),
    Logic(BooleanOperator, Vec<Expr>),
    Coalesce(Vec<Expr>),
    Function(&'static Function, Vec<Expr>),
    Case {
        subject: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        else_branch: Box<Expr>,
    },
    Comprehension {
        item: Slot,
        list: Box<Expr>,
        filter: Box<Expr>,
        map: Box<Expr>,
    },
    Quantifier {
        quantifier: Quantifier,
        item: Slot,
        list: Box<Expr>,
        predicate: Box<Expr>,
    },
    /// The item is in the slot after the accumulator.
    Reduce {
        accumulator: Slot,
        initial: Box<Expr>,
        list: Box<Expr>,
        step: Box<Expr>,
    },
    /// The first node, then each edge or list of edges.
    Path(Vec<Slot>),
    Subquery {
        /// The index in `BindingTables::subqueries`.
        index: usize,
        /// The outer slots that it reads.
        imports: Vec<Slot>,
        volatile: bool,
    },
    Degree(Box<Degree>),
}

/// A subquery of one edge from a bound node, which needs no pipeline.
#[derive(Clone)]
pub(crate) struct Degree {
    pub from: Slot,
    pub edge_filter: EdgeFilter,
    pub to: Option<Slot>,
    /// The labels required of the neighbor.
    pub labels: Labels,
    /// True for `COUNT`, false for `EXISTS`.
    pub returns_count: bool,
}

impl Expr {
    pub const NULL: Self = Self::Constant(Datum::Null);

    pub fn new_equality(left: Self, right: Self) -> Self {
        Self::Binary(BinaryOperator::Equal, Box::new(left), Box::new(right))
    }

    pub fn from_conjuncts(mut conditions: Vec<Self>) -> Option<Self> {
        if conditions.len() > 1 { Some(Self::Logic(BooleanOperator::And, conditions)) } else { conditions.pop() }
    }

    /// Appends the conjuncts of this expression to `conditions`.
    pub fn split_conjuncts_into(self, conditions: &mut Vec<Self>) {
        match self {
            Self::Logic(BooleanOperator::And, parts) => {
                parts.into_iter().for_each(|part| part.split_conjuncts_into(conditions))
            }
            _ => conditions.push(self),
        }
    }

    /// For a subquery or its negation, returns the subquery's index and the result that makes this expression true.
    pub fn as_subquery_predicate(&self) -> Option<(usize, bool)> {
        match self {
            Self::Subquery { index, .. } => Some((*index, true)),
            Self::Unary(UnaryOperator::Not, inner) if let Self::Subquery { index, .. } = **inner => {
                Some((index, false))
            }
            _ => None,
        }
    }

    /// Visits this expression and all its subexpressions, except the bodies of subqueries.
    pub fn visit_preorder(&self, visitor: &mut dyn FnMut(&Self)) {
        use Expr::*;
        visitor(self);
        let mut visit_child = |inner: &Self| inner.visit_preorder(visitor);
        match self {
            Constant(_) | Parameter(_) | Variable(_) | Path(_) | Subquery { .. } | Degree(_) => {}
            List(items) | Logic(_, items) | Coalesce(items) | Function(_, items) => items.iter().for_each(visit_child),
            Map(entries) => entries.iter().map(|(_, value)| value).for_each(visit_child),
            Property(inner, _) | HasLabels(inner, _) | Unary(_, inner) | Matches(inner, _) => visit_child(inner),
            Index(a, b)
            | Binary(_, a, b)
            | MapProjection { base: a, entries: b, .. }
            | Quantifier { list: a, predicate: b, .. } => [&**a, b].into_iter().for_each(visit_child),
            Slice(parts) => parts.iter().for_each(visit_child),
            Comprehension { list: a, filter: b, map: c, .. } | Reduce { initial: a, list: b, step: c, .. } => {
                [&**a, b, c].into_iter().for_each(visit_child);
            }
            Case { subject, branches, else_branch } => {
                let branches = branches.iter().flat_map(|(test, value)| [test, value]);
                subject.as_deref().into_iter().chain(branches).chain([&**else_branch]).for_each(visit_child);
            }
        }
    }

    /// Returns the slots that it reads from the input row, possibly with duplicates.
    pub fn collect_read_slots(&self) -> Vec<Slot> {
        let (mut slots, mut locals) = (Vec::new(), Vec::new());
        self.visit_preorder(&mut |expr| match expr {
            Self::Variable(slot) => slots.push(*slot),
            Self::Path(read_slots) | Self::Subquery { imports: read_slots, .. } => slots.extend(read_slots),
            Self::Degree(degree) => slots.extend(degree.to.into_iter().chain([degree.from])),
            Self::Comprehension { item, .. } | Self::Quantifier { item, .. } => locals.push(*item),
            Self::Reduce { accumulator, .. } => locals.extend([*accumulator, accumulator + 1]),
            _ => {}
        });
        slots.retain(|slot| !locals.contains(slot));
        slots
    }

    /// Whether two evaluations on one row may differ.
    pub fn is_volatile(&self) -> bool {
        let mut volatile = false;
        self.visit_preorder(&mut |expr| {
            volatile |= matches!(expr, Self::Function(function, _) if function.is_volatile())
                || matches!(expr, Self::Subquery { volatile: true, .. });
        });
        volatile
    }
}

/// Selects a node's edges by type and direction. Empty `types` matches every type.
#[derive(Clone)]
pub(crate) struct EdgeFilter {
    pub types: Vec<Symbol>,
    pub direction: EdgeDirection,
}

impl EdgeFilter {
    pub fn reversed(&self) -> Self {
        Self { types: self.types.clone(), direction: self.direction.reversed() }
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        self.types.is_empty() || other.types.is_empty() || self.types.iter().any(|name| other.types.contains(name))
    }
}
