//! The `IMPORT` statements. This file contains their shared options, counters and handling of invalid rows.

mod articles;
mod candidates;
mod cell_types;
mod edge_header;
mod edges;
mod endpoints;
pub(crate) mod id_spaces;
mod node_columns;
mod node_ids;
mod nodes;
mod numbers;
mod properties;
mod texts;

use std::collections::BTreeMap;

pub(crate) use articles::{ArticleUpdate, import_articles, read_all_articles};
pub(crate) use candidates::import_candidates;
pub(crate) use edges::import_edges;
pub(crate) use nodes::import_nodes;
pub(crate) use texts::{import_aliases, import_documents};

use serde::Deserialize;
use surmise_common::{Error, ErrorKind, ExecutionContext, Result};
use surmise_ext_extract::IngestCounts;
use surmise_query::HostCommand;

use crate::files::{
    ColumnReference, ColumnSpec, Encoding, HeaderOption, InputFile, InputSource, Separator, TableOptions, TableReader,
    TableRequest, TableRole, TableRow,
};
use crate::frames::TableParameter;

/// The maximum number of skipped rows that are reported individually.
const MAX_SKIP_NOTICES: u64 = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ImportOptions {
    on_error: OnError,
    encoding: Encoding,
    /// Maps an expected column name or a property name to a column of the file.
    columns: BTreeMap<String, ColumnReference>,
    header: Option<HeaderOption>,
    delimiter: Option<Separator>,
    /// Separates the items of Neo4j's arrays and labels.
    array_delimiter: Option<char>,
    decimal: Option<numbers::DecimalMark>,
    short_rows: bool,
    sheet: Option<String>,
    /// `IMPORT EDGES` only. The default is true in a database without nodes.
    create_nodes: Option<bool>,
    /// `IMPORT ARTICLES` only: maps a mention type to the labels of the nodes that it may link to.
    types: BTreeMap<String, articles::LabelList>,
}

impl ImportOptions {
    /// Fails if an option does not apply to `command`.
    pub fn validate(&self, command: &HostCommand) -> Result<()> {
        if *command != HostCommand::ImportArticles && !self.types.is_empty() {
            return Err(Error::query("only IMPORT ARTICLES has the option `types`"));
        } else if !matches!(command, HostCommand::ImportEdges { .. }) && self.create_nodes.is_some() {
            return Err(Error::query("only IMPORT EDGES has the option `create_nodes`"));
        }
        Ok(())
    }

    fn to_table_options(&self) -> TableOptions {
        let Self { encoding, delimiter, short_rows, .. } = *self;
        let (columns, header, sheet) = (self.columns.clone(), self.header.clone(), self.sheet.clone());
        TableOptions { columns, encoding, delimiter, header, sheet, short_rows }
    }

    fn get_array_delimiter(&self) -> char {
        self.array_delimiter.unwrap_or(';')
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnError {
    #[default]
    Fail,
    Skip,
}

/// Row counts by outcome.
#[derive(Clone, Copy, Default)]
pub(crate) struct ImportCounts {
    pub added: u64,
    pub updated: u64,
    pub unchanged: u64,
    pub skipped: u64,
}

impl ImportCounts {
    fn add_ingested(&mut self, IngestCounts { added, updated, unchanged }: IngestCounts) {
        (self.added, self.updated, self.unchanged) =
            (self.added + added, self.updated + updated, self.unchanged + unchanged);
    }
}

/// The state of one running import.
pub(crate) struct ImportContext<'a> {
    source: InputSource<'a>,
    /// What the user fixes: "file" or "frame".
    source_name: &'static str,
    options: ImportOptions,
    pub context: &'a ExecutionContext,
    pub counts: ImportCounts,
}

impl<'a> ImportContext<'a> {
    pub fn new(
        path: &str,
        frame: Option<&'a TableParameter>,
        options: ImportOptions,
        context: &'a ExecutionContext,
    ) -> Result<Self> {
        let (source, source_name) = (InputSource::resolve(path, frame, context)?, frame.map_or("file", |_| "frame"));
        Ok(Self { source, source_name, options, context, counts: ImportCounts::default() })
    }

    fn for_each_file(
        &mut self,
        role: TableRole,
        mut visit: impl FnMut(&mut Self, &InputFile<'a>) -> Result<()>,
    ) -> Result<()> {
        let (source, context) = (self.source.clone(), self.context);
        source.for_each_file(role, context, &mut |file| visit(self, file).map(|()| true))
    }

    fn open_table(&self, file: &InputFile<'a>, role: TableRole, columns: &[ColumnSpec]) -> Result<TableReader<'a>> {
        let options = &self.options.to_table_options();
        TableReader::open(file, TableRequest { role, columns, options, infer_header: &mut |_| None }, self.context)
    }

    /// Calls `visit` on each row. `visit` must validate a row before it modifies anything.
    pub fn for_each_row(
        &mut self,
        table: &mut TableReader,
        mut visit: impl FnMut(&TableRow, &mut ImportCounts) -> Result<()>,
    ) -> Result<()> {
        table.for_each_row(|table| {
            if let Err(error) = table.get_row().and_then(|row| visit(&row, &mut self.counts)) {
                self.handle_row_error(error.at(table.current_location()))?;
            }
            Ok(true)
        })
    }

    /// Fails the import, or counts the row as skipped if `on_error` is `skip`. `error` must include the row's location.
    pub fn handle_row_error(&mut self, error: Error) -> Result<()> {
        if error.kind() != ErrorKind::Data {
            return Err(error);
        }
        if self.options.on_error == OnError::Fail {
            let source = self.source_name;
            let hint = format!("Import rolled back. Fix the {source}, or add OPTIONS {{on_error: 'skip'}}");
            let period = if error.message().ends_with(['.', '?']) { "" } else { "." };
            return Err(Error::data(format!("{error}{period} {hint}")));
        }
        self.counts.skipped += 1;
        match self.counts.skipped {
            ..=MAX_SKIP_NOTICES => self.context.emit_notice(&format!("skipped {error}")),
            next if next == MAX_SKIP_NOTICES + 1 => self.context.emit_notice("further skipped rows are only counted"),
            _ => {}
        }
        Ok(())
    }
}
