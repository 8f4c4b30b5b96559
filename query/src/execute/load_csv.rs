//! `LOAD CSV`.

use std::sync::Arc;

use itertools::Itertools;
use surmise_common::{Error, Result, format_suggestion};

use crate::datum::Datum;
use crate::interface::CsvRequest;
use crate::logical::expr::{Expr, Slot};
use crate::logical::tables::CSV_POSITION_VARIABLES;
use crate::runtime::batch::FanoutBuilder;
use crate::runtime::context::QueryContext;
use crate::runtime::stage::{BoxedStage, streaming_stage};

pub(super) fn create_load_csv_stage<'a>(
    cx: QueryContext<'a>,
    first_slot: Slot,
    path: &'a Expr,
    separator: Option<u8>,
    output_slots: &'a [Slot],
) -> BoxedStage<'a> {
    let row_slot = first_slot + CSV_POSITION_VARIABLES.len();
    let column_names = cx.state.tables.csv_field_names.get(&row_slot).map(Vec::as_slice);
    streaming_stage(move |batch, next| {
        let host = cx.state.host.ok_or_else(|| Error::query("a rule or an option cannot read files"))?;
        let mut output =
            FanoutBuilder::new(&batch, output_slots, first_slot..=row_slot + column_names.map_or(0, <[_]>::len));
        for index in 0..batch.len {
            let path = cx.evaluate(path, &cx.get_row(&batch, index))?;
            let path = path.as_str().ok_or_else(|| path.make_type_error("LOAD CSV", "a path as a string"))?;
            // Keep downstream errors from the reader, which would attribute them to its current line.
            let (mut header, mut needs_more) = (None, Ok(true));
            host.read_csv(&CsvRequest { path, separator, column_names }, cx.state.context, &mut |record| {
                if let (Some(referenced_columns), true) = (column_names, record.is_header) {
                    let names = record.fields.iter().map(|name| name.unwrap_or_default()).collect_vec();
                    header = Some(CsvHeader::new(cx, record.path, &names, referenced_columns)?);
                    return Ok(true);
                }
                let field = |position: usize| Datum::from(record.fields.get(position).copied().flatten());
                let value = |added_index: usize| match (added_index.checked_sub(CSV_POSITION_VARIABLES.len()), &header)
                {
                    (None, _) if added_index == 0 => record.line_number.into(),
                    (None, _) => record.path.into(),
                    (Some(0), Some(header)) => Datum::Map(
                        header.columns.iter().map(|(name, position)| (name.clone(), field(*position))).collect(),
                    ),
                    (Some(number), Some(header)) => header.referenced_columns[number - 1].map_or(Datum::Null, field),
                    (Some(_), None) => (0..record.fields.len()).map(field).collect(),
                };
                needs_more = output.push(index, value, next);
                Ok(matches!(needs_more, Ok(true)))
            })?;
            if !needs_more? {
                return Ok(false);
            }
        }
        output.flush(next)
    })
}

struct CsvHeader {
    /// Each distinct column name, with its column index.
    columns: Vec<(Arc<str>, usize)>,
    /// The index of each column that the statement references by name.
    referenced_columns: Vec<Option<usize>>,
}

impl CsvHeader {
    fn new(cx: QueryContext<'_>, path: &str, column_names: &[&str], referenced_columns: &[String]) -> Result<Self> {
        // Spreadsheets often export several columns with an empty name.
        if let Some(column_name) = column_names.iter().filter(|column_name| !column_name.is_empty()).duplicates().next()
        {
            return Err(Error::data(format!("two columns are named `{column_name}`. Rename one")));
        }
        for name in referenced_columns.iter().filter(|name| !column_names.contains(&name.as_str())) {
            let hint = match column_names {
                [column_name] if let Some(separator) = column_name.chars().find(|&c| ";\t|,".contains(c)) => {
                    format!(" If it is separated by {separator:?}, add FIELDTERMINATOR {separator:?}")
                }
                _ => format_suggestion(name, column_names.iter().copied()),
            };
            cx.state.context.emit_notice(&format!("{path} has no column `{name}`, so that is null.{hint}"));
        }
        Ok(Self {
            columns: column_names
                .iter()
                .zip(0..)
                .unique_by(|(column_name, _)| *column_name)
                .map(|(&column_name, column_index)| (column_name.into(), column_index))
                .collect(),
            referenced_columns: referenced_columns
                .iter()
                .map(|name| column_names.iter().position(|column_name| column_name == name))
                .collect(),
        })
    }
}
