//! The id columns of Neo4j's import format: composite ids, and id spaces such as `:ID(Drug)`.
//!
//! An id space outlives the statement that fills it, so its members are stored, as an artifact.

use std::borrow::Cow;
use std::sync::Arc;

use surmise_common::{ColumnAnnotation, Error, Result};
use surmise_storage::{Graph, NodeId, RoaringBitmap};

use super::cell_types::{CellType, DeclaredType};
use super::properties::PropertyColumn;
use crate::files::{TableReader, TableRow};

const ARTIFACT_KIND: &str = "id_space";

/// The columns that identify a node.
pub(super) struct IdColumns {
    /// The expected column.
    column: usize,
    /// The indexes of all the parts of the id, if the header has Neo4j's form.
    part_indexes: Vec<usize>,
    /// The empty string is the global id space. `None` unless the header has Neo4j's form.
    pub id_space: Option<String>,
    /// The label that the header gives to every node.
    pub label: Option<String>,
}

impl IdColumns {
    pub fn new(table: &TableReader, column: usize) -> Self {
        let parse_annotation = |index: usize| {
            let annotation =
                ColumnAnnotation::parse(&table.column_names()[index]).filter(|_| !table.is_from_graph_file())?;
            [":id", ":start_id", ":end_id"].iter().any(|name| annotation.matches_name(name)).then_some(annotation)
        };
        let Some(first) = table.column_index(column).and_then(parse_annotation) else {
            return Self { column, part_indexes: Vec::new(), id_space: None, label: None };
        };
        let is_part = |&index: &usize| parse_annotation(index).is_some_and(|other| other.type_name == first.type_name);
        Self {
            column,
            part_indexes: (0..table.column_names().len()).filter(is_part).collect(),
            id_space: Some(first.group.unwrap_or_default().trim().to_owned()),
            label: first.get_option("label").map(String::from),
        }
    }

    pub fn contains(&self, column_index: usize) -> bool {
        self.part_indexes.contains(&column_index)
    }

    /// A composite id is the concatenation of its parts, as in Neo4j.
    #[inline]
    pub fn get_id<'a>(&self, row: &TableRow<'a>) -> Result<Cow<'a, str>> {
        let first_part = row.get_required(self.column)?;
        Ok(match self.part_indexes.len() {
            ..=1 => first_part.into(),
            _ => self.part_indexes.iter().map(|&index| row.format_cell(index)).collect::<String>().into(),
        })
    }

    /// Returns the properties that the parts name, such as `drugId` for `drugId:ID`.
    pub fn list_named_properties(&self, table: &TableReader) -> impl Iterator<Item = PropertyColumn> {
        self.part_indexes.iter().filter_map(|&column_index| {
            let annotation = ColumnAnnotation::parse(&table.column_names()[column_index])?;
            let is_integer = annotation.get_option("id-type").is_some_and(|name| !name.eq_ignore_ascii_case("string"));
            let declared_type = Some(if is_integer { CellType::Integer(None).into() } else { DeclaredType::TEXT });
            let name = annotation.name.to_owned();
            (!name.is_empty() && !name.eq_ignore_ascii_case("id")).then_some(PropertyColumn {
                column_index,
                name,
                declared_type,
                is_mapped: false,
            })
        })
    }
}

/// Returns the name and the members of every id space.
pub(crate) fn load_id_spaces(graph: &Graph) -> Result<Vec<(String, Arc<RoaringBitmap>)>> {
    let load_id_space = |name: &str| {
        let decode = |bytes: &[u8]| RoaringBitmap::deserialize_from(bytes).map_err(Error::damaged);
        Ok((name.to_owned(), graph.load_artifact(ARTIFACT_KIND, name, decode)?.unwrap_or_default()))
    };
    graph.list_artifacts(ARTIFACT_KIND).into_iter().map(load_id_space).collect()
}

pub(crate) fn store_id_space(graph: &mut Graph, name: &str, members: &RoaringBitmap) -> Result<()> {
    let mut bytes = Vec::new();
    members.serialize_into(&mut bytes)?;
    graph.put_artifact(ARTIFACT_KIND, name, &bytes)
}

/// Selects the nodes that an id of one id space may name. A node that is in no id space fits any.
pub(super) struct IdSpaceFilter {
    name: String,
    members: RoaringBitmap,
    other_members: RoaringBitmap,
}

impl IdSpaceFilter {
    pub fn load(graph: &Graph, name: String) -> Result<Self> {
        let mut filter = Self { name, members: RoaringBitmap::new(), other_members: RoaringBitmap::new() };
        for (name, members) in load_id_spaces(graph)? {
            *(if name == filter.name { &mut filter.members } else { &mut filter.other_members }) |= &*members;
        }
        Ok(filter)
    }

    pub fn is_global(&self) -> bool {
        self.name.is_empty()
    }

    pub fn is_in_other_space(&self, node: NodeId) -> bool {
        self.other_members.contains(node)
    }

    /// Narrows `nodes`, which have one id, to those that an edge's endpoint in this id space means.
    pub fn retain_endpoints(&self, graph: &Graph, nodes: &mut Vec<NodeId>) -> Result<()> {
        if nodes.iter().any(|node| self.members.contains(*node)) {
            nodes.retain(|node| self.members.contains(*node));
        } else if !self.is_global() {
            nodes.retain(|node| !self.is_in_other_space(*node));
            if let (2.., Some(label)) = (nodes.len(), graph.catalog().labels.get_id(&self.name)) {
                let labelled_nodes = graph.nodes_with_label(label)?;
                nodes.retain(|node| labelled_nodes.contains(*node));
            }
        }
        Ok(())
    }

    /// Returns the words that follow "no node" in a message.
    pub fn describe(&self) -> String {
        if self.is_global() { String::new() } else { format!(" of the id space `{}`", self.name) }
    }

    pub fn add_nodes(mut self, nodes: impl Iterator<Item = NodeId>, graph: &mut Graph) -> Result<()> {
        let member_count = self.members.len();
        self.members.extend(nodes);
        if self.members.len() == member_count { Ok(()) } else { store_id_space(graph, &self.name, &self.members) }
    }
}
