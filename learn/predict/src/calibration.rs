//! Maps scores to the probability of being a missing edge, with one edge missing per eight existing edges.
//!
//! A per-relation logistic regression combines a candidate's score with, for a score from one end, its query's log
//! partition and degrees. An increasing piecewise linear curve then corrects the shape. The edges that the graph really
//! lacks are among the samples' negatives, so the likelihood is that of positive-unlabelled data.

use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{exp, max};

use crate::graph::Relation;
use crate::holdout::{ASSUMED_MISSING_RATIO, FOLD_COUNT};
use crate::logistic::{self, Observation};
use crate::sampling::{QueryCovariates, RankingSample};

/// The score, the log-sum-exp of the query's scores, its three covariates, and the intercept.
pub(crate) const TERM_COUNT: usize = 6;
/// The curve's slope changes at these log-odds.
const KNOTS: [f32; 5] = [-7.0, -4.5, -2.5, -1.0, 1.0];
/// The curve's intercept and its slopes.
const SPLINE_BASIS_SIZE: usize = KNOTS.len() + 2;
const MIN_SLOPE: f64 = 0.05;
/// Negatives with at most this softmax mass are subsampled to about `SUBSAMPLED_CANDIDATES` per query.
const NEGLIGIBLE_MASS: f32 = 0.01;
const SUBSAMPLED_CANDIDATES: usize = 24;
/// The weights that all relations share are fitted on about this many samples.
const MAX_POOLED_SAMPLES: usize = 5000;
/// The precision of the prior on the shared weights, and on the deviations of a relation or of the spline.
const SHARED_PRECISION: f64 = 2.0;
const DEVIATION_PRECISION: f64 = 10.0;

/// The cap on the odds that [`Calibration::odds_correction`] applies to.
const MAX_CORRECTED_ODDS: f32 = 0.8;

#[derive(Clone, Debug)]
pub(crate) struct Calibration {
    pub relation_weights: Vec<[f32; TERM_COUNT]>,
    pub spline_weights: [f32; SPLINE_BASIS_SIZE],
    /// Odds `o` become `o / (1 - odds_correction * o)`. It is zero except in models of layout 1.
    pub odds_correction: f32,
}

/// How the labels of a fold relate to the probabilities to report.
#[derive(Clone, Copy)]
pub(crate) struct LabelModel {
    /// The fraction of the true edges absent from a fold's training graph that are labelled as positives.
    label_rate: f32,
    /// The reported odds, divided by the odds of being such a true edge.
    odds_factor: f32,
}

impl LabelModel {
    /// The labels are the edges of the next period, and so are the predictions.
    pub const COMPLETE: Self = Self { label_rate: 1.0, odds_factor: 1.0 };

    /// For a random fold of a graph that lacks `missing_ratio` edges for each that it has.
    pub fn for_random_fold(missing_ratio: f32) -> Self {
        let holdout_fraction = (FOLD_COUNT as f32).recip();
        let absent_fraction = holdout_fraction + missing_ratio;
        let odds_factor = ASSUMED_MISSING_RATIO * (1.0 - holdout_fraction) / absent_fraction;
        Self { label_rate: holdout_fraction / absent_fraction, odds_factor }
    }

    /// For the cold nodes of such a graph, all of whose edges are missing.
    pub fn for_cold_nodes(missing_ratio: f32) -> Self {
        Self { label_rate: (1.0 + missing_ratio).recip(), odds_factor: 1.0 }
    }
}

/// What the scores of samples are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ScoreKind {
    /// Scores on a logarithmic scale that are comparable only within a query.
    Conditional,
    /// Estimates of the log-odds of being labelled.
    LogOdds,
}

/// The calibration of one query.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QueryCalibration {
    slope: f32,
    intercept: f32,
    spline_weights: [f32; SPLINE_BASIS_SIZE],
    odds_correction: f32,
}

impl QueryCalibration {
    /// Returns the calibrated log-odds of `score`.
    pub fn compute_log_odds(&self, score: f32) -> f32 {
        let log_odds =
            compute_dot_product(&compute_spline_basis(self.slope * score + self.intercept), &self.spline_weights);
        log_odds - (1.0 - (self.odds_correction * exp(log_odds)).min(MAX_CORRECTED_ODDS)).ln()
    }
}

fn compute_dot_product(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn build_terms(score: f32, log_partition: f32, covariates: QueryCovariates) -> [f32; TERM_COUNT] {
    let QueryCovariates { log_positive_count, has_no_positives, log_degree } = covariates;
    [score, log_partition, log_positive_count, f32::from(has_no_positives), log_degree, 1.0]
}

/// Returns the linear spline basis: 1, then the extent of `x` in each segment. The extents sum to `x - KNOTS[0]`.
fn compute_spline_basis(x: f32) -> [f32; SPLINE_BASIS_SIZE] {
    std::array::from_fn(|segment| match segment {
        0 => 1.0,
        1 => (x - KNOTS[0]).min(0.0),
        _ => x.clamp(KNOTS[segment - 2], KNOTS.get(segment - 1).copied().unwrap_or(f32::MAX)) - KNOTS[segment - 2],
    })
}

fn iter_observations(sample: &RankingSample, kind: ScoreKind) -> impl Iterator<Item = Observation<[f32; TERM_COUNT]>> {
    let scores = &sample.scores[..sample.scores.len() - sample.known_negative_count];
    let max_score = max(scores);
    let log_partition = max_score
        + scores.iter().zip(&sample.weights).map(|(score, weight)| weight * exp(score - max_score)).sum::<f32>().ln();
    // Candidates with negligible softmax mass and odds are subsampled and upweighted.
    let subsample = move |(index, (&score, weight)): (usize, (&f32, &f32))| {
        let label = index < sample.positive_count;
        let (features, log_mass) = match kind {
            ScoreKind::Conditional => (build_terms(score, log_partition, sample.covariates), score - log_partition),
            ScoreKind::LogOdds => ([score, 0.0, 0.0, 0.0, 0.0, 1.0], score - log_partition.min(0.0)),
        };
        let is_negligible = !label && weight * exp(log_mass) <= NEGLIGIBLE_MASS;
        let stride = if is_negligible { scores.len().div_ceil(SUBSAMPLED_CANDIDATES) } else { 1 };
        let is_sampled = (index + sample.query.head as usize).is_multiple_of(stride);
        is_sampled.then_some(Observation { features, label, weight: weight * sample.weight * stride as f32 })
    };
    scores.iter().zip(&sample.weights).enumerate().filter_map(subsample)
}

impl Calibration {
    /// Fits the calibration to the scores of `samples`.
    pub fn fit(
        samples: &mut [RankingSample],
        kind: ScoreKind,
        LabelModel { label_rate, odds_factor }: LabelModel,
        relation_count: usize,
        context: &ExecutionContext,
    ) -> Result<Self> {
        samples.sort_by_key(|sample| sample.weights_relation);
        let groups: Vec<&[RankingSample]> = samples.chunk_by(|a, b| a.weights_relation == b.weights_relation).collect();
        let lower_bound = |index: usize| if index == 0 { MIN_SLOPE } else { f64::MIN };
        let prior = match kind {
            // A head's missing edges are distributed by the softmax of the scores.
            ScoreKind::Conditional => [1.0, -1.0, 1.0, 0.0, 0.0, (ASSUMED_MISSING_RATIO / label_rate).ln()],
            ScoreKind::LogOdds => [1.0, 0.0, 0.0, 0.0, 0.0, -label_rate.ln()],
        };
        let stride = samples.len().div_ceil(MAX_POOLED_SAMPLES).max(1);
        let pooled_observations: Vec<_> =
            samples.iter().step_by(stride).flat_map(|sample| iter_observations(sample, kind)).collect();
        let shared_weights =
            logistic::fit_weights(&pooled_observations, label_rate, &prior, SHARED_PRECISION, lower_bound, context)?;
        let fit_relation = |samples: &&[RankingSample]| {
            let observed: Vec<_> = samples.iter().flat_map(|sample| iter_observations(sample, kind)).collect();
            let weights = logistic::fit_weights(
                &observed,
                label_rate,
                &shared_weights,
                DEVIATION_PRECISION,
                lower_bound,
                context,
            )?;
            let to_spline_observation = |observed: Observation<[f32; TERM_COUNT]>| Observation {
                features: compute_spline_basis(compute_dot_product(&observed.features, &weights)),
                label: observed.label,
                weight: observed.weight,
            };
            let spline_observations: Vec<_> = observed.into_iter().map(to_spline_observation).collect();
            Ok((weights, spline_observations))
        };
        let (fitted_weights, spline_observations): (Vec<_>, Vec<_>) =
            groups.par_iter().map(fit_relation).collect::<Result<_>>()?;
        let mut relation_weights = vec![std::array::from_fn(|term| shared_weights[term]); relation_count];
        groups.iter().zip(fitted_weights).for_each(|(group, fitted_weights)| {
            relation_weights[group[0].weights_relation.index()].copy_from_slice(&fitted_weights)
        });

        let identity_spline: [f32; SPLINE_BASIS_SIZE] =
            std::array::from_fn(|segment| if segment == 0 { KNOTS[0] } else { 1.0 });
        let lower_bound = |index: usize| if index > 0 { MIN_SLOPE } else { f64::MIN };
        let mut spline_weights = logistic::fit_weights(
            &spline_observations.concat(),
            label_rate,
            &identity_spline,
            DEVIATION_PRECISION,
            lower_bound,
            context,
        )?;
        spline_weights[0] += odds_factor.ln();
        let spline_weights = std::array::from_fn(|segment| spline_weights[segment]);
        Ok(Self { relation_weights, spline_weights, odds_correction: 0.0 })
    }

    pub fn has_weights(&self, relation: Relation) -> bool {
        relation.index() < self.relation_weights.len()
    }

    /// Returns the calibration of scores that are [`ScoreKind::LogOdds`].
    pub fn calibrate_relation(&self, relation: Relation) -> QueryCalibration {
        let [slope, .., intercept] = self.relation_weights[relation.index()];
        QueryCalibration {
            slope,
            intercept,
            spline_weights: self.spline_weights,
            odds_correction: self.odds_correction,
        }
    }

    /// Returns the calibration of a query, given `log_partition`, the log-sum-exp of its candidates' scores.
    pub fn calibrate_query(
        &self,
        relation: Relation,
        log_partition: f32,
        covariates: QueryCovariates,
    ) -> QueryCalibration {
        let terms = build_terms(0.0, log_partition, covariates);
        let intercept = compute_dot_product(&self.relation_weights[relation.index()], &terms);
        QueryCalibration { intercept, ..self.calibrate_relation(relation) }
    }
}
