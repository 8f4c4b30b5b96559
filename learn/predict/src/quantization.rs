//! The quantized feature values of one ranking sample. They dominate training memory, so each value takes 16 bits, and
//! a constant column is stored as a single value.

use surmise_kernels::vectorize;

/// Features are log-scaled, so uniform quantization suits them. The representable range is -32 to 32.
const STEPS_PER_UNIT: f32 = 1024.0;

/// A column, with the mean and standard deviation that standardize it.
#[derive(Clone, Copy)]
pub(crate) struct ColumnStats {
    pub index: usize,
    pub mean: f32,
    pub std_dev: f32,
}

#[derive(Clone, Default)]
pub(crate) struct QuantizedFeatures {
    candidate_count: usize,
    /// The start of each column in `quantized`, then the end of the last.
    offsets: Box<[u32]>,
    quantized: Box<[i16]>,
}

impl QuantizedFeatures {
    /// The maximum size of one value.
    pub const BYTES_PER_VALUE: usize = size_of::<i16>();

    /// Quantizes the column-major `values`.
    pub fn new(values: &[f32], candidate_count: usize) -> Self {
        let (mut offsets, mut quantized) = (vec![0], Vec::with_capacity(values.len()));
        for column in values.chunks(candidate_count.max(1)) {
            let stored = if column.iter().all(|value| *value == column[0]) { &column[..1] } else { column };
            quantized.extend(stored.iter().map(|value| (value * STEPS_PER_UNIT + 0.5f32.copysign(*value)) as i16));
            offsets.push(quantized.len() as u32);
        }
        Self { candidate_count, offsets: offsets.into(), quantized: quantized[..].into() }
    }

    /// Writes the standardized values of `columns` to `out`, column-major.
    pub fn dequantize_into(&self, columns: &[ColumnStats], out: &mut Vec<f32>) {
        out.resize(columns.len() * self.candidate_count, 0.0);
        vectorize(
            #[inline(always)]
            || {
                for (values, &ColumnStats { index, mean, std_dev }) in out.chunks_mut(self.candidate_count).zip(columns)
                {
                    let (factor, shift) = ((STEPS_PER_UNIT * std_dev).recip(), mean / std_dev);
                    let quantized = &self.quantized[self.offsets[index] as usize..self.offsets[index + 1] as usize];
                    if let [step] = quantized {
                        values.fill(f32::from(*step) * factor - shift);
                    }
                    for (value, step) in values.iter_mut().zip(quantized) {
                        *value = f32::from(*step) * factor - shift;
                    }
                }
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_trip_error_is_within_half_a_quantization_step() {
        const COLUMN_COUNT: usize = 20;
        let value = |index: usize| if (index / 3).is_multiple_of(2) { 0.7 } else { index as f32 / 7.0 - 5.0 };
        let (values, mut out): (Vec<f32>, _) = ((0..3 * COLUMN_COUNT).map(value).collect(), Vec::new());
        let features = QuantizedFeatures::new(&values, 3);
        let columns = Vec::from_iter((0..COLUMN_COUNT).map(|index| ColumnStats { index, mean: 1.0, std_dev: 2.0 }));
        features.dequantize_into(&columns, &mut out);
        assert!(values.iter().zip(out).all(|(value, out)| (value - (2.0 * out + 1.0)).abs() < 0.51 / STEPS_PER_UNIT));
        assert_eq!(features.quantized.len(), 2 * COLUMN_COUNT);
    }
}
