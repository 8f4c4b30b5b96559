//! A chain of read-only operators, each with its state for one execution.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use surmise_common::{Error, ErrorKind, Result};

use super::{
    aggregate, count, expand, filter, fold, index_scan, intersect, load_csv, nested, parallel, propose, rows, scan,
    seek, sort, traverse,
};
use crate::logical::expr::Slot;
use crate::logical::operators::RowOperator;
use crate::plan::operator::{PhysicalOperator, PlanNode};
use crate::runtime::batch::{BatchConsumer, RowBatch};
use crate::runtime::context::QueryContext;
use crate::runtime::stage::{BoxedStage, Stage};
use crate::stack::with_stack;

struct Pipeline<'a> {
    cx: QueryContext<'a>,
    stages: Vec<(BoxedStage<'a>, &'a PlanNode)>,
}

/// The [`PipelineFactory`](crate::runtime::context::PipelineFactory) of every execution.
pub(crate) fn create_pipeline<'a>(cx: QueryContext<'a>, operators: &'a [PlanNode]) -> Result<BoxedStage<'a>> {
    Ok(Box::new(Pipeline::new(cx, operators)?))
}

fn create_sequential_pipeline<'a>(cx: QueryContext<'a>, operators: &'a [PlanNode]) -> Result<BoxedStage<'a>> {
    Ok(Box::new(Pipeline::new_sequential(cx, operators)?))
}

impl<'a> Pipeline<'a> {
    fn new(cx: QueryContext<'a>, operators: &'a [PlanNode]) -> Result<Self> {
        let mut stages = Vec::with_capacity(operators.len());
        let mut start = 0;
        // Profiling reports time per operator, which parallel execution would distort.
        let has_threads = || rayon::current_num_threads() > 1 && cx.state.metrics.is_none();
        for (position, last) in operators.iter().enumerate().filter(|(_, last)| last.parallel && has_threads()) {
            // The threads need rows to partition, so the first high-cardinality operator runs sequentially.
            let is_low_cardinality = |operator: &&PlanNode| {
                matches!(operator.physical, PhysicalOperator::Seek(_) | PhysicalOperator::Row(_))
            };
            let parallel_start = if start > 0 {
                start
            } else {
                position.min(operators.iter().take_while(is_low_cardinality).count() + 1)
            };
            if parallel_start < position || !matches!(last.physical, PhysicalOperator::Fold) {
                stages.extend(Self::new_sequential(cx, &operators[start..parallel_start])?.stages);
                stages.push((
                    parallel::create_parallel_stage(
                        cx,
                        &operators[parallel_start..=position],
                        create_sequential_pipeline,
                    )?,
                    last,
                ));
                start = position + 1;
            }
        }
        for operator in &operators[start..] {
            stages.push((create_stage(cx, operator)?, operator));
        }
        Ok(Self { cx, stages })
    }

    fn new_sequential(cx: QueryContext<'a>, operators: &'a [PlanNode]) -> Result<Self> {
        let stages = operators.iter().map(|operator| Ok((create_stage(cx, operator)?, operator)));
        Ok(Self { cx, stages: stages.collect::<Result<_>>()? })
    }
}

impl Stage for Pipeline<'_> {
    fn push(&mut self, batch: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        drive_stages(self.cx, &mut self.stages, Some(batch), next)
    }

    fn finish(&mut self, next: &mut BatchConsumer<'_>) -> Result<()> {
        (0..self.stages.len())
            .try_for_each(|first| drive_stages(self.cx, &mut self.stages[first..], None, next).map(drop))
    }
}

/// Pushes `batch` into the first of `stages`, or finishes that stage if `batch` is `None`.
fn drive_stages(
    cx: QueryContext<'_>,
    stages: &mut [(BoxedStage<'_>, &PlanNode)],
    batch: Option<RowBatch>,
    sink: &mut BatchConsumer<'_>,
) -> Result<bool> {
    let Some(((stage, operator), rest)) = stages.split_first_mut() else {
        return batch.map_or(Ok(true), sink);
    };
    let metrics = cx.state.metrics.as_ref().map(|all_metrics| &all_metrics[operator.id]);
    let (started, mut downstream_time) = (metrics.map(|_| Instant::now()), Duration::ZERO);
    let mut next = |mut batch: RowBatch| {
        cx.state.context.check_cancelled()?;
        if batch.len == 0 {
            return Ok(true);
        }
        if cx.row_budget.is_some_and(|rows| rows.fetch_sub(batch.len as i64, Relaxed) < 0) {
            return Err(Error::new(ErrorKind::Limit, "speculative execution exceeded its row budget"));
        }
        batch.columns.retain(|(slot, _)| operator.output_slots.binary_search(slot).is_ok());
        let Some(metrics) = metrics else { return drive_stages(cx, rest, Some(batch), sink) };
        metrics.row_count.fetch_add(batch.len as u64, Relaxed);
        let started = Instant::now();
        let needs_more = drive_stages(cx, rest, Some(batch), sink);
        downstream_time += started.elapsed();
        needs_more
    };
    let needs_more = with_stack(|| match batch {
        Some(batch) => stage.push(batch, &mut next),
        None => stage.finish(&mut next).map(|()| true),
    });
    if let (Some(metrics), Some(started)) = (metrics, started) {
        metrics.nanoseconds.fetch_add((started.elapsed() - downstream_time).as_nanos() as u64, Relaxed);
    }
    needs_more
}

fn create_stage<'a>(cx: QueryContext<'a>, operator: &'a PlanNode) -> Result<BoxedStage<'a>> {
    let output_slots: &[Slot] = &operator.output_slots;
    Ok(match &operator.physical {
        PhysicalOperator::Require { slot, labels } => scan::create_require_stage(cx, *slot, labels, output_slots)?,
        PhysicalOperator::Scan { slot, labels } => scan::create_scan_stage(cx, *slot, labels, output_slots)?,
        PhysicalOperator::ScanEdges { labels, expand: spec } => {
            scan::create_edge_scan_stage(cx, labels, spec, output_slots)?
        }
        PhysicalOperator::Seek(seek) => seek::create_seek_stage(cx, seek, output_slots)?,
        PhysicalOperator::IndexScan(scan) => index_scan::create_index_scan_stage(cx, scan, output_slots)?,
        PhysicalOperator::IndexTop(top) => index_scan::create_index_top_stage(cx, top),
        PhysicalOperator::Expand(spec) => expand::create_expand_stage(cx, spec, output_slots)?,
        PhysicalOperator::CountAll { labels, expand: spec } => {
            count::create_count_all_stage(cx, labels, spec, output_slots)?
        }
        PhysicalOperator::CountPairs(steps) => count::create_count_pairs_stage(cx, steps, output_slots)?,
        PhysicalOperator::Intersect { specs: expand_specs, to, labels } => {
            intersect::create_intersect_stage(cx, expand_specs, *to, labels, output_slots)?
        }
        PhysicalOperator::Endpoints { edge, edge_filter, endpoints, distinct_from } => {
            expand::create_endpoints_stage(cx, *edge, edge_filter, *endpoints, distinct_from, output_slots)
        }
        PhysicalOperator::Traverse(spec) => traverse::create_traverse_stage(cx, spec, output_slots)?,
        PhysicalOperator::Fold => fold::create_fold_stage(cx)?,
        PhysicalOperator::Nested(spec) => nested::create_nested_stage(cx, spec, output_slots)?,
        PhysicalOperator::Write(_) => unreachable!("write operators run between pipelines"),
        PhysicalOperator::Row(spec) => match spec {
            RowOperator::Filter(condition) => filter::create_filter_stage(cx, condition, output_slots),
            RowOperator::Project(items) => rows::create_project_stage(cx, items),
            RowOperator::Unwind(slot, list) => rows::create_unwind_stage(cx, *slot, list, output_slots),
            RowOperator::Aggregate(aggregation) => Box::new(aggregate::HashAggregator::new(cx, aggregation)?),
            RowOperator::Distinct(slots) => rows::create_distinct_stage(cx, slots, output_slots)?,
            RowOperator::Sort(keys, limit_offset) => sort::create_sort_stage(cx, keys, limit_offset, output_slots)?,
            RowOperator::LimitOffset(limit_offset) => rows::create_limit_stage(cx, limit_offset, output_slots)?,
            RowOperator::Call(call) => rows::create_call_stage(cx, call, output_slots),
            RowOperator::LoadCsv { slots, path, separator } => {
                load_csv::create_load_csv_stage(cx, slots.start, path, *separator, output_slots)
            }
            RowOperator::Propose(spec) => propose::create_propose_stage(cx, spec, output_slots)?,
        },
    })
}
