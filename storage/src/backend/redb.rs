//! The default backend: one file, with one writing process and any number of readers.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::RwLock;
use redb::backends::FileBackend;
use redb::{
    Builder, CompactionError, CompactionMode, ConcurrencyMode, Database, DatabaseError, ReadOnlyDatabase,
    ReadOnlyTable, ReadableDatabase, TableDefinition,
};
use surmise_common::{Error, ErrorKind, Result};

use super::overlay::OverlayFile;
use super::recovery::RecoveringFile;
use super::{KvBackend, Snapshot, WriteBatch, catch_backend_panic, not_a_database_error};

const RECORDS_TABLE: TableDefinition<'_, u64, &[u8]> = TableDefinition::new("surmise");

/// Decoded chunks are cached elsewhere, so redb's cache only needs to hold its B-tree nodes.
const CACHE_BYTES: usize = 8 << 20;

pub(super) struct RedbBackend {
    handle: RwLock<DatabaseHandle>,
    path: PathBuf,
}

enum DatabaseHandle {
    Writer(Database),
    Reader(ReadOnlyDatabase),
    /// A file left by a crash, repaired in memory only. Valid while the file's modification time equals this one.
    Repaired(Database, SystemTime),
    Closed,
}

fn create_builder(mode: ConcurrencyMode) -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES).set_concurrency_mode(mode);
    builder
}

impl DatabaseHandle {
    fn open_reader(path: &Path) -> Result<Self, redb::Error> {
        match create_builder(ConcurrencyMode::SingleWriter).open_read_only(path) {
            Err(DatabaseError::RepairAborted) => {
                let modified = path.metadata()?.modified()?;
                let repaired = create_builder(ConcurrencyMode::ExclusiveWriter)
                    .create_with_backend(RecoveringFile::new(OverlayFile::new(path, modified)?))?;
                Ok(Self::Repaired(repaired, modified))
            }
            opened => Ok(Self::Reader(opened?)),
        }
    }

    fn open_snapshot(&self) -> Result<RedbSnapshot, redb::Error> {
        let transaction = match self {
            Self::Writer(database) | Self::Repaired(database, _) => database.begin_read(),
            Self::Reader(database) => database.begin_read(),
            Self::Closed => return Err(redb::Error::DatabaseClosed),
        };
        Ok(RedbSnapshot(transaction?.open_table(RECORDS_TABLE)?))
    }
}

impl RedbBackend {
    pub fn create(path: &Path) -> Result<Self> {
        Self::new(path, || Ok(DatabaseHandle::Writer(create_builder(ConcurrencyMode::SingleWriter).create(path)?)))
    }

    pub fn open(path: &Path, read_only: bool) -> Result<Self> {
        Self::new(path, || {
            // Opening for writing modifies the file, so first verify that it is a Surmise database.
            let reader = DatabaseHandle::open_reader(path)?;
            reader.open_snapshot()?;
            if read_only {
                return Ok(reader);
            }
            let needs_recovery = matches!(reader, DatabaseHandle::Repaired(..));
            drop(reader);
            let builder = create_builder(ConcurrencyMode::SingleWriter);
            Ok(DatabaseHandle::Writer(if needs_recovery {
                let file = FileBackend::new(File::options().read(true).write(true).open(path)?);
                builder.create_with_backend(RecoveringFile::new(file))?
            } else {
                builder.open(path)?
            }))
        })
    }

    fn new(path: &Path, open: impl FnOnce() -> Result<DatabaseHandle, redb::Error>) -> Result<Self> {
        Ok(Self { handle: RwLock::new(call_redb(open)?), path: std::path::absolute(path)? })
    }
}

impl Drop for RedbBackend {
    /// Closing traverses redb's internal tables, which may be corrupt too.
    fn drop(&mut self) {
        let _ = catch_backend_panic(|| drop(std::mem::replace(self.handle.get_mut(), DatabaseHandle::Closed)));
    }
}

impl KvBackend for RedbBackend {
    fn create_snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        call_redb(|| {
            let is_stale = match &*self.handle.read() {
                DatabaseHandle::Repaired(_, modified) => self.path.metadata()?.modified()? != *modified,
                _ => false,
            };
            if is_stale {
                *self.handle.write() = DatabaseHandle::open_reader(&self.path)?;
            }
            Ok(Arc::new(self.handle.read().open_snapshot()?) as Arc<dyn Snapshot>)
        })
    }

    fn commit(&self, batch: &WriteBatch) -> Result<()> {
        let DatabaseHandle::Writer(database) = &*self.handle.read() else { return Err(read_only_error()) };
        call_redb(|| {
            let transaction = database.begin_write()?;
            let mut table = transaction.open_table(RECORDS_TABLE)?;
            for key in &batch.deletes {
                table.remove(key)?;
            }
            for (key, value) in &batch.puts {
                table.insert(key, &value[..])?;
            }
            drop(table);
            Ok(transaction.commit()?)
        })
    }

    fn compact(&self) -> Result<()> {
        let DatabaseHandle::Writer(database) = &mut *self.handle.write() else { return Err(read_only_error()) };
        call_redb(|| match database.compact(CompactionMode::Balanced) {
            Err(CompactionError::TransactionInProgress) => Ok(false),
            result => Ok(result.map(|_| true)?),
        })?
        .then_some(())
        .ok_or_else(|| Error::new(ErrorKind::Busy, "a read transaction is open on the database. Retry after it ends"))
    }
}

struct RedbSnapshot(ReadOnlyTable<u64, &'static [u8]>);

impl Snapshot for RedbSnapshot {
    fn get(&self, key: u64) -> Result<Option<Vec<u8>>> {
        call_redb(|| Ok(self.0.get_owned(key)?.map(|value| value.value().to_vec())))
    }
}

fn read_only_error() -> Error {
    Error::query("the database is open read-only")
}

/// Runs `operation`, and converts a redb error or panic to an [`Error`].
fn call_redb<T>(operation: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
    use std::io::ErrorKind::{InvalidData, UnexpectedEof};
    catch_backend_panic(operation)?.map_err(|error| match error {
        redb::Error::DatabaseAlreadyOpen => Error::new(ErrorKind::Busy, "it is already open for writing"),
        redb::Error::TableDoesNotExist(_) => not_a_database_error(),
        redb::Error::Io(error) if error.kind() == InvalidData => not_a_database_error(),
        redb::Error::Io(error) if error.kind() == UnexpectedEof => Error::damaged("the file is truncated"),
        redb::Error::Io(error) => error.into(),
        redb::Error::PreviousIo | redb::Error::Backend(_) => Error::new(ErrorKind::Io, error.to_string()),
        other => Error::damaged(other),
    })
}
