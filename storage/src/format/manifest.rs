//! The stored forms of the superblock, the manifest and the log entries.

use rkyv::{Archive, Deserialize, Serialize};

use crate::records::RecordRef;

/// The root of a database. It follows the format version, and has the same layout in every version.
#[derive(Clone, Copy, Default, Archive, Serialize, Deserialize)]
pub(crate) struct Superblock {
    /// The number of the last commit.
    pub commit_number: u64,
    /// The number of the commit that wrote the manifest. Each later commit has a log entry.
    pub checkpoint_number: u64,
    pub log_bytes: u64,
    pub next_key: u64,
    pub manifest: Option<RecordRef>,
}

/// Changes to a graph. A manifest applies to an empty graph and has `chunks`; a log entry has `edits`.
#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct VersionEdit {
    pub catalog: Option<CatalogRecord>,
    pub tables: Vec<TableRecord>,
    pub chunks: Vec<ManifestEntry>,
    pub edits: Vec<LoggedEdit>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct CatalogRecord {
    pub revision: u64,
    pub labels: NamesRecord,
    pub types: NamesRecord,
    pub keys: NamesRecord,
    pub artifacts: NamesRecord,
    pub indexed_keys: Vec<u32>,
    pub unique_keys: Vec<UniqueKeyRecord>,
    pub indexes: Vec<IndexRecord>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct IndexRecord {
    pub id: u32,
    pub is_edge_index: bool,
    /// Labels, or edge types.
    pub owners: Vec<u32>,
    pub keys: Vec<u32>,
    pub kind: IndexKindRecord,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) enum IndexKindRecord {
    Range,
    FullText { stems_words: bool },
    Vector { is_euclidean: bool, dimensions: Option<u32> },
}

/// The names with ids from `first_id` on. Names are only ever appended, so a log entry omits the earlier ones.
#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct NamesRecord {
    pub first_id: u32,
    pub names: Vec<String>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct UniqueKeyRecord {
    pub label: u32,
    pub key: u32,
}

#[derive(Clone, Copy, Archive, Serialize, Deserialize)]
pub(crate) struct TableRef {
    /// An index into `TableKind::ALL`.
    pub kind: u8,
    pub index: u32,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct TableRecord {
    pub table: TableRef,
    pub len: u64,
    pub revision: u64,
    /// In a column or an adjacency table, a chunk covers `2 ^ row_bits` ids.
    pub row_bits: u8,
}

/// The record that stores one chunk of a table.
#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct ManifestEntry {
    pub table: TableRef,
    pub chunk_index: u32,
    /// The format version in which the chunk is encoded.
    pub format_version: u32,
    pub record: RecordRef,
}

/// An encoded edit of one chunk.
#[derive(Clone, Archive, Serialize, Deserialize)]
pub(crate) struct LoggedEdit {
    pub table: TableRef,
    pub chunk_index: u32,
    pub edit: Vec<u8>,
}
