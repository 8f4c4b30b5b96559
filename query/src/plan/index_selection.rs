//! Finds the range indexes that can start a pattern, or deliver it in the order of a following `ORDER BY ... LIMIT`.

use surmise_common::Result;
use surmise_storage::{EntityKind, IndexDefinition, IndexKind, KeyId};

use super::operator::{IndexCondition, IndexScan, IndexTop, PhysicalOperator};
use super::selectivity::{NON_UNIQUE_MATCH_EXPONENT, estimate_selectivity};
use super::state::{InputMode, LiveSlots, Planner, STREAM_ALL_ROWS};
use crate::logical::expr::{Expr, Slot, Symbol};
use crate::logical::operators::{LogicalOperator, MatchPattern, RowOperator};
use crate::syntax::ast::BinaryOperator;

/// An ordered scan is not used if it would read more entries than this for each row, as other starts are then cheaper.
const MAX_ENTRIES_PER_ROW: f64 = 100.0;

/// A node or an edge of a pattern, by its index.
#[derive(Clone, Copy)]
pub(super) enum PatternElement {
    Node(usize),
    Edge(usize),
}

pub(super) struct IndexCandidate {
    pub element: PatternElement,
    pub scan: IndexScan,
    /// The key after those of `scan.equalities`, by which the entries are ordered.
    next_key: Option<KeyId>,
    /// The number of entries in the index.
    pub entry_count: f64,
    /// The estimated fraction of them that the scan reads.
    pub selectivity: f64,
}

impl Planner<'_> {
    fn resolve_symbol(&self, symbol: Symbol) -> Option<u32> {
        let symbol = &self.tables.symbols[symbol];
        symbol.namespace.get_interner(self.graph.catalog()).get_id(&symbol.name)
    }

    /// Returns a candidate for each range index and each unbound element that it covers, with or without conditions.
    pub(super) fn find_index_candidates(&self, pattern: &MatchPattern) -> Result<Vec<IndexCandidate>> {
        let mut candidates = Vec::new();
        for index in self.graph.catalog().indexes.iter().filter(|index| index.kind == IndexKind::Range) {
            let is_owner =
                |names: &[Symbol]| matches!(*names, [name] if self.resolve_symbol(name) == Some(index.owners[0]));
            if index.entity == EntityKind::Node {
                for (position, node) in pattern.nodes.iter().enumerate() {
                    if !node.bound && node.labels.iter().any(|alternatives| is_owner(alternatives)) {
                        let entry_count = self.graph.nodes_with_label(index.owners[0])?.len();
                        candidates.push(self.build_candidate(
                            pattern,
                            PatternElement::Node(position),
                            index,
                            entry_count,
                        ));
                    }
                }
                continue;
            }
            for (position, edge) in pattern.edges.iter().enumerate() {
                if !edge.bound && edge.var_length.is_none() && is_owner(&edge.edge_filter.types) {
                    let entry_count = self.graph.edge_count(index.owners[0]);
                    candidates.push(self.build_candidate(pattern, PatternElement::Edge(position), index, entry_count));
                }
            }
        }
        Ok(candidates)
    }

    fn build_candidate(
        &self,
        pattern: &MatchPattern,
        element: PatternElement,
        index: &IndexDefinition,
        entry_count: u64,
    ) -> IndexCandidate {
        let (slot, labels) = match element {
            PatternElement::Node(node) => (pattern.nodes[node].slot, pattern.nodes[node].labels.clone()),
            PatternElement::Edge(edge) => (pattern.edges[edge].slot, Vec::new()),
        };
        let (mut equalities, mut bounds) = (Vec::new(), Vec::new());
        for &key in &index.keys {
            let conditions = pattern.conditions.iter().enumerate();
            let conditions =
                conditions.filter_map(|(position, condition)| to_index_condition(slot, position, condition));
            let conditions: Vec<_> =
                conditions.filter(|condition| self.resolve_symbol(condition.key) == Some(key)).collect();
            let Some(equality) = conditions.iter().find(|condition| condition.operator == BinaryOperator::Equal) else {
                bounds = conditions;
                break;
            };
            equalities.push(equality.clone());
        }
        let entry_count = (entry_count as f64).max(1.0);
        let equal_count = equalities.iter().fold(entry_count, |count, _| count.powf(NON_UNIQUE_MATCH_EXPONENT));
        let bound_selectivities = bounds.iter().map(|bound| estimate_selectivity(&pattern.conditions[bound.condition]));
        IndexCandidate {
            element,
            next_key: index.keys.get(equalities.len()).copied(),
            entry_count,
            selectivity: bound_selectivities.product::<f64>() * equal_count / entry_count,
            scan: IndexScan { slot, entity: index.entity, labels, index_id: index.id, equalities, bounds },
        }
    }

    /// Returns an [`IndexTop`] for `pattern`, if `downstream` starts with a top-k sort by an indexed property.
    /// `estimated_rows` is the number of matches of the pattern.
    pub(super) fn plan_index_top(
        &mut self,
        pattern: &MatchPattern,
        downstream: &[LogicalOperator],
        live: &LiveSlots,
        estimated_rows: f64,
    ) -> Result<Option<PhysicalOperator>> {
        let projections = downstream.iter().map_while(|operator| match operator {
            LogicalOperator::Row(RowOperator::Project(items)) => Some(items),
            _ => None,
        });
        let Some(LogicalOperator::Row(RowOperator::Sort(keys, limit_offset))) =
            downstream.get(projections.clone().count())
        else {
            return Ok(None);
        };
        let items: Vec<_> = projections.flatten().collect();
        let Expr::Property(base, key) = resolve_projected(&keys[0].expr, &items) else { return Ok(None) };
        let (&Expr::Variable(slot), Some(sort_key), Some(_)) =
            (resolve_projected(base, &items), self.resolve_symbol(*key), &limit_offset.limit)
        else {
            return Ok(None);
        };
        let count_entries = |candidate: &IndexCandidate| candidate.entry_count * candidate.selectivity;
        let candidates = self.find_index_candidates(pattern)?.into_iter().filter(|candidate| {
            (candidate.scan.slot, candidate.next_key) == (slot, Some(sort_key))
                && candidate
                    .scan
                    .collect_read_slots()
                    .iter()
                    .all(|&read| !LogicalOperator::Match(pattern.clone()).defines_slot(read))
                && count_entries(candidate) <= MAX_ENTRIES_PER_ROW * estimated_rows
        });
        let Some(IndexCandidate { element, scan, .. }) =
            candidates.min_by(|a, b| count_entries(a).total_cmp(&count_entries(b)))
        else {
            return Ok(None);
        };
        let mut rest = pattern.clone();
        match element {
            PatternElement::Node(node) => rest.nodes[node].bound = true,
            PatternElement::Edge(edge) => rest.edges[edge].bound = true,
        }
        let body = self.plan_pattern(&rest, live, STREAM_ALL_ROWS, InputMode::Batches)?.operators;
        let top =
            IndexTop { scan, sort_key, is_descending: keys[0].descending, limit_offset: limit_offset.clone(), body };
        Ok(Some(PhysicalOperator::IndexTop(Box::new(top))))
    }
}

/// Replaces a variable by the expression that one of the projection `items` assigns to it.
fn resolve_projected<'a>(mut expr: &'a Expr, items: &[&'a (Slot, Expr)]) -> &'a Expr {
    for (slot, value) in items.iter().rev() {
        if matches!(expr, Expr::Variable(read) if read == slot) {
            expr = value;
        }
    }
    expr
}

/// Returns `condition` as a comparison of a property of the element in `slot`, if an index can serve it.
fn to_index_condition(slot: Slot, position: usize, condition: &Expr) -> Option<IndexCondition> {
    use BinaryOperator::*;
    let Expr::Binary(operator, left, right) = condition else { return None };
    let mirrored = match operator {
        Equal => Some(Equal),
        Less => Some(Greater),
        LessOrEqual => Some(GreaterOrEqual),
        Greater => Some(Less),
        GreaterOrEqual => Some(LessOrEqual),
        StartsWith => None,
        _ => return None,
    };
    [(Some(*operator), left, right), (mirrored, right, left)].into_iter().find_map(|(operator, subject, value)| {
        let Expr::Property(base, key) = &**subject else { return None };
        let is_usable = matches!(**base, Expr::Variable(found) if found == slot)
            && !value.is_volatile()
            && !value.collect_read_slots().contains(&slot);
        is_usable.then_some(IndexCondition {
            condition: position,
            key: *key,
            operator: operator?,
            value: (**value).clone(),
        })
    })
}
