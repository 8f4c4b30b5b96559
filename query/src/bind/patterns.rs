//! Binds the read patterns of `MATCH`, `PREDICT` and `EXTRACT`.

use surmise_common::{Error, Result};

use super::{Binder, Variable};
use crate::datum::{Datum, Type};
use crate::logical::expr::{EdgeFilter, Expr, Labels, Slot};
use crate::logical::operators::{
    LogicalOperator, MatchEdge, MatchNode, MatchPattern, ProposeOperator, RowOperator, VarLengthSpec,
};
use crate::logical::tables::Namespace;
use crate::proposal::ProposeClause;
use crate::syntax::ast;
use crate::syntax::ast::{
    BinaryOperator, EdgeDirection, EdgePattern, ExprKind, Identifier, LengthRange, NodePattern, Pattern, Quantifier,
    UnaryOperator,
};

/// Bounds the cost of join ordering.
const MAX_PATTERN_SIZE: usize = 256;

/// The label tests, property map and `WHERE` condition written inside a node or edge pattern.
pub(super) struct InlinePredicate<'a> {
    slot: Slot,
    is_node: bool,
    label_tests: &'a [ast::LabelExpr],
    properties: &'a Option<ast::Expr>,
    filter: &'a Option<ast::Expr>,
}

impl<'a> InlinePredicate<'a> {
    pub fn from_node(slot: Slot, NodePattern { label_tests, properties, filter, .. }: &'a NodePattern) -> Self {
        Self { slot, is_node: true, label_tests, properties, filter }
    }

    pub fn from_edge(slot: Slot, EdgePattern { type_tests, properties, filter, .. }: &'a EdgePattern) -> Self {
        Self { slot, is_node: false, label_tests: type_tests, properties, filter }
    }
}

/// Builds a [`MatchPattern`].
struct MatchBuilder<'a> {
    pattern: MatchPattern,
    first_slot: Slot,
    /// Whether an unknown label produces a notice. In `PREDICT` and `EXTRACT` it is an error.
    warn_on_unknown_labels: bool,
    /// These are bound last, because they may reference any variable of the clause.
    inline_predicates: Vec<InlinePredicate<'a>>,
}

impl Binder<'_> {
    pub(super) fn bind_match_clause(
        &mut self,
        patterns: &[Pattern],
        filter: Option<&ast::Expr>,
    ) -> Result<Vec<LogicalOperator>> {
        let (mut builder, first_variable) = (self.new_match_builder(), self.scope.variables.len());
        for pattern in patterns {
            let mut left = self.bind_match_node(&pattern.nodes[0], &mut builder)?;
            let mut path = vec![builder.pattern.nodes[left].slot];
            if pattern.shortest.is_some() && pattern.edges.len() != 1 {
                let message = "a shortest path needs a pattern of exactly one edge, such as `(a)-[*]-(b)`";
                return Err(self.make_error(pattern.span, "SyntaxError.InvalidRelationshipPattern", message));
            }
            for (edge, node) in pattern.edges.iter().zip(&pattern.nodes[1..]) {
                let mut edge = match edge.repeated.as_ref().zip(edge.length) {
                    Some((repeated, count)) => {
                        self.bind_repetition(repeated, count, pattern.shortest, builder.pattern.nodes[left].slot)?
                    }
                    None => self.bind_match_edge(edge, pattern.shortest, &mut builder)?,
                };
                edge.endpoints = [left, self.bind_match_node(node, &mut builder)?];
                left = edge.endpoints[1];
                path.push(edge.slot);
                builder.pattern.edges.push(edge);
            }
            self.declare_path_variable(pattern, path)?;
        }
        let mut pattern = self.finish_match(builder, filter)?;
        push_down_path_predicates(&mut pattern);
        let mut operators = vec![LogicalOperator::Match(pattern)];
        operators.extend(self.project_paths(first_variable));
        Ok(operators)
    }

    fn new_match_builder<'a>(&self) -> MatchBuilder<'a> {
        MatchBuilder {
            pattern: MatchPattern::default(),
            first_slot: self.next_slot(),
            warn_on_unknown_labels: true,
            inline_predicates: Vec::new(),
        }
    }

    fn finish_match(&mut self, builder: MatchBuilder<'_>, filter: Option<&ast::Expr>) -> Result<MatchPattern> {
        let mut pattern = builder.pattern;
        for predicate in builder.inline_predicates {
            self.bind_inline_conditions(predicate, &mut pattern.conditions)?;
        }
        if let Some(filter) = filter {
            self.bind_condition(filter)?.split_conjuncts_into(&mut pattern.conditions);
        }
        Ok(pattern)
    }

    pub(super) fn bind_inline_conditions(
        &mut self,
        InlinePredicate { slot, is_node, label_tests, properties, filter }: InlinePredicate<'_>,
        conditions: &mut Vec<Expr>,
    ) -> Result<()> {
        for test in label_tests {
            conditions.push(self.bind_label_test(&Expr::Variable(slot), test, is_node)?);
        }
        match properties {
            Some(ast::Expr { kind: ExprKind::Map(entries), .. }) => {
                for (key, value) in entries {
                    let property =
                        Expr::Property(Box::new(Expr::Variable(slot)), self.intern_read_symbol(Namespace::Key, key));
                    conditions.push(Expr::new_equality(property, self.bind_expr(value)?));
                }
            }
            Some(parameter) => return Err(self.make_parameter_map_error(parameter)),
            None => {}
        }
        if let Some(filter) = filter {
            self.bind_condition(filter)?.split_conjuncts_into(conditions);
        }
        Ok(())
    }

    pub(super) fn make_parameter_map_error(&self, parameter: &ast::Expr) -> Error {
        let message = "a parameter cannot be used as the property map here. Write `{key: $parameter.key}`";
        self.make_error(parameter.span, "SyntaxError.InvalidParameterUse", message)
    }

    pub(super) fn declare_path_variable(&mut self, pattern: &Pattern, path: Vec<Slot>) -> Result<()> {
        if let Some(name) = &pattern.variable {
            self.require_unbound(name)?;
            let (name, value) = (name.text.clone(), Expr::Path(path));
            self.scope.variables.push(Variable { name, value, static_type: Type::Path, non_null: true });
        }
        Ok(())
    }

    /// Assigns slots to the path and group variables from index `first_variable` on, and returns their projection.
    pub(super) fn project_paths(&mut self, first_variable: usize) -> Option<LogicalOperator> {
        let mut items = Vec::new();
        for index in first_variable..self.scope.variables.len() {
            if let Variable { name, value: Expr::Path(_) | Expr::Function(..), .. } = &self.scope.variables[index] {
                let slot = self.allocate_slot(&name.clone());
                items.push((slot, std::mem::replace(&mut self.scope.variables[index].value, Expr::Variable(slot))));
            }
        }
        (!items.is_empty()).then_some(LogicalOperator::Row(RowOperator::Project(items)))
    }

    pub(super) fn bind_labels(&mut self, labels: &ast::Labels, is_read: bool) -> Labels {
        let intern = if is_read { Self::intern_read_symbol } else { Self::intern_symbol };
        labels
            .iter()
            .map(|alternatives| alternatives.iter().map(|label| intern(self, Namespace::Label, label)).collect())
            .collect()
    }

    /// Returns the slot of `name`, if it is in scope. Fails if its type is incompatible with `expected`.
    pub(super) fn find_bound_slot(&self, name: &Option<Identifier>, expected: Type) -> Result<Option<Slot>> {
        let Some((name, variable)) = name.as_ref().and_then(|name| Some((name, self.scope.find_variable(&name.text)?)))
        else {
            return Ok(None);
        };
        match variable.value {
            Expr::Variable(slot) if expected.is_compatible_with(variable.static_type) => Ok(Some(slot)),
            _ => {
                let message = format!(
                    "`{}` is {}, not {}",
                    name.text,
                    variable.static_type.display_name(),
                    expected.display_name()
                );
                Err(self.make_error(name.span, "SyntaxError.VariableTypeConflict", message))
            }
        }
    }

    /// Allocates a slot for a new node or edge of a pattern, and declares `name` if there is one.
    pub(super) fn declare_element(&mut self, name: &Option<Identifier>, static_type: Type) -> Slot {
        let Some(name) = name else { return self.allocate_slot("") };
        let slot = self.declare_variable(&name.text, static_type);
        self.scope.variables.last_mut().into_iter().for_each(|variable| variable.non_null = true);
        slot
    }

    /// Returns the node's index in `builder.pattern.nodes`.
    fn bind_match_node<'a>(&mut self, node: &'a NodePattern, builder: &mut MatchBuilder<'a>) -> Result<usize> {
        if builder.inline_predicates.len() + builder.pattern.edges.len() > 3 * MAX_PATTERN_SIZE {
            let message = format!("one MATCH can have about {MAX_PATTERN_SIZE} edges. Split it into several");
            return Err(self.make_error(node.span, "SyntaxError.PatternTooLarge", message));
        }
        let existing = self.find_bound_slot(&node.variable, Type::Node)?;
        let slot = existing.unwrap_or_else(|| self.declare_element(&node.variable, Type::Node));
        let nodes = &mut builder.pattern.nodes;
        let index = nodes.iter().position(|existing_node| existing_node.slot == slot).unwrap_or_else(|| {
            nodes.push(MatchNode { slot, labels: Vec::new(), bound: slot < builder.first_slot });
            nodes.len() - 1
        });
        nodes[index].labels.extend(self.bind_labels(&node.labels, builder.warn_on_unknown_labels));
        builder.inline_predicates.push(InlinePredicate::from_node(slot, node));
        Ok(index)
    }

    pub(super) fn bind_edge_filter(&mut self, edge: &EdgePattern) -> EdgeFilter {
        EdgeFilter {
            types: edge.types.iter().map(|name| self.intern_read_symbol(Namespace::Type, name)).collect(),
            direction: edge.direction,
        }
    }

    fn bind_match_edge<'a>(
        &mut self,
        edge: &'a EdgePattern,
        shortest: Option<ast::ShortestPathMode>,
        builder: &mut MatchBuilder<'a>,
    ) -> Result<MatchEdge> {
        let length = edge.length.or(shortest.map(|_| LengthRange { min: 1, max: 1 }));
        let static_type = if length.is_some() { Type::List } else { Type::Edge };
        let existing = self.find_bound_slot(&edge.variable, static_type)?;
        if existing
            .is_some_and(|slot| slot >= builder.first_slot || builder.pattern.edges.iter().any(|e| e.slot == slot))
        {
            let message = "one MATCH never uses an edge twice, so this can match nothing. Choose another name";
            return Err(self.make_error(edge.span, "SyntaxError.RelationshipUniquenessViolation", message));
        }
        let edge_filter = self.bind_edge_filter(edge);
        let Some(length) = length else {
            let slot = existing.unwrap_or_else(|| self.declare_element(&edge.variable, static_type));
            builder.inline_predicates.push(InlinePredicate::from_edge(slot, edge));
            return Ok(MatchEdge { slot, bound: existing.is_some(), endpoints: [0, 0], edge_filter, var_length: None });
        };
        let edge_predicates = self.with_nested_scope(|binder| {
            let (item, mut predicates) = (binder.declare_element(&edge.variable, Type::Edge), Vec::new());
            binder.bind_inline_conditions(InlinePredicate::from_edge(item, edge), &mut predicates)?;
            Ok(predicates.into_iter().map(|predicate| (item, predicate)).collect())
        })?;
        let slot = self.declare_element(if existing.is_some() { &None } else { &edge.variable }, static_type);
        builder
            .pattern
            .conditions
            .extend(existing.map(|bound_slot| Expr::new_equality(Expr::Variable(slot), Expr::Variable(bound_slot))));
        let var_length =
            Some(VarLengthSpec { length, shortest, edge_predicates, node_predicates: Vec::new(), repetition: None });
        Ok(MatchEdge { slot, bound: false, endpoints: [0, 0], edge_filter, var_length })
    }

    pub(super) fn bind_propose(&mut self, propose: &ast::Propose) -> Result<Vec<LogicalOperator>> {
        let ast::Propose { keyword, pattern, using, text, filter, top, .. } = propose;
        let ([edge @ EdgePattern { length: None, .. }], None, None) =
            (&pattern.edges[..], &pattern.variable, pattern.shortest)
        else {
            let message = "expected one edge between two nodes, as in `(a)-[p:T]->(b)`";
            return Err(self.make_error(pattern.span, "SyntaxError.InvalidRelationshipPattern", message));
        };
        let text = text.as_ref().map(|text| self.bind_expecting_type(text, &[Type::String])).transpose()?;
        let top = self.bind_row_count(top, "TOP")?;
        let mut builder = MatchBuilder { warn_on_unknown_labels: false, ..self.new_match_builder() };
        let (source, target) = if edge.direction == EdgeDirection::Left { (1, 0) } else { (0, 1) };
        let (source, target) = (&pattern.nodes[source], &pattern.nodes[target]);
        let indices = [self.bind_match_node(source, &mut builder)?, self.bind_match_node(target, &mut builder)?];
        let slot = match &edge.variable {
            Some(name) => self.declare_new_variable(name, Type::Edge)?,
            None => self.allocate_slot(""),
        };
        builder.inline_predicates.push(InlinePredicate::from_edge(slot, edge));
        let MatchPattern { nodes, mut conditions, .. } = self.finish_match(builder, filter.as_ref())?;
        if indices[0] == indices[1] && !nodes[0].bound {
            let message = "the two endpoints need different variables, unless an earlier clause binds the node";
            return Err(self.make_error(pattern.span, "SyntaxError.InvalidRelationshipPattern", message));
        }
        let endpoints = indices.map(|index| {
            let node = nodes[index].clone();
            let reads_only_node =
                |condition: &mut Expr| condition.collect_read_slots().iter().all(|&read| read == node.slot);
            let node_filter = Expr::from_conjuncts(conditions.extract_if(.., reads_only_node).collect());
            (node, node_filter)
        });
        let clause = ProposeClause {
            source_name: using.clone(),
            types: edge.types.clone(),
            directed: edge.direction != EdgeDirection::Either,
            source_labels: source.labels.concat(),
            target_labels: target.labels.concat(),
            has_filter: !conditions.is_empty(),
        };
        let filter = Expr::from_conjuncts(conditions);
        let definition = self.edge_clauses.iter().find(|clause| clause.syntax.keyword == *keyword);
        let propose = ProposeOperator {
            definition: *definition.expect("the parser accepts only registered clauses"),
            clause,
            endpoints,
            edge: slot,
            text,
            filter,
            top,
            limit: None,
        };
        Ok(vec![LogicalOperator::Row(RowOperator::Propose(Box::new(propose)))])
    }
}

/// An upper bound on the length of the edge pattern in `slot`.
struct LengthBound {
    slot: Slot,
    max: u32,
}

/// Returns the bound implied by a condition such as `length(p) <= 3`, where `p` has one edge pattern.
fn extract_length_bound(condition: &Expr) -> Option<LengthBound> {
    let Expr::Binary(operator, length, bound) = condition else { return None };
    let (Expr::Function(function, arguments), &Expr::Constant(Datum::Int(bound))) = (&**length, &**bound) else {
        return None;
    };
    let ("length", [Expr::Path(path)]) = (function.name, &arguments[..]) else { return None };
    let max = match operator {
        BinaryOperator::Equal | BinaryOperator::LessOrEqual => bound,
        BinaryOperator::Less => bound.saturating_sub(1),
        _ => return None,
    };
    (path.len() == 2).then(|| LengthBound { slot: path[1], max: max.clamp(0, u32::MAX.into()) as u32 })
}

/// Pushes length bounds, and `all` or `none` over a path's nodes or edges, into its variable-length edge patterns.
fn push_down_path_predicates(MatchPattern { nodes, edges, conditions }: &mut MatchPattern) {
    let pattern_slots: Vec<Slot> = nodes.iter().filter(|node| !node.bound).map(|node| node.slot).collect();
    let pattern_slots = [pattern_slots, edges.iter().map(|edge| edge.slot).collect()].concat();
    for condition in conditions {
        if let Some(LengthBound { slot, max }) = extract_length_bound(condition) {
            for var_length in edges.iter_mut().filter(|edge| edge.slot == slot).flat_map(|edge| &mut edge.var_length) {
                var_length.length.max = var_length.length.max.min(max);
            }
        }
        let Expr::Quantifier { quantifier, item, list, predicate } = &*condition else { continue };
        let predicate = match quantifier {
            Quantifier::All => (**predicate).clone(),
            Quantifier::None => Expr::Unary(UnaryOperator::Not, predicate.clone()),
            _ => continue,
        };
        let (path, is_node_list) = match &**list {
            Expr::Variable(slot) => (std::slice::from_ref(slot), false),
            Expr::Function(function, arguments)
                if let [Expr::Path(path)] = &arguments[..]
                    && function.result == Type::List =>
            {
                (&path[1..], function.name == "nodes")
            }
            _ => continue,
        };
        if predicate.is_volatile() || predicate.collect_read_slots().iter().any(|slot| pattern_slots.contains(slot)) {
            continue;
        }
        for var_length in
            edges.iter_mut().filter(|edge| path.contains(&edge.slot)).flat_map(|edge| &mut edge.var_length)
        {
            if is_node_list { &mut var_length.node_predicates } else { &mut var_length.edge_predicates }
                .push((*item, predicate.clone()));
        }
    }
}
