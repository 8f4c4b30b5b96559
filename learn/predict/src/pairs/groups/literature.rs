//! The sentences of stored articles that mention both ends.

use crate::explain::Explainer;
use crate::features::Feature;
use crate::pairs::Tail;
use crate::pairs::{End, GroupColumns, PairBatch, PairGroup, PairWorkspace, Polarity};
use crate::side::{Citation, CoMention};

pub(super) const GROUP: PairGroup = PairGroup {
    kind: "literature",
    shared: &[
        Feature::logarithmic("articles", 0.5).with_initial_weight(0.5),
        Feature::logarithmic("sentences", 1.0),
        Feature::logarithmic("summary_sentences", 1.0),
        Feature::logarithmic("specificity", 0.5),
    ],
    // The number of nodes that are mentioned with this end.
    per_end: &[Feature::logarithmic("partners", 1.0)],
    compute,
    describe,
    polarity: Polarity::Supporting(|explainer, tail| {
        format!("few or no articles mention {} in one sentence", explainer.format_pair(tail))
    }),
};

fn find_co_mention<'a>(batch: &PairBatch<'a>, tail: &Tail) -> Option<&'a CoMention> {
    let view = batch.extractor.view;
    let entries = view.get_literature_index().get_entries(batch.query);
    let position = entries.binary_search_by_key(&tail.node, |entry| entry.tail).ok()?;
    Some(&view.side.literature.co_mentions[entries[position].index])
}

fn compute(batch: &PairBatch, _: &mut PairWorkspace, columns: &mut GroupColumns) {
    let literature_index = batch.extractor.view.get_literature_index();
    for (index, tail) in batch.tails.iter().enumerate() {
        if let Some(&CoMention { article_count, sentence_count, summary_count, specificity, .. }) =
            find_co_mention(batch, tail)
        {
            let values = [article_count as f32, sentence_count as f32, summary_count as f32, specificity];
            columns.get_shared_mut(index).copy_from_slice(&values);
        }
        for (end, query) in [(End::Head, batch.query), (End::Tail, batch.get_reverse_query(tail))] {
            columns.get_end_mut(index, end)[0] = literature_index.get_entries(query).len() as f32;
        }
    }
}

fn describe(batch: &PairBatch, _: &Explainer, _: &mut PairWorkspace) -> Vec<Option<String>> {
    let cite =
        |CoMention { article_count, citation: Citation { article, sentence }, .. }: &CoMention| match article_count {
            1 => format!("article {article} mentions both: \"{sentence}\""),
            _ => format!("{article_count} articles mention both, such as {article}: \"{sentence}\""),
        };
    batch.tails.iter().map(|tail| find_co_mention(batch, tail).map(cite)).collect()
}
