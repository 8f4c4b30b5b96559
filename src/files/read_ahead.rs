//! Decompresses and splits the next block of records on another thread, while the caller processes the current block.

use std::path::Path;

use surmise_common::Result;

use super::format_location;
use super::records::{Record, RecordReader};

/// Large enough to amortize a thread wakeup, and small enough to fit in the CPU cache.
const BLOCK_BYTES: usize = 512 << 10;

struct RecordMetadata {
    line_number: u64,
    byte_count: u32,
    field_count: u32,
}

/// Records in three flat arrays, which transfer between cores much faster than many small allocations.
#[derive(Default)]
struct RecordBlock {
    bytes: Vec<u8>,
    /// The byte range of each field, relative to the start of its record.
    fields: Vec<std::ops::Range<u32>>,
    records: Vec<RecordMetadata>,
    /// End of input or the read error that follows these records. `None` if more records follow.
    final_result: Option<Result<()>>,
}

impl RecordBlock {
    fn push(&mut self, record: &Record) {
        self.bytes.extend_from_slice(&record.bytes);
        self.fields.extend(record.fields.iter().map(|field| field.start as u32..field.end as u32));
        self.records.push(RecordMetadata {
            line_number: record.line_number,
            byte_count: record.bytes.len() as u32,
            field_count: record.fields.len() as u32,
        });
    }

    /// Calls `visit` on each record. Returns false as soon as `visit` does.
    #[inline]
    fn visit_records(&self, visit: &mut impl FnMut(&mut Record) -> Result<bool>) -> Result<bool> {
        let (mut record, mut bytes, mut fields) = (Record::default(), &self.bytes[..], self.fields.iter());
        for metadata in &self.records {
            record.line_number = metadata.line_number;
            bytes[..metadata.byte_count as usize].clone_into(&mut record.bytes);
            bytes = &bytes[metadata.byte_count as usize..];
            record.fields.clear();
            record.fields.extend(
                fields
                    .by_ref()
                    .take(metadata.field_count as usize)
                    .map(|field| field.start as usize..field.end as usize),
            );
            if !visit(&mut record)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

struct BlockReader<'a> {
    path: &'a Path,
    records: RecordReader<'a>,
    field_count: usize,
    record: Record,
}

impl BlockReader<'_> {
    /// Reads the next records into `block`, reusing its buffers.
    fn fill_block(&mut self, mut block: RecordBlock) -> RecordBlock {
        block.bytes.clear();
        block.fields.clear();
        block.records.clear();
        while block.final_result.is_none() && block.bytes.len() + size_of_val(&block.fields[..]) < BLOCK_BYTES {
            match self.records.read_record(&mut self.record, self.field_count) {
                Ok(true) if self.record.is_blank() => {}
                Ok(true) => {
                    self.field_count = if self.field_count == 0 { self.record.fields.len() } else { self.field_count };
                    block.push(&self.record);
                }
                result => {
                    block.final_result = Some(
                        result.map(drop).map_err(|error| error.at(format_location(self.path, self.record.line_number))),
                    )
                }
            }
        }
        block
    }
}

/// Calls `visit` on each non-blank record, until it returns false. `field_count` is the expected number of
/// fields; if it is 0, that of the first record is used.
#[inline]
pub(super) fn for_each_record<'a>(
    path: &'a Path,
    records: RecordReader<'a>,
    field_count: usize,
    mut visit: impl FnMut(&mut Record) -> Result<bool>,
) -> Result<()> {
    // Boxed to avoid false sharing between the two threads.
    let mut reader = Box::new(BlockReader { path, records, field_count, record: Record::default() });
    let (mut current, mut next) = (reader.fill_block(RecordBlock::default()), RecordBlock::default());
    loop {
        let should_continue = match current.final_result.take() {
            Some(final_result) => return if current.visit_records(&mut visit)? { final_result } else { Ok(()) },
            None if rayon::current_num_threads() == 1 => {
                next = reader.fill_block(next);
                current.visit_records(&mut visit)?
            }
            None => rayon::in_place_scope(|scope| {
                scope.spawn(|_| next = reader.fill_block(std::mem::take(&mut next)));
                current.visit_records(&mut visit)
            })?,
        };
        if !should_continue {
            return Ok(());
        }
        std::mem::swap(&mut current, &mut next);
    }
}
