//! The trained state of each method, and how it scores the candidates of a query.

use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};

use crate::baselines::{self, CandidateGraph, node2vec};
use crate::embedding::{Embedding, VectorTable};
use crate::features::{FEATURE_COUNT, FeatureExtractor, FeatureMatrix, rules::PathRule};
use crate::graph::{LinkQuery, Relation, TrainingGraph};
use crate::network::{MlpBuffers, Network};
use crate::reranker::Reranker;
use crate::sparse::CsrMatrix;
use crate::text::TextCorpus;
use crate::view::GraphView;

#[derive(Clone, Debug)]
pub(crate) enum Scorer {
    Ranker(Box<RankerScorer>),
    Embedding(Box<Embedding>),
    /// Vectors by candidate set and candidate index.
    Node2vec(Vec<VectorTable>),
    Diamond,
    Neighborhood,
    RandomWalk {
        restart: f32,
    },
    Degree,
}

/// The default method: a retriever chooses a shortlist, and a reranker scores it.
#[derive(Clone, Debug)]
pub(crate) struct RankerScorer {
    pub embedding: Embedding,
    pub log_partitions: CsrMatrix,
    /// The rules that the retriever reads.
    pub rules: Vec<Vec<PathRule>>,
    pub retriever: Network,
    /// Models of layout 1 have none.
    pub reranker: Option<Reranker>,
}

impl RankerScorer {
    /// Returns the retriever's score of every candidate in `features`.
    fn score_candidates(&self, relation: Relation, features: &FeatureMatrix) -> Vec<f32> {
        // Small enough that a chunk's inputs and activations fit in the L1 cache.
        const CHUNK_SIZE: usize = 128;
        let (mut scores, mut inputs, mut buffers) =
            (Vec::with_capacity(features.candidate_count()), Vec::new(), MlpBuffers::default());
        for first in (0..features.candidate_count()).step_by(CHUNK_SIZE) {
            features.copy_inputs_into(first..features.candidate_count().min(first + CHUNK_SIZE), &mut inputs);
            scores.extend(self.retriever.score_columns(relation, &inputs, &mut buffers));
        }
        scores
    }
}

/// A baseline: it scores every node of a candidate graph, given the indices of the seeds.
type SeedScorer<'a> = &'a dyn Fn(&CandidateGraph, &[usize]) -> Result<Vec<f32>>;

impl Scorer {
    pub fn get_embedding(&self) -> Option<&Embedding> {
        match self {
            Self::Ranker(ranked) => Some(&ranked.embedding),
            Self::Embedding(embedding) => Some(embedding),
            _ => None,
        }
    }

    /// Returns whether a deserialized scorer has the shapes that this version expects for `graph` and `texts`.
    pub fn has_valid_shape(&self, graph: &TrainingGraph, texts: &TextCorpus) -> bool {
        let is_scorer_valid = match self {
            Self::Ranker(ranked) => {
                let has_relation = |relation: &Relation| {
                    ranked.retriever.has_weights(*relation) && relation.index() < ranked.rules.len()
                };
                graph.list_predicted_relations().iter().all(has_relation)
                    && ranked.reranker.as_ref().is_none_or(|reranker| reranker.has_valid_shape(graph))
            }
            Self::Node2vec(vectors) => vectors.len() == graph.candidate_sets().len(),
            _ => true,
        };
        is_scorer_valid && self.get_embedding().is_none_or(|embedding| embedding.has_valid_shape(graph, texts))
    }

    /// Returns the raw scores by candidate index. All `queries` must have the same candidate set.
    pub fn score_queries(
        &self,
        view: GraphView,
        queries: &[LinkQuery],
        context: &ExecutionContext,
    ) -> Result<Vec<Vec<f32>>> {
        let (graph, candidate_set_index) = (view.graph, view.graph.get_candidate_set_index(queries[0].relation));
        let score_from_seeds = |score: SeedScorer| {
            let candidate_graph = view.get_candidate_graph(candidate_set_index);
            queries.iter().map(|&query| score(candidate_graph, &baselines::get_seed_indices(graph, query))).collect()
        };
        match self {
            Self::Ranker(ranked) => {
                let RankerScorer { embedding, log_partitions, rules, reranker, .. } = &**ranked;
                let extractor =
                    FeatureExtractor { view, embedding, log_partitions, rules, is_approximate: reranker.is_some() };
                Ok(extractor.map_feature_matrices(queries, |index, features| {
                    ranked.score_candidates(queries[index].relation, features)
                }))
            }
            Self::Embedding(embedding) => Ok(embedding.score_link_queries(graph, queries)),
            Self::Node2vec(vectors) => score_from_seeds(&|candidate_graph, seeds| {
                node2vec::score_by_logistic_regression(
                    &vectors[candidate_set_index],
                    candidate_graph.len(),
                    seeds,
                    context,
                )
            }),
            Self::Diamond => {
                score_from_seeds(&|candidate_graph, seeds| baselines::score_by_diamond(candidate_graph, seeds, context))
            }
            Self::Neighborhood => {
                score_from_seeds(&|candidate_graph, seeds| Ok(baselines::score_by_neighborhood(candidate_graph, seeds)))
            }
            Self::RandomWalk { restart } => score_from_seeds(&|candidate_graph, seeds| {
                baselines::score_by_random_walk(candidate_graph, seeds, *restart, context)
            }),
            Self::Degree => Ok(queries.iter().map(|&query| baselines::score_by_degree(graph, query)).collect()),
        }
    }

    pub fn get_scale(&self) -> ScoreScale {
        match self {
            Self::Ranker(_) | Self::Embedding(_) | Self::Node2vec(_) => ScoreScale::Logarithmic,
            Self::Diamond => ScoreScale::Linear { offset: 20.0 },
            Self::Neighborhood => ScoreScale::Linear { offset: 0.02 },
            Self::RandomWalk { .. } => ScoreScale::Linear { offset: 1e-6 },
            Self::Degree => ScoreScale::Linear { offset: 0.5 },
        }
    }
}

/// How a method's scores relate to odds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ScoreScale {
    Logarithmic,
    /// Scores are non-negative, and `offset` is added before taking the logarithm to damp much smaller differences.
    Linear {
        offset: f32,
    },
}

impl ScoreScale {
    #[inline]
    pub fn to_log(self, score: f32) -> f32 {
        match self {
            Self::Logarithmic => score,
            Self::Linear { offset } => (score + offset).ln(),
        }
    }
}

/// Calls `process_batch` in parallel on batches of queries with the same candidate set, and their indices. Returns one
/// result per query, in the order of `queries`.
pub(crate) fn map_query_batches<T: Send>(
    graph: &TrainingGraph,
    queries: &[LinkQuery],
    context: &ExecutionContext,
    process_batch: impl Fn(&[usize], &[LinkQuery]) -> Result<Vec<T>> + Sync,
) -> Result<Vec<T>> {
    // The queries of a batch share one pass over the candidates' vectors.
    const MAX_BATCH_SIZE: usize = 12;
    let get_candidate_set_index = |&index: &usize| graph.get_candidate_set_index(queries[index].relation);
    let thread_count = rayon::current_num_threads();
    let max_candidate_count =
        queries.iter().map(|query| graph.get_candidate_set(query.relation).nodes().len()).max().unwrap_or(0);
    let _memory = context.reserve_memory(
        thread_count.min(queries.len()) * 4 * max_candidate_count * (FEATURE_COUNT + 2 * MAX_BATCH_SIZE),
    )?;
    let mut order: Vec<usize> = (0..queries.len()).collect();
    order.sort_by_key(|index| (get_candidate_set_index(index), queries[*index].relation));
    let batch_size = (queries.len() / thread_count).clamp(1, MAX_BATCH_SIZE);
    let batches: Vec<&[usize]> = order
        .chunk_by(|a, b| get_candidate_set_index(a) == get_candidate_set_index(b))
        .flat_map(|group| group.chunks(batch_size))
        .collect();
    let run_batch = |indices: &&[usize]| {
        context.check_cancelled()?;
        process_batch(indices, &indices.iter().map(|&index| queries[index]).collect::<Vec<_>>())
    };
    let results: Vec<Vec<T>> = batches.par_iter().with_max_len(1).map(run_batch).collect::<Result<_>>()?;
    let mut results: Vec<(usize, T)> = order.iter().copied().zip(results.into_iter().flatten()).collect();
    results.sort_by_key(|result| result.0);
    Ok(results.into_iter().map(|result| result.1).collect())
}
