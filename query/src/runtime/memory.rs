//! Memory accounting for operators.

use surmise_common::{ExecutionContext, Reservation, Result};

/// Charges an operator's allocations to the memory budget and tracks their total.
pub(crate) struct MemoryTracker {
    reservation: Reservation,
    pub total_bytes: usize,
}

impl MemoryTracker {
    pub fn new(context: &ExecutionContext) -> Result<Self> {
        Ok(Self { reservation: context.reserve_memory(0)?, total_bytes: 0 })
    }

    #[inline]
    pub fn charge_bytes(&mut self, bytes: usize) -> Result<()> {
        self.total_bytes += bytes;
        // Reserve 1.5 times `bytes` to cover the unused capacity of growing vectors.
        self.reservation.grow(bytes + bytes / 2)
    }
}
