//! A candidate's sentence as lower-case tokens, with one token for each of its two mentions.

use std::ops::Range;

use crate::candidate_view::CandidateView;
use crate::masked::{find_hyphenated_suffix, for_each_token};

/// The token of either mention. Tokenization never yields it.
pub(crate) const MENTION: &str = "<mention>";

/// The tokens of a candidate. Bracketed asides are dropped unless they contain a mention, and `n't` is `not`.
pub(crate) struct PairTokens<'a> {
    pub words: Vec<&'a str>,
    /// The index of the earlier mention.
    pub first: usize,
    /// The index of the later mention.
    pub second: usize,
}

impl<'a> PairTokens<'a> {
    /// `lowercase_text` must be `view.text` in ASCII lower case.
    pub fn new(view: &CandidateView, lowercase_text: &'a str) -> Self {
        let mut mentions = [view.source.span, view.target.span];
        mentions.sort();
        let (mut words, mut indices) = (Vec::with_capacity(lowercase_text.len() / 4), [0; 2]);
        for (index, segment) in view.compute_segments().into_iter().enumerate() {
            append_tokens(&mut words, segment.slice_text(lowercase_text));
            if let Some(mention) = mentions.get(index) {
                indices[index] = words.len();
                words.push(MENTION);
                if let Some(suffix) = find_hyphenated_suffix(mention.slice_text(lowercase_text)) {
                    words.extend(["-", suffix]);
                }
            }
        }
        Self { words, first: indices[0], second: indices[1] }
    }

    /// Returns the token at `index`, or an empty string if there is none.
    pub fn get_word(&self, index: usize) -> &'a str {
        self.words.get(index).copied().unwrap_or("")
    }

    /// Returns the token `distance` before `index`, or an empty string if there is none.
    pub fn get_word_before(&self, index: usize, distance: usize) -> &'a str {
        self.get_word(index.wrapping_sub(distance))
    }

    /// Returns the indices of the tokens between the mentions.
    pub fn get_between_range(&self) -> Range<usize> {
        self.first + 1..self.second
    }

    /// Removes the tokens in `range`, which must contain no mention.
    pub fn remove_range(&mut self, range: Range<usize>) {
        for mention in [&mut self.first, &mut self.second].into_iter().filter(|mention| **mention >= range.end) {
            *mention -= range.len();
        }
        self.words.drain(range);
    }
}

fn append_tokens<'a>(words: &mut Vec<&'a str>, text: &'a str) {
    let (start, mut open_brackets) = (words.len(), Vec::new());
    for_each_token(text, |token| match (token, &mut words[start..]) {
        ("(", _) => open_brackets.push(words.len()),
        (")", _) => words.truncate(open_brackets.pop().unwrap_or(words.len())),
        ("[" | "]", _) => {}
        ("t", [.., verb, apostrophe @ ("'" | "’")]) if verb.ends_with('n') => {
            *verb = match *verb {
                "can" => "can",
                "won" => "will",
                contracted => &contracted[..contracted.len() - 1],
            };
            *apostrophe = "not";
        }
        _ => words.push(token),
    });
}
