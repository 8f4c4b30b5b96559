//! A BERT-family transformer on candle: BERT, RoBERTa, DistilBERT and models that share their layout.

use std::collections::HashMap;
use std::sync::Arc;

use candle_core::{DType, Result, Tensor, bail};

use super::fused::{apply_attention, apply_gelu, apply_layer_norm, apply_linear, apply_sum};

/// The fields of `config.json` that cannot be inferred from the shapes of the weights.
#[derive(serde::Deserialize)]
pub(super) struct Config {
    /// Checkpoints from before 2020, such as BioBERT, have none.
    model_type: Option<String>,
    #[serde(alias = "n_heads")]
    num_attention_heads: usize,
    #[serde(alias = "n_layers")]
    num_hidden_layers: usize,
    layer_norm_eps: Option<f32>,
    #[serde(alias = "activation")]
    hidden_act: String,
    position_embedding_type: Option<String>,
    /// The classes of a sequence classifier, by index.
    #[serde(default)]
    pub id2label: HashMap<usize, String>,
}

/// The tensors before the first layer's: word and position embeddings, and their normalisation.
pub(super) const EMBEDDING_TENSORS: usize = 4;
const LAYER_TENSORS: usize = 12;

/// The tensor names of a layer's sublayers. The first three are fused into one QKV projection.
pub(super) const BERT_SUBLAYERS: [&str; 8] = [
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
];
const DISTILBERT_SUBLAYERS: [&str; 8] = [
    "attention.q_lin",
    "attention.k_lin",
    "attention.v_lin",
    "attention.out_lin",
    "sa_layer_norm",
    "ffn.lin1",
    "ffn.lin2",
    "output_layer_norm",
];

#[derive(Clone)]
pub(super) struct Bert {
    pub head_count: usize,
    pub epsilon: f32,
    /// The embeddings; for each layer, a weight and a bias for each of its six sublayers; and, if the embeddings are
    /// narrower than the layers, as in ELECTRA, the weight and the bias of their projection.
    pub tensors: Vec<Tensor>,
}

/// The token ids of a sentence, and the indices of the three tokens whose hidden states are pooled.
#[derive(Clone, Debug)]
pub(super) struct TokenSequence {
    pub tokens: Vec<u32>,
    pub pooling_indices: [usize; 3],
}

impl Bert {
    pub fn new(config: &Config, weights: &HashMap<String, Tensor>) -> Result<Self> {
        let (stack, sublayers, first_position) = match config.model_type.as_deref().unwrap_or("bert") {
            "bert" | "electra" => ("encoder", BERT_SUBLAYERS, 0),
            "roberta" | "xlm-roberta" | "camembert" => ("encoder", BERT_SUBLAYERS, 2),
            "distilbert" => ("transformer", DISTILBERT_SUBLAYERS, 0),
            other => bail!("its model_type is `{other}`, not bert, roberta, distilbert or electra"),
        };
        // The tanh approximations differ from the exact function by less than 0.001.
        let is_gelu = matches!(config.hidden_act.as_str(), "gelu" | "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh");
        if !is_gelu || config.position_embedding_type.as_ref().is_some_and(|name| name != "absolute") {
            bail!("it does not use gelu and absolute positions");
        }
        const WORD_EMBEDDINGS: &str = "embeddings.word_embeddings.weight";
        let prefix = weights.keys().filter_map(|name| name.strip_suffix(WORD_EMBEDDINGS)).min().unwrap_or("");
        let get_tensor = |name: &str| {
            let legacy_name =
                name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta");
            match [name, &legacy_name].iter().find_map(|name| weights.get(&format!("{prefix}{name}"))) {
                Some(tensor) => tensor.to_dtype(DType::F32),
                None => bail!("it has no tensor `{name}`"),
            }
        };
        let positions = get_tensor("embeddings.position_embeddings.weight")?;
        let mut positions = positions.narrow(0, first_position, positions.dim(0)?.saturating_sub(first_position))?;
        if let Ok(segments) = get_tensor("embeddings.token_type_embeddings.weight") {
            positions = positions.broadcast_add(&segments.get(0)?)?;
        }
        let mut tensors = vec![
            get_tensor(WORD_EMBEDDINGS)?,
            positions,
            get_tensor("embeddings.LayerNorm.weight")?,
            get_tensor("embeddings.LayerNorm.bias")?,
        ];
        for layer in 0..config.num_hidden_layers {
            for step in [&sublayers[..3]].into_iter().chain(sublayers[3..].chunks(1)) {
                for name in ["weight", "bias"] {
                    let pieces =
                        step.iter().map(|sublayer| get_tensor(&format!("{stack}.layer.{layer}.{sublayer}.{name}")));
                    tensors.push(Tensor::cat(&pieces.collect::<Result<Vec<_>>>()?, 0)?);
                }
            }
        }
        if let Ok(weight) = get_tensor("embeddings_project.weight") {
            tensors.extend([weight, get_tensor("embeddings_project.bias")?]);
        }
        let bert =
            Self { head_count: config.num_attention_heads, epsilon: config.layer_norm_eps.unwrap_or(1e-12), tensors };
        bert.validate_shapes()?;
        Ok(bert)
    }

    /// Returns the tensors of the embeddings, of the layers and of the projection.
    fn split_tensors(&self) -> [&[Tensor]; 3] {
        let (embeddings, rest) = self.tensors.split_at(EMBEDDING_TENSORS.min(self.tensors.len()));
        let (layers, projection) = rest.split_at(rest.len() - rest.len() % LAYER_TENSORS);
        [embeddings, layers, projection]
    }

    pub fn validate_shapes(&self) -> Result<()> {
        let [embeddings, layers, projection] = self.split_tensors();
        if layers.is_empty() || ![0, 2].contains(&projection.len()) {
            bail!("some of its tensors are missing");
        }
        let (hidden_size, embedding_size) = (self.hidden_size()?, embeddings[0].dims2()?.1);
        let mut is_valid = hidden_size > 0 && hidden_size.is_multiple_of(self.head_count);
        is_valid &= embeddings[1].dims2()?.1 == embedding_size
            && embeddings[2..].iter().all(|tensor| tensor.dims() == [embedding_size]);
        is_valid &= match projection {
            [weight, bias] => weight.dims() == [hidden_size, embedding_size] && bias.dims() == [hidden_size],
            _ => embedding_size == hidden_size,
        };
        for layer in layers.chunks(LAYER_TENSORS) {
            let intermediate_size = layer[6].dim(0)?;
            let weights: [&[usize]; 6] = [
                &[3 * hidden_size, hidden_size],
                &[hidden_size, hidden_size],
                &[hidden_size],
                &[intermediate_size, hidden_size],
                &[hidden_size, intermediate_size],
                &[hidden_size],
            ];
            is_valid &= layer
                .chunks(2)
                .zip(weights)
                .all(|(step, shape)| step[0].dims() == shape && step[1].dims() == &shape[..1]);
        }
        if is_valid { Ok(()) } else { bail!("the shapes of its tensors are inconsistent") }
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        self.tensors.iter().map(|tensor| tensor.elem_count() * size_of::<f32>()).sum()
    }

    pub fn hidden_size(&self) -> Result<usize> {
        self.tensors[EMBEDDING_TENSORS].dim(1)
    }

    pub fn max_tokens(&self) -> Result<usize> {
        self.tensors[1].dim(0)
    }

    /// Returns one row per sequence: the concatenated last-layer hidden states at its `pooling_indices`.
    pub fn encode_sequences(&self, sequences: &[&TokenSequence]) -> Result<Tensor> {
        let lengths: Arc<[usize]> = sequences.iter().map(|sequence| sequence.tokens.len()).collect();
        let (mut tokens, mut positions, mut pooling_indices) = (Vec::new(), Vec::new(), Vec::new());
        for sequence in sequences {
            pooling_indices.extend(sequence.pooling_indices.map(|index| (tokens.len() + index) as u32));
            tokens.extend_from_slice(&sequence.tokens);
            positions.extend(0..sequence.tokens.len() as u32);
        }
        let select = |matrix: &Tensor, rows: &[u32]| matrix.index_select(&Tensor::new(rows, matrix.device())?, 0);
        let [embeddings, layers, projection] = self.split_tensors();
        let embedded = apply_sum(&select(&embeddings[0], &tokens)?, &select(&embeddings[1], &positions)?)?;
        let mut state = apply_layer_norm(&embedded, &embeddings[2], &embeddings[3], self.epsilon)?;
        if let [weight, bias] = projection {
            state = apply_linear(&state, weight, bias)?;
        }
        for (index, layer) in layers.chunks(LAYER_TENSORS).enumerate() {
            let project = |x: &Tensor, step: usize| apply_linear(x, &layer[2 * step], &layer[2 * step + 1]);
            let apply_layer_norm =
                |x: Tensor, step: usize| apply_layer_norm(&x, &layer[2 * step], &layer[2 * step + 1], self.epsilon);
            let mut attended = apply_attention(&project(&state, 0)?, self.head_count, &lengths)?;
            // After the last layer's attention, only the pooled tokens are needed.
            if (index + 1) * LAYER_TENSORS == layers.len() {
                (state, attended) = (select(&state, &pooling_indices)?, select(&attended, &pooling_indices)?);
            }
            state = apply_layer_norm(apply_sum(&project(&attended, 1)?, &state)?, 2)?;
            state = apply_layer_norm(apply_sum(&project(&apply_gelu(&project(&state, 3)?)?, 4)?, &state)?, 5)?;
        }
        state.reshape((sequences.len(), ()))
    }
}
