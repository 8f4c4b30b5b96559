//! A graph with its documents and side information, and the indexes that are derived from them on first use.

use std::sync::OnceLock;

use crate::baselines::CandidateGraph;
use crate::graph::{Relation, TrainingGraph};
use crate::pairs::spaces::{NeighborhoodSpace, WeightedSpace};
use crate::pairs::votes::VoterCache;
use crate::side::SideInformation;
use crate::side::literature::LiteratureIndex;
use crate::side::property_model::PropertyIndex;
use crate::sparse::retain_top_k;
use crate::text::TextCorpus;

/// The number of most frequent tails that is kept for each relation.
pub(crate) const FREQUENT_TAIL_COUNT: usize = 32;

/// No initializer may use the thread pool, whose other tasks can be waiting for its result.
#[derive(Debug, Default)]
pub(crate) struct DerivedIndexes {
    candidate_graphs: OnceLock<Vec<CandidateGraph>>,
    frequent_tails: OnceLock<Vec<Vec<u32>>>,
    neighborhood_space: OnceLock<NeighborhoodSpace>,
    voters: OnceLock<VoterCache>,
    text_space: OnceLock<WeightedSpace>,
    name_space: OnceLock<WeightedSpace>,
    properties: OnceLock<PropertyIndex>,
    literature: OnceLock<LiteratureIndex>,
    negatives: OnceLock<TrainingGraph>,
}

/// The data that a scorer reads.
#[derive(Clone, Copy)]
pub(crate) struct GraphView<'a> {
    pub graph: &'a TrainingGraph,
    pub texts: &'a TextCorpus,
    pub side: &'a SideInformation,
    pub indexes: &'a DerivedIndexes,
}

impl<'a> GraphView<'a> {
    /// Returns the graph that the baselines use for a candidate set.
    pub fn get_candidate_graph(self, candidate_set_index: usize) -> &'a CandidateGraph {
        let build =
            || (0..self.graph.candidate_sets().len()).map(|index| CandidateGraph::new(self.graph, index)).collect();
        &self.indexes.candidate_graphs.get_or_init(build)[candidate_set_index]
    }

    pub fn get_frequent_tails(self, relation: Relation) -> &'a [u32] {
        let find_tails = |relation: Relation| {
            let degrees = self.graph.get_head_degrees(self.graph.invert_relation(relation));
            let mut tails = degrees.iter().map(|&(node, degree)| (node, degree as f32)).collect();
            retain_top_k(&mut tails, FREQUENT_TAIL_COUNT);
            tails.into_iter().map(|(node, _)| node).collect()
        };
        let build = || (0..2 * self.graph.edge_types().len() as u32).map(Relation).map(find_tails).collect();
        &self.indexes.frequent_tails.get_or_init(build)[relation.index()]
    }

    pub fn get_neighborhood_space(self) -> &'a NeighborhoodSpace {
        self.indexes.neighborhood_space.get_or_init(|| NeighborhoodSpace::new(self.graph))
    }

    pub fn get_voter_cache(self) -> &'a VoterCache {
        self.indexes.voters.get_or_init(|| VoterCache::new(self.graph))
    }

    pub fn get_text_space(self) -> Option<&'a WeightedSpace> {
        let build = || WeightedSpace::from_texts(self.texts);
        (!self.texts.terms().is_empty()).then(|| self.indexes.text_space.get_or_init(build))
    }

    pub fn get_name_space(self) -> Option<&'a WeightedSpace> {
        let build = || WeightedSpace::from_names(&self.side.names);
        (!self.side.names.is_empty()).then(|| self.indexes.name_space.get_or_init(build))
    }

    pub fn get_property_index(self) -> Option<&'a PropertyIndex> {
        let build = || PropertyIndex::new(&self.side.properties, self.graph);
        (!self.side.properties.is_empty()).then(|| self.indexes.properties.get_or_init(build))
    }

    pub fn get_literature_index(self) -> &'a LiteratureIndex {
        self.indexes.literature.get_or_init(|| LiteratureIndex::new(&self.side.literature, self.graph))
    }

    /// Returns the known negatives, as edges of the graph's types.
    pub fn get_negatives(self) -> Option<&'a TrainingGraph> {
        let build = || self.graph.with_edges(&self.side.negatives);
        (!self.side.negatives.is_empty()).then(|| self.indexes.negatives.get_or_init(build))
    }
}
