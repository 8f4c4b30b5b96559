//! Synthetic graphs for the prediction tests. Diseases are `d0`, `d1`, ... and genes `g0`, `g1`, ...

use surmise::Database;
use surmise_kernels::hash_to_unit_interval;

use crate::support::{TestDirectory, query_rows};

pub const METHODS: [&str; 9] =
    ["ranker", "embedding", "doubler", "distmult", "node2vec", "diamond", "neighborhood", "random_walk", "degree"];

/// Hashes `(a, b)` and `salt` to a number in `[0, 1)`.
pub fn hash_pair(salt: u64, a: usize, b: usize) -> f32 {
    hash_to_unit_interval(salt, (a as u64) << 32 | b as u64)
}

/// Returns the pairs in `0..source_count` by `0..target_count` for which `is_linked` returns true.
pub fn generate_pairs(
    source_count: usize,
    target_count: usize,
    is_linked: impl Fn(usize, usize) -> bool,
) -> Vec<(usize, usize)> {
    (0..source_count).flat_map(|a| (0..target_count).map(move |b| (a, b))).filter(|&(a, b)| is_linked(a, b)).collect()
}

/// Formats `pairs` as TSV, given the source prefix, edge type and target prefix, such as `("d", "DaG", "g")`.
pub fn format_edge_table((source, edge_type, target): (&str, &str, &str), pairs: &[(usize, usize)]) -> String {
    let lines = pairs.iter().map(|(a, b)| format!("{source}{a}\t{edge_type}\t{target}{b}\n"));
    format!("source\ttype\ttarget\n{}", lines.collect::<String>())
}

fn import_table(db: &Database, import_kind: &str, table: String) {
    let directory = TestDirectory::new();
    query_rows(db, &format!("IMPORT {import_kind} FROM {}", directory.write_file("table.tsv", table)));
}

pub fn import_edges(db: &Database, shape: (&str, &str, &str), pairs: &[(usize, usize)]) {
    import_table(db, "EDGES", format_edge_table(shape, pairs));
}

/// Each line is an id, a tab and a text.
pub fn import_documents(db: &Database, lines: &str) {
    import_table(db, "DOCUMENTS", format!("entity\ttext\n{lines}"));
}

pub fn create_nodes(db: &Database, label: &str, prefix: &str, count: usize) {
    query_rows(
        db,
        &format!("UNWIND range(0, {count} - 1) AS n CREATE (:{label} {{id: '{prefix}' + toString(n), n: n}})"),
    );
}

pub fn create_disease_gene_graph(diseases: usize, genes: usize, links: &[(usize, usize)]) -> Database {
    let db = Database::in_memory();
    create_nodes(&db, "Disease", "d", diseases);
    create_nodes(&db, "Gene", "g", genes);
    import_edges(&db, ("d", "DaG", "g"), links);
    db
}

/// 40 diseases and 80 genes in four clusters by `n % 4`. Genes interact within their cluster, and a node's document
/// names its cluster's topic.
pub fn create_clustered_graph() -> Database {
    const TOPICS: [&str; 4] = ["airway mucus", "cardiac rhythm", "insulin sugar", "neuron synapse"];
    let db =
        create_disease_gene_graph(40, 80, &generate_pairs(40, 80, |d, g| d % 4 == g % 4 && hash_pair(1, d, g) < 0.5));
    import_edges(
        &db,
        ("g", "GiG", "g"),
        &generate_pairs(80, 80, |a, b| a < b && a % 4 == b % 4 && hash_pair(2, a, b) < 0.3),
    );
    let nodes = (0..40).map(|n| ("d", n)).chain((0..80).map(|n| ("g", n)));
    let lines: String =
        nodes.map(|(prefix, n)| format!("{prefix}{n}\tconcerns {} in adults\n", TOPICS[n % 4])).collect();
    import_documents(&db, &lines);
    db
}

pub fn train_model(db: &Database, options: &str) {
    query_rows(db, &format!("TRAIN MODEL m FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {{{options}}}"));
}

/// Returns the rows of a query that returns only numbers.
#[track_caller]
pub fn query_numbers(db: &Database, text: &str) -> Vec<Vec<f64>> {
    query_rows(db, text).iter().map(|row| row.split(", ").map(|cell| cell.parse().unwrap()).collect()).collect()
}

/// Returns the rows of a statement as JSON objects.
#[track_caller]
pub fn query_objects(db: &Database, text: &str) -> Vec<serde_json::Map<String, serde_json::Value>> {
    db.query(text).unwrap_or_else(|error| panic!("{text}\n{error}")).deserialize().unwrap()
}

/// Returns the numeric column `name` of a statement's result.
#[track_caller]
pub fn query_column(db: &Database, text: &str, name: &str) -> Vec<f64> {
    query_objects(db, text).iter().map(|row| row[name].as_f64().unwrap()).collect()
}
