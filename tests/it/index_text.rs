//! Full-text indexes: the query syntax, agreement with a scan, and storage.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use surmise::{Database, Options, Value};

use crate::support::{TestDirectory, assert_fails, query_rows};

#[test]
fn queries_support_stems_phrases_and_operators() {
    let db = Database::in_memory();
    query_rows(
        &db,
        "CREATE FULLTEXT INDEX texts FOR (n:A|B) ON EACH [n.title, n.body];
         CREATE FULLTEXT INDEX exact FOR ()-[e:T]-() ON EACH [e.note] OPTIONS {indexConfig: {`fulltext.analyzer`: 'standard'}};
         CREATE (:A {id: 1, title: 'Running dogs', body: 'Cats sleep'})-[:T {note: 'Running'}]->
                (:B {id: 2, title: 'A cat runs', body: ['IL-6 dog', 'park']}), (:A {id: 3, body: 'dog park'}),
                (:C {id: 4, title: 'dog'}), (:A {id: 5, title: 7})",
    );
    for (query, expected) in [
        ("RUN", "[1, 2]"),
        ("\"dogs park\"", "[3]"),
        ("\"dogs cats\"", "[]"),
        ("dog -cat", "[3]"),
        ("+park run", "[2, 3]"),
        ("sleep OR dog AND park AND NOT il-6", "[1, 3]"),
        ("title:(cat sleep)", "[2]"),
        ("sle* running*", "[1, 2]"),
        ("prak~1", "[2, 3]"),
        ("what is: ((\"park", "[2, 3]"),
        (") ^ ~ + - AND", "[]"),
    ] {
        let text = format!(
            "CALL db.index.fulltext.queryNodes('texts', {}) YIELD node RETURN coll.sort(collect(node.id))",
            Value::from(query)
        );
        assert_eq!(query_rows(&db, &text), [expected], "{query}");
    }
    let boosted =
        "CALL db.index.fulltext.queryNodes('texts', 'sleep park^9', {skip: 1, limit: 1}) YIELD node RETURN node.id";
    assert_eq!(query_rows(&db, boosted), ["2"]);
    for (word, count) in [("running", 1), ("run", 0)] {
        assert_eq!(
            query_rows(&db, &format!("CALL db.index.fulltext.queryRelationships('exact', '{word}')")).len(),
            count
        );
    }
    assert_fails(&db, "CALL db.index.fulltext.queryNodes('text', 'dog')", &["no fulltext index `text`", "`texts`"]);
}

#[test]
fn scores_agree_with_a_scan_after_random_writes() {
    const WORDS: [&str; 6] = ["red", "green", "blue", "gold", "pink", "teal"];
    let (directory, mut rng) = (TestDirectory::new(), StdRng::seed_from_u64(6));
    // The ids straddle the boundary between two segments.
    let setup = "UNWIND range(1, 16200) AS i CREATE (); CREATE FULLTEXT INDEX texts FOR (n:N) ON EACH [n.text]";
    query_rows(&Database::open(directory.join("db")).unwrap(), setup);
    for round in 0..15 {
        let db = Database::open(directory.join("db")).unwrap();
        let mut generate_text =
            || Vec::from_iter((0..rng.random_range(1..9)).map(|_| *WORDS.choose(&mut rng).unwrap())).join(" ");
        let texts = Value::from(Vec::from_iter((0..400).map(|_| generate_text())));
        let selected = format!("MATCH (n) WHERE n.text IS NOT NULL AND (id(n) + {round}) % {} = 0", [2, 31][round % 2]);
        let write = match round % 5 {
            0 => "UNWIND $texts AS text CREATE (:N {text: text})".to_owned(),
            1 | 2 => format!("{selected} SET n:N, n.text = $texts[id(n) % 400]"),
            3 => format!("{selected} REMOVE n:N"),
            _ => format!("{selected} DELETE n"),
        };
        db.query_with(&format!("{write}; CHECK"), [("texts", texts)]).unwrap();
        for phrase in [WORDS[round % 6].to_owned(), format!("{} red", WORDS[round % 6])] {
            let scan = format!(
                "MATCH (node:N) WITH node, split(node.text, ' ') AS words, split('{phrase}', ' ') AS phrase
                 WITH node, size(words) AS length, size([i IN range(0, size(words)) WHERE words[i..i + size(phrase)] = phrase]) AS f
                 WITH count(*) AS total, avg(length) AS mean, [row IN collect([node, length, f]) WHERE row[2] > 0] AS rows
                 UNWIND rows AS row WITH row[0] AS node,
                   log((total + 1) / (size(rows) + 0.5)) * row[2] * 2.2 / (row[2] + 1.2 * (0.25 + 0.75 * row[1] / mean)) AS score"
            );
            let search = format!("CALL db.index.fulltext.queryNodes('texts', '\"{phrase}\"') YIELD node, score");
            let [actual, expected] = [search, scan]
                .map(|text| query_rows(&db, &format!("{text} RETURN id(node), round(score, 8) ORDER BY id(node)")));
            assert!(!expected.is_empty());
            assert_eq!(actual, expected, "round {round}");
        }
    }
}

#[test]
fn a_new_process_searches_without_the_memory_to_build_an_index() {
    let directory = TestDirectory::new();
    let format_rows = |header: &str| {
        let format_row =
            |row: usize| format!("a{row},{}\n", String::from_iter((0..30).map(|word| format!("w{row}x{word} "))));
        format!("{header}\n{}", String::from_iter((0..1000).map(format_row)))
    };
    let (articles, documents) = (
        directory.write_file("a.csv", format_rows("id,text")),
        directory.write_file("d.csv", format_rows("entity,text")),
    );
    let setup = format!(
        "UNWIND range(0, 999) AS i CREATE ({{id: 'a' + i}}); IMPORT ARTICLES FROM {articles}; IMPORT DOCUMENTS FROM {documents}"
    );
    query_rows(&Database::open(directory.join("db")).unwrap(), &setup);
    // Indexing 30,000 distinct words takes about 5 MB.
    let db = Options::default().memory(1 << 20).read_only(true).open(directory.join("db")).unwrap();
    assert_eq!(query_rows(&db, "CALL search_articles('w77x3') YIELD article RETURN article"), ["'a77'"]);
    assert_eq!(query_rows(&db, "CALL search_documents('\"w999x3 w999x4\"') YIELD node RETURN node.id"), ["'a999'"]);
}
