//! `TRAIN MODEL` and `REFRESH MODEL`.

use std::time::Instant;

use surmise_common::{Result, parse_options, reject_options};
use surmise_ext_support::trained::TrainedArtifact;
use surmise_predict::{Model, TextCorpus, TrainingData, TrainingOptions, report_leakage};
use surmise_query::EdgeSignature;
use surmise_query::command::{CommandContext, ResultTable};
use surmise_query::lookup::resolve_name;

use crate::conversion::measure_elapsed_seconds;
use crate::model_store;
use crate::model_store::{ModelMetadata, StoredModel};
use crate::node_inputs::{check_properties, collect_documents};
use crate::node_map::NodeMap;
use crate::projection::GraphProjection;
use crate::side_information::ProjectedGraph;

/// Trains `name` from its stored definition, or with the defaults if there is no such model.
pub(crate) fn retrain_model(name: &str, run: CommandContext<'_>) -> Result<ResultTable> {
    if !model_store::list_names(run.transaction.graph()).contains(&name) {
        return train_model(name, &[], run);
    }
    let metadata = model_store::load_metadata(run.transaction.graph(), name)?;
    train_model(name, &metadata.projection.list_targets(), CommandContext { options: metadata.options.clone(), ..run })
}

/// Trains on a snapshot, and takes the write lock only to store the result.
pub(crate) fn train_model(name: &str, targets: &[EdgeSignature], run: CommandContext<'_>) -> Result<ResultTable> {
    let (start, graph, context) = (Instant::now(), run.transaction.graph().clone(), run.context);
    let options: TrainingOptions = parse_options(run.options.clone())?;
    options.validate_values()?;
    check_properties(&graph, &options, context)?;
    if let Some(name) = &options.negative_edges {
        resolve_name(&graph.catalog().types, "edge type", name).map_err(|error| error.at("option `negative_edges`"))?;
    }
    let nodes = NodeMap::from_graph(&graph)?;
    let (projection, training_graph) = GraphProjection::new(&graph, &nodes, targets, &options, context)?;
    report_leakage(&training_graph, context)?;
    let texts = TextCorpus::new(&collect_documents(&graph, &nodes, &options, context)?, context)?;
    let projected =
        ProjectedGraph { graph: &graph, nodes: &nodes, projection: &projection, training_graph: &training_graph };
    let side = projected.collect_side_information(&options, context)?;
    let data = TrainingData { graph: training_graph, texts, side, missing_ratio: None };
    let stored = StoredModel { model: Model::train(data, options, context)?, nodes };
    let model = &stored.model;
    let metadata = ModelMetadata::new(projection, run.options, model, &graph)?;
    let bytes = stored.serialize_versioned()?;
    context.check_cancelled()?;
    model_store::put_model(run.transaction.graph_for_write()?, name, &metadata, &bytes)?;
    Ok(ResultTable::from_single_row([
        ("model", name.into()),
        ("method", model.options().method.name().into()),
        ("edges", metadata.edges.into()),
        ("epochs", u64::from(model.report().epochs).into()),
        ("edges_trained", model.report().edges_trained.into()),
        ("hidden_edges", model.report().holdout_edge_count.into()),
        ("seconds", measure_elapsed_seconds(start)),
    ]))
}

pub(crate) fn refresh_model(name: &str, run: CommandContext<'_>) -> Result<ResultTable> {
    reject_options(&run.options)?;
    // A refresh is fast, so it holds the write lock throughout and cannot overwrite a concurrent training's result.
    let (start, graph, context) = (Instant::now(), run.transaction.graph_for_write()?, run.context);
    let metadata = model_store::load_metadata(graph, name)?;
    let (mut diff, node_changes) = (Default::default(), metadata.count_node_changes(graph)?);
    if !metadata.is_current(graph)? {
        let (stored, mut projection) = (model_store::load_model(graph, name)?, metadata.projection.clone());
        let (model, nodes) = (&stored.model, stored.nodes.with_new_nodes(graph)?);
        let training_graph = projection.build_training_graph(graph, &nodes, model.options(), context)?;
        let documents = collect_documents(graph, &nodes, model.options(), context)?;
        let projected =
            ProjectedGraph { graph, nodes: &nodes, projection: &projection, training_graph: &training_graph };
        let side = projected.collect_side_information(model.options(), context)?;
        diff = model.compute_diff(&training_graph, &documents, &side);
        let updated =
            StoredModel { model: model.with_updated_graph(training_graph, &documents, side, context)?, nodes };
        let metadata = ModelMetadata::new(projection, metadata.options.clone(), &updated.model, graph)?;
        model_store::put_model(graph, name, &metadata, &updated.serialize_versioned()?)?;
    }
    let mut row = vec![("model", name.into())];
    row.extend(model_store::DIFF_COLUMNS.into_iter().zip(model_store::build_diff_cells(node_changes, diff)));
    row.push(("seconds", measure_elapsed_seconds(start)));
    Ok(ResultTable::from_single_row(row))
}
