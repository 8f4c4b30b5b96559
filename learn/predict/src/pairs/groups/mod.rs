//! The feature groups of the reranker.

mod degrees;
mod embedding;
mod literature;
pub(crate) mod paths;
mod properties;
mod recency;
mod similar_nodes;
mod text;

use super::PairGroup;

pub(crate) const GROUPS: &[PairGroup] = &[
    embedding::GROUP,
    paths::GROUP,
    degrees::GROUP,
    similar_nodes::BY_EDGES,
    similar_nodes::BY_NEIGHBORS,
    similar_nodes::BY_TEXT,
    similar_nodes::BY_NAME,
    similar_nodes::NEGATIVES,
    text::GROUP,
    properties::GROUP,
    recency::GROUP,
    literature::GROUP,
];
