//! Compiles rules, and computes their votes.
//!
//! A rule is split at its top-level `AND`s. Conjuncts that only match patterns or compare the distance form one
//! [`Condition`], and all of those run together. The query engine evaluates any other conjuncts on the rows that pass.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use surmise_common::{Error, ExecutionContext, Pattern, Result};
use surmise_extract::{Article, CandidateView, Candidates, Condition, ConditionSet, Field, LabelingFunctionInfo};
use surmise_query::compiled_expression::{CompiledExpression, parse_expression};
use surmise_query::datum::{Datum, Type};
use surmise_query::regex::parse_pattern;
use surmise_query::syntax::ast::{BinaryOperator, BooleanOperator, Expr, ExprKind, UnaryOperator};
use surmise_storage::Graph;

use crate::fingerprint::compute_fingerprint;
use crate::functions::{FunctionCall, FunctionVoteCache};
use crate::rule_syntax::Rule;
use crate::rule_variables::{NODE_VARIABLE_COUNT, VARIABLES};

/// For each rule, the ascending indexes of the candidates that it votes on.
pub(crate) type VoteColumns = Vec<Vec<u32>>;

struct CompiledRule {
    name: String,
    labeling_function: LabelingFunctionInfo,
    /// A necessary condition of the rule.
    prefilter: Condition,
    /// The whole rule, unless `prefilter` is equivalent to it.
    full_expression: Option<CompiledExpression>,
    /// The whole rule, if an application-defined function computes its votes.
    function: Option<FunctionCall>,
}

pub(crate) struct RuleSet {
    rules: Vec<CompiledRule>,
    /// Keyed by the rule indexes that they were compiled for.
    conditions_cache: Mutex<FxHashMap<Vec<usize>, Arc<ConditionSet>>>,
}

impl RuleSet {
    pub fn compile(rules: &[Rule], graph: &Graph, context: &ExecutionContext) -> Result<Self> {
        let compile = |Rule { name, vote, condition }: &Rule| {
            let syntax = parse_expression(condition, context)?;
            let parts = match &syntax.kind {
                ExprKind::Logic(BooleanOperator::And, parts) => &parts[..],
                _ => std::slice::from_ref(&syntax),
            };
            let filters: Vec<Condition> = parts.iter().filter_map(to_condition).collect();
            let function = FunctionCall::from_condition(&syntax);
            let needs_engine = filters.len() < parts.len() && function.is_none();
            let full_expression = needs_engine.then(|| compile_expression(condition, graph, context)).transpose()?;
            let labeling_function = LabelingFunctionInfo {
                polarity: *vote,
                reads_graph: full_expression.as_ref().is_some_and(CompiledExpression::reads_graph),
                condition_hash: compute_fingerprint(condition),
            };
            Ok(CompiledRule {
                name: name.clone(),
                labeling_function,
                prefilter: Condition::All(filters),
                full_expression,
                function,
            })
        };
        let compile_with_context =
            |rule: &Rule| compile(rule).map_err(|error: Error| error.at(format_args!("rule `{}`", rule.name)));
        Ok(Self {
            rules: rules.iter().map(compile_with_context).collect::<Result<_>>()?,
            conditions_cache: Mutex::default(),
        })
    }

    /// Returns an error if `rule` does not compile.
    pub fn validate_rule(rule: &Rule, graph: &Graph, context: &ExecutionContext) -> Result<()> {
        Self::compile(std::slice::from_ref(rule), graph, context)?.compile_conditions(&[0]).map(drop)
    }

    pub fn labeling_functions(&self) -> Vec<LabelingFunctionInfo> {
        self.rules.iter().map(|rule| rule.labeling_function).collect()
    }

    /// Returns the hash of the rule's condition, which is its key in stored votes.
    pub fn condition_hash(&self, rule: usize) -> u64 {
        self.rules[rule].labeling_function.condition_hash
    }

    pub fn calls_function(&self, rule: usize) -> bool {
        self.rules[rule].function.is_some()
    }

    /// Returns the indexes of the rules that read the graph if `reads_graph` is true, else of those that do not.
    pub fn select_rule_indexes(&self, reads_graph: bool) -> Vec<usize> {
        (0..self.rules.len()).filter(|rule| self.rules[*rule].labeling_function.reads_graph == reads_graph).collect()
    }

    /// Returns a vote column for each of `rule_indexes`.
    pub fn apply_rules(
        &self,
        rule_indexes: &[usize],
        (articles, candidates): (&[Article], &Candidates),
        graph: &Graph,
        context: &ExecutionContext,
    ) -> Result<VoteColumns> {
        if rule_indexes.is_empty() {
            return Ok(Vec::new());
        }
        let mut columns = self.compile_conditions(rule_indexes)?.find_matching_rows(articles, candidates, context)?;
        let mut function_votes = FunctionVoteCache::default();
        for (rule, column) in rule_indexes.iter().map(|rule| &self.rules[*rule]).zip(&mut columns) {
            if let Some(function) = rule.function.as_ref().filter(|_| !column.is_empty()) {
                *column = function
                    .find_matching_rows((articles, candidates), &mut function_votes, graph, context)
                    .map_err(|error| error.at(format_args!("rule `{}`", rule.name)))?;
            }
            if let Some(expression) = rule.full_expression.as_ref().filter(|_| !column.is_empty()) {
                let views = column.iter().map(|row| (*row, candidates.get_view(articles, *row as usize)));
                *column = filter_rows(expression, views, graph, context)
                    .map_err(|error| error.at(format_args!("rule `{}`", rule.name)))?;
            }
        }
        Ok(columns)
    }

    fn compile_conditions(&self, rule_indexes: &[usize]) -> Result<Arc<ConditionSet>> {
        let mut compiled = self.conditions_cache.lock();
        if !compiled.contains_key(rule_indexes) {
            let filters = rule_indexes.iter().map(|rule| self.rules[*rule].prefilter.clone());
            compiled.insert(rule_indexes.to_vec(), Arc::new(ConditionSet::new(filters)?));
        }
        Ok(compiled[rule_indexes].clone())
    }
}

/// Returns the indexes of the `rows` for which `rule` is true.
fn filter_rows<'a>(
    rule: &CompiledExpression,
    rows: impl Iterator<Item = (u32, CandidateView<'a>)>,
    graph: &Graph,
    context: &ExecutionContext,
) -> Result<Vec<u32>> {
    let evaluator = rule.create_evaluator(graph, context);
    let mut values = vec![Datum::Null; VARIABLES.len() + Field::BY_NAME.len()];
    let used_variables: Vec<usize> =
        (0..values.len()).filter(|variable_index| rule.reads_variable(*variable_index)).collect();
    let reads_only_nodes =
        used_variables.iter().all(|variable_index| *variable_index < NODE_VARIABLE_COUNT) && !used_variables.is_empty();
    let (mut results_by_pair, mut matching_rows) = (FxHashMap::default(), Vec::new());
    for (row, view) in rows {
        let pair = (view.source.node, view.target.node);
        let is_match = match results_by_pair.get(&pair) {
            Some(is_match) => *is_match,
            None => {
                context.check_cancelled()?;
                for variable_index in used_variables.iter().copied() {
                    values[variable_index] = match variable_index.checked_sub(VARIABLES.len()) {
                        None => (VARIABLES[variable_index].read)(&view),
                        Some(field) => (*view.get_field(Field::BY_NAME[field].1)).into(),
                    };
                }
                match evaluator.evaluate(&values)? {
                    value @ (Datum::Bool(_) | Datum::Null) => value.is_true(),
                    other => return Err(other.make_type_error("WHEN", "a boolean")),
                }
            }
        };
        if reads_only_nodes {
            results_by_pair.insert(pair, is_match);
        }
        matching_rows.extend(is_match.then_some(row));
    }
    Ok(matching_rows)
}

fn compile_expression(condition: &str, graph: &Graph, context: &ExecutionContext) -> Result<CompiledExpression> {
    let strings = Field::BY_NAME.map(|(name, _)| (name, Type::String));
    let scope: Vec<(&str, Type)> =
        VARIABLES.iter().map(|variable| (variable.name, variable.value_type)).chain(strings).collect();
    CompiledExpression::compile(condition, &scope, graph, context)
}

/// Returns the [`Condition`] that is equivalent to `expression`, if there is one.
fn to_condition(expression: &Expr) -> Option<Condition> {
    use ExprKind::{Int, Text, Variable};
    let convert_all = |parts: &[Expr]| parts.iter().map(to_condition).collect::<Option<Vec<_>>>();
    let not = |condition| Condition::Not(Box::new(condition));
    Some(match &expression.kind {
        Variable(name) if name == "source_first" => Condition::SourceFirst,
        ExprKind::Logic(BooleanOperator::And, parts) => Condition::All(convert_all(parts)?),
        ExprKind::Logic(BooleanOperator::Or, parts) => Condition::Any(convert_all(parts)?),
        ExprKind::Unary(UnaryOperator::Not, inner) => not(to_condition(inner)?),
        ExprKind::Unary(UnaryOperator::IsNotNull, inner) if inner.kind == Variable("pos".into()) => Condition::Parsed,
        ExprKind::Binary(operator, left, right) => match (&left.kind, &right.kind) {
            (Variable(name), Int(words)) if name == "distance" => match operator {
                BinaryOperator::GreaterOrEqual => Condition::DistanceAtLeast(*words),
                BinaryOperator::Greater => Condition::DistanceAtLeast(words.checked_add(1)?),
                BinaryOperator::Less => not(Condition::DistanceAtLeast(*words)),
                BinaryOperator::LessOrEqual => not(Condition::DistanceAtLeast(words.checked_add(1)?)),
                _ => return None,
            },
            (Variable(name), Text(text)) => {
                let (_, field) = Field::BY_NAME.into_iter().find(|(field_name, _)| field_name == name)?;
                let pattern = match operator {
                    // An invalid pattern falls back to the query engine, which reports the error.
                    BinaryOperator::Matches => parse_pattern(text).ok()?,
                    BinaryOperator::Contains => Pattern::from_literal(text, true, true),
                    BinaryOperator::StartsWith => Pattern::from_literal(text, false, true),
                    BinaryOperator::EndsWith => Pattern::from_literal(text, true, false),
                    _ => return None,
                };
                Condition::Matches((field, pattern))
            }
            _ => return None,
        },
        _ => return None,
    })
}
