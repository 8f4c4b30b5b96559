//! A column: one value for each id, null where there is none.

use rkyv::util::AlignedVec;
use surmise_common::{ExecutionContext, Result};

use super::partition::{PartitionedChunk, Partitioning};
use super::sparse_vec::{Slot, SparseVec};
use super::{Chunk, TableId, TableView, Tables};
use crate::Value;
use crate::codec::Codec;
use crate::format::chunks::{ColumnEdit, ColumnRecord};

/// The values of a range of ids, by offset.
#[derive(Clone, Default)]
pub(crate) struct ColumnChunk(pub(super) SparseVec<Value>);

static EMPTY_CHUNK: ColumnChunk = ColumnChunk(SparseVec::new());

impl Slot for Value {
    #[inline]
    fn is_vacant(&self) -> bool {
        self.is_null()
    }
}

impl ColumnChunk {
    #[inline]
    fn get_value(&self, offset: u32) -> &Value {
        self.0.get(offset).unwrap_or(&Value::Null)
    }

    /// Appends the values at `count` consecutive offsets from `first_offset` to `values`.
    fn append_range<'a>(&'a self, first_offset: u32, count: usize, values: &mut Vec<&'a Value>) {
        let (start, (window_offset, window)) = (values.len(), self.0.as_dense());
        let null_count = count.min(window_offset.saturating_sub(first_offset) as usize);
        let window = window.get(first_offset.saturating_sub(window_offset) as usize..).unwrap_or_default();
        values.resize(start + null_count, &Value::Null);
        values.extend(window.iter().take(count - null_count));
        values.resize(start + count, &Value::Null);
        for (offset, value) in self.0.get_sparse_entries_from(first_offset) {
            let Some(slot) = values[start..].get_mut((offset - first_offset) as usize) else { break };
            *slot = value;
        }
    }
}

impl Codec for ColumnChunk {
    fn encode(&self) -> Result<AlignedVec> {
        match self.0.as_dense() {
            (0, values @ [_, ..]) => ColumnRecord::encode_parts(values.iter(), &[]),
            _ => {
                let offsets: Vec<u32> = self.0.iter().map(|(offset, _)| offset).collect();
                ColumnRecord::encode_parts(self.0.iter().map(|(_, value)| value), &offsets)
            }
        }
    }

    fn decode(bytes: &AlignedVec) -> Result<Self> {
        let ColumnRecord { values, offsets } = ColumnRecord::decode(bytes)?;
        Ok(Self(match offsets.is_empty() {
            true => SparseVec::from_dense(0, values),
            false => SparseVec::from_sorted(offsets.into_iter().zip(values).collect()),
        }))
    }
}

impl Chunk for ColumnChunk {
    type Edit = ColumnEdit;

    fn apply(&mut self, ColumnEdit { offset, value }: ColumnEdit) {
        self.0.set(offset, value);
    }
}

impl PartitionedChunk for ColumnChunk {
    const PARTITIONING: Partitioning = Partitioning { row_bits: 10 };

    fn split(&self) -> Vec<(u32, Self)> {
        let entries: Vec<(u32, &Value)> = self.0.iter().collect();
        let to_entry = |&(id, value): &(u32, &Value)| (Self::PARTITIONING.to_offset(id), value.clone());
        Self::PARTITIONING
            .group_by_chunk(&entries, |(id, _)| *id)
            .map(|(index, entries)| (index, Self(SparseVec::from_sorted(entries.iter().map(to_entry).collect()))))
            .collect()
    }
}

impl<'a> TableView<'a> {
    #[inline]
    fn get_column_chunk(self, chunk_index: u32) -> Result<&'a ColumnChunk> {
        Ok(self.get(chunk_index)?.unwrap_or(&EMPTY_CHUNK))
    }

    #[inline]
    pub fn get_value(self, id: u32) -> Result<&'a Value> {
        let partitioning = self.partitioning();
        Ok(self.get_column_chunk(partitioning.to_chunk_index(id))?.get_value(partitioning.to_offset(id)))
    }

    /// Returns the value of each of `ids`, in order.
    pub fn gather_values(self, ids: &[u32]) -> Result<Vec<&'a Value>> {
        let partitioning = self.partitioning();
        if let [first, ..] = *ids
            && ids
                .iter()
                .zip(u64::from(first)..)
                .fold(true, |is_consecutive, (&id, expected_id)| is_consecutive & (u64::from(id) == expected_id))
        {
            let mut values = Vec::with_capacity(ids.len());
            while let Some(&id) = ids.get(values.len()) {
                let count = partitioning.count_remaining_ids(id, ids.len() - values.len());
                let chunk = self.get_column_chunk(partitioning.to_chunk_index(id))?;
                chunk.append_range(partitioning.to_offset(id), count, &mut values);
            }
            return Ok(values);
        }
        // A direct-mapped cache of chunks, indexed by the low byte of the chunk index.
        let mut cache = [(u32::MAX, &EMPTY_CHUNK); 256];
        let mut values = vec![&Value::Null; ids.len()];
        for (value, &id) in values.iter_mut().zip(ids) {
            let chunk_index = partitioning.to_chunk_index(id);
            let (cached_index, chunk) = &mut cache[usize::from(chunk_index as u8)];
            if *cached_index != chunk_index {
                (*cached_index, *chunk) = (chunk_index, self.get_column_chunk(chunk_index)?);
            }
            *value = chunk.get_value(partitioning.to_offset(id));
        }
        Ok(values)
    }

    /// Iterates over the non-null values of a column, in ascending id order. It loads all the chunks first.
    pub fn iter_values(self) -> Result<impl Iterator<Item = (u32, &'a Value)>> {
        let chunks = self.iter_chunk_indices().map(|chunk_index| self.iter_chunk_values(chunk_index));
        Ok(chunks.collect::<Result<Vec<_>>>()?.into_iter().flatten())
    }

    /// Calls `visit` with each id and value of [`Self::iter_values`], and checks for cancellation between chunks.
    pub fn for_each_value(
        self,
        context: &ExecutionContext,
        mut visit: impl FnMut(u32, &'a Value) -> Result<()>,
    ) -> Result<()> {
        self.iter_chunk_indices().try_for_each(|chunk_index| {
            context.check_cancelled()?;
            self.iter_chunk_values(chunk_index)?.try_for_each(|(id, value)| visit(id, value))
        })
    }

    fn iter_chunk_values(self, chunk_index: u32) -> Result<impl Iterator<Item = (u32, &'a Value)>> {
        let first_id = self.partitioning().to_first_id(chunk_index);
        Ok(self.get_column_chunk(chunk_index)?.0.iter().map(move |(offset, value)| (first_id + offset, value)))
    }
}

impl Tables {
    /// Sets the value of `id` in `column`, and returns the previous value.
    pub fn set_value(&mut self, column: TableId, id: u32, mut value: Value) -> Result<Value> {
        value.pack_floats();
        let old_value = self.view_table(column).get_value(id)?.clone();
        // Floats are always written, because `==` does not distinguish 0.0 from -0.0.
        if old_value != value || matches!(value, Value::Float(_) | Value::Floats(_)) {
            let is_addition = old_value.is_null();
            let partitioning = self.reserve_items::<ColumnChunk>(column, usize::from(is_addition))?;
            self.add_to_len(column, i64::from(is_addition) - i64::from(value.is_null()));
            let edit = ColumnEdit { offset: partitioning.to_offset(id), value };
            self.apply_edit::<ColumnChunk>(column, partitioning.to_chunk_index(id), edit)?;
            if is_addition {
                self.record_addition(column, id);
            }
        }
        Ok(old_value)
    }
}
