//! Trains the network from random weights on several tasks at once, each with its own head.

use rand::RngExt;
use surmise_kernels::{
    MatRef, SeededRng, axpy, create_rng, dot, matmul, matmul_add, sample_normal_vector, sigmoid, softplus,
};

use super::pretraining::{WordEmbeddings, pretrain_embeddings};
use super::*;

const BATCH_SIZE: usize = 32;
const LEARNING_RATE: f32 = 2e-3;
/// Embeddings are updated by plain gradient descent, so that a rare word stays near its pretrained vector.
const EMBEDDING_LEARNING_RATE: f32 = 0.03;
const WEIGHT_DECAY: f32 = 0.05;
const ADAM_DECAY_RATES: [f32; 2] = [0.9, 0.99];
const ADAM_EPSILON: f32 = 1e-6;
const WARMUP_FRACTION: f32 = 0.03;
const WORD_DROPOUT: f32 = 0.12;
const ENCODING_DROPOUT: f32 = 0.25;
/// The initial length of a word's vector, and the initial deviation of the other embeddings.
const WORD_VECTOR_LENGTH: f32 = 3.0;
const EMBEDDING_DEVIATION: f32 = 0.08;
/// A head's weights, then its bias.
const HEAD_SIZE: usize = ENCODING_SIZE + 1;

/// A candidate with the target probability of each of its tasks.
pub struct NetworkExample {
    /// The tokens.
    pub input: NetworkInput,
    /// The entity types of the mentions.
    pub markers: Markers,
    /// Pairs of a head's index and its target.
    pub targets: Vec<(usize, f32)>,
}

/// The gradient and Adam's two moments for a vector of parameters.
struct AdamState {
    gradient: Vec<f32>,
    moments: Vec<[f32; 2]>,
}

impl AdamState {
    fn new(parameter_count: usize) -> Self {
        Self { gradient: vec![0.0; parameter_count], moments: vec![[0.0; 2]; parameter_count] }
    }

    fn apply_gradient(&mut self, parameters: &mut [f32], learning_rate: f32) {
        let [first_rate, second_rate] = ADAM_DECAY_RATES;
        for ((parameter, gradient), [mean, square]) in parameters.iter_mut().zip(&self.gradient).zip(&mut self.moments)
        {
            *mean = first_rate * *mean + (1.0 - first_rate) * gradient;
            *square = second_rate * *square + (1.0 - second_rate) * gradient * gradient;
            *parameter -= learning_rate * (*mean / (square.sqrt() + ADAM_EPSILON) + WEIGHT_DECAY * *parameter);
        }
        self.gradient.fill(0.0);
    }
}

/// A network in training, on one thread, so that a seed determines the result.
pub struct NetworkTrainer {
    /// The shared layers.
    pub network: PairNetwork,
    /// For each task, [`ENCODING_SIZE`] weights and a bias.
    pub heads: Vec<f32>,
    layer_state: AdamState,
    head_state: AdamState,
    activations: Activations,
    rng: SeededRng,
}

impl NetworkTrainer {
    /// Learns the vocabulary and its initial vectors from `texts`.
    pub fn new(texts: &[Vec<WordKey>], head_count: usize, seed: u64) -> Self {
        let mut rng = create_rng(seed, 0);
        let WordEmbeddings { vocabulary, vectors } = pretrain_embeddings(texts, &mut rng);
        let mut embeddings = sample_normal_vector(&mut rng, FIRST_MARKER_ROW * WIDTH, EMBEDDING_DEVIATION);
        let marker_deviation = WORD_VECTOR_LENGTH / (WIDTH as f32).sqrt();
        embeddings.extend(sample_normal_vector(&mut rng, (MARKER_COUNT + 1) * WIDTH, marker_deviation));
        embeddings.extend(vectors.iter().map(|value| value * WORD_VECTOR_LENGTH));
        let layers = sample_normal_vector(&mut rng, DILATIONS.len() * LAYER_SIZE, 0.7 / (WINDOW as f32).sqrt());
        Self {
            layer_state: AdamState::new(layers.len()),
            head_state: AdamState::new(head_count * HEAD_SIZE),
            network: PairNetwork::new(vocabulary, embeddings, layers),
            heads: vec![0.0; head_count * HEAD_SIZE],
            activations: Activations::default(),
            rng,
        }
    }

    /// Trains on `examples` in their order, with linear warmup and decay. Returns the mean loss of the last tenth.
    pub fn train(&mut self, examples: &[&NetworkExample]) -> f32 {
        let (step_count, mut losses) = (examples.len().div_ceil(BATCH_SIZE), Vec::new());
        for (step, batch) in examples.chunks(BATCH_SIZE).enumerate() {
            let progress = (step as f32 + 0.5) / step_count as f32;
            let schedule_factor = (progress / WARMUP_FRACTION).min(1.0 - progress);
            losses.extend(batch.iter().map(|example| self.accumulate_gradient(example, schedule_factor)));
            self.layer_state.apply_gradient(&mut self.network.layers, schedule_factor * LEARNING_RATE);
            self.head_state.apply_gradient(&mut self.heads, schedule_factor * LEARNING_RATE);
        }
        crate::label_model::compute_mean(losses[losses.len() * 9 / 10..].iter().copied())
    }

    /// Adds the gradient of `example` to the optimizers, updates its embeddings, and returns its loss.
    fn accumulate_gradient(&mut self, example: &NetworkExample, schedule_factor: f32) -> f32 {
        let mut tokens = self.network.look_up_rows(&example.input, example.markers);
        for [word, ..] in &mut tokens {
            if *word >= FIRST_WORD_ROW && self.rng.random::<f32>() < WORD_DROPOUT {
                *word = UNKNOWN_WORD_ROW;
            }
        }
        self.network.run_forward(&tokens, example.input.mentions, &mut self.activations);
        let mask: [f32; ENCODING_SIZE] =
            std::array::from_fn(|_| f32::from(self.rng.random::<f32>() >= ENCODING_DROPOUT) / (1.0 - ENCODING_DROPOUT));
        let mut features = Vec::from_iter(self.activations.encoding.iter().zip(mask).map(|(value, mask)| value * mask));
        features.push(1.0);
        let (mut encoding_gradient, mut loss) = ([0.0; ENCODING_SIZE], 0.0);
        for (head, target) in &example.targets {
            let weights = &self.heads[head * HEAD_SIZE..][..HEAD_SIZE];
            let logit = dot(weights, &features);
            loss += softplus(logit) - target * logit;
            axpy(&mut self.head_state.gradient[head * HEAD_SIZE..][..HEAD_SIZE], sigmoid(logit) - target, &features);
            axpy(&mut encoding_gradient, sigmoid(logit) - target, &weights[..ENCODING_SIZE]);
        }
        encoding_gradient.iter_mut().zip(mask).for_each(|(gradient, mask)| *gradient *= mask);
        let input_gradient = self.run_backward(example.input.mentions, &encoding_gradient);
        for (gradient, rows) in input_gradient.as_chunks::<WIDTH>().0.iter().zip(tokens) {
            for row in rows {
                let embedding = &mut self.network.embeddings[row * WIDTH..][..WIDTH];
                // The offsets occur in every example, so their updates add up.
                let frequency_factor = if row < FIRST_SUFFIX_ROW { 0.1 } else { 1.0 };
                axpy(embedding, -EMBEDDING_LEARNING_RATE * schedule_factor * frequency_factor, gradient);
            }
        }
        loss
    }

    /// Backpropagates through the last forward pass. Returns the gradient of each token's embedding.
    fn run_backward(&mut self, mentions: [usize; 2], encoding_gradient: &[f32]) -> Vec<f32> {
        let Activations { states, windows, outputs, encoding } = &self.activations;
        let token_count = states.len() / WIDTH;
        let (mut gradient, mut window_gradient) = (vec![0.0; states.len()], vec![0.0; token_count * WINDOW]);
        for (part, range) in list_pooling_ranges(token_count, mentions).into_iter().enumerate() {
            for (unit, index) in (part * WIDTH..(part + 1) * WIDTH).enumerate() {
                if let Some(token) = range.clone().find(|token| states[token * WIDTH + unit] == encoding[index]) {
                    gradient[token * WIDTH + unit] += encoding_gradient[index];
                }
            }
        }
        for (index, layer) in self.network.layers.as_chunks::<LAYER_SIZE>().0.iter().enumerate().rev() {
            let rectified =
                gradient.iter().zip(&outputs[index]).map(|(value, output)| value * f32::from(*output > 0.0));
            let output_gradient = Vec::from_iter(rectified);
            let output_matrix = MatRef::new(&output_gradient, token_count, WIDTH);
            let (weight_gradient, bias_gradient) =
                self.layer_state.gradient[index * LAYER_SIZE..][..LAYER_SIZE].split_at_mut(WINDOW * WIDTH);
            matmul_add(weight_gradient, MatRef::new(&windows[index], token_count, WINDOW).transpose(), output_matrix);
            output_gradient.as_chunks::<WIDTH>().0.iter().for_each(|row| axpy(bias_gradient, 1.0, row));
            matmul(
                &mut window_gradient,
                output_matrix,
                MatRef::new(&layer[..WINDOW * WIDTH], WINDOW, WIDTH).transpose(),
            );
            let neighbours = (0..token_count).flat_map(|token| list_neighbours(token, DILATIONS[index]));
            for (neighbour, part) in neighbours.zip(window_gradient.as_chunks::<WIDTH>().0.iter()) {
                if let Some(state_gradient) = gradient.as_chunks_mut::<WIDTH>().0.get_mut(neighbour) {
                    axpy(state_gradient, 1.0, part);
                }
            }
        }
        gradient
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gradient_equals_finite_difference() {
        let words = WordKey::from_text("one two three four five six seven");
        let mut trainer = NetworkTrainer::new(&vec![words.clone(); 20], 1, 0);
        let input = NetworkInput { words: words.into(), mentions: [1, 5], is_source_first: true };
        let direction = sample_normal_vector(&mut create_rng(1, 0), ENCODING_SIZE, 1.0);
        let evaluate = |trainer: &mut NetworkTrainer| {
            dot(trainer.network.encode(&input, [0, 1], &mut trainer.activations), &direction)
        };
        let initial = evaluate(&mut trainer);
        trainer.run_backward(input.mentions, &direction);
        // A step along the gradient raises the value by the step size times the gradient's squared length.
        let gradient = trainer.layer_state.gradient.clone();
        let expected = 0.02;
        axpy(&mut trainer.network.layers, expected / dot(&gradient, &gradient), &gradient);
        let actual = evaluate(&mut trainer) - initial;
        assert!((actual - expected).abs() < 0.03 * expected, "{actual}");
    }
}
