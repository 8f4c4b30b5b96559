//! The rkyv layout in which version 0.1.0 stored a model, and its conversion to layout 2.
//!
//! These types are frozen: the order and types of their fields are the layout. Arrays of floats are declared as bytes,
//! so that the conversion can borrow them.

use rkyv::Archive;
use rkyv::tuple::ArchivedTuple2;
use serde_json::json;
use surmise_common::Result;
use surmise_tensors::{Dtype, Tensor, TensorRecord};

use crate::encoder_weights::EncoderLayout;

type Floats = Vec<[u8; 4]>;

/// A linear scorer, and an optional encoder with its weight.
#[derive(Archive)]
pub struct Model {
    scorer: LinearScorer,
    encoder: Option<(Encoder, f32)>,
}

#[derive(Archive)]
struct LinearScorer {
    label_model: LabelModel,
    text: VoteWeights,
    graph: VoteWeights,
    ngram_weights: Floats,
}

#[derive(Archive)]
struct LabelModel {
    weights: Floats,
    intercept: f32,
    prior: f32,
    generative_weight: f32,
}

#[derive(Archive)]
struct VoteWeights {
    weights: Floats,
    bias: f32,
}

#[derive(Archive)]
struct Encoder {
    tokenizer: String,
    start_tokens: Vec<u32>,
    end_tokens: Vec<u32>,
    source_marker: Vec<u32>,
    target_marker: Vec<u32>,
    head_count: u32,
    epsilon: f32,
    /// The shape of each tensor, and its values as 16-bit floats.
    tensors: Vec<(Vec<u32>, Vec<u8>)>,
}

impl ArchivedModel {
    /// Returns the equivalent record of layout 2.
    pub fn upgrade(&self) -> Result<TensorRecord<'_>> {
        let (ArchivedLinearScorer { label_model, text, graph, ngram_weights }, mut record) =
            (&self.scorer, TensorRecord::default());
        let scorer = json!({
            "label_model_intercept": label_model.intercept.to_native(),
            "prior": label_model.prior.to_native(),
            "generative_weight": label_model.generative_weight.to_native(),
            "text_bias": text.bias.to_native(),
            "graph_bias": graph.bias.to_native(),
        });
        record.put_metadata("scorer", scorer)?;
        for (name, weights) in [
            ("rule_weights/label_model", &label_model.weights),
            ("rule_weights/text", &text.weights),
            ("rule_weights/graph", &graph.weights),
            ("ngram_weights", ngram_weights),
        ] {
            record.put_tensor(name, Tensor::from_bytes::<f32>(weights.as_flattened()));
        }
        if let Some(ArchivedTuple2(encoder, weight)) = self.encoder.as_ref() {
            encoder.upgrade(weight.to_native(), &mut record)?;
        }
        Ok(record)
    }
}

impl ArchivedEncoder {
    fn upgrade<'a>(&'a self, weight: f32, record: &mut TensorRecord<'a>) -> Result<()> {
        let layout = EncoderLayout::from_tensor_count(self.tensors.len());
        for (name, ArchivedTuple2(shape, bytes)) in layout.list_tensor_names().zip(self.tensors.iter()) {
            let shape = shape.iter().map(|size| size.to_native() as usize).collect();
            record.put_tensor(name, Tensor { dtype: Dtype::F16, shape, bytes: bytes.as_slice().into() });
        }
        record.put_tensor("encoder/tokenizer", Tensor::from_slice(self.tokenizer.as_bytes()));
        let to_native = |tokens: &[rkyv::Archived<u32>]| Vec::from_iter(tokens.iter().map(|token| token.to_native()));
        let metadata = json!({
            "weight": weight,
            "layer_count": layout.layer_count,
            "head_count": self.head_count.to_native(),
            "epsilon": self.epsilon.to_native(),
            "start_tokens": to_native(&self.start_tokens),
            "end_tokens": to_native(&self.end_tokens),
            "source_marker": to_native(&self.source_marker),
            "target_marker": to_native(&self.target_marker),
        });
        record.put_metadata("encoder", metadata)
    }
}
