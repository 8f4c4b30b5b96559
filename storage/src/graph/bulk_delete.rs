//! Deleting many nodes or edges at once, so that each chunk is rebuilt once.

use rayon::prelude::*;
use roaring::RoaringBitmap;
use surmise_common::{ExecutionContext, Result};

use super::provenance::ACCEPTED_EDGES;
use super::{BULK_THRESHOLD, Direction, Edge, Graph};
use crate::index::IndexedChange;
use crate::tables::{AdjacencyChunk, EDGES, EdgeChunk, IdSet, NODES, TableId, TableKind};
use crate::{EdgeId, EntityKind, NodeId};

impl Graph {
    /// The bulk form of [`Self::delete_edge`]. Returns the edges that existed.
    pub fn delete_edges(&mut self, ids: Vec<EdgeId>, context: &ExecutionContext) -> Result<Vec<(EdgeId, Edge)>> {
        let ids = sort_and_dedup(ids);
        if ids.len() < BULK_THRESHOLD {
            let mut deleted = Vec::new();
            for id in ids {
                context.check_cancelled()?;
                deleted.extend(self.get_edge(id)?.map(|edge| (id, edge)));
                self.delete_edge(id)?;
            }
            return Ok(deleted);
        }
        self.update_indexes_in_bulk(EntityKind::Edge, ids.iter().copied(), IndexedChange::Existence, false, context)?;
        for key in self.catalog.keys.ids() {
            self.tables.remove_values(TableId(TableKind::EdgeProperty, key), &ids, context, |_, _| ())?;
        }
        let write_tombstones = |chunk: &mut EdgeChunk, ids: &[EdgeId]| {
            let take = |&id: &EdgeId| {
                Some((
                    id,
                    std::mem::replace(
                        chunk.0.get_mut(EdgeChunk::PARTITIONING.to_offset(id) as usize)?,
                        EdgeChunk::TOMBSTONE,
                    ),
                ))
            };
            ids.iter().filter_map(take).filter(|(_, edge)| *edge != EdgeChunk::TOMBSTONE).collect()
        };
        let mut deleted = self.tables.remove_from_chunks(
            EDGES,
            EdgeChunk::PARTITIONING.group_by_chunk(&ids, |id| *id),
            context,
            write_tombstones,
        )?;
        deleted.par_sort_by_key(|(_, edge)| edge.type_id);
        let ids = ids.into_iter().collect();
        self.remove_members(ACCEPTED_EDGES, &ids)?;
        for same_type_edges in deleted.chunk_by(|a, b| a.1.type_id == b.1.type_id) {
            for direction in Direction::BOTH {
                self.remove_from_adjacency(same_type_edges, &ids, direction, context)?;
            }
        }
        Ok(deleted)
    }

    /// Removes `edges`, which have one type and whose ids are in `ids`, from the adjacency table of `direction`.
    fn remove_from_adjacency(
        &mut self,
        edges: &[(EdgeId, Edge)],
        ids: &RoaringBitmap,
        direction: Direction,
        context: &ExecutionContext,
    ) -> Result<()> {
        let type_id = edges[0].1.type_id;
        let table = direction.to_table_id(TableKind::Adjacency, type_id);
        let endpoints =
            sort_and_dedup(edges.iter().map(|&(id, edge)| edge.to_adjacency_entry(id, direction).node).collect());
        let partitioning = self.tables.get_table(table).partitioning;
        let remove_entries = |chunk: &mut AdjacencyChunk, endpoints: &[NodeId]| {
            chunk.remove_edges(ids);
            endpoints
                .iter()
                .map(|&node| chunk.get_row(partitioning.to_offset(node)).is_empty().then_some(node))
                .collect()
        };
        let emptied_nodes = self.tables.remove_from_chunks(
            table,
            partitioning.group_by_chunk(&endpoints, |node| *node),
            context,
            remove_entries,
        )?;
        self.tables.add_to_len(table, -(edges.len() as i64));
        self.remove_members(
            direction.to_table_id(TableKind::Endpoints, type_id),
            &emptied_nodes.into_iter().flatten().collect(),
        )
        .map(drop)
    }

    /// The bulk form of [`Self::delete_node`]. Returns the number of nodes that existed.
    pub fn delete_nodes(&mut self, nodes: Vec<NodeId>, context: &ExecutionContext) -> Result<u64> {
        let nodes = sort_and_dedup(nodes);
        if nodes.len() < BULK_THRESHOLD {
            return nodes
                .into_iter()
                .map(|node| context.check_cancelled().and_then(|()| self.delete_node(node)).map(u64::from))
                .sum();
        }
        for &node in &nodes {
            context.check_cancelled()?;
            self.require_no_edges(node)?;
            self.remove_node_texts(node)?;
            self.update_indexes(EntityKind::Node, node, IndexedChange::Existence, false)?;
        }
        for key in self.catalog.keys.ids() {
            let column = TableId(TableKind::NodeProperty, key);
            if self.catalog.indexed_keys.contains(&key) {
                let values = self.tables.remove_values(column, &nodes, context, |node, value| (node, value))?;
                self.tables.remove_index_entries(TableId(TableKind::NodeIndex, key), &values, context)?;
            } else {
                self.tables.remove_values(column, &nodes, context, |_, _| ())?;
            }
        }
        let nodes = nodes.into_iter().collect();
        for label in self.catalog.labels.ids() {
            context.check_cancelled()?;
            self.remove_members(TableId(TableKind::Label, label), &nodes)?;
        }
        self.remove_members(NODES, &nodes)
    }

    /// Removes `ids` from `set`, and returns how many were members. If none was, the set's revision is unchanged.
    fn remove_members(&mut self, set: TableId, ids: &RoaringBitmap) -> Result<u64> {
        let count = self.tables.get_id_set(set)?.intersection_len(ids);
        if count > 0 {
            self.tables.chunk_mut::<IdSet>(set, 0)?.0 -= ids;
        }
        Ok(count)
    }
}

fn sort_and_dedup(mut ids: Vec<u32>) -> Vec<u32> {
    ids.par_sort_unstable();
    ids.dedup();
    ids
}
