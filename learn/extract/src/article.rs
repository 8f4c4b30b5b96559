//! The stored form of an article: text, sentences, concept mentions and an optional dependency parse.
//!
//! Nothing here refers to a node, so changes to the graph never invalidate an article.

use std::ops::Range;

use surmise_common::Result;

use crate::article_metadata::ArticleMetadata;
use crate::readers::ArticleBuilder;

/// A range of bytes in a text, on character boundaries.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// The first byte.
    pub start: u32,
    /// The byte after the last.
    pub end: u32,
}

impl Span {
    /// The bytes from `start` up to `end`.
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// Converts the character offsets `start..end` to a byte span. Returns `None` if empty or out of `text`'s bounds.
    pub fn from_char_offsets(text: &str, start: usize, end: usize) -> Option<Self> {
        if text.is_ascii() {
            return (start < end && end <= text.len()).then(|| Self::new(start, end));
        }
        let mut boundaries = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
        Some(Self::new(boundaries.nth(start)?, boundaries.nth(end.checked_sub(start)?.checked_sub(1)?)?))
    }

    /// Returns the start and end as character offsets in `text`.
    pub fn to_char_offsets(self, text: &str) -> [usize; 2] {
        let start = text[..self.start as usize].chars().count();
        [start, start + self.slice_text(text).chars().count()]
    }

    /// Returns the substring of `text` that the span covers.
    pub fn slice_text(self, text: &str) -> &str {
        &text[self.to_range()]
    }

    pub(crate) fn to_range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    pub(crate) fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// Returns the span with offsets relative to `outer.start`.
    pub(crate) fn relative_to(self, outer: Self) -> Self {
        Self { start: self.start - outer.start, end: self.end - outer.start }
    }

    pub(crate) fn shift_by(self, offset: u32) -> Self {
        Self { start: self.start + offset, end: self.end + offset }
    }
}

/// The entity that a mention refers to, as the input file identifies it.
#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct Concept {
    /// The mention's type, such as `Gene`.
    pub entity_type: String,
    /// The concept's id; empty if the file has none.
    pub id: String,
}

/// An occurrence of one concept in the text. A span annotated with several concepts has a mention for each.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mention {
    /// Its span in the article's text.
    pub span: Span,
    /// An index into [`Article::concepts`].
    pub concept: u32,
}

/// A word of a dependency parse.
#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct Token {
    /// Its span in the article's text.
    pub span: Span,
    /// Its part of speech.
    pub pos: String,
    /// The index of the token that governs it; none for a root.
    pub head: Option<u32>,
    /// Its relation to the head.
    pub relation: String,
}

/// A document from which edges are extracted.
#[derive(Clone, Debug, Default, Hash, PartialEq, Eq)]
pub struct Article {
    /// The unique id; importing the same id again replaces the article.
    pub id: String,
    /// Its passages, joined by spaces.
    pub text: String,
    /// Sorted and non-overlapping. No mention crosses a sentence boundary.
    pub sentences: Vec<Span>,
    /// Whether the input file supplied the mentions. If not, they are found by matching node names.
    pub is_annotated: bool,
    /// In order of their spans.
    pub mentions: Vec<Mention>,
    /// The distinct concepts that the mentions refer to.
    pub concepts: Vec<Concept>,
    /// `(entity type, node label)` pairs that override the default mapping of that type.
    pub type_mappings: Vec<(String, String)>,
    /// In order of their spans; empty without a parse.
    pub parse: Vec<Token>,
    /// The date of publication in ISO 8601, as precise as the input gives it: `2019`, `2019-03` or `2019-03-27`.
    pub date: Option<String>,
    /// The other fields of the input, such as `journal`.
    pub metadata: ArticleMetadata,
}

impl Article {
    /// Builds an article from `passages`, such as a title and an abstract. No sentence crosses a passage boundary.
    pub fn from_passages(id: &str, passages: &[&str]) -> Result<Self> {
        let mut builder = ArticleBuilder::new(id);
        passages.iter().try_for_each(|passage| builder.append_passage(passage).map(drop))?;
        Ok(Self { is_annotated: false, ..builder.finish(0, Vec::new()).article? })
    }

    /// Builds an article whose `text` is a single sentence, without sentence splitting.
    pub fn from_sentence(id: String, text: String) -> Self {
        Self { id, sentences: vec![Span::new(0, text.len())], text, ..Self::default() }
    }

    /// Returns whether mentions of `entity_type` may link to nodes with `label`.
    pub fn maps_type_to_label(&self, entity_type: &str, label: &str) -> bool {
        let mut overrides = self.type_mappings.iter().filter(|(from, _)| from == entity_type).peekable();
        match overrides.peek() {
            Some(_) => overrides.any(|(_, to)| to == label),
            None => entity_type == label || crate::readers::get_default_labels(entity_type).contains(&label),
        }
    }

    /// Returns the article to store when `self` is imported and `existing` has the same id. Mentions, parses and
    /// bibliographic fields come in separate files, in any order, so each is retained when another is imported.
    #[must_use]
    pub fn merge_with_existing(mut self, existing: &Self) -> Self {
        self.date = self.date.or_else(|| existing.date.clone());
        if self.metadata.is_empty() {
            self.metadata = existing.metadata.clone();
        }
        if self.parse.is_empty() {
            if !self.is_annotated && existing.is_annotated && self.text == existing.text {
                return Self { date: self.date, metadata: self.metadata, ..existing.clone() };
            }
            self.parse = existing.align_parse(&self.text).unwrap_or_default();
        } else if !self.is_annotated
            && let Some(parse) = self.align_parse(&existing.text)
        {
            return Self { parse, ..existing.clone() };
        } else if !self.is_annotated && existing.is_annotated {
            // A parse of other words never replaces the mentions.
            return existing.clone();
        }
        self
    }

    /// Returns the parse with its spans aligned to `text`, or `None` unless `text` contains the parsed text, apart from
    /// whitespace. A parse often covers an abstract without its title.
    fn align_parse(&self, text: &str) -> Option<Vec<Token>> {
        fn collect_non_whitespace(text: &str) -> Vec<(usize, char)> {
            text.char_indices().filter(|(_, character)| !character.is_whitespace()).collect()
        }
        let (first_token, last_token) = (self.parse.first()?, self.parse.iter().max_by_key(|token| token.span.end)?);
        let parsed_range = first_token.span.start as usize..last_token.span.end as usize;
        let (mut from, to) = (collect_non_whitespace(&self.text), collect_non_whitespace(text));
        from.retain(|(offset, _)| parsed_range.contains(offset));
        let [parsed_text, compact_text] =
            [&from, &to].map(|characters| String::from_iter(characters.iter().map(|(_, character)| character)));
        let to = &to[compact_text[..compact_text.find(&parsed_text)?].chars().count()..];
        let rank = |byte: u32| from.partition_point(|(offset, _)| *offset < byte as usize);
        let align_span = |span: Span| {
            let (first, after) = (rank(span.start), rank(span.end));
            let start = to.get(first).map_or(text.len(), |(offset, _)| *offset);
            Span::new(start, if after > first { to[after - 1].0 + to[after - 1].1.len_utf8() } else { start })
        };
        Some(self.parse.iter().map(|token| Token { span: align_span(token.span), ..token.clone() }).collect())
    }
}
