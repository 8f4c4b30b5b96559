//! After a bit flip or a truncation, queries return the correct rows or an error that the database is damaged.
//!
//! `SURMISE_DAMAGES` sets the number of damaged copies on each engine.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{
    CREATE_INDEXES, DEMO_STATE_QUERIES, INDEX_STATE_QUERIES, TestDirectory, copy_database, format_indexed_write,
    list_database_files, read_env_count,
};

fn assert_corruption_is_detected(engine: &str) {
    let (directory, mut rng) = (TestDirectory::new(), StdRng::seed_from_u64(4));
    directory.run_cli(&["original", "--demo", "--engine", engine], "").expect_success();
    directory.run_cli(&["original"], &format!("{CREATE_INDEXES}; {}", format_indexed_write(400))).expect_success();
    // The last commit is small, so that a fallback to an older state would be visible.
    directory.run_cli(&["original"], "COMPACT; CREATE (:Last)").expect_success();
    // Omit CHECK, which would detect the corruption before the queries reach it.
    let queries = &format!("{INDEX_STATE_QUERIES}; {DEMO_STATE_QUERIES}").replace("CHECK;", "");
    let expected = directory.run_cli(&["original"], queries).expect_success();

    copy_database(&directory.join("original"), &directory.join("undamaged"));
    assert_eq!(directory.run_cli(&["undamaged"], queries).expect_success(), expected);

    let (trial_count, mut detected_count) = (read_env_count("SURMISE_DAMAGES", 100), 0);
    for trial in 0..trial_count {
        let copy = TestDirectory::new();
        copy_database(&directory.join("original"), &copy.join("db"));
        let files = list_database_files(&copy.join("db"));
        let file = files.choose_weighted(&mut rng, |file| (file.metadata().unwrap().len() as f64).sqrt()).unwrap();
        let mut bytes = std::fs::read(file).unwrap();
        // The backends' own metadata is a small part of a file, so it is oversampled.
        let offset = match trial % 4 {
            0 => rng.random_range(0..bytes.len().min(320)),
            1 => (rng.random_range(0..bytes.len()) / 4096 * 4096 + rng.random_range(0..48)).min(bytes.len() - 1),
            _ => (0..1000).map(|_| rng.random_range(0..bytes.len())).find(|&offset| bytes[offset] != 0).unwrap_or(0),
        };
        if trial % 10 == 3 {
            bytes.truncate(offset.max(1));
        } else {
            bytes[offset] ^= 1 << rng.random_range(0..8);
        }
        std::fs::write(file, bytes).unwrap();

        let output = copy.run_cli(&["db", "--read-only"][..1 + trial / 4 % 2], queries);
        let case = format!(
            "{engine}, trial {trial}, byte {offset} of {}: {:?} {}",
            file.display(),
            output.code,
            output.stderr
        );
        assert!(expected.starts_with(&output.stdout) && !output.stderr.contains("panicked"), "{case}");
        match output.code {
            Some(0) => assert!(output.stdout == expected, "{case}"),
            code => assert!(code == Some(1) && output.stderr.contains("damaged"), "{case}"),
        }
        detected_count += usize::from(output.code != Some(0));
    }
    println!(
        "{engine}: {detected_count} of {trial_count} were reported as damaged, and the others returned the correct rows"
    );
    assert!(detected_count > trial_count / 20);
}

#[test]
fn corrupt_redb_file_never_returns_incorrect_rows() {
    assert_corruption_is_detected("redb");
}

#[test]
fn corrupt_sled_directory_never_returns_incorrect_rows() {
    assert_corruption_is_detected("sled");
}
