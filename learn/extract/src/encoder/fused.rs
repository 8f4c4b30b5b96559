//! The operations of a transformer layer, as candle operations.
//!
//! Each is one vectorized pass on the CPU with an explicit backward pass, on the calling thread.
//! Sentences are packed consecutively into the rows of a matrix, so there is no padding.

use std::sync::Arc;

use candle_core::{CpuStorage, CustomOp1, CustomOp2, CustomOp3, Layout, Result, Shape, Storage, Tensor, bail};
use surmise_kernels::{MatRef, axpy, dot, exp, matmul, matmul_add, scale, softmax, sum, vectorize};

/// `x * weight^T + bias`.
pub(super) fn apply_linear(x: &Tensor, weight: &Tensor, bias: &Tensor) -> Result<Tensor> {
    x.apply_op3(weight, bias, Linear)
}

/// Layer normalisation of each row.
pub(super) fn apply_layer_norm(x: &Tensor, weight: &Tensor, bias: &Tensor, epsilon: f32) -> Result<Tensor> {
    x.apply_op3(weight, bias, LayerNorm { epsilon })
}

/// `x + y`. Candle's own addition would wake its thread pool, which busy-waits beside rayon's.
pub(super) fn apply_sum(x: &Tensor, y: &Tensor) -> Result<Tensor> {
    x.apply_op2(y, Sum)
}

pub(super) fn apply_gelu(x: &Tensor) -> Result<Tensor> {
    x.apply_op1(Gelu)
}

/// Self-attention within each sentence. A row of `x` holds a token's query, key and value.
pub(super) fn apply_attention(x: &Tensor, head_count: usize, lengths: &Arc<[usize]>) -> Result<Tensor> {
    x.apply_op1(Attention { head_count, lengths: lengths.clone() })
}

fn as_f32_slice<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    let Some((start, end)) = layout.contiguous_offsets() else { bail!("a tensor is not contiguous") };
    Ok(&storage.as_slice()?[start..end])
}

/// Calls `operation` with the data of `tensors`, without copying.
fn with_slices<const N: usize, R>(tensors: [&Tensor; N], operation: impl FnOnce([&[f32]; N]) -> R) -> Result<R> {
    let tensors = tensors.iter().map(|tensor| tensor.contiguous()).collect::<Result<Vec<_>>>()?;
    let guards: Vec<_> = tensors.iter().map(Tensor::storage_and_layout).collect();
    let mut slices = [&[][..]; N];
    for (slice, (storage, layout)) in slices.iter_mut().zip(&guards) {
        let Storage::Cpu(storage) = &**storage else { bail!("a tensor is not on the CPU") };
        *slice = as_f32_slice(storage, layout)?;
    }
    Ok(operation(slices))
}

fn build_tensor_like(template: &Tensor, values: Vec<f32>) -> Result<Option<Tensor>> {
    Tensor::from_vec(values, template.shape(), template.device()).map(Some)
}

type Output = Result<(CpuStorage, Shape)>;
type Gradients = Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)>;

fn sum_columns(rows: &[f32], width: usize) -> Vec<f32> {
    let mut sums = vec![0.0; width];
    rows.chunks(width).for_each(|row| axpy(&mut sums, 1.0, row));
    sums
}

struct Sum;

impl CustomOp2 for Sum {
    fn name(&self) -> &'static str {
        "sum"
    }

    fn cpu_fwd(&self, x: &CpuStorage, lx: &Layout, y: &CpuStorage, ly: &Layout) -> Output {
        let mut out = as_f32_slice(x, lx)?.to_vec();
        axpy(&mut out, 1.0, as_f32_slice(y, ly)?);
        Ok((CpuStorage::F32(out), lx.shape().clone()))
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<(Option<Tensor>, Option<Tensor>)> {
        Ok((Some(gradient.clone()), Some(gradient.clone())))
    }
}

struct Linear;

impl CustomOp3 for Linear {
    fn name(&self) -> &'static str {
        "linear"
    }

    fn cpu_fwd(&self, x: &CpuStorage, lx: &Layout, w: &CpuStorage, lw: &Layout, b: &CpuStorage, lb: &Layout) -> Output {
        let ((rows, inputs), (outputs, _)) = (lx.shape().dims2()?, lw.shape().dims2()?);
        let mut out = as_f32_slice(b, lb)?.repeat(rows);
        matmul_add(
            &mut out,
            MatRef::new(as_f32_slice(x, lx)?, rows, inputs),
            MatRef::new(as_f32_slice(w, lw)?, outputs, inputs).transpose(),
        );
        Ok((CpuStorage::F32(out), (rows, outputs).into()))
    }

    fn bwd(&self, x: &Tensor, weight: &Tensor, bias: &Tensor, _: &Tensor, gradient: &Tensor) -> Gradients {
        let ((rows, inputs), (outputs, _)) = (x.dims2()?, weight.dims2()?);
        let (mut dx, mut dweight) = (vec![0.0; rows * inputs], vec![0.0; outputs * inputs]);
        let dbias = with_slices([x, weight, gradient], |[x, weight, gradient]| {
            let matrix = MatRef::new(gradient, rows, outputs);
            matmul(&mut dx, matrix, MatRef::new(weight, outputs, inputs));
            matmul(&mut dweight, matrix.transpose(), MatRef::new(x, rows, inputs));
            sum_columns(gradient, outputs)
        })?;
        Ok((build_tensor_like(x, dx)?, build_tensor_like(weight, dweight)?, build_tensor_like(bias, dbias)?))
    }
}

struct LayerNorm {
    epsilon: f32,
}

impl LayerNorm {
    /// Scales `row` to mean 0 and variance 1, and returns the inverse standard deviation.
    fn standardize_row(&self, row: &mut [f32]) -> f32 {
        let mean = sum(row) / row.len() as f32;
        row.iter_mut().for_each(|value| *value -= mean);
        let factor = (dot(row, row) / row.len() as f32 + self.epsilon).sqrt().recip();
        scale(row, factor);
        factor
    }
}

impl CustomOp3 for LayerNorm {
    fn name(&self) -> &'static str {
        "normalize"
    }

    fn cpu_fwd(&self, x: &CpuStorage, lx: &Layout, w: &CpuStorage, lw: &Layout, b: &CpuStorage, lb: &Layout) -> Output {
        let (mut out, weight, bias) = (as_f32_slice(x, lx)?.to_vec(), as_f32_slice(w, lw)?, as_f32_slice(b, lb)?);
        for row in out.chunks_mut(weight.len()) {
            self.standardize_row(row);
            row.iter_mut().zip(weight).zip(bias).for_each(|((value, weight), bias)| *value = *value * weight + bias);
        }
        Ok((CpuStorage::F32(out), lx.shape().clone()))
    }

    fn bwd(&self, x: &Tensor, weight: &Tensor, bias: &Tensor, _: &Tensor, gradient: &Tensor) -> Gradients {
        let (dx, dweight, dbias) = with_slices([x, weight, gradient], |[x, weight, gradient]| {
            let width = weight.len();
            let (mut dx, mut dweight, mut scaled) = (x.to_vec(), vec![0.0; width], vec![0.0; width]);
            for (row, gradient) in dx.chunks_mut(width).zip(gradient.chunks(width)) {
                let factor = self.standardize_row(row);
                dweight
                    .iter_mut()
                    .zip(&*row)
                    .zip(gradient)
                    .for_each(|((sum, value), derivative)| *sum += value * derivative);
                scaled
                    .iter_mut()
                    .zip(weight)
                    .zip(gradient)
                    .for_each(|((out, weight), derivative)| *out = weight * derivative);
                let (mean, projection) = (sum(&scaled) / width as f32, dot(&scaled, row) / width as f32);
                row.iter_mut()
                    .zip(&scaled)
                    .for_each(|(value, derivative)| *value = factor * (derivative - mean - *value * projection));
            }
            (dx, dweight, sum_columns(gradient, width))
        })?;
        Ok((build_tensor_like(x, dx)?, build_tensor_like(weight, dweight)?, build_tensor_like(bias, dbias)?))
    }
}

struct Gelu;

/// The normal distribution function and density, by Abramowitz and Stegun's formula 26.2.17.
#[inline(always)]
fn compute_normal_cdf_pdf(x: f32) -> (f32, f32) {
    let density = 0.398_942_3 * exp(-0.5 * x * x);
    let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let tail =
        density * t * (0.319_381_5 + t * (-0.356_563_8 + t * (1.781_477_9 + t * (-1.821_256 + t * 1.330_274_4))));
    (0.5 + (0.5 - tail).copysign(x), density)
}

impl CustomOp1 for Gelu {
    fn name(&self) -> &'static str {
        "gelu"
    }

    fn cpu_fwd(&self, x: &CpuStorage, layout: &Layout) -> Output {
        let mut out = as_f32_slice(x, layout)?.to_vec();
        vectorize(
            #[inline(always)]
            || {
                for value in &mut out {
                    *value *= compute_normal_cdf_pdf(*value).0;
                }
            },
        );
        Ok((CpuStorage::F32(out), layout.shape().clone()))
    }

    fn bwd(&self, x: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        let dx = with_slices([x, gradient], |[x, gradient]| {
            let mut dx = gradient.to_vec();
            vectorize(
                #[inline(always)]
                || {
                    for (derivative, value) in dx.iter_mut().zip(x) {
                        let (cdf, density) = compute_normal_cdf_pdf(*value);
                        *derivative *= cdf + value * density;
                    }
                },
            );
            dx
        })?;
        build_tensor_like(x, dx)
    }
}

struct Attention {
    head_count: usize,
    lengths: Arc<[usize]>,
}

/// The submatrix of one attention head for one sentence.
struct HeadBlock {
    first_row: usize,
    row_count: usize,
    first_column: usize,
    head_size: usize,
    /// The total width of all heads.
    width: usize,
}

impl HeadBlock {
    /// Yields the index range of each row, in partition `part` of a matrix of `parts` column partitions.
    fn iter_row_ranges(&self, part: usize, parts: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
        let starts =
            (self.first_row..self.first_row + self.row_count).map(move |row| (row * parts + part) * self.width);
        starts.map(|start| start + self.first_column..start + self.first_column + self.head_size)
    }

    fn copy_block(&self, matrix: &[f32], part: usize, parts: usize) -> Vec<f32> {
        let mut block = Vec::with_capacity(self.row_count * self.head_size);
        self.iter_row_ranges(part, parts).for_each(|range| block.extend_from_slice(&matrix[range]));
        block
    }

    /// Writes `left * right` to this block of `matrix`.
    fn write_product(&self, matrix: &mut [f32], (part, parts): (usize, usize), left: MatRef, right: &[f32]) {
        let mut block = vec![0.0; self.row_count * self.head_size];
        matmul(&mut block, left, self.as_token_matrix(right));
        self.iter_row_ranges(part, parts)
            .zip(block.chunks(self.head_size))
            .for_each(|(range, row)| matrix[range].copy_from_slice(row));
    }

    fn as_token_matrix<'a>(&self, block: &'a [f32]) -> MatRef<'a> {
        MatRef::new(block, self.row_count, self.head_size)
    }

    fn as_score_matrix<'a>(&self, block: &'a [f32]) -> MatRef<'a> {
        MatRef::new(block, self.row_count, self.row_count)
    }

    fn compute_scale_factor(&self) -> f32 {
        (self.head_size as f32).sqrt().recip()
    }

    fn compute_attention_weights(&self, query: &[f32], key: &[f32]) -> Vec<f32> {
        let mut weights = vec![0.0; self.row_count * self.row_count];
        matmul(&mut weights, self.as_token_matrix(query), self.as_token_matrix(key).transpose());
        scale(&mut weights, self.compute_scale_factor());
        weights.chunks_mut(self.row_count).for_each(|row| _ = softmax(row));
        weights
    }
}

impl Attention {
    fn iter_sentence_rows(&self) -> impl Iterator<Item = (usize, usize)> {
        self.lengths.iter().scan(0, |next, rows| Some((std::mem::replace(next, *next + rows), *rows)))
    }

    fn iter_head_blocks(&self, width: usize) -> impl Iterator<Item = HeadBlock> {
        let head_size = width / self.head_count;
        self.iter_sentence_rows().flat_map(move |(first_row, rows)| {
            (0..width).step_by(head_size).map(move |first_column| HeadBlock {
                first_row,
                row_count: rows,
                first_column,
                head_size,
                width,
            })
        })
    }
}

impl CustomOp1 for Attention {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn cpu_fwd(&self, x: &CpuStorage, layout: &Layout) -> Output {
        let (x, (rows, columns)) = (as_f32_slice(x, layout)?, layout.shape().dims2()?);
        let mut out = vec![0.0; x.len() / 3];
        for head in self.iter_head_blocks(columns / 3) {
            let [query, key, value] = [0, 1, 2].map(|part| head.copy_block(x, part, 3));
            head.write_product(
                &mut out,
                (0, 1),
                head.as_score_matrix(&head.compute_attention_weights(&query, &key)),
                &value,
            );
        }
        Ok((CpuStorage::F32(out), (rows, columns / 3).into()))
    }

    fn bwd(&self, x: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        let width = gradient.dim(1)?;
        let dx = with_slices([x, gradient], |[x, gradient]| {
            let mut dx = vec![0.0; x.len()];
            for head in self.iter_head_blocks(width) {
                let [query, key, value] = [0, 1, 2].map(|part| head.copy_block(x, part, 3));
                let (weights, gradient) =
                    (head.compute_attention_weights(&query, &key), head.copy_block(gradient, 0, 1));
                let mut dscores = vec![0.0; weights.len()];
                matmul(&mut dscores, head.as_token_matrix(&gradient), head.as_token_matrix(&value).transpose());
                for (derivatives, weights) in dscores.chunks_mut(head.row_count).zip(weights.chunks(head.row_count)) {
                    let (mean, factor) = (dot(derivatives, weights), head.compute_scale_factor());
                    derivatives
                        .iter_mut()
                        .zip(weights)
                        .for_each(|(derivative, weight)| *derivative = factor * weight * (*derivative - mean));
                }
                head.write_product(&mut dx, (0, 3), head.as_score_matrix(&dscores), &key);
                head.write_product(&mut dx, (1, 3), head.as_score_matrix(&dscores).transpose(), &query);
                head.write_product(&mut dx, (2, 3), head.as_score_matrix(&weights).transpose(), &gradient);
            }
            dx
        })?;
        build_tensor_like(x, dx)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{D, Device, Var};
    use surmise_kernels::{create_rng, sample_normal_vector};

    use super::*;

    impl Attention {
        /// The reference, composed of candle's own operations.
        fn forward_unfused(&self, x: &Tensor) -> Result<Tensor> {
            let width = x.dim(1)? / 3;
            let head_size = width / self.head_count;
            let sentence = |(first_row, rows)| {
                let parts = x
                    .narrow(0, first_row, rows)?
                    .reshape((rows, 3, self.head_count, head_size))?
                    .permute((1, 2, 0, 3))?;
                let [query, key, value] = [0, 1, 2].map(|part| parts.get(part)?.contiguous());
                let scores = (query?.matmul(&key?.t()?)? / (head_size as f64).sqrt())?;
                candle_nn::ops::softmax(&scores, D::Minus1)?.matmul(&value?)?.transpose(0, 1)?.reshape((rows, width))
            };
            Tensor::cat(&self.iter_sentence_rows().map(sentence).collect::<Result<Vec<_>>>()?, 0)
        }
    }

    #[test]
    fn fused_outputs_and_gradients_match_unfused() -> Result<()> {
        let rng = &mut create_rng(0, 0);
        let mut variable = |shape: &[usize]| {
            Var::from_vec(sample_normal_vector(rng, shape.iter().product(), 0.7), shape, &Device::Cpu)
        };
        let variables = [variable(&[7, 5])?, variable(&[24, 5])?, variable(&[24])?, variable(&[8])?, variable(&[8])?];
        let [x, weight, bias, gain, shift] = &variables;
        let attention = Attention { head_count: 2, lengths: [3, 4].into() };
        let fused = apply_layer_norm(
            &apply_gelu(&apply_attention(&apply_linear(x, weight, bias)?, 2, &attention.lengths)?)?,
            gain,
            shift,
            1e-5,
        )?;
        let unfused = attention.forward_unfused(&x.matmul(&weight.t()?)?.broadcast_add(bias)?)?.gelu_erf()?;
        let unfused = candle_nn::ops::layer_norm_slow(&unfused, gain, shift, 1e-5)?;
        let distance = |a: &Tensor, b: &Tensor| (a - b)?.abs()?.max_all()?.to_scalar::<f32>();
        assert!(distance(&fused, &unfused)? < 1e-4);
        let (fused, unfused) = (fused.sin()?.sum_all()?.backward()?, unfused.sin()?.sum_all()?.backward()?);
        for variable in &variables {
            assert!(distance(fused.get(variable).unwrap(), unfused.get(variable).unwrap())? < 2e-3);
        }
        Ok(())
    }
}
