//! `EVALUATE MODEL`: on a file of edges, or by retraining on splits of the graph.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use surmise_common::{ColumnSpec, Error, ExecutionContext, Result, infer_edge_header, parse_options};
use surmise_predict::{
    EdgeSplit, Evaluation, Model, TextCorpus, TrainingData, TrainingOptions, Triple, report_leakage,
};
use surmise_query::Host;
use surmise_query::command::{CommandContext, ResultTable};
use surmise_query::lookup::find_nodes_by_id;
use surmise_storage::{Graph, NodeId};

use crate::edge_values::report_unused_time;
use crate::evaluation_report::{self, EvaluatedModel};
use crate::fields::LoadedModel;
use crate::node_inputs::collect_documents;
use crate::node_map::NodeMap;
use crate::projection::GraphProjection;
use crate::side_information::ProjectedGraph;

#[derive(Deserialize)]
#[serde(default)]
struct EvaluateOptions {
    folds: Option<u64>,
    /// The zero-based index of a single split to run.
    fold: Option<u64>,
    /// `TRAIN MODEL` options that override the model's own.
    train: serde_json::Map<String, serde_json::Value>,
    seed: Option<u64>,
    /// The cutoffs for recall. Models are compared at the last one.
    k: Vec<usize>,
    /// A file of additional true edges, which are not counted as negatives.
    filter: Option<String>,
    against: Option<String>,
    by: Grouping,
    curves: bool,
}

impl Default for EvaluateOptions {
    fn default() -> Self {
        let (fold, train) = Default::default();
        Self {
            folds: None,
            fold,
            train,
            seed: None,
            k: vec![10, 100],
            filter: None,
            against: None,
            by: Grouping::Model,
            curves: false,
        }
    }
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Grouping {
    Model,
    Head,
    Term,
}

struct ModelEvaluator<'a> {
    graph: &'a Graph,
    context: &'a ExecutionContext,
    host: &'a dyn Host,
    options: &'a EvaluateOptions,
}

pub(crate) fn evaluate_model(name: &str, run: CommandContext<'_>) -> Result<ResultTable> {
    let (path, graph, context) = (run.parse_path()?, run.transaction.graph(), run.context);
    let options: EvaluateOptions = parse_options(run.options.clone())?;
    options.validate(path.is_some())?;
    let names = [name].into_iter().chain(options.against.as_deref());
    let models: Vec<LoadedModel> = names.map(|name| LoadedModel::load(graph, name)).collect::<Result<_>>()?;
    let first_slots = || models[0].metadata.projection.predicted_slots();
    if models.iter().any(|loaded| !loaded.metadata.projection.predicted_slots().eq(first_slots())) {
        return Err(Error::query(
            "the two models are for different patterns. Train both with the same FOR to compare them",
        ));
    }

    let evaluator = ModelEvaluator { graph, context, host: run.host, options: &options };
    let (evaluations, excluded_count) = match &path {
        Some(path) => evaluator.evaluate_on_file(path, &models)?,
        None => (evaluator.evaluate_on_splits(&models)?, 0),
    };
    let evaluated_models: Vec<EvaluatedModel> =
        models.into_iter().zip(evaluations).map(|(loaded, folds)| EvaluatedModel { loaded, folds }).collect();
    match options.by {
        Grouping::Model => {
            Ok(evaluation_report::report_by_model(&evaluated_models, &options.k, excluded_count, options.curves))
        }
        Grouping::Head => evaluation_report::report_by_head(&evaluated_models, graph),
        Grouping::Term => evaluation_report::report_by_term(&evaluated_models, graph, context),
    }
}

/// Replaces the heads' indices by node ids, which are comparable between models.
fn convert_heads_to_ids(mut evaluation: Evaluation, nodes: &NodeMap) -> Evaluation {
    evaluation.heads.iter_mut().for_each(|result| result.query.head = nodes.get_id(result.query.head));
    evaluation
}

impl EvaluateOptions {
    fn validate(&self, has_file: bool) -> Result<()> {
        let checks = [
            (
                self.folds.is_some_and(|folds| !(1..=EdgeSplit::COUNT).contains(&folds)),
                "option `folds` must be between 1 and 10",
            ),
            (self.k.is_empty() || !self.k.is_sorted_by(|a, b| a < b), "option `k` must be a list of ascending cutoffs"),
            (
                has_file && self.folds.or(self.seed).is_some(),
                "options `folds` and `seed` split the graph; leave them out with ON",
            ),
            (self.curves && self.by != Grouping::Model, "option `curves` requires `by: 'model'`"),
            (
                self.fold.is_some_and(|fold| fold >= EdgeSplit::COUNT || self.folds.is_some()),
                "option `fold` must be between 0 and 9, and cannot be combined with `folds`",
            ),
            (
                has_file && (self.fold.is_some() || !self.train.is_empty()),
                "options `fold` and `train` cannot be combined with ON",
            ),
            (!has_file && self.filter.is_some(), "option `filter` requires ON"),
            (
                self.by == Grouping::Term && self.against.is_none(),
                "`by: 'term'` compares two models; name the other in `against`",
            ),
        ];
        checks.iter().find(|check| check.0).map_or(Ok(()), |check| Err(Error::query(check.1)))
    }
}

impl ModelEvaluator<'_> {
    /// Returns evaluations indexed by model, then fold. All models are tested on the first model's test edges.
    fn evaluate_on_splits(&self, models: &[LoadedModel]) -> Result<Vec<Vec<Evaluation>>> {
        let (graph, context, folds) = (self.graph, self.context, self.options.folds.unwrap_or(1));
        let resolve_options = |loaded: &LoadedModel| {
            let options: TrainingOptions =
                parse_options(loaded.metadata.options.clone().into_iter().chain(self.options.train.clone()).collect())?;
            options.validate_values().map(|()| options)
        };
        let (nodes, mut first_options) = (&NodeMap::from_graph(graph)?, models[0].model().options().clone());
        first_options.time = resolve_options(&models[0])?.time;
        let first_options = &first_options;
        let build_training_graph = |loaded: &LoadedModel, options: &TrainingOptions| {
            loaded.metadata.projection.clone().build_training_graph(graph, nodes, options, context)
        };
        let (first_graph, seed) =
            (build_training_graph(&models[0], first_options)?, self.options.seed.unwrap_or(first_options.seed));
        report_leakage(&first_graph, context)?;
        if !first_graph.has_times() {
            let edge_types = models[0].metadata.projection.predicted_slots().map(|(_, slot)| slot.edge_type.as_str());
            report_unused_time(graph, &edge_types.collect_vec(), context)?;
        }
        let task = context.start_task("Cross-validating", Some(folds * models.len() as u64));
        let evaluate = |loaded: &LoadedModel| {
            let options = &resolve_options(loaded)?;
            let training_graph = build_training_graph(loaded, options)?;
            let texts = TextCorpus::new(&collect_documents(graph, nodes, options, context)?, context)?;
            let projected = ProjectedGraph {
                graph,
                nodes,
                projection: &loaded.metadata.projection,
                training_graph: &training_graph,
            };
            let side = projected.collect_side_information(options, context)?;
            let evaluate_fold = |fold| {
                let split = EdgeSplit::new(&first_graph, fold, seed, context)?;
                if split.test.edge_count() == 0 {
                    return Err(Error::data(
                        "there are too few edges to hold out 10% for testing. Add some, or evaluate ON a file",
                    ));
                }
                let data = TrainingData {
                    graph: split.build_training_graph(&training_graph),
                    texts: texts.clone(),
                    side: side.clone(),
                    missing_ratio: (!first_graph.has_times()).then_some(EdgeSplit::MISSING_RATIO),
                };
                let model = Model::train(data, options.clone(), context)?;
                task.advance(1)?;
                Ok(convert_heads_to_ids(
                    model.evaluate_edges(&split.test, &split.validation, &self.options.k, context)?,
                    nodes,
                ))
            };
            (self.options.fold.unwrap_or(0)..).take(folds as usize).map(evaluate_fold).collect()
        };
        models.iter().map(evaluate).collect()
    }

    /// Returns one evaluation for each model, and the number of rows excluded because a model was trained on them.
    fn evaluate_on_file(&self, path: &str, models: &[LoadedModel]) -> Result<(Vec<Vec<Evaluation>>, usize)> {
        let (metadata, options) = (&models[0].metadata, models[0].model().options());
        let is_scorable = |&edge: &Triple| {
            metadata.projection.slots.get(edge.edge_type).is_some_and(|slot| slot.predicted)
                && models.iter().all(|loaded| loaded.nodes().find_triple(edge).is_some())
        };
        let (mut edges, row_count) = self.read_edges(path, &metadata.projection)?;
        edges.retain(is_scorable);
        let scorable_count = edges.len();
        edges.retain(|&edge| {
            !models
                .iter()
                .any(|loaded| loaded.nodes().find_triple(edge).is_some_and(|edge| loaded.model().was_trained_on(edge)))
        });
        let excluded_count = scorable_count - edges.len();
        if edges.is_empty() {
            return Err(Error::data(format!(
                "{path} has no edge to test on: of its {row_count} rows, training saw {excluded_count}, and the others name a node \
                 or type that the model lacks. Give edges that were kept out of the graph"
            )));
        }
        if scorable_count < row_count {
            self.context.emit_notice(&format!(
                "{} rows of {path} name a node or type that the model lacks, and were skipped",
                row_count - scorable_count
            ));
        }

        let nodes = NodeMap::from_graph(self.graph)?;
        let current_graph =
            metadata.projection.clone().build_training_graph(self.graph, &nodes, options, self.context)?;
        let to_ids =
            |edge: Triple| Triple { source: nodes.get_id(edge.source), target: nodes.get_id(edge.target), ..edge };
        let mut true_edges: Vec<Triple> = current_graph.iter_edges().map(to_ids).collect();
        if let Some(filter) = &self.options.filter {
            true_edges.extend(self.read_edges(filter, &metadata.projection)?.0);
        }
        true_edges.retain(is_scorable);
        let evaluate = |loaded: &LoadedModel| {
            let (model, nodes) = (loaded.model(), loaded.nodes());
            let [test, filtered] = [&edges, &true_edges].map(|edges| {
                model.graph().with_edges(&Vec::from_iter(edges.iter().filter_map(|&edge| nodes.find_triple(edge))))
            });
            Ok(vec![convert_heads_to_ids(
                model.evaluate_edges(&test, &filtered, &self.options.k, self.context)?,
                nodes,
            )])
        };
        Ok((models.iter().map(evaluate).collect::<Result<_>>()?, excluded_count))
    }

    /// Returns the predicted edge between the nodes with these ids, if any. The labels of `FOR` choose among nodes that
    /// share an id.
    fn resolve_edge(
        &self,
        source_id: &str,
        target_id: &str,
        route_edge: impl Fn(NodeId, NodeId) -> Option<Triple>,
    ) -> Result<Option<Triple>> {
        let (sources, targets) = (find_nodes_by_id(self.graph, source_id)?, find_nodes_by_id(self.graph, target_id)?);
        let pairs = sources.into_iter().cartesian_product(targets);
        pairs.filter_map(|(source, target)| route_edge(source, target)).unique().at_most_one().map_err(|_| {
            Error::data(format!(
                "several pairs of nodes have the ids {source_id:?} and {target_id:?}. Make ids unique, or name both labels after FOR"
            ))
        })
    }

    /// Returns the edges at `path` whose nodes exist and match a slot of `projection`, and the file's row count.
    fn read_edges(&self, path: &str, projection: &GraphProjection) -> Result<(Vec<Triple>, usize)> {
        let only_type = projection.predicted_slots().exactly_one().ok().map(|(_, slot)| slot.edge_type.as_str());
        let (mut edges, mut row_count, mut routers) = (Vec::new(), 0, FxHashMap::default());
        let is_node = |id: &str| find_nodes_by_id(self.graph, id).is_ok_and(|nodes| !nodes.is_empty());
        let mut infer_header = |cells: &[String]| {
            infer_edge_header(cells, only_type.is_none(), |source, target| is_node(source) && is_node(target))
        };
        self.host.read_columns(
            path,
            &ColumnSpec::for_edges(only_type.is_none()),
            self.context,
            &mut infer_header,
            &mut |cells| {
                let (&[Some(source), _, Some(target)], Some(edge_type)) = (cells, cells[1].or(only_type)) else {
                    return Err(Error::data("the row needs a source, a type and a target, and one is empty"));
                };
                row_count += 1;
                if !routers.contains_key(edge_type) {
                    routers.insert(edge_type.to_owned(), projection.build_router(self.graph, edge_type)?);
                }
                let route_edge = |source, target| {
                    routers[edge_type]
                        .route_edge(source, target)
                        .filter(|edge| projection.slots[edge.edge_type].predicted)
                };
                edges.extend(self.resolve_edge(source, target, route_edge)?);
                Ok(())
            },
        )?;
        Ok((edges, row_count))
    }
}
