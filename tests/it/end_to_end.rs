//! End-to-end tests of the main workflow: import, predict, extract, accept.

use serde_json::Value as Json;

use crate::support::{CliProcess, TestDirectory, get_data_directory, get_repository_root};

const MINED_EDGES_QUERY: &str =
    "MATCH (d)-[e:DaG {origin: 'mined'}]->(g) RETURN d.name AS disease, g.name AS gene, e.evidence[0].text AS text";

fn get_string<'a>(row: &'a Json, column: &str) -> &'a str {
    row[column].as_str().unwrap()
}

#[test]
fn demo_results_persist_across_processes_on_both_engines() {
    for engine in ["redb", "sled"] {
        let directory = TestDirectory::new();
        let rows = directory.run_cli(&["db", "--demo", "--engine", engine, "--format", "jsonl"], "").parse_json_lines();
        let predicted: Vec<_> =
            rows.iter().filter(|row| row.get("drugs").is_some()).map(|row| get_string(row, "g.name")).collect();
        // Meadow wheeze is a disease of the airways, whose genes are named ARV.
        assert!(predicted.len() == 5 && predicted.iter().all(|gene| gene.starts_with("ARV")), "{predicted:?}");

        let run_query =
            |query: &str| directory.run_cli(&["db", "--read-only", "--format", "jsonl"], query).parse_json_lines();
        let reopened_rows = run_query("MATCH (d {name: 'meadow wheeze'}) PREDICT (d)-[:DaG]->(g) TOP 1 RETURN g.name");
        assert!(get_string(&reopened_rows[0], "g.name").starts_with("ARV"));
        let mined = run_query(MINED_EDGES_QUERY);
        assert!(!mined.is_empty());
        for edge in &mined {
            let sentence = get_string(edge, "text");
            assert!(
                sentence.contains(get_string(edge, "disease")) && sentence.contains(get_string(edge, "gene")),
                "{edge}"
            );
            assert!(
                ["no association", "did not", "whether", "control"].iter().all(|words| !sentence.contains(words)),
                "{edge}"
            );
        }
        directory.run_cli(&["db", "--demo"], "").assert_fails(&["exists"]);
    }
}

#[test]
fn common_errors_include_hint_and_leave_state_unchanged() {
    let directory = TestDirectory::with_demo_files();
    directory.write_file("bad.tsv", "source\ttype\ttarget\nD1\tDaG\tG184\nD1\tDaG\tG999\n");
    directory.run_cli(&["db"], "IMPORT NODES FROM 'nodes.tsv'; IMPORT EDGES FROM 'edges.tsv'").expect_success();
    let state = || directory.run_cli(&["db"], "CHECK; CALL schema(); CALL models()").expect_success();
    let before = state();
    for (statement, substrings) in [
        ("IMPORT EDGES FROM 'edge.tsv'", &["no such file", "`edges.tsv`"][..]),
        ("IMPORT EDGES FROM 'bad.tsv'", &["bad.tsv, line 3", "G999", "on_error"]),
        ("IMPORT EDGES FROM 'edges.tsv' OPTIONS {on_eror: 'skip'}", &["`on_eror`", "`on_error`"]),
        ("TRAIN MODEL m FOR (:Diseas)-[:DaG]->(:Gene)", &["Diseas`", "`Disease`"]),
        ("TRAIN MODEL m OPTIONS {epoch: 1}", &["`epoch`", "`epochs`"]),
        ("CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gen)", &["Gen`", "`Gene`"]),
        ("MATCH (d:Disease) PREDICT (d)-[p:DaG]->(g) RETURN g", &["TRAIN MODEL"]),
        ("EXTRACT (d)-[e:DaG]->(g) RETURN g", &["CREATE EXTRACTOR"]),
    ] {
        directory.run_cli(&["db"], statement).assert_fails(substrings);
        assert_eq!(state(), before, "{statement}");
    }
}

#[test]
#[ignore = "needs SURMISE_DATA"]
fn workflow_returns_plausible_results_on_hetionet_and_pubmed_on_real_data() {
    let data = get_data_directory();
    let (directory, script) = (TestDirectory::new(), get_repository_root().join("benches/main_job.txt"));
    let database = directory.join("bio.surmise");
    let run = |arguments: &[&str]| {
        CliProcess::start(&data, &[&[database.to_str().unwrap(), "--format", "jsonl"], arguments].concat())
            .wait_with_output()
            .parse_json_lines()
    };
    let rows = run(&["-f", script.to_str().unwrap()]);

    let genes: Vec<_> =
        rows.iter().filter(|row| row.get("drugs").is_some()).map(|row| get_string(row, "g.name")).collect();
    // Of all genes, one in 27 takes part in inflammation.
    let inflammatory =
        format!("MATCH (g:Gene)-[:GpBP]->({{name: 'inflammatory response'}}) WHERE g.name IN {genes:?} RETURN g.name");
    assert!(genes.len() == 10 && run(&["--read-only", "-c", &inflammatory]).len() >= 3, "{genes:?}");
    assert_eq!(rows.iter().filter(|row| row.get("e.probability").is_some()).count(), 20);
    assert!(run(&["--read-only", "-c", MINED_EDGES_QUERY]).len() >= 10);

    // The species ids of mouse, human and rat are also the ids of these genes.
    let species = "CALL candidates('dag') YIELD target WITH target WHERE target.id IN ['Gene::10090', 'Gene::9606', 'Gene::10116']";
    let false_links = run(&["--read-only", "-c", &format!("{species} RETURN count(*) AS n")]);
    assert!(false_links[0]["n"].as_u64().unwrap() < 5, "{false_links:?}");
}
