//! Corrects a scorer by logistic regression on its residuals. The prior has zero mean, so few targets change little.

use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{axpy, hash_to_unit_interval, sigmoid};

use super::LinearScorer;
use crate::calibration::{Calibration, CalibrationPoint};
use crate::examples::{CandidateExample, LabelingFunctionInfo};
use crate::features::{BUCKET_COUNT, SparseFeature};
use crate::logistic::{LogisticRegression, RegressionExample, sparse_dot};
use crate::sparse::SparseRows;
use crate::teacher::TeacherScores;

/// The prior standard deviations of the parts of a correction.
#[derive(Clone, Copy)]
pub(super) struct Priors {
    bias: f32,
    /// For the factor on the text term and on the graph term.
    slope: f32,
    rule: f32,
    ngram: f32,
}

impl Priors {
    pub const fn with_ngram_deviation(ngram: f32) -> Self {
        Self { bias: 1.0, slope: 0.25, rule: 0.3, ngram }
    }
}

/// Cross-validation selects one of these for labels.
const LABEL_PRIORS: [Priors; 3] =
    [Priors::with_ngram_deviation(0.1), Priors::with_ngram_deviation(0.3), Priors::with_ngram_deviation(0.8)];
const FEW_LABELS_PRIORS: Priors = Priors::with_ngram_deviation(0.25);
const TEACHER_PRIORS: Priors = Priors::with_ngram_deviation(0.5);
/// A curator decides on a biased sample, so decisions must not shift the scores of unrelated sentences.
const FEEDBACK_PRIORS: Priors = Priors { bias: 0.0, slope: 0.0, rule: 0.1, ngram: 0.4 };
/// The teacher's weight in the logit of a sentence that it has read.
const TEACHER_WEIGHT: f32 = 0.4;

const FOLD_COUNT: usize = 4;
/// Cross-validation needs this many labels of each class.
const MIN_CLASS_LABELS: usize = 8;

/// A fit runs about this many coordinate steps, within the bounds on its epochs.
const TARGET_STEPS: usize = 200_000;
const MIN_EPOCHS: usize = 8;
const MAX_EPOCHS: usize = 40;

// The columns of the regression, after those of the n-grams.
const BIAS_COLUMN: usize = BUCKET_COUNT;
const TEXT_SLOPE_COLUMN: usize = BUCKET_COUNT + 1;
const GRAPH_SLOPE_COLUMN: usize = BUCKET_COUNT + 2;
const FIRST_RULE_COLUMN: usize = BUCKET_COUNT + 3;
/// A correction never reverses the text term.
const MIN_TEXT_FACTOR: f32 = 0.05;

/// An example with its target probability and its logits before the correction.
#[derive(Clone, Copy)]
pub(super) struct TargetRow<'a> {
    pub example: &'a CandidateExample,
    pub target: f32,
    /// Rows with the same value are in the same fold.
    pub fold_key: u64,
    text_logit: f32,
    graph_logit: f32,
}

/// Fits corrections for one set of rules.
pub(crate) struct CorrectionFitter<'a> {
    pub labeling_functions: &'a [LabelingFunctionInfo],
    pub seed: u64,
    pub context: &'a ExecutionContext,
}

impl CorrectionFitter<'_> {
    /// Fits `scorer` to the labelled `examples`. With enough of them, it is then calibrated on held-out folds.
    pub fn fit_labels(&self, scorer: &mut LinearScorer, examples: &[&CandidateExample]) -> Result<()> {
        let rows = self.collect_rows(scorer, examples.iter().copied(), |example| example.label.map(f32::from))?;
        let positive_count = rows.iter().filter(|row| row.target == 1.0).count();
        if positive_count.min(rows.len() - positive_count) < MIN_CLASS_LABELS {
            let priors = if self.labeling_functions.is_empty() { LABEL_PRIORS[2] } else { FEW_LABELS_PRIORS };
            return self.apply_correction(scorer, &rows, priors);
        }
        let mut trials = Vec::new();
        for priors in LABEL_PRIORS {
            let points = self.cross_validate(&rows, priors)?;
            let calibration = Calibration::fit(&points);
            trials.push((calibration.compute_loss(&points), priors, calibration));
        }
        trials.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (_, priors, calibration) = trials[0];
        self.apply_correction(scorer, &rows, priors)?;
        scorer.scale_text_logit(calibration.slope);
        scorer.graph.scale_weights(calibration.slope);
        scorer.text.bias += calibration.intercept;
        Ok(())
    }

    /// Fits `scorer` to the decisions on edges, for the `examples` that have no label.
    pub fn fit_feedback(&self, scorer: &mut LinearScorer, examples: &[CandidateExample]) -> Result<()> {
        let get_target =
            |example: &CandidateExample| example.feedback.filter(|_| example.label.is_none()).map(f32::from);
        self.apply_correction(scorer, &self.collect_rows(scorer, examples, get_target)?, FEEDBACK_PRIORS)
    }

    /// Fits `scorer` to the teacher's probabilities, and keeps the teacher's part in the logits of those `examples`.
    pub fn fit_teacher_scores(&self, scorer: &mut LinearScorer, examples: &[CandidateExample]) -> Result<()> {
        let rows = self.collect_rows(scorer, examples, |example| example.teacher_logit.map(sigmoid))?;
        self.apply_correction(scorer, &rows, TEACHER_PRIORS)?;
        let student_logits = scorer.compute_logits(rows.iter().map(|row| row.example), self.context)?;
        let entries = rows.iter().zip(student_logits).filter_map(|(row, student_logit)| {
            let teacher_logit = row.example.teacher_logit?;
            Some((row.example.key, [teacher_logit, TEACHER_WEIGHT * (teacher_logit - student_logit)]))
        });
        scorer.teacher_scores = TeacherScores::from_entries(entries.collect());
        Ok(())
    }

    /// Returns a row for each of `examples` that has a target.
    pub(super) fn collect_rows<'a>(
        &self,
        scorer: &LinearScorer,
        examples: impl IntoIterator<Item = &'a CandidateExample>,
        get_target: impl Fn(&CandidateExample) -> Option<f32>,
    ) -> Result<Vec<TargetRow<'a>>> {
        let targets = Vec::from_iter(examples.into_iter().filter_map(|example| Some((example, get_target(example)?))));
        let logits = scorer.compute_logits(targets.iter().map(|(example, _)| *example), self.context)?;
        let rows = targets.into_iter().zip(logits).map(|((example, target), text_logit)| TargetRow {
            example,
            target,
            fold_key: example.group,
            text_logit,
            graph_logit: scorer.compute_graph_logit(&example.votes),
        });
        Ok(rows.collect())
    }

    /// Returns the logit of each of `rows` under a correction that was fitted without its fold.
    pub(super) fn cross_validate(&self, rows: &[TargetRow], priors: Priors) -> Result<Vec<CalibrationPoint>> {
        let get_fold =
            |row: &TargetRow| (hash_to_unit_interval(self.seed ^ 1, row.fold_key) * FOLD_COUNT as f32) as usize;
        let mut points = Vec::from_iter(
            rows.iter().map(|row| CalibrationPoint { logit: row.text_logit + row.graph_logit, target: row.target }),
        );
        for fold in 0..FOLD_COUNT {
            let training = Vec::from_iter(rows.iter().copied().filter(|row| get_fold(row) != fold));
            let weights = self.fit_weights(&training, priors)?;
            for (row, point) in rows.iter().zip(&mut points).filter(|(row, _)| get_fold(row) == fold) {
                point.logit += sparse_dot(&weights, &Vec::from_iter(iter_features(row, priors)));
            }
        }
        Ok(points)
    }

    fn fit_weights(&self, rows: &[TargetRow], priors: Priors) -> Result<Vec<f32>> {
        let bytes = rows.iter().map(|row| size_of_val(&*row.example.features)).sum();
        let (_memory, mut features) = (self.context.reserve_memory(bytes)?, SparseRows::default());
        rows.iter().for_each(|row| features.push(iter_features(row, priors)));
        let examples = rows.iter().zip(features.iter()).map(|(row, features)| RegressionExample {
            features,
            target: row.target,
            offset: row.text_logit + row.graph_logit,
        });
        let regression = LogisticRegression {
            feature_count: FIRST_RULE_COLUMN + self.labeling_functions.len(),
            prior_variance: 1.0,
            epochs: (TARGET_STEPS / rows.len().max(1)).clamp(MIN_EPOCHS, MAX_EPOCHS),
            seed: self.seed,
        };
        regression.fit(&Vec::from_iter(examples), self.context)
    }

    pub(super) fn apply_correction(&self, scorer: &mut LinearScorer, rows: &[TargetRow], priors: Priors) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let weights = self.fit_weights(rows, priors)?;
        scorer.scale_text_logit((1.0 + priors.slope * weights[TEXT_SLOPE_COLUMN]).max(MIN_TEXT_FACTOR));
        scorer.graph.scale_weights(1.0 + priors.slope * weights[GRAPH_SLOPE_COLUMN]);
        scorer.text.bias += priors.bias * weights[BIAS_COLUMN];
        for (rule, labeling_function) in self.labeling_functions.iter().enumerate() {
            let term = if labeling_function.reads_graph { &mut scorer.graph } else { &mut scorer.text };
            term.weights[rule] += priors.rule * weights[FIRST_RULE_COLUMN + rule];
        }
        if !scorer.ngram_weights.is_empty() {
            axpy(&mut scorer.ngram_weights, priors.ngram, &weights[..BUCKET_COUNT]);
        }
        Ok(())
    }
}

/// Yields the features of `row`, each scaled by its prior deviation so that all weights have a prior variance of 1.
fn iter_features(row: &TargetRow, priors: Priors) -> impl Iterator<Item = SparseFeature> {
    let global_features = [
        (BIAS_COLUMN, priors.bias),
        (TEXT_SLOPE_COLUMN, priors.slope * row.text_logit),
        (GRAPH_SLOPE_COLUMN, priors.slope * row.graph_logit),
    ];
    let rules = row.example.votes.iter().map(move |rule| (FIRST_RULE_COLUMN + *rule as usize, priors.rule));
    let ngrams = row.example.features.iter().map(move |(bucket, value)| (*bucket, priors.ngram * value));
    global_features.into_iter().chain(rules).map(|(column, value)| (column as u32, value)).chain(ngrams)
}
