//! Finds the boundaries of tokens. The lexer, the script splitter and syntax highlighting all use it.

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 30] = [
    "<=", ">=", "<>", "!=", "=~", "+=", "..", "||", "(", ")", "[", "]", "{", "}", ",", ".", ":", ";", "|", "&", "+",
    "-", "*", "/", "%", "^", "=", "<", ">", "!",
];

/// The class of a piece of text, for tools that must accept incomplete statements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LexemeKind {
    Space,
    Comment,
    /// A comment without its `*/`.
    UnclosedComment,
    Text,
    Number,
    Parameter,
    /// A keyword or an identifier, with or without backticks.
    Name,
    /// An operator, a delimiter or an invalid character.
    Symbol,
}

/// A token, a comment or a run of whitespace, valid or not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lexeme<'a> {
    pub kind: LexemeKind,
    pub text: &'a str,
}

/// Splits `text` into lexemes whose concatenation equals `text`. It never fails.
pub fn split_lexemes(mut text: &str) -> impl Iterator<Item = Lexeme<'_>> {
    std::iter::from_fn(move || {
        let lexeme = scan_lexeme(text)?;
        text = &text[lexeme.text.len()..];
        Some(lexeme)
    })
}

/// Returns the lexeme at the start of `text`, or `None` if `text` is empty.
#[inline]
fn scan_lexeme(text: &str) -> Option<Lexeme<'_>> {
    let first = text.chars().next()?;
    let (kind, length) = match (first, text.as_bytes().get(1)) {
        ('/', Some(b'/')) => (LexemeKind::Comment, measure_prefix(text, |c| c != '\n')),
        ('/', Some(b'*')) => match text[2..].find("*/") {
            Some(content_length) => (LexemeKind::Comment, content_length + "/**/".len()),
            None => (LexemeKind::UnclosedComment, text.len()),
        },
        ('\'' | '"', _) => (LexemeKind::Text, measure_quoted(text).unwrap_or(text.len())),
        ('0'..='9', _) | ('.', Some(b'0'..=b'9')) => (LexemeKind::Number, measure_number(text)),
        ('$', _) => (LexemeKind::Parameter, 1 + measure_name(&text[1..])),
        _ if first == '`' || is_identifier_char(first) => (LexemeKind::Name, measure_name(text)),
        _ if is_space(first) => (LexemeKind::Space, measure_prefix(text, is_space)),
        _ => (LexemeKind::Symbol, find_symbol(text).map_or(first.len_utf8(), str::len)),
    };
    Some(Lexeme { kind, text: &text[..length] })
}

pub(super) fn find_symbol(text: &str) -> Option<&'static str> {
    SYMBOLS.into_iter().find(|symbol| text.starts_with(symbol))
}

fn measure_prefix(text: &str, predicate: fn(char) -> bool) -> usize {
    text.find(|c| !predicate(c)).unwrap_or(text.len())
}

fn measure_name(text: &str) -> usize {
    if text.starts_with('`') {
        measure_quoted(text).unwrap_or(text.len())
    } else {
        measure_prefix(text, is_identifier_char)
    }
}

/// Returns the length of the string or quoted name at the start of `text`, with its quotes. `None` if it is unclosed.
pub(super) fn measure_quoted(text: &str) -> Option<usize> {
    let (bytes, mut offset) = (text.as_bytes(), 1);
    loop {
        match (bytes[0], *bytes.get(offset)?) {
            (b'`', b'`') if bytes.get(offset + 1) == Some(&b'`') => offset += 2,
            (b'\'' | b'"', b'\\') => offset += 2,
            (quote, byte) if quote == byte => return Some(offset + 1),
            _ => offset += 1,
        }
    }
}

/// Returns the length of the number at the start of `text`, including any letters that follow it.
fn measure_number(text: &str) -> usize {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut length = measure_prefix(text, is_digit);
    if let Some(fraction) = text[length..].strip_prefix('.').filter(|rest| rest.starts_with(is_digit)) {
        length += 1 + measure_prefix(fraction, is_digit);
    }
    if let Some(exponent) = text[length..].strip_prefix(['e', 'E']) {
        length += 1 + usize::from(exponent.starts_with(['+', '-']));
    }
    length + measure_prefix(&text[length..], is_identifier_char)
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

fn is_identifier_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
