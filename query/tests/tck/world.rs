//! Executes a scenario's steps on a fresh database.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use surmise_common::{CancelFlag, Error, ExecutionContext, MemoryBudget, Result};
use surmise_query::{CsvRequest, CsvVisitor, Host, Parameters, QueryEngine, RowSink, Type, Value, split_script};
use surmise_storage::Store;

use crate::gherkin::Step;
use crate::values::{parse_literal, to_canonical_string};

/// Why a scenario failed.
pub enum Failure {
    /// The engine returned an error where rows were expected.
    UnexpectedError(String),
    /// Anything else.
    Mismatch(String),
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Mismatch(cause)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::UnexpectedError(error.to_string())
    }
}

#[derive(Default)]
struct QueryResult {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
    /// The engine has reported the columns, so any later error is a runtime error.
    has_started: bool,
    error: Option<Error>,
}

impl RowSink for QueryResult {
    fn columns(&mut self, names: &Arc<[String]>) -> Result<()> {
        (self.columns, self.has_started) = (names.to_vec(), true);
        Ok(())
    }

    fn rows(&mut self, rows: Vec<Vec<Value>>) -> Result<bool> {
        self.rows.extend(rows);
        Ok(true)
    }
}

struct NoFiles;

impl Host for NoFiles {
    fn read_csv(&self, request: &CsvRequest, _: &ExecutionContext, _: &mut CsvVisitor) -> Result<()> {
        Err(Error::query(format!("the TCK has no file {}", request.path)))
    }
}

/// The graph elements whose changes the TCK counts as side effects, each with the TCK's name for its category.
type GraphState = BTreeSet<(&'static str, String)>;

pub struct World<'a> {
    feature: &'a Path,
    engine: QueryEngine,
    store: Arc<Store>,
    parameters: Parameters,
    result: QueryResult,
    effects: BTreeMap<String, usize>,
}

impl<'a> World<'a> {
    pub fn new(feature: &'a Path) -> Self {
        let (engine, store) = (QueryEngine::new([]), Store::in_memory(false));
        Self {
            feature,
            engine,
            store,
            parameters: Parameters::new(),
            result: QueryResult::default(),
            effects: BTreeMap::new(),
        }
    }

    pub fn run_step(&mut self, Step { text, doc_string: block, table }: &Step) -> Result<(), Failure> {
        let argument = |before: &str, after: &str| text.strip_prefix(before)?.strip_suffix(after);
        match text.as_str() {
            "an empty graph" | "any graph" => {}
            "having executed" | "after having executed" => self.run_setup_script(block)?,
            "parameters are" | "parameter values are" => {
                for row in table {
                    self.parameters.insert(row[0].clone(), parse_literal(&row[1])?);
                }
            }
            "executing query" | "executing control query" => {
                let before = self.capture_graph_state()?;
                self.result = self.execute_query(block);
                let after = self.capture_graph_state()?;
                let (added, removed) = (
                    after.difference(&before).map(|entry| ('+', entry)),
                    before.difference(&after).map(|entry| ('-', entry)),
                );
                self.effects.clear();
                added
                    .chain(removed)
                    .for_each(|(sign, entry)| *self.effects.entry(format!("{sign}{}", entry.0)).or_default() += 1);
            }
            "no side effects" | "the side effects should be" => self.check_side_effects(table)?,
            _ if text.starts_with("the result should be") => self.check_rows(text, table)?,
            _ if text.contains(" should be raised at ") => self.check_error(text)?,
            _ if let Some(signature) = argument("there exists a procedure ", "") => {
                self.declare_procedure(signature, table)?
            }
            _ if let Some(name) = argument("the ", " graph") => {
                let scripts =
                    self.feature.ancestors().map(|directory| directory.join(format!("graphs/{name}/{name}.cypher")));
                let script = scripts.into_iter().find_map(|path| std::fs::read_to_string(path).ok());
                self.run_setup_script(&script.ok_or(format!("the graph {name} is missing"))?)?;
            }
            _ => return Err(format!("unknown step: {text}").into()),
        }
        Ok(())
    }

    fn run_setup_script(&self, script: &str) -> Result<()> {
        split_script(script)
            .iter()
            .try_for_each(|statement| self.execute_query(statement.text).error.map_or(Ok(()), Err))
    }

    fn execute_query(&self, query: &str) -> QueryResult {
        let context = ExecutionContext::new(
            CancelFlag::default(),
            Some(Duration::from_secs(60)),
            MemoryBudget::new(2 << 30),
            None,
        );
        let mut result = QueryResult::default();
        let status = self.engine.prepare(query).and_then(|prepared| {
            let mut transaction = self.store.begin_transaction(context.clone())?;
            prepared.execute(&mut transaction, &self.parameters, &context, &NoFiles, &mut result)?;
            transaction.commit()
        });
        QueryResult { error: status.err(), ..result }
    }

    fn capture_graph_state(&self) -> Result<GraphState> {
        let transaction = self.store.begin_transaction(ExecutionContext::default())?;
        let (graph, mut state) = (transaction.graph(), GraphState::new());
        for node in graph.node_ids()? {
            state.insert(("nodes", node.to_string()));
            state.extend(graph.get_node_labels(node)?.iter().map(|label| ("labels", label.to_string())));
            state.extend(
                graph.node_properties(node)?.iter().map(|property| ("properties", format!("node {node} {property:?}"))),
            );
        }
        for edge in 0..graph.next_edge_id() {
            state.extend(graph.get_edge(edge)?.map(|_| ("relationships", edge.to_string())));
            state.extend(
                graph.edge_properties(edge)?.iter().map(|property| ("properties", format!("edge {edge} {property:?}"))),
            );
        }
        Ok(state)
    }

    fn check_side_effects(&self, table: &[Vec<String>]) -> Result<(), String> {
        let counted = table.iter().map(|row| (row[0].clone(), row[1].parse().unwrap_or(usize::MAX)));
        check_equal("side effects", &counted.filter(|(_, count)| *count > 0).collect(), &self.effects)
    }

    fn check_rows(&self, text: &str, table: &[Vec<String>]) -> Result<(), Failure> {
        self.result.error.clone().map_or(Ok(()), Err)?;
        if let Some(header) = table.first() {
            check_equal("columns", header, &self.result.columns)?;
        }
        let comparable = |rows: &[Vec<Value>]| {
            let cell = |value| to_canonical_string(value, text.contains("ignoring element order"));
            let mut rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(cell).collect()).collect();
            if !text.contains("in order") {
                rows.sort();
            }
            rows
        };
        Ok(check_equal("rows", &comparable(&parse_rows(table)?), &comparable(&self.result.rows))?)
    }

    /// `text` is such as "a SyntaxError should be raised at compile time: UndefinedVariable".
    fn check_error(&self, text: &str) -> Result<(), String> {
        let (error_type, detail) =
            (text.split(' ').nth(1).unwrap_or_default(), text.rsplit(' ').next().unwrap_or_default());
        let error = self.result.error.as_ref().ok_or(format!("expected {error_type}.{detail}, but it ran"))?;
        let (actual_type, actual_detail) = error.code().and_then(|code| code.split_once('.')).unwrap_or_default();
        let phase = if self.result.has_started { "runtime" } else { "compile time" };
        if error_type != actual_type
            || ![actual_detail, "*"].contains(&detail)
            || !(text.contains(phase) || text.contains("any time"))
        {
            return Err(format!("expected {text}; got {actual_type}.{actual_detail} at {phase}: {error}"));
        }
        self.check_side_effects(&[])
    }

    /// `signature` is such as "test.proc(in :: INTEGER?) :: (out :: STRING?)". The table lists inputs, then outputs.
    fn declare_procedure(&self, signature: &str, table: &[Vec<String>]) -> Result<(), String> {
        let parts: Vec<_> = signature.split(['(', ')']).collect();
        let [name, inputs, _, outputs, _] = parts[..] else {
            return Err(format!("cannot read the signature {signature}"));
        };
        let (inputs, outputs, rows) = (parse_fields(inputs), parse_fields(outputs), parse_rows(table)?);
        self.engine.register_procedure(name, &inputs, &outputs, move |arguments| {
            let matching = rows.iter().filter(|row| row[..arguments.len()] == *arguments);
            Ok(matching.map(|row| row[arguments.len()..].to_vec()).collect())
        });
        Ok(())
    }
}

fn parse_fields(list: &str) -> Vec<(&str, Type)> {
    let field_type = |name: &str| match name.trim().trim_end_matches('?') {
        "BOOLEAN" => Type::Bool,
        "INTEGER" => Type::Int,
        "FLOAT" => Type::Float,
        "NUMBER" => Type::Number,
        "STRING" => Type::String,
        _ => Type::Any,
    };
    list.split(',')
        .filter_map(|field| field.split_once("::"))
        .map(|(name, declared)| (name.trim(), field_type(declared)))
        .collect()
}

/// Parses the rows after the header of `table`.
fn parse_rows(table: &[Vec<String>]) -> Result<Vec<Vec<Value>>, String> {
    table.iter().skip(1).map(|row| row.iter().map(|cell| parse_literal(cell)).collect()).collect()
}

fn check_equal<T: PartialEq + std::fmt::Debug>(description: &str, expected: &T, actual: &T) -> Result<(), String> {
    if expected == actual { Ok(()) } else { Err(format!("expected the {description} {expected:?}, got {actual:?}")) }
}
