//! A trained model. It owns a copy of its training graph, so its predictions change only on retraining or refresh.

use surmise_common::{ExecutionContext, Result};
use surmise_kernels::dot;

use crate::analysis::SimilarPair;
use crate::calibration::Calibration;
use crate::graph::{LinkQuery, TrainingGraph, Triple};
use crate::options::TrainingOptions;
use crate::scorer::Scorer;
use crate::side::SideInformation;
use crate::sparse::retain_top_k;
use crate::text::TextCorpus;
use crate::tune::{EpochMetrics, TuningTrial};
use crate::view::{DerivedIndexes, GraphView};

/// Training statistics.
#[derive(Clone, Debug, Default)]
pub struct TrainingReport {
    /// The number of epochs that produced the final embedding.
    pub epochs: u32,
    /// The edges that went through a training step, over all epochs and trials.
    pub edges_trained: u64,
    /// The number of holdout edges used for calibration.
    pub holdout_edge_count: u64,
    /// The embedding's metrics on holdout edges, by epoch.
    pub learning_curve: Vec<EpochMetrics>,
    /// The hyperparameter trials, best first.
    pub trials: Vec<TuningTrial>,
}

/// A trained model.
#[derive(Debug)]
pub struct Model {
    pub(crate) options: TrainingOptions,
    pub(crate) report: TrainingReport,
    pub(crate) graph: TrainingGraph,
    pub(crate) texts: TextCorpus,
    pub(crate) side: SideInformation,
    pub(crate) scorer: Scorer,
    pub(crate) calibration: Calibration,
    /// Training edges that a refresh removed, sorted. They still influence the embedding.
    pub(crate) removed_edges: Vec<Triple>,
    pub(crate) indexes: DerivedIndexes,
}

impl Model {
    /// Returns whether the model was ever trained on `edge`.
    pub fn was_trained_on(&self, edge: Triple) -> bool {
        self.graph.contains_triple(edge) || self.removed_edges.binary_search(&edge).is_ok()
    }

    /// The options that it was trained with.
    pub fn options(&self) -> &TrainingOptions {
        &self.options
    }

    /// The training statistics.
    pub fn report(&self) -> &TrainingReport {
        &self.report
    }

    /// The graph as of its last training or refresh.
    pub fn graph(&self) -> &TrainingGraph {
        &self.graph
    }

    /// The documents as of its last training or refresh.
    pub fn texts(&self) -> &TextCorpus {
        &self.texts
    }

    pub(crate) fn as_graph_view(&self) -> GraphView<'_> {
        GraphView { graph: &self.graph, texts: &self.texts, side: &self.side, indexes: &self.indexes }
    }

    /// Returns whether the query's edge type is predicted and its head is a valid node for that endpoint.
    pub fn can_score(&self, LinkQuery { head, relation }: LinkQuery) -> bool {
        self.graph.get_edge_type(relation).predicted
            && self.graph.get_candidate_set(self.graph.invert_relation(relation)).index_of(head).is_some()
    }

    /// Returns the embedding vector of `node`, or `None` if the method has no embedding or `node` is out of range.
    pub fn get_vector(&self, node: u32) -> Option<Vec<f32>> {
        self.scorer
            .get_embedding()
            .filter(|_| (node as usize) < self.graph.node_count())
            .map(|embedding| embedding.get_node_vector(node))
    }

    /// Returns the `count` `candidates` whose vectors have the highest cosine similarity to that of `node`.
    /// Returns `None` if `node` has no vector.
    pub fn find_nearest(
        &self,
        node: u32,
        candidates: impl Iterator<Item = u32>,
        count: usize,
        context: &ExecutionContext,
    ) -> Result<Option<Vec<SimilarPair>>> {
        let Some(node_vector) = self.get_vector(node) else { return Ok(None) };
        let norm = dot(&node_vector, &node_vector).sqrt();
        let cosine = |other| {
            self.get_vector(other).map(|v| (other, dot(&node_vector, &v) / (norm * dot(&v, &v).sqrt()).max(1e-20)))
        };
        let mut nearest = Vec::new();
        for other in candidates.filter(|&other| other != node) {
            context.check_cancelled()?;
            nearest.extend(cosine(other));
        }
        retain_top_k(&mut nearest, count);
        Ok(Some(
            nearest.into_iter().map(|(target, similarity)| SimilarPair { source: node, target, similarity }).collect(),
        ))
    }
}
