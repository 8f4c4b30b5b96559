//! The assumed fraction of rows that satisfy a condition.

use crate::logical::expr::Expr;
use crate::syntax::ast::BinaryOperator;

/// A value of a non-unique key is assumed to match the node count raised to this power.
pub(super) const NON_UNIQUE_MATCH_EXPONENT: f64 = 0.25;

const INEQUALITY_SELECTIVITY: f64 = 0.9;
const EQUALITY_SELECTIVITY: f64 = 0.05;
const DEFAULT_SELECTIVITY: f64 = 0.4;

pub(super) fn estimate_selectivity(condition: &Expr) -> f64 {
    match condition {
        Expr::Binary(BinaryOperator::NotEqual, ..) | Expr::Unary(..) => INEQUALITY_SELECTIVITY,
        Expr::Binary(
            BinaryOperator::Equal
            | BinaryOperator::In
            | BinaryOperator::StartsWith
            | BinaryOperator::EndsWith
            | BinaryOperator::Contains,
            ..,
        )
        | Expr::Matches(..) => EQUALITY_SELECTIVITY,
        _ => DEFAULT_SELECTIVITY,
    }
}
