//! `p.reasons` and `p.because`.

use surmise::Database;

use crate::predict_support::*;
use crate::support::query_rows;

/// A disease is linked to most genes of its two pathways.
fn create_pathway_graph() -> Database {
    let is_linked = |d: usize, g: usize| [d % 30, d * 7 % 29].contains(&(g % 30)) && hash_pair(7, d, g) < 0.7;
    let db = create_disease_gene_graph(60, 120, &generate_pairs(60, 120, is_linked));
    create_nodes(&db, "Pathway", "p", 30);
    import_edges(&db, ("g", "GpP", "p"), &generate_pairs(120, 30, |g, p| g % 30 == p));
    train_model(&db, "");
    db
}

#[test]
fn deleting_the_first_path_lowers_the_score_by_half_of_its_contribution() {
    let db = create_pathway_graph();
    let (mut connection, mut ratios) = (db.connect(), Vec::new());
    let best = "MATCH (d:Disease) WHERE d.n < 15 PREDICT (d)-[p:DaG]->(g) TOP 1
        WITH *, [reason IN p.reasons WHERE reason.path IS NOT NULL][0] AS reason
        RETURN d.id AS d, g.id AS g, p.score AS score, reason.contribution AS contribution,
            [e IN relationships(reason.path) | id(e)] AS edges, [nodes(reason.path)[0], last(nodes(reason.path))] = [d, g] AS joins";
    for row in query_objects(&db, best) {
        assert_eq!(row["joins"], true, "{row:?}");
        let script = format!(
            "BEGIN; MATCH ()-[e]->() WHERE id(e) IN {} DELETE e; REFRESH MODEL m;
            MATCH (d {{id: {}}}), (g {{id: {}}}) PREDICT (d)-[p:DaG]->(g) RETURN p.score",
            row["edges"], row["d"], row["g"]
        );
        let after: Vec<(f64,)> = connection.query(&script).unwrap().deserialize().unwrap();
        connection.query("ROLLBACK").unwrap();
        ratios.push((row["score"].as_f64().unwrap() - after[0].0) / row["contribution"].as_f64().unwrap());
    }
    ratios.sort_by(f64::total_cmp);
    assert!(ratios.len() == 15 && ratios[7] >= 0.5, "{ratios:?}");
}

#[test]
fn reasons_are_sorted_by_magnitude_and_speak_against_an_unlikely_edge() {
    let db = create_pathway_graph();
    let query = "MATCH (d {id: 'd1'}) PREDICT (d)-[p:DaG]->(g) TOP 999
        RETURN [reason IN p.reasons | reason.contribution] AS contributions,
            p.because = [reason IN p.reasons WHERE reason.contribution > 0 | reason.text] AS agrees";
    let rows = query_objects(&db, query);
    let contributions = Vec::from_iter(
        rows.iter().map(|row| serde_json::from_value::<Vec<f64>>(row["contributions"].clone()).unwrap()),
    );
    assert!(rows.iter().all(|row| row["agrees"] == true));
    assert!(contributions.iter().all(|values| values.is_sorted_by(|a, b| a.abs() >= b.abs())));
    let [best, worst] = [&contributions[0], &contributions[rows.len() - 1]];
    assert!(best[0] > 0.0 && worst[0] < 0.0 && worst.iter().sum::<f64>() < 0.0, "{best:?}, {worst:?}");
}

#[test]
fn reasons_are_the_same_from_either_end_and_count_their_paths() {
    let db = create_pathway_graph();
    let reasons = "PREDICT (d)-[p:DaG]->(g) WHERE d.n = 3 AND g.n = 4 RETURN p.reasons";
    assert_eq!(
        query_rows(&db, &format!("MATCH (d:Disease) {reasons}")),
        query_rows(&db, &format!("MATCH (g:Gene) {reasons}"))
    );
    let counted = "MATCH (d:Disease) PREDICT (d)-[p:DaG]->(g) TOP 1 UNWIND p.reasons AS reason
        WITH d, g, reason WHERE [e IN relationships(reason.path) | type(e)] = ['DaG', 'GpP', 'GpP']
        WITH reason, COUNT { (d)-[:DaG]->()-[:GpP]->()<-[:GpP]-(g) } AS paths WHERE paths > 1
        RETURN DISTINCT reason.text ENDS WITH '; one of ' + toString(paths) + ' paths of this kind'";
    assert_eq!(query_rows(&db, counted), ["true"]);
}

#[test]
fn explanation_lists_shared_terms_for_isolated_node() {
    let db = create_disease_gene_graph(90, 90, &generate_pairs(80, 80, |d, g| d == g));
    let word = |n: usize| {
        [n / 10, n % 10].map(|digit| ["zo", "ka", "mi", "ru", "te", "lo", "pa", "si", "ne", "vu"][digit]).concat()
            + "rin"
    };
    // A stop word that is rare in these texts, and must not appear in an explanation.
    let filler = |n: usize| if n % 10 == 5 { "which" } else { "" };
    let line = |n: usize| format!("d{n}\t{1} lack of {0}\ng{n}\t{1} makes {0}\n", word(n), filler(n));
    let lines: String = (0..90).map(line).collect();
    import_documents(&db, &lines);
    train_model(&db, "");
    let best = query_rows(&db, "MATCH (d {id: 'd85'}) PREDICT (d)-[p:DaG]->(g) TOP 1 RETURN g.id, p.because[0]");
    assert_eq!(best, [format!("'g85', 'both texts say: {}'", word(85))]);
}
