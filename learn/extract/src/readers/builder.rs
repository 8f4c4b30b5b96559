//! Assembles an article from passages and mentions with unreliable offsets.
//!
//! Offsets may count characters or bytes or be slightly off, and spellings may differ. Mention text takes precedence.

use std::ops::Range;

use rustc_hash::FxHashMap;
use surmise_common::Result;

use super::pubtator::parse_concept_ids;
use super::{ArticleEntry, MAX_BYTES, size_limit_error};
use crate::article::{Article, Concept, Mention, Span, Token};
use crate::char_offsets::CharOffsets;
use crate::sentences::split_sentences;

/// The maximum distance in bytes between a mention's declared and actual offsets.
const SEARCH_RADIUS: usize = 32;

pub(crate) struct ArticleBuilder {
    article: Article,
    passages: Vec<Span>,
    char_offsets: CharOffsets,
    /// The index of each concept, by its type and id.
    concept_indices: FxHashMap<Vec<u8>, u32>,
    /// The character offsets of the passages that were replaced by spaces.
    omitted_ranges: Vec<Range<usize>>,
    misaligned_count: usize,
}

impl ArticleBuilder {
    pub fn new(id: &str) -> Self {
        let article = Article { id: id.to_owned(), is_annotated: true, ..Article::default() };
        let (passages, char_offsets, concept_indices, omitted_ranges) = Default::default();
        Self { article, passages, char_offsets, concept_indices, omitted_ranges, misaligned_count: 0 }
    }

    pub fn id(&self) -> &str {
        &self.article.id
    }

    /// Returns the span of all the text appended so far.
    pub fn get_full_span(&self) -> Span {
        Span::new(0, self.article.text.len())
    }

    /// Appends `passage` and returns its span. No sentence crosses a passage boundary.
    pub fn append_passage(&mut self, passage: &str) -> Result<Span> {
        let text = &mut self.article.text;
        if text.len() + passage.len() > MAX_BYTES {
            return Err(size_limit_error("the article"));
        }
        if !self.passages.is_empty() {
            text.push(' ');
        }
        self.char_offsets.append(text.len(), passage);
        text.push_str(passage);
        let span = Span::new(text.len() - passage.len(), text.len());
        self.passages.push(span);
        Ok(span)
    }

    /// Appends a space for each character of `passage`, so that the offsets of later mentions stay valid.
    pub fn append_omitted_passage(&mut self, passage: &str) -> Result<()> {
        let span = self.append_passage(&" ".repeat(passage.chars().count()))?;
        let start = self.char_offsets.to_char_offset(span.start as usize);
        self.omitted_ranges.push(start..start + span.to_range().len());
        Ok(())
    }

    pub fn is_omitted(&self, char_offset: usize) -> bool {
        let index = self.omitted_ranges.partition_point(|range| range.end <= char_offset);
        self.omitted_ranges.get(index).is_some_and(|range| range.contains(&char_offset))
    }

    /// Returns the span of `mention_text`, whose declared offsets are `start..end`, relative to `region`.
    pub fn locate_mention(&self, region: Span, start: usize, end: usize, mention_text: &str) -> Option<Span> {
        let by_character = self.char_offsets.find_span(region, start, end);
        align_mention(region.slice_text(&self.article.text), start..end, by_character, mention_text)
            .map(|span| span.shift_by(region.start))
    }

    /// Adds a mention of each concept in `ids`. If `span` is `None`, increments `misaligned_count` instead.
    pub fn add_mention(&mut self, span: Option<Span>, entity_type: &str, ids: &str) {
        let Some(span) = span else {
            self.misaligned_count += 1;
            return;
        };
        let Article { concepts, mentions, .. } = &mut self.article;
        for id in parse_concept_ids(entity_type, ids) {
            // The separator never occurs in UTF-8.
            let key = [entity_type.as_bytes(), &[0xff], id.as_bytes()].concat();
            let concept = *self.concept_indices.entry(key).or_insert_with(|| {
                concepts.push(Concept { entity_type: entity_type.to_owned(), id: id.to_owned() });
                concepts.len() as u32 - 1
            });
            mentions.push(Mention { span, concept });
        }
    }

    pub fn finish(self, line: u64, parse: Vec<Token>) -> ArticleEntry {
        let Self { mut article, passages, mut misaligned_count, .. } = self;
        article.mentions.sort_unstable();
        article.mentions.dedup();
        let (mention_count, mut mention_spans) = (article.mentions.len(), Vec::<Span>::new());
        for &Mention { span, .. } in &article.mentions {
            match mention_spans.last_mut() {
                Some(last) if span.start < last.end => last.end = last.end.max(span.end),
                _ => mention_spans.push(span),
            }
        }
        let sentences: Vec<Span> =
            passages.iter().flat_map(|passage| split_sentences(&article.text, *passage, &mention_spans)).collect();
        article.mentions.retain(|mention| {
            let sentence = sentences.get(sentences.partition_point(|sentence| sentence.end <= mention.span.start));
            sentence.is_some_and(|sentence| sentence.contains(mention.span))
        });
        misaligned_count += mention_count - article.mentions.len();
        ArticleEntry { misaligned_count, ..ArticleEntry::new(line, Ok(Article { sentences, parse, ..article })) }
    }
}

/// `by_character` is the span that `offsets` select if they count characters.
fn align_mention(text: &str, offsets: Range<usize>, by_character: Option<Span>, mention_text: &str) -> Option<Span> {
    let Range { start, end } = offsets;
    let by_byte = text.get(start..end).filter(|selected| !selected.is_empty()).map(|_| Span::new(start, end));
    let matches_text = |span: &Span| span.slice_text(text).eq_ignore_ascii_case(mention_text);
    let search_nearby = || {
        let expected = by_character.map_or(start, |span| span.start as usize);
        (0..=SEARCH_RADIUS)
            .flat_map(|shift| [expected.checked_add(shift), expected.checked_sub(shift)])
            .flatten()
            .find(|offset| {
                !mention_text.is_empty() && text.get(*offset..).is_some_and(|rest| rest.starts_with(mention_text))
            })
            .map(|offset| Span::new(offset, offset + mention_text.len()))
    };
    let is_spelling_variant = |span: &Span| {
        let first = |word: &str| word.chars().next().map(|character| character.to_ascii_lowercase());
        let selected = span.slice_text(text);
        mention_text.is_empty()
            || !selected.is_ascii()
            || !mention_text.is_ascii()
            || first(selected) == first(mention_text)
    };
    let span = by_character.filter(matches_text).or(by_byte.filter(matches_text)).or_else(search_nearby);
    let span = span.or(by_character.filter(is_spelling_variant))?;
    let trimmed = span.slice_text(text).trim_start();
    let start = span.end as usize - trimmed.len();
    (!trimmed.is_empty()).then(|| Span::new(start, start + trimmed.trim_end().len()))
}
