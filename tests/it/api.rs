//! The Rust interface.

use std::time::Duration;

use surmise::{Database, EngineKind, ErrorKind, Options, Value};

use crate::support::{TestDirectory, assert_contains_all, assert_fails, query_rows};

const COUNT_QUERY: &str = "MATCH (n) RETURN count(*)";

#[test]
fn rows_deserialize_into_serde_types() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Gene {
        name: String,
        score: Option<f64>,
    }
    let db = Database::in_memory();
    let expected = [Gene { name: "IL4".into(), score: None }];
    assert_eq!(db.query("CREATE (g {name: 'IL4'}) RETURN g").unwrap().deserialize::<Gene>().unwrap(), expected);
    assert_eq!(db.query("RETURN null AS score, 'IL4' AS name").unwrap().deserialize::<Gene>().unwrap(), expected);
    assert_eq!(db.query(COUNT_QUERY).unwrap().deserialize::<u64>().unwrap(), [1]);
    assert_contains_all(
        db.query("RETURN 5 AS name").unwrap().deserialize::<Gene>().unwrap_err().message(),
        &["row 1", "`name`"],
    );
}

#[test]
fn transaction_is_atomic() {
    for engine in [EngineKind::Redb, EngineKind::Sled] {
        let directory = TestDirectory::new();
        let db = Options::default().engine(engine).open(directory.join("db")).unwrap();
        db.transaction().unwrap().query("CREATE (:Dropped)").unwrap();
        let mut transaction = db.transaction().unwrap();
        transaction.execute(&db.prepare("CREATE (:Kept {n: $n})").unwrap(), [("n", 1)]).unwrap();
        transaction.query("UNWIND [1, 0] AS n CREATE (:Failed {n: 1 / n})").unwrap_err();
        assert_eq!(query_rows(&db, COUNT_QUERY), ["0"]);
        transaction.commit().unwrap();
        assert_fails(&db, "BEGIN; CREATE (:Forgotten)", &["rolled back"]);
        drop(db);
        assert_eq!(
            query_rows(&Database::open(directory.join("db")).unwrap(), "MATCH (n) RETURN n"),
            ["(:Kept {n: 1})"]
        );
    }
}

#[test]
fn concurrent_updates_are_isolated_and_not_lost() {
    let directory = TestDirectory::new();
    let db = Database::open(directory.join("db")).unwrap();
    query_rows(&db, "CREATE (:A {n: 0}), (:B {n: 0})");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..50 {
                    query_rows(&db, "MATCH (a:A), (b:B) SET a.n = a.n + 1, b.n = b.n - 1");
                    assert_eq!(query_rows(&db, "MATCH (x) RETURN sum(x.n)"), ["0"]);
                }
            });
        }
    });
    assert_eq!(query_rows(&db, "MATCH (a:A) RETURN a.n"), ["200"]);
}

#[test]
fn timeout_cancels_statement_and_connection_stays_usable() {
    let mut connection = Database::in_memory().connect();
    connection.set_timeout(Some(Duration::from_millis(200)));
    let long_running_query =
        "UNWIND range(1, 1000000) AS a UNWIND range(1, 1000000) AS b WITH a + b AS c WHERE c < 0 RETURN count(*)";
    assert_eq!(connection.query(long_running_query).unwrap_err().kind(), ErrorKind::Cancelled);
    connection.set_timeout(None);
    assert_eq!(connection.query("RETURN 1").unwrap().len(), 1);
}

#[test]
fn star_graph_paths_stream_with_limit_and_exceed_budget_without() {
    let db = Options::default().memory(256_000_000).in_memory();
    query_rows(&db, "CREATE (hub) WITH hub UNWIND range(1, 50000) AS n CREATE (hub)-[:T]->()");
    assert_eq!(query_rows(&db, "MATCH p = ()-[*2]-() RETURN p LIMIT 20").len(), 20);
    for all in ["MATCH p = ()-[*2]-() RETURN collect(p)", "MATCH p = ()-[*2]-() RETURN p"] {
        assert_eq!(db.query(all).unwrap_err().kind(), ErrorKind::Limit);
    }
}

#[test]
fn file_access_can_be_disabled() {
    let directory = TestDirectory::new();
    let (db, file) = (Options::default().file_access(false).in_memory(), directory.write_file("a.csv", "id\n1\n"));
    for statement in
        ["IMPORT NODES FROM {}", "EXPORT (RETURN 1) TO {}", "BACKUP TO {}", "LOAD CSV FROM {} AS row RETURN row"]
    {
        assert_fails(&db, &statement.replace("{}", &file), &["the application has disabled"]);
    }
}

#[test]
fn script_returns_notices_of_all_statements() {
    let rows = Database::in_memory().query("MATCH (n:First) RETURN n; MATCH (n:Second) RETURN n").unwrap();
    let [first, second] = rows.notices() else { panic!("{rows:?}") };
    assert!(first.contains("`First`") && second.contains("`Second`"));
}

#[test]
fn empty_list_imports_nothing() {
    let imported = Database::in_memory().query_with("IMPORT ARTICLES FROM $none", [("none", Vec::<bool>::new())]);
    assert_eq!(imported.unwrap().deserialize::<[u8; 4]>().unwrap(), [[0; 4]]);
}

#[test]
fn second_open_in_same_process_returns_busy() {
    for engine in [EngineKind::Redb, EngineKind::Sled] {
        let directory = TestDirectory::new();
        let first = Options::default().engine(engine).open(directory.join("db")).unwrap();
        let error = Database::open(directory.join("db")).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Busy);
        assert_contains_all(error.message(), &["in this process"]);
        drop(first);
        Database::open(directory.join("db")).unwrap();
    }
}

#[test]
fn bulk_delete_counts_each_element_once_and_preserves_others() {
    let directory = TestDirectory::new();
    let open = || Database::open(directory.join("db")).unwrap();
    query_rows(
        &open(),
        "CREATE (hub:Hub) WITH hub UNWIND range(0, 4999) AS n
         CREATE (hub)-[:T {n: n}]->(a:A {id: n, odd: n % 2})-[:U]->(a); CREATE INDEX FOR (a:A) ON (a.odd)",
    );
    assert_fails(&open(), "MATCH (a:A) DELETE a", &["DETACH DELETE"]);
    let counters = open().query("MATCH (a:A {odd: 1})-[e]-() DETACH DELETE a, e, a").unwrap().counters();
    assert_eq!((counters.nodes_deleted, counters.edges_deleted), (2500, 5000));
    let remaining_query =
        "CHECK; MATCH ()-[e:T]->(a) RETURN count(*), sum(e.n - a.id), COUNT { ({odd: 1}) }, COUNT { ({id: 7}) }";
    assert_eq!(query_rows(&open(), remaining_query), ["2500, 0, 0, 0"]);
}

/// musl gives a thread 128 KiB.
#[test]
fn deep_expression_runs_on_small_stack() {
    let run = || {
        let (db, sum) = (Database::in_memory(), format!("$x{}", " + $x".repeat(489)));
        for statement in [format!("RETURN {sum}"), format!("CREATE (n {{sum: {sum}}}) RETURN n.sum")] {
            assert_eq!(db.query_with(&statement, [("x", 1)]).unwrap()[0], [Value::Int(490)]);
        }
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(run).unwrap().join().unwrap();
}

#[test]
fn rule_conditions_can_use_the_clauses_of_other_extensions() {
    let directory = crate::support::TestDirectory::with_demo_files();
    directory.run_cli(&["db", "--demo"], "").expect_success();
    let db = Database::open(directory.join("db")).unwrap();
    let rule = "CREATE RULE dag.likely VOTE true WHEN EXISTS { PREDICT (source)-[p:DaG]->(target) WHERE p.rank <= 5 }";
    let coverage = "CALL rules('dag') YIELD name, coverage WHERE name = 'likely' RETURN 0 < coverage < 1";
    assert_eq!(query_rows(&db, &format!("{rule}; TRAIN EXTRACTOR dag; {coverage}")), ["true"]);
    assert_fails(&db, "PREDICT (a:Diseas)-[:DaG]->(b) RETURN a", &["no label `Diseas`", "`Disease`"]);
}
