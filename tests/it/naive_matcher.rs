//! Differential tests of the engine against a nested-loop matcher, on random small graphs and patterns.
//!
//! The graphs have parallel edges, self-loops and uncommitted changes. `SURMISE_CASES` sets the number of graphs.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use surmise::{Connection, Database};

const LABELS: [&str; 2] = ["A", "B"];
const TYPES: [&str; 2] = ["R", "S"];
const MAX_MATCHES: usize = 30_000;

struct ReferenceGraph {
    /// Each node's label. Its property `n` is its index, `k` is the index modulo 2, and `s` is the index as a string.
    labels: Vec<&'static str>,
    /// Source, type and target.
    edges: Vec<(usize, &'static str, usize)>,
}

impl ReferenceGraph {
    /// Builds a random graph, leaving its last changes uncommitted. Node 0 is a hub.
    fn generate(rng: &mut StdRng, connection: &mut Connection, nodes: usize, changes: usize) -> Self {
        let labels: Vec<_> = (0..nodes).map(|_| *LABELS.choose(rng).unwrap()).collect();
        let mut run = |text: String| connection.query(&text).map(drop).unwrap();
        labels
            .iter()
            .enumerate()
            .for_each(|(n, label)| run(format!("CREATE (:{label} {{n: {n}, k: {}, s: '{n}'}})", n % 2)));
        let mut edges = Vec::new();
        let begin = rng.random_range(0..=changes);
        for change in 0..changes {
            if change == begin {
                run("BEGIN".into());
            }
            let [source, target] =
                [(); 2].map(|()| rng.random_range(0..nodes + nodes / 4)).map(|end| if end < nodes { end } else { 0 });
            let edge = (source, *TYPES.choose(rng).unwrap(), target);
            let match_clause = format!("MATCH (a {{n: {}}}), (b {{n: {}}})", edge.0, edge.2);
            if rng.random_ratio(1, 6) {
                run(format!("{match_clause} MATCH (a)-[e:{}]->(b) DELETE e", edge.1));
                edges.retain(|other| *other != edge);
            } else {
                run(format!("{match_clause} CREATE (a)-[:{}]->(b)", edge.1));
                edges.push(edge);
            }
        }
        Self { labels, edges }
    }
}

struct PatternEdge {
    from: usize,
    to: usize,
    edge_type: Option<&'static str>,
    directed: bool,
    /// The minimum and maximum number of edges.
    length: (usize, usize),
}

struct Pattern {
    /// The label that each variable needs.
    labels: Vec<Option<&'static str>>,
    hops: Vec<PatternEdge>,
}

impl Pattern {
    fn generate(rng: &mut StdRng) -> Self {
        let choose_optional = |rng: &mut StdRng, names: &[&'static str], probability| {
            names.choose(rng).copied().filter(|_| rng.random_bool(probability))
        };
        let (mut variables, mut hops) = (1, Vec::new());
        for _ in 0..rng.random_range(1..5) {
            let old = if rng.random_bool(0.7) { variables - 1 } else { rng.random_range(0..variables) };
            let new = if rng.random_bool(0.75) { variables } else { rng.random_range(0..variables) };
            variables = variables.max(new + 1);
            let (from, to) = if rng.random() { (old, new) } else { (new, old) };
            let length = *[(0, 2), (1, 2), (1, 3), (2, 2), (2, 3)]
                .choose(rng)
                .filter(|_| rng.random_bool(0.15))
                .unwrap_or(&(1, 1));
            hops.push(PatternEdge {
                from,
                to,
                edge_type: choose_optional(rng, &TYPES, 0.7),
                directed: rng.random_bool(0.6),
                length,
            });
        }
        Self { labels: (0..variables).map(|_| choose_optional(rng, &LABELS, 0.25)).collect(), hops }
    }

    fn to_query_text(&self) -> String {
        let format_label = |name: Option<&str>| name.map(|name| format!(":{name}")).unwrap_or_default();
        let node = |variable: usize| format!("(v{variable}{})", format_label(self.labels[variable]));
        let hop = |hop: &PatternEdge| {
            let length =
                if hop.length == (1, 1) { String::new() } else { format!("*{}..{}", hop.length.0, hop.length.1) };
            format!(
                "{}-[{}{length}]-{}{}",
                node(hop.from),
                format_label(hop.edge_type),
                if hop.directed { ">" } else { "" },
                node(hop.to)
            )
        };
        self.hops.iter().map(hop).collect::<Vec<_>>().join(", ")
    }

    /// Returns each binding of the variables, once for each assignment of distinct edges to the hops.
    /// Returns `None` if there are more than `MAX_MATCHES`.
    fn find_matches(&self, graph: &ReferenceGraph) -> Option<Vec<Vec<usize>>> {
        let mut partial = vec![(vec![None; self.labels.len()], Vec::new())];
        for hop in &self.hops {
            let mut extended = Vec::new();
            for (nodes, used) in &partial {
                for (start, end, edges) in graph.find_trails(hop, nodes[hop.from], nodes[hop.to]) {
                    if edges.iter().all(|edge| !used.contains(edge)) && (hop.from != hop.to || start == end) {
                        let mut nodes = nodes.clone();
                        (nodes[hop.from], nodes[hop.to]) = (Some(start), Some(end));
                        extended.push((nodes, [&used[..], &edges].concat()));
                    }
                }
                if extended.len() > MAX_MATCHES {
                    return None;
                }
            }
            partial = extended;
        }
        let has_required_labels = |nodes: &Vec<usize>| {
            nodes.iter().zip(&self.labels).all(|(&node, label)| label.is_none_or(|label| label == graph.labels[node]))
        };
        Some(
            partial
                .into_iter()
                .map(|(nodes, _)| nodes.into_iter().flatten().collect())
                .filter(has_required_labels)
                .collect(),
        )
    }
}

impl ReferenceGraph {
    /// Returns the start, end and edges of each trail that matches `hop` between `from` and `to`.
    fn find_trails(
        &self,
        hop: &PatternEdge,
        from: Option<usize>,
        to: Option<usize>,
    ) -> Vec<(usize, usize, Vec<usize>)> {
        let backwards = from.is_none() && to.is_some();
        let (start_constraint, end_constraint) = if backwards { (to, from) } else { (from, to) };
        let starts = (0..self.labels.len())
            .filter(|&node| start_constraint.is_none_or(|start_constraint| start_constraint == node));
        let mut stack: Vec<_> = starts.map(|node| (node, node, Vec::new())).collect();
        let mut trails = Vec::new();
        while let Some((start, current, edges)) = stack.pop() {
            for (id, &(source, edge_type, target)) in
                self.edges.iter().enumerate().filter(|_| edges.len() < hop.length.1)
            {
                let (source, target) = if backwards { (target, source) } else { (source, target) };
                if let Some(next) =
                    (source == current).then_some(target).or((target == current && !hop.directed).then_some(source))
                    && !edges.contains(&id)
                    && hop.edge_type.is_none_or(|expected| expected == edge_type)
                {
                    stack.push((start, next, [&edges[..], &[id]].concat()));
                }
            }
            if edges.len() >= hop.length.0 && end_constraint.is_none_or(|end_constraint| end_constraint == current) {
                trails.push(if backwards { (current, start, edges) } else { (start, current, edges) });
            }
        }
        trails
    }
}

/// Returns queries over `pattern` that trigger the engine's fast paths, each with its expected rows.
fn build_query_cases(graph: &ReferenceGraph, pattern: &Pattern, a: usize, b: usize) -> Vec<(String, Vec<Vec<usize>>)> {
    let (text, Some(matches)) = (pattern.to_query_text(), pattern.find_matches(graph)) else { return Vec::new() };
    let count = |keep: &dyn Fn(&Vec<usize>) -> bool| matches.iter().filter(|nodes| keep(nodes)).count();
    let distinct = |keep: &dyn Fn(&Vec<usize>) -> bool| {
        matches.iter().filter(|nodes| keep(nodes)).map(|nodes| nodes[b]).collect::<BTreeSet<_>>().len()
    };
    let grouped = |key: &dyn Fn(&Vec<usize>) -> Vec<usize>| {
        let mut groups = BTreeMap::<_, usize>::new();
        matches.iter().for_each(|nodes| *groups.entry(key(nodes)).or_default() += 1);
        groups.into_iter().map(|(key, count)| [key, vec![count]].concat()).collect::<Vec<_>>()
    };
    let each_node = |value: &dyn Fn(usize) -> Option<usize>| {
        (0..graph.labels.len()).filter_map(|node| Some(vec![node, value(node)?])).collect()
    };
    let count_for_node = |node: usize| count(&|nodes| nodes[a] == node);
    let projection = (0..pattern.labels.len()).map(|variable| format!("v{variable}.n")).collect::<Vec<_>>().join(", ");
    let pairs = grouped(&|nodes| vec![nodes[a], nodes[b]]);
    vec![
        (format!("MATCH {text} RETURN {projection}"), matches.clone()),
        (format!("MATCH {text} RETURN count(*)"), vec![vec![matches.len()]]),
        (format!("MATCH {text} WITH 1 AS one LIMIT 3 RETURN count(*)"), vec![vec![matches.len().min(3)]]),
        (format!("MATCH {text} WHERE v{a} <> v{b} RETURN count(*)"), vec![vec![count(&|nodes| nodes[a] != nodes[b])]]),
        (
            format!("MATCH {text} RETURN sum(v{a}.n), count(DISTINCT v{b})"),
            vec![vec![matches.iter().map(|nodes| nodes[a]).sum(), distinct(&|_| true)]],
        ),
        (
            format!("MATCH {text} WHERE v{a}.n = 0 RETURN count(DISTINCT v{b})"),
            vec![vec![distinct(&|nodes| nodes[a] == 0)]],
        ),
        (
            format!("MATCH {text} WHERE v{a}.s < v{b}.s AND v{b}.s CONTAINS '1' RETURN count(*)"),
            vec![vec![count(&|nodes| {
                nodes[a].to_string() < nodes[b].to_string() && nodes[b].to_string().contains('1')
            })]],
        ),
        (format!("MATCH {text} RETURN v{a}.k, count(*)"), grouped(&|nodes| vec![nodes[a] % 2])),
        (
            format!("MATCH {text} RETURN DISTINCT v{a}.n AS a, v{b}.n AS b"),
            pairs.iter().map(|row| row[..2].to_vec()).collect(),
        ),
        (format!("MATCH {text} RETURN v{a}.n AS a, v{b}.n AS b, count(*)"), pairs),
        (format!("MATCH (v{a}) RETURN v{a}.n, COUNT {{ {text} }}"), each_node(&|node| Some(count_for_node(node)))),
        (
            format!("MATCH (v{a}) WHERE NOT EXISTS {{ {text} }} RETURN v{a}.n, 0"),
            each_node(&|node| (count_for_node(node) == 0).then_some(0)),
        ),
        (
            format!("MATCH (v{a}) OPTIONAL MATCH {text} RETURN v{a}.n, count(*)"),
            each_node(&|node| Some(count_for_node(node).max(1))),
        ),
    ]
}

/// Returns shortest-path queries along the first hop of `pattern`, each with its expected rows.
fn build_shortest_path_cases(graph: &ReferenceGraph, pattern: &Pattern) -> Vec<(String, Vec<Vec<usize>>)> {
    let hop = PatternEdge { from: 0, to: 1, length: (pattern.hops[0].length.0, 4), ..pattern.hops[0] };
    let mut lengths = BTreeMap::<_, Vec<usize>>::new();
    for (start, end, edges) in graph.find_trails(&hop, None, None) {
        if start != end || edges.is_empty() {
            lengths.entry((start, end)).or_default().push(edges.len());
        }
    }
    let text = Pattern { labels: vec![None; 2], hops: vec![hop] }.to_query_text();
    let mut queries = Vec::new();
    for (function, max_count) in [("shortestPath", 1), ("allShortestPaths", usize::MAX)] {
        let rows = lengths.iter().map(|(&(start, end), lengths)| {
            let min_length = *lengths.iter().min().unwrap();
            vec![start, end, min_length, lengths.iter().filter(|&&length| length == min_length).count().min(max_count)]
        });
        for match_clause in ["", "MATCH (v0), (v1)", "MATCH (v1)"] {
            let query = format!("{match_clause} MATCH p = {function}({text}) RETURN v0.n, v1.n, length(p), count(*)");
            queries.push((query, rows.clone().collect()));
        }
    }
    queries
}

fn assert_engine_matches_reference(seed: u64, nodes: usize, changes: usize, patterns: usize) {
    let (mut rng, mut connection) = (StdRng::seed_from_u64(seed), Database::in_memory().connect());
    let graph = ReferenceGraph::generate(&mut rng, &mut connection, nodes, changes);
    for round in 0..patterns {
        let pattern = Pattern::generate(&mut rng);
        let [a, b] = [(); 2].map(|()| rng.random_range(0..pattern.labels.len()));
        let shortest =
            if round == 0 && changes < 20 { build_shortest_path_cases(&graph, &pattern) } else { Vec::new() };
        for (query, mut expected) in build_query_cases(&graph, &pattern, a, b).into_iter().chain(shortest) {
            let rows = connection.query(&query).unwrap_or_else(|error| panic!("{query}\n{error}"));
            let mut rows: Vec<Vec<usize>> = rows.deserialize().unwrap();
            rows.sort();
            expected.sort();
            assert_eq!(rows, expected, "seed {seed}: {query}\non {:?} {:?}", graph.labels, graph.edges);
        }
    }
}

#[test]
fn engine_matches_nested_loop_reference() {
    for seed in 0..crate::support::read_env_count("SURMISE_CASES", 300) {
        assert_engine_matches_reference(seed as u64, 1 + seed % 6, seed % 13, 10);
    }
}

/// Folds, predicate caching and searches in a hub's adjacency list are enabled only when there are many rows.
#[test]
fn engine_matches_nested_loop_reference_on_larger_graphs() {
    for seed in 0..crate::support::read_env_count("SURMISE_CASES", 300) / 30 {
        let (nodes, changes) = [(80, 200), (12, 150)][seed % 2];
        assert_engine_matches_reference(seed as u64, nodes, changes, 10);
    }
}
