//! The key-value backends of a database, behind the [`KvBackend`] trait.

mod lock_owner;
mod overlay;
mod recovery;
mod redb;
#[cfg(feature = "sled")]
mod sled;

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use surmise_common::{Error, ErrorKind, Result, catch_panic};

use crate::write_atomically;

/// How long opening waits for another process to release its lock.
const OPEN_TIMEOUT: Duration = Duration::from_secs(2);
const OPEN_RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// Stores the number of acknowledged commits beside sled's files, to detect sled's silent rollback of a corrupt log.
const SLED_COMMIT_COUNT_FILE: &str = "surmise-commits";

/// The writes of a commit. The last put is the superblock: only it references the new records and releases the deleted
/// ones. So a backend without atomic batches may write in this order: records, superblock, deletes.
#[derive(Default)]
pub(crate) struct WriteBatch {
    pub puts: Vec<(u64, Vec<u8>)>,
    pub deletes: Vec<u64>,
}

/// A point-in-time view of the keys and values, unaffected by later commits.
pub(crate) trait Snapshot: Send + Sync {
    fn get(&self, key: u64) -> Result<Option<Vec<u8>>>;
}

pub(crate) trait KvBackend: Send + Sync {
    fn create_snapshot(&self) -> Result<Arc<dyn Snapshot>>;
    /// Returns once `batch` is durable against power loss. Calls are never concurrent.
    fn commit(&self, batch: &WriteBatch) -> Result<()>;
    fn compact(&self) -> Result<()>;
}

/// The key-value engine of a database. It is chosen at creation and detected on later opens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineKind {
    /// One file, which other processes can read concurrently with a writer.
    #[default]
    Redb,
    /// A directory, which one process can open at a time. It needs the cargo feature `sled`.
    Sled,
}

impl EngineKind {
    /// Returns the engine of the database at `path`, or `None` if `path` does not exist or is an empty file.
    pub(crate) fn detect_backend(path: &Path) -> Result<Option<Self>> {
        match path.metadata() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
            Ok(metadata) if metadata.is_file() => Ok((metadata.len() > 0).then_some(Self::Redb)),
            Ok(_) if path.join(SLED_COMMIT_COUNT_FILE).is_file() => Ok(Some(Self::Sled)),
            Ok(_) => Err(not_a_database_error()),
        }
    }

    /// Creates a database atomically: it appears at `path` only after `populate` has succeeded.
    pub(crate) fn create_database(
        self,
        path: &Path,
        replace: bool,
        populate: impl FnOnce(&dyn KvBackend) -> Result<()>,
    ) -> Result<()> {
        write_atomically(path, replace, |temp_path| match self {
            Self::Redb => populate(&redb::RedbBackend::create(temp_path)?),
            #[cfg(feature = "sled")]
            Self::Sled => populate(&sled::SledBackend::create(temp_path)?),
            #[cfg(not(feature = "sled"))]
            Self::Sled => Err(sled_disabled_error()),
        })
    }

    pub(crate) fn open_backend(self, path: &Path, read_only: bool) -> Result<Box<dyn KvBackend>> {
        let started = Instant::now();
        loop {
            let opened = match self {
                Self::Redb => {
                    redb::RedbBackend::open(path, read_only).map(|backend| Box::new(backend) as Box<dyn KvBackend>)
                }
                #[cfg(not(feature = "sled"))]
                Self::Sled => Err(sled_disabled_error()),
                #[cfg(feature = "sled")]
                Self::Sled => sled::SledBackend::open(path).map(|backend| Box::new(backend) as Box<dyn KvBackend>),
            };
            match opened {
                Err(error) if error.kind() == ErrorKind::Busy && started.elapsed() < OPEN_TIMEOUT => {
                    std::thread::sleep(OPEN_RETRY_INTERVAL);
                }
                Err(error) if error.kind() == ErrorKind::Busy => return Err(self.describe_lock_conflict(path, &error)),
                opened => return opened,
            }
        }
    }

    /// Extends `error` with the process that holds the lock on `path`, and a hint.
    fn describe_lock_conflict(self, path: &Path, error: &Error) -> Error {
        let hint_suffix = if self == Self::Redb { ", or open it read-only" } else { ": sled allows only one process" };
        let message = match lock_owner::find_lock_owner(path) {
            Some(owner) if owner.pid == std::process::id() => format!(
                "{error} in this process. Use the database or connection that has it open, which threads can share, \
             or close that first"
            ),
            Some(owner) => format!("{error} in process {} ({}). Close it there{hint_suffix}", owner.pid, owner.name),
            None => format!("{error}, in this process or another. Close it there{hint_suffix}"),
        };
        Error::new(ErrorKind::Busy, message)
    }
}

fn catch_backend_panic<T>(operation: impl FnOnce() -> T) -> Result<T> {
    catch_panic(operation).ok_or_else(|| Error::damaged("a page is malformed"))
}

#[cfg(not(feature = "sled"))]
fn sled_disabled_error() -> Error {
    Error::query("it needs the engine sled, which this build of Surmise lacks. Build with the cargo feature `sled`")
}

fn not_a_database_error() -> Error {
    Error::new(ErrorKind::Damaged, "it is not a Surmise database, or its header is damaged. It was not modified")
}

impl fmt::Display for EngineKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Redb => "redb",
            Self::Sled => "sled",
        })
    }
}

impl FromStr for EngineKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let parsed = [Self::Redb, Self::Sled].into_iter().find(|kind| kind.to_string() == name);
        parsed.ok_or_else(|| Error::query(format!("unknown engine `{name}`. The engines are redb and sled")))
    }
}
