//! The grammar of patterns, and the lookahead that distinguishes a pattern from a parenthesized expression.

use surmise_common::Result;

use super::ast::{
    EdgeDirection, EdgePattern, Identifier, LengthRange, NodePattern, Pattern, RepeatedPattern, ShortestPathMode,
};
use super::labels::LabelPredicate;
use super::lexer::TokenKind;
use super::parser::Parser;

impl Parser<'_> {
    /// Whether the tokens at offset `lookahead` form a node, an edge and the start of another node.
    pub fn is_pattern_at(&self, lookahead: usize) -> bool {
        if !self.is_token_at(lookahead, "(") {
            return false;
        }
        let inside = lookahead + 1 + usize::from(self.is_name_at(lookahead + 1));
        if ![")", ":", "{", "WHERE"].iter().any(|next| self.is_token_at(inside, next)) {
            return false;
        }
        let mut cursor = self.skip_brackets(lookahead);
        cursor += usize::from(self.is_token_at(cursor, "<"));
        if !self.is_token_at(cursor, "-") {
            return false;
        }
        cursor = if self.is_token_at(cursor + 1, "[") { self.skip_brackets(cursor + 1) } else { cursor + 1 };
        self.is_token_at(cursor, "-") && (self.is_token_at(cursor + 1, ">") || self.is_token_at(cursor + 1, "("))
    }

    pub fn is_at_shortest_path(&self) -> bool {
        (self.is_token("shortestPath") || self.is_token("allShortestPaths")) && self.is_token_at(1, "(")
    }

    pub fn parse_pattern(&mut self) -> Result<Pattern> {
        let start = self.current_offset();
        let variable = if self.is_token_at(1, "=") { Some(self.parse_identifier("a pattern")?) } else { None };
        self.consume_token("=");
        let (mut shortest, is_call) = (self.parse_path_selector()?, self.is_at_shortest_path());
        if is_call {
            shortest = Some(if self.is_token("shortestPath") { ShortestPathMode::One } else { ShortestPathMode::All });
            self.advance();
        }
        let mut paren_depth = 0;
        // The first parenthesis after `shortestPath` encloses its argument.
        while self.is_token("(")
            && self.is_token_at(1, "(")
            && (!self.is_at_repetition() || (is_call && paren_depth == 0))
        {
            self.advance();
            paren_depth += 1;
        }
        let mut pattern = self.parse_path_elements(shortest)?;
        (0..paren_depth).try_for_each(|_| self.expect_token(")"))?;
        (pattern.variable, pattern.span) = (variable, self.span_from(start));
        Ok(pattern)
    }

    fn is_at_repetition(&self) -> bool {
        self.is_token("(")
            && self.is_token_at(1, "(")
            && ["+", "*", "{"].iter().any(|quantifier| self.is_token_at(self.skip_brackets(0), quantifier))
    }

    /// Parses alternating nodes and edges. A repetition counts as an edge, and the nodes beside it are optional.
    fn parse_path_elements(&mut self, mut shortest: Option<ShortestPathMode>) -> Result<Pattern> {
        let start = self.current_offset();
        let (mut nodes, mut edges) = (Vec::new(), Vec::<EdgePattern>::new());
        loop {
            let follows_repetition = edges.last().is_some_and(|edge| edge.repeated.is_some());
            nodes.push(match self.is_at_repetition() || (follows_repetition && !self.is_token("(")) {
                true => NodePattern { span: self.peek_token(0).span, ..NodePattern::default() },
                false => self.parse_node_pattern()?,
            });
            if self.is_at_repetition() {
                edges.push(self.parse_nested(Self::parse_repetition)?);
            } else if self.is_token("-") || (self.is_token("<") && self.is_token_at(1, "-")) {
                edges.push(self.parse_edge_pattern(&mut shortest)?);
            } else {
                return Ok(Pattern { variable: None, shortest, nodes, edges, span: self.span_from(start) });
            }
        }
    }

    fn parse_repetition(&mut self) -> Result<EdgePattern> {
        let start = self.current_offset();
        self.expect_token("(")?;
        let (pattern, filter) = (self.parse_path_elements(None)?, self.parse_expression_after("WHERE")?);
        if pattern.edges.is_empty() || pattern.edges.iter().any(|edge| edge.length.is_some()) {
            return Err(self.make_error_at(pattern.span, "a repeated pattern needs one or more edges of fixed length"));
        }
        self.expect_token(")")?;
        Ok(EdgePattern {
            length: self.parse_edge_quantifier()?,
            repeated: Some(Box::new(RepeatedPattern { pattern, filter })),
            span: self.span_from(start),
            ..EdgePattern::default()
        })
    }

    /// Parses `ANY SHORTEST`, `SHORTEST 1` or `ALL SHORTEST`.
    fn parse_path_selector(&mut self) -> Result<Option<ShortestPathMode>> {
        let mode = if self.consume_tokens(&["ALL", "SHORTEST"]) {
            ShortestPathMode::All
        } else if self.consume_tokens(&["ANY", "SHORTEST"]) {
            ShortestPathMode::One
        } else if self.consume_token("SHORTEST") {
            if self.parse_length_bound() != Some(1) {
                return Err(self.make_error_at_cursor("expected SHORTEST 1, ANY SHORTEST or ALL SHORTEST"));
            }
            ShortestPathMode::One
        } else {
            return Ok(None);
        };
        let _ = self.consume_token("PATH") || self.consume_token("PATHS");
        Ok(Some(mode))
    }

    fn parse_element_variable(&mut self) -> Result<Option<Identifier>> {
        (self.is_name_at(0) && !self.is_token("WHERE")).then(|| self.parse_identifier("a variable")).transpose()
    }

    pub fn parse_node_pattern(&mut self) -> Result<NodePattern> {
        let start = self.current_offset();
        if !self.consume_token("(") {
            return Err(self.make_expected_error("a node in parentheses"));
        }
        let variable = self.parse_element_variable()?;
        let LabelPredicate { labels, tests: label_tests } = self.parse_labels(true)?;
        let properties = self.parse_properties()?;
        let filter = self.parse_expression_after("WHERE")?;
        self.expect_token(")")?;
        Ok(NodePattern { variable, labels, label_tests, properties, filter, span: self.span_from(start) })
    }

    /// Sets `shortest` for the form `-[* SHORTEST 1..3]-`.
    fn parse_edge_pattern(&mut self, shortest: &mut Option<ShortestPathMode>) -> Result<EdgePattern> {
        let start = self.current_offset();
        let points_left = self.consume_token("<");
        self.expect_token("-")?;
        let (mut variable, mut length, mut properties, mut filter) = (None, None, None, None);
        let mut predicate = LabelPredicate::default();
        if self.consume_token("[") {
            variable = self.parse_element_variable()?;
            predicate = self.parse_edge_types()?;
            if self.consume_token("*") {
                let all = self.consume_tokens(&["ALL", "SHORTEST"]).then_some(ShortestPathMode::All);
                *shortest = all.or(self.consume_token("SHORTEST").then_some(ShortestPathMode::One)).or(*shortest);
                length = Some(self.parse_length_range());
            }
            if self.is_token("..") || self.is_token("-") {
                let message = "write a length as `*`, `*2` or `*1..3`, with no negative bound";
                return Err(self.peek_token(0).span.to_error(
                    self.text,
                    "SyntaxError.InvalidRelationshipPattern",
                    message,
                ));
            }
            properties = self.parse_properties()?;
            filter = self.parse_expression_after("WHERE")?;
            self.expect_token("]")?;
        }
        self.expect_token("-")?;
        let direction = match (points_left, self.consume_token(">")) {
            (false, true) => EdgeDirection::Right,
            (true, false) => EdgeDirection::Left,
            _ => EdgeDirection::Either,
        };
        let length = if length.is_none() { self.parse_edge_quantifier()? } else { length };
        let (types, type_tests, span) = (predicate.labels.concat(), predicate.tests, self.span_from(start));
        Ok(EdgePattern { variable, types, type_tests, repeated: None, direction, length, properties, filter, span })
    }

    /// Parses `+`, `*`, `{2}` or `{1,3}` after an edge.
    fn parse_edge_quantifier(&mut self) -> Result<Option<LengthRange>> {
        if !self.consume_token("{") {
            let min = if self.consume_token("+") { Some(1) } else { self.consume_token("*").then_some(0) };
            return Ok(min.map(|min| LengthRange { min, max: u32::MAX }));
        }
        let min = self.parse_length_bound();
        let max = if self.consume_token(",") {
            self.parse_length_bound()
        } else {
            Some(min.ok_or_else(|| self.make_expected_error("a number"))?)
        };
        self.expect_token("}")?;
        Ok(Some(LengthRange { min: min.unwrap_or(0), max: max.unwrap_or(u32::MAX) }))
    }

    fn parse_length_range(&mut self) -> LengthRange {
        let min = self.parse_length_bound();
        let max = if self.consume_token("..") { self.parse_length_bound() } else { min };
        LengthRange { min: min.unwrap_or(1), max: max.unwrap_or(u32::MAX) }
    }

    fn parse_length_bound(&mut self) -> Option<u32> {
        let TokenKind::Int(bound) = self.peek_token(0).kind else { return None };
        self.advance();
        Some(bound.try_into().unwrap_or(u32::MAX))
    }
}
