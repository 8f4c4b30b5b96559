//! The semantics of `PREDICT` and of the model statements.

use surmise::{Database, Options};

use crate::predict_support::*;
use crate::support::{TestDirectory, assert_contains_all, assert_fails, query_notices, query_rows};

const MATCH_D0: &str = "MATCH (d {id: 'd0'})";

#[test]
fn only_unlinked_nodes_with_matching_label_are_ranked() {
    let db = create_disease_gene_graph(3, 10, &generate_pairs(3, 10, |d, g| (g + d) % 10 < 6));
    create_nodes(&db, "Compound", "c", 50);
    query_rows(&db, "TRAIN MODEL m");
    for end in ["(g:Gene)", "(g)"] {
        let actual = query_rows(&db, &format!("{MATCH_D0} PREDICT (d)-[:DaG]->{end} TOP 10 RETURN g.id ORDER BY g.id"));
        assert_eq!(actual, ["'g6'", "'g7'", "'g8'", "'g9'"]);
    }
    let directory = TestDirectory::new();
    let test = directory.write_file("test.tsv", format_edge_table(("d", "DaG", "g"), &[(0, 9)]));
    assert_eq!(query_column(&db, &format!("EVALUATE MODEL m ON {test} OPTIONS {{k: [4]}}"), "recall_at_4"), [1.0, 1.0]);
}

#[test]
fn existing_edges_are_excluded_even_if_created_after_training() {
    let db = create_disease_gene_graph(1, 10, &generate_pairs(1, 8, |_, _| true));
    assert_contains_all(&query_notices(&db, "TRAIN MODEL m"), &["too small to calibrate"]);
    let predict = format!("{MATCH_D0} PREDICT (d)-[:DaG]->(g) TOP 5 RETURN g.id ORDER BY g.id");
    assert_eq!(query_rows(&db, &predict), ["'g8'", "'g9'"]);
    query_rows(&db, &format!("{MATCH_D0}, (g {{id: 'g8'}}) CREATE (d)-[:DaG]->(g)"));
    assert_eq!(query_rows(&db, &predict), ["'g9'"]);
    let rejected = format!("BEGIN; {MATCH_D0} PREDICT (d)-[p:DaG]->(g) REJECT p; {predict}");
    assert_eq!(db.connect().query(&rejected).unwrap().iter().count(), 0);
    assert_eq!(query_rows(&db, &predict), ["'g9'"]);
    query_rows(&db, "MATCH (g {id: 'g9'}) DELETE g");
    assert_eq!(query_rows(&db, &predict), [""; 0]);
}

#[test]
fn every_method_trains_on_minimal_graphs() {
    for graph in ["(:A)-[:T]->(:B)", "(a)-[:T]->(a)", "(a:A)-[:T]->(b), (b)-[:T]->(a), (a)-[:T]->(b), ()"] {
        let db = Database::in_memory();
        query_rows(&db, &format!("CREATE {graph}"));
        for method in METHODS {
            query_rows(&db, &format!("TRAIN MODEL m OPTIONS {{method: '{method}'}}"));
            let scored = "MATCH (a)-[:T]->(b) PREDICT (a)-[p:T]->(b) RETURN DISTINCT p.known, 0 <= p.probability <= 1, size(p.because) >= 0";
            assert_eq!(query_rows(&db, scored), ["true, true, true"], "{method} on {graph}");
            query_rows(&db, "PREDICT (a)-[p]->(b) RETURN p.because; CREATE (:A)-[:T]->(:B); REFRESH MODEL m");
        }
    }
}

#[test]
fn tail_head_type_or_both_endpoints_can_be_unbound() {
    let db = create_clustered_graph();
    query_rows(&db, "TRAIN MODEL m");
    let tails = query_rows(&db, &format!("{MATCH_D0} PREDICT (d)-[p:DaG]->(g) TOP 3 RETURN g.n % 4, p.rank, p.known"));
    assert_eq!(tails, ["0, 1, false", "0, 2, false", "0, 3, false"]);
    let heads = query_rows(
        &db,
        "MATCH (g {id: 'g1'}) PREDICT (g)<-[p:DaG]-(d) TOP 2 RETURN d.n % 4, labels(d), startNode(p) = d",
    );
    assert_eq!(heads, ["1, ['Disease'], true"; 2]);
    let types =
        "MATCH (a {id: 'g0'}), (b) WHERE b.id IN ['d1', 'g1'] PREDICT (a)-[p]-(b) RETURN b.id, type(p) ORDER BY b.id";
    assert_eq!(query_rows(&db, types), ["'d1', 'DaG'", "'g1', 'GiG'"]);

    let best = query_rows(&db, "PREDICT (d)-[p:DaG]->(g) TOP 25 RETURN d.id, g.id, p.probability");
    let by_sorting = "MATCH (d:Disease), (g:Gene) PREDICT (d)-[p:DaG]->(g) WHERE NOT p.known
                      RETURN d.id, g.id, p.probability ORDER BY p.probability DESC LIMIT 25";
    assert_eq!(best, query_rows(&db, by_sorting));
}

#[test]
fn where_is_applied_before_top_k() {
    let db = create_clustered_graph();
    train_model(&db, "");
    let filtered =
        format!("{MATCH_D0} PREDICT (d)-[p:DaG]->(g) WHERE g.n % 4 <> d.n % 4 TOP 3 RETURN g.id, p.probability");
    let afterwards = format!(
        "{MATCH_D0} PREDICT (d)-[p:DaG]->(g) TOP 80 WITH * WHERE g.n % 4 <> 0 RETURN g.id, p.probability LIMIT 3"
    );
    assert_eq!(query_rows(&db, &filtered).len(), 3);
    assert_eq!(query_rows(&db, &filtered), query_rows(&db, &afterwards));
    assert_eq!(query_rows(&db, "PREDICT (d)-[p:DaG]->(g) WHERE p.rank <= 2 RETURN p.rank"), ["1", "2"]);
    let listed = format!(
        "{MATCH_D0} PREDICT (d)-[p:DaG]->(g) TOP 7 PREDICT (d)-[q:DaG]->(g) RETURN DISTINCT p.score = q.score, p.rank = q.rank"
    );
    assert_eq!(query_rows(&db, &listed), ["true, true"]);
}

#[test]
fn scores_are_symmetric_only_for_undirected_types() {
    let db = Database::in_memory();
    create_nodes(&db, "Gene", "g", 40);
    import_edges(&db, ("g", "T", "g"), &generate_pairs(20, 40, |a, b| b >= 20 && (a + b) % 7 != 0));
    let both_ways =
        "MATCH (a {n: 1}), (b {n: 27}) PREDICT (a)-[p:T]->(b) PREDICT (b)-[q:T]->(a) RETURN p.score, q.score";
    query_rows(&db, "TRAIN MODEL m");
    assert!(query_numbers(&db, both_ways).iter().all(|scores| scores[0] > scores[1] + 1.0));

    query_rows(&db, "TRAIN MODEL m FOR ()-[:T]-()");
    assert!(query_numbers(&db, both_ways).iter().all(|scores| scores[0] == scores[1]));
    assert_eq!(query_rows(&db, "MATCH (a {n: 21}), (b {n: 1}) PREDICT (a)-[p:T]->(b) RETURN p.known"), ["true"]);
    let listed = "PREDICT (a)-[p:T]-(b) TOP 10000 RETURN count(*), count(DISTINCT [a.n + b.n, a.n * b.n]), sum(size([(a)--(b) | 1]))";
    let missing = 40 * 39 / 2 - query_numbers(&db, "MATCH ()-->() RETURN count(*)")[0][0] as usize;
    assert_eq!(query_rows(&db, listed), [format!("{missing}, {missing}, 0")]);
}

#[test]
fn undirected_type_respects_endpoint_labels() {
    let db = create_clustered_graph();
    query_rows(
        &db,
        "MATCH (g {id: 'g1'}), (d {id: 'd0'}) CREATE (g)-[:DaG]->(d); TRAIN MODEL m FOR (:Gene)-[:DaG]-(:Disease)",
    );
    let all =
        format!("{MATCH_D0} PREDICT (d)-[p:DaG]-(x) TOP 999 RETURN collect(DISTINCT labels(x)), 'g1' IN collect(x.id)");
    assert_eq!(query_rows(&db, &all), ["[['Gene']], false"]);
}

#[test]
fn training_is_deterministic_across_processes_and_thread_counts() {
    let directory = TestDirectory::with_demo_files();
    for method in ["ranker", "doubler", "node2vec"] {
        let run = |seed: u32, threads: &str| {
            let script = format!(
                "IMPORT NODES FROM 'nodes.tsv'; IMPORT EDGES FROM 'edges.tsv'; IMPORT DOCUMENTS FROM 'documents.tsv';
                 TRAIN MODEL m FOR ()-[:DaG]->() OPTIONS {{method: '{method}', seed: {seed}, epochs: 3}};
                 PREDICT (d)-[p:DaG]->(g) TOP 20 RETURN d.id, g.id, p.score, p.because; EVALUATE MODEL m"
            );
            let mut objects =
                directory.run_cli(&["--format", "jsonl", "--threads", threads], &script).parse_json_lines();
            objects.retain(|object| object.get("seconds").is_none());
            objects
        };
        let first = run(7, "1");
        assert_eq!(first, run(7, "3"));
        assert_ne!(first, run(8, "1"));
    }
}

#[test]
fn global_top_k_runs_within_small_memory_budget() {
    let db = Options::default().memory(64 << 20).in_memory();
    create_nodes(&db, "Gene", "g", 6000);
    import_edges(&db, ("g", "GiG", "g"), &(0..6000).map(|n| (n, n * n % 997)).collect::<Vec<_>>());
    query_rows(&db, "TRAIN MODEL m OPTIONS {method: 'degree'}");
    assert_eq!(query_rows(&db, "PREDICT (a:Gene)-[:GiG]->(b:Gene) TOP 10 RETURN count(*)"), ["10"]);
}

#[test]
fn refresh_incorporates_new_nodes_edges_and_documents() {
    for method in ["ranker", "embedding", "doubler"] {
        let db = create_clustered_graph();
        train_model(&db, &format!("method: '{method}'"));
        let diff_query = "CALL models() YIELD stale, nodes_added, nodes_removed, edges_added, edges_removed, documents_changed RETURN *";
        assert_eq!(query_rows(&db, diff_query), ["0, 0, 0, 0, 0, false"]);
        query_rows(
            &db,
            "CREATE (d:Disease {id: 'linked'}), (:Disease {id: 'described'}) WITH d
                   MATCH (g:Gene) WHERE g.n IN [1, 5, 9] CREATE (d)-[:DaG]->(g)",
        );
        query_rows(&db, "MATCH (:Gene {n: 2})<-[e:DaG]-() WITH e LIMIT 1 DELETE e");
        import_documents(&db, "described\ta neuron synapse fault\n");
        assert_eq!(query_rows(&db, diff_query), ["1, 3, 1, 2, 0, true"]);

        let best =
            "MATCH (d:Disease) WHERE d.n IS NULL PREDICT (d)-[:DaG]->(g) TOP 1 RETURN d.id, g.n % 4 ORDER BY d.id";
        assert_contains_all(&query_notices(&db, best), &["REFRESH MODEL m"]);
        assert_eq!(query_column(&db, "REFRESH MODEL m", "edges_added"), [3.0]);
        assert_eq!(query_rows(&db, diff_query), ["0, 0, 0, 0, 0, false"]);
        assert_eq!(query_rows(&db, best), ["'described', 3", "'linked', 1"], "{method}");
    }
}

#[test]
fn training_excludes_accepted_and_filtered_edges() {
    let db = create_disease_gene_graph(6, 12, &generate_pairs(6, 12, |d, g| (d + g) % 3 == 0));
    let count_training_edges = |options: &str| {
        query_column(&db, &format!("TRAIN MODEL m OPTIONS {{method: 'degree', {options}}}"), "edges")[0]
    };
    assert_eq!(count_training_edges("seed: 1"), 24.0);
    query_rows(&db, "PREDICT (d)-[p:DaG]->(g) TOP 2 ACCEPT p");
    assert_eq!(
        query_rows(&db, "MATCH ()-[e {origin: 'predicted'}]->() RETURN e.model, e.probability > 0"),
        ["'m', true"; 2]
    );
    assert_eq!(query_rows(&db, "CALL models() YIELD stale RETURN stale"), ["false"]);
    assert_eq!((count_training_edges("seed: 1"), count_training_edges("accepted: true")), (24.0, 26.0));
    query_rows(&db, "MATCH (d {id: 'd0'})-[e]->(g) WHERE e.origin IS NULL SET e.confidence = g.n");
    assert_eq!(count_training_edges("where: 'e.confidence > 5'"), 22.0);
}

#[test]
fn model_errors_include_hint_and_leave_model_unchanged() {
    assert_fails(&Database::in_memory(), "TRAIN MODEL m", &["no edges"]);
    let db = create_clustered_graph();
    let predict = format!("{MATCH_D0} PREDICT (d)-[p:DaG]->(g) RETURN g.id, p.score");
    assert_fails(&db, &predict, &["TRAIN MODEL"]);
    train_model(&db, "method: 'distmult', epochs: 2");
    let before = query_rows(&db, &predict);
    for (statement, substrings) in [
        ("TRAIN MODEL m FOR ()-[:Dag]->()", &["`Dag`", "`DaG`"][..]),
        ("TRAIN MODEL m FOR (:Diseas)-[:DaG]->()", &["`Disease`"]),
        ("TRAIN MODEL m FOR (:Gene)-[:DaG]->(:Disease)", &["(:Gene)-[:DaG]->(:Disease)", "direction"]),
        ("TRAIN MODEL m OPTIONS {epoch: 1}", &["`epochs`"]),
        ("TRAIN MODEL m OPTIONS {epochs: 0}", &["`epochs`", "between"]),
        ("TRAIN MODEL m OPTIONS {method: 'magic'}", &["`method`", "doubler"]),
        ("TRAIN MODEL m OPTIONS {method: 'degree', alpha: 1}", &["`alpha`", "doubler"]),
        ("TRAIN MODEL m OPTIONS {where: 'x > 1'}", &["`where`", "`x`"]),
        ("TRAIN MODEL m OPTIONS {properties: ['nn']}", &["`properties`", "`nn`"]),
        ("PREDICT (a)-[:GiG]->(b) RETURN a", &["`GiG`", "TRAIN MODEL"]),
        ("PREDICT (a:Gene)-[:DaG]->(b) RETURN a", &["(:Disease)-[:DaG]->(:Gene)"]),
        ("PREDICT (a)-[:DaG]->(b) USING n RETURN a", &["no model `n`"]),
        ("REFRESH MODEL n", &["no model `n`"]),
        ("EVALUATE MODEL m OPTIONS {folds: 11}", &["`folds`"]),
        ("EVALUATE MODEL m ON 'missing.tsv'", &["missing.tsv"]),
    ] {
        assert_fails(&db, statement, substrings);
    }
    assert_eq!(query_rows(&db, &predict), before);

    query_rows(&db, "TRAIN MODEL other OPTIONS {method: 'degree'}");
    assert_fails(&db, &predict, &["m, other", "USING"]);
    assert_eq!(query_rows(&db, &predict.replace("RETURN", "USING m RETURN")), before);
    assert_eq!(
        query_rows(&db, "DROP MODEL m; CALL models() YIELD name, method RETURN name, method"),
        ["'other', 'degree'"]
    );
}

#[test]
fn epoch_count_is_exact_and_search_runs_multiple_trials() {
    let db = create_clustered_graph();
    let trained = &query_objects(&db, "TRAIN MODEL m OPTIONS {method: 'distmult', epochs: 8}")[0];
    let [edges, holdout_count, trained_count] =
        ["edges", "hidden_edges", "edges_trained"].map(|name| trained[name].as_u64().unwrap());
    assert_eq!((trained["epochs"].as_u64(), trained_count), (Some(8), 6 * (edges - holdout_count) + 2 * edges));
    assert_eq!(query_column(&db, "CALL model_curve('m')", "epoch"), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    train_model(&db, "method: 'distmult', epochs: 1, search: 1");
    assert!(query_column(&db, "CALL model_trials('m')", "learning_rate").len() > 1);
}

#[test]
fn similar_nodes_belong_to_same_cluster() {
    let db = create_clustered_graph();
    for by in ["documents", "neighbours"] {
        let similar = format!(
            "CALL similar_pairs('Disease', '{by}', 2) YIELD source, target, similarity
                               RETURN DISTINCT source.n % 4 = target.n % 4, source.n < target.n, 0 < similarity <= 1"
        );
        assert_eq!(query_rows(&db, &similar), ["true, true, true"]);
    }
    train_model(&db, "");
    let nearest = format!("{MATCH_D0} CALL nearest_nodes('m', d, 5) YIELD node RETURN labels(node), node.n % 4");
    assert_eq!(query_rows(&db, &nearest), ["['Disease'], 0"; 5]);
}

#[test]
fn limit_raises_the_default_top_as_far_as_needed() {
    let db = create_clustered_graph();
    train_model(&db, "method: 'degree'");
    let count_rows = |diseases: usize, rest: &str| {
        query_rows(&db, &format!("MATCH (d:Disease) WHERE d.n < {diseases} PREDICT (d)-[p:DaG]->(g) {rest}")).len()
    };
    for (diseases, rest, expected) in [
        (1, "RETURN g LIMIT 50", 50),
        (1, "RETURN g ORDER BY p.probability DESC SKIP 15 LIMIT 20", 20),
        (2, "WITH d, g LIMIT 50 RETURN DISTINCT d", 2),
        (40, "WITH d, g LIMIT 50 RETURN DISTINCT d", 5),
        (1, "RETURN g", 10),
        (1, "TOP 10 RETURN g LIMIT 50", 10),
        (1, "WHERE g.n % 4 = 1 AND g.n < 20 RETURN g LIMIT 50", 5),
        (1, "WITH d, collect(g) AS genes LIMIT 50 UNWIND genes AS g RETURN g", 10),
        (1, "ACCEPT p RETURN g LIMIT 50", 10),
    ] {
        assert_eq!(count_rows(diseases, rest), expected, "{rest}");
    }
}

#[test]
fn edge_has_one_probability_however_it_is_queried() {
    let db = create_clustered_graph();
    let result = "RETURN d.id, g.id, p.probability, p.score ORDER BY d.id, g.id";
    for (method, pattern) in METHODS
        .iter()
        .map(|method| (method, "(:Disease)-[:DaG]->(:Gene)"))
        .chain([(&"ranker", "(:Gene)-[:GiG]-(:Gene)"), (&"embedding", "(:Gene)-[:GiG]-(:Gene)")])
    {
        query_rows(&db, &format!("TRAIN MODEL m FOR {pattern} OPTIONS {{method: '{method}'}}"));
        let (edge_type, condition) = if pattern.contains("DaG") { ("DaG", "true") } else { ("GiG", "d.n < g.n") };
        let predict = format!(
            "PREDICT (d)-[p:{edge_type}]->(g) WHERE {condition} AND p.probability >= 0 AND NOT p.known TOP 9999"
        );
        let whole_graph = query_rows(&db, &format!("{predict} {result}"));
        assert!(whole_graph.len() > 2000);
        for bound in ["(d)", "(g)", "(d), (g)"] {
            assert!(
                query_rows(&db, &format!("MATCH {bound} {predict} {result}")) == whole_graph,
                "{method} with {bound} bound"
            );
        }
    }
}

#[test]
fn categorical_property_enables_prediction_for_isolated_node() {
    let db =
        create_disease_gene_graph(44, 80, &generate_pairs(40, 80, |d, g| d % 4 == g % 4 && hash_pair(1, d, g) < 0.5));
    query_rows(&db, "MATCH (d:Disease) SET d.organ = ['lung', 'heart', ['liver', 'gut'], 'brain'][d.n % 4]");
    train_model(&db, "properties: ['organ']");
    let best = "MATCH (d:Disease) WHERE d.n >= 40 PREDICT (d)-[:DaG]->(g) TOP 1 RETURN g.n % 4 ORDER BY d.n";
    assert_eq!(query_rows(&db, best), ["0", "1", "2", "3"]);
    query_rows(&db, "MATCH (d:Disease {n: 40}) SET d.organ = 'brain'");
    assert_eq!(query_column(&db, "REFRESH MODEL m", "documents_changed"), [1.0]);
    assert_eq!(query_rows(&db, best)[0], "3");
}

#[test]
fn unscored_prediction_is_not_accepted() {
    let db = create_clustered_graph();
    query_rows(&db, "CREATE (:Compound {id: 'c1'}), (:Compound {id: 'c2'})");
    train_model(&db, "method: 'degree'");
    let notices = query_notices(&db, "MATCH (a {id: 'c1'}), (b {id: 'c2'}) PREDICT (a)-[p:DaG]->(b) ACCEPT p");
    assert!(notices.contains("1 :DaG edges were not accepted, because they have no probability"), "{notices}");
    assert_eq!(query_rows(&db, "MATCH (:Compound)-[e]->() RETURN count(e)"), ["0"]);
}

#[test]
fn evaluation_file_needs_no_header_and_its_ids_resolve_within_the_labels() {
    let (db, directory) = (Database::in_memory(), TestDirectory::new());
    query_rows(&db, "UNWIND ['1', '2', '3'] AS id CREATE (:User {id: id}), (:Film {id: id})");
    query_rows(&db, "MATCH (u:User), (f:Film) WHERE u.id >= f.id CREATE (u)-[:LIKES]->(f)");
    query_rows(&db, "TRAIN MODEL m FOR (:User)-[:LIKES]->(:Film) OPTIONS {method: 'degree'}");
    for content in ["source,target\n1,2\n", "1,LIKES,2\n", "Test set\n\nSubject;Object\n1;2\n"] {
        let statement = format!("EVALUATE MODEL m ON {}", directory.write_file("test.csv", content));
        assert_eq!(query_column(&db, &statement, "edges")[0], 1.0, "{content}");
        assert_eq!(query_column(&db, &statement, "target_mrr")[0], 1.0, "{content}");
    }
    query_rows(&db, "TRAIN MODEL any_labels OPTIONS {method: 'degree'}");
    let statement = format!("EVALUATE MODEL any_labels ON {}", directory.quote_path("test.csv"));
    assert_fails(&db, &statement, &["line 4", "several pairs of nodes"]);
}

#[test]
fn reasons_name_nodes_that_have_no_name_property() {
    let db = Database::in_memory();
    query_rows(
        &db,
        "CREATE (a:Person {login: 'ana'}), (b:Person {login: 'bo'}), (x:Film {id: 7, title: 'Low Tide'}),
            (y:Film {title: 'High Tide'}), (a)-[:SAW]->(x), (b)-[:SAW]->(x), (b)-[:SAW]->(y);
        TRAIN MODEL m FOR (:Person)-[:SAW]->(:Film) OPTIONS {method: 'degree'}",
    );
    assert_eq!(
        query_rows(&db, "MATCH (a {login: 'ana'}) PREDICT (a)-[p:SAW]->(f) RETURN p.because[0]"),
        ["'ana -SAW-> Low Tide <-SAW- bo -SAW-> High Tide'"]
    );
}
