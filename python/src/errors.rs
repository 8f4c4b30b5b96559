//! One exception class for each `ErrorKind`.

use pyo3::exceptions::{PyException, PyUserWarning};
use pyo3::{PyErr, create_exception};
use surmise::ErrorKind;

create_exception!(surmisedb, Error, PyException, "The base of Surmise's errors.");
create_exception!(surmisedb, QueryError, Error, "Fix the statement, its parameters or its options.");
create_exception!(
    surmisedb,
    DataError,
    Error,
    "Fix the data: an invalid row, a constraint violation or insufficient training data."
);
create_exception!(surmisedb, FileError, Error, "A missing file, a full disk or a failed download.");
create_exception!(surmisedb, BusyError, Error, "Another writer holds the database. Try again.");
create_exception!(surmisedb, DamagedError, Error, "The database is damaged, or this version cannot read it.");
create_exception!(surmisedb, LimitError, Error, "The memory budget or another stated limit was reached.");
create_exception!(surmisedb, CancelledError, Error, "The statement was interrupted or timed out.");
create_exception!(surmisedb, Notice, PyUserWarning, "A warning from a statement, such as a skipped row.");

pub(crate) fn to_py_error(error: surmise::Error) -> PyErr {
    let constructor = match error.kind() {
        ErrorKind::Query => QueryError::new_err,
        ErrorKind::Data => DataError::new_err,
        ErrorKind::Io => FileError::new_err,
        ErrorKind::Busy => BusyError::new_err,
        ErrorKind::Damaged => DamagedError::new_err,
        ErrorKind::Limit => LimitError::new_err,
        ErrorKind::Cancelled => CancelledError::new_err,
        _ => Error::new_err,
    };
    constructor(error.to_string())
}
