//! Dump records for nodes, edges, documents and aliases. They reference nodes by internal id, which import preserves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use surmise_common::{Error, ExecutionContext, Result};
use surmise_query::dump::{DumpReader, DumpSection, DumpWriter};
use surmise_storage::{Edge, Graph, KeyId, NodeId, RoaringBitmap, Temporal, TemporalKind, TextWriter, Value};

use crate::files::{JsonObject, json_to_scalar};
use crate::import::id_spaces::{load_id_spaces, store_id_space};

/// The estimated memory usage of one buffered edge or edge property.
const BYTES_PER_BUFFERED_ITEM: usize = 100;

pub(super) const PARTS: [DumpSection; 4] = [
    DumpSection { name: "nodes", write: write_nodes, read: read_nodes },
    DumpSection { name: "edges", write: write_edges, read: read_edges },
    DumpSection { name: "documents", write: write_documents, read: read_documents },
    DumpSection { name: "aliases", write: write_aliases, read: read_aliases },
];

/// JSON has no NaN or infinities, so they are encoded as `{"float": "inf"}`, maps as `{"map": {...}}`, and temporal
/// values as `{"date": "2024-03-31"}`.
fn to_json(value: &Value) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Bool(boolean) => json!(boolean),
        Value::Int(int) => json!(int),
        Value::Float(float) if float.is_finite() => json!(float),
        Value::Float(float) => json!({"float": float.to_string()}),
        Value::String(text) => json!(text),
        Value::Temporal(temporal) => json!({temporal.kind().name(): temporal.to_string()}),
        Value::Floats(_) => to_json(&value.unpack_floats()),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(entries) => {
            json!({"map": Json::from_iter(entries.iter().map(|(key, item)| (&**key, to_json(item))))})
        }
    }
}

fn from_json(json: &Json) -> Result<Value> {
    if let Some(entries) = json["map"].as_object() {
        let entries = entries.iter().map(|(key, item)| Ok((key.as_str().into(), from_json(item)?)));
        entries.collect::<Result<_>>().map(Value::Map)
    } else if let Some((name, Json::String(text))) = json.as_object().and_then(|object| object.iter().next())
        && let Some(kind) = TemporalKind::from_name(name)
    {
        Temporal::parse(kind, text).map(Value::from)
    } else if let Some(items) = json.as_array() {
        items.iter().map(from_json).collect::<Result<_>>().map(Value::List)
    } else {
        let parse_float = || json["float"].as_str()?.parse().ok().map(Value::Float);
        json_to_scalar(json)
            .or_else(parse_float)
            .ok_or_else(|| Error::data("a map must be written as {\"map\": {...}}"))
    }
}

fn encode_properties<'a>(graph: &'a Graph, properties: Vec<(KeyId, &Value)>) -> JsonObject<&'a str, Json> {
    JsonObject(
        properties.into_iter().map(|(key, value)| (graph.catalog().keys.get_name(key), to_json(value))).collect(),
    )
}

fn decode_properties(graph: &mut Graph, properties: &JsonObject<String, Json>) -> Result<Vec<(KeyId, Value)>> {
    properties.0.iter().map(|(name, json)| Ok((graph.intern_key(name), from_json(json)?))).collect()
}

fn require_node(graph: &Graph, node: NodeId) -> Result<NodeId> {
    let existing_node = graph.node_ids()?.contains(node).then_some(node);
    existing_node.ok_or_else(|| Error::data(format!("the dump has no node {node}")))
}

#[derive(Serialize, Deserialize)]
struct NodeRecord<Name> {
    node: NodeId,
    labels: Vec<Name>,
    properties: JsonObject<Name, Json>,
    /// Absent unless the node was imported with a header such as `:ID(Drug)`.
    #[serde(skip_serializing_if = "Option::is_none")]
    id_space: Option<Name>,
}

fn write_nodes(graph: &Graph, _: &ExecutionContext, output: &mut DumpWriter) -> Result<()> {
    let id_spaces = load_id_spaces(graph)?;
    graph.node_ids()?.iter().try_for_each(|node| {
        let labels =
            graph.get_node_labels(node)?.into_iter().map(|label| graph.catalog().labels.get_name(label)).collect();
        output.write_record(&NodeRecord {
            node,
            labels,
            properties: encode_properties(graph, graph.node_properties(node)?),
            id_space: id_spaces.iter().find(|(_, members)| members.contains(node)).map(|(name, _)| name.as_str()),
        })
    })
}

fn read_nodes(graph: &mut Graph, context: &ExecutionContext, input: &mut DumpReader) -> Result<()> {
    let mut id_spaces = BTreeMap::<String, RoaringBitmap>::new();
    input.for_each_record(|NodeRecord::<String> { node, labels, properties, id_space }| {
        id_space.map(|name| id_spaces.entry(name).or_default().insert(node));
        if node < graph.next_node_id() {
            return Err(Error::data(format!("node {node} is out of order. Node numbers must be ascending")));
        }
        while graph.create_node()? < node {
            context.check_cancelled()?;
            graph.delete_node(graph.next_node_id() - 1)?;
        }
        for (key, value) in decode_properties(graph, &properties)? {
            graph.set_node_property(node, key, value)?;
        }
        labels.iter().try_for_each(|name| {
            let label = graph.intern_label(name);
            graph.set_label(node, label, true).map(drop)
        })
    })?;
    id_spaces.iter().try_for_each(|(name, members)| store_id_space(graph, name, members))
}

#[derive(Serialize, Deserialize)]
struct EdgeRecord<Name> {
    source: NodeId,
    r#type: Name,
    target: NodeId,
    properties: JsonObject<Name, Json>,
    /// Absent for a curated edge, and in format 1.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    accepted: bool,
}

fn write_edges(graph: &Graph, _: &ExecutionContext, output: &mut DumpWriter) -> Result<()> {
    (0..graph.next_edge_id()).try_for_each(|id| {
        let Some(Edge { type_id, source, target }) = graph.get_edge(id)? else { return Ok(()) };
        let r#type = graph.catalog().types.get_name(type_id);
        output.write_record(&EdgeRecord {
            source,
            r#type,
            target,
            properties: encode_properties(graph, graph.edge_properties(id)?),
            accepted: graph.is_accepted(id)?,
        })
    })
}

fn read_edges(graph: &mut Graph, context: &ExecutionContext, input: &mut DumpReader) -> Result<()> {
    let (mut edges, mut properties, mut memory) = (Vec::new(), Vec::new(), context.reserve_memory(0)?);
    let mut accepted_offsets = Vec::new();
    input.for_each_record(|record: EdgeRecord<String>| {
        memory.grow(BYTES_PER_BUFFERED_ITEM * (1 + record.properties.0.len()))?;
        let (source, target) = (require_node(graph, record.source)?, require_node(graph, record.target)?);
        properties
            .extend(decode_properties(graph, &record.properties)?.into_iter().map(|entry| (edges.len() as u32, entry)));
        accepted_offsets.extend(record.accepted.then_some(edges.len() as u32));
        edges.push(Edge { type_id: graph.intern_type(&record.r#type), source, target });
        Ok(())
    })?;
    let first_edge_id = graph.create_edges(&edges, context)?;
    properties.into_iter().try_for_each(|(edge, (key, value))| {
        context.check_cancelled()?;
        graph.set_edge_property(first_edge_id + edge, key, value).map(drop)
    })?;
    accepted_offsets.into_iter().try_for_each(|offset| {
        context.check_cancelled_periodically(offset as usize)?;
        graph.mark_accepted(first_edge_id + offset).map_err(|error| error.at(format_args!("record {}", offset + 1)))
    })
}

#[derive(Serialize, Deserialize)]
struct DocumentRecord {
    node: NodeId,
    text: String,
    source: Option<String>,
}

fn write_documents(graph: &Graph, _: &ExecutionContext, output: &mut DumpWriter) -> Result<()> {
    graph.iter_nodes_with_documents()?.try_for_each(|node| {
        graph.get_documents(node)?.iter().try_for_each(|document| {
            output.write_record(&DocumentRecord {
                node,
                text: document.text.into(),
                source: document.source.map(Into::into),
            })
        })
    })
}

fn read_documents(graph: &mut Graph, context: &ExecutionContext, input: &mut DumpReader) -> Result<()> {
    let mut writer = TextWriter::default();
    input.for_each_record(|DocumentRecord { node, text, source }| {
        writer.add_document(graph, require_node(graph, node)?, &text, source.as_deref()).map(drop)
    })?;
    writer.finish(graph, context)
}

#[derive(Serialize, Deserialize)]
struct AliasRecord {
    node: NodeId,
    alias: String,
}

fn write_aliases(graph: &Graph, _: &ExecutionContext, output: &mut DumpWriter) -> Result<()> {
    graph
        .iter_all_aliases()?
        .try_for_each(|(node, alias)| output.write_record(&AliasRecord { node, alias: alias.into() }))
}

fn read_aliases(graph: &mut Graph, context: &ExecutionContext, input: &mut DumpReader) -> Result<()> {
    let mut writer = TextWriter::default();
    input.for_each_record(|AliasRecord { node, alias }| {
        writer.add_alias(graph, require_node(graph, node)?, &alias).map(drop)
    })?;
    writer.finish(graph, context)
}
