//! Edges: by id, and by node in either direction.

use std::ops::Range;

use rayon::prelude::*;
use roaring::RoaringBitmap;
use surmise_common::{ExecutionContext, Result};

use super::{BULK_THRESHOLD, Graph};
use crate::format::chunks::{AdjacencyEdit, EdgeListEdit};
use crate::index::IndexedChange;
use crate::tables::{AdjacencyChunk, AdjacencyEntry, EDGES, EdgeChunk, IdSet, TableId, TableKind, TableView};
use crate::{EdgeId, EntityKind, NodeId, TypeId, Value};

/// An edge without its id and properties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Edge {
    pub type_id: TypeId,
    pub source: NodeId,
    pub target: NodeId,
}

impl Edge {
    pub(super) fn to_adjacency_entry(self, edge: EdgeId, direction: Direction) -> AdjacencyEntry {
        match direction {
            Direction::Outgoing => AdjacencyEntry { node: self.source, neighbour: self.target, edge },
            Direction::Incoming => AdjacencyEntry { node: self.target, neighbour: self.source, edge },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Outgoing,
    Incoming,
}

impl Direction {
    pub const BOTH: [Self; 2] = [Self::Outgoing, Self::Incoming];

    #[must_use]
    pub fn reversed(self) -> Self {
        Self::BOTH[1 - self as usize]
    }

    #[inline]
    pub(super) fn to_table_id(self, kind: TableKind, type_id: TypeId) -> TableId {
        TableId(kind, type_id * 2 + self as u32)
    }

    /// The inverse of [`Self::to_table_id`].
    fn from_table_index(table_index: u32) -> (TypeId, Self) {
        (table_index / 2, Self::BOTH[table_index as usize % 2])
    }
}

/// The edges of one node, for one type and direction, sorted by neighbour and then by edge id.
#[derive(Clone, Copy, Debug, Default)]
pub struct AdjacencyList<'a> {
    pub neighbours: &'a [NodeId],
    pub edges: &'a [EdgeId],
}

impl<'a> AdjacencyList<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.edges.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.edges.is_empty()
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (NodeId, EdgeId)> + use<'a> {
        self.neighbours.iter().copied().zip(self.edges.iter().copied())
    }

    /// Returns the ids of the edges to `neighbour`.
    #[inline]
    pub fn find_edges_to(self, neighbour: NodeId) -> &'a [EdgeId] {
        let start = self.neighbours.partition_point(|&other| other < neighbour);
        let count = self.neighbours[start..].iter().take_while(|&&other| other == neighbour).count();
        &self.edges[start..start + count]
    }

    #[inline]
    pub(crate) fn slice(self, range: Range<usize>) -> Self {
        Self { neighbours: &self.neighbours[range.clone()], edges: &self.edges[range] }
    }
}

/// The edges of one type and direction, by node.
#[derive(Clone, Copy)]
pub struct Adjacency<'a>(TableView<'a>);

impl<'a> Adjacency<'a> {
    // Traversals call this for every node, and a call costs as much as the lookup.
    #[inline(always)]
    pub fn get_list(self, node: NodeId) -> Result<AdjacencyList<'a>> {
        let partitioning = self.0.partitioning();
        let chunk = self.0.get::<AdjacencyChunk>(partitioning.to_chunk_index(node))?;
        Ok(chunk.map_or_else(AdjacencyList::default, |chunk| chunk.get_row(partitioning.to_offset(node))))
    }
}

impl Graph {
    /// Returns the adjacency lists of `type_id` in `direction`. A self-loop appears in both directions.
    #[inline]
    pub fn get_adjacency(&self, type_id: TypeId, direction: Direction) -> Adjacency<'_> {
        Adjacency(self.tables.view_table(direction.to_table_id(TableKind::Adjacency, type_id)))
    }

    /// Returns the nodes whose [adjacency list](Self::get_adjacency) is not empty.
    pub fn nodes_with_edges(&self, type_id: TypeId, direction: Direction) -> Result<&RoaringBitmap> {
        self.tables.get_id_set(direction.to_table_id(TableKind::Endpoints, type_id))
    }

    #[inline]
    pub fn edge_count(&self, type_id: TypeId) -> u64 {
        self.tables.get_table(Direction::Outgoing.to_table_id(TableKind::Adjacency, type_id)).len
    }

    /// Returns the id of the next edge to be created: an exclusive upper bound of all edge ids.
    pub fn next_edge_id(&self) -> EdgeId {
        self.tables.get_table(EDGES).len as EdgeId
    }

    /// Returns the edge `id`, or `None` if it was deleted or never existed.
    #[inline]
    pub fn get_edge(&self, id: EdgeId) -> Result<Option<Edge>> {
        let chunk = self.tables.view_table(EDGES).get::<EdgeChunk>(EdgeChunk::PARTITIONING.to_chunk_index(id))?;
        let edge = chunk.and_then(|chunk| chunk.0.get(EdgeChunk::PARTITIONING.to_offset(id) as usize));
        Ok(edge.copied().filter(|&edge| edge != EdgeChunk::TOMBSTONE))
    }

    /// Returns the edges from `first_id` to the end of its chunk of 4,096. Deleted edges have an invalid `type_id`.
    pub fn get_edge_slice(&self, first_id: EdgeId) -> Result<&[Edge]> {
        let chunk = self.tables.view_table(EDGES).get::<EdgeChunk>(EdgeChunk::PARTITIONING.to_chunk_index(first_id))?;
        Ok(chunk
            .and_then(|chunk| chunk.0.get(EdgeChunk::PARTITIONING.to_offset(first_id) as usize..))
            .unwrap_or_default())
    }

    /// Returns the ids of the stored edges equal to `edge`, in ascending order.
    pub fn find_edges(&self, edge: Edge) -> Result<&[EdgeId]> {
        Ok(self.get_adjacency(edge.type_id, Direction::Outgoing).get_list(edge.source)?.find_edges_to(edge.target))
    }

    /// Returns a superset of the types and directions in which `node` has edges, ascending by type. Returns `None` if
    /// trying every type is as fast.
    pub fn find_candidate_types(&self, node: NodeId) -> Result<Option<impl Iterator<Item = (TypeId, Direction)>>> {
        let table_indices = self.tables.find_candidate_tables(TableKind::Endpoints, node)?;
        Ok(table_indices.map(|table_indices| table_indices.into_iter().map(Direction::from_table_index)))
    }

    /// Returns the distinct ids of the edges incident to `node`, in ascending order.
    pub fn get_incident_edges(&self, node: NodeId) -> Result<Vec<EdgeId>> {
        let mut edges = Vec::new();
        for table in self.tables.iter_candidate_tables(TableKind::Endpoints, node)? {
            if self.tables.get_id_set(table)?.contains(node) {
                let (type_id, direction) = Direction::from_table_index(table.1);
                edges.extend_from_slice(self.get_adjacency(type_id, direction).get_list(node)?.edges);
            }
        }
        edges.sort_unstable();
        edges.dedup();
        Ok(edges)
    }

    pub fn has_edges(&self, node: NodeId) -> Result<bool> {
        for table in self.tables.iter_candidate_tables(TableKind::Endpoints, node)? {
            if self.tables.get_id_set(table)?.contains(node) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn create_edge(&mut self, edge: Edge) -> Result<EdgeId> {
        self.require_node(edge.source)?;
        self.require_node(edge.target)?;
        let id = self.allocate_ids(EDGES, 1)?;
        self.set_edge(id, edge, true)?;
        self.update_indexes(EntityKind::Edge, id, IndexedChange::Existence, true)?;
        Ok(id)
    }

    /// Deletes an edge with its properties. Returns whether it existed.
    pub fn delete_edge(&mut self, id: EdgeId) -> Result<bool> {
        let Some(edge) = self.get_edge(id)? else { return Ok(false) };
        let keys: Vec<_> = self.edge_properties(id)?.into_iter().map(|(key, _)| key).collect();
        for key in keys {
            self.set_edge_property(id, key, Value::Null)?;
        }
        self.update_indexes(EntityKind::Edge, id, IndexedChange::Existence, false)?;
        self.set_edge(id, edge, false)?;
        Ok(true)
    }

    fn set_edge(&mut self, id: EdgeId, edge: Edge, present: bool) -> Result<()> {
        let Edge { type_id, source, target } = if present { edge } else { EdgeChunk::TOMBSTONE };
        let edit = EdgeListEdit { offset: EdgeChunk::PARTITIONING.to_offset(id), type_id, source, target };
        self.tables.apply_edit::<EdgeChunk>(EDGES, EdgeChunk::PARTITIONING.to_chunk_index(id), edit)?;
        for direction in Direction::BOTH {
            let (entry, table) =
                (edge.to_adjacency_entry(id, direction), direction.to_table_id(TableKind::Adjacency, edge.type_id));
            let partitioning = self.tables.reserve_items::<AdjacencyChunk>(table, usize::from(present))?;
            let row = partitioning.to_offset(entry.node);
            let edit = AdjacencyEdit { row, neighbour: entry.neighbour, edge: id, is_present: present };
            self.tables.apply_edit::<AdjacencyChunk>(table, partitioning.to_chunk_index(entry.node), edit)?;
            self.tables.add_to_len(table, if present { 1 } else { -1 });
            let has_edges = !self.get_adjacency(edge.type_id, direction).get_list(entry.node)?.is_empty();
            self.tables.set_membership(
                direction.to_table_id(TableKind::Endpoints, edge.type_id),
                entry.node,
                has_edges,
            )?;
        }
        Ok(())
    }

    /// Creates `edges` with consecutive ids, and returns the first id. Sorted input is fastest.
    pub fn create_edges(&mut self, edges: &[Edge], context: &ExecutionContext) -> Result<EdgeId> {
        let first_id = self.next_edge_id();
        if edges.len() < BULK_THRESHOLD {
            return edges.iter().try_for_each(|&edge| self.create_edge(edge).map(drop)).map(|()| first_id);
        }
        self.append_to_edge_list(edges, context)?;
        if edges.is_sorted_by_key(|edge| edge.type_id) {
            let mut next_id = first_id;
            for run in edges.chunk_by(|a, b| a.type_id == b.type_id) {
                self.append_to_adjacency(run[0].type_id, run.iter().copied().zip(next_id..), context)?;
                next_id += run.len() as EdgeId;
            }
        } else {
            let mut numbered: Vec<(Edge, EdgeId)> = edges.iter().copied().zip(first_id..).collect();
            numbered.par_sort_unstable_by_key(|(edge, _)| edge.type_id);
            for run in numbered.chunk_by(|a, b| a.0.type_id == b.0.type_id) {
                self.append_to_adjacency(run[0].0.type_id, run.iter().copied(), context)?;
            }
        }
        let created = first_id..self.next_edge_id();
        self.update_indexes_in_bulk(EntityKind::Edge, created, IndexedChange::Existence, true, context)?;
        Ok(first_id)
    }

    fn append_to_edge_list(&mut self, mut edges: &[Edge], context: &ExecutionContext) -> Result<()> {
        let (mut id, partitioning) = (self.allocate_ids(EDGES, edges.len())?, EdgeChunk::PARTITIONING);
        while !edges.is_empty() {
            context.check_cancelled()?;
            let (chunk_edges, remaining) = edges.split_at(partitioning.count_remaining_ids(id, edges.len()));
            self.tables
                .chunk_mut::<EdgeChunk>(EDGES, partitioning.to_chunk_index(id))?
                .0
                .extend_from_slice(chunk_edges);
            (id, edges) = (id + chunk_edges.len() as EdgeId, remaining);
        }
        Ok(())
    }

    /// Adds the new `edges` of `type_id`, each with its id, to the adjacency tables of both directions.
    fn append_to_adjacency(
        &mut self,
        type_id: TypeId,
        edges: impl Iterator<Item = (Edge, EdgeId)> + Clone,
        context: &ExecutionContext,
    ) -> Result<()> {
        for direction in Direction::BOTH {
            let mut entries: Vec<AdjacencyEntry> =
                edges.clone().map(|(edge, id)| edge.to_adjacency_entry(id, direction)).collect();
            entries.par_sort_unstable_by_key(|entry| {
                u128::from(entry.node) << 64 | u128::from(entry.neighbour) << 32 | u128::from(entry.edge)
            });
            context.check_cancelled()?;
            let endpoints: RoaringBitmap = entries.chunk_by(|a, b| a.node == b.node).map(|row| row[0].node).collect();
            if let Some(missing) = (&endpoints - self.node_ids()?).min() {
                self.require_node(missing)?;
            }
            let table = direction.to_table_id(TableKind::Adjacency, type_id);
            let partitioning = self.tables.reserve_items::<AdjacencyChunk>(table, entries.len())?;
            for (chunk_index, entries) in partitioning.group_by_chunk(&entries, |entry| entry.node) {
                context.check_cancelled()?;
                self.tables.chunk_mut::<AdjacencyChunk>(table, chunk_index)?.extend(entries, partitioning);
            }
            self.tables.add_to_len(table, entries.len() as i64);
            self.tables.chunk_mut::<IdSet>(direction.to_table_id(TableKind::Endpoints, type_id), 0)?.0 |= endpoints;
        }
        Ok(())
    }
}
