//! The container of a stored model: JSON metadata and named tensors, encoded in the safetensors format.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;

pub use safetensors::Dtype;
use safetensors::SafeTensors;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use surmise_common::{Error, ErrorKind, Result};

const _: () = assert!(cfg!(target_endian = "little"), "tensors are copied without swapping bytes");

/// The only key of the safetensors metadata. With several keys, their order in the header would be random.
const METADATA_KEY: &str = "surmise";

/// A type of tensor element.
pub trait Element: bytemuck::Pod {
    /// The corresponding safetensors type.
    const DTYPE: Dtype;
}

macro_rules! impl_element {
    ($($type:ty => $dtype:ident),*) => { $(impl Element for $type { const DTYPE: Dtype = Dtype::$dtype; })* };
}

impl_element!(u8 => U8, u32 => U32, u64 => U64, f32 => F32);

/// Returns the error for a record that is inconsistent because of `cause`.
pub fn malformed_error(cause: impl Display) -> Error {
    Error::new(ErrorKind::Damaged, format!("it is malformed ({cause})"))
}

/// A row-major array of little-endian elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor<'a> {
    /// The element type.
    pub dtype: Dtype,
    /// The size of each dimension.
    pub shape: Vec<usize>,
    /// The elements, with any alignment.
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> Tensor<'a> {
    /// Returns a one-dimensional tensor that borrows `bytes`, which hold elements of type `T`.
    pub fn from_bytes<T: Element>(bytes: &'a [u8]) -> Self {
        Self { dtype: T::DTYPE, shape: vec![bytes.len() / size_of::<T>()], bytes: bytes.into() }
    }

    /// Returns a one-dimensional tensor that borrows `values`.
    pub fn from_slice<T: Element>(values: &'a [T]) -> Self {
        Self::from_bytes::<T>(bytemuck::cast_slice(values))
    }

    /// Returns a one-dimensional tensor that owns `values`.
    pub fn from_values<T: Element>(values: impl IntoIterator<Item = T>) -> Self {
        Self::concat::<T>([bytemuck::cast_slice(&Vec::from_iter(values))])
    }

    /// Returns a one-dimensional tensor that owns the concatenation of `parts`, which hold elements of type `T`.
    pub fn concat<'b, T: Element>(parts: impl IntoIterator<Item = &'b [u8]>) -> Self {
        let bytes = Vec::from_iter(parts).concat();
        Self { dtype: T::DTYPE, shape: vec![bytes.len() / size_of::<T>()], bytes: bytes.into() }
    }

    /// Reshapes a one-dimensional tensor to rows of `row_shape`. An empty `row_shape` dimension gives zero rows.
    #[must_use]
    pub fn into_rows(self, row_shape: &[usize]) -> Self {
        let row_count = self.shape[0].checked_div(row_shape.iter().product()).unwrap_or(0);
        Self { shape: [&[row_count], row_shape].concat(), ..self }
    }
}

impl safetensors::View for &Tensor<'_> {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.bytes)
    }

    fn data_len(&self) -> usize {
        self.bytes.len()
    }
}

/// Metadata entries and tensors, each by name. Tensors borrow from the model or the bytes that they came from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TensorRecord<'a> {
    metadata: Map<String, Value>,
    tensors: BTreeMap<String, Tensor<'a>>,
}

impl<'a> TensorRecord<'a> {
    /// Parses the output of [`Self::to_bytes`], without copying the tensors.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let (header_len, header) = SafeTensors::read_metadata(bytes).map_err(malformed_error)?;
        let metadata = header.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY));
        let metadata = metadata.ok_or_else(|| malformed_error("it has no metadata"))?;
        // `read_metadata` has validated the offsets.
        let data = &bytes[size_of::<u64>() + header_len..];
        let tensors = header.tensors().into_iter().map(|(name, info)| {
            let (start, end) = info.data_offsets;
            (name, Tensor { dtype: info.dtype, shape: info.shape.clone(), bytes: data[start..end].into() })
        });
        Ok(Self { metadata: serde_json::from_str(metadata).map_err(malformed_error)?, tensors: tensors.collect() })
    }

    /// Encodes the record. Equal records give equal bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let metadata = HashMap::from([(METADATA_KEY.to_owned(), Value::from(self.metadata.clone()).to_string())]);
        safetensors::serialize(&self.tensors, Some(metadata))
            .map_err(|error| Error::new(ErrorKind::Limit, format!("the model cannot be stored: {error}")))
    }

    /// Sets the metadata entry `key`.
    pub fn put_metadata(&mut self, key: &str, value: impl Serialize) -> Result<()> {
        self.metadata.insert(key.to_owned(), serde_json::to_value(value).map_err(malformed_error)?);
        Ok(())
    }

    /// Parses the metadata entry `key`. An absent entry is read as null, so `T` may be an `Option`.
    pub fn get_metadata<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        T::deserialize(self.metadata.get(key).unwrap_or(&Value::Null))
            .map_err(|error| malformed_error(format_args!("metadata `{key}`: {error}")))
    }

    /// Adds or replaces the tensor `name`.
    pub fn put_tensor(&mut self, name: impl Into<String>, tensor: Tensor<'a>) {
        self.tensors.insert(name.into(), tensor);
    }

    /// Returns the tensor `name`, which must have the element type `dtype`.
    pub fn get_tensor(&self, name: &str, dtype: Dtype) -> Result<&Tensor<'a>> {
        let tensor = self.tensors.get(name).filter(|tensor| tensor.dtype == dtype);
        tensor.ok_or_else(|| malformed_error(format_args!("it has no {dtype} tensor `{name}`")))
    }

    /// Returns a copy of the elements of the tensor `name`.
    pub fn get_values<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let bytes = &self.get_tensor(name, T::DTYPE)?.bytes;
        Ok(match bytemuck::try_cast_slice(bytes) {
            Ok(aligned) => aligned.to_vec(),
            Err(_) => bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect(),
        })
    }

    /// Returns the rows of the tensor `name`, which must have `N` columns.
    pub fn get_rows<T: Element, const N: usize>(&self, name: &str) -> Result<Vec<[T; N]>> {
        if self.get_tensor(name, T::DTYPE)?.shape.last() != Some(&N) {
            return Err(malformed_error(format_args!("the tensor `{name}` does not have {N} columns")));
        }
        Ok(self.get_values(name)?.as_chunks().0.to_vec())
    }

    /// Returns the `U8` tensor `name` as text.
    pub fn get_text(&self, name: &str) -> Result<&str> {
        str::from_utf8(&self.get_tensor(name, Dtype::U8)?.bytes).map_err(malformed_error)
    }

    /// Stores `lists` of any lengths as two tensors: `name` with their concatenation, and `name/lengths`.
    pub fn put_lists<T: Element>(&mut self, name: &str, lists: impl IntoIterator<Item = impl IntoIterator<Item = T>>) {
        let (mut values, mut lengths) = (Vec::new(), Vec::new());
        for list in lists {
            let start = values.len();
            values.extend(list);
            lengths.push((values.len() - start) as u32);
        }
        self.put_tensor(name, Tensor::from_values(values));
        self.put_tensor(format!("{name}/lengths"), Tensor::from_values(lengths));
    }

    /// Returns the lists that [`Self::put_lists`] stored.
    pub fn get_lists<T: Element>(&self, name: &str) -> Result<Vec<Vec<T>>> {
        let values = self.get_values::<T>(name)?;
        let mut remaining = &values[..];
        let lengths = self.get_values::<u32>(&format!("{name}/lengths"))?;
        let lists = lengths.into_iter().map(|length| remaining.split_off(..length as usize).map(<[T]>::to_vec));
        lists.collect::<Option<_>>().ok_or_else(|| malformed_error(format_args!("the tensor `{name}` is too short")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_record() -> TensorRecord<'static> {
        let mut record = TensorRecord::default();
        record.put_metadata("seed", u64::MAX).unwrap();
        record.put_tensor("matrix", Tensor::from_slice(&[1.0f32, 2.0, 3.0, f32::INFINITY]).into_rows(&[2]));
        record.put_tensor("empty", Tensor::from_slice::<f32>(&[]).into_rows(&[0]));
        record.put_lists("lists", [vec![1u32, 2], vec![], vec![3]]);
        record
    }

    #[test]
    fn record_round_trips_at_any_alignment() {
        let padded = [&[0][..], &build_record().to_bytes().unwrap()].concat();
        let record = TensorRecord::from_bytes(&padded[1..]).unwrap();
        assert_eq!(record, build_record());
        assert_eq!(record.get_metadata::<u64>("seed").unwrap(), u64::MAX);
        assert_eq!(record.get_rows::<f32, 2>("matrix").unwrap(), [[1.0, 2.0], [3.0, f32::INFINITY]]);
        assert_eq!(record.get_lists::<u32>("lists").unwrap(), [vec![1, 2], vec![], vec![3]]);
    }

    #[test]
    fn truncation_and_type_mismatch_are_errors() {
        let (record, bytes) = (build_record(), build_record().to_bytes().unwrap());
        assert!((0..bytes.len()).all(|len| TensorRecord::from_bytes(&bytes[..len]).is_err()));
        assert!(record.get_values::<u32>("matrix").unwrap_err().message().contains("U32 tensor `matrix`"));
        assert!(record.get_rows::<f32, 3>("matrix").unwrap_err().message().contains("3 columns"));
    }
}
