#![no_main]

use std::time::Duration;

use surmise::Options;

const MEMORY_BUDGET_BYTES: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_millis(100);

/// A cycle with a self-loop, parallel edges, and properties of several types.
const GRAPH: &str = "CREATE (a:A {id: 'a', n: 1})-[:T {w: 0.5}]->(b:A:B {id: 'b', list: [1, 2]})-[:U]->(c {id: 3}),
    (c)-[:T]->(a), (a)-[:T]->(a), (a)-[:T]->(b)";

libfuzzer_sys::fuzz_target!(|script: &str| {
    let database = Options::default().memory(MEMORY_BUDGET_BYTES).file_access(false).in_memory();
    let mut connection = database.connect();
    connection.query(GRAPH).unwrap();
    connection.set_timeout(Some(TIMEOUT));
    let _ = connection.query(script);
    // Whatever the script did, it must leave a consistent database.
    drop(connection);
    database.query("CHECK").unwrap();
});
