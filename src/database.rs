//! [`Database`]: the handle that all interfaces use.

use std::path::Path;
use std::sync::Arc;

use surmise_common::MemoryBudget;
use surmise_query::{PreparedStatement, QueryEngine};
use surmise_storage::Store;

use crate::{Connection, EngineKind, Result, Rows, Transaction, Value};

/// Options for opening a database.
///
/// ```
/// let db = surmise::Options::default().memory(256 << 20).file_access(false).in_memory();
/// assert!(db.query("IMPORT NODES FROM 'nodes.tsv'").is_err());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) read_only: bool,
    pub(crate) engine: Option<EngineKind>,
    pub(crate) memory: Option<usize>,
    pub(crate) file_access: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { read_only: false, engine: None, memory: None, file_access: true }
    }
}

impl Options {
    /// Rejects every statement that would modify the database. Other processes may write to it concurrently.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Sets the storage engine of a new database. Opening an existing database that has another engine is an error.
    pub fn engine(self, engine: EngineKind) -> Self {
        Self { engine: Some(engine), ..self }
    }

    /// Sets the memory budget, in bytes, shared by all running statements and the cache of decoded models and
    /// indexes. The default is half of the machine's or container's memory.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Sets whether statements may access files or download, as `IMPORT` and `EXPORT` do. The default is `true`.
    /// [`Connection::set_file_access`] overrides it for one connection.
    pub fn file_access(self, file_access: bool) -> Self {
        Self { file_access, ..self }
    }

    /// Opens the database at `path`, and creates it if it is missing, unless `read_only` is set. As in other embedded
    /// databases, the path `:memory:` opens an [in-memory](Self::in_memory) database.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Database> {
        if path.as_ref().as_os_str() == ":memory:" {
            return Ok(self.in_memory());
        }
        Ok(self.create_database(Store::open(path.as_ref(), self.engine, self.read_only)?))
    }

    /// Creates an empty in-memory database, which is discarded on drop.
    pub fn in_memory(&self) -> Database {
        self.create_database(Store::in_memory(self.read_only))
    }

    fn create_database(&self, store: Arc<Store>) -> Database {
        let budget = MemoryBudget::new(self.memory.unwrap_or_else(crate::memory::get_default_budget));
        store.set_memory_budget(&budget);
        Database(Arc::new(DatabaseState {
            store,
            engine: crate::extensions::create_engine(),
            budget,
            file_access: self.file_access,
        }))
    }
}

/// An open database. Clones refer to the same database, and may be used from any number of threads.
///
/// Each statement runs in its own transaction and is durable when it returns. Readers see a snapshot and never block;
/// writers are serialized. The file is closed when the last clone, [`Connection`] and [`Statement`] are dropped.
#[derive(Clone)]
pub struct Database(pub(crate) Arc<DatabaseState>);

pub(crate) struct DatabaseState {
    pub store: Arc<Store>,
    pub engine: QueryEngine,
    pub budget: Arc<MemoryBudget>,
    pub file_access: bool,
}

impl Database {
    /// Opens or creates the database at `path`, with the default [`Options`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::default().open(path)
    }

    /// Creates an empty in-memory database, which is discarded on drop.
    pub fn in_memory() -> Self {
        Options::default().in_memory()
    }

    /// Runs one or more statements, and returns the rows of the last.
    pub fn query(&self, text: &str) -> Result<Rows> {
        self.connect().run_and_close(|connection| connection.query(text))
    }

    /// Like [`Self::query`], but binds each `$name` to its value in `parameters`.
    ///
    /// ```
    /// let rows = surmise::Database::in_memory().query_with("RETURN $a + $b", [("a", 1), ("b", 2)])?;
    /// assert_eq!(rows[0][0], 3.into());
    /// # Ok::<(), surmise::Error>(())
    /// ```
    pub fn query_with<K: Into<String>, V: Into<Value>>(
        &self,
        text: &str,
        parameters: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Rows> {
        self.connect().run_and_close(|connection| connection.query_with(text, parameters))
    }

    /// Parses and validates one statement for repeated execution.
    pub fn prepare(&self, text: &str) -> Result<Statement> {
        Ok(Statement { database: self.clone(), prepared: self.0.engine.prepare(text)? })
    }

    /// Opens a new connection, which supports `BEGIN`, streaming, cancellation, a timeout, and notices.
    pub fn connect(&self) -> Connection {
        Connection::new(self.clone())
    }

    /// Starts a transaction, which rolls back unless it is committed.
    ///
    /// ```
    /// let db = surmise::Database::in_memory();
    /// let mut transaction = db.transaction()?;
    /// transaction.query("CREATE (:Gene)")?;
    /// assert!(db.query("MATCH (g:Gene) RETURN g")?.is_empty());
    /// transaction.commit()?;
    /// assert_eq!(db.query("MATCH (g:Gene) RETURN g")?.len(), 1);
    /// # Ok::<(), surmise::Error>(())
    /// ```
    pub fn transaction(&self) -> Result<Transaction> {
        Transaction::begin(self.connect())
    }
}

/// A prepared statement. It remains valid across any change to the data.
#[derive(Clone)]
pub struct Statement {
    database: Database,
    pub(crate) prepared: PreparedStatement,
}

impl Statement {
    /// Executes the statement in its own transaction. Use [`Connection::execute`] inside an open transaction.
    pub fn query<K: Into<String>, V: Into<Value>>(&self, parameters: impl IntoIterator<Item = (K, V)>) -> Result<Rows> {
        self.database.connect().run_and_close(|connection| connection.execute(self, parameters))
    }
}
