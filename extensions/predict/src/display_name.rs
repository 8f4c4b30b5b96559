//! How reasons and messages name a node.

use surmise_common::Result;
use surmise_storage::{Graph, ID_KEY, NodeId, Value};

/// A longer property is a description, and does not stand for its node.
const MAX_DISPLAY_NAME_BYTES: usize = 80;

/// Returns the first of `name`, `title` and `id` that `node` has, or else any other string property, or its internal id.
pub(crate) fn get_display_name(graph: &Graph, node: NodeId) -> Result<String> {
    let named_keys = ["name", "title"].into_iter().filter_map(|name| graph.catalog().keys.get_id(name));
    for key in named_keys.chain([ID_KEY]) {
        match graph.node_property(node, key)? {
            Value::Int(number) => return Ok(number.to_string()),
            Value::String(name) if !name.is_empty() => return Ok(name.to_string()),
            _ => {}
        }
    }
    let properties = graph.node_properties(node)?;
    let is_short_text = |text: &&str| (1..=MAX_DISPLAY_NAME_BYTES).contains(&text.len());
    let other_text = properties.iter().filter_map(|(_, value)| value.as_str()).find(is_short_text);
    Ok(other_text.map_or_else(|| format!("node {node}"), str::to_owned))
}
