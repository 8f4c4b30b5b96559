//! ROC, precision-recall and calibration curves, as points to plot.

use crate::metrics::{ClassCounts, count_tied_groups};

/// A curve is downsampled to about this many points.
const MAX_POINTS: usize = 200;
const BIN_COUNT: usize = 10;

/// A point of a curve.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CurvePoint {
    /// The horizontal coordinate.
    pub x: f64,
    /// The vertical coordinate.
    pub y: f64,
}

/// Returns the class counts at or above each distinct score, in descending score order, downsampled to `MAX_POINTS`.
fn compute_cumulative_counts(scores: &[f32], labels: &[bool]) -> Vec<ClassCounts> {
    let accumulate = |total: &mut ClassCounts, group: ClassCounts| {
        total.positives += group.positives;
        total.negatives += group.negatives;
        Some(*total)
    };
    let cumulative: Vec<_> =
        count_tied_groups(scores, labels).into_iter().scan(ClassCounts::default(), accumulate).collect();
    let stride = cumulative.len().div_ceil(MAX_POINTS).max(1);
    let mut sampled: Vec<_> = cumulative.iter().step_by(stride).chain(cumulative.last()).copied().collect();
    sampled.dedup();
    sampled
}

/// Returns the true positive rate against the false positive rate, at each threshold.
/// Empty unless both classes occur.
pub fn compute_roc_curve(scores: &[f32], labels: &[bool]) -> Vec<CurvePoint> {
    let cumulative = compute_cumulative_counts(scores, labels);
    let Some(total) = cumulative.last().filter(|total| total.positives * total.negatives > 0.0) else {
        return Vec::new();
    };
    let to_point = |counts: &ClassCounts| CurvePoint {
        x: counts.negatives / total.negatives,
        y: counts.positives / total.positives,
    };
    [ClassCounts::default()].iter().chain(&cumulative).map(to_point).collect()
}

/// Returns the precision against the recall, at each threshold. Empty if there are no positives.
pub fn compute_precision_recall_curve(scores: &[f32], labels: &[bool]) -> Vec<CurvePoint> {
    let cumulative = compute_cumulative_counts(scores, labels);
    let Some(total) = cumulative.last().filter(|total| total.positives > 0.0) else { return Vec::new() };
    let to_point = |&ClassCounts { positives, negatives }: &ClassCounts| CurvePoint {
        x: positives / total.positives,
        y: positives / (positives + negatives),
    };
    cumulative.iter().map(to_point).collect()
}

/// The totals of the predictions in one range of probabilities.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CalibrationBin {
    /// The number of predictions.
    pub count: f64,
    /// The sum of their probabilities.
    pub probability_sum: f64,
    /// The number of them that are true.
    pub positive_count: f64,
}

impl CalibrationBin {
    /// Returns the mean predicted probability, or 0 if the bin is empty.
    pub fn mean_probability(self) -> f64 {
        self.probability_sum / self.count.max(1.0)
    }

    /// Returns the observed fraction of positives, or 0 if the bin is empty.
    pub fn positive_fraction(self) -> f64 {
        self.positive_count / self.count.max(1.0)
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.probability_sum += other.probability_sum;
        self.positive_count += other.positive_count;
    }
}

/// Predictions, counted in bins of equal width by their probability.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CalibrationBins([CalibrationBin; BIN_COUNT]);

impl CalibrationBins {
    /// Counts one prediction.
    pub fn add_prediction(&mut self, probability: f32, is_positive: bool) {
        let probability = f64::from(probability);
        let bin = &mut self.0[((probability * BIN_COUNT as f64) as usize).min(BIN_COUNT - 1)];
        bin.merge(CalibrationBin { count: 1.0, probability_sum: probability, positive_count: is_positive.into() });
    }

    /// Iterates over the non-empty bins, by ascending probability.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = CalibrationBin> {
        self.0.iter().copied().filter(|bin| bin.count > 0.0)
    }

    /// Returns the expected calibration error.
    pub fn compute_error(&self) -> f64 {
        let error: f64 = self.0.iter().map(|bin| (bin.probability_sum - bin.positive_count).abs()).sum();
        error / self.iter().map(|bin| bin.count).sum::<f64>().max(1.0)
    }

    /// Returns the highest bin, merged with lower ones until it has `min_count` predictions.
    pub fn merge_top_bins(&self, min_count: f64) -> CalibrationBin {
        let mut top = CalibrationBin::default();
        for bin in self.iter().rev() {
            if top.count < min_count {
                top.merge(bin);
            }
        }
        top
    }
}

impl std::iter::Sum for CalibrationBins {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total.0.iter_mut().zip(part.0).for_each(|(total, bin)| total.merge(bin)));
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCORES: [f32; 4] = [0.75, 0.5, 0.5, 0.25];
    const LABELS: [bool; 4] = [true, false, true, false];

    #[test]
    fn curves_match_expected_points() {
        let to_pairs = |curve: Vec<CurvePoint>| Vec::from_iter(curve.iter().map(|point| [point.x, point.y]));
        assert_eq!(to_pairs(compute_roc_curve(&SCORES, &LABELS)), [[0.0, 0.0], [0.0, 0.5], [0.5, 1.0], [1.0, 1.0]]);
        assert_eq!(
            to_pairs(compute_precision_recall_curve(&SCORES, &LABELS)),
            [[0.5, 1.0], [1.0, 2.0 / 3.0], [1.0, 0.5]]
        );
        assert!(compute_roc_curve(&[1.0], &[true]).is_empty());
    }

    #[test]
    fn calibration_bins_match_expected_totals() {
        let mut bins = CalibrationBins::default();
        SCORES.into_iter().zip(LABELS).for_each(|(score, label)| bins.add_prediction(score, label));
        let summarize = |bin: CalibrationBin| [bin.mean_probability(), bin.positive_fraction(), bin.count];
        assert_eq!(Vec::from_iter(bins.iter().map(summarize)), [[0.25, 0.0, 1.0], [0.5, 0.5, 2.0], [0.75, 1.0, 1.0]]);
        assert_eq!(bins.compute_error(), 0.125);
        assert_eq!(bins.merge_top_bins(2.0), CalibrationBin { count: 3.0, probability_sum: 1.75, positive_count: 2.0 });
    }
}
