//! The part of a connection that runs statements. `surmisedb.Connection` adds the rest.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMapping, PyTuple};
use surmise::Options;

use crate::callbacks::{self, CallbackRunner, ProgressObserver};
use crate::errors::{Notice, QueryError, to_py_error};
use crate::fork::run_detached;
use crate::result::Rows;
use crate::values;

#[pyclass(frozen, subclass, module = "surmisedb._native")]
pub(crate) struct Connection {
    /// `None` once closed. Locked only while the GIL is released.
    inner: Mutex<Option<surmise::Connection>>,
    callbacks: Arc<CallbackRunner>,
    /// The only process that may use the connection. `None` for an in-memory database, which a fork copies.
    owner_process_id: Option<u32>,
    progress: Option<Arc<ProgressObserver>>,
}

#[pymethods]
impl Connection {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are the keywords of `connect`")]
    fn new(
        py: Python<'_>,
        path: Option<PathBuf>,
        read_only: bool,
        engine: Option<&str>,
        memory: Option<usize>,
        timeout: Option<f64>,
        file_access: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let mut options = Options::default().read_only(read_only).file_access(file_access);
        if let Some(engine) = engine {
            options = options.engine(engine.parse().map_err(to_py_error)?);
        }
        if let Some(bytes) = memory {
            options = options.memory(bytes);
        }
        let timeout = timeout.map(Duration::try_from_secs_f64).transpose();
        let timeout =
            timeout.map_err(|_| PyValueError::new_err("`timeout` must be a number of seconds, not negative"))?;
        let owner_process_id = path.as_ref().filter(|path| path.as_os_str() != ":memory:").map(|_| std::process::id());
        let database = run_detached(py, || match path {
            Some(path) => options.open(path),
            None => Ok(options.in_memory()),
        })?;
        let mut connection = database.map_err(to_py_error)?.connect();
        connection.set_timeout(timeout);
        connection.set_packing(true);
        let callbacks =
            Arc::new(CallbackRunner { cancel_flag: connection.cancel_flag(), first_error: Mutex::default() });
        let progress = progress.map(|reporter| Arc::new(ProgressObserver::new(reporter, callbacks.clone())));
        if let Some(progress) = &progress {
            connection.set_observer(progress.clone());
        }
        Ok(Self { inner: Mutex::new(Some(connection)), callbacks, owner_process_id, progress })
    }

    /// Runs one or more statements, with a value or a data frame in `params` for each `$name`, and returns the result
    /// of the last.
    #[pyo3(signature = (text, params=None))]
    fn execute(&self, py: Python<'_>, text: &str, params: Option<&Bound<'_, PyMapping>>) -> PyResult<Rows> {
        let (parameters, frames) = params.map(values::convert_parameters).transpose()?.unwrap_or_default();
        let rows = self.run_interruptible(py, |connection| match frames.is_empty() {
            true => connection.query_with(text, parameters),
            false => connection.query_with_frames(text, parameters, frames),
        })?;
        emit_warnings(py, rows.notices())?;
        Ok(rows.into())
    }

    /// Whether a transaction is open.
    #[getter]
    fn in_transaction(&self, py: Python<'_>) -> PyResult<bool> {
        self.with_lock(py, |inner| inner.as_ref().is_some_and(surmise::Connection::in_transaction))
    }

    /// Stops the statement that another thread is running.
    fn interrupt(&self) {
        self.callbacks.cancel_flag.cancel();
    }

    /// Rolls back any open transaction and closes the file. Results stay readable.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        if self.is_inherited() { Ok(()) } else { self.with_lock(py, |inner| *inner = None) }
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(py)
    }

    /// The nodes' ids, and their vectors as 32-bit floats.
    fn _embeddings<'py>(
        &self,
        py: Python<'py>,
        model: &str,
        label: Option<&str>,
    ) -> PyResult<(Bound<'py, PyTuple>, Bound<'py, PyByteArray>)> {
        let embeddings = self.run_interruptible(py, |connection| connection.embeddings(model, label))?;
        Ok((values::row_to_tuple(py, &embeddings.ids)?, PyByteArray::new(py, bytemuck::cast_slice(&embeddings.values))))
    }

    fn _supply_rule(&self, py: Python<'_>, name: &str, votes: Py<PyAny>) -> PyResult<()> {
        self.run_interruptible(py, |connection| {
            connection.supply_rule_function(name, self.callbacks.clone().into_rule_function(votes))
        })
    }

    fn _write_snapshot(&self, py: Python<'_>, path: PathBuf, is_worker_snapshot: bool) -> PyResult<()> {
        self.run_interruptible(py, |connection| connection.write_snapshot(&path, is_worker_snapshot))
    }

    /// `options` is a JSON object.
    fn _score_shard<'py>(
        &self,
        py: Python<'py>,
        extractor: &str,
        path: &str,
        options: &str,
        keep_all: bool,
    ) -> PyResult<(Bound<'py, PyBytes>, u64)> {
        let options = serde_json::from_str(options).map_err(|error| PyValueError::new_err(error.to_string()))?;
        let ((scored_shard, skipped), notices) =
            self.run_interruptible(py, |connection| connection.score_shard(extractor, path, options, keep_all))?;
        emit_warnings(py, &notices)?;
        Ok((PyBytes::new(py, &scored_shard), skipped))
    }

    fn _merge_shard(&self, py: Python<'_>, scored_shard: &[u8]) -> PyResult<Rows> {
        self.run_interruptible(py, |connection| connection.merge_shard(scored_shard)).map(Rows::from)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Closing would write to the file and release its locks, which the parent still relies on.
        if self.is_inherited() {
            std::mem::forget(self.inner.get_mut().take());
        }
    }
}

impl Connection {
    /// Returns whether another process opened the database file, and this one was forked from it.
    fn is_inherited(&self) -> bool {
        self.owner_process_id.is_some_and(|owner| owner != std::process::id())
    }

    /// Runs `operation` under the connection's lock, with the GIL released.
    fn with_lock<T: Send>(
        &self,
        py: Python<'_>,
        operation: impl FnOnce(&mut Option<surmise::Connection>) -> T + Send,
    ) -> PyResult<T> {
        if callbacks::is_in_callback() {
            return Err(QueryError::new_err(
                "a rule or a progress function cannot use a connection. Query the data before the statement",
            ));
        }
        if self.is_inherited() {
            return Err(QueryError::new_err(
                "the connection belongs to the parent of this forked process. Open another with connect(), and pass \
                 read_only=True while the parent has the file open",
            ));
        }
        run_detached(py, || operation(&mut self.inner.lock()))
    }

    /// Runs `operation` so that Ctrl-C cancels it.
    fn run_interruptible<T: Send>(
        &self,
        py: Python<'_>,
        operation: impl FnOnce(&mut surmise::Connection) -> surmise::Result<T> + Send,
    ) -> PyResult<T> {
        #[cfg(unix)]
        let operation = {
            let handles_signals = is_main_thread(py)?;
            move |connection: &mut surmise::Connection| match handles_signals {
                true => crate::interrupt::with_sigint_handler(&self.callbacks.cancel_flag, || operation(connection)),
                false => operation(connection),
            }
        };
        let (result, callback_error) = self.with_lock(py, |inner| {
            let closed = || surmise::Error::query("the connection is closed. Open another with connect()");
            let result = inner.as_mut().ok_or_else(closed).and_then(operation);
            self.progress.iter().for_each(|progress| progress.finish());
            (result, self.callbacks.first_error.lock().take())
        })?;
        py.check_signals()?;
        callback_error.map_or_else(|| result.map_err(to_py_error), Err)
    }
}

fn emit_warnings(py: Python<'_>, notices: &[String]) -> PyResult<()> {
    let warn = |notice| py.import("warnings")?.call_method1("warn", (notice, py.get_type::<Notice>())).map(drop);
    notices.iter().try_for_each(warn)
}

/// Python handles signals only on the main thread.
#[cfg(unix)]
fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    thread_local! {
        static IS_MAIN: std::cell::Cell<Option<bool>> = const { std::cell::Cell::new(None) };
    }
    if IS_MAIN.get().is_none() {
        let threading = py.import("threading")?;
        IS_MAIN.set(Some(threading.call_method0("current_thread")?.is(threading.call_method0("main_thread")?)));
    }
    Ok(IS_MAIN.get() == Some(true))
}
