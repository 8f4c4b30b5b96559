//! Decides whether a sentence asserts, suggests, only investigates or denies a relation between two mentions.
//!
//! As in NegEx (Chapman et al. 2001), a cue has a scope that ends at a clause boundary. A cue counts for a pair only if
//! its scope covers the words that link the two mentions, so one sentence can assert one pair and deny another.

mod effect;
mod exclusion;
mod lexicon;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use effect::Effect;
pub(crate) use effect::detect_effect;
use lexicon::*;

use crate::pair_tokens::PairTokens;

/// Cues are searched for within this many tokens of a mention, which bounds the time for a long sentence.
const MAX_CUE_DISTANCE: usize = 60;
/// The maximum number of tokens between the mentions of one noun phrase, as in "A, a potent inhibitor of B".
const MAX_NOUN_PHRASE_TOKENS: usize = 9;

/// What a sentence claims about a pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stance {
    /// No cue qualifies the sentence. It may still state no relation, or another one.
    #[default]
    Asserted,
    /// "A may cause B."
    Speculative,
    /// "We tested whether A causes B."
    Investigated,
    /// "A does not cause B."
    Denied,
}

impl Stance {
    /// Returns the name that queries show.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Asserted => "asserted",
            Self::Speculative => "speculative",
            Self::Investigated => "investigated",
            Self::Denied => "denied",
        }
    }
}

/// The result of [`detect_stance`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StanceAnalysis {
    pub stance: Stance,
    /// Whether the sentence has a negation whose scope excludes the pair.
    pub has_unrelated_negation: bool,
}

/// Returns the stance towards the pair, and rewrites `tokens` as the affirmative statement about it: without the cue
/// that denies it, and without phrases such as "but not C".
pub(crate) fn detect_stance(tokens: &mut PairTokens) -> StanceAnalysis {
    let exclusions = exclusion::remove_exclusions(tokens);
    let sentence = ClassifiedTokens::new(tokens);
    let denial = sentence.find_denial();
    let stance = if sentence.is_noun_phrase() {
        Stance::Asserted
    } else if sentence.is_open_question() {
        Stance::Investigated
    } else if denial.is_some() || exclusions.excludes_mention {
        Stance::Denied
    } else if sentence.is_inquiry() {
        Stance::Investigated
    } else if sentence.is_hedged() {
        Stance::Speculative
    } else {
        Stance::Asserted
    };
    let has_negation = exclusions.excludes_other || tokens.words.iter().any(|word| matches!(*word, "no" | "not"));
    if let Some(cue) = denial.filter(|_| stance == Stance::Denied) {
        tokens.remove_range(cue..cue + 1);
    }
    StanceAnalysis { stance, has_unrelated_negation: has_negation && stance == Stance::Asserted }
}

/// Tokens with their word classes.
struct ClassifiedTokens<'a> {
    tokens: &'a PairTokens<'a>,
    classes: Vec<WordClasses>,
}

impl<'a> ClassifiedTokens<'a> {
    fn new(tokens: &'a PairTokens<'a>) -> Self {
        Self { tokens, classes: tokens.words.iter().map(|word| get_word_classes(word)).collect() }
    }

    fn has_class(&self, index: usize, classes: WordClasses) -> bool {
        self.classes.get(index).is_some_and(|actual| actual & classes != 0)
    }

    fn contains_class(&self, mut range: Range<usize>, classes: WordClasses) -> bool {
        range.any(|index| self.has_class(index, classes))
    }

    fn contains_word(&self, mut range: Range<usize>, words: &[&str]) -> bool {
        range.any(|index| words.contains(&self.tokens.get_word(index)))
    }

    /// Returns the indices before the second mention at which a cue can have the pair in its scope.
    fn get_leading_range(&self) -> Range<usize> {
        self.tokens.second.saturating_sub(MAX_CUE_DISTANCE)..self.tokens.second
    }

    fn get_trailing_range(&self) -> Range<usize> {
        self.tokens.second + 1..self.classes.len().min(self.tokens.second + MAX_CUE_DISTANCE)
    }

    /// Whether one mention modifies the other, as in "the A inhibitor B". That presupposes the relation, whatever the
    /// rest of the sentence denies or asks.
    fn is_noun_phrase(&self) -> bool {
        let range = self.tokens.get_between_range();
        let is_agent_noun = |word: &&str| {
            let singular = word.strip_suffix('s').unwrap_or(word);
            singular.len() > 5 && (singular.ends_with("tor") || singular.ends_with("ist"))
                || matches!(singular, "blocker" | "ligand" | "substrate")
        };
        let excluded = AUXILIARY | VERB | PREPOSITION | CONJUNCTION | NEGATION | HEDGE;
        if range.len() > MAX_NOUN_PHRASE_TOKENS
            || self.contains_class(range.clone(), excluded)
            || self.contains_word(range.clone(), &["and", "or"])
        {
            return false;
        }
        match &self.tokens.words[range] {
            ["-", participle] | ["-", participle, _] => participle.ends_with("ed"),
            [",", "a" | "an", ..] => true,
            between => between.iter().any(is_agent_noun),
        }
    }

    /// Whether a new clause starts at `index`.
    fn is_clause_boundary(&self, index: usize) -> bool {
        let (next, previous) = (self.tokens.get_word(index + 1), self.tokens.get_word_before(index, 1));
        let starts_predicate = self.has_class(index + 1, AUXILIARY | VERB | FINDING);
        match self.tokens.get_word(index) {
            "yet" => previous == ",",
            "however" => previous == "," && next != ",",
            "but" => !self.contains_word(index + 1..index + 3, &["also"]),
            "and" => starts_predicate || matches!(next, "that" | "we" | "thus" | "therefore") || previous == ",",
            "," => starts_predicate || next == "we" || (next.len() > 6 && next.ends_with("ting")),
            _ => self.has_class(index, CONJUNCTION),
        }
    }

    /// Whether the scope of a cue at `cue`, before the second mention, covers the words that link the mentions.
    fn covers_pair(&self, cue: usize) -> bool {
        let PairTokens { first, second, .. } = *self.tokens;
        if (cue + 1..second).any(|index| self.is_clause_boundary(index)) {
            return false;
        }
        // A cue in a fronted or a relative clause reaches only the comma that closes that clause.
        let clause_start = (0..cue).rev().take(MAX_CUE_DISTANCE).find(|index| self.tokens.get_word(*index) == ",");
        let clause_start = clause_start.map_or(0, |comma| comma + 1);
        let is_subordinate = self.has_class(clause_start, CONJUNCTION | PREPOSITION)
            && self.tokens.get_word(clause_start) != "but"
            || matches!(self.tokens.get_word(clause_start), "which" | "who" | "when" | "if");
        !(is_subordinate && self.contains_word(cue..if cue < first { first } else { second }, &[","]))
    }

    /// Whether the mentions are both in the subject of a verb at or after `index`.
    fn is_pair_subject(&self, index: usize) -> bool {
        let PairTokens { first, second, .. } = *self.tokens;
        !self.contains_class(first..second, AUXILIARY | VERB)
            && !self.contains_word(second..index, &["that", "which", "who"])
            && !(first..index).any(|index| self.is_clause_boundary(index))
    }

    fn is_negation(&self, index: usize) -> bool {
        let (previous, next) = (self.tokens.get_word_before(index, 1), self.tokens.get_word(index + 1));
        let is_negated = || self.contains_word(index.saturating_sub(3)..index, &["not", "no", "cannot", "little"]);
        match self.tokens.get_word(index) {
            "not" | "no" | "cannot" if self.is_double_negation(index) => false,
            "not" => !matches!(next, "only" | "just" | "merely" | "surprisingly" | "surprising" | "previously"),
            // "NO" is also nitric oxide, and "with no" modifies a noun.
            "no" => {
                next.starts_with(|c: char| c.is_alphabetic() || c == '<')
                    && !self.has_class(index + 1, AUXILIARY | PREPOSITION)
                    && !matches!(next, "and" | "production" | "synthase" | "release" | "donor" | "levels")
                    && (previous != "with" || self.contains_class(index + 1..index + 4, RELATION_NOUN))
            }
            "fail" | "fails" | "failed" | "failing" | "failure" => {
                next == "to" || (matches!(next, "as" | "in") && self.tokens.get_word(index) != "failure")
            }
            "rule" | "rules" | "ruled" | "ruling" => next == "out" && !is_negated(),
            "exclude" | "excludes" | "excluded" | "reject" | "rejects" | "rejected" => {
                !is_negated() && (next == "that" || self.contains_word(index + 1..index + 3, &["as", "hypothesis"]))
                    || !is_negated() && self.contains_class(index + 1..index + 5, RELATION_NOUN)
            }
            "against" => {
                matches!(previous, "argue" | "argues" | "argued" | "arguing" | "evidence" | "speak" | "speaks")
            }
            "independent" | "independently" => next == "of" && index > self.tokens.first,
            "inactive" | "inert" => matches!(next, "at" | "against" | "on" | "toward" | "towards"),
            "false" | "wrong" | "incorrect" => next == "that",
            "doubt" => !is_negated(),
            "similar" | "comparable" | "identical" | "same" => {
                self.contains_class(index.saturating_sub(2)..index, AUXILIARY)
                    && self.contains_word(index..index + 14, &["controls", "control", "placebo", "healthy"])
            }
            "without" if next.ends_with("ing") => true,
            _ if self.has_class(index, DIMINISHER) => {
                // "Lack of A binding causes B" describes a state, but "lack of binding" denies it.
                let noun = (index + 1..index + 4).find(|noun| self.has_class(*noun, RELATION_NOUN));
                noun.is_some_and(|noun| !(index..noun).contains(&self.tokens.first))
            }
            _ => self.has_class(index, NEGATION),
        }
    }

    /// Whether the negation at `index` cancels a second one, as in "cannot be excluded".
    fn is_double_negation(&self, index: usize) -> bool {
        self.contains_word(index + 1..index + 4, &["exclude", "excluded", "rule", "ruled", "doubt", "unlikely"])
    }

    /// Returns the index of a cue that denies the pair.
    fn find_denial(&self) -> Option<usize> {
        let leading = self.get_leading_range().rev().find(|index| self.is_negation(*index) && self.covers_pair(*index));
        leading.or_else(|| self.get_trailing_range().find(|index| self.is_trailing_denial(*index)))
    }

    /// Whether the token at `index`, after both mentions, denies what precedes it.
    fn is_trailing_denial(&self, index: usize) -> bool {
        let PairTokens { first, second, .. } = *self.tokens;
        let is_negation = self.is_negation(index);
        let is_retraction = self.has_class(index, RETRACTION) || self.tokens.get_word(index) == "ruled";
        if !is_negation && !is_retraction {
            return false;
        }
        // In "A and B are not linked to C", the complement is what is denied.
        let has_complement = self.contains_word(index + 1..index + 5, &["with", "to", "by"])
            && !self.contains_word(index + 1..index + 7, &["other", "another"]);
        if is_retraction {
            let is_predicate = self.contains_class(index.saturating_sub(4)..index, AUXILIARY)
                || self.contains_word(index.saturating_sub(4)..index, &["proved", "turned"]);
            let is_negated = self.contains_word(index.saturating_sub(3)..index, &["not", "cannot"]);
            let is_adjective = self.tokens.get_word(index).starts_with("un");
            return is_predicate && !is_negated && !(has_complement && is_adjective) && self.refers_to_pair(index);
        }
        if self.contains_class(index + 1..index + 5, CONFIRMATION) {
            return self.refers_to_pair(index);
        }
        let is_coordinated = self.contains_word(first..second, &["and"]) && second - first <= 4;
        let names_relation = self.contains_class(first.saturating_sub(5)..second + 3, RELATION_NOUN);
        let denies_existence = self.contains_class(index + 1..index + 4, FINDING | RELATION_NOUN)
            || self
                .contains_word(index + 1..index + 4, &["significant", "significance", "detected", "seen", "evident"]);
        self.is_pair_subject(index)
            && (is_coordinated && !has_complement || (names_relation || !has_complement) && denies_existence)
    }

    /// Whether the clause of the token at `index` is about the pair, or about "this" or "the finding".
    fn refers_to_pair(&self, index: usize) -> bool {
        let Some(boundary) = (self.tokens.second..index).rfind(|index| self.is_clause_boundary(*index)) else {
            return true;
        };
        let anaphors = ["this", "that", "it", "these", "we", "finding", "claim", "result", "report"];
        self.has_class(boundary + 1, AUXILIARY) || self.contains_word(boundary..index + 6, &anaphors)
    }

    /// Whether the sentence asks about the pair, or says that the answer is unknown.
    fn is_open_question(&self) -> bool {
        let is_cue = |index: usize| match self.tokens.get_word(index) {
            "whether" => self.tokens.get_word_before(index, 1) != "of" || self.tokens.first > index,
            "if" => self.has_class(index.wrapping_sub(1), INQUIRY),
            "known" | "clear" | "understood" | "established" | "studied" | "investigated" | "elucidated" => {
                self.contains_word(index.saturating_sub(3)..index, &["not", "little", "poorly", "never", "yet"])
            }
            "remains" | "remain" => self.tokens.get_word(index + 1) == "to",
            "unknown" => self.contains_class(index.saturating_sub(2)..index, AUXILIARY),
            _ => self.has_class(index, OPEN_QUESTION),
        };
        self.tokens.words.last() == Some(&"?")
            || self
                .get_leading_range()
                .any(|index| is_cue(index) && self.covers_pair(index) && self.lacks_result(index))
            || self.get_trailing_range().any(|index| is_cue(index) && self.is_pair_subject(index))
    }

    /// Whether the sentence only says that the pair was investigated.
    fn is_inquiry(&self) -> bool {
        let is_cue = |index: usize| {
            let is_verb = self.contains_class(index.saturating_sub(2)..index, AUXILIARY)
                || self.contains_word(index.saturating_sub(3)..index, &["we", "to", "study", "authors"]);
            self.has_class(index, INQUIRY) && is_verb && self.lacks_result(index)
        };
        self.get_leading_range().any(|index| is_cue(index) && self.covers_pair(index))
            || self.get_trailing_range().any(|index| is_cue(index) && self.is_pair_subject(index))
    }

    fn lacks_result(&self, cue: usize) -> bool {
        !self.contains_class(cue..self.get_trailing_range().end, FINDING)
    }

    fn is_hedged(&self) -> bool {
        let is_cue = |index: usize| match self.tokens.get_word(index) {
            "potential" | "candidate" => self.contains_word(index.saturating_sub(2)..index, &["a", "as", "are"]),
            // The month.
            "may" => {
                let follows_preposition = self.has_class(index.wrapping_sub(1), PREPOSITION);
                let previous = self.tokens.get_word_before(index, 1);
                let is_date = matches!(previous, "last" | "early" | "late" | "since" | "until" | "of")
                    || self.tokens.get_word(index + 1).starts_with(|c: char| c.is_ascii_digit());
                !follows_preposition && !is_date
            }
            // "Carriers were more likely to" reports a result.
            "likely" => !matches!(self.tokens.get_word_before(index, 1), "more" | "less"),
            "not" | "cannot" => self.is_double_negation(index),
            _ => self.has_class(index, HEDGE),
        };
        let is_about_pair = |index: usize| {
            let PairTokens { first, second, .. } = *self.tokens;
            self.is_pair_subject(index) && self.contains_word(first..second, &["and"])
        };
        self.get_leading_range().any(|index| is_cue(index) && self.covers_pair(index))
            || self.get_trailing_range().any(|index| is_cue(index) && is_about_pair(index))
    }
}
