//! Predictions. Scores from the bound end choose a shortlist, and each edge then gets its one score: the reranker's, or
//! for a method without one, that from the edge's source.

use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Reservation, Result};
use surmise_kernels::softmax;

use crate::calibration::QueryCalibration;
use crate::graph::{CandidateSet, LinkQuery};
use crate::model::Model;
use crate::pairs::Tail;
use crate::reranker::PairScorer;
use crate::sampling::compute_covariates;
use crate::scorer::{ScoreScale, Scorer, map_query_batches};
use crate::sparse::retain_top_k;

/// The shortlist has at least this many candidates, and at least twice as many as are asked for.
const MIN_SHORTLIST_SIZE: usize = 100;
/// The number of pairs whose features are in memory at once, per thread.
const PAIRS_PER_BATCH: usize = 2048;
/// The maximum size of a [`ScoreCache`].
const CACHE_BYTES: usize = 64 << 20;

/// One scored candidate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// The candidate.
    pub node: u32,
    /// The method's raw score; for the ranker, `log_odds`.
    pub score: f32,
    /// The calibrated log-odds, which are comparable across queries.
    pub log_odds: f32,
}

impl Prediction {
    /// Returns the probability that the edge is a missing true edge, assuming one missing per eight existing edges.
    pub fn probability(&self) -> f64 {
        1.0 / (1.0 + f64::from(-self.log_odds).exp())
    }

    /// Orders predictions from the best to the worst.
    pub fn compare_descending(&self, other: &Self) -> std::cmp::Ordering {
        other.log_odds.total_cmp(&self.log_odds).then(other.score.total_cmp(&self.score))
    }
}

/// The scores of all candidates of one query, as seen from its head.
pub struct QueryScores {
    query: LinkQuery,
    candidate_set: Arc<CandidateSet>,
    pub(crate) scores: Vec<f32>,
    /// `None` if the scores only choose a shortlist.
    calibration: Option<QueryCalibration>,
}

impl QueryScores {
    fn new(model: &Model, query: LinkQuery, scores: Vec<f32>) -> Self {
        let calibration = model.create_pair_scorer().is_none().then(|| {
            let mut log_scores = match model.scorer.get_scale() {
                ScoreScale::Logarithmic => scores.clone(),
                scale => scores.iter().map(|&score| scale.to_log(score)).collect(),
            };
            model.graph.mask_excluded(query, &mut log_scores, f32::MIN);
            // If every candidate is excluded, the scores are left unnormalized.
            let log_partition =
                Some(softmax(&mut log_scores)).filter(|&log_partition| log_partition > -1e30).unwrap_or(0.0);
            model.calibration.calibrate_query(query.relation, log_partition, compute_covariates(&model.graph, query))
        });
        let candidate_set = model.graph.candidate_sets()[model.graph.get_candidate_set_index(query.relation)].clone();
        Self { query, candidate_set, scores, calibration }
    }

    /// Returns the calibrated score of the candidate `node`, as seen from the head. `model` must have no reranker.
    pub(crate) fn get_prediction(&self, model: &Model, node: u32) -> Prediction {
        let score = self.scores[self.candidate_set.index_or_sentinel(node)];
        let log_score = model.scorer.get_scale().to_log(score);
        let log_odds = self.calibration.map_or(log_score, |calibration| calibration.compute_log_odds(log_score));
        Prediction { node, score: if matches!(model.scorer, Scorer::Ranker(_)) { log_odds } else { score }, log_odds }
    }

    /// Returns the top `count` candidates that satisfy `is_allowed`, best first.
    pub(crate) fn select_top_nodes(&self, count: usize, mut is_allowed: impl FnMut(u32) -> bool) -> Vec<u32> {
        let (mut best, mut threshold) = (Vec::new(), f32::NEG_INFINITY);
        for (&score, &node) in self.scores.iter().zip(self.candidate_set.nodes()) {
            if score > threshold && is_allowed(node) {
                best.push((node, score));
                if best.len() > count.saturating_mul(2) {
                    retain_top_k(&mut best, count);
                    threshold = best.last().map_or(f32::INFINITY, |worst| worst.1);
                }
            }
        }
        retain_top_k(&mut best, count);
        best.into_iter().map(|(node, _)| node).collect()
    }
}

/// Returns the size of the shortlist from which the top `count` are taken.
pub(crate) fn get_shortlist_size(count: usize) -> usize {
    count.saturating_mul(2).max(MIN_SHORTLIST_SIZE)
}

/// The results of one model that the rows of a statement share.
pub struct ScoreCache {
    state: Mutex<CacheState>,
}

struct CacheState {
    scores: FxHashMap<LinkQuery, Arc<QueryScores>>,
    /// The predictions of all candidates that are not excluded, best first.
    rankings: FxHashMap<LinkQuery, Arc<[Prediction]>>,
    size_bytes: usize,
    memory: Reservation,
}

impl ScoreCache {
    /// Creates an empty cache, whose memory is charged to `context`.
    pub fn new(context: &ExecutionContext) -> Result<Self> {
        let (scores, rankings) = Default::default();
        Ok(Self {
            state: Mutex::new(CacheState { scores, rankings, size_bytes: 0, memory: context.reserve_memory(0)? }),
        })
    }

    fn lock_state(&self) -> std::sync::MutexGuard<'_, CacheState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `insert` if an entry of `size_bytes` fits.
    fn insert_if_room(&self, size_bytes: usize, context: &ExecutionContext, insert: impl FnOnce(&mut CacheState)) {
        let state = &mut *self.lock_state();
        let has_room = state.size_bytes < CACHE_BYTES && context.available_memory() > 2 * CACHE_BYTES;
        if has_room && state.memory.grow(size_bytes).is_ok() {
            state.size_bytes += size_bytes;
            insert(state);
        }
    }
}

impl Model {
    /// Scores the candidates of each of `queries` in parallel, and returns the results of `map_scores`. A query's
    /// scores do not depend on the other queries. Every query must satisfy [`Self::can_score`].
    pub fn score_queries<T: Send>(
        &self,
        queries: &[LinkQuery],
        context: &ExecutionContext,
        map_scores: impl Fn(usize, QueryScores) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        map_query_batches(&self.graph, queries, context, |indices, queries| {
            let scored =
                indices.iter().zip(queries).zip(self.scorer.score_queries(self.as_graph_view(), queries, context)?);
            scored.map(|((&index, &query), scores)| map_scores(index, QueryScores::new(self, query, scores))).collect()
        })
    }

    /// Returns whether scoring edges that share their target costs as little as scoring those that share their source.
    pub fn has_reranker(&self) -> bool {
        self.create_pair_scorer().is_some()
    }

    /// Returns the prediction of each of `tails`, which must be candidates of `query`.
    pub fn predict_tails(
        &self,
        query: LinkQuery,
        tails: &[u32],
        cache: &ScoreCache,
        context: &ExecutionContext,
    ) -> Result<Vec<Prediction>> {
        match self.create_pair_scorer() {
            Some(scorer) => predict_with_reranker(scorer, query, tails, context),
            None => self.predict_from_sources(query, tails, cache, context),
        }
    }

    /// Returns the query from the source of the edge between the head of `query` and `tail`, and the edge's target. The
    /// source of an undirected edge is its older node.
    pub fn orient_from_source(&self, query: LinkQuery, tail: u32) -> (LinkQuery, u32) {
        match query.relation.is_backward() || self.graph.get_edge_type(query.relation).undirected && tail < query.head {
            true => (LinkQuery { head: tail, relation: self.graph.invert_relation(query.relation) }, query.head),
            false => (query, tail),
        }
    }

    fn predict_from_sources(
        &self,
        query: LinkQuery,
        tails: &[u32],
        cache: &ScoreCache,
        context: &ExecutionContext,
    ) -> Result<Vec<Prediction>> {
        let mut indices_by_query = FxHashMap::<LinkQuery, Vec<usize>>::default();
        for (index, &tail) in tails.iter().enumerate() {
            indices_by_query.entry(self.orient_from_source(query, tail).0).or_default().push(index);
        }
        let predict = |scores: &QueryScores| {
            let predict_tail = |&index: &usize| {
                let prediction = scores.get_prediction(self, self.orient_from_source(query, tails[index]).1);
                (index, Prediction { node: tails[index], ..prediction })
            };
            Vec::from_iter(indices_by_query[&scores.query].iter().map(predict_tail))
        };
        let (mut predictions, mut uncached) = (Vec::new(), Vec::new());
        for &source_query in indices_by_query.keys() {
            match cache.lock_state().scores.get(&source_query) {
                Some(scores) => predictions.extend(predict(scores)),
                None => uncached.push(source_query),
            }
        }
        let computed = self.score_queries(&uncached, context, |_, scores| {
            let predictions = predict(&scores);
            cache.insert_if_room(size_of_val(&scores.scores[..]), context, |state| {
                state.scores.insert(scores.query, Arc::new(scores));
            });
            Ok(predictions)
        })?;
        predictions.extend(computed.into_iter().flatten());
        predictions.sort_unstable_by_key(|(index, _)| *index);
        Ok(predictions.into_iter().map(|(_, prediction)| prediction).collect())
    }

    /// Returns the top `count` candidates of `scores` that satisfy `is_allowed`, best first. Existing positives are
    /// included, and known negatives are not.
    pub fn select_top_k(
        &self,
        scores: &QueryScores,
        count: usize,
        mut is_allowed: impl FnMut(u32) -> bool,
        cache: &ScoreCache,
        context: &ExecutionContext,
    ) -> Result<Vec<Prediction>> {
        let (query, scorer) = (scores.query, self.create_pair_scorer());
        let mut is_allowed =
            |node| is_allowed(node) && !scorer.is_some_and(|scorer| scorer.is_known_negative(query, node));
        let is_final = |node| scorer.is_none() && self.orient_from_source(query, node).0 == query;
        let final_nodes = match scorer {
            Some(_) => Vec::new(),
            None => scores.select_top_nodes(count, |node| is_final(node) && is_allowed(node)),
        };
        let shortlist = scores.select_top_nodes(get_shortlist_size(count), |node| !is_final(node) && is_allowed(node));
        let mut predictions = self.predict_tails(query, &shortlist, cache, context)?;
        predictions.extend(final_nodes.into_iter().map(|node| scores.get_prediction(self, node)));
        predictions.sort_by(|a, b| a.compare_descending(b).then(a.node.cmp(&b.node)));
        predictions.truncate(count);
        Ok(predictions)
    }

    /// Returns one plus the number of candidates of `query` that are not excluded and score higher than `prediction`.
    pub fn find_rank(
        &self,
        query: LinkQuery,
        prediction: Prediction,
        cache: &ScoreCache,
        context: &ExecutionContext,
    ) -> Result<usize> {
        let find_position =
            |ranking: &[Prediction]| 1 + ranking.partition_point(|other| other.compare_descending(&prediction).is_lt());
        if let Some(ranking) = cache.lock_state().rankings.get(&query) {
            return Ok(find_position(ranking));
        }
        let mut tails = self.graph.get_candidate_set(query.relation).nodes().to_vec();
        let mut excluded = Vec::from_iter(self.graph.iter_excluded(query));
        excluded.sort_unstable();
        tails.retain(|tail| excluded.binary_search(tail).is_err());
        let mut ranking = self.predict_tails(query, &tails, cache, context)?;
        ranking.sort_unstable_by(Prediction::compare_descending);
        let rank = find_position(&ranking);
        cache.insert_if_room(size_of_val(&ranking[..]), context, |state| {
            _ = state.rankings.insert(query, ranking.into())
        });
        Ok(rank)
    }
}

pub(crate) fn predict_with_reranker(
    scorer: PairScorer,
    query: LinkQuery,
    tails: &[u32],
    context: &ExecutionContext,
) -> Result<Vec<Prediction>> {
    let predict_batch = |tails: &[u32]| {
        context.check_cancelled()?;
        let scores = scorer.score_tails(query, &Vec::from_iter(tails.iter().copied().map(Tail::new)));
        let to_prediction = |(&node, score): (&u32, f32)| {
            let log_odds =
                if scorer.is_known_negative(query, node) { PairScorer::KNOWN_NEGATIVE_LOG_ODDS } else { score };
            Prediction { node, score: log_odds, log_odds }
        };
        Ok(tails.iter().zip(scores).map(to_prediction).collect())
    };
    Ok(tails.par_chunks(PAIRS_PER_BATCH).map(predict_batch).collect::<Result<Vec<Vec<_>>>>()?.concat())
}
