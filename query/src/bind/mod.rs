//! Binds a syntax tree to logical operators: resolves scopes, checks static types, and reports semantic errors.
//! It does not read the graph, so its result stays valid after any write.

mod clauses;
mod expressions;
mod labels;
mod patterns;
mod projection;
mod repetitions;
mod subqueries;
mod writes;

use std::sync::Arc;

use crate::datum::Type;
use crate::logical::expr::{Expr, Slot, Symbol};
use crate::logical::operators::LogicalOperator;
use crate::logical::tables::{BindingTables, Namespace, SymbolName};
use crate::procedure::Procedure;
use crate::proposal::EdgeClause;
use crate::stack::{STACK_RED_ZONE_BYTES, STACK_SEGMENT_BYTES};
use crate::syntax::ast;
use crate::syntax::ast::Identifier;
use crate::syntax::span::Span;
use rustc_hash::FxHashMap;
use surmise_common::{Error, Result, format_suggestion};

/// Bounds the length of a pipeline, and the planning time.
const MAX_SLOTS: usize = 20_000;

/// The most CSV fields that get their own slots. Further fields are read from the row's map.
const MAX_CSV_FIELD_SLOTS: usize = 64;

pub(crate) struct BoundQuery {
    pub operators: Vec<LogicalOperator>,
    pub columns: Arc<[String]>,
    pub output_slots: Vec<Slot>,
}

/// The operators of a query or of one `UNION` branch, and the columns that it returns.
struct BoundBody {
    operators: Vec<LogicalOperator>,
    columns: Vec<Variable>,
}

#[derive(Clone)]
struct Variable {
    name: String,
    /// An `Expr::Variable`, except for a path or a group variable within the clause that declares it.
    value: Expr,
    static_type: Type,
    non_null: bool,
}

/// An expression whose value a projection has stored in `slot`.
#[derive(Clone)]
struct ProjectedExpr {
    expr: ast::Expr,
    slot: Slot,
    static_type: Type,
}

#[derive(Clone, Default)]
struct Scope {
    /// Later variables shadow earlier ones.
    variables: Vec<Variable>,
    /// The number of leading `variables` imported into a subquery, which stay in scope after its `WITH` clauses.
    outer_count: usize,
    /// Expressions that must be read from their slots, because their inputs are out of scope.
    projected: Vec<ProjectedExpr>,
    /// The variables that are not grouping keys, whose use alongside an aggregate is ambiguous.
    ungrouped: Vec<String>,
}

impl Scope {
    fn find_variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().rfind(|variable| variable.name == name)
    }

    fn to_outer_scope(&self) -> Self {
        Self {
            variables: self.variables[..self.outer_count].to_vec(),
            outer_count: self.outer_count,
            ..Self::default()
        }
    }
}

pub(crate) struct Binder<'a> {
    text: &'a str,
    procedures: &'a [Arc<Procedure>],
    edge_clauses: &'a [EdgeClause],
    scope: Scope,
    symbol_indices: FxHashMap<(Namespace, Arc<str>), Symbol>,
    pub tables: BindingTables,
}

impl<'a> Binder<'a> {
    pub fn new(text: &'a str, procedures: &'a [Arc<Procedure>], edge_clauses: &'a [EdgeClause]) -> Self {
        Self {
            text,
            procedures,
            edge_clauses,
            scope: Scope::default(),
            symbol_indices: Default::default(),
            tables: BindingTables::default(),
        }
    }

    pub fn bind_statement(&mut self, query: &ast::Query) -> Result<BoundQuery> {
        let BoundBody { operators, columns } = match &query.branches[..] {
            [clauses] if let [ast::Clause { kind: ast::ClauseKind::Call(call), .. }] = &clauses[..] => {
                self.bind_standalone_call(call)?
            }
            _ => self.bind_query(query, &|scope, _| scope.clone(), true)?,
        };
        let output_slots = columns.iter().map(get_slot).collect();
        Ok(BoundQuery { operators, output_slots, columns: columns.into_iter().map(|column| column.name).collect() })
    }

    /// Adds a variable to the scope, and returns its new slot.
    pub fn declare_variable(&mut self, name: &str, static_type: Type) -> Slot {
        let slot = self.allocate_slot(name);
        self.scope.projected.retain(|entry| !references_variable(&entry.expr, name));
        let variable = Variable { name: name.to_owned(), value: Expr::Variable(slot), static_type, non_null: false };
        self.scope.variables.push(variable);
        slot
    }

    /// Like [`Self::declare_variable`], but fails if `name` is already bound.
    fn declare_new_variable(&mut self, name: &Identifier, static_type: Type) -> Result<Slot> {
        self.require_unbound(name)?;
        Ok(self.declare_variable(&name.text, static_type))
    }

    fn require_unbound(&self, name: &Identifier) -> Result<()> {
        self.scope.find_variable(&name.text).map_or(Ok(()), |_| Err(self.make_already_bound_error(name)))
    }

    fn make_already_bound_error(&self, name: &Identifier) -> Error {
        let message = format!("the variable `{}` is already bound. Choose another name", name.text);
        self.make_error(name.span, "SyntaxError.VariableAlreadyBound", message)
    }

    fn allocate_slot(&mut self, name: &str) -> Slot {
        self.tables.slot_names.push(name.to_owned());
        self.next_slot() - 1
    }

    fn next_slot(&self) -> Slot {
        self.tables.slot_names.len()
    }

    fn check_slot_limit(&self, span: Span) -> Result<()> {
        if self.next_slot() <= MAX_SLOTS {
            return Ok(());
        }
        let message = format!("a statement can have {MAX_SLOTS} nodes, edges and variables. Use UNWIND or IMPORT");
        Err(Error::new(surmise_common::ErrorKind::Limit, self.make_error(span, "", message).message()))
    }

    fn resolve_variable(&self, name: &str, span: Span) -> Result<&Variable> {
        self.scope.find_variable(name).ok_or_else(|| {
            if self.scope.ungrouped.iter().any(|hidden| hidden == name) {
                let message = format!("`{name}` is used with an aggregate but is not a grouping key. Return it too");
                return self.make_error(span, "SyntaxError.AmbiguousAggregationExpression", message);
            }
            let hint = format_suggestion(name, self.scope.variables.iter().map(|variable| variable.name.as_str()));
            self.make_error(
                span,
                "SyntaxError.UndefinedVariable",
                format!("the variable `{name}` is not defined here.{hint}"),
            )
        })
    }

    fn intern_symbol(&mut self, namespace: Namespace, name: &str) -> Symbol {
        let symbols = &mut self.tables.symbols;
        *self.symbol_indices.entry((namespace, name.into())).or_insert_with_key(|(_, name)| {
            symbols.push(SymbolName { namespace, name: name.clone(), is_read: false, is_written: false });
            symbols.len() - 1
        })
    }

    fn intern_read_symbol(&mut self, namespace: Namespace, name: &str) -> Symbol {
        let symbol = self.intern_symbol(namespace, name);
        self.tables.symbols[symbol].is_read = true;
        symbol
    }

    fn intern_written_symbol(&mut self, namespace: Namespace, name: &str) -> Symbol {
        let symbol = self.intern_symbol(namespace, name);
        self.tables.symbols[symbol].is_written = true;
        symbol
    }

    fn intern_parameter(&mut self, name: &str) -> Expr {
        let parameters = &mut self.tables.parameters;
        Expr::Parameter(parameters.iter().position(|existing| existing == name).unwrap_or_else(|| {
            parameters.push(name.to_owned());
            parameters.len() - 1
        }))
    }

    /// Runs `bind`, then restores the scope.
    fn with_nested_scope<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer_scope = self.scope.clone();
        let bound = stacker::maybe_grow(STACK_RED_ZONE_BYTES, STACK_SEGMENT_BYTES, || bind(self));
        self.scope = outer_scope;
        bound
    }

    fn make_error(&self, span: Span, code: &'static str, message: impl std::fmt::Display) -> Error {
        span.to_error(self.text, code, message)
    }
}

/// Returns the slot of a projected variable.
fn get_slot(variable: &Variable) -> Slot {
    match variable.value {
        Expr::Variable(slot) => slot,
        _ => unreachable!("a path is assigned its slot at the end of the clause that declares it"),
    }
}

fn references_variable(expr: &ast::Expr, name: &str) -> bool {
    matches!(&expr.kind, ast::ExprKind::Variable(found) if found == name)
        || expr.children().into_iter().any(|child| references_variable(child, name))
}
