//! Materializes a result, in row or columnar form.

use std::sync::{Arc, OnceLock};

use surmise_common::{ExecutionContext, Reservation};
use surmise_query::{ColumnSink, ColumnValue};

use super::Rows;
use crate::frames::PackedColumnBuilder;
use crate::{Counters, Entries, Result, RowSink, Value};

/// The row count at which a result switches to columnar form, if packing is enabled.
const MIN_PACKED_ROWS: usize = 1000;

/// Materializes a result within the memory budget.
pub(crate) struct RowCollector {
    columns: Arc<[String]>,
    rows: Vec<Vec<Value>>,
    packing_enabled: bool,
    /// Replaces `rows` when non-empty.
    column_builders: Vec<PackedColumnBuilder>,
    memory: Reservation,
}

impl RowCollector {
    pub fn new(context: &ExecutionContext, packing_enabled: bool) -> Result<Self> {
        let (columns, rows, column_builders) = Default::default();
        Ok(Self { columns, rows, packing_enabled, column_builders, memory: context.reserve_memory(0)? })
    }

    pub fn finish(self, counters: Counters) -> Rows {
        let rows = if self.column_builders.is_empty() { self.rows.into() } else { OnceLock::new() };
        Rows {
            columns: self.columns,
            rows,
            packed: self.column_builders.into_iter().map(PackedColumnBuilder::finish).collect(),
            counters,
            notices: Vec::new(),
        }
    }
}

impl RowSink for RowCollector {
    fn columns(&mut self, names: &Arc<[String]>) -> Result<()> {
        self.columns = names.clone();
        Ok(())
    }

    fn rows(&mut self, mut rows: Vec<Vec<Value>>) -> Result<bool> {
        self.memory.grow(
            rows.iter().map(|row| 2 * size_of_val(row) + row.iter().map(estimate_value_bytes).sum::<usize>()).sum(),
        )?;
        if self.rows.is_empty() {
            self.rows = rows;
        } else {
            self.rows.append(&mut rows);
        }
        Ok(true)
    }

    fn by_column(&mut self) -> Option<&mut dyn ColumnSink> {
        if self.packing_enabled && self.rows.len() >= MIN_PACKED_ROWS {
            self.column_builders.resize_with(self.columns.len(), || PackedColumnBuilder::Nulls(0));
            for row in self.rows.drain(..) {
                self.column_builders
                    .iter_mut()
                    .zip(row)
                    .for_each(|(builder, value)| _ = builder.extend([ColumnValue::Value(value)]));
            }
        }
        if self.column_builders.is_empty() { None } else { Some(self) }
    }
}

impl ColumnSink for RowCollector {
    fn append(&mut self, columns: Vec<Vec<ColumnValue<'_>>>) -> Result<()> {
        self.memory
            .grow(self.column_builders.iter_mut().zip(columns).map(|(builder, cells)| builder.extend(cells)).sum())
    }
}

/// Returns the approximate memory usage of `value`, in bytes.
pub(crate) fn estimate_value_bytes(value: &Value) -> usize {
    const MAP_OVERHEAD_BYTES: usize = 128;
    const STRING_OVERHEAD_BYTES: usize = 16;
    let entries = |entries: &Entries| {
        MAP_OVERHEAD_BYTES
            + entries.iter().map(|(_, value)| STRING_OVERHEAD_BYTES + estimate_value_bytes(value)).sum::<usize>()
    };
    let heap_bytes = match value {
        // A string that is shared with the graph uses no additional memory.
        Value::String(text) if Arc::strong_count(text) == 1 => STRING_OVERHEAD_BYTES + text.len(),
        Value::List(items) => items.iter().map(estimate_value_bytes).sum(),
        Value::Map(map) => entries(map),
        Value::Node(node) => entries(&node.properties),
        Value::Edge(edge) => entries(&edge.properties),
        Value::Path(path) => {
            let node_properties = path.nodes.iter().map(|node| &node.properties);
            node_properties.chain(path.edges.iter().map(|edge| &edge.properties)).map(entries).sum()
        }
        _ => 0,
    };
    size_of::<Value>() + heap_bytes
}
