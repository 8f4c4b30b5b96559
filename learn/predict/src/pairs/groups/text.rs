//! The similarity of the two ends' own texts.

use crate::explain::Explainer;
use crate::features::Feature;
use crate::pairs::{End, GroupColumns, PairBatch, PairGroup, PairWorkspace, Polarity};

pub(super) const GROUP: PairGroup = PairGroup {
    kind: "text",
    shared: &[Feature::logarithmic("similarity", 0.02).with_initial_weight(0.2)],
    per_end: &[
        // The fraction of this end's title that occurs in the other's text.
        Feature::logarithmic("title_overlap", 1.0),
        Feature::logarithmic("token_count", 10.0),
    ],
    compute,
    describe,
    polarity: Polarity::Supporting(|explainer, tail| {
        format!("the texts of {} have little in common", explainer.format_pair(tail))
    }),
};

fn compute(batch: &PairBatch, PairWorkspace { token_weights, .. }: &mut PairWorkspace, columns: &mut GroupColumns) {
    let (texts, head) = (batch.extractor.view.texts, batch.query.head);
    if texts.terms().is_empty() {
        return;
    }
    let text_index = texts.get_index();
    token_weights.resize(token_weights.len().max(texts.terms().len()), [0.0; 2]);
    text_index.tf_idf.iter_row(head).for_each(|(token, weight)| token_weights[token as usize][0] = weight);
    text_index.titles.iter_row(head).for_each(|(token, weight)| token_weights[token as usize][1] = weight);
    for (index, tail) in batch.tails.iter().enumerate() {
        // Sums run in the order of the tokens, which is the same from either end.
        let (mut similarity, mut head_overlap, mut tail_overlap) = (0.0, 0.0, 0.0);
        for (token, weight) in text_index.tf_idf.iter_row(tail.node) {
            let [head_weight, head_title_weight] = token_weights[token as usize];
            similarity += head_weight * weight;
            head_overlap += head_title_weight;
        }
        for (token, weight) in text_index.titles.iter_row(tail.node) {
            tail_overlap += if token_weights[token as usize][0] > 0.0 { weight } else { 0.0 };
        }
        columns.get_shared_mut(index)[0] = similarity;
        for (end, node, overlap) in [(End::Head, head, head_overlap), (End::Tail, tail.node, tail_overlap)] {
            columns.get_end_mut(index, end).copy_from_slice(&[overlap, text_index.tf_idf.iter_row(node).len() as f32]);
        }
    }
    text_index.tf_idf.iter_row(head).for_each(|(token, _)| token_weights[token as usize] = [0.0; 2]);
}

fn describe(batch: &PairBatch, explainer: &Explainer, _: &mut PairWorkspace) -> Vec<Option<String>> {
    let describe_terms =
        |tail| Some(format!("both texts say: {}", explainer.describe_shared_terms(batch.query.head, tail)?));
    batch.tails.iter().map(|tail| describe_terms(tail.node)).collect()
}
