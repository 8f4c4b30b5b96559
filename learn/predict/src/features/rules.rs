//! Path rules, mined bottom-up as in AnyBURL (Meilicke et al. 2019): a rule predicts the nodes that a metapath reaches
//! from the head. Metapaths come from paths between the endpoints of existing edges. Each is then evaluated on heads
//! with some positives masked, which gives its confidence at each path weight.

use rand::{RngExt, seq::IndexedRandom};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{SeededRng, create_rng};

use super::path_counts::PathCounter;
use crate::graph::{LinkQuery, Relation, TrainingGraph};
use crate::sparse::{retain_top_k, sample_strided};

/// Path weights are bucketed by their binary exponent.
pub(crate) const BUCKET_COUNT: usize = 24;
/// For one relation: the maximum numbers of metapaths evaluated and of rules retained.
const MAX_METAPATHS: usize = 72;
const MAX_RULES: usize = 40;
/// The traversal cost, in edges, that evaluating metapaths may take: in all, and for one relation.
const TOTAL_EVALUATION_BUDGET: usize = 8_000_000_000;
const MAX_EVALUATION_BUDGET: usize = 300_000_000;
/// The bounds on the traversal cost of all the rules of one query.
const MIN_QUERY_BUDGET: usize = 300_000;
const MAX_QUERY_BUDGET: usize = 1_500_000;
/// The number of edges whose paths are sampled: in all, and the bounds for one relation.
const TOTAL_SAMPLED_EDGES: usize = 30_000;
const MIN_SAMPLED_EDGES: usize = 64;
const MAX_SAMPLED_EDGES: usize = 600;
/// A sampled path scores `LENGTH_PENALTY ^ length * weight ^ WEIGHT_EXPONENT` for its metapath.
const LENGTH_PENALTY: f32 = 0.7;
const WEIGHT_EXPONENT: f32 = 0.33;
/// The bounds on the number of queries that evaluate a relation's metapaths. Each masks one in `MASKING_RATIO` tails.
const MIN_EVALUATION_QUERIES: usize = 24;
const MAX_EVALUATION_QUERIES: usize = 4000;
const MASKING_RATIO: usize = 5;

#[derive(Clone, Debug)]
pub(crate) struct PathRule {
    pub metapath: Vec<Relation>,
    /// For each path weight bucket, the fraction of reached candidates that were positives. Non-decreasing.
    pub confidences: [f32; BUCKET_COUNT],
    /// The geometric mean path weight of a positive.
    pub scale: f32,
}

#[inline]
fn get_weight_bucket(weight: f32) -> usize {
    ((weight.to_bits() >> 23) as usize + BUCKET_COUNT).saturating_sub(129).min(BUCKET_COUNT - 1)
}

impl PathRule {
    #[inline]
    pub fn get_confidence(&self, weight: f32) -> f32 {
        self.confidences[get_weight_bucket(weight)]
    }
}

/// Returns the rules of each relation, by descending gain. Relations that are not predicted have none.
pub(crate) fn mine_rules(graph: &TrainingGraph, seed: u64, context: &ExecutionContext) -> Result<Vec<Vec<PathRule>>> {
    let relations = graph.list_predicted_relations();
    let task = context.start_task("Mining path rules", Some(relations.len() as u64));
    let evaluation_budget = (TOTAL_EVALUATION_BUDGET / relations.len().max(1)).min(MAX_EVALUATION_BUDGET);
    let query_budget = (graph.edge_count() / 2).clamp(MIN_QUERY_BUDGET, MAX_QUERY_BUDGET);
    let mine_relation = |&relation: &Relation| {
        let rng = &mut create_rng(seed, relation.0.into());
        let sample_count = (TOTAL_SAMPLED_EDGES / relations.len()).clamp(MIN_SAMPLED_EDGES, MAX_SAMPLED_EDGES);
        let metapaths = sample_metapaths(graph, relation, sample_count, rng, context)?;
        let mut evaluated_rules = evaluate_metapaths(graph, relation, metapaths, evaluation_budget, rng, context)?;
        evaluated_rules.retain(|evaluated| evaluated.gain > 0.0);
        evaluated_rules.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        let mut cost = 0;
        evaluated_rules.retain(|evaluated| {
            let is_within_budget = cost == 0 || cost + evaluated.cost <= query_budget;
            cost += if is_within_budget { evaluated.cost } else { 0 };
            is_within_budget
        });
        task.advance(1)?;
        Ok(evaluated_rules.into_iter().take(MAX_RULES).map(|evaluated| evaluated.rule).collect())
    };
    let mined: Vec<Vec<PathRule>> = relations.par_iter().with_max_len(1).map(mine_relation).collect::<Result<_>>()?;
    let mut rules = vec![Vec::new(); 2 * graph.edge_types().len()];
    relations.iter().zip(mined).for_each(|(relation, mined)| rules[relation.index()] = mined);
    Ok(rules)
}

/// A path of at most three edges from a start node.
#[derive(Clone, Copy)]
struct PartialPath {
    nodes: [u32; 4],
    metapath: [Relation; 3],
    len: usize,
    weight: f32,
}

impl PartialPath {
    fn last_node(&self) -> u32 {
        self.nodes[self.len]
    }
}

/// Extends `paths` by one edge, skipping `excluded_node`. Returns all extensions, or a sample stratified by relation.
fn extend_paths(graph: &TrainingGraph, paths: &[PartialPath], excluded_node: Option<u32>) -> Vec<PartialPath> {
    const MAX_PATHS: usize = 1500;
    let (neighbors, weights) = graph.get_weighted_adjacency();
    let is_exhaustive =
        paths.iter().map(|path| graph.get_neighbors(path.last_node()).len()).sum::<usize>() <= MAX_PATHS;
    let (mut extended, paths) =
        (Vec::new(), sample_strided(paths, if is_exhaustive { MAX_PATHS } else { MAX_PATHS / 10 }));
    let quota = MAX_PATHS / paths.len().max(1);
    for path in paths {
        let groups = graph.iter_groups(path.last_node());
        let group_quota = if is_exhaustive { MAX_PATHS } else { quota.div_ceil(groups.len().max(1)) };
        for (relation, tails) in groups {
            let stride = tails.len().div_ceil(group_quota);
            for index in graph.get_neighbor_range(path.last_node(), Some(relation)).step_by(stride) {
                if Some(neighbors[index]) != excluded_node && !path.nodes[..=path.len].contains(&neighbors[index]) {
                    let mut next =
                        PartialPath { len: path.len + 1, weight: path.weight * weights[index] * stride as f32, ..path };
                    (next.nodes[next.len], next.metapath[path.len]) = (neighbors[index], relation);
                    extended.push(next);
                }
            }
        }
    }
    extended
}

/// Returns the metapaths from the head of `query` to `tail` with their estimated weights, except the queried edge
/// itself. Paths have up to three edges, or five where the graph is sparse.
pub(crate) fn find_metapaths_between(
    graph: &TrainingGraph,
    query: LinkQuery,
    tail: u32,
) -> FxHashMap<Vec<Relation>, f32> {
    const MAX_SPARSE_FRONTIER: usize = 200;
    let start = |node| vec![PartialPath { nodes: [node; 4], metapath: [query.relation; 3], len: 0, weight: 1.0 }];
    let mut metapaths = FxHashMap::<Vec<Relation>, f32>::default();
    let mut metapath = Vec::new();
    let mut join = |forward: &[PartialPath], backward: &mut [PartialPath]| {
        backward.sort_by_key(PartialPath::last_node);
        for forward in forward {
            let first = backward.partition_point(|backward| backward.last_node() < forward.last_node());
            for backward in
                backward[first..].iter().take_while(|backward| backward.last_node() == forward.last_node()).take(16)
            {
                if backward.nodes[..backward.len].iter().any(|node| forward.nodes[..forward.len].contains(node)) {
                    continue;
                }
                metapath.clear();
                metapath.extend(&forward.metapath[..forward.len]);
                metapath
                    .extend(backward.metapath[..backward.len].iter().rev().map(|&step| graph.invert_relation(step)));
                match metapaths.get_mut(&metapath) {
                    Some(weight) => *weight += forward.weight * backward.weight,
                    None => _ = metapaths.insert(metapath.clone(), forward.weight * backward.weight),
                }
            }
        }
    };
    let forward = extend_paths(graph, &start(query.head), Some(tail));
    let mut backward = extend_paths(graph, &start(tail), Some(query.head));
    let forward_two_hops = extend_paths(graph, &forward, Some(tail));
    let mut backward_two_hops = extend_paths(graph, &backward, Some(query.head));
    join(&forward, &mut backward);
    join(&forward_two_hops, &mut backward);
    join(&forward, &mut backward_two_hops);
    if forward_two_hops.len().min(backward_two_hops.len()) <= MAX_SPARSE_FRONTIER
        && graph.get_neighbors(tail).len().max(forward.len()) <= MAX_SPARSE_FRONTIER
    {
        join(&forward_two_hops, &mut backward_two_hops);
        if forward_two_hops.len() <= MAX_SPARSE_FRONTIER {
            join(&extend_paths(graph, &forward_two_hops, Some(tail)), &mut backward_two_hops);
        }
    }
    for (relation, _) in graph.iter_groups(query.head) {
        if relation != query.relation && graph.has_edge(query.head, relation, tail) {
            metapaths.insert(vec![relation], 1.0);
        }
    }
    metapaths
}

/// Returns the metapaths that connect the endpoints of the edges of `relation` most frequently and most selectively.
fn sample_metapaths(
    graph: &TrainingGraph,
    relation: Relation,
    samples: usize,
    rng: &mut SeededRng,
    context: &ExecutionContext,
) -> Result<Vec<Vec<Relation>>> {
    let heads = graph.get_head_degrees(relation);
    let edges: usize = heads.iter().map(|&(_, degree)| degree as usize).sum();
    let mut metapath_scores = FxHashMap::<Vec<Relation>, f32>::default();
    for _ in 0..samples.min(2 * edges) {
        context.check_cancelled()?;
        let head = heads[rng.random_range(0..heads.len())].0;
        let tails = graph.get_tails(head, relation);
        let tail = tails[rng.random_range(0..tails.len())];
        for (metapath, weight) in find_metapaths_between(graph, LinkQuery { head, relation }, tail) {
            let length_penalty = LENGTH_PENALTY.powi(metapath.len() as i32);
            *metapath_scores.entry(metapath).or_default() += length_penalty * weight.min(1.0).powf(WEIGHT_EXPONENT);
        }
    }
    let mut metapath_scores: Vec<_> = metapath_scores.into_iter().collect();
    retain_top_k(&mut metapath_scores, MAX_METAPATHS);
    Ok(metapath_scores.into_iter().map(|(metapath, _)| metapath).collect())
}

struct EvaluatedRule {
    rule: PathRule,
    /// The log-likelihood gain of the rule over the base rate.
    gain: f32,
    /// The mean cost of traversing it from one head.
    cost: usize,
}

/// The candidates that a metapath reached in one path weight bucket, and the positives among them.
#[derive(Clone, Copy, Default)]
struct BucketCounts {
    reached: f32,
    positives: f32,
}

impl BucketCounts {
    const EXCLUDED: Self = Self { reached: 0.0, positives: 0.0 };
    const NEGATIVE: Self = Self { reached: 1.0, positives: 0.0 };
    const POSITIVE: Self = Self { reached: 1.0, positives: 1.0 };
}

impl std::ops::AddAssign for BucketCounts {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.reached += other.reached;
        self.positives += other.positives;
    }
}

type WeightHistogram = [BucketCounts; BUCKET_COUNT];

fn evaluate_metapaths(
    graph: &TrainingGraph,
    relation: Relation,
    metapaths: Vec<Vec<Relation>>,
    budget: usize,
    rng: &mut SeededRng,
    context: &ExecutionContext,
) -> Result<Vec<EvaluatedRule>> {
    let (candidate_set, metapath_slices) =
        (graph.get_candidate_set(relation), metapaths.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let mut increments = vec![BucketCounts::NEGATIVE; candidate_set.nodes().len() + 1];
    increments[candidate_set.nodes().len()] = BucketCounts::EXCLUDED;
    let (mut path_counter, mut results) =
        (PathCounter::default(), vec![(WeightHistogram::default(), 0); metapaths.len()]);
    let (mut query_count, mut masked_count) = (0, 0);
    let heads: Vec<_> =
        graph.get_head_degrees(relation).sample(rng, MAX_EVALUATION_QUERIES).map(|head| head.0).collect();
    for &head in heads.iter().cycle().take((3 * heads.len()).min(MAX_EVALUATION_QUERIES)) {
        if path_counter.cost > budget && query_count >= MIN_EVALUATION_QUERIES {
            break;
        }
        context.check_cancelled()?;
        let tails = graph.get_tails(head, relation);
        let mut masked_tails: Vec<u32> = tails.sample(rng, tails.len().div_ceil(MASKING_RATIO)).copied().collect();
        masked_tails.sort_unstable();
        tails.iter().for_each(|&tail| increments[candidate_set.index_or_sentinel(tail)] = BucketCounts::EXCLUDED);
        masked_tails
            .iter()
            .for_each(|&tail| increments[candidate_set.index_or_sentinel(tail)] = BucketCounts::POSITIVE);
        path_counter.traverse_metapaths(
            graph,
            head,
            &metapath_slices,
            Some((relation, &masked_tails)),
            |metapath, reached, cost| {
                let (counts, total_cost): &mut (WeightHistogram, usize) = &mut results[metapath];
                *total_cost += cost;
                for &(node, weight) in reached {
                    counts[get_weight_bucket(weight)] += increments[candidate_set.index_or_sentinel(node)];
                }
            },
        );
        tails.iter().for_each(|&tail| increments[candidate_set.index_or_sentinel(tail)] = BucketCounts::NEGATIVE);
        (query_count, masked_count) = (query_count + 1, masked_count + masked_tails.len());
    }
    let base_rate = masked_count as f32
        / (query_count * graph.get_head_degrees(graph.invert_relation(relation)).len()).max(1) as f32;
    let evaluate_rule = |(metapath, (counts, cost)): (Vec<Relation>, (WeightHistogram, usize))| {
        let confidences = fit_isotonic(&counts);
        let positive_count: f32 = counts.iter().map(|count| count.positives).sum();
        let compute_gain =
            |(count, confidence): (&BucketCounts, f32)| count.positives * (confidence / base_rate).max(1.1).ln();
        let gain = if positive_count < 2.0 { 0.0 } else { counts.iter().zip(confidences).map(compute_gain).sum() };
        let mean_bucket = counts.iter().zip(0..).map(|(count, bucket)| count.positives * bucket as f32).sum::<f32>()
            / positive_count.max(1.0);
        let rule = PathRule { metapath, confidences, scale: (mean_bucket + 2.5 - BUCKET_COUNT as f32).exp2() };
        EvaluatedRule { rule, gain, cost: cost / query_count.max(1) }
    };
    Ok(metapaths.into_iter().zip(results).map(evaluate_rule).collect())
}

/// Returns the fraction of positives in each bucket, made non-decreasing by the pool-adjacent-violators algorithm.
fn fit_isotonic(counts: &WeightHistogram) -> [f32; BUCKET_COUNT] {
    // Additive smoothing, which lowers the confidence of buckets with few observations.
    const NEGATIVE_PSEUDOCOUNT: f32 = 4.0;
    let compute_confidence = |count: BucketCounts| count.positives / (count.reached + NEGATIVE_PSEUDOCOUNT);
    let mut blocks: Vec<(BucketCounts, usize)> = Vec::new();
    for &count in counts {
        let mut block = (count, 1);
        while let Some((previous, len)) =
            blocks.pop_if(|previous| compute_confidence(previous.0) >= compute_confidence(block.0))
        {
            block.0 += previous;
            block.1 += len;
        }
        blocks.push(block);
    }
    let mut confidences =
        blocks.into_iter().flat_map(|(count, len)| std::iter::repeat_n(compute_confidence(count), len));
    std::array::from_fn(|_| confidences.next().unwrap_or_default())
}
