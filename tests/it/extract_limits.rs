//! Extraction under a memory budget or a timeout, and on one very large article.

use std::time::Duration;

use surmise::{Database, ErrorKind};

use crate::extract::CREATE_NODES;
use crate::support::{TestDirectory, query_rows};

const CREATE_EXTRACTOR: &str = "CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {rules: 'associates'}";

#[test]
fn extractor_is_independent_of_the_memory_budget() {
    let directory = TestDirectory::new();
    let verbs = ["causes", "is not linked to", "is associated with"];
    let rows = (0..3000).map(|index| format!("a{index}\tARV{} {} gout.\n", 1 + index % 2, verbs[index % 3]));
    directory.write_file("articles.tsv", format!("id\ttext\n{}", String::from_iter(rows)));
    let import = format!("{CREATE_NODES}; IMPORT ARTICLES FROM 'articles.tsv'; {CREATE_EXTRACTOR}");
    directory.run_cli(&["db"], &import).expect_success();
    let script = "TRAIN EXTRACTOR x; CALL candidates('x') YIELD probability RETURN probability LIMIT 6";
    let train = |budget| directory.run_cli(&["db", "--memory", budget, "--format", "tsv"], script);
    assert_eq!(train("6MB").expect_success(), train("8GB").expect_success());
    train("300KB").assert_fails(&["option `sample`", "out of memory"]);
}

#[test]
fn sentence_with_many_mentions_obeys_the_timeout() {
    let (db, directory) = (Database::in_memory(), TestDirectory::new());
    let short = directory.write_file("short.txt", "ARV1 causes asthma.");
    query_rows(&db, &format!("{CREATE_NODES}; IMPORT ARTICLES FROM {short}; {CREATE_EXTRACTOR}; TRAIN EXTRACTOR x"));
    // Its 640,000 candidates each read 200 KB of text, which would take many minutes.
    let sentence = "ARV1 causes asthma, ".repeat(10_000);
    let mut connection = db.connect();
    connection.set_timeout(Some(Duration::from_millis(500)));
    for statement in [
        format!("IMPORT ARTICLES FROM {}", directory.write_file("long.txt", &sentence)),
        format!("EXTRACT ()-[e:DaG]->() FROM '{sentence}' RETURN e.known"),
    ] {
        assert_eq!(connection.query(&statement).unwrap_err().kind(), ErrorKind::Cancelled);
    }
    assert_eq!(query_rows(&db, "CALL articles() YIELD id RETURN id"), ["'short.txt'"]);
}

#[test]
fn article_with_many_sentences_mentions_and_concepts_keeps_its_offsets() {
    const SENTENCE: &str = "Gène é is here. ";
    const COUNT: usize = 50_000;
    let (directory, length) = (TestDirectory::new(), SENTENCE.chars().count());
    let mentions =
        (0..COUNT).map(|index| format!("1\t{}\t{}\tGène\tGene\t{index}\n", index * length, index * length + 4));
    directory.write_file("large.pubtator", format!("1|t|{}\n{}", SENTENCE.repeat(COUNT), String::from_iter(mentions)));
    let script = "IMPORT ARTICLES FROM 'large.pubtator'; CALL articles() YIELD sentences, mentions
        RETURN [size(sentences), size(mentions), mentions[-1].span[0], toInteger(mentions[-1].id)] AS summary";
    let rows = directory.run_cli(&["--format", "jsonl"], script).parse_json_lines();
    assert_eq!(rows.last().unwrap()["summary"], serde_json::json!([COUNT, COUNT, (COUNT - 1) * length, COUNT - 1]));
}
