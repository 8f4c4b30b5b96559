//! Binds the parts of label expressions that label sets cannot answer: negations, wildcards and dynamic labels.

use surmise_common::Result;

use super::Binder;
use crate::datum::Type;
use crate::functions::labels::{HAS_ALL_LABELS, HAS_ANY_LABEL, HAS_LABEL};
use crate::logical::expr::Expr;
use crate::syntax::ast;
use crate::syntax::ast::{BooleanOperator, LabelExpr, UnaryOperator};

impl Binder<'_> {
    /// Returns the condition that `subject` satisfies `test`. An unknown name draws a notice if `is_node`.
    pub(super) fn bind_label_test(&mut self, subject: &Expr, test: &LabelExpr, is_node: bool) -> Result<Expr> {
        let mut bind_logic = |operator, operands: &[LabelExpr]| {
            let operands = operands.iter().map(|operand| self.bind_label_test(subject, operand, is_node));
            operands.collect::<Result<_>>().map(|operands| Expr::Logic(operator, operands))
        };
        Ok(match test {
            LabelExpr::All(operands) => bind_logic(BooleanOperator::And, operands)?,
            LabelExpr::Any(operands) => bind_logic(BooleanOperator::Or, operands)?,
            LabelExpr::Not(operand) => {
                Expr::Unary(UnaryOperator::Not, Box::new(self.bind_label_test(subject, operand, is_node)?))
            }
            LabelExpr::Name(name) => {
                Expr::HasLabels(Box::new(subject.clone()), self.bind_labels(&vec![vec![name.clone()]], is_node))
            }
            LabelExpr::Wildcard => Expr::Function(&HAS_LABEL, vec![subject.clone()]),
            LabelExpr::Dynamic { names, matches_any } => Expr::Function(
                if *matches_any { &HAS_ANY_LABEL } else { &HAS_ALL_LABELS },
                vec![subject.clone(), self.bind_dynamic_names(names)?],
            ),
        })
    }

    pub(super) fn bind_dynamic_names(&mut self, names: &ast::Expr) -> Result<Expr> {
        self.bind_expecting_type(names, &[Type::String, Type::List])
    }
}
