//! Tracks the line number of a streaming parser, and bounds the size of the record that it is reading.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, Read};

use crate::{Error, ErrorKind};

/// The maximum size of a line, a row or a record of an input file.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

const BUFFER_BYTES: usize = 1 << 16;

/// A parser's position in its input.
#[derive(Default)]
pub struct ReadPosition {
    /// The number of bytes consumed, now and at the start of the record.
    offset: Cell<usize>,
    record_offset: Cell<usize>,
    /// The offsets of the line feeds in the reader's buffer. Counting them at each token would slow the parser.
    line_feed_offsets: RefCell<Vec<usize>>,
    earlier_line_feed_count: Cell<usize>,
}

impl ReadPosition {
    /// Returns the 1-based number of the current line.
    pub fn line_number(&self) -> u64 {
        let buffered_count = self.line_feed_offsets.borrow().partition_point(|&offset| offset < self.offset.get());
        (self.earlier_line_feed_count.get() + buffered_count) as u64 + 1
    }

    /// Restarts the count of bytes that [`MAX_RECORD_BYTES`] limits.
    pub fn start_record(&self) {
        self.record_offset.set(self.offset.get());
    }

    /// Returns a reader of `input` that updates this position, and fails once a record is too long.
    pub fn track<'a>(&'a self, input: &'a mut dyn BufRead) -> TrackedReader<'a> {
        TrackedReader { input, position: self, buffer: Vec::new(), start: 0 }
    }

    /// Prefixes `error` with the line number. If the parser failed because a record is too long, says that instead.
    pub fn locate_error(&self, error: Error) -> Error {
        self.check_size_limit().map_or_else(Error::from, |()| error).at(format_args!("line {}", self.line_number()))
    }

    fn check_size_limit(&self) -> io::Result<()> {
        if self.offset.get() - self.record_offset.get() <= MAX_RECORD_BYTES {
            return Ok(());
        }
        let message = format!("the record is longer than {} MiB. Split it", MAX_RECORD_BYTES >> 20);
        Err(io::Error::other(Error::new(ErrorKind::Limit, message)))
    }
}

/// See [`ReadPosition::track`].
pub struct TrackedReader<'a> {
    input: &'a mut dyn BufRead,
    position: &'a ReadPosition,
    buffer: Vec<u8>,
    /// The index of the first unconsumed byte of `buffer`.
    start: usize,
}

impl TrackedReader<'_> {
    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        self.position.check_size_limit()?;
        let available = self.input.fill_buf()?;
        available[..available.len().min(BUFFER_BYTES)].clone_into(&mut self.buffer);
        self.input.consume(self.buffer.len());
        self.start = 0;
        let mut offsets = self.position.line_feed_offsets.borrow_mut();
        self.position.earlier_line_feed_count.update(|count| count + offsets.len());
        offsets.clear();
        offsets.extend(memchr::memchr_iter(b'\n', &self.buffer).map(|index| self.position.offset.get() + index));
        Ok(())
    }
}

impl Read for TrackedReader<'_> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl BufRead for TrackedReader<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.start == self.buffer.len() {
            self.refill()?;
        }
        Ok(&self.buffer[self.start..])
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.start += amount;
        self.position.offset.update(|offset| offset + amount);
    }
}
