//! `IMPORT EDGES`. A row creates an edge unless one with the same endpoints, type and column values exists.

use rayon::slice::ParallelSliceMut;
use rustc_hash::FxHashSet;
use surmise_common::{Error, Result};
use surmise_query::EdgeSignature;
use surmise_storage::{Edge, EdgeId, Graph, KeyId, TypeId, Value};

use super::ImportContext;
use super::edge_header::{SOURCE_COLUMN, TARGET_COLUMN, TYPE_COLUMN, open_edge_table};
use super::endpoints::{EndpointColumns, EndpointResolver, NodeCreation};
use super::nodes::import_graph_file_nodes;
use super::properties::{PropertyColumns, PropertyColumnsBuilder, require_distinct_names, select_property_columns};
use crate::files::{TableReader, TableRole, TableRow};

/// The type of an edge to which neither a graph file nor the statement gives one.
const DEFAULT_TYPE: &str = "RELATED";
/// The estimated memory usage of one edge, in the import buffers and in the graph.
const BYTES_PER_EDGE: usize = 72;
const ROWS_PER_RESERVATION: usize = 1024;

pub(crate) fn import_edges(import: &mut ImportContext, graph: &mut Graph, shape: Option<&EdgeSignature>) -> Result<()> {
    if shape.is_some_and(|shape| !shape.directed) {
        return Err(Error::query("a stored edge has a direction. Write IMPORT EDGES (:A)-[:T]->(:B)"));
    }
    let creates_nodes = import.options.create_nodes.unwrap_or(graph.node_ids()?.is_empty());
    let labels = shape.map_or([None, None], |shape| [shape.source.as_deref(), shape.target.as_deref()]);
    let statement_type = shape.map(|shape| shape.edge_type.as_str());
    let first_new_node = graph.next_node_id();
    import.for_each_file(TableRole::Edges, |import, file| {
        let table = open_edge_table(import, graph, file, labels, statement_type, creates_nodes)?;
        let creation = match creates_nodes {
            false => NodeCreation::Never,
            true if table.is_from_graph_file() && import_graph_file_nodes(import, graph, file)? => {
                NodeCreation::LabelsOnly
            }
            true => NodeCreation::Always,
        };
        let resolver = EndpointResolver::new(graph, labels, creation, import.context)?;
        import_table(import, graph, table, resolver, statement_type)
    })?;
    if graph.next_node_id() > first_new_node {
        let node_count = graph.next_node_id() - first_new_node;
        import
            .context
            .emit_notice(&format!("{node_count} {} created", if node_count == 1 { "node was" } else { "nodes were" }));
    }
    Ok(())
}

fn import_table(
    import: &mut ImportContext,
    graph: &mut Graph,
    mut table: TableReader,
    mut resolver: EndpointResolver,
    statement_type: Option<&str>,
) -> Result<()> {
    let mut columns = select_property_columns(&table, &import.options, import.context)?;
    let mut endpoints = EndpointColumns::find_pair(&table, [SOURCE_COLUMN, TARGET_COLUMN], &import.options);
    columns.retain(|column| {
        column.is_mapped || !endpoints.iter().any(|endpoint| endpoint.ids.contains(column.column_index))
    });
    require_distinct_names(&table, &columns)?;
    let (mut cells, mut rows, mut memory) = (None, Vec::new(), import.context.reserve_memory(0)?);
    let mut last_type: Option<(String, TypeId)> = None;
    let (context, decimal_mark) = (import.context, import.options.decimal);
    import.for_each_row(&mut table, |row, _| {
        let cells = match &mut cells {
            Some(cells) => cells,
            // The first row shows whether the columns that describe its endpoints are properties of the edge.
            None => {
                resolver.claim_node_columns(graph, row, &mut endpoints)?;
                columns.retain(|column| !endpoints.iter().any(|endpoint| endpoint.contains(column)));
                cells.insert(PropertyColumnsBuilder::new(&columns, graph, decimal_mark, context)?)
            }
        };
        let [source, target] = &endpoints;
        let lookups = [resolver.look_up(graph, row, source)?, resolver.look_up(graph, row, target)?];
        let name = get_type_name(row, statement_type)?;
        cells.push(row)?;
        let type_id = match &last_type {
            Some((last, type_id)) if last == name => *type_id,
            _ => last_type.insert((name.to_owned(), graph.intern_type(name))).1,
        };
        if rows.len() % ROWS_PER_RESERVATION == 0 {
            memory.grow(ROWS_PER_RESERVATION * BYTES_PER_EDGE)?;
        }
        let source = resolver.get_or_create(graph, row, source, lookups[0])?;
        let target = resolver.get_or_create(graph, row, target, lookups[1])?;
        rows.push((Edge { type_id, source, target }, rows.len() as u32));
        Ok(())
    })?;
    let Some(cells) = cells else { return Ok(()) };
    resolver.finish(graph, &table)?;
    store_edges(import, graph, rows, cells.finish(&table, context)?)
}

#[inline]
fn get_type_name<'a>(row: &TableRow<'a>, statement_type: Option<&'a str>) -> Result<&'a str> {
    match (statement_type, row.get(TYPE_COLUMN).map(str::trim)) {
        (Some(expected), Some(actual)) if expected != actual => {
            Err(Error::data(format!("the row's type is `{actual}`, but the statement imports `{expected}`")))
        }
        (Some(name), _) | (None, Some(name)) => Ok(name),
        (None, None) if row.table.is_from_graph_file() => Ok(DEFAULT_TYPE),
        (None, None) => row.get_required(TYPE_COLUMN),
    }
}

/// Stores `rows`, each of which is an edge and its row index in `properties`.
fn store_edges(
    import: &mut ImportContext,
    graph: &mut Graph,
    mut rows: Vec<(Edge, u32)>,
    properties: PropertyColumns,
) -> Result<()> {
    rows.par_sort_unstable_by_key(|(edge, row)| {
        [edge.type_id, edge.source, edge.target, *row].into_iter().fold(0, |key, part| key << 32 | u128::from(part))
    });
    let (mut new_edges, mut new_rows) = (Vec::new(), Vec::new());
    let mut row_count = 0;
    for group in rows.chunk_by(|a, b| a.0 == b.0) {
        let edge = group[0].0;
        let mut parallel_edges = ParallelEdges::default();
        for &(_, row) in group {
            import.context.check_cancelled_periodically(row_count)?;
            row_count += 1;
            let values = || properties.get_row(row as usize);
            match parallel_edges.choose_action(graph, edge, values, group.len() == 1)? {
                EdgeAction::Keep => import.counts.unchanged += 1,
                EdgeAction::Replace(accepted) => {
                    graph.remove_provenance(accepted)?;
                    set_properties(graph, accepted, values())?;
                    import.counts.updated += 1;
                }
                EdgeAction::Insert => {
                    new_edges.push(edge);
                    new_rows.extend((!properties.is_empty()).then_some(row));
                    import.counts.added += 1;
                }
            }
        }
    }
    drop(rows);
    let select_new_rows = |(key, mut values): (KeyId, Vec<Value>)| {
        (key, new_rows.iter().map(|&row| std::mem::take(&mut values[row as usize])).collect())
    };
    graph.create_edges_with_properties(&new_edges, properties.columns.into_iter().map(select_new_rows), import.context)
}

fn set_properties(graph: &mut Graph, edge: EdgeId, values: Vec<(KeyId, Value)>) -> Result<()> {
    values.into_iter().try_for_each(|(key, value)| graph.set_edge_property(edge, key, value).map(drop))
}

enum EdgeAction {
    Keep,
    /// The row makes this accepted edge curated.
    Replace(EdgeId),
    Insert,
}

/// The edges with the same endpoints and type: those already stored, and the rows processed so far.
#[derive(Default)]
struct ParallelEdges {
    /// The fingerprint of each curated edge's values in the file's columns. A set, since the edge count is unbounded.
    fingerprints: FxHashSet<String>,
    accepted: Vec<EdgeId>,
}

impl ParallelEdges {
    #[inline]
    fn choose_action(
        &mut self,
        graph: &Graph,
        edge: Edge,
        values: impl FnOnce() -> Vec<(KeyId, Value)>,
        is_only_row: bool,
    ) -> Result<EdgeAction> {
        // The first row of a group always leaves a fingerprint.
        let stored = if self.fingerprints.is_empty() { graph.find_edges(edge)? } else { &[] };
        if stored.is_empty() && is_only_row {
            return Ok(EdgeAction::Insert);
        }
        let values = &values();
        if let (&[id], true) = (stored, is_only_row)
            && !graph.is_accepted(id)?
            && values
                .iter()
                .all(|(key, value)| graph.edge_property(id, *key).is_ok_and(|stored_value| stored_value == value))
        {
            return Ok(EdgeAction::Keep);
        }
        for &id in stored {
            if graph.is_accepted(id)? {
                self.accepted.push(id);
            } else {
                let values = values.iter().map(|(key, _)| graph.edge_property(id, *key)).collect::<Result<Vec<_>>>()?;
                self.fingerprints.insert(compute_fingerprint(values));
            }
        }
        Ok(if !self.fingerprints.insert(compute_fingerprint(values.iter().map(|(_, value)| value))) {
            EdgeAction::Keep
        } else {
            self.accepted.pop().map_or(EdgeAction::Insert, EdgeAction::Replace)
        })
    }
}

fn compute_fingerprint<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    use std::fmt::Write;
    values.into_iter().fold(String::new(), |mut text, value| {
        let _ = write!(text, ",{value:?}");
        text
    })
}
