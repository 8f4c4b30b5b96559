//! Trains an encoder: only its head, as Nicholson et al. (2022) do, or all its layers.

use candle_core::backprop::GradStore;
use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{AdamW, Optimizer, ParamsAdamW};
use rand::seq::SliceRandom;
use rayon::prelude::*;
use surmise_common::{ExecutionContext, Reservation, Result};
use surmise_kernels::{SeededRng, create_rng, sigmoid};

use super::bert::EMBEDDING_TENSORS;
use super::{BATCH_SIZE, Encoder, MarkedSentence, PretrainedEncoder, SequenceClassifier, encoder_error};

/// The paper's settings for a head on a frozen encoder.
const HEAD_EPOCHS: usize = 10;
const HEAD_LEARNING_RATE: f64 = 1e-3;

/// The peak learning rate of the layers at `REFERENCE_HIDDEN_SIZE`. It is scaled down for larger hidden sizes.
const LAYER_LEARNING_RATE: f64 = 8e-5;
const REFERENCE_HIDDEN_SIZE: f64 = 384.0;

/// The fractions of the steps over which the learning rate rises linearly, then decays linearly.
const WARMUP_FRACTION: f64 = 0.1;
const DECAY_FRACTION: f64 = 0.9;

/// The number of shards of a batch that run in parallel. Fixed, so that the result is independent of the thread count.
const SHARD_COUNT: usize = 2;

/// A sentence with its target probability.
#[derive(Clone, Copy)]
pub(crate) struct TrainingExample<'a> {
    pub sentence: &'a MarkedSentence,
    pub target: f32,
}

/// The classifier being trained, with its optimizer state.
pub(crate) struct EncoderTrainer {
    classifier: SequenceClassifier,
    head_optimizer: AdamW,
    /// One optimizer per layer tensor, so that they can step in parallel. Empty if the layers are frozen.
    layer_optimizers: Vec<AdamW>,
    /// The trainable variables of the head and the layers.
    variables: Vec<Var>,
    rng: SeededRng,
    _memory: Reservation,
}

impl EncoderTrainer {
    /// Initializes the head's bias to `prior_logit`.
    pub fn new(
        pretrained: &PretrainedEncoder,
        fine_tune: bool,
        prior_logit: f32,
        seed: u64,
        context: &ExecutionContext,
    ) -> Result<Self> {
        // Weights, two moments, and the gradients and activations of each shard.
        let _memory =
            context.reserve_memory(pretrained.bert.estimate_memory_bytes() * if fine_tune { 8 } else { 2 })?;
        let build = || {
            let mut backbone = pretrained.clone();
            let head = [
                Var::zeros((1, 3 * backbone.bert.hidden_size()?), DType::F32, &Device::Cpu)?,
                Var::new(&[prior_logit], &Device::Cpu)?,
            ];
            let (mut layer_optimizers, mut variables) = (Vec::new(), head.to_vec());
            for tensor in backbone.bert.tensors[EMBEDDING_TENSORS..].iter_mut().filter(|_| fine_tune) {
                let variable = Var::from_tensor(tensor)?;
                *tensor = variable.as_tensor().clone();
                layer_optimizers.push(AdamW::new(vec![variable.clone()], ParamsAdamW::default())?);
                variables.push(variable);
            }
            Ok(Self {
                classifier: SequenceClassifier {
                    backbone,
                    head: head.each_ref().map(|variable| variable.as_tensor().clone()),
                },
                head_optimizer: AdamW::new(
                    head.to_vec(),
                    ParamsAdamW { lr: HEAD_LEARNING_RATE, weight_decay: 0.0, ..Default::default() },
                )?,
                layer_optimizers,
                variables,
                rng: create_rng(seed, 1),
                _memory,
            })
        };
        build().map_err(|error: candle_core::Error| encoder_error(error))
    }

    /// Trains one epoch on `warmup_examples`, then `epochs` on `main_examples`, with linear warmup and decay.
    pub fn train(
        &mut self,
        warmup_examples: &[TrainingExample],
        main_examples: &[TrainingExample],
        epochs: usize,
        context: &ExecutionContext,
    ) -> Result<()> {
        if self.layer_optimizers.is_empty() {
            return [warmup_examples, main_examples]
                .into_iter()
                .try_for_each(|examples| self.train_head(examples, context));
        }
        let mut examples = Vec::new();
        for epoch_examples in std::iter::once(warmup_examples).chain(std::iter::repeat_n(main_examples, epochs)) {
            let start = examples.len();
            examples.extend_from_slice(epoch_examples);
            examples[start..].shuffle(&mut self.rng);
        }
        let task = context.start_task("fine-tuning the encoder", Some(examples.len() as u64));
        let peak_learning_rate = LAYER_LEARNING_RATE
            * (REFERENCE_HIDDEN_SIZE / self.classifier.backbone.bert.hidden_size().map_err(encoder_error)? as f64)
                .powi(2)
                .min(1.0);
        let steps = examples.len().div_ceil(BATCH_SIZE);
        for (step, batch) in examples.chunks(BATCH_SIZE).enumerate() {
            let compute_shard_gradients = |examples: &[TrainingExample]| {
                let sentences: Vec<&MarkedSentence> = examples.iter().map(|example| example.sentence).collect();
                self.compute_gradients(&self.classifier.backbone.encode_sentences(&sentences)?, examples)
                    .map_err(encoder_error)
            };
            let shards =
                batch.par_chunks(BATCH_SIZE / SHARD_COUNT).map(compute_shard_gradients).collect::<Result<Vec<_>>>()?;
            let progress = (step as f64 + 0.5) / steps as f64;
            self.apply_gradients(
                shards,
                (progress / WARMUP_FRACTION).min((1.0 - progress) / DECAY_FRACTION),
                peak_learning_rate,
            )
            .map_err(encoder_error)?;
            task.advance(batch.len() as u64)?;
        }
        Ok(())
    }

    /// Trains only the head. `examples` are encoded once, and their hidden states are reused in every epoch.
    fn train_head(&mut self, examples: &[TrainingExample], context: &ExecutionContext) -> Result<()> {
        let task = context.start_task("encoding", Some(examples.len() as u64));
        let mut examples = examples.to_vec();
        examples.shuffle(&mut self.rng);
        let encode = |batch| {
            let sentences: Vec<&MarkedSentence> =
                <[TrainingExample]>::iter(batch).map(|example| example.sentence).collect();
            task.advance(sentences.len() as u64)?;
            Ok((self.classifier.backbone.encode_sentences(&sentences)?, batch))
        };
        let mut batches = examples.par_chunks(BATCH_SIZE).map(encode).collect::<Result<Vec<_>>>()?;
        for _ in 0..HEAD_EPOCHS {
            context.check_cancelled()?;
            batches.shuffle(&mut self.rng);
            for (states, batch) in &batches {
                self.compute_gradients(states, batch)
                    .and_then(|gradients| self.head_optimizer.step(&gradients))
                    .map_err(encoder_error)?;
            }
        }
        Ok(())
    }

    /// Returns the gradients of the cross-entropy, whose derivative at a logit is `sigmoid(logit) - target`.
    fn compute_gradients(&self, states: &Tensor, examples: &[TrainingExample]) -> candle_core::Result<GradStore> {
        let logits = self.classifier.apply_head(states)?;
        let logit_gradients = logits
            .to_vec1()?
            .into_iter()
            .zip(examples)
            .map(|(logit, example)| (sigmoid(logit) - example.target) / BATCH_SIZE as f32);
        (Tensor::from_iter(logit_gradients, logits.device())? * logits)?.sum_all()?.backward()
    }

    fn apply_gradients(
        &mut self,
        mut shards: Vec<GradStore>,
        schedule_factor: f64,
        peak_learning_rate: f64,
    ) -> candle_core::Result<()> {
        let Some(mut total) = shards.pop() else { return Ok(()) };
        for variable in &self.variables {
            for part in shards.iter().filter_map(|shard| shard.get(variable)) {
                let sum = total.get(variable).map_or_else(|| Ok(part.clone()), |sum| sum + part)?;
                total.insert(variable, sum);
            }
        }
        self.layer_optimizers.par_iter_mut().try_for_each(|optimizer| {
            optimizer.set_learning_rate(schedule_factor * peak_learning_rate);
            optimizer.step(&total)
        })?;
        self.head_optimizer.set_learning_rate(schedule_factor * HEAD_LEARNING_RATE);
        self.head_optimizer.step(&total)
    }

    pub fn compute_logits(&self, sentences: &[&MarkedSentence], context: &ExecutionContext) -> Result<Vec<f32>> {
        self.classifier.compute_logits(sentences, context)
    }

    pub fn into_encoder(self) -> Result<Encoder> {
        Encoder::new(&self.classifier)
    }
}
