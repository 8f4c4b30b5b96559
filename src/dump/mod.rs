//! `EXPORT DATABASE` and `IMPORT DATABASE`: a directory of plain files with all data except trained parameters.

mod graph;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use surmise_common::{Error, ErrorKind, ExecutionContext, Result};
use surmise_ext_extract::EXTRACTION_PARTS;
use surmise_query::dump::{DumpReader, DumpSection, DumpWriter};
use surmise_query::split_script;
use surmise_storage::{Graph, StoreTransaction, write_atomically};

use crate::extensions::{dump_declarations, dump_train_statements};
use crate::files::{Encoding, InputFile};
use crate::{Rows, Value};

const SCHEMA_FILE_NAME: &str = "schema.txt";
const TRAINING_FILE_NAME: &str = "train.txt";
/// The first line of the schema file is this, followed by the format version.
const HEADER_PREFIX: &str = "// Surmise dump, format ";
const DUMP_VERSION: u32 = 2;
const BUFFER_BYTES: usize = 1 << 16;

fn list_parts() -> impl Iterator<Item = DumpSection> {
    graph::PARTS.into_iter().chain(EXTRACTION_PARTS)
}

/// Calls `visit` with each part and its file path, and returns one row of the record counts that it returns.
fn for_each_part(directory: &Path, mut visit: impl FnMut(&DumpSection, &Path) -> Result<u64>) -> Result<Rows> {
    let count_records = |part: DumpSection| {
        let record_count = visit(&part, &directory.join(part.name).with_extension("jsonl"))?;
        Ok((part.name, Value::Int(record_count as i64)))
    };
    list_parts().map(count_records).collect::<Result<Vec<_>>>().map(Rows::from_single_row)
}

fn write_file<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, File::create(path)?);
    let result = write(&mut output)?;
    output.flush()?;
    output.get_ref().sync_all()?;
    Ok(result)
}

/// Writes a dump of `graph` to `directory` atomically.
pub(crate) fn export_dump(graph: &Graph, directory: &Path, context: &ExecutionContext) -> Result<Rows> {
    if directory.exists() && !directory.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::new(
            ErrorKind::Io,
            "it exists and is not an empty directory. Remove it, or choose another path",
        ));
    }
    let mut counts = Rows::default();
    write_atomically(directory, false, |temp_path| {
        std::fs::create_dir(temp_path)?;
        for (name, statements) in
            [(SCHEMA_FILE_NAME, dump_declarations(graph)?), (TRAINING_FILE_NAME, dump_train_statements(graph)?)]
        {
            let script: String = statements.iter().flat_map(|statement| [statement, ";\n"]).collect();
            write_file(&temp_path.join(name), |output| Ok(write!(output, "{HEADER_PREFIX}{DUMP_VERSION}\n{script}")?))?;
        }
        counts = for_each_part(temp_path, |part, path| {
            write_file(path, |output| {
                let mut writer = DumpWriter { output, context, record_count: 0 };
                (part.write)(graph, context, &mut writer).map(|()| writer.record_count)
            })
        })?;
        context.check_cancelled()
    })?;
    Ok(counts)
}

/// Returns the format version in the first line of the schema file `script`. Fails unless this build can read it.
fn parse_version(script: &str) -> Result<u32> {
    match script.lines().next().and_then(|line| line.strip_prefix(HEADER_PREFIX)?.parse().ok()) {
        Some(version @ 1..=DUMP_VERSION) => Ok(version),
        Some(version) => Err(Error::data(format!(
            "the dump has format {version}, and this Surmise reads formats 1 to {DUMP_VERSION}. Upgrade Surmise"
        ))),
        None => Err(Error::data(format!(
            "it does not begin with `{HEADER_PREFIX}{DUMP_VERSION}`. Specify a directory written by EXPORT DATABASE"
        ))),
    }
}

/// Loads the dump in `directory`. `execute_declaration` executes one statement of the schema file.
pub(crate) fn import_dump(
    directory: &Path,
    transaction: &mut StoreTransaction,
    context: &ExecutionContext,
    execute_declaration: impl Fn(&str, &mut StoreTransaction) -> Result<()>,
) -> Result<Rows> {
    context.require_file_access()?;
    let graph = transaction.graph_for_write()?;
    // Node ids are preserved, because candidate ids depend on them.
    if graph.next_node_id() > 0
        || !dump_declarations(graph)?.is_empty()
        || graph.batch_store("articles").batch_count() > 0
    {
        return Err(Error::query("IMPORT DATABASE needs a new database, and this one has been used. Open another"));
    }
    let path = directory.join(SCHEMA_FILE_NAME);
    let script = std::io::read_to_string(InputFile::from_path(&path).open_text(Encoding::default(), context)?);
    let script = script.map_err(|error| Error::from(error).at(path.display()))?;
    let version = parse_version(&script).map_err(|error| error.at(path.display()))?;
    for statement in split_script(&script) {
        let line_number = || script[..statement.offset].matches('\n').count() + 1;
        execute_declaration(statement.text, transaction)
            .map_err(|error| error.at(format_args!("{}, line {}", path.display(), line_number())))?;
    }
    let graph = transaction.graph_for_write()?;
    let counts = for_each_part(directory, |part, path| {
        let mut reader = DumpReader {
            input: &mut InputFile::from_path(path).open_text(Encoding::default(), context)?,
            record_count: 0,
        };
        (part.read)(graph, context, &mut reader).map(|()| reader.record_count).map_err(|error| error.at(path.display()))
    })?;
    if version == 1 {
        graph.infer_accepted_edges()?;
    }
    let training_path = directory.join(TRAINING_FILE_NAME);
    if std::fs::read_to_string(&training_path).is_ok_and(|script| !split_script(&script).is_empty()) {
        context
            .emit_notice(&format!("a dump contains no trained parameters. Run {} to retrain", training_path.display()));
    }
    Ok(counts)
}
