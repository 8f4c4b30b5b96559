//! Executes host commands: the statements that access files, which the query engine delegates to this crate.

use std::path::PathBuf;

use serde_json::{Map, Value as Json};
use surmise_common::{ExecutionContext, expand_home, parse_options, reject_options};
use surmise_query::{CsvRequest, CsvVisitor, Host, HostCommand, HostRequest, InferHeader, RowVisitor};
use surmise_storage::StoreTransaction;

use crate::database::DatabaseState;
use crate::files::{
    ColumnSpec, InputSource, SampleRows, TableOptions, TableReader, TableRequest, TableRole, locate_data_error,
    read_csv_records,
};
use crate::frames::TableParameters;
use crate::import::{self, ImportContext, ImportCounts, ImportOptions};
use crate::rows::RowCollector;
use crate::{Error, Parameters, Result, Rows, Value};

/// Executes the host commands of one statement.
pub(crate) struct CommandExecutor<'a> {
    pub database: &'a DatabaseState,
    pub parameters: &'a Parameters,
    pub frames: &'a TableParameters,
    pub context: &'a ExecutionContext,
}

impl CommandExecutor<'_> {
    /// Executes `IMPORT`, `EXPORT` or `BACKUP`.
    pub fn execute_request(
        &self,
        HostRequest { command, path, options }: HostRequest,
        transaction: &mut StoreTransaction,
    ) -> Result<Rows> {
        let add_path_context = |error: Error| error.at(format_args!("cannot write {path}"));
        match command {
            HostCommand::Export { query } => {
                let options = parse_options(options)?;
                let query = self.database.engine.prepare(&query)?;
                let (parameters, _memory) = &self.frames.bind_parameters(&query, self.parameters, self.context)?;
                if query.is_write() || query.build_host_request(parameters, self.context)?.is_some() {
                    return Err(Error::query("EXPORT requires a read-only query. Run the other statement separately"));
                }
                let output_path = self.resolve_output_path(&path).map_err(add_path_context)?;
                let row_count = crate::export::export_query(&output_path, options, self.context, |sink| {
                    query.execute(transaction, parameters, self.context, self, sink)
                })?;
                Ok(Rows::from_single_row([("rows", count_to_value(row_count))]))
            }
            HostCommand::ExportDatabase => {
                reject_options(&options)?;
                let export_dump =
                    |directory: PathBuf| crate::dump::export_dump(transaction.graph(), &directory, self.context);
                self.resolve_output_path(&path).and_then(export_dump).map_err(add_path_context)
            }
            HostCommand::ImportDatabase => {
                reject_options(&options)?;
                crate::dump::import_dump(&expand_home(&path), transaction, self.context, |text, transaction| {
                    self.execute_declaration(text, transaction)
                })
            }
            HostCommand::Backup => {
                reject_options(&options)?;
                self.resolve_output_path(&path)
                    .and_then(|output_path| {
                        self.database.store.write_backup(transaction.graph(), &output_path, self.context)
                    })
                    .map_err(add_path_context)?;
                Ok(Rows::from_single_row([("backup", path.into())]))
            }
            command => self.execute_import(command, &path, options, transaction),
        }
    }

    /// Executes one schema statement of a dump. File access is disabled, because a dump is untrusted input.
    fn execute_declaration(&self, text: &str, transaction: &mut StoreTransaction) -> Result<()> {
        let (statement, context) = (self.database.engine.prepare(text)?, self.context.clone().with_file_access(false));
        statement
            .execute(transaction, &Parameters::new(), &context, self, &mut RowCollector::new(&context, false)?)
            .map(drop)
    }

    fn execute_import(
        &self,
        command: HostCommand,
        path: &str,
        options: Map<String, Json>,
        transaction: &mut StoreTransaction,
    ) -> Result<Rows> {
        let options: ImportOptions = parse_options(options)?;
        options.validate(&command)?;
        let (import, graph) = (
            &mut ImportContext::new(path, self.frames.get_by_path(path), options, self.context)?,
            transaction.graph_for_write()?,
        );
        match command {
            HostCommand::ImportNodes { labels } => import::import_nodes(import, graph, &labels)?,
            HostCommand::ImportEdges { signature } => import::import_edges(import, graph, signature.as_ref())?,
            HostCommand::ImportDocuments => import::import_documents(import, graph)?,
            HostCommand::ImportAliases => import::import_aliases(import, graph)?,
            HostCommand::ImportArticles => import::import_articles(import, graph)?,
            HostCommand::ImportCandidates { extractor } => import::import_candidates(import, graph, &extractor)?,
            other => unreachable!("{other:?} is not an import command"),
        }
        let ImportCounts { added, updated, unchanged, skipped } = import.counts;
        let counts = [("added", added), ("updated", updated), ("unchanged", unchanged), ("skipped", skipped)];
        Ok(Rows::from_single_row(counts.map(|(name, row_count)| (name, count_to_value(row_count)))))
    }

    /// Executes `CHECK` or `COMPACT`, which operate on the store outside any transaction.
    pub fn execute_maintenance(&self, request: HostRequest) -> Result<Rows> {
        reject_options(&request.options)?;
        let store = &self.database.store;
        if request.command == HostCommand::Check {
            store.check_integrity(self.context)?;
            return Ok(Rows::from_single_row([("status", "ok".into())]));
        }
        let get_file_size = || {
            store
                .path()
                .and_then(|path| path.metadata().ok())
                .filter(|metadata| metadata.is_file())
                .map(|metadata| count_to_value(metadata.len()))
        };
        let size_before = get_file_size();
        store.compact(self.context)?;
        Ok(Rows::from_single_row([("bytes_before", size_before.into()), ("bytes_after", get_file_size().into())]))
    }

    /// Resolves symbolic links in `path`. Fails if the result is the open database or lies inside its directory.
    fn resolve_output_path(&self, path: &str) -> Result<PathBuf> {
        self.context.require_file_access()?;
        if self.frames.get_by_path(path).is_some() {
            return Err(Error::query("a data frame is read-only. Specify a file path"));
        }
        let path = std::path::absolute(expand_home(path))?;
        let canonicalize_parent = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let output_path = path.canonicalize().ok().or_else(canonicalize_parent).unwrap_or(path);
        if self.database.store.path().is_some_and(|database| output_path.starts_with(database)) {
            return Err(Error::query("that is the open database. Choose another path"));
        }
        Ok(output_path)
    }
}

impl Host for CommandExecutor<'_> {
    fn read_csv(&self, request: &CsvRequest, context: &ExecutionContext, visit: &mut CsvVisitor) -> Result<()> {
        let source = InputSource::resolve(request.path, self.frames.get_by_path(request.path), context)?;
        source.for_each_file(TableRole::Other, context, &mut |file| read_csv_records(file, request, context, visit))
    }

    fn read_columns(
        &self,
        path: &str,
        columns: &[ColumnSpec],
        context: &ExecutionContext,
        infer_header: &mut InferHeader,
        on_row: &mut RowVisitor,
    ) -> Result<()> {
        let role =
            if columns.first().is_some_and(ColumnSpec::is_edge_source) { TableRole::Edges } else { TableRole::Other };
        let (options, infer_header) = (&TableOptions::default(), &mut |rows: &SampleRows| infer_header(&rows[0]));
        InputSource::resolve(path, self.frames.get_by_path(path), context)?.for_each_file(role, context, &mut |file| {
            let mut table = TableReader::open(file, TableRequest { role, columns, options, infer_header }, context)?;
            table.for_each_row(|table| {
                let result = table
                    .get_row()
                    .and_then(|row| on_row(&Vec::from_iter((0..columns.len()).map(|column| row.get(column)))));
                result.map(|()| true).map_err(|error| locate_data_error(error, || table.current_location()))
            })?;
            Ok(true)
        })
    }
}

fn count_to_value(number: u64) -> Value {
    Value::Int(number as i64)
}
