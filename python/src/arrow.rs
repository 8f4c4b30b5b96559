//! Imports and exports tables through Arrow's PyCapsule interface, supported by pandas, Polars, PyArrow and DuckDB.

use std::ffi::CStr;

use pyo3::exceptions::{PyException, PyImportError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use surmise::Frame;
use surmise::arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use surmise::arrow_array::{RecordBatch, RecordBatchIterator};

use crate::errors::DataError;

const STREAM_CAPSULE_NAME: &CStr = c"arrow_array_stream";

/// Returns `None` if `object` is not a table. A series also exports a stream, but is converted to a list.
pub(crate) fn import_frame(name: &str, object: &Bound<'_, PyAny>) -> PyResult<Option<Frame>> {
    // Attributes are looked up on the class, because a pandas frame has an attribute for each column.
    let (py, class) = (object.py(), object.get_type());
    if !class.hasattr("__arrow_c_stream__")? || class.hasattr("to_list")? {
        return Ok(None);
    }
    let read_error = |cause: &dyn std::fmt::Display| {
        DataError::new_err(format!("the data frame ${name} cannot be read as Arrow's columns: {cause}"))
    };
    let object = match class.module()?.to_str()?.starts_with("polars.") {
        true => py.import("surmisedb._polars")?.call_method1("without_null_type", (object,))?,
        false => object.clone(),
    };
    let capsule = object.call_method0("__arrow_c_stream__").map_err(|error| {
        if error.is_instance_of::<PyImportError>(py) || !error.is_instance_of::<PyException>(py) {
            return error;
        }
        read_error(&error)
    })?;
    let stream = capsule.cast::<PyCapsule>()?.pointer_checked(Some(STREAM_CAPSULE_NAME))?;
    // SAFETY: a capsule of this name holds an ArrowArrayStream. This moves it out and leaves it marked as released.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) };
    let reader = reader.map_err(|error| read_error(&error))?;
    Frame::read(reader).map(Some).map_err(|error| read_error(&error))
}

pub(crate) fn export_stream_capsule(py: Python<'_>, batch: RecordBatch) -> PyResult<Bound<'_, PyCapsule>> {
    let schema = batch.schema();
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new([Ok(batch)], schema)));
    PyCapsule::new_with_value(py, stream, STREAM_CAPSULE_NAME)
}
