//! A classifier on a pretrained transformer. Typed markers replace the two mentions, and a linear head reads the
//! states of the first token and of the markers.

mod bert;
mod checkpoint;
mod entailment;
mod fused;
mod hub;
mod pytorch;
mod training;

use std::fmt::Display;
use std::sync::OnceLock;

use candle_core::{DType, Device, Tensor};
use rayon::prelude::*;
use surmise_common::{Error, ExecutionContext, Result};
use tokenizers::{EncodeOptions, Tokenizer};

use crate::encoder_weights::{EncoderWeights, HalfTensor, SpecialTokens};
use crate::marked_sentence::MarkedSentence;
use bert::{Bert, TokenSequence};
use checkpoint::Checkpoint;
pub(crate) use entailment::EntailmentModel;
pub(crate) use training::{EncoderTrainer, TrainingExample};

/// The maximum token counts before, between and after the mentions.
const MAX_SEGMENT_TOKENS: [usize; 3] = [48, 80, 48];

/// Sentences per batch: large enough for efficient matrix products, small enough for the CPU cache.
const BATCH_SIZE: usize = 16;

fn encoder_error(cause: impl Display) -> Error {
    Error::data(format!("the encoder failed: {cause}"))
}

/// A pretrained transformer with its tokenizer.
#[derive(Clone)]
pub struct PretrainedEncoder {
    bert: Bert,
    tokenizer: Tokenizer,
    special_tokens: SpecialTokens,
}

/// Returns the token ids of `text`, whatever padding and truncation the tokenizer's file sets.
fn encode_text(tokenizer: &Tokenizer, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
    let options =
        EncodeOptions::default().with_add_special_tokens(add_special_tokens).without_padding().without_truncation();
    let mut tokens = Vec::new();
    tokenizer.encode_into(text, &options, &mut tokens).map_err(encoder_error)?;
    Ok(tokens.into_iter().map(|token| token.id()).collect())
}

impl PretrainedEncoder {
    /// Loads `model`, a directory or a hub name. `entity_types` are the marker words for the source and the target.
    pub fn load(model: &str, entity_types: [&str; 2], context: &ExecutionContext) -> Result<Self> {
        let Checkpoint { bert, tokenizer, boundary_tokens: [start_token, end_token], .. } =
            Checkpoint::load(model, context)?;
        let tokenize = |text: &str, add_special_tokens| encode_text(&tokenizer, text, add_special_tokens);
        let [source, target] = entity_types.map(str::to_lowercase);
        let special_tokens = SpecialTokens {
            start: vec![start_token],
            end: vec![end_token],
            source_marker: tokenize(&format!(" @ {source} @"), false)?,
            target_marker: tokenize(&format!(" # {target} #"), false)?,
        };
        Ok(Self { bert, tokenizer, special_tokens })
    }

    fn tokenize_sentence(&self, sentence: &MarkedSentence) -> Result<TokenSequence> {
        let SpecialTokens { start: start_token, end: end_token, source_marker: source, target_marker: target } =
            &self.special_tokens;
        let token_budget = self
            .bert
            .max_tokens()
            .map_err(encoder_error)?
            .saturating_sub(start_token.len() + end_token.len() + source.len() + target.len());
        let mut sequence = TokenSequence { tokens: start_token.clone(), pooling_indices: [0; 3] };
        for (index, segment) in sentence.split_segments().iter().enumerate() {
            let tokens = encode_text(&self.tokenizer, segment.trim_end(), false)?;
            let kept_count = tokens.len().min(MAX_SEGMENT_TOKENS[index]).min(token_budget / 3);
            // Truncation drops the tokens farthest from the mentions.
            let leading_count = [0, kept_count / 2, kept_count][index];
            sequence
                .tokens
                .extend(tokens[..leading_count].iter().chain(&tokens[tokens.len() - (kept_count - leading_count)..]));
            if index < 2 {
                let is_source = (sentence.source <= sentence.target) == (index == 0);
                sequence.pooling_indices[if is_source { 1 } else { 2 }] = sequence.tokens.len();
                sequence.tokens.extend(if is_source { source } else { target });
            }
        }
        sequence.tokens.extend(end_token);
        Ok(sequence)
    }

    /// Returns one row of hidden states for each of `sentences`.
    fn encode_sentences(&self, sentences: &[&MarkedSentence]) -> Result<Tensor> {
        let sequences =
            sentences.iter().map(|sentence| self.tokenize_sentence(sentence)).collect::<Result<Vec<_>>>()?;
        self.bert.encode_sequences(&sequences.iter().collect::<Vec<_>>()).map_err(encoder_error)
    }
}

/// A transformer and its head.
#[derive(Clone)]
struct SequenceClassifier {
    backbone: PretrainedEncoder,
    /// A weight and a bias.
    head: [Tensor; 2],
}

impl SequenceClassifier {
    fn apply_head(&self, states: &Tensor) -> candle_core::Result<Tensor> {
        fused::apply_linear(states, &self.head[0], &self.head[1])?.flatten_all()
    }

    fn compute_logits(&self, sentences: &[&MarkedSentence], context: &ExecutionContext) -> Result<Vec<f32>> {
        let score_batch = |sentences: &[&MarkedSentence]| {
            context.check_cancelled()?;
            self.apply_head(&self.backbone.encode_sentences(sentences)?)
                .and_then(|logits| logits.to_vec1())
                .map_err(encoder_error)
        };
        Ok(sentences.par_chunks(BATCH_SIZE).map(score_batch).collect::<Result<Vec<Vec<f32>>>>()?.concat())
    }
}

/// A trained classifier, which is built from its weights on first use.
pub(crate) struct Encoder {
    weights: EncoderWeights,
    classifier: OnceLock<Result<SequenceClassifier>>,
}

impl Encoder {
    fn new(SequenceClassifier { backbone, head }: &SequenceClassifier) -> Result<Self> {
        let serialize_tensor = |tensor: &Tensor| {
            let mut bytes = Vec::new();
            tensor.to_dtype(DType::F16)?.write_bytes(&mut bytes)?;
            Ok(HalfTensor { shape: tensor.dims().to_vec(), bytes })
        };
        Self::from_weights(EncoderWeights {
            tokenizer: tokenizers::to_json(&backbone.tokenizer).map_err(encoder_error)?,
            special_tokens: backbone.special_tokens.clone(),
            head_count: backbone.bert.head_count as u32,
            epsilon: backbone.bert.epsilon,
            tensors: backbone
                .bert
                .tensors
                .iter()
                .chain(head)
                .map(serialize_tensor)
                .collect::<candle_core::Result<_>>()
                .map_err(encoder_error)?,
        })
    }

    pub fn from_weights(weights: EncoderWeights) -> Result<Self> {
        Ok(Self { weights, classifier: OnceLock::new() })
    }

    pub fn weights(&self) -> &EncoderWeights {
        &self.weights
    }

    fn load_classifier(&self) -> Result<SequenceClassifier> {
        let deserialize_tensor = |HalfTensor { shape, bytes }: &HalfTensor| {
            Tensor::from_raw_buffer(bytes, DType::F16, shape, &Device::Cpu)?.to_dtype(DType::F32)
        };
        let mut tensors = self
            .weights
            .tensors
            .iter()
            .map(deserialize_tensor)
            .collect::<candle_core::Result<Vec<_>>>()
            .map_err(encoder_error)?;
        let head = tensors
            .split_off(tensors.len().saturating_sub(2))
            .try_into()
            .map_err(|_| encoder_error("it has no head"))?;
        let tokenizer = tokenizers::from_str(&self.weights.tokenizer).map_err(encoder_error)?;
        let bert = Bert { head_count: self.weights.head_count as usize, epsilon: self.weights.epsilon, tensors };
        bert.validate_shapes().map_err(encoder_error)?;
        Ok(SequenceClassifier {
            backbone: PretrainedEncoder { bert, tokenizer, special_tokens: self.weights.special_tokens.clone() },
            head,
        })
    }

    /// Returns the logit of each of `sentences`.
    pub fn compute_logits(&self, sentences: &[&MarkedSentence], context: &ExecutionContext) -> Result<Vec<f32>> {
        self.classifier
            .get_or_init(|| self.load_classifier())
            .as_ref()
            .map_err(Error::clone)?
            .compute_logits(sentences, context)
    }
}

#[cfg(test)]
mod tests;
