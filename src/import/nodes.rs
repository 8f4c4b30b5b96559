//! `IMPORT NODES`. A row updates the node that has its id and shares a label with it, and otherwise creates a node.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use surmise_common::{Error, ExecutionContext, Result};
use surmise_query::lookup::find_nodes_by_id;
use surmise_storage::{Graph, ID_KEY, KeyId, LabelId, NodeId, Value};

use super::endpoints::retain_one_endpoint;
use super::id_spaces::{IdColumns, IdSpaceFilter};
use super::node_columns::{LabelColumn, apply_gephi_layout};
use super::properties::{PropertyColumnsBuilder, rename_id_property, require_distinct_names, select_property_columns};
use super::{ImportContext, ImportCounts};
use crate::files::{ColumnSpec, InputFile, TableOptions, TableReader, TableRequest, TableRole};

const ID_COLUMN: usize = 0;
const LABEL_COLUMN: usize = 1;
const COLUMNS: [ColumnSpec; 2] =
    [ColumnSpec::required(&["id", ":id"]), ColumnSpec::optional(&["kind", ":label", "label"])];

/// The row count from which a file that contains only new nodes is bulk-loaded by column.
const MIN_BULK_LOAD_ROWS: usize = 1000;

/// The first cells of a spreadsheet's row of totals.
const TOTAL_ROW_IDS: [&str; 3] = ["total", "totals", "grand total"];

struct NodeRow<'a> {
    id: &'a str,
    labels: &'a [LabelId],
    line: u64,
}

struct NodeRowMetadata {
    /// The end offset of the row's labels in [`NodeRows::labels`].
    labels_end: usize,
    line: u64,
}

/// The rows of one file, without their properties.
#[derive(Default)]
struct NodeRows {
    ids: Vec<Value>,
    /// The concatenated labels of all rows.
    labels: Vec<LabelId>,
    metadata: Vec<NodeRowMetadata>,
}

impl NodeRows {
    fn iter(&self) -> impl Iterator<Item = NodeRow<'_>> {
        self.ids.iter().zip(&self.metadata).scan(0, |start, (id, &NodeRowMetadata { labels_end, line })| {
            let labels = &self.labels[std::mem::replace(start, labels_end)..labels_end];
            Some(NodeRow { id: id.as_str().unwrap_or_default(), labels, line })
        })
    }

    /// Returns whether no row can update an existing node or violate a constraint.
    fn are_all_new(&self, graph: &Graph, context: &ExecutionContext) -> Result<bool> {
        let ids = || self.ids.par_iter().map(|id| id.as_str().unwrap_or_default());
        let mut hashes: Vec<u64> = ids().map(|id| FxBuildHasher.hash_one(id)).collect();
        hashes.par_sort_unstable();
        let has_other_constraints = graph.catalog().unique_keys.iter().any(|&(_, key)| key != ID_KEY);
        if has_other_constraints || hashes.windows(2).any(|pair| pair[0] == pair[1]) {
            return Ok(false);
        }
        let is_new = |(position, id)| -> Result<bool> {
            context.check_cancelled_periodically(position)?;
            Ok(find_nodes_by_id(graph, id)?.is_empty())
        };
        Ok(graph.count_key_uses(ID_KEY).0 == 0
            || ids().enumerate().map(is_new).try_reduce(|| true, |a, b| Ok(a && b))?)
    }

    fn create_nodes(
        self,
        graph: &mut Graph,
        mut columns: Vec<(KeyId, Vec<Value>)>,
        context: &ExecutionContext,
    ) -> Result<()> {
        let mut labels = BTreeMap::<LabelId, Vec<u32>>::new();
        for (row_index, row) in (0..).zip(self.iter()) {
            row.labels.iter().for_each(|label| labels.entry(*label).or_default().push(row_index));
        }
        columns.push((ID_KEY, self.ids));
        graph.create_nodes(self.metadata.len(), labels, columns, context).map(drop)
    }
}

pub(crate) fn import_nodes(import: &mut ImportContext, graph: &mut Graph, labels: &[String]) -> Result<()> {
    let statement_labels: Vec<_> = labels.iter().map(|label| graph.intern_label(label)).collect();
    let mut writer = NodeWriter::default();
    import.for_each_file(TableRole::Nodes, |import, file| {
        let table = import.open_table(file, TableRole::Nodes, &COLUMNS)?;
        import_table(import, graph, table, &statement_labels, &mut writer)
    })?;
    if let Some(node) = &writer.first_unlabeled {
        import.context.emit_notice(&format!(
            "{node} is the first with no label. Add a column `kind`, or use IMPORT NODES (:Label)"
        ));
    }
    if let Some(id) = &writer.ambiguous_id {
        import.context.emit_notice(&format!(
            "some ids, such as {id:?}, now match nodes of several labels. IMPORT EDGES (:A)-[:T]->(:B) disambiguates them"
        ));
    }
    Ok(())
}

/// Imports the nodes of a graph file for `IMPORT EDGES`, whose options and counts concern only the edges.
/// Returns whether the file lists any.
pub(super) fn import_graph_file_nodes<'a>(
    import: &mut ImportContext<'a>,
    graph: &mut Graph,
    file: &InputFile<'a>,
) -> Result<bool> {
    let options = &TableOptions { columns: Default::default(), ..import.options.to_table_options() };
    let request = TableRequest { role: TableRole::Nodes, columns: &COLUMNS, options, infer_header: &mut |_| None };
    let (table, edge_counts) = (TableReader::open(file, request, import.context)?, std::mem::take(&mut import.counts));
    import_table(import, graph, table, &[], &mut NodeWriter::default())?;
    let ImportCounts { added, updated, unchanged, skipped } = std::mem::replace(&mut import.counts, edge_counts);
    import.counts.skipped += skipped;
    Ok(added + updated + unchanged > 0)
}

fn import_table(
    import: &mut ImportContext,
    graph: &mut Graph,
    mut table: TableReader,
    statement_labels: &[LabelId],
    writer: &mut NodeWriter,
) -> Result<()> {
    apply_gephi_layout(&mut table, LABEL_COLUMN, !statement_labels.is_empty(), import);
    // KGX's `category` remains a property, and supplies the labels only if there is no other source of labels.
    let category = table.column_names().iter().position(|column_name| column_name == "category");
    let label_index = table.column_index(LABEL_COLUMN).or(category.filter(|_| statement_labels.is_empty()));
    let label_column = label_index.map(|index| LabelColumn::new(&table, index, &import.options));
    let id_columns = IdColumns::new(&table, ID_COLUMN);
    let mut columns = select_property_columns(&table, &import.options, import.context)?;
    columns.retain(|column| column.is_mapped || !id_columns.contains(column.column_index));
    retain_one_endpoint(&table, ID_COLUMN, &mut columns);
    rename_id_property(&table, &mut columns, import.context);
    columns.extend(id_columns.list_named_properties(&table));
    require_distinct_names(&table, &columns)?;
    let mut cells = PropertyColumnsBuilder::new(&columns, graph, import.options.decimal, import.context)?;
    let (mut rows, mut memory) = (NodeRows::default(), import.context.reserve_memory(0)?);
    import.for_each_row(&mut table, |row, _| {
        let id = id_columns.get_id(row)?;
        memory.grow(2 * (id.len() + size_of::<NodeRow>()))?;
        cells.push(row)?;
        rows.labels.extend(statement_labels);
        if let Some(label_column) = &label_column {
            label_column.for_each_label(row, |label| rows.labels.push(graph.intern_label(label)));
        }
        rows.labels.extend(id_columns.label.as_ref().map(|label| graph.intern_label(label)));
        rows.metadata.push(NodeRowMetadata { labels_end: rows.labels.len(), line: row.line_number() });
        rows.ids.push((*id).into());
        Ok(())
    })?;
    let properties = cells.finish(&table, import.context)?;
    if let Some(row) =
        rows.iter().last().filter(|row| TOTAL_ROW_IDS.iter().any(|id| id.eq_ignore_ascii_case(row.id.trim())))
    {
        let location = table.format_line_location(row.line);
        import.context.emit_notice(&format!(
            "{location}: the last row is imported as the node {:?}. If it holds totals, remove it",
            row.id
        ));
    }
    let format_unlabeled = |row: &NodeRow| format!("{}: the node {:?}", table.format_line_location(row.line), row.id);
    writer.id_space = id_columns.id_space.map(|name| IdSpaceFilter::load(graph, name)).transpose()?;
    if rows.ids.len() >= MIN_BULK_LOAD_ROWS && rows.are_all_new(graph, import.context)? {
        let first_unlabeled = || rows.iter().find(|row| row.labels.is_empty()).as_ref().map(format_unlabeled);
        writer.first_unlabeled = writer.first_unlabeled.take().or_else(first_unlabeled);
        import.counts.added += rows.ids.len() as u64;
        let first_node = graph.next_node_id();
        rows.create_nodes(graph, properties.columns, import.context)?;
        return writer
            .id_space
            .take()
            .map_or(Ok(()), |id_space| id_space.add_nodes(first_node..graph.next_node_id(), graph));
    }
    writer.first_lines.clear();
    for (row_index, row) in rows.iter().enumerate() {
        import.context.check_cancelled()?;
        let properties = properties.get_row(row_index);
        let add_location = |error: Error| error.at(table.format_line_location(row.line));
        match writer.find_existing_node(graph, &row, &properties) {
            Ok(existing_node) => {
                if existing_node.is_none() && row.labels.is_empty() {
                    writer.first_unlabeled.get_or_insert_with(|| format_unlabeled(&row));
                }
                writer.write_row(import, graph, existing_node, &row, properties).map_err(add_location)?;
            }
            Err(error) => import.handle_row_error(add_location(error))?,
        }
    }
    writer.id_space.take().map_or(Ok(()), |id_space| id_space.add_nodes(writer.first_lines.keys().copied(), graph))
}

#[derive(Default)]
struct NodeWriter {
    /// The line of each node's first occurrence in the current file.
    first_lines: FxHashMap<NodeId, u64>,
    ambiguous_id: Option<String>,
    /// The location and id of the first node that was created without a label.
    first_unlabeled: Option<String>,
    /// That of the current file.
    id_space: Option<IdSpaceFilter>,
}

impl NodeWriter {
    /// Returns the node that `row` updates, if any. Detects all errors in the row before anything is written.
    fn find_existing_node(
        &mut self,
        graph: &Graph,
        row: &NodeRow,
        properties: &[(KeyId, Value)],
    ) -> Result<Option<NodeId>> {
        let mut existing_node = None;
        for node in find_nodes_by_id(graph, row.id)? {
            let labels = graph.get_node_labels(node)?;
            if self.id_space.as_ref().is_some_and(|id_space| id_space.is_in_other_space(node)) {
                continue;
            } else if !labels.is_empty()
                && !row.labels.is_empty()
                && !row.labels.iter().any(|label| labels.contains(label))
            {
                if self.id_space.as_ref().is_none_or(IdSpaceFilter::is_global) {
                    self.ambiguous_id.get_or_insert_with(|| row.id.to_owned());
                }
            } else if existing_node.replace(node).is_some() {
                return Err(Error::data(format!("several nodes have the id {:?}. Make ids unique", row.id)));
            }
        }
        if let Some((node, line)) = existing_node.and_then(|node| Some((node, self.first_lines.get(&node)?))) {
            for (key, value) in properties.iter().filter(|(_, value)| !value.is_null()) {
                let previous = graph.node_property(node, *key)?;
                if !previous.is_null() && !previous.is_identical(value) {
                    let (id, key) = (&row.id, graph.catalog().keys.get_name(*key));
                    return Err(Error::data(format!("the id {id:?} is on line {line} too, with another `{key}`")));
                }
            }
        }
        check_constraints(graph, existing_node, row, properties)?;
        Ok(existing_node)
    }

    fn write_row(
        &mut self,
        import: &mut ImportContext,
        graph: &mut Graph,
        existing_node: Option<NodeId>,
        row: &NodeRow,
        properties: Vec<(KeyId, Value)>,
    ) -> Result<()> {
        let (node, changed) = upsert_node(graph, existing_node, row, properties)?;
        self.first_lines.entry(node).or_insert(row.line);
        match (existing_node, changed) {
            (None, _) => import.counts.added += 1,
            (_, true) => import.counts.updated += 1,
            (_, false) => import.counts.unchanged += 1,
        }
        Ok(())
    }
}

/// Fails if the node would violate a uniqueness constraint after [`upsert_node`].
fn check_constraints(
    graph: &Graph,
    existing_node: Option<NodeId>,
    row: &NodeRow,
    properties: &[(KeyId, Value)],
) -> Result<()> {
    for &(label, key) in &graph.catalog().unique_keys {
        let members = graph.nodes_with_label(label)?;
        if row.labels.contains(&label) || existing_node.is_some_and(|node| members.contains(node)) {
            let value = match (
                properties.iter().find(|(property_key, value)| *property_key == key && !value.is_null()),
                existing_node,
            ) {
                (Some((_, value)), _) => value,
                (None, Some(node)) => graph.node_property(node, key)?,
                (None, None) if key == ID_KEY => &row.id.into(),
                (None, None) => continue,
            };
            graph.require_unique(existing_node, label, key, value)?;
        }
    }
    Ok(())
}

/// Returns the node and whether it changed. A null cell leaves the property unchanged.
fn upsert_node(
    graph: &mut Graph,
    existing_node: Option<NodeId>,
    row: &NodeRow,
    properties: Vec<(KeyId, Value)>,
) -> Result<(NodeId, bool)> {
    let node = existing_node.map_or_else(|| graph.create_node(), Ok)?;
    if existing_node.is_none() {
        graph.set_node_property(node, ID_KEY, row.id.into())?;
    }
    let mut changed = false;
    for (key, value) in properties {
        if !value.is_null() && !graph.node_property(node, key)?.is_identical(&value) {
            graph.set_node_property(node, key, value)?;
            changed = true;
        }
    }
    for &label in row.labels {
        changed |= graph.set_label(node, label, true)?;
    }
    Ok((node, changed))
}
