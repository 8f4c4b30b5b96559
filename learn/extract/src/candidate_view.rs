//! A view of a candidate for rules and classifiers: its sentence's segments, other mentions and parse.

use std::borrow::Cow;
use std::ops::Range;

use crate::article::{Article, Span, Token};
use crate::candidates::{Candidate, LinkedMention, Sentence};
/// Bounds the traversal of a malformed parse, which may contain a cycle.
const MAX_PARSE_DEPTH: usize = 256;

/// A string field of a candidate that patterns can match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// The sentence.
    Text,
    /// The text before the first mention.
    Before,
    /// The text between the mentions.
    Between,
    /// The text after the second mention.
    After,
    /// The text of the source mention.
    SourceMention,
    /// The text of the target mention.
    TargetMention,
    /// The sentence as lower-case tokens between spaces, with `SOURCE` and `TARGET` for the mentions.
    Masked,
}

impl Field {
    /// Every field, with its name in rules.
    pub const BY_NAME: [(&str, Self); 7] = [
        ("text", Self::Text),
        ("before", Self::Before),
        ("between", Self::Between),
        ("after", Self::After),
        ("source_mention", Self::SourceMention),
        ("target_mention", Self::TargetMention),
        ("masked", Self::Masked),
    ];
}

/// Returns the spans of `text` before, between and after two `mentions`.
pub(crate) fn compute_segments(text: &str, mentions: [Span; 2]) -> [Span; 3] {
    let (first, second) = (mentions[0].min(mentions[1]), mentions[0].max(mentions[1]));
    let last = Span { start: first.end.max(second.end), end: text.len() as u32 };
    [Span { start: 0, end: first.start }, Span { start: first.end.min(second.start), end: second.start }, last]
}

/// A candidate with references to its text.
#[derive(Clone, Copy)]
pub struct CandidateView<'a> {
    /// The article that contains it.
    pub article: &'a Article,
    /// The sentence.
    pub text: &'a str,
    /// The source's mention in the sentence.
    pub source: LinkedMention,
    /// The target's mention in the sentence.
    pub target: LinkedMention,
    sentence: &'a Sentence,
}

impl<'a> CandidateView<'a> {
    pub(crate) fn new(article: &'a Article, sentence: &'a Sentence, candidate: &Candidate) -> Self {
        let text = sentence.span.slice_text(&article.text);
        Self { article, text, source: candidate.source, target: candidate.target, sentence }
    }

    /// Whether the source is mentioned before the target.
    pub fn is_source_first(&self) -> bool {
        self.source.span <= self.target.span
    }

    /// Returns the spans before, between and after the mentions. The middle one is empty if the mentions overlap.
    pub(crate) fn compute_segments(&self) -> [Span; 3] {
        compute_segments(self.text, [self.source.span, self.target.span])
    }

    /// Returns the value of `field`.
    pub fn get_field(&self, field: Field) -> Cow<'a, str> {
        let segment = |index: usize| self.compute_segments()[index].slice_text(self.text);
        Cow::Borrowed(match field {
            Field::Text => self.text,
            Field::Before => segment(0),
            Field::Between => segment(1),
            Field::After => segment(2),
            Field::SourceMention => self.source.span.slice_text(self.text),
            Field::TargetMention => self.target.span.slice_text(self.text),
            Field::Masked => return Cow::Owned(crate::masked::mask_sentence(self)),
        })
    }

    /// Returns the number of words between the mentions, ignoring punctuation so that tokenisation has no effect.
    pub fn count_words_between(&self) -> usize {
        self.compute_segments()[1]
            .slice_text(self.text)
            .split_whitespace()
            .filter(|word| word.contains(char::is_alphanumeric))
            .count()
    }

    pub(crate) fn iter_other_spans(&self) -> impl Iterator<Item = Span> {
        let own_spans = [self.source.span, self.target.span];
        self.sentence
            .mentions
            .iter()
            .copied()
            .filter(move |span| !own_spans.iter().any(|own_spans| own_spans.overlaps(*span)))
    }

    /// Yields the text of the sentence's other mentions.
    pub fn iter_other_mentions(&self) -> impl Iterator<Item = &'a str> {
        let text = self.text;
        self.iter_other_spans().map(move |span| span.slice_text(text))
    }

    /// The part of speech of each word of the sentence, if it has a parse.
    pub fn iter_pos_tags(&self) -> Option<impl Iterator<Item = &'a str>> {
        let words = &self.article.parse[self.find_token_range(self.sentence.span)];
        (!words.is_empty()).then(|| words.iter().map(|word| word.pos.as_str()))
    }

    /// Returns the dependencies from the source to the target, each as `head|relation|dependent`, in lower case and
    /// with `start_entity` and `end_entity` for the endpoints. Returns `None` unless a parse connects them.
    pub fn compute_dependency_path(&self) -> Option<String> {
        let (source_ancestors, target_ancestors) =
            (self.collect_ancestors(self.source)?, self.collect_ancestors(self.target)?);
        let (ascent, common_ancestor) =
            source_ancestors.iter().enumerate().find(|(_, word)| target_ancestors.contains(word))?;
        let descent = target_ancestors.iter().position(|word| word == common_ancestor)?;
        let parse = &self.article.parse;
        let name = |word: usize| match word {
            _ if word == source_ancestors[0] => "start_entity",
            _ if word == target_ancestors[0] => "end_entity",
            _ => parse[word].span.slice_text(&self.article.text),
        };
        let steps = source_ancestors[..=ascent].windows(2).chain(target_ancestors[..=descent].windows(2).rev());
        let steps: Vec<String> =
            steps.map(|step| [name(step[1]), &parse[step[0]].relation, name(step[0])].join("|")).collect();
        Some(steps.join(" ").to_lowercase())
    }

    /// Returns the token indices of the head word of `mention` and of its ancestors.
    fn collect_ancestors(&self, mention: LinkedMention) -> Option<Vec<usize>> {
        let parse = &self.article.parse;
        let words = self.find_token_range(mention.span.shift_by(self.sentence.span.start));
        let head_of = |word: &usize| parse[*word].head.map(|head| head as usize);
        let head = words.clone().rfind(|word| head_of(word).is_none_or(|head| !words.contains(&head)))?;
        Some(std::iter::successors(Some(head), head_of).take(parse.len().min(MAX_PARSE_DEPTH)).collect())
    }

    fn find_token_range(&self, span: Span) -> Range<usize> {
        let parse: &[Token] = &self.article.parse;
        let start = parse.partition_point(|word| word.span.end <= span.start);
        start..start + parse[start..].partition_point(|word| word.span.start < span.end)
    }
}
