//! Reads a sheet of an Excel workbook (`.xlsx`).

use std::fs::File;
use std::io::{self, BufReader};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use surmise_common::{Error, ErrorKind, ExecutionContext, Result, catch_panic};
use surmise_storage::Value;
use surmise_temporal::{DAY, SECOND, Temporal, TemporalKind};

use super::archive::{for_each_zip_member, suits_role};
use super::header::{Header, HeaderMode, detect_header};
use super::memory_table::{MemoryTable, TableOrigin};
use super::preview::{MAX_PREVIEW_ROWS, Preview, PreviewRow};
use super::typed::coerce_cell;
use super::{InputFile, TableRequest, reject_unsupported_format};
use crate::frames::split_days;

/// Excel's own limit.
const MAX_COLUMNS: usize = 1 << 14;
/// Excel stores every number as a float. Integers up to this size are exact.
const MAX_EXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
/// The estimated memory usage of a byte of the shared strings, which the library loads whole.
const BYTES_PER_SHARED_BYTE: usize = 2;

type Workbook = Xlsx<BufReader<File>>;

pub(super) fn is_workbook(file: &InputFile) -> bool {
    file.frame.is_none() && matches!(file.extension().as_str(), "xlsx" | "xlsm")
}

/// Reads the sheet that the options name, or else the first visible one that has the required columns.
pub(super) fn read_sheet(
    file: &InputFile,
    request: TableRequest,
    mode: &HeaderMode,
    context: &ExecutionContext,
) -> Result<(MemoryTable, Header)> {
    let add_path_context = |error: Error| error.at(file.name.display());
    let _memory = context.reserve_memory(BYTES_PER_SHARED_BYTE * measure_shared_parts(file, context)?)?;
    let mut workbook: Workbook = try_decode(|| calamine::open_workbook(&file.path)).map_err(add_path_context)?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| match &request.options.sheet {
        Some(name) => sheet.name.eq_ignore_ascii_case(name),
        None => sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible,
    });
    let mut sheet_names: Vec<String> = sheets.map(|sheet| sheet.name.clone()).collect();
    sheet_names.sort_by_key(|name| !suits_role(name, request.role));
    let mut first_error = None;
    for name in &sheet_names {
        let add_sheet_context = |error: Error| error.at(format_args!("{}, sheet `{name}`", file.name.display()));
        let (mut table, column_count) = read_cells(&mut workbook, name, context).map_err(add_sheet_context)?;
        match detect_header(&[build_preview(&table, column_count)], mode, request.columns, request.infer_header) {
            Ok(header) => {
                if sheet_names.len() > 1 {
                    let path = file.name.display();
                    context.emit_notice(&format!(
                        "{path}: only the sheet `{name}` is read. The option `sheet` names another"
                    ));
                }
                table.remove_leading_rows(header.line_number);
                table.column_names.clone_from(&header.column_names);
                table.column_names.resize(column_count.max(header.column_names.len()), String::new());
                return Ok((table, header));
            }
            Err(error) => _ = first_error.get_or_insert(add_sheet_context(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| {
        let name = request.options.sheet.as_ref().map_or("that is visible".into(), |name| format!("`{name}`"));
        add_path_context(Error::data(format!(
            "there is no sheet {name}. The sheets are: {}",
            workbook.sheet_names().join(", ")
        )))
    }))
}

/// Decompresses the workbook within the expansion limit, and returns the size of its parts other than the sheets.
fn measure_shared_parts(file: &InputFile, context: &ExecutionContext) -> Result<usize> {
    let mut prefix = Vec::new();
    io::Read::read_to_end(&mut io::Read::take(file.open_raw(context)?, 8), &mut prefix)?;
    if !prefix.starts_with(b"PK") {
        reject_unsupported_format(&file.name, &prefix).map_err(|error| error.at(file.name.display()))?;
    }
    let mut shared_bytes = 0;
    for_each_zip_member(&file.name, file.open_raw(context)?, &mut |name, content| {
        let size = io::copy(content, &mut io::sink()).map_err(|error| Error::from(error).at(file.name.display()))?;
        shared_bytes += if name.contains("worksheets/") || name.contains("media/") { 0 } else { size as usize };
        Ok(true)
    })?;
    Ok(shared_bytes)
}

/// Runs `decode`, and converts an error or a panic to a data error.
fn try_decode<T, E: std::fmt::Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let decode_error = |cause: &dyn std::fmt::Display| Error::data(format!("it cannot be read as a workbook: {cause}"));
    catch_panic(decode).ok_or_else(|| decode_error(&"a part is malformed"))?.map_err(|error| decode_error(&error))
}

/// Returns the non-blank rows of a sheet, and its number of columns.
fn read_cells(workbook: &mut Workbook, name: &str, context: &ExecutionContext) -> Result<(MemoryTable, usize)> {
    let mut table = MemoryTable::new(TableOrigin::Sheet, &[], context)?;
    let mut cells = try_decode(|| workbook.worksheet_cells_reader(name))?;
    let (mut current_row, mut column_count) = (None, 0);
    for cell_index in 0.. {
        context.check_cancelled_periodically(cell_index)?;
        let add_row_context = |error: Error| error.at(format_args!("after row {}", current_row.unwrap_or(0)));
        let Some(cell) = try_decode(|| cells.next_cell()).map_err(add_row_context)? else { break };
        let (value, (row_index, column_index)) = (convert_cell(cell.get_value()), cell.get_position());
        if column_index as usize >= MAX_COLUMNS {
            return Err(Error::new(ErrorKind::Limit, format!("it has more than {MAX_COLUMNS} columns")));
        } else if value.is_null() {
            continue;
        }
        let row_number = u64::from(row_index) + 1;
        if let Some(finished_row) = current_row.replace(row_number).filter(|&previous| previous != row_number) {
            table.push_row(finished_row, &[])?;
        }
        column_count = column_count.max(column_index as usize + 1);
        table.push_cell_at(column_index as usize, value)?;
    }
    current_row.map_or(Ok(()), |row_number| table.push_row(row_number, &[]))?;
    Ok((table, column_count))
}

fn convert_cell(cell: &DataRef) -> Value {
    let convert_text = |text: &str| if text.trim().is_empty() { Value::Null } else { text.into() };
    match cell {
        DataRef::Empty | DataRef::Error(calamine::CellErrorType::NA) => Value::Null,
        DataRef::Bool(boolean) => Value::Bool(*boolean),
        DataRef::Int(int) => Value::Int(*int),
        DataRef::Float(float) if float.fract() == 0.0 && float.abs() <= MAX_EXACT_INTEGER => Value::Int(*float as i64),
        DataRef::Float(float) => Value::Float(*float),
        DataRef::SharedString(text) => convert_text(text),
        DataRef::String(text) => convert_text(text),
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            super::parse_iso_temporal(text).unwrap_or_else(|| convert_text(text))
        }
        DataRef::DateTime(serial) => convert_serial_date(serial),
        DataRef::Error(error) => error.to_string().as_str().into(),
    }
}

/// A number that is formatted as a date, but is none, stays a number.
fn convert_serial_date(serial: &ExcelDateTime) -> Value {
    const MILLISECOND: i128 = SECOND / 1000;
    let (year, month, day, hour, minute, second, millisecond) = serial.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let time = format!("{hour:02}:{minute:02}:{second:02}.{millisecond:03}");
    let temporal = match serial.as_f64() {
        days if serial.is_duration() => {
            split_days(i128::from((days * (DAY / MILLISECOND) as f64).round() as i64) * MILLISECOND)
        }
        days @ ..0.0 => return Value::Float(days),
        0.0..1.0 => Temporal::parse(TemporalKind::LocalTime, &time),
        days if days.fract() == 0.0 => Temporal::parse(TemporalKind::Date, &date),
        _ => Temporal::parse(TemporalKind::LocalDateTime, &format!("{date}T{time}")),
    };
    temporal.map_or(Value::Float(serial.as_f64()), Value::from)
}

fn build_preview(table: &MemoryTable, column_count: usize) -> Preview {
    let rows = table.iter_rows().take(MAX_PREVIEW_ROWS).map(|(line_number, values)| {
        let mut cells = vec![String::new(); column_count];
        for (column_index, value) in values {
            coerce_cell(value.clone(), true).as_str().unwrap_or_default().trim().clone_into(&mut cells[column_index]);
        }
        PreviewRow { line_number, last_line_number: line_number, cells, has_space_after_separator: false }
    });
    Preview { rows: rows.collect(), ..Preview::default() }
}
