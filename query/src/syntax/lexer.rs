//! The lexer: validates lexemes and decodes their values.
//!
//! Keywords are lexed as `Word` tokens, because nearly all of them are also valid identifiers.

use surmise_common::{Error, Result};

use super::lexemes::{Lexeme, LexemeKind, find_symbol, measure_quoted, split_lexemes};
use super::span::Span;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum TokenKind {
    Word,
    QuotedName(String),
    Text(String),
    Parameter(String),
    /// Unsigned, because the magnitude of `i64::MIN` overflows `i64`, and the parser applies the sign.
    Int(u64),
    Float(f64),
    Symbol(&'static str),
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub kind: TokenKind,
    pub span: Span,
    /// For an opening bracket, the index of the matching closing bracket; otherwise that of the `End` token.
    pub closing_index: usize,
}

/// Returns the tokens of `text`, ending with [`TokenKind::End`].
pub(super) fn tokenize(text: &str) -> Result<Vec<Token>> {
    let mut tokens: Vec<Token> = Vec::with_capacity(32);
    let (mut open_brackets, mut span) = (Vec::new(), Span::default());
    for lexeme in split_lexemes(text) {
        span = Span { start: span.end, end: span.end + lexeme.text.len() };
        let Some(kind) = (TokenDecoder { text, span }).decode_lexeme(lexeme)? else { continue };
        let index = tokens.len();
        match kind {
            TokenKind::Symbol("(" | "[" | "{") => open_brackets.push(index),
            TokenKind::Symbol(")" | "]" | "}") => {
                open_brackets.pop().into_iter().for_each(|open_index| tokens[open_index].closing_index = index)
            }
            _ => {}
        }
        tokens.push(Token { kind, span, closing_index: usize::MAX });
    }
    let end_index = tokens.len();
    tokens.push(Token { kind: TokenKind::End, span: Span { start: span.end, ..span }, closing_index: end_index });
    tokens.iter_mut().for_each(|token| token.closing_index = token.closing_index.min(end_index));
    Ok(tokens)
}

/// Decodes the lexeme at `span` in the statement `text`.
struct TokenDecoder<'a> {
    text: &'a str,
    span: Span,
}

impl TokenDecoder<'_> {
    fn make_error(&self, code: &'static str, message: &str) -> Error {
        self.span.to_error(self.text, code, message)
    }

    fn make_syntax_error(&self, message: &str) -> Error {
        self.make_error("SyntaxError.UnexpectedSyntax", message)
    }

    /// Returns `None` for whitespace and comments.
    fn decode_lexeme(&self, Lexeme { kind, text }: Lexeme) -> Result<Option<TokenKind>> {
        Ok(Some(match kind {
            LexemeKind::Space | LexemeKind::Comment => return Ok(None),
            LexemeKind::UnclosedComment => return Err(self.make_syntax_error("this comment has no closing `*/`")),
            LexemeKind::Text => TokenKind::Text(self.decode_string(text)?),
            LexemeKind::Number => self.decode_number(text)?,
            LexemeKind::Name if text.starts_with('`') => TokenKind::QuotedName(self.decode_name(text)?),
            LexemeKind::Name => TokenKind::Word,
            // `$(` starts a dynamic label.
            LexemeKind::Parameter if text == "$" && self.text[self.span.end..].starts_with('(') => {
                TokenKind::Symbol("$")
            }
            LexemeKind::Parameter => match self.decode_name(&text[1..])? {
                name if name.is_empty() => {
                    return Err(self.make_syntax_error("expected the name of a parameter after `$`"));
                }
                name => TokenKind::Parameter(name),
            },
            LexemeKind::Symbol => TokenKind::Symbol(find_symbol(text).ok_or_else(|| {
                let code = if text.is_ascii() {
                    "SyntaxError.UnexpectedSyntax"
                } else {
                    "SyntaxError.InvalidUnicodeCharacter"
                };
                self.make_error(code, &format!("the character '{}' is allowed only in a string", text.escape_debug()))
            })?),
        }))
    }

    fn decode_number(&self, literal: &str) -> Result<TokenKind> {
        let (radix, digits) = match literal.split_at_checked(2) {
            Some(("0x" | "0X", digits)) => (16, digits),
            Some(("0o", digits)) => (8, digits),
            _ => (10, literal),
        };
        if !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)) {
            return Ok(TokenKind::Int(u64::from_str_radix(digits, radix).unwrap_or(u64::MAX)));
        }
        match literal.parse::<f64>() {
            Ok(value) if value.is_finite() => Ok(TokenKind::Float(value)),
            Ok(_) => Err(self.make_error("SyntaxError.FloatingPointOverflow", "this number is too large for a float")),
            Err(_) if self.text[self.span.end..].starts_with(':') => {
                Err(self.make_syntax_error("a name that starts with a digit needs backticks"))
            }
            Err(_) => Err(self.make_error("SyntaxError.InvalidNumberLiteral", &format!("`{literal}` is not a number"))),
        }
    }

    fn decode_name(&self, literal: &str) -> Result<String> {
        if !literal.starts_with('`') {
            return Ok(literal.to_owned());
        }
        let length =
            measure_quoted(literal).ok_or_else(|| self.make_syntax_error("this name has no closing backtick"))?;
        Ok(literal[1..length - 1].replace("``", "`"))
    }

    fn decode_string(&self, literal: &str) -> Result<String> {
        let length =
            measure_quoted(literal).ok_or_else(|| self.make_syntax_error("this string has no closing quote"))?;
        let (mut rest, mut text) = (&literal[1..length - 1], String::new());
        while let Some((plain, escape)) = rest.split_once('\\') {
            text += plain;
            let mut chars = escape.chars();
            let escaped = chars.next();
            rest = chars.as_str();
            match escaped {
                Some('b') => text.push('\u{8}'),
                Some('f') => text.push('\u{c}'),
                Some('n') => text.push('\n'),
                Some('r') => text.push('\r'),
                Some('t') => text.push('\t'),
                Some('u') => text.push(self.decode_unicode_escape(&mut rest, 4)?),
                Some('U') => text.push(self.decode_unicode_escape(&mut rest, 8)?),
                Some(c @ ('\\' | '\'' | '"')) => text.push(c),
                // Any other backslash is kept literally, as a regular expression such as '\d' requires.
                other => text.extend(['\\'].into_iter().chain(other)),
            }
        }
        Ok(text + rest)
    }

    /// Consumes the digits of an escape from `rest`, and those of a following low surrogate.
    fn decode_unicode_escape(&self, rest: &mut &str, digit_count: usize) -> Result<char> {
        let mut code = consume_hex_digits(rest, digit_count);
        if let Some(high @ 0xD800..0xDC00) = code
            && let Some(next_escape) = rest.strip_prefix("\\u")
        {
            *rest = next_escape;
            let low = consume_hex_digits(rest, 4).filter(|low| (0xDC00..0xE000).contains(low));
            code = low.map(|low| 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00));
        }
        code.and_then(char::from_u32).ok_or_else(|| {
            let message = "this string has an invalid Unicode escape. Write `\\\\` for a backslash";
            self.make_error("SyntaxError.InvalidUnicodeLiteral", message)
        })
    }
}

fn consume_hex_digits(rest: &mut &str, digit_count: usize) -> Option<u32> {
    let digits = rest.get(..digit_count).filter(|text| text.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
    *rest = &rest[digit_count..];
    u32::from_str_radix(digits, 16).ok()
}
