//! Walks between the two ends: of any types, and along the metapaths of the mined rules.

use surmise_common::{ExecutionContext, Result};

use crate::explain::Explainer;
use crate::features::Feature;
use crate::features::rules::PathRule;
use crate::graph::{Relation, TrainingGraph};
use crate::pairs::walks::WalkCounter;
use crate::pairs::{End, GroupColumns, PairBatch, PairGroup, PairWorkspace, Polarity};
use crate::sparse::sample_strided;

macro_rules! declare_end_features {
    ($($rank:literal)*) => {
        &[
            // The confidence of the best and the second-best rule that hold, and the sum over all that do.
            Feature::logarithmic("best_rule", 0.001),
            Feature::logarithmic("second_rule", 0.001),
            Feature::logarithmic("rule_sum", 0.003).with_initial_weight(0.2),
            // The walk count of each of the best rules, relative to that of a typical positive.
            $(Feature::logarithmic(concat!("rule_", $rank), 0.3)),*
        ]
    };
}

pub(crate) const PATH_GROUP_KIND: &str = "connectivity";

/// An end's features come from the rules that were mined for queries from that end.
pub(super) const GROUP: PairGroup = PairGroup {
    kind: PATH_GROUP_KIND,
    shared: &[
        Feature::logarithmic("one_hop_walks", 0.01),
        Feature::logarithmic("two_hop_walks", 0.003).with_initial_weight(0.1),
        Feature::logarithmic("three_hop_walks", 0.003).with_initial_weight(0.1),
        Feature::logarithmic("four_hop_walks", 0.003),
    ],
    per_end: declare_end_features!(0 1 2 3 4 5 6 7 8 9 10 11),
    compute,
    describe,
    polarity: Polarity::Supporting(|explainer, tail| {
        format!(
            "few of the paths that suggest {} connect {}",
            explainer.format_edge_kind(),
            explainer.format_pair(tail)
        )
    }),
};

const AGGREGATE_COUNT: usize = 3;
/// The lengths of untyped walks, with the greatest degree of their inner nodes.
const UNTYPED_WALKS: [(&[usize], usize); 2] = [(&[1, 2, 3], 500), (&[4], 24)];
const MAX_RULES: usize = 28;
/// The mean number of edges that one rule, and all rules of a relation, may traverse from either end.
const MAX_RULE_COST: usize = 40_000;
const MAX_TOTAL_COST: usize = 120_000;
const COST_SAMPLE_SIZE: usize = 24;

fn reverse_metapath(graph: &TrainingGraph, metapath: &[Relation]) -> Vec<Relation> {
    metapath.iter().rev().map(|&step| graph.invert_relation(step)).collect()
}

/// Returns the best of each relation's `rules` whose walks are cheap to count exactly.
pub(crate) fn select_pair_rules(
    graph: &TrainingGraph,
    rules: &[Vec<PathRule>],
    context: &ExecutionContext,
) -> Result<Vec<Vec<PathRule>>> {
    let mut counter = WalkCounter::default();
    let mut measure_cost = |relation: Relation, metapath: &[Relation]| {
        let heads = sample_strided(graph.get_head_degrees(relation), COST_SAMPLE_SIZE);
        let (head_count, initial_cost) = (heads.len().max(1), counter.cost);
        for (head, _) in heads {
            if counter.cost - initial_cost <= MAX_RULE_COST * head_count {
                counter.count_typed_walks(graph, head, &[metapath], &[], |_, _, _| {});
            }
        }
        (counter.cost - initial_cost).div_ceil(head_count)
    };
    let select_rules = |(rules, relation): (&Vec<PathRule>, Relation)| {
        context.check_cancelled()?;
        let mut total_cost = 0;
        let is_affordable = |rule: &&PathRule| {
            let reverse_cost = measure_cost(graph.invert_relation(relation), &reverse_metapath(graph, &rule.metapath));
            let cost = reverse_cost.max(measure_cost(relation, &rule.metapath));
            let is_affordable = cost <= MAX_RULE_COST && total_cost + cost <= MAX_TOTAL_COST;
            total_cost += if is_affordable { cost } else { 0 };
            is_affordable
        };
        Ok(rules.iter().filter(is_affordable).take(MAX_RULES).cloned().collect())
    };
    rules.iter().zip((0..).map(Relation)).map(select_rules).collect()
}

/// A rule of either end, with its metapath from the head, and its walk count to each tail of a batch.
pub(crate) struct RuleMatches<'a> {
    end: End,
    rank: usize,
    pub rule: &'a PathRule,
    pub metapath: Vec<Relation>,
    pub counts: Vec<f32>,
}

impl<'a> PairBatch<'a> {
    /// Evaluates the rules of both ends.
    pub fn match_rules(&self, workspace: &mut PairWorkspace) -> Vec<RuleMatches<'a>> {
        let (graph, rules, mut matches) = (self.extractor.view.graph, self.extractor.rules, Vec::new());
        for (end, relation) in
            [(End::Head, self.query.relation), (End::Tail, graph.invert_relation(self.query.relation))]
        {
            for (rank, rule) in rules[relation.index()].iter().enumerate() {
                let metapath =
                    if end == End::Head { rule.metapath.clone() } else { reverse_metapath(graph, &rule.metapath) };
                matches.push(RuleMatches { end, rank, rule, metapath, counts: vec![0.0; self.tails.len()] });
            }
        }
        let (metapaths, mut counts): (Vec<&[Relation]>, Vec<_>) =
            matches.iter_mut().map(|matched| (&matched.metapath[..], &mut matched.counts)).collect();
        workspace.walks.count_typed_walks(
            graph,
            self.query.head,
            &metapaths,
            self.tails,
            |rule_index, index, count| counts[rule_index][index] = count,
        );
        matches
    }
}

fn compute(batch: &PairBatch, workspace: &mut PairWorkspace, columns: &mut GroupColumns) {
    for lengths in UNTYPED_WALKS {
        let visit = |length: usize, index, count| columns.get_shared_mut(index)[length - 1] = count;
        workspace.walks.count_untyped_walks(batch.extractor.view.graph, batch.query.head, lengths, batch.tails, visit);
    }
    for RuleMatches { end, rank, rule, counts, .. } in batch.match_rules(workspace) {
        for (index, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0.0) {
            let (values, confidence) = (columns.get_end_mut(index, end), rule.get_confidence(count));
            let Some(([best, second, sum], by_rank)) = values.split_first_chunk_mut::<AGGREGATE_COUNT>() else {
                continue;
            };
            *second = second.max(best.min(confidence));
            *best = best.max(confidence);
            *sum += confidence;
            by_rank.get_mut(rank).into_iter().for_each(|value| *value = count / rule.scale);
        }
    }
}

fn describe(batch: &PairBatch, explainer: &Explainer, workspace: &mut PairWorkspace) -> Vec<Option<String>> {
    let mut matches = batch.match_rules(workspace);
    matches.sort_by(|a, b| a.metapath.cmp(&b.metapath));
    matches.dedup_by(|a, b| a.metapath == b.metapath);
    let describe_tail = |(index, tail): (usize, &crate::pairs::Tail)| {
        let kind_count = matches.iter().filter(|matched| matched.counts[index] > 0.0).count();
        let (pair, edge_kind) = (explainer.format_pair(tail.node), explainer.format_edge_kind());
        // A single kind of path is told by its own reason.
        (kind_count > 1).then(|| format!("{kind_count} kinds of path that suggest {edge_kind} connect {pair}"))
    };
    batch.tails.iter().enumerate().map(describe_tail).collect()
}
