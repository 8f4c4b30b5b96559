//! Corrects the calibration for the difference between a fold and the whole graph.
//!
//! The whole graph is denser, so features that count edges raise the reranker's scores. The correction is the shift of
//! the scores at which a sample of queries is expected to have as many missing edges as the probabilities assume.

use surmise_common::{ExecutionContext, Result};
use surmise_kernels::sigmoid;

use crate::calibration::QueryCalibration;
use crate::graph::LinkQuery;
use crate::holdout::ASSUMED_MISSING_RATIO;
use crate::model::Model;
use crate::pairs::{PAIR_LAYOUT, Tail};
use crate::prediction::QueryScores;
use crate::reranker::PairScorer;
use crate::sampling::RankingSample;
use crate::sparse::sample_strided;

/// The bounds on the number of queries, which falls as the retriever has more nodes to score.
const MIN_QUERIES: usize = 32;
const MAX_QUERIES: usize = 1000;
const MAX_RETRIEVED_PAIRS: usize = 15_000_000;
/// A candidate at rank `r` of the retriever stands for `1 + r / RANKS_PER_STEP` candidates.
const RANKS_PER_STEP: usize = 12;
const MAX_SHIFT: f32 = 1.0;
const BISECTION_STEPS: usize = 12;

/// The sampled candidates of one query.
struct ScoredQuery {
    calibration: QueryCalibration,
    /// Each candidate's uncalibrated score, and its importance weight.
    candidates: Vec<(f32, f32)>,
}

fn score_candidates(scorer: PairScorer, sample: &RankingSample, scores: &QueryScores) -> ScoredQuery {
    let (query @ LinkQuery { head, relation }, graph) = (sample.query, scorer.extractor.view.graph);
    let is_open = |node: u32| {
        (node != head || graph.get_edge_type(relation).has_loops)
            && !graph.has_edge(head, relation, node)
            && !scorer.reranker.cold_nodes.contains(node)
            && !scorer.is_known_negative(query, node)
    };
    let (ranking, mut rank) = (scores.select_top_nodes(usize::MAX, is_open), 0);
    let (mut tails, mut weights) = (Vec::new(), Vec::new());
    while rank < ranking.len() {
        let step = (1 + rank / RANKS_PER_STEP).min(ranking.len() - rank);
        tails.push(Tail::new(ranking[rank + step / 2]));
        weights.push(sample.weight * step as f32);
        rank += step;
    }
    let rows = scorer.create_batch(query, &tails).compute_features();
    let scores = rows.chunks(PAIR_LAYOUT.features.len()).map(|row| scorer.reranker.network.score_row(relation, row));
    ScoredQuery {
        calibration: scorer.calibration.calibrate_relation(relation),
        candidates: scores.zip(weights).collect(),
    }
}

impl Model {
    /// Lowers the scores of the reranker, if there is one, until the queries of `samples` are expected to lack at most
    /// `missing_ratio` edges for each that they have.
    pub(super) fn shift_scores(
        &mut self,
        samples: &[RankingSample],
        missing_ratio: f32,
        context: &ExecutionContext,
    ) -> Result<()> {
        let Some(scorer) = self.create_pair_scorer() else { return Ok(()) };
        // The heads of a type's orientation have the more even degrees, so they give the better estimate.
        let oriented = Vec::from_iter(samples.iter().filter(|sample| sample.query.relation == sample.weights_relation));
        let query_count = (MAX_RETRIEVED_PAIRS / self.graph.node_count()).clamp(MIN_QUERIES, MAX_QUERIES);
        let (samples, queries): (Vec<_>, Vec<_>) =
            sample_strided(&oriented, query_count).map(|sample| (sample, sample.query)).collect();
        let scored = self
            .score_queries(&queries, context, |index, scores| Ok(score_candidates(scorer, samples[index], &scores)))?;

        let edge_count: f32 =
            samples.iter().map(|sample| sample.weight * self.graph.get_positives(sample.query).len() as f32).sum();
        let log_odds_offset = (missing_ratio / ASSUMED_MISSING_RATIO).ln();
        let count_missing = |shift: f32| -> f32 {
            let count = |ScoredQuery { calibration, candidates }: &ScoredQuery| -> f32 {
                let compute_probability =
                    |score: f32| sigmoid(calibration.compute_log_odds(score - shift) + log_odds_offset);
                candidates.iter().map(|&(score, weight)| weight * compute_probability(score)).sum()
            };
            scored.iter().map(count).sum()
        };
        let mut shift = 0.0;
        for step in (1..=BISECTION_STEPS).map(|index| MAX_SHIFT / (1 << index) as f32) {
            if count_missing(shift + step) > missing_ratio * edge_count {
                shift += step;
            }
        }
        for [slope, .., intercept] in &mut self.calibration.relation_weights {
            *intercept -= *slope * shift;
        }
        Ok(())
    }
}
