//! Hash aggregation. On a single thread, groups are emitted in order of first occurrence.

use std::borrow::Cow;

use surmise_common::Result;
use surmise_storage::Graph;

use super::accumulate::Accumulators;
use super::node_map::{NodeMemo, find_memoizable_column};
use crate::datum::Datum;
use crate::logical::expr::Expr;
use crate::logical::operators::Aggregation;
use crate::runtime::batch::{BatchColumn, BatchConsumer, MIN_FAST_PATH_ROWS, NULL_ID, RowBatch, emit_rows};
use crate::runtime::context::QueryContext;
use crate::runtime::get_or_try_init;
use crate::runtime::key_interner::KeyInterner;
use crate::runtime::memory::MemoryTracker;
use crate::runtime::stage::Stage;

/// The minimum mean run length at which group keys are computed once per run.
const MIN_MEAN_RUN_LENGTH: usize = 4;

pub(super) struct HashAggregator<'a> {
    cx: QueryContext<'a>,
    aggregation: &'a Aggregation,
    groups: GroupTable,
    /// The group id of each node, used when a single node determines the keys.
    group_id_cache: Option<NodeMemo<u32>>,
    accumulators: Vec<Accumulators<'a>>,
}

struct GroupTable {
    key_table: KeyInterner,
    /// The key values, in group-major order.
    values: Vec<Datum>,
    memory_tracker: MemoryTracker,
}

impl GroupTable {
    fn intern_groups(&mut self, cx: QueryContext<'_>, aggregation: &Aggregation, batch: &RowBatch) -> Result<Vec<u32>> {
        let keys = aggregation.keys.iter().map(|(_, key)| key);
        self.key_table.intern_rows(cx, keys, batch, None, |new_key| {
            (0..aggregation.keys.len()).try_for_each(|position| {
                let value = new_key.get_value(position);
                self.memory_tracker.charge_bytes(value.estimate_memory_bytes()).map(|()| self.values.push(value))
            })
        })
    }
}

/// Returns for each of `nodes` a bitmask of its membership in the label sets and the set of existing nodes.
/// Returns `None` if more than 32 of those sets vary over the id range of `nodes`.
fn compute_label_masks(graph: &Graph, nodes: &[u32]) -> Result<Option<Vec<u32>>> {
    let range = nodes.iter().fold(NULL_ID, |min_id, &node| node.min(min_id))
        ..=nodes.iter().fold(0, |max_id, &node| node.max(max_id));
    let (mut masks, mut bits) = (vec![0; nodes.len()], 0..u32::BITS);
    for set in graph.catalog().labels.ids().map(|label| graph.nodes_with_label(label)).chain([graph.node_ids()]) {
        let set = set?;
        if set.range_cardinality(range.clone()) > 0 && !set.contains_range(range.clone()) {
            let Some(bit) = bits.next() else { return Ok(None) };
            masks.iter_mut().zip(nodes).for_each(|(mask, &node)| *mask |= u32::from(set.contains(node)) << bit);
        }
    }
    Ok(Some(masks))
}

impl<'a> HashAggregator<'a> {
    pub fn new(cx: QueryContext<'a>, aggregation: &'a Aggregation) -> Result<Self> {
        let mut groups = GroupTable {
            key_table: KeyInterner::new(cx.state.context)?,
            values: Vec::new(),
            memory_tracker: cx.create_memory_tracker()?,
        };
        if aggregation.keys.is_empty() {
            groups.key_table.intern(&[])?;
        }
        let columns = aggregation.aggregates.iter().map(|aggregate| Accumulators::new(cx, aggregate));
        Ok(Self { cx, aggregation, groups, group_id_cache: None, accumulators: columns.collect::<Result<_>>()? })
    }

    pub fn add_batch(&mut self, mut batch: RowBatch) -> Result<()> {
        let Aggregation { keys, aggregates } = self.aggregation;
        if keys.is_empty() && batch.len > 1 && aggregates.iter().all(|aggregate| aggregate.arguments.is_empty()) {
            batch = RowBatch { multiplicities: Some(vec![batch.total_multiplicity()]), ..RowBatch::unit() };
        }
        let groups = if keys.is_empty() { vec![0; batch.len] } else { self.compute_group_ids(&batch)? };
        self.allocate_states()?;
        self.accumulators.iter_mut().try_for_each(|column| column.update_batch(&batch, &groups))
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        self.groups.memory_tracker.total_bytes
            + self.groups.key_table.estimate_memory_bytes()
            + self.accumulators.iter().map(Accumulators::estimate_memory_bytes).sum::<usize>()
    }

    /// Returns the accumulated state and resets `self` to empty.
    pub fn take(&mut self) -> Result<Self> {
        Ok(std::mem::replace(self, Self::new(self.cx, self.aggregation)?))
    }

    /// Merges the partial aggregation `other` from another thread.
    pub fn merge(&mut self, mut other: Self) -> Result<()> {
        let (width, mut groups) = (self.aggregation.keys.len(), Vec::new());
        self.groups.key_table.intern_all(other.groups.key_table.keys(), |theirs, ours, is_new| {
            groups.push(ours);
            for value in other.groups.values[theirs * width..][..width].iter_mut().filter(|_| is_new) {
                self.groups.memory_tracker.charge_bytes(value.estimate_memory_bytes())?;
                self.groups.values.push(std::mem::take(value));
            }
            Ok(())
        })?;
        self.allocate_states()?;
        self.accumulators.iter_mut().zip(other.accumulators).try_for_each(|(ours, theirs)| ours.merge(theirs, &groups))
    }

    /// Returns id columns that together determine each row's keys, or `None` if there are none.
    fn find_key_sources<'b>(&self, batch: &'b RowBatch) -> Result<Option<Vec<Cow<'b, [u32]>>>> {
        let mut sources = Vec::new();
        for (_, key) in &self.aggregation.keys {
            // If a key reads only labels or edge types, use those instead of the entity ids.
            let (reads, mut label_read_count) = (key.collect_read_slots(), 0);
            key.visit_preorder(&mut |subexpr| {
                if let Expr::Function(function, arguments) = subexpr
                    && let [Expr::Variable(slot)] = arguments[..]
                {
                    label_read_count +=
                        usize::from(matches!(function.name, "type" | "label" | "labels") && reads.contains(&slot));
                }
            });
            let reads_only_labels = label_read_count == reads.len();
            for slot in reads {
                sources.push(match batch.get_column(slot) {
                    Some(BatchColumn::Edges(edges)) if reads_only_labels && !edges.contains(&NULL_ID) => {
                        edges.iter().map(|&edge| Ok(self.cx.get_edge(edge)?.type_id)).collect::<Result<_>>()?
                    }
                    Some(BatchColumn::Nodes(nodes))
                        if reads_only_labels && let Some(masks) = compute_label_masks(self.cx.graph, nodes)? =>
                    {
                        masks.into()
                    }
                    Some(BatchColumn::Nodes(ids) | BatchColumn::Edges(ids)) => Cow::Borrowed(&ids[..]),
                    _ => return Ok(None),
                });
            }
        }
        Ok(self.aggregation.keys.iter().all(|(_, key)| !key.is_volatile()).then_some(sources))
    }

    /// Returns each row's group id. Pattern matching yields runs of equal nodes, so keys are computed once per run.
    fn compute_group_ids(&mut self, batch: &RowBatch) -> Result<Vec<u32>> {
        let (cx, aggregation) = (self.cx, self.aggregation);
        let keys = aggregation.keys.iter().map(|(_, key)| key);
        let Some(sources) = (if batch.len < MIN_FAST_PATH_ROWS { None } else { self.find_key_sources(batch)? }) else {
            return self.groups.intern_groups(cx, aggregation, batch);
        };
        let mut starts_run = vec![false; batch.len];
        for ids in &sources {
            starts_run[1..].iter_mut().zip(ids.windows(2)).for_each(|(starts, pair)| *starts |= pair[0] != pair[1]);
        }
        starts_run[0] = true;
        if MIN_MEAN_RUN_LENGTH * starts_run.iter().filter(|starts| **starts).count() <= batch.len {
            let run_starts: Vec<_> =
                (0..).zip(&starts_run).filter(|(_, starts)| **starts).map(|(row, _)| row).collect();
            let (groups, mut run_count) = (self.compute_group_ids(&batch.gather_all_columns(&run_starts))?, 0);
            let group = |starts: bool| {
                run_count += usize::from(starts);
                groups[run_count - 1]
            };
            return Ok(starts_run.into_iter().map(group).collect());
        }
        match find_memoizable_column(cx, keys, batch) {
            Some(nodes) => get_or_try_init(&mut self.group_id_cache, || NodeMemo::new(cx))?
                .get_or_compute(nodes, |uncached| self.groups.intern_groups(cx, aggregation, uncached)),
            None => self.groups.intern_groups(cx, aggregation, batch),
        }
    }

    fn allocate_states(&mut self) -> Result<()> {
        self.accumulators.iter_mut().try_for_each(|column| column.grow_to(self.groups.key_table.keys().len()))
    }
}

impl Stage for HashAggregator<'_> {
    fn push(&mut self, batch: RowBatch, _next: &mut BatchConsumer<'_>) -> Result<bool> {
        self.add_batch(batch).map(|()| true)
    }

    fn finish(&mut self, next: &mut BatchConsumer<'_>) -> Result<()> {
        self.allocate_states()?;
        let (Aggregation { keys, aggregates }, count) = (self.aggregation, self.groups.key_table.keys().len());
        let slots: Vec<_> = keys.iter().map(|(slot, _)| *slot).chain(aggregates.iter().map(|a| a.slot)).collect();
        let value = |group: usize, column: usize| match column.checked_sub(keys.len()) {
            None => Ok(std::mem::take(&mut self.groups.values[group * keys.len() + column])),
            Some(column) => self.accumulators[column].finish(group),
        };
        emit_rows(&slots, count, value, next)
    }
}
