//! Python callbacks that run during a statement, on any of its threads: progress reporters and rules.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pyo3::prelude::*;
use surmise::{CancelFlag, Entries, Error, Observer, RuleFunction};

use crate::values;

const REPORT_INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Returns whether this thread is in a callback, where locking a connection could deadlock.
pub(crate) fn is_in_callback() -> bool {
    IN_CALLBACK.get()
}

/// Cancels a connection's statement on the first exception from a callback, and stores the exception for the caller.
pub(crate) struct CallbackRunner {
    pub cancel_flag: CancelFlag,
    pub first_error: Mutex<Option<PyErr>>,
}

impl CallbackRunner {
    fn run_callback<T>(&self, callback: impl FnOnce(Python<'_>) -> PyResult<T>) -> surmise::Result<T> {
        let was_in_callback = IN_CALLBACK.replace(true);
        let result = Python::attach(callback);
        IN_CALLBACK.set(was_in_callback);
        result.map_err(|error| {
            self.first_error.lock().get_or_insert(error);
            self.cancel_flag.cancel();
            Error::query("a Python function raised an exception")
        })
    }

    /// `vote_function` takes a list of dicts, and returns a list of True, False or None.
    pub fn into_rule_function(self: Arc<Self>, vote_function: Py<PyAny>) -> RuleFunction {
        Arc::new(move |candidates: &[Entries]| {
            self.run_callback(|py| {
                let dicts = candidates.iter().map(|entries| values::entries_to_dict(py, entries));
                vote_function.call1(py, (dicts.collect::<PyResult<Vec<_>>>()?,))?.extract(py)
            })
        })
    }
}

/// Calls `reporter(task, done, total)` for the innermost task, at most once per `REPORT_INTERVAL`.
pub(crate) struct ProgressObserver {
    reporter: Py<PyAny>,
    callbacks: Arc<CallbackRunner>,
    state: Mutex<ProgressState>,
}

#[derive(Clone)]
struct TaskProgress {
    name: String,
    completed: u64,
    total: Option<u64>,
}

#[derive(Default)]
struct ProgressState {
    task_stack: Vec<TaskProgress>,
    last_report: Option<Instant>,
}

impl ProgressObserver {
    pub fn new(reporter: Py<PyAny>, callbacks: Arc<CallbackRunner>) -> Self {
        Self { reporter, callbacks, state: Mutex::default() }
    }

    /// Must be called after each statement. Calls the reporter's `close` method, if any, if progress was reported.
    pub fn finish(&self) {
        let reported = self.state.lock().last_report.take().is_some();
        if reported {
            let close = |py: Python<'_>| {
                self.reporter.bind(py).getattr_opt("close")?.map_or(Ok(()), |close| close.call0().map(drop))
            };
            _ = self.callbacks.run_callback(close);
        }
    }
}

impl Observer for ProgressObserver {
    fn task_started(&self, name: &str, total: Option<u64>) {
        self.state.lock().task_stack.push(TaskProgress { name: name.to_owned(), completed: 0, total });
        self.task_advanced(0);
    }

    fn task_advanced(&self, steps: u64) {
        let mut state = self.state.lock();
        let ProgressState { task_stack, last_report } = &mut *state;
        let Some(task) = task_stack.last_mut() else { return };
        task.completed += steps;
        if last_report.is_none_or(|last| last.elapsed() >= REPORT_INTERVAL) {
            let task = task.clone();
            *last_report = Some(Instant::now());
            drop(state);
            _ = self
                .callbacks
                .run_callback(|py| self.reporter.call1(py, (task.name, task.completed, task.total)).map(drop));
        }
    }

    fn task_ended(&self) {
        self.state.lock().task_stack.pop();
    }
}
