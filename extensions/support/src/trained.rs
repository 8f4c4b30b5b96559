//! The storage format of trained artifacts: a [`TensorRecord`], followed by the layout version.
//!
//! An artifact of an earlier layout is converted each time that it is read, so it needs no write access. One that
//! cannot be read is rejected individually, and the rest of the database stays usable.

use surmise_common::{Error, ErrorKind, Result};
use surmise_tensors::{TensorRecord, malformed_error};

/// The layout that this version writes. Adding a ranker feature, a tensor or a metadata entry need not change it.
const LAYOUT_VERSION: u32 = 2;

/// A model, or the trained part of an extractor.
pub trait TrainedArtifact: Sized {
    /// The keyword that follows `TRAIN` in statements.
    const KEYWORD: &str;

    fn to_record(&self) -> Result<TensorRecord<'_>>;

    fn from_record(record: &TensorRecord) -> Result<Self>;

    /// Converts `bytes` of layout 1, which must be 16-byte aligned, to the record of layout 2.
    fn upgrade_v1(bytes: &[u8]) -> Result<TensorRecord<'_>>;

    fn serialize_versioned(&self) -> Result<Vec<u8>> {
        let mut bytes = self.to_record()?.to_bytes()?;
        bytes.reserve_exact(size_of_val(&LAYOUT_VERSION));
        bytes.extend(LAYOUT_VERSION.to_le_bytes());
        Ok(bytes)
    }

    fn deserialize_versioned(bytes: &[u8], name: &str) -> Result<Self> {
        let record = match bytes.split_last_chunk().map(|(body, layout)| (body, u32::from_le_bytes(*layout))) {
            Some((body, 1)) => Self::upgrade_v1(body),
            Some((body, LAYOUT_VERSION)) => TensorRecord::from_bytes(body),
            Some((_, layout)) => Err(Error::new(
                ErrorKind::Damaged,
                format!("it has layout {layout}, and this version of Surmise reads layouts 1 to {LAYOUT_VERSION}"),
            )),
            None => Err(malformed_error("it has no layout version")),
        };
        record.and_then(|record| Self::from_record(&record)).map_err(|cause| {
            let (artifact_kind, keyword) = (Self::KEYWORD.to_lowercase(), Self::KEYWORD);
            let hint = if cause.kind() == ErrorKind::Damaged {
                format!(". Run TRAIN {keyword} {name} again")
            } else {
                String::new()
            };
            Error::new(cause.kind(), format!("the {artifact_kind} `{name}` cannot be used: {cause}{hint}"))
        })
    }
}
