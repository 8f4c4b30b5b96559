//! Training: fit an embedding without a holdout fold, fit the ranker and calibration on it, then train on all edges.

mod ranker;
mod score_shift;

use std::sync::Arc;

use surmise_common::{Error, ExecutionContext, Reservation, Result};
use surmise_kernels::{hash_pair, softmax};

use crate::baselines::node2vec;
use crate::calibration::{Calibration, LabelModel, ScoreKind};
use crate::embedding::{Embedding, VectorTable};
use crate::graph::{CandidateSet, LinkQuery, TrainingGraph};
use crate::holdout::{ASSUMED_MISSING_RATIO, FOLD_COUNT, Fold, FoldFactory, find_cold_nodes, find_period};
use crate::leakage::Leakage;
use crate::model::{Model, TrainingReport};
use crate::options::{Method, TrainingOptions};
use crate::sampling::{RankingSample, WeightedQuery};
use crate::scorer::{Scorer, map_query_batches};
use crate::side::SideInformation;
use crate::text::TextCorpus;
use crate::tune::{Tuner, count_final_epochs};
use crate::view::{DerivedIndexes, GraphView};
use ranker::RankerTrainer;

/// With fewer holdout edges than this, the calibration is dominated by its prior.
const MIN_CALIBRATION_EDGES: usize = 50;
/// Folds are added until the median predicted type has this many holdout edges, or until their embeddings would exceed
/// the operation budget: `FOLD_OPERATIONS_PER_EDGE` per edge, clamped to the two bounds below.
const TARGET_HOLDOUT_EDGES: usize = 25_000;
const MAX_FOLDS: u64 = 5;
/// Earlier periods resemble the present less.
const MAX_TIME_FOLDS: u64 = 3;
const FOLD_OPERATIONS_PER_EDGE: f64 = 2e7;
const MIN_FOLD_OPERATIONS: f64 = 1.5e12;
const MAX_FOLD_OPERATIONS: f64 = 4e12;
/// The maximum numbers of queries, and of candidates for each, on which a method without a reranker is calibrated.
const MAX_CALIBRATION_QUERIES: usize = 1000;
const CALIBRATION_CANDIDATES: usize = 64;
/// An embedding without a ranker gets more folds only if the first has fewer holdout edges than this.
const MIN_SINGLE_FOLD_EDGES: u64 = 200;
const DEFAULT_RESTART_PROBABILITY: f32 = 0.5;

/// The data that a model learns from.
#[derive(Clone)]
pub struct TrainingData {
    /// The edges.
    pub graph: TrainingGraph,
    /// The documents.
    pub texts: TextCorpus,
    /// Everything else. Only the default method reads it.
    pub side: SideInformation,
    /// The number of edges that the graph lacks for each that it has, if that is known.
    pub missing_ratio: Option<f32>,
}

struct ModelTrainer<'a> {
    data: &'a TrainingData,
    folds: FoldFactory<'a>,
    options: &'a TrainingOptions,
    context: &'a ExecutionContext,
    memory: Reservation,
    /// The samples of the calibration.
    samples: Vec<RankingSample>,
    report: TrainingReport,
}

impl TrainingData {
    fn validate_edges(&self) -> Result<()> {
        let graph = &&self.graph;
        if graph.list_predicted_relations().iter().all(|&relation| graph.get_head_degrees(relation).is_empty()) {
            return Err(Error::data("there are no edges to learn from. Import or create some first"));
        }
        if graph.has_times() && find_period(graph, 0, FOLD_COUNT).is_empty() {
            return Err(Error::data("option `time`: all predicted edges have the same time, so none is the latest"));
        }
        Ok(())
    }

    /// Returns how the labels of the pairs of cold nodes, or of all other pairs, relate to probabilities.
    fn get_label_model(&self, is_cold: bool) -> LabelModel {
        let missing_ratio = self.missing_ratio.unwrap_or(ASSUMED_MISSING_RATIO);
        match is_cold {
            _ if self.graph.has_times() => LabelModel::COMPLETE,
            true => LabelModel::for_cold_nodes(missing_ratio),
            false => LabelModel::for_random_fold(missing_ratio),
        }
    }

    fn create_view<'a>(&'a self, graph: &'a TrainingGraph, indexes: &'a DerivedIndexes) -> GraphView<'a> {
        GraphView { graph, texts: &self.texts, side: &self.side, indexes }
    }
}

impl Model {
    /// Trains a model for the predicted edge types of the graph of `data`.
    pub fn train(data: TrainingData, options: TrainingOptions, context: &ExecutionContext) -> Result<Self> {
        options.validate_values()?;
        data.validate_edges()?;
        let (graph, seed, is_ranker) = (&data.graph, options.seed, options.method == Method::Ranker);
        let memory = context.reserve_memory(3 * graph.estimate_memory_bytes())?;
        let cold_nodes = (is_ranker && !graph.has_times()).then(|| find_cold_nodes(graph));
        let folds = FoldFactory {
            graph,
            leakage: Leakage::detect(graph, seed, context)?,
            seed,
            cold_nodes: cold_nodes.as_ref(),
        };
        let (samples, report) = Default::default();
        let mut trainer = ModelTrainer { data: &data, folds, options: &options, context, memory, samples, report };
        let scorer = match options.method {
            Method::Ranker | Method::Embedding | Method::Doubler | Method::Distmult => {
                trainer.train_embedding_scorer()?
            }
            Method::Node2vec => trainer.train_node2vec()?,
            Method::Diamond => trainer.calibrate_heuristic(Scorer::Diamond)?,
            Method::Neighborhood => trainer.calibrate_heuristic(Scorer::Neighborhood)?,
            Method::RandomWalk => trainer.calibrate_heuristic(Scorer::RandomWalk {
                restart: options.restart.unwrap_or(DEFAULT_RESTART_PROBABILITY),
            })?,
            Method::Degree => trainer.calibrate_heuristic(Scorer::Degree)?,
        };
        let ModelTrainer { mut samples, report, .. } = trainer;
        if (report.holdout_edge_count as usize) < MIN_CALIBRATION_EDGES {
            context.emit_notice(&format!(
                "the graph is too small to calibrate: only {} edges could be held out, so probabilities are approximate",
                report.holdout_edge_count
            ));
        }
        let kind = if is_ranker { ScoreKind::LogOdds } else { ScoreKind::Conditional };
        let relation_count = 2 * graph.edge_types().len();
        let calibration = Calibration::fit(&mut samples, kind, data.get_label_model(false), relation_count, context)?;
        let TrainingData { graph, texts, side, missing_ratio } = data;
        let (removed_edges, indexes) = Default::default();
        let mut model = Self { options, report, graph, texts, side, scorer, calibration, removed_edges, indexes };
        if !model.graph.has_times() {
            model.shift_scores(&samples, missing_ratio.unwrap_or(ASSUMED_MISSING_RATIO), context)?;
        }
        Ok(model)
    }
}

/// Returns the node2vec vectors of each predicted candidate set.
pub(crate) fn train_node2vec_vectors(
    view: GraphView,
    options: &TrainingOptions,
    context: &ExecutionContext,
) -> Result<Vec<VectorTable>> {
    let predicted_sets: Vec<usize> = view
        .graph
        .list_predicted_relations()
        .into_iter()
        .map(|relation| view.graph.get_candidate_set_index(relation))
        .collect();
    let embed = |candidate_set| match predicted_sets.contains(&candidate_set) {
        true => node2vec::train_embeddings(view.get_candidate_graph(candidate_set), options, context),
        false => Ok(VectorTable::default()),
    };
    (0..view.graph.candidate_sets().len()).map(embed).collect()
}

impl ModelTrainer<'_> {
    fn create_fold(&mut self, index: u64) -> Fold {
        let fold = self.folds.create_fold(index);
        self.report.holdout_edge_count += fold.holdout.edge_count() as u64;
        fold
    }

    /// Returns the number of folds that gives the median predicted type `TARGET_HOLDOUT_EDGES` holdout edges.
    fn count_required_folds(first_fold: &Fold) -> u64 {
        let max_folds = if first_fold.train.has_times() { MAX_TIME_FOLDS } else { MAX_FOLDS };
        (TARGET_HOLDOUT_EDGES.div_ceil(first_fold.compute_median_holdout_count().max(1)) as u64).min(max_folds)
    }

    /// Collects calibration samples for a method that has no trained parameters.
    fn calibrate_heuristic(&mut self, scorer: Scorer) -> Result<Scorer> {
        for index in 0..FOLD_COUNT {
            let fold = self.create_fold(index);
            self.collect_score_samples(&scorer, &fold, index)?;
            if self.report.holdout_edge_count >= 10 * MIN_CALIBRATION_EDGES as u64 {
                break;
            }
        }
        Ok(scorer)
    }

    fn train_node2vec(&mut self) -> Result<Scorer> {
        let fold = self.create_fold(0);
        let walk = |graph| {
            train_node2vec_vectors(self.data.create_view(graph, &DerivedIndexes::default()), self.options, self.context)
        };
        let scorer = Scorer::Node2vec(walk(&fold.train)?);
        // The walks must be repeated on the full graph only if they could have used a holdout edge.
        let contains_holdout_edge = |candidate_set: &Arc<CandidateSet>| {
            fold.holdout
                .iter_edges()
                .any(|edge| candidate_set.index_of(edge.source).and(candidate_set.index_of(edge.target)).is_some())
        };
        let full_graph_vectors = self
            .data
            .graph
            .candidate_sets()
            .iter()
            .any(contains_holdout_edge)
            .then(|| walk(&self.data.graph))
            .transpose()?;
        self.collect_score_samples(&scorer, &fold, 0)?;
        self.report.epochs = self.options.epochs.unwrap_or(node2vec::DEFAULT_WALKS_PER_NODE);
        Ok(full_graph_vectors.map_or(scorer, Scorer::Node2vec))
    }

    fn train_embedding_scorer(&mut self) -> Result<Scorer> {
        let (graph, options, context) = (&self.data.graph, self.options, self.context);
        let mut tuner = Tuner::new(options, graph, &self.data.texts, context);
        self.memory.grow(tuner.estimate_memory_bytes(graph))?;
        let mut fold = self.create_fold(0);
        let (tuned, trials) = tuner.tune_hyperparameters(&fold)?;
        let (mut embedding, epochs) = (tuned.embedding, tuned.metrics.epoch);
        (self.report.learning_curve, self.report.trials) = (tuned.learning_curve, trials);

        let uses_ranker = options.method == Method::Ranker;
        let needs_folds = uses_ranker || self.report.holdout_edge_count < MIN_SINGLE_FOLD_EDGES;
        let required_folds =
            if needs_folds && options.epochs.is_none() { Self::count_required_folds(&fold) } else { 1 };
        let budget =
            (FOLD_OPERATIONS_PER_EDGE * graph.edge_count() as f64).clamp(MIN_FOLD_OPERATIONS, MAX_FOLD_OPERATIONS);
        let fold_count = required_folds.min(1 + (budget / tuned.operation_count) as u64);
        let mut ranker_trainer =
            uses_ranker.then(|| RankerTrainer::new(self.data, &fold, fold_count, options.seed, context)).transpose()?;
        for index in 0..fold_count {
            if index > 0 {
                fold = self.create_fold(index);
                embedding = Embedding::new(embedding.config, graph, &self.data.texts, hash_pair(options.seed, index));
                tuner.train_epochs(&mut embedding, &fold.train, 1..epochs + 1)?;
            }
            match &mut ranker_trainer {
                Some(trainer) => trainer.collect_samples(&fold, index, &embedding)?,
                None => self.collect_score_samples(&Scorer::Embedding(Box::new(embedding.clone())), &fold, index)?,
            }
        }
        drop(fold);

        self.report.epochs = epochs + count_final_epochs(options, epochs);
        // The last of several periods lacks too many edges for its embedding to catch up in the final epochs.
        let restarts = graph.has_times() && fold_count > 1;
        if restarts {
            embedding = Embedding::new(embedding.config, graph, &self.data.texts, options.seed);
            self.report.epochs = epochs;
        }
        tuner.train_epochs(&mut embedding, graph, if restarts { 1 } else { epochs + 1 }..self.report.epochs + 1)?;
        self.report.edges_trained = tuner.edge_count;
        let Some(trainer) = ranker_trainer else { return Ok(Scorer::Embedding(Box::new(embedding))) };
        let ranked;
        (ranked, self.samples) = trainer.fit_networks(embedding, self.folds.cold_nodes.cloned().unwrap_or_default())?;
        Ok(Scorer::Ranker(Box::new(ranked)))
    }

    /// Adds samples that hold the scores of `scorer`.
    fn collect_score_samples(&mut self, scorer: &Scorer, fold: &Fold, index: u64) -> Result<()> {
        let (seed, scale) = (hash_pair(self.options.seed, index), scorer.get_scale());
        let (indexes, relations) = (DerivedIndexes::default(), fold.train.list_predicted_relations());
        let view = self.data.create_view(&fold.train, &indexes);
        let weighted_queries = fold.sample_queries(&relations, false, MAX_CALIBRATION_QUERIES, seed, self.context)?;
        let context = self.context;
        let samples = map_weighted_queries(fold, &weighted_queries, context, |indices, queries| {
            let sample = |(&index, mut scores): (&usize, Vec<f32>)| {
                scores.iter_mut().for_each(|score| *score = scale.to_log(*score));
                let mut sampling_weights = scores.clone();
                fold.train.mask_excluded(weighted_queries[index].query, &mut sampling_weights, f32::MIN);
                softmax(&mut sampling_weights);
                let (sample, candidate_indices) =
                    fold.build_sample(weighted_queries[index], sampling_weights, CALIBRATION_CANDIDATES, seed);
                RankingSample {
                    scores: candidate_indices.iter().map(|&candidate_index| scores[candidate_index]).collect(),
                    ..sample
                }
            };
            Ok(indices.iter().zip(scorer.score_queries(view, queries, context)?).map(sample).collect())
        })?;
        self.samples.extend(samples.into_iter().filter(|sample: &RankingSample| !sample.weights.is_empty()));
        Ok(())
    }
}

/// Calls [`map_query_batches`] on the training graph of `fold`, and reports progress.
fn map_weighted_queries<T: Send>(
    fold: &Fold,
    weighted_queries: &[WeightedQuery],
    context: &ExecutionContext,
    process_batch: impl Fn(&[usize], &[LinkQuery]) -> Result<Vec<T>> + Sync,
) -> Result<Vec<T>> {
    let queries: Vec<LinkQuery> = weighted_queries.iter().map(|entry| entry.query).collect();
    let task = context.start_task("Computing ranking features for held-out edges", Some(queries.len() as u64));
    map_query_batches(&fold.train, &queries, context, |indices, queries| {
        task.advance(queries.len() as u64).and_then(|()| process_batch(indices, queries))
    })
}
