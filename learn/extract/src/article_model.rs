//! Scores a pair of nodes in one article, from the scores of its sentences and from where the nodes are mentioned.
//!
//! It is a logistic regression. A pair that never shares a sentence is scored too, from its nodes' prominence and from
//! the sentences that relate each of them to other nodes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use surmise_common::{ExecutionContext, Result};
use surmise_kernels::dot;

use crate::article::Article;
use crate::candidates::EndpointMention;
use crate::literature::discount_logit;
use crate::scorer::SentenceScore;

/// The number of features of the pair itself. Those of the source and of the target follow.
pub const PAIR_FEATURE_COUNT: usize = 12;
/// The number of features of each node.
pub const NODE_FEATURE_COUNT: usize = 10;
/// The number of all features.
pub const ARTICLE_FEATURE_COUNT: usize = PAIR_FEATURE_COUNT + 2 * NODE_FEATURE_COUNT;

/// Sentence logits are bounded by this. The negative bound also stands for no sentence.
const MAX_LOGIT: f32 = 4.0;
/// The regression was fitted to abstracts, so it has its full weight only from this many sentences on.
const FULL_WEIGHT_SENTENCE_COUNT: usize = 6;
/// The rest of an article can lower the logit of its best sentence by at most this.
const MAX_LOGIT_REDUCTION: f32 = 1.5;

/// A scored candidate of an article.
#[derive(Clone, Copy)]
pub struct ArticleCandidate {
    /// The source and the target. Those of a symmetric relation must be ascending.
    pub pair: [u32; 2],
    /// The offset of its sentence in the article.
    pub sentence_start: u32,
    /// Its score.
    pub score: SentenceScore,
}

/// A pair of nodes that an article mentions.
pub struct ArticlePair {
    /// The source and the target.
    pub pair: [u32; 2],
    /// The input of the regression.
    pub features: [f32; ARTICLE_FEATURE_COUNT],
    /// The logit that its best sentence asserts the relation, if the nodes share a sentence.
    pub best_logit: Option<f32>,
    sentence_count: usize,
}

impl ArticlePair {
    /// Returns the logit of the best sentence, or a low one if there is none.
    pub fn get_sentence_logit(&self) -> f32 {
        self.best_logit.unwrap_or(-MAX_LOGIT)
    }
}

/// The weights of the regression.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArticleModel {
    /// One for each feature.
    pub weights: [f32; ARTICLE_FEATURE_COUNT],
    /// The regression's weight in the logit, from 0 to 1. The best sentence has the rest.
    pub regression_weight: f32,
}

impl ArticleModel {
    /// Returns the logit that the article asserts the relation for `pair`.
    pub fn compute_logit(&self, pair: &ArticlePair) -> f32 {
        let length_factor =
            (pair.sentence_count.saturating_sub(1) as f32 / (FULL_WEIGHT_SENTENCE_COUNT - 1) as f32).min(1.0);
        let difference = dot(&self.weights, &pair.features) - pair.get_sentence_logit();
        pair.get_sentence_logit() + (self.regression_weight * length_factor * difference).max(-MAX_LOGIT_REDUCTION)
    }
}

/// Where an article mentions one node as a source, or as a target.
struct NodeStatistics {
    /// The index of the sentence of each mention, ascending.
    sentences: Vec<usize>,
    /// The best logit of the node with any other.
    best_logit: f32,
}

/// The statistics of the nodes of one endpoint.
#[derive(Default)]
struct EndpointStatistics {
    nodes: BTreeMap<u32, NodeStatistics>,
    max_mention_count: usize,
}

/// The mentions and scores of one article, indexed by node and by pair.
pub struct ArticleSummary {
    endpoints: [EndpointStatistics; 2],
    /// For each pair, the best score of each of its sentences, by sentence index.
    scores: BTreeMap<[u32; 2], BTreeMap<usize, SentenceScore>>,
    sentence_count: usize,
}

impl ArticleSummary {
    /// `mentions` must be in the order of the text.
    pub fn new(article: &Article, mentions: &[EndpointMention], candidates: &[ArticleCandidate]) -> Self {
        let find_sentence = |offset: u32| article.sentences.partition_point(|sentence| sentence.end <= offset);
        let mut summary =
            Self { endpoints: Default::default(), scores: BTreeMap::new(), sentence_count: article.sentences.len() };
        for EndpointMention { mention, roles } in mentions {
            for (endpoint, _) in summary.endpoints.iter_mut().zip(roles).filter(|(_, has_role)| **has_role) {
                let empty = NodeStatistics { sentences: Vec::new(), best_logit: -MAX_LOGIT };
                let sentences = &mut endpoint.nodes.entry(mention.node).or_insert(empty).sentences;
                sentences.push(find_sentence(mention.span.start));
                endpoint.max_mention_count = endpoint.max_mention_count.max(sentences.len());
            }
        }
        for &ArticleCandidate { pair, sentence_start, score } in candidates {
            let best = summary.scores.entry(pair).or_default().entry(find_sentence(sentence_start)).or_insert(score);
            if discount_logit(score) > discount_logit(*best) {
                *best = score;
            }
            for (endpoint, node) in summary.endpoints.iter_mut().zip(pair) {
                if let Some(statistics) = endpoint.nodes.get_mut(&node) {
                    statistics.best_logit = statistics.best_logit.max(score.logit.min(MAX_LOGIT));
                }
            }
        }
        summary
    }

    /// Calls `visit` with each pair of a source and a target until it returns false, and returns whether it never did.
    /// If `is_symmetric`, a pair is visited once.
    pub fn for_each_pair(
        &self,
        is_symmetric: bool,
        context: &ExecutionContext,
        mut visit: impl FnMut(ArticlePair) -> Result<bool>,
    ) -> Result<bool> {
        for &source in self.endpoints[0].nodes.keys() {
            context.check_cancelled()?;
            let targets = self.endpoints[1]
                .nodes
                .keys()
                .filter(|target| source < **target || (source > **target && !is_symmetric));
            for pair in targets.filter_map(|target| self.describe_pair([source, *target])) {
                if !visit(pair)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Returns the features of `pair`, or `None` unless the article mentions both of its nodes.
    pub fn describe_pair(&self, pair: [u32; 2]) -> Option<ArticlePair> {
        let nodes = [self.endpoints[0].nodes.get(&pair[0])?, self.endpoints[1].nodes.get(&pair[1])?];
        let last_sentence = self.sentence_count.saturating_sub(1);
        let no_scores = BTreeMap::new();
        let scores = self.scores.get(&pair).unwrap_or(&no_scores);
        let iter_logits = || scores.values().map(|score| score.logit.clamp(-MAX_LOGIT, MAX_LOGIT));
        let best_logit = scores.values().map(|score| discount_logit(*score)).reduce(f32::max);
        let (best_raw_logit, count) = (iter_logits().reduce(f32::max), scores.len() as f32);
        let is_cross_sentence = f32::from(scores.is_empty());
        let frequencies =
            [0, 1].map(|index| nodes[index].sentences.len() as f32 / self.endpoints[index].max_mention_count as f32);
        let pair_features: [f32; PAIR_FEATURE_COUNT] = [
            1.0,
            is_cross_sentence,
            best_logit.map_or(0.0, |logit| logit.clamp(-MAX_LOGIT, MAX_LOGIT)),
            best_raw_logit.unwrap_or(0.0),
            iter_logits().sum::<f32>() / count.max(1.0),
            count.max(1.0).ln(),
            f32::from(scores.contains_key(&0)),
            f32::from(scores.contains_key(&last_sentence)),
            scores.values().filter(|score| score.refutes).count() as f32 / count.max(1.0),
            is_cross_sentence / compute_min_distance(&nodes[0].sentences, &nodes[1].sentences).max(1) as f32,
            frequencies[0] * frequencies[1],
            // The title is about one node, and a sentence relates the other to something.
            (0..2).map(|index| f32::from(nodes[index].sentences[0] == 0 && nodes[1 - index].best_logit > 0.0)).sum(),
        ];
        let node_features = [0, 1].map(|index| -> [f32; NODE_FEATURE_COUNT] {
            let NodeStatistics { sentences, best_logit } = nodes[index];
            [
                (sentences.len() as f32).ln(),
                frequencies[index],
                f32::from(sentences[0] == 0),
                f32::from(sentences.last() == Some(&last_sentence)),
                sentences[0] as f32 / self.sentence_count as f32,
                (self.endpoints[index].nodes.len() as f32).ln(),
                best_raw_logit.map_or(0.0, |logit| logit - best_logit),
                is_cross_sentence * best_logit,
                is_cross_sentence * frequencies[index],
                is_cross_sentence * f32::from(sentences[0] == 0),
            ]
        });
        let mut features = [0.0; ARTICLE_FEATURE_COUNT];
        features[..PAIR_FEATURE_COUNT].copy_from_slice(&pair_features);
        features[PAIR_FEATURE_COUNT..].copy_from_slice(node_features.as_flattened());
        Some(ArticlePair { pair, features, best_logit, sentence_count: self.sentence_count })
    }
}

/// Returns the smallest difference between an item of `first` and one of `second`, which must be ascending.
fn compute_min_distance(first: &[usize], second: &[usize]) -> usize {
    let distances = first.iter().flat_map(|sentence| {
        let index = second.partition_point(|other| other < sentence);
        [index.wrapping_sub(1), index].into_iter().filter_map(|index| Some(second.get(index)?.abs_diff(*sentence)))
    });
    distances.min().unwrap_or(0)
}
