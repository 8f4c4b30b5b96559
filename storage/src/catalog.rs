//! The catalog: interned names, indexed keys and uniqueness constraints.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use surmise_common::{Error, Result};

use crate::format::manifest::{CatalogRecord, NamesRecord, UniqueKeyRecord};
use crate::{ID_KEY, IndexDefinition, KeyId, LabelId};

/// Assigns ids to names in order of first use. Names are never removed, so ids stay valid.
#[derive(Clone, Debug, Default)]
pub struct NameInterner {
    names: Vec<Arc<str>>,
    ids: FxHashMap<Arc<str>, u32>,
}

impl NameInterner {
    pub fn get_id(&self, name: &str) -> Option<u32> {
        self.ids.get(name).copied()
    }

    /// # Panics
    /// If `id` came from another graph.
    pub fn get_name(&self, id: u32) -> &str {
        &self.names[id as usize]
    }

    pub fn ids(&self) -> std::ops::Range<u32> {
        0..self.names.len() as u32
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| &**name)
    }

    pub(crate) fn push(&mut self, name: &str) -> u32 {
        let (id, name) = (self.names.len() as u32, Arc::<str>::from(name));
        self.names.push(name.clone());
        self.ids.insert(name, id);
        id
    }

    /// Returns the names that were added since `baseline`, or all of them.
    fn to_record(&self, baseline: Option<&Self>) -> NamesRecord {
        let first_id = baseline.map_or(0, |baseline| baseline.ids().end);
        NamesRecord { first_id, names: self.names[first_id as usize..].iter().map(|name| name.to_string()).collect() }
    }

    fn apply_record(&mut self, NamesRecord { first_id, names }: NamesRecord) -> Result<()> {
        let existing_count = self.ids().end.checked_sub(first_id);
        let existing_count = existing_count.ok_or_else(|| Error::damaged("its catalog lacks some names"))?;
        for name in names.iter().skip(existing_count as usize) {
            self.push(name);
        }
        Ok(())
    }
}

/// The schema of a graph.
#[derive(Clone, Debug)]
pub struct Catalog {
    pub labels: NameInterner,
    pub types: NameInterner,
    /// Property keys, shared by nodes and edges.
    pub keys: NameInterner,
    /// The keys by which nodes, of any label, can be looked up.
    pub indexed_keys: Vec<KeyId>,
    /// Uniqueness constraints: no two nodes with the label have the same value for the key.
    pub unique_keys: Vec<(LabelId, KeyId)>,
    /// The range, full-text and vector indexes.
    pub indexes: Vec<IndexDefinition>,
    /// `kind/name` of every artifact ever created, including removed ones.
    pub(crate) artifacts: NameInterner,
}

impl Catalog {
    /// Returns the record that turns `baseline`, an earlier state of this catalog, or else an empty one, into it.
    pub(crate) fn to_record(&self, revision: u64, baseline: Option<&Self>) -> CatalogRecord {
        CatalogRecord {
            revision,
            labels: self.labels.to_record(baseline.map(|baseline| &baseline.labels)),
            types: self.types.to_record(baseline.map(|baseline| &baseline.types)),
            keys: self.keys.to_record(baseline.map(|baseline| &baseline.keys)),
            artifacts: self.artifacts.to_record(baseline.map(|baseline| &baseline.artifacts)),
            indexed_keys: self.indexed_keys.clone(),
            unique_keys: self.unique_keys.iter().map(|&(label, key)| UniqueKeyRecord { label, key }).collect(),
            indexes: self.indexes.iter().map(IndexDefinition::to_record).collect(),
        }
    }

    pub(crate) fn apply_record(&mut self, record: CatalogRecord) -> Result<()> {
        self.indexed_keys = record.indexed_keys;
        self.unique_keys = record.unique_keys.iter().map(|unique| (unique.label, unique.key)).collect();
        self.indexes = record.indexes.into_iter().map(IndexDefinition::from_record).collect();
        self.labels.apply_record(record.labels)?;
        self.types.apply_record(record.types)?;
        self.keys.apply_record(record.keys)?;
        self.artifacts.apply_record(record.artifacts)
    }
}

impl Default for Catalog {
    fn default() -> Self {
        let mut keys = NameInterner::default();
        keys.push("id");
        Self {
            labels: NameInterner::default(),
            types: NameInterner::default(),
            keys,
            indexed_keys: vec![ID_KEY],
            unique_keys: Vec::new(),
            indexes: Vec::new(),
            artifacts: NameInterner::default(),
        }
    }
}
