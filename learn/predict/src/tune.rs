//! Hyperparameter tuning and early stopping of an embedding on holdout edges.

use std::time::Instant;

use rand::{RngExt, seq::IndexedRandom};
use surmise_common::{Error, ExecutionContext, Result};
use surmise_kernels::{SeededRng, create_rng, hash_pair, metrics::Rank};

use crate::embedding::{Embedding, EmbeddingConfig, EpochInput, Interaction};
use crate::graph::{LinkQuery, TrainingGraph};
use crate::holdout::Fold;
use crate::options::{Method, TrainingOptions};
use crate::scorer::map_query_batches;
use crate::sparse::{CsrMatrix, sample_strided};
use crate::text::TextCorpus;

/// Training stops after this many epochs without improvement, but not before `MIN_EPOCHS`.
const EARLY_STOPPING_PATIENCE: u32 = 3;
const MIN_EPOCHS: u32 = 8;
const MIN_EARLY_STOPPING_QUERIES: usize = 30;
/// More trials run while all trials together stay under this many operations.
const MAX_TRIAL_OPERATIONS: f64 = 1e12;

/// An embedding's ranking metrics on holdout edges after an epoch.
#[derive(Clone, Copy, Debug, Default)]
pub struct EpochMetrics {
    /// The epochs so far.
    pub epoch: u32,
    /// Mean reciprocal rank.
    pub mrr: f32,
    /// The fraction of holdout edges among the top 100 candidates.
    pub recall_at_100: f32,
    /// The mean of `1 / log2(1 + rank)`. It has lower variance than MRR or recall, so it is the tuning objective.
    pub discounted_gain: f32,
}

/// The hyperparameters of one trial, and its best epoch.
#[derive(Clone, Copy, Debug)]
pub struct TuningTrial {
    /// The dimension of a node's structural vector.
    pub dimensions: u32,
    /// The optimizer's step size.
    pub learning_rate: f32,
    /// The weight of the N3 penalty.
    pub regularization: f32,
    /// The weight of DOUBLER's prediction loss.
    pub alpha: f32,
    /// The metrics of the selected epoch.
    pub metrics: EpochMetrics,
}

/// Trains embeddings, and counts the edges and operations processed.
pub(crate) struct Tuner<'a> {
    options: &'a TrainingOptions,
    texts: &'a TextCorpus,
    context: &'a ExecutionContext,
    initial_settings: EmbeddingConfig,
    bags: CsrMatrix,
    pub edge_count: u64,
    pub operation_count: f64,
}

/// An embedding of a fold's training edges.
pub(crate) struct TunedEmbedding {
    pub embedding: Embedding,
    pub learning_curve: Vec<EpochMetrics>,
    pub metrics: EpochMetrics,
    /// The number of operations needed to retrain it.
    pub operation_count: f64,
}

/// Returns the paper's defaults for DOUBLER and DistMult, and otherwise defaults based on the shape of `graph`.
fn choose_initial_settings(options: &TrainingOptions, graph: &TrainingGraph) -> EmbeddingConfig {
    let uses_paper_defaults = matches!(options.method, Method::Doubler | Method::Distmult);
    let choose = |configured: Option<u32>, paper_default: usize, tuned_default: usize| {
        configured.map_or(if uses_paper_defaults { paper_default } else { tuned_default }, |n| n as usize)
    };
    // Many predicted types need more dimensions, and a higher learning rate since each gets fewer updates.
    let has_many_types = graph.list_predicted_relations().len() > 8;
    let (dimensions, learning_rate, regularization) = if has_many_types { (256, 0.1, 0.04) } else { (128, 0.05, 0.02) };
    EmbeddingConfig {
        interaction: if uses_paper_defaults { Interaction::DistMult } else { Interaction::ComplEx },
        dimensions: choose(options.dimensions, 300, dimensions),
        text_dimensions: if options.reads_text() { choose(options.text_dimensions, 64, 64) } else { 0 },
        negative_count: choose(options.negatives, 100, 1024),
        batch_size: choose(options.batch_size, 1024, 512),
        learning_rate: options.learning_rate.unwrap_or(if uses_paper_defaults { 0.1 } else { learning_rate }),
        regularization: options.regularization.unwrap_or(if uses_paper_defaults { 0.0 } else { regularization }),
        alpha: options.alpha.unwrap_or(if uses_paper_defaults { 0.5 } else { 1.0 }),
        relation_loss_weight: f32::from(has_many_types && !uses_paper_defaults),
    }
}

/// Returns the number of epochs to run on the full graph after `epochs` on the training edges.
pub(crate) fn count_final_epochs(options: &TrainingOptions, epochs: u32) -> u32 {
    match options.epochs {
        Some(total_epochs) => total_epochs - epochs,
        None => epochs.div_ceil(3),
    }
}

impl<'a> Tuner<'a> {
    pub fn new(
        options: &'a TrainingOptions,
        graph: &TrainingGraph,
        texts: &'a TextCorpus,
        context: &'a ExecutionContext,
    ) -> Self {
        let mut initial_settings = choose_initial_settings(options, graph);
        if texts.terms().is_empty() {
            initial_settings.text_dimensions = 0;
        }
        Self {
            options,
            texts,
            context,
            initial_settings,
            bags: initial_settings.compute_token_weights(texts),
            edge_count: 0,
            operation_count: 0.0,
        }
    }

    /// Returns the peak size in bytes of three embeddings: the current one, its best epoch, and the best trial.
    pub fn estimate_memory_bytes(&self, graph: &TrainingGraph) -> usize {
        3 * self.initial_settings.estimate_memory_bytes(graph, self.texts)
    }

    fn run_epoch(&mut self, embedding: &mut Embedding, graph: &TrainingGraph, epoch: u32) -> Result<()> {
        let seed = hash_pair(self.options.seed, epoch.into());
        let stats = embedding.train_epoch(EpochInput {
            graph,
            token_weights: &self.bags,
            fine_tune_queries: None,
            seed,
            context: self.context,
        })?;
        (self.edge_count, self.operation_count) =
            (self.edge_count + stats.edge_count, self.operation_count + stats.flop_count);
        if !embedding.is_finite() {
            return Err(Error::query("training diverged. Lower `learning_rate`"));
        }
        Ok(())
    }

    /// Trains `embedding` on `graph` for `epochs`.
    pub fn train_epochs(
        &mut self,
        embedding: &mut Embedding,
        graph: &TrainingGraph,
        epochs: std::ops::Range<u32>,
    ) -> Result<()> {
        let task = self.context.start_task("Embedding", Some(epochs.len() as u64));
        epochs.into_iter().try_for_each(|epoch| self.run_epoch(embedding, graph, epoch).and_then(|()| task.advance(1)))
    }

    /// Trains until the holdout metric stops improving, or for the epochs that the options specify.
    fn run_trial(&mut self, settings: EmbeddingConfig, fold: &Fold, queries: &[LinkQuery]) -> Result<TunedEmbedding> {
        // A quarter of an explicit epoch count is reserved for the full graph.
        let fixed_epochs =
            self.options.epochs.map(|total_epochs| total_epochs - (total_epochs / 4).max(1).min(total_epochs - 1));
        let max_epochs = fixed_epochs.unwrap_or(if settings.interaction == Interaction::ComplEx { 24 } else { 60 });
        // With too few holdout queries, the metric is too noisy for early stopping.
        let stops_early = fixed_epochs.is_none() && queries.len() >= MIN_EARLY_STOPPING_QUERIES;
        let (task, initial_operation_count) =
            (self.context.start_task("Embedding", Some(max_epochs.into())), self.operation_count);
        let mut embedding = Embedding::new(settings, &fold.train, self.texts, self.options.seed);
        let (mut learning_curve, mut best) = (Vec::<EpochMetrics>::new(), None::<TunedEmbedding>);
        for epoch in 1..=max_epochs {
            self.run_epoch(&mut embedding, &fold.train, epoch)?;
            let metrics = evaluate_holdout(&embedding, fold, queries, epoch, self.context)?;
            learning_curve.push(metrics);
            task.advance(1)?;
            match &best {
                _ if !stops_early => {}
                Some(best) if metrics.discounted_gain <= best.metrics.discounted_gain => {
                    if epoch >= (best.metrics.epoch + EARLY_STOPPING_PATIENCE).max(MIN_EPOCHS) {
                        break;
                    }
                }
                _ => {
                    let operation_count = self.operation_count - initial_operation_count;
                    best = Some(TunedEmbedding {
                        embedding: embedding.clone(),
                        learning_curve: Vec::new(),
                        metrics,
                        operation_count,
                    });
                }
            }
        }
        let last = TunedEmbedding {
            embedding,
            learning_curve: Vec::new(),
            metrics: learning_curve[learning_curve.len() - 1],
            operation_count: self.operation_count - initial_operation_count,
        };
        Ok(TunedEmbedding { learning_curve, ..best.unwrap_or(last) })
    }

    /// Returns the best embedding of the training edges of `fold`, and all trials, best first.
    pub fn tune_hyperparameters(&mut self, fold: &Fold) -> Result<(TunedEmbedding, Vec<TuningTrial>)> {
        let (started, rng) = (Instant::now(), &mut create_rng(self.options.seed, 1));
        let all_queries: Vec<LinkQuery> = fold.holdout.iter_queries().collect();
        let max_candidate_count = all_queries
            .iter()
            .map(|query| fold.train.get_candidate_set(query.relation).nodes().len())
            .max()
            .unwrap_or(1);
        let pair_budget = if self.options.epochs.is_some() { 1_000_000 } else { 12_000_000 };
        let queries: Vec<LinkQuery> =
            all_queries.sample(rng, (pair_budget / max_candidate_count).clamp(100, 2000)).copied().collect();

        let mut best = self.run_trial(self.initial_settings, fold, &queries)?;
        let (cost, mut trials) = (self.operation_count, vec![(self.initial_settings, best.metrics)]);
        loop {
            let current = best.embedding.config;
            let is_within_budget = self.operation_count + cost <= MAX_TRIAL_OPERATIONS
                && self.options.epochs.is_none()
                && all_queries.len() >= 200;
            let is_untried = |settings: &EmbeddingConfig| trials.iter().all(|trial| trial.0 != *settings);
            let grid_neighbor =
                self.list_grid_neighbors(current).into_iter().find(is_untried).filter(|_| is_within_budget);
            let searching = self.options.search.is_some_and(|seconds| started.elapsed().as_secs_f32() < seconds);
            let Some(settings) = grid_neighbor.or_else(|| searching.then(|| self.perturb_settings(current, rng)))
            else {
                break;
            };
            let _memory = self.context.reserve_memory(2 * settings.estimate_memory_bytes(&fold.train, self.texts))?;
            let tuned = self.run_trial(settings, fold, &queries)?;
            trials.push((settings, tuned.metrics));
            if tuned.metrics.discounted_gain > best.metrics.discounted_gain {
                best = tuned;
            }
        }
        trials.sort_by(|a, b| b.1.discounted_gain.total_cmp(&a.1.discounted_gain));
        let to_trial = |(EmbeddingConfig { dimensions, learning_rate, regularization, alpha, .. }, metrics)| {
            TuningTrial { dimensions: dimensions as u32, learning_rate, regularization, alpha, metrics }
        };
        Ok((best, trials.into_iter().map(to_trial).collect()))
    }

    /// Returns the grid neighbors of `settings` in the hyperparameters that the options leave unset, most promising
    /// first.
    fn list_grid_neighbors(&self, settings: EmbeddingConfig) -> Vec<EmbeddingConfig> {
        const PENALTIES: [f32; 5] = [0.002, 0.007, 0.02, 0.04, 0.15];
        let mut neighbors = Vec::new();
        if settings.interaction == Interaction::ComplEx && self.options.regularization.is_none() {
            let weaker = PENALTIES.iter().rfind(|&&penalty| penalty < settings.regularization);
            let stronger = PENALTIES.iter().find(|&&penalty| penalty > settings.regularization);
            neighbors.extend(
                weaker
                    .into_iter()
                    .chain(stronger)
                    .map(|&regularization| EmbeddingConfig { regularization, ..settings }),
            );
        }
        if settings.interaction == Interaction::ComplEx
            && self.options.dimensions.is_none()
            && settings.dimensions < 512
        {
            neighbors.push(EmbeddingConfig { dimensions: 2 * settings.dimensions, ..settings });
        }
        neighbors
    }

    /// Returns `settings` with random perturbations of the hyperparameters that the options leave unset.
    fn perturb_settings(&self, settings: EmbeddingConfig, rng: &mut SeededRng) -> EmbeddingConfig {
        let mut factor = |is_tunable: bool, log2_range: f32| {
            if is_tunable { rng.random_range(-log2_range..log2_range).exp2() } else { 1.0 }
        };
        let (options, dimensions) = (self.options, settings.dimensions as f32);
        EmbeddingConfig {
            dimensions: match options.dimensions {
                Some(_) => settings.dimensions,
                None => ((dimensions * factor(true, 1.0)) as usize).next_multiple_of(16).clamp(32, 1024),
            },
            learning_rate: (settings.learning_rate * factor(options.learning_rate.is_none(), 1.0)).min(1.0),
            regularization: settings.regularization * factor(options.regularization.is_none(), 1.5),
            alpha: (settings.alpha * factor(options.alpha.is_none() && options.method == Method::Doubler, 0.7))
                .min(1.0),
            ..settings
        }
    }
}

fn evaluate_holdout(
    embedding: &Embedding,
    fold: &Fold,
    queries: &[LinkQuery],
    epoch: u32,
    context: &ExecutionContext,
) -> Result<EpochMetrics> {
    let evaluate_query = |(&query, mut scores): (&LinkQuery, Vec<f32>)| {
        let (candidate_set, positives) =
            (fold.train.get_candidate_set(query.relation), fold.holdout.get_positives(query));
        let positive_scores: Vec<f32> =
            sample_strided(positives, 8).map(|node| scores[candidate_set.index_or_sentinel(node)]).collect();
        fold.train.mask_excluded(query, &mut scores, f32::NAN);
        fold.holdout.mask_excluded(query, &mut scores, f32::NAN);
        let ranks: Vec<_> = positive_scores.iter().map(|&score| Rank::from_scores(score, &scores)).collect();
        let mean = |metric: fn(Rank) -> f64| {
            ranks.iter().copied().map(metric).sum::<f64>() as f32 / positive_scores.len() as f32
        };
        [
            mean(|s| s.expected_rank().recip()),
            mean(|s| s.hits_at_k(100)),
            mean(|s| (1.0 + s.expected_rank()).log2().recip()),
        ]
    };
    let query_metrics = map_query_batches(&fold.train, queries, context, |_, queries| {
        Ok(queries.iter().zip(embedding.score_link_queries(&fold.train, queries)).map(evaluate_query).collect())
    })?;
    let mean = |metric_index: usize| {
        query_metrics.iter().map(|values| values[metric_index]).sum::<f32>() / query_metrics.len().max(1) as f32
    };
    Ok(EpochMetrics { epoch, mrr: mean(0), recall_at_100: mean(1), discounted_gain: mean(2) })
}
