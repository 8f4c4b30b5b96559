//! Batch stores: named lists of batches, which hold articles, candidates, votes and labels.
//!
//! A batch is read and written as a unit and never cached, so a store may be far larger than memory. Its
//! [`BatchMetadata`] can be read separately, which lets a higher layer detect that a derived batch is stale. A store
//! also has an index from keys to the batches that contain them.

use surmise_common::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::Graph;
use crate::Value;
use crate::codec::Codec;
use crate::tables::{CompressedChunk, OpaqueBytes, TableId, TableKind};

/// The attributes of a batch that are available without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BatchMetadata {
    /// A fingerprint, chosen by the writer, of the inputs that the batch was derived from.
    pub input_hash: u64,
    /// The hash of the encoded batch.
    pub content_hash: u64,
    /// The number of items, as counted by the writer.
    pub item_count: u64,
}

/// An encoded and compressed batch, ready to be stored. It can be built on any thread.
#[derive(Clone)]
pub struct SerializedBatch {
    compressed: CompressedChunk,
    pub metadata: BatchMetadata,
}

impl SerializedBatch {
    pub fn new(batch: &impl Codec, input_hash: u64, item_count: usize) -> Result<Self> {
        let bytes = batch.encode()?;
        let metadata = BatchMetadata { input_hash, content_hash: xxh3_64(&bytes), item_count: item_count as u64 };
        Ok(Self { compressed: CompressedChunk::new(&bytes), metadata })
    }

    /// Returns the compressed size, which stays in memory until the batch is committed.
    pub fn size_bytes(&self) -> usize {
        self.compressed.bytes.len()
    }
}

/// A read-only view of one batch store. A store that was never written is empty.
#[derive(Clone, Copy)]
pub struct BatchStore<'a> {
    graph: &'a Graph,
    table_index: u32,
}

impl BatchStore<'_> {
    /// Returns the index of the last batch plus one.
    pub fn batch_count(self) -> u32 {
        self.graph.tables.view_table(TableId(TableKind::Batches, self.table_index)).chunk_count()
    }

    /// Changes whenever any batch does.
    pub fn revision(self) -> u64 {
        self.graph.tables.get_table(TableId(TableKind::Batches, self.table_index)).revision
    }

    /// Returns the total number of items in all batches.
    pub fn item_count(self) -> u64 {
        self.graph.tables.get_table(TableId(TableKind::Batches, self.table_index)).len
    }

    pub fn get_metadata(self, batch_index: u32) -> Result<Option<BatchMetadata>> {
        Ok(
            match self
                .graph
                .tables
                .view_table(TableId(TableKind::BatchMetadata, self.table_index))
                .get_value(batch_index)?
                .as_list_items()
            {
                &[Value::Int(input_hash), Value::Int(content_hash), Value::Int(item_count)] => Some(BatchMetadata {
                    input_hash: input_hash as u64,
                    content_hash: content_hash as u64,
                    item_count: item_count as u64,
                }),
                _ => None,
            },
        )
    }

    /// Decodes the batch at `batch_index`. Returns `T::default()` if it was never written.
    pub fn read_batch<T: Codec + Default>(self, batch_index: u32) -> Result<T> {
        let bytes = self
            .graph
            .tables
            .view_table(TableId(TableKind::Batches, self.table_index))
            .get_uncached::<OpaqueBytes>(batch_index)?;
        bytes.map_or_else(|| Ok(T::default()), |bytes| T::decode(&bytes.0))
    }

    /// Returns the batches that may contain `key`. The index stores only hashes, so callers must verify each.
    pub fn find_batches_by_key(self, key: &str) -> Result<Vec<u32>> {
        Ok(self.graph.tables.probe_index(TableId(TableKind::BatchIndex, self.table_index), &key.into())?.collect())
    }
}

/// The prefix `shelf/` is part of the file format.
fn format_qualified_name(store_name: &str) -> String {
    format!("shelf/{store_name}")
}

impl Graph {
    pub fn batch_store(&self, name: &str) -> BatchStore<'_> {
        BatchStore {
            graph: self,
            table_index: self.catalog.artifacts.get_id(&format_qualified_name(name)).unwrap_or(u32::MAX),
        }
    }

    /// Adds or replaces a batch.
    pub fn put_batch(
        &mut self,
        store_name: &str,
        batch_index: u32,
        SerializedBatch { compressed, metadata }: SerializedBatch,
    ) -> Result<()> {
        let replaced = self.batch_store(store_name).get_metadata(batch_index)?.unwrap_or_default();
        let table_index = self.intern_batch_store(store_name);
        self.tables.put_compressed_chunk(TableId(TableKind::Batches, table_index), batch_index, compressed);
        self.tables.add_to_len(
            TableId(TableKind::Batches, table_index),
            metadata.item_count as i64 - replaced.item_count as i64,
        );
        let fields =
            [metadata.input_hash, metadata.content_hash, metadata.item_count].map(|field| Value::Int(field as i64));
        self.tables
            .set_value(TableId(TableKind::BatchMetadata, table_index), batch_index, Value::List(fields.into()))
            .map(drop)
    }

    /// Records that the batch at `batch_index` contains `key` if `present`, and otherwise that it no longer does.
    pub fn set_batch_key(&mut self, store_name: &str, key: &str, batch_index: u32, present: bool) -> Result<()> {
        let table_index = self.intern_batch_store(store_name);
        self.tables.set_index_entry(TableId(TableKind::BatchIndex, table_index), &key.into(), batch_index, present)
    }

    pub fn clear_batch_store(&mut self, store_name: &str) {
        if let Some(table_index) = self.catalog.artifacts.get_id(&format_qualified_name(store_name)) {
            for kind in [TableKind::Batches, TableKind::BatchMetadata, TableKind::BatchIndex] {
                self.tables.clear_table(TableId(kind, table_index));
            }
        }
    }

    fn intern_batch_store(&mut self, store_name: &str) -> u32 {
        let name = format_qualified_name(store_name);
        self.intern_name(self.catalog.artifacts.get_id(&name), &name, |catalog| &mut catalog.artifacts)
    }
}
