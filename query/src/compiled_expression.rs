//! A condition outside any query, such as a rule, compiled once and evaluated for many rows.

use surmise_common::{Error, ExecutionContext, Result};
use surmise_storage::Graph;

use crate::bind::Binder;
use crate::datum::{Datum, Type};
use crate::execute::pipeline::create_pipeline;
use crate::logical::expr::Expr;
use crate::logical::tables::BindingTables;
use crate::plan;
use crate::plan::operator::Plan;
use crate::proposal::EdgeClause;
use crate::runtime::batch::RowView;
use crate::runtime::context::{ExecutionState, QueryContext};
use crate::syntax::{ast, statements};

/// Returns the clauses of the engine that `context` came from.
fn get_edge_clauses(context: &ExecutionContext) -> &[EdgeClause] {
    context.get_attachment::<Vec<EdgeClause>>().map_or(&[], Vec::as_slice)
}

/// Parses a standalone expression, whose subqueries may use the registered clauses.
pub fn parse_expression(text: &str, context: &ExecutionContext) -> Result<ast::Expr> {
    let clause_syntax: Vec<_> = get_edge_clauses(context).iter().map(|clause| clause.syntax).collect();
    statements::parse_expression(text, &clause_syntax)
}

pub struct CompiledExpression {
    expr: Expr,
    /// For each variable, whether the expression reads it.
    is_variable_read: Vec<bool>,
    reads_graph: bool,
    tables: BindingTables,
    plan: Plan,
}

impl CompiledExpression {
    /// Compiles `text` over `variables`. `graph` is used only for planning subqueries.
    pub fn compile(text: &str, variables: &[(&str, Type)], graph: &Graph, context: &ExecutionContext) -> Result<Self> {
        let (syntax, mut binder) =
            (parse_expression(text, context)?, Binder::new(text, &[], get_edge_clauses(context)));
        for (name, variable_type) in variables {
            binder.declare_variable(name, *variable_type);
        }
        let expr = binder.bind_condition(&syntax).map_err(|error| match error.code() {
            Some(code @ "SyntaxError.UndefinedVariable") => {
                let names: Vec<_> = variables.iter().map(|variable| variable.0).collect();
                Error::query(format!("{error}\nAvailable variables: {}", names.join(", "))).with_code(code)
            }
            _ => error,
        })?;
        let tables = binder.tables;
        if let Some(name) = tables.parameters.first() {
            return Err(Error::query(format!("the parameter `${name}` cannot be used here. Write its value instead")));
        }
        let slots = expr.collect_read_slots();
        let is_variable_read: Vec<_> = (0..variables.len()).map(|slot| slots.contains(&slot)).collect();
        let is_entity = |slot: &usize| matches!(variables[*slot].1, Type::Node | Type::Edge | Type::Path);
        let reads_graph = !tables.subqueries.is_empty() || slots.iter().any(is_entity);
        Ok(Self { plan: plan::plan_query(&[], &[], &tables, graph)?, expr, is_variable_read, reads_graph, tables })
    }

    /// Returns whether the expression reads the variable at `index`. An unread variable may be passed as null.
    pub fn reads_variable(&self, index: usize) -> bool {
        self.is_variable_read[index]
    }

    /// Returns whether the expression contains a subquery or reads a node or an edge.
    pub fn reads_graph(&self) -> bool {
        self.reads_graph
    }

    pub fn create_evaluator<'a>(&'a self, graph: &'a Graph, context: &'a ExecutionContext) -> ExpressionEvaluator<'a> {
        ExpressionEvaluator {
            expr: &self.expr,
            run: ExecutionState::new(&self.tables, &self.plan, graph, context, create_pipeline),
            graph,
        }
    }
}

/// Evaluates a [`CompiledExpression`] against one graph. Thread-safe.
pub struct ExpressionEvaluator<'a> {
    expr: &'a Expr,
    run: ExecutionState<'a>,
    graph: &'a Graph,
}

impl ExpressionEvaluator<'_> {
    /// `values` holds the variables' values, in declaration order.
    pub fn evaluate(&self, values: &[Datum]) -> Result<Datum> {
        QueryContext::new(&self.run, self.graph).evaluate(self.expr, &RowView::from_locals(0, values, None))
    }
}
