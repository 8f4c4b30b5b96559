//! The stored forms of chunks and of their edits.

use std::sync::Arc;

use rkyv::rancor::Error as RkyvError;
use rkyv::util::AlignedVec;
use rkyv::vec::ArchivedVec;
use rkyv::{Archive, Deserialize, Serialize};
use rustc_hash::FxHashMap;
use surmise_common::{Error, Result};

use crate::codec::{BitPackedList, Codec, malformed_record_error, too_large_error};
use crate::{Temporal, Value};

/// Inserts `id` into a set, or removes it.
#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct SetEdit {
    pub id: u32,
    pub is_member: bool,
}

/// Inserts `entry` into a bucket of a hash index, or removes it.
#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct IndexEdit {
    pub entry: u64,
    pub is_present: bool,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct EdgeListRecord {
    pub types: BitPackedList,
    pub sources: BitPackedList,
    pub targets: BitPackedList,
}

/// Replaces the edge at `offset` in a chunk of the edge list.
#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct EdgeListEdit {
    pub offset: u32,
    pub type_id: u32,
    pub source: u32,
    pub target: u32,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct AdjacencyRecord {
    /// The non-empty rows, ascending.
    pub rows: BitPackedList,
    /// The start of each of `rows` in `neighbours` and `edges`, then the end of the last.
    pub offsets: BitPackedList,
    pub neighbours: BitPackedList,
    pub edges: BitPackedList,
}

/// Inserts an edge into an adjacency list, or removes it.
#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct AdjacencyEdit {
    pub row: u32,
    pub neighbour: u32,
    pub edge: u32,
    pub is_present: bool,
}

/// A stored [`Value`]. New variants go at the end. Strings, lists and maps that share an `Arc` are stored once.
#[derive(Clone, Archive, Serialize)]
#[rkyv(serialize_bounds(__S: rkyv::ser::Writer + rkyv::ser::Allocator + rkyv::ser::Sharing, __S::Error: rkyv::rancor::Source))]
#[rkyv(bytecheck(bounds(__C: rkyv::validation::ArchiveContext + rkyv::validation::SharedContext, __C::Error: rkyv::rancor::Source)))]
enum ValueRecord {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Arc<str>),
    List(#[rkyv(omit_bounds)] Arc<[ValueRecord]>),
    Map(#[rkyv(omit_bounds)] Arc<[(Arc<str>, ValueRecord)]>),
    /// The bytes of `Temporal::to_bytes`.
    Temporal(Box<[u8]>),
    /// A list of floats that single precision represents exactly.
    SingleFloats(Box<[f32]>),
    DoubleFloats(Box<[f64]>),
}

// Format 1 has the same size, and its records are read without conversion.
const _: () = assert!(size_of::<ArchivedValueRecord>() == 16);

/// Converts values to records. It maps the address of each shared list to its record, so that it stays shared.
#[derive(Default)]
struct ValueEncoder(FxHashMap<*const Value, ValueRecord>);

impl ValueEncoder {
    #[inline]
    fn encode_value(&mut self, value: &Value) -> ValueRecord {
        match value {
            Value::Null => ValueRecord::Null,
            Value::Bool(boolean) => ValueRecord::Bool(*boolean),
            Value::Int(int) => ValueRecord::Int(*int),
            Value::Float(float) => ValueRecord::Float(*float),
            Value::String(text) => ValueRecord::String(text.clone()),
            Value::List(items) => self.encode_list(items),
            Value::Map(entries) => {
                ValueRecord::Map(entries.iter().map(|(key, item)| (key.clone(), self.encode_value(item))).collect())
            }
            Value::Temporal(temporal) => ValueRecord::Temporal(temporal.to_bytes().into()),
            Value::Floats(floats) if floats.iter().all(|&float| f64::from(float as f32) == float) => {
                ValueRecord::SingleFloats(floats.iter().map(|&float| float as f32).collect())
            }
            Value::Floats(floats) => ValueRecord::DoubleFloats((**floats).into()),
        }
    }

    fn encode_list(&mut self, items: &Arc<[Value]>) -> ValueRecord {
        if let Some(record) = self.0.get(&items.as_ptr()) {
            return record.clone();
        }
        let record = ValueRecord::List(items.iter().map(|item| self.encode_value(item)).collect());
        if Arc::strong_count(items) > 1 {
            self.0.insert(items.as_ptr(), record.clone());
        }
        record
    }
}

/// Converts archived records to values. It caches strings and lists by address, so that they stay shared.
#[derive(Default)]
struct ValueDecoder {
    strings: FxHashMap<*const str, Arc<str>>,
    lists: FxHashMap<*const [ArchivedValueRecord], Arc<[Value]>>,
    has_malformed_value: bool,
}

impl ValueDecoder {
    #[inline]
    fn decode_value(&mut self, record: &ArchivedValueRecord) -> Value {
        match record {
            ArchivedValueRecord::Null => Value::Null,
            ArchivedValueRecord::Bool(boolean) => Value::Bool(*boolean),
            ArchivedValueRecord::Int(int) => Value::Int(int.to_native()),
            ArchivedValueRecord::Float(float) => Value::Float(float.to_native()),
            ArchivedValueRecord::String(text) => Value::String(self.decode_string(text)),
            ArchivedValueRecord::List(items) => Value::List(self.decode_list(items)),
            ArchivedValueRecord::Map(entries) => Value::Map(
                entries.iter().map(|entry| (self.decode_string(&entry.0), self.decode_value(&entry.1))).collect(),
            ),
            ArchivedValueRecord::Temporal(bytes) => Temporal::from_bytes(bytes).map(Value::from).unwrap_or_else(|| {
                self.has_malformed_value = true;
                Value::Null
            }),
            ArchivedValueRecord::SingleFloats(floats) => {
                Value::Floats(floats.iter().map(|float| f64::from(float.to_native())).collect())
            }
            ArchivedValueRecord::DoubleFloats(floats) => {
                Value::Floats(floats.iter().map(|float| float.to_native()).collect())
            }
        }
    }

    fn decode_values(records: &[ArchivedValueRecord]) -> Result<Vec<Value>> {
        let mut decoder = Self::default();
        let mut values: Vec<_> = records.iter().map(|record| decoder.decode_value(record)).collect();
        if !decoder.lists.is_empty() {
            // Format 1 did not pack lists.
            values.iter_mut().for_each(Value::pack_floats);
        }
        if decoder.has_malformed_value { Err(Error::damaged("a temporal value is malformed")) } else { Ok(values) }
    }

    fn decode_string(&mut self, text: &str) -> Arc<str> {
        self.strings.entry(text).or_insert_with(|| text.into()).clone()
    }

    fn decode_list(&mut self, items: &[ArchivedValueRecord]) -> Arc<[Value]> {
        if let Some(list) = self.lists.get(&std::ptr::from_ref(items)) {
            return list.clone();
        }
        let list: Arc<[Value]> = items.iter().map(|item| self.decode_value(item)).collect();
        self.lists.insert(items, list.clone());
        list
    }
}

const OFFSET_BYTES: usize = size_of::<u32>();

/// A chunk of a column. It is stored as the values, then `offsets`, then the number of offsets.
pub(crate) struct ColumnRecord {
    pub values: Vec<Value>,
    /// The ascending offset of each value in the chunk. If it is empty, the offsets are consecutive from 0.
    pub offsets: Vec<u32>,
}

impl ColumnRecord {
    pub fn encode_parts<'a>(values: impl Iterator<Item = &'a Value>, offsets: &[u32]) -> Result<AlignedVec> {
        let mut encoder = ValueEncoder::default();
        let records: Vec<_> = values.map(|value| encoder.encode_value(value)).collect();
        Ok(Self::append_offsets(rkyv::to_bytes(&records).map_err(too_large_error)?, offsets))
    }

    pub(super) fn append_offsets(mut bytes: AlignedVec, offsets: &[u32]) -> AlignedVec {
        bytes.reserve_exact((offsets.len() + 1) * OFFSET_BYTES);
        for number in offsets.iter().chain([&(offsets.len() as u32)]) {
            bytes.extend_from_slice(&number.to_le_bytes());
        }
        bytes
    }

    pub fn decode(bytes: &AlignedVec) -> Result<Self> {
        let split_offsets = || {
            let (body, offset_count) = bytes.split_last_chunk()?;
            let offsets_bytes = (u32::from_le_bytes(*offset_count) as usize).checked_mul(OFFSET_BYTES)?;
            body.split_at_checked(body.len().checked_sub(offsets_bytes)?)
        };
        let (values, offsets) = split_offsets().ok_or_else(|| Error::damaged("a column chunk is truncated"))?;
        let records =
            rkyv::access::<ArchivedVec<ArchivedValueRecord>, RkyvError>(values).map_err(malformed_record_error)?;
        Ok(Self {
            values: ValueDecoder::decode_values(records)?,
            offsets: offsets.as_chunks().0.iter().map(|offset| u32::from_le_bytes(*offset)).collect(),
        })
    }
}

/// Replaces the value at `offset` in a chunk of a column.
pub(crate) struct ColumnEdit {
    pub offset: u32,
    pub value: Value,
}

#[derive(Archive, Serialize)]
struct ColumnEditRecord {
    offset: u32,
    value: ValueRecord,
}

impl Codec for ColumnEdit {
    fn encode(&self) -> Result<AlignedVec> {
        let value = ValueEncoder::default().encode_value(&self.value);
        rkyv::to_bytes(&ColumnEditRecord { offset: self.offset, value }).map_err(too_large_error)
    }

    fn decode(bytes: &AlignedVec) -> Result<Self> {
        let record = rkyv::access::<ArchivedColumnEditRecord, RkyvError>(bytes).map_err(malformed_record_error)?;
        let value = ValueDecoder::decode_values(std::slice::from_ref(&record.value))?.remove(0);
        Ok(Self { offset: record.offset.to_native(), value })
    }
}
