//! Trains an encoder on the linear scorer's probabilities and on the labels, and selects its weight in the blend.

use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{hash_to_unit_interval, sigmoid, softplus};

use crate::calibration::to_logit;
use crate::encoder::{EncoderTrainer, PretrainedEncoder, TrainingExample};
use crate::examples::{CandidateExample, LabelingFunctionInfo};
use crate::label_model::{compute_mean, to_sign};
use crate::model::{TrainingSettings, WeightedEncoder, collect_sentences};
use crate::network::Activations;
use crate::scorer::{CorrectionFitter, LinearScorer};

/// The number of unlabelled candidates on which the linear scorer is first distilled into the encoder.
const DISTILLATION_SET_SIZE: usize = 2000;
/// Epochs over the labelled examples, reduced so that at most `MAX_LABELLED_EXAMPLES` are processed in total.
const LABEL_EPOCHS: usize = 3;
const MAX_LABELLED_EXAMPLES: usize = 30_000;

/// The fraction of the labels used to select the encoder's weight, given at least `MIN_LABELS_FOR_VALIDATION`.
const VALIDATION_FRACTION: f32 = 0.2;
const MIN_LABELS_FOR_VALIDATION: usize = 100;
/// The encoder's weight when there is no validation split.
const DEFAULT_FINE_TUNED_WEIGHT: f32 = 0.4;
const DEFAULT_FROZEN_WEIGHT: f32 = 0.2;

/// The strength of the L2 penalty that pulls the encoder's weight towards 0.5.
const WEIGHT_PENALTY: f32 = 16.0;

/// Returns the encoder and its weight, or `None` if the selected weight is 0. `scorer` must not be fitted to labels.
pub(crate) fn train_encoder(
    pretrained: &PretrainedEncoder,
    mut scorer: LinearScorer,
    examples: &[CandidateExample],
    labeling_functions: &[LabelingFunctionInfo],
    settings: &TrainingSettings,
    context: &ExecutionContext,
) -> Result<Option<WeightedEncoder>> {
    let (labelled, unlabelled): (Vec<&CandidateExample>, Vec<_>) =
        examples.iter().partition(|example| example.label.is_some());
    let labelled: Vec<&CandidateExample> = sample_strided(&labelled, MAX_LABELLED_EXAMPLES).collect();
    let is_validation = |example: &&CandidateExample| {
        labelled.len() >= MIN_LABELS_FOR_VALIDATION
            && hash_to_unit_interval(!settings.seed, example.group) < VALIDATION_FRACTION
    };
    let (validation, train_split): (Vec<&CandidateExample>, Vec<_>) = labelled.iter().copied().partition(is_validation);
    CorrectionFitter { labeling_functions, seed: settings.seed, context }.fit_labels(&mut scorer, &train_split)?;
    fn build_training_examples<'a>(
        scorer: &LinearScorer,
        examples: impl IntoIterator<Item = &'a CandidateExample>,
    ) -> Vec<TrainingExample<'a>> {
        let target = |example: &CandidateExample| {
            let compute_logit = || scorer.score_example(example, &mut Activations::default()).apply_denial().logit;
            example.label.map_or_else(|| sigmoid(compute_logit()), f32::from)
        };
        examples
            .into_iter()
            .filter_map(|example| {
                Some(TrainingExample { sentence: example.sentence.as_deref()?, target: target(example) })
            })
            .collect()
    }
    let distillation_set = build_training_examples(&scorer, sample_strided(&unlabelled, DISTILLATION_SET_SIZE));
    let (train_split, validation_split) =
        (build_training_examples(&scorer, train_split), build_training_examples(&scorer, validation.iter().copied()));

    let prior = compute_mean([&distillation_set[..], &train_split].concat().iter().map(|example| example.target))
        .clamp(0.01, 0.99);
    let mut trainer = EncoderTrainer::new(pretrained, settings.fine_tune, to_logit(prior), settings.seed, context)?;
    let epochs = LABEL_EPOCHS.min(MAX_LABELLED_EXAMPLES / train_split.len().max(1));
    trainer.train(&distillation_set, &train_split, epochs, context)?;
    if validation.is_empty() {
        // No validation data to compare the two, and the encoder is mostly distilled from the scorer.
        let weight = if settings.fine_tune { DEFAULT_FINE_TUNED_WEIGHT } else { DEFAULT_FROZEN_WEIGHT };
        return Ok(Some(WeightedEncoder { encoder: trainer.into_encoder()?, weight }));
    }
    let linear = scorer.compute_logits(validation.iter().copied(), context)?;
    let weight =
        select_encoder_weight(&linear, &trainer.compute_logits(&collect_sentences(&validation), context)?, &validation);
    if weight == 0.0 {
        return Ok(None);
    }
    trainer.train(
        &validation_split,
        &[&validation_split[..], &train_split[..train_split.len().min(2 * validation_split.len())]].concat(),
        1,
        context,
    )?;
    Ok(Some(WeightedEncoder { encoder: trainer.into_encoder()?, weight }))
}

/// Returns at most `count` of `items`, evenly spaced.
fn sample_strided<T: Copy>(items: &[T], count: usize) -> impl Iterator<Item = T> {
    let count = count.min(items.len());
    (0..count).map(move |index| items[index * items.len() / count])
}

/// Returns the encoder weight with minimal cross-entropy, regularised towards 0.5 because `validation` may be small.
fn select_encoder_weight(linear: &[f32], encoder_logits: &[f32], validation: &[&CandidateExample]) -> f32 {
    let loss = |weight: f32| {
        let logits = linear
            .iter()
            .zip(encoder_logits)
            .map(|(linear, encoder_logits)| linear + weight * (encoder_logits - linear));
        let losses =
            logits.zip(validation).map(|(logit, example)| softplus(-logit * to_sign(example.label == Some(true))));
        losses.sum::<f32>() + WEIGHT_PENALTY * (weight - 0.5).powi(2)
    };
    (0..=10).map(|tenths| tenths as f32 / 10.0).min_by(|a, b| loss(*a).total_cmp(&loss(*b))).unwrap_or(0.5)
}
