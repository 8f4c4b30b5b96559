//! `LOAD CSV`, and its agreement with `IMPORT` and `EVALUATE ... ON`.

use surmise::Database;

use crate::import_support::{ImportFixture, build_gzip, build_tar, build_workbook};
use crate::support::{TestDirectory, assert_contains_all, query_rows};

#[test]
fn every_reader_accepts_the_same_files() {
    const TABLE: &str = "source,type,target\na,T,c\n";
    let fixture = ImportFixture::new(&[
        ("semicolons.csv", "Our edges\n\nsource;type;target\r\na;T;c\r\n"),
        ("spaces.txt", "source  type target\na T c\n"),
        ("comments.tsv", "# Fields:\n# source\ttype\ttarget\n#\na\tT\tc\n"),
        ("mac.csv", "source, type, target\ra, T, c\r"),
        ("rows.json", r#"[{"source": "a", "type": "T", "target": "c"}]"#),
    ]);
    fixture.write_file("a.xlsx", build_workbook(&[("Sheet1", &TABLE.replace(',', "|"))]));
    fixture.write_file("a.tgz", build_gzip(build_tar(&[("a.csv", TABLE.as_bytes())])));
    fixture.query_rows(
        "CREATE (:N {id: 'a'})-[:T]->(:N {id: 'b'})-[:T]->(:N {id: 'c'}); TRAIN MODEL m OPTIONS {method: 'degree'}",
    );
    for name in ["semicolons.csv", "spaces.txt", "comments.tsv", "mac.csv", "rows.json", "a.xlsx", "a.tgz"] {
        let load = format!("LOAD CSV WITH HEADERS FROM './{name}' AS row RETURN row.source, row.target");
        assert_eq!(fixture.query_rows(&load), ["'a', 'c'"], "{name}");
        assert!(!fixture.query_rows(&format!("EVALUATE MODEL m ON './{name}'")).is_empty());
        let import = fixture.resolve_paths(&format!("IMPORT EDGES FROM './{name}'"));
        assert_eq!(
            fixture.db.transaction().unwrap().query(&import).unwrap().deserialize::<[u8; 4]>().unwrap(),
            [[1, 0, 0, 0]]
        );
    }
}

#[test]
fn long_row_is_an_error_and_short_row_has_nulls() {
    let fixture = ImportFixture::new(&[("a.csv", "id,city\n1\n2,Reed Lane, 67\n")]);
    fixture.assert_fails("LOAD CSV WITH HEADERS FROM './a.csv' AS r RETURN r.city", &["a.csv, line 3", "3 columns"]);
    fixture.write_file("a.csv", "id,city\n1\n");
    assert_eq!(fixture.query_rows("LOAD CSV WITH HEADERS FROM './a.csv' AS r RETURN r"), ["{id: '1', city: null}"]);
}

#[test]
fn neo4j_escapes_urls_and_positions_are_supported() {
    let directory = TestDirectory::new();
    directory.write_file("a b.txt", "k,v\n1,\"say \\\"hi\\\", then go\"\n\n2,\"\"\n3,\n");
    let absolute_url = format!("file://{}", directory.join("a%20b.txt").display());
    for url in ["file:///a%20b.txt", &absolute_url] {
        let load = format!(
            "USING PERIODIC COMMIT 500 LOAD CSV WITH HEADERS FROM '{url}' AS r WITH r RETURN r.v AS v, linenumber() AS n"
        );
        let rows = directory.run_cli(&["--format", "jsonl"], &load).expect_success();
        assert_eq!(rows, "{\"v\":\"say \\\"hi\\\", then go\",\"n\":2}\n{\"v\":\"\",\"n\":4}\n{\"v\":null,\"n\":5}\n");
    }
    let load = "LOAD CSV FROM 'a b.txt' AS r WITH *, file() AS f RETURN * LIMIT 1";
    assert_eq!(
        directory.run_cli(&["--format", "jsonl"], load).expect_success(),
        "{\"f\":\"a b.txt\",\"r\":[\"k\",\"v\"]}\n"
    );
    directory
        .run_cli(&[], "LOAD CSV FROM 'https://example.invalid/a.csv' AS r RETURN r")
        .assert_fails(&["not a local file"]);
}

#[test]
fn in_transactions_commits_each_group_of_rows() {
    let mut fixture = ImportFixture::new(&[("a.csv", "1\n2\n3\n0\n5\n")]);
    let load = "LOAD CSV FROM './a.csv' AS r CALL (r) { CREATE (n:N {x: 30 / toInteger(r[0])}) RETURN n } IN TRANSACTIONS OF 2 ROWS";
    let stored_values = "MATCH (n:N) RETURN collect(n.x)";
    fixture.db = Database::open(fixture.directory.join("db")).unwrap();
    fixture.assert_fails(&format!("{load} RETURN n"), &["after 2 rows were committed", "zero"]);
    fixture.reset_database();
    assert_eq!(
        query_rows(&Database::open(fixture.directory.join("db")).unwrap(), &format!("CHECK; {stored_values}")),
        ["[30, 15]"]
    );

    let statuses = fixture.query_rows(&format!("{load} ON ERROR CONTINUE REPORT STATUS AS s RETURN n.x, s.committed"));
    assert_eq!(statuses, ["30, true", "15, true", "null, false", "null, false", "6, true"]);
    assert_eq!(fixture.query_rows(stored_values), ["[30, 15, 6]"]);
    fixture.reset_database();
    assert_contains_all(
        &fixture.query_notices(&format!("{load} ON ERROR BREAK RETURN n")),
        &["3 rows were not committed"],
    );
    assert_eq!(fixture.query_rows(stored_values), ["[30, 15]"]);
}

#[test]
fn in_transactions_joins_an_open_transaction() {
    let db = Database::in_memory();
    let create = "UNWIND range(1, 5000) AS i CALL (i) { CREATE (:N) } IN 2 CONCURRENT TRANSACTIONS";
    db.transaction().unwrap().query(create).unwrap();
    assert_eq!(query_rows(&db, &format!("{create}; MATCH (n) RETURN count(*)")), ["5000"]);
}

#[test]
fn single_column_is_not_split_at_the_commas_in_its_cells() {
    let fixture = ImportFixture::new(&[("a.tsv", "name\nFenn, Ida\nMarsh, Jo\n")]);
    assert_eq!(
        fixture.query_rows("LOAD CSV WITH HEADERS FROM './a.tsv' AS r RETURN r LIMIT 1"),
        ["{name: 'Fenn, Ida'}"]
    );
    assert_eq!(fixture.query_rows("LOAD CSV FROM './a.tsv' AS r RETURN size(r)"), ["1", "1", "1"]);
}
