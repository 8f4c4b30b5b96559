//! Integrity check: every chunk decodes, and redundant structures are consistent.

use surmise_common::{Error, ExecutionContext, Result};

use super::{Direction, Edge, Graph};
use crate::TypeId;
use crate::tables::{TableId, TableKind};

fn check_invariant(condition: bool, describe_violation: impl FnOnce() -> String) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::damaged(describe_violation())) }
}

impl Graph {
    pub(crate) fn verify_integrity(&self, context: &ExecutionContext) -> Result<()> {
        for (id, table) in self.tables.iter_tables() {
            for (_, lazy_chunk) in table.iter_chunks() {
                context.check_cancelled()?;
                lazy_chunk.decode(id.0.chunk_kind(), self.tables.snapshot.as_deref())?;
            }
        }
        self.verify_nodes(context)?;
        self.verify_indexes(context)?;
        for type_id in self.catalog.types.ids() {
            for direction in Direction::BOTH {
                self.verify_adjacency(type_id, direction, context)?;
            }
        }
        let (mut edge_list_count, accepted_edges) = (0, self.accepted_edge_ids()?);
        for id in 0..self.next_edge_id() {
            context.check_cancelled_periodically(id as usize)?;
            let exists = self.get_edge(id)?.is_some();
            check_invariant(exists || !accepted_edges.contains(id), || format!("the deleted edge {id} is accepted"))?;
            edge_list_count += u64::from(exists);
        }
        let adjacency_count: u64 = self.catalog.types.ids().map(|type_id| self.edge_count(type_id)).sum();
        check_invariant(edge_list_count == adjacency_count, || {
            format!("the edge list has {edge_list_count} edges, but the adjacency lists have {adjacency_count}")
        })
    }

    fn verify_nodes(&self, context: &ExecutionContext) -> Result<()> {
        let nodes = self.node_ids()?;
        for label in self.catalog.labels.ids() {
            context.check_cancelled()?;
            let name = self.catalog.labels.get_name(label);
            check_invariant(self.nodes_with_label(label)?.is_subset(nodes), || {
                format!("label {name} references a deleted node")
            })?;
        }
        for &key in &self.catalog.indexed_keys {
            self.node_column(key).for_each(context, |node, value| {
                check_invariant(self.tables.has_index_entry(TableId(TableKind::NodeIndex, key), value, node)?, || {
                    format!("the index on `{}` lacks node {node}", self.catalog.keys.get_name(key))
                })
            })?;
        }
        self.iter_nodes_with_documents()?.try_for_each(|node| {
            context.check_cancelled()?;
            self.get_documents(node).map(drop)
        })
    }

    fn verify_adjacency(&self, type_id: TypeId, direction: Direction, context: &ExecutionContext) -> Result<()> {
        let name = self.catalog.types.get_name(type_id);
        let endpoints = self.nodes_with_edges(type_id, direction)?;
        check_invariant(endpoints.is_subset(self.node_ids()?), || {
            format!("an edge of type {name} references a deleted node")
        })?;
        let mut count = 0;
        for node in endpoints {
            context.check_cancelled()?;
            let row = self.get_adjacency(type_id, direction).get_list(node)?;
            let sorted = row.iter().is_sorted_by(|a, b| a < b);
            check_invariant(sorted && !row.is_empty(), || format!("the {name} edges of node {node} are out of order"))?;
            for (position, (neighbour, id)) in row.iter().enumerate() {
                context.check_cancelled_periodically(position + 1)?;
                let (source, target) =
                    if direction == Direction::Outgoing { (node, neighbour) } else { (neighbour, node) };
                let is_consistent = self.get_edge(id)? == Some(Edge { type_id, source, target });
                check_invariant(is_consistent, || {
                    format!("edge {id} does not match the adjacency list of node {node}")
                })?;
            }
            count += row.len() as u64;
        }
        check_invariant(count == self.edge_count(type_id), || {
            format!("some edges of type {name} are missing from the adjacency lists of one direction")
        })
    }
}
