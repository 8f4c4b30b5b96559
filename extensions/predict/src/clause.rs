//! `PREDICT`. Each input row becomes one or more score requests. Requests with the same link query share its scores,
//! and each row retains only its top k edges, so memory is bounded regardless of the number of scored pairs.

use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use roaring::RoaringBitmap;
use rustc_hash::FxHashSet;
use surmise_common::{ExecutionContext, Result};
use surmise_predict::{LinkQuery, Prediction, QueryScores};
use surmise_query::datum::ProposedEdge;
use surmise_query::lookup::find_edges_between;
use surmise_query::proposal::{EdgeProvider, EdgeRequestBatch, Endpoint, ProposeClause, VirtualEdge};
use surmise_storage::{Direction, Graph, NodeId};

use crate::fields::{ExplanationBatch, PredictedEdgeFields, Rank, RankedPrediction};
use crate::model_selection::{SelectedRelation, select_relations};

/// The number of link queries scored between two prunings of each row's top k.
const QUERIES_PER_BATCH: usize = 96;
const EXPLANATION_BATCH_SIZE: usize = 16;
/// Progress is reported if a batch has more distinct link queries than this.
const PROGRESS_QUERY_THRESHOLD: usize = 1000;
/// The estimated memory of the virtual edge that is built for each result.
const VIRTUAL_EDGE_BYTES: usize = 200;
/// The factor by which the number of fetched candidates grows when too few pass the filter.
const FETCH_GROWTH_FACTOR: usize = 16;

/// Called once for each `PREDICT` of a statement, even if no row reaches it.
pub(crate) fn create_edge_provider(
    clause: &ProposeClause,
    graph: &Graph,
    context: &ExecutionContext,
) -> Result<Box<dyn EdgeProvider>> {
    let relations = select_relations(clause, graph, context)?;
    Ok(Box::new(PredictProvider { clause: clause.clone(), relations, warned: false }))
}

struct PredictProvider {
    clause: ProposeClause,
    relations: Vec<SelectedRelation>,
    warned: bool,
}

#[derive(Clone, Copy)]
struct ScoreRequest<'a> {
    row: usize,
    relation_index: usize,
    /// Its head is an index in the model.
    query: LinkQuery,
    head: NodeId,
    tails: Endpoint<'a>,
    /// Whether the query's head is the pattern's source.
    head_is_source: bool,
    /// Whether only tails with an id of at least the head's count, so that an unordered pair is scored once.
    upper_triangle_only: bool,
}

#[derive(Clone, Copy)]
struct ScoredEdge<'a> {
    request: ScoreRequest<'a>,
    prediction: Prediction,
    /// The id of the predicted node.
    tail: NodeId,
}

impl EdgeProvider for PredictProvider {
    fn provide_edges(&mut self, batch: &EdgeRequestBatch<'_>) -> Result<Vec<Vec<VirtualEdge>>> {
        let top_k = batch.top_k;
        let mut memory = batch.context.reserve_memory(0)?;
        let mut requests = Vec::new();
        for row in (0..batch.requests.len()).filter(|_| top_k > 0) {
            batch.context.check_cancelled()?;
            let previous_len = requests.len();
            self.push_requests(row, batch, &mut requests);
            memory.grow((requests.len() - previous_len) * size_of::<ScoreRequest>())?;
        }
        requests.sort_by_key(|request| (request.relation_index, request.query));
        let mut top_edges = vec![Vec::new(); batch.requests.len()];
        let mut merge_matches = |top_edges: &mut [Vec<_>], matches: Vec<_>| {
            for (row, matches) in matches.into_iter().into_group_map_by(|edge: &ScoredEdge| edge.request.row) {
                let previous_len = top_edges[row].len();
                top_edges[row].extend(matches);
                self.retain_top_k(&mut top_edges[row], top_k);
                memory.grow(
                    top_edges[row].len().saturating_sub(previous_len) * (size_of::<ScoredEdge>() + VIRTUAL_EDGE_BYTES),
                )?;
            }
            Result::<()>::Ok(())
        };
        let (pair_requests, list_requests): (Vec<_>, Vec<_>) =
            requests.into_iter().partition(|request| matches!(request.tails, Endpoint::Bound(_)));
        for requests in pair_requests.chunk_by(|a, b| a.relation_index == b.relation_index) {
            merge_matches(&mut top_edges, self.score_pairs(requests, batch)?)?;
        }
        let groups: Vec<&[ScoreRequest]> =
            list_requests.chunk_by(|a, b| (a.relation_index, a.query) == (b.relation_index, b.query)).collect();
        let task = (groups.len() > PROGRESS_QUERY_THRESHOLD)
            .then(|| batch.context.start_task("Predicting", Some(groups.len() as u64)));
        for groups in groups
            .chunk_by(|a, b| a[0].relation_index == b[0].relation_index)
            .flat_map(|same_relation| same_relation.chunks(QUERIES_PER_BATCH))
        {
            let matches = self.score_lists(groups, &top_edges, batch)?;
            merge_matches(&mut top_edges, matches)?;
            task.as_ref().map_or(Ok(()), |task| task.advance(groups.len() as u64))?;
        }
        self.warn_on_new_nodes(batch);
        top_edges
            .iter()
            .enumerate()
            .map(|(row, top_edges)| self.build_virtual_edges(row, top_edges, top_k, batch))
            .collect()
    }
}

impl PredictProvider {
    /// Returns whether `row` binds both endpoints and the type. Such an edge is scored even if it exists.
    fn is_fully_bound(&self, row: &surmise_query::proposal::EdgeRequest) -> bool {
        self.clause.types.len() == 1 && matches!((row.source, row.target), (Endpoint::Bound(_), Endpoint::Bound(_)))
    }

    fn is_undirected(&self, selected: &SelectedRelation) -> bool {
        !self.clause.directed || selected.slot().unordered
    }

    fn push_requests<'a>(&self, row: usize, batch: &EdgeRequestBatch<'a>, requests: &mut Vec<ScoreRequest<'a>>) {
        let (source, target) = (batch.requests[row].source, batch.requests[row].target);
        for (index, selected) in self.relations.iter().enumerate() {
            let (model, nodes, forward) = (selected.loaded.model(), selected.loaded.nodes(), selected.relation);
            let (backward, symmetric) =
                (model.graph().invert_relation(forward), model.graph().get_edge_type(forward).undirected);
            let mut push = |head, relation, tails, head_is_source, upper_triangle_only| {
                let Some(head_index) = nodes.find_index(head) else { return };
                let query = LinkQuery { head: head_index, relation };
                let request = ScoreRequest {
                    row,
                    relation_index: index,
                    query,
                    head,
                    tails,
                    head_is_source,
                    upper_triangle_only,
                };
                let is_candidate = |tail| model.graph().get_candidate_set(relation).index_of(tail).is_some();
                let reachable =
                    !matches!(tails, Endpoint::Bound(tail) if !nodes.find_index(tail).is_some_and(is_candidate));
                requests.extend((reachable && model.can_score(query)).then_some(request));
            };
            let orientations = [(source, target, true), (target, source, false)];
            for (from, to, as_written) in orientations.into_iter().take(1 + usize::from(self.is_undirected(selected))) {
                match (from, to) {
                    (Endpoint::Bound(head), Endpoint::Bound(tail)) if symmetric && head > tail => {}
                    (Endpoint::Bound(head), _) => push(head, forward, to, as_written, false),
                    (Endpoint::Unbound(_), Endpoint::Bound(_)) if symmetric => {}
                    (Endpoint::Unbound(_), Endpoint::Bound(head)) => push(head, backward, from, !as_written, false),
                    (Endpoint::Unbound(heads), Endpoint::Unbound(_)) => {
                        heads.iter().for_each(|head| push(head, forward, to, as_written, symmetric))
                    }
                }
            }
        }
    }

    /// Scores `requests`, which must have bound tails and the same `relation_index`.
    fn score_pairs<'a>(&self, requests: &[ScoreRequest<'a>], batch: &EdgeRequestBatch) -> Result<Vec<ScoredEdge<'a>>> {
        let selected = &self.relations[requests[0].relation_index];
        let (model, nodes, mut pairs) = (selected.loaded.model(), selected.loaded.nodes(), Vec::new());
        for &request in requests {
            if let Endpoint::Bound(tail) = request.tails
                && (self.is_fully_bound(&batch.requests[request.row])
                    || self.create_eligibility_test(request, batch.graph)?(tail))
            {
                pairs.extend(nodes.find_index(tail).map(|tail| (request, tail)));
            }
        }
        // Pairs that share an end share most of the work, so each is scored from its more frequent end.
        let counts = pairs.iter().flat_map(|(request, tail)| [request.query.head, *tail]).counts();
        let groups = pairs.into_iter().into_group_map_by(|&(ScoreRequest { query, .. }, tail)| {
            let reverse_query = LinkQuery { head: tail, relation: model.graph().invert_relation(query.relation) };
            if model.has_reranker() && counts[&tail] > counts[&query.head] { reverse_query } else { query }
        });
        let score_group = |(query, pairs): (LinkQuery, Vec<(ScoreRequest<'a>, u32)>)| {
            let others =
                pairs.iter().map(|&(request, tail)| if request.query == query { tail } else { request.query.head });
            let predictions = model.predict_tails(query, &others.collect_vec(), &selected.cache, batch.context)?;
            let to_scored_edge = |((request, node), prediction)| ScoredEdge {
                request,
                prediction: Prediction { node, ..prediction },
                tail: nodes.get_id(node),
            };
            Ok(Vec::from_iter(pairs.into_iter().zip(predictions).map(to_scored_edge)))
        };
        let groups = groups.into_iter().sorted_by_key(|group| group.0).collect_vec();
        let mut matches = Vec::new();
        for edge in groups.into_par_iter().map(score_group).collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            if self.is_fully_bound(&batch.requests[edge.request.row]) || self.passes_filter(&edge, 1, batch)? {
                matches.push(edge);
            }
        }
        Ok(matches)
    }

    /// Scores `groups`, which must all have the same `relation_index`. `top_edges` is each row's current top k.
    fn score_lists<'a>(
        &self,
        groups: &[&[ScoreRequest<'a>]],
        top_edges: &[Vec<ScoredEdge>],
        batch: &EdgeRequestBatch,
    ) -> Result<Vec<ScoredEdge<'a>>> {
        let (model, queries) = (
            self.relations[groups[0][0].relation_index].loaded.model(),
            groups.iter().map(|requests| requests[0].query),
        );
        let matches = model.score_queries(&queries.collect_vec(), batch.context, |index, scores| {
            let search = |&request: &ScoreRequest<'a>| {
                let worst = top_edges[request.row].get(batch.top_k - 1);
                self.select_top_candidates(
                    request,
                    &scores,
                    worst.map_or(f32::NEG_INFINITY, |edge| edge.prediction.log_odds),
                    batch,
                )
            };
            groups[index].iter().map(search).flatten_ok().collect::<Result<Vec<_>>>()
        })?;
        Ok(matches.concat())
    }

    /// Returns the nodes that `graph` already links to the head of `request`.
    fn collect_linked_nodes(&self, request: ScoreRequest, graph: &Graph) -> Result<RoaringBitmap> {
        let (selected, mut linked) = (&self.relations[request.relation_index], RoaringBitmap::new());
        let Some(type_id) = graph.catalog().types.get_id(&selected.edge_type) else { return Ok(linked) };
        let direction = if request.head_is_source { Direction::Outgoing } else { Direction::Incoming };
        for direction in
            [direction, direction.reversed()].into_iter().take(1 + usize::from(self.is_undirected(selected)))
        {
            linked.extend(graph.get_adjacency(type_id, direction).get_list(request.head)?.neighbours);
        }
        Ok(linked)
    }

    /// Returns a test of whether a node may be listed as the tail of `request`.
    fn create_eligibility_test(&self, request: ScoreRequest, graph: &Graph) -> Result<impl Fn(NodeId) -> bool> {
        let selected = &self.relations[request.relation_index];
        let (head, linked) = (request.head, self.collect_linked_nodes(request, graph)?);
        let has_self_loops = selected.loaded.model().graph().get_edge_type(selected.relation).has_loops;
        Ok(move |node: NodeId| {
            let pair = if request.head_is_source { [head, node] } else { [node, head] };
            let is_linked_or_rejected =
                linked.contains(node) || selected.rejections.contains(pair, !self.is_undirected(selected));
            (has_self_loops || node != head) && (!request.upper_triangle_only || node >= head) && !is_linked_or_rejected
        })
    }

    fn passes_filter(&self, edge: &ScoredEdge, rank: usize, batch: &EdgeRequestBatch) -> Result<bool> {
        batch.context.check_cancelled()?;
        if !self.clause.has_filter {
            return Ok(true);
        }
        let (query, tail) = self.orient_for_explanation(edge);
        let virtual_edge =
            self.build_virtual_edge(edge, Rank::Position(rank), (ExplanationBatch::new(query, vec![tail]), 0), false);
        (batch.predicate)(edge.request.row, &virtual_edge)
    }

    /// Returns the query and the tail that explain `edge`. Reasons for a directed edge are told from its source.
    fn orient_for_explanation(&self, edge: &ScoredEdge) -> (LinkQuery, u32) {
        let (query, tail) = (edge.request.query, edge.prediction.node);
        let model = self.relations[edge.request.relation_index].loaded.model();
        if query.relation.is_backward() { model.orient_from_source(query, tail) } else { (query, tail) }
    }

    /// Returns the best candidates of `request` that reach `threshold` (log odds) and pass the clause's filter.
    fn select_top_candidates<'a>(
        &self,
        request: ScoreRequest<'a>,
        scores: &QueryScores,
        threshold: f32,
        batch: &EdgeRequestBatch,
    ) -> Result<Vec<ScoredEdge<'a>>> {
        let (selected, top_k) = (&self.relations[request.relation_index], batch.top_k);
        let Endpoint::Unbound(tails) = request.tails else { return Ok(Vec::new()) };
        let (nodes, is_eligible) = (selected.loaded.nodes(), self.create_eligibility_test(request, batch.graph)?);
        let (mut matches, mut tested, mut fetch_count) = (Vec::new(), RoaringBitmap::new(), top_k);
        loop {
            let is_allowed = |index| {
                let node = nodes.get_id(index);
                tails.contains(node) && is_eligible(node) && !tested.contains(index)
            };
            let candidates = selected.loaded.model().select_top_k(
                scores,
                fetch_count,
                is_allowed,
                &selected.cache,
                batch.context,
            )?;
            for &prediction in &candidates {
                if matches.len() == top_k || prediction.log_odds < threshold {
                    return Ok(matches);
                }
                let edge = ScoredEdge { request, prediction, tail: nodes.get_id(prediction.node) };
                matches.extend(self.passes_filter(&edge, matches.len() + 1, batch)?.then_some(edge));
                tested.insert(prediction.node);
            }
            if matches.len() == top_k || candidates.len() < fetch_count {
                return Ok(matches);
            }
            fetch_count = fetch_count.saturating_mul(FETCH_GROWTH_FACTOR);
        }
    }

    /// Sorts `top_edges` by descending score, deduplicates them by type and endpoints, and keeps the first `top_k`.
    fn retain_top_k(&self, top_edges: &mut Vec<ScoredEdge>, top_k: usize) {
        top_edges.sort_by(|a, b| a.prediction.compare_descending(&b.prediction));
        let mut seen = FxHashSet::default();
        top_edges.retain(|scored_edge| {
            let (selected, (source, target)) =
                (&self.relations[scored_edge.request.relation_index], scored_edge.endpoints());
            let endpoints =
                if self.is_undirected(selected) { (source.min(target), source.max(target)) } else { (source, target) };
            seen.len() < top_k && seen.insert((&selected.edge_type, endpoints))
        });
    }

    fn build_virtual_edge(
        &self,
        scored_edge: &ScoredEdge,
        rank: Rank,
        (explanations, explanation_index): (Arc<ExplanationBatch>, usize),
        edge_exists: bool,
    ) -> VirtualEdge {
        let (selected, (source, target)) =
            (&self.relations[scored_edge.request.relation_index], scored_edge.endpoints());
        // An undirected pattern takes the direction that the model scored.
        let reversed = !self.clause.directed
            && scored_edge.request.head_is_source == scored_edge.request.query.relation.is_backward();
        let (source, target) = if reversed { (target, source) } else { (source, target) };
        let fields = Box::new(PredictedEdgeFields {
            loaded: selected.loaded.clone(),
            edge_exists,
            scored: Some(RankedPrediction {
                prediction: scored_edge.prediction,
                rank,
                explanations,
                explanation_index,
            }),
        });
        VirtualEdge {
            edge: Arc::new(ProposedEdge { source, edge_type: selected.edge_type.clone(), target, fields }),
            reversed,
        }
    }

    fn build_virtual_edges(
        &self,
        row: usize,
        top_edges: &[ScoredEdge],
        top_k: usize,
        batch: &EdgeRequestBatch,
    ) -> Result<Vec<VirtualEdge>> {
        let (input_row, mut virtual_edges) = (&batch.requests[row], Vec::with_capacity(top_edges.len()));
        let mut edge_exists = false;
        if let (true, Endpoint::Bound(source), Endpoint::Bound(target)) =
            (self.is_fully_bound(input_row) && top_k > 0, input_row.source, input_row.target)
        {
            let selected =
                &self.relations[top_edges.first().map_or(0, |scored_edge| scored_edge.request.relation_index)];
            edge_exists =
                !find_edges_between(batch.graph, &selected.edge_type, [source, target], !self.is_undirected(selected))?
                    .is_empty();
            if top_edges.is_empty() {
                let fields =
                    Box::new(PredictedEdgeFields { loaded: selected.loaded.clone(), edge_exists, scored: None });
                let edge = Arc::new(ProposedEdge { source, edge_type: selected.edge_type.clone(), target, fields });
                virtual_edges.push(VirtualEdge { edge, reversed: false });
            }
        }
        let get_group = |edge: &ScoredEdge| (edge.request.relation_index, self.orient_for_explanation(edge).0);
        let groups = top_edges.chunk_by(|a, b| get_group(a) == get_group(b));
        for edges in groups.flat_map(|edges| edges.chunks(EXPLANATION_BATCH_SIZE)) {
            let tails = edges.iter().map(|edge| self.orient_for_explanation(edge).1).collect();
            let explanations = ExplanationBatch::new(get_group(&edges[0]).1, tails);
            for (index, edge) in edges.iter().enumerate() {
                let rank = match self.is_fully_bound(input_row) {
                    true => Rank::Deferred(self.relations[edge.request.relation_index].cache.clone()),
                    false => Rank::Position(virtual_edges.len() + 1),
                };
                virtual_edges.push(self.build_virtual_edge(edge, rank, (explanations.clone(), index), edge_exists));
            }
        }
        if !self.clause.has_filter {
            return Ok(virtual_edges);
        }
        // Filter again: the ranks are final only now, and a fully bound edge has not been filtered yet.
        let passes = |virtual_edge: VirtualEdge| {
            (batch.predicate)(row, &virtual_edge).map(|passes| passes.then_some(virtual_edge)).transpose()
        };
        virtual_edges.into_iter().filter_map(passes).collect()
    }

    fn warn_on_new_nodes(&mut self, batch: &EdgeRequestBatch) {
        let newest = |endpoint: Endpoint| match endpoint {
            Endpoint::Bound(node) => Some(node),
            Endpoint::Unbound(nodes) => nodes.max(),
        };
        let newest = batch.requests.iter().flat_map(|row| [newest(row.source), newest(row.target)]).max().flatten();
        let is_stale = |selected: &&SelectedRelation| newest.is_some_and(|node| selected.loaded.nodes().is_newer(node));
        if let Some(SelectedRelation { loaded, .. }) = self.relations.iter().find(is_stale).filter(|_| !self.warned) {
            let name = &loaded.name;
            batch.context.emit_notice(&format!(
                "model `{name}` cannot score nodes that are newer than it. Run REFRESH MODEL {name}"
            ));
            self.warned = true;
        }
    }
}

impl ScoredEdge<'_> {
    /// Returns the nodes at the pattern's source and target.
    fn endpoints(&self) -> (NodeId, NodeId) {
        let (head, tail) = (self.request.head, self.tail);
        if self.request.head_is_source { (head, tail) } else { (tail, head) }
    }
}
