//! Exceeding a documented limit returns an error instead of crashing.

use std::io::Write;

use flate2::write::GzEncoder;
use surmise::{Database, ErrorKind, Options};

use crate::support::{CliProcess, TestDirectory, assert_fails, query_rows};

/// Returns `start` and `megabytes` MiB of `repeated`, gzipped. Repeating one gzip member avoids compressing it all.
fn build_gzip_file(start: &str, repeated: &str, megabytes: usize) -> Vec<u8> {
    let member = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    [member(start), member(&repeated.repeat((1 << 20) / repeated.len())).repeat(megabytes)].concat()
}

#[test]
fn oversized_line_is_rejected() {
    let directory = TestDirectory::new();
    for (import_kind, name, start) in [
        ("NODES", "a.tsv.gz", "id\tkind\n"),
        ("NODES", "a.csv.gz", "id,kind\n"),
        ("ARTICLES", "a.pubtator.gz", "1|t|A\n1|a|"),
    ] {
        let import =
            format!("IMPORT {import_kind} FROM {}", directory.write_file(name, build_gzip_file(start, "x", 70)));
        assert_fails(&Database::in_memory(), &import, &["line 2", "64 MiB"]);
    }
}

#[test]
fn decompression_bomb_is_rejected() {
    let directory = TestDirectory::new();
    let bomb =
        directory.write_file("bomb.tsv.gz", build_gzip_file("id\tkind\n", &format!("{}\n", " ".repeat(1 << 18)), 2000));
    assert_fails(&Database::in_memory(), &format!("IMPORT NODES FROM {bomb}"), &["bomb.tsv.gz", "500 times"]);
}

#[test]
fn oversized_or_deeply_nested_statement_is_rejected() {
    let db = Database::in_memory();
    for statement in [
        format!("RETURN '{}'", "x".repeat(65 << 20)),
        format!("RETURN {}1{}", "([".repeat(100_000), "])".repeat(100_000)),
        format!("MATCH (){} RETURN 1", "--()".repeat(100_000)),
        format!("{} RETURN 1", "UNWIND [1] AS x WITH 1 AS y ".repeat(100_000)),
    ] {
        assert!(db.query(&statement).is_err(), "{}", &statement[..40]);
    }
}

#[test]
fn unbounded_allocations_hit_memory_budget() {
    let db = Options::default().memory(50_000_000).in_memory();
    let cross_product = "UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b";
    for statement in [
        "RETURN size(range(1, 10000000000) + [0])".to_owned(),
        "RETURN size(reduce(text = 'ab', n IN range(1, 40) | text + text))".to_owned(),
        format!("{cross_product} CREATE (:A {{a: a, b: b}})"),
        format!("{cross_product} RETURN count(DISTINCT [a, b])"),
        format!("{cross_product} RETURN a, b, count(*) LIMIT 1"),
        format!("{cross_product} WITH a, b ORDER BY b RETURN collect(a)[0]"),
    ] {
        assert_eq!(db.query(&statement).unwrap_err().kind(), ErrorKind::Limit, "{statement}");
    }
    assert_eq!(query_rows(&db, "MATCH (n) RETURN count(*)"), ["0"]);
}

#[cfg(target_os = "linux")]
#[test]
fn default_memory_budget_respects_ulimit() {
    let unbounded_query =
        "UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b RETURN size(collect(toString(a * b)))";
    for limit in ["-v 2000000", "-d 1000000"] {
        let mut command = std::process::Command::new("sh");
        command.args([
            "-c",
            &format!("ulimit {limit} && exec \"$0\" -c \"$1\""),
            env!("CARGO_BIN_EXE_surmise"),
            unbounded_query,
        ]);
        CliProcess::spawn(command).wait_with_output().assert_fails(&["out of memory"]);
    }
}
