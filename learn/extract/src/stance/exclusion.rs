//! Phrases that exclude one item from a statement, such as "but not B" in "A, but not B, causes C".

use std::ops::Range;

use super::lexicon::{AUXILIARY, CONJUNCTION, DETERMINER, FINDING, PREPOSITION, VERB, get_word_classes};
use crate::pair_tokens::{MENTION, PairTokens};

/// The maximum number of tokens after the marker of a phrase.
const MAX_PHRASE_TOKENS: usize = 9;
/// Removing a phrase takes time proportional to the sentence's length, so only this many are removed.
const MAX_PHRASES: usize = 8;

/// What the phrases of a sentence exclude.
#[derive(Default)]
pub(super) struct Exclusions {
    /// One of the pair's mentions, from a statement about the other.
    pub excludes_mention: bool,
    pub excludes_other: bool,
}

/// Removes each phrase that contains neither mention, and the marker of a phrase that contains one.
pub(super) fn remove_exclusions(tokens: &mut PairTokens) -> Exclusions {
    let (mut exclusions, mut start) = (Exclusions::default(), 0);
    for _ in 0..MAX_PHRASES {
        let Some(marker) = (start..tokens.words.len()).find_map(|index| match_marker(tokens, index)) else { break };
        let follows_comma = tokens.get_word_before(marker.start, 1) == ",";
        let end = find_phrase_end(tokens, marker.end, follows_comma || marker.start == 0);
        start = marker.start;
        if tokens.words[marker.end..end].contains(&MENTION) {
            exclusions.excludes_mention = true;
            tokens.remove_range(marker);
        } else {
            exclusions.excludes_other = true;
            start -= usize::from(follows_comma);
            tokens.remove_range(start..end + usize::from(tokens.get_word(end) == ","));
        }
    }
    exclusions
}

/// Returns the range of the marker that starts at `index`, if any.
fn match_marker(tokens: &PairTokens, index: usize) -> Option<Range<usize>> {
    let length = match tokens.words[index..] {
        [_, "not", "only" | "just" | "surprisingly", ..] | ["not", "only" | "just" | "surprisingly", ..] => {
            return None;
        }
        ["but" | "and" | "though" | "although", "not", ..] | ["rather", "than", ..] | ["instead", "of", ..] => 2,
        ["in", "contrast", "to", ..] | ["as", "opposed", "to", ..] => 3,
        ["unlike" | "except", ..] => 1,
        ["not", ..] if tokens.get_word_before(index, 1) == "," => 1,
        _ => return None,
    };
    Some(index..index + length)
}

/// Returns the index after the noun phrase that begins at `start`.
fn find_phrase_end(tokens: &PairTokens, start: usize, is_delimited: bool) -> usize {
    let limit = tokens.words.len().min(start + MAX_PHRASE_TOKENS);
    let has_class = |index: usize, classes| get_word_classes(tokens.get_word(index)) & classes != 0;
    let is_terminator = |index: usize| {
        matches!(tokens.get_word(index), "," | ".") || has_class(index, AUXILIARY | VERB | FINDING | CONJUNCTION)
    };
    let end = (start..limit).find(|index| is_terminator(*index)).unwrap_or(limit);
    if is_delimited && tokens.get_word(end) == "," {
        return end;
    }
    let head = (start..end).find(|index| !has_class(*index, PREPOSITION | DETERMINER)).unwrap_or(end);
    let ends_phrase = |index: usize| {
        let (word, previous) = (tokens.get_word(index), tokens.get_word_before(index, 1));
        let is_inflected = word.len() > 3 && (word.ends_with("ed") || word.ends_with('s'));
        has_class(index, PREPOSITION) || (is_inflected && !matches!(previous, "-" | "or" | "and"))
    };
    (head + 1..end).find(|index| ends_phrase(*index)).unwrap_or(end)
}
