//! Artifacts: named blobs, such as models and extractors, that a higher layer interprets.

use std::any::Any;
use std::sync::Arc;

use surmise_common::Result;

use super::Graph;
use crate::tables::{CompressedChunk, OpaqueBytes, TableId, TableKind};

fn format_qualified_name(kind: &str, name: &str) -> String {
    format!("{kind}/{name}")
}

impl Graph {
    /// Returns the sorted names of the artifacts of `kind`, such as `model`.
    pub fn list_artifacts(&self, kind: &str) -> Vec<&str> {
        let names = self
            .catalog
            .artifacts
            .iter()
            .filter_map(|qualified_name| qualified_name.strip_prefix(kind)?.strip_prefix('/'));
        let mut names: Vec<_> =
            names.filter(|name| self.find_artifact_table(&format_qualified_name(kind, name)).is_some()).collect();
        names.sort_unstable();
        names
    }

    /// Returns the result of `decode` on the artifact's bytes, which are 16-byte aligned. The result is cached,
    /// and is assumed to be about as large as the bytes.
    pub fn load_artifact<T: Any + Send + Sync>(
        &self,
        kind: &str,
        name: &str,
        decode: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<Arc<T>>> {
        let qualified_name = format_qualified_name(kind, name);
        let Some(table) = self.find_artifact_table(&qualified_name) else { return Ok(None) };
        let build = || decode(&self.tables.view_table(table).get_uncached::<OpaqueBytes>(0)?.unwrap_or_default().0);
        let state = self.tables.get_table(table);
        self.get_or_build_derived(&qualified_name, state.revision, |_| state.len as usize, build).map(Some)
    }

    /// Adds or replaces an artifact.
    pub fn put_artifact(&mut self, kind: &str, name: &str, bytes: &[u8]) -> Result<()> {
        let qualified_name = format_qualified_name(kind, name);
        let table_index =
            self.intern_name(self.catalog.artifacts.get_id(&qualified_name), &qualified_name, |catalog| {
                &mut catalog.artifacts
            });
        let table = TableId(TableKind::Artifact, table_index);
        self.tables.put_compressed_chunk(table, 0, CompressedChunk::new(bytes));
        self.tables.set_len(table, bytes.len() as u64 + 1);
        Ok(())
    }

    /// Removes an artifact. Returns whether it existed.
    pub fn remove_artifact(&mut self, kind: &str, name: &str) -> bool {
        let qualified_name = format_qualified_name(kind, name);
        self.derived_cache.remove(&qualified_name);
        self.find_artifact_table(&qualified_name).map(|table| self.tables.clear_table(table)).is_some()
    }

    pub(super) fn has_ever_stored_artifact(&self, kind: &str, name: &str) -> bool {
        self.catalog.artifacts.get_id(&format_qualified_name(kind, name)).is_some()
    }

    fn find_artifact_table(&self, qualified_name: &str) -> Option<TableId> {
        let table = TableId(TableKind::Artifact, self.catalog.artifacts.get_id(qualified_name)?);
        (self.tables.get_table(table).len > 0).then_some(table)
    }
}
