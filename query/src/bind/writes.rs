//! Binds the write clauses.

use surmise_common::Result;

use super::Binder;
use crate::datum::Type;
use crate::functions::labels::HAS_ALL_LABELS;
use crate::logical::expr::{Expr, Slot};
use crate::logical::operators::{
    CreateItem, LogicalOperator, MatchEdge, MatchNode, MatchPattern, NestedKind, NestedOperator, NewElement,
    UpdateItem, WriteOperator, WrittenName,
};
use crate::logical::tables::Namespace;
use crate::syntax::ast;
use crate::syntax::ast::{EdgeDirection, EdgePattern, ExprKind, LabelExpr, NodePattern, Pattern};

const ENTITY_TYPES: &[Type] = &[Type::Node, Type::Edge];

/// The elements that a pattern creates, and the equivalent match pattern for `MERGE`.
#[derive(Default)]
struct CreatePattern {
    items: Vec<CreateItem>,
    pattern: MatchPattern,
    is_merge: bool,
}

impl Binder<'_> {
    pub(super) fn bind_create(&mut self, patterns: &[Pattern]) -> Result<Vec<LogicalOperator>> {
        let (mut create_pattern, first_variable) = (CreatePattern::default(), self.scope.variables.len());
        patterns.iter().try_for_each(|pattern| self.bind_create_pattern(pattern, &mut create_pattern))?;
        Ok([LogicalOperator::Write(WriteOperator::Create(create_pattern.items))]
            .into_iter()
            .chain(self.project_paths(first_variable))
            .collect())
    }

    pub(super) fn bind_merge(
        &mut self,
        pattern: &Pattern,
        on_create: &[ast::UpdateItem],
        on_match: &[ast::UpdateItem],
    ) -> Result<Vec<LogicalOperator>> {
        let (first_slot, first_variable) = (self.next_slot(), self.scope.variables.len());
        let mut create_pattern = CreatePattern { is_merge: true, ..CreatePattern::default() };
        self.bind_create_pattern(pattern, &mut create_pattern)?;
        let (on_create, on_match) = (self.bind_update_items(on_create)?, self.bind_update_items(on_match)?);
        let kind = NestedKind::Merge { create: create_pattern.items, on_create, on_match };
        let merge = LogicalOperator::Nested(NestedOperator {
            kind,
            bodies: vec![vec![LogicalOperator::Match(create_pattern.pattern)]],
            first_slot,
        });
        Ok([merge].into_iter().chain(self.project_paths(first_variable)).collect())
    }

    fn bind_create_pattern(&mut self, pattern: &Pattern, create_pattern: &mut CreatePattern) -> Result<()> {
        let filtered = pattern
            .nodes
            .iter()
            .any(|node| node.filter.is_some() || node.labels.iter().any(|alternatives| alternatives.len() > 1));
        let node_tests = pattern.nodes.iter().flat_map(|node| &node.label_tests);
        let mut tests = node_tests.chain(pattern.edges.iter().flat_map(|edge| &edge.type_tests));
        let filtered = filtered || tests.any(|test| test.as_assignable().is_none());
        if filtered || pattern.shortest.is_some() || pattern.edges.iter().any(|edge| edge.filter.is_some()) {
            let message =
                "a CREATE or MERGE pattern cannot have WHERE, the label operators `|`, `!` or `%`, or a shortest path";
            return Err(self.make_error(pattern.span, "SyntaxError.UnexpectedSyntax", message));
        }
        let mut left = self.bind_create_node(&pattern.nodes[0], pattern.edges.is_empty(), create_pattern)?;
        let mut path = vec![create_pattern.pattern.nodes[left].slot];
        for (edge, node) in pattern.edges.iter().zip(&pattern.nodes[1..]) {
            let right = self.bind_create_node(node, false, create_pattern)?;
            path.push(self.bind_create_edge(edge, [left, right], create_pattern)?);
            left = right;
        }
        self.declare_path_variable(pattern, path)
    }

    /// Returns the node's index in `create_pattern.pattern.nodes`.
    fn bind_create_node(
        &mut self,
        node: &NodePattern,
        is_isolated: bool,
        create_pattern: &mut CreatePattern,
    ) -> Result<usize> {
        self.check_slot_limit(node.span)?;
        if let (Some(slot), Some(name)) = (self.find_bound_slot(&node.variable, Type::Node)?, &node.variable) {
            if is_isolated || !node.labels.is_empty() || !node.label_tests.is_empty() || node.properties.is_some() {
                return Err(self.make_already_bound_error(name));
            }
            let nodes = &mut create_pattern.pattern.nodes;
            return Ok(nodes.iter().position(|existing| existing.slot == slot).unwrap_or_else(|| {
                nodes.push(MatchNode { slot, labels: Vec::new(), bound: true });
                nodes.len() - 1
            }));
        }
        let properties = self.bind_create_properties(&node.properties, create_pattern)?;
        let dynamic_labels = self.bind_written_names(node.label_tests.iter().filter_map(LabelExpr::as_assignable))?;
        let slot = self.declare_element(&node.variable, Type::Node);
        let labels: Vec<_> =
            node.labels.iter().flatten().map(|label| self.intern_written_symbol(Namespace::Label, label)).collect();
        let required_labels = labels.iter().map(|&label| vec![label]).collect();
        create_pattern.pattern.nodes.push(MatchNode { slot, labels: required_labels, bound: false });
        let labels = labels.into_iter().map(WrittenName::Static).chain(dynamic_labels).collect();
        self.add_create_item(CreateItem { slot, element: NewElement::Node { labels }, properties }, create_pattern);
        Ok(create_pattern.pattern.nodes.len() - 1)
    }

    fn bind_create_edge(
        &mut self,
        edge: &EdgePattern,
        endpoints: [usize; 2],
        create_pattern: &mut CreatePattern,
    ) -> Result<Slot> {
        edge.variable.iter().try_for_each(|name| self.require_unbound(name))?;
        let reject = |code, message| Err(self.make_error(edge.span, code, message));
        if edge.length.is_some() {
            return reject("SyntaxError.CreatingVarLength", "an edge of variable length cannot be created");
        }
        if edge.types.len() + edge.type_tests.len() != 1 {
            return reject("SyntaxError.NoSingleRelationshipType", "a new edge needs exactly one type, as in `[:T]`");
        }
        if edge.direction == EdgeDirection::Either && !create_pattern.is_merge {
            return reject("SyntaxError.RequiresDirectedRelationship", "a new edge needs one direction, `->` or `<-`");
        }
        let properties = self.bind_create_properties(&edge.properties, create_pattern)?;
        let edge_type =
            match self.bind_written_names(edge.type_tests.iter().filter_map(LabelExpr::as_assignable))?.pop() {
                Some(dynamic_type) => dynamic_type,
                None => WrittenName::Static(self.intern_written_symbol(Namespace::Type, &edge.types[0])),
            };
        let slot = self.declare_element(&edge.variable, Type::Edge);
        let [left, right] = endpoints.map(|endpoint| create_pattern.pattern.nodes[endpoint].slot);
        let (source, target) = if edge.direction == EdgeDirection::Left { (right, left) } else { (left, right) };
        let element = NewElement::Edge { edge_type, source, target };
        create_pattern.pattern.edges.push(MatchEdge {
            slot,
            bound: false,
            endpoints,
            edge_filter: self.bind_edge_filter(edge),
            var_length: None,
        });
        self.add_create_item(CreateItem { slot, element, properties }, create_pattern);
        Ok(slot)
    }

    fn bind_create_properties(
        &mut self,
        properties: &Option<ast::Expr>,
        create_pattern: &CreatePattern,
    ) -> Result<Option<Expr>> {
        match properties {
            Some(parameter @ ast::Expr { kind: ExprKind::Parameter(_), .. }) if create_pattern.is_merge => {
                Err(self.make_parameter_map_error(parameter))
            }
            _ => properties.as_ref().map(|properties| self.bind_expr(properties)).transpose(),
        }
    }

    fn bind_written_names<'a>(&mut self, names: impl Iterator<Item = &'a ast::Expr>) -> Result<Vec<WrittenName>> {
        names.map(|names| self.bind_dynamic_names(names).map(WrittenName::Dynamic)).collect()
    }

    fn add_create_item(&mut self, item: CreateItem, create_pattern: &mut CreatePattern) {
        let names = match &item.element {
            NewElement::Node { labels } => &labels[..],
            NewElement::Edge { edge_type, .. } => std::slice::from_ref(edge_type),
        };
        for name in names.iter().filter(|_| create_pattern.is_merge) {
            if let WrittenName::Dynamic(names) = name {
                let arguments = vec![Expr::Variable(item.slot), names.clone()];
                create_pattern.pattern.conditions.push(Expr::Function(&HAS_ALL_LABELS, arguments));
            }
        }
        if let Some(Expr::Map(entries)) = &item.properties {
            for (key, value) in entries {
                let property = Expr::Property(
                    Box::new(Expr::Variable(item.slot)),
                    self.intern_written_symbol(Namespace::Key, key),
                );
                create_pattern
                    .pattern
                    .conditions
                    .extend(create_pattern.is_merge.then(|| Expr::new_equality(property, value.clone())));
            }
        }
        create_pattern.items.push(item);
    }

    pub(super) fn bind_update_items(&mut self, updates: &[ast::UpdateItem]) -> Result<Vec<UpdateItem>> {
        updates.iter().map(|update| self.bind_update_item(update)).collect()
    }

    fn bind_update_item(&mut self, update: &ast::UpdateItem) -> Result<UpdateItem> {
        Ok(match update {
            ast::UpdateItem::Property { target, key, value } => {
                if let ExprKind::Text(key) = &key.kind {
                    self.intern_written_symbol(Namespace::Key, key);
                }
                let (target, key) =
                    (self.bind_expecting_type(target, ENTITY_TYPES)?, self.bind_expecting_type(key, &[Type::String])?);
                UpdateItem::Property {
                    target,
                    key,
                    value: value.as_ref().map_or(Ok(Expr::NULL), |value| self.bind_expr(value))?,
                }
            }
            ast::UpdateItem::Properties { target, map, replace } => {
                let (target, map) = (
                    self.bind_expecting_type(target, ENTITY_TYPES)?,
                    self.bind_expecting_type(map, &[Type::Map, Type::Node, Type::Edge])?,
                );
                if let Expr::Map(entries) = &map {
                    for (key, _) in entries {
                        self.intern_written_symbol(Namespace::Key, key);
                    }
                }
                UpdateItem::Properties { target, map, replace: *replace }
            }
            ast::UpdateItem::Labels { target, labels, dynamic_labels, add } => {
                let mut names = self.bind_written_names(dynamic_labels.iter())?;
                names.extend(
                    labels.iter().map(|label| WrittenName::Static(self.intern_written_symbol(Namespace::Label, label))),
                );
                UpdateItem::Labels {
                    target: self.bind_expecting_type(target, &[Type::Node])?,
                    labels: names,
                    add: *add,
                }
            }
        })
    }

    pub(super) fn bind_delete_target(&mut self, target: &ast::Expr) -> Result<Expr> {
        if matches!(target.kind, ExprKind::HasLabels(..)) {
            return Err(self.make_error(target.span, "SyntaxError.InvalidDelete", "DELETE takes no label. Use REMOVE"));
        }
        if matches!(target.kind, ExprKind::Binary(..)) {
            return Err(self.make_error(
                target.span,
                "SyntaxError.InvalidArgumentType",
                "expected a node, an edge or a path",
            ));
        }
        self.bind_expecting_type(target, &[Type::Node, Type::Edge, Type::Path, Type::List])
    }
}
