//! The layout of a graph in the backend: a superblock, a manifest of chunks, and a short log of later edits.
//!
//! A small commit appends one log entry, regardless of the graph's size. A large commit, or any when the log is full,
//! is a checkpoint: it writes the changed chunks and a new manifest, and truncates the log.
//!
//! A database of an older format is migrated in memory when it is read. Its first commit is a checkpoint in the current
//! format, so the migration is as atomic as any commit, and a database that is only read stays unchanged.

use std::sync::Arc;

use rayon::prelude::*;
use rkyv::util::AlignedVec;
use rustc_hash::FxHashSet;
use surmise_common::{Error, ExecutionContext, Result};

use crate::Graph;
use crate::backend::{KvBackend, Snapshot, WriteBatch};
use crate::codec::{Codec, copy_aligned};
use crate::format::manifest::{LoggedEdit, ManifestEntry, Superblock, TableRecord, VersionEdit};
use crate::format::{FORMAT_VERSION, Migration, get_migrations_from};
use crate::records::{RecordRef, compress, decompress, get_verified, put_with_checksum};
use crate::tables::{ChunkSource, ChunkedTable, LazyChunk, Partitioning, PendingEdits, StoredChunk, TableId};

/// The superblock and the log have the highest keys, so a small commit touches only the rightmost leaves of the tree.
const SUPERBLOCK_KEY: u64 = u64::MAX;
const FIRST_LOG_KEY: u64 = 1 << 63;

/// Opening reads the whole log, so it is kept short.
const MAX_LOG_ENTRIES: u64 = 512;
const MAX_LOG_BYTES: u64 = 1 << 20;

/// `copy_graph` buffers about this many bytes before each write.
const COPY_BATCH_BYTES: usize = 16 << 20;
/// The number of chunks that a checkpoint compresses in parallel before adding them to the batch.
const CHECKPOINT_GROUP_SIZE: usize = 256;

impl Superblock {
    /// Returns the superblock, and the migrations that its format version needs.
    fn read(snapshot: &dyn Snapshot) -> Result<(Self, &'static [Migration])> {
        let bytes = get_verified(snapshot, SUPERBLOCK_KEY)?;
        let (version, payload) =
            bytes.split_first_chunk().ok_or_else(|| Error::damaged("its superblock is truncated"))?;
        let migrations = get_migrations_from(u32::from_le_bytes(*version))?;
        Ok((Self::decode(&copy_aligned(payload))?, migrations))
    }

    fn log_keys(&self) -> std::ops::Range<u64> {
        FIRST_LOG_KEY + self.checkpoint_number + 1..FIRST_LOG_KEY + self.commit_number + 1
    }
}

impl TableRecord {
    fn new((id, table): (TableId, &ChunkedTable)) -> Self {
        Self { table: id.into(), len: table.len, revision: table.revision, row_bits: table.partitioning.row_bits }
    }
}

impl ManifestEntry {
    fn new(table: TableId, chunk_index: u32, StoredChunk { record, format_version }: StoredChunk) -> Self {
        Self { table: table.into(), chunk_index, format_version, record }
    }
}

impl VersionEdit {
    fn decode_with_migrations(bytes: AlignedVec, migrations: &[Migration]) -> Result<Self> {
        Self::decode(&migrations.iter().try_fold(bytes, |bytes, migration| (migration.upgrade_version_edit)(bytes))?)
    }

    fn apply(self, graph: &mut Graph) -> Result<()> {
        if let Some(catalog) = self.catalog {
            graph.catalog_revision = catalog.revision;
            Arc::make_mut(&mut graph.catalog).apply_record(catalog)?;
        }
        for TableRecord { table, len, revision, row_bits } in self.tables {
            let table = graph.tables.table_mut(table.try_into()?);
            (table.len, table.revision, table.partitioning) = (len, revision, Partitioning { row_bits });
        }
        for ManifestEntry { table, chunk_index, format_version, record } in self.chunks {
            let source = ChunkSource::Stored(StoredChunk { record, format_version });
            graph.tables.table_mut(table.try_into()?).set_chunk(chunk_index, LazyChunk::new(source));
        }
        for LoggedEdit { table, chunk_index, edit } in self.edits {
            graph.tables.table_mut(table.try_into()?).lazy_chunk_mut(chunk_index).defer_edit(edit);
        }
        Ok(())
    }

    fn collect_record_refs(&self) -> FxHashSet<RecordRef> {
        self.chunks.iter().map(|entry| entry.record).collect()
    }
}

/// A committed graph and its location in the backend. The default is the state of an empty backend.
#[derive(Clone, Default)]
pub(crate) struct CommittedState {
    pub graph: Graph,
    superblock: Superblock,
    /// The records that the manifest references.
    records: Arc<FxHashSet<RecordRef>>,
    /// Whether the backend holds an older format version.
    is_outdated: bool,
}

impl CommittedState {
    /// Reads the manifest and the log. It reads no chunk, unless a migration does.
    pub fn read(snapshot: Arc<dyn Snapshot>) -> Result<Self> {
        let (superblock, migrations) = Superblock::read(&*snapshot)?;
        let mut state = Self { superblock, is_outdated: !migrations.is_empty(), ..Self::default() };
        if let Some(record) = superblock.manifest {
            let manifest = VersionEdit::decode_with_migrations(decompress(&record.read(&*snapshot)?)?, migrations)?;
            state.records = Arc::new(manifest.collect_record_refs());
            manifest.apply(&mut state.graph)?;
        }
        for key in superblock.log_keys() {
            let bytes = copy_aligned(&get_verified(&*snapshot, key)?);
            VersionEdit::decode_with_migrations(bytes, migrations)?.apply(&mut state.graph)?;
        }
        state.graph.tables.snapshot = Some(snapshot);
        migrations.iter().try_for_each(|migration| (migration.upgrade_graph)(&mut state.graph))?;
        state.graph.tables.pending_edits = PendingEdits::default();
        Ok(state)
    }

    pub fn read_format_version(snapshot: &dyn Snapshot) -> Result<u32> {
        Ok(FORMAT_VERSION - Superblock::read(snapshot)?.1.len() as u32)
    }

    pub fn commit_number(&self) -> u64 {
        self.superblock.commit_number
    }

    pub fn is_latest_in(&self, snapshot: &dyn Snapshot) -> Result<bool> {
        Ok(Superblock::read(snapshot)?.0.commit_number == self.superblock.commit_number)
    }

    pub fn differs_from(&self, graph: &Graph) -> bool {
        graph.catalog_revision != self.graph.catalog_revision
            || graph.tables.iter_changed_since(&self.graph.tables).next().is_some()
    }

    /// Returns the state after an in-memory commit of `graph`. Nothing is written.
    pub fn create_successor(&self, mut graph: Graph) -> Self {
        graph.tables.pending_edits = PendingEdits::default();
        Self {
            graph,
            superblock: Superblock { commit_number: self.superblock.commit_number + 1, ..self.superblock },
            records: self.records.clone(),
            is_outdated: false,
        }
    }

    /// Returns the batch that commits `graph`, and the state after that batch is written.
    pub fn prepare_commit(
        &self,
        mut graph: Graph,
        force_checkpoint: bool,
        context: &ExecutionContext,
    ) -> Result<(WriteBatch, Self)> {
        let pending_edits = std::mem::take(&mut graph.tables.pending_edits);
        let (mut batch, mut next) = (WriteBatch::default(), self.create_successor(graph));
        let log_is_full = self.superblock.commit_number - self.superblock.checkpoint_number >= MAX_LOG_ENTRIES
            || self.superblock.log_bytes >= MAX_LOG_BYTES;
        if force_checkpoint || pending_edits.needs_checkpoint || log_is_full || self.is_outdated {
            next.write_checkpoint(&mut batch, LazyChunk::as_stored, context, |_| Ok(()))?;
            let obsolete = self.records.difference(&next.records).copied().chain(self.superblock.manifest);
            batch.deletes.extend(obsolete.flat_map(RecordRef::keys).chain(self.superblock.log_keys()));
        } else {
            let graph = &next.graph;
            let catalog_changed = graph.catalog_revision != self.graph.catalog_revision;
            let entry = VersionEdit {
                catalog: catalog_changed
                    .then(|| graph.catalog.to_record(graph.catalog_revision, Some(&self.graph.catalog))),
                tables: graph.tables.iter_changed_since(&self.graph.tables).map(TableRecord::new).collect(),
                chunks: Vec::new(),
                edits: pending_edits.edits,
            }
            .encode()?;
            put_with_checksum(&mut batch, FIRST_LOG_KEY + next.superblock.commit_number, &entry);
            next.superblock.log_bytes += entry.len() as u64;
        }
        next.write_superblock(&mut batch)?;
        Ok((batch, next))
    }

    /// Writes `graph` to the empty `backend`, in several commits if it is large. The superblock is written last.
    pub fn copy_graph(graph: &Graph, backend: &dyn KvBackend, context: &ExecutionContext) -> Result<()> {
        let (mut batch, mut copy) = (WriteBatch::default(), Self::default().create_successor(graph.clone()));
        let flush_if_full = |batch: &mut WriteBatch| {
            let is_full = batch.puts.iter().map(|put| put.1.len()).sum::<usize>() > COPY_BATCH_BYTES;
            if is_full { backend.commit(&std::mem::take(batch)) } else { Ok(()) }
        };
        copy.write_checkpoint(&mut batch, |_| None, context, flush_if_full)?;
        copy.write_superblock(&mut batch)?;
        backend.commit(&batch)?;
        // The caller publishes the copy only if this succeeds.
        context.check_cancelled()
    }

    fn write_superblock(&self, batch: &mut WriteBatch) -> Result<()> {
        put_with_checksum(
            batch,
            SUPERBLOCK_KEY,
            &[&FORMAT_VERSION.to_le_bytes(), &self.superblock.encode()?[..]].concat(),
        );
        Ok(())
    }

    /// Writes the chunks for which `find_existing` returns `None`, and a manifest of all chunks.
    fn write_checkpoint(
        &mut self,
        batch: &mut WriteBatch,
        find_existing: impl Fn(&LazyChunk) -> Option<StoredChunk>,
        context: &ExecutionContext,
        after_group: impl Fn(&mut WriteBatch) -> Result<()>,
    ) -> Result<()> {
        let tables = self.graph.tables.clone();
        let (mut chunks, mut dirty) = (Vec::new(), Vec::new());
        for (id, table) in tables.iter_tables() {
            for (chunk_index, lazy_chunk) in table.iter_chunks() {
                match find_existing(lazy_chunk) {
                    Some(stored) => chunks.push(ManifestEntry::new(id, chunk_index, stored)),
                    None => dirty.push((id, chunk_index, lazy_chunk)),
                }
            }
        }

        // Grouping bounds the data that is held twice: as compressed chunks and in the batch.
        for group in dirty.chunks(CHECKPOINT_GROUP_SIZE) {
            let compress = |(id, _, lazy_chunk): &(TableId, u32, &LazyChunk)| {
                context.check_cancelled()?;
                lazy_chunk.to_compressed(id.0.chunk_kind(), tables.snapshot.as_deref())
            };
            let compressed = group.par_iter().map(compress).collect::<Result<Vec<_>>>()?;
            for (&(id, chunk_index, lazy_chunk), compressed) in group.iter().zip(compressed) {
                let record = RecordRef::write(&compressed.bytes, &mut self.superblock.next_key, batch);
                let stored = StoredChunk { record, format_version: compressed.format_version };
                self.graph.tables.table_mut(id).set_chunk(chunk_index, lazy_chunk.with_stored_source(stored));
                chunks.push(ManifestEntry::new(id, chunk_index, stored));
            }
            after_group(batch)?;
        }

        let manifest = VersionEdit {
            catalog: Some(self.graph.catalog.to_record(self.graph.catalog_revision, None)),
            tables: tables.iter_tables().map(TableRecord::new).collect(),
            chunks,
            edits: Vec::new(),
        };
        self.records = Arc::new(manifest.collect_record_refs());
        self.superblock.manifest =
            Some(RecordRef::write(&compress(&manifest.encode()?), &mut self.superblock.next_key, batch));
        (self.superblock.checkpoint_number, self.superblock.log_bytes) = (self.superblock.commit_number, 0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct BatchSnapshot(WriteBatch);

    impl Snapshot for BatchSnapshot {
        fn get(&self, key: u64) -> Result<Option<Vec<u8>>> {
            Ok(self.0.puts.iter().find(|put| put.0 == key).map(|put| put.1.clone()))
        }
    }

    #[test]
    fn newer_format_is_rejected_with_both_version_numbers() {
        let mut batch = WriteBatch::default();
        put_with_checksum(&mut batch, SUPERBLOCK_KEY, &(FORMAT_VERSION + 1).to_le_bytes());
        let error = CommittedState::read(Arc::new(BatchSnapshot(batch))).err().unwrap();
        assert!(error.message().contains("format version 3, and this Surmise reads versions 1 to 2"), "{error}");
    }
}
