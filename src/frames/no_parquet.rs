//! Replaces parquet.rs in a build without the feature `parquet`.

use std::io::Write;
use std::path::Path;

use arrow_array::RecordBatch;
use surmise_common::{Error, Result};

use super::BatchStream;

const FEATURE_DISABLED: &str = "this application was built without Surmise's feature `parquet`. Use another format";

pub(crate) fn read_batches(_: &Path) -> Result<BatchStream<'static>> {
    Err(Error::query(FEATURE_DISABLED))
}

pub(crate) fn write_batch(_: &RecordBatch, _: &mut (dyn Write + Send)) -> Result<()> {
    Err(Error::query(FEATURE_DISABLED))
}
