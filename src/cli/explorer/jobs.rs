//! Runs the scripts that the browser submits. Each request gets its own connection, with file access disabled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};
use surmise_query::split_script;

use super::json_encoding::LimitedRowSink;
use crate::cli::runner::format_summary;
use crate::{CancelFlag, Connection, Database, Error, ErrorKind, Observer, Parameters, Result};

/// The interval at which `close` repeats the cancellation while it waits for running jobs.
const CANCEL_RETRY_INTERVAL: std::time::Duration = std::time::Duration::from_millis(50);

pub(super) struct JobRegistry {
    /// `None` once the explorer has stopped, so that a late request cannot keep the database file open.
    database: RwLock<Option<Database>>,
    running: Mutex<FxHashMap<String, Arc<Job>>>,
}

#[derive(Default)]
struct Job {
    cancel: CancelFlag,
    /// Unlike `cancel`, this flag is not reset between statements.
    cancelled: AtomicBool,
    tasks: Mutex<Vec<TaskProgress>>,
    notices: Mutex<Vec<String>>,
}

#[derive(Clone, serde::Serialize)]
pub(super) struct TaskProgress {
    name: String,
    done: u64,
    total: Option<u64>,
}

impl JobRegistry {
    pub fn new(database: Database) -> Self {
        Self { database: RwLock::new(Some(database)), running: Mutex::default() }
    }

    pub fn with_database<T>(&self, operation: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        let stopped_error = || Error::new(ErrorKind::Cancelled, "the explorer has stopped");
        operation(self.database.read().as_ref().ok_or_else(stopped_error)?)
    }

    /// Runs a script, and returns the first `limit` rows of its last statement that has columns.
    pub fn run_job(&self, name: String, script: &str, parameters: &Parameters, limit: usize) -> Result<Json> {
        self.with_database(|database| {
            let mut connection = database.connect();
            let job = Arc::new(Job { cancel: connection.cancel_flag(), ..Job::default() });
            connection.set_file_access(false);
            connection.set_observer(job.clone());
            self.running.lock().insert(name.clone(), job.clone());
            let result = job.run_script(database, &mut connection, script, parameters, limit);
            self.running.lock().remove(&name);
            result
        })
    }

    /// Returns the running tasks of the job `name`, innermost last.
    pub fn get_progress(&self, name: &str) -> Vec<TaskProgress> {
        self.running.lock().get(name).map(|job| job.tasks.lock().clone()).unwrap_or_default()
    }

    /// Returns whether the job was running.
    pub fn cancel_job(&self, name: &str) -> bool {
        self.running.lock().get(name).inspect(|job| job.request_cancellation()).is_some()
    }

    /// Cancels every job, and releases the database once they have ended.
    pub fn close(&self) {
        loop {
            self.running.lock().values().for_each(|job| job.request_cancellation());
            if let Some(mut database) = self.database.try_write_for(CANCEL_RETRY_INTERVAL) {
                return *database = None;
            }
        }
    }
}

impl Job {
    fn request_cancellation(&self) {
        self.cancelled.store(true, Relaxed);
        self.cancel.cancel();
    }

    fn run_script(
        &self,
        database: &Database,
        connection: &mut Connection,
        script: &str,
        parameters: &Parameters,
        limit: usize,
    ) -> Result<Json> {
        let (start_time, statements) = (Instant::now(), split_script(script));
        let (mut displayed, mut summaries) = (LimitedRowSink::new(limit), Vec::new());
        for (statement_number, statement) in (1..).zip(&statements) {
            if self.cancelled.load(Relaxed) {
                return Err(Error::new(ErrorKind::Cancelled, format!("cancelled before statement {statement_number}")));
            }
            let mut rows = LimitedRowSink::new(limit);
            let result = database
                .prepare(statement.text)
                .and_then(|prepared| connection.stream(&prepared, parameters, &mut rows));
            let add_location = |error: Error| {
                if statement_number > 1 { error.at(format_args!("statement {statement_number}")) } else { error }
            };
            summaries.push(format_summary(rows.rows.len() as u64, result.map_err(add_location)?));
            if !rows.columns.is_empty() {
                displayed = rows;
            }
        }
        if connection.in_transaction() {
            return Err(Error::query("a BEGIN without its COMMIT was rolled back. Run both together"));
        }
        Ok(json!({
            "columns": displayed.columns,
            "rows": displayed.rows,
            "truncated": displayed.truncated,
            "summaries": summaries,
            "notices": *self.notices.lock(),
            "seconds": start_time.elapsed().as_secs_f64(),
        }))
    }
}

impl Observer for Job {
    fn notice(&self, message: &str) {
        self.notices.lock().push(message.to_owned());
    }

    fn task_started(&self, name: &str, total: Option<u64>) {
        self.tasks.lock().push(TaskProgress { name: name.to_owned(), done: 0, total });
    }

    fn task_advanced(&self, steps: u64) {
        if let Some(task) = self.tasks.lock().last_mut() {
            task.done += steps;
        }
    }

    fn task_ended(&self) {
        self.tasks.lock().pop();
    }
}
