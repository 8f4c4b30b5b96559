//! The reasons for and against a predicted edge.
//!
//! A path's contribution is the fall in the log-odds when its last edge is treated as deleted. A feature group's is its
//! Shapley value against the average training candidate. Methods without a reranker have no features, so their reasons
//! are the heaviest paths, without contributions.

mod explainer;
mod paths;
mod terms;

pub(crate) use explainer::Explainer;
pub use explainer::LiveGraph;

use crate::graph::{LinkQuery, Relation};
use crate::model::Model;
use crate::pairs::{GROUPS, PAIR_LAYOUT, PATH_GROUP_KIND, PairBatch, Polarity, Tail, with_workspace};
use crate::reranker::PairScorer;
use crate::scorer::Scorer;

const MAX_PATHS: usize = 3;
/// The maximum number of reasons for an edge, and of reasons against it.
const MAX_REASONS_PER_SIGN: usize = 5;
/// Smaller contributions are not reported, except that of the best path.
const MIN_CONTRIBUTION: f32 = 0.05;
const MIN_BEST_PATH_CONTRIBUTION: f32 = 0.001;

/// One reason for or against an edge.
#[derive(Clone, Debug)]
pub struct Reason {
    /// The kind of evidence.
    pub kind: &'static str,
    /// Its description.
    pub text: String,
    /// Its effect on the log-odds, if the method can tell.
    pub contribution: Option<f32>,
    /// The path that it cites.
    pub path: Option<ReasonPath>,
}

impl Reason {
    /// Whether it speaks for the edge.
    pub fn is_in_favor(&self) -> bool {
        self.contribution.is_none_or(|contribution| contribution > 0.0)
    }
}

/// A path from the head to the tail.
#[derive(Clone, Debug)]
pub struct ReasonPath {
    /// One more node than there are steps.
    pub nodes: Vec<u32>,
    /// The relation from each node to the next.
    pub steps: Vec<Relation>,
}

impl Model {
    /// Returns the reasons for and against each of `tails` as a prediction for `query`, by descending absolute
    /// contribution.
    pub fn explain_predictions(
        &self,
        query: LinkQuery,
        tails: &[u32],
        live_graph: &impl LiveGraph,
    ) -> Vec<Vec<Reason>> {
        let explainer = Explainer { view: self.as_graph_view(), query, live_graph };
        if let Some(scorer) = self.create_pair_scorer() {
            return explain_by_features(scorer, &explainer, tails);
        }
        let metapaths = Vec::from_iter(tails.iter().map(|&tail| explainer.list_heaviest_metapaths(tail)));
        let mut reasons = explainer.describe_paths(tails, &metapaths);
        for (reasons, &tail) in reasons.iter_mut().zip(tails) {
            reasons.truncate(MAX_PATHS);
            let has_degree = !self.graph.get_tails(tail, self.graph.invert_relation(query.relation)).is_empty();
            if has_degree && (reasons.is_empty() || matches!(self.scorer, Scorer::Degree)) {
                reasons.push(Reason {
                    kind: "degree",
                    text: explainer.describe_degrees(tail),
                    contribution: None,
                    path: None,
                });
            }
        }
        reasons
    }
}

fn explain_by_features(scorer: PairScorer, explainer: &Explainer, tails: &[u32]) -> Vec<Vec<Reason>> {
    let (query, batch_tails) = (explainer.query, Vec::from_iter(tails.iter().copied().map(Tail::new)));
    let batch = scorer.create_batch(query, &batch_tails);
    let rows = batch.compute_features();
    let rows = Vec::from_iter(rows.chunks(PAIR_LAYOUT.features.len()));
    let mut reasons = explain_groups(scorer, &batch, explainer, &rows);

    let mut metapaths = paths::list_rule_metapaths(&batch);
    for (metapaths, &tail) in metapaths.iter_mut().zip(tails).filter(|(metapaths, _)| metapaths.is_empty()) {
        *metapaths = explainer.list_heaviest_metapaths(tail);
    }
    let path_reasons = explainer.describe_paths(tails, &metapaths);
    let get_last_edge = |reason: &Reason| {
        let ReasonPath { nodes, steps } = reason.path.as_ref()?;
        Some((explainer.view.graph.invert_relation(*steps.last()?), nodes[nodes.len() - 2]))
    };
    let counterfactuals = Vec::from_iter(path_reasons.iter().zip(tails).flat_map(|(reasons, &node)| {
        reasons.iter().map(move |reason| Tail { node, removed_edge: get_last_edge(reason) })
    }));
    let mut counterfactual_log_odds = scorer.score_tails(query, &counterfactuals).into_iter();
    for (index, mut path_reasons) in path_reasons.into_iter().enumerate() {
        let log_odds = scorer.score_row(query, tails[index], rows[index]);
        for (reason, counterfactual) in path_reasons.iter_mut().zip(&mut counterfactual_log_odds) {
            reason.contribution = Some(log_odds - counterfactual);
        }
        path_reasons.retain(|reason| reason.contribution >= Some(MIN_BEST_PATH_CONTRIBUTION));
        // Paths with the same last edge have the same contribution, and the stable sort keeps the shortest first.
        sort_by_magnitude(&mut path_reasons);
        path_reasons.dedup_by_key(|reason| get_last_edge(reason));
        // Every pair in a connected graph has some path, so none is cited for an edge whose paths speak against it.
        let lacks_paths = reasons[index].iter().any(|reason| reason.kind == PATH_GROUP_KIND && !reason.is_in_favor());
        let is_cited = |(rank, reason): &(usize, Reason)| *rank == 0 || reason.contribution >= Some(MIN_CONTRIBUTION);
        let cited = path_reasons.into_iter().enumerate().filter(is_cited).take(if lacks_paths { 0 } else { MAX_PATHS });
        reasons[index].extend(cited.map(|(_, reason)| reason));
        if scorer.is_known_negative(query, tails[index]) {
            let text = format!("{} is known to be false", explainer.format_edge(query, tails[index]));
            let contribution = Some(PairScorer::KNOWN_NEGATIVE_LOG_ODDS - log_odds);
            reasons[index].push(Reason { kind: "negatives", text, contribution, path: None });
        }
        retain_strongest(&mut reasons[index]);
    }
    reasons
}

/// Sorts `reasons`, and keeps the strongest of each sign. The best path is always among them.
fn retain_strongest(reasons: &mut Vec<Reason>) {
    sort_by_magnitude(reasons);
    let best_path = reasons.iter().position(|reason| reason.path.is_some());
    let (mut counts, mut indices) = ([0, usize::from(best_path.is_some())], 0..);
    reasons.retain(|reason| {
        let (is_best_path, count) = (indices.next() == best_path, &mut counts[usize::from(reason.is_in_favor())]);
        *count += usize::from(!is_best_path);
        is_best_path || *count <= MAX_REASONS_PER_SIGN
    });
}

fn sort_by_magnitude(reasons: &mut [Reason]) {
    let get_magnitude = |reason: &Reason| reason.contribution.unwrap_or_default().abs();
    reasons.sort_by(|a, b| get_magnitude(b).total_cmp(&get_magnitude(a)));
}

/// Returns the reasons of the feature groups for each pair of `batch`, whose features are `rows`.
fn explain_groups(scorer: PairScorer, batch: &PairBatch, explainer: &Explainer, rows: &[&[f32]]) -> Vec<Vec<Reason>> {
    let baseline = &scorer.reranker.network.mean_inputs;
    let contributions = Vec::from_iter(rows.iter().zip(batch.tails).map(|(row, tail)| {
        estimate_shapley_values(row, baseline, |inputs| scorer.score_row(batch.query, tail.node, inputs))
    }));
    let mut reasons = vec![Vec::new(); rows.len()];
    for (group_index, (group, columns)) in GROUPS.iter().zip(&PAIR_LAYOUT.group_columns).enumerate() {
        let mut descriptions = None;
        for (index, tail) in batch.tails.iter().enumerate() {
            let contribution = contributions[index][group_index];
            let mut describe_evidence = || {
                let describe = || with_workspace(|workspace| (group.describe)(batch, explainer, workspace));
                descriptions.get_or_insert_with(describe)[index].take()
            };
            let is_below_average =
                || columns.clone().map(|column| rows[index][column] - baseline[column]).sum::<f32>() < 0.0;
            let text = match group.polarity {
                _ if contribution.abs() < MIN_CONTRIBUTION => None,
                Polarity::Supporting(describe_absence) if contribution < 0.0 => {
                    is_below_average().then(|| describe_absence(explainer, tail.node))
                }
                Polarity::Opposing if contribution > 0.0 => None,
                _ => describe_evidence(),
            };
            let contribution = Some(contribution);
            reasons[index].extend(text.map(|text| Reason { kind: group.kind, text, contribution, path: None }));
        }
    }
    reasons
}

/// Returns the mean effect of changing each group from `baseline` to `row`, over several orders of the groups. The
/// effects sum to the difference of the two scores.
fn estimate_shapley_values(row: &[f32], baseline: &[f32], score: impl Fn(&[f32]) -> f32) -> Vec<f32> {
    const ROTATION_COUNT: usize = 3;
    let (mut values, mut order) = (vec![0.0; GROUPS.len()], Vec::from_iter(0..GROUPS.len()));
    for pass in 0..2 * ROTATION_COUNT {
        let mut inputs = baseline.to_vec();
        let mut previous = score(&inputs);
        for &group_index in &order {
            let columns = PAIR_LAYOUT.group_columns[group_index].clone();
            inputs[columns.clone()].copy_from_slice(&row[columns]);
            let current = score(&inputs);
            values[group_index] += (current - std::mem::replace(&mut previous, current)) / (2 * ROTATION_COUNT) as f32;
        }
        order.reverse();
        if pass % 2 == 1 {
            order.rotate_left(GROUPS.len() / ROTATION_COUNT);
        }
    }
    values
}
