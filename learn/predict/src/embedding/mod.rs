//! Embeddings of nodes, tokens and relations.
//!
//! A node's vector is its learned part concatenated with a weighted sum of its tokens' vectors. A link query is
//! encoded as a query vector, and a candidate's score is the inner product of the two. `doubler` trains this as the
//! paper does, `softmax` as the default method does.

mod doubler;
mod relation_prediction;
mod softmax;
mod table;
#[cfg(test)]
mod tests;

use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{add_weighted_rows, axpy, create_rng, dot, dot_rows, vectorize};

pub(crate) use table::{FLOATS_PER_LINE, ParameterTable, VectorTable};

use crate::graph::{LinkQuery, Relation, TrainingGraph};
use crate::sparse::CsrMatrix;
use crate::text::TextCorpus;

/// The default embedding uses only this many tokens per node: those with the highest weights.
const MAX_TOKENS_PER_NODE: usize = 128;
/// The standard deviation of the initial node and token vectors.
const INITIAL_STD_DEV: f32 = 0.03;

/// The interaction function of the head and relation vectors. It also selects the training procedure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Interaction {
    /// DistMult: the elementwise product, with one vector for both directions of an edge type.
    DistMult,
    /// ComplEx (Trouillon et al. 2016): each cache line holds eight real parts, then their imaginary parts. Each
    /// direction has its own vector, and a shift that is added to the product and so gives each tail a bias.
    ComplEx,
}

/// The hyperparameters of an embedding and its training.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct EmbeddingConfig {
    pub interaction: Interaction,
    pub dimensions: usize,
    /// Zero without text.
    pub text_dimensions: usize,
    pub negative_count: usize,
    pub batch_size: usize,
    pub learning_rate: f32,
    pub regularization: f32,
    pub alpha: f32,
    /// The weight of the loss of predicting an edge's relation.
    pub relation_loss_weight: f32,
}

impl EmbeddingConfig {
    /// Returns the weight of each token in each node's vector.
    pub fn compute_token_weights(&self, texts: &TextCorpus) -> CsrMatrix {
        match self.interaction {
            _ if self.text_dimensions == 0 => CsrMatrix::default(),
            Interaction::DistMult => texts.compute_mean_weights(),
            Interaction::ComplEx => texts.select_top_tokens(MAX_TOKENS_PER_NODE),
        }
    }

    /// Returns the approximate size of one embedding, in bytes.
    pub fn estimate_memory_bytes(&self, graph: &TrainingGraph, texts: &TextCorpus) -> usize {
        let width = self.dimensions + self.text_dimensions + 2 * FLOATS_PER_LINE;
        4 * ((graph.node_count() + 4 * graph.edge_types().len()) * width
            + 2 * texts.terms().len() * self.text_dimensions)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Embedding {
    pub config: EmbeddingConfig,
    pub nodes: ParameterTable,
    pub tokens: ParameterTable,
    /// Per node: the weighted sum of its token vectors, as of the last call to `update_text_vectors`.
    pub text_vectors: VectorTable,
    pub relations: ParameterTable,
    pub shifts: ParameterTable,
}

/// The input of one training epoch.
#[derive(Clone, Copy)]
pub(crate) struct EpochInput<'a> {
    pub graph: &'a TrainingGraph,
    pub token_weights: &'a CsrMatrix,
    /// If set, trains only on these queries and updates only their heads; all other parameters are frozen.
    pub fine_tune_queries: Option<&'a [LinkQuery]>,
    pub seed: u64,
    pub context: &'a ExecutionContext,
}

/// The work done in one epoch.
#[derive(Clone, Copy, Default)]
pub(crate) struct EpochStats {
    pub edge_count: u64,
    /// The approximate number of floating-point operations.
    pub flop_count: f64,
}

impl Embedding {
    pub fn new(config: EmbeddingConfig, graph: &TrainingGraph, texts: &TextCorpus, seed: u64) -> Self {
        let rng = &mut create_rng(seed, 0);
        let padded = |dimensions: usize| match config.interaction {
            Interaction::DistMult => dimensions,
            Interaction::ComplEx => dimensions.next_multiple_of(FLOATS_PER_LINE),
        };
        let nodes = ParameterTable::new_normal(graph.node_count(), padded(config.dimensions), INITIAL_STD_DEV, rng);
        let tokens =
            ParameterTable::new_normal(texts.terms().len(), padded(config.text_dimensions), INITIAL_STD_DEV, rng);
        let empty_parameters = ParameterTable::new_normal(0, nodes.table.width() + tokens.table.width(), 0.0, rng);
        let text_vectors = VectorTable::zeros(0, tokens.table.width());
        let mut embedding =
            Self { config, nodes, tokens, text_vectors, relations: empty_parameters.clone(), shifts: empty_parameters };
        embedding.resize_to_graph(graph, texts);
        embedding
    }

    /// Adds rows for new nodes, tokens and edge types. They start at zero, except relations, which start as identity.
    pub fn resize_to_graph(&mut self, graph: &TrainingGraph, texts: &TextCorpus) {
        let (old_count, relation_count) = (self.relations.accumulators.len(), 2 * graph.edge_types().len());
        self.nodes.resize(graph.node_count());
        self.text_vectors.resize(graph.node_count());
        self.tokens.resize(texts.terms().len());
        self.relations.resize(relation_count);
        self.shifts.resize(relation_count);
        let real_lane_count =
            if self.config.interaction == Interaction::ComplEx { FLOATS_PER_LINE / 2 } else { FLOATS_PER_LINE };
        for relation in old_count..relation_count {
            self.relations
                .table
                .row_mut(relation as u32)
                .chunks_mut(FLOATS_PER_LINE)
                .for_each(|line| line[..real_lane_count].fill(1.0));
        }
    }

    /// Returns whether a deserialized embedding has a row of the right width for each node, token and relation.
    pub fn has_valid_shape(&self, graph: &TrainingGraph, texts: &TextCorpus) -> bool {
        let (node_width, text_width, relation_count) =
            (self.nodes.table.width(), self.tokens.table.width(), 2 * graph.edge_types().len());
        let has_shape = |table: &VectorTable, rows: usize, width: usize| {
            table.width() == width && table.values().len() == rows * width
        };
        has_shape(&self.nodes.table, graph.node_count(), node_width)
            && has_shape(&self.text_vectors, graph.node_count(), text_width)
            && has_shape(&self.tokens.table, texts.terms().len(), text_width)
            && [&self.relations, &self.shifts]
                .iter()
                .all(|parameters| has_shape(&parameters.table, relation_count, node_width + text_width))
    }

    /// Sets the vector and the Adagrad accumulator of `node` to the mean of those of `neighbors`.
    pub fn initialize_from_neighbors(&mut self, node: u32, neighbors: &[u32]) {
        let (mut mean, weights) =
            (vec![0.0; self.nodes.table.width()], vec![1.0 / neighbors.len() as f32; neighbors.len()]);
        add_weighted_rows(&mut mean, self.nodes.table.values(), neighbors, &weights);
        self.nodes.table.row_mut(node).copy_from_slice(&mean);
        let accumulators: Vec<f32> =
            neighbors.iter().map(|&neighbor| self.nodes.accumulators[neighbor as usize]).collect();
        self.nodes.accumulators[node as usize] = dot(&accumulators, &weights);
    }

    /// Trains for one epoch on `input`.
    pub fn train_epoch(&mut self, input: EpochInput) -> Result<EpochStats> {
        let stats = match self.config.interaction {
            Interaction::DistMult => doubler::train_epoch(self, input),
            Interaction::ComplEx => softmax::train_epoch(self, input),
        };
        if input.fine_tune_queries.is_none() {
            self.update_text_vectors(input.token_weights, |_| true);
        }
        stats
    }

    /// Recomputes the text vector of each node for which `should_update` returns true.
    pub fn update_text_vectors(&mut self, token_weights: &CsrMatrix, should_update: impl Fn(usize) -> bool + Sync) {
        self.text_vectors.par_rows_mut().enumerate().filter(|(node, _)| should_update(*node)).for_each(
            |(node, vector)| {
                sum_token_vectors(vector, &self.tokens, token_weights, node as u32);
            },
        );
    }

    /// Returns whether no gradient has overflowed.
    pub fn is_finite(&self) -> bool {
        [&self.nodes, &self.tokens, &self.relations]
            .iter()
            .flat_map(|parameters| &parameters.accumulators)
            .all(|sum| sum.is_finite())
    }

    /// Returns the length of a node's concatenated vector.
    pub fn width(&self) -> usize {
        self.relations.table.width()
    }

    /// Returns the tables of the two modalities: the learned node vectors and the text vectors.
    fn modality_tables(&self) -> [&VectorTable; 2] {
        [&self.nodes.table, &self.text_vectors]
    }

    pub fn get_node_vector(&self, node: u32) -> Vec<f32> {
        self.modality_tables().map(|table| table.row(node)).concat()
    }

    fn get_relation_row(&self, relation: Relation) -> u32 {
        if self.config.interaction == Interaction::DistMult { relation.0 & !1 } else { relation.0 }
    }

    /// Returns the vector whose inner product with a candidate's vector is that candidate's score.
    pub fn compute_query_vector(&self, LinkQuery { head, relation }: LinkQuery) -> Vec<f32> {
        let row = self.get_relation_row(relation);
        let mut query = self.shifts.table.row(row).to_vec();
        self.config.interaction.add_product(
            &mut query,
            self.relations.table.row(row),
            &self.get_node_vector(head),
            false,
        );
        query
    }

    /// Returns the query vector that scores `head` as the tail of each candidate along `reverse`, and the constant
    /// term of that score, which is the same for all candidates.
    pub fn compute_reverse_query_vector(&self, head: u32, reverse: Relation) -> (Vec<f32>, f32) {
        let (row, head) = (self.get_relation_row(reverse), self.get_node_vector(head));
        let mut query = vec![0.0; self.width()];
        self.config.interaction.add_product(&mut query, self.relations.table.row(row), &head, true);
        (query, dot(self.shifts.table.row(row), &head))
    }

    /// Returns the scores of `candidates` for each of `queries`. A query's scores are independent of the other queries.
    pub fn score_candidates(&self, queries: &[Vec<f32>], candidates: &[u32]) -> Vec<Vec<f32>> {
        // A tile of candidates stays in the L1 cache while all queries are scored against it.
        const TILE_SIZE: usize = 24;
        let mut scores = vec![vec![0.0; candidates.len()]; queries.len()];
        let [node_vectors, text_vectors] = self.modality_tables();
        let mut text_scores = [0.0; TILE_SIZE];
        for (index, tile) in candidates.chunks(TILE_SIZE).enumerate() {
            for (query, scores) in queries.iter().zip(&mut scores) {
                let scores = &mut scores[index * TILE_SIZE..][..tile.len()];
                dot_rows(scores, &query[..node_vectors.width()], node_vectors.values(), tile);
                if text_vectors.width() > 0 {
                    dot_rows(&mut text_scores, &query[node_vectors.width()..], text_vectors.values(), tile);
                    scores.iter_mut().zip(text_scores).for_each(|(score, text_score)| *score += text_score);
                }
            }
        }
        scores
    }

    /// Returns the scores by candidate index. All `link_queries` must have the same candidate set.
    pub fn score_link_queries(&self, graph: &TrainingGraph, link_queries: &[LinkQuery]) -> Vec<Vec<f32>> {
        let queries: Vec<_> = link_queries.iter().map(|&link_query| self.compute_query_vector(link_query)).collect();
        self.score_candidates(&queries, graph.get_candidate_set(link_queries[0].relation).nodes())
    }

    /// Updates the token vectors, given the gradient of the text vector of each of `nodes`.
    fn apply_token_gradients<'a>(
        &mut self,
        token_weights: &CsrMatrix,
        nodes: impl Iterator<Item = (u32, &'a [f32])> + Clone + Sync,
        sums: &mut VectorTable,
    ) {
        let (width, learning_rate) = (self.tokens.table.width(), self.config.learning_rate);
        let tokens = self.tokens.accumulators.len();
        if width == 0 || tokens == 0 {
            return;
        }
        sums.resize(tokens);
        // Each thread owns a range of tokens and sums in the order of `nodes`, so the split changes no result.
        let partition_size = tokens.div_ceil(rayon::current_num_threads());
        sums.values_mut().par_chunks_mut(partition_size * width).enumerate().for_each(|(partition, sums)| {
            let first_token = partition * partition_size;
            vectorize(
                #[inline(always)]
                || {
                    for (node, gradient) in nodes.clone() {
                        let (tokens, weights) = token_weights.get_row(node);
                        let [from, to] = [first_token, first_token + partition_size]
                            .map(|end| tokens.partition_point(|&t| (t as usize) < end));
                        for (&token, &weight) in tokens[from..to].iter().zip(&weights[from..to]) {
                            let sum = sums[(token as usize - first_token) * width..][..width]
                                .as_chunks_mut::<FLOATS_PER_LINE>()
                                .0;
                            for (sum, gradient) in sum.iter_mut().zip(gradient.as_chunks::<FLOATS_PER_LINE>().0) {
                                let gradient = *gradient;
                                for lane in 0..FLOATS_PER_LINE {
                                    sum[lane] += weight * gradient[lane];
                                }
                            }
                        }
                    }
                },
            );
        });
        self.tokens.par_rows_mut().zip(sums.par_rows_mut()).filter(|(_, sum)| sum[0] != 0.0).for_each(
            |((_, row), sum)| {
                row.apply_gradient(sum, learning_rate);
                sum.fill(0.0);
            },
        );
    }

    /// Sums `row_gradients` by row, and applies each sum to that row of `parameters`.
    fn apply_shared_gradients<'a>(
        parameters: &mut ParameterTable,
        row_gradients: impl Iterator<Item = (u32, &'a [f32])>,
        learning_rate: f32,
    ) {
        let mut row_gradients: Vec<_> = row_gradients.collect();
        row_gradients.sort_by_key(|(row, _)| *row);
        for row_gradients in row_gradients.chunk_by(|a, b| a.0 == b.0) {
            let mut sum = vec![0.0; parameters.table.width()];
            row_gradients.iter().for_each(|(_, gradient)| axpy(&mut sum, 1.0, gradient));
            parameters.row_mut(row_gradients[0].0).apply_gradient(&sum, learning_rate);
        }
    }
}

fn sum_token_vectors(vector: &mut [f32], tokens: &ParameterTable, token_weights: &CsrMatrix, node: u32) {
    let (rows, weights) = token_weights.get_row(node);
    vector.fill(0.0);
    add_weighted_rows(vector, tokens.table.values(), rows, weights);
}

impl Interaction {
    /// `out += a * b`, or with the conjugate of `a`, which is what gradients need.
    #[inline]
    fn add_product(self, out: &mut [f32], a: &[f32], b: &[f32], conjugate: bool) {
        const HALF: usize = FLOATS_PER_LINE / 2;
        let sign = if conjugate { -1.0 } else { 1.0 };
        vectorize(
            #[inline(always)]
            || {
                if self == Interaction::DistMult {
                    for ((out, a), b) in out.iter_mut().zip(a).zip(b) {
                        *out += a * b;
                    }
                    return;
                }
                let lines = out
                    .as_chunks_mut::<FLOATS_PER_LINE>()
                    .0
                    .iter_mut()
                    .zip(a.as_chunks::<FLOATS_PER_LINE>().0)
                    .zip(b.as_chunks::<FLOATS_PER_LINE>().0);
                for ((out, &a), &b) in lines {
                    for lane in 0..HALF {
                        out[lane] += a[lane] * b[lane] - sign * a[lane + HALF] * b[lane + HALF];
                        out[lane + HALF] += a[lane] * b[lane + HALF] + sign * a[lane + HALF] * b[lane];
                    }
                }
            },
        );
    }
}
