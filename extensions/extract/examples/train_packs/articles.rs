//! Fits the article models to abstracts whose relations were annotated.

use surmise_common::{ExecutionContext, Result};
use surmise_extract::pretraining::*;
use surmise_extract::{ArticleCandidate, ArticleModel, ArticlePair, ArticleSummary, SentenceScore};

use crate::corpora::AbstractCorpus;

const PRIOR_VARIANCE: f32 = 0.1;
const EPOCHS: usize = 60;
/// The first feature is constant. This factor widens the prior of its weight.
const BIAS_FACTOR: f32 = 5.0;

/// Added to the fitted bias. The corpora annotate only the most specific concepts, so some of their negatives are
/// asserted too. Chosen on BioRED's training file.
const BIAS_OFFSET: f32 = 0.4;

/// A pair that an abstract mentions, and whether the abstract asserts its relation.
pub struct LabelledPair {
    pair: ArticlePair,
    label: bool,
}

/// Returns every pair of `abstracts`. `scores` has one item for each candidate, and `relations` count as true.
pub fn list_pairs(
    abstracts: &AbstractCorpus,
    scores: &[SentenceScore],
    relations: &[&str],
) -> Result<Vec<LabelledPair>> {
    let (corpus, context, mut pairs) = (&abstracts.corpus, ExecutionContext::default(), Vec::new());
    let mut candidates_by_article = vec![Vec::new(); corpus.articles.len()];
    for (row, score) in corpus.candidates.rows.iter().zip(scores) {
        let sentence = &corpus.candidates.sentences[row.sentence as usize];
        let mut pair = [row.source.node, row.target.node];
        if abstracts.is_symmetric {
            pair.sort_unstable();
        }
        candidates_by_article[sentence.article as usize].push(ArticleCandidate {
            pair,
            sentence_start: sentence.span.start,
            score: *score,
        });
    }
    for (article, candidates) in corpus.articles.iter().zip(candidates_by_article) {
        let summary =
            ArticleSummary::new(article, &abstracts.get_generator().find_mentions(article, &context)?, &candidates);
        summary.for_each_pair(abstracts.is_symmetric, &context, |pair| {
            pairs.push(LabelledPair { label: relations.contains(&abstracts.get_relation(article, pair.pair)), pair });
            Ok(true)
        })?;
    }
    Ok(pairs)
}

/// With `ties_endpoints`, the source and the target share their weights, so that the model suits any relation.
pub fn fit_article_model(pairs: &[LabelledPair], ties_endpoints: bool) -> Result<ArticleModel> {
    let get_column = |feature: usize| match feature >= PAIR_FEATURE_COUNT + NODE_FEATURE_COUNT && ties_endpoints {
        true => feature - NODE_FEATURE_COUNT,
        false => feature,
    };
    let get_factor = |feature: usize| if feature == 0 { BIAS_FACTOR } else { 1.0 };
    let rows = Vec::from_iter(pairs.iter().map(|LabelledPair { pair, .. }| {
        let mut values = [0.0; ARTICLE_FEATURE_COUNT];
        pair.features
            .iter()
            .enumerate()
            .for_each(|(feature, value)| values[get_column(feature)] += get_factor(feature) * value);
        Vec::from_iter((0..).zip(values))
    }));
    let examples = pairs.iter().zip(&rows).map(|(pair, features)| RegressionExample {
        features,
        target: f32::from(pair.label),
        offset: 0.0,
    });
    let regression = LogisticRegression {
        feature_count: ARTICLE_FEATURE_COUNT,
        prior_variance: PRIOR_VARIANCE,
        epochs: EPOCHS,
        seed: 0,
    };
    let weights = regression.fit(&Vec::from_iter(examples), &ExecutionContext::default())?;
    let mut weights = std::array::from_fn(|feature| get_factor(feature) * weights[get_column(feature)]);
    weights[0] += BIAS_OFFSET;
    Ok(ArticleModel { weights, regression_weight: 1.0 })
}

/// Prints the precision, recall and F1 on `pairs` of co-occurrence in a sentence, the best sentence and `model`.
pub fn report_accuracy(name: &str, model: &ArticleModel, pairs: &[LabelledPair]) {
    let format_metrics = |predict: &dyn Fn(&ArticlePair) -> bool| {
        let count = |filter: &dyn Fn(&&LabelledPair) -> bool| pairs.iter().filter(filter).count() as f32;
        let (predicted, expected) = (count(&|row| predict(&row.pair)), count(&|row| row.label));
        let correct = count(&|row| row.label && predict(&row.pair));
        format!(
            "{:.2} / {:.2} / {:.3}",
            correct / predicted,
            correct / expected,
            2.0 * correct / (predicted + expected)
        )
    };
    println!(
        "| {name} | {} | {} | {} |",
        format_metrics(&|pair| pair.best_logit.is_some()),
        format_metrics(&|pair| pair.get_sentence_logit() > 0.0),
        format_metrics(&|pair| model.compute_logit(pair) > 0.0),
    );
}
