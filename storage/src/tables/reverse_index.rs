//! An in-memory index from a node or an edge to the tables that contain it: its labels, property keys or edge types.
//!
//! Without it each lookup probes every table of a kind, which is quadratic in a graph with thousands of them. The index
//! returns a superset that callers verify, so removals need no update, and the snapshots that descend from the one
//! that built it can share it.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use surmise_common::Result;

use super::{ChunkKind, EDGES, NODES, TableId, TableKind, Tables};

/// Up to this many tables of a kind are probed directly.
const MAX_PROBED_TABLES: usize = 64;
/// A table that holds at least one in this many ids is probed directly, since a probe often succeeds.
const DENSE_TABLE_RATIO: u64 = 16;
/// The index is built once there have been this many lookups, and their probes outnumber its entries.
const MIN_LOOKUPS_BEFORE_BUILDING: u64 = 8;
/// The index is discarded when its additions exceed its initial entries by this many.
const MAX_EXTRA_ADDITIONS: usize = 4096;

/// The index of one kind of table. Until it is built, it is shared only by snapshots whose tables are equal.
#[derive(Default)]
pub(super) struct LazyReverseIndex {
    lookup_count: AtomicU64,
    index: OnceLock<ReverseIndex>,
}

#[derive(Default)]
struct ReverseIndex {
    /// The ascending indices of the tables that are candidates for every id.
    dense_tables: Vec<u32>,
    /// Each id of the other tables with the index of its table, sorted.
    entries: Vec<(u32, u32)>,
    /// The tables to which each id was added since, in any snapshot.
    additions: RwLock<FxHashMap<u32, Vec<u32>>>,
    addition_count: AtomicUsize,
}

impl LazyReverseIndex {
    /// Must be called before any change to the content of a table.
    #[inline]
    pub fn prepare_for_change(self: &mut Arc<Self>) {
        if Arc::strong_count(self) > 1 && self.index.get().is_none() {
            *self = Arc::new(Self { lookup_count: self.lookup_count.load(Relaxed).into(), index: OnceLock::new() });
        }
    }

    /// Must be called before a change that adds ids without [`Self::record_addition`].
    pub fn discard(self: &mut Arc<Self>) {
        if self.index.get().is_some() || Arc::strong_count(self) > 1 {
            *self = Arc::default();
        }
    }

    pub fn record_addition(self: &mut Arc<Self>, table_index: u32, id: u32) {
        let Some(index) = self.index.get() else { return };
        if index.dense_tables.binary_search(&table_index).is_err() {
            index.additions.write().entry(id).or_default().push(table_index);
            if index.addition_count.fetch_add(1, Relaxed) > index.entries.len() + MAX_EXTRA_ADDITIONS {
                self.discard();
            }
        }
    }
}

impl ReverseIndex {
    fn find_candidates(&self, id: u32) -> Vec<u32> {
        let entries = self.entries[self.entries.partition_point(|&(other, _)| other < id)..].iter();
        let mut tables = self.dense_tables.clone();
        tables.extend(entries.take_while(|&&(other, _)| other == id).map(|&(_, table_index)| table_index));
        if self.addition_count.load(Relaxed) > 0 {
            tables.extend(self.additions.read().get(&id).into_iter().flatten());
        }
        tables.sort_unstable();
        tables.dedup();
        tables
    }
}

impl Tables {
    /// Returns the ascending indices of a superset of the tables of `kind` that contain `id`, or `None` if every table
    /// has to be probed. `kind` must be a kind of set or column.
    #[inline]
    pub fn find_candidate_tables(&self, kind: TableKind, id: u32) -> Result<Option<Vec<u32>>> {
        let group = &self.by_kind[kind as usize];
        if group.tables.len() <= MAX_PROBED_TABLES {
            return Ok(None);
        }
        let is_selective = |index: &&ReverseIndex| index.dense_tables.len() < group.tables.len() / 2;
        Ok(self.get_reverse_index(kind)?.filter(is_selective).map(|index| index.find_candidates(id)))
    }

    /// Iterates over a superset of the tables of `kind` that contain `id`, in ascending order.
    #[inline]
    pub fn iter_candidate_tables(&self, kind: TableKind, id: u32) -> Result<impl Iterator<Item = TableId> + use<>> {
        let candidates = self.find_candidate_tables(kind, id)?;
        let probed_count = if candidates.is_some() { 0 } else { self.by_kind[kind as usize].tables.len() as u32 };
        Ok(candidates.unwrap_or_default().into_iter().chain(0..probed_count).map(move |index| TableId(kind, index)))
    }

    #[inline]
    pub(super) fn has_reverse_index(&self, kind: TableKind) -> bool {
        self.by_kind[kind as usize].reverse_index.index.get().is_some()
    }

    /// Counts one lookup, and returns the index if it has been built or is now worth building.
    fn get_reverse_index(&self, kind: TableKind) -> Result<Option<&ReverseIndex>> {
        let group = &self.by_kind[kind as usize];
        let LazyReverseIndex { lookup_count, index } = &*group.reverse_index;
        if index.get().is_none() {
            let lookup_count = lookup_count.fetch_add(1, Relaxed) + 1;
            if lookup_count >= MIN_LOOKUPS_BEFORE_BUILDING
                && lookup_count.is_power_of_two()
                && let Some(built) = self.build_reverse_index(kind, lookup_count * group.tables.len() as u64)?
            {
                index.get_or_init(|| built);
            }
        }
        Ok(index.get())
    }

    /// Returns `None` if the index would have more than `max_entry_count` entries.
    fn build_reverse_index(&self, kind: TableKind, max_entry_count: u64) -> Result<Option<ReverseIndex>> {
        let id_bound = self.get_table(if kind == TableKind::EdgeProperty { EDGES } else { NODES }).len;
        let is_set = kind.chunk_kind() == ChunkKind::Set;
        let (mut index, mut sparse_tables, mut entry_count) = (ReverseIndex::default(), Vec::new(), 0);
        for (id, table) in self.iter_tables_of_kind(kind) {
            let id_count = if is_set { self.get_id_set(id)?.len() } else { table.len };
            if id_count * DENSE_TABLE_RATIO >= id_bound {
                index.dense_tables.push(id.1);
            } else {
                sparse_tables.push(id);
                entry_count += id_count;
            }
        }
        if entry_count > max_entry_count {
            return Ok(None);
        }
        index.entries.reserve_exact(entry_count as usize);
        for table in sparse_tables {
            if is_set {
                index.entries.extend(self.get_id_set(table)?.iter().map(|id| (id, table.1)));
            } else {
                index.entries.extend(self.view_table(table).iter_values()?.map(|(id, _)| (id, table.1)));
            }
        }
        index.entries.sort_unstable();
        Ok(Some(index))
    }
}
