//! Binds expressions, and infers their static types.

use std::sync::Arc;

use surmise_common::{Error, Result, format_suggestion};
use surmise_temporal::{Temporal, TemporalKind};

use super::{Binder, MAX_CSV_FIELD_SLOTS};
use crate::datum::{Datum, Type};
use crate::functions::Function;
use crate::logical::expr::{Expr, Slot};
use crate::logical::operators::AggregateKind;
use crate::logical::tables::Namespace;
use crate::regex::compile_pattern;
use crate::stack::{STACK_RED_ZONE_BYTES, STACK_SEGMENT_BYTES};
use crate::syntax::ast;
use crate::syntax::ast::{BinaryOperator, ExprKind, SubqueryKind, UnaryOperator};
use crate::syntax::span::Span;

const NUMBER_OR_TEMPORAL: &[Type] = &[Type::Number, Type::Temporal];

impl Binder<'_> {
    pub fn bind_expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        Ok(self.bind_typed_expr(expr)?.0)
    }

    fn bind_boxed_expr(&mut self, expr: &ast::Expr) -> Result<Box<Expr>> {
        self.bind_expr(expr).map(Box::new)
    }

    pub(super) fn bind_exprs(&mut self, exprs: &[ast::Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.bind_expr(expr)).collect()
    }

    /// Binds an expression whose type must be one of `expected`. An empty list accepts any type.
    pub(super) fn bind_expecting_type(&mut self, expr: &ast::Expr, expected: &[Type]) -> Result<Expr> {
        Ok(self.bind_checked_expr(expr, expected)?.0)
    }

    /// Like [`Self::bind_expecting_type`], but also returns the inferred type.
    fn bind_checked_expr(&mut self, expr: &ast::Expr, expected: &[Type]) -> Result<(Expr, Type)> {
        let (bound, found) = self.bind_typed_expr(expr)?;
        if expected.is_empty() || expected.iter().any(|expected| expected.is_compatible_with(found)) {
            return Ok((bound, found));
        }
        let expected: Vec<_> = expected.iter().map(|expected| expected.display_name()).collect();
        let message = format!("expected {}, but this is {}", expected.join(" or "), found.display_name());
        Err(self.make_error(expr.span, "SyntaxError.InvalidArgumentType", message))
    }

    /// Binds an expression in a boolean context, the only context in which a pattern means `EXISTS`.
    pub fn bind_condition(&mut self, expr: &ast::Expr) -> Result<Expr> {
        match &expr.kind {
            ExprKind::Pattern(pattern) => self.bind_pattern_predicate(pattern, SubqueryKind::Exists),
            _ => self.bind_expecting_type(expr, &[Type::Bool]),
        }
    }

    pub(super) fn bind_typed_expr(&mut self, expr: &ast::Expr) -> Result<(Expr, Type)> {
        if !matches!(&expr.kind, ExprKind::Variable(name) if self.scope.find_variable(name).is_some())
            && let Some(entry) = self.scope.projected.iter().find(|entry| entry.expr == *expr)
        {
            return Ok((Expr::Variable(entry.slot), entry.static_type));
        }
        stacker::maybe_grow(STACK_RED_ZONE_BYTES, STACK_SEGMENT_BYTES, || self.bind_unprojected_expr(expr))
    }

    fn bind_unprojected_expr(&mut self, expr: &ast::Expr) -> Result<(Expr, Type)> {
        let constant = |datum: Datum| {
            let static_type = datum.type_of();
            (Expr::Constant(datum), static_type)
        };
        Ok(match &expr.kind {
            ExprKind::Null => constant(Datum::Null),
            ExprKind::Bool(boolean) => constant((*boolean).into()),
            ExprKind::Int(int) => constant((*int).into()),
            ExprKind::Float(float) => constant((*float).into()),
            ExprKind::Text(text) => constant(text.as_str().into()),
            ExprKind::Parameter(name) => (self.intern_parameter(name), Type::Any),
            ExprKind::Variable(name) => {
                let variable = self.resolve_variable(name, expr.span)?;
                (variable.value.clone(), variable.static_type)
            }
            ExprKind::List(items) => {
                let items = self.bind_exprs(items)?;
                let value = |item: &Expr| if let Expr::Constant(datum) = item { Some(datum.clone()) } else { None };
                let values: Option<Datum> = items.iter().map(value).collect();
                (values.map_or(Expr::List(items), Expr::Constant), Type::List)
            }
            ExprKind::Map(entries) => (self.bind_map(entries)?, Type::Map),
            ExprKind::MapProjection { base, all_properties, entries } => {
                let base = Box::new(self.bind_expecting_type(base, &[Type::Node, Type::Edge, Type::Map])?);
                (
                    Expr::MapProjection {
                        base,
                        all_properties: *all_properties,
                        entries: Box::new(self.bind_map(entries)?),
                    },
                    Type::Map,
                )
            }
            ExprKind::Property(base, key) => (self.bind_property(base, key)?, Type::Any),
            ExprKind::Index(base, index)
                if let ExprKind::Text(key) = &index.kind
                    && let Some(field) = self.bind_csv_field(base, key) =>
            {
                (field, Type::Any)
            }
            ExprKind::Index(base, index) => {
                (Expr::Index(self.bind_boxed_expr(base)?, self.bind_boxed_expr(index)?), Type::Any)
            }
            ExprKind::Slice(list, from, to) => {
                let list = self.bind_expecting_type(list, &[Type::List])?;
                let from = self.bind_or_default(from, 0i64.into(), Self::bind_expr)?;
                let to = self.bind_or_default(to, i64::MAX.into(), Self::bind_expr)?;
                (Expr::Slice(Box::new([list, *from, *to])), Type::List)
            }
            ExprKind::HasLabels(base, labels, tests) => {
                let is_node =
                    matches!(&base.kind, ExprKind::Variable(name) if self.get_variable_type(name) == Type::Node);
                let base = self.bind_expecting_type(base, &[Type::Node, Type::Edge])?;
                let tests = tests.iter().map(|test| self.bind_label_test(&base, test, is_node));
                let mut conjuncts = tests.collect::<Result<Vec<_>>>()?;
                conjuncts.insert(0, Expr::HasLabels(Box::new(base), self.bind_labels(labels, is_node)));
                (Expr::from_conjuncts(conjuncts).unwrap_or(Expr::NULL), Type::Bool)
            }
            ExprKind::Unary(operator, operand) => {
                let (operand, static_type) = match operator {
                    UnaryOperator::Not => (self.bind_condition(operand)?, Type::Bool),
                    UnaryOperator::Minus | UnaryOperator::Plus => {
                        self.bind_checked_expr(operand, NUMBER_OR_TEMPORAL)?
                    }
                    UnaryOperator::IsNull | UnaryOperator::IsNotNull => (self.bind_expr(operand)?, Type::Bool),
                };
                (Expr::Unary(*operator, Box::new(operand)), static_type)
            }
            ExprKind::Binary(operator, left, right) => self.bind_binary(*operator, left, right)?,
            ExprKind::Logic(logic, operands) => {
                let operands = operands.iter().map(|operand| self.bind_condition(operand)).collect::<Result<_>>()?;
                (Expr::Logic(*logic, operands), Type::Bool)
            }
            ExprKind::Function { name, distinct, arguments } => {
                self.bind_function_call(name, *distinct, arguments, expr.span)?
            }
            ExprKind::Case { subject, branches, else_branch } => {
                let test = if subject.is_some() { Self::bind_expr } else { Self::bind_condition };
                let subject = subject.as_ref().map(|subject| self.bind_boxed_expr(subject)).transpose()?;
                let branches = branches.iter().map(|(when, then)| Ok((test(self, when)?, self.bind_expr(then)?)));
                let branches = branches.collect::<Result<_>>()?;
                let else_branch = self.bind_or_default(else_branch, Datum::Null, Self::bind_expr)?;
                (Expr::Case { subject, branches, else_branch }, Type::Any)
            }
            ExprKind::Comprehension { variable, list, filter, map } => {
                let bound = self.bind_iteration(variable, list, |binder, item, list| {
                    let filter = binder.bind_or_default(filter, true.into(), Self::bind_condition)?;
                    let map = map.as_ref().map_or(Ok(Expr::Variable(item)), |map| binder.bind_expr(map))?;
                    Ok(Expr::Comprehension { item, list, filter, map: Box::new(map) })
                })?;
                (bound, Type::List)
            }
            &ExprKind::Quantifier { quantifier, ref variable, ref list, predicate: ref test } => {
                let bound = self.bind_iteration(variable, list, |binder, item, list| {
                    Ok(Expr::Quantifier { quantifier, item, list, predicate: Box::new(binder.bind_condition(test)?) })
                })?;
                (bound, Type::Bool)
            }
            ExprKind::Reduce { accumulator, initial, variable, list, step } => {
                let (initial, list) =
                    (self.bind_boxed_expr(initial)?, Box::new(self.bind_expecting_type(list, &[Type::List])?));
                let bound = self.with_nested_scope(|binder| {
                    let accumulator = binder.declare_variable(accumulator, Type::Any);
                    binder.declare_variable(variable, Type::Any);
                    Ok(Expr::Reduce { accumulator, initial, list, step: binder.bind_boxed_expr(step)? })
                })?;
                (bound, Type::Any)
            }
            ExprKind::Pattern(pattern) if pattern.shortest.is_some() => self.bind_shortest_path(pattern)?,
            ExprKind::Pattern(_) => {
                let message = "a pattern is not a value. Use EXISTS { }, COUNT { } or [pattern | expression]";
                return Err(self.make_error(expr.span, "SyntaxError.UnexpectedSyntax", message));
            }
            ExprKind::PatternComprehension { pattern, filter, map } => {
                (self.bind_pattern_comprehension(pattern, filter.as_deref(), map)?, Type::List)
            }
            ExprKind::Subquery(kind, query) => self.bind_subquery(*kind, query, expr.span)?,
        })
    }

    fn get_variable_type(&self, name: &str) -> Type {
        self.scope.find_variable(name).map_or(Type::Any, |variable| variable.static_type)
    }

    fn bind_or_default(
        &mut self,
        expr: &Option<Box<ast::Expr>>,
        default: Datum,
        bind: fn(&mut Self, &ast::Expr) -> Result<Expr>,
    ) -> Result<Box<Expr>> {
        expr.as_ref().map_or(Ok(Expr::Constant(default)), |expr| bind(self, expr)).map(Box::new)
    }

    fn bind_map(&mut self, entries: &[(String, ast::Expr)]) -> Result<Expr> {
        let mut bound: Vec<(Arc<str>, Expr)> = Vec::new();
        for (key, value) in entries {
            bound.retain(|(earlier, _)| **earlier != **key);
            bound.push((key.as_str().into(), self.bind_expr(value)?));
        }
        Ok(Expr::Map(bound))
    }

    /// If `base` is a CSV row, returns its field `field_name`, which has its own slot to avoid building a map.
    fn bind_csv_field(&mut self, base: &ast::Expr, field_name: &str) -> Option<Expr> {
        let ExprKind::Variable(name) = &base.kind else { return None };
        let Expr::Variable(row) = self.scope.find_variable(name)?.value else { return None };
        let field_names = self.tables.csv_field_names.get_mut(&row)?;
        if field_names.len() < MAX_CSV_FIELD_SLOTS && field_names.iter().all(|existing| existing != field_name) {
            field_names.push(field_name.to_owned());
            self.tables.slot_names[row + field_names.len()] = format!("{name}.{field_name}");
        }
        Some(Expr::Variable(row + 1 + field_names.iter().position(|existing| existing == field_name)?))
    }

    fn bind_property(&mut self, base: &ast::Expr, key: &str) -> Result<Expr> {
        if let Some(field) = self.bind_csv_field(base, key) {
            return Ok(field);
        }
        let (bound, base_type) = self.bind_typed_expr(base)?;
        let is_stored = matches!(&base.kind, ExprKind::Variable(name) if self.scope.find_variable(name).is_some_and(|v| v.non_null));
        let key = match base_type {
            Type::Node => self.intern_read_symbol(Namespace::Key, key),
            Type::Edge if is_stored => self.intern_read_symbol(Namespace::Key, key),
            Type::Any | Type::Map | Type::Edge | Type::Temporal => self.intern_symbol(Namespace::Key, key),
            _ => {
                let is_path = base_type == Type::Path;
                let code = if is_path { "SyntaxError.InvalidArgumentType" } else { "TypeError.InvalidArgumentType" };
                return Err(self.make_error(
                    base.span,
                    code,
                    format!("{} has no properties", base_type.display_name()),
                ));
            }
        };
        Ok(Expr::Property(Box::new(bound), key))
    }

    fn bind_binary(&mut self, operator: BinaryOperator, left: &ast::Expr, right: &ast::Expr) -> Result<(Expr, Type)> {
        use BinaryOperator::*;
        let (left_types, right_types, result): (&[Type], &[Type], Type) = match operator {
            Add => (&[], &[], Type::Any),
            Subtract | Multiply | Divide => {
                let (left, left_type) = self.bind_checked_expr(left, NUMBER_OR_TEMPORAL)?;
                let (right, right_type) = self.bind_checked_expr(right, NUMBER_OR_TEMPORAL)?;
                let may_be_temporal = |operand_type| Type::Temporal.is_compatible_with(operand_type);
                let is_unknown = may_be_temporal(left_type) || (operator == Multiply && may_be_temporal(right_type));
                let result = if is_unknown { Type::Any } else { Type::Number };
                return Ok((Expr::Binary(operator, Box::new(left), Box::new(right)), result));
            }
            Modulo | Power => (&[Type::Number], &[Type::Number], Type::Number),
            In => (&[], &[Type::List], Type::Bool),
            _ => (&[], &[], Type::Bool),
        };
        let left = Box::new(self.bind_expecting_type(left, left_types)?);
        if let (Matches, ExprKind::Text(pattern)) = (operator, &right.kind) {
            let invalid = |error: Error| self.make_error(right.span, "SyntaxError.InvalidArgumentValue", error);
            return Ok((Expr::Matches(left, compile_pattern(pattern).map_err(invalid)?), result));
        }
        Ok((Expr::Binary(operator, left, Box::new(self.bind_expecting_type(right, right_types)?)), result))
    }

    /// Binds `list`, then `body` with `variable` declared as the list item.
    fn bind_iteration(
        &mut self,
        variable: &str,
        list: &ast::Expr,
        body: impl FnOnce(&mut Self, Slot, Box<Expr>) -> Result<Expr>,
    ) -> Result<Expr> {
        let list = self.bind_expecting_type(list, &[Type::List])?;
        let item_type = match &list {
            Expr::Constant(Datum::List(items)) if let Some(first) = items.first() => {
                if items.iter().all(|item| item.type_of() == first.type_of()) { first.type_of() } else { Type::Any }
            }
            _ => Type::Any,
        };
        self.with_nested_scope(|binder| {
            // Aggregates are invalid in a per-item expression, even if the projection computes the same one elsewhere.
            binder.scope.projected.retain(|entry| !super::projection::has_aggregate(&entry.expr));
            let item = binder.declare_variable(variable, item_type);
            body(binder, item, Box::new(list))
        })
    }

    fn bind_function_call(
        &mut self,
        name: &str,
        distinct: bool,
        arguments: &[ast::Expr],
        span: Span,
    ) -> Result<(Expr, Type)> {
        if AggregateKind::from_name(name).is_some() {
            self.scope.ungrouped.clear();
            self.bind_exprs(arguments)?;
            let message = format!("{name}() aggregates rows, so it is allowed only in the items of RETURN or WITH");
            return Err(self.make_error(span, "SyntaxError.InvalidAggregation", message));
        }
        if distinct {
            return Err(self.make_error(span, "SyntaxError.UnexpectedSyntax", "only an aggregate takes DISTINCT"));
        }
        match (name, arguments) {
            ("size", [ast::Expr { kind: ExprKind::Pattern(pattern), .. }]) => {
                return Ok((self.bind_pattern_predicate(pattern, SubqueryKind::Count)?, Type::Int));
            }
            ("exists", [pattern @ ast::Expr { kind: ExprKind::Pattern(_), .. }]) => {
                return Ok((self.bind_condition(pattern)?, Type::Bool));
            }
            ("exists", [value]) => {
                return Ok((Expr::Unary(UnaryOperator::IsNotNull, self.bind_boxed_expr(value)?), Type::Bool));
            }
            ("linenumber" | "file", []) => {
                let variable = self.scope.find_variable(&format!("{name}()"));
                return Ok((variable.map_or(Expr::NULL, |variable| variable.value.clone()), Type::Any));
            }
            // A literal is parsed once, and not for each row.
            (_, [ast::Expr { kind: ExprKind::Text(text), span, .. }])
                if let Some(kind) = TemporalKind::from_name(name) =>
            {
                let invalid = |error: Error| self.make_error(*span, "ArgumentError.InvalidArgumentValue", error);
                return Ok((Expr::Constant(Temporal::parse(kind, text).map_err(invalid)?.into()), Type::Temporal));
            }
            ("coalesce", [_, ..]) => return Ok((Expr::Coalesce(self.bind_exprs(arguments)?), Type::Any)),
            ("exists" | "coalesce", _) => self.check_arity(name, arguments.len(), 1, 1, span)?,
            _ => {}
        }
        let function = Function::get_by_name(name).ok_or_else(|| self.make_unknown_function_error(name, span))?;
        self.check_arity(name, arguments.len(), *function.arity.start(), *function.arity.end(), span)?;
        let expected = |index| if index == 0 { function.first_types } else { &[] };
        let arguments =
            arguments.iter().enumerate().map(|(index, argument)| self.bind_expecting_type(argument, expected(index)));
        Ok((Expr::Function(function, arguments.collect::<Result<_>>()?), function.result))
    }

    fn make_unknown_function_error(&self, name: &str, span: Span) -> Error {
        let message = if name.split('.').next() == Some("point") {
            format!("there is no {name}(): spatial types are not supported. Use numbers or lists")
        } else {
            let function_names =
                Function::iter_names().chain(AggregateKind::BY_NAME.map(|(name, _)| name)).chain(["coalesce"]);
            let function_names: Vec<&str> = function_names.collect();
            format!("unknown function `{name}`.{}", format_suggestion(name, function_names))
        };
        self.make_error(span, "SyntaxError.UnknownFunction", message)
    }

    pub(super) fn check_arity(
        &self,
        name: &str,
        actual: usize,
        min_arity: usize,
        max_arity: usize,
        span: Span,
    ) -> Result<()> {
        if (min_arity..=max_arity).contains(&actual) {
            return Ok(());
        }
        let expected =
            if min_arity == max_arity { min_arity.to_string() } else { format!("{min_arity} to {max_arity}") };
        let message =
            format!("{name}() takes {expected} argument{}, but got {actual}", if max_arity == 1 { "" } else { "s" });
        Err(self.make_error(span, "SyntaxError.InvalidNumberOfArguments", message))
    }
}
