//! Format 1, which release 0.1.0 wrote: the record types that differ from format 2, and the migration.

use std::collections::BTreeMap;
use std::sync::Arc;

use rkyv::util::AlignedVec;
use rkyv::{Archive, Deserialize, Serialize};
use surmise_common::Result;

use super::Migration;
use super::chunks::{AdjacencyEdit, AdjacencyRecord, ColumnRecord};
use super::manifest::{
    CatalogRecord, LoggedEdit, ManifestEntry, NamesRecord, TableRecord, TableRef, UniqueKeyRecord, VersionEdit,
};
use crate::Graph;
use crate::codec::{BitPackedList, Codec, copy_aligned};
use crate::records::RecordRef;
use crate::tables::{ChunkKind, TableId, UNPARTITIONED_ROW_BITS};

pub(super) const MIGRATION: Migration = Migration { upgrade_version_edit, upgrade_chunk, upgrade_graph };

/// Every column and adjacency table was partitioned.
const COLUMN_ROW_BITS: u8 = 10;
const ADJACENCY_ROW_BITS: u8 = 12;

#[derive(Archive, Serialize, Deserialize)]
struct VersionEditV1 {
    catalog: Option<RevisedCatalogV1>,
    tables: Vec<TableRecordV1>,
    chunks: Vec<ManifestEntryV1>,
    edits: Vec<LoggedEdit>,
}

#[derive(Archive, Serialize, Deserialize)]
struct RevisedCatalogV1 {
    catalog: Arc<CatalogV1>,
    revision: u64,
}

#[derive(Clone, Archive, Serialize, Deserialize)]
struct CatalogV1 {
    labels: NamesV1,
    types: NamesV1,
    keys: NamesV1,
    indexed_keys: Vec<u32>,
    unique_keys: Vec<(u32, u32)>,
    artifacts: NamesV1,
}

#[derive(Clone, Archive, Serialize, Deserialize)]
struct NamesV1 {
    names: Vec<String>,
    ids: BTreeMap<String, u32>,
}

#[derive(Archive, Serialize, Deserialize)]
struct TableRecordV1 {
    table: TableRef,
    len: u64,
    revision: u64,
}

#[derive(Archive, Serialize, Deserialize)]
struct ManifestEntryV1 {
    table: TableRef,
    chunk_index: u32,
    record: RecordRef,
}

#[derive(Archive, Serialize, Deserialize)]
struct AdjacencyRecordV1 {
    /// The start of every row from 0, empty ones included, then the end of the last.
    offsets: BitPackedList,
    neighbours: BitPackedList,
    edges: BitPackedList,
}

fn upgrade_version_edit(bytes: AlignedVec) -> Result<AlignedVec> {
    let VersionEditV1 { catalog, tables, chunks, edits } = VersionEditV1::decode(&bytes)?;
    let upgrade_entry = |ManifestEntryV1 { table, chunk_index, record }| ManifestEntry {
        table,
        chunk_index,
        format_version: 1,
        record,
    };
    VersionEdit {
        catalog: catalog.map(upgrade_catalog),
        tables: tables.into_iter().map(upgrade_table).collect::<Result<_>>()?,
        chunks: chunks.into_iter().map(upgrade_entry).collect(),
        edits: edits.into_iter().map(upgrade_logged_edit).collect::<Result<_>>()?,
    }
    .encode()
}

fn upgrade_graph(graph: &mut Graph) -> Result<()> {
    graph.infer_accepted_edges()?;
    graph.mark_all_documents_pending()
}

fn upgrade_catalog(RevisedCatalogV1 { catalog, revision }: RevisedCatalogV1) -> CatalogRecord {
    let catalog = Arc::unwrap_or_clone(catalog);
    let [labels, types, keys, artifacts] = [catalog.labels, catalog.types, catalog.keys, catalog.artifacts]
        .map(|NamesV1 { names, .. }| NamesRecord { first_id: 0, names });
    let unique_keys = catalog.unique_keys.into_iter().map(|(label, key)| UniqueKeyRecord { label, key }).collect();
    CatalogRecord {
        revision,
        labels,
        types,
        keys,
        artifacts,
        indexed_keys: catalog.indexed_keys,
        unique_keys,
        indexes: Vec::new(),
    }
}

fn upgrade_table(TableRecordV1 { table, len, revision }: TableRecordV1) -> Result<TableRecord> {
    let row_bits = match TableId::try_from(table)?.0.chunk_kind() {
        ChunkKind::Column => COLUMN_ROW_BITS,
        ChunkKind::Adjacency => ADJACENCY_ROW_BITS,
        _ => UNPARTITIONED_ROW_BITS,
    };
    Ok(TableRecord { table, len, revision, row_bits })
}

/// An adjacency edit held the node id in place of the row.
fn upgrade_logged_edit(mut logged: LoggedEdit) -> Result<LoggedEdit> {
    if TableId::try_from(logged.table)?.0.chunk_kind() == ChunkKind::Adjacency {
        let mut edit = AdjacencyEdit::decode(&copy_aligned(&logged.edit))?;
        edit.row %= 1 << ADJACENCY_ROW_BITS;
        logged.edit = edit.encode()?.to_vec();
    }
    Ok(logged)
}

fn upgrade_chunk(kind: ChunkKind, bytes: AlignedVec) -> Result<AlignedVec> {
    match kind {
        // A column chunk held only its values, at consecutive offsets.
        ChunkKind::Column => Ok(ColumnRecord::append_offsets(bytes, &[])),
        ChunkKind::Adjacency => {
            let AdjacencyRecordV1 { offsets, neighbours, edges } = AdjacencyRecordV1::decode(&bytes)?;
            let mut offsets = offsets.unpack();
            let non_empty_rows = (0..).zip(offsets.windows(2)).filter(|(_, bounds)| bounds[0] < bounds[1]);
            let rows = BitPackedList::new(&non_empty_rows.map(|(row, _)| row).collect::<Vec<u32>>());
            offsets.dedup();
            AdjacencyRecord { rows, offsets: BitPackedList::new(&offsets), neighbours, edges }.encode()
        }
        _ => Ok(bytes),
    }
}
