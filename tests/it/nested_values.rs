//! Lists and maps that are very deep, or that share their items and are exponentially large when expanded.

use std::time::Duration;

use surmise::{Database, ErrorKind, Options};

use crate::support::{assert_fails, query_rows};

/// Returns an expression for a list with 2^60 copies of `leaf`, or for such a map.
fn build_shared_value(leaf: &str, pair: &str) -> String {
    format!("reduce(a = {leaf}, i IN range(1, 60) | {pair})")
}

#[test]
fn reduce_over_shared_list_finishes() {
    let query = "RETURN size(reduce(a = [], i IN range(1, 300) | CASE WHEN i < 60 THEN [a, a] ELSE a END))";
    assert_eq!(query_rows(&Database::in_memory(), query), ["2"]);
}

#[test]
fn shared_values_are_compared_without_expanding_them() {
    let db = Database::in_memory();
    for (pair, less) in [("[a, a]", "false, true"), ("{x: a, y: a}", "null, null")] {
        let [one, other_one, two, null] = ["1", "1.0", "2", "null"].map(|leaf| build_shared_value(leaf, pair));
        let values = format!("WITH {one} AS a, {other_one} AS b, {two} AS c, {null} AS n");
        let comparisons = format!("{values} RETURN a = b, a = c, n = n, a IN [c, b], a < b, a < c");
        assert_eq!(query_rows(&db, &comparisons), [format!("true, false, null, true, {less}")]);
        let sorted = format!("{values} UNWIND [[c, 3], [b, 2], [a, 1]] AS row WITH row ORDER BY row RETURN row[1]");
        assert_eq!(query_rows(&db, &sorted), ["1", "2", "3"]);
    }
}

#[test]
fn expanding_a_shared_value_fails_with_an_error() {
    let db = Options::default().memory(16 << 20).in_memory();
    db.query("CREATE (:A {id: 1})").unwrap();
    let with = format!("WITH {} AS a", build_shared_value("1", "[a, a]"));
    assert_fails(&db, &format!("{with} RETURN a"), &["out of memory"]);
    assert_fails(&db, &format!("{with} RETURN count(DISTINCT a)"), &["out of memory"]);
    assert_fails(&db, &format!("{with} CREATE ({{list: a}})"), &["the property `list` can hold"]);
    assert_fails(&db, &format!("{with} CALL pagerank({{labels: a}}) YIELD node RETURN node"), &["elements"]);
    assert_eq!(query_rows(&db, &format!("{with} MATCH (n {{id: a}}) RETURN count(n)")), ["0"]);
}

#[test]
fn every_way_of_nesting_is_limited() {
    let db = Database::in_memory();
    let nest = |step: &str| format!("RETURN size([reduce(a = [], i IN range(1, 100000) | {step})])");
    let nested_reduce = "reduce(b = a, j IN range(1, 255) | reduce(c = b, k IN range(1, 20) | [c]))";
    let steps = ["[a]", "{a: a}", "[x IN [1] | a]", "COLLECT { RETURN a }", "[] + {a: a}", nested_reduce];
    let clauses =
        ["WITH collect(a) AS a ", "WITH [a] AS a "].map(|clause| format!("WITH 1 AS a {}RETURN a", clause.repeat(600)));
    for query in steps.map(nest).iter().chain(&clauses) {
        assert_fails(&db, query, &["nested more than 512 levels"]);
    }
    assert_eq!(query_rows(&db, "RETURN size(reduce(a = [], i IN range(1, 500) | [a]))"), ["1"]);
}

#[test]
fn operations_on_large_values_observe_the_timeout() {
    let mut connection = Database::in_memory().connect();
    connection.set_timeout(Some(Duration::from_millis(300)));
    // These run on one row, so that only the expression itself can notice the timeout.
    for operation in ["list = list", "size(reverse(list)) > 0", "0.5 IN list", "size(list[1..]) > 0"] {
        let operations = [operation; 20_000].join(", ");
        let query = format!("WITH range(1, 1000000) AS list RETURN [{operations}]");
        assert_eq!(connection.query(&query).unwrap_err().kind(), ErrorKind::Cancelled, "{operation}");
    }
}
