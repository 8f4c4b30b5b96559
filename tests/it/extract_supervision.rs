//! A relation without rules: from known edges or from labels. Also decisions on edges as training data.

use surmise::Database;

use crate::support::{TestDirectory, assert_contains_all, query_notices, query_rows};

pub const PERSON_COUNT: usize = 300;
/// Person `i` and firm `i` share a sentence with the phrase `i % 6`. The first two phrases state the relation.
const PHRASES: [&str; 6] = ["joined", "is employed by", "sued", "wrote about", "drove past", "criticized"];

/// Returns the statements that create people and firms, with an article for each pair.
pub fn build_news_statements(directory: &TestDirectory) -> String {
    let rows = (0..PERSON_COUNT).map(|index| {
        let opening = ["Today", "In May", "Last year", "As expected", "Once"][index % 5];
        format!("{index}\t{opening} P{index} {} F{index}.\n", PHRASES[index % PHRASES.len()])
    });
    format!(
        "UNWIND range(0, {}) AS i CREATE (:Person {{name: 'P' + toString(i), number: i}}), (:Firm {{name: 'F' + toString(i), number: i}});
        IMPORT ARTICLES FROM {}",
        PERSON_COUNT - 1,
        directory.write_file("news.tsv", format!("id\ttext\n{}", String::from_iter(rows)))
    )
}

/// Counts the edges by the index of their phrase.
pub const COUNT_BY_PHRASE: &str =
    "EXTRACT (p)-[e:WORKS_FOR]->() RETURN p.number % 6 AS phrase, count(*) ORDER BY phrase";

fn create_database() -> Database {
    let (db, directory) = (Database::in_memory(), TestDirectory::new());
    query_rows(
        &db,
        &format!("{}; CREATE EXTRACTOR x FOR (:Person)-[:WORKS_FOR]->(:Firm)", build_news_statements(&directory)),
    );
    db
}

#[test]
fn twenty_known_edges_teach_a_relation() {
    let db = create_database();
    query_rows(
        &db,
        "MATCH (p:Person), (f:Firm {number: p.number}) WHERE p.number < 60 AND p.number % 6 < 2 CREATE (p)-[:WORKS_FOR]->(f)",
    );
    assert_contains_all(&query_notices(&db, "TRAIN EXTRACTOR x"), &["20 known edges"]);
    assert_eq!(query_rows(&db, COUNT_BY_PHRASE), ["0, 50", "1, 50"]);
}

#[test]
fn candidates_are_offered_before_training_and_their_labels_teach_a_relation() {
    let db = create_database();
    let offered =
        query_rows(&db, "CALL candidates_to_label('x', 40) YIELD id, source RETURN id, source.number % 6 < 2");
    assert_eq!(offered.len(), 40);
    for (id, label) in offered.iter().filter_map(|row| row.split_once(", ")) {
        query_rows(&db, &format!("LABEL CANDIDATE {id} FOR x AS {label}"));
    }
    assert_eq!(query_rows(&db, &format!("TRAIN EXTRACTOR x; {COUNT_BY_PHRASE}")), ["0, 50", "1, 50"]);
}

#[test]
fn decisions_by_hand_teach_the_next_training_and_a_bulk_accept_does_not() {
    let db = create_database();
    query_rows(
        &db,
        "CREATE RULE x.loose VOTE true WHEN between =~ ' (joined|sued|is employed by) ';
        CREATE RULE x.other VOTE false WHEN between =~ ' (wrote about|drove past|criticized) '",
    );
    let retrain_and_score = |verb: &str| {
        let query = format!(
            "TRAIN EXTRACTOR x OPTIONS {{cutoff: 0}}; EXTRACT ()-[e:WORKS_FOR]->() FROM 'P1 {verb} F2.' RETURN e.probability"
        );
        query_rows(&db, &query)[0].parse::<f64>().unwrap()
    };
    let (joined, sued) = (retrain_and_score("joined"), retrain_and_score("sued"));
    query_rows(
        &db,
        "MATCH (p:Person), (f:Firm {number: p.number}) EXTRACT (p)-[e:WORKS_FOR]->(f) WHERE e.probability > 0.5 ACCEPT e",
    );
    query_rows(&db, "EXTRACT ()-[e:WORKS_FOR]->() ACCEPT e");
    assert_eq!(retrain_and_score("joined"), joined);
    query_rows(
        &db,
        "UNWIND [0, 6, 12] AS i MATCH (p:Person {number: i}), (f:Firm {number: i}) EXTRACT (p)-[e:WORKS_FOR]->(f) ACCEPT e",
    );
    assert_eq!(query_rows(&db, "MATCH ()-[e {reviewed: true}]->() RETURN count(*)"), ["3"]);
    assert!(retrain_and_score("joined") > joined);
    query_rows(&db, "MATCH (p:Person)-[e]->() WHERE p.number < 60 AND p.number % 6 = 2 REJECT e");
    assert!(sued > 0.5 && retrain_and_score("sued") < 0.5 && retrain_and_score("joined") > 0.5);
}
