//! Tilde expansion of user-supplied paths.

use std::path::PathBuf;

/// Returns the home directory and the path relative to it, if `path` starts with `~/`.
pub fn split_home_prefix(path: &str) -> Option<(PathBuf, &str)> {
    let relative_path = path.strip_prefix('~')?.strip_prefix(std::path::is_separator)?;
    Some((std::env::home_dir()?, relative_path.trim_start_matches(std::path::is_separator)))
}

/// Returns `path` with a leading `~/` replaced by the home directory.
pub fn expand_home(path: &str) -> PathBuf {
    split_home_prefix(path).map_or_else(|| path.into(), |(home, relative_path)| home.join(relative_path))
}
