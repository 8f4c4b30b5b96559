//! Finds the abbreviations that a text defines, by the algorithm of Schwartz and Hearst (2003).

use crate::article::{Article, Span};

const MAX_SHORT_FORM_CHARS: usize = 12;
/// A long form is searched for in at most this many bytes for each character of the short form.
const LONG_FORM_BYTES_PER_CHAR: usize = 24;

/// A definition such as `hazard ratio (HR)` or `hazard ratio [HR]`. The spans are in the article's text.
#[derive(Clone, Copy)]
pub(super) struct Abbreviation {
    pub short_form: Span,
    pub long_form: Span,
}

/// Returns the definitions in `article`, in order.
pub(super) fn find_abbreviations(article: &Article) -> Vec<Abbreviation> {
    let definitions = article.sentences.iter().flat_map(|sentence| {
        let text = sentence.slice_text(&article.text);
        let definitions =
            text.match_indices(['(', '[']).filter_map(move |(bracket, _)| parse_definition(text, bracket));
        definitions.map(|Abbreviation { short_form, long_form }| Abbreviation {
            short_form: short_form.shift_by(sentence.start),
            long_form: long_form.shift_by(sentence.start),
        })
    });
    definitions.collect()
}

fn parse_definition(text: &str, bracket: usize) -> Option<Abbreviation> {
    let rest = text[bracket + 1..].trim_start();
    let is_terminator = |(_, c): &(usize, char)| matches!(c, ')' | ']' | ';' | ',' | ':');
    let short_form = rest[..rest.char_indices().take(MAX_SHORT_FORM_CHARS).find(is_terminator)?.0].trim_end();
    if short_form.len() < 2 || !short_form.contains(char::is_uppercase) || short_form.contains(' ') {
        return None;
    }
    // The short form's letters must occur in order, and the first must start a word.
    let letters = Vec::from_iter(short_form.chars().filter(char::is_ascii_alphabetic));
    let before = text[..bracket].trim_end();
    let window = before.char_indices().rev().take(LONG_FORM_BYTES_PER_CHAR * short_form.len());
    let (mut window, mut start) = (window.take_while(|(_, c)| !matches!(c, '(' | '[' | ';')), None);
    for (index, letter) in letters.iter().enumerate().rev() {
        let starts_word = |offset: usize| !before[..offset].ends_with(char::is_alphanumeric);
        start =
            Some(window.find(|(offset, c)| c.eq_ignore_ascii_case(letter) && (index > 0 || starts_word(*offset)))?.0);
    }
    let (long_form, short_start) = (Span::new(start?, before.len()), text.len() - rest.len());
    let word_count = long_form.slice_text(text).split_whitespace().count();
    (word_count <= 2 * short_form.len() && long_form.slice_text(text).len() > short_form.len())
        .then(|| Abbreviation { short_form: Span::new(short_start, short_start + short_form.len()), long_form })
}
