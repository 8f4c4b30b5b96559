//! Platt scaling: an affine map that turns held-out logits into calibrated ones.

use surmise_kernels::{sigmoid, softplus};

const NEWTON_ITERATIONS: usize = 30;
/// The strength of the penalty that pulls the map towards the identity, so that few labels change it little.
const IDENTITY_PENALTY: f64 = 2.0;
/// A calibration never reverses the ranking.
const MIN_SLOPE: f64 = 0.1;

/// A logit and the probability that it should give.
#[derive(Clone, Copy)]
pub(crate) struct CalibrationPoint {
    pub logit: f32,
    pub target: f32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Calibration {
    pub slope: f32,
    pub intercept: f32,
}

impl Calibration {
    /// Minimizes the cross-entropy of `points` by Newton's method, with steps of at most 1.
    pub fn fit(points: &[CalibrationPoint]) -> Self {
        let (mut slope, mut intercept) = (1.0, 0.0);
        for _ in 0..NEWTON_ITERATIONS {
            let mut gradient = [IDENTITY_PENALTY * (slope - 1.0), IDENTITY_PENALTY * intercept];
            let (mut diagonal, mut off_diagonal) = ([IDENTITY_PENALTY; 2], 0.0);
            for point in points {
                let logit = f64::from(point.logit);
                let probability = f64::from(sigmoid((slope * logit + intercept) as f32));
                let (error, curvature) = (probability - f64::from(point.target), probability * (1.0 - probability));
                gradient = [gradient[0] + error * logit, gradient[1] + error];
                diagonal = [diagonal[0] + curvature * logit * logit, diagonal[1] + curvature];
                off_diagonal += curvature * logit;
            }
            let determinant = diagonal[0] * diagonal[1] - off_diagonal * off_diagonal;
            let step = [0, 1]
                .map(|axis| (diagonal[1 - axis] * gradient[axis] - off_diagonal * gradient[1 - axis]) / determinant);
            let damping = step[0].abs().max(step[1].abs()).max(1.0);
            (slope, intercept) = ((slope - step[0] / damping).max(MIN_SLOPE), intercept - step[1] / damping);
        }
        Self { slope: slope as f32, intercept: intercept as f32 }
    }

    pub fn transform_logit(self, logit: f32) -> f32 {
        self.slope * logit + self.intercept
    }

    /// Returns the cross-entropy of `points` after calibration.
    pub fn compute_loss(self, points: &[CalibrationPoint]) -> f32 {
        let logits = points.iter().map(|point| (self.transform_logit(point.logit), point.target));
        logits.map(|(logit, target)| softplus(logit) - target * logit).sum()
    }
}

/// The inverse of the sigmoid, bounded so that 0 and 1 give finite values.
pub(crate) fn to_logit(probability: f32) -> f32 {
    let probability = probability.clamp(1e-7, 1.0 - 1e-7);
    (probability / (1.0 - probability)).ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn planted_map_is_recovered() {
        let logits = (0..4000).map(|index| index as f32 / 400.0 - 5.0);
        let points = Vec::from_iter(logits.map(|logit| CalibrationPoint { logit, target: sigmoid(0.4 * logit - 2.0) }));
        let Calibration { slope, intercept } = Calibration::fit(&points);
        assert!((slope - 0.4).abs() < 0.02 && (intercept + 2.0).abs() < 0.05, "{slope} {intercept}");
    }
}
