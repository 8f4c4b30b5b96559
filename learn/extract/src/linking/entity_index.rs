//! The nodes of one label, by concept id and by name.

use rustc_hash::FxHashMap;

use super::biomedical::{list_variant_ids, strip_id_prefix};
use crate::article::{Article, Concept};

/// The nodes of one label, indexed by concept id and by name.
#[derive(Default)]
pub struct EntityIndex {
    pub(super) label: String,
    concepts: FxHashMap<Box<str>, Vec<u32>>,
    pub(super) names: Vec<(Box<str>, u32)>,
}

impl EntityIndex {
    /// Creates an empty index for `label`.
    pub fn new(label: &str) -> Self {
        Self { label: label.to_owned(), ..Self::default() }
    }

    /// Maps the concept id `id` to `node`. The ids of one node must be added consecutively.
    pub fn add_id(&mut self, id: &str, node: u32) {
        let nodes = self.concepts.entry(strip_id_prefix(id).into()).or_default();
        if !id.is_empty() && nodes.last() != Some(&node) {
            nodes.push(node);
        }
    }

    /// Maps `name` in plain text to `node`.
    pub fn add_name(&mut self, name: &str, node: u32) {
        self.names.push((name.into(), node));
    }

    /// Returns the nodes that `concept` resolves to, or `None` if `article` does not map its type to this label.
    pub fn resolve_concept(&self, article: &Article, concept: &Concept) -> Option<&[u32]> {
        let get_nodes = |id: &str| self.concepts.get(strip_id_prefix(id));
        let find_variant = || list_variant_ids(&concept.id).iter().find_map(|id| get_nodes(id));
        let find_nodes = || get_nodes(&concept.id).or_else(find_variant).map_or(&[][..], Vec::as_slice);
        article.maps_type_to_label(&concept.entity_type, &self.label).then(find_nodes)
    }
}
