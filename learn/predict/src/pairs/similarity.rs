//! Nearest-neighbor statistics of a pair: how similar each end is to the nodes that the other end is linked to.
//!
//! The head is the same for all pairs of a batch, so its row and its linked nodes are each indexed once. The two
//! indexes yield the same numbers in the same order, which makes a pair's statistics equal from either end.

use super::spaces::Space;
use super::{End, PairBatch};
use crate::graph::{LinkQuery, NONE, TrainingGraph};

/// A node with more linked nodes is represented by a sample.
const MAX_MEMBERS: usize = 512;
/// Added to the size of a group, and to the number of members.
const GROUP_PSEUDOCOUNT: f32 = 3.0;
const MEMBER_PSEUDOCOUNT: f32 = 1.0;

/// The cosine similarities of one node to a set of members.
#[derive(Clone, Copy, Default)]
pub(crate) struct Similarities {
    pub max: f32,
    pub second: f32,
    /// These two are weighted by the strength and recency of each member's edge.
    pub cube_sum: f32,
    pub mean: f32,
    /// The greatest fraction of a member's row that the node shares, and the sum of the squares of those fractions.
    pub max_containment: f32,
    pub containment_squares: f32,
    /// The same for the fraction of members among the other nodes that have a column of the node's row.
    pub max_density: f32,
    pub density_squares: f32,
    /// The member with the similarity `max`, and the column with the density `max_density`.
    pub nearest: Option<u32>,
    pub densest_column: Option<u32>,
}

/// A node that the other end is linked to.
#[derive(Clone, Copy)]
struct Member {
    node: u32,
    weight: f32,
}

/// What a row has in common with the head's.
#[derive(Clone, Copy, Default)]
struct Overlap {
    product: f32,
    inverse_norm: f32,
    /// Bit `i` is set if the row has the head's column `i`.
    groups: u64,
}

#[derive(Default)]
pub(crate) struct SimilarityBuffers {
    /// By node. All are zero between calls.
    overlaps: Vec<Overlap>,
    /// By column: one more than its index in `columns`. All are zero between calls.
    column_slots: Vec<u32>,
    /// The nonzero entries of those two.
    touched: Vec<u32>,
    /// The `(member index, weight)` entries of the members' rows by column, and the start of each column.
    entries: Vec<(u32, f32)>,
    offsets: Vec<u32>,
}

impl Similarities {
    #[inline]
    fn add_member(&mut self, member: Member, product: f32, [node_inverse_norm, member_inverse_norm]: [f32; 2]) {
        let similarity = product * node_inverse_norm * member_inverse_norm;
        if similarity > self.max {
            self.nearest = Some(member.node);
        }
        self.second = self.second.max(self.max.min(similarity));
        self.max = self.max.max(similarity);
        self.cube_sum += member.weight * similarity.powi(3);
        self.mean += member.weight * similarity;
        // The inverse of the squared norm plus two, which discounts a member that has few edges.
        let inverse_size = member_inverse_norm.powi(2) / (1.0 + 2.0 * member_inverse_norm.powi(2));
        self.max_containment = self.max_containment.max(product * inverse_size);
        self.containment_squares += (product * inverse_size).powi(2);
    }

    #[inline]
    fn add_group(&mut self, space: &impl Space, column: u32, member_count: u32) {
        if member_count > 0 {
            let density = member_count as f32 / (space.iter_column(column).len() as f32 + GROUP_PSEUDOCOUNT);
            if density > self.max_density {
                (self.max_density, self.densest_column) = (density, Some(column));
            }
            self.density_squares += density * density;
        }
    }

    fn with_total_weight(self, total_weight: f32) -> Self {
        Self { mean: self.mean / (total_weight + MEMBER_PSEUDOCOUNT), ..self }
    }
}

fn iter_members(links: &TrainingGraph, LinkQuery { head, relation }: LinkQuery) -> impl Iterator<Item = Member> {
    let (indices, weights) = (links.get_neighbor_range(head, Some(relation)), links.get_evidence_weights());
    let stride = indices.len().div_ceil(MAX_MEMBERS).max(1);
    let to_member =
        |index| Member { node: links.neighbors[index], weight: weights.get(index).map_or(1.0, |weight| *weight) };
    indices.step_by(stride).map(to_member)
}

impl SimilarityBuffers {
    /// Calls `visit` with the index of each pair of `batch`, and the similarities of each of its ends to the nodes
    /// that `links` joins to the other end. `spaces` are those of the head and of the tails.
    pub fn visit_similarities(
        &mut self,
        batch: &PairBatch,
        [head_space, tail_space]: [&impl Space; 2],
        links: &TrainingGraph,
        mut visit: impl FnMut(usize, End, Similarities),
    ) {
        self.compare_head(batch, head_space, links, |index, similarities| visit(index, End::Head, similarities));
        self.compare_tails(batch, tail_space, links, |index, similarities| visit(index, End::Tail, similarities));
    }

    fn compare_head<S: Space>(
        &mut self,
        batch: &PairBatch,
        space: &S,
        links: &TrainingGraph,
        mut visit: impl FnMut(usize, Similarities),
    ) {
        let head = batch.query.head;
        self.overlaps.resize(self.overlaps.len().max(links.node_count()), Overlap::default());
        for (position, (column, head_weight)) in space.iter_row(head).enumerate() {
            let group = if position < S::GROUP_COUNT { 1 << position } else { 0 };
            for (node, weight) in space.iter_column(column) {
                let overlap = &mut self.overlaps[node as usize];
                if overlap.product == 0.0 {
                    self.touched.push(node);
                }
                overlap.product += head_weight * weight;
                overlap.groups |= group;
            }
        }
        if self.touched.is_empty() {
            return;
        }
        let inverse_norm = space.get_inverse_norm(head);
        for (index, tail) in batch.tails.iter().enumerate() {
            let (mut similarities, mut total_weight) = (Similarities::default(), 0.0);
            let (mut member_counts, mut shared_groups) = ([0; u64::BITS as usize], 0);
            let reverse_query = batch.get_reverse_query(tail);
            let removed_member = tail.find_removed_neighbor(reverse_query.relation);
            for member in
                iter_members(links, reverse_query).filter(|member| ![head, removed_member].contains(&member.node))
            {
                total_weight += member.weight;
                let overlap = &mut self.overlaps[member.node as usize];
                if overlap.product > 0.0 {
                    if overlap.inverse_norm == 0.0 {
                        overlap.inverse_norm = space.get_inverse_norm(member.node);
                    }
                    similarities.add_member(member, overlap.product, [inverse_norm, overlap.inverse_norm]);
                    shared_groups |= overlap.groups;
                    let mut groups = overlap.groups;
                    while groups != 0 {
                        member_counts[groups.trailing_zeros() as usize] += 1;
                        groups &= groups - 1;
                    }
                }
            }
            for ((column, _), member_count) in
                space.iter_row(head).zip(member_counts).take_while(|_| shared_groups != 0)
            {
                similarities.add_group(space, column, member_count);
            }
            visit(index, similarities.with_total_weight(total_weight));
        }
        self.touched.drain(..).for_each(|node| self.overlaps[node as usize] = Overlap::default());
    }

    /// Builds the inverted index of the rows of `members`.
    fn index_members(&mut self, space: &impl Space, members: &[Member]) {
        self.column_slots.resize(self.column_slots.len().max(space.column_count()), 0);
        self.offsets.clear();
        self.offsets.push(0);
        for (column, _) in members.iter().flat_map(|member| space.iter_row(member.node)) {
            let slot = &mut self.column_slots[column as usize];
            if *slot == 0 {
                *slot = self.offsets.len() as u32;
                self.offsets.push(0);
                self.touched.push(column);
            }
            self.offsets[*slot as usize] += 1;
        }
        // Each slot starts at the beginning of its column, and filling moves it to the end.
        let mut entry_count = 0;
        for offset in &mut self.offsets {
            entry_count += std::mem::replace(offset, entry_count);
        }
        self.entries.resize(entry_count as usize, (0, 0.0));
        for (member, member_index) in members.iter().zip(0..) {
            for (column, weight) in space.iter_row(member.node) {
                let offset = &mut self.offsets[self.column_slots[column as usize] as usize];
                self.entries[*offset as usize] = (member_index, weight);
                *offset += 1;
            }
        }
    }

    fn compare_tails<S: Space>(
        &mut self,
        batch: &PairBatch,
        space: &S,
        links: &TrainingGraph,
        mut visit: impl FnMut(usize, Similarities),
    ) {
        let members = Vec::from_iter(iter_members(links, batch.query));
        if members.is_empty() {
            return;
        }
        self.index_members(space, &members);
        let inverse_norms = Vec::from_iter(members.iter().map(|member| space.get_inverse_norm(member.node)));
        let mut products = vec![0.0; members.len()];
        for (index, tail) in batch.tails.iter().enumerate() {
            let mut similarities = Similarities::default();
            let is_member = members.binary_search_by_key(&tail.node, |member| member.node).is_ok();
            let removed_column = tail.removed_edge.and_then(|edge| space.find_edge_column(edge)).unwrap_or(NONE);
            for (position, (column, tail_weight)) in space.iter_row(tail.node).enumerate() {
                let slot = self.column_slots[column as usize] as usize;
                if slot > 0 && column != removed_column {
                    let entries = &self.entries[self.offsets[slot - 1] as usize..self.offsets[slot] as usize];
                    entries.iter().for_each(|&(member, weight)| products[member as usize] += tail_weight * weight);
                    if position < S::GROUP_COUNT {
                        similarities.add_group(space, column, entries.len() as u32 - u32::from(is_member));
                    }
                }
            }
            let (inverse_norm, mut total_weight) = (space.get_inverse_norm(tail.node), 0.0);
            for ((&member, product), &member_inverse_norm) in members.iter().zip(&mut products).zip(&inverse_norms) {
                let product = std::mem::take(product);
                if member.node != tail.node {
                    total_weight += member.weight;
                    if product > 0.0 {
                        similarities.add_member(member, product, [inverse_norm, member_inverse_norm]);
                    }
                }
            }
            visit(index, similarities.with_total_weight(total_weight));
        }
        self.touched.drain(..).for_each(|column| self.column_slots[column as usize] = 0);
    }
}
