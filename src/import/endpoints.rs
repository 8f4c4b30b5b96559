//! The endpoints of imported edges: the columns that describe them, and the nodes that they name or create.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Reservation, Result, normalize_column_name};
use surmise_query::lookup::find_nodes_by_id;
use surmise_storage::{Graph, ID_KEY, KeyId, LabelId, NodeId, Value};

use super::ImportOptions;
use super::id_spaces::{IdColumns, IdSpaceFilter};
use super::node_columns::LabelColumn;
use super::node_ids::NodeIdResolver;
use super::properties::{ORIGINAL_ID_KEY, PropertyColumn};
use crate::files::{ColumnSpec, SOURCE_LABEL_COLUMN, TARGET_LABEL_COLUMN, TableReader, TableRow};

const ENDPOINT_NAMES: [&str; 2] = ["source", "target"];
/// The endings of the columns that hold an endpoint's labels, by priority.
const LABEL_SUFFIXES: [&str; 4] = ["type", "kind", "category", "label"];
/// The endings of the columns that hold an endpoint's properties, with the names of those properties.
const PROPERTY_SUFFIXES: [(&str, &str); 5] =
    [("name", "name"), ("label", "name"), ("id", ORIGINAL_ID_KEY), ("index", "index"), ("source", "source")];
/// The estimated memory usage of a new node or one of its properties, in the import buffers and in the graph.
const BYTES_PER_NODE: usize = 256;
const BYTES_PER_PROPERTY: usize = 64;

struct NodeProperty {
    column_index: usize,
    name: &'static str,
}

/// The columns of one endpoint. A wide table has several, such as `x_id`, `x_type` and `x_name`.
pub(super) struct EndpointColumns {
    /// 0 for the source, and 1 for the target.
    side: usize,
    pub ids: IdColumns,
    labels: Option<LabelColumn>,
    properties: Vec<NodeProperty>,
    /// Whether the user or the file's format says that those columns describe the node.
    is_explicit: bool,
}

/// Returns the normalized name of the column at `index`, without the ending that marks an id: `x` for `x_index`.
fn get_prefix(table: &TableReader, index: Option<usize>) -> String {
    let name = index.map(|index| normalize_column_name(&table.column_names()[index])).unwrap_or_default();
    ["index", "id"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name).to_owned()
}

/// For `IMPORT NODES` from one end of a wide table of edges, removes the `columns` that the user did not map: they
/// describe the edge or its other end, and so differ between the rows of a node.
pub(super) fn retain_one_endpoint(table: &TableReader, id_column: usize, columns: &mut Vec<PropertyColumn>) {
    let [source, _, target] = ColumnSpec::for_edges(false).map(|column| column.find_index(table.column_names()));
    let prefix = get_prefix(table, table.column_index(id_column));
    let is_endpoint =
        source.and(target).is_some() && [source, target].into_iter().any(|index| get_prefix(table, index) == prefix);
    let describes_node =
        |name: &String| ["name", "type"].iter().any(|suffix| normalize_column_name(name) == prefix.clone() + suffix);
    if is_endpoint && !prefix.is_empty() && table.column_names().iter().any(describes_node) {
        columns.retain(|column| column.is_mapped);
    }
}

impl EndpointColumns {
    /// `id_columns` are the expected columns of the source and the target.
    pub fn find_pair(table: &TableReader, id_columns: [usize; 2], options: &ImportOptions) -> [Self; 2] {
        let prefixes = id_columns.map(|column| get_prefix(table, table.column_index(column)));
        let find_column = |side: usize, suffix: &str, is_mapped: bool| {
            let expected = [if is_mapped { ENDPOINT_NAMES[side] } else { &prefixes[side] }, suffix].concat();
            let mut columns = table.iter_extra_columns().filter(|(_, mapped_name)| mapped_name.is_some() == is_mapped);
            let get_name = |index: usize, mapped_name: Option<&str>| {
                normalize_column_name(mapped_name.unwrap_or(&table.column_names()[index]))
            };
            columns.find(|&(index, mapped_name)| get_name(index, mapped_name) == expected).map(|(index, _)| index)
        };
        [0, 1].map(|side| {
            // A column of one end alone, such as `source_type`, is more likely about the edge.
            let find_paired = |suffix: &str| find_column(1 - side, suffix, false).and(find_column(side, suffix, false));
            let find = |suffix: &str| find_column(side, suffix, true).or_else(|| find_paired(suffix));
            let file_labels =
                table.column_names().iter().position(|name| name == [SOURCE_LABEL_COLUMN, TARGET_LABEL_COLUMN][side]);
            // In KGX and SSSOM, `subject_label` is the name.
            let is_label = |suffix: &&str| {
                *suffix != "label" || prefixes[0] != "subject" || find_column(side, suffix, true).is_some()
            };
            let label_index = file_labels.or_else(|| LABEL_SUFFIXES.into_iter().filter(is_label).find_map(find));
            let mut properties = Vec::<NodeProperty>::new();
            for (suffix, name) in PROPERTY_SUFFIXES {
                let is_new =
                    |index: &usize| Some(*index) != label_index && properties.iter().all(|other| other.name != name);
                properties.extend(find(suffix).filter(is_new).map(|column_index| NodeProperty { column_index, name }));
            }
            let is_mapped =
                ["name", "label", "type", "kind"].iter().any(|suffix| find_column(side, suffix, true).is_some());
            Self {
                side,
                ids: IdColumns::new(table, id_columns[side]),
                labels: label_index.map(|index| LabelColumn::new(table, index, options)),
                properties,
                is_explicit: is_mapped || file_labels.is_some(),
            }
        })
    }

    /// Returns whether `column` describes this endpoint.
    pub fn contains(&self, column: &PropertyColumn) -> bool {
        self.labels.as_ref().is_some_and(|labels| labels.index == column.column_index)
            || self.properties.iter().any(|property| property.column_index == column.column_index)
    }

    /// Returns whether a stored node has the id in `row`, and its label or name.
    fn matches_stored_node(&self, graph: &Graph, row: &TableRow) -> Result<bool> {
        let (catalog, mut row_labels) = (graph.catalog(), Vec::new());
        self.labels
            .iter()
            .for_each(|labels| labels.for_each_label(row, |label| row_labels.push(catalog.labels.get_id(label))));
        let name = self.properties.iter().find(|property| property.name == "name").zip(catalog.keys.get_id("name"));
        for node in find_nodes_by_id(graph, &self.ids.get_id(row)?)? {
            let is_match = match (row_labels.first(), name) {
                (Some(label), _) => {
                    label.is_some_and(|label| graph.nodes_with_label(label).is_ok_and(|nodes| nodes.contains(node)))
                }
                (None, Some((name, key))) => {
                    graph.node_property(node, key)?.as_str() == Some(&row.format_cell(name.column_index))
                }
                (None, None) => false,
            };
            if is_match {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NodeCreation {
    Never,
    /// The file's own nodes have been imported. Those without a label get that of the statement.
    LabelsOnly,
    Always,
}

#[derive(Clone, Copy)]
pub(super) enum Lookup {
    Found(NodeId),
    /// The node is to be created, and then belongs in the resolver at this index.
    Missing(usize),
}

/// The nodes to create, whose ids follow the graph's last.
#[derive(Default)]
struct NewNodes {
    ids: Vec<Value>,
    /// Each node with an id, as its offset and the index of the resolver that first named it.
    by_id: FxHashMap<Arc<str>, Vec<(u32, usize)>>,
    labels: BTreeMap<LabelId, Vec<u32>>,
    /// A column may lack its last nulls.
    columns: BTreeMap<KeyId, Vec<Value>>,
}

pub(super) struct EndpointResolver<'a> {
    creation: NodeCreation,
    statement_labels: [Option<LabelId>; 2],
    /// One for each label and id space, shared by both endpoints.
    resolvers: Vec<NodeIdResolver>,
    scopes: Vec<(Option<LabelId>, Option<String>)>,
    /// For each endpoint, the index of the resolver for each text of its label column.
    resolver_indexes: [FxHashMap<CompactString, usize>; 2],
    new_nodes: NewNodes,
    memory: Reservation,
    context: &'a ExecutionContext,
}

impl<'a> EndpointResolver<'a> {
    pub fn new(
        graph: &mut Graph,
        labels: [Option<&str>; 2],
        creation: NodeCreation,
        context: &'a ExecutionContext,
    ) -> Result<Self> {
        if creation == NodeCreation::Never {
            labels.into_iter().try_for_each(|label| NodeIdResolver::new(graph, label).map(drop))?;
        }
        let statement_labels = labels.map(|label| label.map(|label| graph.intern_label(label)));
        let ((resolvers, scopes, resolver_indexes, new_nodes), memory) =
            (Default::default(), context.reserve_memory(0)?);
        Ok(Self { creation, statement_labels, resolvers, scopes, resolver_indexes, new_nodes, memory, context })
    }

    /// Leaves the columns that look as if they described `endpoints` to the edge, unless nodes are created from them or
    /// the stored nodes of the first `row` agree with them.
    pub fn claim_node_columns(
        &self,
        graph: &Graph,
        row: &TableRow,
        endpoints: &mut [EndpointColumns; 2],
    ) -> Result<()> {
        if self.creation != NodeCreation::Always
            && !(endpoints[0].matches_stored_node(graph, row)? && endpoints[1].matches_stored_node(graph, row)?)
        {
            for endpoint in endpoints.iter_mut().filter(|endpoint| !endpoint.is_explicit) {
                (endpoint.labels, endpoint.properties) = (None, Vec::new());
            }
        }
        Ok(())
    }

    /// Finds the node of `endpoint` in `row`. Fails if there is none and none may be created.
    #[inline]
    pub fn look_up(&mut self, graph: &mut Graph, row: &TableRow, endpoint: &EndpointColumns) -> Result<Lookup> {
        let (id, index) = (endpoint.ids.get_id(row)?, self.find_resolver(graph, row, endpoint)?);
        match self.resolvers[index].find_node(graph, &id)? {
            Some(node) => Ok(Lookup::Found(node)),
            None if self.creation == NodeCreation::Always => Ok(Lookup::Missing(index)),
            None if self.creation == NodeCreation::LabelsOnly && find_unlabeled_node(graph, &id)?.is_some() => {
                Ok(Lookup::Missing(index))
            }
            None => Err(self.resolvers[index].make_not_found_error(graph, &id)),
        }
    }

    #[inline]
    fn find_resolver(&mut self, graph: &mut Graph, row: &TableRow, endpoint: &EndpointColumns) -> Result<usize> {
        let label_column = endpoint.labels.as_ref().filter(|_| self.statement_labels[endpoint.side].is_none());
        let label_text = label_column.map_or("".into(), |labels| match row.iter_list_strings(labels.index).next() {
            Some(first_label) => first_label.into(),
            None => row.format_cell(labels.index),
        });
        if let Some(&index) = self.resolver_indexes[endpoint.side].get(&*label_text) {
            return Ok(index);
        }
        let mut label = self.statement_labels[endpoint.side];
        label_column.inspect(|labels| {
            labels.for_each_label(row, |name| label = label.or_else(|| Some(graph.intern_label(name))))
        });
        let scope = (label, endpoint.ids.id_space.clone());
        let index = self.scopes.iter().position(|other| *other == scope).unwrap_or(self.scopes.len());
        if index == self.scopes.len() {
            let id_space = scope.1.clone().map(|name| IdSpaceFilter::load(graph, name)).transpose()?;
            self.resolvers.push(NodeIdResolver::with_scope(label, id_space));
            self.scopes.push(scope);
        }
        self.memory.grow(BYTES_PER_NODE)?;
        self.resolver_indexes[endpoint.side].insert((*label_text).into(), index);
        Ok(index)
    }

    /// Returns the node of a valid `row`, which is created if `lookup` did not find it.
    #[inline]
    pub fn get_or_create(
        &mut self,
        graph: &mut Graph,
        row: &TableRow,
        endpoint: &EndpointColumns,
        lookup: Lookup,
    ) -> Result<NodeId> {
        match lookup {
            Lookup::Found(node) => Ok(node),
            Lookup::Missing(index) => {
                let id = endpoint.ids.get_id(row)?;
                let node = self.create_node(graph, row, endpoint, index, id.trim())?;
                self.resolvers[index].insert(&id, node);
                Ok(node)
            }
        }
    }

    fn create_node(
        &mut self,
        graph: &mut Graph,
        row: &TableRow,
        endpoint: &EndpointColumns,
        index: usize,
        id: &str,
    ) -> Result<NodeId> {
        let (label, id_space) = &self.scopes[index];
        let mut labels = Vec::from_iter(*label);
        endpoint
            .labels
            .iter()
            .for_each(|column| column.for_each_label(row, |name| labels.push(graph.intern_label(name))));
        // As in `IMPORT NODES`, a node or a row with no label fits any.
        if let Some(node) = find_unlabeled_node(graph, id)?.filter(|_| label.is_some()) {
            return labels
                .into_iter()
                .try_for_each(|label| graph.set_label(node, label, true).map(drop))
                .map(|()| node);
        }
        self.memory.grow(BYTES_PER_NODE + id.len())?;
        let (NewNodes { ids, by_id, columns, .. }, id) = (&mut self.new_nodes, Arc::<str>::from(id));
        let fits = |&&(_, other): &&(u32, usize)| {
            let (other_label, other_id_space) = &self.scopes[other];
            other_id_space == id_space && (label.is_none() || other_label.is_none() || other_label == label)
        };
        let namesakes = by_id.entry(id.clone()).or_default();
        let offset = namesakes.iter().find(fits).map_or(ids.len() as u32, |&(offset, _)| offset);
        if offset as usize == ids.len() {
            namesakes.push((offset, index));
            ids.push(Value::String(id));
            for NodeProperty { column_index, name } in &endpoint.properties {
                let text = row.format_cell(*column_index);
                self.memory.grow(BYTES_PER_PROPERTY + text.len())?;
                let values = columns.entry(graph.intern_key(name)).or_default();
                values.resize(offset as usize, Value::Null);
                values.push(if text.trim().is_empty() { Value::Null } else { (*text).into() });
            }
        }
        labels.into_iter().for_each(|label| self.new_nodes.labels.entry(label).or_default().push(offset));
        Ok(graph.next_node_id() + offset)
    }

    /// Stores the new nodes.
    pub fn finish(self, graph: &mut Graph, table: &TableReader) -> Result<()> {
        let NewNodes { ids, by_id, labels, columns } = self.new_nodes;
        if ids.is_empty() {
            return Ok(());
        }
        let (node_count, mut columns) = (ids.len(), Vec::from_iter(columns));
        columns.iter_mut().for_each(|(_, values)| values.resize(node_count, Value::Null));
        columns.push((ID_KEY, ids));
        let first_node = graph.create_nodes(node_count, labels, columns, self.context);
        let first_node =
            first_node.map_err(|error| crate::files::locate_data_error(error, || table.path().display()))?;
        for (index, (_, id_space)) in self.scopes.into_iter().enumerate() {
            let Some(name) = id_space else { continue };
            let members =
                by_id.values().flatten().filter(|(_, scope)| *scope == index).map(|(offset, _)| first_node + offset);
            IdSpaceFilter::load(graph, name)?.add_nodes(members, graph)?;
        }
        Ok(())
    }
}

fn find_unlabeled_node(graph: &Graph, id: &str) -> Result<Option<NodeId>> {
    for node in find_nodes_by_id(graph, id)? {
        if graph.get_node_labels(node)?.is_empty() {
            return Ok(Some(node));
        }
    }
    Ok(None)
}
