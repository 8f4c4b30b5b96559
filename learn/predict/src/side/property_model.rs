//! How the numeric and vector properties of nodes relate to edges.
//!
//! A number is replaced by its quantile, so units and outliers do not matter. Every statistic is a log-ratio that is
//! zero for a missing or an uninformative value.

use std::sync::OnceLock;

use surmise_kernels::{axpy, dot, scale};

use super::NodeProperty;
use crate::graph::{LinkQuery, NONE, Relation, TrainingGraph};
use crate::sparse::retain_top_k;

const BIN_COUNT: usize = 16;
/// Added to the observed and the expected count of each bin.
const BIN_PSEUDOCOUNT: f32 = 2.0;
/// The tables of pairs of properties are estimated from about this many edges.
const MAX_SAMPLED_EDGES: usize = 50_000;
/// The number of properties of each end that are paired, and the number of pairs that are kept.
const MAX_PAIRED_PROPERTIES: usize = 24;
const MAX_PAIR_TABLES: usize = 4;
/// The weight of the relation's distribution in that of one head.
const PRIOR_WEIGHT: f32 = 0.5;
const MIN_VARIANCE: f32 = 1e-3;
const MAX_LOG_RATIO: f32 = 4.0;

/// The normalized properties of all nodes, and the model of each relation, built on first use.
#[derive(Debug)]
pub(crate) struct PropertyIndex {
    scalars: Vec<ScalarProperty>,
    vectors: Vec<VectorProperty>,
    relations: Vec<OnceLock<RelationModel>>,
}

#[derive(Debug)]
struct ScalarProperty {
    name: String,
    /// By node. NaN if the node has no value.
    quantiles: Vec<f32>,
}

#[derive(Debug)]
struct VectorProperty {
    name: String,
    width: usize,
    /// By node: its row in `values`, or `NONE`.
    rows: Vec<u32>,
    /// Centered, then scaled to unit length.
    values: Vec<f32>,
}

/// What the properties of a head and the head's edges say about a tail.
#[derive(Debug)]
struct RelationModel {
    scalars: Vec<ScalarModel>,
    /// The index of a vector property, and the unit centroid of the tails of each head that has any.
    centroids: Vec<(usize, Vec<f32>)>,
    /// By descending mutual information.
    pair_tables: Vec<PairTable>,
}

#[derive(Debug)]
struct ScalarModel {
    property: usize,
    /// The distribution over the tails of all edges, and over those of each head that has any.
    overall: Gaussian,
    by_head: Vec<Gaussian>,
    /// The log-ratio of the edges per node in each bin to the mean.
    lifts: [f32; BIN_COUNT],
}

/// The pointwise mutual information of the bins of a head's property and a tail's property, over the edges.
#[derive(Debug)]
struct PairTable {
    properties: [usize; 2],
    lifts: [[f32; BIN_COUNT]; BIN_COUNT],
}

#[derive(Clone, Copy, Debug)]
struct Gaussian {
    mean: f32,
    variance: f32,
}

impl Gaussian {
    /// Fits `(value, weight)` observations, with `prior` as one more of weight [`PRIOR_WEIGHT`].
    fn fit(observations: impl Iterator<Item = (f32, f32)>, prior: Self) -> Self {
        let prior_moments = [1.0, prior.mean, prior.variance + prior.mean.powi(2)].map(|x| f64::from(PRIOR_WEIGHT * x));
        let [total, sum, squares] = observations.fold(prior_moments, |[total, sum, squares], (value, weight)| {
            let (value, weight) = (f64::from(value), f64::from(weight));
            [total + weight, sum + weight * value, squares + weight * value * value]
        });
        let mean = sum / total;
        Self { mean: mean as f32, variance: ((squares / total - mean * mean) as f32).max(MIN_VARIANCE) }
    }

    fn compute_log_density(self, value: f32) -> f32 {
        -0.5 * ((value - self.mean).powi(2) / self.variance + self.variance.ln())
    }
}

/// Returns the two bins nearest to `quantile`, with their interpolation weights.
fn find_bins(quantile: f32) -> [(usize, f32); 2] {
    let position = (quantile * (BIN_COUNT - 1) as f32).min((BIN_COUNT - 1) as f32 - 1e-3);
    [(position as usize, 1.0 - position.fract()), (position as usize + 1, position.fract())]
}

fn compute_log_lift(observed: f32, expected: f32) -> f32 {
    ((observed + BIN_PSEUDOCOUNT) / (expected + BIN_PSEUDOCOUNT)).ln()
}

fn normalize_length(vector: &mut [f32]) {
    scale(vector, dot(vector, vector).max(f32::MIN_POSITIVE).sqrt().recip());
}

impl ScalarProperty {
    fn new(property: &NodeProperty, node_count: usize) -> Self {
        let (mut sorted, mut quantiles) = (property.values.clone(), vec![f32::NAN; node_count]);
        sorted.sort_unstable_by(f32::total_cmp);
        for (&node, &value) in property.nodes.iter().zip(&property.values) {
            let rank_sum = sorted.partition_point(|&x| x < value) + sorted.partition_point(|&x| x <= value);
            quantiles[node as usize] = rank_sum as f32 / (2 * sorted.len()) as f32;
        }
        Self { name: property.name.clone(), quantiles }
    }

    fn get_quantile(&self, node: u32) -> Option<f32> {
        Some(self.quantiles[node as usize]).filter(|quantile| !quantile.is_nan())
    }
}

impl VectorProperty {
    fn new(NodeProperty { name, width, nodes, values }: &NodeProperty, node_count: usize) -> Self {
        let (mut rows, mut values, mut mean) = (vec![NONE; node_count], values.clone(), vec![0.0; *width]);
        nodes.iter().zip(0..).for_each(|(&node, row)| rows[node as usize] = row);
        values.chunks(*width).for_each(|vector| axpy(&mut mean, (nodes.len() as f32).recip(), vector));
        for vector in values.chunks_mut(*width) {
            axpy(vector, -1.0, &mean);
            normalize_length(vector);
        }
        Self { name: name.clone(), width: *width, rows, values }
    }

    fn get_vector(&self, node: u32) -> Option<&[f32]> {
        let row = Some(self.rows[node as usize]).filter(|&row| row != NONE)?;
        Some(&self.values[row as usize * self.width..][..self.width])
    }
}

/// One piece of evidence from properties about an edge from a head to a tail.
#[derive(Clone, Copy)]
pub(crate) enum PropertyTerm<'a> {
    /// The tail's quantile in its property at this position. It is an input, not a log-ratio.
    Quantile(usize),
    /// Nodes with a value like the tail's have more edges than others.
    Lift(&'a str),
    /// The tail's value is like those of the head's tails.
    ScalarFit(&'a str),
    /// The cosine of the tail's vector and the centroid of the head's tails.
    VectorFit(&'a str),
    /// The cosine of the head's and the tail's vectors.
    VectorSimilarity(&'a str),
    /// The values of these properties of the head and the tail are often linked. The best pair has rank zero.
    Pair { names: [&'a str; 2], rank: usize },
}

impl PropertyIndex {
    pub fn new(properties: &[NodeProperty], graph: &TrainingGraph) -> Self {
        let (scalars, vectors): (Vec<_>, Vec<_>) = properties.iter().partition(|property| property.width == 1);
        Self {
            scalars: scalars.into_iter().map(|property| ScalarProperty::new(property, graph.node_count())).collect(),
            vectors: vectors.into_iter().map(|property| VectorProperty::new(property, graph.node_count())).collect(),
            relations: std::iter::repeat_with(OnceLock::new).take(2 * graph.edge_types().len()).collect(),
        }
    }

    /// Calls `visit` with each term of the edge from the head of `query` to `tail`, and its value.
    pub fn visit_terms<'a>(
        &'a self,
        graph: &TrainingGraph,
        LinkQuery { head, relation }: LinkQuery,
        tail: u32,
        mut visit: impl FnMut(PropertyTerm<'a>, f32),
    ) {
        let model = self.relations[relation.index()].get_or_init(|| self.fit_relation(graph, relation));
        let head_index = graph.get_head_degrees(relation).binary_search_by_key(&head, |entry| entry.0).ok();
        for (position, scalar) in model.scalars.iter().enumerate() {
            let property = &self.scalars[scalar.property];
            let Some(quantile) = property.get_quantile(tail) else { continue };
            visit(PropertyTerm::Quantile(position), quantile);
            let lift = find_bins(quantile).iter().map(|&(bin, weight)| weight * scalar.lifts[bin]).sum();
            visit(PropertyTerm::Lift(&property.name), lift);
            if let Some(index) = head_index {
                let log_ratio =
                    scalar.by_head[index].compute_log_density(quantile) - scalar.overall.compute_log_density(quantile);
                visit(PropertyTerm::ScalarFit(&property.name), log_ratio.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO));
            }
        }
        for (property, centroids) in &model.centroids {
            let property = &self.vectors[*property];
            let Some(vector) = property.get_vector(tail) else { continue };
            if let Some(index) = head_index {
                let centroid = &centroids[index * property.width..][..property.width];
                visit(PropertyTerm::VectorFit(&property.name), dot(vector, centroid));
            }
            let same_width = self.vectors.iter().filter(|other| other.width == property.width);
            if let Some(head_vector) =
                std::iter::once(property).chain(same_width).find_map(|other| other.get_vector(head))
            {
                visit(PropertyTerm::VectorSimilarity(&property.name), dot(vector, head_vector));
            }
        }
        for (rank, table) in model.pair_tables.iter().enumerate() {
            let [first, second] = table.properties.map(|property| &self.scalars[property]);
            let Some((row, column)) = first.get_quantile(head).zip(second.get_quantile(tail)) else { continue };
            let lift = iter_cells(row, column).map(|(row, column, weight)| weight * table.lifts[row][column]).sum();
            visit(PropertyTerm::Pair { names: [&first.name, &second.name], rank }, lift);
        }
    }

    fn fit_relation(&self, graph: &TrainingGraph, relation: Relation) -> RelationModel {
        let (heads, evidence_weights) = (graph.get_head_degrees(relation), graph.get_evidence_weights());
        let iter_tails = |head: u32| {
            let indices = graph.get_neighbor_range(head, Some(relation));
            indices.map(|index| (graph.neighbors[index], evidence_weights.get(index).copied().unwrap_or(1.0)))
        };
        let iter_edges = || heads.iter().flat_map(|&(head, _)| iter_tails(head).map(move |tail| (head, tail)));
        let list_present = |has_value: &dyn Fn(&ScalarProperty) -> bool| {
            Vec::from_iter((0..self.scalars.len()).filter(|&property| has_value(&self.scalars[property])))
        };
        let tails = graph.get_head_degrees(graph.invert_relation(relation));
        let [head_properties, tail_properties] = [heads, tails]
            .map(|nodes| list_present(&|property| nodes.iter().any(|node| property.get_quantile(node.0).is_some())));

        let fit_scalar = |&property: &usize| {
            let get_quantile = |(node, weight): (u32, f32)| Some((self.scalars[property].get_quantile(node)?, weight));
            let observations = || iter_edges().filter_map(|(_, tail)| get_quantile(tail));
            let overall = Gaussian::fit(observations(), Gaussian { mean: 0.5, variance: 1.0 / 12.0 });
            let candidates =
                graph.get_candidate_set(relation).nodes().iter().filter_map(|&node| get_quantile((node, 1.0)));
            let (edge_counts, node_counts) = (count_by_bin(observations()), count_by_bin(candidates));
            let mean_degree = edge_counts.iter().sum::<f32>() / node_counts.iter().sum::<f32>();
            let fit_head = |&(head, _): &(u32, u32)| Gaussian::fit(iter_tails(head).filter_map(get_quantile), overall);
            let lifts = std::array::from_fn(|bin| compute_log_lift(edge_counts[bin], mean_degree * node_counts[bin]));
            ScalarModel { property, overall, by_head: heads.iter().map(fit_head).collect(), lifts }
        };
        let compute_centroids = |(index, property): (usize, &VectorProperty)| {
            tails.iter().find_map(|tail| property.get_vector(tail.0))?;
            let mut centroids = vec![0.0; heads.len() * property.width];
            for (centroid, &(head, _)) in centroids.chunks_mut(property.width).zip(heads) {
                for (tail, weight) in iter_tails(head) {
                    property.get_vector(tail).into_iter().for_each(|vector| axpy(centroid, weight, vector));
                }
                normalize_length(centroid);
            }
            Some((index, centroids))
        };

        let edge_count: usize = heads.iter().map(|&(_, degree)| degree as usize).sum();
        let sample = Vec::from_iter(iter_edges().step_by(edge_count.div_ceil(MAX_SAMPLED_EDGES).max(1)));
        let (mut tables, mut informations) = (Vec::new(), Vec::new());
        for &first in head_properties.iter().take(MAX_PAIRED_PROPERTIES) {
            for &second in tail_properties.iter().take(MAX_PAIRED_PROPERTIES) {
                let (table, information) = self.fit_pair_table([first, second], &sample);
                informations.push((tables.len(), information));
                tables.push(Some(table));
            }
        }
        retain_top_k(&mut informations, MAX_PAIR_TABLES);
        RelationModel {
            scalars: tail_properties.iter().map(fit_scalar).collect(),
            centroids: self.vectors.iter().enumerate().filter_map(compute_centroids).collect(),
            pair_tables: informations.into_iter().filter_map(|(index, _)| tables[index].take()).collect(),
        }
    }

    /// Returns the table of `properties` over `edges`, given as `(head, (tail, weight))`, and its mutual information.
    fn fit_pair_table(&self, properties: [usize; 2], edges: &[(u32, (u32, f32))]) -> (PairTable, f32) {
        let [first, second] = properties.map(|property| &self.scalars[property]);
        let mut counts = [[0.0; BIN_COUNT]; BIN_COUNT];
        for &(head, (tail, edge_weight)) in edges {
            let Some((row, column)) = first.get_quantile(head).zip(second.get_quantile(tail)) else { continue };
            iter_cells(row, column).for_each(|(row, column, weight)| counts[row][column] += edge_weight * weight);
        }
        let row_totals = counts.map(|row| row.iter().sum::<f32>());
        let column_totals: [f32; BIN_COUNT] = std::array::from_fn(|column| counts.iter().map(|row| row[column]).sum());
        let total = row_totals.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        let lifts: [[f32; BIN_COUNT]; BIN_COUNT] = std::array::from_fn(|row| {
            std::array::from_fn(|column| {
                compute_log_lift(counts[row][column], row_totals[row] * column_totals[column] / total)
            })
        });
        (PairTable { properties, lifts }, dot(counts.as_flattened(), lifts.as_flattened()))
    }
}

/// Iterates over the `(row, column, weight)` of the four cells that interpolate a pair of quantiles.
fn iter_cells(row_quantile: f32, column_quantile: f32) -> impl Iterator<Item = (usize, usize, f32)> {
    find_bins(row_quantile).into_iter().flat_map(move |(row, row_weight)| {
        find_bins(column_quantile).map(|(column, column_weight)| (row, column, row_weight * column_weight))
    })
}

fn count_by_bin(observations: impl Iterator<Item = (f32, f32)>) -> [f32; BIN_COUNT] {
    let mut counts = [0.0; BIN_COUNT];
    for (quantile, weight) in observations {
        find_bins(quantile).into_iter().for_each(|(bin, fraction)| counts[bin] += weight * fraction);
    }
    counts
}
