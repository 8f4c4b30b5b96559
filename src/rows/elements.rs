//! Deduplicates the nodes and edges nested in values.

use rustc_hash::FxHashSet;

use crate::{Edge, Node, Value};

pub(crate) enum GraphElement<'a> {
    Node(&'a Node),
    Edge(&'a Edge),
}

/// Identifies a virtual edge, which has no id. The same edge can be both predicted and extracted, hence `model`.
#[derive(PartialEq, Eq, Hash)]
struct VirtualEdgeKey {
    source: u32,
    target: u32,
    edge_type: String,
    model: Option<String>,
}

#[derive(Default)]
pub(crate) struct SeenElements {
    nodes: FxHashSet<u32>,
    edges: FxHashSet<u32>,
    virtual_edges: FxHashSet<VirtualEdgeKey>,
}

impl SeenElements {
    pub fn has_node(&self, id: u32) -> bool {
        self.nodes.contains(&id)
    }

    /// Returns the unseen elements of `values`, including those nested in paths, lists and maps, and marks them seen.
    pub fn collect_unseen<'a>(&mut self, values: impl IntoIterator<Item = &'a Value>) -> Vec<GraphElement<'a>> {
        let mut elements = Vec::new();
        values.into_iter().for_each(|value| collect_elements(value, &mut elements));
        elements.retain(|element| match element {
            GraphElement::Node(node) => self.nodes.insert(node.id),
            GraphElement::Edge(Edge { id: Some(id), .. }) => self.edges.insert(*id),
            GraphElement::Edge(Edge { id: None, source, target, edge_type, properties }) => {
                let model = properties.iter().find(|(key, _)| &**key == "model").map(|(_, name)| name.to_string());
                self.virtual_edges.insert(VirtualEdgeKey {
                    source: *source,
                    target: *target,
                    edge_type: edge_type.clone(),
                    model,
                })
            }
        });
        elements
    }
}

fn collect_elements<'a>(value: &'a Value, elements: &mut Vec<GraphElement<'a>>) {
    match value {
        Value::Node(node) => elements.push(GraphElement::Node(node)),
        Value::Edge(edge) => elements.push(GraphElement::Edge(edge)),
        Value::Path(path) => {
            elements.extend(path.nodes.iter().map(GraphElement::Node).chain(path.edges.iter().map(GraphElement::Edge)))
        }
        Value::List(items) => items.iter().for_each(|item| collect_elements(item, elements)),
        Value::Map(entries) => entries.iter().for_each(|(_, item)| collect_elements(item, elements)),
        _ => {}
    }
}
