//! Turns the votes of rules into a probability, without labels.
//!
//! The model is linear: each rule that votes adds its weight to the log odds, and a weight always has the sign of its
//! rule's vote. Two estimates of the weights are blended. One is majority vote. The other is the generative model of
//! Ratner et al. that Nicholson et al. (2022) use, which assumes independent errors. Real rules often violate that,
//! and the generative model then learns a confounder, such as sentence length. So it is weighted by how well it
//! explains the observed correlations between the rules.

mod generative;
mod overlap;

use surmise_common::{ExecutionContext, Result};
use surmise_kernels::sigmoid;

use crate::examples::LabelingFunctionInfo;
use crate::sparse::LabelMatrix;
use generative::GenerativeModel;
use overlap::{OverlapMatrix, VoteSource};

/// Weights are fitted on about this many rows, evenly spaced. Overlaps are counted on all.
const MAX_FITTED_ROWS: usize = 100_000;

/// Majority-vote weights are scaled so that the logits have this standard deviation...
const MAJORITY_LOGIT_DEVIATION: f32 = 2.0;
/// ...unless the weight of one vote would then exceed this.
const MAX_WEIGHT: f32 = 6.0;
/// From this row count on, the empirical deviation, prior and overlaps are used without shrinkage.
const FULL_CONFIDENCE_ROWS: f32 = 400.0;
/// With fewer rows, a rule is assumed to vote on this fraction of the candidates.
const TYPICAL_COVERAGE: f32 = 0.08;
/// Ensures that every vote moves the probability in the direction of its polarity.
const MIN_WEIGHT: f32 = 0.05;

/// How votes are combined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum VoteAggregation {
    /// Learned accuracies blended with majority vote, according to goodness of fit. Duplicate rules count once.
    #[default]
    Robust,
    /// The paper's model: every rule is independent of every other.
    Independent,
    /// Majority vote.
    Majority,
}

/// A fitted label model.
#[derive(Clone, Debug)]
pub struct LabelModel {
    /// What each rule adds to the log odds when it votes.
    pub weights: Vec<f32>,
    /// The log odds of a candidate without votes.
    pub intercept: f32,
    /// The estimated fraction of candidates that state the relation.
    pub prior: f32,
    /// The generative model's weight in the blend with majority vote, from 0 to 1.
    pub generative_weight: f32,
}

impl LabelModel {
    /// Fits the model to the `votes` of `labeling_functions`.
    pub fn fit(
        votes: &LabelMatrix,
        labeling_functions: &[LabelingFunctionInfo],
        aggregation: VoteAggregation,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let polarities =
            &labeling_functions.iter().map(|labeling_function| labeling_function.polarity).collect::<Vec<_>>();
        let _memory = context.reserve_memory(OverlapMatrix::estimate_memory_bytes(polarities.len()))?;
        let overlap = OverlapMatrix::from_votes(votes, labeling_functions, context)?;
        let rows: Vec<&[u32]> = votes.iter().step_by(votes.len().div_ceil(MAX_FITTED_ROWS).max(1)).collect();
        let sources = match aggregation {
            VoteAggregation::Robust => overlap.group_sources(),
            _ => (0..polarities.len()).map(VoteSource::from_rule).collect(),
        };
        let mut model = Self::fit_majority_vote(&rows, polarities, &sources);
        if aggregation != VoteAggregation::Majority && !rows.is_empty() {
            let learned = GenerativeModel::fit(&rows, &sources, polarities, &model, context)?;
            let generative_weight = if aggregation == VoteAggregation::Robust {
                learned.compute_goodness_of_fit(&overlap, &sources)
            } else {
                1.0
            };
            for (weight, learned) in model.weights.iter_mut().zip(&learned.weights) {
                *weight += generative_weight * (learned - *weight);
            }
            model.prior += generative_weight * (learned.prior - model.prior);
            model.generative_weight = generative_weight;
            if generative_weight > 0.0 {
                model.calibrate_intercept(&rows);
            }
        }
        if aggregation == VoteAggregation::Robust {
            overlap.split_duplicate_weights(&mut model.weights);
        }
        Ok(model)
    }

    /// Returns the logit that a candidate with `votes` states the relation.
    pub fn compute_logit(&self, votes: &[u32]) -> f32 {
        self.intercept + sum_weights(&self.weights, votes)
    }

    /// Fits equal weights, with the prior set to the positive rate under majority vote.
    fn fit_majority_vote(rows: &[&[u32]], polarities: &[bool], sources: &[VoteSource]) -> Self {
        let mut weights = vec![0.0; polarities.len()];
        for source in sources {
            source.iter_rules().for_each(|rule| {
                weights[rule] = source.redundancy_weight * source.vote_scale * to_sign(polarities[rule])
            });
        }
        let sums: Vec<f32> = rows.iter().map(|row| sum_weights(&weights, row)).collect();
        // With few rows, the deviation and the prior are shrunk towards defaults derived from the rules alone.
        let confidence = (rows.len() as f32 / FULL_CONFIDENCE_ROWS).min(1.0);
        let deviation = (confidence * compute_variance(&sums)
            + (1.0 - confidence) * TYPICAL_COVERAGE * sources.len() as f32)
            .sqrt();
        let (scale, margin) = ((MAJORITY_LOGIT_DEVIATION / deviation).min(MAX_WEIGHT), (deviation / 4.0).max(0.4));
        weights.iter_mut().for_each(|weight| *weight *= scale);
        let positives = compute_mean(sums.iter().map(|sum| f32::from(*sum > margin)));
        // Without negative rules, a high-coverage rule would classify every candidate as positive.
        let max_prior = if polarities.contains(&false) { 0.95 } else { 0.5 };
        let prior = if polarities.is_empty() { 0.5 } else { positives.clamp(0.01, max_prior) };
        let mut model = Self { weights, intercept: 0.0, prior, generative_weight: 0.0 };
        model.calibrate_intercept(rows);
        model.intercept = confidence * model.intercept - (1.0 - confidence) * scale * margin;
        if !rows.is_empty() {
            model.prior = compute_mean(rows.iter().map(|row| sigmoid(model.compute_logit(row)))).clamp(0.01, 0.99);
        }
        model
    }

    /// Sets the intercept so that the mean probability is the prior.
    fn calibrate_intercept(&mut self, rows: &[&[u32]]) {
        let sums: Vec<f32> = rows.iter().map(|row| sum_weights(&self.weights, row)).collect();
        let (mut low, mut high) = (-40.0, 40.0);
        for _ in 0..22 {
            let middle = (low + high) / 2.0;
            let is_above = compute_mean(sums.iter().map(|sum| sigmoid(sum + middle))) >= self.prior;
            *(if is_above { &mut high } else { &mut low }) = middle;
        }
        self.intercept = low;
    }
}

pub(crate) fn to_sign(vote: bool) -> f32 {
    if vote { 1.0 } else { -1.0 }
}

pub(crate) fn sum_weights(weights: &[f32], votes: &[u32]) -> f32 {
    votes.iter().map(|rule| weights[*rule as usize]).sum()
}

/// Returns 0 if `values` is empty.
pub(crate) fn compute_mean(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len().max(1) as f64;
    (values.map(f64::from).sum::<f64>() / count) as f32
}

pub(crate) fn compute_variance(values: &[f32]) -> f32 {
    let mean = compute_mean(values.iter().copied());
    compute_mean(values.iter().map(|value| (value - mean).powi(2)))
}

#[cfg(test)]
mod tests;
