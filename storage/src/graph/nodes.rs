//! Nodes and their labels.

use roaring::RoaringBitmap;
use surmise_common::{Error, Result};

use super::Graph;
use crate::index::IndexedChange;
use crate::tables::{NODES, TableId, TableKind};
use crate::{EntityKind, LabelId, NodeId, Value};

impl Graph {
    /// Returns the ids of the existing nodes.
    pub fn node_ids(&self) -> Result<&RoaringBitmap> {
        self.tables.get_id_set(NODES)
    }

    /// Returns the id of the next node to be created: an exclusive upper bound of all node ids.
    pub fn next_node_id(&self) -> NodeId {
        self.tables.get_table(NODES).len as NodeId
    }

    pub fn nodes_with_label(&self, label: LabelId) -> Result<&RoaringBitmap> {
        self.tables.get_id_set(TableId(TableKind::Label, label))
    }

    /// Changes whenever [`Self::nodes_with_label`] does.
    pub fn label_revision(&self, label: LabelId) -> u64 {
        self.tables.get_table(TableId(TableKind::Label, label)).revision
    }

    pub fn get_node_labels(&self, node: NodeId) -> Result<Vec<LabelId>> {
        let mut labels = Vec::new();
        for table in self.tables.iter_candidate_tables(TableKind::Label, node)? {
            if self.tables.get_id_set(table)?.contains(node) {
                labels.push(table.1);
            }
        }
        Ok(labels)
    }

    /// Creates a node with no labels or properties.
    pub fn create_node(&mut self) -> Result<NodeId> {
        let node = self.allocate_ids(NODES, 1)?;
        self.tables.set_membership(NODES, node, true)?;
        Ok(node)
    }

    /// Adds `label` to `node` if `present`, and otherwise removes it. Returns whether the node changed.
    pub fn set_label(&mut self, node: NodeId, label: LabelId, present: bool) -> Result<bool> {
        if present {
            self.require_node(node)?;
        }
        self.update_indexes(EntityKind::Node, node, IndexedChange::Label(label), false)?;
        let changed = self.tables.set_membership(TableId(TableKind::Label, label), node, present)?;
        self.update_indexes(EntityKind::Node, node, IndexedChange::Label(label), true)?;
        if changed && present {
            self.check_unique_constraints(node, |unique_label, _| unique_label == label)?;
        }
        Ok(changed)
    }

    /// Deletes a node with its labels, properties, documents and aliases. Returns whether it existed.
    /// Fails if the node still has [edges](Self::get_incident_edges).
    pub fn delete_node(&mut self, node: NodeId) -> Result<bool> {
        self.require_no_edges(node)?;
        for TableId(_, key) in self.tables.iter_candidate_tables(TableKind::NodeProperty, node)? {
            self.set_node_property(node, key, Value::Null)?;
        }
        for label in self.get_node_labels(node)? {
            self.set_label(node, label, false)?;
        }
        self.remove_node_texts(node)?;
        self.tables.set_membership(NODES, node, false)
    }

    pub(super) fn require_no_edges(&self, node: NodeId) -> Result<()> {
        if self.has_edges(node)? {
            return Err(Error::data("a node that still has edges cannot be deleted. Use DETACH DELETE")
                .with_code("ConstraintVerificationFailed.DeleteConnectedNode"));
        }
        Ok(())
    }

    /// Fails if `node` has been deleted.
    pub fn require_node(&self, node: NodeId) -> Result<()> {
        if self.node_ids()?.contains(node) { Ok(()) } else { Err(deleted_entity_error("node")) }
    }
}

pub(super) fn deleted_entity_error(entity: &str) -> Error {
    Error::query(format!("the {entity} has been deleted")).with_code("EntityNotFound.DeletedEntityAccess")
}
