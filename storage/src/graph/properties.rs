//! Node and edge properties, their indexes, and uniqueness constraints.

use surmise_common::{Error, ExecutionContext, Result};

use super::Graph;
use super::nodes::deleted_entity_error;
use crate::index::IndexedChange;
use crate::tables::{TableId, TableKind, TableView};
use crate::{EdgeId, EntityKind, ID_KEY, KeyId, LabelId, NodeId, Value};

/// One key's values, by node or by edge.
#[derive(Clone, Copy)]
pub struct PropertyColumn<'a>(TableView<'a>);

impl<'a> PropertyColumn<'a> {
    /// Returns the value of `id`, or [`Value::Null`] if it has none.
    #[inline]
    pub fn get(self, id: u32) -> Result<&'a Value> {
        self.0.get_value(id)
    }

    /// Returns [`Self::get`] of each of `ids`, in order.
    pub fn gather(self, ids: &[u32]) -> Result<Vec<&'a Value>> {
        self.0.gather_values(ids)
    }

    /// Iterates over the non-null values, in ascending id order.
    pub fn iter(self) -> Result<impl Iterator<Item = (u32, &'a Value)>> {
        self.0.iter_values()
    }

    /// Like [`Self::iter`], but checks for cancellation.
    pub fn for_each(self, context: &ExecutionContext, visit: impl FnMut(u32, &'a Value) -> Result<()>) -> Result<()> {
        self.0.for_each_value(context, visit)
    }
}

impl Graph {
    pub fn node_column(&self, key: KeyId) -> PropertyColumn<'_> {
        PropertyColumn(self.tables.view_table(TableId(TableKind::NodeProperty, key)))
    }

    pub fn edge_column(&self, key: KeyId) -> PropertyColumn<'_> {
        PropertyColumn(self.tables.view_table(TableId(TableKind::EdgeProperty, key)))
    }

    /// Returns the number of nodes and the number of edges that have `key`.
    pub fn count_key_uses(&self, key: KeyId) -> (u64, u64) {
        let count_uses = |kind| self.tables.get_table(TableId(kind, key)).len;
        (count_uses(TableKind::NodeProperty), count_uses(TableKind::EdgeProperty))
    }

    /// Changes whenever [`Self::node_column`] does.
    pub fn node_column_revision(&self, key: KeyId) -> u64 {
        self.tables.get_table(TableId(TableKind::NodeProperty, key)).revision
    }

    #[inline]
    pub fn node_property(&self, node: NodeId, key: KeyId) -> Result<&Value> {
        self.node_column(key).get(node)
    }

    #[inline]
    pub fn edge_property(&self, edge: EdgeId, key: KeyId) -> Result<&Value> {
        self.edge_column(key).get(edge)
    }

    /// Returns the properties of `node`, in ascending key order.
    pub fn node_properties(&self, node: NodeId) -> Result<Vec<(KeyId, &Value)>> {
        self.collect_properties(TableKind::NodeProperty, node)
    }

    /// Returns the properties of `edge`, in ascending key order.
    pub fn edge_properties(&self, edge: EdgeId) -> Result<Vec<(KeyId, &Value)>> {
        self.collect_properties(TableKind::EdgeProperty, edge)
    }

    fn collect_properties(&self, kind: TableKind, id: u32) -> Result<Vec<(KeyId, &Value)>> {
        let mut properties = Vec::new();
        for column in self.tables.iter_candidate_tables(kind, id)? {
            let value = self.tables.view_table(column).get_value(id)?;
            if !value.is_null() {
                properties.push((column.1, value));
            }
        }
        Ok(properties)
    }

    /// Sets a property, or removes it if `value` is null. Returns the previous value.
    pub fn set_node_property(&mut self, node: NodeId, key: KeyId, value: Value) -> Result<Value> {
        if !value.is_null() {
            self.require_node(node)?;
        }
        self.update_indexes(EntityKind::Node, node, IndexedChange::Key(key), false)?;
        let old_value = self.tables.set_value(TableId(TableKind::NodeProperty, key), node, value.clone())?;
        self.update_indexes(EntityKind::Node, node, IndexedChange::Key(key), true)?;
        if old_value != value && self.catalog.indexed_keys.contains(&key) {
            let index = TableId(TableKind::NodeIndex, key);
            self.tables.set_index_entry(index, &old_value, node, false)?;
            self.tables.set_index_entry(index, &value, node, true)?;
            self.check_unique_constraints(node, |_, unique_key| unique_key == key)?;
        }
        Ok(old_value)
    }

    /// Sets a property, or removes it if `value` is null. Returns the previous value.
    pub fn set_edge_property(&mut self, edge: EdgeId, key: KeyId, value: Value) -> Result<Value> {
        if !value.is_null() && self.get_edge(edge)?.is_none() {
            return Err(deleted_entity_error("edge"));
        }
        self.update_accepted_flag(edge, key, &value)?;
        self.update_indexes(EntityKind::Edge, edge, IndexedChange::Key(key), false)?;
        let old_value = self.tables.set_value(TableId(TableKind::EdgeProperty, key), edge, value)?;
        self.update_indexes(EntityKind::Edge, edge, IndexedChange::Key(key), true).map(|()| old_value)
    }

    /// Returns the nodes whose `key` [matches](Value::matches) `value`, ascending. Scans unless `key` is indexed.
    pub fn find_nodes(&self, key: KeyId, value: &Value) -> Result<Vec<NodeId>> {
        let column = self.node_column(key);
        if !self.catalog.indexed_keys.contains(&key) {
            return Ok(column.iter()?.filter(|(_, stored)| stored.matches(value)).map(|(node, _)| node).collect());
        }
        let mut nodes = Vec::new();
        for node in self.tables.probe_index(TableId(TableKind::NodeIndex, key), value)? {
            if column.get(node)?.matches(value) {
                nodes.push(node);
            }
        }
        Ok(nodes)
    }

    /// Indexes nodes by `key`. Returns whether the index is new.
    pub fn create_index(&mut self, key: KeyId, context: &ExecutionContext) -> Result<bool> {
        if self.catalog.indexed_keys.contains(&key) {
            return Ok(false);
        }
        self.catalog_mut().indexed_keys.push(key);
        let snapshot = self.clone();
        // Load the column where that can be cancelled.
        let column = snapshot.node_column(key);
        column.for_each(context, |_, _| Ok(()))?;
        self.tables.insert_index_entries(TableId(TableKind::NodeIndex, key), column.iter()?, context)?;
        Ok(true)
    }

    /// Drops the index on `key`. Returns whether it existed.
    pub fn drop_index(&mut self, key: KeyId) -> Result<bool> {
        if key == ID_KEY {
            return Err(Error::query("`id` is always indexed"));
        }
        if self.catalog.unique_keys.iter().any(|unique| unique.1 == key) {
            let name = self.catalog.keys.get_name(key);
            return Err(Error::query(format!("a constraint needs the index on `{name}`. Drop the constraint first")));
        }
        let existed = self.catalog.indexed_keys.contains(&key);
        if existed {
            self.catalog_mut().indexed_keys.retain(|&indexed| indexed != key);
            self.tables.clear_table(TableId(TableKind::NodeIndex, key));
        }
        Ok(existed)
    }

    /// Adds or drops the uniqueness constraint on `key` for `label`, according to `unique`. Returns whether it changed.
    pub fn set_unique_constraint(
        &mut self,
        label: LabelId,
        key: KeyId,
        unique: bool,
        context: &ExecutionContext,
    ) -> Result<bool> {
        if self.catalog.unique_keys.contains(&(label, key)) == unique {
            return Ok(false);
        }
        if unique {
            self.create_index(key, context)?;
            self.catalog_mut().unique_keys.push((label, key));
            for (position, node) in self.nodes_with_label(label)?.iter().enumerate() {
                context.check_cancelled_periodically(position)?;
                self.check_unique_constraints(node, |other_label, other_key| (other_label, other_key) == (label, key))?;
            }
        } else {
            self.catalog_mut().unique_keys.retain(|&other| other != (label, key));
        }
        Ok(true)
    }

    /// Fails if `node` violates a uniqueness constraint for which `is_affected` returns true.
    pub(super) fn check_unique_constraints(
        &self,
        node: NodeId,
        is_affected: impl Fn(LabelId, KeyId) -> bool,
    ) -> Result<()> {
        for &(label, key) in self.catalog.unique_keys.iter().filter(|(label, key)| is_affected(*label, *key)) {
            if self.nodes_with_label(label)?.contains(node) {
                self.require_unique(Some(node), label, key, self.node_property(node, key)?)?;
            }
        }
        Ok(())
    }

    /// Fails if a node with `label`, other than `node`, has `value` for `key`.
    pub fn require_unique(&self, node: Option<NodeId>, label: LabelId, key: KeyId, value: &Value) -> Result<()> {
        let members = self.nodes_with_label(label)?;
        if self.find_nodes(key, value)?.into_iter().any(|other| Some(other) != node && members.contains(other)) {
            let (label, key) = (self.catalog.labels.get_name(label), self.catalog.keys.get_name(key));
            return Err(Error::data(format!("`{key}` must be unique among :{label} nodes, but two have {value}"))
                .with_code("ConstraintValidationFailed.Uniqueness"));
        }
        Ok(())
    }
}
