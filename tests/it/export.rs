//! `EXPORT` and `BACKUP`.

use surmise::{Database, Options, Value};

use crate::support::{TestDirectory, assert_fails, query_rows};

#[test]
fn text_round_trips_through_export_and_import() {
    let texts = ["=1+1", "'-2", "@home", "\"quoted\"", "5\" a, b", "tab\there", "two\r\nlines", " padded ", "α\0β"];
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let create = "UNWIND range(0, size($texts) - 1) AS i CREATE (:A {id: toString(i), name: $texts[i], n: -i})";
    db.query_with(create, [("texts", Value::from(texts.to_vec()))]).unwrap();
    let query = "MATCH (a:A) RETURN a.id AS id, a.name AS name, a.n AS n ORDER BY id";
    for name in ["out.csv", "out.tsv", "out.tsv.gz"] {
        assert_eq!(query_rows(&db, &format!("EXPORT ({query}) TO {}", directory.quote_path(name))), ["9"]);
        let imported = query_rows(
            &Database::in_memory(),
            &format!("IMPORT NODES (:A) FROM {}; {query}", directory.quote_path(name)),
        );
        assert_eq!(imported, query_rows(&db, query), "{name}");
    }
    assert!(
        std::fs::read_to_string(directory.join("out.csv")).unwrap().starts_with("id,name,n\n0,'=1+1,0\n1,''-2,-1\n")
    );
}

#[test]
fn json_export_preserves_nested_values() {
    let directory = TestDirectory::new();
    for (name, expected) in [
        ("a.json", "[{\"n\":[1,null]},\n{\"n\":{\"k\":0.5}}]\n"),
        ("a.jsonl", "{\"n\":[1,null]}\n{\"n\":{\"k\":0.5}}\n"),
    ] {
        query_rows(
            &Database::in_memory(),
            &format!("EXPORT (UNWIND [[1, null], {{k: 0.5}}] AS n RETURN n) TO {}", directory.quote_path(name)),
        );
        assert_eq!(std::fs::read_to_string(directory.join(name)).unwrap(), expected);
    }
}

#[test]
fn failed_export_preserves_existing_file() {
    let directory = TestDirectory::new();
    let file = directory.write_file("out.csv", "precious");
    assert_fails(&Database::in_memory(), &format!("EXPORT (UNWIND [1, 0] AS n RETURN 1 / n) TO {file}"), &["zero"]);
    assert_fails(&Database::in_memory(), &format!("EXPORT (CREATE (a) RETURN a) TO {file}"), &["read-only query"]);
    assert_eq!(std::fs::read_to_string(directory.join("out.csv")).unwrap(), "precious");
    assert_eq!(directory.join("").read_dir().unwrap().count(), 1);
}

#[test]
fn export_and_backup_do_not_overwrite_open_database() {
    let directory = TestDirectory::new();
    query_rows(&Database::open(directory.join("graph.csv")).unwrap(), "CREATE (:A)");
    let db = Options::default().read_only(true).open(directory.join("graph.csv")).unwrap();
    for statement in ["EXPORT (RETURN 1) TO", "BACKUP TO"] {
        assert_fails(&db, &format!("{statement} {}", directory.quote_path("./graph.csv")), &["the open database"]);
    }
    query_rows(&db, &format!("BACKUP TO {0}; BACKUP TO {0}", directory.quote_path("backup")));
    assert_eq!(query_rows(&Database::open(directory.join("backup")).unwrap(), "CHECK; MATCH (a) RETURN a"), ["(:A)"]);
}

#[test]
fn bom_option_writes_byte_order_mark_to_csv() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let export = |name| format!("EXPORT (RETURN 'é' AS id) TO {} OPTIONS {{bom: true}}", directory.quote_path(name));
    query_rows(&db, &export("a.csv"));
    assert_eq!(std::fs::read_to_string(directory.join("a.csv")).unwrap(), "\u{feff}id\né\n");
    assert_fails(&db, &export("a.json"), &["only CSV and TSV"]);
}

/// Worker threads write a large result in chunks. A thread of the pool must not block on them.
#[test]
fn large_export_preserves_row_order_inside_thread_pool() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let exported = |name: &str| {
        query_rows(&db, &format!("EXPORT (UNWIND range(1, 41000) AS n RETURN n) TO {}", directory.quote_path(name)));
        std::fs::read_to_string(directory.join(name)).unwrap()
    };
    let csv = (1..=41_000).fold("n\n".to_owned(), |text, n| text + &format!("{n}\n"));
    assert!(exported("a.csv") == csv);
    assert!(rayon::broadcast(|thread| exported(&format!("{}.csv", thread.index()))).iter().all(|text| *text == csv));
    let objects: Vec<serde_json::Value> = serde_json::from_str(&exported("a.json")).unwrap();
    assert!(objects.iter().map(|object| object["n"].as_i64().unwrap()).eq(1..=41_000));
}
