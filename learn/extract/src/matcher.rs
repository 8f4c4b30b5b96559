//! Matches all the patterns that rules apply to one field in a single pass over it.
//!
//! A pattern must match the whole text, so rules write `.*word.*`. A DFA for many such patterns would have to track
//! which have matched, in exponentially many states. So a leading or trailing `.*` is removed and the rest is searched
//! for. That is exact for single-line ASCII text. For other text an approximate DFA, without assertions, acts as a
//! prefilter, and each pattern that it reports is verified individually.

use std::sync::OnceLock;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::{Input, MatchKind, PatternSet};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look};
use surmise_common::{Error, Result};

use surmise_common::{CompiledPattern, Pattern};

/// The lazy DFA's cache capacity, per thread and field.
const CACHE_BYTES: usize = 16 << 20;
const NFA_SIZE_LIMIT_BYTES: usize = 64 << 20;

/// Restricts `hir` to ASCII text, or if `approximate` returns a superset of it for any text. Both are far smaller than
/// with Unicode classes, which makes the DFA's states cheap to build.
fn simplify_hir(hir: &Hir, approximate: bool) -> Hir {
    let simplify_all = |parts: &[Hir]| parts.iter().map(|part| simplify_hir(part, approximate)).collect();
    match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            let mut narrowed = ClassUnicode::new([ClassUnicodeRange::new('\0', '\x7f')]);
            narrowed.intersect(class);
            if approximate && !class.is_ascii() {
                narrowed.push(ClassUnicodeRange::new('\u{80}', char::MAX));
            }
            Hir::class(Class::Unicode(narrowed))
        }
        HirKind::Look(Look::Start | Look::End) => hir.clone(),
        HirKind::Look(_) if approximate => Hir::empty(),
        HirKind::Look(look) => Hir::look(match look {
            Look::WordUnicode => Look::WordAscii,
            Look::WordUnicodeNegate => Look::WordAsciiNegate,
            Look::WordStartUnicode => Look::WordStartAscii,
            Look::WordEndUnicode => Look::WordEndAscii,
            Look::WordStartHalfUnicode => Look::WordStartHalfAscii,
            Look::WordEndHalfUnicode => Look::WordEndHalfAscii,
            other => *other,
        }),
        HirKind::Repetition(repetition) => Hir::repetition(repetition.with(simplify_hir(&repetition.sub, approximate))),
        HirKind::Capture(capture) => simplify_hir(&capture.sub, approximate),
        HirKind::Concat(parts) => Hir::concat(simplify_all(parts)),
        HirKind::Alternation(parts) => Hir::alternation(simplify_all(parts)),
        HirKind::Empty | HirKind::Literal(_) | HirKind::Class(Class::Bytes(_)) => hir.clone(),
    }
}

fn size_limit_error(error: impl std::fmt::Display) -> Error {
    Error::query(format!("the rules' patterns are too large to compile: {error}. Use smaller repetition counts"))
}

fn build_dfa(patterns: &[Pattern], approximate: bool) -> Result<DFA> {
    let search_hirs: Vec<Hir> =
        patterns.iter().map(|pattern| simplify_hir(&pattern.to_search_hir(), approximate)).collect();
    let config = thompson::Config::new()
        .which_captures(thompson::WhichCaptures::None)
        .nfa_size_limit(Some(NFA_SIZE_LIMIT_BYTES));
    let nfa =
        thompson::Compiler::new().configure(config).build_many_from_hir(&search_hirs).map_err(size_limit_error)?;
    let config = DFA::config().match_kind(MatchKind::All).cache_capacity(CACHE_BYTES).skip_cache_capacity_check(true);
    DFA::builder().configure(config).build_from_nfa(nfa).map_err(size_limit_error)
}

/// A set of patterns, compiled together.
pub(crate) struct MultiPatternMatcher {
    patterns: Vec<Pattern>,
    exact: DFA,
    approximate: OnceLock<Result<DFA>>,
    compiled_patterns: Vec<OnceLock<Result<CompiledPattern>>>,
}

/// The per-thread mutable state of a [`MultiPatternMatcher`].
pub(crate) struct MatcherCache {
    exact: Cache,
    approximate: Option<Cache>,
    matched: PatternSet,
}

impl MultiPatternMatcher {
    pub fn new(patterns: Vec<Pattern>) -> Result<Self> {
        let compiled_patterns = patterns.iter().map(|_| OnceLock::new()).collect();
        Ok(Self { exact: build_dfa(&patterns, false)?, approximate: OnceLock::new(), compiled_patterns, patterns })
    }

    pub fn create_cache(&self) -> MatcherCache {
        MatcherCache {
            exact: self.exact.create_cache(),
            approximate: None,
            matched: PatternSet::new(self.patterns.len()),
        }
    }

    /// Sets `matches[i]` to whether pattern `i` matches all of `text`.
    pub fn match_all(&self, text: &str, cache: &mut MatcherCache, matches: &mut [bool]) -> Result<()> {
        let is_single_ascii_line = text.is_ascii() && !text.contains('\n');
        let (dfa, dfa_cache) = if is_single_ascii_line {
            (&self.exact, &mut cache.exact)
        } else {
            let approximate =
                self.approximate.get_or_init(|| build_dfa(&self.patterns, true)).as_ref().map_err(Error::clone)?;
            (approximate, cache.approximate.get_or_insert_with(|| approximate.create_cache()))
        };
        cache.matched.clear();
        dfa.try_which_overlapping_matches(dfa_cache, &Input::new(text), &mut cache.matched)
            .map_err(size_limit_error)?;
        matches.fill(false);
        for index in cache.matched.iter().map(|id| id.as_usize()) {
            let compile = || self.patterns[index].compile().map_err(size_limit_error);
            matches[index] = is_single_ascii_line
                || self.compiled_patterns[index].get_or_init(compile).as_ref().map_err(Error::clone)?.is_match(text);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use regex_automata::meta;

    use super::*;

    #[test]
    fn matches_agree_with_individual_regexes() {
        let expressions = [
            r"(?i).*\b(linked|tied) to\b.*",
            r"(?s).*to.*",
            r".*",
            r"",
            r"\s*\w+ .*",
            r".*\w{2}",
            r"is|.*to",
            r".*\Bo\b.*?",
            r"(?i).*[α-ω]k.*",
            r"(?m).*\n^to.*",
        ];
        let texts =
            ["", "is", " is Linked to ", "élinked to", "é tied to", "tied to\nit", "a\nto", "Βk to", "unlinked to"];
        let matcher =
            MultiPatternMatcher::new(expressions.iter().map(|text| Pattern::new(text).unwrap()).collect()).unwrap();
        let (mut cache, mut matches) = (matcher.create_cache(), [false; 10]);
        for text in texts {
            matcher.match_all(text, &mut cache, &mut matches).unwrap();
            let matches_reference =
                |expression| meta::Regex::new(&format!(r"\A(?:{expression})\z")).unwrap().is_match(text);
            assert_eq!(matches, expressions.map(matches_reference), "{text:?}");
            let compiled = |expression| Pattern::new(expression).unwrap().compile().unwrap().is_match(text);
            assert_eq!(matches, expressions.map(compiled), "{text:?}");
        }
    }
}
