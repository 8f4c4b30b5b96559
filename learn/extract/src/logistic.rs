//! Logistic regression on sparse rows and soft targets, by dual coordinate ascent (Shalev-Shwartz and Zhang 2013),
//! which has no learning rate to tune.

use rand::seq::SliceRandom;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{create_rng, sigmoid};

use crate::features::SparseFeature;
const CANCELLATION_CHECK_INTERVAL: usize = 4096;
const MAX_NEWTON_ITERATIONS: usize = 12;
const NEWTON_TOLERANCE: f32 = 1e-4;

/// One training row.
pub struct RegressionExample<'a> {
    /// The values that are not zero.
    pub features: &'a [SparseFeature],
    /// The target probability.
    pub target: f32,
    /// A fixed term added to the logit.
    pub offset: f32,
}

/// Returns the dot product of `weights` and `features`.
pub fn sparse_dot(weights: &[f32], features: &[SparseFeature]) -> f32 {
    features.iter().map(|(index, value)| weights[*index as usize] * value).sum()
}

/// The hyperparameters of one fit.
pub struct LogisticRegression {
    /// The number of weights.
    pub feature_count: usize,
    /// The variance of the Gaussian prior on each weight.
    pub prior_variance: f32,
    /// The number of passes over the examples.
    pub epochs: usize,
    /// Seeds their order.
    pub seed: u64,
}

impl LogisticRegression {
    /// Returns the weights that maximize the posterior of `examples`.
    pub fn fit(&self, examples: &[RegressionExample], context: &ExecutionContext) -> Result<Vec<f32>> {
        let mut weights = vec![0.0; self.feature_count];
        let mut duals = vec![0.0; examples.len()];
        let mut order: Vec<usize> = (0..examples.len()).collect();
        let mut rng = create_rng(self.seed, 0);
        for _ in 0..self.epochs {
            order.shuffle(&mut rng);
            for batch in order.chunks(CANCELLATION_CHECK_INTERVAL) {
                context.check_cancelled()?;
                for index in batch {
                    let RegressionExample { features, target, offset } = examples[*index];
                    let curvature = self.prior_variance * features.iter().map(|(_, value)| value * value).sum::<f32>();
                    let step =
                        solve_dual_step(offset + sparse_dot(&weights, features), curvature, target - duals[*index]);
                    duals[*index] += step;
                    for (feature_index, value) in features {
                        weights[*feature_index as usize] += self.prior_variance * step * value;
                    }
                }
            }
        }
        Ok(weights)
    }
}

/// Solves `step = residual - sigmoid(logit + curvature * step)` by Newton's method, safeguarded by bisection.
fn solve_dual_step(logit: f32, curvature: f32, residual: f32) -> f32 {
    let (mut low, mut high) = (residual - 1.0, residual);
    let mut step = 0.0_f32.clamp(low, high);
    for _ in 0..MAX_NEWTON_ITERATIONS {
        let probability = sigmoid(logit + curvature * step);
        let excess = step + probability - residual;
        if excess.abs() < NEWTON_TOLERANCE {
            break;
        }
        *(if excess > 0.0 { &mut high } else { &mut low }) = step;
        let next = step - excess / (1.0 + curvature * probability * (1.0 - probability));
        step = if low < next && next < high { next } else { (low + high) / 2.0 };
    }
    step
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gradient_is_zero_at_solution() {
        let rows = [vec![(0, 1.0), (1, 2.0)], vec![(0, 1.0)], vec![(1, -1.0), (2, 3.0)], vec![(0, 1.0), (2, 1.0)]];
        let examples: Vec<RegressionExample> = rows
            .iter()
            .zip([1.0, 0.0, 0.3, 1.0])
            .map(|(features, target)| RegressionExample { features, target, offset: -0.5 })
            .collect();
        let weights = LogisticRegression { feature_count: 3, prior_variance: 2.0, epochs: 50, seed: 0 }
            .fit(&examples, &ExecutionContext::default())
            .unwrap();
        let mut gradient: Vec<f32> = weights.iter().map(|weight| weight / 2.0).collect();
        for RegressionExample { features, target, offset } in examples {
            let error = sigmoid(offset + sparse_dot(&weights, features)) - target;
            features.iter().for_each(|(feature_index, value)| gradient[*feature_index as usize] += error * value);
        }
        assert!(gradient.iter().all(|component| component.abs() < 2e-3), "{gradient:?}");
    }
}
