//! The type and endpoints of each edge, by edge id.

use rkyv::util::AlignedVec;
use surmise_common::Result;

use super::{Chunk, Partitioning};
use crate::Edge;
use crate::codec::{BitPackedList, Codec};
use crate::format::chunks::{EdgeListEdit, EdgeListRecord};

#[derive(Clone, Default)]
pub(crate) struct EdgeChunk(pub Vec<Edge>);

impl EdgeChunk {
    /// The edge list is always partitioned.
    pub const PARTITIONING: Partitioning = Partitioning { row_bits: 12 };
    /// Marks a deleted edge.
    pub const TOMBSTONE: Edge = Edge { type_id: u32::MAX, source: 0, target: 0 };
}

impl Codec for EdgeChunk {
    fn encode(&self) -> Result<AlignedVec> {
        let pack = |field: fn(&Edge) -> u32| BitPackedList::new(&self.0.iter().map(field).collect::<Vec<_>>());
        let (sources, targets) = (pack(|edge| edge.source), pack(|edge| edge.target));
        EdgeListRecord { types: pack(|edge| edge.type_id), sources, targets }.encode()
    }

    fn decode(bytes: &AlignedVec) -> Result<Self> {
        let EdgeListRecord { types, sources, targets } = EdgeListRecord::decode(bytes)?;
        let fields = types.unpack().into_iter().zip(sources.unpack()).zip(targets.unpack());
        Ok(Self(fields.map(|((type_id, source), target)| Edge { type_id, source, target }).collect()))
    }
}

impl Chunk for EdgeChunk {
    type Edit = EdgeListEdit;

    fn apply(&mut self, EdgeListEdit { offset, type_id, source, target }: EdgeListEdit) {
        *super::get_or_grow(&mut self.0, offset as usize) = Edge { type_id, source, target };
    }
}
