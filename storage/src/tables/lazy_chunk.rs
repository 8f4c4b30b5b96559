//! A lazily loaded chunk, in one of three states: stored, compressed or loaded.

use std::sync::{Arc, OnceLock};

use surmise_common::{Error, Result};

use super::chunk::{AnyChunk, Chunk, ChunkKind};
use crate::backend::Snapshot;
use crate::format::{FORMAT_VERSION, get_migrations_from};
use crate::records::{RecordRef, compress, decompress};

/// The location of a chunk in the backend.
#[derive(Clone, Copy)]
pub(crate) struct StoredChunk {
    pub record: RecordRef,
    pub format_version: u32,
}

/// An encoded and compressed chunk, as a record stores it. Any thread can build one.
#[derive(Clone)]
pub(crate) struct CompressedChunk {
    pub bytes: Arc<Vec<u8>>,
    pub format_version: u32,
}

impl CompressedChunk {
    pub fn new(encoded: &[u8]) -> Self {
        Self { bytes: Arc::new(compress(encoded)), format_version: FORMAT_VERSION }
    }
}

/// The bytes that a chunk can be loaded from.
#[derive(Clone, Default)]
pub(crate) enum ChunkSource {
    /// No bytes: the chunk is empty, or was modified in memory.
    #[default]
    Absent,
    Stored(StoredChunk),
    Compressed(CompressedChunk),
}

/// The content is `loaded` if that is set, and otherwise `source` with `logged_edits` applied.
#[derive(Clone, Default)]
pub(crate) struct LazyChunk {
    source: ChunkSource,
    logged_edits: Vec<Vec<u8>>,
    loaded: OnceLock<AnyChunk>,
}

impl LazyChunk {
    pub fn new(source: ChunkSource) -> Self {
        Self { source, ..Self::default() }
    }

    /// Queues `edit` from the log, to be applied when the chunk is loaded.
    pub fn defer_edit(&mut self, edit: Vec<u8>) {
        self.logged_edits.push(edit);
    }

    /// Returns the record that stores exactly this content, if there is one.
    pub fn as_stored(&self) -> Option<StoredChunk> {
        match self.source {
            ChunkSource::Stored(stored) if self.logged_edits.is_empty() => Some(stored),
            _ => None,
        }
    }

    /// Returns a copy with the same content, whose source is `stored`.
    pub fn with_stored_source(&self, stored: StoredChunk) -> Self {
        Self { source: ChunkSource::Stored(stored), logged_edits: Vec::new(), loaded: self.loaded.clone() }
    }

    #[inline]
    pub fn get<T: Chunk>(&self, snapshot: Option<&dyn Snapshot>) -> Result<&T> {
        Ok(T::from_any(match self.loaded.get() {
            Some(chunk) => chunk,
            None => self.load(T::KIND, snapshot)?,
        }))
    }

    #[cold]
    fn load(&self, kind: ChunkKind, snapshot: Option<&dyn Snapshot>) -> Result<&AnyChunk> {
        let chunk = self.decode(kind, snapshot)?;
        Ok(self.loaded.get_or_init(|| chunk))
    }

    pub fn get_uncached<T: Chunk>(&self, snapshot: Option<&dyn Snapshot>) -> Result<Arc<T>> {
        Ok(T::from_any(&self.load_uncached(T::KIND, snapshot)?).clone())
    }

    fn load_uncached(&self, kind: ChunkKind, snapshot: Option<&dyn Snapshot>) -> Result<AnyChunk> {
        self.loaded.get().cloned().map_or_else(|| self.decode(kind, snapshot), Ok)
    }

    /// Builds the chunk from its bytes, ignoring any loaded copy.
    pub fn decode(&self, kind: ChunkKind, snapshot: Option<&dyn Snapshot>) -> Result<AnyChunk> {
        let upgrade = |source: CompressedChunk| {
            get_migrations_from(source.format_version)?
                .iter()
                .try_fold(decompress(&source.bytes)?, |bytes, migration| (migration.upgrade_chunk)(kind, bytes))
        };
        AnyChunk::decode(kind, self.read_source(snapshot)?.map(upgrade).transpose()?, &self.logged_edits)
    }

    fn read_source(&self, snapshot: Option<&dyn Snapshot>) -> Result<Option<CompressedChunk>> {
        Ok(match (&self.source, snapshot) {
            (ChunkSource::Absent, _) => None,
            (ChunkSource::Compressed(compressed), _) => Some(compressed.clone()),
            (&ChunkSource::Stored(StoredChunk { record, format_version }), Some(snapshot)) => {
                Some(CompressedChunk { bytes: Arc::new(record.read(snapshot)?), format_version })
            }
            (ChunkSource::Stored(_), None) => return Err(Error::damaged("it could not be read after a failed write")),
        })
    }

    pub fn to_compressed(&self, kind: ChunkKind, snapshot: Option<&dyn Snapshot>) -> Result<CompressedChunk> {
        if self.logged_edits.is_empty()
            && let Some(compressed) = self.read_source(snapshot)?
        {
            return Ok(compressed);
        }
        Ok(CompressedChunk::new(&self.load_uncached(kind, snapshot)?.encode()?))
    }

    /// Applies `remove` to a copy. Returns the copy and the removed items, or `None` if nothing was removed. If this
    /// chunk is not loaded, the copy is compressed, so a pass over many chunks uses little memory.
    pub fn copy_with_removal<T: Chunk, R>(
        &self,
        snapshot: Option<&dyn Snapshot>,
        remove: impl FnOnce(&mut T) -> Vec<R>,
    ) -> Result<Option<(Self, Vec<R>)>> {
        let mut chunk = Arc::unwrap_or_clone(self.get_uncached::<T>(snapshot)?);
        let removed = remove(&mut chunk);
        let copy = match self.loaded.get() {
            _ if removed.is_empty() => return Ok(None),
            Some(_) => Self { loaded: OnceLock::from(T::into_any(Arc::new(chunk))), ..Self::default() },
            None => Self::new(ChunkSource::Compressed(CompressedChunk::new(&chunk.encode()?))),
        };
        Ok(Some((copy, removed)))
    }

    /// Returns the mutable content. The chunk must be loaded or new.
    pub fn content_mut<T: Chunk>(&mut self) -> &mut T {
        (self.source, self.logged_edits) = (ChunkSource::Absent, Vec::new());
        self.loaded.get_or_init(|| T::into_any(Arc::default()));
        Arc::make_mut(T::from_any_mut(self.loaded.get_mut().expect("`loaded` was initialized above")))
    }
}
