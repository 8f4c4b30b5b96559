//! The model's adjacency structure: each node's neighbors, grouped by relation. Parallel edges are deduplicated.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use roaring::RoaringBitmap;

use crate::edge_attributes::EdgeAttributes;
use crate::sparse::compute_offsets;

/// Sentinel for an absent node id or index.
pub(crate) const NONE: u32 = u32::MAX;

/// One edge type of the input graph.
#[derive(Clone, Debug, Default)]
pub struct TypedEdges {
    /// The type's name.
    pub name: String,
    /// Whether its pairs are unordered.
    pub undirected: bool,
    /// Whether the model should predict it.
    pub predicted: bool,
    /// Candidate `[source, target]` nodes, in addition to the endpoints in `pairs`.
    pub endpoints: [RoaringBitmap; 2],
    /// Its `(source, target)` pairs.
    pub pairs: Vec<(u32, u32)>,
    /// The non-negative strength of each pair, or NaN if it has none. Empty if no pair has one.
    pub strengths: Vec<f64>,
    /// The time of each pair, in any unit, or NaN if it has none. Empty if no pair has one.
    pub times: Vec<f64>,
}

/// An edge type with a direction: forward (source to target) or backward. An undirected type is always forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Relation(pub(crate) u32);

impl Relation {
    /// Returns the forward relation of the edge type at `index`.
    pub fn forward(index: usize) -> Self {
        Self(2 * index as u32)
    }

    /// The index of its edge type.
    pub fn edge_type_index(self) -> usize {
        self.0 as usize / 2
    }

    /// Whether it leads from target to source.
    pub fn is_backward(self) -> bool {
        self.0 % 2 == 1
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// The tail-prediction query `(head, relation, ?)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkQuery {
    /// The bound endpoint.
    pub head: u32,
    /// The relation from `head` to the predicted endpoint.
    pub relation: Relation,
}

/// An edge of a training graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Triple {
    /// The source node.
    pub source: u32,
    /// The index of the edge type.
    pub edge_type: usize,
    /// The target node.
    pub target: u32,
}

/// The metadata of an edge type.
#[derive(Clone, Debug)]
pub struct EdgeType {
    /// The type's name.
    pub name: String,
    /// Whether its pairs are unordered.
    pub undirected: bool,
    /// Whether the model predicts it.
    pub predicted: bool,
    /// Whether it has any self-loop.
    pub has_loops: bool,
    /// The index of the candidate set of its sources.
    pub(crate) source_set: u32,
    /// The index of the candidate set of its targets.
    pub(crate) target_set: u32,
}

/// The nodes that are valid at one endpoint of an edge type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CandidateSet {
    nodes: Vec<u32>,
    indices: Vec<u32>,
}

impl CandidateSet {
    /// `nodes` must be ascending, and below `node_count`.
    pub(crate) fn new(nodes: Vec<u32>, node_count: usize) -> Self {
        let mut indices = vec![nodes.len() as u32; node_count];
        nodes.iter().zip(0..).for_each(|(&node, index)| indices[node as usize] = index);
        Self { nodes, indices }
    }

    /// The members, ascending.
    pub fn nodes(&self) -> &[u32] {
        &self.nodes
    }

    /// Returns the index of `node` among the members.
    pub fn index_of(&self, node: u32) -> Option<usize> {
        self.indices.get(node as usize).map(|&index| index as usize).filter(|&index| index < self.nodes.len())
    }

    /// Like `index_of`, but maps non-members to a sentinel index after the last, which saves hot loops a branch.
    #[inline]
    pub(crate) fn index_or_sentinel(&self, node: u32) -> usize {
        self.indices[node as usize] as usize
    }
}

/// A typed graph over the nodes `0..node_count()`.
#[derive(Clone, Debug)]
pub struct TrainingGraph {
    pub(crate) edge_types: Vec<EdgeType>,
    pub(crate) candidate_sets: Vec<Arc<CandidateSet>>,
    /// A group is a node's neighbors by one relation. A node's groups are contiguous and sorted by relation.
    pub(crate) group_offsets: Vec<u32>,
    pub(crate) relations: Vec<Relation>,
    pub(crate) neighbor_offsets: Vec<u32>,
    pub(crate) neighbors: Vec<u32>,
    pub(crate) attributes: EdgeAttributes,
    pub(crate) weights: OnceLock<Vec<f32>>,
    pub(crate) head_degrees: OnceLock<Vec<Vec<(u32, u32)>>>,
}

impl TrainingGraph {
    /// Builds the graph of `types`. All node ids must be below `node_count`.
    pub fn new(node_count: usize, types: &[TypedEdges]) -> Self {
        let mut members: Vec<RoaringBitmap> = Vec::new();
        let mut intern_candidate_set = |candidates: RoaringBitmap| {
            members.iter().position(|candidate_set| *candidate_set == candidates).unwrap_or_else(|| {
                members.push(candidates);
                members.len() - 1
            }) as u32
        };
        let build_edge_type = |edges: &TypedEdges| {
            let [mut sources, mut targets] = edges.endpoints.clone();
            sources.extend(edges.pairs.iter().map(|pair| pair.0));
            targets.extend(edges.pairs.iter().map(|pair| pair.1));
            if edges.undirected {
                sources |= &targets;
                targets = sources.clone();
            }
            EdgeType {
                name: edges.name.clone(),
                undirected: edges.undirected,
                predicted: edges.predicted,
                has_loops: edges.pairs.iter().any(|pair| pair.0 == pair.1),
                target_set: intern_candidate_set(targets),
                source_set: intern_candidate_set(sources),
            }
        };
        let edge_types = types.iter().map(build_edge_type).collect();
        let edges = types.iter().enumerate().flat_map(|(edge_type, edges)| {
            edges.pairs.iter().map(move |&(source, target)| Triple { source, edge_type, target })
        });
        Self::empty(
            edge_types,
            members
                .iter()
                .map(|candidate_set| Arc::new(CandidateSet::new(candidate_set.iter().collect(), node_count)))
                .collect(),
        )
        .with_adjacency(node_count, edges)
        .with_attributes(types)
    }

    /// Returns a graph with the same nodes and types, and only `edges`.
    pub fn with_edges(&self, edges: &[Triple]) -> Self {
        Self::empty(self.edge_types.clone(), self.candidate_sets.clone())
            .with_adjacency(self.node_count(), edges.iter().copied())
    }

    pub(crate) fn empty(types: Vec<EdgeType>, candidate_sets: Vec<Arc<CandidateSet>>) -> Self {
        Self {
            edge_types: types,
            candidate_sets,
            group_offsets: vec![0],
            relations: Vec::new(),
            neighbor_offsets: vec![0],
            neighbors: Vec::new(),
            attributes: EdgeAttributes::default(),
            weights: OnceLock::new(),
            head_degrees: OnceLock::new(),
        }
    }

    fn with_adjacency(mut self, node_count: usize, edges: impl Iterator<Item = Triple> + Clone) -> Self {
        let offsets = compute_offsets(edges.clone().flat_map(|edge| [edge.source, edge.target]), node_count);
        let (mut next, mut entries) = (offsets.clone(), vec![0u64; offsets[node_count] as usize]);
        edges.for_each(|Triple { source, edge_type, target }| {
            let forward = Relation::forward(edge_type);
            for (head, relation, tail) in [(source, forward, target), (target, self.invert_relation(forward), source)] {
                entries[next[head as usize] as usize] = u64::from(relation.0) << 32 | u64::from(tail);
                next[head as usize] += 1;
            }
        });
        let mut rest = &mut entries[..];
        let mut rows: Vec<&mut [u64]> =
            offsets.windows(2).filter_map(|bounds| rest.split_off_mut(..(bounds[1] - bounds[0]) as usize)).collect();
        rows.par_iter_mut().for_each(|row| row.sort_unstable());
        for row in rows {
            for group in row.chunk_by(|a, b| a >> 32 == b >> 32) {
                let tails = group.chunk_by(|a, b| a == b).map(|duplicates| duplicates[0] as u32);
                self.push_group(Relation((group[0] >> 32) as u32), tails);
            }
            self.group_offsets.push(self.relations.len() as u32);
        }
        self
    }

    fn push_group(&mut self, relation: Relation, tails: impl Iterator<Item = u32>) {
        let previous_len = self.neighbors.len();
        self.neighbors.extend(tails);
        if self.neighbors.len() > previous_len {
            self.relations.push(relation);
            self.neighbor_offsets.push(self.neighbors.len() as u32);
        }
    }

    /// Returns the subgraph of the edges that `predicate` accepts. An undirected edge is always
    /// passed with its lower node id first, so both directions are kept or dropped together.
    pub(crate) fn filter_edges(&self, predicate: impl Fn(Triple) -> bool) -> Self {
        let mut subgraph = Self::empty(self.edge_types.clone(), self.candidate_sets.clone());
        let mut retained = Vec::new();
        for head in 0..self.node_count() as u32 {
            for group in self.get_group_range(head) {
                let relation = self.relations[group];
                let (edge_type, undirected) = (relation.edge_type_index(), self.get_edge_type(relation).undirected);
                let is_retained = |&tail: &u32| match relation.is_backward() || undirected && tail < head {
                    true => predicate(Triple { source: tail, edge_type, target: head }),
                    false => predicate(Triple { source: head, edge_type, target: tail }),
                };
                retained.clear();
                retained.extend(
                    self.get_adjacency_range(group..group + 1).filter(|&index| is_retained(&self.neighbors[index])),
                );
                subgraph.push_group(relation, retained.iter().map(|&index| self.neighbors[index]));
                subgraph.attributes.extend_from(&self.attributes, &retained);
            }
            subgraph.group_offsets.push(subgraph.relations.len() as u32);
        }
        subgraph
    }

    /// Returns whether the arrays of a deserialized graph have consistent lengths.
    pub(crate) fn has_valid_shape(&self) -> bool {
        let ends_at = |offsets: &[u32], len: usize| offsets.last() == Some(&(len as u32));
        ends_at(&self.group_offsets, self.relations.len())
            && ends_at(&self.neighbor_offsets, self.neighbors.len())
            && self.neighbor_offsets.len() == self.relations.len() + 1
            && self.attributes.has_valid_shape(self.neighbors.len())
            && self.candidate_sets.iter().all(|candidate_set| candidate_set.indices.len() == self.node_count())
            && self
                .edge_types
                .iter()
                .flat_map(|edge_type| [edge_type.source_set, edge_type.target_set])
                .all(|candidate_set| (candidate_set as usize) < self.candidate_sets.len())
    }

    /// One more than the greatest node id.
    pub fn node_count(&self) -> usize {
        self.group_offsets.len() - 1
    }

    /// The edge types, by index.
    pub fn edge_types(&self) -> &[EdgeType] {
        &self.edge_types
    }

    /// Returns the edge type of `relation`.
    pub fn get_edge_type(&self, relation: Relation) -> &EdgeType {
        &self.edge_types[relation.edge_type_index()]
    }

    /// Returns the inverse of `relation`.
    pub fn invert_relation(&self, relation: Relation) -> Relation {
        if self.get_edge_type(relation).undirected { relation } else { Relation(relation.0 ^ 1) }
    }

    /// The relations of the types that the model predicts.
    pub(crate) fn list_predicted_relations(&self) -> Vec<Relation> {
        let exists = |relation: &Relation| !(relation.is_backward() && self.get_edge_type(*relation).undirected);
        let relations = (0..2 * self.edge_types.len() as u32).map(Relation).filter(exists);
        relations.filter(|&relation| self.get_edge_type(relation).predicted).collect()
    }

    /// Returns the candidate tails of `relation`.
    pub fn get_candidate_set(&self, relation: Relation) -> &CandidateSet {
        &self.candidate_sets[self.get_candidate_set_index(relation)]
    }

    pub(crate) fn get_candidate_set_index(&self, relation: Relation) -> usize {
        let edge_type = self.get_edge_type(relation);
        (if relation.is_backward() { edge_type.source_set } else { edge_type.target_set }) as usize
    }

    pub(crate) fn candidate_sets(&self) -> &[Arc<CandidateSet>] {
        &self.candidate_sets
    }

    #[inline]
    fn get_group_range(&self, node: u32) -> Range<usize> {
        self.group_offsets
            .get(node as usize..node as usize + 2)
            .map_or(0..0, |bounds| bounds[0] as usize..bounds[1] as usize)
    }

    #[inline]
    fn get_adjacency_range(&self, groups: Range<usize>) -> Range<usize> {
        self.neighbor_offsets[groups.start] as usize..self.neighbor_offsets[groups.end] as usize
    }

    /// Returns the range in [`Self::get_weighted_adjacency`] of the neighbors of `node` by `relation` (`None` for all).
    #[inline]
    pub(crate) fn get_neighbor_range(&self, node: u32, relation: Option<Relation>) -> Range<usize> {
        let Some(relation) = relation else { return self.get_adjacency_range(self.get_group_range(node)) };
        self.find_group(node, relation).map_or(0..0, |group| self.get_adjacency_range(group..group + 1))
    }

    /// Returns the index of the group of the neighbors of `node` by `relation`, if it has any.
    #[inline]
    pub(crate) fn find_group(&self, node: u32, relation: Relation) -> Option<usize> {
        let groups = self.get_group_range(node);
        Some(groups.start + self.relations[groups].binary_search(&relation).ok()?)
    }

    /// Returns the query whose positives are the group at `index`.
    pub(crate) fn get_group_query(&self, index: usize) -> LinkQuery {
        let head = self.group_offsets.partition_point(|&offset| offset as usize <= index) - 1;
        LinkQuery { head: head as u32, relation: self.relations[index] }
    }

    /// Returns whether `node` has an edge of a predicted type.
    pub(crate) fn has_predicted_edges(&self, node: u32) -> bool {
        self.iter_groups(node).any(|(relation, _)| self.get_edge_type(relation).predicted)
    }

    /// Returns the neighbors of `node` by `relation`, ascending.
    #[inline]
    pub fn get_tails(&self, node: u32, relation: Relation) -> &[u32] {
        &self.neighbors[self.get_neighbor_range(node, Some(relation))]
    }

    /// Returns the existing tails of `query`, ascending.
    pub(crate) fn get_positives(&self, query: LinkQuery) -> &[u32] {
        self.get_tails(query.head, query.relation)
    }

    /// Whether `relation` leads from `head` to `tail`.
    pub fn has_edge(&self, head: u32, relation: Relation, tail: u32) -> bool {
        self.get_tails(head, relation).binary_search(&tail).is_ok()
    }

    /// Returns whether the graph has `edge`.
    pub(crate) fn contains_triple(&self, edge: Triple) -> bool {
        self.has_edge(edge.source, Relation::forward(edge.edge_type), edge.target)
    }

    /// Returns the neighbors of `node` by all relations. A neighbor appears once per relation.
    #[inline]
    pub(crate) fn get_neighbors(&self, node: u32) -> &[u32] {
        &self.neighbors[self.get_neighbor_range(node, None)]
    }

    /// Iterates over the neighbors of `node`, grouped by relation.
    #[inline]
    pub(crate) fn iter_groups(&self, node: u32) -> impl ExactSizeIterator<Item = (Relation, &[u32])> + Clone {
        self.get_group_range(node)
            .map(|group| (self.relations[group], &self.neighbors[self.get_adjacency_range(group..group + 1)]))
    }

    /// Iterates over the queries that have a positive, ordered by head.
    pub(crate) fn iter_queries(&self) -> impl Iterator<Item = LinkQuery> {
        (0..self.node_count() as u32)
            .flat_map(|head| self.iter_groups(head).map(move |(relation, _)| LinkQuery { head, relation }))
    }

    /// Iterates over every edge once.
    pub fn iter_edges(&self) -> impl Iterator<Item = Triple> {
        self.iter_queries().filter(|query| !query.relation.is_backward()).flat_map(|LinkQuery { head, relation }| {
            let undirected = self.get_edge_type(relation).undirected;
            let tails = self.get_tails(head, relation).iter().filter(move |&&tail| !undirected || head <= tail);
            tails.map(move |&tail| Triple { source: head, edge_type: relation.edge_type_index(), target: tail })
        })
    }

    /// The number of edges.
    pub fn edge_count(&self) -> usize {
        self.iter_edges().count()
    }

    /// Returns the approximate size in bytes, including the lazily built arrays.
    pub fn estimate_memory_bytes(&self) -> usize {
        8 * self.neighbors.len()
            + self.attributes.estimate_memory_bytes()
            + 16 * self.relations.len()
            + 4 * self.node_count() * (1 + 2 * self.candidate_sets.len())
    }

    /// Returns the concatenated adjacency lists and each edge's weight: the inverse geometric mean of its endpoints'
    /// degrees in its type, times its strength. Products of these give degree-weighted path counts (Himmelstein and
    /// Baranzini 2015).
    #[inline]
    pub(crate) fn get_weighted_adjacency(&self) -> (&[u32], &[f32]) {
        let compute_weights = || {
            let mut weights = vec![0.0; self.neighbors.len()];
            let mut tail_damping = vec![0.0; self.node_count()];
            for relation in (0..2 * self.edge_types.len() as u32).map(Relation) {
                for &(tail, degree) in self.get_head_degrees(self.invert_relation(relation)) {
                    tail_damping[tail as usize] = (degree as f32).sqrt().recip();
                }
                for &(head, degree) in self.get_head_degrees(relation) {
                    let (range, damping) =
                        (self.get_neighbor_range(head, Some(relation)), (degree as f32).sqrt().recip());
                    for (weight, &tail) in weights[range.clone()].iter_mut().zip(&self.neighbors[range]) {
                        *weight = damping * tail_damping[tail as usize];
                    }
                }
            }
            weights.iter_mut().zip(&self.attributes.strengths).for_each(|(weight, strength)| *weight *= strength);
            weights
        };
        (&self.neighbors, self.weights.get_or_init(compute_weights))
    }

    /// Returns `(node, degree)` for each node with an outgoing edge of `relation`, ascending by node.
    pub(crate) fn get_head_degrees(&self, relation: Relation) -> &[(u32, u32)] {
        let collect_heads = || {
            let mut heads = vec![Vec::new(); 2 * self.edge_types.len()];
            for head in 0..self.node_count() as u32 {
                self.iter_groups(head)
                    .for_each(|(relation, tails)| heads[relation.index()].push((head, tails.len() as u32)));
            }
            heads
        };
        &self.head_degrees.get_or_init(collect_heads)[relation.index()]
    }

    /// Iterates over the nodes excluded from ranking for `query`: its positives, and its head if the type has no loops.
    pub(crate) fn iter_excluded(&self, query: LinkQuery) -> impl Iterator<Item = u32> {
        let self_loop = (!self.get_edge_type(query.relation).has_loops).then_some(query.head);
        self.get_positives(query).iter().copied().chain(self_loop)
    }

    /// Sets the [excluded](Self::iter_excluded) entries of `values`, which is indexed by candidate, to `fill_value`.
    pub(crate) fn mask_excluded(&self, query: LinkQuery, values: &mut [f32], fill_value: f32) {
        let candidate_set = self.get_candidate_set(query.relation);
        self.iter_excluded(query)
            .filter_map(|node| candidate_set.index_of(node))
            .for_each(|index| values[index] = fill_value);
    }
}
