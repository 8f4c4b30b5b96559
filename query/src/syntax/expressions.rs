//! The grammar of expressions, by precedence climbing.

use surmise_common::Result;

use super::ast::{
    BinaryOperator, BooleanOperator, Clause, ClauseKind, Expr, ExprKind, Quantifier, Query, SubqueryKind, UnaryOperator,
};
use super::lexer::TokenKind;
use super::parser::Parser;

/// Operator precedence, lowest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Lowest,
    Or,
    Xor,
    And,
    Not,
    Comparison,
    Predicate,
    Additive,
    Multiplicative,
    Power,
    Sign,
}

const BOOLEAN_OPERATORS: [(&str, BooleanOperator, Precedence); 3] = [
    ("OR", BooleanOperator::Or, Precedence::Or),
    ("XOR", BooleanOperator::Xor, Precedence::Xor),
    ("AND", BooleanOperator::And, Precedence::And),
];

const BINARY_OPERATORS: [(&[&str], BinaryOperator, Precedence); 19] = [
    (&["="], BinaryOperator::Equal, Precedence::Comparison),
    (&["<>"], BinaryOperator::NotEqual, Precedence::Comparison),
    (&["!="], BinaryOperator::NotEqual, Precedence::Comparison),
    (&["<"], BinaryOperator::Less, Precedence::Comparison),
    (&["<="], BinaryOperator::LessOrEqual, Precedence::Comparison),
    (&[">"], BinaryOperator::Greater, Precedence::Comparison),
    (&[">="], BinaryOperator::GreaterOrEqual, Precedence::Comparison),
    (&["IN"], BinaryOperator::In, Precedence::Predicate),
    (&["STARTS", "WITH"], BinaryOperator::StartsWith, Precedence::Predicate),
    (&["ENDS", "WITH"], BinaryOperator::EndsWith, Precedence::Predicate),
    (&["CONTAINS"], BinaryOperator::Contains, Precedence::Predicate),
    (&["=~"], BinaryOperator::Matches, Precedence::Predicate),
    (&["+"], BinaryOperator::Add, Precedence::Additive),
    (&["||"], BinaryOperator::Add, Precedence::Additive),
    (&["-"], BinaryOperator::Subtract, Precedence::Additive),
    (&["*"], BinaryOperator::Multiply, Precedence::Multiplicative),
    (&["/"], BinaryOperator::Divide, Precedence::Multiplicative),
    (&["%"], BinaryOperator::Modulo, Precedence::Multiplicative),
    (&["^"], BinaryOperator::Power, Precedence::Power),
];

impl BinaryOperator {
    pub fn to_symbol(self) -> String {
        BINARY_OPERATORS
            .iter()
            .find(|(_, operator, _)| *operator == self)
            .map(|(tokens, ..)| tokens.join(" "))
            .unwrap_or_default()
    }
}

/// Keywords that are variables only when quoted, so that a missing expression is reported at its own location.
const RESERVED_WORDS: [&str; 12] =
    ["MATCH", "RETURN", "WITH", "WHERE", "UNWIND", "AS", "AND", "OR", "XOR", "WHEN", "THEN", "ELSE"];

/// Bounds the lookahead, in tokens, for the `(` after a dotted function name.
const MAX_NAME_LOOKAHEAD: usize = 9;

/// `variable IN list`
struct Iteration {
    variable: String,
    list: Box<Expr>,
}

impl Parser<'_> {
    pub fn parse_expression(&mut self) -> Result<Expr> {
        self.parse_expression_with_pipe_mode(false)
    }

    fn parse_expression_with_pipe_mode(&mut self, pipe_ends: bool) -> Result<Expr> {
        let outer = std::mem::replace(&mut self.pipe_ends_expression, pipe_ends);
        let expression = self.parse_operand(Precedence::Lowest);
        self.pipe_ends_expression = outer;
        expression
    }

    fn parse_boxed_expression(&mut self) -> Result<Box<Expr>> {
        self.parse_expression().map(Box::new)
    }

    fn finish_expr(&self, start: usize, kind: ExprKind) -> Expr {
        Expr { kind, span: self.span_from(start) }
    }

    /// Parses an expression whose operators all have a higher precedence than `min_precedence`.
    fn parse_operand(&mut self, min_precedence: Precedence) -> Result<Expr> {
        self.parse_nested(|parser| {
            let start = parser.current_offset();
            let mut left = parser.parse_prefix_expression()?;
            loop {
                let kind = if let Some(&(word, logic, precedence)) = BOOLEAN_OPERATORS
                    .iter()
                    .find(|(word, _, precedence)| *precedence > min_precedence && parser.is_token(word))
                {
                    let mut operands = vec![left];
                    while parser.consume_token(word) {
                        operands.push(parser.parse_operand(precedence)?);
                    }
                    ExprKind::Logic(logic, operands)
                } else if Precedence::Predicate > min_precedence && parser.consume_token("IS") {
                    let test =
                        if parser.consume_token("NOT") { UnaryOperator::IsNotNull } else { UnaryOperator::IsNull };
                    parser.expect_token("NULL")?;
                    ExprKind::Unary(test, Box::new(left))
                } else if let Some((operator, precedence)) = parser.consume_binary_operator(min_precedence) {
                    match precedence {
                        Precedence::Comparison => parser.parse_comparison_chain(left, operator)?,
                        _ => ExprKind::Binary(operator, Box::new(left), Box::new(parser.parse_operand(precedence)?)),
                    }
                } else {
                    return Ok(left);
                };
                parser.increment_height()?;
                left = parser.finish_expr(start, kind);
            }
        })
    }

    fn consume_binary_operator(&mut self, min_precedence: Precedence) -> Option<(BinaryOperator, Precedence)> {
        let found = BINARY_OPERATORS
            .iter()
            .find(|(tokens, _, precedence)| *precedence > min_precedence && self.consume_tokens(tokens));
        found.map(|&(_, operator, precedence)| (operator, precedence))
    }

    /// Desugars `a < b < c` to `a < b AND b < c`.
    fn parse_comparison_chain(&mut self, mut left: Expr, mut operator: BinaryOperator) -> Result<ExprKind> {
        let mut chain = Vec::new();
        loop {
            let right = self.parse_operand(Precedence::Comparison)?;
            let next = self.consume_binary_operator(Precedence::Not).map(|(operator, _)| (operator, right.clone()));
            if next.is_some() {
                self.record_subtree_clone(right.span)?;
            }
            let start = left.span.start;
            let comparison = ExprKind::Binary(operator, Box::new(left), Box::new(right));
            if next.is_none() && chain.is_empty() {
                return Ok(comparison);
            }
            chain.push(self.finish_expr(start, comparison));
            let Some(next) = next else { return Ok(ExprKind::Logic(BooleanOperator::And, chain)) };
            (operator, left) = next;
        }
    }

    fn parse_prefix_expression(&mut self) -> Result<Expr> {
        let start = self.current_offset();
        let kind = if self.consume_token("NOT") {
            ExprKind::Unary(UnaryOperator::Not, Box::new(self.parse_operand(Precedence::Not)?))
        } else if self.consume_token("-") {
            match self.peek_token(0).kind {
                TokenKind::Int(magnitude) => self.parse_integer(-i128::from(magnitude))?,
                _ => ExprKind::Unary(UnaryOperator::Minus, Box::new(self.parse_operand(Precedence::Sign)?)),
            }
        } else if self.consume_token("+") {
            ExprKind::Unary(UnaryOperator::Plus, Box::new(self.parse_operand(Precedence::Sign)?))
        } else {
            return self.parse_postfix_expression();
        };
        Ok(self.finish_expr(start, kind))
    }

    fn parse_integer(&mut self, value: i128) -> Result<ExprKind> {
        let span = self.peek_token(0).span;
        self.advance();
        let message = "this integer does not fit in 64 bits. Write it as a float or a string";
        value
            .try_into()
            .map(ExprKind::Int)
            .map_err(|_| span.to_error(self.text, "SyntaxError.IntegerOverflow", message))
    }

    /// Parses an atom with its property accesses, subscripts and label predicates.
    pub fn parse_postfix_expression(&mut self) -> Result<Expr> {
        let start = self.current_offset();
        let atom = self.parse_atom()?;
        let mut base = self.finish_expr(start, atom);
        loop {
            let kind = if self.consume_token(".") {
                ExprKind::Property(Box::new(base), self.parse_identifier("a property name")?.text)
            } else if self.consume_token("[") {
                self.parse_subscript(Box::new(base))?
            } else if self.is_token(":") {
                let predicate = self.parse_labels(!self.pipe_ends_expression)?;
                ExprKind::HasLabels(Box::new(base), predicate.labels, predicate.tests)
            } else {
                return Ok(base);
            };
            self.increment_height()?;
            base = self.finish_expr(start, kind);
        }
    }

    fn parse_subscript(&mut self, base: Box<Expr>) -> Result<ExprKind> {
        let first = if self.is_token("..") { None } else { Some(self.parse_boxed_expression()?) };
        let kind = match (first, self.consume_token("..")) {
            (Some(index), false) => ExprKind::Index(base, index),
            (from, _) => ExprKind::Slice(
                base,
                from,
                if self.is_token("]") { None } else { Some(self.parse_boxed_expression()?) },
            ),
        };
        self.expect_token("]")?;
        Ok(kind)
    }

    fn parse_atom(&mut self) -> Result<ExprKind> {
        let kind = match &self.peek_token(0).kind {
            &TokenKind::Int(value) => return self.parse_integer(value.into()),
            &TokenKind::Float(value) => ExprKind::Float(value),
            TokenKind::Text(text) => ExprKind::Text(text.clone()),
            TokenKind::Parameter(name) => ExprKind::Parameter(name.clone()),
            TokenKind::Symbol("(") if self.is_pattern_at(0) => {
                return Ok(ExprKind::Pattern(Box::new(self.parse_pattern()?)));
            }
            TokenKind::Symbol("(") => {
                self.advance();
                let inner = self.parse_expression()?;
                return self.expect_token(")").map(|()| inner.kind);
            }
            TokenKind::Symbol("[") => return self.parse_list_or_comprehension(),
            TokenKind::Symbol("{") => return self.parse_map_literal(),
            TokenKind::Word if self.is_token("NULL") => ExprKind::Null,
            TokenKind::Word if self.is_token("TRUE") => ExprKind::Bool(true),
            TokenKind::Word if self.is_token("FALSE") => ExprKind::Bool(false),
            TokenKind::Word if self.is_token("CASE") => return self.parse_case(),
            TokenKind::Word | TokenKind::QuotedName(_) if !RESERVED_WORDS.iter().any(|word| self.is_token(word)) => {
                return self.parse_identifier_expression();
            }
            _ => return Err(self.make_expected_error("an expression")),
        };
        self.advance();
        Ok(kind)
    }

    /// Parses the properties of a pattern element: a map literal or a parameter.
    pub fn parse_properties(&mut self) -> Result<Option<Expr>> {
        let start = self.current_offset();
        if !self.is_token("{") && !matches!(self.peek_token(0).kind, TokenKind::Parameter(_)) {
            return Ok(None);
        }
        let kind = self.parse_atom()?;
        Ok(Some(self.finish_expr(start, kind)))
    }

    fn parse_map_literal(&mut self) -> Result<ExprKind> {
        self.expect_token("{")?;
        let entry = |parser: &mut Self| {
            let key = parser.parse_identifier("a key")?.text;
            parser.expect_token(":")?;
            Ok((key, parser.parse_expression()?))
        };
        self.parse_comma_separated_until("}", entry).map(ExprKind::Map)
    }

    fn parse_list_or_comprehension(&mut self) -> Result<ExprKind> {
        self.expect_token("[")?;
        let starts_with_identifier =
            self.is_name_at(0) && !["NULL", "TRUE", "FALSE"].iter().any(|word| self.is_token(word));
        let kind = if starts_with_identifier && self.is_token_at(1, "IN") {
            let start = self.current_offset();
            let variable = Box::new(self.parse_variable()?);
            self.expect_token("IN")?;
            let list = Box::new(self.parse_expression_with_pipe_mode(true)?);
            if self.consume_token(",") {
                let first = self.finish_expr(start, ExprKind::Binary(BinaryOperator::In, variable, list));
                let others = self.parse_comma_separated_until("]", Self::parse_expression)?;
                return Ok(ExprKind::List([first].into_iter().chain(others).collect()));
            }
            let ExprKind::Variable(variable) = variable.kind else {
                return Err(self.make_expected_error("a variable"));
            };
            let filter = self.parse_filter_until_pipe()?;
            ExprKind::Comprehension { variable, list, filter, map: self.parse_expression_after("|")?.map(Box::new) }
        } else if self.is_pattern_at(if starts_with_identifier && self.is_token_at(1, "=") { 2 } else { 0 }) {
            let pattern = Box::new(self.parse_pattern()?);
            let filter = self.parse_filter_until_pipe()?;
            self.expect_token("|")?;
            ExprKind::PatternComprehension { pattern, filter, map: self.parse_boxed_expression()? }
        } else {
            return self.parse_comma_separated_until("]", Self::parse_expression).map(ExprKind::List);
        };
        self.expect_token("]")?;
        Ok(kind)
    }

    fn parse_filter_until_pipe(&mut self) -> Result<Option<Box<Expr>>> {
        self.consume_token("WHERE").then(|| self.parse_expression_with_pipe_mode(true).map(Box::new)).transpose()
    }

    fn parse_variable(&mut self) -> Result<Expr> {
        let name = self.parse_identifier("a variable")?;
        Ok(Expr { kind: ExprKind::Variable(name.text), span: name.span })
    }

    fn parse_iteration(&mut self) -> Result<Iteration> {
        let variable = self.parse_identifier("a variable")?.text;
        self.expect_token("IN")?;
        Ok(Iteration { variable, list: self.parse_boxed_expression()? })
    }

    fn parse_case(&mut self) -> Result<ExprKind> {
        self.expect_token("CASE")?;
        let subject = if self.is_token("WHEN") { None } else { Some(self.parse_boxed_expression()?) };
        let mut branches = Vec::new();
        while branches.is_empty() || self.is_token("WHEN") {
            self.expect_token("WHEN")?;
            let condition = self.parse_expression()?;
            self.expect_token("THEN")?;
            branches.push((condition, self.parse_expression()?));
        }
        let else_branch = self.parse_expression_after("ELSE")?.map(Box::new);
        self.expect_token("END")?;
        Ok(ExprKind::Case { subject, branches, else_branch })
    }

    /// Parses an expression that starts with an identifier: a subquery, a call, a map projection or a variable.
    fn parse_identifier_expression(&mut self) -> Result<ExprKind> {
        use SubqueryKind::*;
        for (word, kind) in [("EXISTS", Exists), ("COUNT", Count), ("COLLECT", Collect)] {
            if self.consume_tokens(&[word, "{"]) {
                return self.parse_subquery(kind);
            }
        }
        if self.is_at_shortest_path() {
            return Ok(ExprKind::Pattern(Box::new(self.parse_pattern()?)));
        }
        let mut lookahead = 1;
        while self.is_token_at(lookahead, ".") && self.is_name_at(lookahead + 1) && lookahead < MAX_NAME_LOOKAHEAD {
            lookahead += 2;
        }
        if self.is_token_at(lookahead, "(") {
            return self.parse_function_call();
        }
        let variable = self.parse_variable()?;
        if self.consume_token("{") { self.parse_map_projection(variable) } else { Ok(variable.kind) }
    }

    fn parse_subquery(&mut self, kind: SubqueryKind) -> Result<ExprKind> {
        let query = if self.is_token("(") || self.is_token_at(1, "=") || self.is_at_shortest_path() {
            let start = self.current_offset();
            let kind = self.parse_match_body(false)?;
            Query { branches: vec![vec![Clause { kind, span: self.span_from(start) }]], distinct: false }
        } else {
            self.parse_query()?
        };
        self.expect_token("}")?;
        Ok(ExprKind::Subquery(kind, query))
    }

    pub fn parse_match_body(&mut self, optional: bool) -> Result<ClauseKind> {
        let patterns = self.parse_comma_separated(Self::parse_pattern)?;
        // Hints such as `USING JOIN ON n` are ignored: they never change the result, and the planner has statistics.
        while self.consume_token("USING") {
            if self.consume_tokens(&["JOIN", "ON"]) {
                self.parse_comma_separated(Self::parse_variable)?;
            } else if self.consume_token("SCAN")
                || self.consume_tokens(&["INDEX", "SEEK"])
                || self.consume_token("INDEX")
            {
                self.parse_postfix_expression()?;
                if self.consume_token("(") {
                    self.parse_comma_separated_until(")", Self::parse_variable)?;
                }
            } else {
                return Err(self.make_expected_error("INDEX, SCAN or JOIN ON"));
            }
        }
        Ok(ClauseKind::Match { optional, patterns, filter: self.parse_expression_after("WHERE")? })
    }

    /// Parses a dot-separated name.
    pub fn parse_qualified_name(&mut self, description: &str) -> Result<String> {
        let mut name = self.parse_identifier(description)?.text;
        while self.consume_token(".") {
            name = format!("{name}.{}", self.parse_identifier(description)?.text);
        }
        Ok(name)
    }

    fn parse_function_call(&mut self) -> Result<ExprKind> {
        let name = self.parse_qualified_name("a function")?.to_lowercase();
        self.expect_token("(")?;
        let quantifier = match name.as_str() {
            "all" => Some(Quantifier::All),
            "any" => Some(Quantifier::Any),
            "none" => Some(Quantifier::None),
            "single" => Some(Quantifier::Single),
            _ => None,
        };
        let kind = if let Some(quantifier) = quantifier {
            let Iteration { variable, list } = self.parse_iteration()?;
            self.expect_token("WHERE")?;
            ExprKind::Quantifier { quantifier, variable, list, predicate: self.parse_boxed_expression()? }
        } else if name == "extract" || name == "filter" {
            let (Iteration { variable, list }, filter) = (self.parse_iteration()?, self.parse_filter_until_pipe()?);
            ExprKind::Comprehension { variable, list, filter, map: self.parse_expression_after("|")?.map(Box::new) }
        } else if name == "reduce" {
            let accumulator = self.parse_identifier("a variable")?.text;
            self.expect_token("=")?;
            let initial = self.parse_boxed_expression()?;
            self.expect_token(",")?;
            let Iteration { variable, list } = self.parse_iteration()?;
            self.expect_token("|")?;
            ExprKind::Reduce { accumulator, initial, variable, list, step: self.parse_boxed_expression()? }
        } else if name == "count" && self.consume_token("*") {
            ExprKind::Function { name, distinct: false, arguments: Vec::new() }
        } else if name == "count" && self.is_token(")") {
            return Err(self.make_expected_error("`*` or an expression"));
        } else {
            let distinct = self.consume_token("DISTINCT");
            return Ok(ExprKind::Function {
                name,
                distinct,
                arguments: self.parse_comma_separated_until(")", Self::parse_expression)?,
            });
        };
        self.expect_token(")")?;
        Ok(kind)
    }

    fn parse_map_projection(&mut self, base: Expr) -> Result<ExprKind> {
        let (mut all_properties, mut entries) = (false, Vec::new());
        while !self.consume_token("}") {
            if all_properties || !entries.is_empty() {
                self.expect_token(",")?;
            }
            if self.consume_tokens(&[".", "*"]) {
                all_properties = true;
                continue;
            }
            let dotted = self.consume_token(".");
            let name = self.parse_identifier("a key")?;
            let kind = match dotted {
                true => ExprKind::Property(Box::new(base.clone()), name.text.clone()),
                false if self.consume_token(":") => self.parse_expression()?.kind,
                false => ExprKind::Variable(name.text.clone()),
            };
            entries.push((name.text, self.finish_expr(name.span.start, kind)));
        }
        Ok(ExprKind::MapProjection { base: Box::new(base), all_properties, entries })
    }
}
