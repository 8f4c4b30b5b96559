//! The variables that a rule's condition can read.

use surmise_extract::CandidateView;
use surmise_query::datum::{Datum, Type};

/// A variable in the scope of a rule.
pub(crate) struct RuleVariable {
    pub name: &'static str,
    pub value_type: Type,
    pub read: fn(&CandidateView) -> Datum,
}

impl RuleVariable {
    const fn new(name: &'static str, value_type: Type, read: fn(&CandidateView) -> Datum) -> Self {
        Self { name, value_type, read }
    }
}

/// The variables that precede the strings of `Field::BY_NAME` in a rule's scope. The node variables come first.
pub(crate) const VARIABLES: [RuleVariable; 7] = [
    RuleVariable::new("source", Type::Node, |view| Datum::Node(view.source.node)),
    RuleVariable::new("target", Type::Node, |view| Datum::Node(view.target.node)),
    RuleVariable::new("distance", Type::Int, |view| view.count_words_between().into()),
    RuleVariable::new("source_first", Type::Bool, |view| view.is_source_first().into()),
    RuleVariable::new("mentions", Type::List, |view| view.iter_other_mentions().collect()),
    RuleVariable::new("pos", Type::List, |view| view.iter_pos_tags().map_or(Datum::Null, Iterator::collect)),
    RuleVariable::new("dependency_path", Type::String, |view| view.compute_dependency_path().into()),
];
pub(crate) const NODE_VARIABLE_COUNT: usize = 2;
