//! A table whose cells are whole nodes, edges or paths, as `EXPORT (MATCH p = ()-->() RETURN p)` writes it.

use rustc_hash::FxHashSet;
use surmise_common::{ExecutionContext, Result};
use surmise_storage::Value;

use super::create_table;
use super::keyed_graph::{KeyedEdge, KeyedGraph, Properties, take_node_id};
use crate::files::json_lines::JsonCell;
use crate::files::memory_table::MemoryTable;
use crate::files::{TableReader, TableRole, locate_data_error, locate_parser_error};

/// The estimated memory usage of an entry in a set of ids.
const BYTES_PER_SEEN_ID: usize = 32;

struct ElementCollector {
    graph: KeyedGraph,
    seen_edges: FxHashSet<i64>,
    element_count: usize,
}

/// Returns the nodes or edges in the cells of `table`, or `None` if its first row has neither.
pub(in crate::files) fn read_elements(
    mut table: TableReader,
    role: TableRole,
    context: &ExecutionContext,
) -> Result<Option<MemoryTable>> {
    let graph = KeyedGraph::new(role, create_table(role, false, context)?, context)?;
    let (mut collector, mut memory) =
        (ElementCollector { graph, seen_edges: FxHashSet::default(), element_count: 0 }, context.reserve_memory(0)?);
    table.for_each_row(|table| {
        let previous_count = collector.seen_edges.len();
        let result = table.get_row().and_then(|row| {
            (0..table.column_names().len()).try_for_each(|column_index| {
                let parse_json = || serde_json::from_str(row.get_text(column_index)).ok().map(|JsonCell(value)| value);
                collector.collect(
                    &parse_json().or_else(|| row.get_value(column_index)).unwrap_or_default(),
                    row.line_number(),
                )
            })
        });
        if collector.element_count > 0 {
            result.map_err(|error| locate_data_error(error, || table.current_location()))?;
        }
        memory.grow(BYTES_PER_SEEN_ID * (collector.seen_edges.len() - previous_count))?;
        Ok(collector.element_count > 0)
    })?;
    let elements = (collector.element_count > 0).then(|| collector.graph.finish(context)).transpose();
    elements.map_err(|error| locate_parser_error(error, table.path()))
}

impl ElementCollector {
    fn collect(&mut self, value: &Value, line_number: u64) -> Result<()> {
        let Value::Map(entries) = value else {
            return value.as_list_items().iter().try_for_each(|item| self.collect(item, line_number));
        };
        let get_entry = |name: &str| entries.iter().find(|(key, _)| &**key == name).map(|(_, value)| value);
        let get_key = |name: &str| Some(format!("n{}", get_entry(name)?.as_int()?));
        let mut properties = match get_entry("properties") {
            Some(Value::Map(properties)) => properties.to_vec(),
            Some(_) => Properties::new(),
            None => return entries.iter().try_for_each(|(_, item)| self.collect(item, line_number)),
        };
        // A struct has a field for the properties of every row.
        properties.retain(|(_, value)| !value.is_null());
        if let (Some(source), Some(Value::String(edge_type)), Some(target)) =
            (get_key("source"), get_entry("type"), get_key("target"))
        {
            self.element_count += 1;
            if get_entry("id").and_then(Value::as_int).is_none_or(|id| self.seen_edges.insert(id)) {
                self.graph.add_edge(KeyedEdge {
                    line_number,
                    endpoints: [source, target],
                    edge_type: edge_type.to_string(),
                    properties,
                })?;
            }
        } else if let (Some(key), Some(labels)) = (get_key("id"), get_entry("labels")) {
            self.element_count += 1;
            if !self.graph.has_node(&key) {
                let id = take_node_id(&mut properties, &key);
                self.graph.add_node(line_number, &key, id, labels.as_list_items().to_vec(), properties)?;
            }
        }
        Ok(())
    }
}
