//! The sled backend. It adds what sled 0.34 lacks: snapshots, fsync, atomic commits and detection of lost commits.
//!
//! If a sled batch fails midway, recovery keeps the part already written. So a commit is written in steps, any prefix
//! of which is consistent: the new records, then the superblock that references them, then the deletes.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use surmise_common::{Error, ErrorKind, Result};

use super::{KvBackend, SLED_COMMIT_COUNT_FILE, Snapshot, WriteBatch, catch_backend_panic};
use crate::atomic_write::sync_directory;

/// Commits alternate between the two slots of the commit count file, so a torn write leaves the other slot intact.
const SLOT_BYTES: usize = 16;
const COMMIT_COUNT_KEY: &[u8] = b"commits";

/// Values are split into parts of this size; the last is shorter. sled stores a page over 128 KiB in a separate file,
/// which it does not sync, and whose loss in a power failure it does not detect. A page holds at most about 20 values.
const PART_BYTES: usize = 4000;
/// sled writes a batch in arbitrary order, which is slow once its pages exceed the cache, so steps are kept small.
const MAX_RECORDS_PER_STEP: usize = 64;
const CACHE_BYTES: u64 = 32 << 20;
/// How often the watchdog checks a flush in progress for a background write error.
const WATCHDOG_POLL_INTERVAL: Duration = Duration::from_millis(100);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct SledBackend {
    handle: Arc<SledHandle>,
    /// sled's log, opened again to sync it.
    log: File,
    writer_state: Mutex<WriterState>,
}

/// sled panics on some corruption, and after a failed write it may hang in a flush or on close, so a watchdog thread
/// monitors it. The fields drop in declaration order, so the watchdog drops the last reference and closes sled.
struct SledHandle {
    db: Arc<sled::Db>,
    /// Signalled at the start and at the end of each flush.
    watchdog: Sender<()>,
    _shutdown_waiter: ShutdownWaiter,
}

impl SledHandle {
    fn new(db: sled::Db) -> Result<Self> {
        let (db, (watchdog, flush_events), (exit_sender, exit_receiver)) =
            (Arc::new(db), mpsc::channel(), mpsc::channel());
        let watchdog_db = db.clone();
        std::thread::Builder::new().spawn(move || {
            let _exit_sender = exit_sender;
            while flush_events.recv().is_ok() {
                // A write that fails on a sled thread may not wake the flush waiting for it. A second flush does.
                while flush_events.recv_timeout(WATCHDOG_POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let _ = catch_backend_panic(|| {
                        watchdog_db.context.global_error().or_else(|_| watchdog_db.flush().map(drop))
                    });
                }
            }
            catch_backend_panic(|| drop(watchdog_db))
        })?;
        Ok(Self { db, watchdog, _shutdown_waiter: ShutdownWaiter(Mutex::new(exit_receiver)) })
    }

    fn call_sled<T>(&self, operation: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        catch_backend_panic(|| operation(&self.db))?.map_err(convert_sled_error)
    }

    fn get(&self, key: u64) -> Result<Option<Vec<u8>>> {
        let Some(mut part) = self.call_sled(|db| db.get(encode_part_key(key, 0)))? else { return Ok(None) };
        let mut value = part.to_vec();
        while part.len() == PART_BYTES {
            // A missing part fails the value's checksum.
            part = self.call_sled(|db| db.get(encode_part_key(key, value.len() / PART_BYTES)))?.unwrap_or_default();
            value.extend_from_slice(&part);
        }
        Ok(Some(value))
    }

    /// Must not be called concurrently.
    fn flush(&self) -> Result<()> {
        let _ = self.watchdog.send(());
        let result = self.call_sled(|db| db.flush().map(drop));
        let _ = self.watchdog.send(());
        result
    }
}

/// On drop, waits up to `SHUTDOWN_TIMEOUT` for the watchdog to exit. Every commit is synced, so a hung sled is leaked.
struct ShutdownWaiter(Mutex<Receiver<()>>);

impl Drop for ShutdownWaiter {
    fn drop(&mut self) {
        let _ = self.0.get_mut().recv_timeout(SHUTDOWN_TIMEOUT);
    }
}

struct WriterState {
    commit_count: u64,
    commit_count_file: File,
    snapshots: Vec<Weak<SledSnapshot>>,
}

impl SledBackend {
    pub fn create(path: &Path) -> Result<Self> {
        std::fs::create_dir(path)?;
        std::fs::write(path.join(SLED_COMMIT_COUNT_FILE), encode_commit_count(0).repeat(2))?;
        let backend = Self::open(path)?;
        File::open(path.join("conf"))?.sync_all()?;
        sync_directory(path)?;
        Ok(backend)
    }

    pub fn open(path: &Path) -> Result<Self> {
        // sled's thread pool is global, and would wait forever for threads that a fork did not copy.
        static POOL_OWNER_ID: std::sync::LazyLock<u32> = std::sync::LazyLock::new(std::process::id);
        if *POOL_OWNER_ID != std::process::id() {
            return Err(Error::query(
                "sled cannot run in a process forked from one that used it. Spawn the process instead",
            ));
        }
        let path = std::path::absolute(path)?;
        let mut commit_count_file =
            OpenOptions::new().read(true).write(true).open(path.join(SLED_COMMIT_COUNT_FILE))?;
        commit_count_file.try_lock().map_err(|lock_error| match lock_error {
            TryLockError::WouldBlock => already_open_error(),
            TryLockError::Error(error) => error.into(),
        })?;
        remove_unfinished_snapshots(&path)?;
        let config = sled::Config::new().path(&path).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let handle = Arc::new(SledHandle::new(catch_backend_panic(|| config.open())?.map_err(convert_sled_error)?)?);
        let mut bytes = Vec::new();
        commit_count_file.read_to_end(&mut bytes)?;
        let acknowledged = decode_commit_count(&bytes)?;
        let commit_count =
            handle.call_sled(|db| db.get(COMMIT_COUNT_KEY))?.map_or(Ok(0), |bytes| decode_commit_count(&bytes))?;
        if commit_count < acknowledged {
            return Err(Error::damaged(format!("sled has kept only {commit_count} of {acknowledged} commits")));
        }
        let log = OpenOptions::new().write(true).open(path.join("db"))?;
        Ok(Self {
            handle,
            log,
            writer_state: Mutex::new(WriterState { commit_count, commit_count_file, snapshots: Vec::new() }),
        })
    }

    fn sync(&self) -> Result<()> {
        self.handle.flush()?;
        Ok(self.log.sync_data()?)
    }

    fn write_step(&self, writes: sled::Batch) -> Result<()> {
        self.handle.call_sled(|db| db.apply_batch(writes))?;
        self.sync()
    }
}

impl KvBackend for SledBackend {
    fn create_snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        let records = Arc::new(SledSnapshot { handle: self.handle.clone(), overwritten: RwLock::default() });
        let snapshots = &mut self.writer_state.lock().snapshots;
        snapshots.retain(|snapshot| snapshot.strong_count() > 0);
        snapshots.push(Arc::downgrade(&records));
        Ok(records)
    }

    fn commit(&self, batch: &WriteBatch) -> Result<()> {
        let writer_state = &mut *self.writer_state.lock();
        let snapshots: Vec<_> = writer_state.snapshots.iter().filter_map(Weak::upgrade).collect();
        let preserve_old_value = |key| -> Result<usize> {
            let old = self.handle.get(key)?.map(Arc::new);
            for snapshot in &snapshots {
                snapshot.overwritten.write().entry(key).or_insert_with(|| old.clone());
            }
            Ok(old.map_or(0, |value| count_parts(&value)))
        };
        let mut deletes = sled::Batch::default();
        for &key in &batch.deletes {
            (0..preserve_old_value(key)?).for_each(|part| deletes.remove(&encode_part_key(key, part)));
        }
        batch.puts.iter().try_for_each(|put| preserve_old_value(put.0).map(drop))?;
        // sled also writes during opens and reads. Its recovery assumes that data flushed before a batch is durable.
        self.sync()?;

        let (records, superblock) = batch.puts.split_at(batch.puts.len().saturating_sub(1));
        records.chunks(MAX_RECORDS_PER_STEP).try_for_each(|records| self.write_step(build_insert_batch(records)))?;
        writer_state.commit_count += 1;
        let mut superblock = build_insert_batch(superblock);
        superblock.insert(COMMIT_COUNT_KEY, encode_commit_count(writer_state.commit_count));
        self.write_step(superblock)?;
        writer_state.commit_count_file.seek(SeekFrom::Start(writer_state.commit_count % 2 * SLOT_BYTES as u64))?;
        writer_state.commit_count_file.write_all(&encode_commit_count(writer_state.commit_count))?;
        writer_state.commit_count_file.sync_data()?;
        if batch.deletes.is_empty() { Ok(()) } else { self.write_step(deletes) }
    }

    /// A no-op: sled reuses space automatically and has no compaction API.
    fn compact(&self) -> Result<()> {
        Ok(())
    }
}

/// The live tree, overlaid with the old values of the keys that were overwritten since the snapshot was taken.
struct SledSnapshot {
    handle: Arc<SledHandle>,
    overwritten: RwLock<FxHashMap<u64, Option<Arc<Vec<u8>>>>>,
}

impl Snapshot for SledSnapshot {
    fn get(&self, key: u64) -> Result<Option<Vec<u8>>> {
        // Read the live value first, since a commit saves the old value before it writes the new one.
        let live = self.handle.get(key)?;
        Ok(self.overwritten.read().get(&key).map_or(live, |old| old.as_deref().cloned()))
    }
}

fn encode_part_key(key: u64, part: usize) -> [u8; 12] {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&key.to_be_bytes());
    bytes[8..].copy_from_slice(&(part as u32).to_be_bytes());
    bytes
}

fn count_parts(value: &[u8]) -> usize {
    value.len() / PART_BYTES + 1
}

fn build_insert_batch(puts: &[(u64, Vec<u8>)]) -> sled::Batch {
    let mut writes = sled::Batch::default();
    for (key, value) in puts {
        for part in 0..count_parts(value) {
            writes.insert(
                &encode_part_key(*key, part),
                &value[part * PART_BYTES..value.len().min((part + 1) * PART_BYTES)],
            );
        }
    }
    writes
}

/// sled writes a snapshot file on open. After an interruption it would read the partial file and always fail to open.
fn remove_unfinished_snapshots(path: &Path) -> Result<()> {
    for file in path.read_dir()? {
        let file = file?.path();
        if file.extension().is_some_and(|extension| extension == "generating") {
            std::fs::remove_file(file)?;
        }
    }
    Ok(())
}

fn already_open_error() -> Error {
    Error::new(ErrorKind::Busy, "it is already open")
}

/// Encodes `count` followed by its complement, so that corruption of either is detected.
fn encode_commit_count(count: u64) -> Vec<u8> {
    [count.to_le_bytes(), (!count).to_le_bytes()].concat()
}

/// Returns the highest count among the intact slots of `bytes`.
fn decode_commit_count(bytes: &[u8]) -> Result<u64> {
    let decode_slot = |slot: &[u8]| {
        Some(u64::from_le_bytes(*slot.first_chunk()?)).filter(|&count| encode_commit_count(count) == slot)
    };
    bytes
        .chunks(SLOT_BYTES)
        .filter_map(decode_slot)
        .max()
        .ok_or_else(|| Error::damaged("its commit count is unreadable"))
}

fn convert_sled_error(error: sled::Error) -> Error {
    match error {
        // sled's threads may hold its lock briefly after we release ours, and only the message identifies that error.
        sled::Error::Io(error) if error.to_string().contains("could not acquire lock") => already_open_error(),
        sled::Error::Io(error) => error.into(),
        sled::Error::Corruption { .. } => Error::damaged("one of sled's files fails its checksum"),
        other => Error::damaged(other),
    }
}
