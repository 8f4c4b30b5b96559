//! Reads a delimited text file as a header and rows.

use std::io::{Cursor, Read};
use std::ops::Range;

use surmise_common::{Error, ExecutionContext, Result};

use super::header::Header;
use super::input::TextReader;
use super::preview::Preview;
use super::records::{Dialect, Record, RecordReader, Separator};
use super::{InputFile, TableOptions, invalid_utf8_error, reject_unsupported_format, unescape_formula};

/// The number of leading bytes that are searched for the header.
const PREFIX_BYTES: u64 = 1 << 18;

/// A text file of which only the first bytes have been read.
pub(super) struct PeekedText<'a> {
    pub prefix: Vec<u8>,
    rest: TextReader<'a>,
}

impl<'a> PeekedText<'a> {
    pub fn open(file: &InputFile, options: &TableOptions, context: &'a ExecutionContext) -> Result<Self> {
        let (mut rest, mut prefix) = (file.open_text(options.encoding, context)?, Vec::new());
        ((&mut rest).take(PREFIX_BYTES).read_to_end(&mut prefix).map_err(Error::from))
            .and_then(|_| reject_unsupported_format(&file.name, &prefix))
            .map_err(|error| error.at(file.name.display()))?;
        Ok(Self { prefix, rest })
    }

    /// Parses the prefix with each possible separator, most likely first.
    pub fn build_previews(&self, file: &InputFile, options: &TableOptions) -> Vec<Preview> {
        let bytes = if file.extension() == "csv" { *b",;\t|" } else { *b"\t,;|" };
        let separators = bytes.map(Separator::Byte).into_iter().chain([Separator::Whitespace]).collect();
        Preview::parse_all(&self.prefix, &options.delimiter.map_or(separators, |separator| vec![separator]))
    }

    /// Returns the records that follow the first `line_count` lines, which must lie in the prefix.
    pub fn into_records(mut self, dialect: Dialect, line_count: u64) -> RecordReader<'a> {
        let lines = self.prefix.split_inclusive(|&byte| byte == dialect.line_terminator);
        let skipped_bytes: usize = lines.take(line_count as usize).map(<[u8]>::len).sum();
        let body = Cursor::new(self.prefix.split_off(skipped_bytes)).chain(self.rest);
        RecordReader::new(Box::new(body), dialect, line_count)
    }

    pub fn into_text(self) -> TextReader<'a> {
        Box::new(Cursor::new(self.prefix).chain(self.rest))
    }
}

pub(super) struct TextRowReader<'a> {
    /// `None` once iteration has started.
    pub records: Option<RecordReader<'a>>,
    pub record: Record,
    pub separator: Separator,
    pub allows_short_rows: bool,
    has_space_after_separator: bool,
}

impl<'a> TextRowReader<'a> {
    pub fn new(text: PeekedText<'a>, header: &Header, dialect: Dialect) -> Self {
        Self {
            records: Some(text.into_records(dialect, header.line_number)),
            record: Record { line_number: header.line_number, ..Record::default() },
            separator: dialect.separator,
            allows_short_rows: false,
            has_space_after_separator: header.has_space_after_separator,
        }
    }

    /// Returns whether the current record repeats the header, as in files that were concatenated.
    #[inline]
    pub fn is_repeated_header(&self, column_names: &[String]) -> bool {
        let Record { bytes, fields, .. } = &self.record;
        let matches_name =
            |(field, name): (&Range<usize>, &String)| bytes[field.clone()].trim_ascii() == name.as_bytes();
        fields.len() > 1
            && fields.len() == column_names.len()
            && fields.iter().zip(column_names).rev().all(matches_name)
    }

    #[inline]
    pub fn get_row(&self, column_names: &[String]) -> Result<TextRow<'_>> {
        let text = std::str::from_utf8(&self.record.bytes).map_err(|_| invalid_utf8_error("the row"))?;
        let row =
            TextRow { text, fields: &self.record.fields, has_space_after_separator: self.has_space_after_separator };
        let actual_count = row.fields.len();
        let expected_count =
            column_names.iter().rposition(|column_name| !column_name.is_empty()).map_or(0, |last| last + 1);
        if actual_count < expected_count && !self.allows_short_rows {
            let missing_column = &column_names[actual_count];
            return Err(Error::data(format!(
                "the row has {actual_count} of the {expected_count} columns, and lacks `{missing_column}`. \
                 With OPTIONS {{short_rows: true}}, missing cells are empty"
            )));
        }
        if let Some(extra) =
            (expected_count..actual_count).rfind(|&column_index| !row.get_text(column_index).trim().is_empty())
        {
            return Err(Error::data(format!(
                "the row has {} columns, but the header has {expected_count}. Quote any field that contains the separator",
                extra + 1
            )));
        }
        Ok(row)
    }
}

#[derive(Clone, Copy)]
pub(super) struct TextRow<'a> {
    text: &'a str,
    fields: &'a [Range<usize>],
    has_space_after_separator: bool,
}

impl<'a> TextRow<'a> {
    #[inline]
    pub fn get_text(self, column_index: usize) -> &'a str {
        let mut cell = self.fields.get(column_index).map_or("", |field| &self.text[field.clone()]);
        if self.has_space_after_separator && column_index > 0 {
            cell = cell.strip_prefix(' ').unwrap_or(cell);
        }
        unescape_formula(cell)
    }
}
