//! Merges equal rows of at most two node ids into one row and sums their multiplicities, so downstream operators run
//! once per distinct row. Only an optimization: other batches pass through. Rows stay in order of first occurrence.

use rustc_hash::FxHashMap;
use surmise_common::Result;

use super::node_map::NodeMap;
use crate::logical::expr::Slot;
use crate::runtime::batch::{BATCH_ROWS, BatchColumn, BatchConsumer, RowBatch};
use crate::runtime::context::QueryContext;
use crate::runtime::get_or_try_init;
use crate::runtime::stage::{BoxedStage, Stage};

/// Pairs are flushed at this count, so that their hash table stays in the CPU cache.
const MAX_PAIRS: usize = 1 << 15;

/// The minimum mean run length at which runs are folded individually.
const MIN_MEAN_RUN_LENGTH: usize = 16;

pub(super) fn create_fold_stage(cx: QueryContext<'_>) -> Result<BoxedStage<'_>> {
    Ok(Box::new(FoldStage {
        cx,
        slots: Vec::new(),
        multiplicities: Vec::new(),
        run_nodes: None,
        current_run: None,
        pairs: FxHashMap::default(),
        ids: [vec![], vec![]],
    }))
}

struct FoldStage<'a> {
    cx: QueryContext<'a>,
    /// The slots of the buffered rows.
    slots: Vec<Slot>,
    multiplicities: Vec<u64>,
    ids: [Vec<u32>; 2],
    /// Indexes the buffered rows of `current_run`, which differ in one column only.
    run_nodes: Option<NodeMap>,
    current_run: Option<RunKey>,
    pairs: FxHashMap<u64, u32>,
}

/// The arguments of [`FoldStage::add_run`] that all rows of a run share.
#[derive(PartialEq)]
struct RunKey {
    varying_column: usize,
    constant_node: Option<u32>,
}

impl FoldStage<'_> {
    fn flush(&mut self, next: &mut BatchConsumer<'_>) -> Result<bool> {
        self.current_run = None;
        self.pairs.clear();
        let (multiplicities, ids) = (std::mem::take(&mut self.multiplicities), std::mem::take(&mut self.ids));
        for (start, multiplicities) in (0..).step_by(BATCH_ROWS).zip(multiplicities.chunks(BATCH_ROWS)) {
            let column = |(slot, ids): (&Slot, &Vec<u32>)| {
                (*slot, BatchColumn::Nodes(ids[start..][..multiplicities.len()].to_vec()))
            };
            let columns = self.slots.iter().zip(&ids).map(column).collect();
            if !next(RowBatch { len: multiplicities.len(), columns, multiplicities: Some(multiplicities.to_vec()) })? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Adds rows that have `nodes` in the column `varying_column` and `constant_node` in the other column, if any.
    fn add_run(
        &mut self,
        varying_column: usize,
        nodes: &[u32],
        constant_node: Option<u32>,
        multiplicities: Option<&[u64]>,
    ) -> Result<()> {
        let run_nodes = get_or_try_init(&mut self.run_nodes, || NodeMap::new(self.cx))?;
        if self.current_run != Some(RunKey { varying_column, constant_node }) {
            self.current_run = Some(RunKey { varying_column, constant_node });
            run_nodes.clear();
        }
        let first = self.multiplicities.len() - run_nodes.nodes().len();
        for (row, &node) in nodes.iter().enumerate() {
            let multiplicity = multiplicities.map_or(1, |multiplicities| multiplicities[row]);
            match run_nodes.get(node) {
                Some(index) => {
                    self.multiplicities[first + index] = self.multiplicities[first + index].saturating_add(multiplicity)
                }
                None => {
                    run_nodes.insert(node);
                    self.ids[varying_column].push(node);
                    self.multiplicities.push(multiplicity);
                }
            }
        }
        if let Some(constant_node) = constant_node {
            self.ids[1 - varying_column].resize(self.multiplicities.len(), constant_node);
        }
        Ok(())
    }

    /// If one column has long runs, an array indexed by the other column replaces the hash table.
    fn add_two_columns(&mut self, columns: [&[u32]; 2], batch: &RowBatch) -> Result<()> {
        let change_counts = columns.map(|ids| ids.windows(2).filter(|pair| pair[0] != pair[1]).count());
        let run_column = usize::from(change_counts[1] < change_counts[0]);
        if change_counts[run_column] * MIN_MEAN_RUN_LENGTH > batch.len || !self.are_valid_nodes(columns[1 - run_column])
        {
            self.current_run = None;
            self.add_pairs(columns[0], columns[1], batch);
            return Ok(());
        }
        let mut start = 0;
        for run in columns[run_column].chunk_by(|a, b| a == b) {
            let rows = start..start + run.len();
            start = rows.end;
            let multiplicities = batch.multiplicities.as_ref().map(|multiplicities| &multiplicities[rows.clone()]);
            self.add_run(1 - run_column, &columns[1 - run_column][rows], Some(run[0]), multiplicities)?;
        }
        Ok(())
    }

    /// Returns false if any of `ids` is null or out of range, as a parameter from another graph can be.
    fn are_valid_nodes(&self, ids: &[u32]) -> bool {
        ids.iter().fold(0, |max_id, &id| id.max(max_id)) < self.cx.graph.next_node_id()
    }

    fn add_pairs(&mut self, first_nodes: &[u32], second_nodes: &[u32], batch: &RowBatch) {
        for (row, (&first, &second)) in first_nodes.iter().zip(second_nodes).enumerate() {
            let index = *self.pairs.entry(u64::from(first) << 32 | u64::from(second)).or_insert_with(|| {
                self.ids[0].push(first);
                self.ids[1].push(second);
                self.multiplicities.push(0);
                self.multiplicities.len() as u32 - 1
            }) as usize;
            self.multiplicities[index] = self.multiplicities[index].saturating_add(batch.get_multiplicity(row));
        }
    }
}

impl Stage for FoldStage<'_> {
    fn push(&mut self, batch: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        let slots = batch.columns.iter().map(|(slot, _)| *slot);
        if !slots.clone().eq(self.slots.iter().copied())
            || (self.slots.len() == 2 && self.multiplicities.len() >= MAX_PAIRS)
        {
            if !self.flush(next)? {
                return Ok(false);
            }
            self.slots = slots.collect();
        }
        match &batch.columns[..] {
            [] if batch.len == 0 => {}
            [] => {
                self.multiplicities = vec![batch.total_multiplicity().saturating_add(self.multiplicities.iter().sum())]
            }
            [(_, BatchColumn::Nodes(nodes))] if self.are_valid_nodes(nodes) => {
                self.add_run(0, nodes, None, batch.multiplicities.as_deref())?
            }
            [(_, BatchColumn::Nodes(first_nodes)), (_, BatchColumn::Nodes(second_nodes))] => {
                self.add_two_columns([first_nodes, second_nodes], &batch)?
            }
            _ => return Ok(self.flush(next)? && next(batch)?),
        }
        Ok(true)
    }

    fn finish(&mut self, next: &mut BatchConsumer<'_>) -> Result<()> {
        self.flush(next).map(drop)
    }
}
