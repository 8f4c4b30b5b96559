//! The one table reader of `IMPORT`, `EVALUATE ... ON` and `LOAD CSV`: a header and rows, from any format.

mod row;

use std::path::{Path, PathBuf};

use surmise_common::{ColumnSpec, Error, ErrorKind, ExecutionContext, Result};

pub(crate) use row::TableRow;

use self::row::RowCells;
use super::header::{Header, HeaderMode, detect_header, missing_column_error};
use super::memory_table::TableOrigin;
use super::read_ahead::for_each_record;
use super::request::ColumnQuery;
use super::text_rows::{PeekedText, TextRowReader};
use super::typed::TypedRowReader;
use super::{
    HeaderOption, InputFile, SampleRows, Separator, TableOptions, TableRequest, TableRole, format_location, graphs,
    invalid_utf8_error, workbook,
};

/// An open table. Its columns are addressed by their index in the `columns` of its [`TableRequest`].
pub(crate) struct TableReader<'a> {
    path: PathBuf,
    body: TableBody<'a>,
    column_names: Vec<String>,
    sample_rows: Vec<Vec<String>>,
    column_indexes: Vec<Option<usize>>,
    /// The columns that the user mapped to property names.
    renamed_columns: Vec<RenamedColumn>,
}

struct RenamedColumn {
    index: usize,
    property_name: String,
}

enum TableBody<'a> {
    Text(Box<TextRowReader<'a>>),
    Typed(Box<TypedRowReader<'a>>),
}

impl<'a> TableReader<'a> {
    pub fn open(file: &InputFile<'a>, request: TableRequest, context: &'a ExecutionContext) -> Result<Self> {
        let TableRequest { role, columns, options, .. } = request;
        Self::open_by_header(file, request, context).or_else(|error| {
            // A table that lacks the columns may hold whole nodes and edges.
            let may_hold_elements =
                error.kind() == ErrorKind::Data && matches!(role, TableRole::Nodes | TableRole::Edges);
            let request = TableRequest { role, columns: &[], options, infer_header: &mut |_| None };
            let table = may_hold_elements.then(|| Self::open_body(file, request, &HeaderMode::Present, context).ok());
            let elements = table.flatten().map(|table| graphs::read_elements(table, role, context)).transpose()?;
            let rows = TypedRowReader::from_memory(elements.flatten().ok_or(error)?, context);
            Self::from_typed(file, rows, Vec::new()).select_columns(columns, options)
        })
    }

    fn open_by_header(file: &InputFile<'a>, request: TableRequest, context: &'a ExecutionContext) -> Result<Self> {
        let queries = ColumnQuery::list_all(request.columns, request.options);
        let mode = match &request.options.header {
            Some(HeaderOption::Names(names)) => HeaderMode::Named(names.clone()),
            Some(HeaderOption::File(path)) => HeaderMode::Named(read_header_file(path, request.options, context)?),
            Some(HeaderOption::Present(true)) => HeaderMode::Present,
            Some(HeaderOption::Present(false)) => HeaderMode::Absent,
            None if queries.iter().any(|query| query.mapped_index.is_some()) => HeaderMode::Positional,
            None => HeaderMode::Search,
        };
        let TableRequest { role, columns, options, infer_header } = request;
        let specs = &Vec::from_iter(queries.iter().map(ColumnQuery::to_spec));
        let request = TableRequest { role, columns: specs, options, infer_header: &mut |rows| infer_header(rows) };
        let table = Self::open_body(file, request, &mode, context)?;
        if mode == HeaderMode::Positional && table.column_names.first().is_some_and(|name| name == "column1") {
            let hint = "If its first row is a header, add OPTIONS {header: true}";
            context.emit_notice(&format!("{} is read without a header. {hint}", file.name.display()));
        }
        table.select_columns(columns, options)
    }

    fn select_columns(self, columns: &[ColumnSpec], options: &TableOptions) -> Result<Self> {
        let (mut table, queries) = (self, ColumnQuery::list_all(columns, options));
        table.resolve_columns(&queries, columns.len()).map_err(|error| error.at(table.path.display()))?;
        let has_column = |name: &&str| table.column_names.iter().any(|column_name| column_name == name);
        // KGX's own writer leaves off the empty cells at the end of a row.
        let is_kgx = [&["id", "category"][..], &["subject", "predicate", "object"]]
            .iter()
            .any(|names| names.iter().all(has_column));
        match &mut table.body {
            TableBody::Text(rows) => rows.allows_short_rows |= options.short_rows || is_kgx,
            TableBody::Typed(rows) => {
                let is_text = |(column_index, column_name): (usize, &String)| {
                    table.column_indexes.contains(&Some(column_index))
                        || ["id", "name"].contains(&&*column_name.to_lowercase())
                };
                rows.as_text = table.column_names.iter().enumerate().map(is_text).collect();
            }
        }
        Ok(table)
    }

    fn new(file: &InputFile, body: TableBody<'a>, column_names: Vec<String>, sample_rows: Vec<Vec<String>>) -> Self {
        let (path, column_indexes, renamed_columns) = (file.name.clone(), Vec::new(), Vec::new());
        Self { path, body, column_names, sample_rows, column_indexes, renamed_columns }
    }

    fn from_typed(file: &InputFile, rows: TypedRowReader<'a>, sample_rows: Vec<Vec<String>>) -> Self {
        let column_names = rows.column_names.clone();
        Self::new(file, TableBody::Typed(Box::new(rows)), column_names, sample_rows)
    }

    /// Opens the table without resolving its columns. The `columns` of `request` only serve to find the header.
    pub(super) fn open_body(
        file: &InputFile<'a>,
        request: TableRequest,
        mode: &HeaderMode,
        context: &'a ExecutionContext,
    ) -> Result<Self> {
        if let Some(rows) = TypedRowReader::open(file, request.options.encoding, context)? {
            return Ok(Self::from_typed(file, rows, Vec::new()));
        } else if workbook::is_workbook(file) {
            let (sheet, header) = workbook::read_sheet(file, request, mode, context)?;
            return Ok(Self::from_typed(file, TypedRowReader::from_memory(sheet, context), header.sample_rows));
        }
        let text = PeekedText::open(file, request.options, context)?;
        if let Some(format) = graphs::detect_format(file, &text.prefix, request.options) {
            let table = graphs::read_table(format, &mut text.into_text(), request.role, context);
            let table = table.map_err(|error| super::locate_parser_error(error, &file.name))?;
            return Ok(Self::from_typed(file, TypedRowReader::from_memory(table, context), Vec::new()));
        }
        let header =
            detect_header(&text.build_previews(file, request.options), mode, request.columns, request.infer_header)
                .map_err(|error| error.at(file.name.display()))?;
        if header.column_names.iter().any(|column_name| column_name.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(invalid_utf8_error("the header").at(format_location(&file.name, header.line_number)));
        }
        let mut rows = TextRowReader::new(text, &header, header.dialect.expect("a preview of text has a dialect"));
        // GAF 1.0 has fewer columns.
        rows.allows_short_rows = header.is_supplied && file.extension() == "gaf";
        let Header { column_names, sample_rows, .. } = header;
        Ok(Self::new(file, TableBody::Text(Box::new(rows)), column_names, sample_rows))
    }

    fn resolve_columns(&mut self, queries: &[ColumnQuery], expected_count: usize) -> Result<()> {
        let (column_count, is_blank) = (self.column_names.len(), self.is_blank());
        let find_index = |query: &ColumnQuery| match query.mapped_index {
            Some(index) if index >= column_count && !is_blank => Err(Error::data(format!(
                "`{}` is mapped to column {}, but the table has only {column_count}",
                query.name,
                index + 1
            ))),
            Some(index) => Ok((!is_blank).then_some(index)),
            None => match query.to_spec().find_index(&self.column_names) {
                None if query.to_spec().required && !is_blank => {
                    Err(missing_column_error(&self.column_names, &query.to_spec()))
                }
                index => Ok(index),
            },
        };
        let indexes = queries.iter().map(find_index).collect::<Result<Vec<_>>>()?;
        // A column that the user mapped has no other optional meaning: `{name: 'Label'}` gives no labels.
        let is_mapped = |index: &usize| {
            queries.iter().zip(&indexes).any(|(query, found)| query.is_mapped() && *found == Some(*index))
        };
        for (position, (query, &index)) in queries.iter().zip(&indexes).enumerate() {
            if position < expected_count {
                self.column_indexes
                    .push(index.filter(|index| query.to_spec().required || query.is_mapped() || !is_mapped(index)));
            } else if let Some(index) = index {
                self.renamed_columns.push(RenamedColumn { index, property_name: query.name.to_owned() });
            }
        }
        Ok(())
    }

    fn is_blank(&self) -> bool {
        matches!(&self.body, TableBody::Typed(rows) if rows.is_blank())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns `None` unless the table is delimited text.
    pub fn separator(&self) -> Option<Separator> {
        if let TableBody::Text(rows) = &self.body { Some(rows.separator) } else { None }
    }

    /// Returns whether the table is a part of a graph file, whose property names carry no annotations.
    pub fn is_from_graph_file(&self) -> bool {
        matches!(&self.body, TableBody::Typed(rows) if rows.has_origin(TableOrigin::GraphFile))
    }

    pub fn is_sheet(&self) -> bool {
        matches!(&self.body, TableBody::Typed(rows) if rows.has_origin(TableOrigin::Sheet))
    }

    /// Returns the names in the header.
    pub fn column_names(&self) -> &[String] {
        &self.column_names
    }

    /// Returns the first rows of delimited text or a sheet. They may be malformed.
    pub fn sample_rows(&self) -> &SampleRows {
        &self.sample_rows
    }

    /// Returns the index in [`Self::column_names`] of the expected column `column`.
    pub fn column_index(&self, column: usize) -> Option<usize> {
        self.column_indexes[column]
    }

    /// Makes the column at `column_index` the expected column `column`.
    pub fn set_column_index(&mut self, column: usize, column_index: Option<usize>) {
        self.column_indexes[column] = column_index;
    }

    /// Maps the column at `index` to a property, as the option `columns` does.
    pub fn rename_column(&mut self, index: usize, property_name: &str) {
        self.renamed_columns.push(RenamedColumn { index, property_name: property_name.to_owned() });
    }

    /// Yields the index of each named column that is not an expected column, with its mapped property name, if any.
    pub fn iter_extra_columns(&self) -> impl Iterator<Item = (usize, Option<&str>)> {
        let is_extra = |&column_index: &usize| {
            let is_renamed = self.renamed_columns.iter().any(|renamed| renamed.index == column_index);
            !is_renamed
                && !self.column_indexes.contains(&Some(column_index))
                && !self.column_names[column_index].is_empty()
        };
        let renamed = self.renamed_columns.iter().map(|column| (column.index, Some(column.property_name.as_str())));
        renamed.chain((0..self.column_names.len()).filter(is_extra).map(|column_index| (column_index, None)))
    }

    /// Returns the current line number, or the row number for formats without lines.
    fn line_number(&self) -> u64 {
        match &self.body {
            TableBody::Text(rows) => rows.record.line_number,
            TableBody::Typed(rows) => rows.row_number(),
        }
    }

    /// Formats the path and line number of the current row.
    pub fn current_location(&self) -> String {
        self.format_line_location(self.line_number())
    }

    /// Formats the path and `line`, a [line number](TableRow::line_number), for a message.
    pub fn format_line_location(&self, line: u64) -> String {
        match &self.body {
            TableBody::Text(_) => format_location(&self.path, line),
            TableBody::Typed(rows) => format!("{}, {} {line}", self.path.display(), rows.location_unit()),
        }
    }

    pub(super) fn allow_short_rows(&mut self) {
        if let TableBody::Text(rows) = &mut self.body {
            rows.allows_short_rows = true;
        }
    }

    /// Calls `visit` at each non-blank row, until it returns false. A table can be iterated only once.
    #[inline]
    pub fn for_each_row(&mut self, mut visit: impl FnMut(&Self) -> Result<bool>) -> Result<()> {
        if let TableBody::Text(rows) = &mut self.body {
            let Some(records) = rows.records.take() else { return Ok(()) };
            return for_each_record(&self.path.clone(), records, self.column_names.len(), |record| {
                if let TableBody::Text(rows) = &mut self.body {
                    std::mem::swap(&mut rows.record, record);
                    if rows.is_repeated_header(&self.column_names) {
                        return Ok(true);
                    }
                }
                visit(self)
            });
        }
        while let TableBody::Typed(rows) = &mut self.body
            && rows.advance_row().map_err(|error| error.at(self.current_location()))?
            && visit(self)?
        {}
        Ok(())
    }

    /// Returns the current row. An error affects only this row, and has no [location](Self::current_location) yet.
    #[inline]
    pub fn get_row(&self) -> Result<TableRow<'_>> {
        let cells = match &self.body {
            TableBody::Text(rows) => RowCells::Text(rows.get_row(&self.column_names)?),
            TableBody::Typed(rows) => RowCells::Typed(rows.get_row()?),
        };
        Ok(TableRow { cells, table: self })
    }
}

/// Returns the column names in a file that holds only a header, as Neo4j's import tool uses.
fn read_header_file(path: &str, options: &TableOptions, context: &ExecutionContext) -> Result<Vec<String>> {
    context.require_file_access()?;
    let request = TableRequest { role: TableRole::Other, columns: &[], options, infer_header: &mut |_| None };
    let file = InputFile::from_path(&surmise_common::expand_home(path));
    Ok(TableReader::open_body(&file, request, &HeaderMode::Present, context)?.column_names)
}
