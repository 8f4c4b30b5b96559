//! Binary encoding of value tuples. Two encodings are equal if and only if `DISTINCT` treats the tuples as equal.

use surmise_common::{ExecutionContext, Result};

use super::typed_array::TypedArray;
use crate::datum::Datum;
use crate::datum::compare::sorted_by_key;

/// The first byte of an encoded value. The values 0 to 8 denote an integer of that many bytes.
enum TypeTag {
    Null = 9,
    False,
    True,
    Float,
    Text,
    List,
    Map,
    /// Ends a list or a map.
    Close,
    Node,
    Edge,
    Path,
    Proposed,
    Temporal,
}

/// String terminator. This byte never occurs in UTF-8.
const TEXT_END: u8 = 0xff;

/// The size at which buffered keys should be processed, so that they fit in the L1 cache.
const FULL_BUFFER_BYTES: usize = 8 << 10;

/// The encoding of null.
pub(crate) const NULL_KEY: &[u8] = &[TypeTag::Null as u8];

/// Concatenated encoded keys. Values are appended to the last key until [`Self::finish_key`] is called.
#[derive(Default)]
pub(crate) struct KeyBuffer {
    bytes: Vec<u8>,
    end_offsets: Vec<usize>,
}

impl KeyBuffer {
    pub fn len(&self) -> usize {
        self.end_offsets.len()
    }

    #[inline]
    pub fn get(&self, position: usize) -> &[u8] {
        &self.bytes
            [position.checked_sub(1).map_or(0, |previous| self.end_offsets[previous])..self.end_offsets[position]]
    }

    /// Returns whether the buffer has reached `FULL_BUFFER_BYTES`.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FULL_BUFFER_BYTES
    }

    /// Clears the buffer and returns the encoding of `value`.
    pub fn encode_single(&mut self, context: &ExecutionContext, value: &Datum) -> Result<&[u8]> {
        self.clear();
        self.add_value(context, value)?;
        Ok(&self.bytes)
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.end_offsets.clear();
    }

    #[inline]
    pub fn finish_key(&mut self) {
        self.end_offsets.push(self.bytes.len());
    }

    #[inline]
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    fn add_tag(&mut self, tag: TypeTag) {
        self.bytes.push(tag as u8);
    }

    #[inline]
    fn add_int(&mut self, int: i64) {
        let zero_byte_count = int.leading_zeros() as usize / 8;
        self.bytes.push(8 - zero_byte_count as u8);
        self.add_bytes(&int.to_le_bytes());
        self.bytes.truncate(self.bytes.len() - zero_byte_count);
    }

    #[inline]
    fn add_float(&mut self, float: f64) {
        // The cast saturates, and 2^63 is the only out-of-range float that survives the round trip.
        if float as i64 as f64 == float && float != i64::MAX as f64 {
            return self.add_int(float as i64);
        }
        self.add_tag(TypeTag::Float);
        self.add_bytes(&if float.is_nan() { f64::NAN } else { float }.to_le_bytes());
    }

    #[inline]
    fn add_text(&mut self, text: &str) {
        self.add_tag(TypeTag::Text);
        self.add_bytes(text.as_bytes());
        self.bytes.push(TEXT_END);
    }

    #[inline]
    fn add_ids(&mut self, tag: TypeTag, ids: &[u32]) {
        self.add_tag(tag);
        ids.iter().for_each(|id| self.add_bytes(&id.to_le_bytes()));
    }

    #[inline]
    pub fn add_array_element(&mut self, array: &TypedArray<'_>, row: usize) {
        match array {
            TypedArray::Boolean(truths) => self.add_tag(if truths[row] { TypeTag::True } else { TypeTag::False }),
            TypedArray::Int(ints) => self.add_int(ints[row]),
            TypedArray::Float(floats) => self.add_float(floats[row]),
            TypedArray::Node(nodes) => self.add_ids(TypeTag::Node, &[nodes[row]]),
            TypedArray::String(texts) => self.add_text(texts[row]),
            TypedArray::List(items) => self.add_list_element(items, row),
        }
    }

    fn add_list_element(&mut self, items: &[TypedArray<'_>], row: usize) {
        self.add_tag(TypeTag::List);
        items.iter().for_each(|item| self.add_array_element(item, row));
        self.add_tag(TypeTag::Close);
    }

    pub fn add_value(&mut self, context: &ExecutionContext, value: &Datum) -> Result<()> {
        match value {
            Datum::Null => self.add_tag(TypeTag::Null),
            Datum::Bool(truth) => self.add_tag(if *truth { TypeTag::True } else { TypeTag::False }),
            Datum::Int(int) => self.add_int(*int),
            Datum::Float(float) => self.add_float(*float),
            Datum::String(text) => {
                context.check_memory_available(2 * (self.bytes.len() + text.len()))?;
                self.add_text(text);
            }
            Datum::List(items) => {
                // Values with shared substructure can be exponentially large when encoded.
                context.check_memory_available(2 * self.bytes.len())?;
                self.add_tag(TypeTag::List);
                items.iter().try_for_each(|item| self.add_value(context, item))?;
                self.add_tag(TypeTag::Close);
            }
            Datum::Map(entries) => {
                context.check_memory_available(2 * self.bytes.len())?;
                self.add_tag(TypeTag::Map);
                for (key, value) in sorted_by_key(entries) {
                    self.add_text(key);
                    self.add_value(context, value)?;
                }
                self.add_tag(TypeTag::Close);
            }
            Datum::Temporal(temporal) => {
                self.add_tag(TypeTag::Temporal);
                self.add_bytes(&temporal.to_bytes());
            }
            Datum::Node(node) => self.add_ids(TypeTag::Node, &[*node]),
            Datum::Edge(edge) => self.add_ids(TypeTag::Edge, &[*edge]),
            Datum::Path(ids) => {
                self.add_ids(TypeTag::Path, &[ids.len() as u32]);
                ids.iter().for_each(|id| self.add_bytes(&id.to_le_bytes()));
            }
            Datum::Proposed(edge) => {
                let (source, edge_type, target, fields) = edge.identity_key();
                self.add_ids(TypeTag::Proposed, &[source, target]);
                self.add_text(edge_type);
                fields.iter().for_each(|field| self.add_text(field));
                self.add_tag(TypeTag::Close);
            }
        }
        Ok(())
    }
}
