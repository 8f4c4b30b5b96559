//! A column of a large result, stored as an Arrow array as long as all its values have the same primitive type.

use arrow_array::builder::{Float64Builder, Int64Builder, LargeStringBuilder};
use arrow_array::{Array, Float64Array, Int64Array, LargeStringArray};
use surmise_query::ColumnValue;

use super::to_arrow::{EncodedArray, build_array};
use crate::rows::estimate_value_bytes;
use crate::{Result, Value};

/// Builds a [`PackedColumn`].
pub(crate) enum PackedColumnBuilder {
    /// The number of values so far, all of which are null.
    Nulls(usize),
    Ints(Int64Builder),
    Floats(Float64Builder),
    Strings(LargeStringBuilder),
    Values(Vec<Value>),
}

impl PackedColumnBuilder {
    /// Appends `cells`, and returns the approximate number of bytes added.
    pub fn extend<'a>(&mut self, cells: impl IntoIterator<Item = ColumnValue<'a>>) -> usize {
        cells.into_iter().map(|cell| self.push(cell)).sum()
    }

    #[inline]
    fn push(&mut self, cell: ColumnValue<'_>) -> usize {
        // Buffers double as they grow.
        const SLOT_BYTES: usize = 2 * size_of::<i64>();
        match (&mut *self, &cell) {
            (Self::Ints(ints), ColumnValue::Value(Value::Int(int))) => ints.append_value(*int),
            (Self::Floats(floats), ColumnValue::Value(Value::Float(float))) => floats.append_value(*float),
            (Self::Strings(strings), _) if let Some(text) = cell.as_str() => {
                strings.append_value(text);
                return SLOT_BYTES + 2 * text.len();
            }
            (Self::Nulls(count), ColumnValue::Value(Value::Null)) => *count += 1,
            (Self::Ints(ints), ColumnValue::Value(Value::Null)) => ints.append_null(),
            (Self::Floats(floats), ColumnValue::Value(Value::Null)) => floats.append_null(),
            (Self::Strings(strings), ColumnValue::Value(Value::Null)) => strings.append_null(),
            (Self::Values(values), _) => {
                let value = cell.into_value();
                let bytes = size_of::<Value>() + estimate_value_bytes(&value);
                values.push(value);
                return bytes;
            }
            _ => return self.promote_and_push(cell),
        }
        SLOT_BYTES
    }

    /// Switches to a representation that can also store `cell`, and appends it.
    #[cold]
    fn promote_and_push(&mut self, cell: ColumnValue<'_>) -> usize {
        let promoted = match (&*self, &cell) {
            (Self::Nulls(_), ColumnValue::Value(Value::Int(_))) => Self::Ints(Int64Builder::new()),
            (Self::Nulls(_), ColumnValue::Value(Value::Float(_))) => Self::Floats(Float64Builder::new()),
            (Self::Nulls(_), _) if cell.as_str().is_some() => Self::Strings(LargeStringBuilder::new()),
            _ => Self::Values(Vec::new()),
        };
        let mut previous = std::mem::replace(self, promoted).finish();
        self.extend(previous.take_cells()) + self.push(cell)
    }

    pub fn finish(self) -> PackedColumn {
        match self {
            Self::Nulls(count) => PackedColumn::Values(vec![Value::Null; count]),
            Self::Ints(mut ints) => PackedColumn::Ints(ints.finish()),
            Self::Floats(mut floats) => PackedColumn::Floats(floats.finish()),
            Self::Strings(mut strings) => PackedColumn::Strings(strings.finish()),
            Self::Values(values) => PackedColumn::Values(values),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum PackedColumn {
    Ints(Int64Array),
    Floats(Float64Array),
    Strings(LargeStringArray),
    Values(Vec<Value>),
}

impl PackedColumn {
    pub fn from_cells(cells: Vec<ColumnValue<'_>>) -> Self {
        let mut builder = PackedColumnBuilder::Nulls(0);
        builder.extend(cells);
        builder.finish()
    }

    /// Returns all cells. Strings are borrowed, and unpacked values are moved out.
    pub fn take_cells(&mut self) -> Vec<ColumnValue<'_>> {
        match self {
            Self::Ints(ints) => ints.iter().map(|int| ColumnValue::Value(int.into())).collect(),
            Self::Floats(floats) => floats.iter().map(|float| ColumnValue::Value(float.into())).collect(),
            Self::Strings(strings) => {
                strings.iter().map(|text| text.map_or(ColumnValue::Value(Value::Null), ColumnValue::Text)).collect()
            }
            Self::Values(values) => values.drain(..).map(ColumnValue::Value).collect(),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Ints(ints) => ints.len(),
            Self::Floats(floats) => floats.len(),
            Self::Strings(strings) => strings.len(),
            Self::Values(values) => values.len(),
        }
    }

    pub fn get(&self, row: usize) -> Value {
        match self {
            Self::Ints(ints) => ints.is_valid(row).then(|| ints.value(row)).into(),
            Self::Floats(floats) => floats.is_valid(row).then(|| floats.value(row)).into(),
            Self::Strings(strings) => strings.is_valid(row).then(|| strings.value(row)).into(),
            Self::Values(values) => values[row].clone(),
        }
    }

    pub fn to_arrow(&self) -> Result<EncodedArray> {
        Ok(match self {
            Self::Ints(ints) => ints.clone().into(),
            Self::Floats(floats) => floats.clone().into(),
            Self::Strings(strings) => strings.clone().into(),
            Self::Values(values) => build_array(&values.iter().collect::<Vec<_>>(), 0)?,
        })
    }
}
