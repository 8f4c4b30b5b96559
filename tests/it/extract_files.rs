//! Article and candidate files, and evaluation on them.

use surmise::Database;

use crate::extract::CREATE_NODES;
use crate::support::{TestDirectory, assert_fails, get_data_directory, query_rows};

const CREATE_EXTRACTOR: &str = "CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gene)";
const CANDIDATE_PAIRS_QUERY: &str = "CALL candidates('x') YIELD source, target RETURN source.name, target.name";
const HEADER: &str = "candidate_id\tlabel\tsource\ttarget\tsource_start\tsource_end\ttarget_start\ttarget_end\ttext\n";

const PUBTATOR: &str = "1|t|Gout \0 in mice with Abc\n1\t0\t4\tGout\tDisease\tMESH:D2\n\
    1\t10\t14\tmice\tSpecies\t10090\n1\t20\t23\tAbc\tProtein\t1\n1\t20\t23\tAbc\tGene\t2\n\n";

fn create_database() -> (Database, TestDirectory) {
    let db = Database::in_memory();
    query_rows(&db, &[CREATE_NODES, CREATE_EXTRACTOR].join(";"));
    (db, TestDirectory::new())
}

#[test]
fn species_mention_is_not_linked_to_gene_and_types_can_be_mapped() {
    let (db, directory) = create_database();
    let import = format!("IMPORT ARTICLES FROM {}", directory.write_file("export.txt", PUBTATOR));
    query_rows(&db, &import);
    assert_eq!(query_rows(&db, CANDIDATE_PAIRS_QUERY), ["'gout', 'ARV2'"]);
    assert_eq!(
        query_rows(&db, "CALL unresolved_mentions() YIELD type, text RETURN type, text"),
        ["'Protein', 'Abc'", "'Species', 'mice'"]
    );
    query_rows(&db, &format!("{import} OPTIONS {{types: {{Protein: 'Gene', Gene: []}}}}"));
    assert_eq!(query_rows(&db, CANDIDATE_PAIRS_QUERY), ["'gout', 'ARV1'"]);
    let selected = "CALL candidates('x') YIELD text, target_span RETURN substring(text, target_span[0], 3)";
    assert_eq!(query_rows(&db, selected), ["'Abc'"]);
}

#[test]
fn malformed_article_fails_import_or_is_skipped() {
    let (db, directory) = create_database();
    let import = format!(
        "IMPORT ARTICLES FROM {}",
        directory.write_file("a.pubtator", format!("{PUBTATOR}2|t|Two\n2\t0\tx\n\n3|t|Three\n"))
    );
    assert_fails(&db, &import, &["a.pubtator, line 8", "on_error"]);
    assert_eq!(query_rows(&db, "CALL articles()").len(), 0);
    assert_eq!(query_rows(&db, &format!("{import} OPTIONS {{on_error: 'skip'}}")), ["2, 0, 0, 1"]);
    assert_fails(&db, &format!("IMPORT ARTICLES FROM {}", directory.write_file("a.json", "[\n{")), &["a.json, line 2"]);
}

#[test]
fn dependency_path_rule_votes_with_parse_and_abstains_without() {
    let (db, directory) = create_database();
    let word = |id, form, pos, head, relation| format!("{id}\t{form}\t_\t{pos}\t_\t_\t{head}\t{relation}\t_\t_\n");
    let words =
        [word(1, "ARV1", "PROPN", 2, "nsubj"), word(2, "causes", "VERB", 0, "root"), word(3, "gout", "NOUN", 2, "obj")];
    let parse = directory.write_file("a.conllu", format!("# newdoc id = a\n{}", words.concat()));
    query_rows(
        &db,
        &format!("IMPORT ARTICLES FROM {}", directory.write_file("a.csv", "id,text\na,ARV1 causes gout\n")),
    );
    query_rows(
        &db,
        "CREATE (:Theme {path: 'causes|obj|start_entity causes|nsubj|end_entity'});
        CREATE RULE x.theme VOTE true WHEN EXISTS { (:Theme {path: dependency_path}) };
        CREATE RULE x.no_adverb VOTE false WHEN NOT 'ADV' IN pos",
    );
    let votes = "CALL candidates('x') YIELD votes RETURN keys(votes)";
    assert_eq!(query_rows(&db, votes), ["[]"]);
    query_rows(&db, &format!("IMPORT ARTICLES FROM {parse}"));
    assert_eq!(query_rows(&db, votes), ["['theme', 'no_adverb']"]);
}

/// Returns TSV candidates whose verb determines their label. The one rule covers half of the positives.
fn generate_labelled_candidates(ids: std::ops::Range<usize>) -> String {
    let row = |id: usize| {
        let verb = ["causes", "drives", "spares", "avoids"][id % 4];
        format!("{id}\t{}\tD2\t1\t12\t16\t0\t4\tARV1 {verb} gout in case {id}\n", u8::from(id % 4 < 2))
    };
    HEADER.to_owned() + &ids.map(row).collect::<String>()
}

#[test]
fn labels_improve_on_rules_and_evaluation_excludes_training_candidates() {
    let (db, directory) = create_database();
    query_rows(&db, "CREATE RULE x.causes VOTE true WHEN between CONTAINS 'causes'");
    let import = format!(
        "IMPORT CANDIDATES FOR x FROM {}",
        directory.write_file("tune.tsv", generate_labelled_candidates(0..200))
    );
    assert_eq!([query_rows(&db, &import), query_rows(&db, &import)], [["200, 0, 0, 0"], ["0, 0, 200, 0"]]);
    assert_eq!(
        query_rows(&db, "TRAIN EXTRACTOR x; CALL candidates('x') YIELD id, label RETURN id, label LIMIT 1"),
        ["0, true"]
    );
    let metrics = query_rows(
        &db,
        &format!(
            "EVALUATE EXTRACTOR x ON {}",
            directory.write_file("test.tsv", generate_labelled_candidates(160..240))
        ),
    );
    assert!(metrics[1].starts_with("'majority vote', 'file', 0.75,"), "{metrics:?}");
    assert!(metrics[3].starts_with("'classifier', 'file', 1.0,") && metrics[3].contains("40, 20, 40,"), "{metrics:?}");
    let folds =
        |options: &str| query_rows(&db, &format!("EVALUATE EXTRACTOR x OPTIONS {{folds: 3{options}}}")).remove(3);
    assert!(folds("").starts_with("'classifier', 'folds', 1.0,"));
    assert!(!folds(", labels: false").starts_with("'classifier', 'folds', 1.0,"));
    assert_eq!(query_rows(&db, "EVALUATE EXTRACTOR x OPTIONS {pool: ['causes'], size: 2, draws: 3}").len(), 10);
}

#[test]
fn invalid_candidate_error_reports_line_and_cause() {
    let (db, directory) = create_database();
    for (row, cause) in [
        ("1\t1\tD2\t1\t12\t99\t0\t4\tARV1 causes gout", "select nothing"),
        ("1\tyes?\tD2\t1\t12\t16\t0\t4\tARV1 causes gout", "label"),
        ("1\t1\t1\tD2\t12\t16\t0\t4\tARV1 causes gout", "no :Disease node"),
        ("~1\t1\tD2\t1\t12\t16\t0\t4\tARV1 causes gout", "generated"),
    ] {
        let file = directory.write_file("bad.tsv", [HEADER, row].concat());
        assert_fails(&db, &format!("IMPORT CANDIDATES FOR x FROM {file}"), &["bad.tsv, line 2", cause]);
    }
}

#[test]
#[ignore = "needs SURMISE_DATA"]
fn irregular_real_files_import_with_correct_spans_on_real_data() {
    let data = get_data_directory();
    let imported = |file: &str, added: usize| {
        let (db, path) = (Database::in_memory(), surmise::Value::from(data.join(file).to_str().unwrap()));
        assert_eq!(query_rows(&db, &format!("IMPORT ARTICLES FROM {path}")), [format!("{added}, 0, 0, 0")]);
        db
    };
    imported("pubmed/sample.bioc.json", 100);
    imported("pubmed/sample.bioc.xml", 98);
    let db = imported("pubtator-quirks/quirks.pubtator", 22);
    for (article, concept, text) in
        [("1374066", "MESH:D010758", "phosphorus"), ("7520377", "23644", "Ge-1"), ("1579499", "34364", "ME31B")]
    {
        let query = format!(
            "CALL articles() YIELD id, text, mentions WHERE id = '{article}' UNWIND mentions AS m
             WITH text, m WHERE m.id = '{concept}' RETURN substring(text, m.span[0], m.span[1] - m.span[0])"
        );
        assert_eq!(query_rows(&db, &query).last(), Some(&format!("'{text}'")));
    }
}
