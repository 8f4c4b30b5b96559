//! Sparse vector spaces in which nodes are compared: by their edges of one type, their neighbors, text or names.
//!
//! Weights are small integers, so an inner product is exact in any order of summation.

use rustc_hash::FxHashMap;

use crate::graph::{LinkQuery, Relation, TrainingGraph};
use crate::side::NameAffixes;
use crate::sparse::{CsrMatrix, retain_top_k};
use crate::text::{TextCorpus, normalize_l2};

/// The length of a weighted row. Its square is within the integers that `f32` represents exactly.
const ROW_LENGTH: f32 = 2048.0;
/// A row keeps this many columns: those with the highest weights.
const MAX_ROW_SIZE: usize = 96;
/// A column that more nodes have says little, and is slow to read.
const MAX_COLUMN_SIZE: usize = 2000;

/// A sparse matrix with a row for each node.
pub(crate) trait Space {
    /// The number of leading columns of a row that are treated as groups of nodes.
    const GROUP_COUNT: usize = u64::BITS as usize;

    fn column_count(&self) -> usize;
    /// Iterates over `(column, weight)`.
    fn iter_row(&self, node: u32) -> impl Iterator<Item = (u32, f32)>;
    /// Iterates over `(node, weight)`.
    fn iter_column(&self, column: u32) -> impl ExactSizeIterator<Item = (u32, f32)>;
    fn get_inverse_norm(&self, node: u32) -> f32;
    /// Returns the column that stands for having `edge`, given as a relation and a neighbor.
    fn find_edge_column(&self, _edge: (Relation, u32)) -> Option<u32> {
        None
    }
}

/// A node's row is its tails by one relation.
pub(crate) struct RelationSpace<'a> {
    pub graph: &'a TrainingGraph,
    pub relation: Relation,
}

impl Space for RelationSpace<'_> {
    const GROUP_COUNT: usize = 0;

    fn column_count(&self) -> usize {
        self.graph.node_count()
    }

    fn iter_row(&self, node: u32) -> impl Iterator<Item = (u32, f32)> {
        self.graph.get_tails(node, self.relation).iter().map(|&tail| (tail, 1.0))
    }

    fn iter_column(&self, column: u32) -> impl ExactSizeIterator<Item = (u32, f32)> {
        self.graph.get_tails(column, self.graph.invert_relation(self.relation)).iter().map(|&head| (head, 1.0))
    }

    fn get_inverse_norm(&self, node: u32) -> f32 {
        (self.graph.get_tails(node, self.relation).len().max(1) as f32).sqrt().recip()
    }

    fn find_edge_column(&self, (relation, neighbor): (Relation, u32)) -> Option<u32> {
        (relation == self.relation).then_some(neighbor)
    }
}

/// Rows of equal length, each by descending weight.
#[derive(Debug)]
pub(crate) struct WeightedSpace {
    rows: CsrMatrix,
    columns: CsrMatrix,
}

impl WeightedSpace {
    /// `is_shared` tells the columns that can match another node. The others only count towards a row's length.
    fn new(rows: &CsrMatrix, column_count: usize, is_shared: impl Fn(u32) -> bool) -> Self {
        let rows = rows.map_rows(|row| {
            normalize_l2(row);
            row.retain(|&(column, _)| is_shared(column));
            retain_top_k(row, MAX_ROW_SIZE);
            row.iter_mut().for_each(|(_, weight)| *weight = (*weight * ROW_LENGTH).ceil());
        });
        Self { columns: rows.transpose(column_count), rows }
    }

    /// A node's row is its tokens, weighted by tf-idf.
    pub fn from_texts(texts: &TextCorpus) -> Self {
        let index = texts.get_index();
        let is_shared = |token| (2..=MAX_COLUMN_SIZE).contains(&index.postings.get_row(token).0.len());
        Self::new(&index.tf_idf, texts.terms().len(), is_shared)
    }

    /// A node's row is the prefixes and suffixes of its name, weighted by idf. They mark families, such as of genes.
    pub fn from_names(names: &[NameAffixes]) -> Self {
        const LENGTHS: [&[usize]; 2] = [&[3, 4, 5, 6], &[4, 6]];
        let (mut column_by_affix, mut sizes, mut rows) = (FxHashMap::default(), Vec::new(), CsrMatrix::default());
        for NameAffixes(affixes) in names {
            let iter_affixes = |side: usize| LENGTHS[side].iter().map(move |&length| (side, &affixes[side][..length]));
            let complete = iter_affixes(0).chain(iter_affixes(1)).filter(|(_, affix)| !affix.contains(&0));
            rows.push_row(complete.map(|affix| {
                let column = *column_by_affix.entry(affix).or_insert(sizes.len());
                sizes.resize(sizes.len().max(column + 1), 0);
                sizes[column] += 1;
                (column as u32, 0.0)
            }));
        }
        for (weight, &column) in rows.values.iter_mut().zip(&rows.columns) {
            *weight = compute_idf(sizes[column as usize], names.len());
        }
        Self::new(&rows, sizes.len(), |column| (2..=MAX_COLUMN_SIZE).contains(&sizes[column as usize]))
    }
}

fn compute_idf(column_size: usize, node_count: usize) -> f32 {
    (node_count as f32 / column_size as f32).ln_1p()
}

impl Space for WeightedSpace {
    fn column_count(&self) -> usize {
        self.columns.row_count() as usize
    }

    fn iter_row(&self, node: u32) -> impl Iterator<Item = (u32, f32)> {
        self.rows.iter_row(node)
    }

    fn iter_column(&self, column: u32) -> impl ExactSizeIterator<Item = (u32, f32)> {
        self.columns.iter_row(column)
    }

    fn get_inverse_norm(&self, _: u32) -> f32 {
        ROW_LENGTH.recip()
    }
}

/// A node's row is its edges of all types, weighted by idf. A column is a hub and the relation to its members.
#[derive(Debug)]
pub(crate) struct NeighborhoodSpace {
    weighted: WeightedSpace,
    /// By column: the graph's group that holds its members.
    groups: Vec<u32>,
}

impl NeighborhoodSpace {
    pub fn new(graph: &TrainingGraph) -> Self {
        let get_members = |group: u32| {
            &graph.neighbors
                [graph.neighbor_offsets[group as usize] as usize..graph.neighbor_offsets[group as usize + 1] as usize]
        };
        let is_shared = |&group: &u32| (2..=MAX_COLUMN_SIZE).contains(&get_members(group).len());
        let mut groups = Vec::from_iter((0..graph.relations.len() as u32).filter(is_shared));
        // Small groups come first, so they fill the rows.
        groups.sort_by_key(|&group| get_members(group).len());
        let (mut row_sizes, mut columns) = (vec![0; graph.node_count()], CsrMatrix::default());
        for members in groups.iter().map(|&group| get_members(group)) {
            let weight = compute_idf(members.len(), graph.node_count());
            let has_room = |&member: &u32| {
                row_sizes[member as usize] += 1;
                row_sizes[member as usize] <= MAX_ROW_SIZE
            };
            columns.push_row(members.iter().copied().filter(has_room).map(|member| (member, weight)));
        }
        Self { weighted: WeightedSpace::new(&columns.transpose(graph.node_count()), groups.len(), |_| true), groups }
    }

    /// Returns the query whose positives have `column`.
    pub fn get_column_query(&self, graph: &TrainingGraph, column: u32) -> LinkQuery {
        graph.get_group_query(self.groups[column as usize] as usize)
    }

    pub fn as_space(&self) -> &WeightedSpace {
        &self.weighted
    }
}
