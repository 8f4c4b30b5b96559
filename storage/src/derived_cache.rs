//! The cache of values that are derived from the graph, such as decoded models and search indexes.
//!
//! Entries are evicted in least-recently-used order, except those that a statement is using: evicting them would free
//! nothing. The largest entry does not count towards the capacity, so that a model larger than the cache is not
//! displaced by the small entries that are read along with it.

use std::any::{Any, TypeId};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use surmise_common::{EvictableCache, MemoryBudget};

type SharedValue = Arc<dyn Any + Send + Sync>;

/// The estimated size of an entry without its value.
const ENTRY_OVERHEAD_BYTES: usize = 256;

struct CacheEntry {
    /// The revision of the data that the value was derived from.
    revision: u64,
    value: SharedValue,
    size_bytes: usize,
    last_access: u64,
}

#[derive(Default)]
struct CacheState {
    entries: FxHashMap<String, CacheEntry>,
    size_bytes: usize,
    access_count: u64,
}

/// Shared by all the snapshots of a database.
#[derive(Default)]
pub(crate) struct DerivedCache {
    state: Mutex<CacheState>,
    budget: OnceLock<Arc<MemoryBudget>>,
    /// Values that cannot be rebuilt, and are therefore never evicted.
    pinned: Mutex<FxHashMap<TypeId, SharedValue>>,
}

impl DerivedCache {
    pub fn set_budget(self: &Arc<Self>, budget: &Arc<MemoryBudget>) {
        let cache: Weak<Self> = Arc::downgrade(self);
        self.budget.get_or_init(|| budget.clone()).register_cache(cache);
    }

    pub fn get<T: Any + Send + Sync>(&self, name: &str, revision: u64) -> Option<Arc<T>> {
        let state = &mut *self.state.lock();
        let entry = state.entries.get_mut(name).filter(|entry| entry.revision == revision)?;
        state.access_count += 1;
        entry.last_access = state.access_count;
        entry.value.clone().downcast().ok()
    }

    pub fn insert(&self, name: &str, revision: u64, value: SharedValue, value_bytes: usize) {
        let size_bytes = value_bytes + ENTRY_OVERHEAD_BYTES;
        let _replaced = self.update_state(|state| {
            (state.size_bytes, state.access_count) = (state.size_bytes + size_bytes, state.access_count + 1);
            let entry = CacheEntry { revision, value, size_bytes, last_access: state.access_count };
            state.entries.insert(name.to_owned(), entry)
        });
        if let Some(capacity) = self.budget.get().map(|budget| budget.cache_capacity()) {
            self.evict_while(|state| {
                let largest_bytes = || state.entries.values().map(|entry| entry.size_bytes).max().unwrap_or(0);
                state.size_bytes > capacity && state.size_bytes - largest_bytes() > capacity
            });
        }
    }

    pub fn remove(&self, name: &str) {
        self.update_state(|state| state.entries.remove(name));
    }

    pub fn get_or_create_pinned<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let value = self.pinned.lock().entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default())).clone();
        value.downcast().expect("a pinned value has the type of its key")
    }

    /// Calls `update`, which returns the entry that it removed, and reports the new size to the budget. The entry is
    /// returned so that it is dropped outside the lock.
    fn update_state(&self, update: impl FnOnce(&mut CacheState) -> Option<CacheEntry>) -> Option<CacheEntry> {
        let state = &mut *self.state.lock();
        let removed = update(state);
        state.size_bytes -= removed.as_ref().map_or(0, |entry| entry.size_bytes);
        if let Some(budget) = self.budget.get() {
            budget.set_cached_bytes(state.size_bytes);
        }
        removed
    }

    /// Evicts one entry at a time, because dropping one may release the others that it references.
    fn evict_while(&self, is_too_large: impl Fn(&CacheState) -> bool) {
        let evict_oldest = |state: &mut CacheState| {
            if !is_too_large(state) {
                return None;
            }
            let unused = state.entries.iter().filter(|(_, entry)| Arc::strong_count(&entry.value) == 1);
            let name = unused.min_by_key(|(_, entry)| entry.last_access)?.0.clone();
            state.entries.remove(&name)
        };
        while self.update_state(evict_oldest).is_some() {}
    }
}

impl EvictableCache for DerivedCache {
    fn shrink_to(&self, max_bytes: usize) {
        self.evict_while(|state| state.size_bytes > max_bytes);
    }
}
