//! The pretrained model of a rule pack, and the file that bundles those of all packs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use surmise_common::Result;
use surmise_kernels::{dot, scale};
use surmise_tensors::{Tensor, TensorRecord, malformed_error};

use crate::analysis::CandidateAnalysis;
use crate::article_model::ArticleModel;
use crate::network::{Activations, ENCODING_SIZE, Markers, PairNetwork};
use crate::quantization::{dequantize, quantize};
use crate::stance::Stance;

/// The number of values in [`CandidateAnalysis::to_indicators`].
pub const INDICATOR_COUNT: usize = 3;

impl CandidateAnalysis {
    /// Returns whether the candidate is speculative, is only investigated, and has an unrelated negation, as 0 or 1.
    pub fn to_indicators(&self) -> [f32; INDICATOR_COUNT] {
        [self.stance == Stance::Speculative, self.stance == Stance::Investigated, self.has_unrelated_negation]
            .map(f32::from)
    }
}

/// The head of one relation on a [`PairNetwork`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NetworkHead {
    /// The entity types of the source and the target.
    pub markers: Markers,
    /// A weight for each value of the encoding.
    pub weights: Vec<f32>,
    /// A weight for each of [`CandidateAnalysis::to_indicators`].
    pub indicator_weights: [f32; INDICATOR_COUNT],
    /// A denial whose affirmative form has a lower logit denies some other relation.
    pub relevance_threshold: f32,
}

/// A network with the head of one relation.
#[derive(Clone, Debug)]
pub struct NetworkClassifier {
    /// The shared layers.
    pub network: Arc<PairNetwork>,
    /// The relation's head.
    pub head: NetworkHead,
}

impl NetworkClassifier {
    pub(crate) fn compute_logit(&self, analysis: &CandidateAnalysis, activations: &mut Activations) -> f32 {
        let NetworkHead { markers, weights, indicator_weights, .. } = &self.head;
        dot(weights, self.network.encode(&analysis.network_input, *markers, activations))
            + dot(indicator_weights, &analysis.to_indicators())
    }

    pub(crate) fn scale_logits(&mut self, factor: f32) {
        scale(&mut self.head.weights, factor);
        scale(&mut self.head.indicator_weights, factor);
        self.head.relevance_threshold *= factor;
    }

    pub(crate) fn from_record(head: NetworkHead, record: &TensorRecord) -> Result<Self> {
        if head.weights.len() != ENCODING_SIZE {
            return Err(malformed_error("the head of its network has another size than the encoding"));
        }
        Ok(Self { network: Arc::new(PairNetwork::from_record(record)?), head })
    }
}

/// The weight of one of a pack's rules.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RuleWeight {
    /// See [`LabelingFunctionInfo::condition_hash`](crate::LabelingFunctionInfo::condition_hash).
    pub condition_hash: u64,
    /// The class that the rule votes for.
    pub polarity: bool,
    /// What a vote adds to the logit.
    pub weight: f32,
}

/// A pack's model. A sentence's logit is the sum of the bias and the terms of the rules, the n-grams and the network.
#[derive(Clone, Debug)]
pub struct PackModel {
    /// The constant term.
    pub bias: f32,
    /// One for each of the pack's rules that read only the text.
    pub rule_weights: Vec<RuleWeight>,
    /// One for each hash bucket of the n-gram features.
    pub ngram_weights: Vec<f32>,
    /// The network.
    pub classifier: NetworkClassifier,
    /// Scores a pair in an article from the logits of its sentences.
    pub article_model: ArticleModel,
}

#[derive(Serialize, Deserialize)]
struct PackRecord {
    bias: f32,
    rule_weights: Vec<RuleWeight>,
    ngram_scale: f32,
    head: NetworkHead,
    article_model: ArticleModel,
}

impl PackModel {
    /// Adds the model to `bundle` as `name`. The packs of a bundle must share one network, which is stored once.
    pub fn write_to(&self, name: &str, bundle: &mut TensorRecord) -> Result<()> {
        let ngrams = quantize(&self.ngram_weights);
        self.classifier.network.write_to(bundle);
        bundle.put_tensor(format!("{name}/ngram_weights"), Tensor::from_values(ngrams.bytes));
        let record = PackRecord {
            bias: self.bias,
            rule_weights: self.rule_weights.clone(),
            ngram_scale: ngrams.scale,
            head: self.classifier.head.clone(),
            article_model: self.article_model.clone(),
        };
        bundle.put_metadata(name, record)
    }

    /// Reads the model `name` of `bundle`.
    pub fn from_bundle(name: &str, bundle: &TensorRecord) -> Result<Self> {
        let PackRecord { bias, rule_weights, ngram_scale, head, article_model } = bundle.get_metadata(name)?;
        let ngram_weights = dequantize(&bundle.get_values(&format!("{name}/ngram_weights"))?, ngram_scale).collect();
        let classifier = NetworkClassifier::from_record(head, bundle)?;
        Ok(Self { bias, rule_weights, ngram_weights, classifier, article_model })
    }
}
