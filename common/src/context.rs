//! The execution context of a statement: its cancel flag, deadline, memory budget and observer.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Result};

/// Receives a statement's notices and progress events. It may be called from any thread.
pub trait Observer: Send + Sync {
    /// Called with an informational `message` for the user.
    fn notice(&self, _message: &str) {}
    /// Called when a long-running task starts, with `total` steps if known. Tasks end in reverse order of their start.
    fn task_started(&self, _name: &str, _total: Option<u64>) {}
    /// Called when the innermost task has completed `steps` more steps.
    fn task_advanced(&self, _steps: u64) {}
    /// Called when the innermost task ends.
    fn task_ended(&self) {}
}

/// Cancels a running statement from another thread or a signal handler.
#[derive(Clone, Debug, Default)]
pub struct CancelFlag(Arc<AtomicBool>);

impl CancelFlag {
    /// Requests cancellation of the running statement.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Clears the flag, so that later statements can run.
    pub fn reset(&self) {
        self.0.store(false, Relaxed);
    }
}

/// A cache that gives up memory when statements need it.
pub trait EvictableCache: Send + Sync {
    /// Evicts entries that are not in use until the cache holds at most `max_bytes`.
    fn shrink_to(&self, max_bytes: usize);
}

/// The memory that all the statements of one database share with its cache.
#[derive(Debug)]
pub struct MemoryBudget {
    limit: usize,
    used_bytes: AtomicUsize,
    cached_bytes: AtomicUsize,
    cache: OnceLock<Weak<dyn EvictableCache>>,
}

impl MemoryBudget {
    /// Creates a budget of `limit` bytes.
    pub fn new(limit: usize) -> Arc<Self> {
        let (used_bytes, cached_bytes, cache) = Default::default();
        Arc::new(Self { limit, used_bytes, cached_bytes, cache })
    }

    /// Sets the cache that is shrunk when reservations need its memory. Only the first call has an effect.
    pub fn register_cache(&self, cache: Weak<dyn EvictableCache>) {
        self.cache.get_or_init(|| cache);
    }

    /// Returns the number of bytes that the cache may keep: half of the budget, or what reservations leave of it.
    pub fn cache_capacity(&self) -> usize {
        (self.limit / 2).min(self.limit.saturating_sub(self.used_bytes.load(Relaxed)))
    }

    /// Records the size of the cache.
    pub fn set_cached_bytes(&self, bytes: usize) {
        self.cached_bytes.store(bytes, Relaxed);
    }

    /// Shrinks the cache to what reservations leave. While they use at most half of the budget it is left alone, so
    /// that an entry larger than the budget is not evicted by every statement.
    fn reclaim_cache_memory(&self) {
        let free_bytes = self.limit.saturating_sub(self.used_bytes.load(Relaxed));
        if free_bytes < self.cached_bytes.load(Relaxed).min(self.limit / 2)
            && let Some(cache) = self.cache.get().and_then(Weak::upgrade)
        {
            cache.shrink_to(free_bytes);
        }
    }
}

/// Bytes reserved from a [`MemoryBudget`], released on drop.
#[derive(Debug)]
#[must_use = "the bytes are released when this is dropped"]
pub struct Reservation {
    budget: Arc<MemoryBudget>,
    reserved_bytes: usize,
    /// The part of `reserved_bytes` not yet in use. Reserving ahead avoids contention on the shared counter.
    unused_bytes: usize,
}

/// A reservation grows by its current size clamped to this range, or by `1 / GROWTH_DIVISOR` of it if that is more.
const MIN_INCREMENT_BYTES: usize = 1 << 10;
const MAX_INCREMENT_BYTES: usize = 64 << 10;
const GROWTH_DIVISOR: usize = 1024;

impl Reservation {
    /// Reserves `bytes` more. On failure the reservation is unchanged.
    #[inline]
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.unused_bytes {
            self.acquire_from_budget(bytes - self.unused_bytes)?;
        }
        self.unused_bytes -= bytes;
        Ok(())
    }

    fn acquire_from_budget(&mut self, required_bytes: usize) -> Result<()> {
        let MemoryBudget { limit, used_bytes: used, .. } = &*self.budget;
        let try_acquire = |&bytes: &usize| {
            used.try_update(Relaxed, Relaxed, |current| current.checked_add(bytes).filter(|total| total <= limit))
                .is_ok()
        };
        let increment = self
            .reserved_bytes
            .clamp(MIN_INCREMENT_BYTES, MAX_INCREMENT_BYTES)
            .max(self.reserved_bytes / GROWTH_DIVISOR);
        let Some(bytes) = [required_bytes.max(increment), required_bytes].into_iter().find(try_acquire) else {
            let hint = "Reduce the amount of data that it processes, or raise --memory";
            let message = format!("the statement needs more than the budget of {} MB. {hint}", limit / 1_000_000);
            return Err(Error::new(ErrorKind::Limit, message).at("out of memory"));
        };
        (self.reserved_bytes, self.unused_bytes) = (self.reserved_bytes + bytes, self.unused_bytes + bytes);
        self.budget.reclaim_cache_memory();
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used_bytes.fetch_sub(self.reserved_bytes, Relaxed);
    }
}

/// Passed to every long-running or memory-intensive operation. The default has no limits and no observer.
#[derive(Clone)]
pub struct ExecutionContext {
    cancel_flag: CancelFlag,
    deadline: Option<Instant>,
    budget: Arc<MemoryBudget>,
    observer: Option<Arc<dyn Observer>>,
    file_access: bool,
    attachment: Option<Arc<dyn Any + Send + Sync>>,
}

impl Default for ExecutionContext {
    fn default() -> Self {
        Self::new(CancelFlag::default(), None, MemoryBudget::new(usize::MAX), None)
    }
}

impl ExecutionContext {
    /// Creates the context of a statement. `timeout` is measured from this call.
    pub fn new(
        cancel_flag: CancelFlag,
        timeout: Option<Duration>,
        budget: Arc<MemoryBudget>,
        observer: Option<Arc<dyn Observer>>,
    ) -> Self {
        Self {
            cancel_flag,
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            budget,
            observer,
            file_access: true,
            attachment: None,
        }
    }

    /// Enables or disables file and network access.
    #[must_use]
    pub fn with_file_access(self, file_access: bool) -> Self {
        Self { file_access, ..self }
    }

    /// Attaches a value of a higher layer, which this crate cannot name: the query engine's registered clauses.
    #[must_use]
    pub fn with_attachment(self, attachment: Arc<dyn Any + Send + Sync>) -> Self {
        Self { attachment: Some(attachment), ..self }
    }

    /// Returns the attached value, if it is a `T`.
    pub fn get_attachment<T: Any>(&self) -> Option<&T> {
        self.attachment.as_deref()?.downcast_ref()
    }

    /// Fails if file and network access is disabled. Call it before accessing either.
    pub fn require_file_access(&self) -> Result<()> {
        if self.file_access {
            return Ok(());
        }
        Err(Error::query("this statement needs file or network access, which the application has disabled"))
    }

    /// Fails if the statement was cancelled or its deadline has passed. Call it many times a second.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancel_flag.0.load(Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, "the statement was cancelled"));
        }
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(Error::new(ErrorKind::Cancelled, "the statement exceeded its timeout"));
        }
        Ok(())
    }

    /// Calls [`Self::check_cancelled`] in one of every 4,096 iterations of a loop whose body is too short to afford it.
    #[inline]
    pub fn check_cancelled_periodically(&self, iteration: usize) -> Result<()> {
        const ITERATIONS_PER_CHECK: usize = 4096;
        if iteration.is_multiple_of(ITERATIONS_PER_CHECK) { self.check_cancelled() } else { Ok(()) }
    }

    /// Reserves `bytes` from the budget. Call it before allocating them.
    pub fn reserve_memory(&self, bytes: usize) -> Result<Reservation> {
        let mut reservation = Reservation { budget: self.budget.clone(), reserved_bytes: 0, unused_bytes: 0 };
        reservation.grow(bytes)?;
        Ok(reservation)
    }

    /// Fails if allocating `bytes` would exceed the memory budget. Small allocations are not checked.
    #[inline]
    pub fn check_memory_available(&self, bytes: usize) -> Result<()> {
        const MIN_CHECKED_BYTES: usize = 1 << 16;
        if bytes < MIN_CHECKED_BYTES {
            return Ok(());
        }
        self.check_cancelled()?;
        self.reserve_memory(bytes).map(drop)
    }

    /// Returns the number of bytes that can still be reserved.
    pub fn available_memory(&self) -> usize {
        self.budget.limit.saturating_sub(self.budget.used_bytes.load(Relaxed))
    }

    /// Sends the informational `message` to the observer.
    pub fn emit_notice(&self, message: &str) {
        self.notify_observer(|observer| observer.notice(message));
    }

    /// Starts a progress task, which ends on drop. Start tasks on the statement's thread; advance them from any.
    pub fn start_task(&self, name: &str, total: Option<u64>) -> ProgressTask<'_> {
        self.notify_observer(|observer| observer.task_started(name, total));
        ProgressTask(self)
    }

    fn notify_observer(&self, callback: impl FnOnce(&dyn Observer)) {
        if let Some(observer) = &self.observer {
            callback(&**observer);
        }
    }
}

/// Reports the progress of a long-running operation to the observer.
pub struct ProgressTask<'a>(&'a ExecutionContext);

impl ProgressTask<'_> {
    /// Reports `steps` more completed steps. Fails if the statement was cancelled or timed out.
    pub fn advance(&self, steps: u64) -> Result<()> {
        self.0.notify_observer(|observer| observer.task_advanced(steps));
        self.0.check_cancelled()
    }
}

impl Drop for ProgressTask<'_> {
    fn drop(&mut self) {
        self.0.notify_observer(|observer| observer.task_ended());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reservation_can_use_entire_budget_and_is_released_on_drop() {
        let context = ExecutionContext::new(CancelFlag::default(), None, MemoryBudget::new(100_000), None);
        let mut reservation = context.reserve_memory(0).unwrap();
        assert_eq!(std::iter::repeat_with(|| reservation.grow(1)).take_while(Result::is_ok).count(), 100_000);
        drop(reservation);
        assert_eq!(context.available_memory(), 100_000);
    }
}
