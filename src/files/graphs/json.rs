//! A JSON file: an array of rows, or a graph with arrays of nodes and edges, as Hetionet, KGX, NetworkX, Cytoscape.js
//! and OBO Graphs have.

use std::io::BufRead;
use std::sync::Arc;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use surmise_common::{ColumnSpec, Error, ExecutionContext, ReadPosition, Result};
use surmise_query::dump::convert_json_error;
use surmise_storage::Value;

use super::TYPE_COLUMN;
use crate::files::TableRole;
use crate::files::json_lines::JsonCell;
use crate::files::memory_table::{MemoryTable, TableOrigin};
use crate::files::typed::coerce_cell;

const NODE_KEYS: [&str; 2] = ["nodes", "vertices"];
const EDGE_KEYS: [&str; 3] = ["edges", "links", "relationships"];
/// The keys whose values contain a graph.
const WRAPPER_KEYS: [&str; 3] = ["elements", "graphs", "graph"];
/// The keys of the maps that hold the properties of a node or an edge.
const PROPERTY_KEYS: [&str; 2] = ["data", "properties"];

type Entries = Vec<(Arc<str>, Value)>;

struct JsonReader<'a> {
    role: TableRole,
    table: MemoryTable,
    position: &'a ReadPosition,
    /// An error of our own, which cannot be propagated through serde.
    error: Option<Error>,
}

pub(super) fn read_json(text: &mut dyn BufRead, role: TableRole, context: &ExecutionContext) -> Result<MemoryTable> {
    let position = &ReadPosition::default();
    let mut reader =
        JsonReader { role, table: MemoryTable::new(TableOrigin::Json, &[], context)?, position, error: None };
    let mut json = serde_json::Deserializer::from_reader(position.track(text));
    loop {
        let result = match json.end() {
            Ok(()) => break,
            Err(error) if error.is_io() => Err(error),
            Err(_) => ValueSeed { reader: &mut reader, expected: Expected::Document }.deserialize(&mut json),
        };
        result.map_err(|error| {
            let convert_error = || match error.is_io() {
                true => std::io::Error::from(error).into(),
                false => convert_json_error(error).at("this is not JSON with rows or a graph"),
            };
            position.locate_error(reader.error.take().unwrap_or_else(convert_error))
        })?;
    }
    let mut table = reader.table;
    let [_, type_column, _] = ColumnSpec::for_edges(true);
    if table.origin == TableOrigin::GraphFile
        && role == TableRole::Edges
        && type_column.find_index(&table.column_names).is_none()
    {
        table.find_or_add_column(TYPE_COLUMN)?;
    }
    Ok(table)
}

#[derive(Clone, Copy, PartialEq)]
enum Expected {
    /// An array of rows, one row, or a graph.
    Document,
    Row,
    /// A graph, or an array of graphs.
    Graph,
    /// An array of nodes or edges, which are read if `is_selected`.
    Elements {
        is_selected: bool,
    },
}

struct ValueSeed<'r, 'a> {
    reader: &'r mut JsonReader<'a>,
    expected: Expected,
}

impl<'de> DeserializeSeed<'de> for ValueSeed<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueSeed<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(if self.expected == Expected::Row { "an object" } else { "an array of objects" })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let expected = match self.expected {
            Expected::Row => return Err(de::Error::invalid_type(de::Unexpected::Seq, &self)),
            Expected::Graph => Expected::Graph,
            Expected::Elements { is_selected: false } => {
                while items.next_element::<IgnoredAny>()?.is_some() {
                    self.reader.position.start_record();
                }
                return Ok(());
            }
            _ => Expected::Row,
        };
        while items.next_element_seed(ValueSeed { reader: self.reader, expected })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        if matches!(self.expected, Expected::Elements { .. }) {
            return Err(de::Error::invalid_type(de::Unexpected::Map, &self));
        }
        let Self { reader, expected } = self;
        let (line_number, mut entries, mut is_graph) =
            (reader.position.line_number(), Entries::new(), expected == Expected::Graph);
        reader.position.start_record();
        while let Some(key) = map.next_key::<String>()? {
            let nested = match &*key {
                _ if expected == Expected::Row => None,
                key if NODE_KEYS.contains(&key) => {
                    Some(Expected::Elements { is_selected: reader.role == TableRole::Nodes })
                }
                key if EDGE_KEYS.contains(&key) => {
                    Some(Expected::Elements { is_selected: reader.role == TableRole::Edges })
                }
                key if WRAPPER_KEYS.contains(&key) => Some(Expected::Graph),
                _ => None,
            };
            if let Some(expected) = nested {
                (is_graph, reader.table.origin) = (true, TableOrigin::GraphFile);
                map.next_value_seed(ValueSeed { reader, expected })?;
            } else {
                entries.push((key.into(), map.next_value::<JsonCell>()?.0));
            }
        }
        let result = match is_graph {
            true if matches!(reader.role, TableRole::Nodes | TableRole::Edges) => Ok(()),
            true => Err(Error::data("it is a graph file. Read it with IMPORT NODES or IMPORT EDGES")),
            false => reader.push_row(line_number, entries),
        };
        result.map_err(|error| {
            reader.error = Some(error);
            de::Error::custom("stopped")
        })
    }
}

impl JsonReader<'_> {
    fn push_row(&mut self, line_number: u64, mut entries: Entries) -> Result<()> {
        if self.table.origin == TableOrigin::GraphFile {
            entries = convert_element(entries);
        }
        entries.into_iter().try_for_each(|(key, value)| self.table.push_cell(&key, value))?;
        self.table.push_row(line_number, &[])
    }
}

/// Flattens a node or an edge, and renames the keys that its dialect gives a special meaning.
fn convert_element(entries: Entries) -> Entries {
    let get_value = |name: &str| entries.iter().find(|(key, _)| &**key == name).map(|(_, value)| value.clone());
    // Hetionet identifies a node by its kind and its identifier, which its tables join with `::`.
    let join_id = |parts: &[Value]| {
        let texts = parts.iter().map(|part| coerce_cell(part.clone(), true).as_str().map(str::to_owned));
        Some(Value::from(&*texts.collect::<Option<Vec<_>>>()?.join("::")))
    };
    let node_id = get_value("kind").zip(get_value("identifier")).filter(|_| get_value("id").is_none());
    let is_hetionet_edge = matches!(get_value("source_id"), Some(Value::List(_)));
    let has_nested_properties = PROPERTY_KEYS.iter().any(|key| matches!(get_value(key), Some(Value::Map(_))));
    let mut converted = Entries::from_iter(node_id.and_then(|(kind, id)| Some((":ID".into(), join_id(&[kind, id])?))));
    let is_edge = get_value("source").is_some() && get_value("target").is_some();
    for (key, value) in &entries {
        let (name, value) = match (&**key, value) {
            (key, Value::Map(properties)) if PROPERTY_KEYS.contains(&key) => {
                converted.extend(properties.iter().cloned());
                continue;
            }
            ("source_id", Value::List(parts)) => (":START_ID", join_id(parts).unwrap_or_default()),
            ("target_id", Value::List(parts)) => (":END_ID", join_id(parts).unwrap_or_default()),
            ("kind", _) if is_hetionet_edge => (TYPE_COLUMN, value.clone()),
            // A nested property may have the same name.
            ("kind", _) if has_nested_properties && !is_edge => (super::LABEL_COLUMN, value.clone()),
            ("id", _) if has_nested_properties && !is_edge => (":ID", value.clone()),
            ("source", _) if has_nested_properties && is_edge => (":START_ID", value.clone()),
            ("target", _) if has_nested_properties && is_edge => (":END_ID", value.clone()),
            ("type", _) if has_nested_properties && is_edge => (TYPE_COLUMN, value.clone()),
            ("labels", Value::List(_)) => (super::LABEL_COLUMN, value.clone()),
            ("lbl", _) => ("name", value.clone()),
            (key, _) => (key, value.clone()),
        };
        converted.push((name.into(), value));
    }
    converted
}
