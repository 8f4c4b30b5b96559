//! Builds the table of a file whose edges refer to nodes by keys of its own, which need not be the nodes' ids.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use surmise_common::{Error, ExecutionContext, Reservation, Result};
use surmise_storage::Value;

use super::{LABEL_COLUMN, SOURCE_LABEL_COLUMN, TARGET_LABEL_COLUMN};
use crate::files::TableRole;
use crate::files::memory_table::{MemoryTable, estimate_nested_bytes};
use crate::files::typed::coerce_cell;

/// The estimated memory usage of a buffered node, edge or property, excluding its text.
const ITEM_BYTES: usize = 160;

pub(super) type Properties = Vec<(Arc<str>, Value)>;

pub(super) struct KeyedEdge {
    pub line_number: u64,
    /// The keys of the source and the target.
    pub endpoints: [String; 2],
    pub edge_type: String,
    pub properties: Properties,
}

struct NodeIdentity {
    id: String,
    first_label: Value,
}

pub(super) struct KeyedGraph {
    role: TableRole,
    table: MemoryTable,
    nodes: FxHashMap<String, NodeIdentity>,
    /// An edge may precede its nodes.
    edges: Vec<KeyedEdge>,
    memory: Reservation,
}

/// Removes the property `id`, and returns it as text. Returns `key` if there is none.
pub(super) fn take_node_id(properties: &mut Properties, key: &str) -> String {
    let own_id = properties.extract_if(.., |(name, _)| &**name == "id").next().map(|(_, id)| coerce_cell(id, true));
    own_id.as_ref().and_then(Value::as_str).filter(|id| !id.trim().is_empty()).unwrap_or(key).to_owned()
}

impl KeyedGraph {
    pub fn new(role: TableRole, table: MemoryTable, context: &ExecutionContext) -> Result<Self> {
        Ok(Self { role, table, nodes: FxHashMap::default(), edges: Vec::new(), memory: context.reserve_memory(0)? })
    }

    pub fn has_node(&self, key: &str) -> bool {
        self.nodes.contains_key(key)
    }

    pub fn add_node(
        &mut self,
        line_number: u64,
        key: &str,
        id: String,
        labels: Vec<Value>,
        properties: Properties,
    ) -> Result<()> {
        let first_label = labels.first().cloned().unwrap_or_default();
        if self.role == TableRole::Nodes {
            self.table.push_cell(LABEL_COLUMN, Value::List(labels.into()))?;
            properties.into_iter().try_for_each(|(name, value)| self.table.push_cell(&name, value))?;
            self.table.push_row(line_number, &[&id])?;
        }
        self.memory.grow(ITEM_BYTES + key.len() + id.len())?;
        self.nodes.insert(key.to_owned(), NodeIdentity { id, first_label });
        Ok(())
    }

    pub fn add_edge(&mut self, edge: KeyedEdge) -> Result<()> {
        if self.role == TableRole::Edges {
            let property_bytes: usize =
                edge.properties.iter().map(|(_, value)| ITEM_BYTES + estimate_nested_bytes(value)).sum();
            self.memory.grow(ITEM_BYTES + property_bytes)?;
            self.edges.push(edge);
        }
        Ok(())
    }

    pub fn finish(mut self, context: &ExecutionContext) -> Result<MemoryTable> {
        let has_shared_ids =
            self.nodes.values().map(|node| &node.id).collect::<FxHashSet<_>>().len() < self.nodes.len();
        for KeyedEdge { line_number, endpoints, edge_type, properties } in self.edges {
            context.check_cancelled()?;
            let [source, target] = endpoints.map(|key| {
                self.nodes
                    .get(&key)
                    .ok_or_else(|| Error::data(format!("line {line_number}: the file has no node {key:?}")))
            });
            let (source, target) = (source?, target?);
            if has_shared_ids {
                self.table.push_cell(SOURCE_LABEL_COLUMN, source.first_label.clone())?;
                self.table.push_cell(TARGET_LABEL_COLUMN, target.first_label.clone())?;
            }
            properties.into_iter().try_for_each(|(name, value)| self.table.push_cell(&name, value))?;
            self.table.push_row(line_number, &[&source.id, &edge_type, &target.id])?;
        }
        Ok(self.table)
    }
}
