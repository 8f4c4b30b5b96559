//! Rules whose votes come from an application-defined function, such as a Python function.
//!
//! The database stores only a condition of the form `rule_function('name', 'version') = true`, and the resulting
//! votes. The function must be registered whenever there are candidates that this version has not voted on.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use surmise_common::{Error, ExecutionContext, Result};
use surmise_extract::{Article, CandidateView, Candidates, Field};
use surmise_query::datum::Datum;
use surmise_query::syntax::ast::{BinaryOperator, Expr, ExprKind};
use surmise_query::{Entries, Value, materialize_values};
use surmise_storage::{Graph, ID_KEY};

use crate::rule_variables::{NODE_VARIABLE_COUNT, VARIABLES};

/// The maximum number of candidates passed to a function in one call.
const CANDIDATES_PER_CALL: usize = 256;

/// Takes candidates, each as a map of the rule variables, and returns one vote for each, or `None` to abstain.
pub type RuleFunction = Arc<dyn Fn(&[Entries]) -> Result<Vec<Option<bool>>> + Send + Sync>;

/// The functions that this process has registered with a database, keyed by name.
type FunctionRegistry = Mutex<FxHashMap<String, RuleFunction>>;

/// Registers `function` under `name` until the database is closed.
pub fn register_rule_function(graph: &Graph, name: &str, function: RuleFunction) -> Result<()> {
    graph.get_shared_state::<FunctionRegistry>().lock().insert(name.to_owned(), function);
    Ok(())
}

/// Each function's votes on one batch, keyed by name. Two rules, one for each vote value, may share a function.
pub(crate) type FunctionVoteCache = FxHashMap<String, Vec<Option<bool>>>;

/// A condition that is true where the function `name` returns `vote`.
pub(crate) struct FunctionCall {
    name: String,
    vote: bool,
}

impl FunctionCall {
    pub fn from_condition(condition: &Expr) -> Option<Self> {
        let ExprKind::Binary(BinaryOperator::Equal, call, vote) = &condition.kind else { return None };
        let (ExprKind::Function { name, arguments, .. }, ExprKind::Bool(vote)) = (&call.kind, &vote.kind) else {
            return None;
        };
        match &arguments.first().filter(|_| name == "rule_function")?.kind {
            ExprKind::Text(name) => Some(Self { name: name.clone(), vote: *vote }),
            _ => None,
        }
    }

    /// Returns the indexes of the candidates in `batch` for which the condition is true.
    pub fn find_matching_rows(
        &self,
        batch: (&[Article], &Candidates),
        cache: &mut FunctionVoteCache,
        graph: &Graph,
        context: &ExecutionContext,
    ) -> Result<Vec<u32>> {
        if !cache.contains_key(&self.name) {
            cache.insert(self.name.clone(), self.call_function(batch, graph, context)?);
        }
        Ok((0..).zip(&cache[&self.name]).filter(|(_, vote)| **vote == Some(self.vote)).map(|(row, _)| row).collect())
    }

    fn call_function(
        &self,
        (articles, candidates): (&[Article], &Candidates),
        graph: &Graph,
        context: &ExecutionContext,
    ) -> Result<Vec<Option<bool>>> {
        let name = &self.name;
        let function = graph.get_shared_state::<FunctionRegistry>().lock().get(name).cloned().ok_or_else(|| {
            Error::query(format!(
                "its votes come from the function `{name}`, which this program has not supplied. Run the statement \
                 from the program that has the function, or drop the rule and train again"
            ))
        })?;
        let names = VARIABLES[NODE_VARIABLE_COUNT..]
            .iter()
            .map(|variable| variable.name)
            .chain(Field::BY_NAME.map(|field| field.0));
        let names: Vec<Arc<str>> = ["source_id", "target_id"].into_iter().chain(names).map(Arc::from).collect();
        let (candidate_count, mut votes) = (candidates.rows.len(), Vec::new());
        for start in (0..candidate_count).step_by(CANDIDATES_PER_CALL) {
            let rows = start..candidate_count.min(start + CANDIDATES_PER_CALL);
            let to_entries = |row| {
                context.check_cancelled()?;
                let values = collect_variable_values(&candidates.get_view(articles, row), graph, context)?;
                Ok(names.iter().cloned().zip(values).collect())
            };
            votes.extend(function(&rows.clone().map(to_entries).collect::<Result<Vec<Entries>>>()?)?);
            if votes.len() != rows.end {
                return Err(Error::query(format!("the function `{name}` must give one vote for each candidate")));
            }
        }
        Ok(votes)
    }
}

/// Nodes are passed by `id` only, because a change to another property would not invalidate the stored votes.
fn collect_variable_values(view: &CandidateView, graph: &Graph, context: &ExecutionContext) -> Result<Vec<Value>> {
    let mut values = Vec::<Datum>::new();
    for mention in [view.source, view.target] {
        values.push(graph.node_property(mention.node, ID_KEY)?.into());
    }
    values.extend(VARIABLES[NODE_VARIABLE_COUNT..].iter().map(|variable| (variable.read)(view)));
    values.extend(Field::BY_NAME.map(|(_, field)| Datum::from(&*view.get_field(field))));
    materialize_values(&values, graph, context)
}
