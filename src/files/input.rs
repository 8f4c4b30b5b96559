//! Opens a file as decompressed UTF-8 text.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use surmise_common::{Error, ErrorKind, ExecutionContext, ProgressTask, Result};

use super::partitions::Partition;
use super::{Compression, detect_file_type};
use crate::frames::TableParameter;

/// The decompressed size is limited to this allowance plus `MAX_EXPANSION_RATIO` times the compressed bytes read.
const EXPANSION_ALLOWANCE_BYTES: u64 = 64 << 20;
const MAX_EXPANSION_RATIO: u64 = 500;
const BUFFER_BYTES: usize = 1 << 17;

/// A reader of decoded text that can be sent to another thread.
pub(crate) type TextReader<'a> = Box<dyn BufRead + Send + 'a>;

/// The encoding of a file that has no byte-order mark. The default is UTF-8.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Encoding(Option<&'static encoding_rs::Encoding>);

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(label: String) -> Result<Self, String> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| format!("unknown encoding `{label}`. Try 'windows-1252' or 'utf-16le'"))?;
        // UTF-8 passes through undecoded, so that invalid bytes cause errors instead of being replaced.
        Ok(Self((encoding != encoding_rs::UTF_8).then_some(encoding)))
    }
}

/// A file, a member of an archive, or a table parameter.
#[derive(Clone, Default)]
pub(crate) struct InputFile<'a> {
    /// The path that messages show, whose extension gives the format.
    pub name: PathBuf,
    /// The file that holds the bytes: a temporary one for a member of an archive.
    pub(super) path: PathBuf,
    pub frame: Option<&'a TableParameter>,
    pub(super) partitions: Vec<Partition>,
    /// For a member of an archive, the limit of the archive, so that nested compression cannot multiply the ratio.
    pub(super) archive_limit: Option<Arc<ExpansionLimit>>,
}

impl InputFile<'_> {
    pub fn from_path(path: &Path) -> Self {
        Self { name: path.to_owned(), path: path.to_owned(), ..Self::default() }
    }

    /// Returns the extension in lower case, without that of the compression.
    pub fn extension(&self) -> String {
        detect_file_type(&self.name).extension
    }

    /// Opens the file through [`decode_text`]. Reads report progress and check for cancellation.
    pub fn open_text<'c>(&self, encoding: Encoding, context: &'c ExecutionContext) -> Result<TextReader<'c>> {
        Ok(decode_text(self.open_raw(context)?.decompress(detect_file_type(&self.name).compression)?, encoding))
    }

    pub(super) fn open_raw<'c>(&self, context: &'c ExecutionContext) -> Result<RawReader<'c>> {
        let file = File::open(&self.path).map_err(|error| Error::from(error).at(self.name.display()))?;
        let size = file.metadata()?.len();
        let task = context.start_task(&format!("Reading {}", self.name.display()), Some(size));
        let uncounted_bytes = if self.archive_limit.is_some() { 0 } else { size };
        Ok(RawReader { file, task, limit: self.archive_limit.clone().unwrap_or_default(), uncounted_bytes })
    }
}

/// Transcodes `bytes` to UTF-8. The caller must still validate the output.
pub(crate) fn decode_text<'a>(bytes: impl Read + Send + 'a, encoding: Encoding) -> TextReader<'a> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding.0).bom_override(true).utf8_passthru(true).strip_bom(true);
    Box::new(BufReader::with_capacity(BUFFER_BYTES, decoder.build(bytes)))
}

/// Reads a file's own bytes.
pub(super) struct RawReader<'a> {
    file: File,
    task: ProgressTask<'a>,
    pub limit: Arc<ExpansionLimit>,
    /// The bytes that may still raise `limit`. Reading a part of the file twice must not.
    uncounted_bytes: u64,
}

impl<'a> RawReader<'a> {
    pub fn decompress(self, compression: Option<Compression>) -> Result<Box<dyn Read + Send + 'a>> {
        let limit = self.limit.clone();
        Ok(match compression {
            None => Box::new(self),
            Some(Compression::Gzip) => Box::new(limit.apply(flate2::read::MultiGzDecoder::new(self))),
            Some(Compression::Bzip2) => Box::new(limit.apply(bzip2::read::MultiBzDecoder::new(self))),
            Some(Compression::Zstandard) => Box::new(limit.apply(zstd::Decoder::new(self)?)),
        })
    }
}

impl Read for RawReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.file.read(buffer)?;
        let counted_bytes = self.uncounted_bytes.min(byte_count as u64);
        self.uncounted_bytes -= counted_bytes;
        self.limit.compressed_bytes.fetch_add(counted_bytes, Relaxed);
        self.task.advance(byte_count as u64).map_err(io::Error::other)?;
        Ok(byte_count)
    }
}

impl Seek for RawReader<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

/// Detects a decompression bomb by its expansion ratio.
#[derive(Default)]
pub(super) struct ExpansionLimit {
    compressed_bytes: AtomicU64,
    decompressed_bytes: AtomicU64,
}

impl ExpansionLimit {
    /// Returns a reader of `decoder` that fails once the limit is exceeded.
    pub fn apply<R: Read>(self: &Arc<Self>, decoder: R) -> LimitedDecoder<R> {
        LimitedDecoder { decoder, limit: self.clone() }
    }
}

pub(super) struct LimitedDecoder<R> {
    decoder: R,
    limit: Arc<ExpansionLimit>,
}

impl<R: Read> Read for LimitedDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.decoder.read(buffer)?;
        let decompressed_bytes = self.limit.decompressed_bytes.fetch_add(byte_count as u64, Relaxed);
        if decompressed_bytes
            > EXPANSION_ALLOWANCE_BYTES + MAX_EXPANSION_RATIO * self.limit.compressed_bytes.load(Relaxed)
        {
            let message = format!(
                "it expands to over {MAX_EXPANSION_RATIO} times its size. If that is expected, decompress it first"
            );
            return Err(io::Error::other(Error::new(ErrorKind::Limit, message)));
        }
        Ok(byte_count)
    }
}
