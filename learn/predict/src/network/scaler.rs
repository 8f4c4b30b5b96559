//! Standardizes a network's inputs for training, and leaves out those that are always zero.

use surmise_kernels::{create_rng, dot, sample_normal_vector, sum};

use super::NetworkShape;
use crate::features::Feature;
use crate::quantization::ColumnStats;
use crate::sampling::RankingSample;

const INITIAL_LOG_ODDS: f32 = -6.0;
/// Standardization treats a feature with less spread as if it had this much.
const MIN_STD_DEV: f32 = 0.2;

pub(super) struct StandardScaler {
    /// The features that are trained.
    pub columns: Vec<ColumnStats>,
    /// The shape for those, and for all features.
    pub shape: NetworkShape,
    pub raw_shape: NetworkShape,
}

impl StandardScaler {
    pub fn from_samples(samples: &[RankingSample], features: &[Feature], unit_count: usize) -> Self {
        let count = samples.iter().map(|sample| sample.weights.len()).sum::<usize>().max(1) as f64;
        let mut columns =
            Vec::from_iter((0..features.len()).map(|index| ColumnStats { index, mean: 0.0, std_dev: 1.0 }));
        let (mut sums, mut inputs) = (vec![(0.0, 0.0); features.len()], Vec::new());
        for sample in samples {
            sample.features.dequantize_into(&columns, &mut inputs);
            for ((total, squares), values) in sums.iter_mut().zip(inputs.chunks(sample.weights.len())) {
                *total += f64::from(sum(values));
                *squares += f64::from(dot(values, values));
            }
        }
        for (column, (total, squares)) in columns.iter_mut().zip(&sums) {
            let mean = total / count;
            column.mean = mean as f32;
            column.std_dev = ((squares / count - mean * mean).max(0.0).sqrt() as f32).max(MIN_STD_DEV);
        }
        // A feature with an initial weight takes effect once a refresh makes it nonzero.
        columns.retain(|column| sums[column.index].1 > 0.0 || features[column.index].initial_weight != 0.0);
        let [shape, raw_shape] =
            [columns.len(), features.len()].map(|input_count| NetworkShape { input_count, unit_count });
        Self { columns, shape, raw_shape }
    }

    pub fn compute_mean_inputs(&self) -> Vec<f32> {
        let mut means = vec![0.0; self.raw_shape.input_count];
        self.columns.iter().for_each(|column| means[column.index] = column.mean);
        means
    }

    /// Returns the weights for all features, unstandardized, that are equivalent to `weights`.
    pub fn fold_into_weights(&self, weights: &[f32]) -> Vec<f32> {
        let mut raw_weights = vec![0.0; self.raw_shape.bias_offset()];
        raw_weights.extend(&weights[self.shape.bias_offset()..]);
        for (unit, row) in weights[..self.shape.bias_offset()].chunks(self.columns.len()).enumerate() {
            for (weight, ColumnStats { index, mean, std_dev }) in row.iter().zip(&self.columns) {
                raw_weights[unit * self.raw_shape.input_count + index] = weight / std_dev;
                raw_weights[self.raw_shape.bias_offset() + unit] -= mean * weight / std_dev;
            }
        }
        raw_weights
    }

    /// Returns random hidden units with zero output weight, and a linear unit with the features' initial weights.
    pub fn initialize_weights(&self, features: &[Feature], seed: u64) -> Vec<f32> {
        let (shape, linear_unit) = (self.shape, self.shape.unit_count - 1);
        let std_dev = (shape.input_count as f32).powf(-0.5);
        let mut weights = sample_normal_vector(&mut create_rng(seed, 0), linear_unit * shape.input_count, std_dev);
        // A feature that is always zero would keep its random weights, and add noise once a refresh makes it nonzero.
        for (weight, column) in weights.iter_mut().zip(self.columns.iter().cycle()) {
            *weight *= f32::from(column.mean != 0.0);
        }
        weights.extend(self.columns.iter().map(|column| features[column.index].initial_weight * column.std_dev));
        weights.resize(shape.count_weights(), 0.0);
        weights[shape.bias_offset() + linear_unit] = INITIAL_LOG_ODDS;
        weights[shape.output_offset() + linear_unit] = 1.0;
        weights
    }
}
