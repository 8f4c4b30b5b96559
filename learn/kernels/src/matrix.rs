//! Dense `f32` matrices and their product.

use std::ops::Range;

/// A borrowed matrix. Transposing it and slicing its rows are zero-copy.
#[derive(Clone, Copy, Debug)]
pub struct MatRef<'a> {
    /// Contains every element that the shape and strides can address.
    data: &'a [f32],
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a> MatRef<'a> {
    /// Views `data` as `rows` rows of `columns` values each.
    pub fn new(data: &'a [f32], rows: usize, columns: usize) -> Self {
        assert_eq!(Some(data.len()), rows.checked_mul(columns));
        Self { data, rows, columns, row_stride: columns, column_stride: 1 }
    }

    /// Returns the transpose.
    pub fn transpose(self) -> Self {
        let Self { data, rows, columns, row_stride, column_stride } = self;
        Self { data, rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride }
    }

    /// Returns the rows in `range`.
    pub fn slice_rows(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.rows);
        let data = self.data.get(range.start * self.row_stride..).unwrap_or_default();
        Self { data, rows: range.len(), ..self }
    }
}

/// Computes `out = a * b`, with `out` in row-major order. Single-threaded: split the rows to parallelize.
pub fn matmul(out: &mut [f32], a: MatRef, b: MatRef) {
    call_gemm(out, false, a, b);
}

/// `out += a * b`; otherwise like [`matmul`].
pub fn matmul_add(out: &mut [f32], a: MatRef, b: MatRef) {
    call_gemm(out, true, a, b);
}

fn call_gemm(out: &mut [f32], accumulate: bool, a: MatRef, b: MatRef) {
    assert_eq!((a.columns, Some(out.len())), (b.rows, a.rows.checked_mul(b.columns)));
    // SAFETY: `out` has exactly a.rows * b.columns elements, each `MatRef` contains all that its strides address, and
    // the mutable borrow guarantees that `out` aliases neither.
    unsafe {
        gemm::gemm(
            a.rows,
            b.columns,
            a.columns,
            out.as_mut_ptr(),
            1,
            b.columns as isize,
            accumulate,
            a.data.as_ptr(),
            a.column_stride as isize,
            a.row_stride as isize,
            b.data.as_ptr(),
            b.column_stride as isize,
            b.row_stride as isize,
            1.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{create_rng, sample_normal_vector};

    #[test]
    fn matmul_with_transposed_slice_matches_naive_product() {
        let rng = &mut create_rng(2, 0);
        let (a, b) = (sample_normal_vector(rng, 7 * 33, 1.0), sample_normal_vector(rng, 20 * 33, 1.0));
        let mut out = vec![1.0; 7 * 15];
        matmul_add(&mut out, MatRef::new(&a, 7, 33), MatRef::new(&b, 20, 33).slice_rows(5..20).transpose());
        for (index, value) in out.iter().enumerate() {
            let expected: f32 = (0..33).map(|k| a[index / 15 * 33 + k] * b[(5 + index % 15) * 33 + k]).sum();
            assert!((value - 1.0 - expected).abs() < 1e-4);
        }
    }

    #[test]
    fn empty_inner_dimension_yields_zeros() {
        let mut out = [1.0; 4];
        matmul(&mut out, MatRef::new(&[], 2, 0), MatRef::new(&[], 0, 2));
        assert_eq!(out, [0.0; 4]);
    }
}
