//! A cancelled or timed-out statement never commits, even if its own loops did not notice.

use std::time::Duration;

use surmise_common::{CancelFlag, ErrorKind, ExecutionContext, MemoryBudget, Result};
use surmise_storage::{Edge, Graph, Store, Value};

use crate::{commit_change, for_each_engine, get_latest_graph};

fn create_context(cancel_flag: &CancelFlag, timeout: Option<Duration>) -> ExecutionContext {
    ExecutionContext::new(cancel_flag.clone(), timeout, MemoryBudget::new(usize::MAX), None)
}

#[test]
fn cancelled_or_timed_out_statement_does_not_commit() {
    for_each_engine(|database| {
        for store in [database.open(), Store::in_memory(false)] {
            for timeout in [None, Some(Duration::ZERO)] {
                let cancel_flag = CancelFlag::default();
                let mut transaction = store.begin_transaction(create_context(&cancel_flag, timeout)).unwrap();
                transaction.graph_for_write().unwrap().create_node().unwrap();
                if timeout.is_none() {
                    cancel_flag.cancel();
                }
                assert_eq!(transaction.commit().unwrap_err().kind(), ErrorKind::Cancelled);
            }
            assert_eq!(commit_change(&store, Graph::create_node), 0);
        }
    });
}

#[test]
fn cancelled_statement_is_rolled_back_and_its_transaction_can_commit() {
    let (store, cancel_flag) = (Store::in_memory(false), CancelFlag::default());
    let mut transaction = store.begin_transaction(ExecutionContext::default()).unwrap();
    let results = [false, true].map(|is_cancelled| {
        transaction.run_statement(create_context(&cancel_flag, None), |transaction| {
            if is_cancelled {
                cancel_flag.cancel();
            }
            transaction.graph_for_write()?.create_node()
        })
    });
    assert_eq!(results.map(|result| result.map_err(|error| error.kind())), [Ok(0), Err(ErrorKind::Cancelled)]);
    transaction.commit().unwrap();
    assert_eq!(get_latest_graph(&store).next_node_id(), 1);
}

#[test]
fn bulk_operations_check_for_cancellation() {
    const COUNT: usize = 5000;
    let (mut graph, cancel_flag) = (Graph::default(), CancelFlag::default());
    let (label, key, type_id) = (graph.intern_label("A"), graph.intern_key("k"), graph.intern_type("T"));
    let columns = vec![(key, (0..COUNT as i64).map(Value::Int).collect())];
    let (context, edges) = (create_context(&cancel_flag, None), [Edge { type_id, source: 0, target: 1 }; COUNT]);
    graph.create_nodes(COUNT, [(label, vec![0])], columns.clone(), &context).unwrap();
    graph.create_edges(&edges, &context).unwrap();
    cancel_flag.cancel();
    let results: [Result<()>; 7] = [
        graph.clone().create_nodes(COUNT, [], columns, &context).map(drop),
        graph.clone().create_edges(&edges, &context).map(drop),
        graph.clone().create_index(key, &context).map(drop),
        graph.clone().set_unique_constraint(label, surmise_storage::ID_KEY, true, &context).map(drop),
        graph.clone().delete_edges((0..COUNT as u32).collect(), &context).map(drop),
        graph.clone().delete_nodes((2..COUNT as u32).collect(), &context).map(drop),
        graph.get_metagraph(&context).map(drop),
    ];
    assert_eq!(results.map(|result| result.map_err(|error| error.kind())), [Err(ErrorKind::Cancelled); 7]);
}
