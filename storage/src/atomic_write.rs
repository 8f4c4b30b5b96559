//! Atomic file writes.

use std::fs::File;
use std::path::Path;

use surmise_common::{Error, ErrorKind, Result};

/// Calls `write` to create a file or directory at a temporary path beside `path`, then renames it durably: after a
/// crash `path` is either complete or unchanged. Unless `replace` is set, a concurrently created file is kept.
pub fn write_atomically(path: &Path, replace: bool, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let directory = path.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if !directory.is_dir() {
        return Err(Error::new(
            ErrorKind::Io,
            format!("the directory {} does not exist. Create it first", directory.display()),
        ));
    }
    let temp_directory = tempfile::Builder::new().prefix(".surmise-").tempdir_in(directory)?;
    let temp_path = temp_directory.path().join("temp");
    write(&temp_path)?;
    let existing = path.metadata().ok();
    if let Some(existing) = existing.as_ref().filter(|existing| existing.is_file() && temp_path.is_file()) {
        std::fs::set_permissions(&temp_path, existing.permissions())?;
    }
    if replace || temp_path.is_dir() || existing.is_some_and(|existing| existing.len() == 0) {
        std::fs::rename(&temp_path, path)?;
    } else if let Err(persist_error) = tempfile::TempPath::try_from_path(temp_path)?.persist_noclobber(path)
        && persist_error.error.kind() != std::io::ErrorKind::AlreadyExists
    {
        return Err(persist_error.error.into());
    }
    sync_directory(directory)
}

/// Makes the entries of `directory` durable.
pub(crate) fn sync_directory(directory: &Path) -> Result<()> {
    if cfg!(unix) {
        File::open(directory)?.sync_all()?;
    }
    Ok(())
}
