//! A hash index from values to ids. It stores only hashes, so callers must verify the ids that a probe returns.

use rkyv::util::AlignedVec;
use surmise_common::Result;

use super::{Chunk, TableId, Tables};
use crate::Value;
use crate::codec::Codec;
use crate::format::chunks::IndexEdit;

pub(super) const BUCKET_COUNT: u64 = 256;

/// Sorted entries: 32 bits of a hash, then an id.
#[derive(Clone, Default)]
pub(crate) struct IndexBucket(pub(super) Vec<u64>);

impl Codec for IndexBucket {
    fn encode(&self) -> Result<AlignedVec> {
        self.0.encode()
    }

    fn decode(bytes: &AlignedVec) -> Result<Self> {
        Vec::decode(bytes).map(Self)
    }
}

impl Chunk for IndexBucket {
    type Edit = IndexEdit;

    fn apply(&mut self, IndexEdit { entry, is_present }: IndexEdit) {
        match (self.0.binary_search(&entry), is_present) {
            (Err(position), true) => self.0.insert(position, entry),
            (Ok(position), false) => drop(self.0.remove(position)),
            _ => {}
        }
    }
}

/// Returns the bucket of `value` and its hash prefix: an entry whose id bits are 0.
pub(super) fn hash_to_bucket(value: &Value) -> (u32, u64) {
    let hash = value.stable_hash(0);
    ((hash % BUCKET_COUNT) as u32, hash >> 32 << 32)
}

/// Returns the number of `entries` less than `target`. Hashes are uniform, so it tries an interpolated range first.
fn find_lower_bound(target: u64, entries: &[u64]) -> usize {
    let (estimate, radius) = ((((target >> 32) * entries.len() as u64) >> 32) as usize, entries.len().isqrt());
    let (start, end) = (estimate.saturating_sub(radius), entries.len().min(estimate + radius));
    match entries[start..end] {
        [low, .., high] if low < target && target <= high => {
            start + entries[start..end].iter().filter(|&&entry| entry < target).count()
        }
        _ => entries.partition_point(|&entry| entry < target),
    }
}

impl Tables {
    /// Returns the ids whose value has the same hash as `value`, in ascending order.
    pub fn probe_index<'a>(&'a self, index: TableId, value: &Value) -> Result<impl Iterator<Item = u32> + use<'a>> {
        let (bucket, hash_prefix) = hash_to_bucket(value);
        let entries = self.view_table(index).get::<IndexBucket>(bucket)?.map_or(&[][..], |bucket| &bucket.0);
        let entries = entries[find_lower_bound(hash_prefix, entries)..].iter();
        Ok(entries.take_while(move |&entry| entry >> 32 == hash_prefix >> 32).map(|&entry| entry as u32))
    }

    /// Returns whether `index` has the entry of `id` for `value`.
    pub fn has_index_entry(&self, index: TableId, value: &Value, id: u32) -> Result<bool> {
        let (bucket, hash_prefix) = hash_to_bucket(value);
        let bucket = self.view_table(index).get::<IndexBucket>(bucket)?;
        Ok(bucket.is_some_and(|bucket| bucket.0.binary_search(&(hash_prefix | u64::from(id))).is_ok()))
    }

    pub fn set_index_entry(&mut self, index: TableId, value: &Value, id: u32, is_present: bool) -> Result<()> {
        if value.is_null() {
            return Ok(());
        }
        let (bucket, hash_prefix) = hash_to_bucket(value);
        self.apply_edit::<IndexBucket>(index, bucket, IndexEdit { entry: hash_prefix | u64::from(id), is_present })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interpolation_search_matches_binary_search() {
        for (count, distinct_count) in [(0, 1), (1, 1), (5, 5), (3000, 3000), (3000, 4)] {
            let entry = |id: i64| hash_to_bucket(&Value::Int(id % distinct_count)).1 | id as u64;
            let mut entries: Vec<u64> = (0..count).map(entry).collect();
            entries.sort_unstable();
            for target in (0..4000).map(|id| hash_to_bucket(&Value::Int(id)).1).chain([0, u64::MAX]) {
                assert_eq!(find_lower_bound(target, &entries), entries.partition_point(|&entry| entry < target));
            }
        }
    }
}
