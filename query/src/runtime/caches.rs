//! Caches of expression evaluation.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use surmise_common::CompiledPattern;

use super::key_interner::KeyInterner;
use super::keys::KeyBuffer;
use crate::datum::List;

/// Caches shared by all rows of one execution.
#[derive(Default)]
pub(crate) struct ExpressionCaches {
    pub patterns: Mutex<FxHashMap<Arc<str>, Arc<CompiledPattern>>>,
    /// The most recently searched lists, oldest first.
    pub lists: Mutex<Vec<SearchedList>>,
}

pub(crate) struct SearchedList {
    pub items: List,
    pub search_count: usize,
    pub set: Option<KeyInterner>,
    /// Reusable buffer for the lookup key.
    pub lookup_key: KeyBuffer,
}
