//! The regular expressions of `=~` and of string functions, with errors for invalid ones.

use std::sync::Arc;

use regex_automata::meta::Regex;
use surmise_common::{CompiledPattern, Error, Pattern, Result};

pub fn parse_pattern(pattern: &str) -> Result<Pattern> {
    if pattern.contains('\u{8}') {
        return Err(invalid_pattern_error("`\\b` in a string is a backspace. Write `\\\\b`"));
    }
    Pattern::new(pattern).map_err(invalid_pattern_error)
}

pub(crate) fn compile_pattern(pattern: &str) -> Result<Arc<CompiledPattern>> {
    parse_pattern(pattern)?.compile().map(Arc::new).map_err(invalid_pattern_error)
}

/// Compiles `pattern` for an unanchored search.
pub(crate) fn compile_search(pattern: &str) -> Result<Regex> {
    parse_pattern(pattern)?;
    Regex::new(pattern).map_err(|_| invalid_pattern_error("it needs too much memory"))
}

fn invalid_pattern_error(cause: impl std::fmt::Display) -> Error {
    Error::query(format!("invalid regular expression: {cause}"))
}
