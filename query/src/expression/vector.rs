//! Vectorized evaluation: an expression's values for a batch, in a typed array. A row with a null, a value of another
//! type or an overflow is a fallback row, which the row interpreter evaluates.

use bumpalo::Bump;
use itertools::Itertools;
use surmise_common::Result;

use super::gather::prefetch_properties;
use super::vectorize::evaluate_vectorized;
use crate::datum::Datum;
use crate::logical::expr::Expr;
use crate::runtime::batch::{MIN_FAST_PATH_ROWS, RowBatch};
use crate::runtime::context::QueryContext;
use crate::runtime::typed_array::TypedArray;

/// The result of vectorized evaluation, with the rows that it could not evaluate.
pub(crate) struct ValueVector<'a> {
    /// `None` if every row is a fallback row.
    pub array: Option<TypedArray<'a>>,
    /// Whether each row is a fallback row. Empty if none is.
    fallback_mask: Vec<bool>,
}

impl<'a> ValueVector<'a> {
    /// Evaluates `expr` for `batch`, allocating new strings in `arena`.
    #[inline]
    pub fn new(cx: QueryContext<'a>, expr: &'a Expr, batch: &'a RowBatch, arena: &'a Bump) -> Result<Self> {
        if batch.len < MIN_FAST_PATH_ROWS {
            return Ok(Self { array: None, fallback_mask: Vec::new() });
        }
        let (array, fallback_mask) = evaluate_vectorized(cx, expr, batch, arena)?;
        if array.is_none() {
            prefetch_properties(cx, expr, batch);
        }
        Ok(Self { array, fallback_mask })
    }

    /// Returns the array unless `row` is a fallback row.
    #[inline]
    pub fn get_array_for_row(&self, row: usize) -> Option<&TypedArray<'a>> {
        self.array.as_ref().filter(|_| self.fallback_mask.get(row) != Some(&true))
    }

    /// Returns the value of `row`, using the row interpreter for a fallback row.
    #[inline]
    pub fn get_value(&self, cx: QueryContext<'_>, expr: &Expr, batch: &RowBatch, row: usize) -> Result<Datum> {
        match self.get_array_for_row(row) {
            Some(array) => Ok(array.get_datum(row)),
            None => cx.evaluate(expr, &cx.get_row(batch, row)),
        }
    }

    /// Returns the indices of the rows whose array elements are unspecified.
    pub fn fallback_rows(&self) -> impl Iterator<Item = usize> {
        self.fallback_mask.iter().positions(|&is_fallback| is_fallback)
    }

    /// Returns the array if there are no fallback rows.
    pub fn as_complete_array(&self) -> Option<&TypedArray<'a>> {
        self.array.as_ref().filter(|_| self.fallback_mask.is_empty())
    }
}

impl QueryContext<'_> {
    /// Returns whether `condition` is true for each row of `batch`.
    pub fn evaluate_predicate_batch(self, condition: &Expr, batch: &RowBatch) -> Result<Vec<bool>> {
        let arena = Bump::new();
        let evaluate_row = |row| self.evaluate_predicate(condition, &self.get_row(batch, row));
        let ValueVector { array: Some(TypedArray::Boolean(mut booleans)), fallback_mask } =
            ValueVector::new(self, condition, batch, &arena)?
        else {
            return (0..batch.len).map(evaluate_row).collect();
        };
        for (row, _) in fallback_mask.iter().enumerate().filter(|(_, is_fallback)| **is_fallback) {
            booleans[row] = evaluate_row(row)?;
        }
        Ok(booleans)
    }
}
