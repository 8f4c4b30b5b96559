//! Text-only rule conditions, evaluated together without the query engine.

use regex_automata::util::pool::Pool;
use surmise_common::{ExecutionContext, Pattern, Result};

use crate::article::Article;
use crate::candidate_view::Field;
use crate::candidates::Candidates;
use crate::matcher::{MatcherCache, MultiPatternMatcher};

/// A non-nullable predicate on a candidate. `P` is the representation of a pattern on a field.
#[derive(Clone, Debug)]
pub enum Condition<P = (Field, Pattern)> {
    /// A field matches a pattern.
    Matches(P),
    /// At least this many words lie between the mentions.
    DistanceAtLeast(i64),
    /// The source is mentioned first.
    SourceFirst,
    /// The sentence has a parse.
    Parsed,
    /// Negation.
    Not(Box<Self>),
    /// Conjunction; true if empty.
    All(Vec<Self>),
    /// Disjunction; false if empty.
    Any(Vec<Self>),
}

/// Identifies a pattern within the matcher of one field.
struct PatternSlot {
    field_index: usize,
    pattern_index: usize,
}

/// The compiled patterns of one field.
struct FieldMatcher {
    field: Field,
    matcher: MultiPatternMatcher,
    pattern_count: usize,
}

type CacheFactory = Box<dyn Fn() -> Vec<Option<MatcherCache>> + Send + Sync>;

/// Conditions whose patterns are compiled into one matcher for each field.
pub struct ConditionSet {
    conditions: Vec<Condition<PatternSlot>>,
    matchers: Vec<FieldMatcher>,
    /// DFA states are built lazily, so the caches are reused across batches.
    cache_pool: Pool<Vec<Option<MatcherCache>>, CacheFactory>,
}

fn assign_slots(condition: Condition, fields: &mut Vec<(Field, Vec<Pattern>)>) -> Condition<PatternSlot> {
    fn find_or_insert<T>(items: &mut Vec<T>, predicate: impl Fn(&T) -> bool, create: impl FnOnce() -> T) -> usize {
        items.iter().position(predicate).unwrap_or_else(|| {
            items.push(create());
            items.len() - 1
        })
    }
    let mut assign_all = |parts: Vec<Condition>| parts.into_iter().map(|part| assign_slots(part, fields)).collect();
    match condition {
        Condition::All(parts) => Condition::All(assign_all(parts)),
        Condition::Any(parts) => Condition::Any(assign_all(parts)),
        Condition::Not(inner) => Condition::Not(Box::new(assign_slots(*inner, fields))),
        Condition::DistanceAtLeast(words) => Condition::DistanceAtLeast(words),
        Condition::SourceFirst => Condition::SourceFirst,
        Condition::Parsed => Condition::Parsed,
        Condition::Matches((field, pattern)) => {
            let field_index = find_or_insert(fields, |(existing, _)| *existing == field, || (field, Vec::new()));
            let pattern_index =
                find_or_insert(&mut fields[field_index].1, |existing| *existing == pattern, || pattern.clone());
            Condition::Matches(PatternSlot { field_index, pattern_index })
        }
    }
}

struct CandidateAttributes {
    matches: Vec<Vec<bool>>,
    distance: i64,
    source_first: bool,
    has_parse: bool,
}

impl CandidateAttributes {
    fn satisfies(&self, condition: &Condition<PatternSlot>) -> bool {
        match condition {
            Condition::Matches(slot) => self.matches[slot.field_index][slot.pattern_index],
            Condition::DistanceAtLeast(words) => self.distance >= *words,
            Condition::SourceFirst => self.source_first,
            Condition::Parsed => self.has_parse,
            Condition::Not(inner) => !self.satisfies(inner),
            Condition::All(parts) => parts.iter().all(|part| self.satisfies(part)),
            Condition::Any(parts) => parts.iter().any(|part| self.satisfies(part)),
        }
    }
}

impl ConditionSet {
    /// Compiles `conditions`.
    pub fn new(conditions: impl IntoIterator<Item = Condition>) -> Result<Self> {
        let mut fields = Vec::new();
        let conditions = conditions.into_iter().map(|condition| assign_slots(condition, &mut fields)).collect();
        let count = fields.len();
        let compile = |(field, patterns): (Field, Vec<Pattern>)| {
            let pattern_count = patterns.len();
            Ok(FieldMatcher { field, matcher: MultiPatternMatcher::new(patterns)?, pattern_count })
        };
        let matchers = fields.into_iter().map(compile).collect::<Result<_>>()?;
        Ok(Self { conditions, matchers, cache_pool: Pool::new(Box::new(move || (0..count).map(|_| None).collect())) })
    }

    /// Returns, for each condition, the ascending row indices of the `candidates` that satisfy it.
    pub fn find_matching_rows(
        &self,
        articles: &[Article],
        candidates: &Candidates,
        context: &ExecutionContext,
    ) -> Result<Vec<Vec<u32>>> {
        let mut cache = self.cache_pool.get();
        let matches = self.matchers.iter().map(|matcher| vec![false; matcher.pattern_count]).collect();
        let mut attributes = CandidateAttributes { matches, distance: 0, source_first: false, has_parse: false };
        let mut rows = vec![Vec::new(); self.conditions.len()];
        for (row, candidate) in candidates.rows.iter().enumerate() {
            // One candidate takes time proportional to the length of its sentence, which is unbounded.
            context.check_cancelled()?;
            let view = candidates.get_view(articles, row);
            let same_sentence = row > 0 && candidates.rows[row - 1].sentence == candidate.sentence;
            for (index, FieldMatcher { field, matcher, .. }) in self.matchers.iter().enumerate() {
                if !(same_sentence && *field == Field::Text) {
                    let cache = cache[index].get_or_insert_with(|| matcher.create_cache());
                    matcher.match_all(&view.get_field(*field), cache, &mut attributes.matches[index])?;
                }
            }
            (attributes.distance, attributes.source_first) =
                (view.count_words_between() as i64, view.is_source_first());
            attributes.has_parse = view.iter_pos_tags().is_some();
            for (condition, rows) in self.conditions.iter().zip(&mut rows) {
                if attributes.satisfies(condition) {
                    rows.push(row as u32);
                }
            }
        }
        Ok(rows)
    }
}
