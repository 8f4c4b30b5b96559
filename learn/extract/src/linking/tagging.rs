//! Matches names in plain text. An abbreviation that the text defines stands for its long form in the whole article.

use std::cell::LazyCell;

use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Result};

use super::abbreviations::{Abbreviation, find_abbreviations};
use super::biomedical::{is_plausible_name, is_protein_head_noun};
use super::gazetteer::{Gazetteer, GazetteerEntry, NameCase, NameMatch};
use super::names::{is_greek_letter, iter_word_spans};
use super::{EndpointNode, EntityMention, MentionLinker};
use crate::article::{Article, Span};

/// Function words that are also node names. In upper case they are as likely to be part of a heading.
const FUNCTION_WORDS: &[&str] = &["AN", "AND", "ARE", "AS", "AT", "BY", "FOR", "IN", "IS", "OF", "ON", "TO", "WAS"];
const HYPHENS: [&str; 3] = ["-", "‐", "‑"];
/// An abbreviation has at most this many words, like "5-HT-2A".
const MAX_ABBREVIATION_WORDS: usize = 3;
/// The longest spelling of an ion before its charge, like "Ca(2".
const MAX_ION_BYTES: usize = 4;

/// The nodes that the two forms of an abbreviation name.
pub(super) struct ResolvedAbbreviation {
    /// Those of the longest name that the long form ends with.
    pub long_form_entities: Vec<EndpointNode>,
    /// Those of the short form, if the long form could be their name too.
    pub short_form_entities: Vec<EndpointNode>,
}

/// The words of one sentence, with a gazetteer.
struct SentenceTagger<'a> {
    text: &'a str,
    words: Vec<Span>,
    gazetteer: &'a Gazetteer,
    proper_names: [bool; 2],
    abbreviations: &'a FxHashMap<&'a str, Vec<EndpointNode>>,
}

impl SentenceTagger<'_> {
    fn get_word(&self, index: usize) -> &str {
        self.words.get(index).map_or("", |word| word.slice_text(self.text))
    }

    /// Returns the text between the word at `index` and the one before it.
    fn get_separator(&self, index: usize) -> &str {
        let neighbours = self.words.get(index.wrapping_sub(1)).zip(self.words.get(index));
        neighbours.map_or("", |(previous, word)| &self.text[previous.end as usize..word.start as usize])
    }

    /// Returns the longest name or defined abbreviation that starts at the word `index`.
    fn match_name(&self, index: usize) -> NameMatch {
        let is_lower = self.get_word(index).starts_with(char::is_lowercase);
        let accepts = |entry: &GazetteerEntry| {
            !(is_lower && entry.case == NameCase::Capitalised && self.proper_names[entry.entity.endpoint])
        };
        let mut name = self.gazetteer.find_longest_match(self.text, &self.words[index..], accepts);
        let ends =
            self.words[index..].iter().take(MAX_ABBREVIATION_WORDS).zip(1..).skip(name.word_count.saturating_sub(1));
        for (word, word_count) in ends.filter(|_| !self.abbreviations.is_empty()) {
            if let Some(entities) =
                self.abbreviations.get(&self.text[self.words[index].start as usize..word.end as usize])
            {
                name = NameMatch { word_count, entities: entities.clone() };
            }
        }
        name
    }

    /// Whether the name in the words `start..end` is only part of a longer one: "SPC-A1", "alpha-SMA", "Ca2+" or
    /// "insulin-like". `follows_name` is whether a name ends just before it, as in the complex "ARV1-ARV2".
    fn is_inside_longer_name(&self, start: usize, end: usize, follows_name: bool) -> bool {
        let span = Span { start: self.words[start].start, end: self.words[end - 1].end };
        let (name, previous, next) =
            (span.slice_text(self.text), self.get_word(start.wrapping_sub(1)), self.get_word(end));
        let [has_prefix, has_suffix] = [start, end].map(|index| HYPHENS.contains(&self.get_separator(index)));
        let is_symbol_part = |word: &str| {
            is_greek_letter(word) || word.contains(|c: char| c.is_ascii_digit()) || !word.contains(char::is_lowercase)
        };
        if has_suffix && next == "like" {
            return true;
        }
        if NameCase::from_name(name) != NameCase::Symbol {
            return self.get_separator(end) == " " && is_protein_head_noun(next);
        }
        let is_ion = name.len() <= MAX_ION_BYTES && name.contains(char::is_lowercase);
        (is_ion && self.text[span.end as usize..].starts_with(['+', '⁺']))
            || (has_prefix && !follows_name && is_symbol_part(previous))
            || (has_suffix && is_symbol_part(next) && self.match_name(end).word_count == 0)
    }
}

impl MentionLinker {
    pub(super) fn resolve_abbreviation(
        &self,
        article: &Article,
        definition: Abbreviation,
        gazetteer: &Gazetteer,
    ) -> ResolvedAbbreviation {
        let [short_form, long_form] =
            [definition.short_form, definition.long_form].map(|span| span.slice_text(&article.text));
        let suffixes =
            iter_word_spans(long_form).map(|word| gazetteer.find_by_name(&long_form[word.start as usize..], |_| true));
        let long_form_entities = { suffixes }.find(|entities| !entities.is_empty()).unwrap_or_default();
        // A node's own multiword name would have matched the long form, and two letters are too ambiguous to trust.
        let is_plausible = |entry: &GazetteerEntry| {
            let fits_label = || is_plausible_name(&self.endpoints[entry.entity.endpoint].label, long_form);
            short_form.len() > 2
                && !gazetteer.has_multiword_name(entry.entity.node)
                && (short_form.contains(|c: char| c.is_ascii_digit()) || fits_label() != Some(false))
        };
        ResolvedAbbreviation {
            long_form_entities,
            short_form_entities: gazetteer.find_by_name(short_form, is_plausible),
        }
    }

    pub(super) fn tag_article(
        &self,
        article: &Article,
        proper_names: [bool; 2],
        context: &ExecutionContext,
    ) -> Result<Vec<EntityMention>> {
        let (gazetteer, definitions) = (self.get_gazetteer(context)?, find_abbreviations(article));
        let mut abbreviations = FxHashMap::default();
        for definition in &definitions {
            context.check_cancelled()?;
            let ResolvedAbbreviation { long_form_entities, short_form_entities } =
                self.resolve_abbreviation(article, *definition, gazetteer);
            let entities = if long_form_entities.is_empty() { short_form_entities } else { long_form_entities };
            abbreviations.entry(definition.short_form.slice_text(&article.text)).or_insert(entities);
        }
        // "Tumor" is no mention in "tumor necrosis factor (TNF)".
        let is_inside_long_form = |span: Span| {
            let next = definitions.get(definitions.partition_point(|definition| definition.long_form.end <= span.end));
            next.is_some_and(|definition| definition.long_form.contains(span))
        };
        let mut mentions = Vec::new();
        for sentence in &article.sentences {
            let text = sentence.slice_text(&article.text);
            let words = iter_word_spans(text).collect();
            let tagger = SentenceTagger { text, words, gazetteer, proper_names, abbreviations: &abbreviations };
            let (is_heading, mut index, mut follows_name) =
                (LazyCell::new(|| !text.contains(char::is_lowercase)), 0, false);
            while index < tagger.words.len() {
                context.check_cancelled_periodically(index)?;
                let NameMatch { word_count, entities } = tagger.match_name(index);
                let is_function_word = || FUNCTION_WORDS.contains(&tagger.get_word(index)) && *is_heading;
                if word_count > 0
                    && !is_function_word()
                    && !tagger.is_inside_longer_name(index, index + word_count, follows_name)
                {
                    let (start, end) =
                        (tagger.words[index].start as usize, tagger.words[index + word_count - 1].end as usize);
                    for entity in entities {
                        let span = Span::new(start, end + gazetteer.match_suffix_length(entity.node, &text[end..]));
                        let is_excluded = self.learned_aliases.is_excluded(entity, &text[start..end])
                            || is_inside_long_form(span.shift_by(sentence.start));
                        mentions.extend(
                            (!is_excluded).then(|| EntityMention { span: span.shift_by(sentence.start), entity }),
                        );
                    }
                }
                (index, follows_name) = (index + word_count.max(1), word_count > 0);
            }
        }
        Ok(mentions)
    }
}
