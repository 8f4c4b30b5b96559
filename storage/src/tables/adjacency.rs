//! The neighbours of a range of nodes for one edge type and direction: a sorted CSR with an overlay of modified rows.
//!
//! A modified row is copied entirely into the overlay, so readers always get contiguous slices, and an edit costs the
//! node's degree rather than the chunk's size. Rows are sorted by neighbour, then by edge.

use std::sync::Arc;

use rkyv::util::AlignedVec;
use roaring::RoaringBitmap;
use rustc_hash::FxHashMap;
use surmise_common::Result;

use super::Chunk;
use super::partition::{PartitionedChunk, Partitioning};
use crate::codec::{BitPackedList, Codec};
use crate::format::chunks::{AdjacencyEdit, AdjacencyRecord};
use crate::{AdjacencyList, EdgeId, NodeId};

/// When the overlay would exceed this many rows, it is merged into the CSR.
const MAX_OVERLAY_ROWS: usize = 256;
/// A CSR has an offset for every row in its span if the span is at most this multiple of its non-empty rows.
const MAX_DENSE_SPAN_RATIO: usize = 64;

/// An edge in the adjacency list of `node`, one of its endpoints.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AdjacencyEntry {
    pub node: NodeId,
    pub neighbour: NodeId,
    pub edge: EdgeId,
}

#[derive(Clone, Default)]
struct AdjacencyBuffer {
    neighbours: Vec<NodeId>,
    edges: Vec<EdgeId>,
}

impl AdjacencyBuffer {
    fn push(&mut self, neighbour: NodeId, edge: EdgeId) {
        self.neighbours.push(neighbour);
        self.edges.push(edge);
    }

    fn append(&mut self, row: AdjacencyList<'_>) {
        self.neighbours.extend_from_slice(row.neighbours);
        self.edges.extend_from_slice(row.edges);
    }

    fn as_list(&self) -> AdjacencyList<'_> {
        AdjacencyList { neighbours: &self.neighbours, edges: &self.edges }
    }
}

/// Collects non-empty rows in ascending order.
struct CsrBuilder {
    rows: Vec<u32>,
    /// The start of each of `rows`, then the end of the last.
    offsets: Vec<u32>,
    entries: AdjacencyBuffer,
}

impl CsrBuilder {
    fn new() -> Self {
        Self { rows: Vec::new(), offsets: vec![0], entries: AdjacencyBuffer::default() }
    }

    /// Assigns the entries that were appended since the last call to `row`.
    fn end_row(&mut self, row: u32) {
        let end = self.entries.edges.len() as u32;
        if self.offsets.last() != Some(&end) {
            self.rows.push(row);
            self.offsets.push(end);
        }
    }

    fn finish(self) -> Csr {
        let Self { rows, offsets, entries } = self;
        let (Some(&first_row), Some(&last_row)) = (rows.first(), rows.last()) else { return Csr::default() };
        let span = (last_row - first_row) as usize + 1;
        if span > MAX_DENSE_SPAN_RATIO * rows.len() {
            return Csr { first_row, sparse_rows: rows, offsets, entries };
        }
        let mut dense_offsets = Vec::with_capacity(span + 1);
        for (row, &start) in rows.iter().zip(&offsets) {
            dense_offsets.resize((row - first_row) as usize + 1, start);
        }
        dense_offsets.push(entries.edges.len() as u32);
        Csr { first_row, sparse_rows: Vec::new(), offsets: dense_offsets, entries }
    }
}

/// Stores the consecutive rows from `first_row` or, if most of them would be empty, only `sparse_rows`.
#[derive(Default)]
struct Csr {
    first_row: u32,
    sparse_rows: Vec<u32>,
    /// The start of each stored row, then the end of the last.
    offsets: Vec<u32>,
    entries: AdjacencyBuffer,
}

impl Csr {
    #[inline(always)]
    fn get_row(&self, row: u32) -> AdjacencyList<'_> {
        let position = match self.sparse_rows.is_empty() {
            true => row.wrapping_sub(self.first_row) as usize,
            false => self.find_sparse_position(row),
        };
        match self.offsets.get(position..position.wrapping_add(2)) {
            Some(&[start, end]) => self.entries.as_list().slice(start as usize..end as usize),
            _ => AdjacencyList::default(),
        }
    }

    /// Returns the position of `row` in `sparse_rows`, or their count if it is absent.
    #[inline(never)]
    fn find_sparse_position(&self, row: u32) -> usize {
        self.sparse_rows.binary_search(&row).unwrap_or(self.sparse_rows.len())
    }

    /// Returns the non-empty rows, ascending.
    fn list_rows(&self) -> Vec<u32> {
        if !self.sparse_rows.is_empty() {
            return self.sparse_rows.clone();
        }
        let rows = self.offsets.windows(2).zip(self.first_row..);
        rows.filter(|(bounds, _)| bounds[0] < bounds[1]).map(|(_, row)| row).collect()
    }
}

/// The adjacency lists of a range of nodes. A node's row is its offset in that range.
#[derive(Clone, Default)]
pub(crate) struct AdjacencyChunk {
    csr: Arc<Csr>,
    overlay_rows: FxHashMap<u32, Arc<AdjacencyBuffer>>,
}

impl AdjacencyChunk {
    #[inline(always)]
    pub fn get_row(&self, row: u32) -> AdjacencyList<'_> {
        if !self.overlay_rows.is_empty()
            && let Some(entries) = self.find_overlay_row(row)
        {
            return entries.as_list();
        }
        self.csr.get_row(row)
    }

    #[inline(never)]
    fn find_overlay_row(&self, row: u32) -> Option<&AdjacencyBuffer> {
        self.overlay_rows.get(&row).map(Arc::as_ref)
    }

    /// Returns an ascending superset of the non-empty rows.
    fn list_rows(&self) -> Vec<u32> {
        let mut rows = self.csr.list_rows();
        if !self.overlay_rows.is_empty() {
            rows.extend(self.overlay_rows.keys());
            rows.sort();
            rows.dedup();
        }
        rows
    }

    /// Adds sorted `entries` for this chunk's nodes. Their edge ids must exceed all existing ones.
    pub fn extend(&mut self, entries: &[AdjacencyEntry], partitioning: Partitioning) {
        *self = self.merge_entries(entries, partitioning).into();
    }

    /// Removes the entries of `edges`.
    pub fn remove_edges(&mut self, edges: &RoaringBitmap) {
        let mut builder = CsrBuilder::new();
        for row in self.list_rows() {
            let retained = self.get_row(row).iter().filter(|(_, edge)| !edges.contains(*edge));
            retained.for_each(|(neighbour, edge)| builder.entries.push(neighbour, edge));
            builder.end_row(row);
        }
        *self = builder.finish().into();
    }

    fn merge_overlay(&self) -> Csr {
        self.merge_entries(&[], Partitioning::NONE)
    }

    fn merge_entries(&self, mut added: &[AdjacencyEntry], partitioning: Partitioning) -> Csr {
        let get_row = |entry: &AdjacencyEntry| partitioning.to_offset(entry.node);
        let (mut builder, mut existing_rows) = (CsrBuilder::new(), self.list_rows().into_iter().peekable());
        while let Some(row) = existing_rows.peek().copied().into_iter().chain(added.first().map(get_row)).min() {
            let mut remaining = existing_rows.next_if_eq(&row).map(|row| self.get_row(row)).unwrap_or_default();
            while let Some(entry) = added.first().filter(|entry| get_row(entry) == row) {
                if !remaining.is_empty() {
                    let split_index = remaining.neighbours.partition_point(|&neighbour| neighbour <= entry.neighbour);
                    builder.entries.append(remaining.slice(0..split_index));
                    remaining = remaining.slice(split_index..remaining.len());
                }
                builder.entries.push(entry.neighbour, entry.edge);
                added = &added[1..];
            }
            builder.entries.append(remaining);
            builder.end_row(row);
        }
        builder.finish()
    }
}

impl PartitionedChunk for AdjacencyChunk {
    const PARTITIONING: Partitioning = Partitioning { row_bits: 12 };

    fn split(&self) -> Vec<(u32, Self)> {
        let build_part = |(chunk_index, nodes): (u32, &[NodeId])| {
            let mut builder = CsrBuilder::new();
            for &node in nodes {
                builder.entries.append(self.get_row(node));
                builder.end_row(Self::PARTITIONING.to_offset(node));
            }
            (chunk_index, builder.finish().into())
        };
        Self::PARTITIONING.group_by_chunk(&self.list_rows(), |node| *node).map(build_part).collect()
    }
}

impl From<Csr> for AdjacencyChunk {
    fn from(csr: Csr) -> Self {
        Self { csr: Arc::new(csr), overlay_rows: FxHashMap::default() }
    }
}

impl Codec for AdjacencyChunk {
    fn encode(&self) -> Result<AlignedVec> {
        let merged = (!self.overlay_rows.is_empty()).then(|| self.merge_overlay());
        let csr = merged.as_ref().unwrap_or(&self.csr);
        let mut offsets = csr.offsets.clone();
        offsets.dedup();
        let [rows, offsets, neighbours, edges] =
            [&csr.list_rows(), &offsets, &csr.entries.neighbours, &csr.entries.edges]
                .map(|numbers| BitPackedList::new(numbers));
        AdjacencyRecord { rows, offsets, neighbours, edges }.encode()
    }

    fn decode(bytes: &AlignedVec) -> Result<Self> {
        let AdjacencyRecord { rows, offsets, neighbours, edges } = AdjacencyRecord::decode(bytes)?;
        let entries = AdjacencyBuffer { neighbours: neighbours.unpack(), edges: edges.unpack() };
        Ok(CsrBuilder { rows: rows.unpack(), offsets: offsets.unpack(), entries }.finish().into())
    }
}

impl Chunk for AdjacencyChunk {
    type Edit = AdjacencyEdit;

    fn apply(&mut self, AdjacencyEdit { row, neighbour, edge, is_present }: AdjacencyEdit) {
        if self.overlay_rows.len() >= MAX_OVERLAY_ROWS && !self.overlay_rows.contains_key(&row) {
            *self = self.merge_overlay().into();
        }
        let entries = Arc::make_mut(self.overlay_rows.entry(row).or_insert_with(|| {
            let mut entries = AdjacencyBuffer::default();
            entries.append(self.csr.get_row(row));
            Arc::new(entries)
        }));
        let start = entries.neighbours.partition_point(|&other| other < neighbour);
        let end = start + entries.neighbours[start..].partition_point(|&other| other == neighbour);
        match (entries.edges[start..end].binary_search(&edge), is_present) {
            (Err(offset), true) => {
                entries.neighbours.insert(start + offset, neighbour);
                entries.edges.insert(start + offset, edge);
            }
            (Ok(offset), false) => {
                entries.neighbours.remove(start + offset);
                entries.edges.remove(start + offset);
            }
            _ => {}
        }
    }
}
