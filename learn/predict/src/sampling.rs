//! Ranking samples: queries against a graph with held-out edges, each with an importance-weighted sample of candidates.
//! They are the training data of the retriever, the reranker and the calibration.

use rand::{RngExt, seq::IndexedRandom};
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{SeededRng, create_rng, sum};

use crate::graph::{LinkQuery, Relation, TrainingGraph};
use crate::holdout::Fold;
use crate::quantization::QuantizedFeatures;
use crate::sparse::sample_strided;

const MAX_POSITIVES_PER_SAMPLE: usize = 48;
/// The fractions of the sampling mass that follow the weights, and that are uniform to bound the importance weights.
const WEIGHTED_FRACTION: f32 = 0.8;
const UNIFORM_FRACTION: f32 = 0.2;

/// A sampled query.
#[derive(Clone, Copy)]
pub(crate) struct WeightedQuery {
    pub query: LinkQuery,
    /// Its importance weight, relative to a query of the same relation that has holdout positives.
    pub weight: f32,
    /// Whether its head is one of the fold's cold nodes.
    pub is_cold: bool,
}

impl Fold {
    fn get_holdout(&self, is_cold: bool) -> &TrainingGraph {
        if is_cold { &self.cold_holdout } else { &self.holdout }
    }

    /// Samples about `max_count` queries with cold heads, or with other heads, evenly across `relations`. Heads without
    /// holdout edges are included, or the calibration would assume that every head has a missing edge.
    pub fn sample_queries(
        &self,
        relations: &[Relation],
        is_cold: bool,
        max_count: usize,
        seed: u64,
        context: &ExecutionContext,
    ) -> Result<Vec<WeightedQuery>> {
        // Each stratum of heads without holdout edges gets a fraction of the queries, and at least this many.
        const MIN_STRATUM_SIZE: usize = 2;
        let holdout = self.get_holdout(is_cold);
        let is_eligible =
            |head: &u32| self.cold_nodes.contains(*head) == is_cold && !self.unlabelled_nodes.contains(*head);
        let count_heads = |&relation: &Relation| {
            holdout.get_head_degrees(relation).iter().filter(|(head, _)| is_eligible(head)).count()
        };
        let head_counts: Vec<usize> = relations.iter().map(count_heads).collect();
        let total = |cap: usize| head_counts.iter().map(|&count| count.min(cap)).sum::<usize>();
        let cap = (0..=max_count).collect::<Vec<_>>().partition_point(|&cap| total(cap) <= max_count).max(4);
        let mut queries = Vec::new();
        for &relation in relations {
            context.check_cancelled()?;
            let rng = &mut create_rng(seed, relation.0.into());
            let mut strata = [Vec::new(), Vec::new(), Vec::new()];
            let heads = self.train.get_candidate_set(self.train.invert_relation(relation)).nodes();
            for head in heads.iter().copied().filter(is_eligible) {
                let has_tails = [holdout, &self.train].map(|graph| !graph.get_tails(head, relation).is_empty());
                strata[has_tails.iter().position(|&has_tails| has_tails).unwrap_or(2)].push(head);
            }
            let positive_count = strata[0].len().min(cap);
            let base_weight = strata[0].len().max(1) as f32 / positive_count.max(1) as f32;
            let counts = [positive_count, positive_count / 4 + MIN_STRATUM_SIZE, positive_count / 8 + MIN_STRATUM_SIZE];
            for (heads, count) in strata.iter().zip(counts) {
                let weight = heads.len() as f32 / count.min(heads.len()) as f32 / base_weight;
                let to_query = |&head| WeightedQuery { query: LinkQuery { head, relation }, weight, is_cold };
                queries.extend(heads.sample(rng, count).map(to_query));
            }
        }
        Ok(queries)
    }

    /// Builds a sample of the holdout positives and about `count` negatives, drawn in proportion to `sampling_weights`
    /// (indexed by candidate). Also returns the candidate indices.
    pub fn build_sample(
        &self,
        WeightedQuery { query, weight, is_cold }: WeightedQuery,
        mut sampling_weights: Vec<f32>,
        count: usize,
        seed: u64,
    ) -> (RankingSample, Vec<usize>) {
        let rng: &mut SeededRng = &mut create_rng(seed, u64::from(query.head) << 32 | u64::from(query.relation.0));
        let (candidate_set, holdout) = (self.train.get_candidate_set(query.relation), self.get_holdout(is_cold));
        let edge_indices = Vec::from_iter(holdout.get_neighbor_range(query.head, Some(query.relation)));
        let positives = sample_strided(&edge_indices, MAX_POSITIVES_PER_SAMPLE);
        let (positive_count, positive_weight) = (positives.len(), edge_indices.len() as f32 / positives.len() as f32);
        let (mut candidate_indices, mut weights): (Vec<usize>, Vec<f32>) = positives
            .map(|index| {
                (
                    candidate_set.index_or_sentinel(holdout.neighbors[index]),
                    positive_weight * holdout.get_strength(index),
                )
            })
            .collect();

        let zero_excluded = |sampling_weights: &mut [f32]| {
            self.train.mask_excluded(query, sampling_weights, 0.0);
            holdout.mask_excluded(query, sampling_weights, 0.0);
            let other_stratum = self.cold_nodes.iter().take_while(|_| !is_cold);
            let excluded = self.unlabelled_nodes.iter().chain(other_stratum);
            excluded.filter_map(|node| candidate_set.index_of(node)).for_each(|index| sampling_weights[index] = 0.0);
        };
        zero_excluded(&mut sampling_weights);
        let (factor, uniform_probability) = (
            WEIGHTED_FRACTION * count as f32 / sum(&sampling_weights).max(1e-30),
            UNIFORM_FRACTION * count as f32 / sampling_weights.len() as f32,
        );
        sampling_weights
            .iter_mut()
            .for_each(|probability| *probability = (*probability * factor + uniform_probability).min(1.0));
        if sampling_weights.len() <= count {
            sampling_weights.fill(1.0);
        }
        zero_excluded(&mut sampling_weights);
        let mut until_next = rng.random::<f32>().max(1e-6);
        for (candidate_index, &probability) in sampling_weights.iter().enumerate() {
            until_next -= probability;
            if until_next < 0.0 {
                until_next += 1.0;
                candidate_indices.push(candidate_index);
                weights.push(probability.recip());
            }
        }
        weights.shrink_to_fit();
        let sample = RankingSample {
            query,
            weights_relation: query.relation,
            weight,
            is_cold,
            covariates: compute_covariates(&self.train, query),
            positive_count,
            known_negative_count: 0,
            weights,
            scores: Vec::new(),
            features: QuantizedFeatures::default(),
        };
        (sample, candidate_indices)
    }
}

/// The query-level inputs of the calibration.
#[derive(Clone, Copy)]
pub(crate) struct QueryCovariates {
    /// `ln(1 + n)` of the query's existing positives.
    pub log_positive_count: f32,
    pub has_no_positives: bool,
    /// `ln(1 + n)` of the head's edges of all types.
    pub log_degree: f32,
}

pub(crate) fn compute_covariates(graph: &TrainingGraph, query: LinkQuery) -> QueryCovariates {
    let (positive_count, degree) =
        (graph.get_positives(query).len() as f32, graph.get_neighbors(query.head).len() as f32);
    QueryCovariates {
        log_positive_count: positive_count.ln_1p(),
        has_no_positives: positive_count == 0.0,
        log_degree: degree.ln_1p(),
    }
}

#[derive(Clone)]
pub(crate) struct RankingSample {
    pub query: LinkQuery,
    /// The relation whose weights score the sample.
    pub weights_relation: Relation,
    /// The query's importance weight.
    pub weight: f32,
    pub is_cold: bool,
    pub covariates: QueryCovariates,
    /// The number of holdout positives. They are the first candidates.
    pub positive_count: usize,
    /// The number of known negatives. They are the last candidates, and are not part of the importance sample.
    pub known_negative_count: usize,
    /// The importance weight of each candidate.
    pub weights: Vec<f32>,
    /// The candidates' scores. A network computes them from `features` once it is fitted.
    pub scores: Vec<f32>,
    pub features: QuantizedFeatures,
}
