//! Leiden, betweenness and core numbers on graphs whose answers are known.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use surmise::{Database, Value};

use crate::support::query_rows;

fn create_graph(node_count: i64, edges: impl IntoIterator<Item = [i64; 2]>) -> Database {
    let (db, edges) = (Database::in_memory(), Value::from(Vec::from_iter(edges.into_iter().map(Vec::from))));
    query_rows(&db, &format!("UNWIND range(0, {node_count} - 1) AS i CREATE ({{id: i}})"));
    db.query_with("UNWIND $edges AS e MATCH (a {id: e[0]}), (b {id: e[1]}) CREATE (a)-[:T]->(b)", [("edges", edges)])
        .unwrap();
    db
}

#[test]
fn leiden_recovers_planted_communities() {
    let mut rng = StdRng::seed_from_u64(2);
    let pairs = (0..200).flat_map(|a| (0..a).map(move |b| [a, b]));
    let db = create_graph(201, pairs.filter(|[a, b]| rng.random_bool(if a % 5 == b % 5 { 0.3 } else { 0.02 })));
    let summarize = |options| {
        query_rows(
            &db,
            &format!(
                "CALL leiden({options}) YIELD node, community, size RETURN community, size, count(DISTINCT node.id % 5)"
            ),
        )
    };
    for options in ["{}", "{seed: 7}"] {
        assert_eq!(summarize(options), ["0, 40, 1", "1, 40, 1", "2, 40, 1", "3, 40, 1", "4, 40, 1", "5, 1, 1"]);
    }
    assert_eq!(summarize("{resolution: 0}"), ["0, 200, 5", "1, 1, 1"]);
}

#[test]
fn betweenness_matches_a_count_of_shortest_paths() {
    let mut rng = StdRng::seed_from_u64(3);
    let db = create_graph(
        25,
        (0..25)
            .flat_map(|a| (0..a).map(move |b| if a % 2 == 0 { [a, b] } else { [b, a] }))
            .filter(|_| rng.random_bool(0.25)),
    );
    for (directed, head, divisor) in [(true, ">", 1), (false, "", 2)] {
        let call = format!("CALL betweenness({{directed: {directed}}}) YIELD node, score WHERE score > 0");
        let count = format!(
            "MATCH p = allShortestPaths((a)-[*]-{head}(b)) WITH a, b, collect(p) AS paths UNWIND paths AS p \
             UNWIND nodes(p)[1..-1] AS node WITH node, sum(1.0 / size(paths)) / {divisor} AS score"
        );
        let [actual, expected] = [call, count]
            .map(|text| query_rows(&db, &format!("{text} RETURN node.id, round(score, 6) ORDER BY node.id")));
        assert!(expected.len() > 10);
        assert_eq!(actual, expected);
    }
}

#[test]
fn core_numbers_ignore_parallel_edges_and_self_loops() {
    let clique = (0..4).flat_map(|a| (0..a).map(move |b| [a, b]));
    let db = create_graph(7, clique.chain([[4, 0], [4, 1], [5, 4], [4, 5], [5, 5]]));
    assert_eq!(
        query_rows(&db, "CALL k_core() YIELD node, core WITH * ORDER BY node.id RETURN collect(core)"),
        ["[3, 3, 3, 3, 2, 1, 0]"]
    );
}
