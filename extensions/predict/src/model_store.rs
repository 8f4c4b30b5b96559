//! Model storage. Each model is two artifacts: the model and its small metadata record, so that model selection does
//! not load any model.

use std::sync::Arc;

use surmise_common::{Device, Error, Result, format_suggestion};
use surmise_ext_support::trained::TrainedArtifact;
use surmise_predict::{GraphDiff, Model};
use surmise_query::datum::Datum;
use surmise_storage::{Graph, NodeId};
use surmise_tensors::{Tensor, TensorRecord, malformed_error};

use crate::card::{CARD_VERSION, ModelCard, ProjectionRecord, SlotRecord};
use crate::node_map::NodeMap;
use crate::projection::{EdgeSlot, GraphProjection};
use crate::side_information::compute_side_revision;

const MODEL_ARTIFACT: &str = "model";
const METADATA_ARTIFACT: &str = "model-card";

/// A model, with the stored node that each of its node indices stands for.
pub(crate) struct StoredModel {
    pub model: Model,
    pub nodes: NodeMap,
}

impl TrainedArtifact for StoredModel {
    const KEYWORD: &str = "MODEL";

    fn to_record(&self) -> Result<TensorRecord<'_>> {
        let mut record = self.model.to_record()?;
        record.put_tensor("node_ids", Tensor::from_slice(&self.nodes.ids));
        Ok(record)
    }

    fn from_record(record: &TensorRecord) -> Result<Self> {
        let (model, ids) = (Model::from_record(record)?, record.get_values("node_ids")?);
        if ids.len() != model.graph().node_count() {
            return Err(malformed_error("`node_ids` does not match its graph"));
        }
        Ok(Self { model, nodes: NodeMap { ids } })
    }

    fn upgrade_v1(bytes: &[u8]) -> Result<TensorRecord<'_>> {
        surmise_predict::record::v1::upgrade_model(bytes)
    }
}

pub(crate) struct ModelMetadata {
    pub projection: GraphProjection,
    /// The `OPTIONS` of `TRAIN MODEL`, as written.
    pub options: serde_json::Map<String, serde_json::Value>,
    pub method: String,
    pub epochs: u32,
    pub edges: usize,
    pub nodes: u64,
    node_bound: NodeId,
    revisions: [u64; 3],
    side_revision: Option<u64>,
}

fn get_revisions(graph: &Graph) -> [u64; 3] {
    [graph.nodes_revision(), graph.edges_revision(), graph.documents_revision()]
}

impl ModelMetadata {
    /// Returns the metadata of `model`, which must be up to date with `graph`.
    pub fn new(
        projection: GraphProjection,
        mut options: serde_json::Map<String, serde_json::Value>,
        model: &Model,
        graph: &Graph,
    ) -> Result<Self> {
        options.shift_remove(Device::OPTION_KEY);
        Ok(Self {
            projection,
            options,
            method: model.options().method.name().to_owned(),
            epochs: model.report().epochs,
            edges: model.graph().edge_count(),
            nodes: graph.node_ids()?.len(),
            node_bound: graph.next_node_id(),
            revisions: get_revisions(graph),
            side_revision: model.has_reranker().then(|| compute_side_revision(graph)).transpose()?,
        })
    }

    fn from_card(card: ModelCard) -> Self {
        let ModelCard {
            projection,
            predicts_all_types,
            options,
            method,
            epochs,
            edges,
            nodes,
            node_bound,
            revisions,
            side_revision,
            ..
        } = card;
        let to_slot = |SlotRecord { edge_type, labels, unordered, predicted }| EdgeSlot {
            edge_type,
            labels,
            unordered,
            predicted,
        };
        let projection =
            GraphProjection { slots: projection.slots.into_iter().map(to_slot).collect(), predicts_all_types };
        Self { projection, options, method, epochs, edges, nodes, node_bound, revisions, side_revision }
    }

    fn to_card(&self) -> ModelCard {
        let to_record = |EdgeSlot { edge_type, labels, unordered, predicted }| SlotRecord {
            edge_type,
            labels,
            unordered,
            predicted,
        };
        ModelCard {
            version: Some(CARD_VERSION),
            projection: ProjectionRecord { slots: self.projection.slots.iter().cloned().map(to_record).collect() },
            predicts_all_types: self.projection.predicts_all_types,
            options: self.options.clone(),
            method: self.method.clone(),
            epochs: self.epochs,
            edges: self.edges,
            nodes: self.nodes,
            node_bound: self.node_bound,
            revisions: self.revisions,
            side_revision: self.side_revision,
        }
    }

    /// Returns whether all that the model reads of `graph` is unchanged since this metadata was created.
    pub fn is_current(&self, graph: &Graph) -> Result<bool> {
        let side_revision = self.side_revision.map(|_| compute_side_revision(graph)).transpose()?;
        Ok(self.revisions == get_revisions(graph) && self.side_revision == side_revision)
    }

    /// Returns the numbers of nodes added to and removed from `graph` since this metadata was created.
    pub fn count_node_changes(&self, graph: &Graph) -> Result<NodeChanges> {
        let nodes = graph.node_ids()?;
        let remaining = nodes.range_cardinality(..self.node_bound);
        Ok(NodeChanges { added: nodes.len() - remaining, removed: self.nodes - remaining })
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct NodeChanges {
    added: u64,
    removed: u64,
}

pub(crate) const DIFF_COLUMNS: [&str; 5] =
    ["nodes_added", "nodes_removed", "edges_added", "edges_removed", "documents_changed"];

pub(crate) fn build_diff_cells(NodeChanges { added, removed }: NodeChanges, diff: GraphDiff) -> [Datum; 5] {
    [added as usize, removed as usize, diff.edges_added, diff.edges_removed, diff.documents_changed].map(Datum::from)
}

pub(crate) fn list_names(graph: &Graph) -> Vec<&str> {
    graph.list_artifacts(METADATA_ARTIFACT)
}

fn unknown_model_error(graph: &Graph, name: &str) -> Error {
    let hint = format_suggestion(name, list_names(graph));
    Error::query(format!(
        "there is no model `{name}`.{hint} Make one with TRAIN MODEL, or list them with CALL models()"
    ))
}

pub(crate) fn load_metadata(graph: &Graph, name: &str) -> Result<Arc<ModelMetadata>> {
    let decode = |bytes: &[u8]| ModelCard::from_bytes(bytes).map(ModelMetadata::from_card);
    graph.load_artifact(METADATA_ARTIFACT, name, decode)?.ok_or_else(|| unknown_model_error(graph, name))
}

pub(crate) fn load_model(graph: &Graph, name: &str) -> Result<Arc<StoredModel>> {
    graph
        .load_artifact(MODEL_ARTIFACT, name, |bytes| StoredModel::deserialize_versioned(bytes, name))?
        .ok_or_else(|| unknown_model_error(graph, name))
}

pub(crate) fn put_model(graph: &mut Graph, name: &str, metadata: &ModelMetadata, model: &[u8]) -> Result<()> {
    graph.put_artifact(METADATA_ARTIFACT, name, &metadata.to_card().to_bytes()?)?;
    graph.put_artifact(MODEL_ARTIFACT, name, model)
}

pub(crate) fn remove_model(graph: &mut Graph, name: &str) -> Result<()> {
    if graph.remove_artifact(METADATA_ARTIFACT, name) && graph.remove_artifact(MODEL_ARTIFACT, name) {
        Ok(())
    } else {
        Err(unknown_model_error(graph, name))
    }
}
