//! After random writes, queries that use range indexes return the rows of a database without indexes.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use surmise::Database;

use crate::support::{TestDirectory, query_rows};

const VALUES: [&str; 20] = [
    "null",
    "true",
    "-1",
    "0",
    "-0.0",
    "1.5",
    "2",
    "2.0",
    "9007199254740993",
    "9007199254740992.0",
    "0.0 / 0.0",
    "''",
    "'a'",
    "'ab'",
    "'é'",
    "[1]",
    "[1.0, 2.5]",
    "date('2024-01-01')",
    "date('1950-01-01')",
    "duration('P1D')",
];
const OPERATORS: [&str; 6] = ["=", "<", "<=", ">", ">=", "STARTS WITH"];
const INDEXES: &str = "CREATE INDEX FOR (n:N) ON (n.a); CREATE INDEX FOR (n:N) ON (n.b, n.a); \
    CREATE INDEX FOR ()-[e:T]-() ON (e.a)";

fn generate_write(rng: &mut StdRng, round: usize) -> String {
    let (values, salt) = (format!("[{}]", VALUES.join(", ")), rng.random_range(1..1000));
    // Every third write is large enough for the bulk paths, and for splitting leaves.
    let modulus = if round.is_multiple_of(3) { 2 } else { 97 };
    let (selected, value) =
        (format!("(id(x) + {salt}) % {modulus} = 0"), format!("{values}[(id(x) * {salt} / 7) % 20]"));
    match round % 7 {
        0 => format!(
            "UNWIND range(1, 2100) AS i CREATE (x:N {{b: i % 4}})-[e:T {{a: {values}[i % 20]}}]->(:M) SET x.a = {value}"
        ),
        1 => format!("MATCH (x) WHERE {selected} SET x.a = {value}"),
        2 => format!("MATCH (x:M) WHERE {selected} SET x:N"),
        3 => format!("MATCH ()-[x]->() WHERE {selected} DELETE x"),
        4 => format!("MATCH ()-[x]->() WHERE {selected} SET x.a = {value}"),
        5 => format!("MATCH (x) WHERE {selected} REMOVE x:N, x.b"),
        _ => format!("MATCH (x) WHERE id(x) % 3 = 0 OR {selected} DETACH DELETE x"),
    }
}

fn generate_query(rng: &mut StdRng) -> String {
    let mut generate_condition = || format!("x.a {} {}", OPERATORS.choose(rng).unwrap(), VALUES.choose(rng).unwrap());
    let conditions = [generate_condition(), format!("{} AND {}", generate_condition(), generate_condition())];
    let pattern = ["(x:N)", "(x:N {b: 1})", "(x:N)-->(:M)", "()-[x:T]->()", "(:N)-[x:T]-()"].choose(rng).unwrap();
    let (condition, order) = (conditions.choose(rng).unwrap(), ["", "DESC"].choose(rng).unwrap());
    let top = format!("RETURN id(x) ORDER BY x.a {order}, id(x) % 5, id(x) SKIP 2 LIMIT {}", rng.random_range(0..30));
    match rng.random_range(0..4) {
        0 => format!("MATCH {pattern} {top}"),
        1 => format!("MATCH {pattern} WHERE {condition} {top}"),
        _ => format!("MATCH {pattern} WHERE {condition} RETURN count(*), sum(id(x))"),
    }
}

#[test]
fn range_indexes_agree_with_scans() {
    let (directory, mut rng, plain) = (TestDirectory::new(), StdRng::seed_from_u64(5), Database::in_memory());
    let edges = String::from_iter((0..1200).map(|row| format!("i{row},T,i{},{}\n", row / 2, row % 3)));
    let imports = format!(
        "IMPORT NODES FROM {}; IMPORT EDGES FROM {}",
        directory.write_file(
            "nodes.csv",
            format!("id,kind,a\n{}", String::from_iter((0..1200).map(|row| format!("i{row},N,{row}\n"))))
        ),
        directory.write_file("edges.csv", format!("source,type,target,a\n{edges}"))
    );
    let mut index_use_count = 0;
    for round in 0..10 {
        let (indexed, write) = (
            Database::open(directory.join("db")).unwrap(),
            if round == 8 { imports.clone() } else { generate_write(&mut rng, round) },
        );
        query_rows(&plain, &write);
        query_rows(
            &indexed,
            &format!(
                "BEGIN; MATCH (n) SET n.a = 0; ROLLBACK; {write}; {}; CHECK",
                if round == 0 { INDEXES } else { "RETURN 1" }
            ),
        );
        for query in (0..40).map(|_| generate_query(&mut rng)) {
            assert_eq!(query_rows(&indexed, &query), query_rows(&plain, &query), "{query}");
            index_use_count += usize::from(query_rows(&indexed, &format!("EXPLAIN {query}"))[0].starts_with("'Index"));
        }
    }
    assert!(index_use_count > 250, "only {index_use_count} of 400 queries used a range index");
}

#[test]
fn top_k_reads_only_the_first_entries() {
    let db = Database::in_memory();
    query_rows(&db, "UNWIND range(1, 5000) AS i CREATE (:N {a: i}); CREATE INDEX FOR (n:N) ON (n.a)");
    for query in ["MATCH (n:N) RETURN n.a AS a ORDER BY a DESC LIMIT 3", "MATCH (n:N) WHERE n.a > 4997 RETURN n"] {
        let plan = db.query(&format!("PROFILE {query}")).unwrap();
        assert_eq!(plan[0][2], 3.into(), "{plan:?}");
    }
}
