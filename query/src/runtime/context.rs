//! The state of one execution of a statement.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};

use super::batch::{BatchConsumer, RowBatch, RowView};
use super::caches::ExpressionCaches;
use super::memory::MemoryTracker;
use super::stage::BoxedStage;
use crate::datum::Datum;
use crate::interface::Host;
use crate::logical::expr::Symbol;
use crate::logical::tables::BindingTables;
use crate::plan::operator::{Plan, PlanNode};
use crate::value::Value;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use surmise_common::{Error, ExecutionContext, Result};
use surmise_storage::{Edge, EdgeId, Graph};

/// Instantiates read-only operators. The executor supplies it, so that expressions and nested operators can run
/// subplans without depending on the operators.
pub(crate) type PipelineFactory = for<'a> fn(QueryContext<'a>, &'a [PlanNode]) -> Result<BoxedStage<'a>>;

/// State shared by all operators during one execution of a statement.
pub(crate) struct ExecutionState<'a> {
    pub tables: &'a BindingTables,
    pub plan: &'a Plan,
    pub context: &'a ExecutionContext,
    pipeline_factory: PipelineFactory,
    pub host: Option<&'a dyn Host>,
    pub parameters: Vec<Datum>,
    /// The catalog id of each symbol that existed when execution started.
    pub symbol_ids: Vec<Option<u32>>,
    /// Edges deleted by this execution. Their types and endpoints remain readable.
    pub deleted_edges: Mutex<FxHashMap<EdgeId, Edge>>,
    pub caches: ExpressionCaches,
    /// The statement's clock in epoch nanoseconds. It is read once, on first use.
    pub start_time: OnceLock<i128>,
    /// Whether the notice about comparing a string with another type has been emitted.
    has_reported_type_mismatch: AtomicBool,
    /// Indexed by operator id. `None` unless profiling.
    pub metrics: Option<Vec<OperatorMetrics>>,
}

#[derive(Default)]
pub(crate) struct OperatorMetrics {
    pub row_count: AtomicU64,
    pub nanoseconds: AtomicU64,
}

impl<'a> ExecutionState<'a> {
    pub fn new(
        tables: &'a BindingTables,
        plan: &'a Plan,
        graph: &Graph,
        context: &'a ExecutionContext,
        pipeline_factory: PipelineFactory,
    ) -> Self {
        Self {
            tables,
            plan,
            context,
            pipeline_factory,
            host: None,
            parameters: Vec::new(),
            symbol_ids: tables
                .symbols
                .iter()
                .map(|symbol| symbol.namespace.get_interner(graph.catalog()).get_id(&symbol.name))
                .collect(),
            deleted_edges: Mutex::default(),
            caches: ExpressionCaches::default(),
            start_time: OnceLock::new(),
            has_reported_type_mismatch: AtomicBool::new(false),
            metrics: None,
        }
    }

    /// Emits a notice, once per execution, that a number or a temporal value was compared with a string, which never
    /// matches.
    #[cold]
    pub fn report_type_mismatch(&self, a: &Datum, b: &Datum) {
        const MAX_QUOTED_CHARS: usize = 40;
        if !self.has_reported_type_mismatch.load(Relaxed) && !self.has_reported_type_mismatch.swap(true, Relaxed) {
            let (other, text) = if a.as_str().is_some() { (b, a) } else { (a, b) };
            let text: String = text.as_str().unwrap_or_default().chars().take(MAX_QUOTED_CHARS).collect();
            let text = Value::from(text);
            self.context.emit_notice(&match other.as_temporal().map(|temporal| (temporal, temporal.kind().name())) {
                Some((temporal, kind)) => format!(
                    "the {kind} {temporal} was compared with the string {text}, and a {kind} never matches a string. \
                     Convert the string with {kind}()"
                ),
                None => format!(
                    "the number {} was compared with the string {text}, and a number never matches a string. \
                     Add or drop the quotes, or use toInteger(), toFloat() or toString()",
                    Value::from_scalar(other),
                ),
            });
        }
    }

    pub fn get_symbol_name(&self, symbol: Symbol) -> &'a str {
        &self.tables.symbols[symbol].name
    }
}

/// The execution state together with the current graph.
#[derive(Clone, Copy)]
pub(crate) struct QueryContext<'a> {
    pub state: &'a ExecutionState<'a>,
    pub graph: &'a Graph,
    /// The outer row of a correlated subquery.
    pub outer_row: Option<&'a RowView<'a>>,
    /// During speculative execution, the number of rows that the operators may still produce.
    pub row_budget: Option<&'a AtomicI64>,
}

impl<'a> QueryContext<'a> {
    pub fn new(state: &'a ExecutionState<'a>, graph: &'a Graph) -> Self {
        Self { state, graph, outer_row: None, row_budget: None }
    }

    /// Returns the catalog id of `symbol`, or `None` if the graph has never interned its name.
    #[inline]
    pub fn resolve_symbol(&self, symbol: Symbol) -> Option<u32> {
        self.state.symbol_ids[symbol].or_else(|| {
            let symbol = &self.state.tables.symbols[symbol];
            symbol.namespace.get_interner(self.graph.catalog()).get_id(&symbol.name)
        })
    }

    #[inline]
    pub fn get_row(&self, batch: &'a RowBatch, index: usize) -> RowView<'a> {
        RowView::from_batch(batch, index, self.outer_row)
    }

    /// Returns the type and endpoints of edge `id`, even if this execution has deleted it.
    #[inline]
    pub fn get_edge(&self, id: EdgeId) -> Result<Edge> {
        match self.graph.get_edge(id)? {
            Some(edge) => Ok(edge),
            None => self.state.deleted_edges.lock().get(&id).copied().ok_or_else(|| deleted_entity_error("edge")),
        }
    }

    pub fn create_pipeline(self, operators: &'a [PlanNode]) -> Result<BoxedStage<'a>> {
        (self.state.pipeline_factory)(self, operators)
    }

    /// Runs `operators` on `input` to completion, or until `next` returns false.
    pub fn run_operators(self, operators: &'a [PlanNode], input: RowBatch, next: &mut BatchConsumer<'_>) -> Result<()> {
        let mut pipeline = self.create_pipeline(operators)?;
        pipeline.push(input, next)?;
        pipeline.finish(next)
    }

    pub fn create_memory_tracker(&self) -> Result<MemoryTracker> {
        MemoryTracker::new(self.state.context)
    }
}

pub(crate) fn deleted_entity_error(entity_type: &str) -> Error {
    Error::query(format!("the {entity_type} has been deleted")).with_code("EntityNotFound.DeletedEntityAccess")
}
