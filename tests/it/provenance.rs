//! Only `ACCEPT` makes an edge accepted, and no property of a user's does.

use surmise::Database;

use crate::support::{TestDirectory, assert_fails, query_rows};

const TRAIN: &str = "TRAIN MODEL genes FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {method: 'degree'}";
const ACCEPTED_EDGE: &str = "MATCH (d {id: 'D1'})-[e:DaG]->(g {id: 'G2'})";

/// Returns the number of curated edges, which are those that training counts.
fn count_curated_edges(db: &Database) -> String {
    db.query(TRAIN).unwrap()[0][2].to_string()
}

/// Creates three curated edges, and accepts the prediction from D1 to G2.
fn create_database() -> Database {
    let db = Database::in_memory();
    let graph = "CREATE (d1:Disease {id: 'D1'}), (d2:Disease {id: 'D2'}), (g1:Gene {id: 'G1'}), (g2:Gene {id: 'G2'}),
        (d1)-[:DaG]->(g1), (d2)-[:DaG]->(g1), (d2)-[:DaG]->(g2)";
    query_rows(&db, &format!("{graph}; {TRAIN}; MATCH (d {{id: 'D1'}}) PREDICT (d)-[p:DaG]->(g) TOP 1 ACCEPT p"));
    db
}

#[test]
fn imported_origin_column_is_an_ordinary_property() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    query_rows(&db, "CREATE (:Disease {id: 'D1'}), (:Disease {id: 'D2'}), (:Gene {id: 'G1'}), (:Gene {id: 'G2'})");
    let import = |table: &str| {
        let path = directory.write_file("edges.csv", table);
        query_rows(&db, &format!("IMPORT EDGES (:Disease)-[:DaG]->(:Gene) FROM {path}"))
    };
    import(
        "source,target,origin,evidence,probability\nD1,G1,predicted,a,0.5\nD2,G2,mined,b,0.5\nD2,G1,measured,c,0.5\n",
    );
    assert_eq!(count_curated_edges(&db), "3");
    assert_eq!(import("source,target\nD1,G1\n"), ["0, 0, 1, 0"]);
    query_rows(&db, "MATCH ()-[e]->() REJECT e");
    assert_eq!(query_rows(&db, "MATCH ()-[e]->() RETURN size(keys(e))"), ["3", "3", "3"]);
}

#[test]
fn edge_stays_accepted_until_its_origin_is_removed_or_it_is_imported() {
    let directory = TestDirectory::new();
    let import = format!("IMPORT EDGES FROM {}", directory.write_file("edges.tsv", "D1\tDaG\tG2\n"));
    for (change, curated_count) in [
        ("SET e.note = 'read', e.probability = 1", "3"),
        ("SET e = properties(e)", "3"),
        ("REMOVE e.evidence", "3"),
        ("REMOVE e.origin", "4"),
        ("REMOVE e.origin SET e.origin = 'predicted'", "4"),
        ("SET e.origin = 'reviewed'", "4"),
        ("SET e = {}", "4"),
        ("CREATE (d)-[f:DaG]->(g) SET f = e DELETE e", "4"),
        (&format!("RETURN e; {import}"), "4"),
    ] {
        let db = create_database();
        query_rows(&db, &format!("{ACCEPTED_EDGE} {change}; CHECK"));
        assert_eq!(count_curated_edges(&db), curated_count, "{change}");
    }
    let db = create_database();
    assert_eq!(query_rows(&db, &import), ["0, 1, 0, 0"]);
    assert_eq!(query_rows(&db, &format!("{ACCEPTED_EDGE} RETURN e")), ["[:DaG]"]);
}

#[test]
fn properties_of_accepted_edge_can_be_copied() {
    let db = create_database();
    for copy in
        ["[f:COPY]->(g) SET f = e", "[f:COPY]->(g) SET f += properties(e)", "[f:COPY {evidence: e.evidence}]->(g)"]
    {
        let query = format!("{ACCEPTED_EDGE} CREATE (d)-{copy} RETURN f.evidence = e.evidence, size(f.evidence) > 0");
        assert_eq!(query_rows(&db, &query), ["true, true"], "{copy}");
    }
    assert_fails(&db, &format!("{ACCEPTED_EDGE} SET e.sources = e.evidence"), &["`sources` can hold"]);
    assert_fails(&db, &format!("{ACCEPTED_EDGE} SET e.evidence = [{{node: d}}]"), &["`evidence` can hold"]);
}

#[test]
fn dump_and_backup_keep_accepted_edges_apart_from_their_copies() {
    let (directory, db) = (TestDirectory::new(), create_database());
    query_rows(&db, &format!("{ACCEPTED_EDGE} CREATE (d)-[f:COPY]->(g) SET f = e"));
    let (dump_path, backup_path) = (directory.quote_path("dump"), directory.quote_path("backup"));
    query_rows(&db, &format!("EXPORT DATABASE TO {dump_path}; BACKUP TO {backup_path}"));
    let imported = Database::in_memory();
    query_rows(&imported, &format!("IMPORT DATABASE FROM {dump_path}"));
    for copy in [imported, Database::open(directory.join("backup")).unwrap()] {
        query_rows(&copy, "MATCH ()-[e {origin: 'predicted'}]->() REJECT e");
        assert_eq!(query_rows(&copy, "MATCH ()-[e {origin: 'predicted'}]->() RETURN type(e)"), ["'COPY'"]);
    }
}

#[test]
fn bulk_deletion_clears_the_flag() {
    let db = create_database();
    query_rows(&db, "MATCH (d {id: 'D1'}) UNWIND range(1, 2000) AS i CREATE (d)-[:LOOP]->(d)");
    assert_eq!(query_rows(&db, "MATCH (d {id: 'D1'}) DETACH DELETE d; CHECK"), ["'ok'"]);
}
