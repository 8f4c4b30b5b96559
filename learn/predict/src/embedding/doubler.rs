//! Training as in DOUBLER (Sztyler and Malone 2020, equations 1 to 10); without text it is DistMult.
//!
//! Each edge has its own sample of negative tails. A step makes two passes, both free of shared writes: edge by edge to
//! score the samples, then node by node to sum and apply each node's gradient. Both process the lower and the upper
//! half of the nodes separately, so that a vector is mostly read by the core that updated it. Between cores that share
//! no cache, transferring every vector at each step is slow.

use rand::{Rng, RngExt, seq::SliceRandom};
use rayon::prelude::*;
use surmise_common::Result;
use surmise_kernels::{add_weighted_rows, axpy, create_rng, dot, dot_rows, hash_pair, scale, sigmoid, vectorize};

use super::{Embedding, EpochInput, EpochStats, Interaction, VectorTable};
use crate::graph::{LinkQuery, TrainingGraph};
use crate::sparse::compute_offsets;

/// One occurrence of a node in a batch.
#[derive(Clone, Copy, Default)]
struct Occurrence {
    edge: u16,
    /// The index among that edge's nodes.
    slot: u16,
}

/// A batch of edges with their negative tails.
pub(super) struct DoublerBatch {
    pub link_queries: Vec<LinkQuery>,
    /// For each edge: its head, its tail, and its negative tails.
    pub nodes: Vec<u32>,
    /// Whether an edge has any negative tail. If not, its own tail fills their slots and gets no gradient.
    pub has_negatives: Vec<bool>,
    /// The first node of the upper half, and for each edge the slot of its first negative tail in that half.
    split_node: usize,
    split_slots: Vec<usize>,
    /// The occurrences of each node, in CSR form.
    occurrence_offsets: Vec<u32>,
    occurrences: Vec<Occurrence>,
}

impl DoublerBatch {
    pub fn sample(graph: &TrainingGraph, edges: &[(LinkQuery, u32)], negative_count: usize, seed: u64) -> Self {
        let stride = negative_count + 2;
        let (mut nodes, mut has_negatives) = (vec![0; edges.len() * stride], Vec::with_capacity(edges.len()));
        let (mut rng, mut is_positive) = (create_rng(seed, 0), vec![false; graph.node_count()]);
        for (&(link_query, tail), nodes) in edges.iter().zip(nodes.chunks_mut(stride)) {
            let (candidates, positives) =
                (graph.get_candidate_set(link_query.relation).nodes(), graph.get_positives(link_query));
            nodes.fill(tail);
            nodes[0] = link_query.head;
            has_negatives.push(positives.len() < candidates.len());
            if positives.len() == candidates.len() {
                continue;
            }
            // Marking the positives is faster than binary search, unless there are very many.
            let marked = if positives.len() <= 16 * negative_count { positives } else { &[] };
            marked.iter().for_each(|&node| is_positive[node as usize] = true);
            let mut filled_count = 2;
            while filled_count < stride {
                let node = candidates[((u64::from(rng.next_u32()) * candidates.len() as u64) >> 32) as usize];
                nodes[filled_count] = node;
                let is_true_edge =
                    is_positive[node as usize] || marked.is_empty() && positives.binary_search(&node).is_ok();
                filled_count += usize::from(!is_true_edge);
            }
            marked.iter().for_each(|&node| is_positive[node as usize] = false);
        }
        let occurrence_offsets = compute_offsets(nodes.iter().copied(), graph.node_count());
        let split_node =
            occurrence_offsets.partition_point(|&start| 2 * (start as usize) < nodes.len()).min(graph.node_count());
        let split_slots =
            nodes.chunks_mut(stride).map(|nodes| 2 + partition_nodes(&mut nodes[2..], split_node)).collect();
        let (mut next, mut occurrences) = (occurrence_offsets.clone(), vec![Occurrence::default(); nodes.len()]);
        for (edge, nodes) in nodes.chunks(stride).enumerate() {
            for (slot, &node) in nodes.iter().enumerate() {
                occurrences[next[node as usize] as usize] = Occurrence { edge: edge as u16, slot: slot as u16 };
                next[node as usize] += 1;
            }
        }
        let link_queries = edges.iter().map(|edge| edge.0).collect();
        Self { link_queries, nodes, has_negatives, split_node, split_slots, occurrence_offsets, occurrences }
    }

    fn get_occurrences(&self, node: usize) -> &[Occurrence] {
        &self.occurrences[self.occurrence_offsets[node] as usize..self.occurrence_offsets[node + 1] as usize]
    }
}

/// Moves the nodes below `split_node` to the front and returns their count. Branchless, to avoid mispredictions.
fn partition_nodes(nodes: &mut [u32], split_node: usize) -> usize {
    let mut lower_count = 0;
    for slot in 0..nodes.len() {
        let is_lower = (nodes[slot] as usize) < split_node;
        nodes.swap(slot, lower_count);
        lower_count += usize::from(is_lower);
    }
    lower_count
}

/// The rows that the first pass writes for each edge and modality.
const QUERY_ROW: usize = 0;
const HEAD_GRADIENT_ROW: usize = 1;
const OFFSET_GRADIENT_ROW: usize = 2;
const ROWS_PER_EDGE: usize = 3;

/// Buffers reused across training steps.
pub(super) struct DoublerBuffers {
    /// Per modality, `ROWS_PER_EDGE` rows for each edge.
    rows: [VectorTable; 2],
    /// Per half of the nodes, its partial sum of the gradient of each edge's query vector.
    query_gradients: [VectorTable; 2],
    relation_gradients: VectorTable,
    /// The gradient of the loss with respect to each score, laid out like `DoublerBatch::nodes`.
    logit_gradients: Vec<f32>,
    text_gradients: VectorTable,
    token_sums: VectorTable,
}

impl DoublerBuffers {
    pub fn new(embedding: &Embedding) -> Self {
        let [node_width, text_width] = embedding.modality_tables().map(VectorTable::width);
        Self {
            rows: [VectorTable::zeros(0, node_width), VectorTable::zeros(0, text_width)],
            query_gradients: [
                VectorTable::zeros(0, node_width + text_width),
                VectorTable::zeros(0, node_width + text_width),
            ],
            relation_gradients: VectorTable::zeros(0, node_width + text_width),
            logit_gradients: Vec::new(),
            text_gradients: VectorTable::zeros(embedding.nodes.accumulators.len(), text_width),
            token_sums: VectorTable::zeros(0, text_width),
        }
    }
}

pub(super) fn train_epoch(embedding: &mut Embedding, input: EpochInput) -> Result<EpochStats> {
    let (graph, config) = (input.graph, embedding.config);
    let link_queries: Vec<LinkQuery> = match input.fine_tune_queries {
        Some(link_queries) => link_queries.to_vec(),
        None => graph.iter_queries().filter(|link_query| !link_query.relation.is_backward()).collect(),
    };
    let with_tails =
        |&link_query: &LinkQuery| graph.get_positives(link_query).iter().map(move |&tail| (link_query, tail));
    let mut edges: Vec<(LinkQuery, u32)> = link_queries.iter().flat_map(with_tails).collect();
    let rng = &mut create_rng(input.seed, 0);
    edges.shuffle(rng);
    // Sampling does not depend on the weights, so each thread prefetches one batch.
    let prefetch_count = rayon::current_num_threads().min(8);
    let bytes_per_edge = (12 * prefetch_count + 4) * (config.negative_count + 2) + 40 * embedding.width();
    let _memory =
        input.context.reserve_memory(12 * edges.len() + config.batch_size.min(edges.len()) * bytes_per_edge)?;

    let batch_seed: u64 = rng.random();
    let batches: Vec<_> = edges.chunks(config.batch_size).zip(0..).collect();
    let sample_batch = |&(edges, batch_index): &_| {
        DoublerBatch::sample(graph, edges, config.negative_count, hash_pair(batch_seed, batch_index))
    };
    let mut step_buffers = DoublerBuffers::new(embedding);
    // Within the pool, the same thread starts every step and so keeps its half.
    rayon::scope(|_| -> Result<()> {
        for batches in batches.chunks(prefetch_count) {
            for batch in batches.par_iter().map(sample_batch).collect::<Vec<_>>() {
                input.context.check_cancelled()?;
                train_step(embedding, input, &batch, &mut step_buffers);
                // In a pool of one thread, other statements would wait for the whole epoch.
                rayon::yield_now();
            }
        }
        Ok(())
    })?;
    let flop_count = 6.0 * (edges.len() * (config.negative_count + 1) * embedding.width()) as f64;
    Ok(EpochStats { edge_count: edges.len() as u64, flop_count })
}

pub(super) fn train_step(
    embedding: &mut Embedding,
    input: EpochInput,
    batch: &DoublerBatch,
    step_buffers: &mut DoublerBuffers,
) {
    let (edge_count, stride) = (batch.link_queries.len(), embedding.config.negative_count + 2);
    let (learning_rate, [node_width, text_width]) =
        (embedding.config.learning_rate, embedding.modality_tables().map(VectorTable::width));
    if input.fine_tune_queries.is_none() {
        embedding.update_text_vectors(input.token_weights, |node| !batch.get_occurrences(node).is_empty());
    }

    let DoublerBuffers {
        rows: [node_rows, text_rows],
        query_gradients,
        relation_gradients,
        logit_gradients,
        text_gradients,
        token_sums,
    } = step_buffers;
    node_rows.resize(ROWS_PER_EDGE * edge_count);
    text_rows.resize(ROWS_PER_EDGE * edge_count);
    query_gradients.iter_mut().for_each(|gradients| gradients.resize(edge_count));
    relation_gradients.resize(edge_count);
    logit_gradients.resize(edge_count * stride, 0.0);
    let sample = |edge: usize| EdgeSample {
        embedding,
        link_query: batch.link_queries[edge],
        nodes: &batch.nodes[edge * stride..][..stride],
        has_negatives: batch.has_negatives[edge],
    };
    let halves = logit_gradients
        .chunks_mut(stride)
        .zip(&batch.split_slots)
        .map(|(logit_gradients, &slot)| logit_gradients.split_at_mut(slot));
    let logit_gradient_slices: [Vec<_>; 2] = <(_, _)>::into(halves.unzip());
    // Even a few edges read most of a half's vectors, so limit work stealing between the halves.
    let min_chunk_len = edge_count / rayon::current_num_threads().div_ceil(2).next_power_of_two();
    query_gradients.par_iter_mut().zip(logit_gradient_slices).enumerate().for_each(
        |(half, (gradients, logit_gradient_slices))| {
            let by_edge = gradients.par_rows_mut().zip(logit_gradient_slices).enumerate().with_min_len(min_chunk_len);
            by_edge.for_each_init(
                || VectorTable::zeros(1, node_width + text_width),
                |query, (edge, (gradient, logit_gradients))| {
                    sample(edge).compute_logit_gradients(
                        half * batch.split_slots[edge],
                        logit_gradients,
                        query.values_mut(),
                        gradient,
                    );
                },
            );
        },
    );
    let mut rest = text_rows.values_mut();
    let text_rows_by_edge: Vec<_> =
        (0..edge_count).filter_map(|_| rest.split_off_mut(..ROWS_PER_EDGE * text_width)).collect();
    let by_edge = node_rows.values_mut().par_chunks_mut(ROWS_PER_EDGE * node_width).zip(text_rows_by_edge);
    let by_edge = by_edge.zip(relation_gradients.par_rows_mut());
    by_edge.enumerate().for_each(|(edge, ((node_part, text_part), relation_gradient))| {
        let partial_gradients = query_gradients.each_ref().map(|gradients| gradients.row(edge as u32));
        sample(edge).compute_gradients(partial_gradients, [node_part, text_part], relation_gradient);
    });

    let sum_gradient =
        |node: usize, rows: &VectorTable, (gradient, sources, weights): &mut (VectorTable, Vec<u32>, Vec<f32>)| {
            let occurrences =
                batch.get_occurrences(node).iter().map(|entry| (usize::from(entry.edge), usize::from(entry.slot)));
            sources.clear();
            sources.extend(occurrences.clone().map(|(edge, slot)| {
                (ROWS_PER_EDGE * edge + if slot == 0 { HEAD_GRADIENT_ROW } else { QUERY_ROW }) as u32
            }));
            weights.clear();
            weights.extend(occurrences.clone().map(|(edge, slot)| logit_gradients[edge * stride + slot]));
            for (edge, slot) in occurrences.take_while(|_| text_width > 0).filter(|&(_, slot)| slot > 0) {
                sources.push((ROWS_PER_EDGE * edge + OFFSET_GRADIENT_ROW) as u32);
                weights.push(if slot == 1 { 1.0 } else { -1.0 / (stride - 2) as f32 });
            }
            gradient.values_mut().fill(0.0);
            add_weighted_rows(gradient.values_mut(), rows.values(), sources, weights);
        };
    let buffers = |width| move || (VectorTable::zeros(1, width), Vec::new(), Vec::new());
    let is_updated = |node: usize| match input.fine_tune_queries {
        Some(_) => batch.get_occurrences(node).iter().any(|entry| entry.slot == 0),
        None => !batch.get_occurrences(node).is_empty(),
    };
    embedding.nodes.par_rows_split_at(batch.split_node).filter(|(node, _)| is_updated(*node)).for_each_init(
        buffers(node_width),
        |buffers, (node, row)| {
            sum_gradient(node, node_rows, buffers);
            row.apply_gradient(buffers.0.values(), learning_rate);
        },
    );
    if input.fine_tune_queries.is_some() {
        return;
    }
    let by_node = text_gradients.par_rows_mut().enumerate().filter(|(node, _)| is_updated(*node));
    by_node.for_each_init(buffers(text_width), |buffers, (node, gradient)| {
        sum_gradient(node, text_rows, buffers);
        gradient.copy_from_slice(buffers.0.values());
    });
    let updated_nodes = (0..input.graph.node_count() as u32).filter(|&node| is_updated(node as usize));
    embedding.apply_token_gradients(
        input.token_weights,
        updated_nodes.map(|node| (node, text_gradients.row(node))),
        token_sums,
    );
    let row_gradients = batch
        .link_queries
        .iter()
        .zip(0..)
        .map(|(link_query, edge)| (link_query.relation.0 & !1, relation_gradients.row(edge)));
    Embedding::apply_shared_gradients(&mut embedding.relations, row_gradients, learning_rate);
}

/// One edge with its negative tails.
struct EdgeSample<'a> {
    embedding: &'a Embedding,
    link_query: LinkQuery,
    nodes: &'a [u32],
    has_negatives: bool,
}

impl EdgeSample<'_> {
    /// Returns the number of modalities, and the weight of the cross-entropy in the loss.
    fn get_modality_count_and_loss_weight(&self) -> (usize, f32) {
        if self.embedding.text_vectors.width() > 0 { (2, self.embedding.config.alpha) } else { (1, 1.0) }
    }

    /// Splits a concatenated `vector` into one slice per modality.
    fn split_by_modality<'v>(&self, vector: &'v mut [f32]) -> [&'v mut [f32]; 2] {
        vector.split_at_mut(self.embedding.nodes.table.width()).into()
    }

    /// Sets `out` to the elementwise product of `factor` and the relation's vector in `modality`.
    fn multiply_by_relation(&self, out: &mut [f32], modality: usize, factor: &[f32]) {
        let relation = self.embedding.relations.table.row(self.embedding.get_relation_row(self.link_query.relation));
        out.fill(0.0);
        Interaction::DistMult.add_product(
            out,
            &relation[modality * self.embedding.nodes.table.width()..],
            factor,
            false,
        );
    }

    /// Fills `logit_gradients` for the nodes from `first_slot` on, and `gradient` with their partial query gradient.
    fn compute_logit_gradients(
        &self,
        first_slot: usize,
        logit_gradients: &mut [f32],
        query: &mut [f32],
        gradient: &mut [f32],
    ) {
        // Few enough tails that their vectors are still in the L1 cache when they are summed.
        const TILE_SIZE: usize = 16;
        let (tables, (modality_count, alpha)) =
            (self.embedding.modality_tables(), self.get_modality_count_and_loss_weight());
        let weight = if self.has_negatives { alpha } else { 0.0 };
        gradient.fill(0.0);
        let (queries, gradients) = (self.split_by_modality(query), self.split_by_modality(gradient));
        for modality in 0..modality_count {
            self.multiply_by_relation(queries[modality], modality, tables[modality].row(self.link_query.head));
        }

        let head_count = usize::from(first_slot == 0);
        logit_gradients[..head_count].fill(1.0);
        let tails = &self.nodes[first_slot + head_count..first_slot + logit_gradients.len()];
        for (index, (tails, logit_gradients)) in
            tails.chunks(TILE_SIZE).zip(logit_gradients[head_count..].chunks_mut(TILE_SIZE)).enumerate()
        {
            let mut scores = [[0.0; TILE_SIZE]; 2];
            for modality in 0..modality_count {
                dot_rows(&mut scores[modality], queries[modality], tables[modality].values(), tails);
            }
            let [errors, text_scores] = &mut scores;
            vectorize(
                #[inline(always)]
                || {
                    for lane in 0..TILE_SIZE {
                        errors[lane] = weight * sigmoid(errors[lane] + text_scores[lane]);
                    }
                },
            );
            logit_gradients.copy_from_slice(&errors[..tails.len()]);
            if first_slot == 0 && index == 0 {
                logit_gradients[0] -= weight;
            }
            for modality in 0..modality_count {
                add_weighted_rows(gradients[modality], tables[modality].values(), tails, logit_gradients);
            }
        }
    }

    /// Fills `rows` and `relation_gradient`, given the two `partial_gradients` of the query vector.
    fn compute_gradients(&self, partial_gradients: [&[f32]; 2], rows: [&mut [f32]; 2], relation_gradient: &mut [f32]) {
        let (tables, (modality_count, alpha)) =
            (self.embedding.modality_tables(), self.get_modality_count_and_loss_weight());
        let rows = rows.map(|rows| {
            let (query, rest) = rows.split_at_mut(rows.len() / ROWS_PER_EDGE);
            let (head_gradient, offset_gradient) = rest.split_at_mut(query.len());
            [query, head_gradient, offset_gradient]
        });
        // `relation_gradient` holds the query gradient until it is multiplied by the head.
        relation_gradient.copy_from_slice(partial_gradients[0]);
        axpy(relation_gradient, 1.0, partial_gradients[1]);
        let gradients = self.split_by_modality(relation_gradient);
        for modality in 0..modality_count {
            let head = tables[modality].row(self.link_query.head);
            self.multiply_by_relation(rows[modality][QUERY_ROW], modality, head);
            self.multiply_by_relation(rows[modality][HEAD_GRADIENT_ROW], modality, gradients[modality]);
            gradients[modality].iter_mut().zip(head).for_each(|(gradient, head)| *gradient *= head);
        }
        if modality_count == 2 {
            let [[.., node_part], [.., text_part]] = rows;
            self.compute_offset_gradients([node_part, text_part], 1.0 - alpha);
        }
    }

    /// Equations 4 and 5: the gradient, with respect to the true tail, of the difference between its distances from
    /// the centroid of the negative tails in the two modalities.
    fn compute_offset_gradients(&self, mut offsets: [&mut [f32]; 2], weight: f32) {
        let negatives = &self.nodes[2..];
        let centroid_weights = vec![-1.0 / negatives.len() as f32; negatives.len()];
        let mut distances = [0.0; 2];
        for ((offset, table), distance) in offsets.iter_mut().zip(self.embedding.modality_tables()).zip(&mut distances)
        {
            offset.fill(0.0);
            if self.has_negatives {
                axpy(offset, 1.0, table.row(self.nodes[1]));
                add_weighted_rows(offset, table.values(), negatives, &centroid_weights);
            }
            *distance = dot(offset, offset).sqrt();
        }
        let signed_weight = weight * (distances[0] - distances[1]).signum();
        scale(offsets[0], signed_weight / distances[0].max(1e-12));
        scale(offsets[1], -signed_weight / distances[1].max(1e-12));
    }
}
