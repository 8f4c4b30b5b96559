//! The log partition functions that turn the embedding's reverse scores into log-probabilities. Each takes a pass over
//! a whole candidate set, so they are precomputed. Each relation has one row: candidates with their log partition over
//! the heads not yet linked to them, followed by the mean, which is the default for all other candidates.

use std::collections::BTreeMap;

use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{MatRef, matmul, softmax};

use crate::embedding::Embedding;
use crate::graph::{LinkQuery, NONE, Relation, TrainingGraph};
use crate::sparse::{CsrMatrix, sample_strided};

/// The maximum number of pairs scored for one relation. Above it, the heads are subsampled.
const MAX_SCORED_PAIRS: usize = 400_000_000;

struct LogPartitionEstimator<'a> {
    graph: &'a TrainingGraph,
    embedding: &'a Embedding,
    context: &'a ExecutionContext,
    /// The most recent sample of heads and their vectors, cached because relations often share them.
    heads: Vec<u32>,
    vectors: Vec<f32>,
}

impl LogPartitionEstimator<'_> {
    fn estimate_log_partitions(&mut self, relation: Relation, candidates: &[u32]) -> Result<Vec<(u32, f32)>> {
        let Self { graph, embedding, context, .. } = *self;
        let reverse = graph.invert_relation(relation);
        let all_heads = graph.get_candidate_set(reverse).nodes();
        let sample: Vec<u32> =
            sample_strided(all_heads, (MAX_SCORED_PAIRS / candidates.len().max(1)).max(4096)).collect();
        if candidates.is_empty() || sample.is_empty() {
            return Ok(Vec::new());
        }
        if sample != self.heads {
            self.vectors.clear();
            sample.iter().for_each(|&node| self.vectors.extend(embedding.get_node_vector(node)));
            self.heads = sample;
        }
        let (heads, vectors) = (&self.heads, MatRef::new(&self.vectors, self.heads.len(), embedding.width()));
        let log_sampling_weight = (all_heads.len() as f32 / heads.len() as f32).ln();
        let process_chunk = |scores: &mut Vec<f32>, candidates: &[u32]| {
            context.check_cancelled()?;
            let reverse_queries = candidates.iter().map(|&head| LinkQuery { head, relation: reverse });
            let query_vectors: Vec<f32> =
                reverse_queries.clone().flat_map(|query| embedding.compute_query_vector(query)).collect();
            scores.resize(candidates.len() * heads.len(), 0.0);
            matmul(scores, MatRef::new(&query_vectors, candidates.len(), embedding.width()), vectors.transpose());
            let compute_log_partition = |(query, scores): (LinkQuery, &mut [f32])| {
                let excluded = graph.iter_excluded(query).filter_map(|node| heads.binary_search(&node).ok());
                excluded.for_each(|index| scores[index] = -20.0);
                (query.head, softmax(scores) + log_sampling_weight)
            };
            Ok(reverse_queries.zip(scores.chunks_mut(heads.len())).map(compute_log_partition).collect())
        };
        Ok(candidates.par_chunks(128).map_init(Vec::new, process_chunk).collect::<Result<Vec<Vec<_>>>>()?.concat())
    }
}

/// Computes the log partition of every candidate if within budget, and otherwise of those with an edge of the type.
pub(crate) fn compute_log_partitions(
    graph: &TrainingGraph,
    embedding: &Embedding,
    context: &ExecutionContext,
) -> Result<CsrMatrix> {
    let (predicted, mut rows) = (graph.list_predicted_relations(), CsrMatrix::default());
    let task = context.start_task("Normalising scores", Some(predicted.len() as u64));
    let mut estimator = LogPartitionEstimator { graph, embedding, context, heads: Vec::new(), vectors: Vec::new() };
    for relation in (0..2 * graph.edge_types().len() as u32).map(Relation) {
        if !predicted.contains(&relation) {
            rows.push_row([]);
            continue;
        }
        let (all_candidates, reverse) = (graph.get_candidate_set(relation).nodes(), graph.invert_relation(relation));
        let candidates: Vec<u32> = match all_candidates.len() * graph.get_candidate_set(reverse).nodes().len()
            <= MAX_SCORED_PAIRS / predicted.len()
        {
            true => all_candidates.to_vec(),
            false => graph.get_head_degrees(reverse).iter().map(|head| head.0).collect(),
        };
        let log_partitions = estimator.estimate_log_partitions(relation, &candidates)?;
        let mean = log_partitions.iter().map(|entry| entry.1).sum::<f32>() / log_partitions.len().max(1) as f32;
        rows.push_row(log_partitions.into_iter().chain([(NONE, mean)]));
        task.advance(1)?;
    }
    Ok(rows)
}

/// Returns `old` with the log partitions of the heads of the `changed` queries recomputed.
pub(crate) fn update_log_partitions(
    old: &CsrMatrix,
    graph: &TrainingGraph,
    embedding: &Embedding,
    changed: &[LinkQuery],
    context: &ExecutionContext,
) -> Result<CsrMatrix> {
    let mut estimator = LogPartitionEstimator { graph, embedding, context, heads: Vec::new(), vectors: Vec::new() };
    let update_row = |relation: Relation| {
        let mut row: BTreeMap<u32, f32> = old.iter_row(relation.0).collect();
        let queries =
            changed.iter().filter(|query| !row.is_empty() && query.relation == graph.invert_relation(relation));
        row.extend(estimator.estimate_log_partitions(relation, &queries.map(|query| query.head).collect::<Vec<_>>())?);
        Ok(row)
    };
    (0..old.row_count()).map(Relation).map(update_row).collect()
}

/// Returns the mean log partition of the candidates of `relation`, and the per-candidate values.
pub(super) fn get_log_partitions(
    log_partitions: &CsrMatrix,
    relation: Relation,
) -> (f32, impl Iterator<Item = (u32, f32)>) {
    (log_partitions.get_row(relation.0).1.last().copied().unwrap_or_default(), log_partitions.iter_row(relation.0))
}

/// Returns the log partition of `query`, if it is stored.
pub(crate) fn find_log_partition(log_partitions: &CsrMatrix, graph: &TrainingGraph, query: LinkQuery) -> Option<f32> {
    let (heads, values) = log_partitions.get_row(graph.invert_relation(query.relation).0);
    Some(values[heads.binary_search(&query.head).ok()?])
}
