//! Splits text into records of fields.
//!
//! CSV follows RFC 4180, and a record that is malformed by that standard may escape its quotes with backslashes, as
//! Neo4j's files do. In TSV, quotes are literal unless they enclose a field. The `csv` crate can neither choose the
//! escapes for each record nor tell `""` from an empty field.

use std::collections::VecDeque;
use std::io::{BufRead, Read};
use std::ops::Range;

use serde::Deserialize;
use surmise_common::{Error, ErrorKind, MAX_RECORD_BYTES, Result};

use super::input::TextReader;

/// The maximum number of lines that a quoted field may span where its quotes could also be literal.
const MAX_AMBIGUOUS_LINES: usize = 1000;
const MAX_QUOTED_LINES: usize = 1 << 20;

/// The fields of one row, not yet validated as UTF-8.
#[derive(Default)]
pub(super) struct Record {
    /// A quoted field follows a quote. Any other follows a separator, or starts the buffer.
    pub bytes: Vec<u8>,
    pub fields: Vec<Range<usize>>,
    /// The 1-based line on which the record starts.
    pub line_number: u64,
}

impl Record {
    pub fn is_blank(&self) -> bool {
        self.fields.iter().all(|field| self.bytes[field.clone()].iter().all(u8::is_ascii_whitespace))
    }

    pub fn is_quoted(&self, field_index: usize) -> bool {
        self.fields.get(field_index).is_some_and(|field| self.bytes[..field.start].ends_with(b"\""))
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Separator {
    Byte(u8),
    /// A run of spaces and tabs.
    Whitespace,
}

impl Separator {
    pub const TAB: Self = Self::Byte(b'\t');

    #[inline]
    fn matches(self, byte: u8) -> bool {
        match self {
            Self::Byte(separator) => byte == separator,
            Self::Whitespace => matches!(byte, b' ' | b'\t'),
        }
    }
}

impl TryFrom<String> for Separator {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_bytes() {
            b" " => Ok(Self::Whitespace),
            b"\\t" => Ok(Self::TAB),
            &[byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Ok(Self::Byte(byte)),
            _ => Err(format!("{text:?} is not one ASCII character other than a quote or a line break")),
        }
    }
}

/// Which lines below the header are comments.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Comments {
    None,
    /// Those that begin with `#` and cannot be rows.
    Incidental,
    /// The file begins with comments that have this marker.
    Marked(u8),
}

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub separator: Separator,
    /// A line feed, with or without a carriage return before it; or a carriage return alone.
    pub line_terminator: u8,
    pub comments: Comments,
}

impl Dialect {
    /// A row may begin with the marker too, as `#hashtag` does, so the rest of the line decides.
    #[inline]
    fn is_comment(self, line: &[u8], field_count: usize) -> bool {
        let is_single_field = || field_count > 1 && !line.iter().any(|&byte| self.separator.matches(byte));
        let is_prose = || line.get(1).is_none_or(|&next| next.is_ascii_whitespace() || next == line[0]);
        match (self.comments, line.first()) {
            (Comments::Marked(marker), Some(&first)) if first == marker => is_prose() || is_single_field(),
            (Comments::Incidental, Some(b'#')) => {
                is_single_field() || self.separator == Separator::Whitespace && is_prose()
            }
            _ => false,
        }
    }
}

#[derive(Clone, Copy)]
struct QuoteRules {
    has_backslash_escapes: bool,
    max_lines: usize,
}

/// A position in [`RecordReader::lookahead`].
#[derive(Clone, Copy)]
struct Position {
    line_index: usize,
    offset: usize,
}

enum QuotedField {
    /// The quotes enclose the field, which ends here.
    Closed(Position),
    /// Text follows the closing quote, on the field's first line.
    Partial,
    Unclosed,
}

/// The result of splitting a record that has quotes.
struct Split {
    line_count: usize,
    has_literal_quote: bool,
    has_unclosed_quote: bool,
}

pub(super) struct RecordReader<'a> {
    text: TextReader<'a>,
    dialect: Dialect,
    /// The lines read while searching for a closing quote, including their terminators.
    lookahead: VecDeque<Vec<u8>>,
    pub lines_read: u64,
}

impl<'a> RecordReader<'a> {
    /// `lines_read` is the number of lines that precede `text`.
    pub fn new(text: TextReader<'a>, dialect: Dialect, lines_read: u64) -> Self {
        Self { text, dialect, lookahead: VecDeque::new(), lines_read }
    }

    /// Reads the next record into `record`. `field_count` is the expected width, or 0. Returns false at end of input.
    pub fn read_record(&mut self, record: &mut Record, field_count: usize) -> Result<bool> {
        loop {
            record.bytes.clear();
            record.line_number = self.lines_read + 1;
            match self.lookahead.pop_front() {
                Some(line) => record.bytes = line,
                None if read_bounded_line(&mut self.text, self.dialect.line_terminator, &mut record.bytes)? => {}
                None => return Ok(false),
            }
            self.lines_read += 1;
            if !self.dialect.is_comment(&record.bytes, field_count) {
                break;
            }
        }
        let (content, mut start) = (strip_line_terminator(&record.bytes), 0);
        record.fields.clear();
        let mut end_field = |end: usize| record.fields.push(std::mem::replace(&mut start, end + 1)..end);
        match self.dialect.separator {
            Separator::Byte(separator) => {
                memchr::memchr_iter(separator, content).chain([content.len()]).for_each(&mut end_field);
            }
            Separator::Whitespace => {
                memchr::memchr2_iter(b' ', b'\t', content).chain([content.len()]).for_each(&mut end_field);
                record.fields.retain(|field| !field.is_empty());
            }
        }
        let opens_quote = |field: &Range<usize>| content[field.clone()].trim_ascii_start().starts_with(b"\"");
        if memchr::memchr(b'"', content).is_some() && record.fields.iter().any(opens_quote) {
            self.read_quoted_record(record, field_count)?;
        }
        Ok(true)
    }

    /// Splits the line in `record` again, this time handling quoted fields.
    fn read_quoted_record(&mut self, record: &mut Record, field_count: usize) -> Result<()> {
        self.lookahead.push_front(record.bytes.clone());
        let is_tsv = self.dialect.separator == Separator::TAB;
        let max_lines = if is_tsv { MAX_AMBIGUOUS_LINES } else { MAX_QUOTED_LINES };
        let standard = QuoteRules { has_backslash_escapes: false, max_lines };
        let has_escape = |line: &Vec<u8>| line.windows(2).any(|pair| pair == b"\\\"");
        let is_regular = |split: &Split, record: &Record| {
            !split.has_literal_quote && (field_count == 0 || record.fields.len() == field_count)
        };
        // An escaped quote could make the standard reading run on into the next rows.
        let first_rules = QuoteRules { max_lines: if has_escape(&record.bytes) { 1 } else { max_lines }, ..standard };
        let mut split = self.split_fields(record, field_count, first_rules)?;
        if !is_regular(&split, record) && self.lookahead.iter().take(MAX_AMBIGUOUS_LINES).any(has_escape) {
            let escaping = QuoteRules { has_backslash_escapes: true, max_lines: MAX_AMBIGUOUS_LINES };
            split = self.split_fields(record, field_count, escaping)?;
            if split.has_literal_quote || field_count > 0 && record.fields.len() > field_count {
                split = self.split_fields(record, field_count, standard)?;
            }
        }
        if split.has_unclosed_quote && !is_tsv {
            self.lookahead.pop_front();
            return Err(Error::data("a quote opens here and is never closed. Close it, or double it inside quotes"));
        }
        self.lookahead.drain(..split.line_count);
        self.lines_read += split.line_count as u64 - 1;
        Ok(())
    }

    /// Fills `record` from the first lines of `lookahead`, without consuming them.
    fn split_fields(&mut self, record: &mut Record, field_count: usize, rules: QuoteRules) -> Result<Split> {
        record.bytes.clear();
        record.fields.clear();
        let (separator, mut position) = (self.dialect.separator, Position { line_index: 0, offset: 0 });
        let (mut has_literal_quote, mut has_unclosed_quote) = (false, false);
        loop {
            let line = strip_line_terminator(&self.lookahead[position.line_index]);
            if separator == Separator::Whitespace {
                position.offset += line[position.offset..].iter().take_while(|&&byte| separator.matches(byte)).count();
            }
            let Some(rest) =
                line.get(position.offset..).filter(|rest| !rest.is_empty() || separator != Separator::Whitespace)
            else {
                break;
            };
            let literal_end = position.offset + rest.iter().take_while(|&&byte| !separator.matches(byte)).count();
            let quote_offset = position.offset + self.count_padding(rest);
            let (start, mut end) = (record.bytes.len() + 1, Position { offset: literal_end, ..position });
            let mut is_quoted = false;
            if line.get(quote_offset) == Some(&b'"') {
                record.bytes.push(b'"');
                match self.read_quoted_field(
                    Position { offset: quote_offset + 1, ..position },
                    rules,
                    &mut record.bytes,
                )? {
                    QuotedField::Closed(closed) if !self.merges_complete_rows(end, closed, field_count) => {
                        (end, is_quoted) = (closed, true);
                    }
                    QuotedField::Unclosed => has_unclosed_quote = true,
                    _ => {}
                }
            }
            if !is_quoted {
                let field = &self.lookahead[position.line_index][position.offset..literal_end];
                has_literal_quote |= field.contains(&b'"');
                record.bytes.truncate(start - 1);
                // This byte also prevents a truncated UTF-8 sequence from combining with the next field.
                record.bytes.push(b'\t');
                record.bytes.extend_from_slice(field);
            }
            record.fields.push(start..record.bytes.len());
            position = Position { offset: end.offset + 1, ..end };
            if end.offset >= strip_line_terminator(&self.lookahead[end.line_index]).len() {
                break;
            }
        }
        Ok(Split { line_count: position.line_index + 1, has_literal_quote, has_unclosed_quote })
    }

    /// Returns the number of spaces at the start of `bytes` that may stand between a quote and the separator.
    fn count_padding(&self, bytes: &[u8]) -> usize {
        let allows_padding = !self.dialect.separator.matches(b' ') && self.dialect.separator != Separator::TAB;
        bytes.iter().take_while(|&&byte| allows_padding && byte == b' ').count()
    }

    /// Returns whether two unpaired quotes of TSV would merge lines or fields that form complete rows by themselves.
    fn merges_complete_rows(&self, literal_end: Position, quoted_end: Position, field_count: usize) -> bool {
        let has_all_fields = |line: &Vec<u8>| memchr::memchr_iter(b'\t', line).count() + 1 == field_count;
        self.dialect.separator == Separator::TAB
            && (quoted_end.line_index > literal_end.line_index || quoted_end.offset > literal_end.offset)
            && self.lookahead.iter().take(quoted_end.line_index + 1).all(has_all_fields)
    }

    /// Appends the unescaped content of the field that starts at `start`, after its opening quote, to `content`.
    fn read_quoted_field(&mut self, start: Position, rules: QuoteRules, content: &mut Vec<u8>) -> Result<QuotedField> {
        let (escape, mut offset) = (if rules.has_backslash_escapes { b'\\' } else { b'"' }, start.offset);
        for line_index in start.line_index..rules.max_lines {
            if line_index == self.lookahead.len() {
                let mut line = Vec::new();
                if !read_bounded_line(&mut self.text, self.dialect.line_terminator, &mut line)? {
                    break;
                }
                self.lookahead.push_back(line);
            }
            let line = &self.lookahead[line_index];
            while let Some(length) = memchr::memchr2(b'"', escape, &line[offset..]) {
                content.extend_from_slice(&line[offset..offset + length]);
                offset += length + 1;
                match (line[offset - 1], line.get(offset)) {
                    (_, Some(&escaped @ b'"')) | (b'\\', Some(&escaped @ b'\\')) => {
                        content.push(escaped);
                        offset += 1;
                    }
                    (b'\\', _) => content.push(b'\\'),
                    _ => {
                        let offset = offset + self.count_padding(&line[offset..]);
                        return Ok(match strip_line_terminator(line).get(offset) {
                            Some(&next) if !self.dialect.separator.matches(next) && line_index > start.line_index => {
                                QuotedField::Unclosed
                            }
                            Some(&next) if !self.dialect.separator.matches(next) => QuotedField::Partial,
                            _ => QuotedField::Closed(Position { line_index, offset }),
                        });
                    }
                }
            }
            content.extend_from_slice(&line[std::mem::take(&mut offset)..]);
            if content.len() > MAX_RECORD_BYTES {
                return Err(record_too_long_error());
            }
        }
        Ok(QuotedField::Unclosed)
    }
}

/// Appends the next line, including its terminator, to `line`. Returns false at end of input.
pub(crate) fn read_bounded_line<R: BufRead + ?Sized>(
    text: &mut R,
    line_terminator: u8,
    line: &mut Vec<u8>,
) -> Result<bool> {
    match text.take(MAX_RECORD_BYTES as u64).read_until(line_terminator, line)? {
        MAX_RECORD_BYTES => Err(record_too_long_error()),
        length => Ok(length > 0),
    }
}

/// Calls `visit` with the number and text of each line, including its terminator. Errors get the line number.
pub(super) fn for_each_line(text: &mut dyn BufRead, mut visit: impl FnMut(u64, &str) -> Result<()>) -> Result<()> {
    let (line_terminator, mut line) = (detect_line_terminator(text.fill_buf()?), Vec::new());
    for line_number in 1.. {
        line.clear();
        let add_location = |error: Error| error.at(format_args!("line {line_number}"));
        if !read_bounded_line(text, line_terminator, &mut line).map_err(add_location)? {
            break;
        }
        let decoded = std::str::from_utf8(&line).map_err(|_| super::invalid_utf8_error("the line"));
        decoded.and_then(|line| visit(line_number, line)).map_err(add_location)?;
    }
    Ok(())
}

pub(super) fn detect_line_terminator(prefix: &[u8]) -> u8 {
    if prefix.contains(&b'\n') || !prefix.contains(&b'\r') { b'\n' } else { b'\r' }
}

fn record_too_long_error() -> Error {
    Error::new(ErrorKind::Limit, format!("the row is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20))
}

#[inline]
fn strip_line_terminator(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

#[cfg(test)]
mod tests;
