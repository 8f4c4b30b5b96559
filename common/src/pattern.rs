//! A regular expression anchored at both ends, with the semantics of `=~`.

use std::sync::OnceLock;

use regex_automata::meta;
use regex_syntax::hir::{Dot, Hir, HirKind, Look, Repetition};

/// A parsed regular expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(Hir);

impl Pattern {
    /// Parses `expression`, or returns the syntax error's message.
    pub fn new(expression: &str) -> Result<Self, String> {
        regex_syntax::parse(expression).map(Self).map_err(|error| match error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            other => other.to_string(),
        })
    }

    /// Matches `literal`, preceded by any text if `any_prefix` and followed by any text if `any_suffix`.
    pub fn from_literal(literal: &str, any_prefix: bool, any_suffix: bool) -> Self {
        let wildcard = |enabled: bool| if enabled { build_wildcard(Dot::AnyChar) } else { Hir::empty() };
        Self(Hir::concat(vec![wildcard(any_prefix), Hir::literal(literal.as_bytes()), wildcard(any_suffix)]))
    }

    /// Compiles the pattern. Fails if the automaton exceeds the size limit.
    pub fn compile(&self) -> Result<CompiledPattern, String> {
        Ok(CompiledPattern {
            single_line_regex: meta::Builder::new()
                .build_from_hir(&self.to_search_hir())
                .map_err(|_| "it needs too much memory")?,
            anchored_hir: Hir::concat(vec![Hir::look(Look::Start), self.0.clone(), Hir::look(Look::End)]),
            multi_line_regex: OnceLock::new(),
        })
    }

    /// Returns the equivalent unanchored search for single-line text: a leading or trailing `.*` is removed.
    pub fn to_search_hir(&self) -> Hir {
        let mut parts = match self.0.kind() {
            HirKind::Concat(parts) => parts.clone(),
            _ => vec![self.0.clone()],
        };
        if parts.last().is_some_and(is_wildcard) {
            parts.pop();
        } else {
            parts.push(Hir::look(Look::End));
        }
        if parts.first().is_some_and(is_wildcard) {
            parts.remove(0);
        } else {
            parts.insert(0, Hir::look(Look::Start));
        }
        Hir::concat(parts)
    }
}

fn build_wildcard(dot: Dot) -> Hir {
    Hir::repetition(Repetition { min: 0, max: None, greedy: true, sub: Box::new(Hir::dot(dot)) })
}

fn is_wildcard(part: &Hir) -> bool {
    matches!(part.kind(), HirKind::Repetition(Repetition { min: 0, max: None, sub, .. })
        if [Dot::AnyChar, Dot::AnyCharExceptLF].into_iter().any(|dot| **sub == Hir::dot(dot)))
}

/// A compiled [`Pattern`].
pub struct CompiledPattern {
    /// Unanchored, so that the search can use a prefilter and stop at the first match.
    single_line_regex: meta::Regex,
    anchored_hir: Hir,
    multi_line_regex: OnceLock<meta::Regex>,
}

impl CompiledPattern {
    /// Returns whether the pattern matches all of `text`.
    pub fn is_match(&self, text: &str) -> bool {
        if !text.contains('\n') {
            return self.single_line_regex.is_match(text);
        }
        let compile = || {
            let regex = meta::Builder::new()
                .configure(meta::Config::new().nfa_size_limit(None))
                .build_from_hir(&self.anchored_hir);
            regex.expect("it differs from the compiled single-line regex by only two repetitions")
        };
        self.multi_line_regex.get_or_init(compile).is_match(text)
    }
}
