//! Surmise's Python bindings: the module `surmisedb._native`.

mod arrow;
mod callbacks;
mod connection;
mod errors;
mod fork;
#[cfg(unix)]
mod interrupt;
mod result;
mod values;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `surmise` command, and returns its exit code.
#[pyfunction]
fn command_line(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> PyResult<i32> {
    fork::run_detached(py, || surmise::cli::main(arguments).into())
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_init]
    fn record_process(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        std::sync::LazyLock::force(&super::fork::IMPORTING_PROCESS_ID);
        Ok(())
    }

    #[pymodule_export]
    use super::command_line;
    #[pymodule_export]
    use super::connection::Connection;
    #[pymodule_export]
    use super::errors::{
        BusyError, CancelledError, DamagedError, DataError, Error, FileError, LimitError, Notice, QueryError,
    };
    #[pymodule_export]
    use super::result::Rows;
}
