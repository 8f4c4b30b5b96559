//! Range, full-text and vector indexes on the properties of nodes and edges.
//!
//! All are tables, so they are part of every snapshot and commit. A write updates a range index at once. For the others
//! it only marks the id as *pending*: searches ignore what the index holds for that id, and read its current value.
//! When enough ids are pending, the end of the statement merges them into the index.

mod range;
mod text;
mod text_segment;
mod vector;
mod vector_graph;

pub use range::KeyRange;
pub use text::{IndexedText, TextIndexReader, TextSource};
pub use text_segment::{Occurrence, TextAnalyzer, TextSink};
pub use vector::{VectorMatch, VectorMetric, VectorQuery, describe_vector};

use roaring::RoaringBitmap;
use surmise_common::{ExecutionContext, Result};

use crate::format::manifest::{IndexKindRecord, IndexRecord};
use crate::tables::{TableId, TableKind};
use crate::{Graph, KeyId, PropertyColumn};

/// The number of pending ids that a vector index, or one segment of a full-text index, may have after a statement.
const MAX_PENDING_IDS: u64 = 128;

/// The full-text indexes of documents and of articles have no definition.
const DOCUMENT_INDEX_ID: u32 = 0;
const ARTICLE_INDEX_ID: u32 = 1;
const FIRST_DEFINED_INDEX_ID: u32 = 2;

const INDEX_TABLE_KINDS: [TableKind; 6] = [
    TableKind::RangeKeys,
    TableKind::PendingIds,
    TableKind::TextHeaders,
    TableKind::TextBlocks,
    TableKind::VectorCodes,
    TableKind::VectorLinks,
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EntityKind {
    Node,
    Edge,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IndexKind {
    Range,
    FullText(TextAnalyzer),
    /// Without `dimensions`, the first vector sets them.
    Vector {
        metric: VectorMetric,
        dimensions: Option<u32>,
    },
}

#[derive(Clone, Debug)]
pub struct IndexDefinition {
    /// The index of its tables.
    pub id: u32,
    pub entity: EntityKind,
    /// It covers the nodes with any of these labels, or the edges of these types.
    pub owners: Vec<u32>,
    pub keys: Vec<KeyId>,
    pub kind: IndexKind,
}

/// What a write changes about a node or an edge.
#[derive(Clone, Copy)]
pub(crate) enum IndexedChange {
    Key(KeyId),
    Label(u32),
    /// It is created or deleted.
    Existence,
}

impl IndexDefinition {
    pub(crate) fn to_record(&self) -> IndexRecord {
        let kind = match self.kind {
            IndexKind::Range => IndexKindRecord::Range,
            IndexKind::FullText(analyzer) => {
                IndexKindRecord::FullText { stems_words: analyzer == TextAnalyzer::English }
            }
            IndexKind::Vector { metric, dimensions } => {
                IndexKindRecord::Vector { is_euclidean: metric == VectorMetric::Euclidean, dimensions }
            }
        };
        let is_edge_index = self.entity == EntityKind::Edge;
        IndexRecord { id: self.id, is_edge_index, owners: self.owners.clone(), keys: self.keys.clone(), kind }
    }

    pub(crate) fn from_record(IndexRecord { id, is_edge_index, owners, keys, kind }: IndexRecord) -> Self {
        let kind = match kind {
            IndexKindRecord::Range => IndexKind::Range,
            IndexKindRecord::FullText { stems_words } => {
                IndexKind::FullText(if stems_words { TextAnalyzer::English } else { TextAnalyzer::Standard })
            }
            IndexKindRecord::Vector { is_euclidean, dimensions } => IndexKind::Vector {
                metric: if is_euclidean { VectorMetric::Euclidean } else { VectorMetric::Cosine },
                dimensions,
            },
        };
        Self { id, entity: if is_edge_index { EntityKind::Edge } else { EntityKind::Node }, owners, keys, kind }
    }

    fn is_affected_by(&self, entity: EntityKind, change: IndexedChange) -> bool {
        self.entity == entity
            && match change {
                IndexedChange::Key(key) => self.keys.contains(&key),
                IndexedChange::Label(label) => self.owners.contains(&label),
                IndexedChange::Existence => true,
            }
    }

    fn get_table_id(&self, kind: TableKind) -> TableId {
        TableId(kind, self.id)
    }
}

impl Graph {
    pub fn get_column(&self, entity: EntityKind, key: KeyId) -> PropertyColumn<'_> {
        if entity == EntityKind::Node { self.node_column(key) } else { self.edge_column(key) }
    }

    fn get_id_bound(&self, entity: EntityKind) -> u32 {
        if entity == EntityKind::Node { self.next_node_id() } else { self.next_edge_id() }
    }

    /// Returns whether the node or edge `id` exists and has one of the labels or types of `index`.
    fn is_covered(&self, index: &IndexDefinition, id: u32) -> Result<bool> {
        match index.entity {
            EntityKind::Node => index
                .owners
                .iter()
                .try_fold(false, |found, &label| Ok(found || self.nodes_with_label(label)?.contains(id))),
            EntityKind::Edge => Ok(self.get_edge(id)?.is_some_and(|edge| index.owners.contains(&edge.type_id))),
        }
    }

    fn collect_covered_ids(&self, index: &IndexDefinition, context: &ExecutionContext) -> Result<RoaringBitmap> {
        let mut ids = RoaringBitmap::new();
        if index.entity == EntityKind::Node {
            index.owners.iter().try_for_each(|&label| self.nodes_with_label(label).map(|members| ids |= members))?;
            return Ok(ids);
        }
        for id in 0..self.next_edge_id() {
            context.check_cancelled_periodically(id as usize)?;
            ids.extend(self.is_covered(index, id)?.then_some(id));
        }
        Ok(ids)
    }

    fn get_pending_ids(&self, index_id: u32) -> Result<&RoaringBitmap> {
        self.tables.get_id_set(TableId(TableKind::PendingIds, index_id))
    }

    /// Builds an index, and returns its id. The `id` of `index` is ignored.
    pub fn create_property_index(&mut self, mut index: IndexDefinition, context: &ExecutionContext) -> Result<u32> {
        index.id = FIRST_DEFINED_INDEX_ID;
        while self.catalog.indexes.iter().any(|other| other.id == index.id) {
            index.id += 1;
        }
        self.catalog_mut().indexes.push(index.clone());
        if index.kind == IndexKind::Range {
            return self.build_range_index(&index, context).map(|()| index.id);
        }
        for id in self.collect_covered_ids(&index, context)? {
            context.check_cancelled()?;
            self.update_index_entry(self.catalog.indexes.len() - 1, id, true)?;
        }
        self.merge_pending_ids(context).map(|()| index.id)
    }

    pub fn drop_property_index(&mut self, index_id: u32) {
        self.catalog_mut().indexes.retain(|index| index.id != index_id);
        self.clear_index_tables(index_id);
    }

    /// Frees the index of the articles. Searches then index them in memory.
    pub fn clear_article_index(&mut self) {
        self.clear_index_tables(ARTICLE_INDEX_ID);
    }

    fn clear_index_tables(&mut self, index_id: u32) {
        INDEX_TABLE_KINDS.into_iter().for_each(|kind| self.tables.clear_table(TableId(kind, index_id)));
    }

    /// Call it with `is_present` false before `change` is made to `id`, and with true afterwards.
    #[inline]
    pub(crate) fn update_indexes(
        &mut self,
        entity: EntityKind,
        id: u32,
        change: IndexedChange,
        is_present: bool,
    ) -> Result<()> {
        for position in 0..self.catalog.indexes.len() {
            if self.catalog.indexes[position].is_affected_by(entity, change) {
                self.update_index_entry(position, id, is_present)?;
            }
        }
        Ok(())
    }

    /// The bulk form of [`Self::update_indexes`].
    pub(crate) fn update_indexes_in_bulk(
        &mut self,
        entity: EntityKind,
        ids: impl IntoIterator<Item = u32>,
        change: IndexedChange,
        is_present: bool,
        context: &ExecutionContext,
    ) -> Result<()> {
        if !self.catalog.indexes.iter().any(|index| index.is_affected_by(entity, change)) {
            return Ok(());
        }
        ids.into_iter().enumerate().try_for_each(|(position, id)| {
            context.check_cancelled_periodically(position)?;
            self.update_indexes(entity, id, change, is_present)
        })
    }

    /// `position` is that of the index in the catalog.
    fn update_index_entry(&mut self, position: usize, id: u32, is_present: bool) -> Result<()> {
        let index = &self.catalog.indexes[position];
        if !self.is_covered(index, id)? {
            return Ok(());
        }
        if index.kind == IndexKind::Range {
            let key = self.encode_index_entry(index, id)?;
            return self.tables.set_sorted_key(index.get_table_id(TableKind::RangeKeys), key, is_present);
        }
        let has_value = |found, &key| {
            Ok::<_, surmise_common::Error>(found || !self.get_column(index.entity, key).get(id)?.is_null())
        };
        if !index.keys.iter().try_fold(false, has_value)? {
            return Ok(());
        }
        self.tables.set_membership(index.get_table_id(TableKind::PendingIds), id, true)?;
        if is_present { self.validate_indexed_vector(position, id) } else { Ok(()) }
    }

    /// Marks the documents of `node` as changed.
    pub(crate) fn mark_documents_pending(&mut self, node: u32) -> Result<()> {
        self.tables.set_membership(TableId(TableKind::PendingIds, DOCUMENT_INDEX_ID), node, true).map(drop)
    }

    pub(crate) fn mark_all_documents_pending(&mut self) -> Result<()> {
        self.clone().iter_nodes_with_documents()?.try_for_each(|node| self.mark_documents_pending(node))
    }

    /// Merges the pending ids into each index that has too many. No search result depends on when it runs, except
    /// that vector search is approximate for merged ids.
    pub(crate) fn merge_pending_ids(&mut self, context: &ExecutionContext) -> Result<()> {
        if self.get_pending_ids(DOCUMENT_INDEX_ID)?.len() > MAX_PENDING_IDS {
            self.merge_text_index(&TextSource::from_documents(&self.clone()), context)?;
        }
        for position in 0..self.catalog.indexes.len() {
            if self.get_pending_ids(self.catalog.indexes[position].id)?.len() > MAX_PENDING_IDS {
                let snapshot = self.clone();
                let index = &snapshot.catalog.indexes[position];
                match index.kind {
                    IndexKind::Vector { .. } => self.merge_vector_index(index, context)?,
                    _ => self.merge_text_index(&TextSource::from_properties(&snapshot, index), context)?,
                }
            }
        }
        Ok(())
    }

    /// Fails unless every index agrees with the data that it covers.
    pub(crate) fn verify_indexes(&self, context: &ExecutionContext) -> Result<()> {
        self.verify_text_index(&TextSource::from_documents(self), context)?;
        self.catalog.indexes.iter().try_for_each(|index| match index.kind {
            IndexKind::Range => self.verify_range_index(index, context),
            IndexKind::FullText(_) => self.verify_text_index(&TextSource::from_properties(self, index), context),
            IndexKind::Vector { .. } => self.verify_vector_index(index, context),
        })
    }
}
