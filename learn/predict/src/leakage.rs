//! Finds mirrored, inverse and near-duplicate edge types from the overlap of their node pairs.
//!
//! A held-out edge whose twin stays in the graph is trivial to find, so twins are held out together. A twin may stay
//! only as often as the graph itself has twins without their edge, because only then can a missing edge have one.

use rustc_hash::{FxHashMap, FxHashSet};
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{hash_pair, hash_to_unit_interval};

use crate::graph::{Relation, TrainingGraph, Triple};
use crate::holdout::FOLD_COUNT;

/// A relation is a twin of a predicted type if at least this fraction of its edges join a pair that the type joins.
const MIN_PRECISION: f32 = 0.5;
/// Smaller overlaps may be due to chance.
const MIN_OVERLAP: usize = 10;
/// The number of twins that a notice names.
const MAX_NAMED_TWINS: usize = 3;

/// A relation that repeats the pairs of a predicted type.
struct Twin {
    predicted: Relation,
    relation: Relation,
    /// The number of edges of `predicted` that `relation` repeats.
    overlap: usize,
    /// The probability that an edge and its twin are held out together.
    tie_probability: f32,
}

/// The twins among the edge types of a graph.
pub(crate) struct Leakage<'a> {
    graph: &'a TrainingGraph,
    twins: Vec<Twin>,
    /// By relation: the relations that it is tied to in either direction, each with the probability of the tie.
    ties: Vec<FxHashMap<Relation, f32>>,
    seed: u64,
}

/// Returns, for each predicted relation and each other relation, the number of ordered pairs that both join.
fn count_overlaps(graph: &TrainingGraph, context: &ExecutionContext) -> Result<FxHashMap<[Relation; 2], usize>> {
    let (mut overlaps, mut entries) = (FxHashMap::default(), Vec::new());
    let is_predicted = |relation: Relation| !relation.is_backward() && graph.get_edge_type(relation).predicted;
    for head in 0..graph.node_count() as u32 {
        let groups = graph.iter_groups(head);
        if groups.len() < 2 || !groups.clone().any(|(relation, _)| is_predicted(relation)) {
            continue;
        }
        context.check_cancelled()?;
        entries.clear();
        entries.extend(groups.flat_map(|(relation, tails)| tails.iter().map(move |&tail| (tail, relation))));
        entries.sort_unstable();
        // A self-loop is its own reverse.
        for parallel in entries.chunk_by(|a, b| a.0 == b.0).filter(|parallel| parallel[0].0 != head) {
            for &(_, predicted) in parallel.iter().filter(|&&(_, relation)| is_predicted(relation)) {
                for &(_, other) in parallel.iter().filter(|&&(_, relation)| relation != predicted) {
                    *overlaps.entry([predicted, other]).or_default() += 1;
                }
            }
        }
    }
    Ok(overlaps)
}

/// Emits a notice that names the mirrored, inverse and duplicate types of `graph`, if it has any.
pub fn report_leakage(graph: &TrainingGraph, context: &ExecutionContext) -> Result<()> {
    let notice = Leakage::detect(graph, 0, context)?.format_notice();
    notice.iter().for_each(|notice| context.emit_notice(notice));
    Ok(())
}

impl<'a> Leakage<'a> {
    pub fn detect(graph: &'a TrainingGraph, seed: u64, context: &ExecutionContext) -> Result<Self> {
        let is_undirected = |relation| graph.get_edge_type(relation).undirected;
        let mut edge_counts = vec![0usize; graph.edge_types().len()];
        graph.iter_edges().for_each(|edge| edge_counts[edge.edge_type] += 1);
        let to_twin = |([predicted, relation], pair_count): ([Relation; 2], usize)| {
            let overlap = if is_undirected(predicted) && is_undirected(relation) { pair_count / 2 } else { pair_count };
            let twin_count = edge_counts[relation.edge_type_index()];
            let (unmatched_count, holdout_count) =
                (twin_count.saturating_sub(overlap) as f32, overlap as f32 / (FOLD_COUNT - 1) as f32);
            let tie_probability = 1.0 - unmatched_count / holdout_count;
            let is_twin = overlap >= MIN_OVERLAP && overlap as f32 >= MIN_PRECISION * twin_count as f32;
            (is_twin && tie_probability > 0.0).then_some(Twin { predicted, relation, overlap, tie_probability })
        };
        let mut twins: Vec<Twin> = count_overlaps(graph, context)?.into_iter().filter_map(to_twin).collect();
        twins.sort_by_key(|twin| (std::cmp::Reverse(twin.overlap), twin.predicted, twin.relation));

        let mut ties = vec![FxHashMap::default(); 2 * graph.edge_types().len()];
        for twin in &twins {
            let [a, b] = [twin.predicted, twin.relation];
            let [inverse_a, inverse_b] = [a, b].map(|relation| graph.invert_relation(relation));
            for [from, to] in [[a, b], [b, a], [inverse_a, inverse_b], [inverse_b, inverse_a]] {
                let probability: &mut f32 = ties[from.index()].entry(to).or_default();
                *probability = probability.max(twin.tie_probability);
            }
        }
        Ok(Self { graph, twins, ties, seed })
    }

    /// Returns the predicted edge whose partition `edge` shares: the least of those that it
    /// is tied to, itself included. `None` if there is no such edge, so that it is never held out.
    pub fn find_representative(&self, edge: Triple) -> Option<Triple> {
        let Triple { source, edge_type, target } = edge;
        let relation = Relation::forward(edge_type);
        if self.ties[relation.index()].is_empty() {
            return self.graph.edge_types()[edge_type].predicted.then_some(edge);
        }
        let pair_key = u64::from(source.min(target)) << 32 | u64::from(source.max(target));
        let draw = hash_to_unit_interval(hash_pair(self.seed, u64::MAX), pair_key);
        let (mut tied, mut visited_count) = (vec![relation], 0);
        while let Some(current) = tied.get(visited_count) {
            for (&other, &probability) in &self.ties[current.index()] {
                if draw < probability && !tied.contains(&other) && self.graph.has_edge(source, other, target) {
                    tied.push(other);
                }
            }
            visited_count += 1;
        }
        let to_edge = |relation: Relation| {
            let edge_type = self.graph.get_edge_type(relation);
            let is_reversed = relation.is_backward() || edge_type.undirected && target < source;
            let (source, target) = if is_reversed { (target, source) } else { (source, target) };
            edge_type.predicted.then_some(Triple { source, edge_type: relation.edge_type_index(), target })
        };
        tied.into_iter().filter_map(to_edge).min()
    }

    /// Returns the time of `edge` in a graph that has times. Twins have the time of their representative.
    pub fn get_time(&self, edge: Triple) -> f32 {
        self.graph.get_time(self.find_representative(edge).unwrap_or(edge))
    }

    /// Returns a notice that says what was found, if anything was.
    fn format_notice(&self) -> Option<String> {
        let mut findings: Vec<String> = Vec::new();
        let mut reported_pairs = FxHashSet::default();
        for &Twin { predicted, relation, overlap, .. } in &self.twins {
            let [a, b] = [predicted, relation].map(Relation::edge_type_index);
            if !reported_pairs.insert((a.min(b), a.max(b), relation.is_backward())) {
                continue;
            }
            let [name, twin_name] = [predicted, relation].map(|relation| &self.graph.get_edge_type(relation).name);
            findings.push(match (relation.is_backward(), name == twin_name) {
                (true, true) => format!("{overlap} :{name} edges are also stored in the other direction"),
                (true, false) => format!("{overlap} :{name} edges have an inverse :{twin_name} edge"),
                (false, _) => format!("{overlap} :{name} edges have a parallel :{twin_name} edge"),
            });
        }
        if findings.len() > MAX_NAMED_TWINS {
            let other_count = findings.split_off(MAX_NAMED_TWINS).len();
            findings.push(format!("{other_count} more pairs of types overlap"));
        }
        let consequence = "Such edges are held out together, so that one does not reveal the other";
        (!findings.is_empty()).then(|| format!("{}. {consequence}", findings.join("; ")))
    }
}
