//! An edge from several articles: evidence for and against, dates, article scores, and replaced articles.

use surmise::Database;

use crate::extract::CREATE_NODES;
use crate::support::{TestDirectory, assert_contains_all, assert_fails, query_notices, query_rows};

const ARTICLES: &str = "id\tdate\ttext\n\
    a\t2019-03\tARV1 is overexpressed in asthma. ARV2 is associated with gout.\n\
    b\t2016-05-02\tARV1 levels are elevated in patients with asthma.\n\
    c\t2021\tWe found no association between ARV1 and asthma.\n\
    d\t2012\tARV1 may be associated with asthma. WAS may cause gout.\n";

fn create_database(articles: &str, options: &str) -> (Database, TestDirectory) {
    let (db, directory) = (Database::in_memory(), TestDirectory::new());
    let path = directory.write_file("articles.tsv", articles);
    let extractor = "CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {rules: 'associates'}";
    query_rows(&db, &format!("{CREATE_NODES}; IMPORT ARTICLES FROM {path}; {extractor}; TRAIN EXTRACTOR x {options}"));
    (db, directory)
}

#[test]
fn edge_counts_articles_for_and_against_with_their_dates() {
    let (db, _directory) = create_database(ARTICLES, "");
    let query = "EXTRACT ()-[e:DaG]->(g) RETURN g.name, e.supporting, e.refuting, e.speculative, e.effect,
        e.first_reported, [item IN e.counter_evidence | [item.article, item.date]] ORDER BY g.name";
    let expected =
        ["'ARV1', 2, 1, 1, 'increases', '2016-05-02', [['c', '2021']]", "'ARV2', 1, 0, 0, null, '2019-03', []"];
    assert_eq!(query_rows(&db, query), expected);
    assert_eq!(query_rows(&db, "EXTRACT ()-[e:DaG]->(g) WHERE e.first_reported < '2018' RETURN g.name"), ["'ARV1'"]);
    let stances = "CALL candidates('x') YIELD article, stance WHERE article >= 'b' RETURN DISTINCT stance";
    assert_eq!(query_rows(&db, stances), ["'asserted'", "'denied'", "'speculative'"]);
}

#[test]
fn refuting_article_lowers_the_probability_except_in_the_papers_pipeline() {
    let query = "EXTRACT ()-[e:DaG]->(:Gene {name: 'ARV1'}) RETURN e.probability";
    let (db, _directory) = create_database(ARTICLES, "");
    assert!(query_rows(&db, query) < query_rows(&db, &format!("DROP ARTICLE 'c'; {query}")));
    let options = "OPTIONS {classifier: 'ngrams', stance: false, aggregation: 'max', cutoff: 'equal_error'}";
    let (db, _directory) = create_database(ARTICLES, options);
    let is_best = "EXTRACT ()-[e:DaG]->() RETURN DISTINCT e.probability = e.evidence[0].probability, e.refuting";
    assert_eq!(query_rows(&db, is_best), ["true, 0"]);
    assert_fails(&db, "TRAIN EXTRACTOR x OPTIONS {cutoff: 'equal'}", &["`cutoff`", "'equal_error'"]);
}

#[test]
fn article_relations_scores_pairs_that_share_no_sentence() {
    let text = "ARV1 mutations cause asthma. We enrolled 90 patients. None had gout. Samples were sequenced. \
        ARV1 variants were associated with asthma. ARV2 was the reference.";
    let (db, _directory) = create_database(&format!("id\ttext\na\t{text}\n"), "");
    let query = "CALL article_relations('x') YIELD article, source, target, probability, same_sentence
        RETURN article, source.name, target.name, probability > 0.5, probability > 0, same_sentence";
    let expected = [
        "'a', 'asthma', 'ARV1', true, true, true",
        "'a', 'asthma', 'ARV2', false, true, false",
        "'a', 'gout', 'ARV1', false, true, false",
        "'a', 'gout', 'ARV2', false, true, false",
    ];
    assert_eq!(query_rows(&db, query), expected);
}

#[test]
fn replaced_article_leaves_the_evidence_of_accepted_edges() {
    let (db, directory) = create_database(ARTICLES, "");
    let stored =
        "MATCH ()-[e:DaG]->(g) RETURN g.name, size(e.evidence), size(e.counter_evidence), e.effect ORDER BY g.name";
    let expected = ["'ARV1', 2, 1, 'increases'", "'ARV2', 1, null, null"];
    assert_eq!(query_rows(&db, &format!("EXTRACT ()-[e:DaG]->() ACCEPT e; {stored}")), expected);
    let path =
        directory.write_file("new.tsv", "id\ttext\na\tCorrected. ARV1 is overexpressed in asthma.\nc\tRetracted.\n");
    assert_contains_all(
        &query_notices(&db, &format!("IMPORT ARTICLES FROM {path}")),
        &["1 were updated", "1 had no other"],
    );
    assert_eq!(query_rows(&db, stored), ["'ARV1', 2, null, 'increases'"]);
}

#[test]
fn relation_that_is_itself_negative_keeps_its_denials() {
    let (db, directory) = (Database::in_memory(), TestDirectory::new());
    let text = "ARV1 has no effect on gout. ARV2 has no effect on gout. WAS has no effect on asthma. WAS causes gout.";
    let script = format!(
        "{CREATE_NODES}; IMPORT ARTICLES FROM {}; CREATE EXTRACTOR x FOR (:Gene)-[:SPARES]->(:Disease);
        CREATE RULE x.none VOTE true WHEN between CONTAINS 'no effect';
        CREATE RULE x.causes VOTE false WHEN between CONTAINS 'causes'",
        directory.write_file("article.txt", text)
    );
    query_rows(&db, &script);
    assert_contains_all(&query_notices(&db, "TRAIN EXTRACTOR x"), &["are denials"]);
    assert_eq!(query_rows(&db, "EXTRACT ()-[e:SPARES]->() RETURN count(*)"), ["3"]);
}
