//! Reads and writes Parquet files as Arrow record batches.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use arrow_array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use surmise_common::{Error, ErrorKind, Result, catch_panic};

use super::{BATCH_ROWS, BatchStream};

pub(crate) fn read_batches(path: &Path) -> Result<BatchStream<'static>> {
    let file = File::open(path)?;
    let builder = try_decode(|| ParquetRecordBatchReaderBuilder::try_new(file))?;
    let row_count = builder.metadata().file_metadata().num_rows() as u64;
    // The reader's own schema lacks the metadata.
    let schema = builder.schema().clone();
    let mut reader = try_decode(|| builder.with_batch_size(BATCH_ROWS).build())?;
    let batches = std::iter::from_fn(move || try_decode(|| reader.next().transpose()).transpose());
    Ok(BatchStream { schema, row_count, batches: Box::new(batches) })
}

/// Runs `decode`, and converts an error or a panic to a data error. The `parquet` crate panics on some corrupt pages.
fn try_decode<T, E: Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let decode_error = |cause: &dyn Display| Error::data(format!("it cannot be read as Parquet. {cause}"));
    catch_panic(decode).ok_or_else(|| decode_error(&"A page is malformed"))?.map_err(|error| decode_error(&error))
}

pub(crate) fn write_batch(batch: &RecordBatch, output: &mut (dyn Write + Send)) -> Result<()> {
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
    let result = ArrowWriter::try_new(output, batch.schema(), Some(properties))
        .and_then(|mut writer| writer.write(batch).and_then(|()| writer.close()));
    result.map(drop).map_err(|error| Error::new(ErrorKind::Io, error.to_string()))
}
