//! Evaluation of a model on test edges, always alongside the degree baseline.

mod curves;
mod split;

use surmise_common::{ExecutionContext, Result};
use surmise_kernels::curves::{CalibrationBin, CalibrationBins};
use surmise_kernels::{max, metrics::Rank};

pub use self::curves::RankingCurves;
pub use self::split::EdgeSplit;
use crate::baselines;
use crate::graph::{LinkQuery, TrainingGraph, Triple};
use crate::model::Model;
use crate::prediction::{Prediction, QueryScores, get_shortlist_size, predict_with_reranker};

/// Calibration is measured on this many top predictions per head, in equal-width bins.
const TOP_PREDICTION_COUNT: usize = 100;
/// The top bin is merged with lower bins until it holds this many predictions.
const MIN_TOP_BIN_SIZE: f64 = 20.0;

/// The values of k in [`RankingMetrics::hits`].
pub const HITS_CUTOFFS: [usize; 3] = [1, 3, 10];

/// Ranks are filtered: other true edges are not negatives. Recall is a mean over sources, and ranks a source's test
/// edges in one list. The other metrics are means over test edges, queried from both endpoints.
#[derive(Clone, Debug, Default)]
pub struct RankingMetrics {
    /// The number of test edges.
    pub edge_count: usize,
    /// Recall at each requested cutoff.
    pub recall: Vec<f64>,
    /// Mean reciprocal rank.
    pub mrr: f64,
    /// Mean reciprocal rank of the target queries only.
    pub target_mrr: f64,
    /// Hits at each of [`HITS_CUTOFFS`].
    pub hits: [f64; HITS_CUTOFFS.len()],
    /// The probability that a test edge outscores a negative of its query.
    pub auroc: f64,
    /// The corresponding curves.
    pub curves: RankingCurves,
}

/// The model's metrics for one source.
#[derive(Clone, Debug)]
pub struct HeadResult {
    /// The source and its type.
    pub query: LinkQuery,
    /// The number of its test edges.
    pub edge_count: usize,
    /// Its recall at each requested cutoff.
    pub recall: Vec<f64>,
}

/// A value for the model, and the same for the degree baseline.
#[derive(Clone, Debug)]
pub struct Comparison<T> {
    /// The model's value.
    pub model: T,
    /// The degree baseline's value.
    pub baseline: T,
}

/// The result of [`Model::evaluate_edges`].
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// The metrics on all test edges.
    pub all: Comparison<RankingMetrics>,
    /// The same without the test edges whose reverse is a training edge, if there are any.
    pub without_reverse: Option<Comparison<RankingMetrics>>,
    /// The expected calibration error over each source's top 100 predictions.
    pub calibration_error: f64,
    /// The highest-probability bin of those.
    pub top_bin: CalibrationBin,
    /// All their bins. A positive is a test edge.
    pub bins: CalibrationBins,
    /// The model's result for each source.
    pub heads: Vec<HeadResult>,
}

/// The ranks of one test edge under one scoring method.
#[derive(Clone, Copy)]
struct EdgeRanks {
    /// Among the negatives.
    filtered: Rank,
    /// Among the negatives and the query's other test edges.
    with_test_edges: Rank,
}

/// The result for one test edge, queried from one endpoint.
struct EdgeOutcome {
    ranks: Comparison<EdgeRanks>,
    has_reverse_in_training: bool,
}

/// Returns the ranks under the model, or those under the baseline.
type SelectRanks = fn(&EdgeOutcome) -> EdgeRanks;

struct RankEvaluator<'a> {
    model: &'a Model,
    test: &'a TrainingGraph,
    validation: &'a TrainingGraph,
    max_cutoff: usize,
    context: &'a ExecutionContext,
}

impl RankEvaluator<'_> {
    /// Returns the top predictions among the candidates that `is_ranked`, best first. If the model has a reranker,
    /// changes `query_scores` so that its shortlist comes first, in the reranker's order.
    fn rerank_candidates(
        &self,
        query: LinkQuery,
        query_scores: &mut QueryScores,
        is_ranked: impl Fn(u32) -> bool,
    ) -> Result<Vec<Prediction>> {
        let Some(scorer) = self.model.create_pair_scorer() else {
            let nodes = query_scores.select_top_nodes(TOP_PREDICTION_COUNT, is_ranked);
            return Ok(nodes.into_iter().map(|node| query_scores.get_prediction(self.model, node)).collect());
        };
        // A filtered rank does not count the other test edges, so they take no room in the shortlist.
        let size = get_shortlist_size(self.max_cutoff) + self.test.get_positives(query).len() - 1;
        let mut predictions =
            predict_with_reranker(scorer, query, &query_scores.select_top_nodes(size, is_ranked), self.context)?;
        predictions.sort_by(Prediction::compare_descending);
        let offset = max(&query_scores.scores) + 1.0 - predictions.last().map_or(0.0, |worst| worst.log_odds);
        query_scores.scores.iter_mut().for_each(|score| *score -= offset);
        let candidate_set = self.model.graph.get_candidate_set(query.relation);
        for prediction in &predictions {
            query_scores.scores[candidate_set.index_or_sentinel(prediction.node)] = prediction.log_odds;
        }
        predictions.truncate(TOP_PREDICTION_COUNT);
        Ok(predictions)
    }

    fn evaluate_query(
        &self,
        query: LinkQuery,
        mut query_scores: QueryScores,
    ) -> Result<(Vec<EdgeOutcome>, CalibrationBins)> {
        let (graph, test_tails) = (&self.model.graph, self.test.get_positives(query));
        let candidate_set = graph.get_candidate_set(query.relation);
        let mut is_eligible = vec![true; candidate_set.nodes().len()];
        let excluded = graph.iter_excluded(query).chain(self.validation.get_positives(query).iter().copied());
        excluded
            .chain(test_tails.iter().copied())
            .filter_map(|node| candidate_set.index_of(node))
            .for_each(|candidate_index| is_eligible[candidate_index] = false);
        let is_test_tail = |node: u32| test_tails.binary_search(&node).is_ok();
        let is_ranked = |node: u32| is_eligible[candidate_set.index_or_sentinel(node)] || is_test_tail(node);
        let top_predictions = self.rerank_candidates(query, &mut query_scores, is_ranked)?;

        let compute_ranks = |scores: &[f32]| {
            let negative_scores: Vec<f32> = scores
                .iter()
                .zip(&is_eligible)
                .filter(|(_, is_eligible)| **is_eligible)
                .map(|(score, _)| *score)
                .collect();
            let test_scores: Vec<f32> = test_tails
                .iter()
                .map(|&node| candidate_set.index_of(node).map_or(f32::NAN, |candidate_index| scores[candidate_index]))
                .collect();
            let ranks = Rank::rank_all(&test_scores, &negative_scores)
                .into_iter()
                .zip(Rank::rank_all(&test_scores, &test_scores));
            let ranks = ranks.map(|(filtered, rank_among_test)| {
                let tied = filtered.tied_count + rank_among_test.tied_count.saturating_sub(1);
                EdgeRanks {
                    filtered,
                    with_test_edges: Rank {
                        higher_count: filtered.higher_count + rank_among_test.higher_count,
                        tied_count: tied,
                        ..filtered
                    },
                }
            });
            ranks.collect::<Vec<_>>()
        };
        let ranks = compute_ranks(&query_scores.scores)
            .into_iter()
            .zip(compute_ranks(&baselines::score_by_degree(graph, query)));
        let outcome = |((model, baseline), &tail): ((EdgeRanks, EdgeRanks), &u32)| EdgeOutcome {
            ranks: Comparison { model, baseline },
            has_reverse_in_training: graph.has_edge(tail, query.relation, query.head),
        };

        let mut bins = CalibrationBins::default();
        for prediction in top_predictions.iter().filter(|_| !query.relation.is_backward()) {
            bins.add_prediction(prediction.probability() as f32, is_test_tail(prediction.node));
        }
        Ok((ranks.zip(test_tails).map(outcome).collect(), bins))
    }
}

fn compute_mean(values: impl Iterator<Item = f64>) -> f64 {
    let (total, count) = values.fold((0.0, 0), |(total, count), value| (total + value, count + 1));
    total / f64::from(count.max(1))
}

fn compute_recall(outcomes: &[&EdgeOutcome], select_ranks: SelectRanks, cutoff: usize) -> f64 {
    compute_mean(outcomes.iter().map(|outcome| select_ranks(outcome).with_test_edges.hits_at_k(cutoff)))
}

fn compute_metrics(
    query_outcomes: &[(LinkQuery, Vec<&EdgeOutcome>)],
    edge_count: usize,
    cutoffs: &[usize],
) -> Comparison<RankingMetrics> {
    let forward =
        || query_outcomes.iter().filter(|(query, outcomes)| !query.relation.is_backward() && !outcomes.is_empty());
    let summarize = |select_ranks: SelectRanks| {
        let ranks = || {
            query_outcomes.iter().flat_map(|(_, outcomes)| outcomes).map(move |outcome| select_ranks(outcome).filtered)
        };
        RankingMetrics {
            edge_count,
            recall: cutoffs
                .iter()
                .map(|&cutoff| {
                    compute_mean(forward().map(|(_, outcomes)| compute_recall(outcomes, select_ranks, cutoff)))
                })
                .collect(),
            mrr: compute_mean(ranks().map(|rank| rank.expected_rank().recip())),
            target_mrr: compute_mean(
                forward()
                    .flat_map(|entry| &entry.1)
                    .map(|outcome| select_ranks(outcome).filtered.expected_rank().recip()),
            ),
            hits: HITS_CUTOFFS.map(|cutoff| compute_mean(ranks().map(|rank| rank.hits_at_k(cutoff)))),
            auroc: compute_mean(ranks().map(Rank::fraction_outranked)),
            curves: RankingCurves::new(query_outcomes, select_ranks),
        }
    };
    Comparison {
        model: summarize(|outcome| outcome.ranks.model),
        baseline: summarize(|outcome| outcome.ranks.baseline),
    }
}

impl Model {
    /// Ranks the edges of `test`, which must be of predicted types and absent from the training graph. Edges of
    /// `validation` are not counted as negatives. Recall is computed at each of `cutoffs`.
    pub fn evaluate_edges(
        &self,
        test: &TrainingGraph,
        validation: &TrainingGraph,
        cutoffs: &[usize],
        context: &ExecutionContext,
    ) -> Result<Evaluation> {
        let queries: Vec<LinkQuery> = test.iter_queries().collect();
        let (evaluator, task) = (
            RankEvaluator { model: self, test, validation, max_cutoff: cutoffs.last().copied().unwrap_or(0), context },
            context.start_task("Evaluating", Some(queries.len() as u64)),
        );
        let results = self.score_queries(&queries, context, |index, query_scores| {
            task.advance(1).and_then(|()| evaluator.evaluate_query(queries[index], query_scores))
        })?;
        let select = |predicate: fn(&&EdgeOutcome) -> bool| -> Vec<(LinkQuery, Vec<&EdgeOutcome>)> {
            queries
                .iter()
                .zip(&results)
                .map(|(&query, (outcomes, _))| (query, outcomes.iter().filter(predicate).collect()))
                .collect()
        };
        let (all, edge_count) = (select(|_| true), test.edge_count());
        let reversed = test
            .iter_edges()
            .filter(|&edge| self.graph.contains_triple(Triple { source: edge.target, target: edge.source, ..edge }))
            .count();
        let without_reverse = (reversed > 0).then(|| {
            compute_metrics(&select(|outcome| !outcome.has_reverse_in_training), edge_count - reversed, cutoffs)
        });

        let bins: CalibrationBins = results.iter().map(|(_, bins)| *bins).sum();
        let build_head_result = |(query, outcomes): &(LinkQuery, Vec<&EdgeOutcome>)| HeadResult {
            query: *query,
            edge_count: outcomes.len(),
            recall: cutoffs
                .iter()
                .map(|&cutoff| compute_recall(outcomes, |outcome| outcome.ranks.model, cutoff))
                .collect(),
        };
        Ok(Evaluation {
            all: compute_metrics(&all, edge_count, cutoffs),
            without_reverse,
            calibration_error: bins.compute_error(),
            top_bin: bins.merge_top_bins(MIN_TOP_BIN_SIZE),
            bins,
            heads: all.iter().filter(|entry| !entry.0.relation.is_backward()).map(build_head_result).collect(),
        })
    }
}
