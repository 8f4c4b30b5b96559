//! The baselines of the DOUBLER paper. All except degree run on the candidate graph, which is the subgraph induced by
//! the candidates, and start from the seeds: the head's positives. For diseases and genes, those are the protein
//! interaction network and a disease's associated genes.

mod diamond;
pub(crate) mod node2vec;

use surmise_common::{ExecutionContext, Result};

pub(crate) use diamond::score_by_diamond;

use crate::graph::{LinkQuery, TrainingGraph};
use crate::sparse::CsrMatrix;

/// The undirected, simple graph induced by one candidate set. Nodes are identified by candidate index.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CandidateGraph(CsrMatrix);

impl CandidateGraph {
    pub fn new(graph: &TrainingGraph, candidate_set: usize) -> Self {
        let candidate_set = &graph.candidate_sets()[candidate_set];
        let row = |&node: &u32| {
            let others = graph.get_neighbors(node).iter().filter(|&&other| other != node);
            let mut indices: Vec<u32> =
                others.filter_map(|&other| candidate_set.index_of(other)).map(|index| index as u32).collect();
            indices.sort_unstable();
            indices.dedup();
            indices.into_iter().map(|index| (index, 1.0))
        };
        Self(candidate_set.nodes().iter().map(row).collect())
    }

    pub fn len(&self) -> usize {
        self.0.row_count() as usize
    }

    pub fn get_neighbors(&self, index: usize) -> &[u32] {
        self.0.get_row(index as u32).0
    }
}

/// Returns the candidate indices of the positives of `link_query`.
pub(crate) fn get_seed_indices(graph: &TrainingGraph, link_query: LinkQuery) -> Vec<usize> {
    let candidate_set = graph.get_candidate_set(link_query.relation);
    graph.get_positives(link_query).iter().map(|&positive| candidate_set.index_or_sentinel(positive)).collect()
}

/// Returns, for each candidate, the number of heads for which it is a positive.
pub(crate) fn score_by_degree(graph: &TrainingGraph, link_query: LinkQuery) -> Vec<f32> {
    let candidate_set = graph.get_candidate_set(link_query.relation);
    let mut degrees = vec![0.0; candidate_set.nodes().len()];
    for &(node, degree) in graph.get_head_degrees(graph.invert_relation(link_query.relation)) {
        degrees[candidate_set.index_or_sentinel(node)] = degree as f32;
    }
    degrees
}

/// Returns the fraction of each candidate's neighbors that are `seeds` (Navlakha and Kingsford 2010).
pub(crate) fn score_by_neighborhood(candidate_graph: &CandidateGraph, seeds: &[usize]) -> Vec<f32> {
    let mut seed_neighbor_counts = vec![0.0; candidate_graph.len()];
    seeds
        .iter()
        .flat_map(|&seed| candidate_graph.get_neighbors(seed))
        .for_each(|&index| seed_neighbor_counts[index as usize] += 1.0);
    seed_neighbor_counts
        .iter()
        .enumerate()
        .map(|(index, seed_neighbor_counts)| {
            seed_neighbor_counts / candidate_graph.get_neighbors(index).len().max(1) as f32
        })
        .collect()
}

/// Returns the stationary distribution of a random walk with restart: each step goes to a random seed with
/// `restart_probability`, and otherwise to a random neighbor.
pub(crate) fn score_by_random_walk(
    candidate_graph: &CandidateGraph,
    seeds: &[usize],
    restart_probability: f32,
    context: &ExecutionContext,
) -> Result<Vec<f32>> {
    const TOLERANCE: f32 = 1e-5;
    let mut mass = vec![0.0; candidate_graph.len()];
    let mut remaining = 1.0;
    let mut frontier_mass = vec![0.0; candidate_graph.len()];
    seeds.iter().for_each(|&seed| frontier_mass[seed] = 1.0 / seeds.len() as f32);
    while remaining > TOLERANCE {
        context.check_cancelled()?;
        for (index, (mass, frontier_mass)) in mass.iter_mut().zip(&mut frontier_mass).enumerate() {
            *mass += restart_probability * *frontier_mass;
            *frontier_mass *= (1.0 - restart_probability) / candidate_graph.get_neighbors(index).len().max(1) as f32;
        }
        let incoming_mass =
            |index| candidate_graph.get_neighbors(index).iter().map(|&from| frontier_mass[from as usize]).sum();
        frontier_mass = (0..candidate_graph.len()).map(incoming_mass).collect();
        remaining *= 1.0 - restart_probability;
    }
    Ok(mass)
}

#[cfg(test)]
impl CandidateGraph {
    pub fn from_pairs(nodes: usize, pairs: &[(u32, u32)]) -> Self {
        let all_nodes: roaring::RoaringBitmap = (0..nodes as u32).collect();
        let edges = crate::TypedEdges {
            endpoints: [all_nodes.clone(), all_nodes],
            pairs: pairs.to_vec(),
            ..Default::default()
        };
        Self::new(&TrainingGraph::new(nodes, &[edges]), 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighborhood_score_is_fraction_of_seed_neighbors() {
        let candidate_graph = CandidateGraph::from_pairs(6, &[(0, 2), (1, 2), (2, 3), (3, 0), (0, 3), (4, 3)]);
        assert_eq!(score_by_neighborhood(&candidate_graph, &[0, 1])[2..], [2.0 / 3.0, 1.0 / 3.0, 0.0, 0.0]);
    }

    #[test]
    fn random_walk_converges_to_fixed_point_on_path_graph() {
        // p0 = 1/2 + p1/4, p1 = (p0 + p2)/2 and p2 = p1/4 give 7/12, 4/12 and 1/12.
        let mass = score_by_random_walk(
            &CandidateGraph::from_pairs(3, &[(0, 1), (1, 2)]),
            &[0],
            0.5,
            &ExecutionContext::default(),
        )
        .unwrap();
        assert!(mass.iter().zip([7.0, 4.0, 1.0]).all(|(mass, twelfths)| (mass - twelfths / 12.0).abs() < 1e-4));
    }
}
