//! `ACCEPT`, `REJECT` and `UNREJECT` for mined and predicted edges.

use std::collections::BTreeSet;
use std::sync::Arc;

use surmise_common::{ExecutionContext, Result};
use surmise_storage::{
    Codec, Edge, EdgeId, Graph, MINED_ORIGIN, NodeId, PREDICTED_ORIGIN, PROVENANCE_KEYS, copy_aligned,
};

use crate::datum::{Datum, EdgeFields, ProposedEdge};
use crate::interface::Counters;
use crate::lookup::find_edges_between;
use crate::syntax::ast::Decision;

const REJECTED_ARTIFACT_KIND: &str = "rejected";

impl Decision {
    /// Applies the decision to `values`, which has one value for each input row of the clause.
    pub(crate) fn apply_to_edges(
        self,
        values: &[Datum],
        graph: &mut Graph,
        context: &ExecutionContext,
        counters: &mut Counters,
    ) -> Result<()> {
        let edges = values.iter().filter_map(|value| self.resolve_edge(value, graph).transpose());
        let mut edges = edges.collect::<Result<Vec<_>>>()?;
        edges.sort_by(|a, b| a.edge_type.cmp(&b.edge_type));
        edges.chunk_by(|a, b| a.edge_type == b.edge_type).try_for_each(|edges| match self {
            Self::Accept => accept_edges(&edges[0].edge_type, edges, graph, context, counters),
            Self::Reject => reject_edges(&edges[0].edge_type, edges, graph, context, counters),
            Self::Unreject => unreject_edges(&edges[0].edge_type, edges, graph),
        })
    }

    /// Converts `value` to an edge. `ACCEPT` requires one from a model or an extractor; the others take any edge.
    fn resolve_edge(self, value: &Datum, graph: &Graph) -> Result<Option<Arc<ProposedEdge>>> {
        match value {
            Datum::Null => Ok(None),
            Datum::Proposed(edge) if self != Self::Accept || !edge.fields.names().is_empty() => Ok(Some(edge.clone())),
            _ if self == Self::Accept => Err(value.make_type_error("ACCEPT", "an edge from PREDICT or EXTRACT")),
            Datum::Edge(id) => {
                let types = &graph.catalog().types;
                Ok(graph
                    .get_edge(*id)?
                    .map(|edge| create_fieldless_edge(types.get_name(edge.type_id), [edge.source, edge.target])))
            }
            _ => Err(value.make_type_error(&self.clause_name().to_uppercase(), "an edge")),
        }
    }
}

/// Returns an edge that has a type and endpoints, but no fields.
pub fn create_fieldless_edge(edge_type: &str, [source, target]: [NodeId; 2]) -> Arc<ProposedEdge> {
    Arc::new(ProposedEdge { source, edge_type: edge_type.into(), target, fields: Box::new(NoFields) })
}

struct NoFields;

impl EdgeFields for NoFields {
    fn names(&self) -> &'static [&'static str] {
        &[]
    }

    fn is_unordered(&self, _edge_type: &str) -> bool {
        false
    }

    fn get(&self, _name: &str, _graph: &Graph, _context: &ExecutionContext) -> Result<Datum> {
        Ok(Datum::Null)
    }
}

/// The pairs that were rejected for one edge type.
#[derive(Clone)]
pub struct RejectedPairs(Arc<BTreeSet<[NodeId; 2]>>);

impl RejectedPairs {
    pub fn load(graph: &Graph, edge_type: &str) -> Result<Self> {
        let decode = |bytes: &[u8]| Ok(BTreeSet::from_iter(Vec::<[NodeId; 2]>::decode(&copy_aligned(bytes))?));
        Ok(Self(graph.load_artifact(REJECTED_ARTIFACT_KIND, edge_type, decode)?.unwrap_or_default()))
    }

    pub fn store(graph: &mut Graph, edge_type: &str, pairs: BTreeSet<[NodeId; 2]>) -> Result<()> {
        graph.put_artifact(REJECTED_ARTIFACT_KIND, edge_type, &Vec::from_iter(pairs).encode()?)
    }

    pub fn contains(&self, [source, target]: [NodeId; 2], directed: bool) -> bool {
        self.0.contains(&[source, target]) || (!directed && self.0.contains(&[target, source]))
    }

    /// Returns every rejected pair whose nodes still exist, with its edge type.
    pub fn load_all(graph: &Graph) -> Result<Vec<(&str, [NodeId; 2])>> {
        let (nodes, mut rejections) = (graph.node_ids()?, Vec::new());
        let exists = |pair: &&[NodeId; 2]| pair.iter().all(|node| nodes.contains(*node));
        for edge_type in graph.list_artifacts(REJECTED_ARTIFACT_KIND) {
            rejections.extend(Self::load(graph, edge_type)?.0.iter().filter(exists).map(|pair| (edge_type, *pair)));
        }
        Ok(rejections)
    }
}

fn find_stored_edges(graph: &Graph, edge: &ProposedEdge) -> Result<Vec<EdgeId>> {
    find_edges_between(graph, &edge.edge_type, [edge.source, edge.target], !edge.fields.is_unordered(&edge.edge_type))
}

fn accept_edges(
    edge_type: &str,
    edges: &[Arc<ProposedEdge>],
    graph: &mut Graph,
    context: &ExecutionContext,
    counters: &mut Counters,
) -> Result<()> {
    // Explanations must be computed on the graph that the edges were proposed for, before any of them is inserted.
    let snapshot = graph.clone();
    let (rejections, mut rejected_count, mut memory) =
        (RejectedPairs::load(graph, edge_type)?, 0, context.reserve_memory(0)?);
    let (mut visited_pairs, mut unscored_count) = (BTreeSet::new(), 0);
    for edge in edges.iter().filter(|edge| visited_pairs.insert((edge.source, edge.target))) {
        context.check_cancelled()?;
        if rejections.contains([edge.source, edge.target], !edge.fields.is_unordered(&edge.edge_type)) {
            rejected_count += 1;
            continue;
        }
        let stored = find_stored_edges(graph, edge)?;
        if stored.iter().try_fold(false, |curated, id| graph.is_accepted(*id).map(|accepted| curated || !accepted))? {
            continue;
        }
        let properties = edge.fields.list_accepted_properties(edges.len(), &snapshot, context)?;
        if edge.fields.get("probability", &snapshot, context)?.is_null() {
            unscored_count += 1;
            continue;
        }
        // Do not overwrite a mined edge's evidence sentences with a prediction's weaker evidence.
        let origin = graph.intern_key(PROVENANCE_KEYS[0]);
        if let Some(&id) = stored.first().filter(|_| !is_mined(edge))
            && graph.edge_property(id, origin)?.as_str() == Some(MINED_ORIGIN)
        {
            continue;
        }
        let values = compute_provenance(edge, &snapshot, context)?;
        memory.grow(
            values.iter().chain(properties.iter().map(|(_, value)| value)).map(Datum::estimate_memory_bytes).sum(),
        )?;
        let id = match stored.first() {
            Some(id) => *id,
            None => {
                counters.edges_created += 1;
                let type_id = graph.intern_type(edge_type);
                graph.create_edge(Edge { type_id, source: edge.source, target: edge.target })?
            }
        };
        for (key, value) in PROVENANCE_KEYS.into_iter().zip(values).chain(properties) {
            if value.is_null() && stored.is_empty() {
                continue;
            }
            let key = graph.intern_key(key);
            graph.set_edge_property(id, key, value.to_stored().unwrap_or_default())?;
            counters.properties_set += 1;
        }
        graph.mark_accepted(id)?;
    }
    if unscored_count > 0 {
        context.emit_notice(&format!(
            "{unscored_count} :{edge_type} edges were not accepted, because they have no probability: their nodes do not \
             fit the type, or are newer than the model. CREATE stores any edge"
        ));
    }
    if rejected_count > 0 {
        context.emit_notice(&format!(
            "{rejected_count} :{edge_type} edges were not accepted, because their pairs were rejected. UNREJECT undoes that"
        ));
    }
    Ok(())
}

fn is_mined(edge: &ProposedEdge) -> bool {
    edge.fields.names().contains(&"evidence")
}

/// Returns one value for each of [`PROVENANCE_KEYS`]. A prediction's explanations are stored as its evidence.
fn compute_provenance(edge: &ProposedEdge, graph: &Graph, context: &ExecutionContext) -> Result<[Datum; 4]> {
    let field = |name| edge.fields.get(name, graph, context);
    let (origin, evidence) = if is_mined(edge) {
        (MINED_ORIGIN, field("evidence")?)
    } else if let Datum::List(explanations) = field("because")? {
        (
            PREDICTED_ORIGIN,
            explanations.iter().map(|explanation| Datum::from_entries([("text", explanation.clone())])).collect(),
        )
    } else {
        (PREDICTED_ORIGIN, Vec::new().into())
    };
    Ok([origin.into(), field("model")?, field("probability")?, evidence])
}

/// Records the pairs as rejected and deletes their accepted edges. Curated edges are not deleted.
fn reject_edges(
    edge_type: &str,
    edges: &[Arc<ProposedEdge>],
    graph: &mut Graph,
    context: &ExecutionContext,
    counters: &mut Counters,
) -> Result<()> {
    let (mut rejected, mut curated) = (Arc::unwrap_or_clone(RejectedPairs::load(graph, edge_type)?.0), BTreeSet::new());
    for edge in edges {
        context.check_cancelled()?;
        rejected.insert([edge.source, edge.target]);
        for id in find_stored_edges(graph, edge)? {
            if graph.is_accepted(id)? {
                counters.edges_deleted += u64::from(graph.delete_edge(id)?);
            } else {
                curated.insert(id);
            }
        }
    }
    if !curated.is_empty() {
        let count = curated.len();
        context.emit_notice(&format!("{count} curated :{edge_type} edges of rejected pairs stay. DELETE removes them"));
    }
    RejectedPairs::store(graph, edge_type, rejected)
}

fn unreject_edges(edge_type: &str, edges: &[Arc<ProposedEdge>], graph: &mut Graph) -> Result<()> {
    let mut rejected = Arc::unwrap_or_clone(RejectedPairs::load(graph, edge_type)?.0);
    for edge in edges {
        rejected.remove(&[edge.source, edge.target]);
        if edge.fields.is_unordered(edge_type) {
            rejected.remove(&[edge.target, edge.source]);
        }
    }
    RejectedPairs::store(graph, edge_type, rejected)
}
