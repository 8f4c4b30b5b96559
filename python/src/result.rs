//! The result of a statement, and its conversions.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyList, PyTuple};
use surmise::{Counters, Value};

use crate::errors::to_py_error;
use crate::{arrow, values};

/// The rows of a statement. Fetching and iterating yield each once, as a tuple; the `to_` methods always return all.
#[pyclass(name = "Result", module = "surmisedb")]
pub(crate) struct Rows {
    rows: surmise::Rows,
    fetched_count: usize,
}

impl From<surmise::Rows> for Rows {
    fn from(rows: surmise::Rows) -> Self {
        Self { rows, fetched_count: 0 }
    }
}

/// Calls the function `name` of `surmisedb._results`, which contains the code that needs optional packages.
fn call_results_helper<'py>(name: &str, result: &Bound<'py, Rows>) -> PyResult<Bound<'py, PyAny>> {
    result.py().import("surmisedb._results")?.call_method1(name, (result,))
}

#[pymethods]
impl Rows {
    /// The names of the columns.
    #[getter]
    fn columns(&self) -> &[String] {
        self.rows.columns()
    }

    /// How many nodes, edges, properties and labels the statement's clauses changed.
    #[getter]
    fn counters<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let Counters {
            nodes_created,
            nodes_deleted,
            edges_created,
            edges_deleted,
            properties_set,
            labels_added,
            labels_removed,
        } = self.rows.counters();
        let counts = [
            ("nodes_created", nodes_created),
            ("nodes_deleted", nodes_deleted),
            ("edges_created", edges_created),
            ("edges_deleted", edges_deleted),
            ("properties_set", properties_set),
            ("labels_added", labels_added),
            ("labels_removed", labels_removed),
        ];
        pyo3::types::IntoPyDict::into_py_dict(counts, py)
    }

    /// The next row, or None.
    fn fetchone<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.fetch_rows(1).next().map(|row| values::row_to_tuple(py, &row)).transpose()
    }

    /// The next `size` rows, or as many as are left.
    fn fetchmany<'py>(&mut self, py: Python<'py>, size: usize) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, self.fetch_rows(size).map(|row| values::row_to_tuple(py, &row)).collect::<PyResult<Vec<_>>>()?)
    }

    /// All the rows that are left.
    fn fetchall<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        self.fetchmany(py, usize::MAX)
    }

    /// A dict for each row, by column name.
    fn to_dicts<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let dict = |row: Cow<'_, [Value]>| {
            pyo3::types::IntoPyDict::into_py_dict(self.rows.columns().iter().zip(values::row_to_tuple(py, &row)?), py)
        };
        self.iter_rows_from(0).map(dict).collect()
    }

    /// A `pandas.DataFrame`. It needs pandas and PyArrow.
    fn to_pandas<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        call_results_helper("to_pandas", this)
    }

    /// A `polars.DataFrame`.
    fn to_polars<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        call_results_helper("to_polars", this)
    }

    /// A `pyarrow.Table`.
    fn to_arrow<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        call_results_helper("to_arrow", this)
    }

    /// A `networkx.MultiDiGraph` of the nodes, edges and paths in the result.
    fn to_networkx<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        call_results_helper("to_networkx", this)
    }

    fn _repr_html_<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        call_results_helper("to_html", this)
    }

    /// The distinct nodes and edges.
    #[expect(clippy::type_complexity, reason = "two lists of dicts")]
    fn _graph<'py>(&self, py: Python<'py>) -> PyResult<(Vec<Bound<'py, PyDict>>, Vec<Bound<'py, PyDict>>)> {
        let (nodes, edges) = self.rows.graph();
        let nodes = nodes.into_iter().map(|node| values::node_to_dict(py, node)).collect::<PyResult<_>>()?;
        Ok((nodes, edges.into_iter().map(|edge| values::edge_to_dict(py, edge)).collect::<PyResult<_>>()?))
    }

    /// The first `count` rows, formatted for display.
    fn _texts(&self, count: usize) -> Vec<Vec<String>> {
        let text = |value: &Value| if let Value::String(text) = value { text.to_string() } else { value.to_string() };
        self.iter_rows_from(0).take(count).map(|row| row.iter().map(text).collect()).collect()
    }

    /// The interface lets a producer ignore the schema that was asked for.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        _ = requested_schema;
        arrow::export_stream_capsule(py, crate::fork::run_detached(py, || self.rows.to_arrow())?.map_err(to_py_error)?)
    }

    fn __repr__(&self) -> String {
        let (count, columns) = (self.rows.len(), self.rows.columns().join(", "));
        format!("<Result of {count} row{}: {columns}>", if count == 1 { "" } else { "s" })
    }

    fn __len__(&self) -> usize {
        self.rows.len()
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.fetchone(py)
    }
}

impl Rows {
    fn iter_rows_from(&self, start: usize) -> impl Iterator<Item = Cow<'_, [Value]>> {
        (start..).map_while(|index| self.rows.row(index))
    }

    fn fetch_rows(&mut self, count: usize) -> impl Iterator<Item = Cow<'_, [Value]>> {
        let start = self.fetched_count;
        self.fetched_count = self.rows.len().min(start.saturating_add(count));
        self.iter_rows_from(start).take(count)
    }
}
