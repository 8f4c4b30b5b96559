//! Binds quantified path patterns. Inside the parentheses a variable is one element, and outside them it is a list.

use itertools::Itertools;
use surmise_common::Result;

use super::patterns::InlinePredicate;
use super::{Binder, Variable};
use crate::datum::Type;
use crate::functions::labels::COLLECT_GROUP;
use crate::logical::expr::{EdgeFilter, Expr, Slot};
use crate::logical::operators::{MatchEdge, Repetition, VarLengthSpec};
use crate::syntax::ast::{EdgeDirection, Identifier, LengthRange, RepeatedPattern, ShortestPathMode};

impl Binder<'_> {
    /// Binds `repeated` as a variable-length edge that starts at the node in `start_slot`.
    pub(super) fn bind_repetition(
        &mut self,
        repeated: &RepeatedPattern,
        repetition_count: LengthRange,
        shortest: Option<ShortestPathMode>,
        start_slot: Slot,
    ) -> Result<MatchEdge> {
        let pattern = &repeated.pattern;
        let node_names = pattern.nodes.iter().map(|node| &node.variable);
        let names = node_names.interleave(pattern.edges.iter().map(|edge| &edge.variable)).collect_vec();
        names.iter().copied().flatten().try_for_each(|name| self.require_unbound(name))?;
        let repetition = self.with_nested_scope(|binder| binder.bind_repeated_pattern(repeated, &names))?;

        let (slot, edge_count) = (self.allocate_slot(""), pattern.edges.len());
        let named_positions = names.iter().enumerate().filter_map(|(position, name)| Some((position, name.as_ref()?)));
        for (position, name) in named_positions.unique_by(|(_, name)| &name.text) {
            let [position, edge_count] = [position, edge_count].map(|count| Expr::Constant(count.into()));
            let value = Expr::Function(&COLLECT_GROUP, vec![Expr::Path(vec![start_slot, slot]), position, edge_count]);
            let variable = Variable { name: name.text.clone(), value, static_type: Type::List, non_null: true };
            self.scope.variables.push(variable);
        }

        let [min, max] =
            [repetition_count.min, repetition_count.max].map(|count| count.saturating_mul(edge_count as u32));
        let mut var_length = VarLengthSpec {
            length: LengthRange { min, max },
            shortest,
            edge_predicates: Vec::new(),
            node_predicates: Vec::new(),
            repetition: None,
        };
        let edge_filter = merge_edge_filters(&repetition.edge_filters);
        let edge_slot = repetition.slots.start + 1;
        let mut read_slots = repetition.conditions.iter().flat_map(Expr::collect_read_slots);
        if edge_count == 1 && read_slots.all(|read| read == edge_slot || !repetition.slots.contains(&read)) {
            var_length
                .edge_predicates
                .extend(repetition.conditions.into_iter().map(|condition| (edge_slot, condition)));
        } else if shortest.is_some() {
            let message = "a shortest path can repeat only one edge, with no condition on its nodes. \
                Use WHERE all(n IN nodes(p) WHERE ...)";
            return Err(self.make_error(pattern.span, "SyntaxError.InvalidRelationshipPattern", message));
        } else {
            var_length.repetition = Some(Box::new(repetition));
        }
        Ok(MatchEdge { slot, bound: false, endpoints: [0, 0], edge_filter, var_length: Some(var_length) })
    }

    /// `names` are the variables of the nodes and edges, alternating.
    fn bind_repeated_pattern(
        &mut self,
        RepeatedPattern { pattern, filter }: &RepeatedPattern,
        names: &[&Option<Identifier>],
    ) -> Result<Repetition> {
        let (first_slot, mut conditions) = (self.next_slot(), Vec::new());
        for (&name, element_type) in names.iter().zip([Type::Node, Type::Edge].into_iter().cycle()) {
            let earlier_slot = self.find_bound_slot(name, element_type)?;
            let slot = self.declare_element(name, element_type);
            conditions
                .extend(earlier_slot.map(|earlier| Expr::new_equality(Expr::Variable(earlier), Expr::Variable(slot))));
        }
        let slots = first_slot..self.next_slot();
        for (node, slot) in pattern.nodes.iter().zip(slots.clone().step_by(2)) {
            let labels = self.bind_labels(&node.labels, true);
            conditions.extend((!labels.is_empty()).then(|| Expr::HasLabels(Box::new(Expr::Variable(slot)), labels)));
            self.bind_inline_conditions(InlinePredicate::from_node(slot, node), &mut conditions)?;
        }
        for (edge, slot) in pattern.edges.iter().zip(slots.clone().skip(1).step_by(2)) {
            self.bind_inline_conditions(InlinePredicate::from_edge(slot, edge), &mut conditions)?;
        }
        if let Some(filter) = filter {
            self.bind_condition(filter)?.split_conjuncts_into(&mut conditions);
        }
        let edge_filters = pattern.edges.iter().map(|edge| self.bind_edge_filter(edge)).collect();
        Ok(Repetition { edge_filters, slots, conditions })
    }
}

/// Returns a filter that accepts every edge that any of `filters` does.
fn merge_edge_filters(filters: &[EdgeFilter]) -> EdgeFilter {
    let has_untyped_edge = filters.iter().any(|filter| filter.types.is_empty());
    let types =
        filters.iter().filter(|_| !has_untyped_edge).flat_map(|filter| &filter.types).copied().unique().collect();
    let direction = filters.iter().map(|filter| filter.direction).all_equal_value().unwrap_or(EdgeDirection::Either);
    EdgeFilter { types, direction }
}
