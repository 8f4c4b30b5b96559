//! [`PreparedStatement`]: a parsed and bound statement, with its cached plan after the first execution.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use surmise_common::{Error, ExecutionContext, Result, format_suggestion};
use surmise_storage::{Graph, StoreTransaction};

use crate::bind::{Binder, BoundQuery};
use crate::command::{CommandContext, ExtensionCommand, ResultTable, parse_path_argument};
use crate::datum::Datum;
use crate::execute::output::send_batch;
use crate::execute::pipeline::create_pipeline;
use crate::execute::write;
use crate::extension::Registry;
use crate::interface::{Counters, Host, HostRequest, RowSink};
use crate::logical::expr::Expr;
use crate::logical::operators::LogicalOperator;
use crate::logical::tables::{BindingTables, Namespace};
use crate::plan::explain::explain_plan;
use crate::plan::operator::Plan;
use crate::runtime::batch::RowBatch;
use crate::runtime::context::{ExecutionState, OperatorMetrics, QueryContext};
use crate::stack::with_stack;
use crate::syntax::ast::{ExecutionMode, Statement};
use crate::syntax::command::Command;
use crate::syntax::statements::parse_statement;
use crate::value::Value;
use crate::{indexes, plan};

/// The values of a statement's parameters, by their names without the `$`.
pub type Parameters = HashMap<String, Value>;

/// A statement that can be executed any number of times, from any thread. Cloning is cheap.
#[derive(Clone)]
pub struct PreparedStatement(Arc<PreparedState>);

struct PreparedState {
    body: StatementBody,
    tables: BindingTables,
    is_write: bool,
    /// The plan, and the fingerprint of the graph that it was built for.
    cached_plan: Mutex<Option<(GraphFingerprint, Arc<Plan>)>>,
}

enum StatementBody {
    Query(ExecutionMode, BoundQuery),
    Command { command: Command<ExtensionCommand>, arguments: Vec<Expr>, options: Expr },
}

/// The plan cache key. It changes when a name or an index is added or the graph doubles, as another plan may then be
/// better.
#[derive(PartialEq)]
struct GraphFingerprint {
    catalog_revision: u64,
    node_bound_leading_zeros: u32,
    edge_bound_leading_zeros: u32,
}

fn compute_fingerprint(graph: &Graph) -> GraphFingerprint {
    GraphFingerprint {
        catalog_revision: graph.catalog_revision(),
        node_bound_leading_zeros: graph.next_node_id().leading_zeros(),
        edge_bound_leading_zeros: graph.next_edge_id().leading_zeros(),
    }
}

impl PreparedStatement {
    pub(crate) fn new(text: &str, registry: &Registry) -> Result<Self> {
        let mut binder = Binder::new(text, &registry.procedures, &registry.edge_clauses);
        let clause_syntax: Vec<_> = registry.edge_clauses.iter().map(|clause| clause.syntax).collect();
        let (body, is_write) = match parse_statement(text, &clause_syntax, &registry.commands)? {
            Statement::Query(mode, query) => {
                let query = binder.bind_statement(&query)?;
                let is_write =
                    mode != ExecutionMode::Explain && query.operators.iter().any(LogicalOperator::has_writes);
                (StatementBody::Query(mode, query), is_write)
            }
            Statement::Command { command, arguments, options } => {
                let arguments = arguments.iter().map(|argument| binder.bind_expr(argument)).collect::<Result<_>>()?;
                let options = options.map_or(Ok(Expr::NULL), |options| binder.bind_expr(&options))?;
                let is_write = match &command {
                    Command::Host(_) => false,
                    Command::Schema(_) => true,
                    Command::Extension(command) => command.is_write,
                };
                (StatementBody::Command { command, arguments, options }, is_write)
            }
        };
        Ok(Self(Arc::new(PreparedState { body, tables: binder.tables, is_write, cached_plan: Mutex::default() })))
    }

    /// Returns whether [`Self::execute`] may modify the database.
    pub fn is_write(&self) -> bool {
        self.0.is_write
    }

    /// Returns whether this is a query, and not a command such as `IMPORT` or `TRAIN`.
    pub fn is_query(&self) -> bool {
        matches!(self.0.body, StatementBody::Query(..))
    }

    /// Returns the names of the statement's parameters.
    pub fn parameter_names(&self) -> &[String] {
        &self.0.tables.parameters
    }

    /// Returns the name of the parameter used as the path argument of a command such as `IMPORT`.
    pub fn find_path_parameter(&self) -> Option<&str> {
        let StatementBody::Command { arguments, .. } = &self.0.body else { return None };
        if let [Expr::Parameter(index)] = arguments[..] { Some(&self.parameter_names()[index]) } else { None }
    }

    /// For a file or transaction command, returns the request that the caller handles instead of [`Self::execute`].
    pub fn build_host_request(
        &self,
        parameters: &Parameters,
        context: &ExecutionContext,
    ) -> Result<Option<HostRequest>> {
        let StatementBody::Command { command: Command::Host(command), arguments, options } = &self.0.body else {
            return Ok(None);
        };
        let (arguments, options) =
            self.evaluate_command_inputs(arguments, options, &Graph::default(), parameters, context)?;
        let path = parse_path_argument(&arguments)?.unwrap_or_default();
        Ok(Some(HostRequest { command: command.clone(), path, options: options.to_options()? }))
    }

    /// Executes the statement in `transaction` and sends the result to `sink`. After an error, `transaction` may hold
    /// partial writes, which the caller must roll back.
    pub fn execute(
        &self,
        transaction: &mut StoreTransaction,
        parameters: &Parameters,
        context: &ExecutionContext,
        host: &dyn Host,
        sink: &mut dyn RowSink,
    ) -> Result<Counters> {
        let (command, arguments, options) = match &self.0.body {
            StatementBody::Query(mode, query) => {
                return with_stack(|| self.execute_query(*mode, query, transaction, parameters, context, host, sink));
            }
            StatementBody::Command { command, arguments, options } => (command, arguments, options),
        };
        let (arguments, options) =
            self.evaluate_command_inputs(arguments, options, transaction.graph(), parameters, context)?;
        let run = CommandContext { transaction, context, host, arguments, options: options.to_options()? };
        let table = match command {
            Command::Extension(command) => (command.body)(run)?,
            Command::Schema(command) => indexes::run_schema_command(command, run)?,
            Command::Host(_) => return Err(Error::query("this statement cannot run here")),
        };
        send_table(table, transaction.graph(), context, sink).map(|()| Counters::default())
    }

    fn get_or_build_plan(&self, graph: &Graph) -> Result<Arc<Plan>> {
        let mut cached = self.0.cached_plan.lock();
        if let Some((_, plan)) = cached.as_ref().filter(|(fingerprint, _)| *fingerprint == compute_fingerprint(graph)) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(match &self.0.body {
            StatementBody::Query(_, query) => {
                plan::plan_query(&query.operators, &query.output_slots, &self.0.tables, graph)?
            }
            StatementBody::Command { .. } => plan::plan_query(&[], &[], &self.0.tables, graph)?,
        });
        *cached = Some((compute_fingerprint(graph), plan.clone()));
        Ok(plan)
    }

    fn bind_parameters(&self, parameters: &Parameters) -> Result<Vec<Datum>> {
        let value = |name: &String| {
            parameters.get(name).map(Datum::from).ok_or_else(|| {
                let hint = format_suggestion(name, parameters.keys().map(String::as_str));
                Error::query(format!("the parameter `${name}` has no value.{hint}"))
                    .with_code("ParameterMissing.MissingParameter")
            })
        };
        self.0.tables.parameters.iter().map(value).collect()
    }

    fn evaluate_command_inputs(
        &self,
        arguments: &[Expr],
        options: &Expr,
        graph: &Graph,
        parameters: &Parameters,
        context: &ExecutionContext,
    ) -> Result<(Vec<Datum>, Datum)> {
        let (plan, unit) = (self.get_or_build_plan(graph)?, RowBatch::unit());
        let mut run = ExecutionState::new(&self.0.tables, &plan, graph, context, create_pipeline);
        run.parameters = self.bind_parameters(parameters)?;
        let cx = QueryContext::new(&run, graph);
        with_stack(|| {
            Ok((cx.evaluate_all(arguments, &cx.get_row(&unit, 0))?, cx.evaluate(options, &cx.get_row(&unit, 0))?))
        })
    }

    #[expect(clippy::too_many_arguments, reason = "the arguments of `execute`, plus the destructured body")]
    fn execute_query(
        &self,
        mode: ExecutionMode,
        query: &BoundQuery,
        transaction: &mut StoreTransaction,
        parameters: &Parameters,
        context: &ExecutionContext,
        host: &dyn Host,
        sink: &mut dyn RowSink,
    ) -> Result<Counters> {
        let parameters = if mode == ExecutionMode::Explain { Vec::new() } else { self.bind_parameters(parameters)? };
        if self.0.is_write {
            transaction.graph_for_write()?;
        }
        let plan = self.get_or_build_plan(transaction.graph())?;
        let mut run = ExecutionState::new(&self.0.tables, &plan, transaction.graph(), context, create_pipeline);
        (run.parameters, run.host) = (parameters, Some(host));
        warn_on_unknown_names(&run, transaction.graph());
        match mode {
            ExecutionMode::Run => sink.columns(&query.columns)?,
            ExecutionMode::Explain => {
                return send_table(build_plan_table(&run), transaction.graph(), context, sink)
                    .map(|()| Counters::default());
            }
            ExecutionMode::Profile => {
                run.metrics = Some((0..plan.operator_count).map(|_| OperatorMetrics::default()).collect())
            }
        }
        let write_result =
            self.0.is_write.then(|| write::run_writes(&run, transaction, &plan.operators)).transpose()?;
        let cx = QueryContext::new(&run, transaction.graph());
        let (operators, items) = if mode == ExecutionMode::Run && write_result.is_none() {
            plan.split_late_projection()
        } else {
            (&plan.operators[..], &[][..])
        };
        let mut should_continue = true;
        let output = &mut |batch: RowBatch| {
            if should_continue && mode == ExecutionMode::Run && !query.output_slots.is_empty() {
                should_continue = send_batch(cx, batch, items, &query.output_slots, sink)?;
            }
            Ok(should_continue)
        };
        let counters = match write_result {
            Some((rows, rest, counters)) => write::run_reads(cx, rest, rows, output).map(|()| counters)?,
            None => cx.run_operators(operators, RowBatch::unit(), output).map(|()| Counters::default())?,
        };
        if mode == ExecutionMode::Profile {
            send_table(build_plan_table(&run), cx.graph, context, sink)?;
        }
        Ok(counters)
    }
}

/// Emits a notice for each name that is not in the catalog: it matches nothing, which is rarely intended.
fn warn_on_unknown_names(run: &ExecutionState<'_>, graph: &Graph) {
    for (symbol, id) in run.tables.symbols.iter().zip(&run.symbol_ids) {
        if id.is_none() && symbol.is_read && !symbol.is_written {
            let namespace_name = match symbol.namespace {
                Namespace::Label => "label",
                Namespace::Type => "edge type",
                Namespace::Key => "property",
            };
            let hint = format_suggestion(&symbol.name, symbol.namespace.get_interner(graph.catalog()).iter());
            run.context.emit_notice(&format!("the graph has no {namespace_name} `{}`.{hint}", symbol.name));
        }
    }
}

/// Returns the plan as a table, with each operator's row count and time if the query was profiled.
fn build_plan_table(run: &ExecutionState<'_>) -> ResultTable {
    let columns = ["operator", "details", "rows", "milliseconds"];
    let column_count = if run.metrics.is_some() { 4 } else { 2 };
    let rows = explain_plan(run.plan, run.tables).into_iter().map(|line| {
        let metrics = line.id.and_then(|id| run.metrics.as_ref()?.get(id));
        let rows = metrics.map(|metrics| metrics.row_count.load(Relaxed));
        let milliseconds = metrics.map(|metrics| (metrics.nanoseconds.load(Relaxed) / 1000) as f64 / 1000.0);
        [line.name.into(), line.details.into(), rows.into(), milliseconds.into()]
            .into_iter()
            .take(column_count)
            .collect()
    });
    ResultTable { columns: columns[..column_count].iter().map(|&name| name.to_owned()).collect(), rows: rows.collect() }
}

fn send_table(table: ResultTable, graph: &Graph, context: &ExecutionContext, sink: &mut dyn RowSink) -> Result<()> {
    sink.columns(&table.columns.into())?;
    if !table.rows.is_empty() {
        sink.rows(table.rows.iter().map(|row| materialize_values(row, graph, context)).collect::<Result<_>>()?)?;
    }
    Ok(())
}

/// Converts `values` to owned result values, outside any query.
pub fn materialize_values(values: &[Datum], graph: &Graph, context: &ExecutionContext) -> Result<Vec<Value>> {
    let (tables, plan) = (BindingTables::default(), Plan::default());
    let run = ExecutionState::new(&tables, &plan, graph, context, create_pipeline);
    let cx = QueryContext::new(&run, graph);
    let mut memory_tracker = cx.create_memory_tracker()?;
    values.iter().map(|value| cx.materialize_value(value, &mut memory_tracker)).collect()
}
