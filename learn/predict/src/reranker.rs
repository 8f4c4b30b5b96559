//! The reranker, which gives a pair its one score from the features of both ends.

use roaring::RoaringBitmap;

use crate::calibration::Calibration;
use crate::features::rules::PathRule;
use crate::graph::{LinkQuery, Relation, TrainingGraph};
use crate::model::Model;
use crate::network::Network;
use crate::pairs::{PAIR_LAYOUT, PairBatch, PairExtractor, Tail};
use crate::scorer::Scorer;

#[derive(Clone, Debug)]
pub(crate) struct Reranker {
    /// By relation.
    pub rules: Vec<Vec<PathRule>>,
    /// It has weights for one relation of each predicted type, which is that type's orientation.
    pub network: Network,
    /// The nodes all of whose predicted edges are assumed to be missing, and the calibration of their pairs.
    pub cold_nodes: RoaringBitmap,
    pub cold_calibration: Calibration,
}

/// Returns the relation of each predicted type that has fewer tails per head. Types then resemble each other, and so
/// share more of the network's weights.
pub(crate) fn choose_orientations(graph: &TrainingGraph) -> Vec<Relation> {
    let get_order = |relation: Relation| (graph.get_head_degrees(relation).len(), !relation.is_backward());
    let is_chosen = |&relation: &Relation| get_order(relation) >= get_order(graph.invert_relation(relation));
    graph.list_predicted_relations().into_iter().filter(is_chosen).collect()
}

impl Reranker {
    pub fn get_orientation(&self, graph: &TrainingGraph, relation: Relation) -> Relation {
        if self.network.has_weights(relation) { relation } else { graph.invert_relation(relation) }
    }

    pub fn has_valid_shape(&self, graph: &TrainingGraph) -> bool {
        graph.list_predicted_relations().into_iter().all(|relation| {
            self.network.has_weights(self.get_orientation(graph, relation))
                && self.cold_calibration.has_weights(relation)
                && relation.index() < self.rules.len()
        })
    }
}

/// A reranker with the data that it reads.
#[derive(Clone, Copy)]
pub(crate) struct PairScorer<'a> {
    pub reranker: &'a Reranker,
    pub extractor: PairExtractor<'a>,
    pub calibration: &'a Calibration,
}

impl Model {
    /// Returns `None` if the model has no reranker.
    pub(crate) fn create_pair_scorer(&self) -> Option<PairScorer<'_>> {
        let Scorer::Ranker(ranked) = &self.scorer else { return None };
        let reranker = ranked.reranker.as_ref()?;
        let extractor = PairExtractor {
            view: self.as_graph_view(),
            embedding: &ranked.embedding,
            log_partitions: &ranked.log_partitions,
            rules: &reranker.rules,
            cold_nodes: &reranker.cold_nodes,
        };
        Some(PairScorer { reranker, extractor, calibration: &self.calibration })
    }
}

impl PairScorer<'_> {
    /// Stands for a probability of zero.
    pub const KNOWN_NEGATIVE_LOG_ODDS: f32 = -30.0;

    fn get_orientation(&self, query: LinkQuery) -> Relation {
        self.reranker.get_orientation(self.extractor.view.graph, query.relation)
    }

    /// Returns the pairs from the head of `query` to `tails`.
    pub fn create_batch<'a>(&'a self, query: LinkQuery, tails: &'a [Tail]) -> PairBatch<'a> {
        PairBatch { extractor: self.extractor, query, tails, orientation: self.get_orientation(query) }
    }

    /// Returns the calibrated log-odds of the pair whose features are `inputs`.
    pub fn score_row(&self, query: LinkQuery, tail: u32, inputs: &[f32]) -> f32 {
        let (orientation, cold_nodes) = (self.get_orientation(query), &self.reranker.cold_nodes);
        let is_cold = cold_nodes.contains(query.head) || cold_nodes.contains(tail);
        let calibration = if is_cold { &self.reranker.cold_calibration } else { self.calibration };
        calibration
            .calibrate_relation(orientation)
            .compute_log_odds(self.reranker.network.score_row(orientation, inputs))
    }

    /// Returns the calibrated log-odds of each of `tails`, whether or not it is a known negative.
    pub fn score_tails(&self, query: LinkQuery, tails: &[Tail]) -> Vec<f32> {
        let rows = self.create_batch(query, tails).compute_features();
        rows.chunks(PAIR_LAYOUT.features.len())
            .zip(tails)
            .map(|(row, tail)| self.score_row(query, tail.node, row))
            .collect()
    }

    pub fn is_known_negative(&self, query: LinkQuery, tail: u32) -> bool {
        self.extractor
            .view
            .get_negatives()
            .is_some_and(|negatives| negatives.has_edge(query.head, query.relation, tail))
    }
}
