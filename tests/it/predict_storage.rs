//! What a stored model depends on: its definition and the live graph, but neither deleted nodes nor the memory budget.

use std::collections::BTreeMap;

use surmise::Database;
use surmise_storage::Store;

use crate::predict_support::{create_clustered_graph, query_objects, train_model};
use crate::support::{TestDirectory, query_notices, query_rows};

const CREATE_AND_DELETE: &str = "UNWIND range(1, 3000) AS i CREATE (:Temporary); MATCH (n:Temporary) DELETE n";
const TRAIN: &str = "TRAIN MODEL m FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {epochs: 2, dimensions: 16}";

/// Statements that together convert between node ids and a model's indices in every way that there is.
const QUERIES: [&str; 11] = [
    "MATCH (d {id: 'D1'}) PREDICT (d)-[p:DaG]->(g) TOP 5 RETURN g.id, p.score, p.rank, p.because",
    "MATCH (g {id: 'G102'}) PREDICT (d)-[p:DaG]->(g) TOP 3 RETURN d.id, p.score, p.because",
    "MATCH (d {id: 'D2'}), (g:Gene) PREDICT (d)-[p:DaG]->(g) RETURN g.id, p.score, p.rank, p.known ORDER BY g.id",
    "PREDICT (d:Disease)-[p:DaG]->(g:Gene) TOP 5 RETURN d.id, g.id, p.score",
    "MATCH (d {id: 'D1'}) CALL nearest_nodes('m', d, 3) YIELD node, similarity RETURN node.id, similarity",
    "CALL similar_pairs('Disease') YIELD source, target, similarity RETURN source.id, target.id, similarity",
    "CALL similar_pairs('Disease', 'neighbours') YIELD source, target RETURN source.id, target.id",
    "EVALUATE MODEL m OPTIONS {by: 'head'}",
    "EVALUATE MODEL m ON 'test.tsv' OPTIONS {by: 'head'}",
    "EVALUATE MODEL m ON 'test.tsv'",
    "CALL models() YIELD nodes, edges, stale, nodes_added, edges_added RETURN *",
];

/// Trains, queries, refreshes and queries again, running `interlude` before each change to the graph's nodes. Returns
/// the output of the queries, and the size of the stored model.
fn run_model_lifecycle(interlude: &str) -> (String, usize) {
    let directory = TestDirectory::with_demo_files();
    directory.write_file("test.tsv", "source\ttarget\nD1\tG301\nD2\tG102\nD3\tG205\n");
    let run = |script: &str| directory.run_cli(&["db", "--format", "tsv"], script).expect_success();
    let import = "IMPORT NODES FROM 'nodes.tsv'; IMPORT EDGES FROM 'edges.tsv'; IMPORT DOCUMENTS FROM 'documents.tsv'";
    run(&format!("{interlude}; {import}; {interlude}; {TRAIN}"));
    let mut output = run(&QUERIES.join(";"));
    run(&format!("{interlude}; MATCH (g {{id: 'G102'}}) CREATE (:Disease {{id: 'new'}})-[:DaG]->(g)"));
    output += &run(QUERIES[10]);
    run("REFRESH MODEL m");
    output += &run(&format!("{}; {}", QUERIES.join(";"), QUERIES[0].replace("D1", "new")));
    let transaction =
        Store::open(&directory.join("db"), None, true).unwrap().begin_transaction(Default::default()).unwrap();
    (output, *transaction.graph().load_artifact("model", "m", |bytes| Ok(bytes.len())).unwrap().unwrap())
}

#[test]
fn deleted_nodes_change_neither_the_results_nor_the_size_of_a_model() {
    let (expected_output, expected_size) = run_model_lifecycle("RETURN 1");
    let (output, size) = run_model_lifecycle(CREATE_AND_DELETE);
    assert!(expected_output.lines().count() > 200, "{expected_output}");
    assert_eq!(output, expected_output);
    assert_eq!(size, expected_size);
}

#[test]
fn models_with_different_node_indices_are_compared_by_node() {
    let (db, directory) = (create_clustered_graph(), TestDirectory::new());
    train_model(&db, "method: 'degree'");
    query_rows(&db, "CREATE (:Gene {id: 'extra'}); REFRESH MODEL m; MATCH (g {id: 'extra'}) DELETE g");
    query_rows(&db, "CREATE (:Disease {id: 'late'}); REFRESH MODEL m");
    query_rows(&db, "TRAIN MODEL other FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {method: 'degree'}");
    let path = directory.write_file("test.tsv", "source\ttarget\nlate\tg1\nd0\tg1\n");
    let rows = query_objects(&db, &format!("EVALUATE MODEL m ON {path} OPTIONS {{by: 'head', against: 'other'}}"));
    let leads: BTreeMap<_, _> = rows.iter().map(|row| (row["head"].as_str().unwrap(), row["lead"].as_f64())).collect();
    assert_eq!(leads, [("d0", Some(0.0)), ("late", Some(0.0))].into());
}

#[test]
fn bare_train_model_reuses_the_stored_definition() {
    let db = create_clustered_graph();
    let describe = || query_rows(&db, "CALL models() YIELD method, predicts, options RETURN method, predicts, options");
    query_rows(&db, "TRAIN MODEL m FOR (:Gene)-[:GiG]-(:Gene) OPTIONS {method: 'degree'}");
    let definition = describe();
    assert_eq!(definition, [r#"'degree', ['(:Gene)-[:GiG]-(:Gene)'], '{"method":"degree"}'"#]);
    query_rows(&db, "TRAIN MODEL m");
    assert_eq!(describe(), definition);

    // A model that was defined without FOR predicts new types too.
    query_rows(&db, "TRAIN MODEL m OPTIONS {method: 'degree'}; MATCH (g {id: 'g0'}) CREATE (g)-[:New]->(:Gene)");
    query_rows(&db, "TRAIN MODEL m");
    assert_eq!(query_rows(&db, "CALL models() YIELD method, predicts RETURN method, size(predicts)"), ["'degree', 3"]);
}

#[test]
fn bare_train_extractor_reuses_the_last_options() {
    let db = Database::in_memory();
    let directory = TestDirectory::new();
    let articles = directory.write_file("articles.tsv", "id\ttext\na\tARV1 causes asthma.\n");
    query_rows(&db, &format!("{}; IMPORT ARTICLES FROM {articles}", crate::extract::CREATE_NODES));
    query_rows(&db, "CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {rules: 'associates'}");
    let get_cutoff = || query_rows(&db, "CALL extractors() YIELD cutoff RETURN cutoff");
    query_rows(&db, "TRAIN EXTRACTOR x OPTIONS {cutoff: 0.875}");
    assert!(query_notices(&db, "TRAIN EXTRACTOR x").contains("with OPTIONS {cutoff: 0.875}"));
    assert_eq!(get_cutoff(), ["0.875"]);
    query_rows(&db, "TRAIN EXTRACTOR x OPTIONS {}");
    assert_ne!(get_cutoff(), ["0.875"]);
}

#[test]
fn model_is_independent_of_the_memory_budget() {
    let directory = TestDirectory::with_demo_files();
    let script = "IMPORT NODES FROM 'nodes.tsv'; IMPORT EDGES FROM 'edges.tsv'; IMPORT DOCUMENTS FROM 'documents.tsv';
        TRAIN MODEL genes FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {seed: 1};
        MATCH (d {id: 'D1'}) PREDICT (d)-[p:DaG]->(g) TOP 2 RETURN g.id, p.score";
    let [small, large] = ["24MB", "8GB"].map(|budget| {
        let rows =
            directory.run_cli(&["--memory", budget, "--threads", "2", "--format", "jsonl"], script).parse_json_lines();
        Vec::from_iter(rows.into_iter().filter(|row| row.get("p.score").is_some()))
    });
    assert_eq!(small.len(), 2);
    assert_eq!(small, large);
}
