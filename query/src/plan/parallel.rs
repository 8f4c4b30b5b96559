//! Chooses the pipeline prefixes that run in parallel.

use super::join_order::CONDITION_COST;
use super::operator::{PhysicalOperator, PlanNode};
use crate::logical::operators::{Aggregate, AggregateKind, NestedKind, RowOperator};

/// Below this cost, about a millisecond, waking worker threads costs more than it saves.
const MIN_PARALLEL_COST: f64 = 400_000.0;

/// The first `pattern_length` operators implement the statement's leading pattern, estimated at `cost` and `rows`.
pub(super) fn mark_parallel_operators(operators: &mut [PlanNode], pattern_length: usize, cost: f64, rows: f64) {
    let is_fold = |operator: &PlanNode| matches!(operator.physical, PhysicalOperator::Fold);
    if cost >= MIN_PARALLEL_COST && operators[..pattern_length].iter().any(is_fold) {
        operators[..pattern_length].iter_mut().for_each(|operator| operator.parallel = is_fold(operator));
        return;
    }
    if let Some(last) = operators.iter_mut().find(|operator| !is_partitionable(operator))
        && let PhysicalOperator::Row(row_operator @ RowOperator::Aggregate(aggregation)) = &last.physical
    {
        let cost = cost + rows * CONDITION_COST * row_operator.collect_expressions().len() as f64;
        last.parallel = cost >= MIN_PARALLEL_COST && aggregation.aggregates.iter().all(is_mergeable);
    }
}

/// Whether `operator` returns the same rows however its input is partitioned.
fn is_partitionable(operator: &PlanNode) -> bool {
    match &operator.physical {
        PhysicalOperator::Row(RowOperator::Filter(_) | RowOperator::Project(_) | RowOperator::Unwind(..)) => true,
        PhysicalOperator::Nested(nested) => {
            matches!(nested.kind, NestedKind::Optional { .. }) && nested.bodies[0].iter().all(is_partitionable)
        }
        PhysicalOperator::Row(_) | PhysicalOperator::Write(_) => false,
        _ => true,
    }
}

/// Aggregates that retain their input values run on one thread, so that `collect` preserves row order.
fn is_mergeable(Aggregate { kind, distinct, .. }: &Aggregate) -> bool {
    use AggregateKind::*;
    match kind {
        Count | Min | Max => true,
        Sum | Average | SampleStdDev | PopulationStdDev => !distinct,
        Collect | ContinuousPercentile | DiscretePercentile => false,
    }
}
