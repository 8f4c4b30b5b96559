//! The procedures for models and node similarity.

use surmise_common::{Error, Result};
use surmise_predict::{GraphDiff, SimilarityBasis, TextCorpus, TrainingOptions, find_similar_nodes};
use surmise_query::datum::{Datum, Type};
use surmise_query::procedure::{Invocation, Procedure};

use crate::conversion::f32_to_datum;
use crate::model_store;
use crate::model_store::{DIFF_COLUMNS, NodeChanges};
use crate::node_inputs::{TextReader, collect_documents};
use crate::node_map::NodeMap;
use crate::projection::{GraphProjection, get_label_nodes};
use crate::side_information::ProjectedGraph;

const DEFAULT_NEAREST_COUNT: usize = 10;
const DEFAULT_PAIRS_PER_NODE: usize = 5;

pub(crate) fn declare_procedures() -> Vec<Procedure> {
    use Type::*;
    let model_columns =
        [("name", String), ("method", String), ("predicts", List), ("options", String), ("nodes", Int), ("edges", Int)];
    let diff_columns = DIFF_COLUMNS.map(|column| (column, Int));
    let metric_columns = [("epoch", Int), ("mrr", Float), ("recall_at_100", Float)];
    let hyperparameter_columns =
        [("dimensions", Int), ("learning_rate", Float), ("regularization", Float), ("alpha", Float)];
    vec![
        Procedure::new("models", list_models)
            .with_outputs(&[&model_columns[..], &[("epochs", Int), ("stale", Bool)], &diff_columns].concat()),
        Procedure::new("model_curve", list_learning_curve).with_input("model", String).with_outputs(&metric_columns),
        Procedure::new("model_trials", list_tuning_trials)
            .with_input("model", String)
            .with_outputs(&[&hyperparameter_columns[..], &metric_columns].concat()),
        Procedure::new("nearest_nodes", find_nearest_nodes)
            .with_input("model", String)
            .with_input("node", Node)
            .with_optional_input("k", Int)
            .with_outputs(&[("node", Node), ("similarity", Float)]),
        Procedure::new("similar_pairs", find_similar_pairs)
            .with_input("label", String)
            .with_optional_input("by", String)
            .with_optional_input("k", Int)
            .with_outputs(&[("source", Node), ("target", Node), ("similarity", Float)]),
    ]
}

fn get_name_argument<'a>(call: &Invocation<'a>) -> Result<&'a str> {
    call.arguments[0].as_str().ok_or_else(|| call.arguments[0].make_type_error("the first argument", "a name"))
}

fn list_models(call: &mut Invocation) -> Result<()> {
    let (graph, context) = (call.graph, call.context);
    // Computing the diff scans the whole graph, so it is done only if `stale` or a later column is projected.
    let needs_diff = call.projected.iter().rev().take(1 + DIFF_COLUMNS.len()).any(|&is_projected| is_projected);
    let to_row = |name: &str| {
        let metadata = model_store::load_metadata(graph, name)?;
        let (node_changes, mut diff) = (metadata.count_node_changes(graph)?, GraphDiff::default());
        if needs_diff && !metadata.is_current(graph)? {
            let stored = model_store::load_model(graph, name)?;
            let (nodes, options) = (stored.nodes.with_new_nodes(graph)?, stored.model.options());
            let projection = &mut metadata.projection.clone();
            let training_graph = &projection.build_training_graph(graph, &nodes, options, context)?;
            let side = ProjectedGraph { graph, nodes: &nodes, projection, training_graph }
                .collect_side_information(options, context)?;
            diff =
                stored.model.compute_diff(training_graph, &collect_documents(graph, &nodes, options, context)?, &side);
        }
        let cells = [
            name.into(),
            metadata.method.as_str().into(),
            metadata.projection.predicted_slots().map(|(_, slot)| Datum::from(slot.to_string().as_str())).collect(),
            serde_json::Value::Object(metadata.options.clone()).to_string().as_str().into(),
            metadata.nodes.into(),
            metadata.edges.into(),
            Datum::Int(metadata.epochs.into()),
            Datum::Bool(node_changes != NodeChanges::default() || diff != GraphDiff::default()),
        ];
        Ok(cells.into_iter().chain(model_store::build_diff_cells(node_changes, diff)).collect())
    };
    call.emit_all(model_store::list_names(graph).into_iter().map(to_row).collect::<Result<Vec<_>>>()?)
}

fn build_metric_cells(point: &surmise_predict::EpochMetrics) -> Vec<Datum> {
    vec![Datum::Int(point.epoch.into()), f32_to_datum(point.mrr), f32_to_datum(point.recall_at_100)]
}

fn list_learning_curve(call: &mut Invocation) -> Result<()> {
    let stored = model_store::load_model(call.graph, get_name_argument(call)?)?;
    call.emit_all(stored.model.report().learning_curve.iter().map(build_metric_cells))
}

fn list_tuning_trials(call: &mut Invocation) -> Result<()> {
    let stored = model_store::load_model(call.graph, get_name_argument(call)?)?;
    let rows = stored.model.report().trials.iter().map(|trial| {
        let hyperparameters = [trial.learning_rate, trial.regularization, trial.alpha].map(f32_to_datum);
        [Datum::Int(trial.dimensions.into())]
            .into_iter()
            .chain(hyperparameters)
            .chain(build_metric_cells(&trial.metrics))
            .collect()
    });
    call.emit_all(rows)
}

/// Searches the nodes that have all the labels of the argument `node`.
fn find_nearest_nodes(call: &mut Invocation) -> Result<()> {
    let (name, graph) = (get_name_argument(call)?, call.graph);
    let (stored, Datum::Node(node)) = (model_store::load_model(graph, name)?, &call.arguments[1]) else {
        return Ok(());
    };
    let mut candidates = graph.node_ids()?.clone();
    for label in graph.get_node_labels(*node)? {
        candidates &= graph.nodes_with_label(label)?;
    }
    let candidates = candidates.iter().filter_map(|other| stored.nodes.find_index(other));
    let count = call.get_count_argument(2, "k", DEFAULT_NEAREST_COUNT)?;
    let nearest =
        stored.nodes.find_index(*node).map(|index| stored.model.find_nearest(index, candidates, count, call.context));
    let nearest = nearest.transpose()?.flatten().ok_or_else(|| {
        Error::query(format!(
            "model `{name}` has no vector for this node. Its method must be 'ranker', 'embedding', 'doubler' or \
             'distmult', and a node newer than the model needs REFRESH MODEL {name}"
        ))
    })?;
    call.emit_all(
        nearest
            .into_iter()
            .map(|pair| vec![Datum::Node(stored.nodes.get_id(pair.target)), f32_to_datum(pair.similarity)]),
    )
}

fn find_similar_pairs(call: &mut Invocation) -> Result<()> {
    let (graph, context, k) = (call.graph, call.context, call.get_count_argument(2, "k", DEFAULT_PAIRS_PER_NODE)?);
    let (ids, node_map) = (get_label_nodes(graph, Some(get_name_argument(call)?))?, NodeMap::from_graph(graph)?);
    let nodes: Vec<u32> = ids.iter().filter_map(|id| node_map.find_index(id)).collect();
    let pairs = match call.arguments[1].as_str().unwrap_or("documents") {
        "documents" => {
            let mut texts = vec![Vec::new(); node_map.ids.len()];
            for &node in &nodes {
                texts[node as usize] = TextReader::default().collect_texts(graph, node_map.get_id(node))?;
            }
            find_similar_nodes(SimilarityBasis::Documents(&TextCorpus::new(&texts, context)?), &nodes, k, context)?
        }
        "neighbours" | "neighbors" => {
            let (_, training_graph) =
                GraphProjection::new(graph, &node_map, &[], &TrainingOptions::default(), context)?;
            find_similar_nodes(SimilarityBasis::Neighbors(&training_graph), &nodes, k, context)?
        }
        other => {
            return Err(Error::query(format!("nodes can be similar by 'documents' or 'neighbours', not '{other}'")));
        }
    };
    let to_node = |index| Datum::Node(node_map.get_id(index));
    call.emit_all(
        pairs.into_iter().map(|pair| vec![to_node(pair.source), to_node(pair.target), f32_to_datum(pair.similarity)]),
    )
}
