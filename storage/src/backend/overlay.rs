//! A file whose writes stay in memory, so that redb can repair it for a read-only open without modifying it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::SystemTime;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

#[derive(Debug)]
pub(super) struct OverlayFile(Mutex<OverlayState>);

#[derive(Debug)]
struct OverlayState {
    file: File,
    modified: SystemTime,
    len: u64,
    /// Offsets and bytes, oldest first. A repair writes little.
    writes: Vec<(u64, Vec<u8>)>,
}

impl OverlayFile {
    /// Opens `path`. Reads fail once the file's modification time differs from `modified`.
    pub fn new(path: &Path, modified: SystemTime) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self(Mutex::new(OverlayState { len: file.metadata()?.len(), file, modified, writes: Vec::new() })))
    }
}

impl StorageBackend for OverlayFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let state = &mut *self.0.lock();
        let end = offset.saturating_add(out.len() as u64);
        if end > state.len {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        out.fill(0);
        state.file.seek(SeekFrom::Start(offset))?;
        io::copy(&mut (&state.file).take(out.len() as u64), &mut &mut *out)?;
        if state.file.metadata()?.modified()? != state.modified {
            return Err(io::Error::other("a writer repaired the database while it was being read. Try again").into());
        }
        for (start, bytes) in &state.writes {
            let (overlap_start, overlap_end) = (offset.max(*start), end.min(start + bytes.len() as u64));
            if overlap_start < overlap_end {
                out[(overlap_start - offset) as usize..(overlap_end - offset) as usize]
                    .copy_from_slice(&bytes[(overlap_start - start) as usize..(overlap_end - start) as usize]);
            }
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.0.lock().len = len;
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.0.lock().writes.push((offset, data.to_vec()));
        Ok(())
    }
}
