//! Side information: what the default method reads besides the edges and the documents.

pub(crate) mod literature;
pub(crate) mod property_model;

pub use literature::{Citation, CoMention, Literature};

use crate::graph::Triple;

/// The number of bytes kept from each end of a name.
pub(crate) const AFFIX_BYTES: usize = 6;

/// The inputs of the reranker that are neither edges nor documents.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SideInformation {
    /// By node. Empty if names are not read.
    pub names: Vec<NameAffixes>,
    /// The numeric and vector properties of nodes.
    pub properties: Vec<NodeProperty>,
    /// The pairs that articles mention together.
    pub literature: Literature,
    /// The pairs that are known not to have an edge of a predicted type.
    pub negatives: Vec<Triple>,
}

/// The first bytes of a lowercased name, and its last bytes in reverse. Both are padded with zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NameAffixes(pub(crate) [[u8; AFFIX_BYTES]; 2]);

impl NameAffixes {
    /// Returns the affixes of `name`.
    pub fn new(name: &str) -> Self {
        let (name, mut affixes) = (name.to_lowercase(), [[0; AFFIX_BYTES]; 2]);
        affixes[0].iter_mut().zip(name.bytes()).for_each(|(slot, byte)| *slot = byte);
        affixes[1].iter_mut().zip(name.bytes().rev()).for_each(|(slot, byte)| *slot = byte);
        Self(affixes)
    }
}

/// A property whose value is a number, or a vector of `width` numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeProperty {
    /// Its key.
    pub name: String,
    /// The number of elements of each value.
    pub width: usize,
    /// The nodes that have it, ascending.
    pub nodes: Vec<u32>,
    /// Their values, concatenated. All are finite.
    pub values: Vec<f32>,
}

impl SideInformation {
    /// Returns whether deserialized side information refers only to nodes below `node_count`.
    pub(crate) fn has_valid_shape(&self, node_count: usize, type_count: usize) -> bool {
        let is_node = |node: u32| (node as usize) < node_count;
        let is_valid_property = |property: &NodeProperty| {
            property.width > 0
                && property.values.len() == property.width * property.nodes.len()
                && property.nodes.iter().all(|&node| is_node(node))
        };
        let is_valid_edge = |edge: &Triple| is_node(edge.source) && is_node(edge.target) && edge.edge_type < type_count;
        self.names.len() <= node_count
            && self.properties.iter().all(is_valid_property)
            && self.negatives.iter().all(is_valid_edge)
            && self.literature.co_mentions.iter().all(|mention| is_valid_edge(&mention.edge))
    }
}
