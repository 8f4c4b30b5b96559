//! Incremental update of a model without retraining.
//!
//! Path and text features read the model's copy of the graph, so replacing that copy updates them. Only the embeddings
//! of nodes whose edges changed are fine-tuned, with the rest frozen. Rules, ranker and calibration are unchanged.

use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::hash_pair;

use crate::embedding::{Embedding, EpochInput};
use crate::features::{knn::find_similar_heads, update_log_partitions};
use crate::graph::{LinkQuery, TrainingGraph, Triple};
use crate::model::Model;
use crate::reranker::Reranker;
use crate::scorer::Scorer;
use crate::side::SideInformation;
use crate::sparse::{SparseAccumulator, retain_top_k};
use crate::text::{Documents, TextCorpus};
use crate::train::train_node2vec_vectors;
use crate::view::{DerivedIndexes, GraphView};

/// The number of epochs over the queries of the changed nodes.
const FINE_TUNING_EPOCHS: u64 = 3;
/// A previously isolated node is initialized from this many nodes that share its new neighbors.
const INITIALIZATION_NEIGHBOR_COUNT: usize = 8;

/// The difference between the current graph and a model's copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GraphDiff {
    /// Edges that are only in the current graph.
    pub edges_added: usize,
    /// Edges that are only in the model's copy.
    pub edges_removed: usize,
    /// Nodes whose documents differ.
    pub documents_changed: usize,
    /// Whether the side information, or the strengths or times of edges, differ.
    pub has_other_changes: bool,
}

/// Returns the queries whose positives differ between `old` and `new`.
fn find_changed_queries(old: &TrainingGraph, new: &TrainingGraph) -> Vec<LinkQuery> {
    let diff_head = |head: u32| {
        let is_unchanged = old.iter_groups(head).eq(new.iter_groups(head));
        let relations =
            old.iter_groups(head).chain(new.iter_groups(head)).map(|group| group.0).take_while(move |_| !is_unchanged);
        relations
            .map(move |relation| LinkQuery { head, relation })
            .filter(|&query| old.get_positives(query) != new.get_positives(query))
    };
    let mut changed: Vec<_> =
        (0..old.node_count().max(new.node_count()) as u32).into_par_iter().flat_map_iter(diff_head).collect();
    changed.sort_unstable();
    changed.dedup();
    changed
}

impl Model {
    /// Compares the model's copies with the current data. The edge types of `graph` must start with the model's.
    pub fn compute_diff(&self, graph: &TrainingGraph, documents: &Documents, side: &SideInformation) -> GraphDiff {
        let changed = find_changed_queries(&self.graph, graph);
        let count_difference = |one: &TrainingGraph, other: &TrainingGraph| {
            let count = |&LinkQuery { head, relation }: &LinkQuery| {
                let is_canonical =
                    |tail: u32| !relation.is_backward() && (!graph.get_edge_type(relation).undirected || head <= tail);
                one.get_tails(head, relation)
                    .iter()
                    .filter(|&&tail| is_canonical(tail) && !other.has_edge(head, relation, tail))
                    .count()
            };
            changed.iter().map(count).sum()
        };
        GraphDiff {
            edges_added: count_difference(graph, &self.graph),
            edges_removed: count_difference(&self.graph, graph),
            documents_changed: self.texts.find_changed_nodes(documents).len(),
            has_other_changes: *side != self.side || graph.attributes != self.graph.attributes,
        }
    }

    /// Returns the model updated to the current data. The edge types of `graph` must start with the model's, and
    /// no additional type may be predicted.
    pub fn with_updated_graph(
        &self,
        graph: TrainingGraph,
        documents: &Documents,
        side: SideInformation,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let texts = self.texts.with_documents(documents, context)?;
        let embedding_bytes =
            self.scorer.get_embedding().map_or(0, |embedding| embedding.config.estimate_memory_bytes(&graph, &texts));
        let _memory = context.reserve_memory(graph.estimate_memory_bytes() + embedding_bytes)?;
        let (changed, indexes) = (find_changed_queries(&self.graph, &graph), DerivedIndexes::default());
        let mut scorer = self.scorer.clone();
        match &mut scorer {
            Scorer::Ranker(ranked) => {
                self.fine_tune_changed_nodes(&mut ranked.embedding, &graph, &texts, &changed, context)?;
                ranked.log_partitions =
                    update_log_partitions(&ranked.log_partitions, &graph, &ranked.embedding, &changed, context)?;
                if let Some(Reranker { cold_nodes, .. }) = ranked.reranker.as_mut().filter(|_| !graph.has_times()) {
                    cold_nodes.insert_range(self.graph.node_count() as u32..graph.node_count() as u32);
                    *cold_nodes = cold_nodes.iter().filter(|&node| !graph.has_predicted_edges(node)).collect();
                }
            }
            Scorer::Embedding(embedding) => {
                self.fine_tune_changed_nodes(embedding, &graph, &texts, &changed, context)?
            }
            Scorer::Node2vec(vectors) => {
                let view = GraphView { graph: &graph, texts: &texts, side: &side, indexes: &indexes };
                let is_unchanged = |candidate_set_index: usize| {
                    self.as_graph_view().get_candidate_graph(candidate_set_index)
                        == view.get_candidate_graph(candidate_set_index)
                };
                if graph.candidate_sets() != self.graph.candidate_sets()
                    || !(0..graph.candidate_sets().len()).all(is_unchanged)
                {
                    *vectors = train_node2vec_vectors(view, &self.options, context)?;
                }
            }
            Scorer::Diamond | Scorer::Neighborhood | Scorer::RandomWalk { .. } | Scorer::Degree => {}
        }
        let (options, report, calibration) = (self.options.clone(), self.report.clone(), self.calibration.clone());
        let mut removed_edges = self.removed_edges.clone();
        for &LinkQuery { head, relation } in changed.iter().filter(|query| !query.relation.is_backward()) {
            let removed_tails =
                self.graph.get_tails(head, relation).iter().filter(|&&tail| !graph.has_edge(head, relation, tail));
            removed_edges.extend(removed_tails.map(|&target| Triple {
                source: head,
                edge_type: relation.edge_type_index(),
                target,
            }));
        }
        removed_edges.sort_unstable();
        Ok(Self { options, report, graph, texts, side, scorer, calibration, removed_edges, indexes })
    }

    fn fine_tune_changed_nodes(
        &self,
        embedding: &mut Embedding,
        graph: &TrainingGraph,
        texts: &TextCorpus,
        changed: &[LinkQuery],
        context: &ExecutionContext,
    ) -> Result<()> {
        embedding.resize_to_graph(graph, texts);
        let changed_documents = texts.find_differing_nodes(&self.texts);
        if !changed_documents.is_empty() {
            embedding.update_text_vectors(&embedding.config.compute_token_weights(texts), |node| {
                changed_documents.binary_search(&(node as u32)).is_ok()
            });
        }
        // A changed head is trained on all its queries, to avoid catastrophic forgetting of its other edges.
        let mut heads: Vec<u32> = changed.iter().map(|query| query.head).collect();
        heads.dedup();
        let iter_head_queries =
            |&head: &u32| graph.iter_groups(head).map(move |(relation, _)| LinkQuery { head, relation });
        let all_queries: Vec<LinkQuery> = heads.iter().flat_map(iter_head_queries).collect();
        let accumulator = &mut SparseAccumulator::default();
        accumulator.ensure_capacity(graph.node_count());
        let had_edges = |node: u32| !self.graph.get_neighbors(node).is_empty();
        for queries in all_queries.chunk_by(|a, b| a.head == b.head).filter(|queries| !had_edges(queries[0].head)) {
            context.check_cancelled()?;
            let similar_heads = queries.iter().flat_map(|&query| find_similar_heads(graph, query, accumulator));
            let mut neighbors = similar_heads
                .map(|similar| (similar.node, similar.similarity))
                .filter(|neighbor| had_edges(neighbor.0))
                .collect();
            retain_top_k(&mut neighbors, INITIALIZATION_NEIGHBOR_COUNT);
            embedding.initialize_from_neighbors(
                queries[0].head,
                &neighbors.iter().map(|neighbor| neighbor.0).collect::<Vec<_>>(),
            );
        }
        let task = context.start_task("Refreshing", Some(FINE_TUNING_EPOCHS));
        for epoch in 0..FINE_TUNING_EPOCHS {
            let seed = hash_pair(self.options.seed, epoch);
            embedding.train_epoch(EpochInput {
                graph,
                token_weights: &Default::default(),
                fine_tune_queries: Some(&all_queries),
                seed,
                context,
            })?;
            task.advance(1)?;
        }
        Ok(())
    }
}
