//! `EXPORT`: writes a result to a file atomically.

mod graphml;
mod text;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use flate2::write::GzEncoder;
use serde::Deserialize;
use surmise_common::ExecutionContext;
use surmise_storage::write_atomically;

pub(crate) use graphml::{GRAPHML_RENAMED_LABEL, GRAPHML_TYPE_PREFIX};
pub(crate) use text::{RowWriter, TextFormat, to_plain_text};

use self::graphml::GraphMlWriter;
use crate::files::{Compression, detect_file_type};
use crate::frames::parquet;
use crate::rows::RowCollector;
use crate::{Counters, Error, ErrorKind, Result, RowSink};

const BUFFER_BYTES: usize = 1 << 16;
const GZIP_LEVEL: u32 = 3;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ExportOptions {
    /// Prepends a byte-order mark to CSV or TSV, which Excel needs to detect UTF-8.
    bom: bool,
}

enum ExportFormat {
    Text(TextFormat),
    GraphMl,
    Parquet,
}

impl ExportFormat {
    fn from_path(path: &Path) -> Result<Self> {
        let file_type = detect_file_type(path);
        Ok(match file_type.extension.as_str() {
            "csv" => Self::Text(TextFormat::Csv),
            "tsv" => Self::Text(TextFormat::Tsv),
            "json" => Self::Text(TextFormat::Json),
            "jsonl" | "ndjson" => Self::Text(TextFormat::Jsonl),
            "graphml" => Self::GraphMl,
            "parquet" if file_type.compression.is_none() => Self::Parquet,
            _ => {
                let hint = "Use .parquet, or .csv, .tsv, .json, .jsonl or .graphml with or without .gz, .bz2 or .zst";
                return Err(Error::query(format!("{} has no extension that EXPORT supports. {hint}", path.display())));
            }
        })
    }
}

/// Writes the result of `run_query` to `path`, and returns the row count.
pub(crate) fn export_query(
    path: &Path,
    options: ExportOptions,
    context: &ExecutionContext,
    run_query: impl FnOnce(&mut dyn RowSink) -> Result<Counters>,
) -> Result<u64> {
    let format = ExportFormat::from_path(path)?;
    if options.bom && !matches!(format, ExportFormat::Text(TextFormat::Csv | TextFormat::Tsv)) {
        return Err(Error::query("only CSV and TSV have the option `bom`"));
    }
    let write_result = |output: &mut (dyn Write + Send), temp_directory: &Path| -> Result<u64> {
        let mut output = BufWriter::with_capacity(BUFFER_BYTES, output);
        if options.bom {
            output.write_all("\u{feff}".as_bytes())?;
        }
        let row_count = match format {
            ExportFormat::Text(format) => {
                let mut writer = RowWriter::new(format, &mut output);
                run_query(&mut writer)?;
                writer.finish()?
            }
            ExportFormat::GraphMl => {
                let mut writer = GraphMlWriter::new(temp_directory)?;
                run_query(&mut writer)?;
                writer.finish(&mut output, context)?
            }
            // A column's type depends on all its values, so the result must be materialized.
            ExportFormat::Parquet => {
                let mut collector = RowCollector::new(context, true)?;
                let counters = run_query(&mut collector)?;
                let rows = collector.finish(counters);
                parquet::write_batch(&rows.to_arrow()?, &mut output)?;
                rows.len() as u64
            }
        };
        output.flush()?;
        Ok(row_count)
    };
    let mut row_count = 0;
    write_atomically(path, true, |temp_path| {
        let (mut file, temp_directory) =
            (File::create(temp_path)?, temp_path.parent().expect("the temporary path has a parent directory"));
        match detect_file_type(path).compression {
            None => row_count = write_result(&mut file, temp_directory)?,
            Some(Compression::Gzip) => {
                let mut encoder = GzEncoder::new(&mut file, flate2::Compression::new(GZIP_LEVEL));
                row_count = write_result(&mut encoder, temp_directory)?;
                encoder.finish()?;
            }
            Some(Compression::Bzip2) => {
                let mut encoder = bzip2::write::BzEncoder::new(&mut file, bzip2::Compression::default());
                row_count = write_result(&mut encoder, temp_directory)?;
                encoder.finish()?;
            }
            Some(Compression::Zstandard) => {
                let mut encoder = zstd::Encoder::new(&mut file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                row_count = write_result(&mut encoder, temp_directory)?;
                encoder.finish()?;
            }
        }
        Ok(file.sync_all()?)
    })
    .map_err(|error| {
        if error.kind() == ErrorKind::Io { error.at(format_args!("cannot write {}", path.display())) } else { error }
    })?;
    Ok(row_count)
}
