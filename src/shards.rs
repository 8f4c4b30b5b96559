//! The stages of a distributed extraction job: snapshot the database, score a shard on the snapshot, merge the result.

use std::path::Path;

use serde_json::{Map, Value as Json};
use surmise_common::parse_options;
use surmise_ext_extract::{ShardScorer, create_worker_snapshot, merge_scored_shard};
use surmise_storage::Store;

use crate::import::{ArticleUpdate, ImportContext, read_all_articles};
use crate::{Connection, Result, Rows, Value};

/// A serialized scored shard for [`Connection::merge_shard`], and the number of invalid articles that were skipped.
type ShardOutput = (Vec<u8>, u64);

#[doc(hidden)]
impl Connection {
    /// Writes a single-file snapshot, regardless of the storage engine. If `is_worker_snapshot`, it contains only the
    /// data that [`Self::score_shard`] needs.
    pub fn write_snapshot(&mut self, path: &Path, is_worker_snapshot: bool) -> Result<()> {
        self.with_transaction(|transaction, context| {
            context.require_file_access()?;
            let mut graph = transaction.graph().clone();
            if is_worker_snapshot {
                graph = create_worker_snapshot(&graph)?;
                graph.clear_article_index();
                surmise_ext_predict::remove_models(&mut graph)?;
            }
            Store::in_memory(false).write_backup(&graph, path, context)
        })
        .map(drop)
    }

    /// Reads articles from `path` as `IMPORT ARTICLES` would with `options`, and scores them. Also returns the notices.
    pub fn score_shard(
        &mut self,
        extractor: &str,
        path: &str,
        options: Map<String, Json>,
        keep_all: bool,
    ) -> Result<(ShardOutput, Vec<String>)> {
        let options = parse_options(options)?;
        self.with_transaction(|transaction, context| {
            let mut scorer = ShardScorer::new(extractor, keep_all, transaction.graph(), context)?;
            let mut import = ImportContext::new(path, None, options, context)?;
            read_all_articles(&mut import, &mut |update| match update {
                ArticleUpdate::Store(article) => scorer.push(*article),
                ArticleUpdate::Delete(id) => scorer.remove(id),
            })?;
            Ok((scorer.finish()?, import.counts.skipped))
        })
    }

    /// Stores `scored_shard` atomically, as one statement.
    pub fn merge_shard(&mut self, scored_shard: &[u8]) -> Result<Rows> {
        let ((stored, omitted_count), _) = self.with_transaction(|transaction, context| {
            merge_scored_shard(scored_shard, transaction.graph_for_write()?, context)
        })?;
        let counts = [
            ("added", stored.added),
            ("updated", stored.updated),
            ("unchanged", stored.unchanged),
            ("left_out", omitted_count),
        ];
        Ok(Rows::from_single_row(counts.map(|(name, count)| (name, Value::Int(count as i64)))))
    }
}
