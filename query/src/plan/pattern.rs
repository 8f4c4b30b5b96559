//! Converts a pattern's join order to physical operators, with the optimizations that downstream operators allow.

use surmise_common::Result;

use super::index_selection::PatternElement;
use super::join_order::{EdgeSide, JoinOrderOptimizer, JoinStep, PlannedStep};
use super::operator::{
    Expand, ExpandSpec, ExpandTarget, MAX_FOLD_COLUMNS, PatternSlots, PhysicalOperator, PlanNode, Seek, Traverse,
};
use super::state::{DuplicateMode, InputMode, LiveSlots, Planner, RequiredProperties};
use crate::logical::expr::{Expr, Slot};
use crate::logical::operators::{MatchPattern, RowOperator};
use crate::syntax::ast::EdgeDirection;

/// The assumed number of input rows from earlier clauses.
const DEFAULT_INPUT_ROWS: f64 = 100.0;

/// Below this row count, a fold does not repay the cost of its table.
const MIN_ROWS_TO_FOLD: f64 = 16.0;

/// From this fraction of all edges on, a sequential scan costs less than random reads of their properties.
const MIN_EDGE_SCAN_FRACTION: f64 = 0.25;

/// A pattern's operators, with their estimated cost and output row count.
pub(super) struct PatternPlan {
    pub operators: Vec<PlanNode>,
    pub cost: f64,
    pub rows: f64,
}

/// The operators emitted so far, and the nodes and edges that they bind.
struct PatternPlanBuilder<'a> {
    pattern: &'a MatchPattern,
    bound: Vec<bool>,
    expanded_edges: Vec<usize>,
    operators: Vec<PhysicalOperator>,
}

impl Planner<'_> {
    pub(super) fn plan_pattern(
        &mut self,
        pattern: &MatchPattern,
        live: &LiveSlots,
        required: RequiredProperties,
        input: InputMode,
    ) -> Result<PatternPlan> {
        let estimates = self.estimate_pattern(pattern)?;
        let reads = pattern.conditions.iter().map(Expr::collect_read_slots).collect();
        let order = JoinOrderOptimizer { pattern, estimates: &estimates, live, required, condition_slots: reads };
        let (start, ready) =
            order.create_initial_plan(if input == InputMode::Batches { DEFAULT_INPUT_ROWS } else { 1.0 });
        let mut builder = PatternPlanBuilder {
            pattern,
            bound: start.bound_nodes.clone(),
            expanded_edges: Vec::new(),
            operators: Vec::new(),
        };
        for node in pattern.nodes.iter().filter(|node| node.bound) {
            builder.operators.push(PhysicalOperator::Require { slot: node.slot, labels: node.labels.clone() });
        }
        builder.push_filters(ready);
        let chosen = order.choose_plan(start);
        for PlannedStep { step: next, ready_conditions: mut ready, rows } in chosen.steps {
            if input == InputMode::Start && !required.streaming {
                self.estimate_subquery_evaluations(pattern, &ready, rows, &estimates.selectivities);
            }
            match next {
                JoinStep::Scan { node } => {
                    let slot = builder.bind_target(node).slot;
                    builder.operators.push(PhysicalOperator::Scan { slot, labels: pattern.nodes[node].labels.clone() });
                }
                JoinStep::Seek { node, lookup } => {
                    let (slot, labels) = (builder.bind_target(node).slot, pattern.nodes[node].labels.clone());
                    let lookup = &estimates.lookups[node][lookup];
                    let seek =
                        Seek { slot, labels, key: lookup.key, value: lookup.value.clone(), is_list: lookup.is_list };
                    builder.operators.push(PhysicalOperator::Seek(seek));
                }
                JoinStep::IndexScan(position) => {
                    let candidate = &estimates.index_scans[position];
                    builder.operators.push(PhysicalOperator::IndexScan(candidate.scan.clone()));
                    match candidate.element {
                        PatternElement::Node(node) => builder.bound[node] = true,
                        PatternElement::Edge(edge) => builder.push_endpoints(edge),
                    }
                }
                JoinStep::Expand { edge, side } => builder.push_expand(edge, side, &mut ready),
                JoinStep::Intersect(specs) => {
                    let neighbor = pattern.edges[specs[0].edge].endpoints[1 - specs[0].side];
                    let specs = specs.map(|EdgeSide { edge, side }| builder.build_expand_spec(edge, side));
                    let (to, labels) = (builder.bind_target(neighbor).slot, pattern.nodes[neighbor].labels.clone());
                    builder.operators.push(PhysicalOperator::Intersect { specs, to, labels });
                }
                JoinStep::CountPairs(specs) => {
                    let expands = specs.map(|EdgeSide { edge, side }| {
                        let neighbor = pattern.edges[edge].endpoints[1 - side];
                        let (spec, to) = (builder.build_expand_spec(edge, side), builder.bind_target(neighbor));
                        Expand { spec, to, labels: pattern.nodes[neighbor].labels.clone(), count_only: true }
                    });
                    builder.operators.push(PhysicalOperator::CountPairs(Box::new(expands)));
                }
                JoinStep::Endpoints { edge } => builder.push_endpoints(edge),
            }
            // A fold before the filters evaluates them once per distinct row. Redundant folds are removed later.
            let should_fold =
                required.duplicates != DuplicateMode::Enumerated && !required.streaming && rows >= MIN_ROWS_TO_FOLD;
            builder.operators.extend((should_fold && !ready.is_empty()).then_some(PhysicalOperator::Fold));
            builder.push_filters(ready);
            builder.operators.extend(should_fold.then_some(PhysicalOperator::Fold));
        }
        let mut operators = self.finalize_operators(builder.operators, pattern, live.clone(), required);
        if let (InputMode::Start, [edge], &[count]) = (input, &pattern.edges[..], &estimates.edge_counts[..])
            && edge.edge_filter.direction != EdgeDirection::Either
            && count >= MIN_EDGE_SCAN_FRACTION * f64::from(self.graph.next_edge_id())
        {
            fuse_edge_scan(&mut operators);
        }
        Ok(PatternPlan { operators, cost: chosen.cost, rows: chosen.rows })
    }

    /// Estimates how many of `rows` reach each subquery among the `ready` conditions. Subqueries are evaluated last.
    fn estimate_subquery_evaluations(
        &mut self,
        pattern: &MatchPattern,
        ready: &[usize],
        rows: f64,
        selectivities: &[f64],
    ) {
        for &condition in ready {
            if let Some((subquery, _)) = pattern.conditions[condition].as_subquery_predicate() {
                let others = ready.iter().filter(|&&other| other != condition);
                self.estimated_evaluations[subquery] = others.fold(rows, |rows, &other| rows * selectivities[other]);
            }
        }
    }

    /// Computes each operator's output slots, marks unread expansions as count-only, and removes redundant folds.
    fn finalize_operators(
        &mut self,
        physical_operators: Vec<PhysicalOperator>,
        pattern: &MatchPattern,
        mut live: LiveSlots,
        required: RequiredProperties,
    ) -> Vec<PlanNode> {
        let mut operators = Vec::new();
        for mut physical in physical_operators.into_iter().rev() {
            match &mut physical {
                PhysicalOperator::Expand(Expand { spec, to, count_only, .. }) => {
                    let unread = !live.contains(&spec.edge) && (to.bound || !live.contains(&to.slot));
                    *count_only = unread && required.duplicates != DuplicateMode::Enumerated;
                }
                PhysicalOperator::Traverse(Traverse { spec, var_length, reachability_only, .. }) => {
                    let simple = var_length.length.min <= 1
                        && var_length.shortest.is_none()
                        && var_length.repetition.is_none()
                        && spec.distinct_from.is_empty();
                    *reachability_only =
                        simple && required.duplicates == DuplicateMode::Ignored && !live.contains(&spec.edge);
                }
                _ => {}
            }
            let PatternSlots { reads, binds } = physical.collect_pattern_slots();
            operators.push(self.new_plan_node(physical, &live));
            live.retain(|slot| !binds.contains(slot));
            live.extend(reads);
        }
        operators.reverse();

        let is_edge = |slot: &Slot| pattern.edges.iter().any(|edge| edge.slot == *slot);
        let mut may_have_duplicates = false;
        operators.retain(|PlanNode { physical, output_slots, .. }| {
            if let PhysicalOperator::Fold = physical {
                return output_slots.len() <= MAX_FOLD_COLUMNS
                    && !output_slots.iter().any(is_edge)
                    && std::mem::take(&mut may_have_duplicates);
            }
            let mut columns = std::mem::replace(&mut live, output_slots.iter().copied().collect());
            if !matches!(physical, PhysicalOperator::Expand(Expand { count_only: true, .. })) {
                columns.extend(physical.collect_pattern_slots().binds.into_iter().filter(|slot| !is_edge(slot)));
            }
            may_have_duplicates |= !columns.is_subset(&live);
            true
        });
        fuse_count_scans(operators)
    }
}

/// Fuses a leading scan with the following expansion, if that outputs its edges.
fn fuse_edge_scan(operators: &mut Vec<PlanNode>) {
    if let [
        PlanNode { physical: PhysicalOperator::Scan { labels, .. }, .. },
        PlanNode { physical, output_slots, .. },
        ..,
    ] = &mut operators[..]
        && matches!(physical, PhysicalOperator::Expand(expand) if !expand.to.bound && output_slots.contains(&expand.spec.edge))
        && let PhysicalOperator::Expand(expand) = std::mem::replace(physical, PhysicalOperator::Fold)
    {
        *physical = PhysicalOperator::ScanEdges { labels: std::mem::take(labels), expand };
        operators.remove(0);
    }
}

fn fuse_count_scans(operators: Vec<PlanNode>) -> Vec<PlanNode> {
    let mut fused: Vec<PlanNode> = Vec::new();
    for mut operator in operators {
        if let Some(PlanNode { physical: PhysicalOperator::Scan { slot, labels }, .. }) = fused.last() {
            operator.physical = match operator.physical {
                PhysicalOperator::Expand(expand)
                    if expand.count_only
                        && expand.spec.from == *slot
                        && !expand.to.bound
                        && expand.spec.distinct_from.is_empty()
                        && !operator.output_slots.contains(slot) =>
                {
                    let labels = labels.clone();
                    fused.pop();
                    PhysicalOperator::CountAll { labels, expand }
                }
                other => other,
            };
        }
        fused.push(operator);
    }
    fused
}

impl PatternPlanBuilder<'_> {
    fn push_filters(&mut self, conditions: Vec<usize>) {
        let mut conditions: Vec<_> =
            conditions.into_iter().map(|index| self.pattern.conditions[index].clone()).collect();
        conditions.sort_by_key(|condition| {
            let mut has_subquery = false;
            condition.visit_preorder(&mut |part| has_subquery |= matches!(part, Expr::Subquery { .. }));
            has_subquery
        });
        self.operators
            .extend(conditions.into_iter().map(|condition| PhysicalOperator::Row(RowOperator::Filter(condition))));
    }

    fn bind_target(&mut self, node: usize) -> ExpandTarget {
        ExpandTarget { slot: self.pattern.nodes[node].slot, bound: std::mem::replace(&mut self.bound[node], true) }
    }

    fn build_expand_spec(&mut self, index: usize, side: usize) -> ExpandSpec {
        let edge = &self.pattern.edges[index];
        let earlier_edges = self.expanded_edges.iter().map(|&edge_index| &self.pattern.edges[edge_index]);
        let distinct_from = earlier_edges
            .filter(|earlier| earlier.edge_filter.may_overlap(&edge.edge_filter))
            .map(|earlier| earlier.slot)
            .collect();
        self.expanded_edges.push(index);
        let edge_filter = if side == 0 { edge.edge_filter.clone() } else { edge.edge_filter.reversed() };
        ExpandSpec { from: self.pattern.nodes[edge.endpoints[side]].slot, edge_filter, edge: edge.slot, distinct_from }
    }

    /// Moves the conditions that constrain a shortest-path search from `ready` into the operator.
    fn push_expand(&mut self, index: usize, side: usize, ready: &mut Vec<usize>) {
        let MatchPattern { nodes, edges, conditions } = self.pattern;
        let (edge, neighbor) = (&edges[index], edges[index].endpoints[1 - side]);
        let (spec, to) = (self.build_expand_spec(index, side), self.bind_target(neighbor));
        let labels = if to.bound { Vec::new() } else { nodes[neighbor].labels.clone() };
        let Some(var_length) = edge.var_length.clone() else {
            return self.operators.push(PhysicalOperator::Expand(Expand { spec, to, labels, count_only: false }));
        };
        let on_path = |condition: &mut usize| {
            var_length.shortest.is_some() && conditions[*condition].collect_read_slots().contains(&edge.slot)
        };
        let condition =
            Expr::from_conjuncts(ready.extract_if(.., on_path).map(|index| conditions[index].clone()).collect());
        let traverse =
            Traverse { spec, to, labels, var_length, reversed: side == 1, reachability_only: false, condition };
        self.operators.push(PhysicalOperator::Traverse(traverse));
    }

    fn push_endpoints(&mut self, index: usize) {
        let ExpandSpec { edge_filter, edge, distinct_from, .. } = self.build_expand_spec(index, 0);
        let nodes = self.pattern.edges[index].endpoints;
        let endpoints = nodes.map(|node| self.bind_target(node));
        self.operators.push(PhysicalOperator::Endpoints { edge, edge_filter, endpoints, distinct_from });
        for (node, endpoint) in nodes.into_iter().zip(endpoints).filter(|(_, endpoint)| !endpoint.bound) {
            self.operators.push(PhysicalOperator::Require {
                slot: endpoint.slot,
                labels: self.pattern.nodes[node].labels.clone(),
            });
        }
    }
}
