//! A trained encoder as plain data. Self-contained: it does not need the original model files.

/// The token ids that the encoder adds to a sentence.
#[derive(Clone)]
pub(crate) struct SpecialTokens {
    pub start: Vec<u32>,
    pub end: Vec<u32>,
    /// Replaces the source's mention.
    pub source_marker: Vec<u32>,
    /// Replaces the target's mention.
    pub target_marker: Vec<u32>,
}

/// A row-major tensor of little-endian 16-bit floats.
pub(crate) struct HalfTensor {
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

pub(crate) struct EncoderWeights {
    /// The tokenizer, as JSON.
    pub tokenizer: String,
    pub special_tokens: SpecialTokens,
    pub head_count: u32,
    pub epsilon: f32,
    /// In the order of [`EncoderLayout::list_tensor_names`].
    pub tensors: Vec<HalfTensor>,
}

const EMBEDDING_TENSORS: [&str; 4] = ["words", "positions", "norm/weight", "norm/bias"];
const SUBLAYERS: [&str; 6] = ["qkv", "attention_output", "attention_norm", "intermediate", "output", "output_norm"];
const PARAMETERS: [&str; 2] = ["weight", "bias"];

/// The layers of an encoder.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct EncoderLayout {
    pub layer_count: usize,
    /// Whether the embeddings are projected to the width of the layers.
    #[serde(default)]
    pub has_projection: bool,
}

impl EncoderLayout {
    pub fn from_tensor_count(tensor_count: usize) -> Self {
        let module_count = (tensor_count.saturating_sub(EMBEDDING_TENSORS.len()) / PARAMETERS.len()).saturating_sub(1);
        Self {
            layer_count: module_count / SUBLAYERS.len(),
            has_projection: !module_count.is_multiple_of(SUBLAYERS.len()),
        }
    }

    /// Returns the stored names of the tensors: the embeddings, the layers, any projection, and the head.
    pub fn list_tensor_names(self) -> impl Iterator<Item = String> {
        let sublayers =
            (0..self.layer_count).flat_map(|layer| SUBLAYERS.map(|sublayer| format!("layer_{layer}/{sublayer}")));
        let modules = sublayers.chain(self.has_projection.then(|| "projection".to_owned())).chain(["head".to_owned()]);
        let parameters = modules.flat_map(|module| PARAMETERS.map(|parameter| format!("encoder/{module}/{parameter}")));
        EMBEDDING_TENSORS.into_iter().map(|name| format!("encoder/embeddings/{name}")).chain(parameters)
    }
}
