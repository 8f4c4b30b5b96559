//! The pairs of nodes that stored articles mention in one sentence. Link prediction reads them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};
use surmise_extract::Article;
use surmise_storage::{Graph, NodeId};

use crate::definition::Relation;
use crate::entity_linking::{EntityLinker, LinkingSettings};
use crate::fingerprint::compute_fingerprint;
use crate::stores::{ARTICLES, read_article_batch};

/// A cited sentence is cut to this length.
const MAX_SENTENCE_BYTES: usize = 400;
/// The number of batches of articles that are in memory at once.
const BATCHES_PER_ROUND: usize = 16;

/// The sentences that mention both nodes of a pair.
#[derive(Clone, Default)]
pub struct PairMentions {
    /// The number of articles with such a sentence.
    pub article_count: u32,
    /// The number of such sentences.
    pub sentence_count: u32,
    /// The number of those that are the first or the last of their article.
    pub summary_count: u32,
    /// The sum over the sentences of one divided by their number of pairs.
    pub specificity: f32,
    /// The id of the article of the sentence that has the fewest other pairs.
    pub article: String,
    /// That sentence.
    pub sentence: String,
    sentence_quality: f32,
}

/// Co-mentions by source and target.
pub type CoMentions = BTreeMap<[NodeId; 2], PairMentions>;

impl PairMentions {
    fn merge_from(&mut self, other: Self) {
        self.article_count += other.article_count;
        self.sentence_count += other.sentence_count;
        self.summary_count += other.summary_count;
        self.specificity += other.specificity;
        if other.sentence_quality > self.sentence_quality {
            (self.article, self.sentence, self.sentence_quality) =
                (other.article, other.sentence, other.sentence_quality);
        }
    }
}

fn estimate_bytes(co_mentions: &CoMentions) -> usize {
    co_mentions.values().map(|pair| 2 * size_of::<PairMentions>() + pair.article.len() + pair.sentence.len()).sum()
}

/// Returns the co-mentions of nodes with the two `labels`. If those are equal, a pair has its older node first.
pub fn find_co_mentions(graph: &Graph, labels: [&str; 2], context: &ExecutionContext) -> Result<Arc<CoMentions>> {
    let store = graph.batch_store(ARTICLES);
    if store.item_count() == 0 {
        return Ok(Arc::default());
    }
    let relation =
        Relation { labels: labels.map(str::to_owned), edge_type: String::new(), directed: labels[0] != labels[1] };
    let settings = LinkingSettings::infer(graph, &relation, None, false, context)?;
    let linker = EntityLinker::new(graph, &relation, settings, context)?;
    let revision = compute_fingerprint((linker.version, store.revision()));
    graph.get_or_build_derived(&format!("co-mentions/{relation}"), revision, estimate_bytes, || {
        let task = context.start_task("Reading articles", Some(store.batch_count().into()));
        let (mut co_mentions, mut memory) = (CoMentions::new(), context.reserve_memory(0)?);
        let count_batch = |&batch_index: &u32| {
            task.advance(1)?;
            count_co_mentions(&read_article_batch(store, batch_index)?, &linker, relation.directed, context)
        };
        for batch_indices in Vec::from_iter(0..store.batch_count()).chunks(BATCHES_PER_ROUND) {
            for mut batch in batch_indices.par_iter().map(count_batch).collect::<Result<Vec<_>>>()? {
                batch.retain(|pair, mentions| {
                    co_mentions.get_mut(pair).map(|total| total.merge_from(std::mem::take(mentions))).is_none()
                });
                memory.grow(estimate_bytes(&batch))?;
                co_mentions.extend(batch);
            }
        }
        Ok(co_mentions)
    })
}

fn count_co_mentions(
    articles: &[Article],
    linker: &EntityLinker,
    directed: bool,
    context: &ExecutionContext,
) -> Result<CoMentions> {
    let (candidates, mut co_mentions) = (linker.find_candidates(articles, context)?, CoMentions::new());
    let mut last_articles = BTreeMap::new();
    for rows in candidates.rows.chunk_by(|a, b| a.sentence == b.sentence) {
        let sentence = &candidates.sentences[rows[0].sentence as usize];
        let article = &articles[sentence.article as usize];
        let mut pairs = Vec::from_iter(rows.iter().map(|row| [row.source.node, row.target.node]));
        pairs.iter_mut().filter(|_| !directed).for_each(|pair| pair.sort_unstable());
        pairs.sort_unstable();
        pairs.dedup();
        let is_summary = [article.sentences.first(), article.sentences.last()].contains(&Some(&sentence.span));
        let (text, specificity) = (sentence.span.slice_text(&article.text), (pairs.len() as f32).recip());
        for pair in pairs {
            co_mentions.entry(pair).or_default().merge_from(PairMentions {
                article_count: u32::from(last_articles.insert(pair, sentence.article) != Some(sentence.article)),
                sentence_count: 1,
                summary_count: u32::from(is_summary),
                specificity,
                article: article.id.clone(),
                sentence: text[..text.floor_char_boundary(MAX_SENTENCE_BYTES)].to_owned(),
                sentence_quality: specificity * if is_summary { 1.5 } else { 1.0 },
            });
        }
    }
    Ok(co_mentions)
}
