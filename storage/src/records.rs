//! Records: compressed, fragmented and checksummed bytes. Backends are not relied on to detect corruption.

use rkyv::util::AlignedVec;
use rkyv::{Archive, Deserialize, Serialize};
use surmise_common::{Error, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::backend::{Snapshot, WriteBatch};

/// Just under a power of two, because redb rounds page sizes up to one.
const FRAGMENT_BYTES: usize = (1 << 16) - 128;

/// The location of a record: fragments under consecutive keys. Keys are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub(crate) struct RecordRef {
    first_key: u64,
    fragment_count: u32,
}

impl RecordRef {
    /// Adds `compressed` to `batch` under consecutive keys starting at `next_key`, and advances `next_key`.
    pub fn write(compressed: &[u8], next_key: &mut u64, batch: &mut WriteBatch) -> Self {
        let first_key = *next_key;
        for fragment in compressed.chunks(FRAGMENT_BYTES) {
            put_with_checksum(batch, *next_key, fragment);
            *next_key += 1;
        }
        Self { first_key, fragment_count: (*next_key - first_key) as u32 }
    }

    /// Returns the record's compressed bytes.
    pub fn read(self, snapshot: &dyn Snapshot) -> Result<Vec<u8>> {
        if self.fragment_count == 1 {
            return get_verified(snapshot, self.first_key);
        }
        let mut compressed = Vec::with_capacity(self.fragment_count as usize * FRAGMENT_BYTES);
        for key in self.keys() {
            compressed.extend_from_slice(&get_verified(snapshot, key)?);
        }
        Ok(compressed)
    }

    pub fn keys(self) -> std::ops::Range<u64> {
        self.first_key..self.first_key + u64::from(self.fragment_count)
    }
}

/// Adds `bytes` and their checksum to `batch`. The checksum is seeded with `key` to detect misdirected writes too.
pub(crate) fn put_with_checksum(batch: &mut WriteBatch, key: u64, bytes: &[u8]) {
    batch.puts.push((key, [bytes, &xxh3_64_with_seed(bytes, key).to_le_bytes()].concat()));
}

pub(crate) fn get_verified(snapshot: &dyn Snapshot, key: u64) -> Result<Vec<u8>> {
    let mut bytes = snapshot.get(key)?.ok_or_else(|| Error::damaged(format!("record {key} is missing")))?;
    match bytes.split_last_chunk() {
        Some((body, checksum)) if xxh3_64_with_seed(body, key) == u64::from_le_bytes(*checksum) => {
            bytes.truncate(body.len());
            Ok(bytes)
        }
        _ => Err(Error::damaged(format!("record {key} fails its checksum"))),
    }
}

pub(crate) fn compress(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::block::compress_prepend_size(bytes)
}

pub(crate) fn decompress(compressed: &[u8]) -> Result<AlignedVec> {
    let (size, block) = lz4_flex::block::uncompressed_size(compressed).map_err(Error::damaged)?;
    let mut bytes = AlignedVec::with_capacity(size);
    bytes.resize(size, 0);
    lz4_flex::block::decompress_into(block, &mut bytes).map_err(Error::damaged)?;
    Ok(bytes)
}
