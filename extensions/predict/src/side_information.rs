//! Collects a model's side information from the stored graph.

use surmise_common::{ExecutionContext, Result};
use surmise_ext_extract::{ARTICLES, find_co_mentions};
use surmise_kernels::hash_pair;
use surmise_predict::{
    Citation, CoMention, Literature, Method, Relation, SideInformation, TrainingGraph, TrainingOptions, Triple,
};
use surmise_query::decisions::RejectedPairs;
use surmise_storage::{Direction, Graph, NodeId};

use crate::node_inputs::{collect_names, collect_numeric_properties};
use crate::node_map::NodeMap;
use crate::projection::{GraphProjection, find_narrowest_label};

/// The stored graph, and how a model sees it.
#[derive(Clone, Copy)]
pub(crate) struct ProjectedGraph<'a> {
    pub graph: &'a Graph,
    pub nodes: &'a NodeMap,
    pub projection: &'a GraphProjection,
    pub training_graph: &'a TrainingGraph,
}

/// Returns a number that changes with the articles and the rejections of `graph`.
pub(crate) fn compute_side_revision(graph: &Graph) -> Result<u64> {
    let hash_rejection = |hash, (edge_type, [source, target]): (&str, [NodeId; 2])| {
        edge_type.bytes().map(u64::from).chain([source.into(), target.into()]).fold(hash, hash_pair)
    };
    Ok(RejectedPairs::load_all(graph)?.into_iter().fold(graph.batch_store(ARTICLES).revision(), hash_rejection))
}

impl ProjectedGraph<'_> {
    pub fn collect_side_information(
        self,
        options: &TrainingOptions,
        context: &ExecutionContext,
    ) -> Result<SideInformation> {
        if options.method != Method::Ranker {
            return Ok(SideInformation::default());
        }
        let reads_literature = options.literature != Some(false) && self.graph.batch_store(ARTICLES).item_count() > 0;
        Ok(SideInformation {
            names: if options.reads_text() { collect_names(self.graph, self.nodes, context)? } else { Vec::new() },
            properties: collect_numeric_properties(self.graph, self.nodes, options, context)?,
            literature: if reads_literature { self.collect_literature(context)? } else { Literature::default() },
            negatives: self.collect_negatives(options, context)?,
        })
    }

    /// Returns the edge of the type at `edge_type` between these node ids, if both are candidates for their ends.
    fn find_candidate_edge(self, edge_type: usize, [source, target]: [NodeId; 2]) -> Option<Triple> {
        let (edge, forward) =
            (self.nodes.find_triple(Triple { source, edge_type, target })?, Relation::forward(edge_type));
        self.training_graph.get_candidate_set(forward).index_of(edge.target)?;
        self.training_graph.get_candidate_set(self.training_graph.invert_relation(forward)).index_of(edge.source)?;
        Some(edge)
    }

    /// Returns the rejected pairs and the edges of `negative_edges`, except those that are edges after all.
    fn collect_negatives(self, options: &TrainingOptions, context: &ExecutionContext) -> Result<Vec<Triple>> {
        let (graph, mut negative_pairs, mut negatives) = (self.graph, Vec::new(), Vec::new());
        if let Some(type_id) = options.negative_edges.as_ref().and_then(|name| graph.catalog().types.get_id(name)) {
            for source in graph.nodes_with_edges(type_id, Direction::Outgoing)? {
                context.check_cancelled()?;
                let targets = graph.get_adjacency(type_id, Direction::Outgoing).get_list(source)?;
                negative_pairs.extend(targets.iter().map(|(target, _)| [source, target]));
            }
        }
        let rejections = RejectedPairs::load_all(graph)?;
        for (index, slot) in self.projection.predicted_slots() {
            context.check_cancelled()?;
            let rejected =
                rejections.iter().filter(|(edge_type, _)| *edge_type == slot.edge_type).map(|(_, pair)| pair);
            let edges = rejected.chain(&negative_pairs).filter_map(|&[source, target]| {
                let reversed = || self.find_candidate_edge(index, [target, source]).filter(|_| slot.unordered);
                self.find_candidate_edge(index, [source, target]).or_else(reversed)
            });
            negatives.extend(
                edges.filter(|edge| !self.training_graph.has_edge(edge.source, Relation::forward(index), edge.target)),
            );
        }
        Ok(negatives)
    }

    fn collect_literature(self, context: &ExecutionContext) -> Result<Literature> {
        let (mut co_mentions, mut memory) = (Vec::new(), context.reserve_memory(0)?);
        for (index, slot) in self.projection.predicted_slots() {
            let find_label = |label: &Option<String>, relation: Relation| {
                let candidates = self.training_graph.get_candidate_set(relation).nodes().iter();
                let ids = &candidates.map(|&node| self.nodes.get_id(node)).collect();
                label.clone().map_or_else(|| find_narrowest_label(self.graph, ids), |label| Ok(Some(label)))
            };
            let forward = Relation::forward(index);
            let source_label = find_label(&slot.labels[0], self.training_graph.invert_relation(forward))?;
            let Some((source_label, target_label)) = source_label.zip(find_label(&slot.labels[1], forward)?) else {
                continue;
            };
            let has_both_directions = source_label == target_label && !slot.unordered;
            for (&[source, target], pair) in
                find_co_mentions(self.graph, [&source_label, &target_label], context)?.iter()
            {
                let pairs = [[source, target], [target, source]].into_iter().take(1 + usize::from(has_both_directions));
                for edge in pairs.filter_map(|pair| self.find_candidate_edge(index, pair)) {
                    memory.grow(size_of::<CoMention>() + pair.sentence.len())?;
                    co_mentions.push(CoMention {
                        edge,
                        article_count: pair.article_count,
                        sentence_count: pair.sentence_count,
                        summary_count: pair.summary_count,
                        specificity: pair.specificity,
                        citation: Citation { article: pair.article.clone(), sentence: pair.sentence.clone() },
                    });
                }
            }
        }
        Ok(Literature { co_mentions })
    }
}
