//! Fault injection: statements on a disk that fails, fills up or loses power (see tests/faulty_disk). The recovered
//! state must be the old or the new one, and the new one if the statement was acknowledged.
//!
//! `SURMISE_FAULTS` sets the number of faults on each engine.

#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};
use std::process::Command;

use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::fixtures::{ENGINES, unpack_fixture};
use crate::support::{
    CREATE_INDEXES, CliProcess, DEMO_STATE_QUERIES, INDEX_STATE_QUERIES, ProcessOutput, TestDirectory, copy_database,
    format_indexed_write, get_repository_root, read_env_count,
};

const STATEMENTS: [&str; 6] = [
    "MATCH (d {id: 'D1'}), (g {id: 'G184'}) CREATE (d)-[:DaG {note: 'by hand'}]->(g)",
    "IMPORT NODES (:Extra) FROM 'extra.csv'",
    "TRAIN MODEL genes OPTIONS {method: 'distmult', epochs: 1}",
    "MATCH (d:Disease) PREDICT (d)-[p:DaG]->(g) TOP 2 ACCEPT p",
    "COMPACT",
    "BACKUP TO 'disk/backup'",
];
const FAULT_MODES: [&str; 4] = ["fail", "full", "tear", "cut"];
const ACKNOWLEDGEMENT: &str = "acknowledged";

struct FaultHarness {
    directory: TestDirectory,
    preload_library: PathBuf,
    /// The statements whose output identifies a state of the database.
    state_queries: &'static str,
}

impl FaultHarness {
    fn new(engine: &str) -> Self {
        let directory = TestDirectory::new();
        directory.run_cli(&["original", "--demo", "--engine", engine], "").expect_success();
        directory.write_file(
            "extra.csv",
            (0..3000).fold("id,name\n".to_owned(), |rows, n| rows + &format!("x{n},name {n}\n")),
        );
        Self::with_original(directory, DEMO_STATE_QUERIES)
    }

    /// `directory` must contain the database `original`.
    fn with_original(directory: TestDirectory, state_queries: &'static str) -> Self {
        let preload_library = directory.join("faulty_disk.so");
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=cdylib", "tests/faulty_disk/lib.rs", "-o"]).arg(&preload_library);
        assert!(rustc.current_dir(get_repository_root()).status().unwrap().success());
        Self { directory, preload_library, state_queries }
    }

    /// Runs a statement on a fresh copy of the database.
    fn run_statement(&self, statement: &str, fault: Option<(&str, usize)>) -> ProcessOutput {
        let disk = self.directory.join("disk");
        let _ = std::fs::remove_dir_all(&disk);
        std::fs::create_dir(&disk).unwrap();
        copy_database(&self.directory.join("original"), &disk.join("db"));
        let mut command = CliProcess::build_command(
            &self.directory.join(""),
            &["disk/db", "-c", &format!("{statement}; RETURN '{ACKNOWLEDGEMENT}'")],
        );
        command.env("LD_PRELOAD", &self.preload_library).env("FAULT_DIRECTORY", disk.canonicalize().unwrap());
        command.envs(
            fault
                .into_iter()
                .flat_map(|(fault, call_number)| [("FAULT", fault.to_owned()), ("FAULT_AT", call_number.to_string())]),
        );
        CliProcess::spawn(command).wait_with_output()
    }

    fn query_state(&self, database: &str, flags: &[&str]) -> ProcessOutput {
        self.directory.run_cli(&[&[database], flags].concat(), self.state_queries)
    }

    /// Returns the number of disk calls that `statement` makes, and the resulting state.
    fn run_without_fault(&self, statement: &str) -> (usize, String) {
        (
            self.run_statement(statement, None).stderr.matches("disk call").count(),
            self.query_state("disk/db", &[]).expect_success(),
        )
    }

    /// Injects `fault`, checks the recovered state, and returns whether `statement` was acknowledged.
    fn check_recovery(&self, statement: &str, fault: (&str, usize), old_state: &str, new_state: &str) -> bool {
        let output = self.run_statement(statement, Some(fault));
        let case = format!("{fault:?} in {statement}: {output:?}");
        assert!(matches!(output.code, Some(0 | 1 | 99)) && !output.stderr.contains("panicked"), "{case}");
        let acknowledged = output.stdout.contains(ACKNOWLEDGEMENT);
        for flags in [&["--read-only"][..], &[]] {
            let after = self.query_state("disk/db", flags);
            assert!(
                after.stdout == new_state || after.stdout == old_state && !acknowledged,
                "{case}\nthen {}",
                after.stderr
            );
        }
        if Path::exists(&self.directory.join("disk/backup")) || acknowledged && statement.starts_with("BACKUP") {
            let backup = self.query_state("disk/backup", &["--read-only"]);
            assert!(backup.stdout == old_state, "{case}\nthen {}", backup.stderr);
        }
        acknowledged
    }
}

fn assert_recovery_from_faults(engine: &str) {
    let (harness, mut rng) = (FaultHarness::new(engine), StdRng::seed_from_u64(6));
    let old_state = harness.query_state("original", &[]).expect_success();
    let mut interrupted_count = 0;
    for statement in STATEMENTS {
        let (call_count, new_state) = harness.run_without_fault(statement);
        for trial in 0..read_env_count("SURMISE_FAULTS", 48).div_ceil(STATEMENTS.len()) {
            let fault = (FAULT_MODES[trial % FAULT_MODES.len()], rng.random_range(1..=call_count));
            interrupted_count += usize::from(!harness.check_recovery(statement, fault, &old_state, &new_state));
        }
    }
    assert!(interrupted_count >= STATEMENTS.len(), "the faults hit only {interrupted_count} statements");
}

#[test]
fn index_updates_are_atomic_under_disk_faults() {
    for engine in ["redb", "sled"] {
        let (directory, mut rng) = (TestDirectory::new(), StdRng::seed_from_u64(8));
        let setup = format!("{CREATE_INDEXES}; {}", format_indexed_write(300));
        directory.run_cli(&["original", "--engine", engine], &setup).expect_success();
        let harness = FaultHarness::with_original(directory, INDEX_STATE_QUERIES);
        let (old_state, mut interrupted_count) = (harness.query_state("original", &[]).expect_success(), 0);
        // The small write is logged, and the large one is merged.
        for statement in [3, 200].map(format_indexed_write) {
            let (call_count, new_state) = harness.run_without_fault(&statement);
            for mode in FAULT_MODES.into_iter().cycle().take(read_env_count("SURMISE_FAULTS", 48) / 4) {
                let fault = (mode, rng.random_range(1..=call_count));
                interrupted_count += usize::from(!harness.check_recovery(&statement, fault, &old_state, &new_state));
            }
        }
        assert!(interrupted_count > 0, "no fault interrupted a statement");
    }
}

#[test]
fn redb_commits_are_atomic_under_disk_faults() {
    assert_recovery_from_faults("redb");
}

#[test]
fn sled_commits_are_atomic_under_disk_faults() {
    assert_recovery_from_faults("sled");
}

#[test]
fn migration_is_atomic_under_disk_faults() {
    // `edges_added` counts the accepted edges if their flags are lost.
    const STATE_QUERIES: &str = "CHECK; MATCH (n) RETURN count(n); CALL models() YIELD name, edges_added RETURN *;
        MATCH (a)-[e]->(b) RETURN a.id, b.id, properties(e) ORDER BY id(e)";
    for engine in ENGINES {
        let directory = TestDirectory::new();
        unpack_fixture(engine, &directory.join("original"));
        let (harness, statement) = (FaultHarness::with_original(directory, STATE_QUERIES), "CREATE ()");
        let old_state = harness.query_state("original", &["--read-only"]).expect_success();
        let (call_count, new_state) = harness.run_without_fault(statement);
        assert_ne!(old_state, new_state);
        // Each call gets a power loss, and one of the other faults in turn.
        let faults = (1..=call_count).flat_map(|call| [("cut", call), (FAULT_MODES[call % 3], call)]);
        let acknowledged: Vec<_> =
            faults.map(|fault| harness.check_recovery(statement, fault, &old_state, &new_state)).collect();
        assert!(acknowledged.contains(&false), "no fault interrupted the migration on {engine}");
    }
}

/// sled recovers the part of a batch that it wrote before a failure, so the commit has to span several of its writes.
#[test]
fn large_sled_commit_is_atomic_when_any_disk_call_fails() {
    let (harness, mut rng) = (FaultHarness::new("sled"), StdRng::seed_from_u64(7));
    let names = (0..8000).map(|n| format!("b{n},{}\n", Alphanumeric.sample_string(&mut rng, 200)));
    harness.directory.write_file("big.csv", format!("id,name\n{}", names.collect::<String>()));
    harness.directory.run_cli(&["original"], "IMPORT NODES (:Big) FROM 'big.csv'").expect_success();
    let statement = "MATCH (n:Big) SET n.name = n.name + 'x'";
    let (old_state, (call_count, new_state)) =
        (harness.query_state("original", &[]).expect_success(), harness.run_without_fault(statement));
    let interrupted_count = (1..=call_count)
        .filter(|&call| !harness.check_recovery(statement, ("fail", call), &old_state, &new_state))
        .count();
    assert!(interrupted_count > call_count / 2, "the faults hit only {interrupted_count} of {call_count} runs");
}
