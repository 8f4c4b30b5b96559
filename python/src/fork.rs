//! Support for `os.fork()`, which `multiprocessing` uses. A child process has none of its parent's threads.

use std::sync::LazyLock;

use parking_lot::Mutex;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The process that imported the module. Only it can use rayon's global pool.
pub(crate) static IMPORTING_PROCESS_ID: LazyLock<u32> = LazyLock::new(std::process::id);

struct ProcessPool {
    process_id: u32,
    pool: &'static ThreadPool,
}

/// Returns the thread pool of a forked child, or `None` in the importing process.
///
/// It takes `Python` because a fork needs the GIL too, and so cannot happen while the lock is held.
fn get_child_pool(_: Python<'_>) -> PyResult<Option<&'static ThreadPool>> {
    static CHILD_POOL: Mutex<Option<ProcessPool>> = Mutex::new(None);
    let process_id = std::process::id();
    if process_id == *IMPORTING_PROCESS_ID {
        return Ok(None);
    }
    let mut cached = CHILD_POOL.lock();
    if cached.as_ref().is_none_or(|cached| cached.process_id != process_id) {
        let pool = ThreadPoolBuilder::new().build().map_err(|error| PyOSError::new_err(error.to_string()))?;
        // Leaked, because dropping an inherited pool would signal threads that do not exist.
        *cached = Some(ProcessPool { process_id, pool: Box::leak(Box::new(pool)) });
    }
    Ok(cached.as_ref().map(|cached| cached.pool))
}

/// Runs `operation` with the GIL released, and its parallel work on threads of the current process.
pub(crate) fn run_detached<T: Send>(py: Python<'_>, operation: impl FnOnce() -> T + Send) -> PyResult<T> {
    let child_pool = get_child_pool(py)?;
    Ok(py.detach(|| match child_pool {
        Some(pool) => pool.install(operation),
        None => operation(),
    }))
}
