//! Runs one copy of a pipeline per thread. Rows are partitioned deterministically, so results are reproducible,
//! including their order unless memory is low.

use parking_lot::Mutex;
use rayon::prelude::*;
use surmise_common::Result;

use super::aggregate::HashAggregator;
use crate::logical::operators::RowOperator;
use crate::plan::operator::{PhysicalOperator, PlanNode};
use crate::runtime::batch::{BatchConsumer, RowBatch};
use crate::runtime::context::{PipelineFactory, QueryContext};
use crate::runtime::memory::MemoryTracker;
use crate::runtime::stage::{BoxedStage, Stage};

/// Batches per round for operators whose output is no larger than their input. A single batch costs less to process
/// than waking the threads.
const BATCHES_PER_LONG_ROUND: usize = 128;

/// The approximate number of chunks per thread and round, so that a high-degree node does not skew the load.
const CHUNKS_PER_WORKER: usize = 8;

/// The thread-local aggregation states together may use the available memory divided by this number.
const LOCAL_MEMORY_DIVISOR: usize = 8;

/// The last of `operators` is a fold or an aggregate. `create_pipeline` makes the copy of each thread.
pub(super) fn create_parallel_stage<'a>(
    cx: QueryContext<'a>,
    operators: &'a [PlanNode],
    create_pipeline: PipelineFactory,
) -> Result<BoxedStage<'a>> {
    let (operators, aggregation) = match operators {
        [before @ .., PlanNode { physical: PhysicalOperator::Row(RowOperator::Aggregate(aggregation)), .. }] => {
            (before, Some(aggregation))
        }
        _ => (operators, None),
    };
    let worker = |_| {
        let aggregator = aggregation.map(|aggregation| HashAggregator::new(cx, aggregation)).transpose()?;
        Ok(PipelineWorker { pipeline: create_pipeline(cx, operators)?, aggregator })
    };
    let workers = (0..rayon::current_num_threads()).map(worker).collect::<Result<_>>()?;
    let adds_no_rows = |operator: &PlanNode| {
        matches!(operator.physical, PhysicalOperator::Row(RowOperator::Filter(_)) | PhysicalOperator::Fold)
    };
    let batches_per_round =
        if aggregation.is_some() || operators.iter().all(adds_no_rows) { BATCHES_PER_LONG_ROUND } else { 1 };
    let limit_bytes = cx.state.context.available_memory() / (LOCAL_MEMORY_DIVISOR * rayon::current_num_threads());
    Ok(Box::new(ParallelStage {
        cx,
        workers,
        pending_batches: Vec::new(),
        batches_per_round,
        shared_aggregator: SharedAggregator { shared_state: Mutex::new(None), limit_bytes },
    }))
}

struct ParallelStage<'a> {
    cx: QueryContext<'a>,
    workers: Vec<PipelineWorker<'a>>,
    pending_batches: Vec<RowBatch>,
    /// The number of batches that are dispatched together.
    batches_per_round: usize,
    shared_aggregator: SharedAggregator<'a>,
}

/// Every thread may accumulate every group, so a thread whose state exceeds `limit_bytes` merges it into this one.
struct SharedAggregator<'a> {
    shared_state: Mutex<Option<HashAggregator<'a>>>,
    limit_bytes: usize,
}

impl<'a> SharedAggregator<'a> {
    fn merge_if_over_limit(&self, aggregator: &mut HashAggregator<'a>) -> Result<()> {
        if aggregator.estimate_memory_bytes() <= self.limit_bytes {
            return Ok(());
        }
        match &mut *self.shared_state.lock() {
            Some(shared_state) => shared_state.merge(aggregator.take()?),
            none => aggregator.take().map(|taken| *none = Some(taken)),
        }
    }
}

struct PipelineWorker<'a> {
    pipeline: BoxedStage<'a>,
    /// Consumes the pipeline's output, if it is aggregated.
    aggregator: Option<HashAggregator<'a>>,
}

impl<'a> PipelineWorker<'a> {
    /// Pushes `batches` through the pipeline and returns the batches to emit downstream.
    fn process_batches(
        &mut self,
        cx: QueryContext<'_>,
        batches: Vec<RowBatch>,
        is_last: bool,
        shared_aggregator: &SharedAggregator<'a>,
    ) -> Result<(Vec<RowBatch>, MemoryTracker)> {
        let (mut output, mut memory_tracker) = (Vec::new(), cx.create_memory_tracker()?);
        let mut next = |batch: RowBatch| {
            match &mut self.aggregator {
                Some(aggregator) => {
                    cx.state.context.check_cancelled()?;
                    aggregator.add_batch(batch)?;
                    shared_aggregator.merge_if_over_limit(aggregator)?;
                }
                None => memory_tracker.charge_bytes(batch.estimate_memory_bytes()).map(|()| output.push(batch))?,
            }
            Ok(true)
        };
        for batch in batches {
            self.pipeline.push(batch, &mut next)?;
        }
        if is_last {
            self.pipeline.finish(&mut next)?;
        }
        Ok((output, memory_tracker))
    }
}

impl<'a> ParallelStage<'a> {
    /// Partitions the pending batches into one list per worker.
    fn partition_batches(&mut self) -> Vec<Vec<RowBatch>> {
        let (workers, batches) = (self.workers.len(), std::mem::take(&mut self.pending_batches));
        let mut partitions = vec![Vec::new(); workers];
        if batches.len() >= CHUNKS_PER_WORKER * workers {
            (0..workers).cycle().zip(batches).for_each(|(worker, batch)| partitions[worker].push(batch));
            return partitions;
        }
        for batch in batches {
            let chunk_len = (batch.len / (CHUNKS_PER_WORKER * workers)).max(1);
            for (worker, partition) in partitions.iter_mut().enumerate().take(batch.len) {
                let starts = (worker * chunk_len..batch.len).step_by(workers * chunk_len);
                let rows: Vec<_> =
                    starts.flat_map(|start| start as u32..batch.len.min(start + chunk_len) as u32).collect();
                partition.push(batch.gather_all_columns(&rows));
            }
        }
        partitions
    }

    fn dispatch_batches(&mut self, is_last: bool, next: &mut BatchConsumer<'_>) -> Result<bool> {
        let (cx, partitions) = (self.cx, self.partition_batches());
        let run_worker = |(worker, partition): (&mut PipelineWorker<'a>, _)| {
            worker.process_batches(cx, partition, is_last, &self.shared_aggregator)
        };
        let outputs: Vec<_> = self.workers.par_iter_mut().zip(partitions).map(run_worker).collect();
        for output in outputs {
            let (batches, _memory_tracker) = output?;
            for batch in batches {
                if !next(batch)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

impl Stage for ParallelStage<'_> {
    fn push(&mut self, batch: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        self.pending_batches.push(batch);
        if self.pending_batches.len() < self.batches_per_round { Ok(true) } else { self.dispatch_batches(false, next) }
    }

    fn finish(&mut self, next: &mut BatchConsumer<'_>) -> Result<()> {
        self.dispatch_batches(true, next)?;
        let local_aggregators =
            std::mem::take(&mut self.workers).into_par_iter().filter_map(|worker| worker.aggregator);
        let aggregators =
            self.shared_aggregator.shared_state.get_mut().take().into_par_iter().chain(local_aggregators).map(Ok);
        let merged = aggregators.try_reduce_with(|mut ours, theirs| ours.merge(theirs).map(|()| ours));
        merged.transpose()?.map_or(Ok(()), |mut aggregator| aggregator.finish(next))
    }
}
