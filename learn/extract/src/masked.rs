//! A normal form of a candidate's sentence, for patterns that relate words to its two mentions.
//!
//! Tokens are in lower case, each with one space before and after it, and the mentions are `SOURCE` and `TARGET`.
//! Brackets are dropped, and so is whatever they enclose unless that is one of the two mentions.

use std::ops::Range;

use surmise_common::iter_word_ranges;

use crate::candidate_view::CandidateView;

/// Calls `visit` with each word and punctuation mark of `text`.
pub(crate) fn for_each_token<'a>(text: &'a str, mut visit: impl FnMut(&'a str)) {
    let mut separator_start = 0;
    for word in iter_word_ranges(text).chain([Range { start: text.len(), end: text.len() }]) {
        let separator = &text[separator_start..word.start];
        separator.matches(|character: char| !character.is_whitespace()).for_each(&mut visit);
        separator_start = word.end;
        if !word.is_empty() {
            visit(&text[word]);
        }
    }
}

/// Returns the last part of a `mention` such as "insulin-induced": some taggers annotate the whole compound.
pub(crate) fn find_hyphenated_suffix(mention: &str) -> Option<&str> {
    let (_, last) = mention.rsplit_once('-')?;
    let is_word = last.len() > 4 && last.bytes().all(|byte| byte.is_ascii_lowercase());
    (is_word && ["ed", "ent", "ant", "ing", "ive", "ble", "fic"].iter().any(|suffix| last.ends_with(suffix)))
        .then_some(last)
}

pub(crate) fn mask_sentence(view: &CandidateView) -> String {
    let mut mentions = [("SOURCE ", view.source), ("TARGET ", view.target)];
    if !view.is_source_first() {
        mentions.reverse();
    }
    let mut masked = String::with_capacity(view.text.len() + view.text.len() / 4 + 16);
    masked.push(' ');
    for (index, gap) in view.compute_segments().into_iter().enumerate() {
        append_tokens(&mut masked, gap.slice_text(view.text));
        if let Some((marker, mention)) = mentions.get(index) {
            masked.push_str(marker);
            if let Some(word) = find_hyphenated_suffix(mention.span.slice_text(view.text)) {
                masked.extend(["- ", word, " "]);
            }
        }
    }
    masked
}

fn append_tokens(masked: &mut String, text: &str) {
    let start = masked.len();
    let mut open_brackets = Vec::new();
    for_each_token(text, |token| match token {
        "(" => open_brackets.push(masked.len()),
        ")" => masked.truncate(open_brackets.pop().unwrap_or(masked.len())),
        "[" | "]" => {}
        _ if token.is_ascii() => masked.extend([token, " "]),
        _ => masked.extend([&token.to_lowercase(), " "]),
    });
    masked[start..].make_ascii_lowercase();
}
