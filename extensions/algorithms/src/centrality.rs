//! Betweenness centrality and core numbers.

use rayon::prelude::*;
use serde::Deserialize;
use surmise_common::{Error, Result};
use surmise_query::datum::{Datum, Type};
use surmise_query::procedure::{Invocation, Procedure};
use surmise_storage::NodeId;

use crate::leiden::shuffle_nodes;
use crate::projection::{CsrProjection, SubgraphFilter};

/// The sources are split into this many parts, whatever the thread count, so that the sums are reproducible.
const SOURCE_PARTITION_COUNT: usize = 16;
/// The memory of a node in the search states and the scores of one partition.
const SEARCH_BYTES_PER_NODE: usize = 32;
const UNVISITED: u32 = u32::MAX;

pub(crate) fn declare_procedures() -> Vec<Procedure> {
    vec![
        Procedure::new("betweenness", compute_betweenness)
            .with_optional_input("options", Type::Map)
            .with_outputs(&[("node", Type::Node), ("score", Type::Float)]),
        Procedure::new("k_core", compute_core_numbers)
            .with_optional_input("options", Type::Map)
            .with_outputs(&[("node", Type::Node), ("core", Type::Int)]),
    ]
}

/// Emits each node with its score, the highest first.
pub(crate) fn emit_ranking(
    call: &mut Invocation,
    projection: &CsrProjection,
    scores: &[f64],
    to_value: fn(f64) -> Datum,
) -> Result<()> {
    let mut ranked: Vec<_> = projection.nodes.iter().map(|node| (scores[node as usize], node)).collect();
    ranked.par_sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    call.emit_all(ranked.into_iter().map(|(score, node)| vec![Datum::Node(node), to_value(score)]))
}

/// The distinct sources of each node's incoming arcs, without the node itself.
struct SimpleGraph {
    offsets: Vec<usize>,
    neighbours: Vec<NodeId>,
}

impl SimpleGraph {
    fn new(projection: &CsrProjection, call: &Invocation) -> Result<Self> {
        let (mut offsets, mut neighbours) = (vec![0], Vec::new());
        let mut last_target = vec![UNVISITED; projection.node_bound()];
        for node in 0..projection.node_bound() as NodeId {
            call.context.check_cancelled_periodically(node as usize)?;
            last_target[node as usize] = node;
            let sources = projection.sources[projection.incoming_arcs(node)].iter();
            neighbours
                .extend(sources.filter(|&&source| std::mem::replace(&mut last_target[source as usize], node) != node));
            offsets.push(neighbours.len());
        }
        Ok(Self { offsets, neighbours })
    }

    fn get_neighbours(&self, node: NodeId) -> &[NodeId] {
        &self.neighbours[self.offsets[node as usize]..self.offsets[node as usize + 1]]
    }
}

#[derive(Deserialize)]
#[serde(default)]
struct BetweennessOptions {
    labels: Vec<String>,
    types: Vec<String>,
    directed: bool,
    samples: Option<usize>,
    seed: u64,
}

impl Default for BetweennessOptions {
    fn default() -> Self {
        Self { labels: vec![], types: vec![], directed: true, samples: None, seed: 0 }
    }
}

/// The state of a node in the search from one source.
#[derive(Clone, Copy)]
struct SearchState {
    distance: u32,
    path_count: f64,
    dependency: f64,
}

impl SearchState {
    const UNVISITED: Self = Self { distance: UNVISITED, path_count: 0.0, dependency: 0.0 };
}

/// Brandes' algorithm (2001). It follows arcs backwards, which gives the same scores.
fn compute_betweenness(call: &mut Invocation) -> Result<()> {
    let BetweennessOptions { labels, types, directed, samples, seed } = call.parse_options_argument(0)?;
    if samples == Some(0) {
        return Err(Error::query("option `samples` must be at least 1"));
    }
    let (filter, context) = (SubgraphFilter { labels: &labels, types: &types, directed, weight: None }, call.context);
    let projection = filter.load_projection(call.graph, context)?;
    let node_bound = projection.node_bound();
    let search_bytes = SOURCE_PARTITION_COUNT * SEARCH_BYTES_PER_NODE * node_bound;
    let _memory = context.reserve_memory(search_bytes + size_of_val(&projection.sources[..]))?;
    let (graph, mut sources) = (SimpleGraph::new(&projection, call)?, Vec::from_iter(&projection.nodes));
    shuffle_nodes(&mut sources, seed);
    sources.truncate(samples.unwrap_or(usize::MAX));

    let task = context.start_task("Computing betweenness", Some(sources.len() as u64));
    let sum_dependencies = |sources: &[NodeId]| {
        let (mut scores, mut states) = (vec![0.0; node_bound], vec![SearchState::UNVISITED; node_bound]);
        for &source in sources {
            add_dependencies(&graph, source, &mut states, &mut scores);
            task.advance(1)?;
        }
        Ok(scores)
    };
    let partitions = sources.par_chunks(sources.len().div_ceil(SOURCE_PARTITION_COUNT).max(1));
    let partial_scores = partitions.map(sum_dependencies).collect::<Result<Vec<_>>>()?;
    drop(task);
    // An undirected path is found from both of its ends.
    let scale = projection.nodes.len() as f64 / sources.len() as f64 / if directed { 1.0 } else { 2.0 };
    let scores: Vec<f64> =
        (0..node_bound).map(|node| scale * partial_scores.iter().map(|scores| scores[node]).sum::<f64>()).collect();
    emit_ranking(call, &projection, &scores, Datum::Float)
}

/// Adds each node's dependency on `source` to `scores`. `states` is unvisited before and after.
fn add_dependencies(graph: &SimpleGraph, source: NodeId, states: &mut [SearchState], scores: &mut [f64]) {
    states[source as usize] = SearchState { distance: 0, path_count: 1.0, dependency: 0.0 };
    let (mut queue, mut position) = (vec![source], 0);
    while let Some(&node) = queue.get(position) {
        let SearchState { distance, path_count, .. } = states[node as usize];
        for &neighbour in graph.get_neighbours(node) {
            let state = &mut states[neighbour as usize];
            if state.distance == UNVISITED {
                state.distance = distance + 1;
                queue.push(neighbour);
            }
            if state.distance == distance + 1 {
                state.path_count += path_count;
            }
        }
        position += 1;
    }
    for &node in queue[1..].iter().rev() {
        let SearchState { distance, path_count, .. } = states[node as usize];
        let neighbours = graph.get_neighbours(node).iter().map(|&neighbour| states[neighbour as usize]);
        let successors = neighbours.filter(|state| state.distance == distance + 1);
        let dependency = path_count * successors.map(|state| (1.0 + state.dependency) / state.path_count).sum::<f64>();
        states[node as usize].dependency = dependency;
        scores[node as usize] += dependency;
    }
    queue.into_iter().for_each(|node| states[node as usize] = SearchState::UNVISITED);
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CoreOptions {
    labels: Vec<String>,
    types: Vec<String>,
}

/// Removes the nodes of the lowest degree until none remain (Batagelj and Zaversnik 2003).
fn compute_core_numbers(call: &mut Invocation) -> Result<()> {
    let CoreOptions { labels, types } = call.parse_options_argument(0)?;
    let filter = SubgraphFilter { labels: &labels, types: &types, directed: false, weight: None };
    let projection = filter.load_projection(call.graph, call.context)?;
    let bytes = 2 * size_of_val(&projection.sources[..]) + SEARCH_BYTES_PER_NODE * projection.node_bound();
    let _memory = call.context.reserve_memory(bytes)?;
    let graph = SimpleGraph::new(&projection, call)?;
    let mut degrees: Vec<usize> = graph.offsets.array_windows().map(|[start, end]| end - start).collect();
    // A node is queued again whenever its degree falls, and its earlier entries are skipped.
    let mut nodes_by_degree = vec![Vec::new(); degrees.iter().max().map_or(0, |max| max + 1)];
    projection.nodes.iter().for_each(|node| nodes_by_degree[degrees[node as usize]].push(node));
    for core in 0..nodes_by_degree.len() {
        while let Some(node) = nodes_by_degree[core].pop() {
            call.context.check_cancelled_periodically(node as usize)?;
            if degrees[node as usize] != core {
                continue;
            }
            for &neighbour in graph.get_neighbours(node) {
                let degree = &mut degrees[neighbour as usize];
                if *degree > core {
                    *degree -= 1;
                    nodes_by_degree[*degree].push(neighbour);
                }
            }
        }
    }
    let cores: Vec<f64> = degrees.into_iter().map(|core| core as f64).collect();
    emit_ranking(call, &projection, &cores, |core| Datum::Int(core as i64))
}
