//! JSON Lines, Parquet and GraphML, large imports, and the dump.

use surmise::{Database, ErrorKind, Options};

use crate::support::{DEMO_STATE_QUERIES, TestDirectory, assert_contains_all, assert_fails, query_rows};

#[test]
fn types_round_trip_through_export_and_import() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    query_rows(
        &db,
        "CREATE (:A:B {id: '007', code: '12', n: 9007199254740993, x: 0.1 + 0.2, ok: true, tags: ['=a', '']})
         -[:T {w: [1.5]}]->(:A {id: \"'=1\", x: 1.0})",
    );
    let nodes = "MATCH (a) RETURN a.id AS id, labels(a) AS kind, a.code AS code, a.n AS n, a.x AS x, a.ok AS ok, \
                 a.tags AS tags";
    let edges = "MATCH (a)-[e]->(b) RETURN a.id AS source, type(e) AS type, b.id AS target, e.w AS w";
    for extension in ["parquet", "jsonl", "jsonl.gz"] {
        let copy = Database::in_memory();
        for (import_kind, query, count) in [("NODES", nodes, 2), ("EDGES", edges, 1)] {
            let file = directory.quote_path(&format!("{import_kind}.{extension}"));
            query_rows(&db, &format!("EXPORT ({query}) TO {file}"));
            assert_eq!(query_rows(&copy, &format!("IMPORT {import_kind} FROM {file}")), [format!("{count}, 0, 0, 0")]);
            assert_eq!(query_rows(&copy, &format!("IMPORT {import_kind} FROM {file}")), [format!("0, 0, {count}, 0")]);
            assert_eq!(query_rows(&copy, query), query_rows(&db, query), "{extension}");
        }
    }
}

#[test]
fn json_lines_allow_varying_keys_and_report_invalid_line() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let lines = "\u{feff}{\"id\": 1}\r\n\n{\"id\": 2,\n[3]\n{\"late\": null, \"id\": 4, \"n\": 18446744073709551615}";
    let import = format!("IMPORT NODES (:N) FROM {}", directory.write_file("a.jsonl", lines));
    assert_fails(&db, &import, &["a.jsonl, line 3", "not a JSON object"]);
    assert_eq!(query_rows(&db, &format!("{import} OPTIONS {{on_error: 'skip'}}")), ["2, 0, 0, 2"]);
    assert_eq!(query_rows(&db, "MATCH (n) RETURN n"), ["(:N {id: '1'})", "(:N {id: '4', n: '18446744073709551615'})"]);
    assert_fails(&db, &format!("IMPORT ALIASES FROM {}", directory.quote_path("a.jsonl")), &["no column `entity`"]);
    assert_fails(
        &db,
        &format!("IMPORT NODES FROM {}", directory.write_file("b.jsonl", "[{\"id\": 1}]")),
        &["on each line"],
    );
}

#[test]
fn large_json_lines_file_keeps_line_numbers_and_late_keys() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let line = |n| match n {
        40_000 => "{\"id\": }\n".to_owned(),
        50_000 => "{\"id\": \"last\", \"late\": {\"a\": [1, -2.5]}}\n".to_owned(),
        _ if n % 10 == 0 => "\n".to_owned(),
        _ if n % 2 == 0 => format!("{{\"id\": {n}, \"even\": true}}\n"),
        _ => format!("{{\"id\": {n}}}\n"),
    };
    let import = format!(
        "IMPORT NODES (:N) FROM {}",
        directory.write_file("a.jsonl", String::from_iter((1..=50_000).map(line)))
    );
    assert_fails(&db, &import, &["a.jsonl, line 40000"]);
    assert_eq!(query_rows(&db, &format!("{import} OPTIONS {{on_error: 'skip'}}")), ["45001, 0, 0, 1"]);
    assert_eq!(query_rows(&db, "MATCH (n) RETURN count(n.even), collect(n.late)"), ["20000, [{a: [1, -2.5]}]"]);
}

#[test]
fn articles_import_from_json_lines_and_parquet() {
    let directory = TestDirectory::new();
    for file in ["a.jsonl", "a.parquet"].map(|name| directory.quote_path(name)) {
        let script = format!(
            "EXPORT (RETURN 7 AS pmid, reduce(text = '', n IN range(1, 500) | text + 'Long. ') AS text) TO {file};
             IMPORT ARTICLES FROM {file}; CALL articles() YIELD id, text RETURN id, size(trim(text))"
        );
        assert_eq!(query_rows(&Database::in_memory(), &script), ["'7', 2999"]);
    }
}

#[test]
fn corrupt_parquet_never_panics() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let file = directory.quote_path("a.parquet");
    query_rows(&db, &format!("EXPORT (UNWIND range(1, 50) AS n RETURN n AS id, [n % 3] AS list) TO {file}"));
    let original = std::fs::read(directory.join("a.parquet")).unwrap();
    let mut rejected_count = 0;
    for (position, flip) in (0..original.len()).flat_map(|position| [(position, 1), (position, 0x55)]) {
        let mut damaged = original.clone();
        damaged[position] ^= flip;
        directory.write_file("a.parquet", damaged);
        if let Err(error) = db.transaction().unwrap().query(&format!("IMPORT NODES (:N) FROM {file}")) {
            assert_contains_all(error.message(), &["a.parquet"]);
            rejected_count += 1;
        }
    }
    assert!(rejected_count > original.len() / 2);
}

#[test]
fn graphml_escapes_special_characters() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let file = directory.quote_path("a.graphml");
    query_rows(&db, "CREATE (:A {name: '<&\\u0001', labels: 1})-[:T]->(:B)");
    query_rows(&db, &format!("EXPORT (MATCH (a)-[e]->() RETURN a, e) TO {file}"));
    let xml = std::fs::read_to_string(directory.join("a.graphml")).unwrap();
    assert_contains_all(&xml, &[">&lt;&amp;\u{fffd}<", "attr.name=\"_labels\"", "<node id=\"n1\">", "target=\"n1\""]);
    assert_fails(&db, &format!("EXPORT (MATCH (a) RETURN a.name) TO {file}"), &["RETURN a, e, b"]);
}

#[test]
fn graphml_deduplicates_elements_and_writes_nodes_first() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    query_rows(&db, "CREATE (hub {x: 1}) WITH hub UNWIND range(1, 5000) AS n CREATE (hub)-[:T]->({x: 0.5})");
    query_rows(&db, &format!("EXPORT (MATCH (a)-[e]-() RETURN a, e) TO {}", directory.quote_path("a.graphml")));
    let xml = std::fs::read_to_string(directory.join("a.graphml")).unwrap();
    assert_eq!(["<node ", ">0.5<", "<edge "].map(|part| xml.matches(part).count()), [5001, 5000, 5000]);
    assert!(xml.rfind("<node ") < xml.find("<edge ") && xml.contains("attr.name=\"x\" attr.type=\"double\""));
}

/// Large files of new nodes and edges are stored column by column, and small ones row by row.
#[test]
fn bulk_import_matches_incremental_imports() {
    let directory = TestDirectory::new();
    let optional_value =
        |n: usize| if n.is_multiple_of(7) || (1000..2500).contains(&n) { String::new() } else { n.to_string() };
    let state = |name: &str, rows_per_file: usize| {
        let db = Database::open(directory.join(name)).unwrap();
        query_rows(&db, "CREATE (:A {id: 'old', n: 5})-[:T {w: 1}]->(); CREATE INDEX FOR (a:A) ON (a.n)");
        for (import_kind, header) in [("NODES", "id,kind,n\n"), ("EDGES", "source,type,target,w\n")] {
            let line = |n: usize| match import_kind {
                "NODES" => format!("n{n},{},{}\n", ["A", "B", "C"][n % 3], optional_value(n)),
                _ => format!("n{n},T,n{},{}\n", n * n % 3000, optional_value(n)),
            };
            for part in (0..3000).map(line).collect::<Vec<_>>().chunks(rows_per_file) {
                query_rows(
                    &db,
                    &format!(
                        "IMPORT {import_kind} FROM {}",
                        directory.write_file("part.csv", [header, &part.concat()].concat())
                    ),
                );
            }
        }
        drop(db);
        let db = Database::open(directory.join(name)).unwrap();
        ["CHECK", "CALL schema()", "MATCH p = ()-->() RETURN p", "MATCH (a {n: 5}), (b {id: 'n2999'}) RETURN a, b"]
            .map(|query| query_rows(&db, query))
    };
    assert_eq!(state("large", 3000), state("small", 500));

    let db = Database::open(directory.join("large")).unwrap();
    let import = |ids: &mut dyn Iterator<Item = usize>| {
        let lines: String = ids.map(|n| format!("n{n}\n")).collect();
        query_rows(&db, &format!("IMPORT NODES FROM {}", directory.write_file("again.csv", format!("id\n{lines}"))))
    };
    assert_eq!(import(&mut (2999..5000)), ["2000, 0, 1, 0"]);
    assert_eq!(import(&mut (5000..7000).chain([5000])), ["2000, 0, 1, 0"]);
}

/// Statements that cover the state in a dump that [`DEMO_STATE_QUERIES`] does not.
const DUMP_STATE_QUERIES: &str = "CALL schema(); CALL rejections(); CALL articles();
    MATCH (n) RETURN id(n), toString(n.x), n ORDER BY id(n);
    MATCH ()-[e]->() RETURN properties(e) ORDER BY id(e);
    CALL rules('dag') YIELD statement RETURN statement;
    CALL candidates('dag') YIELD id, source, label, votes RETURN id, source.id, label, votes";

/// Creates the database `old`, with the demo and every other record type, and exports it to `dump`.
fn create_dump() -> TestDirectory {
    let directory = TestDirectory::with_demo_files();
    let job = std::fs::read_to_string(directory.join("main_job.txt")).unwrap();
    directory.run_cli(&["old"], &format!("CREATE (gap) DELETE gap; {job}")).expect_success();
    let first = directory.run_cli(&["old", "--format", "jsonl"], "CALL candidates('dag') YIELD id RETURN id LIMIT 1");
    let header = "source,target,text,source_start,source_end,target_start,target_end,candidate_id,label";
    directory
        .write_file("given.csv", format!("{header}\nD1,G101,α and β,0,1,6,7,c1,1\nD1,G102,γ and β,0,1,6,7,c2,0\n"));
    let script = format!(
        "CREATE (:`odd ``one` {{x: 0.0 / 0.0, y: [1.0 / 0.0, 0.1 + 0.2, 2.0], z: 'a\\n\"'}}), ({{id: 7}}), ({{id: 7}});
         CREATE CONSTRAINT named FOR (g:Gene) REQUIRE g.name IS UNIQUE; CREATE INDEX FOR (d:Disease) ON (d.name);
         CREATE RULE dag.`my rule` VOTE true WHEN text CONTAINS ';' // a comment
           AND distance < 5;
         IMPORT CANDIDATES FOR dag FROM 'given.csv';
         LABEL CANDIDATE {} FOR dag AS true; LABEL CANDIDATE 'c1' FOR dag AS null;
         EXTRACT (d {{id: 'D3'}})-[e:DaG]->(g) WHERE e.known REJECT e;
         TRAIN EXTRACTOR dag OPTIONS {{cutoff: 0.6}}; TRAIN MODEL genes FOR (:Disease)-[:DaG]->(:Gene);
         EXPORT DATABASE TO 'dump'",
        first.parse_json_lines()[0]["id"]
    );
    directory.run_cli(&["old"], &script).expect_success();
    directory
}

#[test]
fn dump_round_trips_database_state() {
    let directory = create_dump();
    let loaded =
        directory.run_cli(&["new", "--engine", "sled"], "IMPORT DATABASE FROM 'dump'; EXPORT DATABASE TO 'again'");
    assert_contains_all(&loaded.stderr, &["train.txt"]);
    for file in
        directory.join("dump").read_dir().unwrap().map(Result::unwrap).filter(|file| file.file_name() != "train.txt")
    {
        let [first, second] =
            [file.path(), directory.join("again").join(file.file_name())].map(std::fs::read_to_string);
        assert!(first.as_ref().is_ok_and(|text| !text.is_empty()), "{file:?}");
        assert_eq!(first.unwrap(), second.unwrap());
    }
    directory.run_cli(&["new", "-f", "dump/train.txt"], "").expect_success();
    let state = |name| {
        directory
            .run_cli(&[name, "--format", "tsv"], &format!("{DEMO_STATE_QUERIES}; {DUMP_STATE_QUERIES}"))
            .expect_success()
    };
    assert_eq!(state("new"), state("old"));
    directory.run_cli(&["new"], "DROP CONSTRAINT named").expect_success();
    directory.run_cli(&["new"], "IMPORT DATABASE FROM 'dump'").assert_fails(&["needs a new database"]);
    directory.run_cli(&["new"], "EXPORT DATABASE TO 'dump'").assert_fails(&["not an empty directory"]);
}

#[test]
fn invalid_dump_reports_location_and_rolls_back() {
    let directory = create_dump();
    let (db, import) = (Database::in_memory(), format!("IMPORT DATABASE FROM {}", directory.quote_path("dump")));
    let export = format!("EXPORT (RETURN 1) TO {}; CREATE EXTRACTOR", directory.quote_path("planted.csv"));
    for (file, old, new, cause) in [
        ("nodes.jsonl", "\"node\":2,", "\"node\":0,", "line 2: node 0 is out of order"),
        ("edges.jsonl", "\"source\":1,", "\"source\":0,", "no node 0"),
        ("aliases.jsonl", "\"alias\"", "\"name\"", "line 1: missing field `alias`"),
        ("articles.jsonl", "[[26,43],0]", "[[26,43],99]", "has no concept"),
        ("articles.jsonl", "[[26,43],0]", "[[26,60],0]", "not within one sentence"),
        ("candidates.jsonl", "[0,2]", "[0,1]", "not a valid span of the text"),
        ("schema.txt", "format 2", "format 99", "reads formats 1 to 2"),
        ("schema.txt", "format 2", "schema", "does not begin with"),
        ("schema.txt", "CREATE EXTRACTOR", &export, "cannot run here"),
    ] {
        let path = directory.join("dump").join(file);
        let original = std::fs::read_to_string(&path).unwrap();
        std::fs::write(&path, original.replacen(old, new, 1)).unwrap();
        assert_fails(&db, &import, &[file, cause]);
        std::fs::write(&path, original).unwrap();
    }
    query_rows(&db, &import);
    let without_files = Options::default().file_access(false).in_memory();
    assert_eq!(without_files.query(&import).unwrap_err().kind(), ErrorKind::Query);
}

#[test]
fn import_from_list_of_maps_preserves_value_types() {
    let maps = serde_json::json!([
        {"id": 1, "kind": "A", "x": 1, "m": {"a": 1}},
        {"id": 2, "kind": ["A", "B"], "x": 2.5, "m": {"b": 2}},
        {"id": 3, "kind": "A", "x": 9007199254740993i64},
        {"id": 4, "kind": "A", "x": "y"},
    ]);
    let db = Database::in_memory();
    db.connect().query_with("IMPORT NODES FROM $maps", [("maps", maps)]).unwrap();
    assert_eq!(
        query_rows(&db, "MATCH (n) RETURN [n.id, labels(n), n.x, n.m] ORDER BY n.id"),
        [
            "['1', ['A'], 1, {a: 1}]",
            "['2', ['A', 'B'], 2.5, {b: 2}]",
            "['3', ['A'], 9007199254740993, null]",
            "['4', ['A'], 'y', null]"
        ]
    );
}

#[test]
fn empty_and_unusual_exported_files_reimport() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    let [empty, array, nan] = ["empty.jsonl", "array.json", "nan.parquet"].map(|name| directory.write_file(name, ""));
    query_rows(&db, &format!("EXPORT (RETURN 'a' AS id LIMIT 0) TO {empty}"));
    assert_eq!(
        query_rows(&db, &format!("IMPORT NODES FROM {empty}")),
        query_rows(&db, "RETURN 0 AS a, 0 AS b, 0 AS c, 0 AS d")
    );
    query_rows(&db, &format!("EXPORT (RETURN 'a' AS id) TO {array}"));
    assert_eq!(query_rows(&db, &format!("IMPORT NODES FROM {array}")), ["1, 0, 0, 0"]);
    query_rows(&db, &format!("EXPORT (RETURN 'a' AS id, [0.0 / 0] AS x) TO {nan}"));
    query_rows(&db, &format!("IMPORT NODES FROM {nan}"));
    assert_eq!(
        query_rows(&db, &format!("IMPORT NODES FROM {nan}")),
        query_rows(&db, "RETURN 0 AS a, 0 AS b, 1 AS c, 0 AS d")
    );
}
