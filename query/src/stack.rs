//! Growth of the stack, so that deep statements run on threads with small stacks.

/// With less stack than this remaining, the binder and the planner allocate a new stack segment.
pub(crate) const STACK_RED_ZONE_BYTES: usize = 128 << 10;
/// The size of each stack segment allocated while recursing over a syntax tree.
pub(crate) const STACK_SEGMENT_BYTES: usize = 1 << 20;

/// Runs `task` with enough stack for the deepest expression, regardless of the thread's stack size.
#[inline]
pub(crate) fn with_stack<T>(task: impl FnOnce() -> T) -> T {
    const RED_ZONE_BYTES: usize = 512 << 10;
    const SEGMENT_BYTES: usize = 4 << 20;
    stacker::maybe_grow(RED_ZONE_BYTES, SEGMENT_BYTES, task)
}
