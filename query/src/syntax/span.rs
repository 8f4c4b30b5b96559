//! Positions in a statement's text, and errors that point at them.

use surmise_common::Error;

/// A byte range in a statement's text. All spans compare equal, so that syntax trees compare structurally.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl PartialEq for Span {
    fn eq(&self, _other: &Self) -> bool {
        true
    }
}

impl Span {
    /// Returns an error that locates this span in `text` by line, column and a caret.
    pub fn to_error(self, text: &str, code: &'static str, message: impl std::fmt::Display) -> Error {
        const CONTEXT_CHARS: usize = 60;
        let (before, after) = text.split_at(self.start);
        let line = before.matches('\n').count() + 1;
        let before = before.rsplit('\n').next().unwrap_or_default();
        let column = before.chars().count();
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let left: String = before.chars().skip(column.saturating_sub(CONTEXT_CHARS)).map(printable).collect();
        let right: String =
            after.lines().next().unwrap_or_default().chars().take(CONTEXT_CHARS).map(printable).collect();
        let indent = " ".repeat(column.min(CONTEXT_CHARS));
        Error::query(format!("line {line}, column {}: {message}\n  {left}{right}\n  {indent}^", column + 1))
            .with_code(code)
    }
}
