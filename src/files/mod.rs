//! Input files: finding them, decoding them as text, and reading them as tables.

mod archive;
mod arrow_rows;
mod formats;
mod graphs;
mod header;
mod input;
mod json_lines;
mod json_object;
mod load_csv;
mod map_rows;
mod memory_table;
mod partitions;
mod preview;
mod read_ahead;
mod records;
mod request;
mod source;
mod table;
mod text_rows;
mod typed;
mod workbook;

use std::path::Path;

use surmise_common::{Error, ErrorKind};
use surmise_storage::Value;
use surmise_temporal::{Temporal, TemporalKind};

pub(crate) use formats::{Compression, detect_file_type, reject_unsupported_format};
pub(crate) use graphs::{SOURCE_LABEL_COLUMN, TARGET_LABEL_COLUMN};
#[cfg(feature = "cli")]
pub(crate) use input::decode_text;
pub(crate) use input::{Encoding, InputFile};
pub(crate) use json_lines::json_to_scalar;
pub(crate) use json_object::JsonObject;
pub(crate) use load_csv::read_csv_records;
pub(crate) use records::{Separator, read_bounded_line};
pub(crate) use request::{ColumnReference, HeaderOption, SampleRows, TableOptions, TableRequest, TableRole};
pub(crate) use source::InputSource;
pub(crate) use surmise_common::ColumnSpec;
pub(crate) use table::{TableReader, TableRow};

/// Returns whether a spreadsheet would evaluate `text` as a formula, ignoring leading apostrophes.
/// Export escapes such text with a leading apostrophe, and import removes it.
pub(crate) fn is_spreadsheet_formula(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Strips the leading apostrophe that escapes a spreadsheet formula.
#[inline]
fn unescape_formula(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| is_spreadsheet_formula(rest)).unwrap_or(cell)
}

/// Returns whether the ISO 8601 time, or date and time, in `text` has an offset or a named zone.
pub(crate) fn has_time_zone(text: &str) -> bool {
    text.contains(['Z', '['])
        || text.rsplit('T').next().is_some_and(|time| time.contains(':') && time.contains(['+', '-']))
}

/// Parses `text` in the extended format of ISO 8601, as the kind that its form shows.
fn parse_iso_temporal(text: &str) -> Option<Value> {
    let kind = match (text.contains('T'), text.contains(':'), has_time_zone(text)) {
        _ if text.contains('P') && !text.contains('[') => TemporalKind::Duration,
        (true, _, true) => TemporalKind::DateTime,
        (true, _, false) => TemporalKind::LocalDateTime,
        // This is a date with an offset, which no kind holds.
        (false, true, _) if text.find('-') < text.find(':') && text.contains('-') => return None,
        (false, true, true) => TemporalKind::Time,
        (false, true, false) => TemporalKind::LocalTime,
        (false, false, _) => TemporalKind::Date,
    };
    Temporal::parse(kind, text).ok().map(Value::from)
}

/// Adds the location to `error` if it is a data error.
pub(crate) fn locate_data_error<P: std::fmt::Display>(error: Error, get_location: impl FnOnce() -> P) -> Error {
    if error.kind() == ErrorKind::Data { error.at(get_location()) } else { error }
}

/// Formats `path` and `line` for a message.
pub(crate) fn format_location(path: &Path, line: u64) -> String {
    format!("{}, line {line}", path.display())
}

/// Prefixes a parser's `error`, which may begin with its line number, with `path`.
pub(crate) fn locate_parser_error(error: Error, path: &Path) -> Error {
    let separator = if error.message().starts_with("line ") { ',' } else { ':' };
    Error::new(error.kind(), format!("{}{separator} {error}", path.display()))
}

pub(crate) fn invalid_utf8_error(subject: &str) -> Error {
    Error::data(format!("{subject} is not UTF-8. Save the file as UTF-8, or add OPTIONS {{encoding: 'windows-1252'}}"))
}
