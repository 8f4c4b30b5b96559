//! Converts rows to Arrow columns. A column gets the common type of its values, or is text if there is none.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::LargeStringBuilder;
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeListArray, NullArray, RecordBatch, RecordBatchOptions,
    StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{Field, Fields, Schema};
use rustc_hash::FxHashMap;
use surmise_query::Entries;

use super::temporal::{TYPE_METADATA_KEY, encode_temporal_array};
use super::to_data_error;
use crate::{Edge, Node, Result, Value};

/// Values deeper than `MAX_DEPTH`, and map columns with more than `MAX_FIELDS` distinct keys, are encoded as JSON.
const MAX_DEPTH: usize = 16;
const MAX_FIELDS: usize = 1000;

pub(crate) struct EncodedArray {
    pub array: ArrayRef,
    /// Names the type of the values in the metadata of the field, if the array's own type does not.
    pub type_hint: Option<&'static str>,
}

impl<A: arrow_array::Array + 'static> From<A> for EncodedArray {
    fn from(array: A) -> Self {
        Self { array: Arc::new(array), type_hint: None }
    }
}

impl EncodedArray {
    fn build_field(&self, name: &str) -> Field {
        let metadata = self.type_hint.map(|hint| (TYPE_METADATA_KEY.to_owned(), hint.to_owned()));
        Field::new(name, self.array.data_type().clone(), true).with_metadata(HashMap::<_, _>::from_iter(metadata))
    }
}

fn into_arrays(arrays: Vec<EncodedArray>) -> Vec<ArrayRef> {
    arrays.into_iter().map(|encoded| encoded.array).collect()
}

pub(crate) fn build_record_batch(names: &[String], arrays: Vec<EncodedArray>, row_count: usize) -> Result<RecordBatch> {
    let schema = Schema::new(build_fields(names.iter().map(String::as_str), &arrays));
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    RecordBatch::try_new_with_options(Arc::new(schema), into_arrays(arrays), &options).map_err(to_data_error)
}

fn build_fields<'a>(names: impl Iterator<Item = &'a str>, arrays: &[EncodedArray]) -> Fields {
    names.zip(arrays).map(|(name, array)| array.build_field(name)).collect()
}

/// Infers the type from the first non-null value, and falls back to strings if another value does not match it.
pub(crate) fn build_array(values: &[&Value], depth: usize) -> Result<EncodedArray> {
    fn try_collect<'a, T, A: FromIterator<Option<T>>>(
        values: &[&'a Value],
        extract: impl Fn(&'a Value) -> Option<T>,
    ) -> Option<A> {
        values.iter().map(|value| if is_null(value) { Some(None) } else { extract(value).map(Some) }).collect()
    }
    let typed = match values.iter().find(|value| !is_null(value)) {
        None => Some(NullArray::new(values.len()).into()),
        Some(Value::Bool(_)) => try_collect::<_, BooleanArray>(values, as_bool).map(EncodedArray::from),
        Some(Value::Int(_) | Value::Float(_)) => try_collect::<_, Int64Array>(values, as_int)
            .map(EncodedArray::from)
            .or_else(|| try_collect::<_, Float64Array>(values, as_float).map(EncodedArray::from)),
        Some(Value::String(_)) => None,
        Some(Value::Temporal(_)) => {
            try_collect(values, as_temporal).and_then(|temporals: Vec<_>| encode_temporal_array(&temporals))
        }
        Some(_) if depth == MAX_DEPTH => None,
        Some(Value::List(_)) => {
            try_collect(values, as_list).map(|lists: Vec<_>| build_list_array(&lists, depth)).transpose()?
        }
        Some(_) => {
            try_collect(values, to_entries).map(|maps: Vec<_>| build_struct_array(&maps, depth)).transpose()?.flatten()
        }
    };
    typed.map_or_else(|| build_string_array(values), Ok)
}

fn is_null(value: &Value) -> bool {
    matches!(value, Value::Null)
}

fn as_bool(value: &Value) -> Option<bool> {
    if let Value::Bool(boolean) = value { Some(*boolean) } else { None }
}

fn as_int(value: &Value) -> Option<i64> {
    if let Value::Int(int) = value { Some(*int) } else { None }
}

/// Accepts an integer only if the conversion is lossless.
fn as_float(value: &Value) -> Option<f64> {
    match *value {
        Value::Float(float) => Some(float),
        Value::Int(int) if int.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => Some(int as f64),
        _ => None,
    }
}

fn as_temporal(value: &Value) -> Option<&crate::Temporal> {
    if let Value::Temporal(temporal) = value { Some(temporal) } else { None }
}

fn as_list(value: &Value) -> Option<&[Value]> {
    if let Value::List(items) = value { Some(items) } else { None }
}

/// Converts a map, node, edge or path to entries, with the same keys as its JSON form.
fn to_entries(value: &Value) -> Option<Cow<'_, Entries>> {
    fn build_entries<const N: usize>(entries: [(&str, Value); N]) -> Entries {
        entries.into_iter().map(|(key, value)| (key.into(), value)).collect()
    }
    fn node_to_entries(Node { id, labels, properties }: Node) -> Entries {
        build_entries([("id", id.into()), ("labels", labels.into()), ("properties", Value::Map(properties))])
    }
    fn edge_to_entries(Edge { id, edge_type, source, target, properties }: Edge) -> Entries {
        let (source, target, properties) = (source.into(), target.into(), Value::Map(properties));
        let type_name = edge_type.into();
        build_entries([
            ("id", id.into()),
            ("type", type_name),
            ("source", source),
            ("target", target),
            ("properties", properties),
        ])
    }
    Some(Cow::Owned(match value {
        Value::Map(entries) => return Some(Cow::Borrowed(entries)),
        Value::Node(element) => node_to_entries(Node::clone(element)),
        Value::Edge(element) => edge_to_entries(Edge::clone(element)),
        Value::Path(path) => build_entries([
            ("nodes", Value::List(path.nodes.iter().cloned().map(node_to_entries).map(Value::Map).collect())),
            ("edges", Value::List(path.edges.iter().cloned().map(edge_to_entries).map(Value::Map).collect())),
        ]),
        _ => return None,
    }))
}

fn build_null_buffer<T>(values: &[Option<T>]) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect())
}

fn build_list_array(lists: &[Option<&[Value]>], depth: usize) -> Result<EncodedArray> {
    let items = build_array(&lists.iter().flatten().copied().flatten().collect::<Vec<_>>(), depth + 1)?;
    let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.map_or(0, <[Value]>::len)));
    let item = Arc::new(items.build_field(Field::LIST_FIELD_DEFAULT_NAME));
    Ok(LargeListArray::try_new(item, offsets, items.array, build_null_buffer(lists)).map_err(to_data_error)?.into())
}

/// Builds one field per distinct key in `maps`. Without keys it builds a null array, as Parquet has no empty struct.
fn build_struct_array(maps: &[Option<Cow<'_, Entries>>], depth: usize) -> Result<Option<EncodedArray>> {
    let (mut columns, mut field_indexes) = (Vec::<(&str, Vec<&Value>)>::new(), FxHashMap::default());
    for (row, map) in maps.iter().enumerate() {
        for (key, value) in map.iter().flat_map(|map| map.iter()) {
            let field_index = *field_indexes.entry(key).or_insert(columns.len());
            if field_index == MAX_FIELDS {
                return Ok(None);
            } else if field_index == columns.len() {
                columns.push((key, vec![&Value::Null; maps.len()]));
            }
            columns[field_index].1[row] = value;
        }
    }
    if columns.is_empty() {
        return Ok(Some(NullArray::new(maps.len()).into()));
    }
    let arrays = columns.iter().map(|(_, values)| build_array(values, depth + 1)).collect::<Result<Vec<_>>>()?;
    let fields = build_fields(columns.iter().map(|(key, _)| *key), &arrays);
    Ok(Some(StructArray::try_new(fields, into_arrays(arrays), build_null_buffer(maps)).map_err(to_data_error)?.into()))
}

fn build_string_array(values: &[&Value]) -> Result<EncodedArray> {
    let byte_count = values.iter().map(|value| if let Value::String(text) = value { text.len() } else { 0 }).sum();
    let mut texts = LargeStringBuilder::with_capacity(values.len(), byte_count);
    for value in values {
        match value {
            Value::Null => texts.append_null(),
            other => texts.append_value(crate::export::to_plain_text(other)?),
        }
    }
    Ok(texts.finish().into())
}
