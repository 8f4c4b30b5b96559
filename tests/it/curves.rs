//! `EVALUATE ... OPTIONS {curves: true}`: the curves are consistent with the metrics in the same row.

use serde_json::Value as Json;

use crate::support::TestDirectory;

fn query_curve_rows(statement: &str) -> Vec<Json> {
    let rows = TestDirectory::new().run_cli(&["--demo", "--format", "jsonl", "-c", statement], "").parse_json_lines();
    rows.into_iter().filter(|row| row.get("roc_curve").is_some()).collect()
}

fn parse_points(curve: &Json) -> Vec<Vec<f64>> {
    serde_json::from_value(curve.clone()).unwrap()
}

#[track_caller]
fn assert_near(actual: f64, expected: &Json, tolerance: f64) {
    assert!((actual - expected.as_f64().unwrap()).abs() <= tolerance, "{actual} is not {expected}");
}

fn compute_area_under_curve(curve: &Json) -> f64 {
    parse_points(curve)
        .windows(2)
        .map(|segment| (segment[1][0] - segment[0][0]) * (segment[0][1] + segment[1][1]) / 2.0)
        .sum()
}

#[test]
fn model_curves_match_metrics() {
    let rows = query_curve_rows("EVALUATE MODEL genes OPTIONS {curves: true, folds: 2}");
    assert_eq!(rows.len(), 2);
    for row in &rows {
        assert_near(compute_area_under_curve(&row["roc_curve"]), &row["auroc"], 0.006);
        assert_near(parse_points(&row["recall_curve"])[9][1], &row["recall_at_10"], 1e-4);
        // No source of the demo has more than one test edge.
        assert_near(parse_points(&row["precision_recall_curve"])[9][1] * 10.0, &row["recall_at_10"], 1e-3);
    }
    assert!(!parse_points(&rows[0]["calibration_curve"]).is_empty() && rows[1]["calibration_curve"].is_null());
}

#[test]
fn extractor_curves_match_metrics() {
    let directory = TestDirectory::new();
    directory.run_cli(&["db", "--demo"], "").expect_success();
    let run = |script: &str| directory.run_cli(&["db", "--format", "jsonl"], script).parse_json_lines();
    let candidates =
        run("CALL candidates('dag') YIELD id, text RETURN id, text CONTAINS 'associated' AS label LIMIT 60");
    let labels = candidates.iter().map(|row| format!("LABEL CANDIDATE {} FOR dag AS {};", row["id"], row["label"]));
    let rows = run(&(String::from_iter(labels) + "EVALUATE EXTRACTOR dag OPTIONS {curves: true, folds: 3}"));
    assert_eq!(rows.len(), 5);
    rows.iter().for_each(|row| assert_near(compute_area_under_curve(&row["roc_curve"]), &row["auroc"], 1e-3));
    let bins = parse_points(&rows[2]["calibration_curve"]);
    assert_near(bins.iter().map(|bin| bin[2]).sum(), &rows[2]["candidates"], 0.0);
    assert_near(bins.iter().map(|bin| bin[1] * bin[2]).sum(), &rows[2]["positives"], 0.05);
}
