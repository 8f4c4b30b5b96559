//! `EXTRACT`: returns the pairs whose probability is above the cutoff, each with its evidence for and against.

mod edges;
mod fields;
mod state;

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use rayon::prelude::*;
use surmise_common::{Error, ExecutionContext, Result, format_suggestion};
use surmise_query::datum::ProposedEdge;
use surmise_query::decisions::RejectedPairs;
use surmise_query::proposal::{EdgeProvider, EdgeRequestBatch, Endpoint, ProposeClause, VirtualEdge};
use surmise_storage::{Graph, NodeId};

use crate::batches::{BatchId, CandidateBatch};
use crate::definition::{Extractor, Relation};
use crate::stages::ExtractionPipeline;
use edges::{ExtractedEdges, collect_evidence};
use fields::ExtractedEdgeFields;
use state::ExtractOperator;
pub(crate) use state::extract_stored_edges;

pub(crate) struct ExtractProvider {
    operator: Arc<ExtractOperator>,
    /// Whether the pattern is directed.
    directed: bool,
}

impl ExtractProvider {
    pub fn new(clause: &ProposeClause, graph: &Graph, context: &ExecutionContext) -> Result<Self> {
        let extractor = select_extractor(clause, graph)?;
        let (trained, name) = (extractor.require_trained(graph)?, &extractor.name);
        if trained.rules != extractor.rules {
            context.emit_notice(&format!(
                "the rules of `{name}` have changed. They take effect with TRAIN EXTRACTOR {name}"
            ));
        }
        let relation @ Relation { labels: [source, target], .. } = &extractor.relation;
        let is_reversed = clause.source_labels.contains(target) || clause.target_labels.contains(source);
        if is_reversed && !matches_labels(&extractor, clause) {
            context.emit_notice(&format!("`{name}` extracts {relation}. Check the direction of the pattern"));
        }
        let edge_type = extractor.relation.edge_type.as_str().into();
        let operator = ExtractOperator {
            pipeline: ExtractionPipeline::new(graph, extractor, context)?,
            trained,
            edge_type,
            batch_cache: Mutex::default(),
        };
        Ok(Self { operator: Arc::new(operator), directed: clause.directed })
    }

    fn extract_for_row(
        &self,
        index: usize,
        requests: &EdgeRequestBatch,
        stored: Option<&Arc<ExtractedEdges>>,
        rejections: &RejectedPairs,
    ) -> Result<Vec<VirtualEdge>> {
        let (request, operator) = (&requests.requests[index], &self.operator);
        let text = request
            .text
            .as_ref()
            .map(|text| CandidateBatch::from_text(text, &operator.pipeline.linker, requests.context).map(Arc::new))
            .transpose()?;
        let extracted = match (&text, stored) {
            (Some(batch), _) => {
                let scores = operator.pipeline.score_batch(batch, &operator.trained)?;
                let relation = &operator.pipeline.extractor.relation;
                let candidates = collect_evidence(relation, operator.trained.cutoff, BatchId::Articles(0), &scores);
                &Arc::new(ExtractedEdges::new(candidates, &operator.trained, requests.context)?)
            }
            (None, Some(extracted)) => extracted,
            (None, None) => return Ok(Vec::new()),
        };
        let accepts_node = |endpoint: Endpoint, node: NodeId| match endpoint {
            Endpoint::Bound(bound) => bound == node,
            Endpoint::Unbound(nodes) => nodes.contains(node),
        };
        let unordered = !operator.pipeline.extractor.relation.directed;
        let mut virtual_edges = Vec::new();
        let [source_node, target_node] = [request.source, request.target].map(|endpoint| match endpoint {
            Endpoint::Bound(node) => Some(node),
            Endpoint::Unbound(nodes) => nodes.min().filter(|node| nodes.max() == Some(*node)),
        });
        for edge_index in extracted.find_edges(source_node.or(target_node)) {
            requests.context.check_cancelled()?;
            let [source, target] = extracted.edges[edge_index].pair;
            if rejections.contains([source, target], !unordered) {
                continue;
            }
            let orientations: &[bool] = if unordered || !self.directed { &[false, true] } else { &[false] };
            for flipped in orientations.iter().copied() {
                let [left, right] = if flipped { [target, source] } else { [source, target] };
                if !accepts_node(request.source, left) || !accepts_node(request.target, right) {
                    continue;
                }
                // An unordered pair takes the direction of the pattern.
                let endpoints = if self.directed { [left, right] } else { [source, target] };
                let edge_type = operator.edge_type.clone();
                let fields = Box::new(ExtractedEdgeFields {
                    operator: operator.clone(),
                    extracted: extracted.clone(),
                    index: edge_index,
                    endpoints,
                    text: text.clone(),
                    is_requested_pair: source_node.and(target_node).is_some(),
                    was_score_read: false.into(),
                });
                let edge = Arc::new(ProposedEdge { source: endpoints[0], edge_type, target: endpoints[1], fields });
                let virtual_edge = VirtualEdge { edge, reversed: flipped && !self.directed };
                if (requests.predicate)(index, &virtual_edge)? {
                    virtual_edges.push(virtual_edge);
                    break;
                }
            }
        }
        Ok(virtual_edges)
    }
}

impl EdgeProvider for ExtractProvider {
    fn provide_edges(&mut self, requests: &EdgeRequestBatch<'_>) -> Result<Vec<Vec<VirtualEdge>>> {
        let reads_articles = requests.requests.iter().any(|request| request.text.is_none());
        let stored = reads_articles.then(|| self.operator.load_extracted_edges()).transpose()?;
        let rejections = RejectedPairs::load(requests.graph, &self.operator.edge_type)?;
        let extract_row = |index| self.extract_for_row(index, requests, stored.as_ref(), &rejections);
        (0..requests.requests.len()).into_par_iter().map(extract_row).collect()
    }
}

/// Returns whether each endpoint of `clause` has the extractor's label for that endpoint, or no label.
fn matches_labels(extractor: &Extractor, clause: &ProposeClause) -> bool {
    let [source, target] = &extractor.relation.labels;
    let matches_label = |pattern_labels: &[String], label| pattern_labels.is_empty() || pattern_labels.contains(label);
    let (left, right) = (&clause.source_labels, &clause.target_labels);
    (matches_label(left, source) && matches_label(right, target))
        || (!(clause.directed && extractor.relation.directed)
            && matches_label(left, target)
            && matches_label(right, source))
}

/// Returns the extractor that matches `clause`, or an error unless exactly one does.
fn select_extractor(clause: &ProposeClause, graph: &Graph) -> Result<Arc<Extractor>> {
    let extractors = match &clause.source_name {
        Some(name) => vec![Extractor::get_by_name(graph, name)?],
        None => Extractor::list_all(graph)?,
    };
    let has_type =
        |extractor: &&Arc<Extractor>| clause.types.is_empty() || clause.types.contains(&extractor.relation.edge_type);
    let mut matching: Vec<&Arc<Extractor>> = extractors.iter().filter(has_type).collect();
    let has_labels = |extractor: &&Arc<Extractor>| matches_labels(extractor, clause);
    let is_trained = |extractor: &&Arc<Extractor>| extractor.load_trained(graph).is_ok_and(|trained| trained.is_some());
    for preference in [&has_labels as &dyn Fn(&&Arc<Extractor>) -> bool, &is_trained] {
        if matching.len() > 1 && matching.iter().any(preference) {
            matching.retain(preference);
        }
    }
    let edge_type = clause.types.first().map_or("T", String::as_str);
    match (&matching[..], &clause.source_name) {
        ([extractor], _) => Ok((*extractor).clone()),
        ([], Some(name)) => {
            Err(Error::query(format!("the extractor `{name}` extracts {}, not :{edge_type}", extractors[0].relation)))
        }
        ([], None) => {
            let hint =
                format_suggestion(edge_type, extractors.iter().map(|extractor| extractor.relation.edge_type.as_str()));
            Err(Error::query(format!(
                "there is no extractor for :{edge_type}.{hint} Declare one with CREATE EXTRACTOR x FOR \
                 (:A)-[:{edge_type}]->(:B), then run TRAIN EXTRACTOR x"
            )))
        }
        (several, _) => {
            let names = several.iter().map(|extractor| &extractor.name).join(", ");
            Err(Error::query(format!("several extractors match this EXTRACT: {names}. Name one with USING")))
        }
    }
}

pub(crate) fn create_edge_provider(
    clause: &ProposeClause,
    graph: &Graph,
    context: &ExecutionContext,
) -> Result<Box<dyn EdgeProvider>> {
    Ok(Box::new(ExtractProvider::new(clause, graph, context)?))
}
