//! The cursor and limits of the recursive-descent parser, which never backtracks. Sibling modules hold the grammar.

use surmise_common::{Error, ErrorKind, Result};

use super::ast::{EdgeClauseSyntax, Expr, Identifier};
use super::lexer::{Token, TokenKind, tokenize};
use super::span::Span;
use crate::stack::STACK_SEGMENT_BYTES;

/// Bounds the height of the syntax tree, and so the stack depth of every traversal of it.
const MAX_NESTING: usize = 500;
const MAX_STATEMENT_BYTES: usize = 64 << 20;
/// Bounds the nesting of cloned subtrees, since each level doubles the size of the tree.
const MAX_CLONE_DEPTH: usize = 4;
/// The most characters of an unexpected token that an error message quotes.
const MAX_QUOTED_CHARS: usize = 30;
/// With less stack than this remaining, the parser allocates a new stack segment.
const PARSER_RED_ZONE_BYTES: usize = 64 << 10;

/// A subtree that was cloned to desugar a chained comparison.
struct ClonedSubtree {
    /// Its byte offset in the text.
    start: usize,
    /// The number of nested levels of clones, including this one.
    depth: usize,
}

pub(super) struct Parser<'a> {
    pub text: &'a str,
    pub edge_clauses: &'a [EdgeClauseSyntax],
    /// The first keywords of the registered clauses and commands, for suggestions.
    pub extension_keywords: Vec<&'static str>,
    tokens: Vec<Token>,
    cursor: usize,
    depth: usize,
    /// The maximum height of the subtrees parsed at the current depth.
    height: usize,
    cloned_subtrees: Vec<ClonedSubtree>,
    /// Whether a `|` after a label belongs to an enclosing comprehension.
    pub pipe_ends_expression: bool,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, edge_clauses: &'a [EdgeClauseSyntax]) -> Result<Self> {
        if text.len() > MAX_STATEMENT_BYTES {
            let message = "the statement is longer than 64 MiB. Pass large values as parameters, or use IMPORT";
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(Self {
            text,
            edge_clauses,
            extension_keywords: edge_clauses.iter().map(|syntax| syntax.keyword).collect(),
            tokens: tokenize(text)?,
            cursor: 0,
            depth: 0,
            height: 0,
            cloned_subtrees: Vec::new(),
            pipe_ends_expression: false,
        })
    }

    pub fn expect_end<T>(&self, tree: T) -> Result<T> {
        if self.is_at_end() { Ok(tree) } else { Err(self.make_expected_error("the end of the statement")) }
    }

    pub fn peek_token(&self, lookahead: usize) -> &Token {
        &self.tokens[(self.cursor + lookahead).min(self.tokens.len() - 1)]
    }

    /// Returns the lookahead offset of the token after the bracket that closes the one at `lookahead`.
    pub fn skip_brackets(&self, lookahead: usize) -> usize {
        self.peek_token(lookahead).closing_index + 1 - self.cursor
    }

    pub fn advance(&mut self) {
        self.cursor = (self.cursor + 1).min(self.tokens.len() - 1);
    }

    pub fn is_at_end(&self) -> bool {
        self.peek_token(0).kind == TokenKind::End
    }

    pub fn current_offset(&self) -> usize {
        self.peek_token(0).span.start
    }

    /// Returns the span from `start` to the end of the last consumed token.
    pub fn span_from(&self, start: usize) -> Span {
        Span { start, end: self.tokens[self.cursor.saturating_sub(1)].span.end.max(start) }
    }

    pub fn source_text(&self, span: Span) -> &'a str {
        &self.text[span.start..span.end]
    }

    /// Whether the token at offset `lookahead` is the symbol or keyword `expected`.
    pub fn is_token_at(&self, lookahead: usize, expected: &str) -> bool {
        let token = self.peek_token(lookahead);
        match token.kind {
            TokenKind::Symbol(symbol) => symbol == expected,
            TokenKind::Word => self.source_text(token.span).eq_ignore_ascii_case(expected),
            _ => false,
        }
    }

    pub fn is_token(&self, expected: &str) -> bool {
        self.is_token_at(0, expected)
    }

    pub fn is_name_at(&self, lookahead: usize) -> bool {
        matches!(self.peek_token(lookahead).kind, TokenKind::Word | TokenKind::QuotedName(_))
    }

    pub fn consume_token(&mut self, expected: &str) -> bool {
        let found = self.is_token(expected);
        self.cursor += usize::from(found);
        found
    }

    /// Returns the length of the longest prefix of `expected` that the next tokens match.
    pub fn count_matching_tokens(&self, expected: &[&str]) -> usize {
        expected.iter().enumerate().take_while(|(lookahead, word)| self.is_token_at(*lookahead, word)).count()
    }

    /// Consumes the whole sequence `expected` if it matches, and otherwise nothing.
    pub fn consume_tokens(&mut self, expected: &[&str]) -> bool {
        let found = self.count_matching_tokens(expected) == expected.len();
        self.cursor += if found { expected.len() } else { 0 };
        found
    }

    pub fn expect_token(&mut self, expected: &str) -> Result<()> {
        if self.consume_token(expected) { Ok(()) } else { Err(self.make_expected_error(&format!("`{expected}`"))) }
    }

    pub fn parse_identifier(&mut self, description: &str) -> Result<Identifier> {
        let span = self.peek_token(0).span;
        let text = match &self.peek_token(0).kind {
            TokenKind::Word => self.source_text(span).to_owned(),
            TokenKind::QuotedName(name) => name.clone(),
            _ => return Err(self.make_expected_error(description)),
        };
        self.advance();
        Ok(Identifier { text, span })
    }

    /// Parses one or more comma-separated items.
    pub fn parse_comma_separated<T>(&mut self, parse_item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![parse_item(self)?];
        while self.consume_token(",") {
            items.push(parse_item(self)?);
        }
        Ok(items)
    }

    /// Parses zero or more comma-separated items, then `close`.
    pub fn parse_comma_separated_until<T>(
        &mut self,
        close: &str,
        parse_item: fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items = if self.is_token(close) { Vec::new() } else { self.parse_comma_separated(parse_item)? };
        if self.consume_token(close) { Ok(items) } else { Err(self.make_expected_error(&format!("`,` or `{close}`"))) }
    }

    /// Parses `keyword` and an expression, if the next token is `keyword`.
    pub fn parse_expression_after(&mut self, keyword: &str) -> Result<Option<Expr>> {
        self.consume_token(keyword).then(|| self.parse_expression()).transpose()
    }

    /// Runs `parse` one level deeper in the tree, checking the nesting limit.
    pub fn parse_nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer_height = std::mem::take(&mut self.height);
        self.depth += 1;
        self.check_nesting()?;
        let tree = stacker::maybe_grow(PARSER_RED_ZONE_BYTES, STACK_SEGMENT_BYTES, || parse(self))?;
        self.depth -= 1;
        self.height = outer_height.max(self.height + 1);
        Ok(tree)
    }

    /// Records that the last parsed subtree gets a new parent, as in `a + b + c`.
    pub fn increment_height(&mut self) -> Result<()> {
        self.height += 1;
        self.check_nesting()
    }

    /// Records that the subtree at `span` is cloned. Fails if clones nest deeper than `MAX_CLONE_DEPTH`.
    pub fn record_subtree_clone(&mut self, span: Span) -> Result<()> {
        let mut clone_depth = 1;
        while let Some(inner) = self.cloned_subtrees.pop_if(|subtree| subtree.start >= span.start) {
            clone_depth = clone_depth.max(inner.depth + 1);
        }
        self.cloned_subtrees.push(ClonedSubtree { start: span.start, depth: clone_depth });
        if clone_depth > MAX_CLONE_DEPTH {
            Err(self.make_error_at(span, "chained comparisons are nested too deeply. Use AND"))
        } else {
            Ok(())
        }
    }

    fn check_nesting(&self) -> Result<()> {
        if self.depth + self.height <= MAX_NESTING {
            return Ok(());
        }
        let message = format!("the statement is nested more than {MAX_NESTING} levels deep. Split it with WITH");
        Err(Error::new(ErrorKind::Limit, self.make_error_at_cursor(&message).message()))
    }

    pub fn make_error_at(&self, span: Span, message: &str) -> Error {
        span.to_error(self.text, "SyntaxError.UnexpectedSyntax", message)
    }

    pub fn make_error_at_cursor(&self, message: &str) -> Error {
        self.make_error_at(self.peek_token(0).span, message)
    }

    pub fn make_expected_error(&self, description: &str) -> Error {
        self.make_expected_error_with_hint(description, &[])
    }

    /// Like [`Self::make_expected_error`], but suggests the closest of `keywords`.
    pub fn make_expected_error_with_hint(&self, description: &str, keywords: &[&str]) -> Error {
        if self.is_at_end() {
            return self.make_error_at_cursor(&format!("expected {description}, but the statement ends here"));
        }
        let found: String = self.source_text(self.peek_token(0).span).chars().take(MAX_QUOTED_CHARS).collect();
        let hint = match found.to_uppercase().as_str() {
            _ if keywords.is_empty() => String::new(),
            "SELECT" => " Write MATCH (n:Label) RETURN n".to_owned(),
            "GROUP" => " RETURN groups by the items that are not aggregates".to_owned(),
            "WHERE" => " WHERE follows a pattern or WITH, and comes before TOP".to_owned(),
            word if keywords.contains(&word) => " It is not allowed here".to_owned(),
            _ => surmise_common::format_suggestion(&found, keywords.iter().copied()),
        };
        let period = if hint.is_empty() { "" } else { "." };
        self.make_error_at_cursor(&format!("expected {description}, found `{found}`{period}{hint}"))
    }
}
