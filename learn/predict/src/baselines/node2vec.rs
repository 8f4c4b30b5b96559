//! node2vec (Grover and Leskovec 2016): skip-gram vectors from biased walks on the candidate graph. For each query, a
//! logistic regression on those vectors is then trained to separate its seeds from the other candidates.

use rand::{RngExt, seq::IndexedRandom, seq::SliceRandom};
use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{
    MatRef, SeededRng, add_weighted_rows, axpy, create_rng, dot_rows, hash_pair, matmul, sigmoid,
    solve_conjugate_gradient,
};

use super::CandidateGraph;
use crate::embedding::{ParameterTable, VectorTable};
use crate::options::TrainingOptions;

/// The paper's walk length and window. Its ten walks from each node are the default number of epochs.
const WALK_LENGTH: usize = 80;
const WINDOW_SIZE: usize = 10;
pub(crate) const DEFAULT_WALKS_PER_NODE: u32 = 10;
pub(crate) const DEFAULT_DIMENSIONS: u32 = 128;
/// The number of walks that read the same weights, and so can be processed in parallel.
const WALKS_PER_STEP: usize = 32;

/// Samples a second-order walk. The next node weighs `1 / p`, 1 or `1 / q` at distance 0, 1 or 2 from the previous one.
fn sample_walk(candidate_graph: &CandidateGraph, start: u32, (p, q): (f32, f32), rng: &mut SeededRng) -> Vec<u32> {
    let (mut walk, max_weight) = (vec![start], p.recip().max(q.recip()).max(1.0));
    while walk.len() < WALK_LENGTH {
        let Some(&next) = candidate_graph.get_neighbors(walk[walk.len() - 1] as usize).choose(rng) else { break };
        let weight = match walk.len().checked_sub(2).map(|position| walk[position]) {
            None => max_weight,
            Some(previous) if previous == next => p.recip(),
            Some(previous)
                if q == 1.0 || candidate_graph.get_neighbors(previous as usize).binary_search(&next).is_ok() =>
            {
                1.0
            }
            Some(_) => q.recip(),
        };
        if weight >= max_weight || rng.random::<f32>() * max_weight < weight {
            walk.push(next);
        }
    }
    walk
}

/// Returns a vector for each node of `candidate_graph`. Isolated nodes get the zero vector.
pub(crate) fn train_embeddings(
    candidate_graph: &CandidateGraph,
    options: &TrainingOptions,
    context: &ExecutionContext,
) -> Result<VectorTable> {
    // The nodes of one walk share their negative contexts, which makes its gradients three small matrix products.
    const SHARED_NEGATIVE_COUNT: usize = 32;
    let (dimensions, epochs) =
        (options.dimensions.unwrap_or(DEFAULT_DIMENSIONS) as usize, options.epochs.unwrap_or(DEFAULT_WALKS_PER_NODE));
    let (bias, learning_rate) =
        ((options.p.unwrap_or(1.0), options.q.unwrap_or(1.0)), options.learning_rate.unwrap_or(0.03));
    let negative_weight = options.negatives.unwrap_or(5) as f32 / SHARED_NEGATIVE_COUNT as f32;
    let _memory = context.reserve_memory(8 * candidate_graph.len() * dimensions)?;
    let rng = &mut create_rng(options.seed, 0);
    let mut centres = ParameterTable::new_normal(candidate_graph.len(), dimensions, 0.03, rng);
    let mut contexts = ParameterTable::new_normal(candidate_graph.len(), dimensions, 0.0, rng);
    let width = centres.table.width();
    let (mut starts, isolated): (Vec<u32>, Vec<u32>) =
        (0..candidate_graph.len() as u32).partition(|&index| !candidate_graph.get_neighbors(index as usize).is_empty());
    isolated.iter().for_each(|&index| centres.table.row_mut(index).fill(0.0));
    let frequency =
        |index: u32| (candidate_graph.get_neighbors(index as usize).len() as f32).powf(0.75).round() as usize;
    let unigram_table: Vec<u32> =
        starts.iter().flat_map(|&index| std::iter::repeat_n(index, frequency(index))).collect();

    let task = context.start_task("Training node2vec on random walks", Some(u64::from(epochs) * starts.len() as u64));
    for epoch in 0..epochs {
        starts.shuffle(rng);
        for starts in starts.chunks(WALKS_PER_STEP) {
            let compute_gradients = |&start: &u32| {
                let rng = &mut create_rng(hash_pair(options.seed, epoch.into()), start.into());
                let mut indices = sample_walk(candidate_graph, start, bias, rng);
                indices.extend((0..SHARED_NEGATIVE_COUNT).filter_map(|_| unigram_table.choose(rng)));
                let gather = |table: &VectorTable, indices: &[u32]| {
                    indices.iter().flat_map(|&position| table.row(position)).copied().collect()
                };
                let (centre_vectors, context_vectors): (Vec<f32>, Vec<f32>) =
                    (gather(&centres.table, &indices[..WALK_LENGTH]), gather(&contexts.table, &indices));
                let (centre_vectors, context_vectors) = (
                    MatRef::new(&centre_vectors, WALK_LENGTH, width),
                    MatRef::new(&context_vectors, indices.len(), width),
                );
                let mut logit_gradients = vec![0.0; WALK_LENGTH * indices.len()];
                matmul(&mut logit_gradients, centre_vectors, context_vectors.transpose());
                for (position, logit_gradients) in logit_gradients.chunks_mut(indices.len()).enumerate() {
                    let window = position.saturating_sub(WINDOW_SIZE)..WALK_LENGTH.min(position + WINDOW_SIZE + 1);
                    let (walk_scores, negative_scores) = logit_gradients.split_at_mut(WALK_LENGTH);
                    negative_scores
                        .iter_mut()
                        .for_each(|score| *score = negative_weight * (window.len() - 1) as f32 * sigmoid(*score));
                    for (other, score) in walk_scores.iter_mut().enumerate() {
                        *score = if other != position && window.contains(&other) { sigmoid(*score) - 1.0 } else { 0.0 };
                    }
                }
                let logit_gradients = MatRef::new(&logit_gradients, WALK_LENGTH, indices.len());
                let mut gradients = [vec![0.0; WALK_LENGTH * width], vec![0.0; indices.len() * width]];
                matmul(&mut gradients[0], logit_gradients, context_vectors);
                matmul(&mut gradients[1], logit_gradients.transpose(), centre_vectors);
                (indices, gradients)
            };
            let steps: Vec<_> = starts.par_iter().map(compute_gradients).collect();
            [&mut centres, &mut contexts].into_par_iter().enumerate().for_each(|(table_index, parameters)| {
                for (indices, gradients) in &steps {
                    for (&index, gradient) in indices.iter().zip(gradients[table_index].chunks(width)) {
                        parameters.row_mut(index).apply_gradient(gradient, learning_rate);
                    }
                }
            });
            task.advance(starts.len() as u64)?;
        }
    }
    Ok(centres.table)
}

/// Returns the log-odds of each node being a seed, by logistic regression with a standard normal prior on the weights.
pub(crate) fn score_by_logistic_regression(
    vectors: &VectorTable,
    node_count: usize,
    seeds: &[usize],
    context: &ExecutionContext,
) -> Result<Vec<f32>> {
    const NEWTON_STEPS: usize = 6;
    const CONJUGATE_GRADIENT_STEPS: usize = 5;
    const MAX_LOGIT_CHANGE: f32 = 3.0;
    let (width, all_rows) = (vectors.width(), (0..node_count as u32).collect::<Vec<_>>());
    // The last weight is the intercept, which has no prior.
    let compute_logits = |weights: &[f32]| {
        let mut scores = vec![0.0; node_count];
        dot_rows(&mut scores, &weights[..width], vectors.values(), &all_rows);
        scores.iter_mut().for_each(|score| *score += weights[width]);
        scores
    };
    let compute_weight_gradient = |logit_gradients: &[f32], weights: &[f32]| {
        let mut gradient = weights.to_vec();
        add_weighted_rows(&mut gradient[..width], vectors.values(), &all_rows, logit_gradients);
        gradient[width] = logit_gradients.iter().sum();
        gradient
    };
    let mut weights = vec![0.0; width + 1];
    weights[width] = ((seeds.len() as f32 + 0.5) / ((node_count - seeds.len()) as f32 + 0.5)).ln();
    for _ in 0..if seeds.is_empty() { 0 } else { NEWTON_STEPS } {
        context.check_cancelled()?;
        let mut logit_gradients: Vec<f32> = compute_logits(&weights).into_iter().map(sigmoid).collect();
        let variances: Vec<f32> =
            logit_gradients.iter().map(|probability| probability * (1.0 - probability) + 1e-6).collect();
        seeds.iter().for_each(|&seed| logit_gradients[seed] -= 1.0);
        let multiply_by_hessian = |direction: &[f32]| {
            let mut changes = compute_logits(direction);
            changes.iter_mut().zip(&variances).for_each(|(change, variance)| *change *= variance);
            compute_weight_gradient(&changes, direction)
        };
        let gradient = compute_weight_gradient(&logit_gradients, &weights);
        let step = solve_conjugate_gradient(gradient, CONJUGATE_GRADIENT_STEPS, multiply_by_hessian, <[f32]>::to_vec);
        // Trust region: limit the change of any logit, so that the quadratic approximation stays valid.
        let max_change = compute_logits(&step).iter().fold(0.0f32, |max_change, change| max_change.max(change.abs()));
        axpy(&mut weights, -(MAX_LOGIT_CHANGE / max_change).min(1.0), &step);
    }
    Ok(compute_logits(&weights))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn walk_transition_frequencies_match_p_and_q() {
        // After the step 0 -> 1, the weights of the next nodes 0, 2 and 3 are 1/p, 1 and 1/q.
        let candidate_graph = CandidateGraph::from_pairs(4, &[(0, 1), (0, 2), (1, 2), (1, 3)]);
        let (rng, mut counts) = (&mut create_rng(0, 0), [0.0f32; 4]);
        for _ in 0..2000 {
            let walk = sample_walk(&candidate_graph, 0, (2.0, 0.5), rng);
            walk.windows(3).filter(|steps| steps[..2] == [0, 1]).for_each(|steps| counts[steps[2] as usize] += 1.0);
        }
        assert!((counts[0] / counts[2] - 0.5).abs() < 0.05 && (counts[3] / counts[2] - 2.0).abs() < 0.15, "{counts:?}");
    }

    #[test]
    fn classifier_ranks_seed_clique_first() {
        let clique = |first: u32| (first..first + 8).flat_map(move |a| (first..a).map(move |b| (a, b)));
        let pairs: Vec<_> = clique(0).chain(clique(8)).chain(clique(16)).chain([(0, 8), (9, 16)]).collect();
        let vectors = train_embeddings(
            &CandidateGraph::from_pairs(24, &pairs),
            &TrainingOptions::default(),
            &ExecutionContext::default(),
        )
        .unwrap();
        let scores = score_by_logistic_regression(&vectors, 24, &[1, 2, 3], &ExecutionContext::default()).unwrap();
        assert!((4..8).all(|inside| (8..24).all(|outside| scores[inside] > scores[outside])), "{scores:?}");
    }
}
