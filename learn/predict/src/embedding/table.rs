//! Tables of vectors, and their optimiser: Adagrad with one accumulator for each row.

use rayon::prelude::*;
use surmise_kernels::{SeededRng, axpy, dot, sample_normal_vector};

/// The floats in a cache line. Rows are padded to whole lines, so that no vector load straddles two.
pub(crate) const FLOATS_PER_LINE: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
struct CacheLine([f32; FLOATS_PER_LINE]);

// SAFETY: sixteen floats fill the 64 bytes without padding, and every bit pattern is a float.
unsafe impl bytemuck::Zeroable for CacheLine {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for CacheLine {}

/// Rows of equal width. The default has no columns.
#[derive(Clone, Debug, Default)]
pub(crate) struct VectorTable {
    lines: Vec<CacheLine>,
    width: u32,
}

impl VectorTable {
    pub fn zeros(rows: usize, dimensions: usize) -> Self {
        let width = dimensions.next_multiple_of(FLOATS_PER_LINE);
        Self { lines: vec![CacheLine::default(); rows * width / FLOATS_PER_LINE], width: width as u32 }
    }

    /// Copies rows of `width` native-endian floats from `bytes`. `width` must be a multiple of [`FLOATS_PER_LINE`].
    pub fn from_bytes(bytes: &[u8], width: usize) -> Self {
        let lines = bytes.as_chunks::<{ size_of::<CacheLine>() }>().0.iter().copied().map(bytemuck::cast);
        Self { lines: lines.collect(), width: width as u32 }
    }

    /// Returns the padded width of a row.
    #[inline]
    pub fn width(&self) -> usize {
        self.width as usize
    }

    /// Truncates to `rows` rows, or appends rows of zeros.
    pub fn resize(&mut self, rows: usize) {
        self.lines.resize(rows * self.width() / FLOATS_PER_LINE, CacheLine::default());
    }

    #[inline]
    pub fn values(&self) -> &[f32] {
        bytemuck::cast_slice(&self.lines)
    }

    #[inline]
    pub fn values_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.lines)
    }

    #[inline]
    pub fn row(&self, row: u32) -> &[f32] {
        &self.values()[row as usize * self.width()..][..self.width()]
    }

    #[inline]
    pub fn row_mut(&mut self, row: u32) -> &mut [f32] {
        let width = self.width();
        &mut self.values_mut()[row as usize * width..][..width]
    }

    /// Returns a parallel iterator over the rows.
    pub fn par_rows_mut(&mut self) -> impl IndexedParallelIterator<Item = &mut [f32]> {
        let width = self.width().max(1);
        self.values_mut().par_chunks_mut(width).with_min_len(32)
    }
}

/// A table of trainable vectors, with its optimiser state.
#[derive(Clone, Debug, Default)]
pub(crate) struct ParameterTable {
    pub table: VectorTable,
    /// Per row: the sum over all steps of the gradient's mean square.
    pub accumulators: Vec<f32>,
}

/// Keeps the first steps finite, and keeps tiny gradients from being scaled up to full steps.
pub(super) const ADAGRAD_EPSILON: f32 = 1e-10;

/// A mutable view of one row of a [`ParameterTable`] and its accumulator.
pub(crate) struct ParameterRow<'a> {
    values: &'a mut [f32],
    accumulator: &'a mut f32,
}

impl ParameterRow<'_> {
    #[inline]
    pub fn apply_gradient(self, gradient: &[f32], learning_rate: f32) {
        *self.accumulator += dot(gradient, gradient) / gradient.len() as f32;
        axpy(self.values, -learning_rate / (*self.accumulator + ADAGRAD_EPSILON).sqrt(), gradient);
    }
}

impl ParameterTable {
    /// Samples the values from a zero-mean normal distribution with `std_dev`. The padding is zero.
    pub fn new_normal(rows: usize, dimensions: usize, std_dev: f32, rng: &mut SeededRng) -> Self {
        let mut table = VectorTable::zeros(rows, dimensions);
        for row in 0..rows as u32 {
            table.row_mut(row)[..dimensions].copy_from_slice(&sample_normal_vector(rng, dimensions, std_dev));
        }
        Self { table, accumulators: vec![0.0; rows] }
    }

    pub fn resize(&mut self, rows: usize) {
        self.table.resize(rows);
        self.accumulators.resize(rows, 0.0);
    }

    pub fn row_mut(&mut self, row: u32) -> ParameterRow<'_> {
        ParameterRow { values: self.table.row_mut(row), accumulator: &mut self.accumulators[row as usize] }
    }

    /// Returns a parallel iterator over the rows and their indices.
    pub fn par_rows_mut(&mut self) -> impl IndexedParallelIterator<Item = (usize, ParameterRow<'_>)> {
        let rows = self.table.par_rows_mut().zip(&mut self.accumulators);
        rows.map(|(values, accumulators)| ParameterRow { values, accumulator: accumulators }).enumerate()
    }

    /// Like [`Self::par_rows_mut`], but the first split of the work is at row `split_index`.
    pub fn par_rows_split_at(&mut self, split_index: usize) -> impl ParallelIterator<Item = (usize, ParameterRow<'_>)> {
        let width = self.table.width();
        let (values, accumulators) =
            (self.table.values_mut().split_at_mut(split_index * width), self.accumulators.split_at_mut(split_index));
        [(0, values.0, accumulators.0), (split_index, values.1, accumulators.1)].into_par_iter().flat_map(
            move |(first_row, values, accumulators)| {
                let rows = values.par_chunks_mut(width).zip(accumulators).enumerate().with_min_len(32);
                rows.map(move |(row, (values, accumulators))| {
                    (first_row + row, ParameterRow { values, accumulator: accumulators })
                })
            },
        )
    }
}
