//! The degrees of both ends.

use crate::explain::Explainer;
use crate::features::Feature;
use crate::graph::LinkQuery;
use crate::pairs::{End, GroupColumns, PairBatch, PairGroup, PairWorkspace, Polarity};

pub(super) const GROUP: PairGroup = PairGroup {
    kind: "degree",
    shared: &[Feature::linear("is_loop")],
    per_end: &[
        // Edges of the pair's type in which the node has this role, and the other role.
        Feature::logarithmic("degree", 1.0).with_initial_weight(0.2),
        Feature::logarithmic("opposite_degree", 1.0),
        Feature::logarithmic("total_degree", 1.0),
        Feature::logarithmic("relation_count", 1.0),
        Feature::linear("has_no_edge"),
        Feature::linear("is_cold").with_initial_weight(2.0),
        // The sum of the strengths of the edges that `degree` counts, if edges have strengths.
        Feature::logarithmic("strength", 1.0),
    ],
    compute,
    describe,
    polarity: Polarity::Neutral,
};

fn compute_end(batch: &PairBatch, LinkQuery { head: node, relation }: LinkQuery) -> [f32; GROUP.per_end.len()] {
    let graph = batch.extractor.view.graph;
    let edges = graph.get_neighbor_range(node, Some(relation));
    [
        edges.len() as f32,
        graph.get_tails(node, graph.invert_relation(relation)).len() as f32,
        graph.get_neighbors(node).len() as f32,
        graph.iter_groups(node).len() as f32,
        f32::from(edges.is_empty()),
        f32::from(batch.extractor.cold_nodes.contains(node)),
        graph.attributes.strengths.get(edges).unwrap_or_default().iter().fold(0.0, |sum, strength| sum + strength),
    ]
}

fn compute(batch: &PairBatch, _: &mut PairWorkspace, columns: &mut GroupColumns) {
    let head_values = compute_end(batch, batch.query);
    for (index, tail) in batch.tails.iter().enumerate() {
        columns.get_shared_mut(index)[0] = f32::from(tail.node == batch.query.head);
        columns.get_end_mut(index, End::Head).copy_from_slice(&head_values);
        columns.get_end_mut(index, End::Tail).copy_from_slice(&compute_end(batch, batch.get_reverse_query(tail)));
    }
}

fn describe(batch: &PairBatch, explainer: &Explainer, _: &mut PairWorkspace) -> Vec<Option<String>> {
    batch.tails.iter().map(|tail| Some(explainer.describe_degrees(tail.node))).collect()
}
