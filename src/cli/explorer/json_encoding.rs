//! Encodes results as JSON for the browser. Every object has a `kind` tag, so that a map cannot be mistaken for a node.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use surmise_query::Entries;

use crate::{Edge, Node, Result, RowSink, Value};

/// JavaScript's `Number.MAX_SAFE_INTEGER`. Larger integers would be rounded.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// Collects the first `limit` rows of a result, and then stops the statement.
pub(super) struct LimitedRowSink {
    limit: usize,
    pub columns: Vec<String>,
    pub rows: Vec<Json>,
    pub truncated: bool,
}

impl LimitedRowSink {
    pub fn new(limit: usize) -> Self {
        Self { limit, columns: Vec::new(), rows: Vec::new(), truncated: false }
    }
}

impl RowSink for LimitedRowSink {
    fn columns(&mut self, names: &Arc<[String]>) -> Result<()> {
        self.columns = names.to_vec();
        Ok(())
    }

    fn rows(&mut self, rows: Vec<Vec<Value>>) -> Result<bool> {
        let (mut rows, remaining_capacity) = (rows.iter().filter(|row| !row.is_empty()), self.limit - self.rows.len());
        self.rows
            .extend(rows.by_ref().take(remaining_capacity).map(|row| row.iter().map(encode_value).collect::<Json>()));
        self.truncated |= rows.next().is_some();
        Ok(!self.truncated)
    }
}

fn encode_value(value: &Value) -> Json {
    match value {
        Value::Int(int) if int.unsigned_abs() > MAX_SAFE_INTEGER => {
            json!({"kind": "integer", "text": value.to_string()})
        }
        Value::Float(float) if !float.is_finite() => json!({"kind": "float", "text": value.to_string()}),
        Value::List(items) => items.iter().map(encode_value).collect(),
        Value::Map(entries) => encode_map(entries),
        Value::Node(element) => encode_node(element),
        Value::Edge(element) => encode_edge(element),
        Value::Path(path) => json!({
            "kind": "path",
            "nodes": path.nodes.iter().map(encode_node).collect::<Json>(),
            "edges": path.edges.iter().map(encode_edge).collect::<Json>(),
        }),
        _ => json!(value),
    }
}

fn encode_map(entries: &Entries) -> Json {
    json!({"kind": "map", "entries": entries.iter().map(|(key, value)| json!([key, encode_value(value)])).collect::<Json>()})
}

fn encode_node(Node { id, labels, properties }: &Node) -> Json {
    json!({"kind": "node", "id": id, "labels": labels, "properties": encode_map(properties)})
}

fn encode_edge(Edge { id, edge_type, source, target, properties }: &Edge) -> Json {
    let properties = encode_map(properties);
    json!({"kind": "edge", "id": id, "type": edge_type, "source": source, "target": target, "properties": properties})
}
