//! The numeric and vector properties of both ends.

use crate::explain::Explainer;
use crate::features::Feature;
use crate::graph::LinkQuery;
use crate::pairs::{End, GroupColumns, PairBatch, PairGroup, PairWorkspace, Polarity};
use crate::side::property_model::PropertyTerm;

/// Each feature is the sum of one kind of [`PropertyTerm`] in which this end is the tail.
pub(super) const GROUP: PairGroup = PairGroup {
    kind: "properties",
    shared: &[],
    per_end: &[
        Feature::linear("lift").with_initial_weight(0.2),
        Feature::logarithmic("scalar_fit", 2.0).with_initial_weight(0.5),
        Feature::linear("vector_fit").with_initial_weight(1.0),
        Feature::linear("vector_similarity").with_initial_weight(0.5),
        Feature::linear("best_pair_lift").with_initial_weight(0.5),
        Feature::linear("other_pair_lifts").with_initial_weight(0.1),
        Feature::linear("quantile_0"),
        Feature::linear("quantile_1"),
        Feature::linear("quantile_2"),
        Feature::linear("quantile_3"),
    ],
    compute,
    describe,
    polarity: Polarity::Supporting(|explainer, tail| {
        format!("the properties of {} are unusual for {}", explainer.format_pair(tail), explainer.format_edge_kind())
    }),
};

fn get_column_index(term: PropertyTerm) -> usize {
    match term {
        PropertyTerm::Lift(_) => 0,
        PropertyTerm::ScalarFit(_) => 1,
        PropertyTerm::VectorFit(_) => 2,
        PropertyTerm::VectorSimilarity(_) => 3,
        PropertyTerm::Pair { rank: 0, .. } => 4,
        PropertyTerm::Pair { .. } => 5,
        PropertyTerm::Quantile(position) => 6 + position,
    }
}

/// Calls `visit` with the index of each pair, and with each of its ends, the query from the other end and its terms.
fn visit_terms<'a>(batch: &PairBatch<'a>, mut visit: impl FnMut(usize, End, LinkQuery, PropertyTerm<'a>, f32)) {
    let view = batch.extractor.view;
    let Some(properties) = view.get_property_index() else { return };
    for (index, tail) in batch.tails.iter().enumerate() {
        for (end, query, node) in
            [(End::Tail, batch.query, tail.node), (End::Head, batch.get_reverse_query(tail), batch.query.head)]
        {
            properties.visit_terms(view.graph, query, node, |term, value| visit(index, end, query, term, value));
        }
    }
}

fn compute(batch: &PairBatch, _: &mut PairWorkspace, columns: &mut GroupColumns) {
    visit_terms(batch, |index, end, _, term, value| {
        columns.get_end_mut(index, end).get_mut(get_column_index(term)).into_iter().for_each(|sum| *sum += value)
    });
}

/// Cites the term with the greatest value.
fn describe(batch: &PairBatch, explainer: &Explainer, _: &mut PairWorkspace) -> Vec<Option<String>> {
    let mut best = vec![(0.0, None); batch.tails.len()];
    visit_terms(batch, |index, end, query, term, value| {
        if value <= best[index].0 {
            return;
        }
        let node = if end == End::Head { batch.query.head } else { batch.tails[index].node };
        let [node, other] = [node, query.head].map(|node| explainer.get_node_name(node));
        let text = match term {
            PropertyTerm::Quantile(_) => return,
            PropertyTerm::Lift(key) => {
                format!("nodes whose {key} is like that of {node} often have {}", explainer.format_edge_kind())
            }
            PropertyTerm::ScalarFit(key) | PropertyTerm::VectorFit(key) => {
                format!("the {key} of {node} is like that of the nodes linked to {other}")
            }
            PropertyTerm::VectorSimilarity(key) => format!("the {key} of {node} is close to the vector of {other}"),
            PropertyTerm::Pair { names: [other_key, key], .. } => {
                format!("the {other_key} of {other} and the {key} of {node} are values that are often linked")
            }
        };
        best[index] = (value, Some(text));
    });
    best.into_iter().map(|(_, text)| text).collect()
}
