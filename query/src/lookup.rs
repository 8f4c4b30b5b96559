//! Resolves the names and ids in statements, options and files against the graph.

use surmise_common::{Error, Result, format_suggestion};
use surmise_storage::{Edge, EdgeId, Graph, ID_KEY, NameInterner, NodeId, Value};

/// Returns the id of `name`, or an error that suggests the most similar name.
pub fn resolve_name(names: &NameInterner, description: &str, name: &str) -> Result<u32> {
    names.get_id(name).ok_or_else(|| {
        let hint = format_suggestion(name, names.iter());
        Error::query(format!("unknown {description} `{name}`.{hint} CALL schema() lists what the graph has"))
    })
}

/// Parses `text` if it is the canonical form of an integer. Returns `None` for `007`, for example.
pub fn parse_canonical_integer(text: &str) -> Option<i64> {
    text.parse::<i64>().ok().filter(|number| number.to_string() == text)
}

/// Returns the nodes whose `id` property equals `id`, either as a string or as a canonical integer.
pub fn find_nodes_by_id(graph: &Graph, id: &str) -> Result<Vec<NodeId>> {
    let mut nodes = graph.find_nodes(ID_KEY, &id.into())?;
    if let Some(number) = parse_canonical_integer(id) {
        nodes.extend(graph.find_nodes(ID_KEY, &Value::Int(number))?);
    }
    Ok(nodes)
}

/// Returns the stored edges between `endpoints`, in either direction unless `directed`.
pub fn find_edges_between(
    graph: &Graph,
    edge_type: &str,
    endpoints: [NodeId; 2],
    directed: bool,
) -> Result<Vec<EdgeId>> {
    let Some(type_id) = graph.catalog().types.get_id(edge_type) else { return Ok(Vec::new()) };
    let mut edges = graph.find_edges(Edge { type_id, source: endpoints[0], target: endpoints[1] })?.to_vec();
    if !directed && endpoints[0] != endpoints[1] {
        edges.extend(graph.find_edges(Edge { type_id, source: endpoints[1], target: endpoints[0] })?);
    }
    Ok(edges)
}
