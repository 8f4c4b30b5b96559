//! Opening a corrupt or non-database file yields the correct graph or an error, and causes no further corruption.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use surmise_common::{ErrorKind, ExecutionContext};
use surmise_storage::{EngineKind, Graph, Store};

use crate::model::ReferenceGraph;
use crate::{TempDatabase, commit_change, get_file_size, get_latest_graph};

#[test]
fn bit_flip_or_truncation_never_yields_incorrect_graph() {
    let database = TempDatabase::new(EngineKind::Redb);
    let (mut rng, mut expected) = (StdRng::seed_from_u64(2), ReferenceGraph::default());
    let store = database.open();
    (0..60).for_each(|_| commit_change(&store, |graph| expected.apply_random_change(graph, &mut rng)));
    store.compact(&ExecutionContext::default()).unwrap();
    (0..5).for_each(|_| commit_change(&store, |graph| expected.apply_random_change(graph, &mut rng)));
    drop(store);
    let original_bytes = std::fs::read(&database.path).unwrap();
    let nonzero_offsets: Vec<_> = (0..original_bytes.len()).filter(|&offset| original_bytes[offset] != 0).collect();

    let mut detected_count = 0;
    for trial in 0..200 {
        let mut bytes = original_bytes.clone();
        match nonzero_offsets[rng.random_range(0..nonzero_offsets.len())] {
            offset if trial % 10 == 0 => bytes.truncate(offset.max(1)),
            offset => bytes[offset] ^= 1 << rng.random_range(0..8),
        }
        std::fs::write(&database.path, bytes).unwrap();
        let transaction = Store::open(&database.path, None, true)
            .and_then(|store| store.begin_transaction(ExecutionContext::default()));
        match transaction.and_then(|transaction| ReferenceGraph::from_graph(transaction.graph())) {
            Ok(actual) => assert!(actual == expected, "trial {trial}"),
            Err(error) => {
                assert!(error.kind() == ErrorKind::Damaged && error.message().contains("damaged"), "{error}");
                detected_count += 1;
            }
        }
    }
    assert!(detected_count > 40, "corruption was detected in only {detected_count} trials");
}

#[test]
fn non_database_file_is_not_modified() {
    let database = TempDatabase::new(EngineKind::Redb);
    let text = "id\tname\n".repeat(1000);
    std::fs::write(&database.path, &text).unwrap();
    let error = Store::open(&database.path, None, false).err().unwrap();
    assert!(error.message().contains("not a Surmise database"), "{error}");
    assert_eq!(std::fs::read_to_string(&database.path).unwrap(), text);
}

#[test]
fn read_only_open_recovers_crashed_file_without_modifying_it() {
    let database = TempDatabase::new(EngineKind::Redb);
    let store = database.open();
    (0..3).for_each(|expected| assert_eq!(commit_change(&store, Graph::create_node), expected));
    // Copying an open database's file simulates a killed process.
    let (crashed_path, bytes) = (database.directory.path().join("crashed"), std::fs::read(&database.path).unwrap());
    std::fs::write(&crashed_path, &bytes).unwrap();

    let reader = Store::open(&crashed_path, None, true).unwrap();
    assert_eq!(get_latest_graph(&reader).next_node_id(), 3);
    assert!(std::fs::read(&crashed_path).unwrap() == bytes);

    // File modification times have coarse resolution.
    std::thread::sleep(std::time::Duration::from_millis(20));
    commit_change(&Store::open(&crashed_path, None, false).unwrap(), Graph::create_node);
    assert_eq!(get_latest_graph(&reader).next_node_id(), 4);
}

#[test]
fn lost_sled_commits_are_detected() {
    let database = TempDatabase::new(EngineKind::Sled);
    commit_change(&database.open(), Graph::create_node);
    let log = database.path.join("db");
    let old_log = std::fs::read(&log).unwrap();
    commit_change(&database.open(), Graph::create_node);
    assert!(get_file_size(&log) >= old_log.len() as u64);
    std::fs::write(&log, old_log).unwrap();
    assert_eq!(Store::open(&database.path, None, false).err().unwrap().kind(), ErrorKind::Damaged);
}

#[test]
fn sled_reopens_after_crash_during_open() {
    let database = TempDatabase::new(EngineKind::Sled);
    commit_change(&database.open(), Graph::create_node);
    std::fs::write(database.path.join("snap.7FFFFFFFFFFFFFFF.generating"), "torn").unwrap();
    assert_eq!(get_latest_graph(&database.open()).next_node_id(), 1);
}

/// sled skips a page whose blob file is missing after a power failure, which loses data from earlier commits.
#[test]
fn sled_stores_no_page_outside_its_log() {
    let (database, mut rng) = (TempDatabase::new(EngineKind::Sled), StdRng::seed_from_u64(3));
    for length in [3 << 20, 100_000, 2 << 20, 3990, 1 << 20] {
        let mut bytes = vec![0; length];
        rng.fill(&mut bytes[..]);
        commit_change(&database.open(), |graph| graph.put_artifact("noise", "n", &bytes));
        assert_eq!(database.path.join("blobs").read_dir().unwrap().count(), 0);
        let actual =
            get_latest_graph(&database.open()).load_artifact("noise", "n", |stored| Ok(stored.to_vec())).unwrap();
        assert!(actual.is_some_and(|actual| *actual == bytes));
    }
}

#[test]
fn flipped_redb_header_bit_after_crash_never_rolls_back_a_commit() {
    /// redb's flags, and a byte of the transaction id in each commit slot.
    const HEADER_OFFSETS: [usize; 3] = [9, 168, 296];
    const PRIMARY_SLOT_BIT: (usize, u32) = (9, 0);
    let database = TempDatabase::new(EngineKind::Redb);
    let (store, crashed_path) = (database.open(), database.directory.path().join("crashed"));
    // Consecutive commits use alternate slots.
    for node_count in 1..=2 {
        commit_change(&store, Graph::create_node);
        for (offset, bit) in HEADER_OFFSETS.into_iter().flat_map(|offset| (0..4).map(move |bit| (offset, bit))) {
            let mut bytes = std::fs::read(&database.path).unwrap();
            bytes[offset] ^= 1 << bit;
            std::fs::write(&crashed_path, bytes).unwrap();
            for read_only in [true, false, true] {
                match Store::open(&crashed_path, None, read_only) {
                    Ok(store) => {
                        assert_eq!(get_latest_graph(&store).next_node_id(), node_count, "byte {offset}, bit {bit}")
                    }
                    Err(error) => {
                        assert!(error.kind() == ErrorKind::Damaged && (offset, bit) != PRIMARY_SLOT_BIT, "{error}")
                    }
                }
            }
        }
    }
}
