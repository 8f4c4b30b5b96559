//! Projects the stored graph to a model's training graph.

use rayon::prelude::*;
use roaring::RoaringBitmap;
use rustc_hash::FxHashSet;
use surmise_common::{Error, ExecutionContext, Result};
use surmise_ext_support::statements::format_pattern;
use surmise_predict::{TrainingGraph, TrainingOptions, Triple, TypedEdges};
use surmise_query::EdgeSignature;
use surmise_query::compiled_expression::CompiledExpression;
use surmise_query::datum::{Datum, Type};
use surmise_query::lookup::resolve_name;
use surmise_storage::{Direction, EdgeId, Graph, NodeId};

use crate::edge_values::EdgeValueOption;
use crate::node_map::NodeMap;

/// One edge type of a training graph: the stored edges of `edge_type` that match `labels` and no earlier slot.
#[derive(Clone, PartialEq)]
pub(crate) struct EdgeSlot {
    pub edge_type: String,
    /// The source and target labels.
    pub labels: [Option<String>; 2],
    /// Whether the stored direction of an edge is ignored.
    pub unordered: bool,
    pub predicted: bool,
}

impl EdgeSlot {
    fn new_catch_all(edge_type: &str) -> Self {
        Self { edge_type: edge_type.to_owned(), labels: [None, None], unordered: false, predicted: false }
    }

    /// Unordered pairs between two different labels are trained as directed from the first label to the second.
    fn is_symmetric(&self) -> bool {
        self.unordered && self.labels[0] == self.labels[1]
    }
}

impl std::fmt::Display for EdgeSlot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format_pattern(self.labels.each_ref().map(Option::as_ref), &self.edge_type, !self.unordered))
    }
}

/// The edge slots of a model. The list is append-only, so indexes are stable across a refresh.
#[derive(Clone)]
pub(crate) struct GraphProjection {
    pub slots: Vec<EdgeSlot>,
    /// Whether the model was defined without `FOR`.
    pub predicts_all_types: bool,
}

/// The nodes that match the labels of the slot at `index`.
struct SlotFilter<'a> {
    index: usize,
    unordered: bool,
    sources: &'a RoaringBitmap,
    targets: &'a RoaringBitmap,
}

/// Assigns the edges of one stored type to its slots.
pub(crate) struct SlotRouter<'a> {
    slots: Vec<SlotFilter<'a>>,
}

impl SlotRouter<'_> {
    /// Returns the edge with the first slot that matches as its type. Its endpoints remain node ids.
    pub fn route_edge(&self, source: NodeId, target: NodeId) -> Option<Triple> {
        self.slots.iter().find_map(|&SlotFilter { index, unordered, sources, targets }| {
            let match_direction = |a, b| {
                (sources.contains(a) && targets.contains(b)).then_some(Triple {
                    source: a,
                    edge_type: index,
                    target: b,
                })
            };
            match_direction(source, target).or_else(|| match_direction(target, source).filter(|_| unordered))
        })
    }
}

/// Returns the nodes with `label`, or all nodes if it is `None`.
pub(crate) fn get_label_nodes<'a>(graph: &'a Graph, label: Option<&str>) -> Result<&'a RoaringBitmap> {
    let Some(name) = label else { return graph.node_ids() };
    graph.nodes_with_label(resolve_name(&graph.catalog().labels, "label", name)?)
}

/// Returns the smallest label that all `nodes` have, if there are any nodes.
pub(crate) fn find_narrowest_label(graph: &Graph, nodes: &RoaringBitmap) -> Result<Option<String>> {
    let labels = &graph.catalog().labels;
    let sets = labels.ids().map(|label| Ok((label, graph.nodes_with_label(label)?))).collect::<Result<Vec<_>>>()?;
    let supersets = sets.into_iter().filter(|(_, label_nodes)| !nodes.is_empty() && nodes.is_subset(label_nodes));
    Ok(supersets.min_by_key(|(_, label_nodes)| label_nodes.len()).map(|(label, _)| labels.get_name(label).to_owned()))
}

/// Returns the nodes of the smallest label that all `endpoints` have, or else the nodes of any of their labels.
fn infer_candidate_nodes(graph: &Graph, endpoints: &RoaringBitmap) -> Result<RoaringBitmap> {
    if let Some(label) = find_narrowest_label(graph, endpoints)? {
        return get_label_nodes(graph, Some(&label)).cloned();
    }
    let labelled =
        graph.catalog().labels.ids().map(|label| graph.nodes_with_label(label)).collect::<Result<Vec<_>>>()?;
    let overlapping = labelled.iter().filter(|label_nodes| !label_nodes.is_disjoint(endpoints));
    let candidates = overlapping.fold(RoaringBitmap::new(), |candidates, &label_nodes| candidates | label_nodes);
    let unlabelled = || {
        graph.node_ids().map(|all| labelled.iter().fold(all.clone(), |remaining, &label_nodes| remaining - label_nodes))
    };
    Ok(if endpoints.is_subset(&candidates) { candidates } else { candidates | unlabelled()? })
}

/// Returns the edges excluded from training: accepted edges, and those for which the `where` option is false.
fn collect_excluded_edges(
    graph: &Graph,
    options: &TrainingOptions,
    context: &ExecutionContext,
) -> Result<RoaringBitmap> {
    let mut excluded: RoaringBitmap =
        if options.accepted { Default::default() } else { graph.find_accepted_edges()?.into_iter().collect() };
    let Some(text) = &options.condition else { return Ok(excluded) };
    let variables = [("e", Type::Edge), ("source", Type::Node), ("target", Type::Node)];
    let condition =
        CompiledExpression::compile(text, &variables, graph, context).map_err(|error| error.at("option `where`"))?;
    let evaluator = condition.create_evaluator(graph, context);
    let check_excluded = |id: EdgeId| {
        context.check_cancelled()?;
        let Some(edge) = graph.get_edge(id)? else { return Ok(None) };
        match evaluator.evaluate(&[Datum::Edge(id), Datum::Node(edge.source), Datum::Node(edge.target)])? {
            Datum::Bool(false) => Ok(Some(id)),
            Datum::Bool(true) | Datum::Null => Ok(None),
            other => Err(other.make_type_error("option `where`", "a boolean")),
        }
    };
    excluded.extend(
        (0..graph.next_edge_id())
            .into_par_iter()
            .filter_map(|id| check_excluded(id).transpose())
            .collect::<Result<Vec<_>>>()?,
    );
    Ok(excluded)
}

impl GraphProjection {
    /// Returns the projection for `TRAIN MODEL ... FOR targets`, and its training graph.
    pub fn new(
        graph: &Graph,
        nodes: &NodeMap,
        targets: &[EdgeSignature],
        options: &TrainingOptions,
        context: &ExecutionContext,
    ) -> Result<(Self, TrainingGraph)> {
        let (types, mut slots) = (&graph.catalog().types, Vec::new());
        for EdgeSignature { source, edge_type, target, directed } in targets.iter().cloned() {
            resolve_name(types, "edge type", &edge_type)?;
            let slot = EdgeSlot { edge_type, labels: [source, target], unordered: !directed, predicted: true };
            slots.extend(Some(slot).filter(|slot| !slots.contains(slot)));
        }
        let mut projection = Self { slots, predicts_all_types: targets.is_empty() };
        let mut edges_by_slot = projection.collect_typed_edges(graph, nodes, options, context)?;
        for (slot, edges) in projection.slots.iter_mut().zip(&mut edges_by_slot) {
            if slot.predicted && edges.pairs.is_empty() {
                return Err(Error::data(format!(
                    "there is no {slot} edge to learn from. Check its labels and direction against CALL schema(); \
                     accepted edges count only with OPTIONS {{accepted: true}}"
                )));
            }
            let is_negative = options.negative_edges.as_ref() == Some(&slot.edge_type);
            if slot.predicted && is_negative {
                return Err(Error::query(format!(
                    "option `negative_edges`: {slot} is predicted, so it cannot hold the negatives"
                )));
            }
            slot.predicted |= targets.is_empty() && !edges.pairs.is_empty() && !is_negative;
            edges.predicted = slot.predicted;
        }
        if let Some(key) = &options.time
            && let Some(edges) = edges_by_slot.iter().find(|edges| edges.predicted)
            && !edges_by_slot.iter().any(|edges| edges.predicted && !edges.times.is_empty())
        {
            return Err(Error::data(format!("option `time`: no :{} edge has the property `{key}`", edges.name)));
        }
        if let Some(key) =
            options.weight.as_ref().filter(|_| edges_by_slot.iter().all(|edges| edges.strengths.is_empty()))
        {
            return Err(Error::data(format!("option `weight`: no edge has the property `{key}`")));
        }
        Ok((projection, TrainingGraph::new(nodes.ids.len(), &edges_by_slot)))
    }

    /// Returns the patterns of the `FOR` that gives this projection.
    pub fn list_targets(&self) -> Vec<EdgeSignature> {
        let to_signature = |(_, slot): (usize, &EdgeSlot)| {
            let EdgeSlot { edge_type, labels: [source, target], unordered, .. } = slot.clone();
            EdgeSignature { source, edge_type, target, directed: !unordered }
        };
        self.predicted_slots().filter(|_| !self.predicts_all_types).map(to_signature).collect()
    }

    pub fn predicted_slots(&self) -> impl Iterator<Item = (usize, &EdgeSlot)> {
        self.slots.iter().enumerate().filter(|(_, slot)| slot.predicted)
    }

    pub fn build_router<'a>(&self, graph: &'a Graph, edge_type: &str) -> Result<SlotRouter<'a>> {
        let route = |(index, slot): (usize, &EdgeSlot)| {
            let [source, target] = &slot.labels;
            let (sources, targets) =
                (get_label_nodes(graph, source.as_deref())?, get_label_nodes(graph, target.as_deref())?);
            Ok(SlotFilter { index, unordered: slot.unordered, sources, targets })
        };
        let slots = self.slots.iter().enumerate().filter(|(_, slot)| slot.edge_type == edge_type);
        Ok(SlotRouter { slots: slots.map(route).collect::<Result<_>>()? })
    }

    /// Returns the training graph of the current `graph`, all of whose nodes must be in `nodes`. New edge types get
    /// slots that are not predicted.
    pub fn build_training_graph(
        &mut self,
        graph: &Graph,
        nodes: &NodeMap,
        options: &TrainingOptions,
        context: &ExecutionContext,
    ) -> Result<TrainingGraph> {
        Ok(TrainingGraph::new(nodes.ids.len(), &self.collect_typed_edges(graph, nodes, options, context)?))
    }

    fn collect_typed_edges(
        &mut self,
        graph: &Graph,
        nodes: &NodeMap,
        options: &TrainingOptions,
        context: &ExecutionContext,
    ) -> Result<Vec<TypedEdges>> {
        let types = &graph.catalog().types;
        let unlabelled_slots = self.slots.iter().filter(|slot| slot.labels == [None, None]);
        let covered_types: FxHashSet<String> = unlabelled_slots.map(|slot| slot.edge_type.clone()).collect();
        self.slots.extend(types.iter().filter(|name| !covered_types.contains(*name)).map(EdgeSlot::new_catch_all));
        let excluded = collect_excluded_edges(graph, options, context)?;
        let _memory = context.reserve_memory(types.ids().map(|id| 32 * graph.edge_count(id) as usize).sum())?;
        let (mut pairs, mut edge_ids) = (vec![Vec::new(); self.slots.len()], vec![Vec::new(); self.slots.len()]);
        let value_options = EdgeValueOption::list_all(options);
        let reads_values = value_options.iter().any(|option| option.key.is_some());
        for id in types.ids() {
            context.check_cancelled()?;
            let (router, adjacency) =
                (self.build_router(graph, types.get_name(id))?, graph.get_adjacency(id, Direction::Outgoing));
            for source in graph.nodes_with_edges(id, Direction::Outgoing)? {
                context.check_cancelled()?;
                let included = adjacency.get_list(source)?.iter().filter(|&(_, edge)| !excluded.contains(edge));
                for (edge, id) in included.filter_map(|(target, id)| Some((router.route_edge(source, target)?, id))) {
                    pairs[edge.edge_type].push((edge.source, edge.target));
                    edge_ids[edge.edge_type].extend(reads_values.then_some(id));
                }
            }
        }
        let to_typed_edges = |slot: &EdgeSlot, pairs: Vec<(NodeId, NodeId)>, edge_ids: Vec<EdgeId>| {
            context.check_cancelled()?;
            let mut observed_endpoints: [RoaringBitmap; 2] =
                [pairs.iter().map(|pair| pair.0).collect(), pairs.iter().map(|pair| pair.1).collect()];
            if slot.is_symmetric() {
                observed_endpoints =
                    [&observed_endpoints[0] | &observed_endpoints[1], &observed_endpoints[0] | &observed_endpoints[1]];
            }
            let endpoint = |endpoint: usize| match &slot.labels[endpoint] {
                Some(label) => get_label_nodes(graph, Some(label)).cloned(),
                None => infer_candidate_nodes(graph, &observed_endpoints[endpoint]),
            };
            let to_indices = |ids: RoaringBitmap| ids.iter().filter_map(|id| nodes.find_index(id)).collect();
            let endpoints = [endpoint(0)?, endpoint(1)?].map(to_indices);
            let pairs = pairs.into_iter().filter_map(|(a, b)| nodes.find_index(a).zip(nodes.find_index(b))).collect();
            let (name, predicted) = (slot.edge_type.clone(), slot.predicted);
            let [strengths, times] = value_options.map(|option| option.read_values(graph, &edge_ids));
            Ok(TypedEdges {
                name,
                undirected: slot.is_symmetric(),
                predicted,
                endpoints,
                pairs,
                strengths: strengths?,
                times: times?,
            })
        };
        (&self.slots, pairs, edge_ids)
            .into_par_iter()
            .map(|(slot, pairs, edge_ids)| to_typed_edges(slot, pairs, edge_ids))
            .collect()
    }
}
