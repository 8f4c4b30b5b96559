//! Splits a script at the semicolons outside strings, quoted names and comments.

use std::ops::Range;

use super::lexemes::{Lexeme, LexemeKind, split_lexemes};

/// One statement of a script, without its `;` and the surrounding whitespace and comments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScriptStatement<'a> {
    /// The statement.
    pub text: &'a str,
    /// The byte offset of `text` in the script.
    pub offset: usize,
    /// Whether it is terminated by `;`. Only the last statement can be unterminated.
    pub terminated: bool,
}

/// Returns the statements of `script` in order, omitting empty ones.
pub fn split_script(script: &str) -> Vec<ScriptStatement<'_>> {
    let mut statements = Vec::new();
    let (mut current, mut offset): (Option<Range<usize>>, _) = (None, 0);
    let statement =
        |range: Range<usize>, terminated| ScriptStatement { offset: range.start, text: &script[range], terminated };
    for Lexeme { kind, text } in split_lexemes(script) {
        if text == ";" {
            statements.extend(current.take().map(|range| statement(range, true)));
        } else if !matches!(kind, LexemeKind::Space | LexemeKind::Comment) {
            // An unclosed comment counts as a statement, so that the parser reports it.
            current.get_or_insert(offset..offset).end = offset + text.len();
        }
        offset += text.len();
    }
    statements.extend(current.map(|range| statement(range, false)));
    statements
}

/// Whether `input` has no unterminated statement, so that a shell should run it instead of reading another line.
pub fn is_complete(input: &str) -> bool {
    split_script(input).last().is_none_or(|statement| statement.terminated)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semicolons_in_strings_and_comments_do_not_split() {
        let statements = split_script("RETURN ';\\';' /* ; */ ;; // it's\n RETURN `a;` // ;");
        let texts: Vec<_> = statements.iter().map(|statement| statement.text).collect();
        assert_eq!(texts, ["RETURN ';\\';'", "RETURN `a;`"]);
    }

    #[test]
    fn input_is_complete_after_its_semicolon() {
        assert!(is_complete("RETURN 1; // done") && is_complete(""));
        assert!(!is_complete("RETURN 1") && !is_complete("RETURN 'a;") && !is_complete("RETURN 1; /* ;"));
    }
}
