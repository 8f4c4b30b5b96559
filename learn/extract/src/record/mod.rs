//! The stored form of an [`ExtractionModel`]: metadata and named tensors. docs/format.md lists them.

pub mod v1;

use serde::{Deserialize, Serialize};
use surmise_common::Result;
use surmise_tensors::{Dtype, Tensor, TensorRecord};

use crate::encoder::Encoder;
use crate::encoder_weights::{EncoderLayout, EncoderWeights, HalfTensor, SpecialTokens};
use crate::label_model::LabelModel;
use crate::model::{ExtractionModel, WeightedEncoder};
use crate::pack::{NetworkClassifier, NetworkHead};
use crate::scorer::{LinearScorer, VoteWeights};
use crate::teacher::TeacherScores;

#[derive(Serialize, Deserialize)]
struct ScorerRecord {
    label_model_intercept: f32,
    prior: f32,
    generative_weight: f32,
    text_bias: f32,
    graph_bias: f32,
    /// Absent in the models of version 0.1.0.
    #[serde(default)]
    uses_stance: bool,
}

#[derive(Serialize, Deserialize)]
struct EncoderRecord {
    weight: f32,
    #[serde(flatten)]
    layout: EncoderLayout,
    head_count: u32,
    epsilon: f32,
    start_tokens: Vec<u32>,
    end_tokens: Vec<u32>,
    source_marker: Vec<u32>,
    target_marker: Vec<u32>,
}

impl ExtractionModel {
    /// Returns the stored form, which borrows the weights.
    pub fn to_record(&self) -> Result<TensorRecord<'_>> {
        let (
            LinearScorer { label_model, text, graph, ngram_weights, network, teacher_scores, uses_stance },
            mut record,
        ) = (&self.scorer, TensorRecord::default());
        let scorer = ScorerRecord {
            label_model_intercept: label_model.intercept,
            prior: label_model.prior,
            generative_weight: label_model.generative_weight,
            text_bias: text.bias,
            graph_bias: graph.bias,
            uses_stance: *uses_stance,
        };
        record.put_metadata("scorer", scorer)?;
        record.put_tensor("rule_weights/label_model", Tensor::from_slice(&label_model.weights));
        record.put_tensor("rule_weights/text", Tensor::from_slice(&text.weights));
        record.put_tensor("rule_weights/graph", Tensor::from_slice(&graph.weights));
        record.put_tensor("ngram_weights", Tensor::from_slice(ngram_weights));
        record.put_metadata("article_model", &self.article_model)?;
        if let Some(classifier) = network {
            record.put_metadata("network_head", &classifier.head)?;
            classifier.network.write_to(&mut record);
        }
        teacher_scores.write_to(&mut record)?;
        if let Some(encoder) = &self.encoder {
            write_encoder(encoder, &mut record)?;
        }
        Ok(record)
    }

    /// Reads the output of [`Self::to_record`] or [`v1::ArchivedModel::upgrade`].
    pub fn from_record(record: &TensorRecord) -> Result<Self> {
        let stored: ScorerRecord = record.get_metadata("scorer")?;
        let head: Option<NetworkHead> = record.get_metadata("network_head")?;
        let scorer = LinearScorer {
            label_model: LabelModel {
                weights: record.get_values("rule_weights/label_model")?,
                intercept: stored.label_model_intercept,
                prior: stored.prior,
                generative_weight: stored.generative_weight,
            },
            text: VoteWeights { weights: record.get_values("rule_weights/text")?, bias: stored.text_bias },
            graph: VoteWeights { weights: record.get_values("rule_weights/graph")?, bias: stored.graph_bias },
            ngram_weights: record.get_values("ngram_weights")?,
            network: head.map(|head| NetworkClassifier::from_record(head, record)).transpose()?,
            teacher_scores: TeacherScores::from_record(record)?,
            uses_stance: stored.uses_stance,
        };
        let encoder: Option<EncoderRecord> = record.get_metadata("encoder")?;
        let encoder = encoder.map(|encoder| read_encoder(encoder, record)).transpose()?;
        Ok(Self { scorer, encoder, article_model: record.get_metadata("article_model")? })
    }
}

fn write_encoder<'a>(weighted: &'a WeightedEncoder, record: &mut TensorRecord<'a>) -> Result<()> {
    let EncoderWeights { tokenizer, special_tokens, head_count, epsilon, tensors } = weighted.encoder.weights();
    let (SpecialTokens { start, end, source_marker, target_marker }, layout) =
        (special_tokens.clone(), EncoderLayout::from_tensor_count(tensors.len()));
    for (name, HalfTensor { shape, bytes }) in layout.list_tensor_names().zip(tensors) {
        record.put_tensor(name, Tensor { dtype: Dtype::F16, shape: shape.clone(), bytes: bytes.into() });
    }
    record.put_tensor("encoder/tokenizer", Tensor::from_slice(tokenizer.as_bytes()));
    let stored = EncoderRecord {
        weight: weighted.weight,
        layout,
        head_count: *head_count,
        epsilon: *epsilon,
        start_tokens: start,
        end_tokens: end,
        source_marker,
        target_marker,
    };
    record.put_metadata("encoder", stored)
}

fn read_encoder(stored: EncoderRecord, record: &TensorRecord) -> Result<WeightedEncoder> {
    let read_tensor = |name: String| {
        let Tensor { shape, bytes, .. } = record.get_tensor(&name, Dtype::F16)?;
        Ok(HalfTensor { shape: shape.clone(), bytes: bytes.to_vec() })
    };
    let weights = EncoderWeights {
        tokenizer: record.get_text("encoder/tokenizer")?.to_owned(),
        special_tokens: SpecialTokens {
            start: stored.start_tokens,
            end: stored.end_tokens,
            source_marker: stored.source_marker,
            target_marker: stored.target_marker,
        },
        head_count: stored.head_count,
        epsilon: stored.epsilon,
        tensors: stored.layout.list_tensor_names().map(read_tensor).collect::<Result<_>>()?,
    };
    Ok(WeightedEncoder { encoder: Encoder::from_weights(weights)?, weight: stored.weight })
}
