//! An MLP with one hidden layer that maps a candidate's features to its score. The retriever and the reranker are one
//! each.

mod scaler;
mod training;

use surmise_kernels::{MatRef, add_weighted_rows, dot, dot_rows, matmul, sum, vectorize};

pub(crate) use training::NetworkConfig;

use crate::graph::Relation;

/// The greatest number of units of a network.
pub(crate) const MAX_UNIT_COUNT: usize = 128;
const UNIT_INDICES: [u32; MAX_UNIT_COUNT] = {
    let (mut indices, mut unit) = ([0; MAX_UNIT_COUNT], 0);
    while unit < MAX_UNIT_COUNT {
        indices[unit] = unit as u32;
        unit += 1;
    }
    indices
};

/// The weights are the `unit_count` by `input_count` matrix, then the units' biases, then their output weights. The
/// last unit has no activation, so that a network can start out linear.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NetworkShape {
    pub input_count: usize,
    pub unit_count: usize,
}

impl NetworkShape {
    pub fn bias_offset(self) -> usize {
        self.unit_count * self.input_count
    }

    pub fn output_offset(self) -> usize {
        self.bias_offset() + self.unit_count
    }

    pub fn count_weights(self) -> usize {
        self.output_offset() + self.unit_count
    }

    /// Returns the least activation of `unit`.
    #[inline]
    fn get_lower_bound(self, unit: usize) -> f32 {
        if unit + 1 < self.unit_count { 0.0 } else { f32::MIN }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Network {
    pub shape: NetworkShape,
    /// Weights by relation, for unstandardized inputs. Empty for a relation that it does not score.
    pub weights: Vec<Vec<f32>>,
    /// The mean of each input over the training samples.
    pub mean_inputs: Vec<f32>,
}

impl Network {
    pub fn has_weights(&self, relation: Relation) -> bool {
        self.weights.get(relation.index()).is_some_and(|weights| !weights.is_empty())
    }

    /// Returns the score of one candidate. Unlike that of a matrix product, its rounding depends on no other candidate.
    pub fn score_row(&self, relation: Relation, inputs: &[f32]) -> f32 {
        let (shape, weights) = (self.shape, &self.weights[relation.index()]);
        let activations = &mut [0.0; MAX_UNIT_COUNT][..shape.unit_count];
        dot_rows(activations, inputs, weights, &UNIT_INDICES);
        for (unit, (value, bias)) in activations.iter_mut().zip(&weights[shape.bias_offset()..]).enumerate() {
            *value = (*value + bias).max(shape.get_lower_bound(unit));
        }
        dot(activations, &weights[shape.output_offset()..])
    }

    /// Returns the scores of the candidates whose column-major features are `inputs`.
    pub fn score_columns<'a>(&self, relation: Relation, inputs: &[f32], buffers: &'a mut MlpBuffers) -> &'a [f32] {
        buffers.forward(self.shape, &self.weights[relation.index()], inputs);
        &buffers.scores
    }
}

/// Buffers for the forward and backward pass over a batch of candidates.
#[derive(Default)]
pub(crate) struct MlpBuffers {
    activations: Vec<f32>,
    scores: Vec<f32>,
}

impl MlpBuffers {
    fn forward(&mut self, shape: NetworkShape, weights: &[f32], inputs: &[f32]) {
        let len = inputs.len() / shape.input_count;
        self.activations.resize(shape.unit_count * len, 0.0);
        matmul(
            &mut self.activations,
            MatRef::new(&weights[..shape.bias_offset()], shape.unit_count, shape.input_count),
            MatRef::new(inputs, shape.input_count, len),
        );
        vectorize(
            #[inline(always)]
            || {
                for (unit, values) in self.activations.chunks_mut(len.max(1)).enumerate() {
                    let (bias, lower_bound) = (weights[shape.bias_offset() + unit], shape.get_lower_bound(unit));
                    for value in values {
                        *value = if *value + bias > lower_bound { *value + bias } else { lower_bound };
                    }
                }
            },
        );
        self.scores.clear();
        self.scores.resize(len, 0.0);
        add_weighted_rows(&mut self.scores, &self.activations, &UNIT_INDICES, &weights[shape.output_offset()..]);
    }

    /// Returns the weight gradient, given `logit_gradients`. Must be called after `forward`.
    fn backward(&mut self, shape: NetworkShape, weights: &[f32], inputs: &[f32], logit_gradients: &[f32]) -> Vec<f32> {
        let mut gradient = vec![0.0; shape.count_weights()];
        for (unit, values) in self.activations.chunks_mut(logit_gradients.len().max(1)).enumerate() {
            gradient[shape.output_offset() + unit] = dot(values, logit_gradients);
            let (output, lower_bound) = (weights[shape.output_offset() + unit], shape.get_lower_bound(unit));
            vectorize(
                #[inline(always)]
                || {
                    for (value, logit_gradients) in values.iter_mut().zip(logit_gradients) {
                        *value = if *value > lower_bound { output * logit_gradients } else { 0.0 };
                    }
                },
            );
            gradient[shape.bias_offset() + unit] = sum(values);
        }
        let (activations, inputs) = (
            MatRef::new(&self.activations, shape.unit_count, logit_gradients.len()),
            MatRef::new(inputs, shape.input_count, logit_gradients.len()),
        );
        matmul(&mut gradient[..shape.bias_offset()], activations, inputs.transpose());
        gradient
    }
}
