//! Converts Arrow arrays to stored values or to strings.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, LargeStringArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field};
use surmise_common::{Error, Result};
use surmise_storage::Value;

/// Bounds the recursion depth of serializing and deserializing a value.
const MAX_DEPTH: usize = 32;
const UUID_BYTES: i32 = 16;

/// Converts an Arrow or Parquet error to a data error.
pub(crate) fn to_data_error(error: impl std::fmt::Display) -> Error {
    Error::data(error.to_string())
}

fn unsupported_type_error(type_name: impl std::fmt::Display) -> Error {
    Error::data(format!("{type_name} is not a supported property type. Convert or drop the column"))
}

/// Casts `array` to `target_type`. An unrepresentable value is an error, not a null.
pub(super) fn cast_checked(array: &dyn Array, target_type: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, target_type, &CastOptions { safe: false, ..CastOptions::default() }).map_err(to_data_error)
}

/// Returns `array` in the plain encoding of the type that its values have, or `None` if it has that already.
fn decode_array(field: &Field, array: &dyn Array) -> Result<Option<ArrayRef>> {
    Ok(Some(match (field.extension_type_name(), array.data_type()) {
        (_, DataType::Dictionary(_, values)) => cast_checked(array, values)?,
        (_, DataType::RunEndEncoded(_, values)) => cast_checked(array, values.data_type())?,
        (Some("arrow.bool8"), DataType::Int8) => cast_checked(array, &DataType::Boolean)?,
        // Its integers count periods, and would be taken for the values.
        (Some(name @ "pandas.period"), _) => return Err(unsupported_type_error(name)),
        _ => return Ok(None),
    }))
}

/// Formats a column as strings. Dates and times use ISO 8601, in UTC if they have a time zone. Integral floats omit the
/// `.0`, because pandas stores integer columns with missing values as floats.
pub(crate) fn column_to_strings(field: &Field, array: &dyn Array) -> Result<LargeStringArray> {
    if let Some(decoded) = decode_array(field, array)? {
        return column_to_strings(field, &decoded);
    }
    Ok(match array.data_type() {
        DataType::Timestamp(unit, Some(zone)) if &**zone != "+00:00" => {
            column_to_strings(field, &cast_checked(array, &DataType::Timestamp(*unit, Some("+00:00".into())))?)?
        }
        floats if floats.is_floating() => {
            let floats = cast_checked(array, &DataType::Float64)?;
            let text = |float: Option<f64>| float.filter(|float| !float.is_nan()).map(|float| float.to_string());
            floats.as_primitive::<Float64Type>().iter().map(text).collect()
        }
        DataType::FixedSizeBinary(UUID_BYTES) => {
            array.as_fixed_size_binary().iter().map(|bytes| bytes.map(format_uuid)).collect()
        }
        DataType::FixedSizeBinary(_) | DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            let texts = cast_checked(&cast_checked(array, &DataType::LargeBinary)?, &DataType::LargeUtf8);
            texts.map_err(|_| unsupported_type_error("binary data that is not UTF-8"))?.as_string().clone()
        }
        _ => cast_checked(array, &DataType::LargeUtf8)?.as_string().clone(),
    })
}

fn format_uuid(bytes: &[u8]) -> String {
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// A decimal becomes a float if that prints the same digits, and else an integer or its text.
fn convert_decimal(text: &str) -> Value {
    let digits = text.trim_start_matches(['-', '0', '.']).trim_end_matches(['0', '.']);
    let is_exact = digits.bytes().filter(u8::is_ascii_digit).count() <= f64::DIGITS as usize;
    let float = text.parse().ok().filter(|_| is_exact).map(Value::Float);
    float.or_else(|| text.parse().ok().map(Value::Int)).unwrap_or_else(|| text.into())
}

pub(crate) fn column_to_values(field: &Field, array: &dyn Array) -> Result<Vec<Value>> {
    convert_nested_array(field, array, 0)
}

fn convert_nested_array(field: &Field, array: &dyn Array, depth: usize) -> Result<Vec<Value>> {
    fn collect_values<T>(items: impl IntoIterator<Item = Option<T>>, to_value: impl Fn(T) -> Value) -> Vec<Value> {
        items.into_iter().map(|item| item.map_or(Value::Null, &to_value)).collect()
    }
    if depth > MAX_DEPTH {
        return Err(Error::data(format!("its values are nested more than {MAX_DEPTH} deep")));
    } else if let Some(decoded) = decode_array(field, array)? {
        return convert_nested_array(field, &decoded, depth + 1);
    } else if let Some(values) = super::temporal::decode_temporal_array(field, array) {
        return values;
    }
    let valid_rows = || (0..array.len()).map(|row| array.is_valid(row).then_some(row));
    Ok(match array.data_type() {
        DataType::Null => vec![Value::Null; array.len()],
        DataType::Boolean => collect_values(array.as_boolean(), Value::Bool),
        // As in JSON, an integer beyond 64 signed bits keeps its digits as text.
        DataType::UInt64 => collect_values(array.as_primitive::<UInt64Type>(), |int| {
            int.try_into().map_or_else(|_| int.to_string().as_str().into(), Value::Int)
        }),
        data_type if data_type.is_integer() => {
            collect_values(cast_checked(array, &DataType::Int64)?.as_primitive::<Int64Type>(), Value::Int)
        }
        data_type if data_type.is_floating() => {
            collect_values(cast_checked(array, &DataType::Float64)?.as_primitive::<Float64Type>(), Value::Float)
        }
        data_type if data_type.is_numeric() => collect_values(&column_to_strings(field, array)?, convert_decimal),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => {
            let lists = cast_checked(array, &DataType::LargeList(Arc::new(Field::clone(item).with_nullable(true))))?;
            let (offsets, items) = (lists.as_list::<i64>().offsets(), lists.as_list::<i64>().values());
            // The array may be a slice of a much larger array, so convert only the items that it references.
            let item_offset = |row: usize| (offsets[row] - offsets[0]) as usize;
            let items =
                convert_nested_array(item, &items.slice(offsets[0] as usize, item_offset(array.len())), depth + 1)?;
            collect_values(valid_rows(), |row| Value::List(items[item_offset(row)..item_offset(row + 1)].into()))
        }
        DataType::Struct(fields) => {
            let keys: Vec<Arc<str>> = fields.iter().map(|field| field.name().as_str().into()).collect();
            let columns = fields.iter().zip(array.as_struct().columns());
            let columns = columns.map(|(field, column)| convert_nested_array(field, column, depth + 1));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let entries = |row: usize| keys.iter().cloned().zip(columns.iter().map(move |values| values[row].clone()));
            collect_values(valid_rows(), |row| Value::Map(entries(row).collect()))
        }
        DataType::Map(..) => valid_rows()
            .map(|row| row.map_or(Ok(Value::Null), |row| convert_map_entries(&array.as_map().value(row), depth)))
            .collect::<Result<_>>()?,
        DataType::Union(..) => (0..array.len())
            .map(|row| Ok(convert_nested_array(field, &array.as_union().value(row), depth + 1)?.remove(0)))
            .collect::<Result<_>>()?,
        data_type if data_type.is_nested() => return Err(unsupported_type_error(data_type)),
        _ => collect_values(&column_to_strings(field, array)?, Value::from),
    })
}

/// Converts the entries of one map. Its keys become text.
fn convert_map_entries(entries: &arrow_array::StructArray, depth: usize) -> Result<Value> {
    let keys = column_to_strings(&entries.fields()[0], entries.column(0))?;
    let values = convert_nested_array(&entries.fields()[1], entries.column(1), depth + 1)?;
    let mut seen_keys = rustc_hash::FxHashSet::default();
    if let Some(key) = keys.iter().flatten().find(|key| !seen_keys.insert(*key)) {
        return Err(Error::data(format!("a map has the key {key:?} twice")));
    }
    Ok(Value::Map(keys.iter().map(|key| key.unwrap_or_default().into()).zip(values).collect()))
}
