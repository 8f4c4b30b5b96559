//! The file format: the record types that are stored, and the migrations from older versions. See docs/format.md.
//!
//! The types in [`manifest`], [`chunks`] and [`indexes`] define the current version. Working types are converted to and from them,
//! so that a change to a working type cannot change the file.

pub(crate) mod chunks;
pub(crate) mod indexes;
pub(crate) mod manifest;
mod v1;

use rkyv::util::AlignedVec;
use surmise_common::{Error, ErrorKind, Result};

use crate::Graph;
use crate::tables::ChunkKind;

/// Converts a database from one format version to the next.
pub(crate) struct Migration {
    /// Converts a manifest or a log entry. It runs when the database is opened.
    pub upgrade_version_edit: fn(AlignedVec) -> Result<AlignedVec>,
    /// Converts a chunk. It runs when the chunk is loaded: each chunk keeps its version until it is next modified.
    pub upgrade_chunk: fn(ChunkKind, AlignedVec) -> Result<AlignedVec>,
    /// Derives the data that the older version lacks. It runs when the database is opened, after the conversions.
    pub upgrade_graph: fn(&mut Graph) -> Result<()>,
}

/// The migration at index `n` converts version `n + 1` to version `n + 2`.
const MIGRATIONS: &[Migration] = &[v1::MIGRATION];

/// The version of the file format that this build writes.
pub const FORMAT_VERSION: u32 = MIGRATIONS.len() as u32 + 1;

/// Returns the migrations from `version` to [`FORMAT_VERSION`], in order. Fails if `version` is unknown.
pub(crate) fn get_migrations_from(version: u32) -> Result<&'static [Migration]> {
    version.checked_sub(1).and_then(|first| MIGRATIONS.get(first as usize..)).ok_or_else(|| {
        let message = format!(
            "it has format version {version}, and this Surmise reads versions 1 to {FORMAT_VERSION}. Upgrade Surmise"
        );
        Error::new(ErrorKind::Damaged, message)
    })
}
