//! Distant supervision (Mintz et al. 2009), corrected for the true pairs that the graph lacks (Elkan and Noto 2008).
//!
//! A first classifier predicts whether a sentence's pair is curated. Even a sentence that states the relation has a low
//! probability of that, since the graph has only a fraction of the true pairs. Dividing by that fraction gives the
//! probability that the sentence states the relation, and the scorer is fitted to those probabilities.

use rustc_hash::FxHashMap;
use surmise_common::Result;
use surmise_kernels::sigmoid;

use super::LinearScorer;
use super::correction::{CorrectionFitter, Priors};
use crate::calibration::{Calibration, to_logit};
use crate::examples::CandidateExample;
use crate::label_model::compute_mean;
use crate::stance::Stance;

const CURATED_PRIORS: Priors = Priors::with_ngram_deviation(0.25);
const STATEMENT_PRIORS: Priors = Priors::with_ngram_deviation(0.4);
/// The assumed probability that the best sentence of the median curated pair states the relation.
const MEDIAN_PROBABILITY: f32 = 0.8;
const MAX_PROBABILITY: f32 = 0.97;
/// If the sentences of curated pairs do not differ from the others, this bounds the probability of every sentence.
const MAX_MEAN_PROBABILITY: f32 = 0.4;

impl CorrectionFitter<'_> {
    /// Fits `scorer`, which must have no rules, to the sentences of curated pairs.
    pub fn fit_known_edges(&self, scorer: &mut LinearScorer, examples: &[CandidateExample]) -> Result<()> {
        let is_positive = |example: &CandidateExample| example.curated && example.analysis.stance != Stance::Denied;
        let curated_fraction = compute_mean(examples.iter().map(|example| f32::from(is_positive(example))));
        if curated_fraction == 0.0 {
            return Ok(());
        }
        scorer.text.bias = to_logit(curated_fraction.min(MAX_PROBABILITY));
        let mut rows = self.collect_rows(scorer, examples, |example| Some(f32::from(is_positive(example))))?;
        rows.iter_mut().for_each(|row| row.fold_key = row.example.pair);
        let points = self.cross_validate(&rows, CURATED_PRIORS)?;
        let calibration = Calibration::fit(&points);
        let probabilities =
            Vec::from_iter(points.iter().map(|point| sigmoid(calibration.transform_logit(point.logit))));

        let mut best_by_pair = FxHashMap::<u64, f32>::default();
        for (row, probability) in rows.iter().zip(&probabilities).filter(|(row, _)| row.target == 1.0) {
            let best = best_by_pair.entry(row.example.pair).or_default();
            *best = best.max(*probability);
        }
        let mut best_probabilities = Vec::from_iter(best_by_pair.into_values());
        best_probabilities.sort_by(f32::total_cmp);
        let coverage = (best_probabilities[best_probabilities.len() / 2] / MEDIAN_PROBABILITY)
            .max(curated_fraction / MAX_MEAN_PROBABILITY)
            .min(1.0);
        for (row, probability) in rows.iter_mut().zip(probabilities) {
            // A curated edge is evidence for its sentence, though not proof.
            let stated = (probability / coverage).min(MAX_PROBABILITY);
            row.target = if row.target == 1.0 { stated.sqrt() } else { stated };
        }
        self.apply_correction(scorer, &rows, STATEMENT_PRIORS)
    }
}
