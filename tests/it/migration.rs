//! Databases and dumps that release 0.1.0 wrote, in format 1.

use crate::fixtures::{ENGINES, load_recorded_queries, unpack_fixture};
use crate::support::TestDirectory;

fn unpack_database(engine: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    unpack_fixture(engine, &directory.join("db"));
    directory
}

#[test]
fn format_1_database_returns_recorded_rows_read_only() {
    for engine in ENGINES {
        let directory = unpack_database(engine);
        // sled rewrites its own files on every open.
        let read_redb_file = || std::fs::read(directory.join("db")).ok();
        let bytes_before = read_redb_file();
        load_recorded_queries().iter().for_each(|query| query.assert_rows(&directory, &["db", "--read-only"]));
        assert!(read_redb_file() == bytes_before, "a read-only open modified the file");
    }
}

#[test]
fn format_1_database_returns_recorded_rows_before_and_after_writes() {
    let reverted_writes = "CREATE (:Note {id: 'N2'}); MATCH (n {id: 'N2'}) DELETE n";
    for engine in ENGINES {
        let directory = unpack_database(engine);
        for statements in [reverted_writes, "COMPACT"] {
            load_recorded_queries().iter().for_each(|query| query.assert_rows(&directory, &["db"]));
            directory.run_cli(&["db"], statements).expect_success();
        }
        load_recorded_queries().iter().for_each(|query| query.assert_rows(&directory, &["db", "--read-only"]));
        directory.run_cli(&["db"], "CREATE (:Disease {name: 'harbour lung'})").assert_fails(&["must be unique"]);
        directory.run_cli(&["db"], "TRAIN EXTRACTOR dag; REFRESH MODEL genes; CHECK").expect_success();
    }
}

fn read_format_version(directory: &TestDirectory) -> u32 {
    surmise_storage::Store::open(&directory.join("db"), None, true).unwrap().read_format_version().unwrap()
}

#[test]
fn first_write_changes_format_version() {
    for engine in ENGINES {
        let directory = unpack_database(engine);
        directory.run_cli(&["db"], "CHECK; BEGIN; CREATE (); ROLLBACK").expect_success();
        assert_eq!(read_format_version(&directory), 1);
        directory.run_cli(&["db"], "CREATE ()").expect_success();
        assert_eq!(read_format_version(&directory), surmise_storage::FORMAT_VERSION);
    }
}

/// Asserts that exactly the edges that 0.1.0 accepted are flagged, which `REJECT` shows by deleting them.
fn assert_accepted_edges_are_flagged(directory: &TestDirectory) {
    let count_edges = "MATCH ()-[e]->() WHERE e.origin IS NOT NULL OR e.evidence IS NOT NULL
        RETURN type(e), count(*) ORDER BY type(e)";
    let run = |statements: &str| directory.run_cli(&["db", "--format", "tsv"], statements).expect_success();
    assert_eq!(run(count_edges), "type(e)\tcount(*)\nDaG\t31\nSCREENED\t3\n");
    run("MATCH ()-[e]->() REJECT e");
    // What remains is the edge whose origin was removed, and those with the user's own `origin` column.
    assert_eq!(run(count_edges), "type(e)\tcount(*)\nDaG\t1\nSCREENED\t3\n");
}

#[test]
fn migration_flags_accepted_edges_but_not_origin_columns() {
    for engine in ENGINES {
        assert_accepted_edges_are_flagged(&unpack_database(engine));
        for statement in ["CREATE ()", "COMPACT"] {
            let directory = unpack_database(engine);
            directory.run_cli(&["db"], statement).expect_success();
            assert_accepted_edges_are_flagged(&directory);
        }
        let directory = TestDirectory::new();
        unpack_fixture(engine, &directory.join("original"));
        directory.run_cli(&["original", "--read-only"], "BACKUP TO 'db'").expect_success();
        assert_accepted_edges_are_flagged(&directory);
    }
}

#[test]
fn format_1_dump_imports_with_its_accepted_edges() {
    let directory = TestDirectory::new();
    unpack_fixture("dump", &directory.join("dump"));
    directory.run_cli(&["db"], "IMPORT DATABASE FROM 'dump'").expect_success();
    let dumped = ["check", "incoming edges", "documents", "articles", "labels", "imported candidates", "rejections"];
    let queries = load_recorded_queries();
    for name in dumped {
        queries.iter().find(|query| query.name == name).unwrap().assert_rows(&directory, &["db"]);
    }
    assert_accepted_edges_are_flagged(&directory);
}
