//! Reads a pretrained model in any of the file layouts of the transformers library.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::Path;

use candle_core::{Device, Tensor};
use serde_json::{Map, Value, json};
use surmise_common::{Error, ExecutionContext, Result};
use tokenizers::Tokenizer;

use super::bert::{Bert, Config};
use super::hub::ModelSource;
use super::{encode_text, pytorch};

const LAYOUT_HINT: &str = "Choose a BERT-family model with config.json, tokenizer.json or vocab.txt, and \
    model.safetensors or pytorch_model.bin";

/// A pretrained transformer with its tokenizer.
pub(super) struct Checkpoint {
    pub config: Config,
    pub bert: Bert,
    pub tokenizer: Tokenizer,
    /// The tokens that start and end a sequence.
    pub boundary_tokens: [u32; 2],
    /// The tensors of the checkpoint's own classifier, by name.
    pub classifier_tensors: HashMap<String, Tensor>,
}

fn to_data_error(cause: impl Display) -> Error {
    Error::data(cause.to_string())
}

impl Checkpoint {
    /// Loads `model`, a directory or a hub name.
    pub fn load(model: &str, context: &ExecutionContext) -> Result<Self> {
        let mut source = ModelSource::new(model, context)?;
        let add_hint = |error: Error| {
            Error::data(format!("the model `{model}` cannot be used: {}. {LAYOUT_HINT}", error.message()))
        };
        let mut find_required = |names: &[&str]| {
            source.find_file(names)?.ok_or_else(|| add_hint(Error::data(format!("it has no {}", names.join(" or ")))))
        };
        let config_path = find_required(&["config.json"])?;
        let tokenizer_path = find_required(&["tokenizer.json", "vocab.txt"])?;
        let weights_path = find_required(&["model.safetensors", "pytorch_model.bin"])?;
        let tokenizer_config_path =
            if tokenizer_path.ends_with("vocab.txt") { source.find_file(&["tokenizer_config.json"])? } else { None };
        let _memory = context.reserve_memory(2 * std::fs::metadata(&weights_path)?.len() as usize)?;
        let read_files = || {
            let config = serde_json::from_slice(&std::fs::read(config_path)?).map_err(to_data_error)?;
            let tokenizer = read_tokenizer(&tokenizer_path, tokenizer_config_path.as_deref())?;
            let mut tensors = match weights_path.ends_with("model.safetensors") {
                true => candle_core::safetensors::load(&weights_path, &Device::Cpu),
                false => pytorch::read_tensors(&weights_path),
            }
            .map_err(to_data_error)?;
            let bert = Bert::new(&config, &tensors).map_err(to_data_error)?;
            let boundary_tokens = encode_text(&tokenizer, "", true)?
                .try_into()
                .map_err(|_| Error::data("it has no start and end tokens"))?;
            tensors.retain(|name, _| name.starts_with("classifier."));
            Ok(Self { config, bert, tokenizer, boundary_tokens, classifier_tensors: tensors })
        };
        read_files().map_err(add_hint)
    }
}

/// Reads a `tokenizer.json`, or builds BERT's tokenizer from a `vocab.txt` and its `tokenizer_config.json`.
fn read_tokenizer(path: &Path, config_path: Option<&Path>) -> Result<Tokenizer> {
    let text = std::fs::read_to_string(path)?;
    if path.ends_with("tokenizer.json") {
        return tokenizers::from_str(&text).map_err(to_data_error);
    }
    let config: Value = match config_path {
        Some(path) => serde_json::from_slice(&std::fs::read(path)?).map_err(to_data_error)?,
        None => Value::Null,
    };
    // BioBERT is cased, and does not say so.
    let is_cased =
        text.lines().any(|token| !token.starts_with('[') && token.contains(|c: char| c.is_ascii_uppercase()));
    let vocabulary: Map<String, Value> =
        text.lines().zip(0u32..).map(|(token, id)| (token.to_owned(), id.into())).collect();
    let describe_token = |token: &str| {
        vocabulary
            .get(token)
            .map(|id| json!([token, id]))
            .ok_or_else(|| Error::data(format!("its vocab.txt has no {token}")))
    };
    describe_token("[UNK]")?;
    let tokenizer = json!({
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": true,
            "handle_chinese_chars": true,
            "strip_accents": config["strip_accents"],
            "lowercase": config["do_lower_case"].as_bool().unwrap_or(!is_cased),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": describe_token("[CLS]")?, "sep": describe_token("[SEP]")?},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocabulary,
        },
    });
    tokenizers::from_str(&tokenizer.to_string()).map_err(to_data_error)
}
