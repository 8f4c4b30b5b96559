//! A small convolutional network that encodes a candidate, after Zeng et al. (2015).
//!
//! A token is the sum of the embeddings of its word, its suffix and its offsets from the two mentions. Residual layers
//! of dilated convolutions follow. The encoding is the maximum over all tokens, the maximum from one mention to the
//! other, and the states of the mentions. A relation is a linear head on that.

mod input;
mod pretraining;
mod training;

use rustc_hash::FxHashMap;
use surmise_common::Result;
use surmise_kernels::{MatRef, axpy, matmul_add};
use surmise_tensors::{Tensor, TensorRecord, malformed_error};

use crate::quantization::{dequantize, quantize};
pub use input::{NetworkInput, WordKey};
pub use training::{NetworkExample, NetworkTrainer};

const WIDTH: usize = 64;
const DILATIONS: [usize; 4] = [1, 2, 4, 1];
/// The inputs of a convolution: a token and its two neighbours.
const WINDOW: usize = 3 * WIDTH;
/// A layer's weights, then its bias.
const LAYER_SIZE: usize = (WINDOW + 1) * WIDTH;
/// The length of an encoding.
pub const ENCODING_SIZE: usize = 4 * WIDTH;

/// The largest offsets from a mention that share an embedding. Each has one for either direction.
const OFFSET_BOUNDS: [usize; 11] = [0, 1, 2, 3, 4, 6, 8, 11, 15, 22, usize::MAX];
const OFFSET_COUNT: usize = 2 * OFFSET_BOUNDS.len();
/// The number of entity types that can mask a mention.
const MARKER_COUNT: usize = 4;

// The rows of the embedding table.
const FIRST_SUFFIX_ROW: usize = 2 * OFFSET_COUNT;
const FIRST_MARKER_ROW: usize = FIRST_SUFFIX_ROW + input::SUFFIX_COUNT;
const UNKNOWN_WORD_ROW: usize = FIRST_MARKER_ROW + MARKER_COUNT;
const FIRST_WORD_ROW: usize = UNKNOWN_WORD_ROW + 1;

/// The entity types that mask the source and the target, each below 4.
pub type Markers = [u8; 2];

/// The rows of the embedding table that are summed for one token. The first is that of its word.
type TokenRows = [usize; 4];

/// The shared layers of the network.
#[derive(Clone, Debug)]
pub struct PairNetwork {
    /// The hash of each word, in the order of their rows.
    vocabulary: Vec<u32>,
    rows_by_word: FxHashMap<u32, usize>,
    embeddings: Vec<f32>,
    layers: Vec<f32>,
}

/// The intermediate values of one forward pass. Its buffers are reused by the next.
#[derive(Default)]
pub struct Activations {
    states: Vec<f32>,
    /// For each layer, the input window of each token.
    windows: [Vec<f32>; DILATIONS.len()],
    /// For each layer, the output of its convolution before the rectifier.
    outputs: [Vec<f32>; DILATIONS.len()],
    encoding: Vec<f32>,
}

impl PairNetwork {
    fn new(vocabulary: Vec<u32>, embeddings: Vec<f32>, layers: Vec<f32>) -> Self {
        Self {
            rows_by_word: vocabulary.iter().copied().zip(FIRST_WORD_ROW..).collect(),
            vocabulary,
            embeddings,
            layers,
        }
    }

    fn get_word_row(&self, key: WordKey) -> usize {
        self.rows_by_word.get(&key.word).copied().unwrap_or(UNKNOWN_WORD_ROW)
    }

    fn look_up_rows(&self, input: &NetworkInput, mut markers: Markers) -> Vec<TokenRows> {
        if !input.is_source_first {
            markers.reverse();
        }
        let look_up = |(index, key): (usize, &WordKey)| {
            let [first_offset, second_offset] = input.mentions.map(|mention| {
                2 * OFFSET_BOUNDS.partition_point(|bound| *bound < index.abs_diff(mention))
                    + usize::from(index < mention)
            });
            let word = match input.mentions.iter().position(|mention| *mention == index) {
                Some(mention) => FIRST_MARKER_ROW + usize::from(markers[mention]) % MARKER_COUNT,
                None => self.get_word_row(*key),
            };
            [word, FIRST_SUFFIX_ROW + usize::from(key.suffix), first_offset, OFFSET_COUNT + second_offset]
        };
        input.words.iter().enumerate().map(look_up).collect()
    }

    /// Returns the [`ENCODING_SIZE`] values that encode `input`.
    pub fn encode<'a>(&self, input: &NetworkInput, markers: Markers, activations: &'a mut Activations) -> &'a [f32] {
        self.run_forward(&self.look_up_rows(input, markers), input.mentions, activations);
        &activations.encoding
    }

    fn run_forward(&self, tokens: &[TokenRows], [first, second]: [usize; 2], activations: &mut Activations) {
        let Activations { states, windows, outputs, encoding } = activations;
        states.clear();
        states.resize(tokens.len() * WIDTH, 0.0);
        for (state, rows) in states.as_chunks_mut::<WIDTH>().0.iter_mut().zip(tokens) {
            rows.iter().for_each(|row| axpy(state, 1.0, &self.embeddings[row * WIDTH..][..WIDTH]));
        }
        for (index, layer) in self.layers.as_chunks::<LAYER_SIZE>().0.iter().enumerate() {
            let ((weights, bias), window, output) =
                (layer.split_at(WINDOW * WIDTH), &mut windows[index], &mut outputs[index]);
            window.clear();
            output.clear();
            for token in 0..tokens.len() {
                for neighbour in list_neighbours(token, DILATIONS[index]) {
                    window.extend_from_slice(states.as_chunks::<WIDTH>().0.get(neighbour).unwrap_or(&[0.0; WIDTH]));
                }
                output.extend_from_slice(bias);
            }
            matmul_add(output, MatRef::new(window, tokens.len(), WINDOW), MatRef::new(weights, WINDOW, WIDTH));
            states.iter_mut().zip(&*output).for_each(|(state, value)| *state += value.max(0.0));
        }
        encoding.clear();
        for range in list_pooling_ranges(tokens.len(), [first, second]) {
            let mut maximum = [f32::MIN; WIDTH];
            for state in &states.as_chunks::<WIDTH>().0[range] {
                maximum.iter_mut().zip(state).for_each(|(maximum, value)| *maximum = maximum.max(*value));
            }
            encoding.extend(maximum);
        }
    }

    /// Adds the network to `record`. Embeddings are quantized to 8 bits, with a scale for each row.
    pub fn write_to(&self, record: &mut TensorRecord) {
        let rows = self.embeddings.as_chunks::<WIDTH>().0.iter().map(|row| quantize(row));
        let (scales, bytes): (Vec<f32>, Vec<Vec<u8>>) = rows.map(|row| (row.scale, row.bytes)).unzip();
        record.put_tensor("network/vocabulary", Tensor::from_values(self.vocabulary.iter().copied()));
        record.put_tensor("network/embedding_scales", Tensor::from_values(scales));
        record.put_tensor("network/embeddings", Tensor::from_values(bytes.concat()).into_rows(&[WIDTH]));
        record.put_tensor("network/layers", Tensor::from_values(self.layers.iter().copied()));
    }

    /// Reads the output of [`Self::write_to`].
    pub fn from_record(record: &TensorRecord) -> Result<Self> {
        let (vocabulary, layers): (Vec<u32>, Vec<f32>) =
            (record.get_values("network/vocabulary")?, record.get_values("network/layers")?);
        let (scales, bytes): (Vec<f32>, Vec<u8>) =
            (record.get_values("network/embedding_scales")?, record.get_values("network/embeddings")?);
        let rows = bytes.as_chunks::<WIDTH>().0.iter().zip(scales);
        let embeddings = Vec::from_iter(rows.flat_map(|(row, scale)| dequantize(row, scale)));
        if embeddings.len() != (FIRST_WORD_ROW + vocabulary.len()) * WIDTH
            || layers.len() != DILATIONS.len() * LAYER_SIZE
        {
            return Err(malformed_error("the shapes of its network's tensors are inconsistent"));
        }
        Ok(Self::new(vocabulary, embeddings, layers))
    }
}

/// Returns the tokens in the window of `token`. Those outside the sentence are out of bounds.
fn list_neighbours(token: usize, dilation: usize) -> [usize; 3] {
    [token.wrapping_sub(dilation), token, token + dilation]
}

/// Returns the tokens over which each part of the encoding is the maximum.
fn list_pooling_ranges(token_count: usize, [first, second]: [usize; 2]) -> [std::ops::Range<usize>; 4] {
    [0..token_count, first..second + 1, first..first + 1, second..second + 1]
}
