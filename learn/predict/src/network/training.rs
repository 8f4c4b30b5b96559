//! Fits a [`Network`] to ranking samples. The loss combines a ranking term (positives above negatives) and a pointwise
//! log-odds term. All relations share one set of weights, and each adds a residual whose weight decay shrinks with its
//! number of positives.

use rand::seq::SliceRandom;
use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{axpy, create_rng, exp, hash_pair, max, scale, sigmoid, sum, vectorize};

use super::scaler::StandardScaler;
use super::{MlpBuffers, Network};
use crate::features::Feature;
use crate::graph::Relation;
use crate::sampling::RankingSample;

/// With fewer holdout positives than this, the initial weights outperform trained ones.
const MIN_POSITIVES: usize = 24;
const BATCH_SIZE: usize = 32;
const LEARNING_RATE: f32 = 0.005;
/// A sample's two losses are divided by its positive count to these powers: 0 weights all edges equally, 1 all heads.
const RANKING_DAMPING: f32 = 0.5;
const LOG_ODDS_DAMPING: f32 = 0.8;
/// The weight of the log-odds loss relative to the ranking loss.
const LOG_ODDS_LOSS_WEIGHT: f32 = 0.1;
/// A query's importance weight in the log-odds loss is capped at this.
const MAX_QUERY_WEIGHT: f32 = 4.0;
const MIN_STEPS_PER_EPOCH: usize = 10;
const WARMUP_STEPS: f32 = 10.0;
/// The weight decay is this divided by the number of positives, up to 1 for the shared weights.
const DECAY_POSITIVE_COUNT: f32 = 2000.0;
const MAX_RESIDUAL_DECAY: f32 = 4.0;

/// The hyperparameters of a network's training.
#[derive(Clone, Copy)]
pub(crate) struct NetworkConfig {
    /// The name of the progress task.
    pub task_name: &'static str,
    pub unit_count: usize,
    pub epochs: usize,
    pub seed: u64,
}

/// Returns the gradient of the loss of `sample` with respect to `scores`. The loss is a softmax cross-entropy of each
/// positive against the negatives, plus a binary cross-entropy of each candidate's score as a logit.
fn compute_logit_gradients(sample: &RankingSample, scores: &[f32]) -> Vec<f32> {
    let (positive_count, weights, max_score) = (sample.positive_count, &sample.weights, max(scores));
    let mut logit_gradients: Vec<f32> =
        scores.iter().zip(weights).map(|(score, weight)| weight * exp(score - max_score)).collect();
    let negative_mass = sum(&logit_gradients[positive_count..]);
    let sample_weight = sum(&weights[..positive_count]).max(1.0).powf(-RANKING_DAMPING);
    let mut negative_scale = 0.0;
    for positive in 0..positive_count {
        let (positive_mass, weight) = (exp(scores[positive] - max_score), sample_weight * weights[positive]);
        logit_gradients[positive] = -weight * negative_mass / (positive_mass + negative_mass);
        negative_scale += weight / (positive_mass + negative_mass);
    }
    scale(&mut logit_gradients[positive_count..], negative_scale);
    let odds_weight = LOG_ODDS_LOSS_WEIGHT
        * sample.weight.min(MAX_QUERY_WEIGHT)
        * (1.0 + sample.covariates.log_positive_count.exp() / 8.0).powf(-LOG_ODDS_DAMPING);
    for (index, logit_gradients) in logit_gradients.iter_mut().enumerate() {
        *logit_gradients += odds_weight * weights[index] * (sigmoid(scores[index]) - f32::from(index < positive_count));
    }
    logit_gradients
}

/// Weights with their optimizer state: Adam with decoupled weight decay.
#[derive(Clone)]
struct AdamW {
    weights: Vec<f32>,
    first_moment: Vec<f32>,
    second_moment: Vec<f32>,
    step_count: i32,
}

impl AdamW {
    const BETA_1: f32 = 0.9;
    const BETA_2: f32 = 0.99;

    fn new(weights: Vec<f32>) -> Self {
        let zeros = vec![0.0; weights.len()];
        Self { weights, first_moment: zeros.clone(), second_moment: zeros, step_count: 0 }
    }

    fn apply_gradient(&mut self, gradient: &[f32], learning_rate: f32, decay: f32) {
        self.step_count += 1;
        let step = learning_rate * (1.0 - Self::BETA_2.powi(self.step_count)).sqrt()
            / (1.0 - Self::BETA_1.powi(self.step_count));
        let (first, second) = (&mut self.first_moment, &mut self.second_moment);
        vectorize(
            #[inline(always)]
            || {
                for (((weight, first), second), gradient) in
                    self.weights.iter_mut().zip(first).zip(second).zip(gradient)
                {
                    // The epsilons keep the moments of weights with zero gradient out of the slow subnormal range.
                    *first = Self::BETA_1 * *first + 0.1 * gradient + 1e-20;
                    *second = Self::BETA_2 * *second + 0.01 * gradient * gradient + 1e-12;
                    *weight -= step * *first / second.sqrt() + learning_rate * decay * *weight;
                }
            },
        );
    }
}

impl Network {
    /// Trains weights for `relations` on `samples`, whose columns are `features`. Replaces the samples' features with
    /// their scores.
    pub fn fit(
        samples: &mut [RankingSample],
        features: &[Feature],
        relations: &[Relation],
        config: NetworkConfig,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let scaler = StandardScaler::from_samples(samples, features, config.unit_count);
        let relation_count = relations.iter().map(|relation| relation.index() + 1).max().unwrap_or(0);
        let mut shared = AdamW::new(scaler.initialize_weights(features, config.seed));
        let mut residual = vec![None; relation_count];
        for relation in relations {
            residual[relation.index()] = Some(AdamW::new(vec![0.0; shared.weights.len()]));
        }
        if samples.iter().map(|sample| sample.positive_count).sum::<usize>() >= MIN_POSITIVES {
            train_weights(samples, &scaler, &mut shared, &mut residual, config, context)?;
        }
        let weights: Vec<_> =
            residual.iter().map(|residual| residual.as_ref().map(|residual| add_residual(&shared, residual))).collect();
        samples.par_iter_mut().for_each_init(<(MlpBuffers, Vec<f32>)>::default, |(buffers, inputs), sample| {
            if let Some(weights) = &weights[sample.weights_relation.index()] {
                std::mem::take(&mut sample.features).dequantize_into(&scaler.columns, inputs);
                buffers.forward(scaler.shape, weights, inputs);
                sample.scores = buffers.scores.clone();
            }
        });
        let to_raw_weights = |weights: Option<Vec<f32>>| weights.map(|weights| scaler.fold_into_weights(&weights));
        let weights = weights.into_iter().map(to_raw_weights).map(Option::unwrap_or_default).collect();
        Ok(Self { shape: scaler.raw_shape, weights, mean_inputs: scaler.compute_mean_inputs() })
    }
}

fn add_residual(shared: &AdamW, residual: &AdamW) -> Vec<f32> {
    shared.weights.iter().zip(&residual.weights).map(|(shared, residual)| shared + residual).collect()
}

fn train_weights(
    samples: &[RankingSample],
    scaler: &StandardScaler,
    shared: &mut AdamW,
    residual: &mut [Option<AdamW>],
    config: NetworkConfig,
    context: &ExecutionContext,
) -> Result<()> {
    let mut positive_counts = vec![0.0; residual.len()];
    samples.iter().for_each(|sample| positive_counts[sample.weights_relation.index()] += sample.positive_count as f32);
    let total: f32 = positive_counts.iter().sum();
    let steps = config.epochs * samples.len().div_ceil(BATCH_SIZE).max(MIN_STEPS_PER_EPOCH);
    // Weight decay grows as the number of positives shrinks.
    let decay = (DECAY_POSITIVE_COUNT / total).min(1.0);
    let task = context.start_task(config.task_name, Some(steps as u64));
    let (mut order, rng) = (Vec::<&RankingSample>::new(), &mut create_rng(hash_pair(config.seed, 1), 0));
    for step in 0..steps {
        if order.is_empty() {
            order.extend(samples);
            order.shuffle(rng);
        }
        let mut batch = order.split_off(order.len().saturating_sub(BATCH_SIZE));
        batch.sort_by_key(|sample| sample.weights_relation);
        let compute_gradient = |(buffers, inputs): &mut (MlpBuffers, Vec<f32>), sample: &&RankingSample| {
            let weights =
                residual[sample.weights_relation.index()].as_ref().map(|residual| add_residual(shared, residual))?;
            sample.features.dequantize_into(&scaler.columns, inputs);
            buffers.forward(scaler.shape, &weights, inputs);
            let logit_gradients = compute_logit_gradients(sample, &buffers.scores);
            Some((sample.weights_relation.index(), buffers.backward(scaler.shape, &weights, inputs, &logit_gradients)))
        };
        let gradients: Vec<_> =
            batch.par_iter().with_min_len(4).map_init(Default::default, compute_gradient).flatten().collect();
        let learning_rate = LEARNING_RATE
            * (1.0 - step as f32 / steps as f32)
            * (step as f32 / WARMUP_STEPS + WARMUP_STEPS.recip()).min(1.0);
        let mut shared_gradient = vec![0.0; scaler.shape.count_weights()];
        for gradients in gradients.chunk_by(|a, b| a.0 == b.0) {
            let (relation, mut relation_gradient) = (gradients[0].0, vec![0.0; scaler.shape.count_weights()]);
            gradients.iter().for_each(|gradient| axpy(&mut relation_gradient, 1.0, &gradient.1));
            axpy(&mut shared_gradient, 1.0, &relation_gradient);
            if let Some(residual) = &mut residual[relation] {
                residual.apply_gradient(
                    &relation_gradient,
                    learning_rate / 2.0,
                    (DECAY_POSITIVE_COUNT / positive_counts[relation]).min(MAX_RESIDUAL_DECAY),
                );
            }
        }
        shared.apply_gradient(&shared_gradient, learning_rate, decay);
        task.advance(1)?;
    }
    Ok(())
}
