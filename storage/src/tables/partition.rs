//! Maps ids to chunks. A small column or adjacency table is a single chunk, so that a rare key or edge type costs only
//! what it holds. When it outgrows that, it is partitioned once into fixed ranges of ids.

use surmise_common::Result;

use super::{Chunk, TableId, Tables};

/// The `row_bits` of a table whose only chunk covers all ids.
pub(crate) const UNPARTITIONED_ROW_BITS: u8 = 32;
/// The maximum number of values or edges in a table that is not partitioned.
const MAX_UNPARTITIONED_LEN: u64 = 256;

/// The ranges of `2 ^ row_bits` ids that the chunks of a table cover.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Partitioning {
    pub row_bits: u8,
}

impl Partitioning {
    pub const NONE: Self = Self { row_bits: UNPARTITIONED_ROW_BITS };

    #[inline]
    pub fn to_chunk_index(self, id: u32) -> u32 {
        (u64::from(id) >> self.row_bits) as u32
    }

    /// Returns the offset of `id` in its chunk.
    #[inline]
    pub fn to_offset(self, id: u32) -> u32 {
        id & ((1u64 << self.row_bits) - 1) as u32
    }

    #[inline]
    pub fn to_first_id(self, chunk_index: u32) -> u32 {
        (u64::from(chunk_index) << self.row_bits) as u32
    }

    /// Returns the number of ids from `id` to the end of its chunk, or `max_count` if that is less.
    #[inline]
    pub fn count_remaining_ids(self, id: u32, max_count: usize) -> usize {
        ((1u64 << self.row_bits) - u64::from(self.to_offset(id))).min(max_count as u64) as usize
    }

    /// Groups `items`, which ascend by `get_id`, by chunk index.
    pub fn group_by_chunk<T>(self, mut items: &[T], get_id: impl Fn(&T) -> u32) -> impl Iterator<Item = (u32, &[T])> {
        std::iter::from_fn(move || {
            let chunk_index = self.to_chunk_index(get_id(items.first()?));
            let count = items.partition_point(|item| self.to_chunk_index(get_id(item)) == chunk_index);
            Some((chunk_index, items.split_off(..count)?))
        })
    }
}

impl Default for Partitioning {
    fn default() -> Self {
        Self::NONE
    }
}

/// A chunk of a table that can be partitioned.
pub(crate) trait PartitionedChunk: Chunk {
    const PARTITIONING: Partitioning;

    /// Splits a chunk that covers all ids by [`Self::PARTITIONING`]. Returns the parts with their chunk indices.
    fn split(&self) -> Vec<(u32, Self)>;
}

impl Tables {
    /// Partitions `table` if `added_count` more items would not fit in a single chunk. Returns its partitioning.
    #[inline]
    pub fn reserve_items<T: PartitionedChunk>(&mut self, table: TableId, added_count: usize) -> Result<Partitioning> {
        let state = self.get_table(table);
        if state.partitioning != Partitioning::NONE || state.len + added_count as u64 <= MAX_UNPARTITIONED_LEN {
            return Ok(state.partitioning);
        }
        let parts = self.view_table(table).get::<T>(0)?.map(T::split).unwrap_or_default();
        self.pending_edits.require_checkpoint();
        let state = self.bump_revision(table);
        (state.chunks, state.partitioning) = (Default::default(), T::PARTITIONING);
        for (chunk_index, part) in parts {
            *state.lazy_chunk_mut(chunk_index).content_mut() = part;
        }
        Ok(T::PARTITIONING)
    }
}
