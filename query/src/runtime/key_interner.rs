//! Interns value tuples: assigns dense ids to distinct tuples in order of first occurrence.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use surmise_common::{Error, ErrorKind, ExecutionContext, Result};

use super::keys::KeyBuffer;
use super::memory::MemoryTracker;

/// The approximate number of keys that fit in the L1 and L2 caches.
const PREFETCH_THRESHOLD_KEYS: usize = 1 << 14;

/// Estimated memory per key, in addition to its encoded bytes.
const KEY_OVERHEAD_BYTES: usize = 24;

struct TableEntry {
    /// The low 32 bits of the key's hash.
    hash: u32,
    key_id: u32,
}

pub(crate) struct KeyInterner {
    keys: KeyBuffer,
    table: HashTable<TableEntry>,
    memory_tracker: MemoryTracker,
}

#[inline]
fn hash_key(key: &[u8]) -> u32 {
    FxBuildHasher.hash_one(key) as u32
}

/// Spreads `hash` over 64 bits, because the table uses both the high and the low bits.
#[inline]
fn widen_hash(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_0000_0001)
}

/// Splits `key` into its group id prefix and the remaining bytes.
pub(crate) fn split_group_id(key: &[u8]) -> (u32, &[u8]) {
    key.split_first_chunk().map_or((0, key), |(group, rest)| (u32::from_le_bytes(*group), rest))
}

impl KeyInterner {
    pub fn new(context: &ExecutionContext) -> Result<Self> {
        Ok(Self { keys: KeyBuffer::default(), table: HashTable::new(), memory_tracker: MemoryTracker::new(context)? })
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        self.memory_tracker.total_bytes
    }

    /// Returns the keys in id order.
    pub fn keys(&self) -> &KeyBuffer {
        &self.keys
    }

    #[inline(always)]
    fn find_hashed(&self, hash: u32, key: &[u8]) -> Option<u32> {
        let is_match = |entry: &TableEntry| entry.hash == hash && self.keys.get(entry.key_id as usize) == key;
        self.table.find(widen_hash(hash), is_match).map(|entry| entry.key_id)
    }

    pub fn find(&self, key: &[u8]) -> Option<u32> {
        self.find_hashed(hash_key(key), key)
    }

    /// Returns the id of `key` and whether it was inserted.
    pub fn intern(&mut self, key: &[u8]) -> Result<(u32, bool)> {
        self.intern_hashed(hash_key(key), key)
    }

    #[inline(always)]
    fn intern_hashed(&mut self, hash: u32, key: &[u8]) -> Result<(u32, bool)> {
        if let Some(key_id) = self.find_hashed(hash, key) {
            return Ok((key_id, false));
        }
        let limit_error = |_| Error::new(ErrorKind::Limit, "the query exceeds the limit of 2^32 distinct values");
        let key_id = u32::try_from(self.keys.len()).map_err(limit_error)?;
        self.memory_tracker.charge_bytes(KEY_OVERHEAD_BYTES + key.len())?;
        self.table.insert_unique(widen_hash(hash), TableEntry { hash, key_id }, |entry| widen_hash(entry.hash));
        self.keys.add_bytes(key);
        self.keys.finish_key();
        Ok((key_id, true))
    }

    /// Interns each of `keys` and calls `on_interned` with its position, its id and whether it was inserted.
    #[inline]
    pub(crate) fn intern_all(
        &mut self,
        keys: &KeyBuffer,
        mut on_interned: impl FnMut(usize, u32, bool) -> Result<()>,
    ) -> Result<()> {
        for (position, hash) in self.hash_and_prefetch(keys).into_iter().enumerate() {
            let (key_id, is_new) = self.intern_hashed(hash, keys.get(position))?;
            on_interned(position, key_id, is_new)?;
        }
        Ok(())
    }

    /// Returns the id of each of `keys`, or `None` where it is not in the table.
    #[inline]
    pub fn find_all(&self, keys: &KeyBuffer) -> impl Iterator<Item = Option<u32>> {
        let hashes = self.hash_and_prefetch(keys).into_iter().enumerate();
        hashes.map(|(position, hash)| self.find_hashed(hash, keys.get(position)))
    }

    /// Hashes `keys`. For a large table, also prefetches their entries so that the cache misses overlap.
    fn hash_and_prefetch(&self, keys: &KeyBuffer) -> Vec<u32> {
        let hashes: Vec<_> = (0..keys.len()).map(|position| hash_key(keys.get(position))).collect();
        if self.keys.len() > PREFETCH_THRESHOLD_KEYS {
            let found = hashes.iter().filter_map(|&hash| self.table.find(widen_hash(hash), |_| true));
            let key_ids: Vec<_> = found.map(|entry| entry.key_id as usize).collect();
            std::hint::black_box(key_ids.into_iter().filter_map(|key_id| self.keys.get(key_id).first()).max());
        }
        hashes
    }
}
