//! Graphs with thousands of labels, edge types and property keys, and nodes with thousands of aliases.

use std::collections::BTreeSet;
use std::sync::Arc;

use surmise::{CancelFlag, Database, ErrorKind, Observer};

use crate::support::{TestDirectory, query_rows};

/// Node `n` has the label and the key `n % type_count`. Edge `e` has the type `e % type_count`.
fn create_database(directory: &TestDirectory, type_count: usize, edges: &[(usize, usize)]) -> Database {
    let nodes: String = (0..10 * type_count).map(|node| format!("n{node}\tL{}\n", node % type_count)).collect();
    let edges = edges.iter().enumerate().map(|(edge, (a, b))| format!("n{a}\tT{}\tn{b}\n", edge % type_count));
    let db = Database::open(directory.join("db")).unwrap();
    let statements = format!(
        "IMPORT NODES FROM {}; IMPORT EDGES FROM {}; MATCH (n) SET n['k' + toString(id(n) % {type_count})] = 1",
        directory.write_file("nodes.tsv", format!("id\tkind\n{nodes}")),
        directory.write_file("edges.tsv", format!("source\ttype\ttarget\n{}", edges.collect::<String>())),
    );
    query_rows(&db, &statements);
    db
}

fn generate_edges(type_count: usize) -> Vec<(usize, usize)> {
    let node_count = 10 * type_count;
    let edges = (0..2 * node_count).map(|edge| (edge * 7919 / 3 % node_count, edge * edge / 5 % node_count));
    Vec::from_iter(BTreeSet::from_iter(edges))
}

#[test]
fn untyped_patterns_match_patterns_that_name_every_type() {
    const TYPE_COUNT: usize = 100;
    let directory = TestDirectory::new();
    let db = create_database(&directory, TYPE_COUNT, &generate_edges(TYPE_COUNT));
    query_rows(&db, "MATCH (a:L3)-[]->(b)-[]->(c) CREATE (a)-[:T5]->(c), (a)-[:T6]->(a)");
    let all_types = format!("[:{}", (0..TYPE_COUNT).map(|index| format!("T{index}")).collect::<Vec<_>>().join("|"));
    for query in [
        "MATCH (a)-[]->(b)-[]->(c) RETURN count(DISTINCT c), count(*)",
        "MATCH (a:L1)-[]-(b)-[]-(c:L0) RETURN count(*)",
        "MATCH (a)<-[]-(b)-[]->(c) RETURN count(*)",
        "MATCH (a)-[]->(b)-[]->(c)<-[]-(a) RETURN count(*)",
        "MATCH (a:L3)-[*1..3]-(b) RETURN count(*), count(DISTINCT b)",
        "MATCH (a:L3), (b:L4), p = shortestPath((a)-[*]-(b)) RETURN sum(length(p))",
        "MATCH (a) RETURN sum(COUNT { (a)-[]-() }), sum(COUNT { (a)-[]->()-[]->(:L1) })",
    ] {
        let rows = query_rows(&db, query);
        assert_eq!(rows, query_rows(&db, &query.replace('[', &all_types)), "{query}");
        assert_ne!(rows, ["0"], "{query}");
    }
}

#[test]
fn labels_keys_and_schema_are_correct_with_thousands_of_names() {
    const TYPE_COUNT: usize = 1500;
    let (directory, edges) = (TestDirectory::new(), generate_edges(TYPE_COUNT));
    drop(create_database(&directory, TYPE_COUNT, &edges));
    let db = Database::open(directory.join("db")).unwrap();
    let matching_nodes = format!(
        "MATCH (n) WITH n, toString(id(n) % {TYPE_COUNT}) AS suffix
         WHERE labels(n) = ['L' + suffix] AND keys(n) = ['id', 'k' + suffix] RETURN count(*)"
    );
    assert_eq!(query_rows(&db, &matching_nodes), ["15000"]);
    let meta_edges: BTreeSet<_> =
        edges.iter().enumerate().map(|(edge, &(a, b))| [edge, a, b].map(|index| index % TYPE_COUNT)).collect();
    assert_eq!(
        query_rows(
            &db,
            "CALL schema() YIELD kind, count, properties RETURN count(*), sum(count), sum(size(properties)), kind ORDER BY kind"
        ),
        [
            format!("{}, {}, 0, 'edge'", meta_edges.len(), edges.len()),
            "1, 0, 1, 'index'".into(),
            "1500, 15000, 3000, 'node'".into()
        ]
    );
    query_rows(&db, "MATCH (n) WHERE id(n) % 3 = 0 DETACH DELETE n; CHECK");
    assert_eq!(query_rows(&db, &matching_nodes), ["10000"]);
}

/// Cancels the statement at its first notice.
struct CancellingObserver(CancelFlag);

impl Observer for CancellingObserver {
    fn notice(&self, _message: &str) {
        self.0.cancel();
    }
}

#[test]
fn schema_stops_when_cancelled() {
    let directory = TestDirectory::new();
    let mut connection = create_database(&directory, 100, &generate_edges(100)).connect();
    connection.set_observer(Arc::new(CancellingObserver(connection.cancel_flag())));
    // Comparing a string with a number emits the notice.
    let result = connection.query("MATCH (n {id: 'n1'}) WHERE n.id <> 1 CALL schema() YIELD kind RETURN count(*)");
    assert_eq!(result.map(drop).map_err(|error| error.kind()), Err(ErrorKind::Cancelled));
}

#[test]
fn import_cancelled_after_its_last_row_does_not_commit() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let mut connection = db.connect();
    connection.set_observer(Arc::new(CancellingObserver(connection.cancel_flag())));
    // The notice about nodes without a label is the import's last step.
    let result = connection.query(&format!("IMPORT NODES FROM {}", directory.write_file("nodes.csv", "id\na\n")));
    assert_eq!(result.map(drop).map_err(|error| error.kind()), Err(ErrorKind::Cancelled));
    assert_eq!(query_rows(&db, "MATCH (n) RETURN count(*)"), ["0"]);
}

#[test]
fn many_aliases_of_one_node_are_imported_once() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let rows: String = (0..60_000).map(|index| format!("G1\talias {}\n", index % 50_000)).collect();
    let import =
        format!("IMPORT ALIASES FROM {}", directory.write_file("aliases.tsv", format!("entity\talias\n{rows}")));
    assert_eq!(query_rows(&db, &format!("CREATE (:Gene {{id: 'G1'}}); {import}")), ["50000, 0, 10000, 0"]);
    assert_eq!(query_rows(&db, &import), ["0, 0, 60000, 0"]);
}

#[test]
#[cfg(target_os = "linux")]
fn sparse_keys_stay_within_memory_budget() {
    const MAX_GROWTH_KIB: u64 = 64_000;
    let directory = TestDirectory::new();
    directory.run_cli(&["db"], "UNWIND range(1, 100000) AS i CREATE ()").expect_success();
    let mut process = directory.spawn_cli(&["db", "--memory", "64MB", "--threads", "1", "--format", "jsonl"]);
    let statements = ["RETURN 1;\n", "MATCH (n) SET n['k' + toString(id(n) % 10000)] = 1 RETURN count(*);\n"];
    let [peak_before, peak_after] = statements.map(|statement| {
        process.write_stdin(statement);
        assert!(process.read_line().starts_with('{'));
        let status = std::fs::read_to_string(format!("/proc/{}/status", process.child.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak.unwrap().trim().parse::<u64>().unwrap()
    });
    process.wait_with_output().expect_success();
    assert!(peak_after - peak_before < MAX_GROWTH_KIB, "the peak grew from {peak_before} to {peak_after} KiB");
}
