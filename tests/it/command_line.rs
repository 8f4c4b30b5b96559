//! The `surmise` command's arguments, output and exit codes.

use crate::support::{CliProcess, TestDirectory, assert_contains_all};

#[test]
fn piped_statement_needs_no_semicolon() {
    let directory = TestDirectory::new();
    assert_eq!(directory.run_cli(&["--format", "csv"], "RETURN 1 AS n").expect_success(), "n\n1\n");
    directory.run_cli(&[], "RETURN (").assert_fails(&["error", "line 1"]);
}

#[test]
fn each_format_writes_only_results() {
    let script = "CREATE (); UNWIND [1, 2] AS n RETURN n, 'a,b' AS s;";
    for (format, expected) in [
        ("tsv", "n\ts\n1\ta,b\n2\ta,b\n"),
        ("csv", "n,s\n1,\"a,b\"\n2,\"a,b\"\n"),
        ("json", "[{\"n\":1,\"s\":\"a,b\"},\n{\"n\":2,\"s\":\"a,b\"}]\n"),
        ("jsonl", "{\"n\":1,\"s\":\"a,b\"}\n{\"n\":2,\"s\":\"a,b\"}\n"),
    ] {
        assert_eq!(TestDirectory::new().run_cli(&["--format", format, "-c", script], "").expect_success(), expected);
    }
}

#[test]
fn first_error_aborts_script_and_reports_line() {
    let directory = TestDirectory::new();
    directory.write_file("script", "\u{feff}CREATE (:A);\r\n\r\nCREATE (:A); RETURN\r\n  1 +;\r\nCREATE (:A);");
    directory.run_cli(&["db", "-f", "script"], "").assert_fails(&["script", "line 4"]);
    directory
        .run_cli(&["db"], "RETURN 1;\n// a comment;\nRETURN 1 / 0;\nCREATE (:A)")
        .assert_fails(&["line 3", "zero"]);
    assert_eq!(
        directory.run_cli(&["db", "--format", "tsv"], "MATCH (a) RETURN count(a) AS n").expect_success(),
        "n\n2\n"
    );
}

#[test]
fn usage_error_exits_with_code_two() {
    for arguments in
        [&["--frmat"][..], &["--engine", "rocks"], &["--memory", "lots"], &["--param", "x"], &["--threads", "0"]]
    {
        assert_eq!(TestDirectory::new().run_cli(arguments, "").code, Some(2), "{arguments:?}");
    }
}

#[test]
fn parameter_parses_as_json_with_string_fallback() {
    let arguments = [
        "--format",
        "jsonl",
        "--param",
        "a=[1,2.5]",
        "--param",
        "b=007",
        "--param",
        "c=x'=y",
        "-c",
        "RETURN [$a, $b, $c] AS all",
    ];
    assert_eq!(TestDirectory::new().run_cli(&arguments, "").expect_success(), "{\"all\":[[1,2.5],\"007\",\"x'=y\"]}\n");
}

#[test]
fn broken_pipe_exits_successfully() {
    let mut process =
        TestDirectory::new().spawn_cli(&["--format", "tsv", "-c", "UNWIND range(1, 1000000) AS n RETURN n"]);
    assert_eq!(process.read_line(), "n");
    let output = process.close_stdout_and_wait();
    assert_eq!((output.code, output.stderr.as_str()), (Some(0), ""));
}

#[test]
fn table_escapes_control_characters() {
    let table = TestDirectory::new().run_cli(&["-c", "RETURN 'a\\u001b[2Jb' AS text"], "").expect_success();
    assert!(table.contains("a\\u{1b}[2Jb") && !table.contains('\u{1b}'), "{table}");
}

#[test]
fn memory_path_creates_no_file() {
    let directory = TestDirectory::new();
    let counted = directory.run_cli(&[":memory:", "--format", "csv"], "CREATE (); MATCH (n) RETURN count(*) AS n");
    assert_eq!(counted.expect_success(), "n\n1\n");
    assert!(!directory.join(":memory:").exists());
}

#[test]
fn read_only_writes_nothing() {
    let directory = TestDirectory::new();
    directory.run_cli(&["db", "--read-only"], "").assert_fails(&["no database"]);
    directory.run_cli(&["db"], "CREATE ()").expect_success();
    let before = std::fs::read(directory.join("db")).unwrap();
    for statement in ["CREATE ()", "COMPACT"] {
        directory.run_cli(&["db", "--read-only"], statement).assert_fails(&["read-only"]);
    }
    assert!(std::fs::read(directory.join("db")).unwrap() == before);
}

#[cfg(unix)]
#[test]
fn ctrl_c_cancels_and_rolls_back_statement() {
    let directory = TestDirectory::new();
    let mut process = directory.spawn_cli(&["db", "--format", "jsonl"]);
    process.write_stdin("RETURN 1 AS n; CREATE () WITH 1 AS one UNWIND range(1, 1000000) AS a UNWIND range(1, 1000000) AS b WITH a + b AS c WHERE c < 0 RETURN c;\n");
    assert_eq!(process.read_line(), "{\"n\":1}");
    std::thread::sleep(std::time::Duration::from_millis(300));
    std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", process.child.id())]).status().unwrap();
    process.wait_with_output().assert_fails(&["cancelled"]);
    assert_eq!(directory.run_cli(&["db", "--format", "jsonl"], "MATCH (n) RETURN n").expect_success(), "");
}

#[test]
fn completions_and_man_page_list_every_flag() {
    let directory = TestDirectory::new();
    let help = directory.run_cli(&["-h"], "").expect_success();
    let flags: Vec<_> = help.split_whitespace().filter_map(|word| word.strip_prefix("--")).collect();
    assert!(flags.contains(&"read-only"));
    for arguments in [&["--man"][..], &["--completions", "bash"], &["--completions", "zsh"], &["--completions", "fish"]]
    {
        assert_contains_all(&directory.run_cli(arguments, "").expect_success().replace("\\-", "-"), &flags);
    }
}

#[test]
fn script_prints_counters_to_stderr() {
    let script = "CREATE ()-[:T]->(); RETURN 1 AS n; MATCH ()-[e]->() DELETE e";
    let output = TestDirectory::new().run_cli(&["--format", "csv", "-c", script], "");
    assert_eq!(output.stderr, "2 nodes created, 1 edge created\n1 edge deleted\n");
    assert_eq!(output.expect_success(), "n\n1\n");
}

#[cfg(unix)]
#[test]
fn tilde_expands_to_home_directory() {
    let (directory, script) = (
        TestDirectory::new(),
        "EXPORT (RETURN 'a' AS id) TO '~/a.csv'; IMPORT NODES (:A) FROM '~/*.csv'; EXPORT DATABASE TO '~/dump';
         BACKUP TO '~/copy'; LOAD CSV WITH HEADERS FROM '~/a.csv' AS row MATCH (a {id: row.id}) RETURN count(*) AS found",
    );
    let home = directory.join("home [1]");
    std::fs::create_dir(&home).unwrap();
    for (script, expected) in [(script, "{\"found\":1}"), ("IMPORT DATABASE FROM '~/dump'", "\"nodes\":1")] {
        let mut command = CliProcess::build_command(&directory.join(""), &["--format", "jsonl", "-c", script]);
        command.env("HOME", &home);
        assert_contains_all(&CliProcess::spawn(command).wait_with_output().expect_success(), &[expected]);
    }
    assert!(home.join("copy").is_file());

    let training = "TRAIN EXTRACTOR dag OPTIONS {encoder: '~/dump'}";
    let mut command = CliProcess::build_command(&directory.join(""), &["--demo", "-c", training]);
    command.env("HOME", &home);
    assert_contains_all(
        &CliProcess::spawn(command).wait_with_output().stderr,
        &["`~/dump` cannot be used: it has no config.json"],
    );
}
