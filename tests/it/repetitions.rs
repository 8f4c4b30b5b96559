//! Checks quantified path patterns against the fixed-length patterns that they stand for.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use surmise::Database;

use crate::support::query_rows;

#[test]
fn repetitions_match_their_expansions() {
    // In each body, `#` stands for the number of the repetition and `@` for the next.
    let bodies = [
        ("(a)-[:T]->(m)<-[:U]-(b)", "-[:T]->()<-[:U]-(n@)", "true"),
        ("(a:L)-[e]-(b) WHERE a.k <= b.k", "--(n@)", "n#:L AND n#.k <= n@.k"),
        ("(a)-[:T]-(m WHERE m.k > 0)-->(b) WHERE a <> b", "-[:T]-(m#)-->(n@)", "m#.k > 0 AND n# <> n@"),
    ];
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..4 {
        let db = Database::in_memory();
        query_rows(&db, "UNWIND range(0, 5) AS i CREATE (n {id: i, k: i % 3}) FOREACH (_ IN [1][..i % 4] | SET n:L)");
        for edge_type in ["T", "U"].repeat(6) {
            let [source, target] = [(); 2].map(|()| rng.random_range(0..6));
            query_rows(
                &db,
                &format!("MATCH (a {{id: {source}}}), (b {{id: {target}}}) CREATE (a)-[:{edge_type}]->(b)"),
            );
        }
        // The selective end decides the direction of the search.
        for ((body, step, condition), anchor) in bodies.into_iter().flat_map(|body| [(body, "first"), (body, "last")]) {
            let suffix = "-[:U]-() WHERE ANCHOR.id = 1".replace("ANCHOR", anchor);
            let paths = "RETURN [e IN relationships(p) | id(e)], id(first), id(last)";
            let mut actual = query_rows(&db, &format!("MATCH p = (first) ({body}){{1,3}} (last){suffix} {paths}"));
            let mut expected = Vec::new();
            for count in 1..=3 {
                let expand = |template: &str, separator| {
                    let copies =
                        (0..count).map(|i| template.replace('#', &i.to_string()).replace('@', &(i + 1).to_string()));
                    copies.collect::<Vec<_>>().join(separator)
                };
                let query =
                    format!("MATCH p = (n0){}{suffix} AND {} {paths}", expand(step, ""), expand(condition, " AND "));
                expected.extend(query_rows(&db, &query.replace("n0", "first").replace(&format!("n{count}"), "last")));
            }
            actual.sort();
            expected.sort();
            assert_eq!(actual, expected, "{body}");
        }
    }
}
