//! The interface of a running operator.

use surmise_common::Result;

use super::batch::{BatchConsumer, RowBatch};

/// A running operator. `push` returns false as soon as `next` does.
pub(crate) trait Stage: Send {
    fn push(&mut self, batch: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool>;

    /// Signals the end of the input.
    fn finish(&mut self, _next: &mut BatchConsumer<'_>) -> Result<()> {
        Ok(())
    }
}

pub(crate) type BoxedStage<'a> = Box<dyn Stage + 'a>;

impl<F: FnMut(RowBatch, &mut BatchConsumer<'_>) -> Result<bool> + Send> Stage for F {
    fn push(&mut self, batch: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        self(batch, next)
    }
}

/// Wraps a closure as a stage that buffers no rows.
pub(crate) fn streaming_stage<'a>(
    push: impl FnMut(RowBatch, &mut BatchConsumer<'_>) -> Result<bool> + Send + 'a,
) -> BoxedStage<'a> {
    Box::new(push)
}
