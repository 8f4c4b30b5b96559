//! The batch stores that hold imported data and labels.

use std::collections::BTreeMap;

use surmise_common::Result;
use surmise_extract::Article;
use surmise_storage::BatchStore;

use crate::records::Stored;

/// The name of the store of articles.
pub const ARTICLES: &str = "articles";

/// Returns the articles of the batch at `batch_index` of the store [`ARTICLES`].
pub fn read_article_batch(store: BatchStore, batch_index: u32) -> Result<Vec<Article>> {
    Stored::read_batch(store, batch_index)
}

pub(crate) fn imported_store_name(extractor: &str) -> String {
    format!("given/{extractor}")
}

/// The labels of one batch, keyed by candidate id. `None` clears an imported label.
pub(crate) type ManualLabels = BTreeMap<String, Option<bool>>;
