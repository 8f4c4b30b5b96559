//! Terminal output. Stored text may contain control characters, which must be escaped before they reach a terminal.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Write};

use console::style;

use crate::Error;

const STDOUT_BUFFER_BYTES: usize = 1 << 16;

/// Escapes the control characters in `text`, except line feeds and tabs.
pub(super) fn escape_control_chars(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Prints `message` as a line on standard error, and ignores write errors.
pub(super) fn print_stderr(message: &str) {
    let _ = writeln!(io::stderr(), "{}", escape_control_chars(message));
}

/// Like [`print_stderr`], but dimmed, for the status line after each statement.
pub(super) fn print_status(message: &str) {
    // A single write, because standard error is unbuffered.
    let _ = io::stderr().write_all(format!("{}\n", style(escape_control_chars(message)).for_stderr().dim()).as_bytes());
}

pub(super) fn print_error(error: &Error) {
    let _ = writeln!(
        io::stderr(),
        "{} {}",
        style("error:").for_stderr().red().bold(),
        escape_control_chars(&error.to_string())
    );
}

/// Standard output. Sets `is_closed` when a write fails with a broken pipe.
pub(super) struct StdoutWriter {
    inner: BufWriter<io::Stdout>,
    pub is_closed: bool,
}

impl StdoutWriter {
    pub fn new() -> Self {
        let capacity = if io::stdout().is_terminal() { 0 } else { STDOUT_BUFFER_BYTES };
        Self { inner: BufWriter::with_capacity(capacity, io::stdout()), is_closed: false }
    }

    fn detect_broken_pipe<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.is_closed = error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for StdoutWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.inner.write(bytes);
        self.detect_broken_pipe(result)
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.inner.flush();
        self.detect_broken_pipe(result)
    }
}

/// Applies [`escape_control_chars`] to its output. It buffers an incomplete line, which may end mid-character.
pub(super) struct EscapingWriter<W> {
    output: W,
    buffer: Vec<u8>,
}

impl<W: Write> EscapingWriter<W> {
    pub fn new(output: W) -> Self {
        Self { output, buffer: Vec::new() }
    }

    fn write_escaped(&mut self, length: usize) -> io::Result<()> {
        let bytes: Vec<u8> = self.buffer.drain(..length).collect();
        self.output.write_all(escape_control_chars(&String::from_utf8_lossy(&bytes)).as_bytes())
    }
}

impl<W: Write> Write for EscapingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        if let Some(last_newline) = memchr::memrchr(b'\n', bytes) {
            self.write_escaped(self.buffer.len() - bytes.len() + last_newline + 1)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.write_escaped(self.buffer.len())?;
        self.output.flush()
    }
}
