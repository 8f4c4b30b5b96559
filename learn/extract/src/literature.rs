//! Combines the articles about one pair, for and against, into the probability of its edge.

use surmise_kernels::sigmoid;

use crate::calibration::to_logit;
use crate::scorer::SentenceScore;
use crate::stance::{Effect, Stance};

/// A sentence or an article asserts the relation above this probability.
pub const ASSERTION_THRESHOLD: f32 = 0.5;
/// The factors on the probability of a sentence that does not assert its claim. They keep it below the threshold.
const SPECULATION_FACTOR: f32 = 0.5;
const INVESTIGATION_FACTOR: f32 = 0.25;
/// A speculative sentence suggests this relation above this probability.
const SUGGESTION_THRESHOLD: f32 = 0.35;

/// The weight of the article model in the logit of a sentence as evidence, and the bounds on its effect. Evidence is
/// read by a curator, so a prominent pair gains less than a marginal one loses.
const ARTICLE_WEIGHT: f32 = 0.5;
const ARTICLE_SHIFT_BOUNDS: [f32; 2] = [-0.75, 0.25];

/// The weight of a refuting article relative to a supporting one. It usually denies a narrower claim.
const REFUTATION_WEIGHT: f32 = 0.4;
/// An edge has a sign if at least this fraction of its signed articles agree.
const MIN_EFFECT_AGREEMENT: f32 = 2.0 / 3.0;

fn get_stance_factor(stance: Stance) -> f32 {
    match stance {
        Stance::Speculative => SPECULATION_FACTOR,
        Stance::Investigated => INVESTIGATION_FACTOR,
        // The logit of a denial is already low.
        Stance::Asserted | Stance::Denied => 1.0,
    }
}

/// Returns the logit that the sentence of `score` asserts the relation, and does not only suggest or investigate it.
pub(crate) fn discount_logit(score: SentenceScore) -> f32 {
    match get_stance_factor(score.stance) {
        1.0 => score.logit,
        factor => to_logit(factor * sigmoid(score.logit)),
    }
}

/// Returns what the rest of an article adds to the logits of a pair's sentences.
pub fn compute_article_shift(article_logit: f32, best_sentence_logit: f32) -> f32 {
    (ARTICLE_WEIGHT * (article_logit - best_sentence_logit)).clamp(ARTICLE_SHIFT_BOUNDS[0], ARTICLE_SHIFT_BOUNDS[1])
}

/// What one sentence contributes to its edge.
#[derive(Clone, Copy, Debug)]
pub struct SentenceEvidence {
    /// The probability that it asserts the relation, given its article.
    pub probability: f32,
    /// Whether it denies the relation.
    pub refutes: bool,
    /// Whether it only suggests the relation.
    pub suggests: bool,
    /// The sign that it gives the relation.
    pub effect: Option<Effect>,
}

impl SentenceEvidence {
    /// `article_shift` is that of [`compute_article_shift`]. A `label` overrides the score.
    pub fn new(score: SentenceScore, article_shift: f32, label: Option<bool>) -> Self {
        let probability = get_stance_factor(score.stance) * sigmoid(score.logit + article_shift);
        Self {
            probability: label.map_or(probability, f32::from),
            refutes: score.refutes && label != Some(true),
            suggests: score.stance == Stance::Speculative
                && label.is_none()
                && sigmoid(score.logit) > SUGGESTION_THRESHOLD,
            effect: score.effect,
        }
    }
}

/// The position of an article on a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArticleStance {
    /// It asserts the relation.
    Supporting,
    /// It denies the relation.
    Refuting,
    /// It only suggests the relation.
    Speculative,
    /// It does none of those.
    Neutral,
}

/// What one article contributes to an edge.
#[derive(Clone, Copy, Debug)]
pub struct ArticleEvidence {
    /// Its position.
    pub stance: ArticleStance,
    /// The probability that it asserts the relation.
    pub probability: f32,
    effect: Option<Effect>,
}

impl ArticleEvidence {
    /// Combines a pair's `sentences`, in the order of the text. An article often states a claim and then denies it, so it
    /// refutes if it ends with a denial, has no more assertions than denials, and has no sentence that is labelled true.
    pub fn new(sentences: impl Iterator<Item = SentenceEvidence> + Clone) -> Self {
        let is_assertion = |sentence: &SentenceEvidence| sentence.probability > ASSERTION_THRESHOLD;
        let claims = sentences.clone().filter(|sentence| sentence.refutes || is_assertion(sentence));
        let balance: isize = claims.clone().map(|claim| if claim.refutes { -1 } else { 1 }).sum();
        let stance = match claims.clone().last() {
            Some(last) if last.refutes && balance <= 0 && claims.clone().all(|claim| claim.probability < 1.0) => {
                ArticleStance::Refuting
            }
            Some(_) => ArticleStance::Supporting,
            None if sentences.clone().any(|sentence| sentence.suggests) => ArticleStance::Speculative,
            None => ArticleStance::Neutral,
        };
        let counted = sentences.filter(|sentence| stance != ArticleStance::Refuting || !is_assertion(sentence));
        Self {
            stance,
            probability: counted.map(|sentence| sentence.probability).fold(0.0, f32::max),
            effect: find_majority_effect(claims.filter(|claim| !claim.refutes).filter_map(|claim| claim.effect)),
        }
    }
}

/// What the articles say of one edge.
#[derive(Clone, Copy, Debug)]
pub struct EdgeEvidence {
    /// The probability that they assert it.
    pub probability: f32,
    /// The number of articles that assert it.
    pub supporting: u32,
    /// The number that deny it.
    pub refuting: u32,
    /// The number that only suggest it.
    pub speculative: u32,
    /// The sign on which the supporting articles agree, if any.
    pub effect: Option<Effect>,
}

impl EdgeEvidence {
    /// Combines `articles` by a noisy-OR in which the k-th best has the weight 1/k², because the errors of the sentence
    /// model recur in the articles about one pair. Only supporting articles add to the best one, so that no number of
    /// co-occurrences makes an edge.
    pub fn new(articles: &mut [ArticleEvidence]) -> Self {
        articles.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        let with_stance = |stance| articles.iter().filter(move |article| article.stance == stance);
        let [supporting, refuting, speculative] =
            [ArticleStance::Supporting, ArticleStance::Refuting, ArticleStance::Speculative]
                .map(|stance| with_stance(stance).count() as u32);
        let best = articles.first().map_or(0.0, |article| article.probability);
        let others = with_stance(ArticleStance::Supporting).zip(1..).skip(1);
        let error_factor: f32 =
            others.map(|(article, rank)| (1.0 - article.probability).powf((rank as f32).powi(-2))).product();
        let support = supporting.max(1) as f32;
        let agreement = support / (support + REFUTATION_WEIGHT * refuting as f32);
        Self {
            probability: agreement * (best + (1.0 - best) * (1.0 - error_factor)),
            supporting,
            refuting,
            speculative,
            effect: find_majority_effect(with_stance(ArticleStance::Supporting).filter_map(|article| article.effect)),
        }
    }
}

fn find_majority_effect(effects: impl Iterator<Item = Effect> + Clone) -> Option<Effect> {
    let min_count = (MIN_EFFECT_AGREEMENT * effects.clone().count() as f32).max(1.0);
    let has_majority =
        |effect: &Effect| effects.clone().filter(|other| other == effect).count() as f32 >= min_count - 1e-3;
    [Effect::Increases, Effect::Decreases].into_iter().find(has_majority)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn combine_articles(articles: &[&[(f32, Stance)]]) -> EdgeEvidence {
        let to_sentence = |&(probability, stance): &(f32, Stance)| {
            let score =
                SentenceScore { logit: to_logit(probability), stance, effect: None, refutes: stance == Stance::Denied };
            SentenceEvidence::new(score.apply_denial(), 0.0, None)
        };
        EdgeEvidence::new(&mut Vec::from_iter(
            articles.iter().map(|article| ArticleEvidence::new(article.iter().map(to_sentence))),
        ))
    }

    const ASSERTION: (f32, Stance) = (0.8, Stance::Asserted);
    const DENIAL: (f32, Stance) = (0.8, Stance::Denied);

    #[test]
    fn supporting_articles_raise_the_probability_and_refuting_ones_lower_it() {
        let probabilities =
            [&[&[ASSERTION][..], &[ASSERTION]][..], &[&[ASSERTION]], &[&[ASSERTION], &[DENIAL]], &[&[DENIAL]]]
                .map(|articles| combine_articles(articles).probability);
        assert!(probabilities.is_sorted_by(|a, b| a > b) && (probabilities[1] - 0.8).abs() < 1e-5, "{probabilities:?}");
    }

    #[test]
    fn weak_or_speculative_articles_never_make_an_edge() {
        let edge = combine_articles(&[&[(0.45, Stance::Asserted)][..], &[(0.99, Stance::Speculative)]].repeat(500));
        assert!(edge.probability < ASSERTION_THRESHOLD && (edge.supporting, edge.speculative) == (0, 500), "{edge:?}");
    }

    #[test]
    fn article_that_ends_by_denying_its_claim_refutes() {
        let edge = combine_articles(&[&[ASSERTION, DENIAL], &[DENIAL, ASSERTION], &[ASSERTION, ASSERTION, DENIAL]]);
        assert_eq!((edge.supporting, edge.refuting), (2, 1));
    }
}
