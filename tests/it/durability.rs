//! Multi-process tests: concurrent access and crash recovery.

use crate::support::{CREATE_INDEXES, TestDirectory, format_indexed_write, read_env_count};

const COUNT_QUERY: &str = "MATCH (n) RETURN count(*) AS n;\n";

#[test]
fn concurrent_reader_process_succeeds_and_second_writer_fails() {
    let directory = TestDirectory::new();
    let mut writer = directory.spawn_cli(&["db", "--format", "jsonl"]);
    writer.write_stdin(&format!("CREATE (); BEGIN; CREATE (); {COUNT_QUERY}"));
    assert_eq!(writer.read_line(), "{\"n\":2}");
    let mut reader = directory.spawn_cli(&["db", "--format", "jsonl", "--read-only"]);
    reader.write_stdin(COUNT_QUERY);
    assert_eq!(reader.read_line(), "{\"n\":1}");
    writer.write_stdin(&format!("COMMIT; {COUNT_QUERY}"));
    assert_eq!(writer.read_line(), "{\"n\":2}");
    reader.write_stdin(COUNT_QUERY);
    assert_eq!(reader.read_line(), "{\"n\":2}");
    let lock_owner =
        if cfg!(target_os = "linux") { format!("process {} (surmise)", writer.child.id()) } else { String::new() };
    directory.run_cli(&["db"], "CREATE ()").assert_fails(&["already open for writing", &lock_owner]);
    assert_eq!(writer.wait_with_output().expect_success() + &reader.wait_with_output().expect_success(), "");
}

#[test]
fn acknowledged_commits_survive_process_kill() {
    let write = "CREATE (n {text: $text}) RETURN id(n) + 1 AS n";
    assert_recovery_from_kills("RETURN 1", write, 1, "size(n.text) = 5000");
}

#[test]
fn indexes_survive_process_kill() {
    assert_recovery_from_kills(CREATE_INDEXES, &format_indexed_write(20), 20, "n:Indexed");
}

/// Repeats `write`, which creates `node_count` nodes that satisfy `condition`, and returns the number of all such nodes.
/// `SURMISE_KILLS` sets the number of kills on each engine.
fn assert_recovery_from_kills(setup: &str, write: &str, node_count: u64, condition: &str) {
    let kill_count = read_env_count("SURMISE_KILLS", 5) as u64;
    let text = format!("text={}", "x".repeat(5000));
    for engine in ["redb", "sled"] {
        let directory = TestDirectory::new();
        directory.run_cli(&["db", "--engine", engine], setup).expect_success();
        directory.write_file("loop", format!("{write};\n").repeat(5000));
        for round in 0..kill_count {
            let mut process =
                directory.spawn_cli(&["db", "--engine", engine, "--format", "jsonl", "--param", &text, "-f", "loop"]);
            let mut lines: Vec<_> = (0..1 + round * 37 % 50).map(|_| process.read_line()).collect();
            std::thread::sleep(std::time::Duration::from_micros(round * 131 % 1000));
            process.child.kill().unwrap();
            lines.extend(process.wait_with_output().stdout.lines().map(str::to_owned));
            let acknowledged =
                serde_json::from_str::<serde_json::Value>(lines.last().unwrap()).unwrap()["n"].as_u64().unwrap();

            let check = &format!("CHECK; MATCH (n) WHERE {condition} RETURN count(*) AS n");
            let recovered = directory.run_cli(&["db", "--read-only", "--format", "jsonl"], check).parse_json_lines()[1]
                ["n"]
                .as_u64()
                .unwrap();
            assert!(
                [acknowledged, acknowledged + node_count].contains(&recovered),
                "{engine}: {acknowledged} acknowledged, {recovered} found"
            );
        }
    }
}
