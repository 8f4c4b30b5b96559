//! The fields of an extracted edge. Sentences are loaded only when a query reads them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use surmise_common::{ExecutionContext, Result};
use surmise_extract::Effect;
use surmise_query::datum::{Datum, EdgeFields};
use surmise_storage::{Graph, NodeId};

use super::edges::{EvidenceCandidate, ExtractedEdges};
use super::state::ExtractOperator;
use crate::batches::CandidateBatch;
use crate::conversion::{date_to_datum, probability_to_datum};
use crate::definition::Extractor;
use crate::feedback::REVIEWED_KEY;
use crate::fingerprint::compute_fingerprint;
use crate::retraction::COUNTER_EVIDENCE_KEY;

/// The maximum number of sentences in one edge's evidence, and in its counter-evidence.
const MAX_EVIDENCE_SENTENCES: usize = 25;

pub(super) struct ExtractedEdgeFields {
    pub operator: Arc<ExtractOperator>,
    pub extracted: Arc<ExtractedEdges>,
    /// The edge's index in `extracted`.
    pub index: usize,
    pub endpoints: [NodeId; 2],
    /// The `FROM` text, if the edge was extracted from it instead of from stored articles.
    pub text: Option<Arc<CandidateBatch>>,
    /// Whether the query determined both nodes before it extracted the edge.
    pub is_requested_pair: bool,
    /// Whether the query has read a field that the model computed, and so may have selected the edge by it.
    pub was_score_read: AtomicBool,
}

impl ExtractedEdgeFields {
    fn extractor(&self) -> &Extractor {
        &self.operator.pipeline.extractor
    }

    fn iter_candidates(&self) -> impl Iterator<Item = &EvidenceCandidate> {
        self.extracted.get_candidates(self.index).iter()
    }

    /// Returns each distinct sentence of the `is_listed` candidates with its highest-scoring mentions, best first.
    fn build_evidence(&self, is_listed: fn(&&EvidenceCandidate) -> bool, context: &ExecutionContext) -> Result<Datum> {
        let mut candidates = Vec::from_iter(self.iter_candidates().filter(is_listed));
        candidates.sort_by(|a, b| {
            b.sentence.probability.total_cmp(&a.sentence.probability).then((a.batch, a.row).cmp(&(b.batch, b.row)))
        });
        let (mut seen, mut evidence) = (Vec::new(), Vec::new());
        for candidate in candidates {
            context.check_cancelled()?;
            let batch = self.text.clone().map_or_else(|| self.operator.load_cached_batch(candidate.batch), Ok)?;
            let row = candidate.row as usize;
            let (view, article) = (batch.get_candidate_view(row), batch.article_id(row));
            let sentence = compute_fingerprint((article, view.text));
            if seen.contains(&sentence) {
                continue;
            }
            seen.push(sentence);
            let get_span = |node: NodeId| {
                let mention = if view.source.node == node { view.source } else { view.target };
                Datum::from_iter(mention.span.to_char_offsets(view.text))
            };
            evidence.push(Datum::from_entries([
                ("article", article.into()),
                ("date", view.article.date.as_deref().into()),
                ("text", view.text.into()),
                ("probability", probability_to_datum(candidate.sentence.probability)),
                ("source_span", get_span(self.endpoints[0])),
                ("target_span", get_span(self.endpoints[1])),
            ]));
            if evidence.len() == MAX_EVIDENCE_SENTENCES {
                break;
            }
        }
        Ok(evidence.into())
    }
}

impl EdgeFields for ExtractedEdgeFields {
    fn names(&self) -> &'static [&'static str] {
        &[
            "probability",
            "known",
            "supporting",
            "refuting",
            "speculative",
            "effect",
            "first_reported",
            "evidence",
            COUNTER_EVIDENCE_KEY,
            "model",
        ]
    }

    fn is_unordered(&self, _edge_type: &str) -> bool {
        !self.extractor().relation.directed
    }

    fn get(&self, name: &str, graph: &Graph, context: &ExecutionContext) -> Result<Datum> {
        let evidence = self.extracted.edges[self.index].evidence;
        self.was_score_read.fetch_or(!matches!(name, "known" | "model"), Ordering::Relaxed);
        Ok(match name {
            "probability" => probability_to_datum(evidence.probability),
            "known" => (!self.extractor().relation.find_edges(graph, self.endpoints)?.is_empty()).into(),
            "supporting" => i64::from(evidence.supporting).into(),
            "refuting" => i64::from(evidence.refuting).into(),
            "speculative" => i64::from(evidence.speculative).into(),
            "effect" => evidence.effect.map(Effect::get_name).into(),
            "first_reported" => {
                let dated = self.iter_candidates().filter(|candidate| candidate.is_evidence && candidate.date > 0);
                dated.map(|candidate| candidate.date).min().map_or(Datum::Null, date_to_datum)
            }
            "model" => self.extractor().name.as_str().into(),
            COUNTER_EVIDENCE_KEY => self.build_evidence(|candidate| candidate.sentence.refutes, context)?,
            _ => self.build_evidence(|candidate| candidate.is_evidence, context)?,
        })
    }

    fn list_accepted_properties(
        &self,
        accepted_count: usize,
        graph: &Graph,
        context: &ExecutionContext,
    ) -> Result<Vec<(&'static str, Datum)>> {
        let is_reviewed =
            (self.is_requested_pair || accepted_count == 1) && !self.was_score_read.load(Ordering::Relaxed);
        let has_denials = self.iter_candidates().any(|candidate| candidate.sentence.refutes);
        let counter_evidence = has_denials.then(|| self.get(COUNTER_EVIDENCE_KEY, graph, context)).transpose()?;
        let mut properties =
            vec![("effect", self.get("effect", graph, context)?), (COUNTER_EVIDENCE_KEY, counter_evidence.into())];
        properties.extend(is_reviewed.then(|| (REVIEWED_KEY, true.into())));
        Ok(properties)
    }
}
