//! The classifier's features: hashed unigrams and bigrams around and between a candidate's mentions.
//!
//! Every mention is masked, or the classifier would memorise the curated pairs. Case, spacing, suffixes and the values
//! of numbers are dropped, so tokenised and untokenised text yield the same features.

use surmise_kernels::hash_pair;

use crate::article::Span;
use crate::candidate_view::CandidateView;
use crate::masked::{find_hyphenated_suffix, for_each_token};

/// The number of hash buckets.
pub const BUCKET_COUNT: usize = 1 << 19;

/// A bucket and its value.
pub type SparseFeature = (u32, f32);

/// The length in characters of the prefix that serves as a language-independent stem.
const STEM_LENGTH: usize = 6;

/// The number of tokens on either side of a mention that yield `NearMention` features.
const MENTION_WINDOW: usize = 3;

/// The maximum number of tokens used before the first mention and after the second.
const MAX_OUTER_TOKENS: usize = 40;
const UNIGRAM_VALUE: f32 = 0.6;
const OUTER_BIGRAM_VALUE: f32 = 0.4;
const NEAR_MENTION_VALUE: f32 = 0.7;
const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;

const SOURCE: u64 = 1;
const TARGET: u64 = 2;
const OTHER_MENTION: u64 = 3;
const NUMBER: u64 = 4;

/// The hash namespace of a feature.
#[derive(Clone, Copy)]
enum FeatureGroup {
    Unigram,
    UnigramBetween,
    BigramBetween,
    BigramOutside,
    NearMention,
    Distance,
}

/// Reusable buffers for turning candidates into features.
#[derive(Default)]
pub(crate) struct Featurizer {
    tokens: Vec<u64>,
    features: Vec<SparseFeature>,
}

fn hash_stem(word: &str) -> u64 {
    if word.starts_with(|character: char| character.is_ascii_digit()) {
        return NUMBER;
    }
    let fold = |hash: u64, letter: char| (hash ^ u64::from(letter.to_ascii_lowercase())).wrapping_mul(FNV_PRIME);
    word.chars().take(STEM_LENGTH).fold(FNV_OFFSET_BASIS, fold)
}

impl Featurizer {
    pub fn extract_features(&mut self, view: &CandidateView) -> &[SparseFeature] {
        let [before, between, after] = view.compute_segments();
        let mut mentions = [(SOURCE, view.source), (TARGET, view.target)];
        if !view.is_source_first() {
            mentions.reverse();
        }
        let markers = mentions.map(|(marker, _)| marker);
        self.tokens.clear();
        let [first, second] = [(before, mentions[0]), (between, mentions[1])].map(|(segment, (marker, mention))| {
            self.tokenize_segment(view, segment);
            let index = self.tokens.len();
            self.tokens.push(marker);
            self.tokens.extend(
                find_hyphenated_suffix(mention.span.slice_text(view.text))
                    .into_iter()
                    .flat_map(|word| ["-", word])
                    .map(hash_stem),
            );
            index
        });
        self.tokenize_segment(view, after);

        let Self { tokens, features } = self;
        features.clear();
        let mut add = |group: FeatureGroup, key: u64, value: f32| {
            features.push(((hash_pair(group as u64, key) % BUCKET_COUNT as u64) as u32, value));
        };
        // Length normalisation: the more tokens between the mentions, the lower the weight of each.
        let between_weight = (4.0 / (second - first + 3) as f32).sqrt();
        let token_range = first.saturating_sub(MAX_OUTER_TOKENS)..tokens.len().min(second + MAX_OUTER_TOKENS);
        for (index, token) in token_range.clone().zip(&tokens[token_range]) {
            if index != first && index != second {
                add(FeatureGroup::Unigram, *token, UNIGRAM_VALUE);
            }
            if first < index && index < second {
                add(FeatureGroup::UnigramBetween, *token, between_weight);
            }
            if let Some(next) = tokens.get(index + 1) {
                let (group, value) = if (first..second).contains(&index) {
                    (FeatureGroup::BigramBetween, between_weight)
                } else {
                    (FeatureGroup::BigramOutside, OUTER_BIGRAM_VALUE)
                };
                add(group, hash_pair(*token, *next), value);
            }
            for (mention, marker) in [first, second].into_iter().zip(markers) {
                if (1..=MENTION_WINDOW).contains(&index.abs_diff(mention)) {
                    add(
                        FeatureGroup::NearMention,
                        hash_pair(2 * marker + u64::from(index < mention), *token),
                        NEAR_MENTION_VALUE,
                    );
                }
            }
        }
        let distance = u64::from(((second - first).pow(2)).ilog2());
        add(FeatureGroup::Distance, distance, 1.0);
        add(FeatureGroup::Distance, hash_pair(markers[0], distance / 2), 1.0);
        features
    }

    fn tokenize_segment(&mut self, view: &CandidateView, segment: Span) {
        let mut start = segment.start;
        for mention in view.iter_other_spans().filter(|mention| segment.contains(*mention)) {
            if mention.start >= start {
                self.push_tokens(Span { start, end: mention.start }.slice_text(view.text));
                self.tokens.push(OTHER_MENTION);
            }
            start = start.max(mention.end);
        }
        self.push_tokens(Span { start, end: segment.end }.slice_text(view.text));
    }

    fn push_tokens(&mut self, text: &str) {
        for_each_token(text, |token| self.tokens.push(hash_stem(token)));
    }
}
