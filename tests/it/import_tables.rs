//! The layouts of tables: triples, wide tables, comments, missing headers, and the conventions of other tools.

use crate::import_support::{EDGES_QUERY, ImportFixture, NODES_QUERY};
use crate::support::assert_contains_all;

const WIDE_TABLE: &str =
    "relation,display_relation,x_index,x_id,x_type,x_name,x_source,y_index,y_id,y_type,y_name,y_source
binds,ppi,0,7,gene/protein,KLM1,NCBI,1,8,gene/protein,KLM2,NCBI
causes,linked to,0,7,gene/protein,KLM1,NCBI,2,7,disease,dune fever,MONDO
causes,linked to,1,8,gene/protein,KLM2,NCBI,2,7,disease,dune fever,MONDO\n";

#[test]
fn triples_create_their_nodes_only_in_an_empty_database() {
    let mut fixture = ImportFixture::new(&[
        ("plain.tsv", "Drug::1\tGNBR::T\tIll::2\nIll::2\tlike it\tIll::2\n"),
        ("named.csv", "head,relation,tail\nDrug::1,GNBR::T,Ill::2\nIll::2,like it,Ill::2\n"),
        ("trailing.tsv", "Drug::1\tGNBR::T\tIll::2\t\nIll::2\tlike it\tIll::2\t\n"),
        ("joined.csv", "head,relation,tail\nDrug::1,GNBR::T,Ill::2\nhead,relation,tail\nIll::2,like it,Ill::2\n"),
        ("more.tsv", "source\ttype\ttarget\nDrug::1\tT\tIll::3\n"),
    ]);
    for file in ["plain.tsv", "named.csv", "trailing.tsv", "joined.csv"] {
        let import = format!("IMPORT EDGES FROM './{file}'");
        let expected = ["'Drug::1', [:`GNBR::T`], 'Ill::2'", "'Ill::2', [:`like it`], 'Ill::2'"];
        assert_eq!(fixture.import_anew(&import, EDGES_QUERY), expected);
        assert_eq!(fixture.query_rows(&import), ["0, 0, 2, 0"]);
    }
    fixture.assert_fails("IMPORT EDGES FROM './more.tsv'", &["more.tsv, line 2", "Ill::3"]);
    assert_eq!(
        fixture.query_notices("IMPORT EDGES FROM './more.tsv' OPTIONS {create_nodes: true}"),
        "1 node was created"
    );
    fixture.reset_database();
    fixture.assert_fails("IMPORT EDGES FROM './more.tsv' OPTIONS {create_nodes: false}", &["line 2", "Drug::1"]);
    fixture.assert_fails("IMPORT NODES FROM './more.tsv' OPTIONS {create_nodes: true}", &["only IMPORT EDGES"]);
}

#[test]
fn pattern_labels_created_nodes_and_skipped_row_creates_none() {
    let mut fixture = ImportFixture::new(&[("a.csv", "source,target,n:int\n1,1,5\n2,3,x\n1,2,6\n")]);
    let nodes =
        fixture.import_anew("IMPORT EDGES (:A)-[:T]->(:B) FROM './a.csv' OPTIONS {on_error: 'skip'}", NODES_QUERY);
    assert_eq!(nodes, ["(:A {id: '1'})", "(:B {id: '1'})", "(:B {id: '2'})"]);
}

#[test]
fn unknown_header_or_column_order_is_not_imported_as_triples() {
    let generate = |format_row: fn(usize) -> String| String::from_iter((0..30).map(format_row));
    let fixture = ImportFixture::new(&[
        ("header.tsv", &format!("drug\teffect\tgene\n{}", generate(|n| format!("d{n}\tblocks\tg{n}\n")))),
        ("order.tsv", &generate(|n| format!("n{n}\tn{}\tnext\n", n + 1))),
        ("weights.tsv", "a\tb\t0.5\nc\td\t1.5\n"),
    ]);
    for file in ["header.tsv", "order.tsv", "weights.tsv"] {
        fixture.assert_fails(&format!("IMPORT EDGES FROM './{file}'"), &["no header has", "{header: ["]);
    }
    let edges = fixture.query_rows(&format!("IMPORT EDGES ()-[:T]->() FROM './weights.tsv'; {EDGES_QUERY}"));
    assert_eq!(edges, ["'a', [:T {weight: 0.5}], 'b'", "'c', [:T {weight: 1.5}], 'd'"]);
}

#[test]
fn integer_triples_report_their_assumed_order() {
    let mut fixture = ImportFixture::new(&[("nodes.csv", "id\n0\n1\n2\n3\n"), ("train.txt", "2\n2 3 0\n3 1 1\n")]);
    let notices = fixture.query_notices("IMPORT NODES (:E) FROM './nodes.csv'; IMPORT EDGES FROM './train.txt'");
    assert_contains_all(&notices, &["source, type, target", "header: ['source', 'target', 'type']"]);
    let import = "IMPORT EDGES FROM './train.txt' OPTIONS {header: ['source', 'target', 'type']}";
    assert_eq!(fixture.import_anew(import, EDGES_QUERY), ["'2', [:`0`], '3'", "'3', [:`1`], '1'"]);
}

#[test]
fn wide_table_gives_labels_and_names_to_its_endpoints() {
    let mut fixture = ImportFixture::new(&[("kg.csv", WIDE_TABLE)]);
    let names = "MATCH (a)-[e]->(b) RETURN a.name, e, labels(b), b.name ORDER BY a.name, b.name";
    let expected = [
        "'KLM1', [:binds {display_relation: 'ppi'}], ['gene/protein'], 'KLM2'",
        "'KLM1', [:causes {display_relation: 'linked to'}], ['disease'], 'dune fever'",
        "'KLM2', [:causes {display_relation: 'linked to'}], ['disease'], 'dune fever'",
    ];
    for options in
        ["{columns: {source: 'x_id', target: 'y_id'}}", "{columns: {source: 'x_index', target: 'y_index'}}", "{}"]
    {
        let import = format!("IMPORT EDGES FROM './kg.csv' OPTIONS {options}");
        assert_eq!(fixture.import_anew(&import, names), expected, "{options}");
        assert_eq!(fixture.query_rows(&import), ["0, 0, 3, 0"]);
    }
    assert_eq!(fixture.query_rows("MATCH (d:disease) RETURN d.id, d.original_id, d.source"), ["'2', '7', 'MONDO'"]);
    let import_nodes =
        "IMPORT NODES FROM './kg.csv' OPTIONS {columns: {id: 'x_index', name: 'x_name', label: 'x_type'}}";
    assert_eq!(fixture.import_anew(import_nodes, "MATCH (n) RETURN n.id, n.name"), ["'0', 'KLM1'", "'1', 'KLM2'"]);
}

#[test]
fn endpoint_columns_that_stored_nodes_contradict_remain_edge_properties() {
    let fixture = ImportFixture::new(&[("a.csv", "source,target,source_type,target_type\na,b,wire,cash\n")]);
    let edges = fixture.query_rows(&format!(
        "CREATE (:A {{id: 'a'}}), (:A {{id: 'b'}}); IMPORT EDGES ()-[:T]->() FROM './a.csv'; {EDGES_QUERY}"
    ));
    assert_eq!(edges, ["'a', [:T {source_type: 'wire', target_type: 'cash'}], 'b'"]);
}

#[test]
fn header_in_comment_is_found_and_comments_are_skipped() {
    let mut fixture = ImportFixture::new(&[
        (
            "ctd.tsv",
            "# An extract, \"quoted\n#\n# ChemicalName\tChemicalID\tDiseaseID\tScore\n#\nfoo\tC1\tD1\t\nfoo\tC1\tD2\t4.5\n",
        ),
        ("snap.txt", "# Directed graph\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n0\t1\n# half way\n1\t2\n"),
        ("tags.tsv", "#id\tname\n#rust\tRust\n#go\tGo\n"),
        ("numbered.csv", "#,id\n1,a\n"),
    ]);
    let import =
        "IMPORT EDGES (:C)-[:CD]->(:D) FROM './ctd.tsv' OPTIONS {columns: {source: 'ChemicalID', target: 'DiseaseID'}}";
    let expected = ["'C1', [:CD {chemicalname: 'foo'}], 'D1'", "'C1', [:CD {chemicalname: 'foo', score: 4.5}], 'D2'"];
    assert_eq!(fixture.import_anew(import, EDGES_QUERY), expected);
    for options in ["{}", "{columns: {source: 'FromNodeId', target: 'ToNodeId'}}"] {
        let import = format!("IMPORT EDGES ()-[:L]->() FROM './snap.txt' OPTIONS {options}");
        assert_eq!(fixture.import_anew(&import, EDGES_QUERY), ["'0', [:L], '1'", "'1', [:L], '2'"]);
    }
    assert_eq!(fixture.import_anew("IMPORT NODES FROM './tags.tsv'", "MATCH (n) RETURN n.id"), ["'#rust'", "'#go'"]);
    assert_eq!(fixture.import_anew("IMPORT NODES FROM './numbered.csv'", "MATCH (n) RETURN n.`#`"), ["1"]);
}

#[test]
fn space_separated_table_is_detected_or_declared() {
    let mut fixture = ImportFixture::new(&[
        ("info.txt", "#string_protein_id\tpreferred_name\n9.P1\tKLM1\n9.P2\t\"Odd\" one\n"),
        ("links.txt", "protein1 protein2  combined_score\n9.P1 9.P2 490\n"),
        ("carets.txt", "id^name\na^x, y\n"),
    ]);
    for options in ["{}", "{delimiter: ' ', columns: {source: 'protein1', target: 'protein2'}}"] {
        let import = format!(
            "IMPORT NODES (:P) FROM './info.txt' OPTIONS {{columns: {{id: '#string_protein_id'}}}};
             IMPORT EDGES (:P)-[:L]->(:P) FROM './links.txt' OPTIONS {options}"
        );
        assert_eq!(fixture.import_anew(&import, EDGES_QUERY), ["'9.P1', [:L {combined_score: 490}], '9.P2'"]);
    }
    let import = "IMPORT NODES FROM './carets.txt' OPTIONS {delimiter: '^'}";
    assert_eq!(fixture.import_anew(import, NODES_QUERY), ["({id: 'a', name: 'x, y'})"]);
    fixture.assert_fails("IMPORT NODES FROM './carets.txt' OPTIONS {delimiter: '::'}", &["delimiter", "one ASCII"]);
}

#[test]
fn columns_without_header_are_named_by_position_or_by_list() {
    let gaf = "!gaf-version: 2.2\n!by: nobody\nDB\tP1\tKLM1\tenables\tGO:1\tPMID:1\tIDA\t\tF\t\"Odd\" one\t\tprotein\ttaxon:9\t2020\tDB\t\t\n";
    let mut fixture = ImportFixture::new(&[
        ("nodes.tsv", "a\tGene\nb\tIll\n"),
        ("titled.tsv", "id\tkind\na\tGene\nb\tIll\n"),
        ("header.csv", "id,kind\n"),
        ("edges.tsv", "a\tT\tb\t812\n"),
        ("a.gaf", gaf),
    ]);
    fixture.assert_fails("IMPORT NODES FROM './nodes.tsv'", &["no header has the column `id`", "{header: ['id']}"]);
    fixture.assert_fails("IMPORT NODES FROM './nodes.tsv' OPTIONS {columns: {id: 3}}", &["column 3", "only 2"]);
    for options in ["{columns: {id: 1, label: 2}}", "{header: ['id', 'kind']}", "{header: './header.csv'}"] {
        for file in ["nodes.tsv", "titled.tsv"] {
            let import = format!("IMPORT NODES FROM './{file}' OPTIONS {options}");
            assert_eq!(
                fixture.import_anew(&import, NODES_QUERY),
                ["(:Gene {id: 'a'})", "(:Ill {id: 'b'})"],
                "{import}"
            );
        }
    }
    let import = "IMPORT EDGES FROM './edges.tsv' OPTIONS {columns: {source: 1, type: 2, target: 3}}";
    assert_eq!(fixture.import_anew(import, EDGES_QUERY), ["'a', [:T {column4: 812}], 'b'"]);
    let query = "MATCH (a)-[e]->(b) RETURN a.id, type(e), b.id, e.evidence_code";
    assert_eq!(fixture.import_anew("IMPORT EDGES FROM './a.gaf'", query), ["'P1', 'enables', 'GO:1', 'IDA'"]);
    let import = "IMPORT EDGES (:Gene)-[:GO]->(:GO) FROM './a.gaf' OPTIONS {columns: {source: 2, target: 5}}";
    assert_eq!(fixture.import_anew(import, query), ["'P1', 'GO', 'GO:1', 'IDA'"]);
}

#[test]
fn decimal_convention_is_decided_by_the_whole_file() {
    let mut fixture = ImportFixture::new(&[
        ("german.csv", "id;weight;units\na;0,5;2.019\nb;1.250,25;12\n"),
        ("english.csv", "id;weight;units\na;0.5;2.019\nb;1250.25;12\n"),
        ("tabs.tsv", "id\tweight\tunits\na\t0,5\t2.019\n"),
        ("unclear.csv", "id;units\na;2.019\nb;12\n"),
    ]);
    let query = "MATCH (n) RETURN n.weight, n.units";
    assert_eq!(fixture.import_anew("IMPORT NODES FROM './german.csv'", query), ["0.5, 2019", "1250.25, 12"]);
    assert_eq!(fixture.import_anew("IMPORT NODES FROM './english.csv'", query), ["0.5, 2.019", "1250.25, 12"]);
    assert_eq!(fixture.import_anew("IMPORT NODES FROM './tabs.tsv'", query), ["'0,5', '2.019'"]);
    for (options, expected) in [("{}", "'2.019'"), ("{decimal: ','}", "2019"), ("{decimal: '.'}", "2.019")] {
        let import = format!("IMPORT NODES FROM './unclear.csv' OPTIONS {options}");
        assert_eq!(fixture.import_anew(&import, "MATCH (n {id: 'a'}) RETURN n.units"), [expected]);
    }
    assert_contains_all(&fixture.query_notices("IMPORT NODES FROM './unclear.csv'"), &["line 2", "2.019", "decimal"]);
}

#[test]
fn gephi_label_is_a_name_and_its_type_is_a_direction() {
    let mut fixture = ImportFixture::new(&[
        ("nodes.csv", "Id,Label,modularity_class\n0,Ida Fenn,1\n1,Jo Marsh,1\n"),
        ("edges.csv", "Source,Target,Type,Id,Label,Weight\n0,1,Undirected,0,,2.0\n"),
        ("kinds.csv", "Id,Label\n0,Person\n1,Person\n"),
    ]);
    for options in ["{}", "{columns: {name: 'Label'}}"] {
        let import = format!("IMPORT NODES (:Person) FROM './nodes.csv' OPTIONS {options}");
        let nodes = fixture.import_anew(&import, "MATCH (n) RETURN labels(n), n.name");
        assert_eq!(nodes, ["['Person'], 'Ida Fenn'", "['Person'], 'Jo Marsh'"]);
    }
    fixture.assert_fails("IMPORT EDGES FROM './edges.csv'", &["edges.csv", "directions"]);
    let import = "IMPORT EDGES (:Person)-[:KNOWS]->(:Person) FROM './edges.csv'";
    assert_eq!(fixture.query_rows(&format!("{import}; MATCH ()-[e:KNOWS]->() RETURN e.weight")), ["2.0"]);
    assert_eq!(fixture.import_anew("IMPORT NODES FROM './kinds.csv'", "MATCH (n:Person) RETURN count(*)"), ["2"]);
}

#[test]
fn short_rows_are_accepted_in_kgx_or_by_option() {
    let mut fixture = ImportFixture::new(&[
        ("nodes.tsv", "id\tcategory\ttaxon\nX:1\tbiolink:Gene\tT:9\nX:2\tbiolink:Disease\n"),
        ("edges.tsv", "subject\tpredicate\tobject\tsource\ttype\nX:1\tbiolink:causes\tX:2\tFenBank\n"),
        ("plain.tsv", "id\tname\na\n"),
    ]);
    let import = "IMPORT NODES FROM './nodes.tsv'; IMPORT EDGES FROM './edges.tsv'";
    assert_eq!(fixture.import_anew(import, EDGES_QUERY), ["'X:1', [:`biolink:causes` {source: 'FenBank'}], 'X:2'"]);
    fixture.assert_fails("IMPORT NODES FROM './plain.tsv'", &["line 2", "short_rows"]);
    assert_eq!(fixture.query_rows("IMPORT NODES FROM './plain.tsv' OPTIONS {short_rows: true}"), ["1, 0, 0, 0"]);
}

#[test]
fn neo4j_id_spaces_keep_nodes_apart_and_survive_a_dump() {
    let mut fixture = ImportFixture::new(&[
        ("1.nodes.csv", "drugId:ID(Drug-ID),name,:LABEL\n1,dunamol,Entity;Drug\n"),
        ("2.nodes.csv", "geneId:ID(Gene-ID){id-type:long},name,:LABEL\n1,KLM1,Entity;Gene\n2,KLM2,Entity;Gene\n"),
        ("edges.csv", ":START_ID(Drug-ID),:END_ID(Gene-ID),:TYPE\n1,1,BINDS\n"),
        ("wrong.csv", ":START_ID(Drug-ID),:END_ID(Gene-ID),:TYPE\n2,1,BINDS\n"),
    ]);
    assert_eq!(
        fixture.query_rows("IMPORT NODES FROM './*.nodes.csv'; IMPORT NODES FROM './*.nodes.csv'"),
        ["0, 0, 3, 0"]
    );
    fixture.assert_fails("IMPORT EDGES FROM './wrong.csv'", &["line 2", "id space `Drug-ID`"]);
    fixture.query_rows("EXPORT DATABASE TO './dump'");
    let import = "IMPORT DATABASE FROM './dump'; IMPORT EDGES FROM './edges.csv'";
    let edges = fixture.import_anew(import, "MATCH (a)-[:BINDS]->(b) RETURN a.drugId, a.name, b.geneId, b.name");
    assert_eq!(edges, ["'1', 'dunamol', 1, 'KLM1'"]);
}

#[test]
fn neo4j_reserved_columns_precede_plain_names() {
    let mut fixture = ImportFixture::new(&[
        ("nodes.csv", ":ID,:LABEL,kind,id,rdfs:label\nd,Drug,tablet,77,x\n"),
        ("edges.csv", ":START_ID,:END_ID,:TYPE,type,source\nd,d,BINDS,inhibitor,FenBank\n"),
        ("pipes.csv", "id:ID(Person)|firstName:STRING|age:INT\n1|Ida|36\n"),
        ("composite.csv", "a:ID,b:ID\nx,1\n"),
        ("composite-edges.csv", ":START_ID,:START_ID,:TYPE,:END_ID\nx,1,T,x1\n"),
    ]);
    let import = "IMPORT NODES FROM './nodes.csv'; IMPORT EDGES FROM './edges.csv'";
    assert_eq!(fixture.import_anew(import, EDGES_QUERY), ["'d', [:BINDS {type: 'inhibitor', source: 'FenBank'}], 'd'"]);
    assert_eq!(
        fixture.query_rows("MATCH (n:Drug) RETURN n.kind, n.original_id, n.`rdfs:label`"),
        ["'tablet', '77', 'x'"]
    );
    let query = "MATCH (n) RETURN n.id, n.firstName, n.age, size(keys(n))";
    assert_eq!(fixture.import_anew("IMPORT NODES FROM './pipes.csv'", query), ["'1', 'Ida', 36, 3"]);
    let import = "IMPORT NODES FROM './composite.csv'; IMPORT EDGES FROM './composite-edges.csv'";
    assert_eq!(fixture.import_anew(import, "MATCH (n)-[e]->(n) RETURN n.id, n.a, n.b, e"), ["'x1', 'x', '1', [:T]"]);
}

#[test]
fn neo4j_column_types_are_applied() {
    let header = r#"key:ID{label:Person},tags:string[],scores:int[],born:date,rank:short,note:IGNORE,:IGNORE,:IGNORE,at:point{crs:WGS-84},"v:vector{coordinateType:float,dimensions:2}""#;
    let row = r#"p,red;blue,1;2,1970-01-02,007,a,b,c,"{x: 1.5, y: 2}",1;2.5"#;
    let fixture = ImportFixture::new(&[
        ("nodes.csv", &format!("{header}\n{row}\n")),
        ("short.csv", &format!("{header}\n{row};3\n")),
        ("pipes.csv", ":ID,:LABEL,tags:string[]\nq,A|B,x|y;z\n"),
    ]);
    fixture.assert_fails("IMPORT NODES FROM './short.csv'", &["line 2", "1;2.5;3", "v:vector"]);
    let query = "MATCH (p:Person) RETURN p.key, p.tags, p.scores, toString(p.born), p.rank, p.at.x, p.at.crs, p.v, size(keys(p))";
    assert_eq!(
        fixture.query_rows(&format!("IMPORT NODES FROM './nodes.csv'; {query}")),
        ["'p', ['red', 'blue'], [1, 2], '1970-01-02', 7, 1.5, 'WGS-84', [1.0, 2.5], 8"]
    );
    let import = "IMPORT NODES FROM './pipes.csv' OPTIONS {array_delimiter: '|'}";
    assert_eq!(fixture.query_rows(&format!("{import}; MATCH (q:A:B) RETURN q.tags")), ["['x', 'y;z']"]);
}

#[test]
fn mapped_synonym_of_a_column_is_a_property() {
    let mut fixture = ImportFixture::new(&[
        ("a.csv", "source,type,target,Start\na,T,b,1990\n"),
        ("b.csv", "id,Headline,text\n1,Sand.,Wind.\n"),
    ]);
    let import = "IMPORT EDGES FROM './a.csv' OPTIONS {columns: {from: 'Start'}}";
    assert_eq!(fixture.import_anew(import, EDGES_QUERY), ["'a', [:T {from: 1990}], 'b'"]);
    let import = "IMPORT ARTICLES FROM './b.csv' OPTIONS {columns: {title: 'Headline'}}";
    assert_eq!(fixture.import_anew(import, "CALL articles() YIELD text RETURN text"), ["'Sand. Wind.'"]);
}

#[test]
fn first_row_with_a_comment_marker_is_kept_if_it_resembles_the_others() {
    let mut fixture = ImportFixture::new(&[
        ("tags.tsv", "#rust\tis\tlanguage\ngo\tis\tlanguage\n"),
        ("info.tsv", "#protein\tsize\nP1\t180\n"),
    ]);
    assert_eq!(fixture.import_anew("IMPORT EDGES FROM './tags.tsv'", EDGES_QUERY).len(), 2);
    let import = "IMPORT NODES FROM './info.tsv' OPTIONS {columns: {id: 1, size: 2}}";
    assert_eq!(fixture.import_anew(import, NODES_QUERY), ["({id: 'P1', size: 180})"]);
}
