//! Binds queries, clause by clause.

use surmise_common::{Error, Result, format_suggestion};

use super::{Binder, BoundBody, MAX_CSV_FIELD_SLOTS, Scope, Variable, get_slot};
use crate::datum::Type;
use crate::logical::expr::Expr;
use crate::logical::operators::{
    LogicalOperator, NestedKind, NestedOperator, ProcedureInvocation, RowOperator, TransactionBatching, WriteOperator,
    YieldedOutput,
};
use crate::logical::tables::CSV_POSITION_VARIABLES;
use crate::procedure::ProcedureBody;
use crate::syntax::ast;
use crate::syntax::ast::{Clause, ClauseKind, Identifier, ProcedureCall, SubqueryImports};
use crate::syntax::span::Span;

impl Binder<'_> {
    /// `make_scope` derives each branch's scope from the current one. If `is_top_level`, it must return or write.
    pub(super) fn bind_query(
        &mut self,
        query: &ast::Query,
        make_scope: &dyn Fn(&Scope, &[Clause]) -> Scope,
        is_top_level: bool,
    ) -> Result<BoundBody> {
        let first_slot = self.next_slot();
        let mut branches = Vec::new();
        for clauses in &query.branches {
            branches.push(self.with_nested_scope(|binder| {
                binder.scope = make_scope(&binder.scope, clauses);
                binder.bind_clauses(clauses, is_top_level)
            })?);
        }
        if branches.len() == 1 {
            return Ok(branches.remove(0));
        }
        let mut columns = branches[0].columns.clone();
        for column in &mut columns {
            let value = Expr::Variable(self.allocate_slot(&column.name));
            *column = Variable { name: column.name.clone(), value, static_type: Type::Any, non_null: false };
        }
        let mut bodies = Vec::new();
        for (BoundBody { mut operators, columns: branch_columns }, clauses) in branches.into_iter().zip(&query.branches)
        {
            let source = |column: &Variable| {
                Some((get_slot(column), branch_columns.iter().find(|v| v.name == column.name)?.value.clone()))
            };
            let Some(items) =
                columns.iter().map(source).collect::<Option<_>>().filter(|_| branch_columns.len() == columns.len())
            else {
                let message = "the parts of a UNION must return the same columns. Rename them with AS";
                return Err(self.make_error(
                    clauses[clauses.len() - 1].span,
                    "SyntaxError.DifferentColumnsInUnion",
                    message,
                ));
            };
            operators.push(LogicalOperator::Row(RowOperator::Project(items)));
            bodies.push(operators);
        }
        let kind = NestedKind::Call { unit: false, optional: false, batching: None };
        let mut operators = vec![LogicalOperator::Nested(NestedOperator { kind, bodies, first_slot })];
        operators.extend(
            query.distinct.then(|| LogicalOperator::Row(RowOperator::Distinct(columns.iter().map(get_slot).collect()))),
        );
        Ok(BoundBody { operators, columns })
    }

    fn make_composition_error(&self, span: Span, message: &str) -> Error {
        self.make_error(span, "SyntaxError.InvalidClauseComposition", message)
    }

    fn bind_clauses(&mut self, clauses: &[Clause], is_top_level: bool) -> Result<BoundBody> {
        let mut operators = Vec::new();
        for (index, clause) in clauses.iter().enumerate() {
            let next = clauses.get(index + 1);
            if let ClauseKind::Return(projection) = &clause.kind {
                let columns = self.bind_projection(projection, true, clause.span, &mut operators)?;
                pass_limits_to_proposals(&mut operators);
                return match next {
                    Some(next) => {
                        Err(self.make_composition_error(next.span, "nothing can follow RETURN. Use WITH, or `;`"))
                    }
                    None => Ok(BoundBody { operators, columns }),
                };
            }
            let first_operator = operators.len();
            self.bind_clause(clause, &mut operators)?;
            self.check_slot_limit(clause.span)?;
            let has_effect = operators[first_operator..].iter().any(LogicalOperator::has_writes)
                || matches!(&clause.kind, ClauseKind::Call(call) if call.yields.is_empty());
            if is_top_level && next.is_none() && !has_effect {
                return Err(
                    self.make_composition_error(clause.span, "a query must end with RETURN or a clause that writes")
                );
            }
        }
        Ok(BoundBody { operators, columns: Vec::new() })
    }

    fn bind_clause(&mut self, clause: &Clause, operators: &mut Vec<LogicalOperator>) -> Result<()> {
        match &clause.kind {
            ClauseKind::Match { optional, patterns, filter } => {
                operators.extend(
                    self.bind_maybe_optional(*optional, |binder| binder.bind_match_clause(patterns, filter.as_ref()))?,
                );
            }
            ClauseKind::Propose(propose) => {
                operators.extend(self.bind_maybe_optional(propose.optional, |binder| binder.bind_propose(propose))?);
            }
            ClauseKind::Unwind { list, variable } => {
                let list = self.bind_expr(list)?;
                operators.push(LogicalOperator::Row(RowOperator::Unwind(
                    self.declare_new_variable(variable, Type::Any)?,
                    list,
                )));
            }
            ClauseKind::With(projection) | ClauseKind::Return(projection) => {
                self.bind_projection(projection, false, clause.span, operators)?;
            }
            ClauseKind::Create(patterns) => operators.extend(self.bind_create(patterns)?),
            ClauseKind::Merge { pattern, on_create, on_match } => {
                operators.extend(self.bind_merge(pattern, on_create, on_match)?)
            }
            ClauseKind::Update(updates) => {
                operators.push(LogicalOperator::Write(WriteOperator::Update(self.bind_update_items(updates)?)))
            }
            ClauseKind::Delete { detach, targets } => {
                let targets = targets.iter().map(|target| self.bind_delete_target(target)).collect::<Result<_>>()?;
                operators.push(LogicalOperator::Write(WriteOperator::Delete { detach: *detach, targets }));
            }
            &ClauseKind::Decide { decision, ref edge } => {
                operators.push(LogicalOperator::Write(WriteOperator::Decide {
                    decision,
                    edge: self.bind_expecting_type(edge, &[Type::Edge])?,
                }));
            }
            ClauseKind::Foreach { variable, list, body } => operators.push(self.bind_foreach(variable, list, body)?),
            ClauseKind::Call(call) => {
                if call.arguments.is_none() {
                    let message = "inside a query, a procedure needs its arguments in parentheses";
                    return Err(self.make_error(clause.span, "SyntaxError.InvalidArgumentPassingMode", message));
                }
                if call.yield_all && !call.is_show {
                    let message = "inside a query, YIELD must name its columns";
                    return Err(self.make_error(clause.span, "SyntaxError.UnexpectedSyntax", message));
                }
                operators.extend(self.bind_procedure_call(call, call.is_show && call.yields.is_empty())?);
            }
            ClauseKind::Subquery { optional, imports, query, in_transactions } => {
                operators.push(self.bind_call_subquery(
                    *optional,
                    imports,
                    query,
                    in_transactions.as_deref(),
                    clause.span,
                )?);
            }
            &ClauseKind::LoadCsv { has_headers, ref path, ref variable, separator } => {
                let path = self.bind_expecting_type(path, &[Type::String])?;
                let [first_slot, _] = CSV_POSITION_VARIABLES.map(|name| self.declare_variable(name, Type::Any));
                let slot = self.declare_new_variable(variable, if has_headers { Type::Map } else { Type::List })?;
                if has_headers {
                    self.tables.csv_field_names.insert(slot, Vec::new());
                    self.tables.slot_names.resize(slot + 1 + MAX_CSV_FIELD_SLOTS, String::new());
                }
                operators.push(LogicalOperator::Row(RowOperator::LoadCsv {
                    slots: first_slot..self.next_slot(),
                    path,
                    separator,
                }));
            }
        }
        Ok(())
    }

    fn bind_maybe_optional(
        &mut self,
        optional: bool,
        bind: impl FnOnce(&mut Self) -> Result<Vec<LogicalOperator>>,
    ) -> Result<Vec<LogicalOperator>> {
        if !optional {
            return bind(self);
        }
        let (row_index_slot, variable_count) = (self.allocate_slot(""), self.scope.variables.len());
        let body = bind(self)?;
        self.scope.variables[variable_count..].iter_mut().for_each(|variable| variable.non_null = false);
        Ok(vec![LogicalOperator::Nested(NestedOperator {
            kind: NestedKind::Optional { row_index_slot },
            bodies: vec![body],
            first_slot: row_index_slot,
        })])
    }

    fn bind_foreach(&mut self, variable: &Identifier, list: &ast::Expr, clauses: &[Clause]) -> Result<LogicalOperator> {
        let first_slot = self.next_slot();
        let list = self.bind_expecting_type(list, &[Type::List])?;
        let body = self.with_nested_scope(|binder| {
            let mut body = vec![LogicalOperator::Row(RowOperator::Unwind(
                binder.declare_variable(&variable.text, Type::Any),
                list,
            ))];
            let (first_slot, mut operators) = (binder.next_slot(), Vec::new());
            for clause in clauses {
                let first_operator = operators.len();
                binder.bind_clause(clause, &mut operators)?;
                if !operators[first_operator..].iter().any(LogicalOperator::has_writes) {
                    return Err(
                        binder.make_composition_error(clause.span, "FOREACH can contain only clauses that write")
                    );
                }
            }
            // Each iteration sees the writes of the previous ones.
            body.push(make_unit_call(operators, first_slot));
            Ok(body)
        })?;
        Ok(make_unit_call(body, first_slot))
    }

    fn bind_call_subquery(
        &mut self,
        optional: bool,
        imports: &SubqueryImports,
        query: &ast::Query,
        in_transactions: Option<&ast::InTransactions>,
        span: Span,
    ) -> Result<LogicalOperator> {
        let first_slot = self.next_slot();
        let imported = match imports {
            SubqueryImports::LeadingWith => Vec::new(),
            SubqueryImports::All => self.scope.variables.clone(),
            SubqueryImports::Named(names) => {
                names.iter().map(|name| self.resolve_variable(&name.text, name.span).cloned()).collect::<Result<_>>()?
            }
        };
        let make_scope = |scope: &Scope, clauses: &[Clause]| match (imports, &clauses[0].kind) {
            (SubqueryImports::LeadingWith, ClauseKind::With(_)) => {
                Scope { variables: scope.variables.clone(), ..Scope::default() }
            }
            _ => Scope { variables: imported.clone(), outer_count: imported.len(), ..Scope::default() },
        };
        let BoundBody { operators: mut body, columns } = self.bind_query(query, &make_scope, true)?;
        let mut items = Vec::new();
        for column in &columns {
            let slot =
                self.declare_new_variable(&Identifier { text: column.name.clone(), span }, column.static_type)?;
            items.push((slot, column.value.clone()));
        }
        body.push(LogicalOperator::Row(RowOperator::Project(items)));
        let batching = in_transactions.map(|clause| self.bind_batching(clause).map(Box::new)).transpose()?;
        let kind = NestedKind::Call { unit: columns.is_empty(), optional, batching };
        Ok(LogicalOperator::Nested(NestedOperator { kind, bodies: vec![body], first_slot }))
    }

    fn bind_batching(&mut self, clause: &ast::InTransactions) -> Result<TransactionBatching> {
        const DEFAULT_ROW_COUNT: i64 = 1000;
        let row_count = self.bind_row_count(&clause.row_count, "IN TRANSACTIONS OF")?;
        let status_slot = clause.status_variable.as_ref().map(|name| self.declare_new_variable(name, Type::Map));
        Ok(TransactionBatching {
            row_count: row_count.unwrap_or(Expr::Constant(DEFAULT_ROW_COUNT.into())),
            on_error: clause.on_error,
            status_slot: status_slot.transpose()?,
        })
    }

    pub(super) fn bind_standalone_call(&mut self, call: &ProcedureCall) -> Result<BoundBody> {
        Ok(BoundBody {
            operators: self.bind_procedure_call(call, call.yields.is_empty())?,
            columns: self.scope.variables.clone(),
        })
    }

    fn bind_procedure_call(&mut self, call: &ProcedureCall, yield_all: bool) -> Result<Vec<LogicalOperator>> {
        let Identifier { text: name, span } = &call.name;
        let Some(procedure) = self.procedures.iter().rfind(|candidate| candidate.name.eq_ignore_ascii_case(name))
        else {
            let names: Vec<_> = self.procedures.iter().map(|candidate| candidate.name.as_str()).collect();
            let hint = format_suggestion(name, names.iter().copied());
            let message = format!("unknown procedure `{name}`.{hint} The procedures are: {}", names.join(", "));
            return Err(self.make_error(*span, "ProcedureError.ProcedureNotFound", message));
        };
        let arguments = match &call.arguments {
            Some(arguments) => {
                self.check_arity(name, arguments.len(), procedure.required_input_count, procedure.inputs.len(), *span)?;
                let typed = arguments.iter().zip(&procedure.inputs);
                typed
                    .map(|(argument, input)| self.bind_expecting_type(argument, &[input.value_type]))
                    .collect::<Result<_>>()?
            }
            None => procedure.inputs[..procedure.required_input_count]
                .iter()
                .map(|input| self.intern_parameter(&input.name))
                .collect(),
        };
        let mut yields = Vec::new();
        if yield_all {
            yields.extend(procedure.outputs.iter().zip(0..).map(|(output, output_index)| YieldedOutput {
                slot: self.declare_variable(&output.name, output.value_type),
                output_index,
            }));
        }
        for ast::YieldItem { column, variable } in &call.yields {
            let Some(output_index) = procedure.outputs.iter().position(|output| output.name == column.text) else {
                let names: Vec<_> = procedure.outputs.iter().map(|output| output.name.as_str()).collect();
                let message = format!("{name}() yields no `{}`. It yields: {}", column.text, names.join(", "));
                return Err(self.make_error(column.span, "SyntaxError.UndefinedVariable", message));
            };
            let slot = self.declare_new_variable(variable, procedure.outputs[output_index].value_type)?;
            yields.push(YieldedOutput { slot, output_index });
        }
        let invocation = ProcedureInvocation { procedure: procedure.clone(), arguments, yields };
        let mut operators = vec![match procedure.body {
            ProcedureBody::Read(_) => LogicalOperator::Row(RowOperator::Call(invocation)),
            ProcedureBody::Write(_) => LogicalOperator::Write(WriteOperator::Call(invocation)),
        }];
        if let Some(filter) = &call.filter {
            operators.push(LogicalOperator::Row(RowOperator::Filter(self.bind_condition(filter)?)));
        }
        Ok(operators)
    }
}

fn make_unit_call(body: Vec<LogicalOperator>, first_slot: usize) -> LogicalOperator {
    LogicalOperator::Nested(NestedOperator {
        kind: NestedKind::Call { unit: true, optional: false, batching: None },
        bodies: vec![body],
        first_slot,
    })
}

/// Tells each `PREDICT` the `LIMIT` that counts its rows: the next one, unless they are grouped or written before it.
fn pass_limits_to_proposals(operators: &mut [LogicalOperator]) {
    let mut next_limit = None;
    for operator in operators.iter_mut().rev() {
        match operator {
            LogicalOperator::Row(RowOperator::LimitOffset(bounds)) => next_limit = Some(bounds.clone()),
            LogicalOperator::Row(RowOperator::Propose(propose)) => propose.limit = next_limit.take(),
            LogicalOperator::Row(RowOperator::Aggregate(_)) => next_limit = None,
            _ if operator.has_writes() => next_limit = None,
            _ => {}
        }
    }
}
