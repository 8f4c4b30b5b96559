//! Tables: the abstraction through which all data is stored.
//!
//! A table is a list of chunks and a length, whose meaning depends on its kind. Chunks are loaded lazily and copied on
//! write, so snapshots share unchanged chunks. A small change is a [`Chunk::Edit`], which a commit only logs; the
//! chunks are rewritten when the log is full. To store a new structure, add a [`TableKind`] and a [`Chunk`].

mod adjacency;
mod bulk;
mod chunk;
mod column;
mod edge_list;
mod hash_index;
mod lazy_chunk;
mod partition;
mod reverse_index;
mod set;
mod sorted_keys;
mod sparse_vec;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) use adjacency::{AdjacencyChunk, AdjacencyEntry};
pub(crate) use chunk::{Chunk, ChunkKind, OpaqueBytes};
pub(crate) use column::ColumnChunk;
pub(crate) use edge_list::EdgeChunk;
pub(crate) use hash_index::IndexBucket;
pub(crate) use lazy_chunk::{ChunkSource, CompressedChunk, LazyChunk, StoredChunk};
pub(crate) use partition::{Partitioning, UNPARTITIONED_ROW_BITS};
pub(crate) use set::IdSet;
pub(crate) use sorted_keys::split_suffix;

use reverse_index::LazyReverseIndex;
use sparse_vec::SparseVec;
use surmise_common::{Error, Result};

use crate::backend::Snapshot;
use crate::codec::Codec;
use crate::format::manifest::{LoggedEdit, TableRef};

/// Declares the kinds of table with the kind of chunk of each. Their order is part of the file format.
macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident: $chunk_kind:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum TableKind { $($(#[$doc])* $kind,)* }

        impl TableKind {
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            pub fn chunk_kind(self) -> ChunkKind {
                match self { $(Self::$kind => ChunkKind::$chunk_kind,)* }
            }
        }
    };
}

kinds! {
    /// The nodes that exist. Its length is the next node id.
    Nodes: Set,
    /// The nodes of each label.
    Label: Set,
    /// The type and endpoints of every edge. Its length is the next edge id.
    Edges: EdgeList,
    /// For each type and direction, each node's neighbours. Its length is the number of edges.
    Adjacency: Adjacency,
    /// For each type and direction, the nodes that have neighbours.
    Endpoints: Set,
    /// For each key, its value by node. Its length is the number of values, as in every column.
    NodeProperty: Column,
    EdgeProperty: Column,
    /// For each indexed key, nodes by value.
    NodeIndex: Index,
    /// The columns that store documents and aliases.
    Text: Column,
    /// Document texts by their hash. Its length is the next text id.
    TextIndex: Index,
    /// One chunk of opaque bytes. Its length is the byte count plus one, or 0 after removal.
    Artifact: Bytes,
    /// For each batch store, one chunk of opaque bytes per batch. Its length is the number of items.
    Batches: Bytes,
    /// For each batch store, the metadata of each batch.
    BatchMetadata: Column,
    /// For each batch store, batches by the keys of their items.
    BatchIndex: Index,
    /// The edges that `ACCEPT` stored.
    AcceptedEdges: Set,
    /// For each range index, its directory and its leaves. Its length is the number of leaves ever created.
    RangeKeys: SortedKeys,
    /// For each full-text or vector index, the ids that have changed since they were indexed.
    PendingIds: Set,
    /// For each full-text index, the header of each segment.
    TextHeaders: TextHeader,
    /// For each full-text index, the blocks of each segment.
    TextBlocks: TextBlock,
    /// For each vector index, the vector in each slot. Its length is the number of slots.
    VectorCodes: VectorCodes,
    /// For each vector index, the id and the neighbours of each slot. Its length is the number of dead slots.
    VectorLinks: VectorLinks,
}

/// Identifies a table by its kind and its index within that kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TableId(pub TableKind, pub u32);

pub(crate) const NODES: TableId = TableId(TableKind::Nodes, 0);
pub(crate) const EDGES: TableId = TableId(TableKind::Edges, 0);

impl From<TableId> for TableRef {
    fn from(TableId(kind, index): TableId) -> Self {
        Self { kind: kind as u8, index }
    }
}

impl TryFrom<TableRef> for TableId {
    type Error = Error;

    fn try_from(TableRef { kind, index }: TableRef) -> Result<Self> {
        let table_kind = TableKind::ALL.get(usize::from(kind));
        Ok(Self(
            *table_kind.ok_or_else(|| Error::damaged(format!("it has a table of the unknown kind {kind}")))?,
            index,
        ))
    }
}

#[derive(Clone, Default)]
pub(crate) struct ChunkedTable {
    chunks: SparseVec<Option<Arc<LazyChunk>>>,
    pub partitioning: Partitioning,
    pub len: u64,
    /// Changes whenever the content does, and is unique across processes and rollbacks. 0 if never written.
    pub revision: u64,
}

impl ChunkedTable {
    /// Iterates over the chunks that have been written, in ascending order of their indices.
    pub fn iter_chunks(&self) -> impl Iterator<Item = (u32, &LazyChunk)> {
        self.chunks.iter().filter_map(|(chunk_index, chunk)| Some((chunk_index, chunk.as_deref()?)))
    }

    pub fn set_chunk(&mut self, chunk_index: u32, chunk: LazyChunk) {
        self.chunks.set(chunk_index, Some(Arc::new(chunk)));
    }

    /// Returns the chunk at `chunk_index`, which is created if it is absent and copied if it is shared.
    pub fn lazy_chunk_mut(&mut self, chunk_index: u32) -> &mut LazyChunk {
        if self.chunks.get(chunk_index).is_none_or(Option::is_none) {
            self.set_chunk(chunk_index, LazyChunk::default());
        }
        Arc::make_mut(self.chunks.get_mut(chunk_index).and_then(Option::as_mut).expect("the chunk was created above"))
    }
}

/// The tables of one kind, by their index.
#[derive(Clone, Default)]
struct TableGroup {
    tables: Vec<Arc<ChunkedTable>>,
    reverse_index: Arc<LazyReverseIndex>,
}

impl TableGroup {
    fn table_mut(&mut self, table_index: u32) -> &mut ChunkedTable {
        Arc::make_mut(get_or_grow(&mut self.tables, table_index as usize))
    }
}

/// The edits since the last commit, kept until their size exceeds `MAX_BYTES`.
#[derive(Clone, Default)]
pub(crate) struct PendingEdits {
    pub edits: Vec<LoggedEdit>,
    size_bytes: usize,
    /// Set if some changes are not in `edits`, so the commit must write the changed chunks.
    pub needs_checkpoint: bool,
}

impl PendingEdits {
    const MAX_BYTES: usize = 32 << 10;

    fn require_checkpoint(&mut self) {
        *self = Self { needs_checkpoint: true, ..Self::default() };
    }
}

/// All the tables of one snapshot.
#[derive(Clone)]
pub(crate) struct Tables {
    by_kind: Arc<Vec<Arc<TableGroup>>>,
    /// The source of stored chunks. `None` for an in-memory database.
    pub snapshot: Option<Arc<dyn Snapshot>>,
    pub pending_edits: PendingEdits,
}

impl Default for Tables {
    fn default() -> Self {
        Self {
            by_kind: Arc::new(TableKind::ALL.iter().map(|_| Arc::default()).collect()),
            snapshot: None,
            pending_edits: PendingEdits::default(),
        }
    }
}

static EMPTY_TABLE: ChunkedTable =
    ChunkedTable { chunks: SparseVec::new(), partitioning: Partitioning::NONE, len: 0, revision: 0 };

impl Tables {
    #[inline]
    pub fn get_table(&self, TableId(kind, table_index): TableId) -> &ChunkedTable {
        self.by_kind[kind as usize].tables.get(table_index as usize).map_or(&EMPTY_TABLE, |table| table)
    }

    #[inline]
    pub fn view_table(&self, id: TableId) -> TableView<'_> {
        TableView { table: self.get_table(id), snapshot: self.snapshot.as_deref() }
    }

    /// Iterates over the tables of `kind` that have ever been written.
    pub fn iter_tables_of_kind(&self, kind: TableKind) -> impl Iterator<Item = (TableId, &ChunkedTable)> {
        let tables = self.by_kind[kind as usize].tables.iter().zip(0..);
        tables
            .filter(|(table, _)| table.revision != 0)
            .map(move |(table, table_index)| (TableId(kind, table_index), &**table))
    }

    pub fn iter_tables(&self) -> impl Iterator<Item = (TableId, &ChunkedTable)> {
        TableKind::ALL.iter().flat_map(|&kind| self.iter_tables_of_kind(kind))
    }

    /// Iterates over the tables whose content differs from that in `baseline`.
    pub fn iter_changed_since<'a>(&'a self, baseline: &'a Self) -> impl Iterator<Item = (TableId, &'a ChunkedTable)> {
        let is_modified =
            |kind: &&TableKind| !Arc::ptr_eq(&self.by_kind[**kind as usize], &baseline.by_kind[**kind as usize]);
        let tables = TableKind::ALL.iter().filter(is_modified).flat_map(|&kind| self.iter_tables_of_kind(kind));
        tables.filter(|(id, table)| table.revision != baseline.get_table(*id).revision)
    }

    /// Returns a revision that changes whenever any table of `kind` does.
    pub fn revision_of_kind(&self, kind: TableKind) -> u64 {
        self.iter_tables_of_kind(kind).fold(0, |hash, (_, table)| hash.rotate_left(7) ^ table.revision)
    }

    /// Returns a mutable table without changing its revision, for loading and storing.
    pub fn table_mut(&mut self, TableId(kind, table_index): TableId) -> &mut ChunkedTable {
        self.group_mut(kind).table_mut(table_index)
    }

    fn group_mut(&mut self, kind: TableKind) -> &mut TableGroup {
        Arc::make_mut(&mut Arc::make_mut(&mut self.by_kind)[kind as usize])
    }

    /// Tells the reverse index that `id` was added to a table.
    #[inline]
    fn record_addition(&mut self, TableId(kind, table_index): TableId, id: u32) {
        if self.has_reverse_index(kind) {
            self.group_mut(kind).reverse_index.record_addition(table_index, id);
        }
    }

    fn bump_revision(&mut self, TableId(kind, table_index): TableId) -> &mut ChunkedTable {
        let group = self.group_mut(kind);
        group.reverse_index.prepare_for_change();
        let table = group.table_mut(table_index);
        table.revision = generate_revision();
        table
    }

    pub fn set_len(&mut self, id: TableId, len: u64) {
        self.bump_revision(id).len = len;
    }

    pub fn add_to_len(&mut self, id: TableId, delta: i64) {
        self.set_len(id, self.get_table(id).len.wrapping_add_signed(delta));
    }

    /// Applies `edit` and queues it for the log, so the cost of the commit is independent of the chunk's size.
    pub fn apply_edit<T: Chunk>(&mut self, id: TableId, chunk_index: u32, edit: T::Edit) -> Result<()> {
        if !self.pending_edits.needs_checkpoint {
            let edit = edit.encode()?.to_vec();
            self.pending_edits.size_bytes += edit.len() + size_of::<LoggedEdit>();
            self.pending_edits.edits.push(LoggedEdit { table: id.into(), chunk_index, edit });
            if self.pending_edits.size_bytes > PendingEdits::MAX_BYTES {
                self.pending_edits.require_checkpoint();
            }
        }
        self.load_chunk_mut::<T>(id, chunk_index)?.apply(edit);
        Ok(())
    }

    /// Returns a mutable chunk. The next commit is a checkpoint, and rewrites the entire chunk.
    pub fn chunk_mut<T: Chunk>(&mut self, id: TableId, chunk_index: u32) -> Result<&mut T> {
        self.pending_edits.require_checkpoint();
        self.group_mut(id.0).reverse_index.discard();
        self.load_chunk_mut(id, chunk_index)
    }

    fn load_chunk_mut<T: Chunk>(&mut self, id: TableId, chunk_index: u32) -> Result<&mut T> {
        self.view_table(id).get::<T>(chunk_index)?;
        Ok(self.bump_revision(id).lazy_chunk_mut(chunk_index).content_mut())
    }

    /// Replaces a chunk, which stays compressed until it is first read.
    pub fn put_compressed_chunk(&mut self, id: TableId, chunk_index: u32, compressed: CompressedChunk) {
        self.pending_edits.require_checkpoint();
        self.bump_revision(id).set_chunk(chunk_index, LazyChunk::new(ChunkSource::Compressed(compressed)));
    }

    pub fn remove_chunk(&mut self, id: TableId, chunk_index: u32) {
        self.pending_edits.require_checkpoint();
        self.bump_revision(id).chunks.set(chunk_index, None);
    }

    /// Empties a table.
    pub fn clear_table(&mut self, id: TableId) {
        self.pending_edits.require_checkpoint();
        let table = self.bump_revision(id);
        *table = ChunkedTable { revision: table.revision, ..ChunkedTable::default() };
    }
}

/// Reads the chunks of one table.
#[derive(Clone, Copy)]
pub(crate) struct TableView<'a> {
    table: &'a ChunkedTable,
    snapshot: Option<&'a dyn Snapshot>,
}

impl<'a> TableView<'a> {
    /// Returns the index of the last chunk plus one.
    pub fn chunk_count(self) -> u32 {
        self.table.chunks.end_index()
    }

    #[inline]
    pub fn partitioning(self) -> Partitioning {
        self.table.partitioning
    }

    fn iter_chunk_indices(self) -> impl Iterator<Item = u32> {
        self.table.iter_chunks().map(|(chunk_index, _)| chunk_index)
    }

    /// Loads and caches a chunk. Returns `None` if it was never written.
    #[inline]
    pub fn get<T: Chunk>(self, chunk_index: u32) -> Result<Option<&'a T>> {
        self.get_lazy_chunk(chunk_index).map(|lazy_chunk| lazy_chunk.get(self.snapshot)).transpose()
    }

    /// Loads a chunk without caching it, for scans over data larger than memory.
    pub fn get_uncached<T: Chunk>(self, chunk_index: u32) -> Result<Option<Arc<T>>> {
        self.get_lazy_chunk(chunk_index).map(|lazy_chunk| lazy_chunk.get_uncached(self.snapshot)).transpose()
    }

    #[inline]
    fn get_lazy_chunk(self, chunk_index: u32) -> Option<&'a LazyChunk> {
        self.table.chunks.get(chunk_index)?.as_deref()
    }
}

/// Returns a revision that is unique in this process and, with high probability, across processes.
pub(crate) fn generate_revision() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    static NEXT_REVISION: std::sync::LazyLock<AtomicU64> =
        std::sync::LazyLock::new(|| AtomicU64::new(RandomState::new().hash_one(0) / 2 + 1));
    NEXT_REVISION.fetch_add(1, Relaxed)
}

fn get_or_grow<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if items.len() <= index {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}
