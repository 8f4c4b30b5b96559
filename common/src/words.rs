//! Word splitting. Stored models and candidate ids depend on it.

use std::ops::Range;

/// Iterates over the words of `text`: its maximal runs of alphanumeric characters.
#[inline]
pub fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Iterates over the byte range of each of [`split_words`].
#[inline]
pub fn iter_word_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    split_words(text).map(|word| {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        start..start + word.len()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_alphanumeric_runs() {
        assert_eq!(Vec::from_iter(split_words(" IL-6, Sjögren’s")), ["IL", "6", "Sjögren", "s"]);
        assert_eq!(Vec::from_iter(iter_word_ranges("(é) ab")), [1..3, 5..7]);
    }
}
