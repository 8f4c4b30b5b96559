//! Range indexes. An entry is the values of the index's keys, null included, then the id. Entries sort as `ORDER BY`
//! sorts their values. The encoding is part of the file format.

use rayon::prelude::*;
use surmise_common::{Error, ExecutionContext, Result};

use super::IndexDefinition;
use crate::tables::{TableId, TableKind, split_suffix};
use crate::{Graph, Value};

/// The first byte of an encoded value.
enum Tag {
    /// Ends a list or a string.
    End,
    Map,
    List,
    Temporal,
    String,
    Bool,
    Number,
    NaN,
    Null,
}

/// Sorts after everything that can follow a value in an entry.
const AFTER_ANY_SUFFIX: [u8; 5] = [u8::MAX; 5];
/// The memory of an entry during a build, in addition to twice its bytes.
const ENTRY_OVERHEAD_BYTES: usize = 32;

/// Appends the encoding of `value`. Returns false if it stopped at a map, all of which are encoded alike.
fn encode_value(value: &Value, bytes: &mut Vec<u8>) -> bool {
    match value {
        Value::Null => bytes.push(Tag::Null as u8),
        Value::Bool(boolean) => bytes.extend([Tag::Bool as u8, u8::from(*boolean)]),
        Value::Int(int) => encode_number(*int as f64, (i128::from(*int) - *int as f64 as i128) as i16, bytes),
        Value::Float(float) if float.is_nan() => bytes.push(Tag::NaN as u8),
        Value::Float(float) => encode_number(*float, 0, bytes),
        Value::String(text) => {
            encode_string_prefix(text, bytes);
            bytes.push(Tag::End as u8);
        }
        Value::Temporal(temporal) => bytes.extend([Tag::Temporal as u8].into_iter().chain(temporal.to_bytes())),
        Value::Floats(_) => return encode_value(&value.unpack_floats(), bytes),
        Value::List(items) => {
            bytes.push(Tag::List as u8);
            let is_complete = items.iter().all(|item| encode_value(item, bytes));
            bytes.extend(is_complete.then_some(Tag::End as u8));
            return is_complete;
        }
        Value::Map(_) => {
            bytes.push(Tag::Map as u8);
            return false;
        }
    }
    true
}

/// `rounding_error` is what a large integer lost in its conversion to `float`.
fn encode_number(float: f64, rounding_error: i16, bytes: &mut Vec<u8>) {
    // Adding zero turns -0.0 into 0.0.
    let bits = if float < 0.0 { !float.to_bits() } else { (float + 0.0).to_bits() | 1 << 63 };
    bytes.push(Tag::Number as u8);
    bytes.extend(bits.to_be_bytes());
    bytes.extend((rounding_error ^ i16::MIN).to_be_bytes());
}

/// UTF-8 has no byte 255, so adding 1 frees 0 for the terminator.
fn encode_string_prefix(text: &str, bytes: &mut Vec<u8>) {
    bytes.push(Tag::String as u8);
    bytes.extend(text.bytes().map(|byte| byte + 1));
}

/// The entries whose leading values are fixed, and whose next value is within bounds.
#[derive(Clone)]
pub struct KeyRange {
    prefix: Vec<u8>,
    start: Vec<u8>,
    end: Vec<u8>,
}

impl KeyRange {
    pub fn new(leading_values: &[Value]) -> Self {
        let mut prefix = Vec::new();
        leading_values.iter().for_each(|value| _ = encode_value(value, &mut prefix));
        Self { start: prefix.clone(), end: [&prefix[..], &AFTER_ANY_SUFFIX].concat(), prefix }
    }

    fn intersect(&mut self, start: &[&[u8]], end: &[&[u8]]) {
        let [start, end] = [start, end].map(|parts| [self.prefix.clone(), parts.concat()].concat());
        self.start = start.max(std::mem::take(&mut self.start));
        self.end = end.min(std::mem::take(&mut self.end));
    }

    /// Keeps the values of the same type as `bound` that are above it, or below it if `is_upper`.
    pub fn add_bound(&mut self, bound: &Value, is_upper: bool, is_inclusive: bool) {
        let mut encoded = Vec::new();
        encode_value(bound, &mut encoded);
        let suffix: &[u8] = if is_upper == is_inclusive { &AFTER_ANY_SUFFIX } else { &[] };
        match is_upper {
            true => self.intersect(&[&encoded[..1]], &[&encoded, suffix]),
            false => self.intersect(&[&encoded, suffix], &[&[encoded[0] + 1]]),
        }
    }

    /// Keeps the strings that start with `text`.
    pub fn add_string_prefix(&mut self, text: &str) {
        let mut encoded = Vec::new();
        encode_string_prefix(text, &mut encoded);
        self.intersect(&[&encoded], &[&encoded, &AFTER_ANY_SUFFIX]);
    }

    /// Returns the bytes with which the entries start whose next value is `value`.
    pub fn encode_entry_prefix(&self, value: &Value) -> Vec<u8> {
        let mut bytes = self.prefix.clone();
        encode_value(value, &mut bytes);
        bytes
    }
}

impl Graph {
    pub(super) fn encode_index_entry(&self, index: &IndexDefinition, id: u32) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(ENTRY_OVERHEAD_BYTES);
        for &key in &index.keys {
            encode_value(self.get_column(index.entity, key).get(id)?, &mut bytes);
        }
        bytes.extend(id.to_be_bytes());
        Ok(bytes)
    }

    pub(super) fn build_range_index(&mut self, index: &IndexDefinition, context: &ExecutionContext) -> Result<()> {
        let (mut entries, mut memory) = (Vec::new(), context.reserve_memory(0)?);
        for id in self.collect_covered_ids(index, context)? {
            context.check_cancelled_periodically(entries.len())?;
            let entry = self.encode_index_entry(index, id)?;
            memory.grow(2 * entry.len() + ENTRY_OVERHEAD_BYTES)?;
            entries.push(entry[..].into());
        }
        entries.par_sort_unstable();
        self.tables.load_sorted_keys(index.get_table_id(TableKind::RangeKeys), &entries, context)
    }

    /// Calls `visit` with the id and the bytes of each entry in `range`, in order, until it returns false.
    pub fn scan_range_index(
        &self,
        index_id: u32,
        range: &KeyRange,
        is_descending: bool,
        context: &ExecutionContext,
        mut visit: impl FnMut(u32, &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let table = self.tables.view_table(TableId(TableKind::RangeKeys, index_id));
        table.scan_keys(&range.start..&range.end, is_descending, context, |entry| visit(split_suffix(entry).1, entry))
    }

    /// Estimates the fraction of the entries that are in `range`, without reading them.
    pub fn estimate_range_fraction(&self, index_id: u32, range: &KeyRange) -> Result<f64> {
        self.tables.view_table(TableId(TableKind::RangeKeys, index_id)).estimate_key_fraction(&range.start..&range.end)
    }

    pub(super) fn verify_range_index(&self, index: &IndexDefinition, context: &ExecutionContext) -> Result<()> {
        let (mut missing_ids, mut previous_entry) = (self.collect_covered_ids(index, context)?, Vec::new());
        let make_error = |id| Error::damaged(format!("a range index has no valid entry for {:?} {id}", index.entity));
        self.scan_range_index(index.id, &KeyRange::new(&[]), false, context, |id, entry| {
            let expected = self.encode_index_entry(index, id)?;
            let is_valid = missing_ids.remove(id) && expected == entry && previous_entry < expected;
            previous_entry = expected;
            if is_valid { Ok(true) } else { Err(make_error(id)) }
        })?;
        missing_ids.min().map_or(Ok(()), |id| Err(make_error(id)))
    }
}
