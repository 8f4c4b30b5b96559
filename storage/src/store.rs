//! An open database and its transactions: many concurrent readers, one writer at a time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{ArcMutexGuard, Mutex, RawMutex};
use surmise_common::{Error, ErrorKind, ExecutionContext, MemoryBudget, Result};

use crate::backend::{EngineKind, KvBackend};
use crate::commit::CommittedState;
use crate::{FORMAT_VERSION, Graph};

/// How long a writer waits for another in the same process.
const WRITER_LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const WRITER_LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// An open database.
pub struct Store {
    /// `None` for an in-memory database.
    disk: Option<DiskStorage>,
    read_only: bool,
    /// After a failed commit the backend may hold either state, so this holds the error until the database is reopened.
    committed: Mutex<Result<Arc<CommittedState>>>,
    writer_lock: Arc<Mutex<()>>,
}

struct DiskStorage {
    backend: Box<dyn KvBackend>,
    engine_kind: EngineKind,
    path: PathBuf,
}

impl Store {
    /// Creates an empty in-memory database, which is freed when the last reference is dropped.
    pub fn in_memory(read_only: bool) -> Arc<Self> {
        Self::new(None, read_only, CommittedState::default())
    }

    /// Opens the database at `path`. If none exists and `read_only` is false, creates one with `engine`.
    pub fn open(path: &Path, engine: Option<EngineKind>, read_only: bool) -> Result<Arc<Self>> {
        let open = || {
            let engine_kind = match (EngineKind::detect_backend(path)?, engine) {
                (Some(detected), Some(requested)) if detected != requested => {
                    return Err(Error::query(format!(
                        "it uses the engine {detected}, not {requested}. Omit the engine option"
                    )));
                }
                (Some(detected), _) => detected,
                (None, _) if read_only => {
                    return Err(Error::new(ErrorKind::Io, "there is no database, and read-only mode creates none"));
                }
                (None, requested) => {
                    let engine_kind = requested.unwrap_or_default();
                    engine_kind.create_database(path, false, |engine| {
                        CommittedState::copy_graph(&Graph::default(), engine, &ExecutionContext::default())
                    })?;
                    engine_kind
                }
            };
            let disk = DiskStorage {
                backend: engine_kind.open_backend(path, read_only)?,
                engine_kind,
                path: path.canonicalize()?,
            };
            let mut committed = CommittedState::read(disk.backend.create_snapshot()?)?;
            if read_only {
                committed.graph.tables.snapshot = None;
            }
            Ok(Self::new(Some(disk), read_only, committed))
        };
        open().map_err(|error| error.at(format_args!("cannot open {}", path.display())))
    }

    fn new(disk: Option<DiskStorage>, read_only: bool, committed: CommittedState) -> Arc<Self> {
        Arc::new(Self { disk, read_only, committed: Mutex::new(Ok(Arc::new(committed))), writer_lock: Arc::default() })
    }

    /// Returns the canonical path of the database's file or directory.
    pub fn path(&self) -> Option<&Path> {
        self.disk.as_ref().map(|disk| disk.path.as_path())
    }

    /// Returns the format version on disk. An older one is replaced by [`FORMAT_VERSION`] at the first commit.
    pub fn read_format_version(&self) -> Result<u32> {
        self.disk
            .as_ref()
            .map_or(Ok(FORMAT_VERSION), |disk| CommittedState::read_format_version(&*disk.backend.create_snapshot()?))
    }

    /// Bounds the cache of derived data by `budget`. Without this call the cache is unbounded.
    pub fn set_memory_budget(&self, budget: &Arc<MemoryBudget>) {
        if let Ok(committed) = &*self.committed.lock() {
            committed.graph.derived_cache.set_budget(budget);
        }
    }

    /// Starts a transaction on the latest committed state.
    pub fn begin_transaction(self: &Arc<Self>, context: ExecutionContext) -> Result<StoreTransaction> {
        let (graph, commit_number) = self.load_latest_snapshot()?;
        Ok(StoreTransaction {
            store: self.clone(),
            graph,
            commit_number,
            writer_guard: None,
            pinned: false,
            is_explicit: false,
            context,
        })
    }

    fn load_latest_snapshot(&self) -> Result<(Graph, u64)> {
        let mut state = self.committed.lock();
        let committed = state.as_mut().map_err(|error| error.clone())?;
        let Some(disk) = self.disk.as_ref().filter(|_| self.read_only) else {
            return Ok((committed.graph.clone(), committed.commit_number()));
        };
        // Another process may have committed. A snapshot kept between transactions would stop it from reusing space.
        let snapshot = disk.backend.create_snapshot()?;
        if !committed.is_latest_in(&*snapshot)? {
            let mut latest = CommittedState::read(snapshot.clone())?;
            (latest.graph.derived_cache, latest.graph.tables.snapshot) = (committed.graph.derived_cache.clone(), None);
            *committed = Arc::new(latest);
        }
        let mut graph = committed.graph.clone();
        graph.tables.snapshot = Some(snapshot);
        Ok((graph, committed.commit_number()))
    }

    fn lock_writer(&self, context: &ExecutionContext) -> Result<ArcMutexGuard<RawMutex, ()>> {
        if self.read_only {
            return Err(Error::query("the database is open read-only, and this statement would write to it"));
        }
        let started = Instant::now();
        while started.elapsed() < WRITER_LOCK_TIMEOUT {
            match self.writer_lock.try_lock_arc_for(WRITER_LOCK_POLL_INTERVAL) {
                Some(guard) => return Ok(guard),
                None => context.check_cancelled()?,
            }
        }
        Err(Error::new(
            ErrorKind::Busy,
            "another connection has held the writer lock for 60 seconds. Retry after it commits",
        ))
    }

    /// Commits `graph`, unless `context` is cancelled before the write begins. The caller must hold the writer lock.
    fn commit_graph(&self, graph: Graph, force_checkpoint: bool, context: &ExecutionContext) -> Result<()> {
        let current = self.committed.lock().clone()?;
        context.check_cancelled()?;
        if !force_checkpoint && !current.differs_from(&graph) {
            return Ok(());
        }
        let next = match &self.disk {
            None => Ok(current.create_successor(graph)),
            Some(disk) => {
                let (batch, mut next) = current.prepare_commit(graph, force_checkpoint, context)?;
                context.check_cancelled()?;
                disk.backend.commit(&batch).and_then(|()| disk.backend.create_snapshot()).map(|snapshot| {
                    next.graph.tables.snapshot = Some(snapshot);
                    next
                })
            }
        };
        let next =
            next.map(Arc::new).map_err(|error| error.at("a commit failed; fix the cause and reopen the database"));
        *self.committed.lock() = next.clone();
        next.map(drop)
    }

    /// Verifies every checksum, the indexes and both directions of every edge.
    pub fn check_integrity(&self, context: &ExecutionContext) -> Result<()> {
        match &self.disk {
            // Reload from the backend, since cached chunks would hide corruption on disk.
            Some(disk) => CommittedState::read(disk.backend.create_snapshot()?)?.graph.verify_integrity(context),
            None => self.load_latest_snapshot()?.0.verify_integrity(context),
        }
    }

    /// Reclaims unused space. Fails if a transaction is open.
    pub fn compact(&self, context: &ExecutionContext) -> Result<()> {
        let _writer = self.lock_writer(context)?;
        let Some(disk) = &self.disk else { return Ok(()) };
        self.commit_graph(self.load_latest_snapshot()?.0, true, context)?;
        let mut state = self.committed.lock();
        let graph = &mut Arc::make_mut(state.as_mut().map_err(|error| error.clone())?).graph;
        graph.tables.snapshot = None;
        let result = disk.backend.compact();
        graph.tables.snapshot = Some(disk.backend.create_snapshot()?);
        result
    }

    /// Writes `graph` as a standalone database at `path`, with this store's engine. An existing file is replaced only
    /// if it is a redb database that is not open for writing.
    pub fn write_backup(&self, graph: &Graph, path: &Path, context: &ExecutionContext) -> Result<()> {
        let engine_kind = self.disk.as_ref().map(|disk| disk.engine_kind).unwrap_or_default();
        if let Some(detected) = EngineKind::detect_backend(path)? {
            if (detected, engine_kind) != (EngineKind::Redb, EngineKind::Redb) {
                return Err(Error::new(ErrorKind::Io, "it exists. Remove it, or choose another path"));
            }
            // Fails if the file is not a database, or is open for writing.
            CommittedState::read(detected.open_backend(path, false)?.create_snapshot()?)?;
        }
        engine_kind.create_database(path, true, |engine| CommittedState::copy_graph(graph, engine, context))
    }
}

/// A transaction. It reads a snapshot, and acquires the writer lock on its first write. Dropping it rolls back.
pub struct StoreTransaction {
    store: Arc<Store>,
    graph: Graph,
    commit_number: u64,
    writer_guard: Option<ArcMutexGuard<RawMutex, ()>>,
    pinned: bool,
    /// Whether the transaction spans statements.
    is_explicit: bool,
    context: ExecutionContext,
}

/// Commits in the middle of a statement, which keeps the writer lock.
pub struct PartialCommitter<'a> {
    store: &'a Store,
    context: &'a ExecutionContext,
}

impl PartialCommitter<'_> {
    /// Commits `graph`, and replaces it with the committed state.
    pub fn commit(&self, graph: &mut Graph) -> Result<()> {
        graph.merge_pending_ids(self.context)?;
        self.store.commit_graph(graph.clone(), false, self.context)?;
        *graph = self.store.load_latest_snapshot()?.0;
        Ok(())
    }
}

impl StoreTransaction {
    /// Returns the snapshot, including this transaction's changes.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Returns the mutable graph. The first call acquires the writer lock and advances to the latest state, so a
    /// statement whose writes depend on its reads must call this before reading.
    pub fn graph_for_write(&mut self) -> Result<&mut Graph> {
        if self.writer_guard.is_none() {
            let writer = self.store.lock_writer(&self.context)?;
            let (graph, commit_number) = self.store.load_latest_snapshot()?;
            if self.pinned && commit_number != self.commit_number {
                let message = "the database changed since this transaction read it. Roll back and try again";
                return Err(Error::new(ErrorKind::Busy, message));
            }
            (self.graph, self.commit_number, self.writer_guard) = (graph, commit_number, Some(writer));
        }
        Ok(&mut self.graph)
    }

    /// Like [`Self::graph_for_write`], but also returns the means to commit the changes so far and continue, unless the
    /// transaction spans statements.
    pub fn graph_with_committer(&mut self) -> Result<(&mut Graph, Option<PartialCommitter<'_>>)> {
        self.graph_for_write()?;
        Ok((
            &mut self.graph,
            (!self.is_explicit).then_some(PartialCommitter { store: &self.store, context: &self.context }),
        ))
    }

    /// Runs one statement of a multi-statement transaction. If `run` fails, or writes and is
    /// cancelled, only its changes are rolled back.
    /// Afterwards the snapshot is pinned: a write fails if another transaction has committed since.
    pub fn run_statement<T>(
        &mut self,
        context: ExecutionContext,
        run: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        (self.context, self.is_explicit) = (context, true);
        if !self.pinned {
            (self.graph, self.commit_number) = self.store.load_latest_snapshot()?;
        }
        let (savepoint, commit_number, was_writer) =
            (self.graph.clone(), self.commit_number, self.writer_guard.is_some());
        let result = run(self).and_then(|output| match self.writer_guard {
            Some(_) => self
                .graph
                .merge_pending_ids(&self.context)
                .and_then(|()| self.context.check_cancelled())
                .map(|()| output),
            None => Ok(output),
        });
        self.pinned = true;
        if result.is_err() {
            (self.graph, self.commit_number) = (savepoint, commit_number);
            self.writer_guard = self.writer_guard.take().filter(|_| was_writer);
        }
        result
    }

    /// Makes the changes durable and visible to later transactions. If the transaction is a single statement, and that
    /// was cancelled or has timed out, it rolls back instead.
    pub fn commit(mut self) -> Result<()> {
        let Some(_writer) = self.writer_guard else { return Ok(()) };
        // The deadline of the last statement does not apply to the `COMMIT` that follows it.
        let context = if self.pinned { ExecutionContext::default() } else { self.context };
        self.graph.merge_pending_ids(&context)?;
        self.store.commit_graph(self.graph, false, &context)
    }
}
