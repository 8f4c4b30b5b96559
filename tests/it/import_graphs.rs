//! Graph files, workbooks, compression and archives.

use std::io::Write;

use crate::import_support::{
    EDGES_QUERY, ImportFixture, NODES_QUERY, build_gzip, build_tar, build_workbook, build_zip,
};
use crate::support::{assert_contains_all, get_repository_root};

const NODES_TSV: &[u8] = b"id\tkind\na\tGene\nb\tGene\n";
const EDGES_TSV: &[u8] = b"id\tsubject\tpredicate\tobject\ne1\ta\tT\tb\n";

const TURTLE: &str = r#"@prefix : <http://example.org/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:ida a :Person ; rdfs:label "Idas"@lt, "Ida"@en ; :age 36 ; :nick "I", "Fenn" ;
  rdfs:comment """A keeper
of bees.""" ;
  :knows :jo, [ :name "nobody" ] .
"#;

const OBO: &str = r#"format-version: 1.4
! A comment

[Term]
id: X:2
name: dune fever {source="Y:1"} ! trailing
def: "A \"dry\" fever! It passes." [PMID:1]
synonym: "sand fever" EXACT []
synonym: "fever" BROAD []
xref: MESH:D2 "its description"
is_a: X:1 {is_inferred="true"} ! fever
relationship: part_of Z:9 ! elsewhere

[Term]
id: X:1
is_obsolete: true

[Typedef]
id: part_of
is_a: overlaps
"#;

#[test]
fn rdf_becomes_labels_properties_and_edges() {
    let triples =
        "<http://a.org/x> <http://a.org/knows> <http://a.org/y> .\n<http://a.org/x> <http://b.org/knows> _:b .";
    let mut fixture = ImportFixture::new(&[("a.ttl", TURTLE), ("a.nt", triples)]);
    let query =
        "MATCH (a:Person)-[:knows]->(b) RETURN a.name, a.age, a.nick, coalesce(b.name, b.id) AS other ORDER BY other";
    let expected = ["'Ida', 36, ['I', 'Fenn'], 'http://example.org/jo'", "'Ida', 36, ['I', 'Fenn'], 'nobody'"];
    assert_eq!(fixture.import_anew("IMPORT EDGES FROM './a.ttl'", query), expected);
    assert_eq!(fixture.query_rows("IMPORT NODES FROM './a.ttl'"), ["0, 0, 3, 0"]);
    assert_eq!(fixture.query_rows("IMPORT EDGES FROM './a.ttl'"), ["0, 0, 2, 0"]);
    assert_eq!(fixture.query_rows("IMPORT DOCUMENTS FROM './a.ttl'"), ["1, 0, 0, 0"]);
    let types = fixture.import_anew("IMPORT EDGES FROM './a.nt'", "MATCH ()-[e]->() RETURN type(e) ORDER BY type(e)");
    assert_eq!(types, ["'http://a.org/knows'", "'http://b.org/knows'"]);
}

#[test]
fn obo_gives_terms_edges_aliases_and_definitions() {
    let fixture = ImportFixture::new(&[("a.obo", OBO)]);
    assert_eq!(fixture.query_rows("IMPORT NODES (:Term) FROM './a.obo'"), ["3, 0, 0, 0"]);
    assert_eq!(
        fixture.query_rows(
            "MATCH (n {id: 'X:2'}), (old {is_obsolete: true}) RETURN n.name, n.def, n.synonym, n.xref, old.id"
        ),
        [r#"'dune fever', 'A "dry" fever! It passes.', ['sand fever', 'fever'], ['MESH:D2'], 'X:1'"#]
    );
    let edges = fixture.query_rows(&format!("IMPORT EDGES FROM './a.obo'; {EDGES_QUERY}"));
    assert_eq!(edges, ["'X:2', [:is_a], 'X:1'", "'X:2', [:part_of], 'Z:9'"]);
    for import_kind in ["ALIASES", "DOCUMENTS"] {
        assert_eq!(fixture.query_rows(&format!("IMPORT {import_kind} FROM './a.obo'")), ["1, 0, 0, 0"]);
    }
}

#[test]
fn sif_has_spaces_several_targets_and_isolated_nodes() {
    let mut fixture = ImportFixture::new(&[
        ("spaces.sif", "A pp B  C\nD\n"),
        ("tabs.sif", "A\tpp\tB\tC\r\nD one\r\n"),
        ("table.sif", "source\tmetaedge\ttarget\nA\tpp\tB\nA\tpp\tC\n"),
    ]);
    for (file, node_count) in [("spaces.sif", 4), ("tabs.sif", 4), ("table.sif", 3)] {
        let edges = fixture.import_anew(&format!("IMPORT EDGES FROM './{file}'"), EDGES_QUERY);
        assert_eq!(edges, ["'A', [:pp], 'B'", "'A', [:pp], 'C'"]);
        assert_eq!(fixture.query_rows(NODES_QUERY).len(), node_count);
    }
}

#[test]
fn json_graphs_are_read_in_each_dialect() {
    let mut fixture = ImportFixture::new(&[]);
    for (content, expected) in [
        (
            r#"{"metanode_kinds": ["Gene"], "nodes": [{"kind": "Gene", "identifier": 5, "name": "KLM1", "data": {"source": "E"}}],
               "edges": [{"source_id": ["Gene", 5], "target_id": ["Gene", 5], "kind": "binds", "data": {"source": "F"}}]}"#,
            "['Gene'], 'Gene::5', 'KLM1', [:binds {source: 'F'}]",
        ),
        (
            r#"{"directed": true, "graph": {}, "links": [{"source": 5, "target": 5, "w": 0.5}], "nodes": [{"id": 5, "name": "KLM1"}]}"#,
            "[], '5', 'KLM1', [:RELATED {w: 0.5}]",
        ),
        (
            r#"{"nodes": [{"id": "G:5", "name": "KLM1", "category": ["Gene"]}], "edges": [{"subject": "G:5", "predicate": "binds", "object": "G:5"}]}"#,
            "['Gene'], 'G:5', 'KLM1', [:binds]",
        ),
        (
            r#"{"elements": {"nodes": [{"data": {"id": "5", "name": "KLM1"}}], "edges": [{"data": {"source": "5", "target": "5", "interaction": "binds"}}]}}"#,
            "[], '5', 'KLM1', [:binds]",
        ),
    ] {
        fixture.write_file("graph.json", content);
        for import in
            ["IMPORT EDGES FROM './graph.json'", "IMPORT NODES FROM './graph.json'; IMPORT EDGES FROM './graph.json'"]
        {
            assert_eq!(fixture.import_anew(import, "MATCH (a)-[e]->() RETURN labels(a), a.id, a.name, e"), [expected]);
        }
    }
}

#[test]
fn exported_graphml_imports_as_the_same_graph() {
    let mut fixture = ImportFixture::new(&[]);
    let query = "MATCH (a)-[e]->(b) RETURN labels(a), a.id, a.name, a.labels, a.label, a.tags, size(keys(a)), type(e), \
                 e.id, e.type, e.source, e.w, labels(b), b.id, size(keys(b))";
    for extra_property in ["", ", label: 'own'"] {
        let create = format!(
            "CREATE (:A:`biolink:Gene` {{id: '1', name: '<Ann> &', labels: 7, tags: ['x', 1]{extra_property}}})
             -[:T {{id: 'order-7', type: 'urgent', source: true, w: 0.5}}]->(:B {{id: '1'}});
             EXPORT (MATCH p = ()-->() RETURN p) TO './graph.graphml'"
        );
        let expected = fixture.import_anew(&create, query);
        assert_eq!(fixture.import_anew("IMPORT EDGES FROM './graph.graphml'", query), expected);
        assert_eq!(fixture.query_rows("IMPORT NODES FROM './graph.graphml'"), ["0, 0, 2, 0"]);
    }
    let xml = std::fs::read_to_string(fixture.directory.join("graph.graphml")).unwrap();
    assert_contains_all(&xml, &[r#"<data key="label">&lt;Ann&gt; &amp;</data>"#, "<edge source="]);
}

#[test]
fn graphml_of_other_tools_has_defaults_and_nested_graphs() {
    let xml = r#"<graphml><key id="d0" for="node" attr.name="label" attr.type="string"/>
        <key id="d1" for="edge" attr.name="weight" attr.type="double"><default>1</default></key>
        <graph edgedefault="undirected"><edge source="a" target="b"/>
        <node id="a"><data key="d0">Ida</data><graph><node id="b"/></graph></node></graph></graphml>"#;
    let mut fixture = ImportFixture::new(&[("a.graphml", xml)]);
    let edges = fixture.import_anew("IMPORT EDGES (:P)-[:T]->(:P) FROM './a.graphml'", "MATCH p = ()-->() RETURN p");
    assert_eq!(edges, ["(:P {id: 'a', name: 'Ida'})-[:T {weight: 1.0}]->(:P {id: 'b'})"]);
}

#[test]
fn every_exported_table_format_imports() {
    let mut fixture = ImportFixture::new(&[]);
    for extension in ["csv", "tsv.bz2", "json", "json.gz", "jsonl.zst", "parquet"] {
        let script = format!(
            "EXPORT (UNWIND ['a', '=b'] AS id RETURN id, ['A', 'B'] AS kind, 1.5 AS x) TO './n.{extension}';
             IMPORT NODES FROM './n.{extension}'"
        );
        assert_eq!(
            fixture.import_anew(&script, NODES_QUERY),
            ["(:A:B {id: 'a', x: 1.5})", "(:A:B {id: '=b', x: 1.5})"]
        );
    }
}

#[test]
fn malformed_graph_file_fails_whole_with_line_and_cause() {
    let fixture = ImportFixture::new(&[]);
    for (name, content, cause) in [
        ("a.nt", "<a:a> <a:b> <a:c> .\n<a:a> <a:b> oops .\n", "line 2: this is not valid N-Triples"),
        ("a.ttl", "<a:a> <a:b> <a:c> .\n<a:a> <a:b> <a:d>", "line 2: this is not valid Turtle"),
        ("a.obo", "[Term]\nid: X:1\nis_a: X:2\nnot a clause\n", "line 4: this is neither"),
        ("b.obo", "[Term]\nid: X:1\nis_a: X:2\n[Term]\nname: x\n", "line 4: the stanza has no `id`"),
        ("a.sif", "A pp B\nA pp\n", "line 2: the line has a source and a type"),
        ("a.json", "[{\"source\": 1, \"type\": \"T\", \"target\": 2},\n3]", "line 2: this is not JSON with rows"),
        ("b.json", "{\"nodes\": [{\"id\": 1}],\n\"edges\": [{\"source\": 1, \"target\": 2}]}", "line 2: no node has"),
        (
            "a.graphml",
            "<graphml><node id='a'/>\n<edge source='a' target='b'/></graphml>",
            "line 2: the file has no node",
        ),
        ("b.graphml", "<graphml><graph><node id='a'/>\n", "line 2: this is not well-formed XML"),
    ] {
        fixture.write_file(name, content);
        fixture.assert_fails(&format!("IMPORT EDGES FROM './{name}'"), &[&format!("{name}, {cause}")]);
        assert!(fixture.query_rows(NODES_QUERY).is_empty());
    }
}

#[test]
fn unread_format_is_named_and_no_bytes_are_printed() {
    let fixture = ImportFixture::new(&[]);
    for (name, content, cause) in [
        ("a.tsv.xz", &b"\xfd7zXZ\0\x01"[..], "xz-compressed"),
        ("a.owl", b"<?xml version='1.0'?>", "RDF/XML"),
        ("a.xls", b"\xd0\xcf\x11\xe0\x01", "Excel 97-2003"),
        ("a.csv", &build_gzip("id\n"), "compressed with gzip"),
        ("a.tsv", &build_tar(&[("a", b"id\n")]), "tar archive"),
        ("a.bin", b"\x01\x02\xff\0,\x03\n", "not UTF-8 text"),
        ("a.tar", &[1; 1024], "not a tar archive"),
        ("a.xlsx", b"id,name\n", "zip file"),
    ] {
        fixture.write_file(name, content);
        for import_kind in ["NODES", "EDGES", "ARTICLES"] {
            let error =
                fixture.db.query(&fixture.resolve_paths(&format!("IMPORT {import_kind} FROM './{name}'"))).unwrap_err();
            assert_contains_all(error.message(), &[name, cause]);
            assert!(error.message().chars().all(|c| c.is_ascii() && !c.is_control()), "{error}");
        }
    }
}

#[test]
fn archive_members_are_chosen_by_role_or_by_pattern() {
    let members = [
        ("kg/README.md", &b"Text"[..]),
        ("kg/._x.tsv", b"\0"),
        ("kg/x_edges.tsv", EDGES_TSV),
        ("kg/x_nodes.tsv.gz", &build_gzip(NODES_TSV)),
    ];
    let (mut fixture, tar) = (ImportFixture::new(&[]), build_tar(&members));
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(&tar).unwrap();
    for (name, content) in [
        ("a.tar.gz", build_gzip(&tar)),
        ("a.tar.bz2", bzip2.finish().unwrap()),
        ("a.tar.zst", zstd::encode_all(&tar[..], 1).unwrap()),
        ("a.zip", build_zip(&members)),
    ] {
        fixture.write_file(name, &content);
        let import = format!("IMPORT NODES FROM './{name}'; IMPORT EDGES FROM './{name}/*edges.tsv'");
        assert_eq!(
            fixture.import_anew(&import, "MATCH (a:Gene)-->(b) RETURN a.id, b.id, COUNT { () }"),
            ["'a', 'b', 2"]
        );
        fixture.assert_fails(&format!("IMPORT NODES FROM './{name}/none'"), &[name, "no member that matches"]);
        fixture.assert_fails(&format!("IMPORT NODES FROM './{name}/*.md'"), &["kg/README.md", "no header"]);
        fixture.write_file(name, &content[..content.len() - 9]);
        fixture.assert_fails(&format!("IMPORT NODES FROM './{name}'"), &[name]);
    }
    fixture.write_file("cut.tar", &build_tar(&[("nodes.tsv", NODES_TSV)])[..512 + 15]);
    fixture.assert_fails("IMPORT NODES FROM './cut.tar'", &["cut.tar/nodes.tsv", "truncated"]);
}

#[test]
fn archives_and_workbooks_obey_the_decompression_limit() {
    let fixture = ImportFixture::new(&[]);
    let spaces = vec![b' '; 16 << 20];
    let frames = [&b"id\n"[..], &[b"\n", &spaces[..]].concat()].map(|text| zstd::encode_all(text, 1).unwrap());
    fixture.write_file("a.tsv.zst", [&frames[0][..], &frames[1].repeat(5)].concat());
    // Each member alone is within the limit.
    let member = zstd::encode_all(&[b"id\n", &spaces[..]].concat()[..], 1).unwrap();
    fixture.write_file("nested.tar.gz", build_gzip(build_tar(&[("a.tsv.zst", &member[..]); 6])));
    let bomb = build_zip(&[("xl/sharedStrings.xml", &spaces.repeat(10))]);
    fixture.write_file("a.xlsx", &bomb);
    fixture.write_file("a.zip", &bomb);
    for name in ["a.tsv.zst", "nested.tar.gz", "a.xlsx", "a.zip"] {
        fixture.assert_fails(&format!("IMPORT NODES FROM './{name}'"), &[name, "500 times"]);
    }
}

#[test]
fn workbook_sheet_is_chosen_by_its_columns_or_by_name() {
    let mut fixture = ImportFixture::new(&[]);
    let nodes = "Our genes\n\n|ID|Name|Score|Seen\n|=7|KLM1|=0.5|@43832\n|007|KLM2|2";
    fixture.write_file(
        "a.xlsx",
        build_workbook(&[("Links", "source|type|target\n=7|T|007\n=8|T|007"), ("Genes", nodes), ("More", "id\nz")]),
    );
    let query = "MATCH (n) RETURN n.id, n.name, n.score, toString(n.seen)";
    let expected = ["'7', 'KLM1', 0.5, '2020-01-02'", "'007', 'KLM2', 2, null"];
    assert_eq!(fixture.import_anew("IMPORT NODES FROM './a.xlsx'", query), expected);
    fixture.assert_fails("IMPORT EDGES FROM './a.xlsx'", &["a.xlsx, row 3", "\"8\""]);
    fixture.assert_fails(
        "IMPORT NODES FROM './a.xlsx' OPTIONS {sheet: 'Less'}",
        &["no sheet `Less`", "Links, Genes, More"],
    );
    assert_eq!(
        fixture.import_anew("IMPORT NODES FROM './a.xlsx' OPTIONS {sheet: 'More'}", NODES_QUERY),
        ["({id: 'z'})"]
    );
}

/// A short, deterministic run over the fuzzers' seeds: each is truncated, and has a character replaced, at many offsets.
#[test]
fn mutated_seed_files_never_panic() {
    const OFFSETS_PER_SEED: usize = 40;
    const REPLACEMENTS: [&[u8]; 7] = [b"\"", b"\n", b"\\", b"\xc3", "é".as_bytes(), b"", b"\t"];
    let (mut fixture, mut error_count) = (ImportFixture::new(&[]), 0);
    for (target, import_kinds) in [("tables", &["EDGES", "NODES"][..]), ("citations", &["ARTICLES"])] {
        for entry in get_repository_root().join("fuzz/seeds").join(target).read_dir().unwrap() {
            let seed = std::fs::read_to_string(entry.unwrap().path()).unwrap();
            let own_extension = seed.split_once('\n').filter(|_| target == "tables");
            let (extension, content) =
                own_extension.unwrap_or((if seed.starts_with('<') { "xml" } else { "txt" }, &seed));
            let offsets = (0..content.len()).step_by(content.len().div_ceil(OFFSETS_PER_SEED));
            for (offset, replacement) in offsets.zip(REPLACEMENTS.iter().cycle()) {
                let (start, end) = content.as_bytes().split_at(offset);
                for mutated in [start.to_vec(), [start, replacement, &end[1..]].concat()] {
                    fixture.reset_database();
                    fixture.write_file(&format!("seed.{extension}"), mutated);
                    for import_kind in import_kinds {
                        let import = fixture.resolve_paths(&format!("IMPORT {import_kind} FROM './seed.{extension}'"));
                        if let Err(error) = fixture.db.query(&import) {
                            assert_contains_all(error.message(), &["seed."]);
                            error_count += 1;
                        }
                    }
                }
            }
        }
    }
    assert!(error_count > 0);
}

#[test]
fn exported_nodes_edges_and_paths_import_as_the_same_graph() {
    let mut fixture = ImportFixture::new(&[]);
    let create = "CREATE (a:A:B {id: '1', name: 'Ann, \"A\"', v: [0.5]})-[:T {source: 'x'}]->(:C {id: '1', n: 7})<-[:U {v: [1.5]}]-(a)";
    let query = "MATCH (a)-[e]->(b) RETURN size(labels(a)), a.id, a.name, a.v, e, labels(b), b.n, COUNT { () } ORDER BY type(e)";
    for extension in ["csv", "tsv", "json", "jsonl", "parquet"] {
        for items in ["p", "a, e, b, 1 AS n"] {
            let export = format!("{create}; EXPORT (MATCH p = (a)-[e]->(b) RETURN {items}) TO './a.{extension}'");
            let (expected, import) =
                (fixture.import_anew(&export, query), format!("IMPORT EDGES FROM './a.{extension}'"));
            assert_eq!(fixture.import_anew(&import, query), expected, "{extension} {items}");
            assert_eq!(fixture.query_rows(&import), ["0, 0, 2, 0"]);
        }
    }
}

#[test]
fn columns_typed_as_temporal_import_as_temporal_values() {
    let rdf = "@prefix x: <http://www.w3.org/2001/XMLSchema#> .
        <a> <day> '2020-01-02'^^x:date ; <at> '2020-06-01T12:00:00+02:00'^^x:dateTime ; <text> '2020-01-02' .";
    let mut fixture = ImportFixture::new(&[
        ("a.csv", "id,day:date,at:datetime{timezone:Europe/Oslo},text\na,2020-01-02,2020-06-01 12:00,2020-01-02\n"),
        ("bad.csv", "id,day:date\na,2020-02-30\n"),
        ("a.ttl", rdf),
    ]);
    let query = "MATCH (n) RETURN n.day = date('2020-01-02'), n.at.hour, n.at.offset, n.text";
    for name in ["a.csv", "a.ttl"] {
        assert_eq!(
            fixture.import_anew(&format!("IMPORT NODES FROM './{name}'"), query),
            ["true, 12, '+02:00', '2020-01-02'"]
        );
    }
    fixture.assert_fails("IMPORT NODES FROM './bad.csv'", &["line 2", "2020-02-30", "day:date"]);
    fixture.write_file("a.xlsx", build_workbook(&[("Days", "id|day|at\na|@43832|@43832.5")]));
    let query = "MATCH (n) RETURN n.day = date('2020-01-02'), n.at = localdatetime('2020-01-02T12:00')";
    assert_eq!(fixture.import_anew("IMPORT NODES FROM './a.xlsx'", query), ["true, true"]);
}

#[test]
fn temporal_values_round_trip_through_each_export() {
    let mut fixture = ImportFixture::new(&[]);
    for (kind, texts) in [
        ("date", ["1500-01-02", "2020-01-02"]),
        ("localtime", ["10:30", "10:30:00.000000001"]),
        ("time", ["10:30+01:00", "10:30Z"]),
        ("localdatetime", ["1500-01-02T03:04", "2020-01-02T03:04:05.000000006"]),
        ("datetime", ["2020-01-01T12:00[Europe/Oslo]", "2020-06-01T12:00[Europe/Oslo]"]),
        ("datetime", ["2020-01-01T12:00-03:30", "2020-06-01T12:00Z"]),
        ("duration", ["P2DT3H", "PT-1S"]),
        ("duration", ["PT48H", "PT1S"]),
        ("duration", ["P1M", "P1D"]),
    ] {
        let create = format!("UNWIND {texts:?} AS text CREATE (n {{id: text, x: {kind}(text), list: [{kind}(text)]}})");
        let (query, plain) =
            (format!("MATCH (n) WHERE n.x = {kind}(n.id) RETURN count(*)"), "n.id AS id, n.x AS x, n.list AS list");
        let annotated = &format!("n.id AS id, n.x AS `x:{kind}`");
        for (name, items) in [("a.parquet", plain), ("a.graphml", "n"), ("a.csv", annotated), ("a.json", annotated)] {
            fixture.import_anew(&create, &format!("EXPORT (MATCH (n) RETURN {items}) TO './{name}'"));
            assert_eq!(
                fixture.import_anew(&format!("IMPORT NODES FROM './{name}'"), &query),
                ["2"],
                "{name} {texts:?}"
            );
            assert_eq!(fixture.query_rows("MATCH (n) WHERE n.list <> [n.x] RETURN n").len(), 0, "{name} {texts:?}");
        }
    }
}
