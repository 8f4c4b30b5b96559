//! The grammar of label expressions, which also serves edge types.

use itertools::Itertools;
use surmise_common::Result;

use super::ast::{LabelExpr, Labels};
use super::lexer::TokenKind;
use super::parser::Parser;

/// A label expression as a conjunction, split into the part that label sets answer and the rest.
#[derive(Default)]
pub(super) struct LabelPredicate {
    pub labels: Labels,
    pub tests: Vec<LabelExpr>,
}

impl LabelPredicate {
    fn add_conjunct(&mut self, conjunct: LabelExpr) {
        let to_name = |operand: &LabelExpr| if let LabelExpr::Name(name) = operand { Some(name.clone()) } else { None };
        match conjunct {
            LabelExpr::All(operands) => operands.into_iter().for_each(|operand| self.add_conjunct(operand)),
            LabelExpr::Name(name) => self.labels.push(vec![name]),
            LabelExpr::Any(operands) if let Some(names) = operands.iter().map(to_name).collect::<Option<Vec<_>>>() => {
                self.labels.push(names.into_iter().unique().collect())
            }
            other => self.tests.push(other),
        }
    }
}

impl Parser<'_> {
    /// Parses any number of label expressions, each after a `:`. Without `allow_alternatives`, `|` ends them.
    pub fn parse_labels(&mut self, allow_alternatives: bool) -> Result<LabelPredicate> {
        let (start, mut conjuncts) = (self.current_offset(), Vec::new());
        while self.consume_token(":") {
            conjuncts.push(if allow_alternatives {
                self.parse_label_disjunction()
            } else {
                self.parse_label_conjunction()
            }?);
        }
        if conjuncts.len() > 1 && conjuncts.iter().any(|conjunct| matches!(conjunct, LabelExpr::Any(_))) {
            return Err(
                self.make_error_at(self.span_from(start), "labels cannot mix `|` with `:`. Use `&` and parentheses")
            );
        }
        let mut predicate = LabelPredicate::default();
        predicate.add_conjunct(LabelExpr::All(conjuncts));
        Ok(predicate)
    }

    /// Parses the optional type expression of an edge. The result has at most one list of alternatives.
    pub fn parse_edge_types(&mut self) -> Result<LabelPredicate> {
        let mut predicate = LabelPredicate::default();
        if self.consume_token(":") {
            predicate.add_conjunct(self.parse_label_disjunction()?);
        }
        let other_lists = predicate.labels.split_off(predicate.labels.len().min(1));
        let to_test = |names: Vec<String>| LabelExpr::Any(names.into_iter().map(LabelExpr::Name).collect());
        predicate.tests.extend(other_lists.into_iter().map(to_test));
        Ok(predicate)
    }

    fn parse_label_disjunction(&mut self) -> Result<LabelExpr> {
        let mut operands = vec![self.parse_label_conjunction()?];
        while self.consume_token("|") {
            self.consume_token(":");
            operands.push(self.parse_label_conjunction()?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { LabelExpr::Any(operands) })
    }

    fn parse_label_conjunction(&mut self) -> Result<LabelExpr> {
        let mut operands = vec![self.parse_label_operand()?];
        while self.consume_token("&") {
            operands.push(self.parse_label_operand()?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { LabelExpr::All(operands) })
    }

    fn parse_label_operand(&mut self) -> Result<LabelExpr> {
        if self.consume_token("!") {
            return Ok(LabelExpr::Not(Box::new(self.parse_nested(Self::parse_label_operand)?)));
        }
        let matches_any = match &self.peek_token(0).kind {
            TokenKind::Symbol("$") => false,
            TokenKind::Parameter(name) if name.eq_ignore_ascii_case("all") => false,
            TokenKind::Parameter(name) if name.eq_ignore_ascii_case("any") => true,
            TokenKind::Parameter(name) => {
                return Err(self.make_error_at_cursor(&format!("write a dynamic label or type as `$(${name})`")));
            }
            TokenKind::Symbol("%") => return self.expect_token("%").map(|()| LabelExpr::Wildcard),
            TokenKind::Symbol("(") => {
                self.advance();
                let inner = self.parse_nested(Self::parse_label_disjunction)?;
                return self.expect_token(")").map(|()| inner);
            }
            _ => return Ok(LabelExpr::Name(self.parse_identifier("a label or an edge type")?.text)),
        };
        self.advance();
        self.expect_token("(")?;
        let names = self.parse_expression()?;
        self.expect_token(")").map(|()| LabelExpr::Dynamic { names, matches_any })
    }
}
