//! [`Graph`]: one state of a database. Its methods are split across the submodules by topic.

mod artifacts;
mod batch_store;
mod bulk;
mod bulk_delete;
mod check;
mod documents;
mod edges;
mod metagraph;
mod nodes;
mod properties;
mod provenance;

use std::any::Any;
use std::sync::Arc;

pub use batch_store::{BatchMetadata, BatchStore, SerializedBatch};
pub use documents::{Document, TextWriter};
pub use edges::{Adjacency, AdjacencyList, Direction, Edge};
pub use metagraph::{MetaEdge, Metagraph, NodeGroup, NodeGroups};
pub use properties::PropertyColumn;
pub use provenance::{EVIDENCE_KEY, MINED_ORIGIN, PREDICTED_ORIGIN, PROVENANCE_KEYS};

use surmise_common::{Error, ErrorKind, Result};

use crate::derived_cache::DerivedCache;
use crate::tables::{TableId, TableKind, Tables, generate_revision};
use crate::{Catalog, KeyId, LabelId, NameInterner, TypeId};

/// The number of changes at which rebuilding chunks becomes cheaper than logging individual edits.
const BULK_THRESHOLD: usize = 1000;

/// A snapshot of a database. Cloning is cheap, and writes to a clone do not affect other clones.
///
/// Reads can fail because chunks are loaded, and their checksums verified, on first use. A failed write may be
/// partially applied: restore an earlier clone.
#[derive(Clone, Default)]
pub struct Graph {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) catalog_revision: u64,
    pub(crate) tables: Tables,
    pub(crate) derived_cache: Arc<DerivedCache>,
}

impl Graph {
    #[inline]
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Changes whenever the catalog does. Like every revision it is persisted, and is not reused after a rollback.
    pub fn catalog_revision(&self) -> u64 {
        self.catalog_revision
    }

    /// Changes whenever any node, label or node property does.
    pub fn nodes_revision(&self) -> u64 {
        self.combine_revisions(&[TableKind::Nodes, TableKind::Label, TableKind::NodeProperty])
    }

    /// Changes whenever any edge or edge property does.
    pub fn edges_revision(&self) -> u64 {
        self.combine_revisions(&[TableKind::Edges, TableKind::EdgeProperty])
    }

    pub(crate) fn combine_revisions(&self, kinds: &[TableKind]) -> u64 {
        kinds.iter().fold(0, |hash, &kind| hash.rotate_left(11) ^ self.tables.revision_of_kind(kind))
    }

    /// Returns the value cached under `name`. Calls `build` if there is none for this `revision`. The value may be
    /// evicted once no caller holds it; until then its `estimate_bytes` are charged to the memory budget.
    pub fn get_or_build_derived<T: Any + Send + Sync>(
        &self,
        name: &str,
        revision: u64,
        estimate_bytes: impl FnOnce(&T) -> usize,
        build: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(value) = self.derived_cache.get(name, revision) {
            return Ok(value);
        }
        let value = Arc::new(build()?);
        self.derived_cache.insert(name, revision, value.clone(), estimate_bytes(&value));
        Ok(value)
    }

    /// Returns the open database's one value of type `T`, which lives until it is closed and is never stored.
    pub fn get_shared_state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        self.derived_cache.get_or_create_pinned()
    }

    /// Returns the id of the label `name`, adding it to the catalog if it is new.
    pub fn intern_label(&mut self, name: &str) -> LabelId {
        self.intern_name(self.catalog.labels.get_id(name), name, |catalog| &mut catalog.labels)
    }

    /// Returns the id of the edge type `name`, adding it to the catalog if it is new.
    pub fn intern_type(&mut self, name: &str) -> TypeId {
        self.intern_name(self.catalog.types.get_id(name), name, |catalog| &mut catalog.types)
    }

    /// Returns the id of the property key `name`, adding it to the catalog if it is new.
    pub fn intern_key(&mut self, name: &str) -> KeyId {
        self.intern_name(self.catalog.keys.get_id(name), name, |catalog| &mut catalog.keys)
    }

    fn intern_name(
        &mut self,
        existing_id: Option<u32>,
        name: &str,
        select_interner: fn(&mut Catalog) -> &mut NameInterner,
    ) -> u32 {
        existing_id.unwrap_or_else(|| select_interner(self.catalog_mut()).push(name))
    }

    pub(crate) fn catalog_mut(&mut self) -> &mut Catalog {
        self.catalog_revision = generate_revision();
        Arc::make_mut(&mut self.catalog)
    }

    /// Allocates `count` consecutive ids by increasing the length of `table`, and returns the first.
    pub(crate) fn allocate_ids(&mut self, table: TableId, count: usize) -> Result<u32> {
        let first_id = self.tables.get_table(table).len;
        let end_id = first_id + count as u64;
        // `u32::MAX` is reserved as a sentinel for callers.
        if end_id >= u64::from(u32::MAX) {
            let message = format!("the database has used all of its {} ids for {:?}", u32::MAX - 1, table.0);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.tables.set_len(table, end_id);
        Ok(first_id as u32)
    }
}
