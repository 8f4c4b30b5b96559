//! Finds the process that is writing to a database. The backends' locks record no owner, so this scans Linux's /proc.

use std::path::Path;

/// A process that has a database open for writing.
pub(super) struct LockOwner {
    pub pid: u32,
    pub name: String,
}

/// Returns the process that has `database_path`, or a file under it, open for writing, if it can be determined.
pub(super) fn find_lock_owner(database_path: &Path) -> Option<LockOwner> {
    let database_path = database_path.canonicalize().ok()?;
    Path::new("/proc").read_dir().ok()?.flatten().find_map(|process| {
        let pid: u32 = process.file_name().to_str()?.parse().ok()?;
        // A descriptor's link is writable if the descriptor is.
        let is_open_for_writing = |descriptor: &std::fs::DirEntry| {
            descriptor.path().read_link().is_ok_and(|file| file.starts_with(&database_path))
                && descriptor.metadata().is_ok_and(|link| !link.permissions().readonly())
        };
        process.path().join("fd").read_dir().ok()?.flatten().find(is_open_for_writing)?;
        Some(LockOwner { pid, name: std::fs::read_to_string(process.path().join("comm")).ok()?.trim().to_owned() })
    })
}
