//! Accuracy, calibration and explanations of predictions, on synthetic and real graphs.

use surmise::Database;

use crate::predict_support::*;
use crate::support::{TestDirectory, get_data_directory, query_rows};

/// Returns `metric` for the model and for the degree baseline.
fn evaluate_model_and_degree_baseline(db: &Database, metric: &str) -> (f64, f64) {
    let values = query_column(db, "EVALUATE MODEL m", metric);
    (values[0], values[1])
}

#[test]
fn all_methods_except_degree_recover_planted_clusters() {
    let db = create_clustered_graph();
    for method in METHODS {
        train_model(&db, &format!("method: '{method}'"));
        let (model, degree) = evaluate_model_and_degree_baseline(&db, "auroc");
        assert!(
            if method == "degree" { model == degree } else { model > 0.65 && degree < 0.6 },
            "{method}: {model}, {degree}"
        );
    }
}

#[test]
fn model_matches_degree_baseline_on_popularity_only_graph() {
    let db = create_disease_gene_graph(
        100,
        150,
        &generate_pairs(100, 150, |d, g| hash_pair(3, d, g) < 3.0 / (4 + g) as f32),
    );
    train_model(&db, "");
    let (model, degree) = evaluate_model_and_degree_baseline(&db, "recall_at_10");
    assert!((model - degree).abs() < 0.08 && degree > 0.25, "{model}, {degree}");
}

#[test]
fn edge_is_held_out_with_its_reverse_in_directed_and_undirected_patterns() {
    let db = Database::in_memory();
    create_nodes(&db, "Gene", "g", 150);
    import_edges(
        &db,
        ("g", "T", "g"),
        &generate_pairs(150, 150, |a, b| a != b && hash_pair(4, a.min(b), a.max(b)) < 0.06),
    );
    // The graph is random, so only a visible reverse edge could give a high MRR.
    for pattern in ["()-[:T]-()", "()-[:T]->()"] {
        query_rows(&db, &format!("TRAIN MODEL m FOR {pattern}"));
        let (mrr, _) = evaluate_model_and_degree_baseline(&db, "mrr");
        assert!(mrr < 0.1, "{pattern}: {mrr}");
    }
}

#[test]
fn ties_get_mean_rank_and_training_edges_are_excluded() {
    let db = create_disease_gene_graph(9, 10, &generate_pairs(9, 1, |_, _| true));
    train_model(&db, "method: 'degree'");
    let directory = TestDirectory::new();
    let test = directory.write_file("test.tsv", format_edge_table(("d", "DaG", "g"), &[(0, 0), (0, 1), (0, 77)]));
    let evaluate = format!("EVALUATE MODEL m ON {test}");
    let row = &query_objects(&db, &evaluate)[0];
    assert_eq!(["edges", "left_out", "mrr", "auroc"].map(|name| row[name].as_f64().unwrap()), [1.0, 1.0, 0.2, 0.5]);
    query_rows(&db, "MATCH ({id: 'd0'})-[e]->() DELETE e; REFRESH MODEL m");
    assert_eq!(query_column(&db, &evaluate, "left_out")[0], 1.0);
}

#[test]
fn cross_validation_tests_each_edge_once_and_compares_models() {
    let db = create_clustered_graph();
    train_model(&db, "method: 'neighborhood'");
    query_rows(&db, "TRAIN MODEL other FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {method: 'degree'}");
    let row = &query_objects(&db, "EVALUATE MODEL m OPTIONS {folds: 10}")[0];
    assert_eq!(row["edges"].as_f64(), Some(query_numbers(&db, "MATCH ()-[:DaG]->() RETURN count(*)")[0][0]));
    assert!(row["mrr_sd"].as_f64().is_some_and(|std_dev| std_dev > 0.0 && std_dev < 0.2));

    let compare = "EVALUATE MODEL m OPTIONS {folds: 10, k: [10], against: 'other', by: 'head'}";
    let leads = query_column(&db, compare, "lead");
    assert!(leads.len() == 40 && leads.is_sorted_by(|a, b| a >= b) && leads[30] > 0.2, "{leads:?}");
    let terms = query_objects(&db, &compare.replace("'head'", "'term'"));
    assert!(!terms.is_empty() && terms.iter().all(|term| term["winner"] == "m"));
}

#[test]
fn probabilities_are_calibrated_on_withheld_edges() {
    // Clusters of increasing density give a range of true probabilities.
    let exists = |d: usize, g: usize| d % 5 == g % 5 && hash_pair(5, d, g) < [0.2, 0.45, 0.65, 0.8, 0.92][d % 5];
    let withheld = |d: usize, g: usize| exists(d, g) && hash_pair(6, d, g) < 1.0 / 9.0;
    let db = create_disease_gene_graph(200, 200, &generate_pairs(200, 200, |d, g| exists(d, g) && !withheld(d, g)));
    train_model(&db, "");
    let predicted =
        query_numbers(&db, "MATCH (d:Disease) PREDICT (d)-[p:DaG]->(g) TOP 50 RETURN d.n, g.n, p.probability");
    assert!(predicted.chunks(50).all(|ranking| ranking.is_sorted_by(|a, b| a[2] >= b[2])));
    for (low, high, tolerance) in [(0.0, 0.1, 0.015), (0.1, 0.22, 0.07), (0.22, 0.4, 0.1), (0.4, 1.0, 0.15)] {
        let bin: Vec<_> = predicted.iter().filter(|row| (low..=high).contains(&row[2])).collect();
        let mean = bin.iter().map(|row| row[2]).sum::<f64>() / bin.len() as f64;
        let withheld_fraction =
            bin.iter().filter(|row| withheld(row[0] as usize, row[1] as usize)).count() as f64 / bin.len() as f64;
        assert!(
            bin.len() > 50 && (mean - withheld_fraction).abs() < tolerance,
            "{} near {mean}: {withheld_fraction}",
            bin.len()
        );
    }
}

#[test]
#[ignore = "needs SURMISE_DATA"]
fn default_model_meets_recall_thresholds_and_improves_with_text_on_real_data() {
    let data = get_data_directory();
    let (db, file) = (Database::in_memory(), |name: &str| format!("{:?}", data.join("disease-gene-small").join(name)));
    for (import_kind, name) in
        [("NODES", "nodes.tsv"), ("EDGES", "edges.tsv.gz"), ("EDGES", "train.tsv"), ("DOCUMENTS", "documents.tsv.gz")]
    {
        query_rows(&db, &format!("IMPORT {import_kind} FROM {}", file(name)));
    }
    let [with_text, without_text] = [true, false].map(|text| {
        query_rows(&db, &format!("TRAIN MODEL m FOR (:Disease)-[:associated_with]->(:Gene) OPTIONS {{text: {text}}}"));
        let row = query_objects(
            &db,
            &format!("EVALUATE MODEL m ON {} OPTIONS {{filter: {}}}", file("valid.tsv"), file("test.tsv")),
        )
        .remove(0);
        ["recall_at_100", "recall_at_10", "calibration_error"].map(|name| row[name].as_f64().unwrap())
    });
    assert!(with_text[0] > 0.5 && with_text[1] > 0.2 && with_text[2] < 0.02, "{with_text:?}");
    assert!(with_text[0] > without_text[0] && with_text[1] > without_text[1], "{with_text:?} against {without_text:?}");
}
