//! Reads nodes, edges and paths, and materializes them as result values.

use std::sync::Arc;

use surmise_common::{Error, Result};
use surmise_storage::{EdgeId, KeyId, NodeId, Value as Stored};

use crate::datum::{Datum, Map, get_map_value};
use crate::functions::{EdgeParts, FunctionContext, temporal};
use crate::logical::expr::{Labels, Slot};
use crate::runtime::batch::RowView;
use crate::runtime::context::{QueryContext, deleted_entity_error};
use crate::runtime::memory::MemoryTracker;
use crate::value::{Edge, Entries, Node, Path, Value};
use surmise_common::ExecutionContext;

const ITEMS_PER_CANCELLATION_CHECK: usize = 4096;

/// Estimated memory per map entry, in addition to its value.
const ENTRY_OVERHEAD_BYTES: usize = 32;

impl QueryContext<'_> {
    /// Returns the property `name` of `base`. `key` is the id of `name`, if the catalog has it.
    #[inline]
    pub(super) fn get_property(&self, base: &Datum, key: Option<KeyId>, name: &str) -> Result<Datum> {
        let stored = match (base, key) {
            (Datum::Node(node), Some(key)) => self.graph.node_property(*node, key)?,
            (Datum::Edge(edge), Some(key)) => self.graph.edge_property(*edge, key)?,
            (Datum::Node(_) | Datum::Edge(_), None) => &Stored::Null,
            _ => return self.get_field(base, name),
        };
        if stored.is_null() {
            self.require_existing(base)?;
        }
        Ok(stored.into())
    }

    fn get_field(&self, base: &Datum, name: &str) -> Result<Datum> {
        match base {
            Datum::Null => Ok(Datum::Null),
            Datum::Map(entries) => Ok(get_map_value(entries, name).cloned().unwrap_or_default()),
            Datum::Temporal(temporal) => temporal::get_component(temporal, name),
            Datum::Proposed(edge) if edge.fields.names().contains(&name) => {
                edge.fields.get(name, self.graph, self.state.context)
            }
            Datum::Proposed(edge) => {
                let (names, hint) =
                    (edge.fields.names(), surmise_common::format_suggestion(name, edge.fields.names().iter().copied()));
                Err(Error::query(format!("a proposed edge has no `{name}`.{hint} It has: {}", names.join(", "))))
            }
            _ => Err(base.make_type_error(&format!("`.{name}`"), "a node, an edge or a map")),
        }
    }

    fn get_entries_allow_deleted(&self, source: &Datum, operation: &str) -> Result<Map> {
        let stored = match source {
            Datum::Map(entries) => return Ok(entries.clone()),
            Datum::Proposed(edge) => {
                return edge
                    .fields
                    .names()
                    .iter()
                    .map(|&name| Ok((name.into(), self.get_field(source, name)?)))
                    .collect();
            }
            Datum::Node(node) => self.graph.node_properties(*node)?,
            Datum::Edge(edge) => self.graph.edge_properties(*edge)?,
            _ => return Err(source.make_type_error(operation, "a map, a node or an edge")),
        };
        Ok(stored
            .into_iter()
            .map(|(key, value)| (self.graph.catalog().keys.get_name(key).into(), value.into()))
            .collect())
    }

    pub(super) fn has_labels(&self, base: &Datum, labels: &Labels) -> Result<Datum> {
        Ok(match (base, self.get_edge_parts(base)?) {
            (Datum::Null, _) => Datum::Null,
            (Datum::Node(node), _) => {
                let mut all_match = true;
                for alternatives in labels {
                    let sets = alternatives
                        .iter()
                        .filter_map(|&label| self.resolve_symbol(label))
                        .map(|id| self.graph.nodes_with_label(id));
                    all_match &= itertools::process_results(sets, |mut sets| sets.any(|set| set.contains(*node)))?;
                }
                all_match.into()
            }
            (_, Some(EdgeParts { edge_type: name, .. })) => labels
                .iter()
                .all(|alternatives| alternatives.iter().any(|&label| self.state.get_symbol_name(label) == name))
                .into(),
            _ => return Err(base.make_type_error("a label test", "a node or an edge")),
        })
    }

    pub(super) fn get_element(&self, base: &Datum, index: &Datum) -> Result<Datum> {
        match (base, index) {
            (Datum::Null, _) | (_, Datum::Null) => Ok(Datum::Null),
            (Datum::List(items), &Datum::Int(position)) => {
                let position = if position < 0 { position + items.len() as i64 } else { position };
                Ok(usize::try_from(position).ok().and_then(|position| items.get(position)).cloned().unwrap_or_default())
            }
            (Datum::List(_), _) => Err(index.make_type_error("a list's index", "an integer")),
            (Datum::Map(_) | Datum::Node(_) | Datum::Edge(_) | Datum::Proposed(_), _) => match index.as_str() {
                Some(name) => self.get_property(base, self.graph.catalog().keys.get_id(name), name),
                None => Err(index
                    .make_type_error("a map's key", "a string")
                    .with_code("TypeError.MapElementAccessByNonString")),
            },
            _ => Err(base.make_type_error("`[ ]`", "a list, a map, a node or an edge")),
        }
    }

    /// `slots` hold the first node, then each edge or list of edges.
    pub(super) fn build_path(&self, slots: &[Slot], row: &RowView<'_>) -> Result<Datum> {
        let Datum::Node(mut node) = row.get(slots[0]) else { return Ok(Datum::Null) };
        let mut ids = vec![node];
        for &slot in &slots[1..] {
            let value = row.get(slot);
            for step in if let Datum::List(steps) = &value { steps } else { std::slice::from_ref(&value) } {
                let &Datum::Edge(id) = step else { return Ok(Datum::Null) };
                let edge = self.get_edge(id)?;
                node = if edge.source == node { edge.target } else { edge.source };
                ids.extend([id, node]);
            }
        }
        Ok(Datum::Path(ids.into()))
    }

    /// Converts `datum` to a result value and charges its size to `memory_tracker`.
    pub fn materialize_value(&self, datum: &Datum, memory_tracker: &mut MemoryTracker) -> Result<Value> {
        memory_tracker.charge_bytes(size_of::<Value>())?;
        Ok(match datum {
            Datum::List(items) => {
                let mut values = Vec::with_capacity(items.len());
                for chunk in items.chunks(ITEMS_PER_CANCELLATION_CHECK) {
                    self.state.context.check_cancelled()?;
                    chunk.iter().try_for_each(|item| {
                        self.materialize_value(item, memory_tracker).map(|value| values.push(value))
                    })?;
                }
                Value::List(values)
            }
            Datum::Map(_) => {
                self.check_cancelled_if_large(datum)?;
                Value::Map(self.materialize_entries(datum, memory_tracker)?)
            }
            Datum::Node(node) => Value::Node(Box::new(self.materialize_node(*node, memory_tracker)?)),
            Datum::Edge(id) => Value::Edge(Box::new(self.materialize_edge(datum, Some(*id), memory_tracker)?)),
            Datum::Proposed(_) => Value::Edge(Box::new(self.materialize_edge(datum, None, memory_tracker)?)),
            Datum::Path(ids) => {
                let nodes = ids
                    .iter()
                    .step_by(2)
                    .map(|&node| self.materialize_node(node, memory_tracker))
                    .collect::<Result<_>>()?;
                let edges = ids
                    .iter()
                    .skip(1)
                    .step_by(2)
                    .map(|&id| self.materialize_edge(&Datum::Edge(id), Some(id), memory_tracker));
                Value::Path(Box::new(Path { nodes, edges: edges.collect::<Result<_>>()? }))
            }
            scalar => Value::from_scalar(scalar),
        })
    }

    fn materialize_entries(&self, source: &Datum, memory_tracker: &mut MemoryTracker) -> Result<Entries> {
        let entries = self.get_entries_allow_deleted(source, "RETURN")?;
        memory_tracker.charge_bytes(size_of::<Edge>() + ENTRY_OVERHEAD_BYTES * entries.len())?;
        entries
            .iter()
            .map(|(key, value)| Ok((Arc::clone(key), self.materialize_value(value, memory_tracker)?)))
            .collect()
    }

    fn materialize_node(&self, id: NodeId, memory_tracker: &mut MemoryTracker) -> Result<Node> {
        let labels = self.get_label_names(id)?.into_iter().map(str::to_owned).collect();
        Ok(Node { id, labels, properties: self.materialize_entries(&Datum::Node(id), memory_tracker)? })
    }

    fn materialize_edge(&self, edge: &Datum, id: Option<EdgeId>, memory_tracker: &mut MemoryTracker) -> Result<Edge> {
        let EdgeParts { source, edge_type, target } =
            self.get_edge_parts(edge)?.ok_or_else(|| edge.make_type_error("RETURN", "an edge"))?;
        Ok(Edge {
            id,
            edge_type: edge_type.to_owned(),
            source,
            target,
            properties: self.materialize_entries(edge, memory_tracker)?,
        })
    }
}

impl Value {
    /// Returns null if `datum` is not a boolean, a number, a string or a temporal value.
    pub(crate) fn from_scalar(datum: &Datum) -> Self {
        match datum {
            Datum::Bool(boolean) => Self::Bool(*boolean),
            Datum::Int(int) => Self::Int(*int),
            Datum::Float(float) => Self::Float(*float),
            Datum::String(text) => Self::String(text.clone()),
            Datum::Temporal(temporal) => Self::Temporal(temporal.clone()),
            _ => Self::Null,
        }
    }
}

impl FunctionContext for QueryContext<'_> {
    fn execution_context(&self) -> &ExecutionContext {
        self.state.context
    }

    fn get_statement_time(&self) -> i128 {
        *self.state.start_time.get_or_init(surmise_temporal::read_clock)
    }

    fn require_existing(&self, entity: &Datum) -> Result<()> {
        match *entity {
            Datum::Node(node) if !self.graph.node_ids()?.contains(node) => Err(deleted_entity_error("node")),
            Datum::Edge(edge) if self.graph.get_edge(edge)?.is_none() => Err(deleted_entity_error("edge")),
            _ => Ok(()),
        }
    }

    fn get_entries(&self, source: &Datum, operation: &str) -> Result<Map> {
        self.require_existing(source)?;
        self.get_entries_allow_deleted(source, operation)
    }

    fn get_label_names(&self, node: NodeId) -> Result<Vec<&str>> {
        Ok(self
            .graph
            .get_node_labels(node)?
            .into_iter()
            .map(|label| self.graph.catalog().labels.get_name(label))
            .collect())
    }

    fn get_edge_parts<'b>(&'b self, edge: &'b Datum) -> Result<Option<EdgeParts<'b>>> {
        Ok(match edge {
            Datum::Edge(id) => {
                let edge = self.get_edge(*id)?;
                Some(EdgeParts {
                    source: edge.source,
                    edge_type: self.graph.catalog().types.get_name(edge.type_id),
                    target: edge.target,
                })
            }
            Datum::Proposed(edge) => {
                Some(EdgeParts { source: edge.source, edge_type: &edge.edge_type, target: edge.target })
            }
            _ => None,
        })
    }
}
