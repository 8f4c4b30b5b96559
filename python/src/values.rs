//! Converts between Python and Surmise values. Nodes, edges and paths become dicts with the keys of the JSON output.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};
use surmise::{Edge, Frame, Node, Parameters, Temporal, TemporalKind, Value};

/// Prevents a stack overflow on a self-referential list.
const MAX_DEPTH: usize = 64;

pub(crate) fn convert_parameters(mapping: &Bound<'_, PyMapping>) -> PyResult<(Parameters, Vec<(String, Frame)>)> {
    let (mut values, mut frames) = (Parameters::new(), Vec::new());
    for item in mapping.items()? {
        let key_type_error = |_| PyTypeError::new_err("the keys of `params` must be strings");
        let (name, object): (String, Bound<'_, PyAny>) = item.extract().map_err(key_type_error)?;
        let is_scalar = object.is_instance_of::<PyString>() || object.is_instance_of::<PyInt>();
        match if is_scalar { None } else { crate::arrow::import_frame(&name, &object)? } {
            Some(frame) => frames.push((name, frame)),
            None => {
                let value = from_python(&name, &object, 0)?;
                values.insert(name, value);
            }
        }
    }
    Ok((values, frames))
}

fn from_python(name: &str, object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    let convert_nested = |object: &Bound<'_, PyAny>| from_python(name, object, depth + 1);
    let has_method = |name: &&str| object.get_type().hasattr(*name).unwrap_or(false);
    if depth > MAX_DEPTH {
        Err(PyValueError::new_err(format!("the parameter `{name}` is nested more than {MAX_DEPTH} deep")))
    } else if object.is_none() {
        Ok(Value::Null)
    } else if let Ok(text) = object.cast::<PyString>() {
        Ok(text.to_str()?.into())
    } else if let Ok(boolean) = object.cast::<PyBool>() {
        Ok(boolean.is_true().into())
    } else if object.is_instance_of::<PyInt>() {
        object
            .extract()
            .map(Value::Int)
            .map_err(|_| PyValueError::new_err(format!("the parameter `{name}` holds an integer of over 64 bits")))
    } else if let Ok(float) = object.cast::<PyFloat>() {
        Ok(float.value().into())
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        object.try_iter()?.map(|item| convert_nested(&item?)).collect::<PyResult<_>>().map(Value::List)
    } else if let Ok(dict) = object.cast::<PyDict>() {
        let key_type_error =
            |_| PyTypeError::new_err(format!("the parameter `{name}` holds a dict whose keys are not all strings"));
        let entry = |(key, value): (Bound<'_, PyAny>, _)| {
            Ok((key.extract::<String>().map_err(key_type_error)?.into(), convert_nested(&value)?))
        };
        dict.copy()?.iter().map(entry).collect::<PyResult<_>>().map(Value::Map)
    } else if let Some(temporal) = convert_temporal(name, object)? {
        Ok(temporal)
    } else if is_temporal_array(object) {
        // `tolist` would turn nanosecond times into integers.
        object.try_iter()?.map(|item| convert_nested(&item?)).collect::<PyResult<_>>().map(Value::List)
    } else if let Some(method) = ["tolist", "to_list", "__fspath__"].into_iter().find(has_method) {
        // NumPy's arrays and scalars, the series of pandas and Polars, and paths.
        convert_nested(&object.call_method0(method)?)
    } else if object.get_type().name()? == "NAType" {
        // pandas.NA
        Ok(Value::Null)
    } else {
        Err(PyTypeError::new_err(format!(
            "the parameter `{name}` holds a {}. Pass None, bool, int, float, str, list, dict, a date or time, or a data frame",
            object.get_type().name()?
        )))
    }
}

fn import_temporal_module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("surmisedb._temporal").map(Bound::unbind))?.bind(py))
}

fn is_temporal_array(object: &Bound<'_, PyAny>) -> bool {
    let get_kind = || object.getattr("dtype")?.getattr("kind")?.extract::<char>();
    matches!(get_kind(), Ok('M' | 'm'))
}

/// Returns `None` unless `object` is a date, a time or a duration.
fn convert_temporal(name: &str, object: &Bound<'_, PyAny>) -> PyResult<Option<Value>> {
    let formatted = import_temporal_module(object.py())?.call_method1("format_temporal", (object,))?;
    let Some((kind, text)): Option<(String, Option<String>)> = formatted.extract()? else { return Ok(None) };
    let temporal = TemporalKind::from_name(&kind).zip(text).map(|(kind, text)| Temporal::parse(kind, &text));
    let temporal =
        temporal.transpose().map_err(|error| PyValueError::new_err(format!("the parameter `{name}`: {error}")))?;
    Ok(Some(temporal.into()))
}

/// A date before the year 1, which Python cannot represent, becomes its ISO 8601 text.
fn temporal_to_python<'py>(py: Python<'py>, temporal: &Temporal) -> PyResult<Bound<'py, PyAny>> {
    let module = import_temporal_module(py)?;
    if let Temporal::Duration(duration) = temporal {
        return module.call_method1("build_duration", (duration.months(), duration.days(), duration.nanoseconds()));
    }
    let components =
        (temporal.kind().name(), temporal.to_nanoseconds(), temporal.offset_seconds(), temporal.zone_name());
    match module.call_method1("build_instant", components) {
        Err(error) if error.is_instance_of::<PyOverflowError>(py) => temporal.to_string().into_bound_py_any(py),
        result => result,
    }
}

pub(crate) fn row_to_tuple<'py>(py: Python<'py>, values: &[Value]) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, values.iter().map(ValueRef))
}

struct ValueRef<'a>(&'a Value);

impl<'py> IntoPyObject<'py> for ValueRef<'_> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self.0 {
            Value::Null => Ok(py.None().into_bound(py)),
            Value::Bool(boolean) => boolean.into_bound_py_any(py),
            Value::Int(int) => int.into_bound_py_any(py),
            Value::Float(float) => float.into_bound_py_any(py),
            Value::String(text) => (&**text).into_bound_py_any(py),
            Value::Temporal(temporal) => temporal_to_python(py, temporal),
            Value::List(items) => PyList::new(py, items.iter().map(ValueRef)).map(Bound::into_any),
            Value::Map(map) => entries_to_dict(py, map).map(Bound::into_any),
            Value::Node(element) => node_to_dict(py, element).map(Bound::into_any),
            Value::Edge(element) => edge_to_dict(py, element).map(Bound::into_any),
            Value::Path(path) => {
                let dict = PyDict::new(py);
                dict.set_item(
                    "nodes",
                    path.nodes.iter().map(|element| node_to_dict(py, element)).collect::<PyResult<Vec<_>>>()?,
                )?;
                dict.set_item(
                    "edges",
                    path.edges.iter().map(|element| edge_to_dict(py, element)).collect::<PyResult<Vec<_>>>()?,
                )?;
                Ok(dict.into_any())
            }
        }
    }
}

pub(crate) fn entries_to_dict<'py>(py: Python<'py>, entries: &[(Arc<str>, Value)]) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    entries.iter().try_for_each(|(key, value)| dict.set_item(&**key, ValueRef(value)))?;
    Ok(dict)
}

pub(crate) fn node_to_dict<'py>(py: Python<'py>, node: &Node) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    dict.set_item("id", node.id)?;
    dict.set_item("labels", &node.labels)?;
    dict.set_item("properties", entries_to_dict(py, &node.properties)?)?;
    Ok(dict)
}

pub(crate) fn edge_to_dict<'py>(py: Python<'py>, edge: &Edge) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    dict.set_item("id", edge.id)?;
    dict.set_item("type", &edge.edge_type)?;
    dict.set_item("source", edge.source)?;
    dict.set_item("target", edge.target)?;
    dict.set_item("properties", entries_to_dict(py, &edge.properties)?)?;
    Ok(dict)
}
