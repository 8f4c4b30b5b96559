//! [`Connection`]: executes statements sequentially and manages their transactions.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use surmise_common::{ExecutionContext, reject_options};
use surmise_ext_extract::ARTICLES;
use surmise_ext_search::index_articles;
use surmise_query::{HostCommand, HostRequest, PreparedStatement, split_script};
use surmise_storage::StoreTransaction;

use crate::commands::CommandExecutor;
use crate::frames::{TableParameter, TableParameters};
use crate::notices::NoticeCollector;
use crate::rows::RowCollector;
use crate::{
    CancelFlag, Counters, Database, Embeddings, Error, Frame, Observer, Parameters, Result, RowSink, Rows,
    RuleFunction, Statement, Value,
};

/// A connection to a database. Outside `BEGIN` and `COMMIT`, each statement runs in its own transaction.
///
/// A failed statement has no effect and leaves an open transaction open. Dropping the connection rolls it back.
pub struct Connection {
    database: Database,
    transaction: Option<StoreTransaction>,
    cancel: CancelFlag,
    timeout: Option<Duration>,
    observer: Option<Arc<dyn Observer>>,
    file_access: bool,
    packing: bool,
    /// The table parameters of the current call.
    frames: Arc<TableParameters>,
}

impl Connection {
    pub(crate) fn new(database: Database) -> Self {
        let file_access = database.0.file_access;
        let (transaction, cancel, timeout, observer, packing, frames) = Default::default();
        Self { database, transaction, cancel, timeout, observer, file_access, packing, frames }
    }

    /// Runs one or more statements, and returns the rows of the last with the notices of all.
    pub fn query(&mut self, text: &str) -> Result<Rows> {
        self.query_with(text, Parameters::new())
    }

    /// Like [`Self::query`], but binds each `$name` to its value in `parameters`.
    pub fn query_with<K: Into<String>, V: Into<Value>>(
        &mut self,
        text: &str,
        parameters: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Rows> {
        let parameters = collect_parameters(parameters);
        self.cancel.reset();
        if !text.contains(';') {
            return self.execute_to_rows(&self.database.0.engine.prepare(text)?, &parameters);
        }
        split_script(text).iter().try_fold(Rows::default(), |previous, statement| {
            let mut rows = self.execute_to_rows(&self.database.0.engine.prepare(statement.text)?, &parameters)?;
            rows.notices.splice(..0, previous.notices);
            Ok(rows)
        })
    }

    /// Like [`Self::query_with`], but also binds the tables in `frames`. A table can replace the path of an `IMPORT`
    /// or an `EVALUATE`. In a query, it is a list of maps.
    pub fn query_with_frames<K: Into<String>, F: Into<Frame>>(
        &mut self,
        text: &str,
        parameters: Parameters,
        frames: impl IntoIterator<Item = (K, F)>,
    ) -> Result<Rows> {
        let frames = TableParameters(
            frames.into_iter().map(|(name, frame)| (name.into(), TableParameter::Frame(frame.into()))).collect(),
        );
        let previous_frames = std::mem::replace(&mut self.frames, Arc::new(frames));
        let rows = self.query_with(text, parameters);
        self.frames = previous_frames;
        rows
    }

    /// Runs a prepared statement.
    pub fn execute<K: Into<String>, V: Into<Value>>(
        &mut self,
        statement: &Statement,
        parameters: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Rows> {
        self.cancel.reset();
        self.execute_to_rows(&statement.prepared, &collect_parameters(parameters))
    }

    /// Runs a prepared statement and streams its rows to `sink`, without materializing the result.
    /// The rows of a write statement are sent after its commit.
    pub fn stream(
        &mut self,
        statement: &Statement,
        parameters: &Parameters,
        sink: &mut dyn RowSink,
    ) -> Result<Counters> {
        self.cancel.reset();
        if statement.prepared.is_write() {
            self.execute_to_rows(&statement.prepared, parameters)?.send_to(sink)
        } else {
            self.execute_to_sink(&statement.prepared, parameters, &self.create_context(self.observer.clone()), sink)
        }
    }

    /// Returns the embeddings that `model` learned for the nodes with `label`, or for all nodes if it is `None`.
    pub fn embeddings(&mut self, model: &str, label: Option<&str>) -> Result<Embeddings> {
        Ok(self
            .with_transaction(|transaction, context| {
                surmise_ext_predict::export_embeddings(model, label, transaction.graph(), context)
            })?
            .0)
    }

    /// Registers `function` for the rules whose condition is `rule_function(name, version) = true` or `= false`,
    /// for all connections until the database is closed. Votes are stored, so a changed function needs a new version.
    pub fn supply_rule_function(&mut self, name: &str, function: RuleFunction) -> Result<()> {
        self.with_transaction(|transaction, _| {
            surmise_ext_extract::register_rule_function(transaction.graph(), name, function)
        })
        .map(drop)
    }

    /// Whether `BEGIN` has run, and neither `COMMIT` nor `ROLLBACK` since.
    pub fn in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Returns a flag that cancels the running statement from any thread.
    pub fn cancel_flag(&self) -> CancelFlag {
        self.cancel.clone()
    }

    /// Cancels each statement that runs longer than `timeout`. By default there is no limit.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
    }

    /// Sends notices and progress events to `observer`. Notices are still recorded in [`Rows::notices`].
    pub fn set_observer(&mut self, observer: Arc<dyn Observer>) {
        self.observer = Some(observer);
    }

    /// Sets whether statements may read and write files, or download.
    pub fn set_file_access(&mut self, allowed: bool) {
        self.file_access = allowed;
    }

    /// Sets whether large results are stored in columnar form. This uses less memory and makes [`Rows::to_arrow`]
    /// nearly free, but accessing them as a slice of rows has to unpack them.
    pub fn set_packing(&mut self, packing: bool) {
        self.packing = packing;
    }

    /// Runs `operation` and drops the connection. Fails if a transaction is left open, to avoid a silent rollback.
    pub(crate) fn run_and_close(mut self, operation: impl FnOnce(&mut Self) -> Result<Rows>) -> Result<Rows> {
        let rows = operation(&mut self)?;
        if self.in_transaction() {
            return Err(Error::query("a BEGIN without its COMMIT was rolled back. Use `transaction()` or `connect()`"));
        }
        Ok(rows)
    }

    /// Runs `operation` with the transaction semantics of a statement. Also returns its notices.
    pub(crate) fn with_transaction<T>(
        &mut self,
        operation: impl FnOnce(&mut StoreTransaction, &ExecutionContext) -> Result<T>,
    ) -> Result<(T, Vec<String>)> {
        self.cancel.reset();
        self.collect_notices(|this, context| {
            this.run_in_transaction(context, |transaction| operation(transaction, context))
        })
    }

    fn collect_notices<T>(
        &mut self,
        operation: impl FnOnce(&mut Self, &ExecutionContext) -> Result<T>,
    ) -> Result<(T, Vec<String>)> {
        let notices = Arc::new(NoticeCollector::new(self.observer.clone()));
        let context = self.create_context(Some(notices.clone()));
        Ok((operation(self, &context)?, notices.take_messages()))
    }

    fn create_context(&self, observer: Option<Arc<dyn Observer>>) -> ExecutionContext {
        let context =
            ExecutionContext::new(self.cancel.clone(), self.timeout, self.database.0.budget.clone(), observer)
                .with_file_access(self.file_access);
        self.database.0.engine.attach_clauses(context)
    }

    fn execute_to_rows(&mut self, prepared: &PreparedStatement, parameters: &Parameters) -> Result<Rows> {
        let (mut rows, notices) = self.collect_notices(|this, context| {
            let mut collector = RowCollector::new(context, this.packing)?;
            let counters = this.execute_to_sink(prepared, parameters, context, &mut collector)?;
            Ok(collector.finish(counters))
        })?;
        rows.notices = notices;
        Ok(rows)
    }

    fn execute_to_sink(
        &mut self,
        prepared: &PreparedStatement,
        parameters: &Parameters,
        context: &ExecutionContext,
        sink: &mut dyn RowSink,
    ) -> Result<Counters> {
        context.check_cancelled()?;
        let (database, frames) = (self.database.clone(), self.frames.with_map_list(prepared, parameters));
        let executor = CommandExecutor { database: &database.0, parameters, frames: &frames, context };
        let (parameters, _memory) = &frames.bind_parameters(prepared, parameters, context)?;
        let Some(request) = prepared.build_host_request(parameters, context)? else {
            return self.run_in_transaction(context, |transaction| {
                prepared.execute(transaction, parameters, context, &executor, sink)
            });
        };
        let rows = match request.command {
            HostCommand::Begin | HostCommand::Commit | HostCommand::Rollback => {
                self.execute_transaction_command(request, context)?
            }
            HostCommand::Check | HostCommand::Compact if self.in_transaction() => {
                return Err(Error::query(
                    "CHECK and COMPACT cannot run within a transaction. COMMIT or ROLLBACK first",
                ));
            }
            HostCommand::Check => executor.execute_maintenance(request)?,
            HostCommand::Compact => {
                // A database of format 1 has articles without an index.
                self.run_in_transaction(context, |transaction| {
                    index_articles(transaction.graph_for_write()?, context)
                })?;
                executor.execute_maintenance(request)?
            }
            _ => self.run_in_transaction(context, |transaction| executor.execute_request(request, transaction))?,
        };
        rows.send_to(sink)
    }

    fn run_in_transaction<T>(
        &mut self,
        context: &ExecutionContext,
        operation: impl FnOnce(&mut StoreTransaction) -> Result<T>,
    ) -> Result<T> {
        // Storage keeps the other indexes up to date, but it cannot decode articles.
        let operation = |transaction: &mut StoreTransaction| {
            let old_revision = transaction.graph().batch_store(ARTICLES).revision();
            let result = operation(transaction)?;
            if transaction.graph().batch_store(ARTICLES).revision() != old_revision {
                index_articles(transaction.graph_for_write()?, context)?;
            }
            Ok(result)
        };
        if let Some(transaction) = &mut self.transaction {
            return transaction.run_statement(context.clone(), operation);
        }
        let mut transaction = self.database.0.store.begin_transaction(context.clone())?;
        let result = operation(&mut transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    /// Executes `BEGIN`, `COMMIT` or `ROLLBACK`.
    fn execute_transaction_command(&mut self, request: HostRequest, context: &ExecutionContext) -> Result<Rows> {
        reject_options(&request.options)?;
        match (request.command, self.transaction.is_some()) {
            (HostCommand::Begin, true) => {
                return Err(Error::query("a transaction is open already. COMMIT or ROLLBACK it first"));
            }
            (HostCommand::Begin, false) => {
                self.transaction = Some(self.database.0.store.begin_transaction(context.clone())?)
            }
            (_, false) => return Err(Error::query("no transaction is open. Start one with BEGIN")),
            (HostCommand::Commit, true) => self.transaction.take().map_or(Ok(()), StoreTransaction::commit)?,
            (_, true) => self.transaction = None,
        }
        Ok(Rows::default())
    }
}

fn collect_parameters<K: Into<String>, V: Into<Value>>(parameters: impl IntoIterator<Item = (K, V)>) -> Parameters {
    parameters.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// A [`Connection`] within a transaction, which rolls back when it is dropped.
///
/// It reads from the snapshot of its first statement. Its first write fails with
/// [`ErrorKind::Busy`](crate::ErrorKind::Busy) if another transaction has committed since.
pub struct Transaction(Connection);

impl Transaction {
    pub(crate) fn begin(mut connection: Connection) -> Result<Self> {
        connection.query("BEGIN")?;
        Ok(Self(connection))
    }

    /// Makes the transaction's changes durable and visible to other connections.
    pub fn commit(mut self) -> Result<()> {
        self.0.query("COMMIT").map(drop)
    }

    /// Discards the transaction's changes.
    pub fn rollback(self) {}
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}
