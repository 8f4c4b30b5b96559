//! Word embeddings from unlabelled text: skip-gram with negative sampling (Mikolov et al. 2013).

use rand::RngExt;
use rustc_hash::FxHashMap;
use surmise_kernels::{SeededRng, axpy, dot, sample_normal_vector, scale, sigmoid};

use super::{WIDTH, WordKey};

/// Rarer words are left out of the vocabulary. Most of them are names.
const MIN_WORD_COUNT: usize = 12;
const EPOCHS: usize = 3;
/// A narrow window groups words by their syntactic role, and not by topic.
const CONTEXT_OFFSETS: [isize; 4] = [-2, -1, 1, 2];
const NEGATIVE_SAMPLES: usize = 4;
const LEARNING_RATE: f32 = 0.05;
/// Words with a higher relative frequency are subsampled.
const SUBSAMPLING_FREQUENCY: f32 = 1e-3;
const UNIGRAM_EXPONENT: f32 = 0.75;

/// A vocabulary with a vector of unit length for each word.
pub(super) struct WordEmbeddings {
    pub vocabulary: Vec<u32>,
    pub vectors: Vec<f32>,
}

pub(super) fn pretrain_embeddings(texts: &[Vec<WordKey>], rng: &mut SeededRng) -> WordEmbeddings {
    let mut counts = FxHashMap::<u32, usize>::default();
    texts.iter().flatten().for_each(|key| *counts.entry(key.word).or_default() += 1);
    let mut vocabulary = Vec::from_iter(counts.keys().copied().filter(|word| counts[word] >= MIN_WORD_COUNT));
    vocabulary.sort_unstable();
    let indices: FxHashMap<u32, usize> = vocabulary.iter().copied().zip(0..).collect();
    let word_counts = Vec::from_iter(vocabulary.iter().map(|word| counts[word] as f32));
    let max_count = SUBSAMPLING_FREQUENCY * word_counts.iter().sum::<f32>();
    let noise_words: Vec<usize> = (word_counts.iter().enumerate())
        .flat_map(|(word, count)| std::iter::repeat_n(word, count.powf(UNIGRAM_EXPONENT) as usize))
        .collect();

    let mut vectors = sample_normal_vector(rng, vocabulary.len() * WIDTH, 1.0 / WIDTH as f32);
    // A context word has one vector on the left and one on the right.
    let mut context_vectors = vec![0.0; 2 * vectors.len()];
    for (step, text) in std::iter::repeat_n(texts, EPOCHS).flatten().enumerate() {
        let learning_rate = LEARNING_RATE * (1.0 - step as f32 / (EPOCHS * texts.len()) as f32);
        let words: Vec<usize> = text.iter().filter_map(|key| indices.get(&key.word).copied()).collect();
        for (index, word) in words.iter().enumerate() {
            if rng.random::<f32>().powi(2) > max_count / word_counts[*word] {
                continue;
            }
            let (vector, mut update) = (&mut vectors[word * WIDTH..][..WIDTH], [0.0; WIDTH]);
            for offset in CONTEXT_OFFSETS {
                let Some(&context) = words.get(index.wrapping_add_signed(offset)) else { continue };
                for sample in 0..=NEGATIVE_SAMPLES {
                    let other = if sample == 0 { context } else { noise_words[rng.random_range(0..noise_words.len())] };
                    let other = &mut context_vectors[(2 * other + usize::from(offset > 0)) * WIDTH..][..WIDTH];
                    let step_size = learning_rate * (f32::from(sample == 0) - sigmoid(dot(vector, other)));
                    axpy(&mut update, step_size, other);
                    axpy(other, step_size, vector);
                }
            }
            axpy(vector, 1.0, &update);
        }
    }
    let mut mean = [0.0; WIDTH];
    vectors.as_chunks::<WIDTH>().0.iter().for_each(|vector| axpy(&mut mean, 1.0 / vocabulary.len() as f32, vector));
    for vector in vectors.as_chunks_mut::<WIDTH>().0.iter_mut() {
        axpy(vector, -1.0, &mean);
        let length = dot(vector, vector).sqrt();
        scale(vector, length.recip());
    }
    WordEmbeddings { vocabulary, vectors }
}
