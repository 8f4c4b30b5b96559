//! What the default method learns from besides edges and documents, and how it treats cold nodes.

use surmise::Database;

use crate::predict_support::*;
use crate::support::{TestDirectory, assert_contains_all, assert_fails, query_notices, query_rows};

const BEST_GENES: &str = "PREDICT (d)-[p:DaG]->(g) TOP 4";

/// Links 150 diseases to 150 genes where `is_similar` holds, with the probability 0.5.
fn create_graph(is_similar: impl Fn(usize, usize) -> bool) -> Database {
    create_disease_gene_graph(150, 150, &generate_pairs(150, 150, |d, g| is_similar(d, g) && hash_pair(11, d, g) < 0.5))
}

#[test]
fn numeric_and_temporal_properties_place_new_nodes() {
    for (value, selection) in
        [("18 + x.n % 50", "['age', 'onset']"), ("date('2001-01-01') + duration({days: x.n % 50})", "'*'")]
    {
        let db = create_graph(|d, g| (d % 50).abs_diff(g % 50) <= 3);
        let set_values = format!("MATCH (x:Disease) SET x.age = {value}; MATCH (x:Gene) SET x.onset = {value}");
        query_rows(&db, &set_values);
        train_model(&db, &format!("properties: {selection}"));
        query_rows(&db, &format!("CREATE (:Disease {{n: 155}}), (:Disease {{n: 193}}); {set_values}; REFRESH MODEL m"));
        let distances = query_numbers(
            &db,
            &format!("MATCH (d:Disease) WHERE d.n > 150 {BEST_GENES} RETURN abs(d.n % 50 - g.n % 50)"),
        );
        assert!(distances.len() == 8 && distances.iter().all(|distance| distance[0] <= 4.0), "{value}: {distances:?}");
        let reasons = query_rows(&db, &format!("MATCH (d:Disease {{n: 155}}) {BEST_GENES} RETURN p.because[0]"));
        assert_contains_all(&reasons[0], &["age"]);
    }
}

#[test]
fn boolean_and_vector_properties_place_new_nodes() {
    let vector = "[i IN range(0, 5) | CASE i WHEN x.n % 5 THEN 1.0 ELSE 0.0 END + (x.n * (i + 3) % 7) / 20.0]";
    for (value, cluster_count) in [("x.n % 2 = 0", 2), (vector, 5)] {
        let db = create_graph(|d, g| d % cluster_count == g % cluster_count && hash_pair(12, d, g) < 0.3);
        let set_values = format!("MATCH (x) SET x.trait = {value}");
        query_rows(&db, &set_values);
        train_model(&db, "properties: ['trait']");
        query_rows(
            &db,
            &format!("UNWIND range(150, 154) AS n CREATE (:Disease {{n: n}}); {set_values}; REFRESH MODEL m"),
        );
        let query =
            format!("MATCH (d:Disease) WHERE d.n >= 150 {BEST_GENES} RETURN DISTINCT (d.n - g.n) % {cluster_count}");
        assert_eq!(query_rows(&db, &query), ["0"], "{value}");
    }
}

#[test]
fn strong_edges_count_for_more_than_weak_edges() {
    // Each disease has as many edges into the cluster `n % 5` as into the next, but those are weak.
    let db = create_graph(|d, g| [d % 5, (d + 1) % 5].contains(&(g % 5)));
    let count_in_own_cluster = |offset: usize| {
        query_rows(
            &db,
            &format!("MATCH (d)-[e]->(g) SET e.score = CASE g.n % 5 WHEN (d.n + {offset}) % 5 THEN 0.9 ELSE 0.05 END"),
        );
        train_model(&db, "weight: 'score'");
        query_numbers(&db, &format!("MATCH (d:Disease) {BEST_GENES} RETURN avg(toInteger(d.n % 5 = g.n % 5))"))[0][0]
    };
    assert!(count_in_own_cluster(0) > 0.95 && count_in_own_cluster(1) < 0.05);
}

/// A gene gains edges only for a few days after day `n`. Every disease is equally likely to get them.
fn create_trending_graph() -> Database {
    let db = create_disease_gene_graph(200, 150, &generate_pairs(200, 150, |d, g| hash_pair(13, d, g) < 0.15));
    query_rows(&db, "MATCH (d)-[e]->(g) SET e.day = g.n + (d.n * 7 + g.n) % 40 WITH e WHERE e.day >= 150 DELETE e");
    db
}

#[test]
fn time_makes_recent_nodes_rank_first_in_every_notation() {
    let db = create_trending_graph();
    let day = "date('2020-01-01') + duration({days: e.day})";
    let rankings = ["e.day", day, &format!("toString({day})")].map(|value| {
        query_rows(&db, &format!("MATCH ()-[e]->() SET e.seen = {value}"));
        train_model(&db, "time: 'seen'");
        query_numbers(&db, &format!("MATCH (d:Disease) {BEST_GENES} RETURN g.n"))
    });
    assert!(rankings[0].iter().filter(|gene| gene[0] >= 110.0).count() > 760, "{:?}", rankings[0]);
    assert!(rankings[0] == rankings[1] && rankings[0] == rankings[2]);
}

#[test]
fn evaluation_splits_by_time_or_says_that_it_does_not() {
    let db = create_trending_graph();
    train_model(&db, "method: 'degree'");
    assert_contains_all(&query_notices(&db, "EVALUATE MODEL m"), &["`day`", "flatters", "time: 'day'"]);
    let random_recall = query_column(&db, "EVALUATE MODEL m", "recall_at_10")[0];
    train_model(&db, "method: 'degree', time: 'day'");
    assert_eq!(query_notices(&db, "EVALUATE MODEL m"), "");
    // The genes of the latest edges had few edges before.
    assert!(query_column(&db, "EVALUATE MODEL m", "recall_at_10")[0] == 0.0 && random_recall > 0.03);
}

#[test]
fn known_negatives_and_rejections_lower_similar_pairs() {
    let db = create_clustered_graph();
    let other_genes = "MATCH (d {id: 'd0'}), (g:Gene) WHERE g.n % 4 = 0 AND NOT (d)-[:DaG]->(g)";
    let (negatives, others) = (format!("{other_genes} AND g.n < 48"), format!("{other_genes} AND g.n >= 48"));
    let compute_mean =
        |pairs: &str| query_numbers(&db, &format!("{pairs} PREDICT (d)-[p:DaG]->(g) RETURN avg(p.probability)"))[0][0];
    train_model(&db, "");
    let initial = compute_mean(&others);

    query_rows(&db, &format!("{negatives} PREDICT (d)-[p:DaG]->(g) REJECT p"));
    assert_eq!(query_rows(&db, "CALL models() YIELD stale RETURN stale"), ["true"]);
    query_rows(&db, "TRAIN MODEL m");
    assert!(compute_mean(&negatives) < 1e-9 && compute_mean(&others) < 0.9 * initial);

    query_rows(
        &db,
        &format!("{negatives} PREDICT (d)-[p:DaG]->(g) UNREJECT p; {negatives} CREATE (d)-[:NOT_DaG]->(g)"),
    );
    query_rows(&db, "TRAIN MODEL m OPTIONS {negative_edges: 'NOT_DaG'}");
    assert!(compute_mean(&negatives) < 1e-9);
    let listed =
        "MATCH (d {id: 'd0'}) PREDICT (d)-[p:DaG]->(g) TOP 99 WITH * WHERE (d)-[:NOT_DaG]->(g) RETURN count(*)";
    assert_eq!(query_rows(&db, listed), ["0"]);
    let reason = query_rows(&db, &format!("{negatives} PREDICT (d)-[p:DaG]->(g) RETURN p.reasons[0].text LIMIT 1"));
    assert_contains_all(&reason[0], &["known to be false"]);
    assert_fails(&db, "PREDICT (d)-[p:NOT_DaG]->(g) RETURN p", &["no model predicts"]);
}

#[test]
fn articles_raise_the_pairs_that_they_mention_and_are_cited() {
    // The graph is random, so only the articles tell the missing edges.
    let is_true = |d, g| hash_pair(14, d, g) < 0.08;
    let is_missing = |d, g| is_true(d, g) && hash_pair(15, d, g) < 0.11;
    let db = create_disease_gene_graph(80, 120, &generate_pairs(80, 120, |d, g| is_true(d, g) && !is_missing(d, g)));
    query_rows(&db, "MATCH (n) SET n.name = CASE WHEN n:Gene THEN 'GEN' ELSE 'SYN' END + toString(n.n)");
    let format_article = |(d, g)| format!("a{d}x{g}\tVariants of GEN{g} were found in SYN{d} patients.\n");
    let articles: String = generate_pairs(80, 120, is_true).into_iter().map(format_article).collect();
    let directory = TestDirectory::new();
    query_rows(
        &db,
        &format!("IMPORT ARTICLES FROM {}", directory.write_file("articles.tsv", format!("id\ttext\n{articles}"))),
    );
    let count_hits = |options: &str| {
        train_model(&db, options);
        let best = query_numbers(&db, "PREDICT (d)-[p:DaG]->(g) TOP 50 RETURN d.n, g.n");
        best.iter().filter(|pair| is_missing(pair[0] as usize, pair[1] as usize)).count()
    };
    assert!(count_hits("literature: false") < 10);
    assert_eq!(count_hits(""), 50);
    let best = query_rows(&db, "PREDICT (d)-[p:DaG]->(g) TOP 1 RETURN p.reasons[0].kind, p.because[0]");
    assert_contains_all(&best[0], &["'literature'", "article a", "Variants of GEN"]);
}

#[test]
fn cold_nodes_are_calibrated_before_training_and_after_refresh() {
    const DISEASE_COUNT: usize = 330;
    let is_true = |d: usize, g: usize| d % 10 == g % 10 && hash_pair(16, d, g) < 0.5;
    let describe = |prefix: &str, count: usize| {
        let topics = ["lung", "heart", "liver", "brain", "skin", "bone", "blood", "kidney", "colon", "eye"];
        (0..count).map(|n| format!("{prefix}{n}\tconcerns the {}\n", topics[n % 10])).collect::<String>()
    };
    for trained_count in [DISEASE_COUNT, 300] {
        let db = create_disease_gene_graph(trained_count, 200, &generate_pairs(300, 200, is_true));
        import_documents(&db, &(describe("d", trained_count) + &describe("g", 200)));
        train_model(&db, "");
        query_rows(
            &db,
            &format!("UNWIND range({trained_count}, 329) AS n CREATE (:Disease {{id: 'd' + toString(n), n: n}})"),
        );
        import_documents(&db, &describe("d", DISEASE_COUNT));
        query_rows(&db, "REFRESH MODEL m");
        let predicted = query_numbers(
            &db,
            "MATCH (d:Disease) WHERE d.n >= 300 PREDICT (d)-[p:DaG]->(g) TOP 20 RETURN d.n, g.n, p.probability",
        );
        let hit_count = predicted.iter().filter(|row| is_true(row[0] as usize, row[1] as usize)).count() as f64;
        let expected_count: f64 = predicted.iter().map(|row| row[2]).sum();
        assert!(
            hit_count > 250.0 && (0.6..1.5).contains(&(expected_count / hit_count)),
            "{expected_count} of {hit_count}"
        );
    }
}

#[test]
fn nodes_without_edges_are_not_cold_where_that_is_common() {
    let db =
        create_disease_gene_graph(100, 80, &generate_pairs(60, 80, |d, g| d % 4 == g % 4 && hash_pair(1, d, g) < 0.5));
    train_model(&db, "");
    assert_eq!(query_rows(&db, "PREDICT (d)-[p:DaG]->(g) TOP 200 RETURN max(d.n) < 60"), ["true"]);
    let totals = "MATCH (d:Disease) PREDICT (d)-[p:DaG]->(g) TOP 80 RETURN d.n < 60 AS linked, sum(p.probability) AS total ORDER BY linked";
    let totals = query_column(&db, totals, "total");
    assert!(totals[0] < totals[1], "{totals:?}");
}

#[test]
fn invalid_values_of_input_options_are_errors() {
    let db = create_clustered_graph();
    query_rows(
        &db,
        "MATCH ()-[e:DaG]->() SET e.score = 1, e.day = '2020-01-01', e.same = 1;
        MATCH ({id: 'd3'})-[e:DaG]->() SET e.score = -2, e.day = 'yesterday';
        MATCH (g:Gene) SET g.vector = [1, 2] + CASE g.n WHEN 7 THEN [3] ELSE [] END",
    );
    for (options, substrings) in [
        ("weight: 'score'", &["`weight`", "from d3", "-2"][..]),
        ("weight: 'missing'", &["`weight`", "no edge", "`missing`"]),
        ("time: 'day'", &["`time`", "from d3", "yesterday", "ISO 8601"]),
        ("time: 'same'", &["`time`", "same time"]),
        ("time: 'n'", &["`time`", "no :DaG edge"]),
        ("properties: ['vector']", &["`vector`", "3 numbers at g7"]),
        ("properties: ['score']", &["`score`", "`weight`"]),
        ("properties: 3", &["`properties`", "list"]),
        ("negative_edges: 'Gig'", &["`negative_edges`", "`GiG`"]),
        ("negative_edges: 'DaG'", &["`negative_edges`", "predicted"]),
        ("method: 'degree', weight: 'same'", &["`weight`", "ranker"]),
    ] {
        assert_fails(&db, &format!("TRAIN MODEL m FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {{{options}}}"), substrings);
    }
    let notices = query_notices(&db, "TRAIN MODEL m OPTIONS {method: 'doubler', epochs: 1, properties: ['n']}");
    assert_contains_all(&notices, &["ignores `n`"]);
}
