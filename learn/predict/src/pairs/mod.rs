//! The reranker's input features. Each is a function of the pair alone, and has the same value from either end.
//!
//! Each file in `groups` declares some features, computes them for a batch of pairs that share a head, and describes
//! them in words. Features are domain-independent.

mod groups;
mod similarity;
pub(crate) mod spaces;
pub(crate) mod votes;
pub(crate) mod walks;

use std::cell::Cell;
use std::ops::Range;
use std::sync::LazyLock;

use rayon::prelude::*;
use roaring::RoaringBitmap;
use surmise_kernels::vectorize;

pub(crate) use groups::GROUPS;
pub(crate) use groups::paths::{PATH_GROUP_KIND, select_pair_rules};

use crate::embedding::Embedding;
use crate::explain::Explainer;
use crate::features::rules::PathRule;
use crate::features::{Feature, compute_signed_log};
use crate::graph::{LinkQuery, NONE, Relation};
use crate::sparse::{CsrMatrix, SparseAccumulator};
use crate::view::GraphView;
use similarity::SimilarityBuffers;
use walks::WalkCounter;

/// Features that share a computation and a reason.
pub(crate) struct PairGroup {
    /// The `kind` of its reasons, and the prefix of its features' stored names.
    pub kind: &'static str,
    /// The features of the pair as a whole, and those that each end has.
    pub shared: &'static [Feature],
    pub per_end: &'static [Feature],
    /// Fills the features, which start at zero.
    pub compute: fn(&PairBatch, &mut PairWorkspace, &mut GroupColumns),
    /// Describes the group's evidence for each pair that has some.
    pub describe: fn(&PairBatch, &Explainer, &mut PairWorkspace) -> Vec<Option<String>>,
    pub polarity: Polarity,
}

/// How a group's evidence relates to the score.
pub(crate) enum Polarity {
    /// It speaks for an edge. The function describes a tail's lack of it.
    Supporting(fn(&Explainer, u32) -> String),
    /// It speaks against an edge.
    Opposing,
    /// Its description states facts, which may speak either way.
    Neutral,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum End {
    Head,
    Tail,
}

/// The tail of one pair.
#[derive(Clone, Copy)]
pub(crate) struct Tail {
    pub node: u32,
    /// An edge of the tail, as a relation and a neighbor, to treat as deleted. It measures the effect of a path.
    pub removed_edge: Option<(Relation, u32)>,
}

impl Tail {
    pub fn new(node: u32) -> Self {
        Self { node, removed_edge: None }
    }

    /// Returns the neighbor by `relation` whose edge is treated as deleted, or `NONE`.
    #[inline]
    fn find_removed_neighbor(&self, relation: Relation) -> u32 {
        self.removed_edge.filter(|edge| edge.0 == relation).map_or(NONE, |edge| edge.1)
    }
}

/// Computes the features of pairs.
#[derive(Clone, Copy)]
pub(crate) struct PairExtractor<'a> {
    pub view: GraphView<'a>,
    pub embedding: &'a Embedding,
    pub log_partitions: &'a CsrMatrix,
    /// By relation.
    pub rules: &'a [Vec<PathRule>],
    pub cold_nodes: &'a RoaringBitmap,
}

/// Pairs that share a head and a relation.
#[derive(Clone, Copy)]
pub(crate) struct PairBatch<'a> {
    pub extractor: PairExtractor<'a>,
    pub query: LinkQuery,
    pub tails: &'a [Tail],
    /// The query's relation or its inverse: the one from the end that the features call the head.
    pub orientation: Relation,
}

impl PairBatch<'_> {
    /// Returns the query from `tail` towards the head.
    pub fn get_reverse_query(&self, tail: &Tail) -> LinkQuery {
        LinkQuery { head: tail.node, relation: self.extractor.view.graph.invert_relation(self.query.relation) }
    }
}

/// Buffers that the groups share. They carry no data from one group to the next.
#[derive(Default)]
pub(crate) struct PairWorkspace {
    similarity: SimilarityBuffers,
    pub walks: WalkCounter,
    /// Two values per token. All are zero between uses.
    token_weights: Vec<[f32; 2]>,
    accumulator: SparseAccumulator,
    node_sums: Vec<f32>,
}

thread_local! {
    static WORKSPACE: Cell<PairWorkspace> = Cell::default();
}

/// Calls `function` with this thread's workspace.
pub(crate) fn with_workspace<T>(function: impl FnOnce(&mut PairWorkspace) -> T) -> T {
    let mut workspace = WORKSPACE.take();
    let result = function(&mut workspace);
    WORKSPACE.set(workspace);
    result
}

/// The assignment of features to columns. A group has its shared features, then the head's, then the tail's.
pub(crate) struct PairLayout {
    pub features: Vec<Feature>,
    /// The stored name of each column.
    pub names: Vec<String>,
    /// The columns of each group.
    pub group_columns: Vec<Range<usize>>,
    /// The reciprocal of each column's log scale, or zero if it has none.
    log_factors: Vec<f32>,
}

pub(crate) static PAIR_LAYOUT: LazyLock<PairLayout> = LazyLock::new(|| {
    let (mut features, mut names, mut group_columns) = (Vec::<Feature>::new(), Vec::new(), Vec::new());
    for group in GROUPS {
        let start = features.len();
        for (scope, list) in [("pair", group.shared), ("head", group.per_end), ("tail", group.per_end)] {
            features.extend(list);
            names.extend(list.iter().map(|feature| format!("{}/{scope}/{}", group.kind, feature.name)));
        }
        group_columns.push(start..features.len());
    }
    let log_factors = features.iter().map(|feature| feature.log_scale.map_or(0.0, f32::recip)).collect();
    PairLayout { features, names, group_columns, log_factors }
});

/// The features of one group for the pairs of a batch.
pub(crate) struct GroupColumns {
    /// Row-major.
    values: Vec<f32>,
    shared_count: usize,
    end_count: usize,
}

impl GroupColumns {
    #[inline]
    fn get_row_mut(&mut self, pair_index: usize) -> &mut [f32] {
        let width = self.shared_count + 2 * self.end_count;
        &mut self.values[pair_index * width..][..width]
    }

    #[inline]
    fn get_shared_mut(&mut self, pair_index: usize) -> &mut [f32] {
        let count = self.shared_count;
        &mut self.get_row_mut(pair_index)[..count]
    }

    #[inline]
    fn get_end_mut(&mut self, pair_index: usize, end: End) -> &mut [f32] {
        let (start, count) = (self.shared_count + usize::from(end == End::Tail) * self.end_count, self.end_count);
        &mut self.get_row_mut(pair_index)[start..][..count]
    }
}

impl PairBatch<'_> {
    fn compute_group(&self, group: &PairGroup) -> GroupColumns {
        let (shared_count, end_count) = (group.shared.len(), group.per_end.len());
        let mut columns = GroupColumns {
            values: vec![0.0; self.tails.len() * (shared_count + 2 * end_count)],
            shared_count,
            end_count,
        };
        with_workspace(|workspace| (group.compute)(self, workspace, &mut columns));
        columns
    }

    /// Returns the log-scaled features of the pairs, row-major.
    pub fn compute_features(&self) -> Vec<f32> {
        let (layout, graph, orientation) = (&*PAIR_LAYOUT, self.extractor.view.graph, self.orientation);
        if self.tails.is_empty() {
            return Vec::new();
        }
        let mut groups: Vec<GroupColumns> = GROUPS.par_iter().map(|group| self.compute_group(group)).collect();
        // The head of an undirected pair is the end with fewer edges.
        let get_order = |node: u32| (graph.get_tails(node, orientation).len(), node);
        let mut values = Vec::with_capacity(layout.features.len() * self.tails.len());
        for (index, tail) in self.tails.iter().enumerate() {
            let is_reversed = match graph.get_edge_type(orientation).undirected {
                true => get_order(self.query.head) > get_order(tail.node),
                false => self.query.relation != orientation,
            };
            let ends = if is_reversed { [End::Tail, End::Head] } else { [End::Head, End::Tail] };
            for columns in &mut groups {
                values.extend_from_slice(columns.get_shared_mut(index));
                ends.into_iter().for_each(|end| values.extend_from_slice(columns.get_end_mut(index, end)));
            }
        }
        vectorize(
            #[inline(always)]
            || {
                for row in values.chunks_mut(layout.features.len()) {
                    for (value, &factor) in row.iter_mut().zip(&layout.log_factors) {
                        *value = if factor > 0.0 { compute_signed_log(*value, factor) } else { *value };
                    }
                }
            },
        );
        values
    }
}

#[cfg(test)]
mod tests;
