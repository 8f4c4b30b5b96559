//! Evaluates a training configuration and its baselines on held-out candidates.

mod curves;
mod unlabelled;

use std::ops::Range;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::metrics::{compute_aupr, compute_auroc};
use surmise_kernels::{create_rng, hash_to_unit_interval};

use crate::examples::{CandidateExample, LabelingFunctionInfo};
use crate::label_model::to_sign;
use crate::model::{ExtractionModel, TrainingSettings};

pub use unlabelled::PairSummary;
use unlabelled::UnlabelledOutcome;

const BOOTSTRAP_SAMPLES: u64 = 200;
const LOW_QUANTILE: f64 = 0.025;
const HIGH_QUANTILE: f64 = 0.975;
/// The ranges of the article hash that form the tune and test splits. Lower hashes form the train split.
const TUNE_RANGE: Range<f32> = 0.7..0.9;
const TEST_RANGE: Range<f32> = 0.9..1.0;

/// The scoring methods that are compared.
pub const METHODS: [&str; 5] = ["database", "majority vote", "label model", "classifier", "text only"];

/// The labels of held-out candidates, and their scores under each of [`METHODS`].
#[derive(Clone, Default)]
pub struct HeldOutScores {
    labels: Vec<bool>,
    scores: [Vec<f32>; METHODS.len()],
    /// Filled in place of the others when there are no labels.
    unlabelled: Vec<UnlabelledOutcome>,
}

/// A point estimate, and the bounds of its 95% bootstrap interval.
#[derive(Clone, Copy, Debug)]
pub struct ConfidenceInterval {
    /// The point estimate.
    pub estimate: f64,
    /// The lower bound.
    pub low: f64,
    /// The upper bound.
    pub high: f64,
}

/// The areas under a method's curves.
#[derive(Clone, Copy, Debug)]
pub struct Areas<T> {
    /// Under the ROC curve.
    pub auroc: T,
    /// Under the precision-recall curve.
    pub aupr: T,
}

/// The size of a held-out set.
#[derive(Clone, Copy, Debug)]
pub struct LabelCounts {
    /// The number of candidates.
    pub candidates: usize,
    /// The number of them that are true.
    pub positives: usize,
}

impl HeldOutScores {
    /// Appends the scores of the labelled `examples`.
    pub fn score_examples(
        &mut self,
        model: &ExtractionModel,
        labeling_functions: &[LabelingFunctionInfo],
        examples: &[CandidateExample],
        context: &ExecutionContext,
    ) -> Result<()> {
        let labelled: Vec<&CandidateExample> = examples.iter().filter(|example| example.label.is_some()).collect();
        for (example, score) in labelled.iter().zip(model.score_examples(&labelled, context)?) {
            let text_logit = score.logit;
            let scores = [
                f32::from(example.curated),
                example.votes.iter().map(|rule| to_sign(labeling_functions[*rule as usize].polarity)).sum(),
                model.label_model().compute_logit(&example.votes),
                text_logit + model.compute_graph_logit(&example.votes),
                text_logit,
            ];
            self.labels.push(example.label == Some(true));
            self.scores.iter_mut().zip(scores).for_each(|(column, score)| column.push(score));
        }
        Ok(())
    }

    /// Returns the number of candidates and the number of positives.
    pub fn count_labels(&self) -> LabelCounts {
        LabelCounts { candidates: self.labels.len(), positives: self.labels.iter().filter(|label| **label).count() }
    }

    /// Returns the AUROC and AUPR of `method` on `rows`, or `None` unless both classes occur.
    fn compute_areas(&self, method: usize, rows: &[usize]) -> Option<Areas<f64>> {
        let scores: Vec<f32> = rows.iter().map(|row| self.scores[method][*row]).collect();
        let labels: Vec<bool> = rows.iter().map(|row| self.labels[*row]).collect();
        Some(Areas { auroc: compute_auroc(&scores, &labels)?, aupr: compute_aupr(&scores, &labels)? })
    }
}

/// Returns the AUROC and AUPR of each of [`METHODS`]; empty unless both classes occur. With one run the intervals come
/// from resampling its candidates. With several `runs` the values are means, and the runs are resampled.
pub fn compute_metrics(
    runs: &[HeldOutScores],
    seed: u64,
    context: &ExecutionContext,
) -> Result<Vec<Areas<ConfidenceInterval>>> {
    let mut measurements = Vec::new();
    for index in 0..METHODS.len() {
        let compute_run_areas =
            |run: &HeldOutScores| run.compute_areas(index, &(0..run.labels.len()).collect::<Vec<_>>());
        let Some(run_areas) = runs.iter().map(compute_run_areas).collect::<Option<Vec<_>>>() else { break };
        let average = |rows: &[usize]| {
            let compute_mean = |select: fn(&Areas<f64>) -> f64| {
                rows.iter().map(|row| select(&run_areas[*row])).sum::<f64>() / rows.len() as f64
            };
            Areas { auroc: compute_mean(|areas| areas.auroc), aupr: compute_mean(|areas| areas.aupr) }
        };
        let resample = |sample: u64| {
            context.check_cancelled()?;
            let mut rng = create_rng(seed, sample);
            let mut draw = |count: usize| (0..count).map(|_| rng.random_range(0..count)).collect::<Vec<_>>();
            Ok(match runs {
                [run] => run.compute_areas(index, &draw(run.labels.len())),
                _ => Some(average(&draw(runs.len()))),
            })
        };
        let samples: Vec<Option<Areas<f64>>> =
            (0..BOOTSTRAP_SAMPLES).into_par_iter().map(resample).collect::<Result<_>>()?;
        let values = average(&(0..runs.len()).collect::<Vec<_>>());
        let compute_interval = |select: fn(&Areas<f64>) -> f64| {
            let mut sorted: Vec<f64> = samples.iter().flatten().map(select).collect();
            sorted.sort_by(f64::total_cmp);
            let quantile = |probability: f64| {
                sorted.get((probability * sorted.len() as f64) as usize).copied().unwrap_or(f64::NAN)
            };
            ConfidenceInterval { estimate: select(&values), low: quantile(LOW_QUANTILE), high: quantile(HIGH_QUANTILE) }
        };
        measurements
            .push(Areas { auroc: compute_interval(|areas| areas.auroc), aupr: compute_interval(|areas| areas.aupr) });
    }
    Ok(measurements)
}

/// Retrains on a subset of the articles and scores the rest.
pub struct CrossValidator<'a> {
    /// All the candidates.
    pub examples: &'a [CandidateExample],
    /// The rules that voted on them.
    pub labeling_functions: &'a [LabelingFunctionInfo],
    /// The training settings.
    pub settings: &'a TrainingSettings,
    /// Whether training may use the labels of the train split.
    pub use_labels: bool,
}

impl CrossValidator<'_> {
    /// The names of the splits that [`Self::evaluate_splits`] scores.
    pub const SPLIT_NAMES: [&'static str; 2] = ["tune", "test"];

    /// Trains on 70% of the articles, and scores the next 20% and the last 10%, as Nicholson et al. (2022) do.
    pub fn evaluate_splits(&self, context: &ExecutionContext) -> Result<Vec<HeldOutScores>> {
        let model = self.fit_model(&(TUNE_RANGE.start..TEST_RANGE.end), context)?;
        let score_split = |range| {
            let mut held_out_scores = HeldOutScores::default();
            self.score_held_out(&model, &range, &mut held_out_scores, context).map(|()| held_out_scores)
        };
        [TUNE_RANGE, TEST_RANGE].into_iter().map(score_split).collect()
    }

    /// Scores each of `folds` partitions of the articles with a model trained on the others.
    pub fn cross_validate(&self, folds: u32, context: &ExecutionContext) -> Result<HeldOutScores> {
        let mut held_out_scores = HeldOutScores::default();
        for fold in 0..folds {
            let range = fold as f32 / folds as f32..(fold + 1) as f32 / folds as f32;
            self.score_held_out(&self.fit_model(&range, context)?, &range, &mut held_out_scores, context)?;
        }
        Ok(held_out_scores)
    }

    fn is_in_range(&self, hash_range: &Range<f32>, example: &CandidateExample) -> bool {
        hash_range.contains(&hash_to_unit_interval(self.settings.seed, example.group))
    }

    fn fit_model(&self, held_out: &Range<f32>, context: &ExecutionContext) -> Result<ExtractionModel> {
        let training: Vec<CandidateExample> =
            (self.examples.iter().filter(|example| !self.is_in_range(held_out, example)))
                .map(|example| CandidateExample { label: example.label.filter(|_| self.use_labels), ..example.clone() })
                .collect();
        ExtractionModel::train(&training, self.labeling_functions, self.settings, context)
    }

    fn score_held_out(
        &self,
        model: &ExtractionModel,
        hash_range: &Range<f32>,
        scores: &mut HeldOutScores,
        context: &ExecutionContext,
    ) -> Result<()> {
        let examples =
            Vec::from_iter(self.examples.iter().filter(|example| self.is_in_range(hash_range, example)).cloned());
        match has_both_labels(self.examples) {
            true => scores.score_examples(model, self.labeling_functions, &examples, context),
            false => scores.score_unlabelled(model, &examples, context),
        }
    }
}

/// Returns whether `examples` have labels of both classes, as evaluation requires.
pub fn has_both_labels(examples: &[CandidateExample]) -> bool {
    [true, false].into_iter().all(|label| examples.iter().any(|example| example.label == Some(label)))
}

/// A random choice of rules, by index.
#[derive(Clone, Copy)]
pub struct RuleSampling<'a> {
    /// The rules that are always used.
    pub fixed: &'a [usize],
    /// The rules that are sampled, with replacement.
    pub pool: &'a [usize],
    /// The number of draws from `pool`.
    pub size: usize,
}

/// Restricts `examples` and `labeling_functions` to a sample of the rules.
pub fn sample_rules(
    examples: &[CandidateExample],
    labeling_functions: &[LabelingFunctionInfo],
    RuleSampling { fixed, pool, size }: RuleSampling,
    rng: &mut impl RngExt,
) -> (Vec<CandidateExample>, Vec<LabelingFunctionInfo>) {
    let sampled = (0..size).filter_map(|_| pool.choose(rng));
    let rules: Vec<usize> = fixed.iter().chain(sampled).copied().collect();
    let mut new_indices = vec![Vec::new(); labeling_functions.len()];
    rules.iter().zip(0..).for_each(|(rule, new_index)| new_indices[*rule].push(new_index));
    let remap_votes = |example: &CandidateExample| {
        let mut votes: Vec<u32> = example.votes.iter().flat_map(|rule| &new_indices[*rule as usize]).copied().collect();
        votes.sort_unstable();
        CandidateExample { votes: votes.into(), ..example.clone() }
    };
    (examples.iter().map(remap_votes).collect(), rules.iter().map(|rule| labeling_functions[*rule]).collect())
}
