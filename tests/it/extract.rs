//! Extractors through the language: rules, `EXTRACT`, `ACCEPT`, and changes to articles, rules and the graph.

use surmise::Database;

use crate::support::{TestDirectory, assert_contains_all, assert_fails, query_notices, query_rows};

pub const CREATE_NODES: &str = "CREATE (:Disease {id: 'D1', name: 'asthma'}), (:Disease {id: 'D2', name: 'gout'}),
    (:Gene {id: '1', name: 'ARV1'}), (:Gene {id: '2', name: 'ARV2'}), (:Gene {id: '10090', name: 'WAS'})";

const CREATE_EXTRACTOR: &str = r"CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gene);
    CREATE RULE x.causes VOTE true WHEN between =~ '.*\\bcauses\\b.*';
    CREATE RULE x.spares VOTE false WHEN between CONTAINS 'spares'";

const ARTICLES: &str = "id\ttext\n\
    a\tIt was known. In Sjögren's view ARV1 causes asthma.\n\
    b\tARV2 spares asthma. ARV1 spares gout.\n\
    c\tARV2 causes gout. Again ARV1 causes asthma. WAS spares gout.\n";

const EXTRACT_QUERY: &str = "EXTRACT (d)-[e:DaG]->(g) RETURN d.name, g.name, size(e.evidence) ORDER BY d.name, g.name";
const STORED_EDGES_QUERY: &str = "MATCH (d)-[e:DaG]->(g) RETURN d.name, g.name, e.origin ORDER BY d.name, g.name";

fn build_import_statement(directory: &TestDirectory, articles: &str) -> String {
    format!("IMPORT ARTICLES FROM {}", directory.write_file("articles.tsv", articles))
}

fn create_trained_database() -> (Database, TestDirectory) {
    let (db, directory) = (Database::in_memory(), TestDirectory::new());
    query_rows(
        &db,
        &[CREATE_NODES, CREATE_EXTRACTOR, &build_import_statement(&directory, ARTICLES), "TRAIN EXTRACTOR x"].join(";"),
    );
    (db, directory)
}

#[test]
fn extract_returns_each_pair_once_with_evidence() {
    let (db, _directory) = create_trained_database();
    assert_eq!(query_rows(&db, EXTRACT_QUERY), ["'asthma', 'ARV1', 2", "'gout', 'ARV2', 1"]);
    let spans = "EXTRACT (:Disease {name: 'asthma'})-[e:DaG]->() UNWIND e.evidence AS item
        WITH item WHERE item.article = 'a' RETURN item.source_span, item.target_span";
    assert_eq!(query_rows(&db, spans), ["[30, 36], [18, 22]"]);
    assert_eq!(query_rows(&db, "MATCH (g {name: 'ARV2'}) EXTRACT (g)<-[:DaG]-(d) RETURN d.name"), ["'gout'"]);
}

#[test]
fn extract_accepts_inline_text() {
    let (db, _directory) = create_trained_database();
    let query = "UNWIND ['WAS causes gout.', 'It was causes gout.', null] AS text
        EXTRACT (d)-[e:DaG]->(g) FROM text RETURN d.name, g.name, e.evidence[0].article";
    assert_eq!(query_rows(&db, query), ["'gout', 'WAS', null"]);
}

#[test]
fn result_is_independent_of_statement_order() {
    let directory = TestDirectory::new();
    let (articles, more_articles) = (
        build_import_statement(&directory, ARTICLES),
        directory.write_file("more.tsv", "id\ttext\nd\tNEW1 causes podagra.\n"),
    );
    let more_articles = format!("IMPORT ARTICLES FROM {more_articles}");
    let aliases =
        format!("IMPORT ALIASES FROM {}", directory.write_file("aliases.tsv", "entity\talias\nD2\tpodagra\n"));
    let (gene, train) = ("CREATE (:Gene {name: 'NEW1'})", "TRAIN EXTRACTOR x");
    for script in [
        [CREATE_NODES, gene, &aliases, &articles, &more_articles, CREATE_EXTRACTOR, train],
        [CREATE_EXTRACTOR, &more_articles, &articles, CREATE_NODES, train, &aliases, gene],
        [&articles, CREATE_NODES, CREATE_EXTRACTOR, train, gene, &more_articles, &aliases],
    ] {
        let db = Database::in_memory();
        query_rows(&db, &script.join(";"));
        assert_eq!(query_rows(&db, EXTRACT_QUERY), ["'asthma', 'ARV1', 2", "'gout', 'ARV2', 1", "'gout', 'NEW1', 1"]);
        query_rows(&db, "MATCH (g {name: 'ARV2'}) DELETE g");
        assert_eq!(query_rows(&db, EXTRACT_QUERY), ["'asthma', 'ARV1', 2", "'gout', 'NEW1', 1"]);
    }
}

#[test]
fn updated_article_replaces_its_candidates() {
    let (db, directory) = create_trained_database();
    assert_eq!(query_rows(&db, &build_import_statement(&directory, ARTICLES)), ["0, 0, 3, 0"]);
    assert_eq!(query_rows(&db, &build_import_statement(&directory, "id\ttext\nc\tWAS causes gout.\n")), ["0, 1, 0, 0"]);
    assert_eq!(query_rows(&db, EXTRACT_QUERY), ["'asthma', 'ARV1', 1", "'gout', 'WAS', 1"]);
}

#[test]
fn rule_change_takes_effect_after_retraining() {
    let (db, _directory) = create_trained_database();
    query_rows(&db, "DROP RULE x.causes; CREATE RULE x.causes VOTE true WHEN toLower(before) STARTS WITH 'again'");
    assert_eq!(query_rows(&db, EXTRACT_QUERY).len(), 2);
    query_rows(&db, "TRAIN EXTRACTOR x");
    assert_eq!(query_rows(&db, EXTRACT_QUERY), ["'asthma', 'ARV1', 1"]);
}

#[test]
fn accept_stores_provenance_and_preserves_curated_edges() {
    let (db, _directory) = create_trained_database();
    query_rows(&db, "MATCH (d {name: 'gout'}), (g {name: 'ARV2'}) CREATE (d)-[:DaG]->(g)");
    query_rows(&db, &["EXTRACT ()-[e:DaG]->() ACCEPT e"; 2].join(";"));
    assert_eq!(query_rows(&db, STORED_EDGES_QUERY), ["'asthma', 'ARV1', 'mined'", "'gout', 'ARV2', null"]);
    let stored = "MATCH ()-[e {origin: 'mined'}]->() RETURN e.model, e.probability > e.evidence[0].probability";
    assert_eq!(query_rows(&db, stored), ["'x', true"]);
    assert_eq!(query_rows(&db, "EXTRACT ()-[e:DaG]->() RETURN DISTINCT e.known"), ["true"]);
}

#[test]
fn rules_ignore_accepted_edges_and_text_probability_ignores_graph() {
    let (db, _directory) = create_trained_database();
    query_rows(&db, "CREATE RULE x.curated VOTE true WHEN EXISTS { (source)-[:DaG]->(target) }");
    query_rows(&db, "EXTRACT ()-[e:DaG]->() ACCEPT e; TRAIN EXTRACTOR x");
    let curated = "CALL candidates('x') YIELD votes WHERE votes.curated RETURN count(*)";
    assert_eq!(query_rows(&db, curated), ["0"]);
    let scores =
        "CALL candidates('x') YIELD text, probability, text_probability WHERE text = 'ARV2 causes gout.' RETURN ";
    let [text, combined] = ["text_probability", "probability"].map(|column| format!("{scores} {column}"));
    let before = [query_rows(&db, &text), query_rows(&db, &combined)];
    query_rows(&db, "MATCH (d {name: 'gout'})-[e]->() REMOVE e.origin");
    assert_eq!(query_rows(&db, curated), ["1"]);
    assert!(query_rows(&db, &text) == before[0] && query_rows(&db, &combined) > before[1]);
}

#[test]
fn rejected_pair_cannot_be_accepted() {
    let (db, _directory) = create_trained_database();
    query_rows(&db, "EXTRACT ()-[e:DaG]->() ACCEPT e; EXTRACT (:Disease {name: 'gout'})-[e:DaG]->() REJECT e");
    query_rows(&db, "TRAIN EXTRACTOR x; EXTRACT ()-[e:DaG]->() ACCEPT e");
    query_rows(&db, "EXTRACT ()-[e:DaG]->() FROM 'ARV2 causes gout' ACCEPT e");
    assert_eq!(query_rows(&db, STORED_EDGES_QUERY), ["'asthma', 'ARV1', 'mined'"]);
    assert_eq!(
        query_rows(&db, "CALL rejections() YIELD source, target RETURN source.name, target.name"),
        ["'gout', 'ARV2'"]
    );
}

#[test]
fn drop_article_removes_its_evidence() {
    let (db, _directory) = create_trained_database();
    assert_eq!(query_rows(&db, "EXTRACT ()-[e:DaG]->() ACCEPT e; DROP ARTICLE 'c'"), ["'c', 1, 1"]);
    assert_eq!(query_rows(&db, EXTRACT_QUERY), ["'asthma', 'ARV1', 1"]);
    assert_eq!(query_rows(&db, "MATCH ()-[e]->() RETURN [item IN e.evidence | item.article]"), ["['a']"]);
    assert_fails(&db, "DROP ARTICLE 'c'", &["no article"]);
}

#[test]
fn label_persists_across_training_and_edits_to_other_sentences() {
    let (db, directory) = create_trained_database();
    let id =
        query_rows(&db, "CALL candidates('x') YIELD id, text WHERE text = 'ARV2 causes gout.' RETURN id").remove(0);
    query_rows(&db, &format!("LABEL CANDIDATE {id} FOR x AS false"));
    assert_eq!(query_rows(&db, EXTRACT_QUERY), ["'asthma', 'ARV1', 2"]);
    query_rows(&db, &build_import_statement(&directory, "id\ttext\nc\tA new start. ARV2 causes gout.\n"));
    let labelled = "TRAIN EXTRACTOR x; CALL candidates('x') YIELD id, label WHERE label IS NOT NULL RETURN id, label";
    assert_eq!(query_rows(&db, labelled), [format!("{id}, false")]);
    assert!(!query_rows(&db, "CALL candidates_to_label('x', 10) YIELD id RETURN id").contains(&id));
    assert_eq!(
        query_rows(&db, "CALL rules('x') YIELD name, accuracy RETURN name, accuracy"),
        ["'causes', 0.0", "'spares', null"]
    );
}

#[test]
fn unordered_pair_is_listed_and_accepted_once() {
    let (db, directory) = (Database::in_memory(), TestDirectory::new());
    let articles =
        "id\ttext\n1\tARV2 binds to ARV1. ARV1 interacts with ARV2. Serum levels of WAS and ARV1 were measured.\n";
    let extractor = "CREATE EXTRACTOR x FOR (:Gene)-[:GiG]-(:Gene) OPTIONS {rules: 'interacts'}; TRAIN EXTRACTOR x";
    query_rows(&db, &[CREATE_NODES, &build_import_statement(&directory, articles), extractor].join(";"));
    assert_eq!(
        query_rows(&db, "EXTRACT (a)-[e:GiG]-(b) RETURN a.name, b.name, size(e.evidence)"),
        ["'ARV1', 'ARV2', 2"]
    );
    query_rows(&db, "MATCH (a:Gene) EXTRACT (a)-[e:GiG]->() ACCEPT e");
    assert_eq!(query_rows(&db, "MATCH ()-[e:GiG]->() RETURN count(e)"), ["1"]);
}

#[test]
fn positive_only_rules_warn_and_do_not_extract_all_pairs() {
    let directory = TestDirectory::new();
    let script = [
        CREATE_NODES,
        CREATE_EXTRACTOR,
        "DROP RULE x.spares",
        &build_import_statement(&directory, ARTICLES),
        "TRAIN EXTRACTOR x",
    ]
    .join(";");
    assert_contains_all(&directory.run_cli(&["db"], &script).stderr, &["warning", "VOTE false"]);
    assert_eq!(
        directory.run_cli(&["db", "--read-only", "--format", "jsonl"], EXTRACT_QUERY).parse_json_lines().len(),
        2
    );
}

#[test]
fn rule_packs_ignore_negated_and_speculative_sentences() {
    for (pack, verb) in [
        ("associates", "associated with"),
        ("treats", "effective for treating"),
        ("binds", "bound to"),
        ("interacts", "bound to"),
    ] {
        let (db, directory) = (Database::in_memory(), TestDirectory::new());
        let articles = format!(
            "id\ttext\n1\tWe show that ARV1 is {verb} gout. ARV2 is not {verb} gout. We tested whether WAS is {verb} gout."
        );
        let extractor =
            format!("CREATE EXTRACTOR x FOR (:Gene)-[:T]->(:Disease) OPTIONS {{rules: '{pack}'}}; TRAIN EXTRACTOR x");
        query_rows(&db, &[CREATE_NODES, &build_import_statement(&directory, &articles), &extractor].join(";"));
        assert_eq!(query_rows(&db, "EXTRACT (g)-[:T]->() RETURN g.name"), ["'ARV1'"], "{pack}");
    }
}

#[test]
fn listed_rule_statements_recreate_rules() {
    let (db, _directory) = create_trained_database();
    for pack in ["associates", "treats", "binds", "interacts"] {
        query_rows(
            &db,
            &format!(
                "CREATE EXTRACTOR p FOR (:Disease)-[:`a type`]->(:Gene) OPTIONS {{rules: '{pack}'}}; TRAIN EXTRACTOR p"
            ),
        );
        let statements = db.query("CALL rules('p') YIELD statement RETURN statement").unwrap();
        query_rows(&db, "DROP EXTRACTOR p; CREATE EXTRACTOR p FOR (:Disease)-[:`a type`]->(:Gene)");
        for row in statements.iter() {
            let surmise::Value::String(statement) = &row[0] else { panic!("{row:?}") };
            query_rows(&db, statement);
        }
        assert_eq!(query_rows(&db, "CALL rules('p')").len(), statements.len());
        query_rows(&db, "DROP EXTRACTOR p");
    }
}

#[test]
fn extractor_errors_include_hint() {
    let (db, _directory) = create_trained_database();
    query_rows(&db, "CREATE EXTRACTOR y FOR (:Disease)-[:DuG]->(:Gene)");
    for (statement, substrings) in [
        ("CREATE RULE x.bad VOTE true WHEN text =~ '(a'", &["regular expression"][..]),
        ("CREATE RULE x.bad VOTE true WHEN betwen = 'a'", &["`betwen`", "`between`"]),
        ("CREATE RULE x.bad VOTE true WHEN distance", &["boolean"]),
        ("CREATE RULE x.causes VOTE true WHEN true", &["CREATE OR REPLACE RULE x.causes"]),
        ("DROP RULE x.causes OPTIONS {force: true}", &["`force`", "no options"]),
        ("DROP RULE x.cause", &["`causes`"]),
        ("CREATE EXTRACTOR z FOR (:Disease)-[:T]->(:Gene) OPTIONS {rules: 'cures'}", &["`treats`"]),
        ("TRAIN EXTRACTOR x OPTIONS {clasifier: 'none'}", &["`classifier`"]),
        ("TRAIN EXTRACTOR x OPTIONS {encoder: './no/such'}", &["neither a directory"]),
        ("TRAIN EXTRACTOR y", &["CREATE RULE y."]),
        ("TRAIN EXTRACTOR z", &["CREATE EXTRACTOR z"]),
        ("EXTRACT ()-[e:DuG]->() RETURN e", &["TRAIN EXTRACTOR y"]),
        ("EXTRACT ()-[e:CtD]->() RETURN e", &["CREATE EXTRACTOR"]),
        ("EXTRACT ()-[e:CtD]->() USING x RETURN e", &["extracts (:Disease)-[:DaG]->(:Gene)"]),
        ("LABEL CANDIDATE 7 FOR x AS true", &["candidates('x')"]),
    ] {
        assert_fails(&db, statement, substrings);
    }
}

#[test]
fn evaluation_without_both_labels_reports_rates_and_no_auroc() {
    let directory = TestDirectory::new();
    directory.run_cli(&["db", "--demo"], "").expect_success();
    let db = Database::open(directory.join("db")).unwrap();
    let id = &query_rows(&db, "CALL candidates_to_label('dag', 1) YIELD id")[0];
    query_rows(&db, &format!("LABEL CANDIDATE {id} FOR dag AS true"));
    drop(db);
    let output = directory.run_cli(&["db", "--format", "jsonl"], "EVALUATE EXTRACTOR dag OPTIONS {folds: 3}");
    assert_contains_all(&output.stderr, &["label about"]);
    let [row] = &output.parse_json_lines()[..] else { panic!("expected one row") };
    assert!(row["auroc"].is_null() && row["labels_needed"].as_u64() >= Some(100), "{row}");
    assert!(row["curated_recall"].as_f64().unwrap() > row["uncurated_rate"].as_f64().unwrap(), "{row}");
}

#[test]
fn accepted_prediction_does_not_overwrite_mined_edge() {
    let directory = TestDirectory::new();
    directory.run_cli(&["db", "--demo"], "").expect_success();
    let db = Database::open(directory.join("db")).unwrap();
    let mined = "MATCH ()-[e {origin: 'mined'}]->() RETURN e.evidence[0].article ORDER BY id(e)";
    let before = query_rows(&db, mined);
    query_rows(&db, "EXTRACT (d)-[e:DaG]->(g) PREDICT (d)-[p:DaG]->(g) ACCEPT p");
    assert!(!before.is_empty() && query_rows(&db, mined) == before);
    assert_fails(&db, r"CREATE RULE dag.word VOTE true WHEN between =~ '.*\bcause.*'", &["backspace"]);
}

#[test]
fn only_proper_names_require_capitalization() {
    let (db, directory) = (Database::in_memory(), TestDirectory::new());
    let articles = "id\ttext\n1\tToday Apple sells aspirin. An apple beats aspirin. Now Shell sells Aspirin.\n";
    query_rows(
        &db,
        "CREATE (:Firm {name: 'Apple'}), (:Firm {name: 'Shell'}), (:Drug {name: 'Aspirin'});
        CREATE EXTRACTOR x FOR (:Firm)-[:SELLS]->(:Drug); CREATE RULE x.near VOTE true WHEN distance < 3",
    );
    query_rows(&db, &build_import_statement(&directory, articles));
    let listed = "CALL candidates('x') YIELD text, masked RETURN left(text, 8), masked";
    let expected = ["'Today Ap', ' today SOURCE sells TARGET . '", "'Now Shel', ' now SOURCE sells TARGET . '"];
    assert_eq!(query_rows(&db, listed), expected);
    assert_contains_all(&query_notices(&db, "TRAIN EXTRACTOR x"), &[":Firm names with capitals", "proper_names"]);
    query_rows(
        &db,
        &build_import_statement(
            &directory,
            "id\ttext\n2\tOne apple, a shell and aspirin. No apple, no shell, no aspirin.\n",
        ),
    );
    assert_eq!(query_rows(&db, listed), expected);
    assert_eq!(query_rows(&db, &format!("TRAIN EXTRACTOR x OPTIONS {{proper_names: []}}; {listed}")).len(), 7);
    assert_eq!(
        query_rows(&db, &format!("TRAIN EXTRACTOR x OPTIONS {{proper_names: ['Firm', 'Drug']}}; {listed}")).len(),
        1
    );
    assert_fails(&db, "TRAIN EXTRACTOR x OPTIONS {proper_names: ['Frim']}", &["`Frim`", ":Firm"]);
}

#[test]
fn stored_edge_can_be_rejected_and_unrejected() {
    let (db, _directory) = create_trained_database();
    query_rows(
        &db,
        "MATCH (d {name: 'gout'}), (g {name: 'ARV2'}) CREATE (d)-[:DaG]->(g); EXTRACT ()-[e:DaG]->() ACCEPT e",
    );
    assert_contains_all(&query_notices(&db, "MATCH ()-[e:DaG]->() REJECT e"), &["1 curated", "DELETE"]);
    assert_eq!(query_rows(&db, STORED_EDGES_QUERY), ["'gout', 'ARV2', null"]);
    assert!(query_rows(&db, EXTRACT_QUERY).is_empty());
    assert_fails(&db, "CALL rejections() YIELD edge UNREJECT edge ACCEPT edge", &["PREDICT or EXTRACT"]);
    query_rows(&db, "CALL rejections() YIELD source, edge WHERE source.name = 'asthma' UNREJECT edge");
    assert_eq!(query_rows(&db, EXTRACT_QUERY), ["'asthma', 'ARV1', 2"]);
    assert_eq!(query_rows(&db, "CALL rejections() YIELD source RETURN source.name"), ["'gout'"]);
}

#[test]
fn replaced_rule_keeps_order_and_zero_coverage_is_reported() {
    let (db, _directory) = create_trained_database();
    assert_fails(&db, "CREATE OR REPLACE RULE x.causes VOTE true WHEN sentence = ''", &["`sentence`", "masked"]);
    assert!(!query_notices(&db, "TRAIN EXTRACTOR x").contains("never voted"));
    query_rows(&db, "CREATE OR REPLACE RULE x.causes VOTE false WHEN between =~ 'causes'");
    query_rows(&db, "CREATE OR REPLACE RULE x.new VOTE true WHEN distance = 1");
    let listed = query_rows(&db, "CALL rules('x') YIELD name, vote RETURN name, vote");
    assert_eq!(listed, ["'causes', false", "'spares', false", "'new', true"]);
    assert_contains_all(&query_notices(&db, "TRAIN EXTRACTOR x"), &["never voted: causes."]);
    let pack = "CREATE EXTRACTOR p FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {rules: 'associates'}; TRAIN EXTRACTOR p";
    assert_contains_all(&query_notices(&db, pack), &["never voted: curated."]);
}

#[test]
fn empty_extraction_reports_cause() {
    let (db, directory) = create_trained_database();
    assert_contains_all(&query_notices(&db, "EXTRACT (:Gene)-[e:DaG]->(:Disease) RETURN e"), &["direction"]);
    query_rows(&db, &build_import_statement(&directory, "id\ttext\na\tOne\nb\tTwo\nc\tThree\n"));
    assert_fails(&db, "TRAIN EXTRACTOR x", &["`name`", "IMPORT ALIASES"]);
}

/// Labels are stored under these ids, so they are part of the file format.
#[test]
fn generated_candidate_ids_are_stable() {
    let (db, _directory) = create_trained_database();
    assert_eq!(query_rows(&db, "CALL candidates('x') YIELD id RETURN id LIMIT 1"), ["'~a:cc08131b9e80'"]);
}
