//! The guarantees of transactions, backups and compaction.

use surmise_common::{Error, ErrorKind, ExecutionContext};
use surmise_storage::{EngineKind, Graph, ID_KEY, Store, Value};

use crate::{TempDatabase, commit_change, for_each_engine, get_file_size, get_latest_graph};

fn count_nodes(graph: &Graph) -> u64 {
    graph.node_ids().unwrap().len()
}

#[test]
fn values_round_trip_with_exact_type_and_precision() {
    let map = Value::Map([("k".into(), Value::List([Value::Bool(true), Value::Null].into()))].into());
    let values = [Value::Int(0), Value::Float(0.0), Value::Int(9_007_199_254_740_993), "".into(), map];
    for_each_engine(|database| {
        for value in &values {
            commit_change(&database.open(), |graph| {
                graph.create_node().and_then(|node| graph.set_node_property(node, ID_KEY, value.clone()))
            });
        }
        let graph = get_latest_graph(&database.open());
        let stored: Vec<_> = graph.node_column(ID_KEY).iter().unwrap().map(|(_, value)| value.clone()).collect();
        assert_eq!(stored, values);
        assert_eq!(graph.find_nodes(ID_KEY, &Value::Int(0)).unwrap(), [0, 1]);
        assert!(graph.find_nodes(ID_KEY, &Value::Float(9_007_199_254_740_992.0)).unwrap().is_empty());
    });
}

#[test]
fn small_commits_persist_across_log_checkpoint() {
    for_each_engine(|database| {
        let store = database.open();
        (0..600).for_each(|expected| assert_eq!(commit_change(&store, Graph::create_node), expected));
        drop(store);
        assert_eq!(count_nodes(&get_latest_graph(&database.open())), 600);
    });
}

#[test]
fn failed_statement_rolls_back_only_its_own_changes() {
    for_each_engine(|database| {
        let mut transaction = database.open().begin_transaction(ExecutionContext::default()).unwrap();
        transaction
            .run_statement(ExecutionContext::default(), |transaction| transaction.graph_for_write()?.create_node())
            .unwrap();
        let failed = transaction.run_statement(ExecutionContext::default(), |transaction| {
            transaction.graph_for_write()?.create_node()?;
            Err::<(), _>(Error::data("a bad row"))
        });
        assert!(failed.is_err());
        transaction.commit().unwrap();
        assert_eq!(count_nodes(&get_latest_graph(&database.open())), 1);
    });
}

#[test]
fn write_on_stale_snapshot_fails_as_busy() {
    for_each_engine(|database| {
        let store = database.open();
        let mut transaction = store.begin_transaction(ExecutionContext::default()).unwrap();
        transaction.run_statement(ExecutionContext::default(), |_| Ok(())).unwrap();
        commit_change(&store, Graph::create_node);
        assert_eq!(count_nodes(transaction.graph()), 0);
        assert_eq!(transaction.graph_for_write().err().unwrap().kind(), ErrorKind::Busy);
    });
}

#[test]
fn shared_text_is_deduplicated_and_deleted_with_last_reference() {
    for_each_engine(|database| {
        let store = database.open();
        for _ in 0..2 {
            commit_change(&store, |graph| {
                graph.create_node().and_then(|node| crate::add_document(graph, node, "shared"))
            });
        }
        assert_eq!(get_latest_graph(&store).text_count(), 1);
        commit_change(&store, |graph| graph.delete_node(0));
        assert_eq!(get_latest_graph(&store).get_documents(1).unwrap()[0].text, "shared");
        commit_change(&store, |graph| graph.delete_node(1));
        assert_eq!(get_latest_graph(&store).text_count(), 0);
    });
}

#[test]
fn backup_matches_snapshot_and_does_not_overwrite_other_files() {
    for_each_engine(|database| {
        let store = database.open();
        commit_change(&store, |graph| graph.put_artifact("model", "m", b"weights"));
        let snapshot = get_latest_graph(&store);
        commit_change(&store, Graph::create_node);
        let (backup, notes) = (database.directory.path().join("backup"), database.directory.path().join("notes.txt"));
        store.write_backup(&snapshot, &backup, &ExecutionContext::default()).unwrap();
        let restored = get_latest_graph(&Store::open(&backup, None, true).unwrap());
        assert_eq!(count_nodes(&restored), 0);
        assert_eq!(*restored.load_artifact("model", "m", |bytes| Ok(bytes.to_vec())).unwrap().unwrap(), b"weights");

        std::fs::write(&notes, "precious").unwrap();
        assert!(store.write_backup(&snapshot, &notes, &ExecutionContext::default()).is_err());
        assert_eq!(std::fs::read_to_string(notes).unwrap(), "precious");
    });
}

#[test]
fn compaction_reclaims_space_of_replaced_models() {
    let database = TempDatabase::new(EngineKind::Redb);
    let retrain = |store: &_, seed: u32| {
        let weights = (0..500_000u32).map(|i| (i ^ seed).wrapping_mul(2_654_435_761).rotate_left(i % 31));
        let weights: Vec<u8> = weights.flat_map(u32::to_le_bytes).collect();
        commit_change(store, |graph| graph.put_artifact("model", "m", &weights));
    };
    retrain(&database.open(), 0);
    let initial_size = get_file_size(&database.path);
    let store = database.open();
    let reader = get_latest_graph(&store);
    (1..20).for_each(|seed| retrain(&store, seed));
    assert_eq!(store.compact(&ExecutionContext::default()).unwrap_err().kind(), ErrorKind::Busy);
    drop(reader);
    store.compact(&ExecutionContext::default()).unwrap();
    assert!(get_file_size(&database.path) <= 2 * initial_size);
    store.check_integrity(&ExecutionContext::default()).unwrap();
}

#[test]
fn read_only_store_sees_new_commits_and_rejects_writes() {
    let database = TempDatabase::new(EngineKind::Redb);
    let writer = database.open();
    let reader = Store::open(&database.path, None, true).unwrap();
    commit_change(&writer, Graph::create_node);
    assert_eq!(count_nodes(&get_latest_graph(&reader)), 1);
    assert!(reader.begin_transaction(ExecutionContext::default()).unwrap().graph_for_write().is_err());
}
