//! The generative model: given a candidate's latent class, each source votes independently of the others. Its
//! marginal likelihood (Nicholson et al. 2022, "Generative model") is maximised by expectation-maximisation.

use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::sigmoid;

use super::overlap::{OverlapMatrix, VoteSource};
use super::{LabelModel, MAX_WEIGHT, MIN_WEIGHT, to_sign};

const MAX_ITERATIONS: usize = 150;
const CONVERGENCE_TOLERANCE: f32 = 1e-3;

/// The pseudo-count of candidates per class on which a rule votes at its overall rate.
const SMOOTHING: f64 = 4.0;

/// Keeps the ratio of two rates defined where both are zero.
const MIN_RATE: f64 = 1e-6;

/// The goodness of fit falls linearly from 1 to 0 between these fractions of unexplained correlation between rules.
const GOOD_FIT_UNEXPLAINED: f64 = 0.15;
const POOR_FIT_UNEXPLAINED: f64 = 0.45;

/// Any model fits a few rules, so the fit is penalised by one undetected correlation of this size.
const HIDDEN_CORRELATION: f64 = 0.1;

pub(super) struct GenerativeModel {
    pub weights: Vec<f32>,
    pub prior: f32,
    /// Each rule's vote rate on negatives and on positives.
    rates: Vec<[f64; 2]>,
}

impl GenerativeModel {
    pub fn fit(
        rows: &[&[u32]],
        sources: &[VoteSource],
        polarities: &[bool],
        initial_model: &LabelModel,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let mut patterns: FxHashMap<&[u32], f64> = FxHashMap::default();
        rows.iter().for_each(|row| *patterns.entry(row).or_default() += 1.0);
        let (mut model, mut rates) = (initial_model.clone(), vec![[0.0; 2]; polarities.len()]);
        for _ in 0..MAX_ITERATIONS {
            context.check_cancelled()?;
            let (mut classes, mut counts) = ([0.0; 2], vec![[0.0; 2]; polarities.len()]);
            for (row, count) in &patterns {
                let positive = count * f64::from(sigmoid(model.compute_logit(row)));
                let add = |sums: &mut [f64; 2]| *sums = [sums[0] + count - positive, sums[1] + positive];
                add(&mut classes);
                row.iter().for_each(|rule| add(&mut counts[*rule as usize]));
            }
            let previous = model.clone();
            let prior = (classes[1] + 1.0) / (rows.len() as f64 + 2.0);
            (model.prior, model.intercept) = (prior as f32, (prior / (1.0 - prior)).ln() as f32);
            for source in sources {
                for rule in source.iter_rules() {
                    let overall = (counts[rule][0] + counts[rule][1]) / rows.len() as f64;
                    let rate =
                        [0, 1].map(|class| (counts[rule][class] + SMOOTHING * overall) / (classes[class] + SMOOTHING));
                    // A rule is assumed to be no worse than chance.
                    rates[rule] = if (rate[1] > rate[0]) == polarities[rule] { rate } else { [overall; 2] };
                }
                let abstain_log_ratio = compute_log_ratio(
                    [0, 1].map(|class| 1.0 - source.iter_rules().map(|rule| rates[rule][class]).sum::<f64>()),
                );
                model.intercept += source.redundancy_weight * abstain_log_ratio;
                for rule in source.iter_rules() {
                    let strength = (compute_log_ratio(rates[rule]) - abstain_log_ratio) * to_sign(polarities[rule]);
                    model.weights[rule] =
                        source.redundancy_weight * strength.max(MIN_WEIGHT) * to_sign(polarities[rule]);
                }
            }
            let weight_changes = model.weights.iter().zip(&previous.weights).map(|(new, old)| (new - old).abs());
            if weight_changes.fold((model.intercept - previous.intercept).abs(), f32::max) < CONVERGENCE_TOLERANCE {
                break;
            }
        }
        let weights = model.weights.iter().map(|weight| weight.clamp(-2.0 * MAX_WEIGHT, 2.0 * MAX_WEIGHT)).collect();
        Ok(Self { weights, prior: model.prior, rates })
    }

    /// Returns how well one latent class explains the correlations between `sources`, from 0 to 1.
    pub fn compute_goodness_of_fit(&self, overlap: &OverlapMatrix, sources: &[VoteSource]) -> f32 {
        let prior = f64::from(self.prior);
        let loading = |rule: usize| {
            (self.rates[rule][1] - self.rates[rule][0]) * (prior * (1.0 - prior)).sqrt()
                / overlap.compute_deviation(rule)
        };
        let varies = |rule: &usize| overlap.compute_deviation(*rule) > 0.0;
        let (mut observed, mut unexplained, mut noise) = (0.0, 0.0, 0.0);
        for (index, first) in sources.iter().enumerate() {
            for second in sources[..index].iter().filter(|second| overlap.compute_similarity(first, second) == 0.0) {
                for (a, b) in first
                    .iter_rules()
                    .filter(varies)
                    .flat_map(|a| second.iter_rules().filter(varies).map(move |b| (a, b)))
                {
                    observed += overlap.compute_correlation(a, b).powi(2);
                    unexplained += (overlap.compute_correlation(a, b) - loading(a) * loading(b)).powi(2);
                    noise += 1.0 / overlap.row_count as f64;
                }
            }
        }
        // Accuracies are unidentifiable with fewer than three sources, or with correlations at the noise level.
        if sources.iter().filter(|source| source.iter_rules().any(|rule| varies(&rule))).count() < 3
            || observed < 3.0 * noise
        {
            return 0.0;
        }
        let unexplained_fraction = ((unexplained - noise).max(0.0) + HIDDEN_CORRELATION.powi(2)) / (observed - noise);
        ((POOR_FIT_UNEXPLAINED - unexplained_fraction) / (POOR_FIT_UNEXPLAINED - GOOD_FIT_UNEXPLAINED)).clamp(0.0, 1.0)
            as f32
    }
}

fn compute_log_ratio([negative, positive]: [f64; 2]) -> f32 {
    (positive.max(MIN_RATE) / negative.max(MIN_RATE)).ln() as f32
}
