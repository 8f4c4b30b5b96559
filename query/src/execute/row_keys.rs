//! Evaluates expressions for a batch of rows, and interns or looks up the resulting tuples.

use bumpalo::Bump;
use surmise_common::Result;

use crate::datum::Datum;
use crate::expression::vector::ValueVector;
use crate::logical::expr::Expr;
use crate::runtime::batch::RowBatch;
use crate::runtime::context::QueryContext;
use crate::runtime::key_interner::KeyInterner;
use crate::runtime::keys::KeyBuffer;

/// A row whose tuple was not yet in the table.
pub(super) struct NewKey<'a> {
    pub row: usize,
    pub key: &'a [u8],
    columns: &'a [KeyColumn<'a>],
    /// The row index at which the columns' `fallback_values` start.
    first_row: usize,
}

/// One component of the tuples.
struct KeyColumn<'a> {
    expr: &'a Expr,
    vector: ValueVector<'a>,
    /// The values of the vector's fallback rows.
    fallback_values: Vec<Datum>,
}

impl NewKey<'_> {
    pub fn get_value(&self, position: usize) -> Datum {
        let KeyColumn { vector, fallback_values, .. } = &self.columns[position];
        vector
            .get_array_for_row(self.row)
            .map_or_else(|| fallback_values[self.row - self.first_row].clone(), |array| array.get_datum(self.row))
    }
}

impl KeyInterner {
    /// Returns the id of each row's tuple: its group id, if `groups` is set, followed by the values of `exprs`.
    #[inline]
    pub(super) fn intern_rows<'e>(
        &mut self,
        cx: QueryContext<'e>,
        exprs: impl Iterator<Item = &'e Expr>,
        batch: &'e RowBatch,
        groups: Option<&[u32]>,
        mut on_new_key: impl FnMut(NewKey<'_>) -> Result<()>,
    ) -> Result<Vec<u32>> {
        let mut key_ids = Vec::with_capacity(batch.len);
        for_each_key_chunk(cx, exprs, batch, groups, |keys, columns| {
            let first_row = key_ids.len();
            self.intern_all(keys, |position, key_id, is_new| {
                key_ids.push(key_id);
                let new_key = || NewKey { row: first_row + position, key: keys.get(position), columns, first_row };
                if is_new { on_new_key(new_key()) } else { Ok(()) }
            })
        })?;
        Ok(key_ids)
    }

    /// Returns the id of each row's value of `expr`, or `None` where the value is not in the table.
    pub(super) fn find_rows(&self, cx: QueryContext<'_>, expr: &Expr, batch: &RowBatch) -> Result<Vec<Option<u32>>> {
        let mut key_ids = Vec::with_capacity(batch.len);
        for_each_key_chunk(cx, [expr].into_iter(), batch, None, |keys, _| {
            key_ids.extend(self.find_all(keys));
            Ok(())
        })?;
        Ok(key_ids)
    }
}

/// Encodes the key of each row of `batch`, and calls `visit` with one chunk of keys at a time.
#[inline]
fn for_each_key_chunk<'e>(
    cx: QueryContext<'e>,
    exprs: impl Iterator<Item = &'e Expr>,
    batch: &'e RowBatch,
    groups: Option<&[u32]>,
    mut visit: impl FnMut(&KeyBuffer, &[KeyColumn<'_>]) -> Result<()>,
) -> Result<()> {
    let arena = Bump::new();
    let columns = exprs.map(|expr| {
        Ok(KeyColumn { expr, vector: ValueVector::new(cx, expr, batch, &arena)?, fallback_values: Vec::new() })
    });
    let (mut columns, mut keys) = (columns.collect::<Result<Vec<_>>>()?, KeyBuffer::default());
    for row in 0..batch.len {
        if let Some(groups) = groups {
            keys.add_bytes(&groups[row].to_le_bytes());
        }
        for KeyColumn { expr, vector, fallback_values } in &mut columns {
            if let Some(array) = vector.get_array_for_row(row) {
                keys.add_array_element(array, row);
            } else {
                let value = cx.evaluate(expr, &cx.get_row(batch, row))?;
                keys.add_value(cx.state.context, &value)?;
                fallback_values.resize(keys.len(), Datum::Null);
                fallback_values.push(value);
            }
        }
        keys.finish_key();
        if keys.is_full() || row + 1 == batch.len {
            visit(&keys, &columns)?;
            keys.clear();
            columns.iter_mut().for_each(|column| column.fallback_values.clear());
        }
    }
    Ok(())
}
