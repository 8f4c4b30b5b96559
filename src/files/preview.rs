//! The first rows of a table, from which its header and separator are detected.

use super::records::{Comments, Dialect, Record, RecordReader, Separator, detect_line_terminator};

pub(super) const MAX_PREVIEW_ROWS: usize = 1000;
const COMMENT_MARKERS: [u8; 3] = *b"#!%";

#[derive(Clone, Default)]
pub(super) struct PreviewRow {
    /// 1-based.
    pub line_number: u64,
    /// The line on which the row ends.
    pub last_line_number: u64,
    /// Trimmed.
    pub cells: Vec<String>,
    /// Whether a space follows every separator, as is common in manually written files.
    pub has_space_after_separator: bool,
}

impl PreviewRow {
    fn from_record(record: &Record, last_line_number: u64) -> Self {
        let cells = || record.fields.iter().map(|field| String::from_utf8_lossy(&record.bytes[field.clone()]));
        Self {
            line_number: record.line_number,
            last_line_number,
            cells: cells().map(|cell| super::unescape_formula(cell.trim()).to_owned()).collect(),
            has_space_after_separator: record.fields.len() > 1 && cells().skip(1).all(|cell| cell.starts_with(' ')),
        }
    }

    pub fn count_filled_cells(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// The first non-blank rows of a sheet, or of a text in one dialect.
#[derive(Default)]
pub(super) struct Preview {
    /// `None` for a sheet.
    pub dialect: Option<Dialect>,
    /// The comments at the start of the file, as they are and without their markers.
    pub comments: Vec<CommentRow>,
    pub rows: Vec<PreviewRow>,
}

pub(super) struct CommentRow {
    pub raw: PreviewRow,
    pub unmarked: PreviewRow,
}

impl Preview {
    /// Parses `prefix` with each of `separators` that occurs in it, and always with the first.
    pub fn parse_all(prefix: &[u8], separators: &[Separator]) -> Vec<Self> {
        let occurs = |&(index, separator): &(usize, &Separator)| match separator {
            _ if index == 0 => true,
            Separator::Byte(byte) => prefix.contains(byte),
            Separator::Whitespace => prefix.contains(&b' '),
        };
        separators.iter().enumerate().filter(occurs).map(|(_, &separator)| Self::parse(prefix, separator)).collect()
    }

    fn parse(prefix: &[u8], separator: Separator) -> Self {
        let line_terminator = detect_line_terminator(prefix);
        let mut dialect = Dialect { separator, line_terminator, comments: Comments::None };
        let marker = prefix.trim_ascii_start().first().copied().filter(|byte| COMMENT_MARKERS.contains(byte));
        let (mut comments, mut body, mut line_count) = (Vec::new(), prefix, 0);
        for line in prefix.split_inclusive(|&byte| byte == line_terminator) {
            if !line.trim_ascii().is_empty() && line.first().copied() != marker {
                break;
            }
            let unmarked = &line[line.iter().take_while(|&&byte| Some(byte) == marker).count()..];
            let parse_line = |text| read_rows(text, dialect, line_count).pop();
            comments.extend(
                parse_line(line)
                    .zip(parse_line(unmarked.trim_ascii_start()))
                    .map(|(raw, unmarked)| CommentRow { raw, unmarked }),
            );
            (body, line_count) = (&body[line.len()..], line_count + 1);
        }
        dialect.comments = marker.map_or(Comments::Incidental, Comments::Marked);
        Self { rows: read_rows(body, dialect, line_count), dialect: Some(dialect), comments }
    }

    pub fn iter_raw_comments(&self) -> impl Iterator<Item = &PreviewRow> {
        self.comments.iter().map(|comment| &comment.raw)
    }

    pub fn is_separated_by(&self, separator: Separator) -> bool {
        self.dialect.is_some_and(|dialect| dialect.separator == separator)
    }

    /// Returns the most common number of cells in a row, and whether most rows have it.
    pub fn find_common_width(&self) -> (usize, bool) {
        let mut widths: Vec<usize> = self.rows.iter().map(|row| row.cells.len()).collect();
        widths.sort_unstable();
        let largest_group = widths.chunk_by(|a, b| a == b).max_by_key(|group| group.len()).unwrap_or_default();
        (largest_group.first().copied().unwrap_or(0), 2 * largest_group.len() > widths.len())
    }
}

/// Returns the first non-blank rows of `text`, without those that are malformed.
fn read_rows(text: &[u8], dialect: Dialect, lines_read: u64) -> Vec<PreviewRow> {
    let mut records = RecordReader::new(Box::new(text), dialect, lines_read);
    let (mut record, mut rows) = (Record::default(), Vec::new());
    while rows.len() < MAX_PREVIEW_ROWS {
        match records.read_record(&mut record, 0) {
            Ok(false) => break,
            Ok(true) if !record.is_blank() => rows.push(PreviewRow::from_record(&record, records.lines_read)),
            _ => {}
        }
    }
    rows
}
