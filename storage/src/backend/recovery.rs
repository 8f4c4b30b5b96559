//! Makes redb's crash recovery independent of the one header bit that selects the commit slot.
//!
//! That bit has no checksum, and after a two-phase commit redb trusts it. If the other slot holds a newer commit, then
//! either the bit is corrupt or a crash interrupted that commit. In both cases it is correct to keep the newer commit
//! if its pages verify, which redb does when the header does not claim a two-phase commit.

use std::ops::Bound;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redb::{BackendError, StorageBackend};
use xxhash_rust::xxh3::xxh3_128;

// The header of redb's file format 3.
const FLAGS_OFFSET: usize = 9;
const PRIMARY_SLOT_FLAG: u8 = 1;
const TWO_PHASE_COMMIT_FLAG: u8 = 4;
const SLOTS_OFFSET: usize = 64;
const SLOT_BYTES: usize = 128;

/// A file left by a crash. Until redb rewrites the header, reads of it go through [`prefer_newer_slot`].
#[derive(Debug)]
pub(super) struct RecoveringFile<B> {
    file: B,
    is_header_rewritten: AtomicBool,
}

impl<B> RecoveringFile<B> {
    pub fn new(file: B) -> Self {
        Self { file, is_header_rewritten: AtomicBool::new(false) }
    }
}

/// Returns the transaction id in a commit slot, if the slot's checksum is valid. The two are its last fields.
fn read_transaction_id(slot: &[u8; SLOT_BYTES]) -> Option<u64> {
    let (body, checksum) = slot.split_last_chunk()?;
    (xxh3_128(body) == u128::from_le_bytes(*checksum)).then_some(u64::from_le_bytes(*body.last_chunk()?))
}

/// Clears the two-phase flag in `header` if both slots are intact and the primary is the older. In any other state the
/// flag stays, since without it redb would silently fall back from a corrupt commit to the previous one.
fn prefer_newer_slot(header: &mut [u8]) {
    let slots = header.get(SLOTS_OFFSET..).unwrap_or_default().as_chunks().0;
    if let [first, second, ..] = slots
        && let [Some(first_id), Some(second_id)] = [first, second].map(read_transaction_id)
    {
        let is_first_primary = header[FLAGS_OFFSET] & PRIMARY_SLOT_FLAG == 0;
        if if is_first_primary { first_id < second_id } else { second_id < first_id } {
            header[FLAGS_OFFSET] &= !TWO_PHASE_COMMIT_FLAG;
        }
    }
}

macro_rules! delegate {
    ($($method:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        fn $method(&self, $($argument: $type),*) -> Result<$output, BackendError> {
            self.file.$method($($argument),*)
        }
    )*};
}

impl<B: StorageBackend> StorageBackend for RecoveringFile<B> {
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.file.read(offset, out)?;
        if offset == 0 && !self.is_header_rewritten.load(Relaxed) {
            prefer_newer_slot(out);
        }
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.is_header_rewritten.fetch_or(offset == 0, Relaxed);
        self.file.write(offset, data)
    }

    delegate! {
        len() -> u64;
        set_len(len: u64) -> ();
        sync_data() -> ();
        close() -> ();
        try_lock_range(start: Bound<u64>, end: Bound<u64>) -> bool;
        try_lock_shared_range(start: Bound<u64>, end: Bound<u64>) -> bool;
        lock_range(start: Bound<u64>, end: Bound<u64>) -> ();
        lock_shared_range(start: Bound<u64>, end: Bound<u64>) -> ();
        unlock_range(start: Bound<u64>, end: Bound<u64>) -> ();
        query_lock_range(start: Bound<u64>, end: Bound<u64>) -> bool;
    }
}
