//! Parses full-text queries. Every text is a valid query: what is not an operator is searched for as words.

use surmise_common::split_words;

/// Deeper parentheses are ignored.
const MAX_GROUP_DEPTH: usize = 32;
const MAX_EDIT_DISTANCE: usize = 2;

pub(crate) enum TextQuery<'a> {
    /// One word, or several adjacent ones.
    Phrase(Vec<&'a str>),
    Prefix(&'a str),
    Fuzzy {
        word: &'a str,
        max_distance: usize,
    },
    Group(Vec<QueryClause<'a>>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    Optional,
    Required,
    Excluded,
}

pub(crate) struct QueryClause<'a> {
    pub query: TextQuery<'a>,
    pub presence: Presence,
    /// The position of the only property that it searches.
    pub field: Option<usize>,
    pub boost: f64,
}

impl<'a> QueryClause<'a> {
    fn new(query: TextQuery<'a>) -> Self {
        Self { query, presence: Presence::Optional, field: None, boost: 1.0 }
    }
}

/// Parses optional words and `"phrases"`.
pub(crate) fn parse_words(text: &str) -> TextQuery<'_> {
    let mut phrases = Vec::new();
    for (position, part) in text.split('"').enumerate() {
        match position % 2 {
            0 => phrases.extend(split_words(part).map(|word| vec![word])),
            _ => phrases.push(split_words(part).collect()),
        }
    }
    TextQuery::Group(phrases.into_iter().map(TextQuery::Phrase).map(QueryClause::new).collect())
}

/// Parses Lucene's classic syntax, without ranges and regular expressions. `fields` are the indexed properties.
pub(crate) fn parse_query<'a>(text: &'a str, fields: &[&str]) -> TextQuery<'a> {
    TextQuery::Group(QueryParser { rest: text, fields }.parse_clauses(0))
}

struct QueryParser<'a, 'f> {
    rest: &'a str,
    fields: &'f [&'f str],
}

impl<'a> QueryParser<'a, '_> {
    fn consume(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn consume_keyword(&mut self, keyword: &str) -> bool {
        self.rest = self.rest.trim_start();
        let rest =
            self.rest.strip_prefix(keyword).filter(|rest| rest.starts_with(|c: char| c.is_whitespace() || c == '('));
        rest.map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn take_until(&mut self, is_end: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(is_end).unwrap_or(self.rest.len()));
        taken
    }

    /// Parses the number after `operator`. The outer `None` means that there is no operator.
    fn parse_modifier(&mut self, operator: &str) -> Option<Option<f64>> {
        self.consume(operator).then(|| self.take_until(|c| !c.is_ascii_digit() && c != '.').parse().ok())
    }

    /// `AND` binds tighter than `OR`, which is also implied between adjacent clauses.
    fn parse_clauses(&mut self, depth: usize) -> Vec<QueryClause<'a>> {
        let mut conjunctions: Vec<Vec<QueryClause>> = Vec::new();
        loop {
            let is_conjunct = self.consume_keyword("AND") || self.consume_keyword("&&");
            let _ = self.consume_keyword("OR") || self.consume_keyword("||");
            if self.rest.is_empty() || (self.consume(")") && depth > 0) {
                break;
            }
            match (self.parse_clause(depth), conjunctions.last_mut()) {
                (Some(clause), Some(conjunction)) if is_conjunct => conjunction.push(clause),
                (clause, _) => conjunctions.extend(clause.map(|clause| vec![clause])),
            }
        }
        let to_clause = |mut conjunction: Vec<QueryClause<'a>>| {
            if conjunction.len() == 1 {
                return conjunction.remove(0);
            }
            conjunction
                .iter_mut()
                .filter(|clause| clause.presence == Presence::Optional)
                .for_each(|clause| clause.presence = Presence::Required);
            QueryClause::new(TextQuery::Group(conjunction))
        };
        conjunctions.into_iter().map(to_clause).collect()
    }

    /// Returns `None` for a clause without words.
    fn parse_clause(&mut self, depth: usize) -> Option<QueryClause<'a>> {
        let presence = if self.consume_keyword("NOT") || self.consume("-") || self.consume("!") {
            Presence::Excluded
        } else if self.consume("+") {
            Presence::Required
        } else {
            Presence::Optional
        };
        let fields = self.fields;
        let field = fields.iter().position(|name| self.consume(&format!("{name}:")));
        let query = if self.consume("(") {
            (depth < MAX_GROUP_DEPTH).then(|| TextQuery::Group(self.parse_clauses(depth + 1)))
        } else {
            self.parse_term()
        };
        let boost = self.parse_modifier("^").flatten().unwrap_or(1.0);
        Some(QueryClause { query: query?, presence, field, boost })
    }

    fn parse_term(&mut self) -> Option<TextQuery<'a>> {
        let is_quoted = self.consume("\"");
        let text = self.take_until(|c| c == '"' || !is_quoted && (c.is_whitespace() || "()~^".contains(c)));
        let _ = is_quoted && self.consume("\"");
        let words: Vec<_> = split_words(text).collect();
        Some(match (&words[..], self.parse_modifier("~")) {
            ([], _) => return None,
            (&[word], Some(distance)) if !is_quoted => TextQuery::Fuzzy {
                word,
                // Lucene's older notation is a similarity below 1.
                max_distance: distance
                    .filter(|distance| distance.fract() == 0.0)
                    .map_or(MAX_EDIT_DISTANCE, |distance| MAX_EDIT_DISTANCE.min(distance as usize)),
            },
            (&[word], _) if !is_quoted && text.ends_with('*') => TextQuery::Prefix(word),
            _ => TextQuery::Phrase(words),
        })
    }
}
