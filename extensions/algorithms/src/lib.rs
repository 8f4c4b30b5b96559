//! PageRank, connected components and weighted shortest paths.
//!
//! petgraph implements the last two, but building and traversing its linked adjacency lists is several times slower.

mod centrality;
mod leiden;
mod path_counts;
mod projection;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use petgraph::unionfind::UnionFind;
use rayon::prelude::*;
use serde::Deserialize;
use surmise_common::{Error, ExecutionContext, Result};
use surmise_query::datum::{Datum, Type};
use surmise_query::extension::Extension;
use surmise_query::procedure::{Invocation, Procedure};
use surmise_storage::{EdgeId, NodeId};

use projection::{CsrProjection, SubgraphFilter};

const NO_NODE: NodeId = NodeId::MAX;
const NODES_PER_TASK: usize = 8192;

/// Returns the graph algorithm procedures to register with the engine.
pub fn create_extension() -> Extension {
    let procedures =
        [declare_procedures(), centrality::declare_procedures(), vec![path_counts::declare_procedure()]].concat();
    Extension { procedures, ..Extension::default() }
}

fn declare_procedures() -> Vec<Procedure> {
    vec![
        Procedure::new("pagerank", compute_pagerank)
            .with_optional_input("options", Type::Map)
            .with_optional_input("start", Type::List)
            .with_outputs(&[("node", Type::Node), ("score", Type::Float)]),
        Procedure::new("components", find_components).with_optional_input("options", Type::Map).with_outputs(&[
            ("node", Type::Node),
            ("component", Type::Int),
            ("size", Type::Int),
        ]),
        Procedure::new("leiden", find_communities).with_optional_input("options", Type::Map).with_outputs(&[
            ("node", Type::Node),
            ("community", Type::Int),
            ("size", Type::Int),
        ]),
        Procedure::new("shortest_path", find_shortest_path)
            .with_input("source", Type::Node)
            .with_input("target", Type::Node)
            .with_optional_input("options", Type::Map)
            .with_outputs(&[("path", Type::Path), ("cost", Type::Float)]),
    ]
}

#[derive(Deserialize)]
#[serde(default)]
struct PageRankOptions {
    labels: Vec<String>,
    types: Vec<String>,
    directed: bool,
    weight: Option<String>,
    damping: f64,
    iterations: u32,
    tolerance: f64,
}

impl Default for PageRankOptions {
    fn default() -> Self {
        Self {
            labels: vec![],
            types: vec![],
            directed: true,
            weight: None,
            damping: 0.85,
            iterations: 200,
            tolerance: 1e-9,
        }
    }
}

/// Power iteration. The walk restarts, in `start` if it is set, with probability 1 - `damping` and at dangling nodes.
/// petgraph's PageRank is quadratic in the node count, and does not support personalization.
fn compute_pagerank(call: &mut Invocation) -> Result<()> {
    let PageRankOptions { labels, types, directed, weight, damping, iterations, tolerance } =
        call.parse_options_argument(0)?;
    if !(0.0..1.0).contains(&damping) {
        return Err(Error::query("option `damping` must be at least 0 and below 1"));
    }
    let filter = SubgraphFilter { labels: &labels, types: &types, directed, weight: weight.as_deref() };
    let projection = filter.load_projection(call.graph, call.context)?;
    let start: Vec<NodeId> = match &call.arguments[1] {
        Datum::List(items) if items.is_empty() => return Ok(()),
        Datum::List(items) => {
            let selected = |item: &Datum| match *item {
                Datum::Node(node) if projection.nodes.contains(node) => Ok(node),
                _ => Err(item.make_type_error("`start`", "nodes that have one of the `labels`")),
            };
            items.iter().map(selected).collect::<Result<_>>()?
        }
        _ => projection.nodes.iter().collect(),
    };

    let node_bound = projection.node_bound();
    let _memory = call.context.reserve_memory(4 * node_bound * size_of::<f64>() + 2 * projection.sources.len())?;
    let mut out_weights = vec![0.0; node_bound];
    projection
        .sources
        .iter()
        .enumerate()
        .for_each(|(arc, &source)| out_weights[source as usize] += projection.arc_weight(arc));
    let transition_factors: Vec<f64> =
        out_weights.into_iter().map(|total| if total > 0.0 { damping / total } else { 0.0 }).collect();
    let (mut scores, mut next, mut contributions) =
        (vec![0.0; node_bound], vec![0.0; node_bound], vec![0.0; node_bound]);
    start.iter().for_each(|&node| scores[node as usize] += 1.0 / start.len() as f64);
    // The offset of each arc's target in its task's chunk. A flat loop over arcs avoids per-node branch mispredictions.
    let mut target_offsets = vec![0u16; projection.sources.len()];
    (0..node_bound)
        .for_each(|node| target_offsets[projection.incoming_arcs(node as NodeId)].fill((node % NODES_PER_TASK) as u16));
    let mut residual = 0.0;
    for _ in 0..iterations {
        contributions
            .iter_mut()
            .zip(&scores)
            .zip(&transition_factors)
            .for_each(|((contribution, score), factor)| *contribution = score * factor);
        next.par_chunks_mut(NODES_PER_TASK).enumerate().try_for_each(|(task, next)| {
            let first = task * NODES_PER_TASK;
            let arcs = projection.incoming_arcs(first as NodeId).start
                ..projection.incoming_arcs((first + next.len() - 1) as NodeId).end;
            next.fill(0.0);
            for (arc, (&source, &offset)) in
                arcs.clone().zip(projection.sources[arcs.clone()].iter().zip(&target_offsets[arcs]))
            {
                next[usize::from(offset)] += contributions[source as usize] * projection.arc_weight(arc);
            }
            call.context.check_cancelled()
        })?;
        let restart = (1.0 - next.iter().sum::<f64>()) / start.len() as f64;
        start.iter().for_each(|&node| next[node as usize] += restart);
        residual = scores.iter().zip(&next).map(|(old, new)| (old - new).abs()).sum();
        std::mem::swap(&mut scores, &mut next);
        if residual <= tolerance {
            break;
        }
    }
    if residual > tolerance {
        call.context
            .emit_notice(&format!("PageRank still changed by {residual:.1e} at its last step. Raise `iterations`"));
    }
    centrality::emit_ranking(call, &projection, &scores, Datum::Float)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ComponentOptions {
    labels: Vec<String>,
    types: Vec<String>,
    strong: bool,
}

fn find_components(call: &mut Invocation) -> Result<()> {
    let ComponentOptions { labels, types, strong } = call.parse_options_argument(0)?;
    let projection = SubgraphFilter { labels: &labels, types: &types, directed: true, weight: None }
        .load_projection(call.graph, call.context)?;
    let representatives =
        if strong { find_strong_components(&projection, call.context)? } else { find_weak_components(&projection) };
    emit_groups(call, &projection, &representatives)
}

#[derive(Deserialize)]
#[serde(default)]
struct CommunityOptions {
    labels: Vec<String>,
    types: Vec<String>,
    weight: Option<String>,
    resolution: f64,
    seed: u64,
}

impl Default for CommunityOptions {
    fn default() -> Self {
        Self { labels: vec![], types: vec![], weight: None, resolution: 1.0, seed: 0 }
    }
}

fn find_communities(call: &mut Invocation) -> Result<()> {
    let CommunityOptions { labels, types, weight, resolution, seed } = call.parse_options_argument(0)?;
    if resolution < 0.0 {
        return Err(Error::query(format!("option `resolution` cannot be negative, but is {resolution}")));
    }
    let filter = SubgraphFilter { labels: &labels, types: &types, directed: false, weight: weight.as_deref() };
    let projection = filter.load_projection(call.graph, call.context)?;
    emit_groups(call, &projection, &leiden::find_communities(&projection, resolution, seed, call.context)?)
}

/// Emits each node with the number and the size of its group. Groups are numbered from 0, by descending size.
fn emit_groups(call: &mut Invocation, projection: &CsrProjection, representatives: &[NodeId]) -> Result<()> {
    // Indexed by representative: the component's size and its minimum node id.
    let mut groups = vec![(0, NO_NODE); projection.node_bound()];
    for node in &projection.nodes {
        let (size, first) = &mut groups[representatives[node as usize] as usize];
        (*size, *first) = (*size + 1u32, node.min(*first));
    }
    let sort_key = |node: NodeId| {
        let (size, first) = groups[representatives[node as usize] as usize];
        (Reverse(size), first, node)
    };
    let mut members: Vec<_> = projection.nodes.iter().map(sort_key).collect();
    members.sort();
    call.emit_all((0..).zip(members.chunk_by(|a, b| a.1 == b.1)).flat_map(|(number, members)| {
        members.iter().map(move |member| vec![Datum::Node(member.2), Datum::Int(number), members.len().into()])
    }))
}

/// Returns the representative of each node's weakly connected component.
fn find_weak_components(projection: &CsrProjection) -> Vec<NodeId> {
    let mut union_find = UnionFind::new(projection.node_bound());
    for node in &projection.nodes {
        projection.sources[projection.incoming_arcs(node)]
            .iter()
            .for_each(|&source| _ = union_find.union(node, source));
    }
    union_find.into_labeling()
}

/// A node on the depth-first search stack of Tarjan's algorithm.
struct DfsFrame<'a> {
    node: NodeId,
    /// The neighbours that have not been examined yet.
    neighbours: std::slice::Iter<'a, NodeId>,
    /// The minimum discovery index reachable from `node`.
    low_link: u32,
}

/// Returns the representative of each node's strongly connected component, by Tarjan's algorithm (1972). It is
/// iterative, so that a long path cannot overflow the thread's stack.
fn find_strong_components(projection: &CsrProjection, context: &ExecutionContext) -> Result<Vec<NodeId>> {
    // Discovery indexes start at 1. A node in a completed component is set to `NO_NODE`, so it lowers no low link.
    let (mut discovery_index, mut visit_count) = (vec![0; projection.node_bound()], 0);
    let (mut representatives, mut component_stack) = (vec![NO_NODE; projection.node_bound()], Vec::new());
    let mut dfs_stack: Vec<DfsFrame> = Vec::new();
    for root in &projection.nodes {
        let mut next_node = Some(root).filter(|&root| discovery_index[root as usize] == 0);
        loop {
            if let Some(node) = next_node {
                context.check_cancelled()?;
                visit_count += 1;
                discovery_index[node as usize] = visit_count;
                component_stack.push(node);
                let neighbours = projection.sources[projection.incoming_arcs(node)].iter();
                dfs_stack.push(DfsFrame { node, neighbours, low_link: visit_count });
            }
            let Some(DfsFrame { node, neighbours, low_link }) = dfs_stack.last_mut() else { break };
            next_node = neighbours.copied().find(|&other| match discovery_index[other as usize] {
                0 => true,
                visit => {
                    *low_link = visit.min(*low_link);
                    false
                }
            });
            if next_node.is_none() {
                let (node, low_link) = (*node, *low_link);
                while let Some(member) = component_stack.pop_if(|_| low_link == discovery_index[node as usize]) {
                    (representatives[member as usize], discovery_index[member as usize]) = (node, NO_NODE);
                }
                dfs_stack.pop();
                dfs_stack.last_mut().into_iter().for_each(|parent| parent.low_link = low_link.min(parent.low_link));
            }
        }
    }
    Ok(representatives)
}

#[derive(Deserialize)]
#[serde(default)]
struct PathOptions {
    labels: Vec<String>,
    types: Vec<String>,
    directed: bool,
    weight: Option<String>,
}

impl Default for PathOptions {
    fn default() -> Self {
        Self { labels: vec![], types: vec![], directed: true, weight: None }
    }
}

/// The cost and the first hop of the shortest known path from a node to the target.
#[derive(Clone, Copy)]
struct PathEntry {
    cost: f64,
    edge: EdgeId,
    next: NodeId,
}

/// Emits one minimum-cost path, or no row if `target` is unreachable.
fn find_shortest_path(call: &mut Invocation) -> Result<()> {
    let PathOptions { labels, types, directed, weight } = call.parse_options_argument(2)?;
    let filter = SubgraphFilter { labels: &labels, types: &types, directed, weight: weight.as_deref() };
    let projection = filter.load_projection(call.graph, call.context)?;
    let (&Datum::Node(source), &Datum::Node(target)) = (&call.arguments[0], &call.arguments[1]) else { return Ok(()) };
    if !projection.nodes.contains(target) {
        return Ok(());
    }
    // Dijkstra's algorithm, backwards from the target.
    let mut shortest_paths = vec![PathEntry { cost: f64::INFINITY, edge: 0, next: NO_NODE }; projection.node_bound()];
    shortest_paths[target as usize].cost = 0.0;
    // Costs are non-negative, so their bit patterns sort in numeric order.
    let mut queue = BinaryHeap::from([Reverse((0, target))]);
    while let Some(Reverse((bits, node))) = queue.pop() {
        call.context.check_cancelled()?;
        let cost = f64::from_bits(bits);
        if node == source {
            let (mut path, mut current) = (vec![source], source);
            while current != target {
                let PathEntry { edge, next, .. } = shortest_paths[current as usize];
                path.extend([edge, next]);
                current = next;
            }
            return call.emit_all([vec![Datum::Path(path.into()), Datum::Float(cost)]]);
        }
        let is_current = cost == shortest_paths[node as usize].cost;
        for arc in projection.incoming_arcs(node).filter(|_| is_current) {
            let (from, cost) = (projection.sources[arc], cost + projection.arc_weight(arc));
            if cost < shortest_paths[from as usize].cost {
                shortest_paths[from as usize] = PathEntry { cost, edge: projection.edges[arc], next: node };
                queue.push(Reverse((cost.to_bits(), from)));
            }
        }
    }
    Ok(())
}
