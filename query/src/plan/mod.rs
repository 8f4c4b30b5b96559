//! Converts logical operators to physical ones. It iterates from the last operator to the first, to propagate the
//! live slots and whether duplicate rows may be counted instead of enumerated. Statistics only choose among
//! equivalent plans, so a plan stays correct when the graph changes.

mod estimate;
pub(crate) mod explain;
mod index_selection;
mod join_order;
pub(crate) mod operator;
mod parallel;
mod pattern;
mod selectivity;
mod state;

use crate::logical::expr::Slot;
use crate::logical::operators::{AggregateKind, Aggregation, LogicalOperator, NestedKind, NestedOperator, RowOperator};
use crate::logical::tables::{BindingTables, Subquery};
use crate::stack::{STACK_RED_ZONE_BYTES, STACK_SEGMENT_BYTES};
use crate::syntax::ast::SubqueryKind;
use operator::{BatchCountPlan, PhysicalOperator, Plan, PlanNode, SemiJoinPlan};
use pattern::PatternPlan;
use state::{DuplicateMode, InputMode, LiveSlots, Planner, RequiredProperties, STREAM_ALL_ROWS};
use surmise_common::Result;
use surmise_storage::Graph;

/// The minimum cost of running a subquery for one row, in units of one enumerated edge.
pub(crate) const SUBQUERY_COST: f64 = 400.0;

pub(crate) fn plan_query(
    logical_operators: &[LogicalOperator],
    outputs: &[Slot],
    tables: &BindingTables,
    graph: &Graph,
) -> Result<Plan> {
    let mut planner =
        Planner { graph, tables, operator_count: 0, estimated_evaluations: vec![0.0; tables.subqueries.len()] };
    let operators = planner.plan_operators(
        logical_operators,
        &mut outputs.iter().copied().collect(),
        STREAM_ALL_ROWS,
        InputMode::Start,
    )?;
    let mut subqueries = Vec::new();
    for &Subquery { kind, ref body, result } in &tables.subqueries {
        let required = match kind {
            SubqueryKind::Exists => RequiredProperties { duplicates: DuplicateMode::Ignored, streaming: true },
            SubqueryKind::Count => RequiredProperties { duplicates: DuplicateMode::Counted, streaming: false },
            SubqueryKind::Collect => STREAM_ALL_ROWS,
        };
        let body = planner.plan_operators(body, &mut result.into_iter().collect(), required, InputMode::Row)?;
        subqueries.push(Subquery { kind, body, result });
    }
    let semi_joins = (0..subqueries.len()).map(|index| planner.plan_semi_join(index)).collect::<Result<_>>()?;
    let batch_counts = (0..subqueries.len()).map(|index| planner.plan_batch_count(index)).collect::<Result<_>>()?;
    let has_late_projection = operators.last().is_some_and(is_independent_projection);
    Ok(Plan {
        operators,
        has_late_projection,
        subqueries,
        semi_joins,
        batch_counts,
        operator_count: planner.operator_count,
    })
}

/// Whether `operator` is a projection whose items are deterministic and do not read each other.
fn is_independent_projection(operator: &PlanNode) -> bool {
    let PhysicalOperator::Row(RowOperator::Project(items)) = &operator.physical else { return false };
    let is_item = |read: &Slot| items.iter().any(|(slot, _)| slot == read);
    items.iter().all(|(_, expr)| !expr.is_volatile() && !expr.collect_read_slots().iter().any(is_item))
}

impl Planner<'_> {
    /// On entry `live` holds the slots read downstream; on return, the slots required from upstream.
    fn plan_operators(
        &mut self,
        logical_operators: &[LogicalOperator],
        live: &mut LiveSlots,
        mut required: RequiredProperties,
        input: InputMode,
    ) -> Result<Vec<PlanNode>> {
        let (mut operators, mut start) = (Vec::new(), None);
        for (index, logical) in logical_operators.iter().enumerate().rev() {
            let pruned;
            let logical = match logical {
                LogicalOperator::Row(RowOperator::Project(items)) => {
                    let items: Vec<_> = items.iter().filter(|(slot, _)| live.contains(slot)).cloned().collect();
                    if items.is_empty() {
                        continue;
                    }
                    pruned = LogicalOperator::Row(RowOperator::Project(items));
                    &pruned
                }
                _ => logical,
            };
            let (input_required, input) =
                (derive_input_requirements(logical, required), if index == 0 { input } else { InputMode::Batches });
            let physical = match logical {
                LogicalOperator::Match(pattern) => {
                    let planned = self.plan_pattern(pattern, live, input_required, input)?;
                    let downstream = if input == InputMode::Start { &logical_operators[1..] } else { &[] };
                    let index_top = self.plan_index_top(pattern, downstream, live, planned.rows)?;
                    if index_top.is_none() {
                        start = (input == InputMode::Start).then_some((
                            planned.operators.len(),
                            planned.cost,
                            planned.rows,
                        ));
                        operators.extend(planned.operators.into_iter().rev());
                    }
                    index_top
                }
                LogicalOperator::Nested(nested) => {
                    Some(PhysicalOperator::Nested(self.plan_nested(logical, nested, live, required, input)?))
                }
                LogicalOperator::Row(logical) => Some(PhysicalOperator::Row(logical.clone())),
                LogicalOperator::Write(write) => Some(PhysicalOperator::Write(write.clone())),
            };
            operators.extend(
                physical.map(|physical| PlanNode {
                    has_writes: logical.has_writes(),
                    ..self.new_plan_node(physical, live)
                }),
            );
            live.extend(logical.collect_read_slots());
            live.retain(|&slot| !logical.defines_slot(slot));
            required = input_required;
        }
        operators.reverse();
        if let Some((length, cost, rows)) = start {
            parallel::mark_parallel_operators(&mut operators, length, cost, rows);
        }
        Ok(operators)
    }

    fn plan_semi_join(&mut self, index: usize) -> Result<Option<SemiJoinPlan>> {
        let subquery = &self.tables.subqueries[index];
        let (SubqueryKind::Exists, [logical @ LogicalOperator::Match(pattern)]) = (subquery.kind, &subquery.body[..])
        else {
            return Ok(None);
        };
        let imports: LiveSlots =
            logical.collect_read_slots().into_iter().filter(|&slot| !logical.defines_slot(slot)).collect();
        let mut pattern = pattern.clone();
        let is_predictable = pattern.edges.iter().all(|edge| edge.var_length.is_none()) && !logical.is_volatile();
        let Some(node) = pattern.nodes.iter_mut().find(|node| node.bound && imports.len() == 1 && is_predictable)
        else {
            return Ok(None);
        };
        node.bound = false;
        let (slot, required) = (node.slot, RequiredProperties { duplicates: DuplicateMode::Ignored, streaming: false });
        let PatternPlan { operators, cost, .. } = self.plan_pattern(&pattern, &imports, required, InputMode::Start)?;
        // The row count is only an estimate, so only patterns with a bounded cost are evaluated eagerly.
        let eager = pattern.edges.len() <= 1 && self.estimated_evaluations[index] >= cost / SUBQUERY_COST;
        Ok(Some(SemiJoinPlan { slot, operators, break_even_rows: (cost / SUBQUERY_COST) as usize, eager }))
    }

    /// Batches only short patterns: in longer ones, folding a single row's paths saves more. `EXISTS` would lose its
    /// early exit, so it is batched only if it is a single node seek.
    fn plan_batch_count(&mut self, index: usize) -> Result<Option<BatchCountPlan>> {
        let Subquery { kind, body, .. } = &self.tables.subqueries[index];
        let [LogicalOperator::Match(pattern)] = &body[..] else { return Ok(None) };
        let is_short = match kind {
            SubqueryKind::Count => {
                pattern.edges.len() <= 2 && pattern.edges.iter().all(|edge| edge.var_length.is_none())
            }
            SubqueryKind::Exists => pattern.nodes.len() == 1 && pattern.edges.is_empty(),
            SubqueryKind::Collect => false,
        };
        if !is_short {
            return Ok(None);
        }
        // This slot is above those of all variables.
        let (row_index_slot, required) = (
            self.tables.slot_names.len() + index,
            RequiredProperties { duplicates: DuplicateMode::Counted, streaming: true },
        );
        let operators =
            self.plan_operators(body, &mut LiveSlots::from([row_index_slot]), required, InputMode::Batches)?;
        let is_correlated_seek = matches!(&operators[0].physical, PhysicalOperator::Seek(seek) if !seek.value.collect_read_slots().is_empty());
        Ok((*kind == SubqueryKind::Count || is_correlated_seek).then_some(BatchCountPlan { row_index_slot, operators }))
    }

    fn new_plan_node(&mut self, physical: PhysicalOperator, output_slots: &LiveSlots) -> PlanNode {
        self.operator_count += 1;
        PlanNode {
            id: self.operator_count - 1,
            physical,
            output_slots: output_slots.iter().copied().collect(),
            has_writes: false,
            parallel: false,
        }
    }

    fn plan_nested(
        &mut self,
        logical: &LogicalOperator,
        nested: &NestedOperator<LogicalOperator>,
        live: &LiveSlots,
        required: RequiredProperties,
        input: InputMode,
    ) -> Result<NestedOperator<PlanNode>> {
        let mut body_outputs: LiveSlots = live.range(nested.first_slot..).copied().collect();
        let (required, input) = match nested.kind {
            NestedKind::Optional { row_index_slot } => {
                body_outputs.insert(row_index_slot);
                (RequiredProperties { streaming: true, ..required }, InputMode::Batches)
            }
            // A call does not preserve the multiplicities of its output rows.
            NestedKind::Call { .. } => {
                let duplicates = if required.duplicates == DuplicateMode::Ignored {
                    DuplicateMode::Ignored
                } else {
                    DuplicateMode::Enumerated
                };
                (
                    RequiredProperties { duplicates, ..required },
                    if input == InputMode::Start { InputMode::Start } else { InputMode::Row },
                )
            }
            NestedKind::Merge { .. } => {
                body_outputs.extend(logical.collect_read_slots().into_iter().filter(|&slot| slot >= nested.first_slot));
                (STREAM_ALL_ROWS, InputMode::Row)
            }
        };
        let plan_body = |body: &Vec<LogicalOperator>| {
            stacker::maybe_grow(STACK_RED_ZONE_BYTES, STACK_SEGMENT_BYTES, || {
                self.plan_operators(body, &mut body_outputs.clone(), required, input)
            })
        };
        let bodies = nested.bodies.iter().map(plan_body).collect::<Result<_>>()?;
        Ok(NestedOperator { kind: nested.kind.clone(), bodies, first_slot: nested.first_slot })
    }
}

/// Returns the properties that `logical` requires of its input, given `output_required`.
fn derive_input_requirements(logical: &LogicalOperator, output_required: RequiredProperties) -> RequiredProperties {
    let enumerated = RequiredProperties { duplicates: DuplicateMode::Enumerated, ..output_required };
    match logical {
        LogicalOperator::Match(_) | LogicalOperator::Row(_) if logical.is_volatile() => enumerated,
        LogicalOperator::Match(_) => output_required,
        LogicalOperator::Nested(NestedOperator { kind: NestedKind::Optional { .. }, bodies, .. }) => bodies[0]
            .iter()
            .rfold(output_required, |output_required, logical| derive_input_requirements(logical, output_required)),
        LogicalOperator::Row(RowOperator::Filter(_) | RowOperator::Project(_) | RowOperator::Unwind(..)) => {
            output_required
        }
        LogicalOperator::Row(RowOperator::Distinct(_)) => {
            RequiredProperties { duplicates: DuplicateMode::Ignored, ..output_required }
        }
        LogicalOperator::Row(RowOperator::Aggregate(aggregation)) => {
            RequiredProperties { duplicates: derive_duplicate_mode(aggregation), streaming: false }
        }
        LogicalOperator::Row(RowOperator::Sort(..)) | LogicalOperator::Write(_) => {
            RequiredProperties { duplicates: DuplicateMode::Enumerated, streaming: false }
        }
        LogicalOperator::Row(RowOperator::LimitOffset(_)) => STREAM_ALL_ROWS,
        LogicalOperator::Row(_) | LogicalOperator::Nested(_) => enumerated,
    }
}

fn derive_duplicate_mode(aggregation: &Aggregation) -> DuplicateMode {
    use AggregateKind::*;
    let duplicate_sensitive = aggregation.aggregates.iter().filter(|aggregate| !aggregate.distinct);
    duplicate_sensitive.fold(DuplicateMode::Ignored, |duplicates, aggregate| match aggregate.kind {
        Min | Max => duplicates,
        Count | Sum | Average | SampleStdDev | PopulationStdDev if duplicates != DuplicateMode::Enumerated => {
            DuplicateMode::Counted
        }
        _ => DuplicateMode::Enumerated,
    })
}
