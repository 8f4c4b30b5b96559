//! A relation from its description: an entailment model labels a sample, from which the fast classifier learns.

use surmise_common::{Error, ExecutionContext, Result};
use surmise_kernels::hash_pair;
use surmise_tensors::{Tensor, TensorRecord, malformed_error};

use crate::encoder::EntailmentModel;
use crate::examples::CandidateExample;
use crate::model::TrainingSettings;
use crate::scorer::{CorrectionFitter, LinearScorer};

const PLACEHOLDERS: [&str; 2] = ["{source}", "{target}"];
/// The fraction of the sample that has been labelled after each round. The first round is random. Later ones take the
/// candidates that the classifier scores highest, since most sentences state no relation.
const ROUND_FRACTIONS: [f32; 3] = [0.4, 0.7, 1.0];
/// An entailment model is overconfident, so its logits are bounded.
const MAX_TEACHER_LOGIT: f32 = 5.0;

/// Returns an error unless `description` has a placeholder for each mention.
pub fn validate_description(description: &str) -> Result<()> {
    match PLACEHOLDERS.into_iter().find(|placeholder| !description.contains(placeholder)) {
        None => Ok(()),
        Some(missing) => Err(Error::query(format!(
            "option `description` lacks {missing}. Write a statement such as '{{source}} works for {{target}}'"
        ))),
    }
}

/// Returns `description` as a sentence, with the two mentions in place of its placeholders.
fn build_hypothesis(description: &str, [source, target]: [&str; 2]) -> String {
    let parts = description.trim().split(PLACEHOLDERS[0]).map(|part| part.replace(PLACEHOLDERS[1], target));
    Vec::from_iter(parts).join(source) + if description.trim().ends_with('.') { "" } else { "." }
}

/// The teacher's logits, by candidate. They are stored so that retraining does not compute them again.
#[derive(Clone, Debug, Default)]
pub struct TeacherScores {
    /// Ascending.
    keys: Vec<u64>,
    logits: Vec<f32>,
    /// What each adds to the logit of its candidate.
    pub(crate) residuals: Vec<f32>,
}

impl TeacherScores {
    /// Each entry is a key with its logit and its residual.
    pub(crate) fn from_entries(mut entries: Vec<(u64, [f32; 2])>) -> Self {
        entries.sort_by_key(|(key, _)| *key);
        entries.dedup_by_key(|(key, _)| *key);
        let (keys, logits, residuals) =
            entries.into_iter().map(|(key, [logit, residual])| (key, logit, residual)).collect();
        Self { keys, logits, residuals }
    }

    pub(crate) fn get_residual(&self, key: u64) -> f32 {
        self.keys.binary_search(&key).map_or(0.0, |index| self.residuals[index])
    }

    pub(crate) fn write_to<'a>(&'a self, record: &mut TensorRecord<'a>) -> Result<()> {
        record.put_tensor("teacher/keys", Tensor::from_slice(&self.keys));
        record.put_tensor("teacher/logits", Tensor::from_slice(&self.logits));
        record.put_tensor("teacher/residuals", Tensor::from_slice(&self.residuals));
        record.put_metadata("teacher_score_count", self.keys.len())
    }

    pub(crate) fn from_record(record: &TensorRecord) -> Result<Self> {
        let Some(count) = record.get_metadata::<Option<usize>>("teacher_score_count")? else {
            return Ok(Self::default());
        };
        let scores = Self {
            keys: record.get_values("teacher/keys")?,
            logits: record.get_values("teacher/logits")?,
            residuals: record.get_values("teacher/residuals")?,
        };
        let has_valid_shape = [scores.keys.len(), scores.logits.len(), scores.residuals.len()] == [count; 3];
        has_valid_shape.then_some(scores).ok_or_else(|| malformed_error("its teacher's tensors differ in length"))
    }
}

/// Labels candidates by whether their sentence entails a description.
pub struct Teacher<'a> {
    /// The entailment model: a directory or a hub name. It is loaded only if `cached_scores` do not suffice.
    pub model: &'a str,
    /// The relation, with `{source}` and `{target}` for the mentions.
    pub description: &'a str,
    /// The number of candidates to label.
    pub sample_size: usize,
    /// Earlier logits of the same model and description.
    pub cached_scores: Option<&'a TeacherScores>,
}

impl Teacher<'_> {
    /// Gives a sample of `examples` the teacher's logits, which training then fits. They must include their sentences.
    pub fn label_examples(
        &self,
        examples: &mut [CandidateExample],
        seed: u64,
        context: &ExecutionContext,
    ) -> Result<()> {
        if let Some(cached) = self.cached_scores {
            for example in examples.iter_mut() {
                example.teacher_logit = cached.keys.binary_search(&example.key).ok().map(|index| cached.logits[index]);
            }
        }
        let (sample_size, mut model) = (self.sample_size.min(examples.len()), None);
        for (round, fraction) in ROUND_FRACTIONS.into_iter().enumerate() {
            let mut rows = Vec::from_iter((0..examples.len()).filter(|row| examples[*row].teacher_logit.is_none()));
            let count = ((fraction * sample_size as f32) as usize).saturating_sub(examples.len() - rows.len());
            if count == 0 {
                continue;
            }
            rows.sort_by_key(|row| hash_pair(seed, examples[*row].key));
            if round > 0 {
                let logits = compute_student_logits(examples, seed, context)?;
                rows.sort_by(|a, b| logits[*b].total_cmp(&logits[*a]));
            }
            rows.truncate(count);
            let statements = rows.iter().filter_map(|row| examples[*row].sentence.as_deref()).map(|sentence| {
                let mentions = [sentence.source, sentence.target].map(|span| span.slice_text(&sentence.text));
                (sentence.text.as_str(), build_hypothesis(self.description, mentions))
            });
            if model.is_none() {
                model = Some(EntailmentModel::load(self.model, context)?);
            }
            let logits = model.as_ref().map(|model| model.compute_logits(&Vec::from_iter(statements), context));
            for (row, logit) in rows.into_iter().zip(logits.transpose()?.unwrap_or_default()) {
                examples[row].teacher_logit = Some(logit.clamp(-MAX_TEACHER_LOGIT, MAX_TEACHER_LOGIT));
            }
        }
        Ok(())
    }
}

/// Returns the logits of `examples` under an n-gram classifier that is fitted to the teacher's logits so far.
fn compute_student_logits(examples: &[CandidateExample], seed: u64, context: &ExecutionContext) -> Result<Vec<f32>> {
    let strip_votes = |example: &CandidateExample| CandidateExample { votes: [].into(), ..example.clone() };
    let examples = Vec::from_iter(examples.iter().map(strip_votes));
    let settings = TrainingSettings { ngrams: true, seed, ..TrainingSettings::default() };
    let mut student = LinearScorer::from_votes(&examples, &[], &settings, context)?;
    CorrectionFitter { labeling_functions: &[], seed, context }.fit_teacher_scores(&mut student, &examples)?;
    student.compute_logits(&examples, context)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mention_that_spells_a_placeholder_stays_text() {
        assert_eq!(
            build_hypothesis("{target} employs {source}", ["{target}", "{source}"]),
            "{source} employs {target}."
        );
    }
}
