//! The normal form of a name, in which case, accents, ligatures and the spelling of Greek letters do not matter.

use icu_normalizer::DecomposingNormalizerBorrowed;

use crate::article::Span;

/// The names of the letters from α to ω, which include the final sigma.
const GREEK_LETTER_NAMES: [&str; 25] = [
    "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu", "nu", "xi",
    "omicron", "pi", "rho", "sigma", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega",
];
/// The letters that are written both inside a word and apart from it, as in "NF-kappaB" and "NF-kappa B".
const AFFIX_LETTER_NAMES: [&str; 11] =
    ["alpha", "beta", "gamma", "delta", "epsilon", "zeta", "theta", "kappa", "lambda", "sigma", "omega"];

fn is_combining_mark(character: char) -> bool {
    ('\u{300}'..='\u{36f}').contains(&character)
}

/// Yields the runs of letters, digits and accents in `text`, except the s of a possessive.
pub(super) fn iter_word_spans(text: &str) -> impl Iterator<Item = Span> {
    let words = text.split(|character: char| !character.is_alphanumeric() && !is_combining_mark(character));
    words.filter(|word| !word.is_empty()).filter_map(move |word| {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        let is_possessive = word == "s" && text[..start].ends_with(['\'', '’']);
        (!is_possessive).then(|| Span::new(start, start + word.len()))
    })
}

/// Appends `word` to `key` in normal form. No space precedes a number or surrounds a Greek letter, so that IL-1β equals
/// IL1 beta.
pub(super) fn append_normalized(key: &mut String, word: &str) {
    let start = key.len();
    if word.is_ascii() {
        key.push_str(word);
        key[start..].make_ascii_lowercase();
    } else {
        let decomposed = DecomposingNormalizerBorrowed::new_nfkd().normalize_iter(word.chars());
        for letter in decomposed.filter(|letter| !is_combining_mark(*letter)).flat_map(char::to_lowercase) {
            match letter {
                'α'..='ω' => key.push_str(GREEK_LETTER_NAMES[letter as usize - 'α' as usize]),
                'ß' => key.push_str("ss"),
                'ø' => key.push('o'),
                'ł' => key.push('l'),
                'æ' => key.push_str("ae"),
                'œ' => key.push_str("oe"),
                _ => key.push(letter),
            }
        }
    }
    let (previous, appended) = key.split_at(start);
    let is_joined = previous.is_empty()
        || (previous.ends_with(char::is_alphabetic) && appended.starts_with(|c: char| c.is_ascii_digit()))
        || AFFIX_LETTER_NAMES.iter().any(|name| previous.ends_with(name) || appended.starts_with(name));
    if !is_joined {
        key.insert(start, ' ');
    }
}

pub(super) fn normalize_name(name: &str) -> String {
    let mut key = String::new();
    iter_word_spans(name).for_each(|word| append_normalized(&mut key, word.slice_text(name)));
    key
}

/// Whether a text may have a word boundary at the byte `index` of the normalized `key`.
pub(super) fn is_possible_boundary(key: &str, index: usize) -> bool {
    key.split_at_checked(index).is_some_and(|(before, after)| {
        after.is_empty()
            || after.starts_with(|c: char| c == ' ' || c.is_ascii_digit())
            || AFFIX_LETTER_NAMES.iter().any(|name| before.ends_with(name) || after.starts_with(name))
    })
}

pub(super) fn has_greek_letter(key: &str) -> bool {
    AFFIX_LETTER_NAMES.iter().any(|name| key.contains(name))
}

pub(super) fn is_greek_letter(word: &str) -> bool {
    AFFIX_LETTER_NAMES.contains(&normalize_name(word).as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_name_have_one_key() {
        for spellings in [
            &["NF-κB", "NF-kappaB", "NF kappa B", "NFκB"][..],
            &["IL-1β", "IL1 beta", "il-1beta"],
            &["Sjögren's syndrome", "Sjogren syndrome", "Sjo\u{308}gren syndrome"],
            &["dune ﬁbrosis", "Dune Fibrosis"],
            &["β₂ receptor", "beta-2 receptor"],
        ] {
            let keys = Vec::from_iter(spellings.iter().map(|spelling| normalize_name(spelling)));
            assert!(keys.iter().all(|key| *key == keys[0]), "{keys:?}");
        }
    }
}
