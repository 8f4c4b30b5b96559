//! Catches panics from libraries that do not validate their files and so may panic on a corrupt one.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static IS_CATCHING_PANICS: Cell<bool> = const { Cell::new(false) };
}

/// Returns whether this thread is inside [`catch_panic`], in which case a panic hook can suppress its output.
pub fn is_catching_panics() -> bool {
    IS_CATCHING_PANICS.get()
}

/// Runs `operation` and returns its result, or `None` if it panics.
pub fn catch_panic<T>(operation: impl FnOnce() -> T) -> Option<T> {
    let was_catching = IS_CATCHING_PANICS.replace(true);
    let result = catch_unwind(AssertUnwindSafe(operation));
    IS_CATCHING_PANICS.set(was_catching);
    result.ok()
}
