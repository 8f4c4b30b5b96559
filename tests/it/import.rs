//! `IMPORT` of nodes, edges, documents and aliases.

use std::io::Write;

use surmise::Database;

use crate::support::{TestDirectory, assert_contains_all, assert_fails, query_rows};

const NODES_TSV: &str = "id\tname\tkind\n007\tSjögren's\tDisease\ng 1\tIL13, human\tGene\n";
const ALL_NODES_QUERY: &str = "MATCH (n) RETURN n.id, n.name, labels(n) ORDER BY n.id";

fn create_two_node_database(directory: &TestDirectory) -> Database {
    let db = Database::in_memory();
    query_rows(&db, &format!("IMPORT NODES FROM {}", directory.write_file("nodes.tsv", NODES_TSV)));
    db
}

#[test]
fn import_is_idempotent() {
    let directory = TestDirectory::new();
    let db = Database::in_memory();
    for (import_kind, content, count) in [
        ("NODES", NODES_TSV, 2),
        ("EDGES", "source\ttype\ttarget\tscore\n007\tDaG\tg 1\t0.5\n", 1),
        ("DOCUMENTS", "entity\ttext\n007\tShared.\ng 1\tShared.\n", 2),
        ("ALIASES", "entity\talias\ng 1\t3596\n", 1),
    ] {
        let statement = format!("IMPORT {import_kind} FROM {}", directory.write_file("file.tsv", content));
        assert_eq!(query_rows(&db, &statement), [format!("{count}, 0, 0, 0")]);
        assert_eq!(query_rows(&db, &statement), [format!("0, 0, {count}, 0")]);
    }
    assert_eq!(query_rows(&db, "MATCH (a)-[e]->(b) RETURN a.id, e, b.id"), ["'007', [:DaG {score: 0.5}], 'g 1'"]);
}

#[test]
fn invalid_row_is_reported_and_rolls_back_or_is_skipped() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let import =
        format!("IMPORT NODES FROM {}", directory.write_file("short.tsv", "id\tname\tkind\na\tA\tX\nb\tB\nc\tC\tX\n"));
    assert_fails(&db, &import, &["short.tsv, line 3", "lacks `kind`", "on_error"]);
    assert!(query_rows(&db, ALL_NODES_QUERY).is_empty());
    let skipping = db.query(&format!("{import} OPTIONS {{on_error: 'skip'}}")).unwrap();
    assert_eq!(skipping.deserialize::<[u8; 4]>().unwrap(), [[2, 0, 0, 1]]);
    assert_contains_all(&skipping.notices()[0], &["line 3"]);
}

#[test]
fn csv_dialects_and_encodings_import_identically() {
    let directory = TestDirectory::new();
    let expected = query_rows(&create_two_node_database(&directory), ALL_NODES_QUERY);
    let utf16: Vec<u8> = format!("\u{feff}{NODES_TSV}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzipped.write_all(NODES_TSV.as_bytes()).unwrap();
    for (name, content) in [
        ("excel.csv", "\u{feff}ID,Name,Kind\r\n007,Sjögren's,Disease\r\ng 1,\"IL13, human\",Gene\r\n,,\r\n".into()),
        ("german.csv", "sep=;\nkind;id;name;\nDisease;007;Sjögren's;\n\nGene;g 1;IL13, human;".into()),
        ("titled.tsv", format!("Our \"nodes\n\n{NODES_TSV}").into()),
        (
            "quoted.TSV",
            "\"id\"\t\"name\"\t\"label\"\n\"007\"\t\"Sjögren's\"\tDisease\ng 1\t\"IL13, human\"\tGene\n".into(),
        ),
        ("mac.txt", NODES_TSV.replace('\n', "\r").into()),
        ("typed.csv", "id; name; kind\n007; Sjögren's; Disease\ng 1; IL13, human; Gene\n".into()),
        ("neo4j.csv", "nodeId:ID,name:string,:LABEL\n007,Sjögren's,Disease\ng 1,\"IL13, human\",Gene\n".into()),
        ("unicode.txt", utf16),
        ("nodes.tsv.gz", gzipped.finish().unwrap()),
    ] {
        let db = Database::in_memory();
        query_rows(&db, &format!("IMPORT NODES FROM {}", directory.write_file(name, content)));
        assert_eq!(query_rows(&db, ALL_NODES_QUERY), expected, "{name}");
    }
}

#[test]
fn non_utf8_file_requires_encoding_option() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let import = format!("IMPORT NODES (:A) FROM {}", directory.write_file("latin.csv", b"id\nSj\xf6gren\n"));
    assert_fails(&db, &import, &["line 2", "UTF-8", "encoding"]);
    assert_eq!(
        query_rows(&db, &format!("{import} OPTIONS {{encoding: 'windows-1252'}}; MATCH (a:A) RETURN a.id")),
        ["'Sjögren'"]
    );
}

#[test]
fn column_type_is_inferred_from_all_cells() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let file = directory.write_file(
        "types.csv",
        "id;n;code;flag;price\n1;0;01;TRUE;1\n2;0.0;2;false;2,500\n3;9007199254740993;3;;3\n4;NA;NA;NA;4\n",
    );
    assert_contains_all(
        &db.query(&format!("IMPORT NODES (:A) FROM {file}")).unwrap().notices().concat(),
        &["line 3", "`price`", "2,500"],
    );
    assert_eq!(
        query_rows(&db, "MATCH (a) RETURN a.id, a.n, a.code, a.flag, a.price ORDER BY a.id"),
        [
            "'1', 0, '01', true, '1'",
            "'2', 0.0, '2', false, '2,500'",
            "'3', 9007199254740993, '3', null, '3'",
            "'4', null, 'NA', null, '4'"
        ]
    );
}

#[test]
fn uppercase_headers_and_decimal_commas_are_parsed() {
    let directory = TestDirectory::new();
    let import = format!(
        "IMPORT NODES (:A) FROM {}",
        directory.write_file("preise.csv", "ID;PRICE\r\na;2,5\r\nb;−1,250\r\nc;3\r\n")
    );
    assert_eq!(
        query_rows(&Database::in_memory(), &format!("{import}; MATCH (a) RETURN a.price")),
        ["2.5", "-1.25", "3"]
    );
}

#[test]
fn single_notice_lists_lowercased_properties() {
    let directory = TestDirectory::new();
    let file = directory.write_file("firms.csv", "ID,Name,Country,Founded\na,Acme,Peru,1920\n");
    let imported = Database::in_memory().query(&format!("IMPORT NODES (:A) FROM {file}")).unwrap();
    assert_eq!(imported.notices(), ["the properties are named in lower case: `country`, `founded`"]);
}

#[test]
fn node_row_upserts_and_conflicting_rows_fail() {
    let directory = TestDirectory::new();
    let db = create_two_node_database(&directory);
    assert_eq!(
        query_rows(
            &db,
            &format!("IMPORT NODES FROM {}", directory.write_file("more.csv", "id,name,year\n007,,1933\n"))
        ),
        ["0, 1, 0, 0"]
    );
    assert_eq!(query_rows(&db, "MATCH (d {year: 1933}) RETURN d.name"), ["'Sjögren\\'s'"]);
    let duplicates = directory.write_file("twice.csv", "id,name\nx,one\nx,two\n");
    assert_fails(&db, &format!("IMPORT NODES FROM {duplicates}"), &["line 3", "line 2", "`name`"]);
}

#[test]
fn same_id_with_different_labels_creates_two_nodes() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    query_rows(&db, &format!("IMPORT NODES (:Person) FROM {}", directory.write_file("people.csv", "id,name\n1,Ada\n")));
    query_rows(&db, &format!("IMPORT NODES (:Film) FROM {}", directory.write_file("films.csv", "id,name\n1,Up\n")));
    let edges = directory.write_file("saw.csv", "source,type,target\n1,SAW,1\n");
    assert_fails(&db, &format!("IMPORT EDGES FROM {edges}"), &["line 2", "2 nodes have the id"]);
    assert_fails(&db, &format!("IMPORT EDGES (:Persn)-[:SAW]->(:Film) FROM {edges}"), &["unknown label", "`Person`"]);
    query_rows(&db, &format!("IMPORT EDGES (:Person)-[:SAW]->(:Film) FROM {edges}"));
    assert_eq!(query_rows(&db, "MATCH (a)-->(b) RETURN a.name, b.name"), ["'Ada', 'Up'"]);
}

#[test]
fn id_whitespace_is_ignored_unless_it_disambiguates() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let nodes = directory.write_file("nodes.csv", "id,name\na,A\nb ,B\nc,C\nc ,spaced C\n");
    db.query(&format!("IMPORT NODES FROM {nodes}")).unwrap();
    let edges = directory.write_file("edges.csv", "source,type,target\na\u{a0},T,b\n b,T,c\na,T,c \n");
    db.query(&format!("IMPORT EDGES FROM {edges}")).unwrap();
    let actual = query_rows(&db, "MATCH (x)-->(y) RETURN x.name + '>' + y.name AS edge ORDER BY edge");
    assert_eq!(actual, ["'A>B'", "'A>spaced C'", "'B>C'"]);
    let ambiguous = directory.write_file("unclear.csv", "source,type,target\na,T, c\n");
    assert_fails(&db, &format!("IMPORT EDGES FROM {ambiguous}"), &["line 2", "2 nodes have the id"]);
}

#[test]
fn id_case_mismatch_is_rejected_with_suggestion() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    query_rows(&db, "CREATE (:Firm {id: 'Ørsted'}), (:Port {id: 'Esbjerg'})");
    let edges = directory.write_file("edges.csv", "source,target\nørsted,Esbjerg\n");
    assert_fails(&db, &format!("IMPORT EDGES ()-[:T]->() FROM {edges}"), &["line 2", "Did you mean \"Ørsted\"?"]);
    assert_fails(&db, &format!("IMPORT EDGES (:Port)-[:T]->() FROM {edges}"), &["line 2", "Import that node first"]);
}

#[test]
fn distinct_rows_create_parallel_edges() {
    let directory = TestDirectory::new();
    let db = create_two_node_database(&directory);
    let import = format!(
        "IMPORT EDGES FROM {}",
        directory.write_file("e.csv", "source,metaedge,target,n\n007,T,g 1,1\n007,T,g 1,2\n007,T,g 1,1\n")
    );
    assert_eq!(query_rows(&db, &import), ["2, 0, 1, 0"]);
    query_rows(&db, "MATCH ()-[e]->() SET e.checked = true");
    assert_eq!(query_rows(&db, &import), ["0, 0, 3, 0"]);
}

#[test]
fn neo4j_and_kgx_headers_are_supported() {
    let directory = TestDirectory::new();
    for (nodes, edges) in [
        (":ID,:LABEL\na,A;B\n", ":START_ID,:END_ID,:TYPE\na,a,T\n"),
        ("id\tcategory\na\tA|B\n", "subject\tpredicate\tobject\trelation\na\tT\ta\tRO:1\n"),
    ] {
        let import = format!(
            "IMPORT NODES FROM {}; IMPORT EDGES FROM {}",
            directory.write_file("n", nodes),
            directory.write_file("e", edges)
        );
        assert_eq!(
            query_rows(&Database::in_memory(), &format!("{import}; MATCH (a)-[e]->(a) RETURN labels(a), type(e)")),
            ["['A', 'B'], 'T'"]
        );
    }
}

#[test]
fn glob_import_is_atomic() {
    let directory = TestDirectory::new();
    let db = create_two_node_database(&directory);
    directory.write_file("a.edges.csv", "source,type,target\n007,T,g 1\n");
    directory.write_file("b.edges.csv", "source,type,target\n007,T,g 2\n");
    assert_fails(
        &db,
        &format!("IMPORT EDGES FROM {}", directory.quote_path("*.edges.csv")),
        &["b.edges.csv, line 2", "\"g 2\""],
    );
    assert!(query_rows(&db, "MATCH ()-[e]->() RETURN e").is_empty());
}

#[test]
fn invalid_file_error_reports_cause() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    for (name, content, substrings) in [
        ("empty.csv", "", &["is empty", "`source`"][..]),
        ("columns.csv", "origin,type,target\n", &["no header has the column `source`", "origin, type, target"]),
        ("open.csv", "source,type,target\na,b,\"c\nd,e,f\n", &["line 2", "never closed"]),
        ("wide.csv", "source,type,target\na,b,c,d\n", &["line 2", "4 columns"]),
        ("fake.csv.gz", "source,type,target\n", &["fake.csv.gz", "gzip"]),
    ] {
        assert_fails(&db, &format!("IMPORT EDGES FROM {}", directory.write_file(name, content)), substrings);
    }
    assert_fails(
        &db,
        &format!("IMPORT EDGES FROM {}", directory.quote_path("wide.tsv")),
        &["no such file", "`wide.csv`"],
    );
}

#[test]
fn columns_option_maps_custom_headers() {
    let (db, directory) = (Database::in_memory(), TestDirectory::new());
    let firms = directory.write_file("firms.csv", "Firm,Founded\nAcme,1901\nTarget,1962\n");
    let deals = directory.write_file("deals.csv", "Supplier,Customer,Total Value\nAcme,Target,7\n");
    let import_deals = format!("IMPORT EDGES (:Firm)-[:SUPPLIES]->(:Firm) FROM {deals}");
    query_rows(&db, &format!("IMPORT NODES (:Firm) FROM {firms} OPTIONS {{columns: {{id: 'Firm', name: 'Firm'}}}}"));
    assert_fails(&db, &import_deals, &["`source`, `target`", "Line 1 has: Supplier", "columns"]);
    assert_fails(
        &db,
        &format!("{import_deals} OPTIONS {{columns: {{source: 'Supplier', target: 'Buyer'}}}}"),
        &["`Buyer`"],
    );
    let columns = "{source: 'Supplier', target: 'Customer', value: 'Total Value'}";
    query_rows(&db, &format!("{import_deals} OPTIONS {{columns: {columns}}}"));
    assert_eq!(
        query_rows(&db, "MATCH (a)-[e]->(b) RETURN a.name, a.founded, e.value, b.id"),
        ["'Acme', 1901, 7, 'Target'"]
    );
}

#[test]
fn text_file_imports_as_one_article_unless_tabular() {
    let (db, directory) = (Database::in_memory(), TestDirectory::new());
    directory.write_file("note.txt", "\u{feff}A title\r\n\r\nIt runs over\r\ntwo lines.\r\n");
    directory.write_file("table.txt", "id\ttext\n7\tA row.\n");
    query_rows(&db, &format!("IMPORT ARTICLES FROM {}", directory.quote_path("*.txt")));
    let articles = query_rows(&db, "CALL articles() YIELD id, text RETURN id, text ORDER BY id");
    assert_eq!(articles, ["'7', 'A row.'", "'note.txt', 'A title It runs over two lines.'"]);
    let latin = directory.write_file("latin.txt", b"M\xfcller");
    assert_fails(&db, &format!("IMPORT ARTICLES FROM {latin}"), &["latin.txt", "windows-1252"]);
}

#[test]
fn scan_returns_all_nodes_of_large_id_range() {
    let directory = TestDirectory::new();
    let nodes =
        directory.write_file("nodes.csv", (0..140_000).fold("id\n".to_owned(), |rows, id| rows + &format!("n{id}\n")));
    let counts = "MATCH (n) WITH count(n.id) AS all MATCH (n:Item) RETURN all, count(n.id)";
    let db = Database::open(directory.join("db")).unwrap();
    assert_eq!(query_rows(&db, &format!("IMPORT NODES (:Item) FROM {nodes}; {counts}")), ["140000, 140000"]);
    drop(db);
    assert_eq!(query_rows(&Database::open(directory.join("db")).unwrap(), counts), ["140000, 140000"]);
}

#[test]
fn file_without_articles_emits_notice() {
    let directory = TestDirectory::new();
    let imported =
        Database::in_memory().query(&format!("IMPORT ARTICLES FROM {}", directory.write_file("a.pubtator", "")));
    assert_contains_all(&imported.unwrap().notices().concat(), &["a.pubtator contains no article"]);
}

#[test]
fn constraint_violating_row_is_skipped_atomically() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    query_rows(&db, "CREATE CONSTRAINT FOR (a:A) REQUIRE a.name IS UNIQUE");
    query_rows(&db, "CREATE (:A {id: 'a', name: 'x'}), (:A {id: 'b', name: 'y'}), ({id: 'c', name: 'x'})");
    let file =
        directory.write_file("a.csv", "id,kind,n,name\na,A,1,x\nb,,2,x\nc,A,3,\nd,A,4,y\ne,B,5,y\nf,A,6,z\ng,A,7,z\n");
    assert_fails(&db, &format!("IMPORT NODES FROM {file}"), &["line 3", "unique"]);
    assert_eq!(query_rows(&db, &format!("IMPORT NODES FROM {file} OPTIONS {{on_error: 'skip'}}")), ["2, 1, 0, 4"]);
    assert_eq!(query_rows(&db, "MATCH (n) RETURN count(*), collect(n.n)"), ["5, [1, 5, 6]"]);
}
