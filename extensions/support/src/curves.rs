//! The columns that `EVALUATE ... OPTIONS {curves: true}` adds. Each holds a list of points.

use surmise_kernels::curves::{CalibrationBin, CalibrationBins, CurvePoint};
use surmise_query::datum::Datum;

pub const CURVE_COLUMNS: [&str; 3] = ["roc_curve", "precision_recall_curve", "calibration_curve"];

/// Rounds a metric to four decimal digits.
pub fn round_metric(number: f64) -> Datum {
    Datum::Float((number * 1e4).round() / 1e4)
}

/// Returns a list of `[x, y]`.
pub fn curve_to_datum(curve: impl IntoIterator<Item = CurvePoint>) -> Datum {
    curve.into_iter().map(|CurvePoint { x, y }| Datum::from_iter([x, y].map(round_metric))).collect()
}

/// Returns a list of `[mean probability, fraction of positives, count]` for the non-empty bins, or null without `bins`.
pub fn calibration_to_datum(bins: Option<CalibrationBins>) -> Datum {
    let to_point = |bin: CalibrationBin| {
        Datum::from_iter([bin.mean_probability(), bin.positive_fraction(), bin.count].map(round_metric))
    };
    bins.map_or(Datum::Null, |bins| bins.iter().map(to_point).collect())
}
