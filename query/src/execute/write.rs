//! Executes a plan that writes: materializes the input of each write operator, then mutates the graph.

mod transactions;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use surmise_common::{Error, Result};
use surmise_storage::{
    EVIDENCE_KEY, Edge, EdgeId, Graph, KeyId, NodeId, PartialCommitter, StoreTransaction, Value as Stored,
};

use super::nested::get_added_slots;
use super::rows::evaluate_procedure_arguments;
use crate::datum::Datum;
use crate::functions::FunctionContext;
use crate::functions::labels::to_dynamic_names;
use crate::interface::Counters;
use crate::logical::expr::{Expr, Slot};
use crate::logical::operators::{
    CreateItem, NestedKind, NestedOperator, NewElement, ProcedureInvocation, UpdateItem, WriteOperator, WrittenName,
};
use crate::plan::operator::{PhysicalOperator, PlanNode};
use crate::procedure::{ProcedureBody, WriteInvocation};
use crate::runtime::batch::{BatchColumn, BatchConsumer, FanoutBuilder, RowBatch, RowView};
use crate::runtime::context::{ExecutionState, QueryContext};
use crate::runtime::memory::MemoryTracker;
use crate::stack::with_stack;

/// The estimated size of a property key's catalog entry and of its column's first chunk.
const BYTES_PER_NEW_KEY: usize = 512;

/// Fully materialized rows, charged to the memory budget.
pub(crate) struct MaterializedRows {
    pub batches: Vec<RowBatch>,
    memory_tracker: MemoryTracker,
}

impl MaterializedRows {
    fn add_batch(&mut self, batch: RowBatch) -> Result<bool> {
        if batch.len > 0 {
            self.memory_tracker.charge_bytes(batch.estimate_memory_bytes())?;
            self.batches.push(batch);
        }
        Ok(true)
    }
}

pub(crate) struct WriteExecutor<'a> {
    state: &'a ExecutionState<'a>,
    graph: &'a mut Graph,
    committer: Option<PartialCommitter<'a>>,
    counters: Counters,
    /// The growth of the graph's columns.
    memory_tracker: MemoryTracker,
    /// Nodes whose deletion is deferred because they still have edges, which a later clause may delete.
    deferred_deletes: Vec<NodeId>,
}

/// Runs `operators` through the last write operator. Returns its output rows, the remaining operators and the counters.
pub(crate) fn run_writes<'a>(
    state: &ExecutionState<'_>,
    transaction: &mut StoreTransaction,
    operators: &'a [PlanNode],
) -> Result<(MaterializedRows, &'a [PlanNode], Counters)> {
    let (write_operators, rest) =
        operators.split_at(operators.iter().rposition(|operator| operator.has_writes).map_or(0, |last| last + 1));
    let memory_tracker = MemoryTracker::new(state.context)?;
    let (graph, committer) = transaction.graph_with_committer()?;
    let mut executor = WriteExecutor {
        state,
        graph,
        committer,
        counters: Counters::default(),
        memory_tracker,
        deferred_deletes: Vec::new(),
    };
    let rows = executor.run_operators(write_operators, None)?;
    executor.apply_deferred_deletes()?;
    Ok((rows, rest, executor.counters))
}

/// Pushes the materialized `input` through the read-only `operators`.
pub(crate) fn run_reads(
    cx: QueryContext<'_>,
    operators: &[PlanNode],
    input: MaterializedRows,
    next: &mut BatchConsumer<'_>,
) -> Result<()> {
    let mut pipeline = cx.create_pipeline(operators)?;
    for batch in input.batches {
        if !pipeline.push(batch, next)? {
            break;
        }
    }
    pipeline.finish(next)
}

impl WriteExecutor<'_> {
    fn create_context<'b>(&'b self, outer_row: Option<&'b RowView<'b>>) -> QueryContext<'b> {
        QueryContext { outer_row, ..QueryContext::new(self.state, self.graph) }
    }

    fn evaluate(&self, expr: &Expr, row: &RowView<'_>) -> Result<Datum> {
        self.create_context(None).evaluate(expr, row)
    }

    fn apply_deferred_deletes(&mut self) -> Result<()> {
        for node in std::mem::take(&mut self.deferred_deletes) {
            self.state.context.check_cancelled()?;
            self.counters.nodes_deleted += u64::from(self.graph.delete_node(node)?);
        }
        Ok(())
    }

    fn materialize_rows(&self, batches: Vec<RowBatch>) -> Result<MaterializedRows> {
        Ok(MaterializedRows { batches, memory_tracker: MemoryTracker::new(self.state.context)? })
    }

    fn run_operators(&mut self, operators: &[PlanNode], outer_row: Option<&RowView<'_>>) -> Result<MaterializedRows> {
        let mut rows = self.materialize_rows(vec![RowBatch::unit()])?;
        for segment in operators.chunk_by(|a, b| !a.has_writes && !b.has_writes) {
            let mut output = self.materialize_rows(Vec::new())?;
            let operator = &segment[0];
            if !operator.has_writes {
                run_reads(self.create_context(outer_row), segment, rows, &mut |batch| output.add_batch(batch))?;
                rows = output;
                continue;
            }
            let started = self.state.metrics.as_ref().map(|all_metrics| (&all_metrics[operator.id], Instant::now()));
            match &operator.physical {
                PhysicalOperator::Write(write) => self.apply_write(write, &mut rows.batches, outer_row)?,
                PhysicalOperator::Nested(
                    spec @ NestedOperator { kind: NestedKind::Call { batching: Some(batching), .. }, .. },
                ) => {
                    if outer_row.is_some() {
                        return Err(Error::query("IN TRANSACTIONS cannot be inside another subquery"));
                    }
                    rows = self.run_in_transactions(spec, batching, &operator.output_slots, &rows)?;
                }
                PhysicalOperator::Nested(spec) => {
                    for batch in &rows.batches {
                        with_stack(|| self.run_nested(spec, &operator.output_slots, batch, outer_row, &mut output))?;
                    }
                    rows = output;
                }
                _ => unreachable!("no other operator writes"),
            }
            for batch in &mut rows.batches {
                batch.columns.retain(|(slot, _)| operator.output_slots.binary_search(slot).is_ok());
            }
            if let Some((metrics, started)) = started {
                metrics.row_count.fetch_add(rows.batches.iter().map(|batch| batch.len as u64).sum(), Relaxed);
                metrics.nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
            }
        }
        Ok(rows)
    }

    fn run_nested(
        &mut self,
        spec: &NestedOperator<PlanNode>,
        output_slots: &[Slot],
        batch: &RowBatch,
        outer_row: Option<&RowView<'_>>,
        materialized: &mut MaterializedRows,
    ) -> Result<()> {
        let (added_slots, next) = (get_added_slots(spec, output_slots), &mut |batch| materialized.add_batch(batch));
        let mut output = FanoutBuilder::new(batch, output_slots, added_slots.iter().copied());
        for index in 0..batch.len {
            self.state.context.check_cancelled()?;
            let row = RowView::from_batch(batch, index, outer_row);
            let mut matches = Vec::new();
            for body in &spec.bodies {
                matches.append(&mut self.run_operators(body, Some(&row))?.batches);
            }
            match &spec.kind {
                NestedKind::Merge { on_match, .. } if !matches.is_empty() => {
                    self.apply_changes(on_match, &matches, Some(&row))?
                }
                NestedKind::Merge { create, on_create, .. } => {
                    matches.push(RowBatch::unit());
                    self.create_elements(create, &mut matches[0], Some(&row), true)?;
                    self.apply_changes(on_create, &matches, Some(&row))?;
                }
                NestedKind::Call { unit, optional, .. } if *unit || (*optional && matches.is_empty()) => {
                    matches = vec![RowBatch::unit()]
                }
                _ => {}
            }
            matches.into_iter().try_for_each(|rows| output.join_rows(index, rows, next).map(drop))?;
        }
        output.flush(next).map(drop)
    }

    fn apply_write(
        &mut self,
        write: &WriteOperator,
        batches: &mut [RowBatch],
        outer_row: Option<&RowView<'_>>,
    ) -> Result<()> {
        match write {
            WriteOperator::Create(patterns) => {
                batches.iter_mut().try_for_each(|batch| self.create_elements(patterns, batch, outer_row, false))
            }
            WriteOperator::Update(changes) => self.apply_changes(changes, batches, outer_row),
            WriteOperator::Delete { detach, targets } => {
                let (mut nodes, mut edges) = (Vec::new(), Vec::new());
                for row in iter_rows(batches, outer_row) {
                    self.state.context.check_cancelled()?;
                    for target in targets {
                        collect_elements(&self.evaluate(target, &row)?, &mut nodes, &mut edges)?;
                    }
                }
                self.delete_elements(nodes, edges, *detach)
            }
            WriteOperator::Decide { decision, edge } => {
                let evaluate_edge = |row| self.state.context.check_cancelled().and_then(|()| self.evaluate(edge, &row));
                let edges = iter_rows(batches, outer_row).map(evaluate_edge).collect::<Result<Vec<_>>>()?;
                decision.apply_to_edges(&edges, self.graph, self.state.context, &mut self.counters)
            }
            WriteOperator::Call(call) => {
                batches.iter_mut().try_for_each(|batch| self.call_procedure(call, batch, outer_row))
            }
        }
    }

    fn call_procedure(
        &mut self,
        call: &ProcedureInvocation,
        batch: &mut RowBatch,
        outer_row: Option<&RowView<'_>>,
    ) -> Result<()> {
        let ProcedureBody::Write(body) = call.procedure.body else {
            unreachable!("the binder checks the kind of body")
        };
        let mut columns: Vec<_> = call.yields.iter().map(|yielded| (yielded.slot, BatchColumn::default())).collect();
        for index in 0..batch.len {
            self.state.context.check_cancelled()?;
            let row = RowView::from_batch(batch, index, outer_row);
            let arguments = &evaluate_procedure_arguments(self.create_context(None), call, &row)?;
            let (context, counters) = (self.state.context, &mut self.counters);
            let values = body(WriteInvocation { graph: self.graph, context, arguments, counters })?;
            for ((_, column), yielded) in columns.iter_mut().zip(&call.yields) {
                column.push(values[yielded.output_index].clone());
            }
        }
        batch.columns.append(&mut columns);
        Ok(())
    }

    fn create_elements(
        &mut self,
        patterns: &[CreateItem],
        batch: &mut RowBatch,
        outer_row: Option<&RowView<'_>>,
        is_merge: bool,
    ) -> Result<()> {
        for CreateItem { slot, element, properties } in patterns {
            self.state.context.check_cancelled()?;
            let mut column = BatchColumn::default();
            for index in 0..batch.len {
                let row = RowView::from_batch(batch, index, outer_row);
                let properties = properties.as_ref().map_or(Ok(Datum::Null), |map| self.evaluate(map, &row))?;
                if let Datum::Map(entries) = &properties
                    && let Some((key, _)) =
                        entries.iter().find(|(_, value)| is_merge && value.equals(value) != Some(true))
                {
                    let message =
                        format!("MERGE cannot use null or NaN for `{key}`: the created element could never be matched");
                    return Err(Error::query(message).with_code("SemanticError.MergeReadOwnWrites"));
                }
                let created = self.create_element(element, &row)?;
                self.set_properties(&created, &properties, false)?;
                column.push(created);
            }
            batch.columns.push((*slot, column));
        }
        Ok(())
    }

    fn create_element(&mut self, element: &NewElement, row: &RowView<'_>) -> Result<Datum> {
        match element {
            NewElement::Node { labels } => {
                let node = self.graph.create_node()?;
                self.counters.nodes_created += 1;
                self.set_labels(node, labels, true, row)?;
                Ok(Datum::Node(node))
            }
            NewElement::Edge { edge_type, source, target } => {
                let get_endpoint = |slot| match row.get(slot) {
                    Datum::Node(node) => Ok(node),
                    other => Err(other.make_type_error("a new edge", "a node at each end")),
                };
                let type_id = match edge_type {
                    WrittenName::Static(symbol) => self.graph.intern_type(self.state.get_symbol_name(*symbol)),
                    WrittenName::Dynamic(names) => match &self.evaluate_names(names, row)?[..] {
                        [name] => self.graph.intern_type(name),
                        names => {
                            return Err(Error::query(format!("a new edge needs one type, but got {}", names.len())));
                        }
                    },
                };
                self.counters.edges_created += 1;
                self.graph
                    .create_edge(Edge { type_id, source: get_endpoint(*source)?, target: get_endpoint(*target)? })
                    .map(Datum::Edge)
            }
        }
    }

    fn evaluate_names(&self, names: &Expr, row: &RowView<'_>) -> Result<Vec<Arc<str>>> {
        to_dynamic_names(&self.evaluate(names, row)?)
    }

    fn set_labels(&mut self, node: NodeId, labels: &[WrittenName], add: bool, row: &RowView<'_>) -> Result<()> {
        labels.iter().try_for_each(|label| match label {
            WrittenName::Static(symbol) => self.set_label(node, self.state.get_symbol_name(*symbol), add),
            WrittenName::Dynamic(names) => {
                self.evaluate_names(names, row)?.iter().try_for_each(|name| self.set_label(node, name, add))
            }
        })
    }

    fn set_label(&mut self, node: NodeId, name: &str, add: bool) -> Result<()> {
        let id = if add { Some(self.graph.intern_label(name)) } else { self.graph.catalog().labels.get_id(name) };
        let changed = id.map_or(Ok(false), |id| self.graph.set_label(node, id, add))?;
        *if add { &mut self.counters.labels_added } else { &mut self.counters.labels_removed } += u64::from(changed);
        Ok(())
    }

    fn apply_changes(
        &mut self,
        changes: &[UpdateItem],
        batches: &[RowBatch],
        outer_row: Option<&RowView<'_>>,
    ) -> Result<()> {
        for row in iter_rows(batches, outer_row) {
            self.state.context.check_cancelled()?;
            changes.iter().try_for_each(|change| self.apply_change(change, &row))?;
        }
        Ok(())
    }

    fn apply_change(&mut self, change: &UpdateItem, row: &RowView<'_>) -> Result<()> {
        let (UpdateItem::Property { target, .. }
        | UpdateItem::Properties { target, .. }
        | UpdateItem::Labels { target, .. }) = change;
        match (self.evaluate(target, row)?, change) {
            (Datum::Null, _) => Ok(()),
            (Datum::Node(node), UpdateItem::Labels { labels, add, .. }) => self.set_labels(node, labels, *add, row),
            (target, UpdateItem::Labels { .. }) => Err(target.make_type_error("a label", "a node")),
            (target, UpdateItem::Property { key, value, .. }) => {
                let key = self.evaluate(key, row)?;
                let key = key.as_str().ok_or_else(|| key.make_type_error("a property's name", "a string"))?;
                self.set_property(&target, key, &self.evaluate(value, row)?)
            }
            (target, UpdateItem::Properties { map, replace, .. }) => {
                self.set_properties(&target, &self.evaluate(map, row)?, *replace)
            }
        }
    }

    fn set_properties(&mut self, target: &Datum, source: &Datum, replace: bool) -> Result<()> {
        let entries = if source.is_null() {
            Default::default()
        } else {
            self.create_context(None).get_entries(source, "setting properties")?
        };
        if replace {
            for (key, _) in self.create_context(None).get_entries(target, "SET")?.iter() {
                if crate::datum::get_map_value(&entries, key).is_none() {
                    self.set_property(target, key, &Datum::Null)?;
                }
            }
        }
        entries.iter().try_for_each(|(key, value)| self.set_property(target, key, value))
    }

    fn set_property(&mut self, target: &Datum, key: &str, value: &Datum) -> Result<()> {
        let stored = convert_to_property(value, key)?;
        let key = match self.graph.catalog().keys.get_id(key) {
            None if !value.is_null() => {
                self.memory_tracker.charge_bytes(BYTES_PER_NEW_KEY)?;
                Some(self.graph.intern_key(key))
            }
            existing_id => existing_id,
        };
        let old = key.map_or(Ok(Stored::Null), |key| self.store_property(target, key, stored))?;
        self.counters.properties_set += u64::from(!value.is_null() || !old.is_null());
        if old.is_null() && !value.is_null() {
            self.memory_tracker.charge_bytes(size_of::<Stored>())?;
        }
        Ok(())
    }

    fn store_property(&mut self, target: &Datum, key: KeyId, value: Stored) -> Result<Stored> {
        match *target {
            Datum::Node(node) => self.graph.set_node_property(node, key, value),
            Datum::Edge(edge) => self.graph.set_edge_property(edge, key, value),
            _ => Err(target.make_type_error("setting a property", "a node or a stored edge")),
        }
    }

    fn delete_elements(&mut self, nodes: Vec<NodeId>, mut edges: Vec<EdgeId>, detach: bool) -> Result<()> {
        for &node in nodes.iter().filter(|_| detach) {
            self.state.context.check_cancelled()?;
            edges.extend(self.graph.get_incident_edges(node)?);
        }
        let deleted = self.graph.delete_edges(edges, self.state.context)?;
        self.counters.edges_deleted += deleted.len() as u64;
        self.state.deleted_edges.lock().extend(deleted);
        let mut isolated_nodes = Vec::new();
        for (position, node) in nodes.into_iter().enumerate() {
            self.state.context.check_cancelled_periodically(position)?;
            if self.graph.has_edges(node)? { self.deferred_deletes.push(node) } else { isolated_nodes.push(node) }
        }
        self.counters.nodes_deleted += self.graph.delete_nodes(isolated_nodes, self.state.context)?;
        Ok(())
    }
}

/// Like [`Datum::to_property`], but `evidence` can also hold a list of maps, so that an accepted edge can be copied.
fn convert_to_property(value: &Datum, key: &str) -> Result<Stored> {
    let is_list_of_maps = matches!(value, Datum::List(items) if items.iter().all(|item| matches!(item, Datum::Map(_))));
    (is_list_of_maps && key == EVIDENCE_KEY)
        .then(|| value.to_stored())
        .flatten()
        .map_or_else(|| value.to_property(key), Ok)
}

fn iter_rows<'a>(batches: &'a [RowBatch], outer_row: Option<&'a RowView<'a>>) -> impl Iterator<Item = RowView<'a>> {
    batches.iter().flat_map(move |batch| (0..batch.len).map(move |index| RowView::from_batch(batch, index, outer_row)))
}

fn collect_elements(target: &Datum, nodes: &mut Vec<NodeId>, edges: &mut Vec<EdgeId>) -> Result<()> {
    match target {
        Datum::Null => {}
        Datum::Node(node) => nodes.push(*node),
        Datum::Edge(edge) => edges.push(*edge),
        Datum::Path(ids) => {
            nodes.extend(ids.iter().step_by(2));
            edges.extend(ids.iter().skip(1).step_by(2));
        }
        Datum::List(items) => items.iter().try_for_each(|item| collect_elements(item, nodes, edges))?,
        other => return Err(other.make_type_error("DELETE", "a node, a stored edge or a path")),
    }
    Ok(())
}
