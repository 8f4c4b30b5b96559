//! The storage layer: graph, documents, articles, candidates and models. It depends on no query or learning code.
//!
//! A [`Store`] starts [`StoreTransaction`]s. A transaction holds a [`Graph`]: a snapshot that is cheap to clone, and
//! is writable once the transaction holds the writer lock. A graph consists of tables, a table of lazily loaded,
//! copy-on-write chunks, and a chunk is one checksummed record in a key-value backend.

mod atomic_write;
mod backend;
mod catalog;
mod codec;
mod commit;
mod derived_cache;
mod format;
mod graph;
mod index;
mod records;
mod store;
mod tables;
mod value;

pub use atomic_write::write_atomically;
pub use backend::EngineKind;
pub use catalog::{Catalog, NameInterner};
pub use codec::{Codec, copy_aligned};
pub use format::FORMAT_VERSION;
pub use graph::{
    Adjacency, AdjacencyList, BatchMetadata, BatchStore, Direction, Document, EVIDENCE_KEY, Edge, Graph, MINED_ORIGIN,
    MetaEdge, Metagraph, NodeGroup, NodeGroups, PREDICTED_ORIGIN, PROVENANCE_KEYS, PropertyColumn, SerializedBatch,
    TextWriter,
};
pub use index::{
    EntityKind, IndexDefinition, IndexKind, IndexedText, KeyRange, Occurrence, TextAnalyzer, TextIndexReader, TextSink,
    TextSource, VectorMatch, VectorMetric, VectorQuery, describe_vector,
};
pub use roaring::RoaringBitmap;
pub use store::{PartialCommitter, Store, StoreTransaction};
pub use surmise_temporal::{Temporal, TemporalKind};
pub use value::Value;

/// A node. Ids are dense, start at 0 and are never reused.
pub type NodeId = u32;
/// An edge, of any type. Ids are dense, start at 0 and are never reused.
pub type EdgeId = u32;
/// An index into [`Catalog::labels`].
pub type LabelId = u32;
/// An index into [`Catalog::types`].
pub type TypeId = u32;
/// An index into [`Catalog::keys`].
pub type KeyId = u32;

/// The key `id`, which every graph has and indexes.
pub const ID_KEY: KeyId = 0;
