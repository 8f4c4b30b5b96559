//! Bulk insertion and removal, one chunk at a time.

use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};

use super::hash_index::{BUCKET_COUNT, hash_to_bucket};
use super::sparse_vec::SparseVec;
use super::{Chunk, ColumnChunk, IndexBucket, TableId, Tables};
use crate::Value;

impl Tables {
    /// Assigns `values` to consecutive ids starting at `first_id`. No id from `first_id` on may have a value yet.
    pub fn append_values(
        &mut self,
        column: TableId,
        first_id: u32,
        mut values: Vec<Value>,
        context: &ExecutionContext,
    ) -> Result<()> {
        values.iter_mut().for_each(Value::pack_floats);
        let count_non_null = |values: &[Value]| values.iter().filter(|value| !value.is_null()).count();
        let partitioning = self.reserve_items::<ColumnChunk>(column, count_non_null(&values))?;
        let (mut id, mut values) = (first_id, values.into_iter());
        while values.len() > 0 {
            context.check_cancelled()?;
            let count = partitioning.count_remaining_ids(id, values.len());
            let non_null_count = count_non_null(&values.as_slice()[..count]);
            if non_null_count == 0 {
                values.nth(count - 1);
            } else {
                let chunk = &mut self.chunk_mut::<ColumnChunk>(column, partitioning.to_chunk_index(id))?.0;
                let (first_offset, chunk_values) = (partitioning.to_offset(id), values.by_ref().take(count));
                if chunk.occupied_count() == 0 {
                    *chunk = SparseVec::from_dense(first_offset, chunk_values.collect());
                } else {
                    chunk_values.zip(first_offset..).for_each(|(value, offset)| drop(chunk.set(offset, value)));
                }
                self.add_to_len(column, non_null_count as i64);
            }
            id += count as u32;
        }
        Ok(())
    }

    /// Adds `values` to `index`. Their ids must not be in the index yet.
    pub fn insert_index_entries<'a>(
        &mut self,
        index: TableId,
        values: impl Iterator<Item = (u32, &'a Value)>,
        context: &ExecutionContext,
    ) -> Result<()> {
        for (bucket, entries) in group_by_bucket(values, context)? {
            context.check_cancelled()?;
            let stored = &mut self.chunk_mut::<IndexBucket>(index, bucket)?.0;
            stored.extend(entries);
            // The stable sort merges the two sorted runs.
            stored.sort();
        }
        Ok(())
    }

    /// Calls `remove` in parallel for each `(chunk index, task)` in `tasks`. Returns all the removed items.
    pub fn remove_from_chunks<T: Chunk, W: Send, R: Send>(
        &mut self,
        table: TableId,
        tasks: impl IntoIterator<Item = (u32, W)>,
        context: &ExecutionContext,
        remove: impl Fn(&mut T, W) -> Vec<R> + Sync,
    ) -> Result<Vec<R>> {
        let view = self.view_table(table);
        let tasks: Vec<_> =
            tasks.into_iter().filter_map(|(chunk, task)| Some((chunk, view.get_lazy_chunk(chunk)?, task))).collect();
        let copies = tasks.into_par_iter().map(|(chunk_index, lazy_chunk, task)| {
            context.check_cancelled()?;
            Ok(lazy_chunk
                .copy_with_removal(view.snapshot, |chunk| remove(chunk, task))?
                .map(|copy| (chunk_index, copy)))
        });
        let mut all_removed = Vec::new();
        for (chunk_index, (copy, removed)) in copies.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            self.pending_edits.require_checkpoint();
            self.bump_revision(table).set_chunk(chunk_index, copy);
            all_removed.extend(removed);
        }
        Ok(all_removed)
    }

    /// Removes the values of the ascending `ids` from `column`, and returns the result of `map_removed` for each.
    pub fn remove_values<R: Send>(
        &mut self,
        column: TableId,
        ids: &[u32],
        context: &ExecutionContext,
        map_removed: impl Fn(u32, Value) -> R + Sync,
    ) -> Result<Vec<R>> {
        let view = self.view_table(column);
        let partitioning = view.partitioning();
        let select_ids = |chunk_index| {
            let ids = &ids[ids.partition_point(|&id| partitioning.to_chunk_index(id) < chunk_index)..];
            let ids = &ids[..ids.partition_point(|&id| partitioning.to_chunk_index(id) == chunk_index)];
            (!ids.is_empty()).then_some((chunk_index, (partitioning.to_first_id(chunk_index), ids)))
        };
        // This iterates over the shorter of the chunk and `ids`, so that a sparse column costs only what it holds.
        let remove_from_chunk = |chunk: &mut ColumnChunk, (first_id, ids): (u32, &[u32])| {
            let offsets: Vec<u32> = if ids.len() <= chunk.0.occupied_count() {
                let has_value = |&offset: &u32| !matches!(chunk.0.get(offset), None | Some(Value::Null));
                ids.iter().map(|id| id - first_id).filter(has_value).collect()
            } else {
                let offsets = chunk.0.iter().map(|(offset, _)| offset);
                offsets.filter(|offset| ids.binary_search(&(first_id + offset)).is_ok()).collect()
            };
            offsets.into_iter().map(|offset| map_removed(first_id + offset, chunk.0.set(offset, Value::Null))).collect()
        };
        let tasks: Vec<_> = view.iter_chunk_indices().filter_map(select_ids).collect();
        let removed = self.remove_from_chunks(column, tasks, context, remove_from_chunk)?;
        if !removed.is_empty() {
            self.add_to_len(column, -(removed.len() as i64));
        }
        Ok(removed)
    }

    pub fn remove_index_entries(
        &mut self,
        index: TableId,
        values: &[(u32, Value)],
        context: &ExecutionContext,
    ) -> Result<()> {
        let buckets = group_by_bucket(values.iter().map(|(id, value)| (*id, value)), context)?;
        let remove = |bucket: &mut IndexBucket, entries: Vec<u64>| {
            bucket.0.retain(|entry| entries.binary_search(entry).is_err());
            entries
        };
        self.remove_from_chunks(index, buckets, context, remove).map(drop)
    }
}

/// Returns the sorted entries of each non-empty bucket.
fn group_by_bucket<'a>(
    values: impl Iterator<Item = (u32, &'a Value)>,
    context: &ExecutionContext,
) -> Result<Vec<(u32, Vec<u64>)>> {
    let mut buckets = vec![Vec::new(); BUCKET_COUNT as usize];
    for (position, (id, value)) in values.filter(|(_, value)| !value.is_null()).enumerate() {
        context.check_cancelled_periodically(position)?;
        let (bucket, entry) = hash_to_bucket(value);
        buckets[bucket as usize].push(entry | u64::from(id));
    }
    buckets.par_iter_mut().try_for_each(|entries| context.check_cancelled().map(|()| entries.sort_unstable()))?;
    Ok((0..).zip(buckets).filter(|(_, entries)| !entries.is_empty()).collect())
}
