//! Training the default embedding: ComplEx with reverse relations and the N3 penalty (Lacroix et al. 2018).
//!
//! A batch holds queries with one candidate set, so its scores and gradients are three matrix products. The sampled
//! softmax runs over the in-batch positives and shared negatives, which are weighted to estimate the remaining set.

use rand::{RngExt, seq::IndexedRandom, seq::SliceRandom};
use rayon::prelude::*;
use surmise_common::Result;
use surmise_kernels::{MatRef, SeededRng, create_rng, matmul, scale, softmax, vectorize};

use super::{
    Embedding, EpochInput, EpochStats, FLOATS_PER_LINE, Interaction, VectorTable, relation_prediction,
    sum_token_vectors,
};
use crate::graph::{LinkQuery, NONE, TrainingGraph};

/// The sizes of parallel tasks. They are fixed, so that sums are formed in one order on any number of threads.
const QUERIES_PER_TASK: usize = 128;
const CANDIDATES_PER_TASK: usize = 512;

/// The maximum number of queries of one relation that stay contiguous when queries are shuffled into batches.
const MAX_RUN_LENGTH: usize = 64;

/// The maximum number of positives sampled per query and epoch, for predicted and for other edge types.
const MAX_PREDICTED_POSITIVES: usize = 128;
const MAX_AUXILIARY_POSITIVES: usize = 16;

/// The sampled positives of one query.
pub(super) struct SampledPositives {
    pub row_indices: Vec<u32>,
    /// The loss weight of each positive.
    pub weight: f32,
}

pub(super) struct SoftmaxBatch {
    pub link_queries: Vec<LinkQuery>,
    /// One entry per query.
    pub positives: Vec<SampledPositives>,
    /// The node in each row: the positives, then the sampled negatives, then the heads that are neither.
    pub nodes: Vec<u32>,
    pub negative_rows: std::ops::Range<usize>,
    /// The logarithm of the number of candidates that each sampled negative represents.
    pub negative_log_weight: f32,
    /// Per node: its row, or `NONE`.
    pub row_by_node: Vec<u32>,
}

/// Returns as many of `positives` as there are, up to `limit`, each repeated in proportion to its strength.
fn resample_by_strength(positives: &[u32], strengths: &[f32], limit: usize, rng: &mut SeededRng) -> Vec<u32> {
    let (count, total) = (positives.len().min(limit), strengths.iter().sum::<f32>());
    let (offset, mut index, mut cumulative) = (rng.random::<f32>(), 0, strengths[0]);
    let draw = |position: usize| {
        while cumulative <= (position as f32 + offset) * total / count as f32 && index + 1 < positives.len() {
            index += 1;
            cumulative += strengths[index];
        }
        positives[index]
    };
    (0..count).map(draw).collect()
}

impl SoftmaxBatch {
    pub fn sample(
        graph: &TrainingGraph,
        link_queries: &[LinkQuery],
        negative_count: usize,
        rng: &mut SeededRng,
    ) -> Self {
        let (mut nodes, mut row_by_node) = (Vec::new(), vec![NONE; graph.node_count()]);
        let mut intern_row = |node: u32, nodes: &mut Vec<u32>| {
            if row_by_node[node as usize] == NONE {
                row_by_node[node as usize] = nodes.len() as u32;
                nodes.push(node);
            }
            row_by_node[node as usize]
        };
        let sample_positives = |&link_query: &LinkQuery| {
            let all_positives = graph.get_positives(link_query);
            let is_predicted = graph.get_edge_type(link_query.relation).predicted;
            let limit = if is_predicted { MAX_PREDICTED_POSITIVES } else { MAX_AUXILIARY_POSITIVES };
            let sampled = match graph
                .attributes
                .strengths
                .get(graph.get_neighbor_range(link_query.head, Some(link_query.relation)))
            {
                Some(strengths) => resample_by_strength(all_positives, strengths, limit, rng),
                None => all_positives.sample(rng, limit).copied().collect(),
            };
            let positive_rows: Vec<u32> = sampled.into_iter().map(|node| intern_row(node, &mut nodes)).collect();
            // A query's total weight is the square root of its positive count, so that hubs do not dominate the loss.
            let weight = (all_positives.len() as f32).sqrt() / positive_rows.len() as f32;
            SampledPositives { row_indices: positive_rows, weight }
        };
        let positives = link_queries.iter().map(sample_positives).collect();
        let (candidates, positive_count) = (graph.get_candidate_set(link_queries[0].relation).nodes(), nodes.len());
        if candidates.len() - positive_count <= negative_count {
            candidates.iter().for_each(|&node| _ = intern_row(node, &mut nodes));
        }
        while nodes.len() < candidates.len().min(positive_count + negative_count) {
            intern_row(candidates[rng.random_range(0..candidates.len())], &mut nodes);
        }
        let negative_rows = positive_count..nodes.len();
        let negative_log_weight =
            ((candidates.len() - positive_count).max(1) as f32 / negative_rows.len().max(1) as f32).ln();
        link_queries.iter().for_each(|link_query| _ = intern_row(link_query.head, &mut nodes));
        Self { link_queries: link_queries.to_vec(), positives, nodes, negative_rows, negative_log_weight, row_by_node }
    }
}

/// Buffers reused across training steps.
pub(super) struct SoftmaxBuffers {
    vectors: VectorTable,
    gradients: VectorTable,
    queries: VectorTable,
    query_gradients: VectorTable,
    relation_gradients: VectorTable,
    /// A queries-by-candidates matrix: first the scores, then the gradient of the loss with respect to them.
    scores: Vec<f32>,
    token_sums: VectorTable,
}

impl SoftmaxBuffers {
    pub fn new(embedding: &Embedding) -> Self {
        let table = || VectorTable::zeros(0, embedding.width());
        Self {
            vectors: table(),
            gradients: table(),
            queries: table(),
            query_gradients: table(),
            relation_gradients: table(),
            scores: Vec::new(),
            token_sums: VectorTable::zeros(0, embedding.text_vectors.width()),
        }
    }
}

/// Returns the queries of one epoch: all those of predicted edge types, and a bounded sample of the others.
fn sample_epoch_queries(graph: &TrainingGraph, rng: &mut SeededRng) -> Vec<LinkQuery> {
    let (mut selected, others): (Vec<_>, Vec<_>) =
        graph.iter_queries().partition(|link_query| graph.get_edge_type(link_query.relation).predicted);
    let count = (2 * selected.len()).max(others.len() / 8).max(20_000);
    selected.extend(others.sample(rng, count));
    selected
}

pub(super) fn train_epoch(embedding: &mut Embedding, input: EpochInput) -> Result<EpochStats> {
    let (graph, config, rng) = (input.graph, embedding.config, &mut create_rng(input.seed, 0));
    let mut link_queries = input.fine_tune_queries.map_or_else(|| sample_epoch_queries(graph, rng), <[_]>::to_vec);
    link_queries.shuffle(rng);
    // Within a run of one relation, the other queries' positives serve as hard negatives.
    link_queries.sort_by_key(|link_query| link_query.relation);
    let mut runs: Vec<_> = link_queries.chunks(MAX_RUN_LENGTH.min(link_queries.len() / 64).max(1)).collect();
    runs.shuffle(rng);
    let mut link_queries = runs.concat();
    link_queries.sort_by_key(|link_query| graph.get_candidate_set_index(link_query.relation));
    let by_candidate_set = link_queries
        .chunk_by(|a, b| graph.get_candidate_set_index(a.relation) == graph.get_candidate_set_index(b.relation));
    // A small graph gets small batches, or an epoch would be a single step.
    let batch_size = config.batch_size.min((link_queries.len() / 8).max(64));
    let mut batches: Vec<_> = by_candidate_set
        .flat_map(|group| group.chunks(group.len().div_ceil(group.len().div_ceil(batch_size))))
        .collect();
    batches.shuffle(rng);

    let (mut buffers, mut stats) = (SoftmaxBuffers::new(embedding), EpochStats::default());
    for link_queries in batches {
        input.context.check_cancelled()?;
        let batch = SoftmaxBatch::sample(graph, link_queries, config.negative_count, rng);
        let _memory =
            input.context.reserve_memory(4 * batch.nodes.len() * (link_queries.len() + 2 * embedding.width()))?;
        train_step(embedding, input, &batch, &mut buffers);
        stats.edge_count += batch.positives.iter().map(|sample| sample.row_indices.len() as u64).sum::<u64>();
        stats.flop_count += 6.0 * (batch.nodes.len() * (link_queries.len() + 128) * embedding.width()) as f64;
    }
    Ok(stats)
}

pub(super) fn train_step(
    embedding: &mut Embedding,
    input: EpochInput,
    batch: &SoftmaxBatch,
    buffers: &mut SoftmaxBuffers,
) {
    let SoftmaxBuffers { vectors, gradients, queries, query_gradients, relation_gradients, scores, token_sums } =
        buffers;
    let (query_count, candidate_count) = (batch.link_queries.len(), batch.negative_rows.end);
    let (width, node_width, config) = (embedding.width(), embedding.nodes.table.width(), embedding.config);
    [&mut *vectors, gradients].into_iter().for_each(|table| table.resize(batch.nodes.len()));
    [&mut *queries, query_gradients, relation_gradients].into_iter().for_each(|table| table.resize(query_count));
    scores.resize(scores.len().max(query_count * candidate_count), 0.0);
    let scores = &mut scores[..query_count * candidate_count];

    vectors.par_rows_mut().zip(&batch.nodes).for_each(|(vector, &node)| {
        vector[..node_width].copy_from_slice(embedding.nodes.table.row(node));
        match input.fine_tune_queries {
            Some(_) => vector[node_width..].copy_from_slice(embedding.text_vectors.row(node)),
            None => sum_token_vectors(&mut vector[node_width..], &embedding.tokens, input.token_weights, node),
        }
    });
    let head_row = |link_query: &LinkQuery| batch.row_by_node[link_query.head as usize];
    queries.par_rows_mut().zip(&batch.link_queries).for_each(|(query, link_query)| {
        query.copy_from_slice(embedding.shifts.table.row(link_query.relation.0));
        let relation = embedding.relations.table.row(link_query.relation.0);
        Interaction::ComplEx.add_product(query, relation, vectors.row(head_row(link_query)), false);
    });

    let tails = MatRef::new(&vectors.values()[..candidate_count * width], candidate_count, width);
    let tasks =
        (scores.par_chunks_mut(QUERIES_PER_TASK * candidate_count), batch.positives.par_chunks(QUERIES_PER_TASK));
    let task_rows = QUERIES_PER_TASK * width;
    let rows = (queries.values().par_chunks(task_rows), query_gradients.values_mut().par_chunks_mut(task_rows));
    (tasks, rows).into_par_iter().for_each(|((scores, positives), (queries, query_gradients))| {
        matmul(scores, MatRef::new(queries, positives.len(), width), tails.transpose());
        for (scores, SampledPositives { row_indices: positive_rows, weight }) in
            scores.chunks_mut(candidate_count).zip(positives)
        {
            scores[batch.negative_rows.clone()].iter_mut().for_each(|score| *score += batch.negative_log_weight);
            softmax(scores);
            scale(scores, weight * positive_rows.len() as f32);
            positive_rows.iter().for_each(|&row| scores[row as usize] -= weight);
        }
        matmul(query_gradients, MatRef::new(scores, positives.len(), candidate_count), tails);
    });

    let (logit_gradients, all_queries) = (
        MatRef::new(scores, query_count, candidate_count).transpose(),
        MatRef::new(queries.values(), query_count, width),
    );
    let (candidate_gradients, head_gradients) = gradients.values_mut().split_at_mut(candidate_count * width);
    head_gradients.fill(0.0);
    candidate_gradients.par_chunks_mut(CANDIDATES_PER_TASK * width).enumerate().for_each(|(task, gradients)| {
        let first_row = task * CANDIDATES_PER_TASK;
        matmul(gradients, logit_gradients.slice_rows(first_row..first_row + gradients.len() / width), all_queries);
    });

    let mut penalties = vec![0.0; batch.nodes.len()];
    for ((link_query, SampledPositives { row_indices: positive_rows, weight }), query_index) in
        batch.link_queries.iter().zip(&batch.positives).zip(0..)
    {
        let (head, relation) = (head_row(link_query), embedding.relations.table.row(link_query.relation.0));
        let penalty = config.regularization * weight;
        positive_rows.iter().for_each(|&row| penalties[row as usize] += penalty);
        penalties[head as usize] += penalty * positive_rows.len() as f32;
        Interaction::ComplEx.add_product(gradients.row_mut(head), relation, query_gradients.row(query_index), true);
        let relation_gradient = relation_gradients.row_mut(query_index);
        relation_gradient.fill(0.0);
        Interaction::ComplEx.add_product(relation_gradient, vectors.row(head), query_gradients.row(query_index), true);
        add_n3_gradient(relation_gradient, relation, penalty * positive_rows.len() as f32);
    }
    let relation_loss_gradients = input
        .fine_tune_queries
        .is_none()
        .then(|| relation_prediction::add_gradients(embedding, batch, vectors, gradients));
    gradients.par_rows_mut().zip(&penalties).enumerate().for_each(|(row, (gradient, &penalty))| {
        add_n3_gradient(gradient, vectors.row(row as u32), penalty);
    });

    let learning_rate = config.learning_rate;
    if input.fine_tune_queries.is_some() {
        let mut heads: Vec<u32> = batch.link_queries.iter().map(|link_query| link_query.head).collect();
        heads.sort_unstable();
        heads.dedup();
        for head in heads {
            embedding
                .nodes
                .row_mut(head)
                .apply_gradient(&gradients.row(batch.row_by_node[head as usize])[..node_width], learning_rate);
        }
        return;
    }
    embedding.nodes.par_rows_mut().filter(|(node, _)| batch.row_by_node[*node] != NONE).for_each(|(node, row)| {
        row.apply_gradient(&gradients.row(batch.row_by_node[node])[..node_width], learning_rate);
    });
    let text_gradients = batch.nodes.iter().zip(0..).map(|(&node, row)| (node, &gradients.row(row)[node_width..]));
    embedding.apply_token_gradients(input.token_weights, text_gradients, token_sums);
    let (relation_loss_gradients, no_gradients) = (relation_loss_gradients.unwrap_or_default(), Vec::new());
    for (parameters, gradients, dense_gradients) in [
        (&mut embedding.relations, &*relation_gradients, &relation_loss_gradients),
        (&mut embedding.shifts, query_gradients, &no_gradients),
    ] {
        let row_gradients = batch
            .link_queries
            .iter()
            .zip(0..)
            .map(|(link_query, query_index)| (link_query.relation.0, gradients.row(query_index)))
            .chain((0..).zip(dense_gradients.chunks(width)));
        Embedding::apply_shared_gradients(parameters, row_gradients, learning_rate);
    }
}

/// Adds the gradient of `weight` times the sum of the cubed moduli of `vector`.
#[inline]
fn add_n3_gradient(gradient: &mut [f32], vector: &[f32], weight: f32) {
    const HALF: usize = FLOATS_PER_LINE / 2;
    if weight == 0.0 {
        return;
    }
    vectorize(
        #[inline(always)]
        || {
            for (gradient, z) in
                gradient.as_chunks_mut::<FLOATS_PER_LINE>().0.iter_mut().zip(vector.as_chunks::<FLOATS_PER_LINE>().0)
            {
                for lane in 0..HALF {
                    let factor = 3.0 * weight * (z[lane] * z[lane] + z[lane + HALF] * z[lane + HALF]).sqrt();
                    gradient[lane] += factor * z[lane];
                    gradient[lane + HALF] += factor * z[lane + HALF];
                }
            }
        },
    );
}
