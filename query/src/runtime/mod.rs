//! The data structures that expression evaluation and the operators share.

pub(crate) mod batch;
pub(crate) mod caches;
pub(crate) mod context;
pub(crate) mod key_interner;
pub(crate) mod keys;
pub(crate) mod memory;
pub(crate) mod stage;
pub(crate) mod topology;
pub(crate) mod typed_array;

use surmise_common::Result;

/// Returns the value in `slot`, initializing it with `init` if it is `None`.
#[inline]
pub(crate) fn get_or_try_init<T>(slot: &mut Option<T>, init: impl FnOnce() -> Result<T>) -> Result<&mut T> {
    Ok(match slot {
        Some(value) => value,
        empty => empty.insert(init()?),
    })
}
