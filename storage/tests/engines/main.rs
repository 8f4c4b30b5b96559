//! One suite, run on both engines.

mod cache;
mod cancellation;
mod corruption;
mod model;
mod scaling;
mod transactions;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use surmise_common::{ExecutionContext, Result};
use surmise_storage::{EngineKind, Graph, NodeId, Store, TextWriter};

/// Runs `test` once for each engine, with a database path that does not exist yet.
fn for_each_engine(test: impl Fn(&TempDatabase)) {
    for engine in [EngineKind::Redb, EngineKind::Sled] {
        test(&TempDatabase::new(engine));
    }
}

struct TempDatabase {
    engine: EngineKind,
    path: PathBuf,
    directory: tempfile::TempDir,
}

impl TempDatabase {
    fn new(engine: EngineKind) -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { engine, path: directory.path().join("test.surmise"), directory }
    }

    fn open(&self) -> Arc<Store> {
        Store::open(&self.path, Some(self.engine), false).unwrap()
    }
}

fn commit_change<T>(store: &Arc<Store>, change: impl FnOnce(&mut Graph) -> Result<T>) -> T {
    let mut transaction = store.begin_transaction(ExecutionContext::default()).unwrap();
    let result = change(transaction.graph_for_write().unwrap()).unwrap();
    transaction.commit().unwrap();
    result
}

fn add_document(graph: &mut Graph, node: NodeId, text: &str) -> Result<bool> {
    let mut writer = TextWriter::default();
    let is_added = writer.add_document(graph, node, text, None)?;
    writer.finish(graph, &ExecutionContext::default()).map(|()| is_added)
}

fn get_latest_graph(store: &Arc<Store>) -> Graph {
    store.begin_transaction(ExecutionContext::default()).unwrap().graph().clone()
}

fn get_file_size(path: &Path) -> u64 {
    path.metadata().unwrap().len()
}
