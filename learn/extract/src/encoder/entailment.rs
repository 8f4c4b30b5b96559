//! A natural language inference (NLI) model in RoBERTa's layout, which says whether a premise entails a hypothesis.

use candle_core::{DType, Tensor};
use rayon::prelude::*;
use surmise_common::{Error, ExecutionContext, Reservation, Result};
use surmise_kernels::log_sum_exp;

use super::bert::TokenSequence;
use super::checkpoint::Checkpoint;
use super::fused::apply_linear;
use super::{BATCH_SIZE, encode_text, encoder_error};

const MAX_PREMISE_TOKENS: usize = 160;
const CLASSIFIER_TENSORS: [&str; 4] =
    ["classifier.dense.weight", "classifier.dense.bias", "classifier.out_proj.weight", "classifier.out_proj.bias"];

pub(crate) struct EntailmentModel {
    checkpoint: Checkpoint,
    /// In the order of [`CLASSIFIER_TENSORS`].
    classifier: Vec<Tensor>,
    entailment_class: usize,
    _memory: Reservation,
}

impl EntailmentModel {
    /// Loads `model`, a directory or a hub name.
    pub fn load(model: &str, context: &ExecutionContext) -> Result<Self> {
        let checkpoint = Checkpoint::load(model, context)?;
        let hidden_size = checkpoint.bert.hidden_size().map_err(encoder_error)?;
        let classes = &checkpoint.config.id2label;
        let shapes: [&[usize]; 4] =
            [&[hidden_size; 2], &[hidden_size], &[classes.len(), hidden_size], &[classes.len()]];
        let classifier = CLASSIFIER_TENSORS.iter().zip(shapes).map(|(name, shape)| {
            checkpoint.classifier_tensors.get(*name).filter(|tensor| tensor.dims() == shape)?.to_dtype(DType::F32).ok()
        });
        let entailment_class = (0..classes.len())
            .find(|class| classes.get(class).is_some_and(|label| label.eq_ignore_ascii_case("entailment")));
        let (Some(classifier), Some(entailment_class)) = (classifier.collect(), entailment_class) else {
            return Err(Error::data(format!(
                "option `teacher`: `{model}` is not a RoBERTa sequence classifier with the class `entailment`"
            )));
        };
        let _memory = context.reserve_memory(checkpoint.bert.estimate_memory_bytes())?;
        Ok(Self { checkpoint, classifier, entailment_class, _memory })
    }

    fn tokenize_pair(&self, premise: &str, hypothesis: &str) -> Result<TokenSequence> {
        let Checkpoint { tokenizer, bert, boundary_tokens: [start, end], .. } = &self.checkpoint;
        let (mut premise, mut hypothesis) =
            (encode_text(tokenizer, premise, false)?, encode_text(tokenizer, hypothesis, false)?);
        let token_budget = bert.max_tokens().map_err(encoder_error)?.saturating_sub([start, end, end, end].len());
        hypothesis.truncate(token_budget / 2);
        premise.truncate(MAX_PREMISE_TOKENS.min(token_budget - hypothesis.len()));
        let tokens = [&[*start][..], &premise, &[*end, *end], &hypothesis, &[*end]].concat();
        Ok(TokenSequence { tokens, pooling_indices: [0; 3] })
    }

    fn classify_sequences(&self, sequences: &[TokenSequence]) -> candle_core::Result<Vec<Vec<f32>>> {
        let bert = &self.checkpoint.bert;
        let states =
            bert.encode_sequences(&Vec::from_iter(sequences))?.narrow(1, 0, bert.hidden_size()?)?.contiguous()?;
        let hidden = apply_linear(&states, &self.classifier[0], &self.classifier[1])?.tanh()?;
        apply_linear(&hidden, &self.classifier[2], &self.classifier[3])?.to_vec2()
    }

    /// Returns, for each pair of a premise and a hypothesis, the logit of entailment against the other classes.
    pub fn compute_logits(&self, statements: &[(&str, String)], context: &ExecutionContext) -> Result<Vec<f32>> {
        let task = context.start_task("Labelling a sample with the teacher", Some(statements.len() as u64));
        let score_batch = |batch: &[(&str, String)]| {
            task.advance(batch.len() as u64)?;
            let sequences = batch.iter().map(|(premise, hypothesis)| self.tokenize_pair(premise, hypothesis));
            let scores = self.classify_sequences(&sequences.collect::<Result<Vec<_>>>()?).map_err(encoder_error)?;
            let logits =
                scores.into_iter().map(|mut scores| scores.swap_remove(self.entailment_class) - log_sum_exp(&scores));
            Ok(logits.collect())
        };
        // The model is large, so half a batch keeps cancellation prompt.
        Ok(statements.par_chunks(BATCH_SIZE / 2).map(score_batch).collect::<Result<Vec<Vec<f32>>>>()?.concat())
    }
}
