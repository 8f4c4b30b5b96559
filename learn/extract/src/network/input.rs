//! The tokens that the network reads: those around and between a candidate's mentions, which are masked.

use xxhash_rust::xxh3::xxh3_64;

use crate::masked::for_each_token;
use crate::pair_tokens::PairTokens;

/// The maximum number of tokens before the first mention, and after the second.
const MAX_OUTER_TOKENS: usize = 10;
/// The maximum number of tokens between the mentions. Those in the middle are dropped.
const MAX_BETWEEN_TOKENS: usize = 36;
/// The number of hash buckets for the suffixes of words.
pub(super) const SUFFIX_COUNT: usize = 2048;
const SUFFIX_BYTES: usize = 3;

/// A word as hashes, which are independent of any vocabulary.
#[derive(Clone, Copy, Debug)]
pub struct WordKey {
    pub(super) word: u32,
    /// The bucket of its last letters, which is all that the network knows of a word outside its vocabulary.
    pub(super) suffix: u16,
}

impl WordKey {
    /// All numbers are one word, and so are all symbols such as `il6`, so that no name is memorised.
    fn new(word: &str) -> Self {
        let word = match word.bytes().position(|byte| byte.is_ascii_digit()) {
            Some(0) => "0",
            Some(_) => "a0",
            None => word,
        };
        let suffix = if word.len() > SUFFIX_BYTES + 1 { &word.as_bytes()[word.len() - SUFFIX_BYTES..] } else { &[] };
        Self { word: xxh3_64(word.as_bytes()) as u32, suffix: (xxh3_64(suffix) % SUFFIX_COUNT as u64) as u16 }
    }

    /// Returns the words of `text`.
    pub fn from_text(text: &str) -> Vec<Self> {
        let mut words = Vec::new();
        for_each_token(&text.to_ascii_lowercase(), |token| words.push(Self::new(token)));
        words
    }
}

/// The input of the network for one candidate.
#[derive(Clone, Debug, Default)]
pub struct NetworkInput {
    pub(super) words: Box<[WordKey]>,
    /// The indices of the earlier and the later mention in `words`.
    pub(super) mentions: [usize; 2],
    pub(super) is_source_first: bool,
}

impl NetworkInput {
    pub(crate) fn new(tokens: &PairTokens, is_source_first: bool) -> Self {
        let PairTokens { first, second, .. } = *tokens;
        let (start, end) =
            (first.saturating_sub(MAX_OUTER_TOKENS), tokens.words.len().min(second + 1 + MAX_OUTER_TOKENS));
        let dropped_count = tokens.get_between_range().len().saturating_sub(MAX_BETWEEN_TOKENS);
        let gap_start = second.min(first + 1 + MAX_BETWEEN_TOKENS / 2);
        let words = tokens.words[start..gap_start].iter().chain(&tokens.words[gap_start + dropped_count..end]);
        Self {
            words: words.map(|word| WordKey::new(word)).collect(),
            mentions: [first - start, second - start - dropped_count],
            is_source_first,
        }
    }

    /// Returns the number of tokens between the mentions, up to `MAX_BETWEEN_TOKENS`.
    pub(crate) fn count_tokens_between(&self) -> usize {
        self.mentions[1].saturating_sub(self.mentions[0] + 1)
    }

    pub(crate) fn estimate_memory_bytes(&self) -> usize {
        size_of_val(&*self.words)
    }
}
