//! A model numbers its nodes densely, so that its size does not depend on how many nodes were ever deleted.

use surmise_common::Result;
use surmise_predict::Triple;
use surmise_storage::{Graph, NodeId};

/// The correspondence between stored node ids and a model's node indices. It preserves their order.
#[derive(Clone, Default)]
pub(crate) struct NodeMap {
    /// By index, ascending.
    pub ids: Vec<NodeId>,
}

impl NodeMap {
    pub fn from_graph(graph: &Graph) -> Result<Self> {
        Self::default().with_new_nodes(graph)
    }

    /// Returns a copy with the newer nodes of `graph` appended. Existing indices stay, even those of deleted nodes.
    pub fn with_new_nodes(&self, graph: &Graph) -> Result<Self> {
        let new_ids = graph.node_ids()?.range(self.ids.last().map_or(0, |last| last + 1)..);
        Ok(Self { ids: self.ids.iter().copied().chain(new_ids).collect() })
    }

    #[inline]
    pub fn get_id(&self, index: u32) -> NodeId {
        self.ids[index as usize]
    }

    #[inline]
    pub fn find_index(&self, id: NodeId) -> Option<u32> {
        // Below the first deleted node, ids and indices are equal.
        if self.ids.get(id as usize) == Some(&id) {
            return Some(id);
        }
        self.ids.binary_search(&id).ok().map(|index| index as u32)
    }

    /// Converts the endpoints of `edge` from ids to indices.
    pub fn find_triple(&self, edge: Triple) -> Option<Triple> {
        Some(Triple { source: self.find_index(edge.source)?, target: self.find_index(edge.target)?, ..edge })
    }

    /// Returns whether the node `id` was created after all nodes of this map.
    pub fn is_newer(&self, id: NodeId) -> bool {
        self.ids.last() < Some(&id)
    }
}
