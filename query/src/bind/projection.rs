//! Binds `WITH` and `RETURN`: grouping, and the scope of their `ORDER BY` and `WHERE`.

use surmise_common::Result;

use super::{Binder, ProjectedExpr, Scope, Variable, get_slot, references_variable};
use crate::datum::{Datum, Type};
use crate::logical::expr::{Expr, Slot};
use crate::logical::operators::{Aggregate, AggregateKind, Aggregation, LimitOffset, LogicalOperator, RowOperator};
use crate::syntax::ast;
use crate::syntax::ast::{ExprKind, Projection, SortKey};
use crate::syntax::span::Span;

struct ProjectionItem {
    expr: ast::Expr,
    name: String,
    /// Whether `name` is an alias or a variable, as opposed to the source text of the expression.
    has_name: bool,
}

fn is_aggregate(expr: &ast::Expr) -> bool {
    matches!(&expr.kind, ExprKind::Function { name, .. } if AggregateKind::from_name(name).is_some())
}

pub(super) fn has_aggregate(expr: &ast::Expr) -> bool {
    is_aggregate(expr) || expr.children().into_iter().any(has_aggregate)
}

/// Appends to `found` the aggregates of `expr` that are evaluated once per group, not once per list item.
fn find_aggregates<'a>(expr: &'a ast::Expr, found: &mut Vec<&'a ast::Expr>) {
    match &expr.kind {
        _ if is_aggregate(expr) => found.push(expr),
        ExprKind::Comprehension { list, .. } | ExprKind::Quantifier { list, .. } => find_aggregates(list, found),
        ExprKind::Reduce { initial: start, list, .. } => {
            [start, list].into_iter().for_each(|part| find_aggregates(part, found))
        }
        _ => expr.children().into_iter().for_each(|child| find_aggregates(child, found)),
    }
}

/// Whether a grouping key may be repeated inside an expression that aggregates.
fn is_simple_key(expr: &ast::Expr) -> bool {
    match &expr.kind {
        ExprKind::Property(base, _) => is_simple_key(base),
        kind => matches!(kind, ExprKind::Variable(_)),
    }
}

fn is_csv_position(variable: &Variable) -> bool {
    crate::logical::tables::CSV_POSITION_VARIABLES.contains(&&*variable.name)
}

impl Binder<'_> {
    /// Returns the new variables, which replace those in scope.
    pub(super) fn bind_projection(
        &mut self,
        projection: &Projection,
        is_return: bool,
        span: Span,
        operators: &mut Vec<LogicalOperator>,
    ) -> Result<Vec<Variable>> {
        let items = self.expand_projection_items(projection, is_return, span)?;
        let input_scope = self.scope.clone();
        let aggregating = items.iter().any(|item| has_aggregate(&item.expr));
        if aggregating {
            operators.push(LogicalOperator::Row(RowOperator::Aggregate(self.bind_aggregation(&items)?)));
        }
        let project_index = operators.len();
        let columns = self.bind_columns(&items, operators)?;
        if projection.distinct {
            operators.push(LogicalOperator::Row(RowOperator::Distinct(columns.iter().map(get_slot).collect())));
        }
        if aggregating || projection.distinct {
            let mut projected = if aggregating { std::mem::take(&mut self.scope.projected) } else { Vec::new() };
            projected.extend(items.iter().zip(&columns).map(|(item, column)| ProjectedExpr {
                expr: item.expr.clone(),
                slot: get_slot(column),
                static_type: column.static_type,
            }));
            self.scope = Scope { projected, ..input_scope.to_outer_scope() };
        }
        self.scope.variables.extend(columns.iter().cloned());

        let mut keys = Vec::new();
        for SortKey { expr: key, descending } in &projection.order_by {
            let key = self.with_nested_scope(|binder| {
                if aggregating && has_aggregate(key) {
                    binder.scope.projected.retain(|entry| is_simple_key(&entry.expr) || has_aggregate(&entry.expr));
                    let in_key = |name: &&String| {
                        items.iter().any(|i| !has_aggregate(&i.expr) && references_variable(&i.expr, name))
                    };
                    binder.scope.ungrouped =
                        input_scope.variables.iter().map(|v| &v.name).filter(in_key).cloned().collect();
                }
                binder.bind_expr(key)
            })?;
            keys.push(SortKey { expr: key, descending: *descending });
        }
        let limit_offset = LimitOffset {
            skip: self.bind_row_count(&projection.skip, "SKIP")?,
            limit: self.bind_row_count(&projection.limit, "LIMIT")?,
        };
        // Columns that no sort key reads are computed after the limit is applied.
        let mut deferred_items = Vec::new();
        if let [LogicalOperator::Row(RowOperator::Project(items))] = &mut operators[project_index..]
            && limit_offset.limit.is_some()
        {
            let sort_slots: Vec<Slot> = keys.iter().flat_map(|key| key.expr.collect_read_slots()).collect();
            deferred_items.extend(items.extract_if(.., |(slot, _)| !sort_slots.contains(slot)));
        }
        if !keys.is_empty() {
            operators.push(LogicalOperator::Row(RowOperator::Sort(keys, limit_offset.clone())));
        }
        if limit_offset.skip.is_some() || limit_offset.limit.is_some() {
            operators.push(LogicalOperator::Row(RowOperator::LimitOffset(limit_offset)));
        }
        if !deferred_items.is_empty() {
            operators.push(LogicalOperator::Row(RowOperator::Project(deferred_items)));
        }
        if let Some(filter) = &projection.filter {
            operators.push(LogicalOperator::Row(RowOperator::Filter(self.bind_condition(filter)?)));
        }
        if let Some(item) = items.iter().find(|item| !item.has_name && !is_return) {
            let message = "an expression in WITH needs a name. Add `AS name`";
            return Err(self.make_error(item.expr.span, "SyntaxError.NoExpressionAlias", message));
        }
        self.scope = input_scope.to_outer_scope();
        let keeps_csv_position = !aggregating && !projection.distinct && !is_return;
        let csv_position =
            input_scope.variables.iter().filter(|variable| is_csv_position(variable) && keeps_csv_position);
        self.scope.variables.extend(csv_position.cloned());
        self.scope.variables.extend(columns.iter().cloned());
        Ok(columns)
    }

    fn expand_projection_items(
        &self,
        projection: &Projection,
        is_return: bool,
        span: Span,
    ) -> Result<Vec<ProjectionItem>> {
        let mut items = Vec::new();
        if projection.star {
            let mut names: Vec<_> = self
                .scope
                .variables
                .iter()
                .filter(|variable| !is_csv_position(variable))
                .map(|variable| variable.name.clone())
                .collect();
            names.sort_unstable();
            names.dedup();
            if names.is_empty() && is_return && projection.items.is_empty() {
                return Err(self.make_error(
                    span,
                    "SyntaxError.NoVariablesInScope",
                    "there is no variable for `*` to return",
                ));
            }
            let item = |name: String| ProjectionItem {
                expr: ast::Expr { kind: ExprKind::Variable(name.clone()), span },
                name,
                has_name: true,
            };
            items.extend(names.into_iter().map(item));
        }
        let star_count = items.len();
        let mut explicit_items: Vec<ProjectionItem> = Vec::new();
        for (expr, alias) in &projection.items {
            let (name, has_name) = match (alias, &expr.kind) {
                (Some(alias), _) => (alias.text.clone(), true),
                (None, ExprKind::Variable(name)) => (name.clone(), true),
                (None, _) => (self.text[expr.span.start..expr.span.end].to_owned(), false),
            };
            if explicit_items.iter().any(|item| item.name == name) {
                let message = format!("two columns are named `{name}`. Rename one with AS");
                return Err(self.make_error(expr.span, "SyntaxError.ColumnNameConflict", message));
            }
            explicit_items.push(ProjectionItem { expr: expr.clone(), name, has_name });
        }
        if star_count > 0 {
            items.retain(|item| explicit_items.iter().all(|other| other.name != item.name));
        }
        items.extend(explicit_items);
        Ok(items)
    }

    /// Binds the grouping keys and aggregates, and replaces the scope with their outputs.
    fn bind_aggregation(&mut self, items: &[ProjectionItem]) -> Result<Aggregation> {
        let mut aggregation = Aggregation::default();
        let mut output_scope = self.scope.to_outer_scope();
        output_scope.ungrouped = self.scope.variables.iter().map(|variable| variable.name.clone()).collect();
        for item in items {
            let mut calls = Vec::new();
            find_aggregates(&item.expr, &mut calls);
            if calls.is_empty() {
                let ((key, static_type), slot) = (self.bind_typed_expr(&item.expr)?, self.allocate_slot(&item.name));
                aggregation.keys.push((slot, key));
                output_scope.projected.push(ProjectedExpr { expr: item.expr.clone(), slot, static_type });
                if let ExprKind::Variable(name) = &item.expr.kind {
                    let variable = self.resolve_variable(name, item.expr.span)?;
                    output_scope.variables.push(Variable { value: Expr::Variable(slot), ..variable.clone() });
                }
            }
            for call in calls {
                if output_scope.projected.iter().all(|entry| entry.expr != *call) {
                    let slot = self.allocate_slot(if *call == item.expr { &item.name } else { "" });
                    let (aggregate, static_type) = self.bind_aggregate(call, slot)?;
                    aggregation.aggregates.push(aggregate);
                    output_scope.projected.push(ProjectedExpr { expr: call.clone(), slot, static_type });
                }
            }
        }
        self.scope = output_scope;
        Ok(aggregation)
    }

    fn bind_aggregate(&mut self, call: &ast::Expr, slot: Slot) -> Result<(Aggregate, Type)> {
        use AggregateKind::*;
        let ExprKind::Function { name, distinct, arguments } = &call.kind else { unreachable!("only calls aggregate") };
        let kind = AggregateKind::from_name(name).unwrap_or(Count);
        let (min_arity, max_arity, static_type) = match kind {
            Count => (0, 1, Type::Int),
            Collect => (1, 1, Type::List),
            Min | Max => (1, 1, Type::Any),
            ContinuousPercentile | DiscretePercentile => (2, 2, Type::Number),
            Sum | Average | SampleStdDev | PopulationStdDev => (1, 1, Type::Number),
        };
        self.check_arity(name, arguments.len(), min_arity, max_arity, call.span)?;
        if arguments.iter().any(has_aggregate) {
            let message = "aggregates cannot be nested. Compute the inner one in a WITH";
            return Err(self.make_error(call.span, "SyntaxError.NestedAggregation", message));
        }
        let mut bound = self.bind_exprs(arguments)?;
        if bound.iter().any(Expr::is_volatile) {
            let message = "a random value cannot be aggregated directly. Name it in a WITH first";
            return Err(self.make_error(call.span, "SyntaxError.NonConstantExpression", message));
        }
        // `count` of a non-null variable equals `count(*)`, so the matches need not be enumerated.
        if let (Count, false, [ast::Expr { kind: ExprKind::Variable(name), .. }]) = (kind, distinct, &arguments[..])
            && self.scope.find_variable(name).is_some_and(|variable| variable.non_null)
        {
            bound.clear();
        }
        Ok((Aggregate { slot, kind, distinct: *distinct, arguments: bound }, static_type))
    }

    /// Resolves each item to a slot, and appends a projection of the items that are not in a slot yet.
    fn bind_columns(
        &mut self,
        items: &[ProjectionItem],
        operators: &mut Vec<LogicalOperator>,
    ) -> Result<Vec<Variable>> {
        let (mut columns, mut computed) = (Vec::new(), Vec::new());
        for ProjectionItem { expr, name, .. } in items {
            let (value, static_type) = match has_aggregate(expr) {
                true => self.with_nested_scope(|binder| {
                    binder.scope.projected.retain(|entry| is_simple_key(&entry.expr) || is_aggregate(&entry.expr));
                    binder.bind_typed_expr(expr)
                })?,
                false => self.bind_typed_expr(expr)?,
            };
            let slot = if let Expr::Variable(slot) = value { slot } else { self.allocate_slot(name) };
            computed.extend((!matches!(value, Expr::Variable(_))).then_some((slot, value)));
            let non_null = matches!(&expr.kind, ExprKind::Variable(name) if self.scope.find_variable(name).is_some_and(|v| v.non_null));
            columns.push(Variable { name: name.clone(), value: Expr::Variable(slot), static_type, non_null });
        }
        operators.extend((!computed.is_empty()).then_some(LogicalOperator::Row(RowOperator::Project(computed))));
        Ok(columns)
    }

    /// Binds the argument of `SKIP`, `LIMIT` or `TOP`.
    pub(super) fn bind_row_count(&mut self, expr: &Option<ast::Expr>, keyword: &str) -> Result<Option<Expr>> {
        let Some(expr) = expr else { return Ok(None) };
        let reject =
            |binder: &Self, code, reason| Err(binder.make_error(expr.span, code, format!("{keyword} {reason}")));
        let count = match self.bind_expecting_type(expr, &[Type::Int]) {
            Err(error) if error.code() != Some("SyntaxError.UndefinedVariable") => return Err(error),
            Ok(count) if count.collect_read_slots().is_empty() => count,
            _ => return reject(self, "SyntaxError.NonConstantExpression", "cannot depend on a variable"),
        };
        match count {
            Expr::Constant(Datum::Int(..0)) => {
                reject(self, "SyntaxError.NegativeIntegerArgument", "cannot be negative")
            }
            _ => Ok(Some(count)),
        }
    }
}
