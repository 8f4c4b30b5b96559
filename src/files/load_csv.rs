//! The records of `LOAD CSV`, whose cells are all strings.

use std::borrow::Cow;

use surmise_common::{ColumnSpec, Error, ExecutionContext, Result};
use surmise_query::{CsvRecord, CsvRequest, CsvVisitor};

use super::header::{HeaderMode, choose_separator};
use super::read_ahead::for_each_record;
use super::records::{Comments, Dialect};
use super::text_rows::PeekedText;
use super::{
    InputFile, Separator, TableOptions, TableReader, TableRequest, TableRole, TableRow, format_location, graphs,
    locate_data_error, typed, unescape_formula, workbook,
};

/// Passes the header of `file`, if any, and each non-blank record to `visit`. Returns false as soon as `visit` does.
pub(crate) fn read_csv_records<'a>(
    file: &InputFile<'a>,
    request: &CsvRequest,
    context: &'a ExecutionContext,
    visit: &mut CsvVisitor,
) -> Result<bool> {
    let options = &TableOptions { delimiter: request.separator.map(Separator::Byte), ..TableOptions::default() };
    let (path, mut should_continue) = (&*file.name.to_string_lossy(), true);
    let mut visit_fields = |fields: &[Option<&str>], line_number: u64, is_header: bool| {
        should_continue = visit(&CsvRecord { fields, path, line_number, is_header })?;
        Ok(should_continue)
    };
    if request.column_names.is_none() && !typed::is_typed(file) && !workbook::is_workbook(file) {
        let text = PeekedText::open(file, options, context)?;
        if graphs::detect_format(file, &text.prefix, options).is_none() {
            read_text_records(file, text, options, &mut visit_fields)?;
            return Ok(should_continue);
        }
    }
    let names = Vec::from_iter(request.column_names.into_iter().flatten().map(|name| [name.as_str()]));
    let columns = &Vec::from_iter(names.iter().map(|name| ColumnSpec::required(name)));
    let table_request = TableRequest { role: TableRole::Other, columns, options, infer_header: &mut |_| None };
    let mut table = TableReader::open_body(file, table_request, &HeaderMode::Present, context)?;
    table.allow_short_rows();
    let header = Vec::from_iter(table.column_names().iter().map(|name| Some(name.as_str())));
    let column_count = header.len();
    if column_count > 0 && visit_fields(&header, 1, true).map_err(|error| locate_data_error(error, || path))? {
        table.for_each_row(|table| {
            let result = table.get_row().and_then(|row| {
                if table.separator().is_some() {
                    let get_field =
                        |index| Some(row.get_text(index)).filter(|text| !text.is_empty() || row.is_string(index));
                    return visit_fields(&Vec::from_iter((0..column_count).map(get_field)), row.line_number(), false);
                }
                let cells =
                    (0..column_count).map(|index| format_typed_cell(&row, index)).collect::<Result<Vec<_>>>()?;
                visit_fields(&Vec::from_iter(cells.iter().map(Option::as_deref)), row.line_number(), false)
            });
            result.map_err(|error| locate_data_error(error, || table.current_location()))
        })?;
    }
    Ok(should_continue)
}

/// Formats a list or a map as JSON, as `EXPORT` does.
fn format_typed_cell<'a>(row: &TableRow<'a>, column_index: usize) -> Result<Option<Cow<'a, str>>> {
    Ok(match row.get_text(column_index) {
        "" => match row.get_value(column_index).filter(|value| !value.is_null()) {
            Some(value) => {
                Some(crate::export::to_plain_text(&crate::frames::to_public_value(&value))?.into_owned().into())
            }
            None => None,
        },
        text => Some(text.into()),
    })
}

/// Reads every line as a record, however many fields it has.
fn read_text_records(
    file: &InputFile,
    text: PeekedText,
    options: &TableOptions,
    mut visit_fields: impl FnMut(&[Option<&str>], u64, bool) -> Result<bool>,
) -> Result<()> {
    let mut previews = text.build_previews(file, options);
    previews.retain(|preview| !preview.is_separated_by(Separator::Whitespace));
    let dialect = choose_separator(&previews, None).dialect.expect("a preview of text has a dialect");
    for_each_record(&file.name, text.into_records(Dialect { comments: Comments::None, ..dialect }, 0), 0, |record| {
        let get_location = || format_location(&file.name, record.line_number);
        let encoding_error = |_| Error::data("the row is not UTF-8. Save the file as UTF-8").at(get_location());
        let text = std::str::from_utf8(&record.bytes).map_err(encoding_error)?;
        let fields = record.fields.iter().enumerate().map(|(index, field)| {
            (!field.is_empty() || record.is_quoted(index)).then(|| unescape_formula(&text[field.clone()]))
        });
        visit_fields(&Vec::from_iter(fields), record.line_number, false)
            .map_err(|error| locate_data_error(error, get_location))
    })
}
