//! Arithmetic on `f32` slices, using the widest SIMD instructions that the processor supports.

use pulp::{Arch, Simd, WithSimd};

/// Runs `kernel` compiled for the widest available SIMD instructions. Mark the closure and its callees
/// `#[inline(always)]`: only inlined code is compiled for those instructions.
#[inline(always)]
pub fn vectorize<R>(kernel: impl FnOnce() -> R) -> R {
    Arch::new().dispatch(kernel)
}

/// Defines a function whose body sees the processor's instruction set as `$simd`, of type `S`.
macro_rules! simd_fn {
    ($(#[$doc:meta])* fn $name:ident<$life:lifetime>($simd:ident, $($arg:ident: $arg_type:ty),*) -> $output:ty $body:block) => {
        $(#[$doc])*
        #[inline]
        pub fn $name<$life>($($arg: $arg_type),*) -> $output {
            struct Call<$life>($($arg_type),*);
            impl<$life> WithSimd for Call<$life> {
                type Output = $output;
                #[inline(always)]
                fn with_simd<S: Simd>(self, $simd: S) -> $output {
                    let Call($($arg),*) = self;
                    $body
                }
            }
            Arch::new().dispatch(Call($($arg),*))
        }
    };
}

#[inline(always)]
fn dot_with<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    let ((a, a_rest), (b, b_rest)) = (S::as_simd_f32s(a), S::as_simd_f32s(b));
    let ((a_blocks, a_remainder), (b_blocks, b_remainder)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [simd.splat_f32s(0.0); 4];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..4 {
            sums[lane] = simd.mul_add_e_f32s(a[lane], b[lane], sums[lane]);
        }
    }
    for (&a, &b) in a_remainder.iter().zip(b_remainder) {
        sums[0] = simd.mul_add_e_f32s(a, b, sums[0]);
    }
    if !a_rest.is_empty() {
        sums[1] = simd.mul_add_e_f32s(simd.partial_load_f32s(a_rest), simd.partial_load_f32s(b_rest), sums[1]);
    }
    simd.reduce_sum_f32s(simd.add_f32s(simd.add_f32s(sums[0], sums[1]), simd.add_f32s(sums[2], sums[3])))
}

simd_fn! {
    /// Returns the inner product of `a` and `b`, which must have equal lengths.
    fn dot<'a>(simd, a: &'a [f32], b: &'a [f32]) -> f32 { dot_with(simd, a, b) }
}

simd_fn! {
    /// `out[i]` becomes the inner product of `query` with row `rows[i]` of `table`, whose rows are as long as `query`.
    fn dot_rows<'a>(simd, out: &'a mut [f32], query: &'a [f32], table: &'a [f32], rows: &'a [u32]) -> () {
        for (out, &row) in out.iter_mut().zip(rows) {
            *out = dot_with(simd, query, &table[row as usize * query.len()..][..query.len()]);
        }
    }
}

/// Adds SIMD vectors `first..first + N` of the weighted `rows` to `out`, accumulating in registers.
#[inline(always)]
fn add_block<S: Simd, const N: usize>(
    simd: S,
    out: &mut [S::f32s; N],
    first: usize,
    (table, width): (&[f32], usize),
    (rows, weights): (&[u32], &[f32]),
) {
    let mut sums = *out;
    for (&row, &weight) in rows.iter().zip(weights) {
        let part = S::as_simd_f32s(&table[row as usize * width + first * S::F32_LANES..][..N * S::F32_LANES]).0;
        let weight = simd.splat_f32s(weight);
        for lane in 0..N {
            sums[lane] = simd.mul_add_e_f32s(weight, part[lane], sums[lane]);
        }
    }
    *out = sums;
}

simd_fn! {
    /// Adds `weights[i]` times row `rows[i]` of `table` to `out`, for each `i`. Rows are as long as `out`.
    fn add_weighted_rows<'a>(simd, out: &'a mut [f32], table: &'a [f32], rows: &'a [u32], weights: &'a [f32]) -> () {
        let width = out.len();
        let (vectors, rest) = S::as_mut_simd_f32s(out);
        let (mut vectors, mut first) = (vectors, 0);
        macro_rules! in_blocks_of {
            ($size:literal) => {
                let blocks;
                (blocks, vectors) = vectors.as_chunks_mut::<$size>();
                for block in blocks {
                    add_block(simd, block, first, (table, width), (rows, weights));
                    first += $size;
                }
            };
        }
        if S::REGISTER_COUNT > 16 {
            in_blocks_of!(16);
        }
        in_blocks_of!(8);
        in_blocks_of!(4);
        in_blocks_of!(3);
        in_blocks_of!(2);
        for vector in vectors {
            add_block(simd, std::array::from_mut(vector), first, (table, width), (rows, weights));
        }
        if !rest.is_empty() {
            let mut sum = simd.partial_load_f32s(rest);
            for (&row, &weight) in rows.iter().zip(weights) {
                let part = simd.partial_load_f32s(&table[(row as usize + 1) * width - rest.len()..][..rest.len()]);
                sum = simd.mul_add_e_f32s(simd.splat_f32s(weight), part, sum);
            }
            simd.partial_store_f32s(rest, sum);
        }
    }
}

simd_fn! {
    /// Returns the sum of `values`.
    fn sum<'a>(simd, values: &'a [f32]) -> f32 {
        let (vectors, rest) = S::as_simd_f32s(values);
        let mut total = simd.partial_load_f32s(rest);
        for &vector in vectors {
            total = simd.add_f32s(total, vector);
        }
        simd.reduce_sum_f32s(total)
    }
}

simd_fn! {
    /// Returns the maximum of `values`, or negative infinity if it is empty.
    fn max<'a>(simd, values: &'a [f32]) -> f32 {
        let (vectors, rest) = S::as_simd_f32s(values);
        let mut maximum = simd.splat_f32s(f32::NEG_INFINITY);
        for &vector in vectors {
            maximum = simd.max_f32s(maximum, vector);
        }
        rest.iter().fold(simd.reduce_max_f32s(maximum), |a, &b| a.max(b))
    }
}

simd_fn! {
    /// Computes `y += a * x`. `x` and `y` must have equal lengths.
    fn axpy<'a>(simd, y: &'a mut [f32], a: f32, x: &'a [f32]) -> () {
        assert_eq!(y.len(), x.len());
        let ((y, y_rest), (x, x_rest), a) = (S::as_mut_simd_f32s(y), S::as_simd_f32s(x), simd.splat_f32s(a));
        for (y, &x) in y.iter_mut().zip(x) {
            *y = simd.mul_add_e_f32s(a, x, *y);
        }
        if !y_rest.is_empty() {
            let sum = simd.mul_add_e_f32s(a, simd.partial_load_f32s(x_rest), simd.partial_load_f32s(y_rest));
            simd.partial_store_f32s(y_rest, sum);
        }
    }
}

/// Multiplies `values` by `factor`.
#[inline]
pub fn scale(values: &mut [f32], factor: f32) {
    vectorize(
        #[inline(always)]
        || {
            for value in values {
                *value *= factor;
            }
        },
    );
}

/// Returns `e^x` with relative error under 1e-5. `x` is clamped to `[-60, 80]` to avoid subnormal products.
/// It has no branch or call, so loops over it vectorise.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding 1.5 * 2^23 rounds to an integer, and leaves that integer in the low bits.
    const ROUNDING_BIAS: f32 = 12_582_912.0;
    let x = x.clamp(-60.0, 80.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUNDING_BIAS;
    let r = x - (rounded - ROUNDING_BIAS) * std::f32::consts::LN_2;
    let series = 1.0 + r * (1.0 + r * (0.499_99 + r * (0.166_665_2 + r * (0.041_917_5 + r * 0.008_369_1))));
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

/// The logistic function.
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// `ln(1 + e^x)`, without overflow.
pub fn softplus(x: f32) -> f32 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// Converts `scores` to probabilities in place, and returns their log-sum-exp.
pub fn softmax(scores: &mut [f32]) -> f32 {
    let max_score = max(scores);
    vectorize(
        #[inline(always)]
        || {
            for score in scores.iter_mut() {
                *score = exp(*score - max_score);
            }
        },
    );
    let total = sum(scores);
    scale(scores, total.recip());
    max_score + total.ln()
}

/// Returns the logarithm of the sum of the exponentials of `scores`.
pub fn log_sum_exp(scores: &[f32]) -> f32 {
    softmax(&mut scores.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{create_rng, sample_normal_vector};

    #[test]
    fn simd_kernels_match_scalar_code_at_every_length() {
        let rng = &mut create_rng(1, 0);
        for len in (0..70).chain([128, 300, 437]) {
            let (a, table) = (sample_normal_vector(rng, len, 1.0), sample_normal_vector(rng, 3 * len, 1.0));
            let expected: f32 = a.iter().zip(&table[2 * len..]).map(|(a, b)| a * b).sum();
            let mut products = [0.0];
            dot_rows(&mut products, &a, &table, &[2]);
            assert!((products[0] - expected).abs() < 1e-3 && (dot(&a, &table[2 * len..]) - expected).abs() < 1e-3);
            assert!((sum(&a) - a.iter().sum::<f32>()).abs() < 1e-3);
            assert_eq!(max(&a), a.iter().copied().fold(f32::NEG_INFINITY, f32::max));
            let mut out = a.clone();
            add_weighted_rows(&mut out, &table, &[2, 0], &[0.5, -2.0]);
            axpy(&mut out, 3.0, &a);
            assert!((0..len).all(|i| (out[i] - (4.0 * a[i] + 0.5 * table[2 * len + i] - 2.0 * table[i])).abs() < 1e-4));
        }
    }

    #[test]
    fn exp_is_accurate() {
        for step in -6000..8000 {
            let x = step as f32 / 100.0;
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-5, "{x}");
        }
    }

    #[test]
    fn softmax_does_not_overflow_on_large_scores() {
        let mut scores = [1000.0, 1000.0 + 3f32.ln(), f32::NEG_INFINITY];
        assert!((softmax(&mut scores) - (1000.0 + 4f32.ln())).abs() < 1e-3);
        assert!((scores[0] - 0.25).abs() < 1e-4 && (scores[1] - 0.75).abs() < 1e-4 && scores[2] < 1e-20);
    }
}
