//! The option `device`. Each script runs in its own process, so that a test can hide the GPUs from it.

use crate::support::{CliProcess, ProcessOutput, TestDirectory};

const IMPORT_DEMO: &str = "IMPORT NODES FROM 'nodes.tsv'; IMPORT EDGES FROM 'edges.tsv';
    IMPORT DOCUMENTS FROM 'documents.tsv'; IMPORT ALIASES FROM 'aliases.tsv'; IMPORT ARTICLES FROM 'abstracts.pubtator';
    CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {rules: 'associates'};";
const PREDICT: &str = "MATCH (d {name: 'meadow wheeze'}) PREDICT (d)-[p:DaG]->(g) TOP 5 RETURN g.name, p.score;";

fn run_without_gpu(directory: &TestDirectory, script: &str) -> ProcessOutput {
    let mut command = CliProcess::build_command(&directory.join("."), &["db", "--format", "jsonl", "-c", script]);
    command.env("CUDA_VISIBLE_DEVICES", "");
    CliProcess::spawn(command).wait_with_output()
}

fn create_demo_database() -> TestDirectory {
    let directory = TestDirectory::with_demo_files();
    run_without_gpu(&directory, IMPORT_DEMO).expect_success();
    directory
}

fn format_training(device: &str) -> String {
    format!(
        "TRAIN MODEL m FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {{method: 'embedding', epochs: 8, device: '{device}'}};"
    )
}

#[test]
fn unusable_device_is_a_clear_error() {
    let directory = create_demo_database();
    for (statement, expected) in [
        ("TRAIN MODEL m OPTIONS {device: 'cuda'}", ["cannot use a GPU", "'auto' or 'cpu'"]),
        ("TRAIN MODEL m OPTIONS {device: 'gpu'}", ["option `device`", "`auto`, `cpu`, `cuda`"]),
        ("TRAIN EXTRACTOR x OPTIONS {device: 'cuda'}", ["cannot use a GPU", "'auto' or 'cpu'"]),
    ] {
        run_without_gpu(&directory, statement).assert_fails(&expected);
    }
}

#[test]
fn automatic_device_without_a_gpu_trains_the_cpu_model() {
    let directory = create_demo_database();
    let [automatic, cpu] = ["auto", "cpu"].map(|device| {
        run_without_gpu(&directory, &format_training(device)).expect_success();
        run_without_gpu(&directory, PREDICT).parse_json_lines()
    });
    assert_eq!(cpu.len(), 5);
    assert_eq!(automatic, cpu);
}

#[test]
fn device_is_not_stored() {
    let directory = create_demo_database();
    let script =
        format_training("cpu") + "TRAIN EXTRACTOR x OPTIONS {device: 'cpu', seed: 7}; EXPORT DATABASE TO 'dump'";
    run_without_gpu(&directory, &script).expect_success();
    let files = directory.join("dump").read_dir().unwrap();
    let dump: String = files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok()).collect();
    let statements: Vec<&str> = dump.lines().filter(|line| line.contains("TRAIN ")).collect();
    assert!(statements.len() == 2 && statements.iter().all(|line| line.contains("OPTIONS")), "{statements:?}");
    assert!(statements.iter().all(|line| !line.contains("device")), "{statements:?}");
}
