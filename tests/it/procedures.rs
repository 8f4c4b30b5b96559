//! Tests the graph procedures against precomputed expected values.

use surmise::Database;

use crate::predict_support::{create_nodes, generate_pairs, hash_pair, import_edges, query_numbers};
use crate::support::{TestDirectory, assert_fails, get_data_directory, query_rows};

/// Creates a -> b -> c -> a, a -> c twice, c -> d, and the isolated node e.
fn create_small_graph() -> Database {
    let db = Database::in_memory();
    query_rows(
        &db,
        "CREATE (a:N {id: 'a'})-[:T {w: 1}]->(b:N {id: 'b'})-[:T {w: 2}]->(c:N {id: 'c'})-[:T {w: 1}]->(a),
                (a)-[:U {w: 9}]->(c), (a)-[:U {w: 4}]->(c), (c)-[:U {w: 0.5}]->(:M {id: 'd'}), ({id: 'e'})",
    );
    db
}

#[test]
fn schema_lists_labels_and_edge_types() {
    assert_eq!(
        query_rows(&create_small_graph(), "CALL schema()"),
        [
            "'node', 'M', null, null, 1, ['id']",
            "'node', 'N', null, null, 3, ['id']",
            "'node', null, null, null, 1, ['id']",
            "'edge', 'T', 'N', 'N', 3, ['w']",
            "'edge', 'U', 'N', 'M', 1, ['w']",
            "'edge', 'U', 'N', 'N', 2, ['w']",
            "'index', null, null, null, null, ['id']",
        ]
    );
}

#[test]
fn pagerank_on_cycle_is_uniform_and_decays_when_personalized() {
    let db = create_small_graph();
    let query_pagerank = |start: &str| {
        let call = format!("CALL pagerank({{labels: ['N'], types: ['T'], damping: 0.5}}, {start})");
        query_rows(
            &db,
            &format!("MATCH (a {{id: 'a'}}) {call} YIELD node, score RETURN node.id, toInteger(round(score * 21000))"),
        )
    };
    assert_eq!(query_pagerank("null"), ["'a', 7000", "'b', 7000", "'c', 7000"]);
    assert_eq!(query_pagerank("[a]"), ["'a', 12000", "'b', 6000", "'c', 3000"]);
    assert_fails(&db, "CALL pagerank({dampng: 0.5})", &["`damping`"]);
}

#[test]
fn components_finds_weak_and_strong_components() {
    let query_components = |options: &str| {
        query_rows(
            &create_small_graph(),
            &format!(
                "CALL components({options}) YIELD node, component RETURN component, collect(node.id) ORDER BY component"
            ),
        )
    };
    assert_eq!(query_components(""), ["0, ['a', 'b', 'c', 'd']", "1, ['e']"]);
    assert_eq!(query_components("{strong: true}"), ["0, ['a', 'b', 'c']", "1, ['d']", "2, ['e']"]);
}

#[test]
fn shortest_path_uses_current_edge_weights() {
    let db = create_small_graph();
    let path = |options: &str| {
        let call = format!("MATCH (a {{id: 'a'}}), (d:M) CALL shortest_path(a, d, {options}) YIELD path, cost");
        query_rows(&db, &format!("{call} RETURN [e IN relationships(path) | e.w], cost"))
    };
    assert_eq!(path("{weight: 'w'}"), ["[1, 2, 0.5], 3.5"]);
    assert_eq!(path("{weight: 'w', directed: false}"), ["[1, 0.5], 1.5"]);
    assert!(path("{types: ['T']}").is_empty());
    assert_eq!(path("{weight: 'w'}"), ["[1, 2, 0.5], 3.5"]);
    query_rows(&db, "MATCH ()-[e {w: 2}]->() SET e.w = 20");
    assert_eq!(path("{weight: 'w'}"), ["[4, 0.5], 4.5"]);
}

#[test]
fn components_and_path_costs_match_floyd_warshall() {
    const NODE_COUNT: usize = 60;
    let (db, links) = (Database::in_memory(), generate_pairs(NODE_COUNT, NODE_COUNT, |a, b| hash_pair(8, a, b) < 0.03));
    create_nodes(&db, "N", "n", NODE_COUNT);
    import_edges(&db, ("n", "T", "n"), &links);
    query_rows(&db, "MATCH (a)-[e]->(b) SET e.w = (a.n + b.n) % 5");
    let mut costs = [[f64::INFINITY; NODE_COUNT]; NODE_COUNT];
    links.iter().for_each(|&(a, b)| costs[a][b] = ((a + b) % 5) as f64);
    (0..NODE_COUNT).for_each(|node| costs[node][node] = 0.0);
    for via in 0..NODE_COUNT {
        for (a, b) in generate_pairs(NODE_COUNT, NODE_COUNT, |_, _| true) {
            costs[a][b] = costs[a][b].min(costs[a][via] + costs[via][b]);
        }
    }
    let query = "MATCH (a), (b) CALL shortest_path(a, b, {weight: 'w'}) YIELD path, cost
        RETURN a.n, b.n, cost, reduce(sum = 0, e IN relationships(path) | sum + e.w) ORDER BY a.n, b.n";
    let expected = generate_pairs(NODE_COUNT, NODE_COUNT, |a, b| costs[a][b].is_finite()).into_iter();
    let expected: Vec<_> = expected.map(|(a, b)| vec![a as f64, b as f64, costs[a][b], costs[a][b]]).collect();
    assert_eq!(query_numbers(&db, query), expected);
    let component =
        query_numbers(&db, "CALL components({strong: true}) YIELD node, component RETURN component ORDER BY node.n");
    let same_component_pairs = generate_pairs(NODE_COUNT, NODE_COUNT, |a, b| component[a] == component[b]);
    assert_eq!(
        same_component_pairs,
        generate_pairs(NODE_COUNT, NODE_COUNT, |a, b| (costs[a][b] + costs[b][a]).is_finite())
    );
    assert!((2 * NODE_COUNT..NODE_COUNT * NODE_COUNT / 2).contains(&same_component_pairs.len()));
}

#[test]
fn search_covers_all_segments_and_reflects_updates() {
    let (directory, db) = (TestDirectory::new(), Database::in_memory());
    create_nodes(&db, "N", "n", 20_000);
    let import = |import_kind: &str, table: &str| {
        query_rows(&db, &format!("IMPORT {import_kind} FROM {}", directory.write_file("a.csv", table)))
    };
    let query = "CALL search_documents('lung') YIELD node, score RETURN node.n, toInteger(score * 1000)";
    import("DOCUMENTS", "entity,text\nn1,lung\nn19999,bone\n");
    assert_eq!(query_rows(&db, query), ["1, 693"]);
    import("DOCUMENTS", "entity,text\nn19998,lung\n");
    assert_eq!(query_rows(&db, query), ["1, 470", "19998, 470"]);
    for (text, expected) in [("lung", 1), ("bone", 0)] {
        import("ARTICLES", &format!("id,text\n1,{text}\n"));
        assert_eq!(query_rows(&db, "CALL search_articles('lung')").len(), expected);
    }
}

#[test]
fn dwpc_damps_each_edge_by_both_endpoint_degrees() {
    // Two paths a -U-> c -U-> d, each over the degrees 2, 2, 1 and 1.
    let call = "MATCH (a {id: 'a'}) CALL dwpc(a, null, ['U>', 'U>'], 0.5) YIELD target, paths, dwpc RETURN target.id, paths, dwpc";
    assert_eq!(query_rows(&create_small_graph(), call), ["'d', 2, 1.0"]);
}

#[test]
fn search_ranks_rare_terms_and_short_documents_higher() {
    let (directory, db) = (TestDirectory::new(), create_small_graph());
    let file = directory.write_file(
        "texts.csv",
        "entity,text\na,Lung disease\nb,a chronic disease of the lung\nc,skin disease\nd,bone\n",
    );
    query_rows(&db, &format!("IMPORT DOCUMENTS FROM {file}"));
    assert_eq!(
        query_rows(&db, "CALL search_documents('lung, disease') YIELD node RETURN node.id"),
        ["'a'", "'b'", "'c'"]
    );
    // ln(5 / 1.5) * 2.2 / (1 + 1.2 * (0.25 + 0.75 * 4 / 11))
    assert_eq!(
        query_rows(&db, "CALL search_documents('BONE', 1) YIELD score RETURN toInteger(score * 1000)"),
        ["1627"]
    );
    assert_eq!(
        query_rows(&db, "MATCH (d:M) CALL documents(d) YIELD text, source RETURN text, source"),
        ["'bone', null"]
    );

    query_rows(
        &db,
        &format!(
            "IMPORT ARTICLES FROM {}",
            directory.write_file("articles.csv", "id,text\n1,On bones.\n2,On a lung.\n")
        ),
    );
    assert_eq!(
        query_rows(&db, "CALL search_articles('lung') YIELD article, text RETURN article, text"),
        ["'2', 'On a lung.'"]
    );
}

#[test]
#[ignore = "needs SURMISE_DATA"]
fn dwpc_matches_published_hetionet_value_on_real_data() {
    let data = get_data_directory();
    let db = Database::in_memory();
    query_rows(
        &db,
        &format!(
            "IMPORT NODES FROM '{0}/hetionet/nodes.tsv.gz'; IMPORT EDGES FROM '{0}/hetionet/edges.tsv.gz'",
            data.display()
        ),
    );
    let match_clause = "MATCH (c:Compound {id: 'Compound::DB01156'}), (d:Disease {id: 'Disease::DOID:0050742'})";
    let procedure = "CALL dwpc(c, d, ['CbG', 'GpPW', 'GpPW', 'DaG'], 0.4) YIELD paths, dwpc";
    let query = "MATCH (c)-[:CbG]-(a)-[:GpPW]-(p)-[:GpPW]-(b)-[:DaG]-(d) WHERE a <> b
        WITH [size((c)-[:CbG]-()), size(()-[:CbG]-(a)), size((a)-[:GpPW]-()), size(()-[:GpPW]-(p)),
              COUNT { (p)-[:GpPW]-() }, size(()-[:GpPW]-(b)), size((b)-[:DaG]-()), size(()-[:DaG]-(d))] AS degrees
        WITH count(*) AS paths, sum(reduce(product = 1.0, degree IN degrees | product * degree ^ -0.4)) AS dwpc";
    for variant in [procedure, query] {
        assert_eq!(
            query_rows(&db, &format!("{match_clause} {variant} RETURN paths, toInteger(round(dwpc * 1e7))")),
            ["142, 328759"]
        );
    }
}
