//! Logistic regression with a Gaussian prior, by Fisher scoring. For few features and many observations.
//!
//! Labels may be positive-unlabelled (Elkan and Noto 2008): a positive is labelled as such only at a known rate.

use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{sigmoid, softplus};

const MAX_ITERATIONS: usize = 60;

#[derive(Clone, Copy)]
pub(crate) struct Observation<Features> {
    pub features: Features,
    pub label: bool,
    pub weight: f32,
}

/// Returns the MAP weights under a prior with mean `prior` and `precision`, subject to `lower_bound(index)`. A positive
/// has a true label with the probability `label_rate`.
pub(crate) fn fit_weights<const N: usize>(
    observations: &[Observation<[f32; N]>],
    label_rate: f32,
    prior: &[f32],
    precision: f64,
    lower_bound: impl Fn(usize) -> f64,
    context: &ExecutionContext,
) -> Result<Vec<f32>> {
    let evaluate_objective = |weights: &[f64; N]| {
        let mut gradient: [f64; N] = std::array::from_fn(|i| precision * (weights[i] - f64::from(prior[i])));
        let mut loss =
            gradient.iter().map(|prior_gradient| prior_gradient * prior_gradient / precision / 2.0).sum::<f64>();
        let mut hessian: [[f64; N]; N] =
            std::array::from_fn(|i| std::array::from_fn(|j| precision * f64::from(i == j)));
        for Observation { features, label, weight } in observations {
            let features = features.map(f64::from);
            let logit = features.iter().zip(weights).map(|(feature, weight)| feature * weight).sum::<f64>() as f32;
            let probability = sigmoid(logit);
            let (label_probability, complement) = (label_rate * probability, sigmoid(-logit));
            let no_label_probability = (complement + (1.0 - label_rate) * probability).max(f32::MIN_POSITIVE);
            let damping = complement / no_label_probability;
            let error = f64::from(weight * if *label { -complement } else { label_probability * damping });
            let variance = f64::from(weight * label_probability * complement * damping);
            loss += f64::from(weight * if *label { softplus(-logit) } else { -no_label_probability.ln() });
            for i in 0..N {
                gradient[i] += error * features[i];
                (0..N).for_each(|j| hessian[i][j] += variance * features[i] * features[j]);
            }
        }
        (loss, gradient, hessian)
    };
    let mut weights: [f64; N] = std::array::from_fn(|i| f64::from(prior[i]));
    let (mut loss, mut gradient, mut hessian) = evaluate_objective(&weights);
    let mut step_size = 1.0;
    for _ in 0..MAX_ITERATIONS {
        context.check_cancelled()?;
        // A weight whose bound constraint is active is frozen for this step.
        for i in (0..N).filter(|&i| weights[i] <= lower_bound(i) && gradient[i] > 0.0) {
            hessian[i][i] = 1e30;
        }
        let step = solve_linear_system(hessian, gradient);
        if step_size * step.iter().zip(gradient).map(|(step, gradient)| step * gradient).sum::<f64>()
            < 0.02 + 1e-5 * loss
        {
            break;
        }
        let trial_weights = std::array::from_fn(|i| (weights[i] - step_size * step[i]).max(lower_bound(i)));
        let objective = evaluate_objective(&trial_weights);
        if objective.0 < loss {
            (weights, (loss, gradient, hessian), step_size) = (trial_weights, objective, 1.0);
        } else {
            step_size /= 3.0;
        }
    }
    Ok(weights.iter().map(|&weight| weight as f32).collect())
}

/// Solves a positive definite system by Gauss-Jordan elimination.
fn solve_linear_system<const N: usize>(mut matrix: [[f64; N]; N], mut values: [f64; N]) -> [f64; N] {
    for pivot in 0..N {
        for row in (0..N).filter(|&row| row != pivot) {
            let factor = matrix[row][pivot] / matrix[pivot][pivot];
            matrix[row] = std::array::from_fn(|column| matrix[row][column] - factor * matrix[pivot][column]);
            values[row] -= factor * values[pivot];
        }
    }
    std::array::from_fn(|i| values[i] / matrix[i][i])
}
