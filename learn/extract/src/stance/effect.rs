//! The sign of the relation that a sentence states.

use crate::pair_tokens::{MENTION, PairTokens};

const INCREASING_STEMS: [&str; 19] = [
    "activat",
    "agonis",
    "induc",
    "increas",
    "elevat",
    "enhanc",
    "promote",
    "promoting",
    "stimulat",
    "upregulat",
    "overexpress",
    "higher",
    "raise",
    "potentiat",
    "augment",
    "exacerbat",
    "worsen",
    "boost",
    "accelerat",
];
const DECREASING_STEMS: [&str; 24] = [
    "inhibit",
    "antagoni",
    "block",
    "suppress",
    "reduc",
    "decreas",
    "lower",
    "downregulat",
    "attenuat",
    "repress",
    "prevent",
    "protect",
    "abolish",
    "abrogat",
    "impair",
    "inactivat",
    "diminish",
    "alleviat",
    "ameliorat",
    "reliev",
    "deplet",
    "inverse",
    "underexpress",
    "slow",
];
/// Words that start with one of the stems, but name an enzyme.
const UNSIGNED_WORDS: [&str; 2] = ["reductase", "inducible"];
/// Nouns that reverse the sign of their verb: if loss of A increases B, then A decreases B.
const LOSS_NOUNS: [&str; 8] =
    ["loss", "knockdown", "knockout", "silencing", "deletion", "deficiency", "depletion", "ablation"];

/// Only this many tokens before the second mention, and around the pair, are read.
const MAX_BETWEEN_TOKENS: usize = 12;
const MAX_OUTER_TOKENS: usize = 4;

/// The direction in which one node of a pair changes with the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// "A activates B", or "A is elevated in B".
    Increases,
    /// "A inhibits B", or "A protects against B".
    Decreases,
}

impl Effect {
    /// Returns the name that queries show.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Increases => "increases",
            Self::Decreases => "decreases",
        }
    }

    fn reverse(self) -> Self {
        match self {
            Self::Increases => Self::Decreases,
            Self::Decreases => Self::Increases,
        }
    }
}

fn get_word_effect(tokens: &PairTokens, index: usize) -> Option<Effect> {
    let word = tokens.get_word(index);
    let is_hyphenated = tokens.get_word_before(index, 1) == "-";
    let modifier = tokens.get_word_before(index, 1 + usize::from(is_hyphenated));
    match modifier {
        "up" if word.starts_with("regulat") => Some(Effect::Increases),
        "over" if word.starts_with("express") => Some(Effect::Increases),
        "down" if word.starts_with("regulat") => Some(Effect::Decreases),
        // In "A inhibits C-induced B", the participle belongs to C.
        _ if (is_hyphenated && modifier != MENTION) || UNSIGNED_WORDS.contains(&word) => None,
        _ if DECREASING_STEMS.iter().any(|stem| word.starts_with(stem)) => Some(Effect::Decreases),
        _ => INCREASING_STEMS.iter().any(|stem| word.starts_with(stem)).then_some(Effect::Increases),
    }
}

/// Returns the sign of the words between the mentions, or else of the nearest signed word around them.
pub(crate) fn detect_effect(tokens: &PairTokens) -> Option<Effect> {
    let PairTokens { first, second, .. } = *tokens;
    let between = (first + 1).max(second.saturating_sub(MAX_BETWEEN_TOKENS))..second;
    // "Blocks the activation of" decreases, and so does "enhances the inhibition of".
    let effect = between.filter_map(|index| get_word_effect(tokens, index)).reduce(|effect, next| match next {
        Effect::Increases => effect,
        Effect::Decreases => next,
    });
    let outer = (1..=MAX_OUTER_TOKENS).flat_map(|distance| [second + distance, first.wrapping_sub(distance)]);
    let Some(effect) = effect else { return outer.into_iter().find_map(|index| get_word_effect(tokens, index)) };
    let is_loss = LOSS_NOUNS.contains(&tokens.get_word(first + 1))
        || (tokens.get_word_before(first, 1) == "of" && LOSS_NOUNS.contains(&tokens.get_word_before(first, 2)));
    Some(if is_loss { effect.reverse() } else { effect })
}
