//! Vector indexes: agreement with a scan, filters, validation and dumps.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use surmise::{Database, Value};

use crate::support::{TestDirectory, assert_fails, query_rows};

/// Returns vectors near one of 8 centres, far from the origin.
fn generate_vectors(rng: &mut StdRng, count: usize, dimensions: usize) -> Value {
    let generate_vector = |index: usize| {
        Vec::from_iter(
            (0..dimensions).map(|axis| f64::from(u8::from(axis % 8 == index % 8)) + rng.random_range(1.0..1.9)),
        )
    };
    Vec::from_iter((0..count).map(generate_vector)).into()
}

fn assert_search_agrees_with_scan(metric: &str, dimensions: usize) {
    let (directory, mut rng) = (TestDirectory::new(), StdRng::seed_from_u64(7));
    let create = format!(
        "CREATE VECTOR INDEX near FOR (n:N) ON n.v OPTIONS {{indexConfig: {{`vector.similarity_function`: '{metric}'}}}}"
    );
    // The writes cover a first build, pending ids, a merge with dead slots, and a rebuild.
    let writes = [
        &format!("{create}; UNWIND $vectors AS v CREATE (n:N {{v: v}}) SET n.kept = id(n) % 3 > 0"),
        "MATCH (n) WHERE id(n) % 97 = 0 SET n.v = $vectors[id(n)]",
        "MATCH (n) WHERE id(n) % 89 = 0 REMOVE n:N",
        "MATCH (n) WHERE id(n) % 7 = 0 SET n.v = $vectors[id(n)]",
        "MATCH (n) WHERE id(n) % 5 < 3 DELETE n",
    ];
    for write in writes {
        let vectors = generate_vectors(&mut rng, 2400, dimensions);
        Database::open(directory.join("db"))
            .unwrap()
            .query_with(&format!("{write}; CHECK"), [("vectors", vectors)])
            .unwrap();
        let db = Database::open(directory.join("db")).unwrap();
        for (options, condition) in [
            ("{ef: 20}", "true"),
            ("{filter: {kept: true}, ef: 15}", "n.kept"),
            ("{among: COLLECT { MATCH (n) WHERE id(n) % 15 = 4 RETURN n }}", "id(n) % 15 = 4"),
        ] {
            let query = format!(
                "UNWIND $queries AS q CALL db.index.vector.queryNodes('near', 5, q, {options}) YIELD node, score
                 WITH q, collect([node, score]) AS actual
                 WITH actual, COLLECT {{ MATCH (n:N) WHERE {condition} WITH n, vector.similarity.{metric}(q, n.v) AS score
                                        ORDER BY score DESC LIMIT 5 RETURN [n, score] }} AS expected
                 RETURN sum(size(actual)), sum(size(coll.intersection(actual, expected))),
                        all(row IN coll.flatten(collect(actual)) WHERE all(n IN [row[0]] WHERE n:N AND {condition}))"
            );
            let rows = db.query_with(&query, [("queries", generate_vectors(&mut rng, 8, dimensions))]).unwrap();
            let [(row_count, match_count, is_eligible)] = rows.deserialize::<(usize, usize, bool)>().unwrap()[..]
            else {
                unreachable!()
            };
            assert!(row_count == 40 && match_count >= 37 && is_eligible, "{write}, {options}: {rows:?}");
        }
    }
}

#[test]
fn quantized_cosine_search_agrees_with_a_scan() {
    assert_search_agrees_with_scan("cosine", 96);
}

#[test]
fn euclidean_search_agrees_with_a_scan() {
    assert_search_agrees_with_scan("euclidean", 3);
}

#[test]
fn copies_of_one_vector_do_not_hide_the_others() {
    let db = Database::in_memory();
    query_rows(
        &db,
        "UNWIND range(0, 2999) AS i CREATE (:N {v: CASE WHEN i % 10 = 0 THEN [cos(i), sin(i)] ELSE [1, 0] END});
         CREATE VECTOR INDEX near FOR (n:N) ON n.v",
    );
    let query = "MATCH (n:N) WHERE id(n) % 10 = 0 CALL db.index.vector.queryNodes('near', 1, n.v) YIELD score RETURN count(*), round(min(score), 9)";
    assert_eq!(query_rows(&db, query), ["300, 1.0"]);
}

#[test]
fn invalid_vectors_are_rejected_by_value() {
    let db = Database::in_memory();
    query_rows(&db, "CREATE VECTOR INDEX near FOR (n:N) ON n.v; CREATE (:N {v: [1, 0]}), (:M {v: [0.5]})");
    assert_fails(&db, "CREATE (:N {v: [1, 2, 3, 4]})", &["`v` needs 2 dimensions", "[1.0, 2.0, 3.0, ...] of length 4"]);
    assert_fails(&db, "MATCH (m:M) SET m:N", &["[0.5] of length 1"]);
    assert_fails(&db, "CREATE (:N {v: 'text'})", &["a list of numbers", "text"]);
    assert_fails(&db, "CREATE (:N {v: [0, 0]})", &["not zero"]);
    assert_fails(&db, "CREATE (:N {v: [1, 0.0 / 0]})", &["NaN"]);
    assert_fails(&db, "CALL db.index.vector.queryNodes('near', 1, [7])", &["[7.0] of length 1"]);
    assert_fails(&db, "RETURN vector.similarity.cosine([1], [1, 2])", &["length 1", "length 2"]);
    assert_eq!(query_rows(&db, "MATCH (n:N) RETURN count(*)"), ["1"]);
}

#[test]
fn every_kind_of_index_survives_a_dump() {
    let (directory, db, restored) = (TestDirectory::new(), Database::in_memory(), Database::in_memory());
    let path = directory.quote_path("dump");
    query_rows(
        &db,
        &format!(
            "CREATE (n:`A b` {{k: 1}})-[:T {{v: [0.1, 1], text: 'lungs'}}]->() WITH n CALL db.create.setNodeVectorProperty(n, 'v', [0.5]);
             CREATE VECTOR INDEX near FOR ()-[e:T]-() ON e.v; CREATE FULLTEXT INDEX words FOR ()-[e:T|U]-() ON EACH [e.text];
             CREATE INDEX FOR (n:`A b`) ON (n.k, n.v); EXPORT DATABASE TO {path}"
        ),
    );
    query_rows(&restored, &format!("IMPORT DATABASE FROM {path}; CHECK"));
    for query in [
        "SHOW INDEXES",
        "CALL db.index.vector.queryRelationships('near', 3, [1, 1])",
        "CALL db.index.fulltext.queryRelationships('words', 'lung')",
        "MATCH (n:`A b` {k: 1, v: [0.5]}) RETURN n.k, n.v",
    ] {
        assert!(!query_rows(&db, query).is_empty());
        assert_eq!(query_rows(&restored, query), query_rows(&db, query));
    }
}
