//! The interface of a feature group.

use super::groups::embedding::EmbeddingScores;
use super::matrix::FeatureMatrix;
use super::path_counts::PathCounter;
use super::rules::PathRule;
use crate::graph::{CandidateSet, LinkQuery, TrainingGraph};
use crate::sparse::{CsrMatrix, SparseAccumulator};
use crate::text::TextCorpus;
use crate::view::GraphView;

/// One input of the retriever or the reranker.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Feature {
    /// Stored models find their weights by this name, so a change of meaning or scale needs a new name.
    pub name: &'static str,
    /// If set, a value `x` is transformed to `sign(x) * ln(1 + |x| / scale)`.
    pub log_scale: Option<f32>,
    /// Its weight in the linear function from which training starts.
    pub initial_weight: f32,
}

impl Feature {
    /// Declares a feature that is read untransformed.
    pub const fn linear(name: &'static str) -> Self {
        Self { name, log_scale: None, initial_weight: 0.0 }
    }

    /// Declares a feature that is read on a logarithmic scale, which is about linear below `scale`.
    pub const fn logarithmic(name: &'static str, scale: f32) -> Self {
        Self { log_scale: Some(scale), ..Self::linear(name) }
    }

    pub const fn with_initial_weight(self, initial_weight: f32) -> Self {
        Self { initial_weight, ..self }
    }
}

/// Returns about `sign(value) * ln(1 + |value| * factor)`.
#[inline(always)]
pub(crate) fn compute_signed_log(value: f32, factor: f32) -> f32 {
    const MANTISSA_RANGE: i32 = 1 << (f32::MANTISSA_DIGITS - 1);
    const QUADRATIC_CORRECTION: f32 = 0.346;
    // A float's bit pattern approximates its logarithm; a quadratic in the mantissa reduces the error.
    let bits = ((1.0 + value.abs() * factor).to_bits() - 1f32.to_bits()) as i32;
    let fraction = (bits & (MANTISSA_RANGE - 1)) as f32 / MANTISSA_RANGE as f32;
    let log2 = bits as f32 / MANTISSA_RANGE as f32 + QUADRATIC_CORRECTION * fraction * (1.0 - fraction);
    (log2 * std::f32::consts::LN_2).copysign(value)
}

/// Features, in lists that are only for the convenience of their declaration.
pub(crate) type FeatureLists = &'static [&'static [Feature]];

/// Features that share a computation.
pub(crate) struct FeatureGroup {
    pub features: FeatureLists,
    /// Fills the columns of `features`, which start at zero. It must not read those of another group.
    pub compute: fn(&QueryInput, &mut Workspace, &mut FeatureMatrix),
}

/// The data from which the features of one query are computed.
#[derive(Clone, Copy)]
pub(crate) struct QueryInput<'a> {
    pub view: GraphView<'a>,
    pub graph: &'a TrainingGraph,
    pub texts: &'a TextCorpus,
    pub query: LinkQuery,
    pub candidate_set: &'a CandidateSet,
    /// The rules of the query's relation, by descending gain.
    pub rules: &'a [PathRule],
    pub embedding_scores: &'a EmbeddingScores,
    pub log_partitions: &'a CsrMatrix,
}

/// Buffers that the groups share. They carry no data from one group to the next.
#[derive(Default)]
pub(crate) struct Workspace {
    pub path_counter: PathCounter,
    /// Accepts nodes and tokens as keys. It must be left drained.
    pub accumulator: SparseAccumulator,
    /// One value per node.
    pub node_scores: Vec<f32>,
}

impl Workspace {
    pub fn ensure_capacity(&mut self, graph: &TrainingGraph, texts: &TextCorpus) {
        self.accumulator.ensure_capacity(graph.node_count().max(texts.terms().len()));
        self.node_scores.resize(graph.node_count(), 0.0);
    }
}
