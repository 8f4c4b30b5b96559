//! Rule-based sentence splitter for English, aware of the abbreviations of scientific writing.

use crate::article::Span;

/// Words whose full stop never ends a sentence.
const ABBREVIATIONS: &[&str] = &[
    "approx", "ca", "cf", "dr", "e.g", "eg", "eq", "eqs", "fig", "figs", "i.e", "ie", "mr", "mrs", "prof", "ref",
    "refs", "st", "suppl", "tab", "viz", "vol", "vs",
];

/// Words that start a new sentence even after an ambiguous abbreviation, such as "i.v." or "et al.".
const SENTENCE_STARTERS: &[&str] = &[
    "A",
    "After",
    "All",
    "Although",
    "An",
    "As",
    "At",
    "Both",
    "For",
    "Furthermore",
    "Here",
    "However",
    "In",
    "It",
    "Moreover",
    "No",
    "On",
    "Our",
    "The",
    "There",
    "These",
    "They",
    "This",
    "Thus",
    "To",
    "We",
    "When",
];

/// Returns the trimmed sentences in the `passage` of `text`. None ends inside one of `protected_spans`, which must be
/// sorted and disjoint.
pub(crate) fn split_sentences(text: &str, passage: Span, protected_spans: &[Span]) -> Vec<Span> {
    let mut sentences = Vec::new();
    let mut push_sentence = |start: usize, end: usize| {
        let trimmed = text[start..end].trim_start();
        if !trimmed.is_empty() {
            sentences.push(Span::new(end - trimmed.len(), end - trimmed.len() + trimmed.trim_end().len()));
        }
    };
    let text = &text[..passage.end as usize];
    let mut start = passage.start as usize;
    for (offset, byte) in text.bytes().enumerate().skip(start) {
        if !matches!(byte, b'.' | b'?' | b'!' | b'\n') || offset < start {
            continue;
        }
        let rest = text[offset + 1..].trim_start_matches([')', ']', '"', '\'', '”', '’']);
        let rest = skip_citation(&text[start..offset], rest);
        let (end, ends_sentence) = match byte {
            b'\n' => (offset, text[offset + 1..].trim_start_matches([' ', '\t', '\r']).starts_with('\n')),
            _ => (
                text.len() - rest.len(),
                rest.starts_with(char::is_whitespace) && is_sentence_boundary(&text[start..offset], rest),
            ),
        };
        let is_protected = || {
            let preceding = &protected_spans[..protected_spans.partition_point(|span| (span.start as usize) < end)];
            preceding.last().is_some_and(|span| end < span.end as usize)
        };
        if ends_sentence && !is_protected() {
            push_sentence(start, end);
            start = end;
        }
    }
    push_sentence(start, text.len());
    sentences
}

/// Returns `after` without a leading citation, as in `common.12,13 It` or `common.[3] It`. `before` precedes the period.
fn skip_citation<'a>(before: &str, after: &'a str) -> &'a str {
    let is_citation_part = |c: char| c.is_numeric() || matches!(c, ',' | '-' | '–' | '˒' | '⁻');
    let rest = match after.strip_prefix(['[', '(']) {
        Some(inner) => inner.trim_start_matches(|c| is_citation_part(c) || c == ' ').strip_prefix([']', ')']),
        // A number after a period also continues a decimal, a version or a name such as Nav1.7 or "p.12".
        None => {
            let last_word =
                before.trim_end_matches([')', ']']).rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or("");
            let is_word = last_word.len() > 1 && last_word.ends_with(char::is_alphabetic);
            (is_word || before.ends_with([')', ']'])).then(|| after.trim_start_matches(is_citation_part))
        }
    };
    let starts_sentence = |rest: &&str| rest.trim_start().starts_with(char::is_alphabetic);
    rest.filter(starts_sentence).unwrap_or(after)
}

/// Returns whether the punctuation mark between `before` and `after` ends a sentence.
fn is_sentence_boundary(before: &str, after: &str) -> bool {
    let mut words = before.rsplit(|c: char| c.is_whitespace() || matches!(c, '(' | '['));
    let (last, previous) = (words.next().unwrap_or(""), words.next().unwrap_or(""));
    let next = after.split_whitespace().next().unwrap_or("");
    let is_chemical_symbol = last == "Ca";
    if !is_chemical_symbol
        && last.chars().skip(1).all(|c| !c.is_uppercase())
        && ABBREVIATIONS.iter().any(|abbreviation| abbreviation.eq_ignore_ascii_case(last))
    {
        return false;
    }
    let is_dotted_abbreviation =
        last.contains('.') && last.split('.').all(|part| part.len() <= 2 && part.bytes().all(is_letter));
    if is_dotted_abbreviation
        || (last == "al" && previous == "et")
        || matches!(last, "etc" | "Inc" | "Ltd" | "sp" | "spp" | "resp")
    {
        return SENTENCE_STARTERS.contains(&next.trim_end_matches(','));
    }
    if is_initial(last) && is_name_continuation(previous, after) {
        return false;
    }
    if next.starts_with(|c: char| c.is_ascii_digit()) {
        return !matches!(last, "no" | "No" | "p" | "pp");
    }
    // A lower-case start is a new sentence only for a symbol such as p53 or mRNA.
    let is_symbol = next.chars().any(|c| c.is_uppercase() || c.is_ascii_digit());
    !next.starts_with(char::is_lowercase) || (is_symbol && last.len() > 1)
}

/// Whether a lone capital is the initial in "John F. Kennedy" or "by J. K. Rowling", and does not end "vitamin D."
fn is_name_continuation(previous: &str, after: &str) -> bool {
    let mut words = after.split_whitespace().take(4).enumerate();
    let Some((initials, surname)) = words.find(|(_, word)| !word.strip_suffix('.').is_some_and(is_initial)) else {
        return false;
    };
    let is_name = |word: &str| word.starts_with(char::is_uppercase) && word.contains(char::is_lowercase);
    let is_inside_name = previous.is_empty() || is_name(previous) || previous.strip_suffix('.').is_some_and(is_initial);
    (is_inside_name || initials > 0) && is_name(surname) && !SENTENCE_STARTERS.contains(&surname.trim_end_matches(','))
}

fn is_initial(word: &str) -> bool {
    word.strip_prefix(char::is_uppercase) == Some("")
}

fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphabetic()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split_text(text: &str) -> Vec<&str> {
        split_sentences(text, Span::new(0, text.len()), &[]).into_iter().map(|span| span.slice_text(text)).collect()
    }

    #[test]
    fn abbreviations_do_not_end_sentences() {
        let sentences = [
            "Smith et al. (2001) gave i.v. Aspirin to E. coli carriers (Fig. 2).",
            "p53 fell by 0.5 vs. Controls, e.g. The Few.",
            "It was given i.p.",
            "The rest lacked vitamin D.",
            "Was it \"safe?\"",
            "No",
        ];
        assert_eq!(split_text(&sentences.join(" ")), sentences);
    }

    #[test]
    fn initials_do_not_end_sentences() {
        let sentences = [
            "John F. Kennedy read books by J. K. Rowling and Dr. É. Zola.",
            "W. Smith chose Plan B.",
            "However, he lacked vitamin D.",
            "Patients had hepatitis B.",
            "S. aureus grew.",
        ];
        assert_eq!(split_text(&sentences.join(" ")), sentences);
    }

    #[test]
    fn citation_after_period_ends_sentence() {
        let sentences =
            ["It is common.12,13", "ARV1 rose.[3, 5-7]", "So did Nav1.7 Channels in Fig.2 Panels.¹²", "It is 0.5 Gy."];
        assert_eq!(split_text(&sentences.join(" ")), sentences);
    }

    #[test]
    fn blank_line_ends_sentence_but_line_break_does_not() {
        assert_eq!(split_text("A title\n\nOne\nsentence. "), ["A title", "One\nsentence."]);
    }

    #[test]
    fn mention_is_never_split() {
        let text = "They took Vit. C daily.";
        assert_eq!(split_sentences(text, Span::new(0, text.len()), &[Span::new(10, 16)]).len(), 1);
    }
}
