use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use surmise_kernels::{create_rng, sample_normal_vector};

use super::*;
use crate::{CandidateExample, ExtractionModel, Span, TrainingSettings};

const WORDS: [&str; 11] = ["[UNK]", "[CLS]", "[SEP]", "@", "#", "a", "b", "causes", "ignores", "often", "today"];

/// Writes a small BERT with random weights, in the layout of the hub.
fn write_model(directory: &Path) {
    let config = json!({"model_type": "bert", "num_attention_heads": 2, "num_hidden_layers": 2, "hidden_act": "gelu"});
    let tokenizer = json!({
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 1]},
        "model": {"type": "WordLevel", "unk_token": "[UNK]", "vocab": WORDS.into_iter().zip(0..).collect::<HashMap<_, u32>>()},
    });
    let (rng, mut tensors) = (&mut create_rng(0, 0), HashMap::new());
    let mut add = |name: String, rows: usize| {
        let weight = match rows {
            0 => Tensor::ones(16, DType::F32, &Device::Cpu),
            _ => Tensor::from_vec(sample_normal_vector(rng, rows * 16, 0.25), (rows, 16), &Device::Cpu),
        };
        tensors.insert(format!("bert.{name}.weight"), weight.unwrap());
        tensors.insert(format!("bert.{name}.bias"), Tensor::zeros(16, DType::F32, &Device::Cpu).unwrap());
    };
    for (name, rows) in [("word_embeddings", WORDS.len()), ("position_embeddings", 20), ("LayerNorm", 0)] {
        add(format!("embeddings.{name}"), rows);
    }
    for (layer, part) in (0..2).flat_map(|layer| bert::BERT_SUBLAYERS.map(|part| (layer, part))) {
        add(format!("encoder.layer.{layer}.{part}"), if part.ends_with("Norm") { 0 } else { 16 });
    }
    std::fs::write(directory.join("config.json"), config.to_string()).unwrap();
    std::fs::write(directory.join("tokenizer.json"), tokenizer.to_string()).unwrap();
    candle_core::safetensors::save(&tensors, directory.join("model.safetensors")).unwrap();
}

fn build_sentence(segments: [&str; 3], source_first: bool) -> MarkedSentence {
    let mut mentions =
        [segments[0].len(), segments[0].len() + 1 + segments[1].len()].map(|start| Span::new(start, start + 1));
    if !source_first {
        mentions.reverse();
    }
    MarkedSentence { text: segments.join("x"), source: mentions[0], target: mentions[1] }
}

#[test]
fn serialized_encoder_classifies_from_text_alone() {
    let (directory, context) = (tempfile::tempdir().unwrap(), ExecutionContext::default());
    write_model(directory.path());
    let encoder = Some(PretrainedEncoder::load(directory.path().to_str().unwrap(), ["A", "B"], &context).unwrap());
    let example = |group: u64| {
        let (label, after) = (group.is_multiple_of(2), "today ".repeat(group as usize % 7));
        let marked_sentence =
            Some(Arc::new(build_sentence(["", if label { " causes" } else { " ignores" }, &after], true)));
        CandidateExample { label: Some(label), group, sentence: marked_sentence, ..CandidateExample::default() }
    };
    let examples: Vec<CandidateExample> = (0..800).map(example).collect();
    for fine_tune in [true, false] {
        let settings = TrainingSettings { encoder: encoder.clone(), fine_tune, ..TrainingSettings::default() };
        let trained = ExtractionModel::train(&examples, &[], &settings, &context).unwrap();
        let bytes = trained.to_record().unwrap().to_bytes().unwrap();
        let model = ExtractionModel::from_record(&surmise_tensors::TensorRecord::from_bytes(&bytes).unwrap()).unwrap();
        let scores = model.score_examples(&Vec::from_iter(&examples[..14]), &context).unwrap();
        let logits = Vec::from_iter(scores.iter().map(|score| score.logit));
        let labels: Vec<bool> = (0..14).map(|group| group % 2 == 0).collect();
        assert!(surmise_kernels::metrics::compute_auroc(&logits, &labels).unwrap() > 0.95, "{logits:?}");
    }
}

#[test]
fn empty_model_directory_error_lists_required_files() {
    let directory = tempfile::tempdir().unwrap();
    let error = PretrainedEncoder::load(directory.path().to_str().unwrap(), ["A", "B"], &ExecutionContext::default())
        .err()
        .unwrap();
    assert!(error.message().contains("model.safetensors"), "{error}");
}

#[test]
#[ignore = "downloads 90 MB"]
fn minilm_hidden_states_match_transformers_library() {
    let model = PretrainedEncoder::load(
        "sentence-transformers/all-MiniLM-L6-v2",
        ["Disease", "Gene"],
        &ExecutionContext::default(),
    )
    .unwrap();
    let sentence = build_sentence(["Variants of ", " are linked to ", " in children."], false);
    let states = model
        .encode_sentences(&[&build_sentence(["", " or ", ""], true), &sentence])
        .unwrap()
        .to_vec2::<f32>()
        .unwrap();
    // Components 0, 100 and 383 of `last_hidden_state` at the first token, the first @ and the first #.
    let expected = [[-0.10169, -0.14344, 0.13256], [-0.29147, 0.29696, 0.29959], [-0.09559, -0.00106, -0.29622]];
    for (state, expected) in states[1].chunks(384).zip(expected) {
        assert!([0, 100, 383].into_iter().zip(expected).all(|(index, value)| (state[index] - value).abs() < 1e-4));
    }
}
