//! The cache of derived data stays within the memory budget.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use surmise_common::{CancelFlag, ExecutionContext, MemoryBudget};
use surmise_storage::{Graph, Store};

use crate::get_latest_graph;

const BUDGET_BYTES: usize = 1_000_000;

struct CacheHarness {
    graph: Graph,
    context: ExecutionContext,
    build_count: Cell<usize>,
}

impl CacheHarness {
    fn new() -> Self {
        let (store, budget) = (Store::in_memory(false), MemoryBudget::new(BUDGET_BYTES));
        store.set_memory_budget(&budget);
        let context = ExecutionContext::new(CancelFlag::default(), None, budget, None);
        Self { graph: get_latest_graph(&store), context, build_count: Cell::new(0) }
    }

    fn load(&self, name: &str, size_bytes: usize) -> Arc<usize> {
        let build = || Ok(self.build_count.replace(self.build_count.get() + 1));
        self.graph.get_or_build_derived(name, 0, |_| size_bytes, build).unwrap()
    }
}

#[test]
fn least_recently_used_entries_are_evicted_unless_in_use_or_shared_state() {
    let harness = CacheHarness::new();
    harness.graph.get_shared_state::<AtomicU32>().store(7, Relaxed);
    let (in_use, recent) = (harness.load("in use", 100_000), *harness.load("recent", 100_000));
    let load_other = |index: usize| {
        assert_eq!(*harness.load("recent", 100_000), recent);
        Arc::downgrade(&harness.load(&index.to_string(), 100_000))
    };
    let others: Vec<_> = (0..50).map(load_other).collect();
    let retained: Vec<_> = (0..50).filter(|&index| others[index].strong_count() > 0).collect();
    assert_eq!(retained, [47, 48, 49]);
    assert_eq!(harness.load("in use", 100_000), in_use);
    assert_eq!(harness.graph.get_shared_state::<AtomicU32>().load(Relaxed), 7);
}

#[test]
fn entry_larger_than_budget_is_built_once() {
    let harness = CacheHarness::new();
    for statement_index in 0..10 {
        let _memory = harness.context.reserve_memory(BUDGET_BYTES / 4).unwrap();
        harness.load(&format!("metadata {statement_index}"), 1000);
        harness.load("model", 3 * BUDGET_BYTES);
    }
    assert_eq!(harness.build_count.get(), 11);
}

#[test]
fn reservation_takes_memory_from_cache() {
    let harness = CacheHarness::new();
    let entries = ["old", "new"].map(|name| Arc::downgrade(&harness.load(name, 200_000)));
    let _memory = harness.context.reserve_memory(700_000).unwrap();
    assert_eq!(entries.each_ref().map(|entry| entry.strong_count()), [0, 1]);
}
