//! Mirrored, inverse and duplicate edge types must not reveal held-out edges.

use surmise::Database;

use crate::predict_support::{
    create_disease_gene_graph, create_nodes, format_edge_table, generate_pairs, hash_pair, import_edges, query_column,
    query_numbers,
};
use crate::support::{TestDirectory, assert_contains_all, query_notices, query_rows};

const FOR_DISEASE_GENES: &str = "FOR (:Disease)-[:DaG]->(:Gene)";
const MATCH_EDGES: &str = "MATCH (d:Disease)-[:DaG]->(g:Gene)";

struct Outcome {
    notices: String,
    /// The MRR that `EVALUATE MODEL` reports on its own split.
    reported_mrr: f64,
    /// The recall at 10 of the edges that the graph lacks.
    true_recall: f64,
    expected_missing_count: f64,
}

/// Trains on ten planted clusters that lack a ninth of their edges, after running `statement`.
fn train_and_evaluate(statement: &str, targets: &str) -> Outcome {
    let pairs = generate_pairs(80, 100, |d, g| d % 10 == g % 10 && hash_pair(1, d, g) < 0.6);
    let (missing, stored): (Vec<_>, Vec<_>) = pairs.into_iter().partition(|&(d, g)| hash_pair(2, d, g) < 1.0 / 9.0);
    let (db, directory) = (create_disease_gene_graph(80, 100, &stored), TestDirectory::new());
    let missing_path = directory.write_file("missing.tsv", format_edge_table(("d", "DaG", "g"), &missing));
    query_rows(&db, statement);
    let notices = query_notices(&db, &format!("TRAIN MODEL m {targets}"));
    Outcome {
        notices,
        reported_mrr: query_column(&db, "EVALUATE MODEL m", "mrr")[0],
        true_recall: query_column(&db, &format!("EVALUATE MODEL m ON {missing_path}"), "recall_at_10")[0],
        expected_missing_count: query_numbers(
            &db,
            "PREDICT (:Disease)-[p:DaG]->(:Gene) TOP 8000 RETURN sum(p.probability)",
        )[0][0],
    }
}

#[test]
fn twin_types_give_the_results_of_the_clean_graph() {
    let clean = train_and_evaluate("RETURN 1", FOR_DISEASE_GENES);
    assert!(!clean.notices.contains("held out together"), "{}", clean.notices);
    for (change, targets, finding) in [
        ("CREATE (g)-[:DaG]->(d)", FOR_DISEASE_GENES, "also stored in the other direction"),
        ("CREATE (g)-[:DaG]->(d)", "", "also stored in the other direction"),
        ("CREATE (g)-[:GaD]->(d)", FOR_DISEASE_GENES, "an inverse :GaD"),
        ("CREATE (g)-[:GaD]->(d)", "", "an inverse :GaD"),
        ("CREATE (d)-[:CURATED]->(g)", FOR_DISEASE_GENES, "a parallel :CURATED"),
        ("WHERE (d.n + g.n) % 3 > 0 CREATE (g)-[:GaD]->(d)", FOR_DISEASE_GENES, "an inverse :GaD"),
    ] {
        let outcome = train_and_evaluate(&format!("{MATCH_EDGES} {change}"), targets);
        assert_contains_all(&outcome.notices, &[finding, "held out together"]);
        let case = format!("{change} {targets}");
        assert!(outcome.reported_mrr < clean.reported_mrr + 0.15, "{case}: MRR {}", outcome.reported_mrr);
        assert!(outcome.true_recall > clean.true_recall - 0.1, "{case}: recall {}", outcome.true_recall);
        let ratio = outcome.expected_missing_count / clean.expected_missing_count;
        assert!((0.7..1.4).contains(&ratio), "{case}: probabilities sum to {ratio} times those of the clean graph");
    }
}

#[test]
fn missing_reverse_of_a_mostly_symmetric_type_ranks_first() {
    // The pairs are random, so only reciprocity can find the tenth of the reverse edges that is missing.
    let db = Database::in_memory();
    create_nodes(&db, "Gene", "g", 200);
    let pairs = generate_pairs(200, 200, |a, b| a != b && hash_pair(3, a.min(b), a.max(b)) < 0.04);
    let stored: Vec<_> = pairs.into_iter().filter(|&(a, b)| hash_pair(4, a, b) >= 0.1).collect();
    import_edges(&db, ("g", "GiG", "g"), &stored);
    query_rows(&db, "TRAIN MODEL m");
    let reciprocal = "PREDICT (a)-[p:GiG]->(b) TOP 50 WITH a, b WHERE (b)-[:GiG]->(a) RETURN count(*)";
    assert!(query_numbers(&db, reciprocal)[0][0] >= 48.0);
}
