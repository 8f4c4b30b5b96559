//! Classifies the tokens of a possibly incomplete statement, for highlighting and completion.

use surmise_query::syntax::lexemes::{Lexeme, LexemeKind, split_lexemes};

use super::builtins::KEYWORDS;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TokenKind {
    Comment,
    Text,
    Number,
    Parameter,
    Keyword,
    /// A label or an edge type.
    Label,
    Name,
    Space,
    Symbol,
}

#[derive(Clone, Copy, serde::Serialize)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    /// The innermost bracket that is open after this token.
    #[serde(skip)]
    pub enclosing_bracket: Option<char>,
}

impl Token<'_> {
    pub fn is_significant(&self) -> bool {
        !matches!(self.kind, TokenKind::Space | TokenKind::Comment)
    }

    /// Returns whether a name after this token is a label or an edge type.
    pub fn starts_label(&self) -> bool {
        self.text == ":" && self.enclosing_bracket != Some('{')
    }
}

/// Splits `text` into tokens whose concatenation equals `text`.
pub fn tokenize(text: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut open_brackets) = (Vec::new(), Vec::new());
    let (mut after_dot, mut expects_label, mut after_label) = (false, false, false);
    for Lexeme { kind, text } in split_lexemes(text) {
        match text {
            "(" | "[" | "{" => open_brackets.extend(text.chars()),
            ")" | "]" | "}" => _ = open_brackets.pop(),
            ";" => open_brackets.clear(),
            _ => {}
        }
        let kind = match kind {
            LexemeKind::Name if expects_label => TokenKind::Label,
            LexemeKind::Name if !after_dot && KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text)) => {
                TokenKind::Keyword
            }
            LexemeKind::Name => TokenKind::Name,
            LexemeKind::Space => TokenKind::Space,
            LexemeKind::Comment | LexemeKind::UnclosedComment => TokenKind::Comment,
            LexemeKind::Text => TokenKind::Text,
            LexemeKind::Number => TokenKind::Number,
            LexemeKind::Parameter => TokenKind::Parameter,
            LexemeKind::Symbol => TokenKind::Symbol,
        };
        let token = Token { kind, text, enclosing_bracket: open_brackets.last().copied() };
        if token.is_significant() {
            expects_label = token.starts_label() || text == "|" && after_label;
            (after_dot, after_label) = (text == ".", kind == TokenKind::Label);
        }
        tokens.push(token);
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::TokenKind::*;
    use super::*;

    #[test]
    fn keywords_are_not_recognized_in_strings_labels_or_properties() {
        let text = "match (n:Model|B {k: 'it\\'s; WHERE'}) return n.end, 1.5 /* open";
        let found = tokenize(text);
        assert_eq!(found.iter().map(|token| token.text).collect::<String>(), text);
        let texts_of_kind =
            |kind| found.iter().filter(|token| token.kind == kind).map(|token| token.text).collect::<Vec<_>>();
        assert_eq!([texts_of_kind(Keyword), texts_of_kind(Label)], [["match", "return"], ["Model", "B"]]);
        assert_eq!(
            [texts_of_kind(Text), texts_of_kind(Number), texts_of_kind(Comment)],
            [["'it\\'s; WHERE'"], ["1.5"], ["/* open"]]
        );
    }
}
