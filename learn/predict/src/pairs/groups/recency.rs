//! When each end gained its edges of the pair's type. An age is the fraction of the predicted edges that are later.

use surmise_kernels::exp;

use crate::explain::Explainer;
use crate::features::Feature;
use crate::graph::{LinkQuery, TrainingGraph};
use crate::pairs::{End, GroupColumns, PairBatch, PairGroup, PairWorkspace, Polarity};

pub(super) const GROUP: PairGroup = PairGroup {
    kind: "recency",
    shared: &[],
    per_end: &[
        // The degree, with each edge decayed by its age at one of `AGE_SCALES`.
        Feature::logarithmic("degree_short", 0.3),
        Feature::logarithmic("degree_medium", 0.3).with_initial_weight(0.3),
        Feature::logarithmic("degree_long", 0.3).with_initial_weight(0.2),
        Feature::logarithmic("latest_age", 0.02),
        Feature::logarithmic("earliest_age", 0.05),
    ],
    compute,
    describe,
    polarity: Polarity::Neutral,
};

const AGE_SCALES: [f32; 3] = [0.01, 0.04, 0.15];
/// A reason counts the edges below this age.
const RECENT_PERCENT: u8 = 10;

fn iter_ages(graph: &TrainingGraph, query: LinkQuery) -> impl Iterator<Item = f32> {
    graph.get_neighbor_range(query.head, Some(query.relation)).map(|index| graph.get_age(index))
}

fn compute_end(graph: &TrainingGraph, query: LinkQuery) -> [f32; GROUP.per_end.len()] {
    let (mut degrees, mut latest, mut earliest) = ([0.0; AGE_SCALES.len()], 1f32, 0f32);
    for age in iter_ages(graph, query) {
        degrees.iter_mut().zip(AGE_SCALES).for_each(|(degree, scale)| *degree += exp(-age / scale));
        (latest, earliest) = (latest.min(age), earliest.max(age));
    }
    [degrees[0], degrees[1], degrees[2], latest, earliest]
}

fn compute(batch: &PairBatch, _: &mut PairWorkspace, columns: &mut GroupColumns) {
    let graph = batch.extractor.view.graph;
    if !graph.has_times() {
        return;
    }
    let head_values = compute_end(graph, batch.query);
    for (index, tail) in batch.tails.iter().enumerate() {
        columns.get_end_mut(index, End::Head).copy_from_slice(&head_values);
        columns.get_end_mut(index, End::Tail).copy_from_slice(&compute_end(graph, batch.get_reverse_query(tail)));
    }
}

fn describe(batch: &PairBatch, explainer: &Explainer, _: &mut PairWorkspace) -> Vec<Option<String>> {
    let graph = batch.extractor.view.graph;
    let describe_tail = |tail| {
        let [head, tail] = [batch.query, batch.get_reverse_query(tail)].map(|query| {
            let count = iter_ages(graph, query).filter(|&age| age < f32::from(RECENT_PERCENT) / 100.0).count();
            format!("{} has {count}", explainer.get_node_name(query.head))
        });
        let edge_type = &graph.get_edge_type(batch.query.relation).name;
        format!("of the latest {RECENT_PERCENT}% of the {edge_type} edges, {tail} and {head}")
    };
    batch.tails.iter().map(|tail| graph.has_times().then(|| describe_tail(tail))).collect()
}
