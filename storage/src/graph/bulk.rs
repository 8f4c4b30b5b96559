//! Creating many nodes or edges at once, with their properties column by column.

use surmise_common::{ExecutionContext, Result};

use super::{BULK_THRESHOLD, Edge, Graph};
use crate::index::IndexedChange;
use crate::tables::{IdSet, NODES, TableId, TableKind};
use crate::{EntityKind, KeyId, LabelId, NodeId, Value};

impl Graph {
    /// Creates `count` nodes with consecutive ids, and returns the first id. `labels` pairs each label with the offsets
    /// of its nodes; `columns` pairs distinct keys with one value per node. The commit rewrites entire chunks.
    pub fn create_nodes(
        &mut self,
        count: usize,
        labels: impl IntoIterator<Item = (LabelId, Vec<u32>)>,
        columns: Vec<(KeyId, Vec<Value>)>,
        context: &ExecutionContext,
    ) -> Result<NodeId> {
        let first_id = self.allocate_ids(NODES, count)?;
        let created = first_id..self.next_node_id();
        // Insert individually: `insert_range` creates run containers, and roaring 0.12 misreads a full one.
        self.tables.chunk_mut::<IdSet>(NODES, 0)?.0.extend(created.clone());
        for (label, offsets) in labels {
            context.check_cancelled()?;
            let members = &mut self.tables.chunk_mut::<IdSet>(TableId(TableKind::Label, label), 0)?.0;
            members.extend(offsets.iter().map(|offset| first_id + offset));
        }
        for (key, values) in columns {
            if self.catalog.indexed_keys.contains(&key) {
                self.tables.insert_index_entries(
                    TableId(TableKind::NodeIndex, key),
                    (first_id..).zip(&values),
                    context,
                )?;
            }
            self.tables.append_values(TableId(TableKind::NodeProperty, key), first_id, values, context)?;
        }
        self.update_indexes_in_bulk(EntityKind::Node, created.clone(), IndexedChange::Existence, true, context)?;
        if !self.catalog.unique_keys.is_empty() {
            for node in created {
                context.check_cancelled_periodically(node as usize)?;
                self.check_unique_constraints(node, |_, _| true)?;
            }
        }
        Ok(first_id)
    }

    /// Like [`Self::create_edges`], with `columns` pairing distinct keys with one value per edge.
    pub fn create_edges_with_properties(
        &mut self,
        edges: &[Edge],
        columns: impl IntoIterator<Item = (KeyId, Vec<Value>)>,
        context: &ExecutionContext,
    ) -> Result<()> {
        let first_id = self.create_edges(edges, context)?;
        for (key, values) in columns {
            context.check_cancelled()?;
            if values.len() < BULK_THRESHOLD {
                (first_id..)
                    .zip(values)
                    .try_for_each(|(id, value)| self.set_edge_property(id, key, value).map(drop))?;
            } else {
                let (created, change) = (first_id..self.next_edge_id(), IndexedChange::Key(key));
                self.update_indexes_in_bulk(EntityKind::Edge, created.clone(), change, false, context)?;
                self.tables.append_values(TableId(TableKind::EdgeProperty, key), first_id, values, context)?;
                self.update_indexes_in_bulk(EntityKind::Edge, created, change, true, context)?;
            }
        }
        Ok(())
    }
}
