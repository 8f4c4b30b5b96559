//! The feature values of one query, and the assignment of features to columns.

use std::ops::Range;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use surmise_kernels::vectorize;

use super::group::{Feature, compute_signed_log};
use super::groups::{FEATURE_COUNT, GROUPS};
use crate::graph::CandidateSet;
use crate::record::v1;

/// The features of layout 1 come first and keep their order, so that its models round their sums as they did.
static COLUMNS: LazyLock<Vec<Feature>> = LazyLock::new(|| {
    let mut features: Vec<Feature> = GROUPS.iter().flat_map(|group| group.features.concat()).collect();
    features
        .sort_by_key(|feature| v1::FEATURE_NAMES.iter().position(|&name| name == feature.name).unwrap_or(usize::MAX));
    features
});

static COLUMNS_BY_NAME: LazyLock<FxHashMap<&str, usize>> =
    LazyLock::new(|| COLUMNS.iter().map(|feature| feature.name).zip(0..).collect());

/// Returns the feature of each column.
pub(crate) fn get_columns() -> &'static [Feature] {
    &COLUMNS
}

/// Returns the column of the feature `name`, if a group declares it.
fn find_column(name: &str) -> Option<usize> {
    COLUMNS_BY_NAME.get(name).copied()
}

impl Feature {
    pub(super) fn get_column_index(self) -> usize {
        find_column(self.name).expect("a feature must be listed in its group's `features`")
    }
}

/// The features of one query.
#[derive(Default)]
pub(crate) struct FeatureMatrix {
    /// Column-major. Each column has one value per candidate and one for the sentinel index.
    values: Vec<f32>,
    stride: usize,
}

impl FeatureMatrix {
    /// Sets the number of candidates, and all values to zero.
    pub(super) fn reset(&mut self, candidate_count: usize) {
        self.stride = candidate_count + 1;
        self.values.clear();
        self.values.resize(FEATURE_COUNT * self.stride, 0.0);
    }

    pub fn candidate_count(&self) -> usize {
        self.stride - 1
    }

    fn get_column_range(&self, feature: Feature) -> Range<usize> {
        let start = feature.get_column_index() * self.stride;
        start..start + self.stride
    }

    pub fn get_column(&self, feature: Feature) -> &[f32] {
        &self.values[self.get_column_range(feature)][..self.candidate_count()]
    }

    /// Returns the column of each of `features`, including the sentinel.
    pub(super) fn get_columns_mut<const N: usize>(&mut self, features: [Feature; N]) -> [&mut [f32]; N] {
        let ranges = features.map(|feature| self.get_column_range(feature));
        self.values.get_disjoint_mut(ranges).expect("`features` must be distinct")
    }

    pub(super) fn set_column(&mut self, feature: Feature, values: impl Iterator<Item = f32>) {
        let [column] = self.get_columns_mut([feature]);
        column.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
    }

    /// Sets the value of each `(node, value)` in `entries`. Nodes outside `candidate_set` are ignored.
    pub(super) fn scatter_column(
        &mut self,
        feature: Feature,
        candidate_set: &CandidateSet,
        entries: impl Iterator<Item = (u32, f32)>,
    ) {
        let [column] = self.get_columns_mut([feature]);
        entries.for_each(|(node, value)| column[candidate_set.index_or_sentinel(node)] = value);
    }

    /// Returns the log-scaled features of `candidate_indices`, column-major.
    pub fn gather_inputs(&self, candidate_indices: &[usize]) -> Vec<f32> {
        let mut inputs: Vec<f32> = Vec::with_capacity(FEATURE_COUNT * candidate_indices.len());
        for column in self.values.chunks(self.stride) {
            inputs.extend(candidate_indices.iter().map(|&candidate_index| column[candidate_index]));
        }
        apply_log_scale(&mut inputs);
        inputs
    }

    /// Like `gather_inputs` for a contiguous range, writing to `inputs`.
    pub fn copy_inputs_into(&self, candidate_indices: Range<usize>, inputs: &mut Vec<f32>) {
        inputs.clear();
        for column in self.values.chunks(self.stride) {
            inputs.extend_from_slice(&column[candidate_indices.clone()]);
        }
        apply_log_scale(inputs);
    }
}

/// Applies each column's log transform.
fn apply_log_scale(inputs: &mut [f32]) {
    let len = (inputs.len() / FEATURE_COUNT).max(1);
    for (column, feature) in inputs.chunks_mut(len).zip(get_columns()) {
        let Some(factor) = feature.log_scale.map(f32::recip) else { continue };
        vectorize(
            #[inline(always)]
            || {
                for value in column {
                    *value = compute_signed_log(*value, factor);
                }
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn feature_names_are_unique_and_include_those_of_stored_models() {
        assert_eq!((COLUMNS.len(), COLUMNS_BY_NAME.len()), (FEATURE_COUNT, FEATURE_COUNT));
        assert!(v1::FEATURE_NAMES.iter().all(|name| find_column(name).is_some()));
    }
}
