//! Recall, precision-recall and ROC curves of an evaluation.

use surmise_kernels::curves::CurvePoint;
use surmise_kernels::metrics::Rank;

use super::{EdgeOutcome, SelectRanks, TOP_PREDICTION_COUNT, compute_mean, compute_recall};
use crate::graph::LinkQuery;

const ROC_STEPS: u32 = 100;

/// Curve points, computed on the same test edges and negatives as the [`RankingMetrics`](super::RankingMetrics).
#[derive(Clone, Debug, Default)]
pub struct RankingCurves {
    /// The recall at k against k, for k up to 100.
    pub recall: Vec<CurvePoint>,
    /// The precision against the recall at the same k, each a mean over sources.
    pub precision_recall: Vec<CurvePoint>,
    /// The true positive rate against the false positive rate within a query.
    pub roc: Vec<CurvePoint>,
}

impl RankingCurves {
    pub(super) fn new(query_outcomes: &[(LinkQuery, Vec<&EdgeOutcome>)], select_ranks: SelectRanks) -> Self {
        let mut curves = Self::default();
        let sources =
            query_outcomes.iter().filter(|(query, outcomes)| !query.relation.is_backward() && !outcomes.is_empty());
        for k in 1..=TOP_PREDICTION_COUNT {
            let recalls: Vec<_> = sources
                .clone()
                .map(|(_, outcomes)| (compute_recall(outcomes, select_ranks, k), outcomes.len() as f64))
                .collect();
            let recall = compute_mean(recalls.iter().map(|source_recall| source_recall.0));
            curves.recall.push(CurvePoint { x: k as f64, y: recall });
            let precision =
                compute_mean(recalls.iter().map(|(source_recall, edge_count)| source_recall * edge_count / k as f64));
            curves.precision_recall.push(CurvePoint { x: recall, y: precision });
        }
        let ranks =
            query_outcomes.iter().flat_map(|(_, outcomes)| outcomes).map(|outcome| select_ranks(outcome).filtered);
        let point = |false_positive_rate: f64| CurvePoint {
            x: false_positive_rate,
            y: compute_mean(ranks.clone().map(|rank| compute_hit_probability(rank, false_positive_rate))),
        };
        curves.roc = (0..=ROC_STEPS).map(|step| point(f64::from(step) / f64::from(ROC_STEPS))).collect();
        curves
    }
}

/// Returns the probability that the edge is retrieved at `false_positive_rate`, with ties broken at random.
fn compute_hit_probability(rank: Rank, false_positive_rate: f64) -> f64 {
    let margin = false_positive_rate * rank.negative_count as f64 - rank.higher_count as f64;
    if rank.tied_count == 0 { f64::from(margin >= 0.0) } else { (margin / rank.tied_count as f64).clamp(0.0, 1.0) }
}
