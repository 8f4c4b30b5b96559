//! Finds a pattern's start nodes by property value: with an index, a scan, or a hash table built for many lookups.

use roaring::RoaringBitmap;
use surmise_common::Result;
use surmise_storage::{KeyId, NodeId, Temporal, TemporalKind, Value as Stored};

use crate::datum::Datum;
use crate::logical::expr::Slot;
use crate::plan::operator::Seek;
use crate::runtime::batch::{BATCH_ROWS, BatchConsumer, FanoutBuilder, NULL_ID, RowBatch};
use crate::runtime::context::QueryContext;
use crate::runtime::get_or_try_init;
use crate::runtime::key_interner::KeyInterner;
use crate::runtime::keys::KeyBuffer;
use crate::runtime::memory::MemoryTracker;
use crate::runtime::stage::{BoxedStage, Stage};
use crate::runtime::topology::{LabelFilter, as_contiguous_range};

/// After this many lookups by a key that has no index, a hash table is built for the rest.
const SCANS_BEFORE_TABLE: usize = 8;

/// The number of empty lookups that are retried with the value converted between integer and string, for a notice.
const MAX_DIAGNOSED_MISSES: usize = 3;

/// Estimated memory per node while a [`NodesByValue`] is built.
const TABLE_BYTES_PER_NODE: usize = 20;

pub(super) fn create_seek_stage<'a>(
    cx: QueryContext<'a>,
    seek: &'a Seek,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    Ok(Box::new(SeekStage {
        cx,
        seek,
        output_slots,
        labels: cx.resolve_label_filter(&seek.labels)?,
        scan_count: 0,
        table: None,
        miss_count: 0,
    }))
}

struct SeekStage<'a> {
    cx: QueryContext<'a>,
    seek: &'a Seek,
    output_slots: &'a [Slot],
    labels: LabelFilter<'a>,
    scan_count: usize,
    table: Option<Box<NodesByValue>>,
    miss_count: usize,
}

impl Stage for SeekStage<'_> {
    fn push(&mut self, batch: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        let (cx, seek) = (self.cx, self.seek);
        let mut output = FanoutBuilder::new(&batch, self.output_slots, [seek.slot]);
        let mut value_ids = Vec::new();
        if let Some(key) = self.get_unindexed_key().filter(|_| batch.len > SCANS_BEFORE_TABLE && !seek.is_list) {
            value_ids = self.get_or_build_table(key)?.values.find_rows(cx, &seek.value, &batch)?;
        }
        for row in 0..batch.len {
            let found;
            let nodes = match (value_ids.get(row), &self.table) {
                (Some(&Some(value_id)), Some(table)) => table.get_nodes(value_id),
                (Some(None), _) if self.miss_count == MAX_DIAGNOSED_MISSES => continue,
                _ => {
                    found = self.find_nodes_for_any(&cx.evaluate(&seek.value, &cx.get_row(&batch, row))?)?;
                    &found
                }
            };
            for &node in nodes {
                if !output.push(row, |_| Datum::Node(node), next)? {
                    return Ok(false);
                }
            }
        }
        output.flush(next)
    }
}

impl SeekStage<'_> {
    fn get_unindexed_key(&self) -> Option<KeyId> {
        self.cx.resolve_symbol(self.seek.key?).filter(|key| !self.cx.graph.catalog().indexed_keys.contains(key))
    }

    fn get_or_build_table(&mut self, key: KeyId) -> Result<&mut NodesByValue> {
        self.scan_count = SCANS_BEFORE_TABLE;
        Ok(get_or_try_init(&mut self.table, || NodesByValue::new(self.cx, self.seek, key).map(Box::new))?)
    }

    fn find_nodes_for_any(&mut self, value: &Datum) -> Result<Vec<NodeId>> {
        match value {
            Datum::List(values) if self.seek.is_list => {
                let mut nodes = RoaringBitmap::new();
                values.iter().try_for_each(|value| self.find_nodes(value).map(|found| nodes.extend(found)))?;
                Ok(nodes.into_iter().collect())
            }
            _ if self.seek.is_list && !value.is_null() => Err(value.make_type_error("IN", "a list")),
            _ => self.find_nodes(value),
        }
    }

    /// Also reports a likely type mismatch: imports store every `id` as a string, so `{id: 7}` is a common mistake.
    fn find_nodes(&mut self, value: &Datum) -> Result<Vec<NodeId>> {
        let nodes = self.find_equal_nodes(value)?;
        if nodes.is_empty() && self.miss_count < MAX_DIAGNOSED_MISSES {
            self.miss_count += 1;
            let converted = match value {
                Datum::Int(int) => int.to_string().into(),
                Datum::String(text) if let Ok(int) = text.parse::<i64>() => int.into(),
                Datum::Temporal(temporal) => temporal.to_string().into(),
                Datum::String(text) if let Ok(date) = Temporal::parse(TemporalKind::Date, text) => date.into(),
                _ => return Ok(nodes),
            };
            if !self.find_equal_nodes(&converted)?.is_empty() {
                self.cx.state.report_type_mismatch(value, &converted);
            }
        }
        Ok(nodes)
    }

    fn find_equal_nodes(&mut self, value: &Datum) -> Result<Vec<NodeId>> {
        let (cx, graph) = (self.cx, self.cx.graph);
        let stored = || value.to_stored().filter(|stored| stored.matches(stored));
        let mut nodes = Vec::new();
        match (self.seek.key.map(|key| cx.resolve_symbol(key)), self.get_unindexed_key()) {
            (None, _) => {
                let id = value.as_number().filter(|id| f64::from(*id as u32) == *id).map(|id| id as u32);
                let existing = graph.node_ids()?;
                nodes.extend(id.filter(|&id| existing.contains(id)));
            }
            (_, Some(key)) if self.scan_count == SCANS_BEFORE_TABLE => {
                let table = self.get_or_build_table(key)?;
                let value_id = table.values.find(table.lookup_key.encode_single(cx.state.context, value)?);
                nodes.extend(value_id.iter().flat_map(|&value_id| table.get_nodes(value_id)));
            }
            (_, Some(key)) if let Some(stored) = stored() => {
                self.scan_count += 1;
                for_each_chunk(cx, self.seek, key, |members, values| {
                    nodes.extend(
                        members.iter().zip(values).filter(|(_, value)| value.matches(&stored)).map(|(node, _)| node),
                    );
                    Ok(())
                })?;
            }
            (Some(Some(key)), None) if let Some(stored) = stored() => nodes = graph.find_nodes(key, &stored)?,
            _ => {}
        }
        nodes.retain(|&node| self.labels.matches(node));
        Ok(nodes)
    }
}

/// Calls `visit` with chunks of the nodes that have the labels of `seek`, and their values of property `key`.
fn for_each_chunk(
    cx: QueryContext<'_>,
    seek: &Seek,
    key: KeyId,
    mut visit: impl FnMut(&[NodeId], Vec<&Stored>) -> Result<()>,
) -> Result<()> {
    let members = cx.resolve_label_filter(&seek.labels)?.into_node_set(cx)?;
    let members: Vec<_> = as_contiguous_range(&members).map_or_else(|| members.iter().collect(), Iterator::collect);
    members.chunks(BATCH_ROWS).try_for_each(|nodes| {
        cx.state.context.check_cancelled()?;
        visit(nodes, cx.graph.node_column(key).gather(nodes)?)
    })
}

struct NodesByValue {
    values: KeyInterner,
    /// Reusable buffer for the lookup key.
    lookup_key: KeyBuffer,
    /// Sorted by value id, then by node id.
    nodes: Vec<NodeId>,
    /// The start offset in `nodes` for each value id, followed by the total length.
    offsets: Vec<u32>,
    _memory_tracker: MemoryTracker,
}

impl NodesByValue {
    fn new(cx: QueryContext<'_>, seek: &Seek, key: KeyId) -> Result<Self> {
        let (mut values, mut keys, mut memory_tracker) =
            (KeyInterner::new(cx.state.context)?, KeyBuffer::default(), cx.create_memory_tracker()?);
        let (mut nodes_with_value, mut value_ids) = (Vec::new(), Vec::new());
        for_each_chunk(cx, seek, key, |nodes, stored| {
            memory_tracker.charge_bytes(TABLE_BYTES_PER_NODE * nodes.len())?;
            keys.clear();
            // Null and NaN are equal as keys, but not for `=`.
            for (&node, value) in nodes.iter().zip(stored) {
                if value.matches(value) {
                    keys.add_value(cx.state.context, &value.into())?;
                    keys.finish_key();
                    nodes_with_value.push(node);
                }
            }
            values.intern_all(&keys, |_, value_id, _| {
                value_ids.push(value_id as usize);
                Ok(())
            })
        })?;
        // Counting sort that fills each value's range from its end.
        let (mut offsets, mut nodes) = (vec![0; values.keys().len() + 1], vec![NULL_ID; nodes_with_value.len()]);
        value_ids.iter().for_each(|&value_id| offsets[value_id] += 1);
        (1..offsets.len()).for_each(|value_id| offsets[value_id] += offsets[value_id - 1]);
        for (&node, &value_id) in nodes_with_value.iter().zip(&value_ids).rev() {
            offsets[value_id] -= 1;
            nodes[offsets[value_id] as usize] = node;
        }
        Ok(Self { values, lookup_key: keys, nodes, offsets, _memory_tracker: memory_tracker })
    }

    fn get_nodes(&self, value_id: u32) -> &[NodeId] {
        &self.nodes[self.offsets[value_id as usize] as usize..self.offsets[value_id as usize + 1] as usize]
    }
}
