//! Model-based test: random transactions are compared with an in-memory reference graph.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use surmise_common::{ExecutionContext, Result};
use surmise_storage::{Direction, Edge, Graph, ID_KEY, Value};

use crate::{add_document, for_each_engine, get_latest_graph};

#[derive(Clone, Debug, Default, PartialEq)]
struct ReferenceNode {
    labels: BTreeSet<u32>,
    id: Value,
    documents: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReferenceGraph {
    nodes: BTreeMap<u32, ReferenceNode>,
    edges: BTreeMap<u32, (Edge, Value)>,
}

impl ReferenceGraph {
    /// Reads edges through incoming adjacency and checks nodes against the index, to cover those derived structures.
    pub fn from_graph(graph: &Graph) -> Result<Self> {
        let mut reference = Self::default();
        for node in graph.node_ids()? {
            let id = graph.node_property(node, ID_KEY)?.clone();
            assert!(id.is_null() || graph.find_nodes(ID_KEY, &id)?.contains(&node));
            let documents = graph.get_documents(node)?.iter().map(|document| document.text.to_owned()).collect();
            reference.nodes.insert(
                node,
                ReferenceNode { labels: graph.get_node_labels(node)?.into_iter().collect(), id, documents },
            );
            for type_id in graph.catalog().types.ids() {
                for (source, id) in graph.get_adjacency(type_id, Direction::Incoming).get_list(node)?.iter() {
                    let edge = Edge { type_id, source, target: node };
                    reference.edges.insert(id, (edge, graph.edge_property(id, ID_KEY)?.clone()));
                }
            }
        }
        Ok(reference)
    }

    /// Applies one random change to both `self` and `graph`.
    pub fn apply_random_change(&mut self, graph: &mut Graph, rng: &mut StdRng) -> Result<()> {
        let nodes: Vec<u32> = self.nodes.keys().copied().collect();
        if nodes.is_empty() || rng.random_ratio(1, 5) {
            // Occasionally create enough nodes to cross chunk boundaries.
            for _ in 0..if rng.random_ratio(1, 8) { 2500 } else { 2 } {
                self.nodes.insert(graph.create_node()?, ReferenceNode::default());
            }
            return Ok(());
        }
        let type_id = graph.intern_type(["R", "S"][rng.random_range(0..2)]);
        let value = [Value::Null, Value::Int(rng.random_range(0..9)), Value::Float(0.5), "text".into()]
            [rng.random_range(0..4)]
        .clone();
        let pick_node = |rng: &mut StdRng| {
            let candidate_count = if rng.random() { nodes.len().min(4) } else { nodes.len() };
            nodes[rng.random_range(0..candidate_count)]
        };
        let node = pick_node(rng);
        match (rng.random_range(0..10), self.edges.keys().copied().choose(rng)) {
            (0, _) => {
                graph.set_node_property(node, ID_KEY, value.clone())?;
                self.nodes.get_mut(&node).unwrap().id = value;
            }
            (1, _) => {
                let label = graph.intern_label(["A", "B"][rng.random_range(0..2)]);
                let labels = &mut self.nodes.get_mut(&node).unwrap().labels;
                let present = !labels.remove(&label) && labels.insert(label);
                assert!(graph.set_label(node, label, present)?);
            }
            (2, _) => {
                let text = format!("text {}", rng.random_range(0..3));
                let documents = &mut self.nodes.get_mut(&node).unwrap().documents;
                assert_eq!(add_document(graph, node, &text)?, !documents.contains(&text));
                documents.extend((!documents.contains(&text)).then_some(text));
            }
            (3, _) => {
                graph.get_incident_edges(node)?.into_iter().try_for_each(|edge| graph.delete_edge(edge).map(drop))?;
                assert!(graph.delete_node(node)?);
                self.edges.retain(|_, (edge, _)| edge.source != node && edge.target != node);
                self.nodes.remove(&node);
            }
            (4, Some(edge)) => assert_eq!(graph.delete_edge(edge)?, self.edges.remove(&edge).is_some()),
            (5, Some(edge)) => {
                graph.set_edge_property(edge, ID_KEY, value.clone())?;
                self.edges.get_mut(&edge).unwrap().1 = value;
            }
            (6, _) if rng.random() => self.delete_in_bulk(graph, rng)?,
            _ => {
                let count = [1, 1, 1, 1, 1, 3, 3, 400, 1100, 1100][rng.random_range(0..10)];
                let edges: Vec<_> =
                    (0..count).map(|_| Edge { type_id, source: pick_node(rng), target: pick_node(rng) }).collect();
                self.edges.extend(
                    (graph.create_edges(&edges, &ExecutionContext::default())?..)
                        .zip(edges.into_iter().map(|edge| (edge, Value::Null))),
                );
            }
        }
        Ok(())
    }

    /// Deletes enough ids to take the bulk path, including duplicate, already deleted and unallocated ids.
    fn delete_in_bulk(&mut self, graph: &mut Graph, rng: &mut StdRng) -> Result<()> {
        let mut sample_ids = |bound: u32| (0..1500).map(|_| rng.random_range(0..bound + 2000)).collect::<Vec<_>>();
        let (nodes, mut edges) = (sample_ids(graph.next_node_id()), sample_ids(graph.next_edge_id()));
        for &node in &nodes {
            edges.extend(graph.get_incident_edges(node)?);
        }
        let expected: BTreeMap<_, _> = edges.iter().filter_map(|id| Some((*id, self.edges.remove(id)?.0))).collect();
        assert_eq!(BTreeMap::from_iter(graph.delete_edges(edges, &ExecutionContext::default())?), expected);
        let expected = nodes.iter().filter_map(|node| self.nodes.remove(node)).count();
        assert_eq!(graph.delete_nodes(nodes, &ExecutionContext::default())?, expected as u64);
        Ok(())
    }
}

#[test]
fn random_transactions_match_reference_graph() {
    for_each_engine(|database| {
        let mut rng = StdRng::seed_from_u64(1);
        let mut committed = ReferenceGraph::default();
        for _reopen_index in 0..6 {
            let store = database.open();
            let (snapshot, expected_snapshot) = (get_latest_graph(&store), committed.clone());
            for _ in 0..30 {
                let (mut transaction, mut reference) =
                    (store.begin_transaction(ExecutionContext::default()).unwrap(), committed.clone());
                for _ in 0..rng.random_range(1..4) {
                    reference.apply_random_change(transaction.graph_for_write().unwrap(), &mut rng).unwrap();
                }
                if rng.random_ratio(4, 5) {
                    transaction.commit().unwrap();
                    committed = reference;
                }
            }
            // Read the snapshot last, so that its chunks are loaded after they were replaced.
            assert!(ReferenceGraph::from_graph(&snapshot).unwrap() == expected_snapshot);
            assert!(ReferenceGraph::from_graph(&get_latest_graph(&store)).unwrap() == committed);
            store.check_integrity(&ExecutionContext::default()).unwrap();
        }
        let graph = get_latest_graph(&database.open());
        assert!(graph.next_node_id() > 4096 && graph.next_edge_id() > 4096 && !committed.edges.is_empty());
    });
}
