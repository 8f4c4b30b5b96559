//! Distinguishes accepted edges, which a model or an extractor proposed, from curated edges, which are ground truth.
//!
//! Being accepted is a system flag that only [`Graph::mark_accepted`] sets. The provenance properties describe an
//! accepted edge; on any other edge they are ordinary properties.

use roaring::RoaringBitmap;
use surmise_common::{Error, Result};

use super::Graph;
use crate::tables::{TableId, TableKind};
use crate::{EdgeId, KeyId, Value};

pub(super) const ACCEPTED_EDGES: TableId = TableId(TableKind::AcceptedEdges, 0);

const ORIGIN_KEY: &str = "origin";
const MODEL_KEY: &str = "model";
/// The only property that can hold a list of maps.
pub const EVIDENCE_KEY: &str = "evidence";
/// The properties stored on an accepted edge.
pub const PROVENANCE_KEYS: [&str; 4] = [ORIGIN_KEY, MODEL_KEY, "probability", EVIDENCE_KEY];

/// The `origin` of an edge from an extractor.
pub const MINED_ORIGIN: &str = "mined";
/// The `origin` of an edge from a model.
pub const PREDICTED_ORIGIN: &str = "predicted";

fn is_accepted_origin(origin: &Value) -> bool {
    matches!(origin.as_str(), Some(MINED_ORIGIN | PREDICTED_ORIGIN))
}

impl Graph {
    pub fn is_accepted(&self, edge: EdgeId) -> Result<bool> {
        Ok(self.accepted_edge_ids()?.contains(edge))
    }

    pub fn accepted_edge_ids(&self) -> Result<&RoaringBitmap> {
        self.tables.get_id_set(ACCEPTED_EDGES)
    }

    /// Returns the ids of the accepted edges, in ascending order.
    pub fn find_accepted_edges(&self) -> Result<Vec<EdgeId>> {
        Ok(self.accepted_edge_ids()?.iter().collect())
    }

    /// Flags `edge` as accepted until its `origin` is no longer `mined` or `predicted`, which it must be now.
    pub fn mark_accepted(&mut self, edge: EdgeId) -> Result<()> {
        if !is_accepted_origin(self.get_edge_property_by_name(edge, ORIGIN_KEY)?) {
            return Err(Error::data(format!(
                "an accepted edge needs the origin '{MINED_ORIGIN}' or '{PREDICTED_ORIGIN}'"
            )));
        }
        self.tables.set_membership(ACCEPTED_EDGES, edge, true).map(drop)
    }

    /// Removes the provenance properties of `edge`, which makes it a curated edge.
    pub fn remove_provenance(&mut self, edge: EdgeId) -> Result<()> {
        for name in PROVENANCE_KEYS {
            if let Some(key) = self.catalog.keys.get_id(name) {
                self.set_edge_property(edge, key, Value::Null)?;
            }
        }
        Ok(())
    }

    /// Clears the flag of `edge` if setting `key` to `value` makes it curated.
    #[inline]
    pub(super) fn update_accepted_flag(&mut self, edge: EdgeId, key: KeyId, value: &Value) -> Result<()> {
        if self.catalog.keys.get_name(key) == ORIGIN_KEY && !is_accepted_origin(value) {
            self.tables.set_membership(ACCEPTED_EDGES, edge, false)?;
        }
        Ok(())
    }

    /// Flags the edges that release 0.1.0 accepted. It had no flag, so they are recognized by their properties.
    pub fn infer_accepted_edges(&mut self) -> Result<()> {
        let Some(origin_key) = self.catalog.keys.get_id(ORIGIN_KEY) else { return Ok(()) };
        let snapshot = self.clone();
        for (edge, origin) in snapshot.edge_column(origin_key).iter()? {
            if is_accepted_origin(origin) && snapshot.has_system_provenance(edge, origin)? {
                self.mark_accepted(edge)?;
            }
        }
        Ok(())
    }

    /// Returns whether the `evidence` and `model` of `edge` were written by `ACCEPT` in release 0.1.0.
    fn has_system_provenance(&self, edge: EdgeId, origin: &Value) -> Result<bool> {
        let model = self.get_edge_property_by_name(edge, MODEL_KEY)?.as_str();
        Ok(match self.get_edge_property_by_name(edge, EVIDENCE_KEY)? {
            // A prediction may have no reasons.
            Value::List(items) if items.is_empty() => model.is_some(),
            // No statement could store a map.
            Value::List(items) => items.iter().all(|item| matches!(item, Value::Map(_))),
            // The evidence may have been removed. The catalog also has the names of dropped models and extractors.
            Value::Null => {
                let artifact_kind = if origin.as_str() == Some(MINED_ORIGIN) { "extractor" } else { "model" };
                model.is_some_and(|name| self.has_ever_stored_artifact(artifact_kind, name))
            }
            _ => false,
        })
    }

    fn get_edge_property_by_name(&self, edge: EdgeId, name: &str) -> Result<&Value> {
        self.catalog.keys.get_id(name).map_or(Ok(&Value::Null), |key| self.edge_property(edge, key))
    }
}
