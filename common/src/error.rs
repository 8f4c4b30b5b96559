//! The error type. Its kind classifies the failure; its message names the location, the cause and the fix.

use std::fmt;

/// The result type of every fallible operation in Surmise.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The category of an [`Error`], which determines how the caller can recover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Fix the statement, its parameters or its options.
    Query,
    /// Fix the data: an invalid row, a constraint violation, insufficient training data.
    Data,
    /// An I/O operation failed: a missing file, a full disk, a failed download.
    Io,
    /// Another writer holds the database's lock. Retry.
    Busy,
    /// The database is corrupt, or this version cannot read it. Restore a backup.
    Damaged,
    /// The memory budget or another stated limit was reached.
    Limit,
    /// The statement was cancelled or timed out.
    Cancelled,
}

/// An error with a kind, a human-readable message and an optional code.
#[derive(Clone, Debug)]
pub struct Error(Box<ErrorDetails>);

#[derive(Clone, Debug)]
struct ErrorDetails {
    kind: ErrorKind,
    message: String,
    code: Option<&'static str>,
}

impl Error {
    /// Creates an error of `kind` with `message`.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(ErrorDetails { kind, message: message.into(), code: None }))
    }

    /// Creates an [`ErrorKind::Query`] error.
    pub fn query(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Query, message)
    }

    /// Creates an [`ErrorKind::Data`] error.
    pub fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    /// Creates an [`ErrorKind::Damaged`] error whose message includes `cause`.
    pub fn damaged(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, format!("the database is damaged: {cause}. Restore it from a backup"))
    }

    /// Sets the stable, machine-readable `code`, such as `SyntaxError.UndefinedVariable`.
    #[must_use]
    pub fn with_code(mut self, code: &'static str) -> Self {
        self.0.code = Some(code);
        self
    }

    /// Prefixes the message with `location`, such as a file name and line number.
    #[must_use]
    pub fn at(mut self, location: impl fmt::Display) -> Self {
        self.0.message = format!("{location}: {}", self.0.message);
        self
    }

    /// Returns the error's category.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the stable, machine-readable code, if there is one.
    pub fn code(&self) -> Option<&'static str> {
        self.0.code
    }

    /// Returns the human-readable message.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        // A cancellable reader can only return our error wrapped in an `io::Error`.
        error.downcast().unwrap_or_else(|error| Self::new(ErrorKind::Io, error.to_string()))
    }
}
