//! Hive partitioning: a directory such as `year=2001` gives a column to the Parquet files below it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray};
use surmise_query::lookup::parse_canonical_integer;

use crate::frames::BatchStream;

const NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone)]
pub(super) struct Partition {
    name: String,
    value: Option<String>,
    /// Whether every value of the column, in all files, is an integer.
    is_integer: bool,
}

/// Returns the partitions of each of `paths`.
pub(super) fn parse_partitions(paths: &[PathBuf]) -> Vec<Vec<Partition>> {
    let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let parse_directory = |directory: &Path| {
        let (name, value) = directory.file_name()?.to_str()?.split_once('=')?;
        Some(Partition { name: decode(name), value: (value != NULL_VALUE).then(|| decode(value)), is_integer: true })
    };
    let mut partitions: Vec<Vec<_>> =
        paths.iter().map(|path| path.ancestors().skip(1).filter_map(parse_directory).collect()).collect();
    let is_text = |partition: &&Partition| {
        partition.value.as_deref().is_some_and(|value| parse_canonical_integer(value).is_none())
    };
    let text_columns: HashSet<String> =
        partitions.iter().flatten().filter(is_text).map(|found| found.name.clone()).collect();
    partitions
        .iter_mut()
        .flatten()
        .for_each(|partition| partition.is_integer = !text_columns.contains(&partition.name));
    partitions
}

/// Adds a column for each of `partitions` that the file itself lacks.
pub(super) fn add_partition_columns<'a>(batches: BatchStream<'a>, partitions: &[Partition]) -> BatchStream<'a> {
    partitions.iter().cloned().fold(batches, |batches, Partition { name, value, is_integer }| {
        batches.with_column(&name, move |rows| -> ArrayRef {
            let values = rows.map(|_| value.as_deref());
            match is_integer {
                true => Arc::new(Int64Array::from_iter(values.map(|value| value?.parse().ok()))),
                false => Arc::new(StringArray::from_iter(values)),
            }
        })
    })
}
