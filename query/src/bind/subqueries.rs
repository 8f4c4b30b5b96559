//! Binds the expressions that contain a query or a pattern.

use surmise_common::Result;

use super::{Binder, BoundBody, Scope, get_slot};
use crate::datum::Type;
use crate::logical::expr::{Degree, Expr, Slot};
use crate::logical::operators::{LogicalOperator, MatchPattern, RowOperator};
use crate::logical::tables::Subquery;
use crate::syntax::ast;
use crate::syntax::ast::{Identifier, Pattern, ShortestPathMode, SubqueryKind};
use crate::syntax::span::Span;

impl Binder<'_> {
    pub(super) fn bind_subquery(&mut self, kind: SubqueryKind, query: &ast::Query, span: Span) -> Result<(Expr, Type)> {
        let first_slot = self.next_slot();
        let inherit = |scope: &Scope, _: &[ast::Clause]| Scope { outer_count: scope.variables.len(), ..scope.clone() };
        let BoundBody { operators, columns } =
            self.with_nested_scope(|binder| binder.bind_query(query, &inherit, false))?;
        if operators.iter().any(LogicalOperator::has_writes) {
            return Err(self.make_error(span, "SyntaxError.InvalidClauseComposition", "an expression cannot write"));
        }
        let (result, static_type) = match (kind, &columns[..]) {
            (SubqueryKind::Exists, _) => (None, Type::Bool),
            (SubqueryKind::Count, _) => (None, Type::Int),
            (SubqueryKind::Collect, [column]) => (Some(get_slot(column)), Type::List),
            (SubqueryKind::Collect, _) => {
                return Err(self.make_error(
                    span,
                    "SyntaxError.InvalidClauseComposition",
                    "COLLECT must return one column",
                ));
            }
        };
        Ok((self.register_subquery(Subquery { kind, body: operators, result }, first_slot), static_type))
    }

    /// Binds a pattern used as a condition or in `size()`, where it cannot declare variables.
    pub(super) fn bind_pattern_predicate(&mut self, pattern: &Pattern, kind: SubqueryKind) -> Result<Expr> {
        let edges = pattern.edges.iter().map(|edge| &edge.variable);
        for name in pattern.nodes.iter().map(|node| &node.variable).chain(edges).flatten() {
            self.resolve_variable(&name.text, name.span)?;
        }
        let first_slot = self.next_slot();
        let body = self.with_nested_scope(|binder| binder.bind_match_clause(std::slice::from_ref(pattern), None))?;
        Ok(self.register_subquery(Subquery { kind, body, result: None }, first_slot))
    }

    pub(super) fn bind_pattern_comprehension(
        &mut self,
        pattern: &Pattern,
        filter: Option<&ast::Expr>,
        map: &ast::Expr,
    ) -> Result<Expr> {
        let first_slot = self.next_slot();
        let subquery = self.with_nested_scope(|binder| {
            let mut body = binder.bind_match_clause(std::slice::from_ref(pattern), filter)?;
            let (value, slot) = (binder.bind_expr(map)?, binder.allocate_slot(""));
            body.push(LogicalOperator::Row(RowOperator::Project(vec![(slot, value)])));
            Ok(Subquery { kind: SubqueryKind::Collect, body, result: Some(slot) })
        })?;
        Ok(self.register_subquery(subquery, first_slot))
    }

    /// Binds `shortestPath(...)` or `allShortestPaths(...)` used as a value.
    pub(super) fn bind_shortest_path(&mut self, pattern: &Pattern) -> Result<(Expr, Type)> {
        let name = Identifier { text: format!(" path {}", self.next_slot()), span: pattern.span };
        let path = ast::Expr { kind: ast::ExprKind::Variable(name.text.clone()), span: pattern.span };
        let paths =
            self.bind_pattern_comprehension(&Pattern { variable: Some(name), ..pattern.clone() }, None, &path)?;
        Ok(match pattern.shortest {
            Some(ShortestPathMode::All) => (paths, Type::List),
            _ => (Expr::Index(Box::new(paths), Box::new(Expr::Constant(0i64.into()))), Type::Path),
        })
    }

    fn register_subquery(&mut self, subquery: Subquery<LogicalOperator>, first_slot: Slot) -> Expr {
        if let (None, [LogicalOperator::Match(pattern)]) = (subquery.result, &subquery.body[..])
            && let Some(degree) = as_degree(pattern, subquery.kind == SubqueryKind::Count)
        {
            return Expr::Degree(Box::new(degree));
        }
        let reads = subquery.body.iter().flat_map(LogicalOperator::collect_read_slots).chain(subquery.result);
        let imports = reads.filter(|&slot| slot < first_slot).collect();
        let volatile = subquery.body.iter().any(LogicalOperator::is_volatile);
        self.tables.subqueries.push(subquery);
        Expr::Subquery { index: self.tables.subqueries.len() - 1, imports, volatile }
    }
}

fn as_degree(MatchPattern { nodes, edges, conditions }: &MatchPattern, returns_count: bool) -> Option<Degree> {
    let ([edge], [_, _], []) = (&edges[..], &nodes[..], &conditions[..]) else { return None };
    let source_side =
        edge.endpoints.iter().position(|&endpoint| nodes[endpoint].bound && nodes[endpoint].labels.is_empty())?;
    let (from, to) = (&nodes[edge.endpoints[source_side]], &nodes[edge.endpoints[1 - source_side]]);
    (!edge.bound && edge.var_length.is_none() && from.slot != to.slot).then(|| Degree {
        from: from.slot,
        edge_filter: if source_side == 0 { edge.edge_filter.clone() } else { edge.edge_filter.reversed() },
        to: to.bound.then_some(to.slot),
        labels: to.labels.clone(),
        returns_count,
    })
}
