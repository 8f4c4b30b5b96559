//! Runs the openCypher TCK: `SURMISE_TCK=DIR cargo test --release --test tck`. Separate several
//! directories as in `PATH`.
//!
//! The scenarios that fail must be exactly those in known_failures.txt, and none may panic. After `--`, `--explain`
//! also shows the listed failures, and any other argument selects the scenarios whose name contains it.

mod gherkin;
mod values;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use world::{Failure, World};

const KNOWN_FAILURES: &str = include_str!("known_failures.txt");

fn find_feature_files(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().unwrap_or_else(|error| panic!("{}: {error}", directory.display()));
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let files = paths.into_iter().flat_map(|path| if path.is_dir() { find_feature_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "feature")).collect()
}

fn main() -> ExitCode {
    let Some(directories) = std::env::var_os("SURMISE_TCK") else {
        println!("test tck ... ignored, needs SURMISE_TCK\ntck: 0 passed, 0 failed, 1 skipped");
        return ExitCode::SUCCESS;
    };
    let (flags, filters): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    // Cargo runs a test in its crate's directory, but the paths are relative to the workspace root.
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let (mut passed, mut failed, mut unexpected) = (0, 0, 0);
    for path in std::env::split_paths(&directories).flat_map(|directory| find_feature_files(&root.join(directory))) {
        for scenario in gherkin::parse_scenarios(&std::fs::read_to_string(&path).unwrap()) {
            let number = scenario.title.split_inclusive(']').next().unwrap_or_default();
            let example = scenario.example.map(|row| format!(" #{row}")).unwrap_or_default();
            let name = format!("{} {number}{example}", path.file_stem().unwrap().display());
            if !filters.is_empty() && !filters.iter().any(|filter| name.contains(filter)) {
                continue;
            }
            let mut world = World::new(&path);
            let result =
                catch_unwind(AssertUnwindSafe(|| scenario.steps.iter().try_for_each(|step| world.run_step(step))));
            let is_listed = KNOWN_FAILURES.lines().any(|line| line == name);
            let is_known_failure = is_listed && result.is_ok();
            let (category, cause) = match result {
                Ok(Ok(())) => {
                    passed += 1;
                    if is_listed {
                        println!("{name}\tpassed: remove it from known_failures.txt");
                        unexpected += 1;
                    }
                    continue;
                }
                Ok(Err(Failure::UnexpectedError(cause))) => ("error", cause),
                Ok(Err(Failure::Mismatch(cause))) => ("mismatch", cause),
                Err(_) => ("panic", "the scenario panicked".to_owned()),
            };
            (failed, unexpected) = (failed + 1, unexpected + usize::from(!is_known_failure));
            if !is_known_failure || flags.iter().any(|flag| flag == "--explain") {
                let cause: String = cause.lines().next().unwrap_or_default().chars().take(400).collect();
                println!("{name}\t{category}: {cause}");
            }
        }
    }
    println!("tck: {passed} scenarios passed and {failed} did not, with {unexpected} unexpected results");
    let is_empty = passed + failed == 0 && filters.is_empty();
    if is_empty {
        println!("{} has no scenarios", directories.display());
    }
    if unexpected == 0 && !is_empty { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
