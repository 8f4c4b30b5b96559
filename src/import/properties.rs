//! Property columns. In CSV a column's type is inferred from all its cells, so they are buffered until end of input.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use surmise_common::{ColumnAnnotation, Error, ExecutionContext, Reservation, Result};
use surmise_storage::{Graph, KeyId, Value};

use super::ImportOptions;
use super::cell_types::{CellType, DeclaredType};
use super::numbers::{DecimalMark, NumberProfile, choose_number_types, parse_number};
use crate::files::{Separator, TableReader, TableRow};

/// The minimum number of rows in a parallel task.
const MIN_ROWS_PER_TASK: usize = 1 << 15;
/// The name of a node's own `id` property, if another column identifies the node.
pub(super) const ORIGINAL_ID_KEY: &str = "original_id";

/// A column that becomes a property.
pub(super) struct PropertyColumn {
    pub column_index: usize,
    pub name: String,
    pub declared_type: Option<DeclaredType>,
    /// Whether the user chose the name.
    pub is_mapped: bool,
}

/// Returns the columns of `table` other than its expected columns.
pub(super) fn select_property_columns(
    table: &TableReader,
    options: &ImportOptions,
    context: &ExecutionContext,
) -> Result<Vec<PropertyColumn>> {
    // If every column name is capitalized, including the expected columns, the case is only presentational.
    let is_capitalized = !table.is_from_graph_file()
        && table.column_names().iter().all(|name| !name.starts_with(char::is_lowercase) && !name.contains(':'));
    let (mut columns, mut lowercased_names) = (Vec::new(), Vec::new());
    for (column_index, mapped_name) in table.iter_extra_columns() {
        let column_name = &table.column_names()[column_index];
        let annotation = |name| ColumnAnnotation::parse(name).filter(|_| !table.is_from_graph_file());
        if mapped_name.is_none() && annotation(column_name).is_some_and(|found| found.matches_name(":ignore")) {
            continue;
        }
        let parse_declaration = |name| DeclaredType::from_annotation(&annotation(name)?, options);
        let own_name = mapped_name.unwrap_or(column_name);
        let (mut name, mut declared_type) = match parse_declaration(own_name) {
            Some((name, declared_type)) => (name.to_owned(), Some(declared_type)),
            None => (own_name.to_owned(), parse_declaration(column_name).map(|(_, declared_type)| declared_type)),
        };
        if declared_type.is_none() && ["name", "id"].iter().any(|reserved| name.eq_ignore_ascii_case(reserved)) {
            let is_literal = table.is_from_graph_file()
                && table.column_names().iter().filter(|other| other.eq_ignore_ascii_case(&name)).count() > 1;
            (name, declared_type) = (if is_literal { name } else { name.to_lowercase() }, Some(DeclaredType::TEXT));
        } else if is_capitalized && mapped_name.is_none() && name != name.to_lowercase() {
            name = name.to_lowercase();
            lowercased_names.push(format!("`{name}`"));
        }
        columns.push(PropertyColumn { column_index, name, declared_type, is_mapped: mapped_name.is_some() });
    }
    if !lowercased_names.is_empty() {
        context.emit_notice(&format!("the properties are named in lower case: {}", lowercased_names.join(", ")));
    }
    Ok(columns)
}

/// Keeps a column named `id` of a table in which another column identifies the nodes.
pub(super) fn rename_id_property(table: &TableReader, columns: &mut [PropertyColumn], context: &ExecutionContext) {
    for column in columns.iter_mut().filter(|column| column.name == "id") {
        column.name = ORIGINAL_ID_KEY.into();
        let path = table.path().display();
        context.emit_notice(&format!(
            "{path}: `id` is imported as `{ORIGINAL_ID_KEY}`, because another column identifies the nodes"
        ));
    }
}

pub(super) fn require_distinct_names<'a>(
    table: &TableReader,
    columns: impl IntoIterator<Item = &'a PropertyColumn>,
) -> Result<()> {
    let mut names = FxHashSet::default();
    columns.into_iter().find(|column| !names.insert(&column.name)).map_or(Ok(()), |column| {
        Err(Error::data(format!("two columns are named `{}`. Rename one", column.name)).at(table.path().display()))
    })
}

/// Interns up to `MAX_STRINGS` distinct strings of a column. Interned strings are stored and loaded only once.
#[derive(Default)]
struct StringInterner(FxHashSet<Arc<str>>);

impl StringInterner {
    const MAX_STRINGS: usize = 2048;

    /// Also packs a list of floats, so that it equals the stored one.
    fn intern(&mut self, mut value: Value) -> Value {
        value.pack_floats();
        if let (Value::String(text), ..Self::MAX_STRINGS) = (&mut value, self.0.len()) {
            match self.0.get(text) {
                Some(interned) => *text = interned.clone(),
                None => _ = self.0.insert(text.clone()),
            }
        }
        value
    }
}

#[derive(Default)]
struct ColumnBuffer {
    key: KeyId,
    column_index: usize,
    declared_type: Option<DeclaredType>,
    text: String,
    end_offsets: Vec<usize>,
    /// Replaces `text` if the table has typed cells.
    values: Vec<Value>,
    interner: StringInterner,
}

impl ColumnBuffer {
    fn get(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |previous| self.end_offsets[previous])..self.end_offsets[row]]
    }

    /// Iterates over the cells. It ends early if the statement is cancelled, so callers must check `context` afterwards.
    fn iter(&self, context: &ExecutionContext) -> impl Iterator<Item = &str> {
        let rows = (0..self.end_offsets.len()).take_while(|&row| context.check_cancelled_periodically(row).is_ok());
        rows.map(|row| self.get(row))
    }

    /// A workbook often stores numbers as text. If this column has text among its numbers, its type is inferred as in CSV.
    fn convert_sheet_cells_to_text(&mut self) {
        let is_plain =
            |value: &Value| matches!(value, Value::Null | Value::Int(_) | Value::Float(_) | Value::String(_));
        if self.declared_type.is_none()
            && self.values.iter().any(|value| value.as_str().is_some())
            && self.values.iter().all(is_plain)
        {
            for value in std::mem::take(&mut self.values) {
                match value {
                    Value::Null => {}
                    Value::String(text) => self.text.push_str(&text),
                    number => self.text.push_str(&number.to_string()),
                }
                self.end_offsets.push(self.text.len());
            }
        }
    }

    fn is_boolean(&self, context: &ExecutionContext) -> bool {
        let parse_cells = || self.iter(context).map(|cell| CellType::Boolean.parse_cell(cell));
        parse_cells().all(|value| value.is_some()) && parse_cells().any(|value| value != Some(Value::Null))
    }

    /// Returns the index of the first non-numeric row, if most non-empty cells look numeric.
    fn find_non_numeric_row(&self, context: &ExecutionContext) -> Option<usize> {
        let is_numeric = |cell: &&str| {
            !cell.starts_with(char::is_alphabetic)
                && parse_number(&cell.trim().replace([',', ' ', '\u{a0}'], "")).is_some()
        };
        let numeric_count = self.iter(context).filter(is_numeric).count();
        let is_mostly_numeric =
            numeric_count > 0 && 2 * numeric_count > self.iter(context).filter(|cell| !cell.is_empty()).count();
        is_mostly_numeric
            .then(|| self.iter(context).position(|cell| CellType::Number(None).parse_cell(cell).is_none()))?
    }
}

/// Buffers the property cells of a table's rows.
pub(super) struct PropertyColumnsBuilder {
    columns: Vec<ColumnBuffer>,
    line_numbers: Vec<u64>,
    decimal_mark: Option<DecimalMark>,
    /// The values of the current row, if the table has typed cells.
    row_values: Vec<Value>,
    memory: Reservation,
}

impl PropertyColumnsBuilder {
    pub fn new(
        columns: &[PropertyColumn],
        graph: &mut Graph,
        decimal_mark: Option<DecimalMark>,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let create_buffer = |column: &PropertyColumn| {
            let (key, declared_type) = (graph.intern_key(&column.name), column.declared_type.clone());
            ColumnBuffer { key, column_index: column.column_index, declared_type, ..ColumnBuffer::default() }
        };
        let (columns, memory) = (columns.iter().map(create_buffer).collect(), context.reserve_memory(0)?);
        Ok(Self { columns, line_numbers: Vec::new(), decimal_mark, row_values: Vec::new(), memory })
    }

    /// Appends the cells of `row`. Fails, and appends nothing, if a cell does not match its column's declared type.
    #[inline]
    pub fn push(&mut self, row: &TableRow) -> Result<()> {
        if self.columns.is_empty() {
            return Ok(());
        }
        let parse_declared = |column: &ColumnBuffer, declared_type: &DeclaredType, cell: &str| {
            declared_type.parse_cell(cell).ok_or_else(|| {
                let column_name = &row.table.column_names()[column.column_index];
                Error::data(format!("{cell:?} does not match the type that the column header `{column_name}` declares"))
            })
        };
        let mut bytes = 0;
        self.row_values.clear();
        for column in &self.columns {
            let declared_type = column.declared_type.as_ref().filter(|declared_type| !declared_type.is_text());
            match (row.get_value(column.column_index), declared_type) {
                (Some(Value::String(text)), Some(declared_type)) => {
                    self.row_values.push(parse_declared(column, declared_type, &text)?)
                }
                (Some(value), _) => self.row_values.push(value),
                (None, declared_type) => {
                    let cell = row.get_text(column.column_index);
                    let value =
                        declared_type.map(|declared_type| parse_declared(column, declared_type, cell)).transpose()?;
                    bytes += 2 * cell.len() + size_of::<usize>() + size_of::<Value>();
                    bytes += value.map_or(0, |value| size_of_val(value.as_list_items()));
                }
            }
        }
        if !self.row_values.is_empty() {
            for (column, value) in self.columns.iter_mut().zip(self.row_values.drain(..)) {
                bytes += 2 * size_of::<Value>() + value.as_str().map_or(size_of_val(value.as_list_items()), str::len);
                column.values.push(column.interner.intern(value));
            }
            self.line_numbers.extend(row.table.is_sheet().then(|| row.line_number()));
            return self.memory.grow(bytes);
        }
        self.memory.grow(bytes)?;
        for column in &mut self.columns {
            column.text.push_str(row.get_text(column.column_index));
            column.end_offsets.push(column.text.len());
        }
        self.line_numbers.push(row.line_number());
        Ok(())
    }

    /// Returns the type of each column. Emits a notice for each mostly numeric column that remains text.
    fn infer_types(&self, table: &TableReader, context: &ExecutionContext) -> Vec<DeclaredType> {
        let profile_column = |column: &ColumnBuffer| match column.declared_type {
            Some(_) => NumberProfile::default(),
            None => NumberProfile::from_cells(column.iter(context), self.decimal_mark),
        };
        let profiles: Vec<_> = self.columns.par_iter().map(profile_column).collect();
        let has_semicolons = table.separator() == Some(Separator::Byte(b';'));
        let number_types = choose_number_types(&profiles, self.decimal_mark, has_semicolons);
        let infer_type = |((column, profile), number_type): ((&ColumnBuffer, &NumberProfile), Option<CellType>)| {
            let inferred_type = || number_type.or_else(|| column.is_boolean(context).then_some(CellType::Boolean));
            column.declared_type.clone().or_else(|| inferred_type().map(DeclaredType::from)).unwrap_or_else(|| {
                let ambiguous = profile.first_marked_row.map(|row| (row, "could have a decimal mark or a thousands separator. Add OPTIONS {decimal: '.'} or {decimal: ','}"));
                let non_numeric = || {
                    let row = column.find_non_numeric_row(context)?;
                    Some(match CellType::Number(Some(DecimalMark::Point)).parse_cell(column.get(row)) {
                        Some(_) => (row, "is not a plain number. If it separates thousands, add OPTIONS {decimal: '.'}"),
                        None => (row, "is not a plain number"),
                    })
                };
                if let Some((row, cause)) = ambiguous.or_else(non_numeric) {
                    let (column_name, location) =
                        (&table.column_names()[column.column_index], table.format_line_location(self.line_numbers[row]));
                    let cell = column.get(row);
                    context.emit_notice(&format!("{location}: `{column_name}` is imported as text, because {cell:?} {cause}"));
                }
                DeclaredType::TEXT
            })
        };
        self.columns.iter().zip(&profiles).zip(number_types).map(infer_type).collect()
    }

    /// Infers the column types and converts the cells.
    pub fn finish(mut self, table: &TableReader, context: &ExecutionContext) -> Result<PropertyColumns> {
        if table.is_sheet() {
            self.columns.iter_mut().for_each(ColumnBuffer::convert_sheet_cells_to_text);
        }
        let types = self.infer_types(table, context);
        let convert_column = |(column, column_type): (ColumnBuffer, DeclaredType)| {
            // After a cancellation, each task skips its remaining rows.
            let parse_row = |(interner, is_cancelled): &mut (StringInterner, bool), row| {
                *is_cancelled = *is_cancelled || context.check_cancelled_periodically(row).is_err();
                if *is_cancelled {
                    return Value::Null;
                }
                interner.intern(column_type.parse_cell(column.get(row)).unwrap_or_default())
            };
            let values = (0..column.end_offsets.len())
                .into_par_iter()
                .with_min_len(MIN_ROWS_PER_TASK)
                .map_init(Default::default, parse_row);
            (column.key, if column.end_offsets.is_empty() { column.values } else { values.collect() })
        };
        let columns = self.columns.into_iter().zip(types).map(convert_column).collect();
        context.check_cancelled()?;
        Ok(PropertyColumns { columns, _memory: self.memory })
    }
}

/// The typed properties of a table's rows.
pub(super) struct PropertyColumns {
    /// For each key, a value for every row.
    pub columns: Vec<(KeyId, Vec<Value>)>,
    _memory: Reservation,
}

impl PropertyColumns {
    /// Returns the key and value of every column at `row`. Empty cells are null.
    pub fn get_row(&self, row: usize) -> Vec<(KeyId, Value)> {
        self.columns.iter().map(|(key, values)| (*key, values[row].clone())).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }
}
