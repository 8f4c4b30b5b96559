//! ROC, precision-recall and calibration curves of an extractor.

use surmise_kernels::curves::{self, CalibrationBins, CurvePoint};
use surmise_kernels::sigmoid;

use super::HeldOutScores;

/// An index into `METHODS`. Earlier methods count votes and produce no logits.
const FIRST_PROBABILISTIC_METHOD: usize = 2;

impl HeldOutScores {
    /// Returns the ROC curve of `method`, an index into [`METHODS`](super::METHODS).
    pub fn compute_roc_curve(&self, method: usize) -> Vec<CurvePoint> {
        curves::compute_roc_curve(&self.scores[method], &self.labels)
    }

    /// Returns the precision-recall curve of `method`.
    pub fn compute_precision_recall_curve(&self, method: usize) -> Vec<CurvePoint> {
        curves::compute_precision_recall_curve(&self.scores[method], &self.labels)
    }

    /// Returns the calibration of `method`, or `None` if it produces no probabilities.
    pub fn compute_calibration_bins(&self, method: usize) -> Option<CalibrationBins> {
        let mut bins = (method >= FIRST_PROBABILISTIC_METHOD).then(CalibrationBins::default)?;
        self.scores[method]
            .iter()
            .zip(&self.labels)
            .for_each(|(&logit, &label)| bins.add_prediction(sigmoid(logit), label));
        Some(bins)
    }
}
