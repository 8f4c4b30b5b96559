//! What can be measured without labels, and how many labels the rest needs.
//!
//! Curated edges are no truth for sentences: most sentences about a curated pair do not state its edge, and most
//! stated edges are not curated. So they give only two rates for pairs, and no AUROC.

use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::sigmoid;

use super::HeldOutScores;
use crate::examples::CandidateExample;
use crate::label_model::compute_mean;
use crate::literature::discount_logit;
use crate::model::ExtractionModel;

/// With this many labels of the rarer class, the 95% interval of an AUROC near 0.85 is about ±0.06.
const RARER_CLASS_LABELS: f32 = 50.0;
const MIN_CLASS_FRACTION: f32 = 0.025;

#[derive(Clone, Copy)]
pub(super) struct UnlabelledOutcome {
    pair: u64,
    is_curated: bool,
    /// The probability that the sentence asserts the relation.
    probability: f32,
}

/// The fractions of the held-out pairs that have a sentence that asserts them. `None` if there is no such pair.
pub struct PairSummary {
    /// The number of held-out candidates.
    pub candidate_count: usize,
    /// The fraction among curated pairs.
    pub curated_recall: Option<f64>,
    /// The fraction among the other pairs.
    pub uncurated_rate: Option<f64>,
}

impl HeldOutScores {
    pub(super) fn score_unlabelled(
        &mut self,
        model: &ExtractionModel,
        examples: &[CandidateExample],
        context: &ExecutionContext,
    ) -> Result<()> {
        let scores = model.score_examples(&Vec::from_iter(examples), context)?;
        self.unlabelled.extend(examples.iter().zip(scores).map(|(example, score)| UnlabelledOutcome {
            pair: example.pair,
            is_curated: example.curated,
            probability: sigmoid(discount_logit(score)),
        }));
        Ok(())
    }

    /// Summarizes the candidates that were scored without labels.
    pub fn summarize_pairs(&self) -> PairSummary {
        let [curated_recall, uncurated_rate] = [true, false].map(|is_curated| {
            let mut is_asserted = FxHashMap::<u64, bool>::default();
            for outcome in self.unlabelled.iter().filter(|outcome| outcome.is_curated == is_curated) {
                *is_asserted.entry(outcome.pair).or_default() |=
                    outcome.probability > crate::literature::ASSERTION_THRESHOLD;
            }
            (!is_asserted.is_empty())
                .then(|| is_asserted.values().filter(|flag| **flag).count() as f64 / is_asserted.len() as f64)
        });
        PairSummary { candidate_count: self.unlabelled.len(), curated_recall, uncurated_rate }
    }

    /// Returns how many more held-out labels of random candidates would give metrics with a useful interval.
    pub fn estimate_labels_needed(&self) -> usize {
        let positive_fraction = match self.labels.is_empty() {
            true => compute_mean(self.unlabelled.iter().map(|outcome| outcome.probability)),
            false => compute_mean(self.labels.iter().map(|label| f32::from(*label))),
        };
        let rarer_fraction = positive_fraction.min(1.0 - positive_fraction).max(MIN_CLASS_FRACTION);
        ((RARER_CLASS_LABELS / rarer_fraction) as usize).saturating_sub(self.labels.len()).next_multiple_of(10)
    }
}
