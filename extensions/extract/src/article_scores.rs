//! Applies the article model to the scored candidates of a batch.

use rustc_hash::FxHashMap;
use surmise_common::Result;
use surmise_extract::literature::compute_article_shift;
use surmise_extract::{ArticleCandidate, ArticleModel, ArticleSummary};
use surmise_kernels::sigmoid;
use surmise_query::datum::Datum;
use surmise_query::procedure::Invocation;

use crate::batches::{BatchId, CandidateBatch, ScoredCandidate};
use crate::conversion::probability_to_datum;
use crate::stages::ExtractionPipeline;

/// The logit of a sentence that is labelled false.
const FALSE_LABEL_LOGIT: f32 = -6.0;

impl ExtractionPipeline {
    /// `scores` has one item for each candidate of `batch`.
    fn summarize_article(
        &self,
        batch: &CandidateBatch,
        article: usize,
        scores: &[ScoredCandidate],
    ) -> Result<ArticleSummary> {
        let candidates = batch.get_article_rows(article).map(|row| {
            let ScoredCandidate { source, target, mut score, label, .. } = scores[row];
            if label == Some(false) {
                score.logit = FALSE_LABEL_LOGIT;
            }
            let sentence = &batch.candidates.sentences[batch.candidates.rows[row].sentence as usize];
            let pair = self.extractor.relation.canonicalize_pair(source, target);
            ArticleCandidate { pair, sentence_start: sentence.span.start, score }
        });
        let mentions = self.linker.get_generator().find_mentions(&batch.articles[article], &self.context)?;
        Ok(ArticleSummary::new(&batch.articles[article], &mentions, &Vec::from_iter(candidates)))
    }

    /// Sets the `article_shift` of each of `scores`, which are those of `batch`.
    pub fn shift_by_articles(
        &self,
        batch: &CandidateBatch,
        model: &ArticleModel,
        scores: &mut [ScoredCandidate],
    ) -> Result<()> {
        for (index, article) in batch.articles.iter().enumerate() {
            let rows = batch.get_article_rows(index);
            if rows.is_empty() || article.sentences.len() == 1 {
                continue;
            }
            let (summary, mut shifts) = (self.summarize_article(batch, index, scores)?, FxHashMap::default());
            for scored in &mut scores[rows] {
                self.context.check_cancelled()?;
                let pair = self.extractor.relation.canonicalize_pair(scored.source, scored.target);
                scored.article_shift = *shifts.entry(pair).or_insert_with(|| {
                    let description = summary.describe_pair(pair);
                    description.map_or(0.0, |pair| {
                        compute_article_shift(model.compute_logit(&pair), pair.get_sentence_logit())
                    })
                });
            }
        }
        Ok(())
    }
}

/// Emits the rows of `article_relations(x)`.
pub(crate) fn list_article_relations(pipeline: &ExtractionPipeline, call: &mut Invocation) -> Result<()> {
    let (trained, relation) = (pipeline.extractor.require_trained(call.graph)?, &pipeline.extractor.relation);
    for id in pipeline.list_batches().into_iter().filter(|id| matches!(id, BatchId::Articles(_))) {
        let (batch, scores) = (pipeline.load_batch(id)?, pipeline.load_labelled_scores(id, &trained)?);
        for (index, article) in batch.articles.iter().enumerate() {
            let labelled = scores[batch.get_article_rows(index)].iter().filter(|scored| scored.label == Some(true));
            let labelled_pairs =
                Vec::from_iter(labelled.map(|scored| relation.canonicalize_pair(scored.source, scored.target)));
            let summary = pipeline.summarize_article(&batch, index, &scores)?;
            let is_complete = summary.for_each_pair(relation.is_symmetric(), call.context, |pair| {
                let probability = match &trained.model.article_model {
                    _ if labelled_pairs.contains(&pair.pair) => 1.0,
                    Some(model) => sigmoid(model.compute_logit(&pair)),
                    None => pair.best_logit.map_or(0.0, sigmoid),
                };
                let [source, target] = pair.pair.map(Datum::Node);
                let shares_sentence = pair.best_logit.is_some().into();
                let date = article.date.as_deref().into();
                (call.emit)(vec![
                    article.id.as_str().into(),
                    source,
                    target,
                    probability_to_datum(probability),
                    shares_sentence,
                    date,
                ])
            })?;
            if !is_complete {
                return Ok(());
            }
        }
    }
    Ok(())
}
