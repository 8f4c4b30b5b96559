//! The curves of `EVALUATE MODEL ... OPTIONS {curves: true}`.

use surmise_ext_support::curves::{CURVE_COLUMNS, calibration_to_datum, curve_to_datum};
use surmise_kernels::curves::CurvePoint;
use surmise_predict::{Evaluation, RankingMetrics};
use surmise_query::datum::Datum;

/// Returns the curves averaged over `folds`. `calibrated` is empty for a model without probabilities.
pub(crate) fn build_model_curve_columns(folds: &[&RankingMetrics], calibrated: &[Evaluation]) -> [(String, Datum); 4] {
    let compute_mean_curve = |select_curve: fn(&RankingMetrics) -> &[CurvePoint]| {
        let mut totals = Vec::new();
        for curve in folds.iter().map(|metrics| select_curve(metrics)) {
            totals.resize(curve.len(), CurvePoint::default());
            for (total, point) in totals.iter_mut().zip(curve) {
                *total = CurvePoint { x: total.x + point.x, y: total.y + point.y };
            }
        }
        let count = folds.len() as f64;
        curve_to_datum(totals.into_iter().map(|total| CurvePoint { x: total.x / count, y: total.y / count }))
    };
    let bins = (!calibrated.is_empty()).then(|| calibrated.iter().map(|fold| fold.bins).sum());
    let [roc, precision_recall, calibration] = CURVE_COLUMNS.map(String::from);
    [
        ("recall_curve".to_owned(), compute_mean_curve(|metrics| &metrics.curves.recall)),
        (roc, compute_mean_curve(|metrics| &metrics.curves.roc)),
        (precision_recall, compute_mean_curve(|metrics| &metrics.curves.precision_recall)),
        (calibration, calibration_to_datum(bins)),
    ]
}
