//! The stored form of a model's metadata, as JSON. Version 1 lacks the fields that have a default.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use surmise_common::{Error, Result};

pub(crate) const CARD_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub(crate) struct ModelCard {
    #[serde(default)]
    pub version: Option<u32>,
    #[serde(rename = "recipe")]
    pub projection: ProjectionRecord,
    #[serde(default)]
    pub predicts_all_types: bool,
    pub options: Map<String, Value>,
    pub method: String,
    pub epochs: u32,
    pub edges: usize,
    pub nodes: u64,
    pub node_bound: u32,
    /// Of the nodes, the edges and the documents.
    pub revisions: [u64; 3],
    /// Of the articles and the rejections, if the model reads them.
    #[serde(default)]
    pub side_revision: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ProjectionRecord {
    pub slots: Vec<SlotRecord>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SlotRecord {
    pub edge_type: String,
    pub labels: [Option<String>; 2],
    pub unordered: bool,
    pub predicted: bool,
}

impl ModelCard {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let card: Self = serde_json::from_slice(bytes).map_err(Error::damaged)?;
        match card.version {
            Some(version) if version > CARD_VERSION => Err(Error::damaged(format_args!(
                "a model's card has version {version}, and this version of Surmise reads up to {CARD_VERSION}"
            ))),
            _ => Ok(card),
        }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(self).map_err(std::io::Error::from)?)
    }
}
