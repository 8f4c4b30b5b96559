//! [`Rows`]: a materialized result.

mod collector;
mod elements;

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use serde::de::DeserializeOwned;

pub(crate) use collector::{RowCollector, estimate_value_bytes};
pub(crate) use elements::{GraphElement, SeenElements};

use crate::frames::{PackedColumn, build_array, build_record_batch};
use crate::{Counters, Edge, Node, Result, RowSink, Value};

/// The result of a statement. It dereferences to its rows, and outlives its database.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    columns: Arc<[String]>,
    /// Initialized lazily from `packed`, unless `packed` is empty.
    rows: OnceLock<Vec<Vec<Value>>>,
    packed: Vec<PackedColumn>,
    counters: Counters,
    pub(crate) notices: Vec<String>,
}

impl Rows {
    /// Creates a one-row result from pairs of a column name and a value.
    pub(crate) fn from_single_row<'a>(cells: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let (columns, row): (Vec<_>, _) = cells.into_iter().map(|(name, value)| (name.to_owned(), value)).unzip();
        Self { columns: columns.into(), rows: vec![row].into(), ..Self::default() }
    }

    /// The names of the columns. A statement that returns nothing has none.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.packed.first().map_or_else(|| self.deref().len(), PackedColumn::len)
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the row at `index`. Unlike indexing, it unpacks only that row of a
    /// [packed](crate::Connection::set_packing) result.
    pub fn row(&self, index: usize) -> Option<Cow<'_, [Value]>> {
        match self.packed.first() {
            None => self.get(index).map(Cow::from),
            Some(first) => (index < first.len()).then(|| self.packed.iter().map(|column| column.get(index)).collect()),
        }
    }

    /// The counts of the changes that the statement made.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// The non-fatal messages of the statements, such as a skipped row or a label that no node has.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Deserializes each row as a `T`: a struct or map by column name, a tuple by position, or a single column as its
    /// value. A node or edge deserializes as the map of its properties.
    ///
    /// ```
    /// let rows = surmise::Database::in_memory().query("UNWIND [1, 2] AS n RETURN n, 'x' AS text")?;
    /// assert_eq!(rows.deserialize::<(u8, String)>()?, [(1, "x".into()), (2, "x".into())]);
    /// # Ok::<(), surmise::Error>(())
    /// ```
    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let deserialize_row = |(row_number, row): (usize, &Vec<Value>)| {
            crate::deserialize::deserialize_row(&self.columns, row)
                .map_err(|error| error.at(format_args!("row {row_number}")))
        };
        (1..).zip(self).map(deserialize_row).collect()
    }

    /// Converts the result to Arrow. Each column gets the common type of its values, or is text if there is none. Maps,
    /// nodes, edges and paths become structs.
    pub fn to_arrow(&self) -> Result<RecordBatch> {
        let convert_column = |column_index: usize| match self.packed.get(column_index) {
            Some(packed) => packed.to_arrow(),
            None => build_array(&self.iter().map(|row| &row[column_index]).collect::<Vec<_>>(), 0),
        };
        build_record_batch(
            &self.columns,
            (0..self.columns.len()).map(convert_column).collect::<Result<_>>()?,
            self.len(),
        )
    }

    /// Returns the distinct nodes and edges in the result, including those nested in paths, lists and maps.
    pub fn graph(&self) -> (Vec<&Node>, Vec<&Edge>) {
        let (mut nodes, mut edges, mut seen) = (Vec::new(), Vec::new(), SeenElements::default());
        for element in seen.collect_unseen(self.iter().flatten()) {
            match element {
                GraphElement::Node(node) => nodes.push(node),
                GraphElement::Edge(edge) => edges.push(edge),
            }
        }
        (nodes, edges)
    }

    pub(crate) fn send_to(self, sink: &mut dyn RowSink) -> Result<Counters> {
        sink.columns(&self.columns)?;
        let counters = self.counters;
        sink.rows(self.into_iter().collect())?;
        Ok(counters)
    }
}

impl Deref for Rows {
    type Target = [Vec<Value>];

    fn deref(&self) -> &Self::Target {
        let unpack_row = |index| self.packed.iter().map(|column| column.get(index)).collect();
        self.rows.get_or_init(|| (0..self.packed.first().map_or(0, PackedColumn::len)).map(unpack_row).collect())
    }
}

impl IntoIterator for Rows {
    type Item = Vec<Value>;
    type IntoIter = std::vec::IntoIter<Vec<Value>>;

    fn into_iter(self) -> Self::IntoIter {
        _ = self.deref();
        self.rows.into_inner().unwrap_or_default().into_iter()
    }
}

impl<'a> IntoIterator for &'a Rows {
    type Item = &'a Vec<Value>;
    type IntoIter = std::slice::Iter<'a, Vec<Value>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
