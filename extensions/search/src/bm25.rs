//! Evaluates a full-text query, and scores its matches with BM25. A phrase or a prefix counts as one term.

use surmise_common::{ExecutionContext, Result};
use surmise_storage::{IndexedText, Occurrence, TextIndexReader};

use crate::text_query::{Presence, QueryClause, TextQuery};

/// BM25's term-frequency saturation.
const K1: f64 = 1.2;
/// BM25's document-length normalization.
const B: f64 = 0.75;
/// Sorts after every letter and digit.
const MAX_CHARACTER: &str = "\u{10ffff}";

pub(crate) struct SearchHit {
    pub text: IndexedText,
    pub score: f64,
}

/// Returns the `limit` best matches of `query`, the best first.
pub(crate) fn search_index(
    reader: &TextIndexReader,
    query: &TextQuery,
    limit: usize,
    context: &ExecutionContext,
) -> Result<Vec<SearchHit>> {
    let matches = QueryEvaluator { reader, context }.evaluate_query(query, None)?;
    let mut hits: Vec<_> = matches
        .into_iter()
        .map(|TextMatch { text_index, score }| SearchHit { text: reader.locate_text(text_index), score })
        .collect();
    let compare_hits = |a: &SearchHit, b: &SearchHit| b.score.total_cmp(&a.score).then(a.text.cmp(&b.text));
    if limit < hits.len() {
        hits.select_nth_unstable_by(limit, compare_hits);
        hits.truncate(limit);
    }
    hits.sort_unstable_by(compare_hits);
    Ok(hits)
}

struct TextMatch {
    text_index: u32,
    score: f64,
}

/// Its methods return matches and occurrences in ascending order.
struct QueryEvaluator<'a> {
    reader: &'a TextIndexReader<'a>,
    context: &'a ExecutionContext,
}

impl QueryEvaluator<'_> {
    fn evaluate_query(&self, query: &TextQuery, field: Option<usize>) -> Result<Vec<TextMatch>> {
        let Self { reader, context } = *self;
        let occurrences = match *query {
            TextQuery::Group(ref clauses) => return self.evaluate_group(clauses, field),
            TextQuery::Phrase(ref words) => self.find_phrase(words)?,
            TextQuery::Prefix(word) => {
                // The stem of a complete word may be shorter than the word.
                let (prefix, stem) = (word.to_lowercase(), reader.analyzer.to_term(word));
                let mut occurrences =
                    reader.find_occurrences(&*prefix..=&(prefix.clone() + MAX_CHARACTER), |_| true, context)?;
                occurrences.extend(reader.find_occurrences(
                    &*stem..=&stem,
                    |term| !term.starts_with(&prefix),
                    context,
                )?);
                occurrences.sort();
                occurrences
            }
            TextQuery::Fuzzy { word, max_distance } => return self.evaluate_fuzzy(word, max_distance, field),
        };
        Ok(self.score_occurrences(occurrences, field))
    }

    fn find_phrase(&self, words: &[&str]) -> Result<Vec<Occurrence>> {
        let mut starts = Vec::new();
        for (offset, word) in (0..).zip(words) {
            let term = self.reader.analyzer.to_term(word);
            let occurrences = self.reader.find_occurrences(&*term..=&term, |_| true, self.context)?;
            let is_continued = |start: &Occurrence| {
                occurrences
                    .binary_search(&Occurrence { position: start.position.saturating_add(offset), ..*start })
                    .is_ok()
            };
            if offset == 0 { starts = occurrences } else { starts.retain(is_continued) }
        }
        Ok(starts)
    }

    /// Each edit halves the score. A text scores as its closest spelling.
    fn evaluate_fuzzy(&self, word: &str, max_distance: usize, field: Option<usize>) -> Result<Vec<TextMatch>> {
        let spellings = [word.to_lowercase(), self.reader.analyzer.to_term(word)];
        let is_within = |term: &str, distance: usize| {
            spellings.iter().any(|spelling| {
                term.chars().count().abs_diff(spelling.chars().count()) <= distance
                    && strsim::osa_distance(term, spelling) <= distance
            })
        };
        let find_within =
            |distance| self.reader.find_occurrences(""..=MAX_CHARACTER, |term| is_within(term, distance), self.context);
        let mut matches = self.score_occurrences(find_within(max_distance)?, field);
        for distance in 0..max_distance {
            let closer = self.score_occurrences(find_within(distance)?, field);
            let is_farther = |found: &&mut TextMatch| {
                closer.binary_search_by_key(&found.text_index, |close| close.text_index).is_err()
            };
            matches.iter_mut().filter(is_farther).for_each(|found| found.score /= 2.0);
        }
        Ok(matches)
    }

    fn score_occurrences(&self, mut occurrences: Vec<Occurrence>, field: Option<usize>) -> Vec<TextMatch> {
        occurrences.retain(|occurrence| field.is_none_or(|field| occurrence.field() == field));
        let (text_count, word_count) = (self.reader.text_count as f64, self.reader.word_count as f64);
        let runs = || occurrences.chunk_by(|a, b| a.text_index == b.text_index);
        let idf = ((text_count + 1.0) / (runs().count() as f64 + 0.5)).ln();
        let score_run = |run: &[Occurrence]| {
            let (text_index, frequency) = (run[0].text_index, run.len() as f64);
            let relative_length = f64::from(self.reader.get_length(text_index)) * text_count / word_count;
            TextMatch {
                text_index,
                score: idf * frequency * (K1 + 1.0) / (frequency + K1 * (1.0 - B + B * relative_length)),
            }
        };
        runs().map(score_run).collect()
    }

    fn evaluate_group(&self, clauses: &[QueryClause], field: Option<usize>) -> Result<Vec<TextMatch>> {
        let (mut entries, mut memory) = (Vec::new(), self.context.reserve_memory(0)?);
        for clause in clauses {
            let matches = self.evaluate_query(&clause.query, clause.field.or(field))?;
            memory.grow(3 * size_of::<(TextMatch, Presence)>() * matches.len())?;
            entries.extend(
                matches
                    .into_iter()
                    .map(|found| (TextMatch { score: found.score * clause.boost, ..found }, clause.presence)),
            );
        }
        entries.sort_by_key(|(found, _)| found.text_index);
        let required_count = clauses.iter().filter(|clause| clause.presence == Presence::Required).count();
        let combine_entries = |entries: &[(TextMatch, Presence)]| {
            let count_entries = |expected| entries.iter().filter(|(_, presence)| *presence == expected).count();
            let is_match =
                count_entries(Presence::Required) == required_count && count_entries(Presence::Excluded) == 0;
            is_match.then(|| TextMatch {
                text_index: entries[0].0.text_index,
                score: entries.iter().map(|(found, _)| found.score).sum(),
            })
        };
        Ok(entries.chunk_by(|a, b| a.0.text_index == b.0.text_index).filter_map(combine_entries).collect())
    }
}
