//! Detects a table's header and separator from the names of the expected columns.

use std::cmp::Reverse;

use surmise_common::{ColumnSpec, Error, Result, normalize_column_name};

use super::preview::{CommentRow, Preview, PreviewRow};
use super::records::{Comments, Dialect, Separator};
use super::request::SampleRows;

/// The number of leading rows that are searched for the header.
const MAX_HEADER_SEARCH_ROWS: usize = 100;
/// Error messages truncate the list of column names to this length.
const MAX_NAME_LIST_CHARS: usize = 200;

const MISSING_COLUMN_HINT: &str = "Rename or add the column, or map it as in OPTIONS {columns: {id: 'Column name'}}";

/// The columns of the Gene Ontology's annotation format, whose files have no header.
const GAF_COLUMNS: [&str; 17] = [
    "db",
    "db_object_id",
    "db_object_symbol",
    "qualifier",
    "go_id",
    "db_reference",
    "evidence_code",
    "with_from",
    "aspect",
    "db_object_name",
    "db_object_synonym",
    "db_object_type",
    "taxon",
    "date",
    "assigned_by",
    "annotation_extension",
    "gene_product_form_id",
];

/// What is known of the header before the table is read.
#[derive(Clone, PartialEq)]
pub(super) enum HeaderMode {
    /// It is the first line that has the required columns. If there is none, it may be inferred.
    Search,
    /// There is one, whatever its names. The columns only help to find it.
    Present,
    /// There is none, unless a line has the required columns, which are also addressed by position.
    Positional,
    Absent,
    Named(Vec<String>),
}

pub(super) struct Header {
    /// `None` for a sheet.
    pub dialect: Option<Dialect>,
    pub column_names: Vec<String>,
    /// The rows start after this line.
    pub line_number: u64,
    pub has_space_after_separator: bool,
    /// Whether the file itself has no header.
    pub is_supplied: bool,
    pub sample_rows: Vec<Vec<String>>,
}

impl Header {
    fn from_row(preview: &Preview, row: &PreviewRow) -> Self {
        let line_number = row.last_line_number;
        // If the header is the only line with a marker, as in `#id`, rows may begin with one too.
        let has_comments = preview.iter_raw_comments().any(|comment| comment.line_number < row.line_number);
        let get_comments = |dialect: Dialect| if has_comments { dialect.comments } else { Comments::Incidental };
        Self {
            dialect: preview.dialect.map(|dialect| Dialect { comments: get_comments(dialect), ..dialect }),
            column_names: row.cells.clone(),
            line_number,
            has_space_after_separator: row.has_space_after_separator,
            is_supplied: false,
            sample_rows: collect_rows_after(preview, line_number),
        }
    }

    /// Returns the header of a table without one. Rows start after `line_number`.
    fn from_names(preview: &Preview, column_names: Vec<String>, line_number: u64) -> Self {
        let first_row = preview.rows.iter().find(|row| row.line_number > line_number);
        Self {
            dialect: preview.dialect,
            column_names,
            line_number,
            has_space_after_separator: first_row.is_some_and(|row| row.has_space_after_separator),
            is_supplied: true,
            sample_rows: collect_rows_after(preview, line_number),
        }
    }
}

fn collect_rows_after(preview: &Preview, line_number: u64) -> Vec<Vec<String>> {
    preview.rows.iter().filter(|row| row.line_number > line_number).map(|row| row.cells.clone()).collect()
}

/// Chooses among `previews`, which are ordered by the priority of their separators.
pub(super) fn detect_header(
    previews: &[Preview],
    mode: &HeaderMode,
    columns: &[ColumnSpec],
    infer_header: &mut dyn FnMut(&SampleRows) -> Option<Vec<String>>,
) -> Result<Header> {
    let is_gaf_version = |row: &PreviewRow| row.cells.first().is_some_and(|cell| cell.starts_with("gaf-version"));
    let is_gaf = previews[0].comments.iter().any(|comment| is_gaf_version(&comment.unmarked));
    let numbered_header = || {
        let preview = choose_separator(previews, None);
        let width = preview.rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let width = if preview.dialect.is_some() { preview.find_common_width().0 } else { width };
        Header::from_names(
            preview,
            (1..=width).map(|position| format!("column{position}")).collect(),
            find_body_start(preview),
        )
    };
    match mode {
        HeaderMode::Named(names) => Ok(apply_names(previews, names.clone())),
        HeaderMode::Absent => Ok(numbered_header()),
        _ if is_gaf => Ok(apply_names(previews, GAF_COLUMNS.map(String::from).into())),
        HeaderMode::Positional => Ok(find_named_header(previews, columns, false).unwrap_or_else(numbered_header)),
        HeaderMode::Present => {
            Ok(find_named_header(previews, columns, true).unwrap_or_else(|| find_first_header(previews)))
        }
        HeaderMode::Search => {
            let infer = |preview: &Preview| {
                let line_number = find_body_start(preview);
                let mut rows = collect_rows_after(preview, line_number);
                let filled_width =
                    |row: &Vec<String>| row.iter().rposition(|cell| !cell.is_empty()).map(|last| last + 1);
                let width = rows.iter().filter_map(filled_width).max()?;
                rows.iter_mut().for_each(|row| row.truncate(width));
                Some(Header::from_names(preview, infer_header(&rows)?, line_number))
            };
            // Whitespace splits the cells of a table that has another separator.
            let has_other_separator = previews.iter().any(|preview| !is_whitespace(preview) && has_columns(preview));
            let mut candidates = previews.iter().filter(|preview| !(has_other_separator && is_whitespace(preview)));
            find_named_header(previews, columns, false)
                .or_else(|| candidates.find_map(infer))
                .ok_or_else(|| missing_header_error(previews, columns))
        }
    }
}

fn is_whitespace(preview: &Preview) -> bool {
    preview.is_separated_by(Separator::Whitespace)
}

/// Returns whether most rows have the same number of cells, and that is more than one.
fn has_columns(preview: &Preview) -> bool {
    matches!(preview.find_common_width(), (2.., true))
}

/// Returns the preview whose rows have `width` cells, or else the first whose rows have several.
pub(super) fn choose_separator(previews: &[Preview], width: Option<usize>) -> &Preview {
    let has_width = |preview: &&Preview| Some(preview.find_common_width().0) == width;
    let splits_first_row = |preview: &Preview| preview.rows.first().is_some_and(|row| row.cells.len() > 1);
    // The cells of a single column may contain a separator, but its header does not.
    let splits_rows = |preview: &&Preview| {
        has_columns(preview) && (splits_first_row(preview) || std::ptr::eq(*preview, &previews[0]))
    };
    (previews.iter().find(has_width))
        .or_else(|| previews.iter().filter(|preview| !is_whitespace(preview)).find(splits_rows))
        .or_else(|| previews.first().filter(|preview| splits_first_row(preview)))
        .or_else(|| previews.iter().find(|preview| is_whitespace(preview) && has_columns(preview)))
        .unwrap_or(&previews[0])
}

/// Returns the last line before the rows of a table without a header. Such a table may begin with its row count.
fn find_body_start(preview: &Preview) -> u64 {
    match &preview.rows[..] {
        [first, second, ..]
            if first.cells.len() == 1 && second.cells.len() > 1 && first.cells[0].parse::<u64>().is_ok() =>
        {
            first.last_line_number
        }
        // A row may begin with the marker too. Unlike a commented header, it resembles the other rows.
        [first, ..] => {
            let is_row = |comment: &&CommentRow| {
                let cells = &comment.raw.cells;
                let resembles = |row: &PreviewRow| {
                    row.cells[0].chars().next() == cells[0].chars().next()
                        || row.cells.iter().any(|cell| cells.contains(cell))
                };
                cells.len() == first.cells.len()
                    && cells[0].chars().nth(1).is_some_and(char::is_alphanumeric)
                    && preview.rows.iter().any(resembles)
            };
            let marked_rows = preview.comments.iter().rev().take_while(is_row);
            marked_rows.last().map_or(first.line_number, |comment| comment.raw.line_number) - 1
        }
        [] => 0,
    }
}

/// Returns the header `names`. If the file has those names too, their line is not a row.
fn apply_names(previews: &[Preview], names: Vec<String>) -> Header {
    let preview = choose_separator(previews, Some(names.len()));
    let normalize = |names: &[String]| Vec::from_iter(names.iter().map(|name| normalize_column_name(name)));
    let own_header =
        preview.iter_raw_comments().chain(preview.rows.first()).find(|row| normalize(&row.cells) == normalize(&names));
    Header::from_names(preview, names, own_header.map_or_else(|| find_body_start(preview), |row| row.last_line_number))
}

/// Iterates over the comments that have as many cells as the rows, last first.
fn iter_comment_headers(preview: &Preview) -> impl Iterator<Item = &PreviewRow> {
    let width = preview.rows.first().map(|row| row.cells.len());
    let rows = preview.comments.iter().rev().flat_map(|comment| {
        let unmarked = Some(&comment.unmarked).filter(|row| !row.cells[0].is_empty());
        unmarked.into_iter().chain([&comment.raw])
    });
    rows.filter(move |row| width.is_none_or(|width| row.cells.len() == width))
}

/// Iterates over the rows that follow only titles, which have fewer cells.
fn iter_leading_rows(preview: &Preview) -> impl Iterator<Item = &PreviewRow> {
    let mut max_cell_count = 0;
    preview.rows.iter().take(MAX_HEADER_SEARCH_ROWS).filter(move |row| {
        let previous_max = max_cell_count;
        max_cell_count = max_cell_count.max(row.count_filled_cells());
        max_cell_count > previous_max
    })
}

/// Returns the first line that has all the required `columns`. If `are_hints`, any row could match them by chance.
fn find_named_header<'a>(previews: &'a [Preview], columns: &[ColumnSpec], are_hints: bool) -> Option<Header> {
    let required_columns = || columns.iter().filter(|column| column.required);
    required_columns().next()?;
    let has_names = |row: &&PreviewRow| required_columns().all(|column| column.find_index(&row.cells).is_some());
    let find_row = |preview: &'a Preview| match preview {
        _ if is_whitespace(preview) => preview.rows.first().filter(has_names).filter(|row| {
            // Otherwise it is a title with one of the names among its words.
            previews.len() == 1 || preview.find_common_width() == (row.cells.len(), true)
        }),
        _ if are_hints => iter_leading_rows(preview).find(has_names),
        _ => preview.rows.iter().take(MAX_HEADER_SEARCH_ROWS).find(has_names),
    };
    let find_comment = |preview: &'a Preview| {
        let raw_rows = preview.iter_raw_comments().filter(|_| !is_whitespace(preview));
        iter_comment_headers(preview).chain(raw_rows).find(has_names)
    };
    let choose_best = |find: &dyn Fn(&'a Preview) -> Option<&'a PreviewRow>| {
        let candidates = previews.iter().filter_map(|preview| Some((preview, find(preview)?)));
        candidates.min_by_key(|(preview, row)| (is_whitespace(preview), row.line_number, Reverse(row.cells.len())))
    };
    choose_best(&find_row).or_else(|| choose_best(&find_comment)).map(|(preview, row)| Header::from_row(preview, row))
}

/// Returns the first line that is not a title or a comment in prose.
fn find_first_header(previews: &[Preview]) -> Header {
    let other_previews =
        &previews[..previews.len() - usize::from(previews.len() > 1 && previews.last().is_some_and(is_whitespace))];
    let preview = choose_separator(other_previews, None);
    let is_name_list = |row: &&PreviewRow| {
        row.cells.len() > 1
            && (preview.is_separated_by(Separator::TAB) || !row.cells.iter().any(|cell| cell.contains(' ')))
    };
    let is_title =
        |row: &&PreviewRow| row.cells.len() == 1 && row.cells[0].contains([' ', '=']) && has_columns(preview);
    let row = (iter_comment_headers(preview).find(is_name_list))
        .or_else(|| preview.rows.iter().find(|row| !is_title(row)))
        .or_else(|| preview.iter_raw_comments().next());
    Header::from_row(preview, row.unwrap_or(&PreviewRow::default()))
}

/// Formats `column_names` for a message. Returns `None` if they are not text.
fn format_column_names(column_names: &[String]) -> Option<String> {
    let text: String = column_names.join(", ").chars().take(MAX_NAME_LIST_CHARS).collect();
    let is_binary = text.contains(|c: char| c == char::REPLACEMENT_CHARACTER || c.is_control() && !c.is_whitespace());
    (!is_binary).then(|| if text.is_empty() { "none".into() } else { text.replace(['\t', '\n', '\r'], " ") })
}

fn format_missing_column_hint(missing_columns: &[&ColumnSpec]) -> String {
    match missing_columns {
        [column] if column.names[0] == "type" => {
            "Add the column, or name the type as in IMPORT EDGES ()-[:TYPE]->()".into()
        }
        _ => MISSING_COLUMN_HINT.into(),
    }
}

pub(super) fn missing_column_error(column_names: &[String], missing: &ColumnSpec) -> Error {
    let actual_names = format_column_names(column_names).unwrap_or_else(|| "not text".into());
    let hint = format_missing_column_hint(&[missing]);
    Error::data(format!("there is no column `{}`. The columns are: {actual_names}. {hint}", missing.names[0]))
}

fn missing_header_error(previews: &[Preview], columns: &[ColumnSpec]) -> Error {
    let required_columns = || columns.iter().filter(|column| column.required);
    let find_missing = |row: &PreviewRow| {
        required_columns().filter(|column| column.find_index(&row.cells).is_none()).collect::<Vec<_>>()
    };
    let format_names = |columns: &[&ColumnSpec]| {
        columns.iter().map(|column| format!("`{}`", column.names[0])).collect::<Vec<_>>().join(", ")
    };
    let candidates = previews.iter().flat_map(|preview| {
        let row_count = if is_whitespace(preview) { 1 } else { MAX_HEADER_SEARCH_ROWS };
        let comments = iter_comment_headers(preview).map(|row| (row, false));
        preview.rows.iter().take(row_count).zip(0..).map(|(row, index)| (row, index == 0)).chain(comments)
    });
    // A data row can match a name by chance, so a later line counts only if it has over half of the required columns.
    let rank = |&(row, is_first): &(&PreviewRow, bool)| {
        let (missing_count, required_count) = (find_missing(row).len(), required_columns().count());
        let distance = if is_first || 2 * missing_count < required_count { missing_count } else { required_count };
        (distance, !is_first, row.cells.len() == 1, row.line_number)
    };
    let Some((nearest, _)) = candidates.min_by_key(rank) else {
        let names = format_names(&Vec::from_iter(required_columns()));
        return Error::data(format!("the file is empty. It needs a header with {names}"));
    };
    let Some(actual_names) = format_column_names(&nearest.cells) else {
        return Error::data(format!(
            "line {} is not UTF-8 text. If the file is a table, name its encoding as in OPTIONS {{encoding: 'utf-16le'}}",
            nearest.line_number
        ));
    };
    let missing_columns = find_missing(nearest);
    let example_names =
        required_columns().map(|column| format!("'{}'", column.names[0])).collect::<Vec<_>>().join(", ");
    Error::data(format!(
        "no header has the column {}. Line {} has: {actual_names}. {}. If the file has no header, name all its columns \
         as in OPTIONS {{header: [{example_names}]}}",
        format_names(&missing_columns),
        nearest.line_number,
        format_missing_column_hint(&missing_columns),
    ))
}
