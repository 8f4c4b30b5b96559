//! The fields of a predicted edge. Explanations are computed lazily.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use surmise_common::{Error, ExecutionContext, Result};
use surmise_predict::{LinkQuery, LiveGraph, Model, Prediction, Reason, ReasonPath, Relation, ScoreCache};
use surmise_query::datum::{Datum, EdgeFields};
use surmise_query::lookup::find_edges_between;
use surmise_storage::{EdgeId, Graph};

use crate::conversion::f32_to_datum;
use crate::display_name::get_display_name;
use crate::model_store::{ModelMetadata, StoredModel, load_metadata, load_model};
use crate::node_inputs::TextReader;
use crate::node_map::NodeMap;

/// A decoded model with its metadata.
pub(crate) struct LoadedModel {
    pub name: Arc<str>,
    pub metadata: Arc<ModelMetadata>,
    pub stored: Arc<StoredModel>,
}

impl LoadedModel {
    pub fn load(graph: &Graph, name: &str) -> Result<Self> {
        Ok(Self { name: name.into(), metadata: load_metadata(graph, name)?, stored: load_model(graph, name)? })
    }

    pub fn model(&self) -> &Model {
        &self.stored.model
    }

    pub fn nodes(&self) -> &NodeMap {
        &self.stored.nodes
    }
}

/// Tails of one link query that are explained together, because they share most of the computation.
pub(crate) struct ExplanationBatch {
    query: LinkQuery,
    /// As the model's node indices.
    tails: Vec<u32>,
    cached: OnceLock<Result<Vec<Vec<Reason>>>>,
}

impl ExplanationBatch {
    pub fn new(query: LinkQuery, tails: Vec<u32>) -> Arc<Self> {
        Arc::new(Self { query, tails, cached: OnceLock::new() })
    }
}

/// The rank of a prediction.
pub(crate) enum Rank {
    /// Its position in a list.
    Position(usize),
    /// That of a given edge among the predictions for its source, which is computed when it is read.
    Deferred(Arc<ScoreCache>),
}

pub(crate) struct RankedPrediction {
    pub prediction: Prediction,
    pub rank: Rank,
    /// The edge's explanation is that of the tail at `explanation_index`.
    pub explanations: Arc<ExplanationBatch>,
    pub explanation_index: usize,
}

impl RankedPrediction {
    fn get_reasons(&self, view: &CurrentGraphView) -> Result<&[Reason]> {
        let ExplanationBatch { query, tails, cached } = &*self.explanations;
        let explain = || {
            let reasons = view.loaded.model().explain_predictions(*query, tails, view);
            view.deferred_error.take().map_or(Ok(reasons), Err)
        };
        Ok(&cached.get_or_init(explain).as_ref().map_err(Error::clone)?[self.explanation_index])
    }
}

pub(crate) struct PredictedEdgeFields {
    pub loaded: Arc<LoadedModel>,
    pub edge_exists: bool,
    /// `None` for a fully bound edge that the model cannot score.
    pub scored: Option<RankedPrediction>,
}

impl EdgeFields for PredictedEdgeFields {
    fn names(&self) -> &'static [&'static str] {
        &["score", "probability", "rank", "known", "because", "reasons", "model"]
    }

    fn is_unordered(&self, edge_type: &str) -> bool {
        self.loaded.metadata.projection.slots.iter().any(|slot| slot.unordered && slot.edge_type == edge_type)
    }

    fn get(&self, name: &str, graph: &Graph, context: &ExecutionContext) -> Result<Datum> {
        Ok(match (name, &self.scored) {
            ("known", _) => Datum::Bool(self.edge_exists),
            ("model", _) => Datum::String(self.loaded.name.clone()),
            ("score", Some(scored)) => f32_to_datum(scored.prediction.score),
            ("probability", Some(scored)) => Datum::Float(scored.prediction.probability()),
            ("rank", Some(RankedPrediction { rank: Rank::Position(position), .. })) => Datum::from(*position),
            ("rank", Some(RankedPrediction { rank: Rank::Deferred(cache), prediction, explanations, .. })) => {
                self.loaded.model().find_rank(explanations.query, *prediction, cache, context)?.into()
            }
            ("because" | "reasons", Some(scored)) => {
                context.check_cancelled()?;
                let view = CurrentGraphView { graph, loaded: &self.loaded, deferred_error: Cell::new(None) };
                let reasons = scored.get_reasons(&view)?.iter();
                if name == "reasons" {
                    return reasons.map(|reason| view.convert_reason(reason)).collect();
                }
                reasons.filter(|reason| reason.is_in_favor()).map(|reason| reason.text.as_str()).collect()
            }
            _ => Datum::Null,
        })
    }
}

struct CurrentGraphView<'a> {
    graph: &'a Graph,
    loaded: &'a LoadedModel,
    /// The error of a failed read. It is returned after the explanation completes.
    deferred_error: Cell<Option<Error>>,
}

impl CurrentGraphView<'_> {
    fn unwrap_or_record_error<T: Default>(&self, result: Result<T>) -> T {
        result.map_err(|error| self.deferred_error.set(Some(error))).unwrap_or_default()
    }

    /// Returns a stored edge that leads from `head` to `tail` by `relation`.
    fn find_stored_edge(&self, head: u32, relation: Relation, tail: u32) -> Result<Option<EdgeId>> {
        let slot = &self.loaded.metadata.projection.slots[relation.edge_type_index()];
        let endpoints = if relation.is_backward() { [tail, head] } else { [head, tail] };
        let endpoints = endpoints.map(|node| self.loaded.nodes().get_id(node));
        Ok(find_edges_between(self.graph, &slot.edge_type, endpoints, !slot.unordered)?.first().copied())
    }

    /// Returns null if an edge has been deleted since the path was found.
    fn convert_path(&self, ReasonPath { nodes, steps }: &ReasonPath) -> Result<Datum> {
        let mut ids = vec![self.loaded.nodes().get_id(nodes[0])];
        for (ends, &relation) in nodes.windows(2).zip(steps) {
            let Some(edge) = self.find_stored_edge(ends[0], relation, ends[1])? else { return Ok(Datum::Null) };
            ids.extend([edge, self.loaded.nodes().get_id(ends[1])]);
        }
        Ok(Datum::Path(ids.into()))
    }

    fn convert_reason(&self, reason: &Reason) -> Result<Datum> {
        Ok(Datum::from_entries([
            ("kind", reason.kind.into()),
            ("text", reason.text.as_str().into()),
            ("contribution", reason.contribution.map_or(Datum::Null, f32_to_datum)),
            ("path", reason.path.as_ref().map_or(Ok(Datum::Null), |path| self.convert_path(path))?),
        ]))
    }
}

impl LiveGraph for CurrentGraphView<'_> {
    fn get_node_name(&self, node: u32) -> String {
        self.unwrap_or_record_error(get_display_name(self.graph, self.loaded.nodes().get_id(node)))
    }

    fn has_edge(&self, head: u32, relation: Relation, tail: u32) -> bool {
        self.unwrap_or_record_error(self.find_stored_edge(head, relation, tail)).is_some()
    }

    fn get_node_text(&self, node: u32) -> String {
        let node = self.loaded.nodes().get_id(node);
        let reader = TextReader::new(self.graph, self.loaded.model().options());
        self.unwrap_or_record_error(reader.collect_texts(self.graph, node)).join(" ")
    }
}
