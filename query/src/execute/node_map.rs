//! An array-backed map from node ids to dense indices. Arrays are pooled per thread, so cost scales with the entries.

use std::cell::RefCell;

use surmise_common::{Reservation, Result};
use surmise_storage::NodeId;

use crate::logical::expr::{Expr, Slot};
use crate::runtime::batch::{BatchColumn, MIN_FAST_PATH_ROWS, RowBatch};
use crate::runtime::context::QueryContext;

thread_local! {
    /// Every pooled array is zeroed.
    static ARRAY_POOL: RefCell<Vec<Vec<u32>>> = const { RefCell::new(Vec::new()) };
}

const MAX_POOLED_ARRAYS: usize = 4;

pub(super) struct NodeMap {
    /// Indexed by node id: the node's dense index plus 1, or 0 if it is absent.
    values: Vec<u32>,
    nodes: Vec<NodeId>,
    _memory: Reservation,
}

impl NodeMap {
    pub fn new(cx: QueryContext<'_>) -> Result<Self> {
        let bound = cx.graph.next_node_id() as usize;
        let _memory = cx.state.context.reserve_memory((size_of::<u32>() + size_of::<NodeId>()) * bound)?;
        let mut values = ARRAY_POOL.with_borrow_mut(Vec::pop).unwrap_or_default();
        values.resize(bound.max(values.len()), 0);
        Ok(Self { values, nodes: Vec::new(), _memory })
    }

    #[inline]
    pub fn get(&self, node: NodeId) -> Option<usize> {
        (self.values[node as usize] as usize).checked_sub(1)
    }

    /// Inserts `node`, which must be absent, and returns its index.
    #[inline]
    pub fn insert(&mut self, node: NodeId) -> usize {
        self.nodes.push(node);
        self.values[node as usize] = self.nodes.len() as u32;
        self.nodes.len() - 1
    }

    /// Returns the nodes in index order.
    pub fn nodes(&self) -> &[NodeId] {
        &self.nodes
    }

    pub fn clear(&mut self) {
        self.nodes.drain(..).for_each(|node| self.values[node as usize] = 0);
    }
}

impl Drop for NodeMap {
    fn drop(&mut self) {
        self.clear();
        let values = std::mem::take(&mut self.values);
        ARRAY_POOL.with_borrow_mut(|pool| pool.extend((pool.len() < MAX_POOLED_ARRAYS).then_some(values)));
    }
}

/// Memoizes one value per node.
pub(super) struct NodeMemo<T> {
    nodes: NodeMap,
    values: Vec<T>,
}

impl<T: Copy> NodeMemo<T> {
    pub fn new(cx: QueryContext<'_>) -> Result<Self> {
        Ok(Self { nodes: NodeMap::new(cx)?, values: Vec::new() })
    }

    /// Returns the value for each of `nodes`. `compute` receives each uncached node once, in the column `slot`.
    pub fn get_or_compute(
        &mut self,
        (slot, nodes): (Slot, &[NodeId]),
        compute: impl FnOnce(&RowBatch) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let indices: Vec<_> =
            nodes.iter().map(|&node| self.nodes.get(node).unwrap_or_else(|| self.nodes.insert(node))).collect();
        let uncached = self.nodes.nodes()[self.values.len()..].to_vec();
        if !uncached.is_empty() {
            self.values.extend(compute(&RowBatch {
                len: uncached.len(),
                columns: vec![(slot, BatchColumn::Nodes(uncached))],
                multiplicities: None,
            })?);
        }
        Ok(indices.into_iter().map(|index| self.values[index]).collect())
    }
}

/// Returns the only column that `exprs` read, if it holds node ids that may repeat. The output of a scan does not.
pub(super) fn find_memoizable_column<'b, 'e>(
    cx: QueryContext<'_>,
    exprs: impl Iterator<Item = &'e Expr> + Clone,
    batch: &'b RowBatch,
) -> Option<(Slot, &'b [NodeId])> {
    if batch.len < MIN_FAST_PATH_ROWS || exprs.clone().any(Expr::is_volatile) {
        return None;
    }
    let mut slots = exprs.flat_map(Expr::collect_read_slots);
    let slot = slots.next().filter(|&first| slots.all(|slot| slot == first))?;
    let BatchColumn::Nodes(nodes) = batch.get_column(slot)? else { return None };
    let bound = cx.graph.next_node_id();
    (!nodes.is_sorted_by(|a, b| a < b) && nodes.iter().all(|&node| node < bound)).then_some((slot, nodes))
}
