//! The default memory budget of statements.

use std::sync::LazyLock;

/// Returns half of the machine, container or `ulimit` memory limit. The rest is for the loaded graph and the allocator.
pub(crate) fn get_default_budget() -> usize {
    static BUDGET: LazyLock<usize> = LazyLock::new(|| {
        let limit_bytes = [get_total_memory(), get_process_limit()].into_iter().flatten().min();
        limit_bytes.and_then(|bytes| usize::try_from(bytes / 2).ok()).unwrap_or(usize::MAX)
    });
    *BUDGET
}

fn get_total_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    Some(system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)).filter(|&bytes| bytes > 0)
}

/// Returns half of the lower of `RLIMIT_AS` and `RLIMIT_DATA`, because both also count reserved, unused address space.
#[cfg(unix)]
fn get_process_limit() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    [Resource::As, Resource::Data]
        .into_iter()
        .filter_map(|resource| getrlimit(resource).current)
        .min()
        .map(|bytes| bytes / 2)
}

#[cfg(not(unix))]
fn get_process_limit() -> Option<u64> {
    None
}
