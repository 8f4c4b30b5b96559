//! Groups scored candidates by pair and by article, and keeps the pairs whose probability is above the cutoff.

use std::ops::Range;

use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};
use surmise_extract::literature::{
    ASSERTION_THRESHOLD, ArticleEvidence, ArticleStance, EdgeEvidence, SentenceEvidence,
};
use surmise_storage::NodeId;

use crate::batches::{BatchId, ScoredCandidate};
use crate::definition::Relation;
use crate::trained::TrainedExtractor;

/// A candidate that asserts, suggests or denies its edge.
#[derive(Clone, Copy)]
pub(crate) struct EvidenceCandidate {
    pair: [NodeId; 2],
    article_key: u64,
    pub date: u32,
    pub sentence: SentenceEvidence,
    /// Whether it is listed as evidence for its edge.
    pub is_evidence: bool,
    pub batch: BatchId,
    pub row: u32,
}

/// Returns the candidates in `scores` that can affect an edge above `cutoff`. A label overrides the score.
pub(crate) fn collect_evidence(
    relation: &Relation,
    cutoff: f32,
    batch: BatchId,
    scores: &[ScoredCandidate],
) -> Vec<EvidenceCandidate> {
    let to_evidence = |(scored, row): (&ScoredCandidate, u32)| {
        let ScoredCandidate { source, target, score, article_shift, article_key, date, label } = *scored;
        let sentence = SentenceEvidence::new(score, article_shift, label);
        let is_relevant =
            sentence.probability > cutoff.min(ASSERTION_THRESHOLD) || sentence.refutes || sentence.suggests;
        let pair = relation.canonicalize_pair(source, target);
        (is_relevant && source != target).then_some(EvidenceCandidate {
            pair,
            article_key,
            date,
            sentence,
            is_evidence: false,
            batch,
            row,
        })
    };
    scores.iter().zip(0..).filter_map(to_evidence).collect()
}

/// A pair whose probability is above the cutoff.
pub(crate) struct ExtractedEdge {
    pub pair: [NodeId; 2],
    pub evidence: EdgeEvidence,
    /// Its range in [`ExtractedEdges::candidates`].
    candidates: Range<u32>,
}

/// The edges above the cutoff, with their candidates.
pub(crate) struct ExtractedEdges {
    /// Sorted by pair, then by article, then in the order of the text.
    candidates: Vec<EvidenceCandidate>,
    /// By descending probability.
    pub edges: Vec<ExtractedEdge>,
    /// Both nodes of each edge with the edge's index in `edges`, sorted.
    by_node: Vec<(NodeId, u32)>,
}

impl ExtractedEdges {
    pub fn estimate_memory_bytes(&self) -> usize {
        size_of_val(&self.candidates[..]) + size_of_val(&self.edges[..]) + size_of_val(&self.by_node[..])
    }

    /// `candidates` must be in the order of their batches and rows.
    pub fn new(
        mut candidates: Vec<EvidenceCandidate>,
        trained: &TrainedExtractor,
        context: &ExecutionContext,
    ) -> Result<Self> {
        candidates.par_sort_by_key(|candidate| (candidate.pair, candidate.article_key));
        let (mut edges, mut end) = (Vec::new(), 0);
        for group in candidates.chunk_by_mut(|a, b| a.pair == b.pair) {
            context.check_cancelled()?;
            let (evidence, start) = (combine_candidates(group, trained), end);
            end += group.len() as u32;
            if evidence.probability > trained.cutoff {
                edges.push(ExtractedEdge { pair: group[0].pair, evidence, candidates: start..end });
            }
        }
        edges.par_sort_by(|a, b| b.evidence.probability.total_cmp(&a.evidence.probability));
        let mut by_node =
            Vec::from_iter(edges.iter().zip(0..).flat_map(|(edge, index)| edge.pair.map(|node| (node, index))));
        by_node.par_sort_unstable();
        Ok(Self { candidates, edges, by_node })
    }

    /// Returns the indexes of the edges that contain `node`, or of all if it is `None`, by descending probability.
    pub fn find_edges(&self, node: Option<NodeId>) -> Vec<usize> {
        let Some(node) = node else { return (0..self.edges.len()).collect() };
        let entries = self.by_node[self.by_node.partition_point(|(other, _)| *other < node)..].iter();
        entries.take_while(|(other, _)| *other == node).map(|(_, index)| *index as usize).collect()
    }

    pub fn get_candidates(&self, edge: usize) -> &[EvidenceCandidate] {
        let Range { start, end } = self.edges[edge].candidates;
        &self.candidates[start as usize..end as usize]
    }
}

/// Returns what the `candidates` of one pair say of its edge, and marks those that are its evidence.
fn combine_candidates(candidates: &mut [EvidenceCandidate], trained: &TrainedExtractor) -> EdgeEvidence {
    // Several articles can lift an edge above a cutoff that none of its sentences reaches.
    let combines_articles = trained.model.article_model.is_some();
    let threshold = if combines_articles { trained.cutoff.min(ASSERTION_THRESHOLD) } else { trained.cutoff };
    let combine_article = |candidates: &mut [EvidenceCandidate]| {
        let article = ArticleEvidence::new(candidates.iter().map(|candidate| candidate.sentence));
        for EvidenceCandidate { sentence, is_evidence, .. } in candidates {
            let is_withdrawn = combines_articles && article.stance == ArticleStance::Refuting;
            *is_evidence = sentence.probability > threshold && !sentence.refutes && !is_withdrawn;
        }
        article
    };
    let mut articles =
        Vec::from_iter(candidates.chunk_by_mut(|a, b| a.article_key == b.article_key).map(combine_article));
    let mut evidence = EdgeEvidence::new(&mut articles);
    if !combines_articles {
        evidence.probability = candidates.iter().map(|candidate| candidate.sentence.probability).fold(0.0, f32::max);
    }
    evidence
}
