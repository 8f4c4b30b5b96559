//! What a statement asks of a table: its role, its columns, and the user's options.

use std::collections::BTreeMap;

use serde::Deserialize;
use surmise_common::ColumnSpec;

use super::{Encoding, Separator};

/// What a statement reads. It selects a table from a graph file, a sheet from a workbook, or members from an archive.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TableRole {
    Nodes,
    Edges,
    Documents,
    Aliases,
    Articles,
    Other,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a column's name, or its position from 1")]
pub(crate) enum ColumnReference {
    Name(String),
    Position(std::num::NonZeroUsize),
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a list of column names, the path of a header file, true or false")]
pub(crate) enum HeaderOption {
    /// Whether the file has a header.
    Present(bool),
    Names(Vec<String>),
    /// The path of a file that holds only the header.
    File(String),
}

#[derive(Clone, Default)]
pub(crate) struct TableOptions {
    /// Maps an expected column's name or a property name to a column of the file.
    pub columns: BTreeMap<String, ColumnReference>,
    pub encoding: Encoding,
    pub delimiter: Option<Separator>,
    pub header: Option<HeaderOption>,
    pub sheet: Option<String>,
    /// Whether a row may leave off its last cells.
    pub short_rows: bool,
}

/// The cells of a table's first rows.
pub(crate) type SampleRows = [Vec<String>];

pub(crate) struct TableRequest<'a> {
    pub role: TableRole,
    pub columns: &'a [ColumnSpec<'a>],
    pub options: &'a TableOptions,
    /// Receives the first rows of a table in which no header was found, and may return its column names.
    pub infer_header: &'a mut dyn FnMut(&SampleRows) -> Option<Vec<String>>,
}

/// The other names of expected columns that are keys of the option `columns` too. Any other key, such as `from`, names a property.
const MAPPED_SYNONYMS: [&str; 15] = [
    ":id",
    ":label",
    "label",
    ":start_id",
    "subject",
    "head",
    ":end_id",
    "object",
    "tail",
    ":type",
    "metaedge",
    "predicate",
    "relation",
    "pmid",
    "abstract",
];

/// A column to find: an expected one, or one that the user mapped to a property.
pub(super) struct ColumnQuery<'r> {
    pub name: &'r str,
    spec: ColumnSpec<'r>,
    /// The user's mapping, which overrides `spec`.
    mapped_name: Option<[&'r str; 1]>,
    pub mapped_index: Option<usize>,
}

impl<'r> ColumnQuery<'r> {
    fn new(name: &'r str, spec: ColumnSpec<'r>, reference: Option<&'r ColumnReference>) -> Self {
        let (mapped_name, mapped_index) = match reference {
            Some(ColumnReference::Name(name)) => (Some([name.as_str()]), None),
            Some(ColumnReference::Position(position)) => (None, Some(position.get() - 1)),
            None => (None, None),
        };
        Self { name, spec, mapped_name, mapped_index }
    }

    /// Returns the expected columns, and then the mapped properties.
    pub fn list_all(columns: &[ColumnSpec<'r>], options: &'r TableOptions) -> Vec<Self> {
        let mut mappings = Vec::from_iter(&options.columns);
        let mut queries = Vec::new();
        for &spec in columns {
            let mut keys =
                spec.names.iter().enumerate().filter(|(index, name)| *index == 0 || MAPPED_SYNONYMS.contains(name));
            let position = keys.find_map(|(_, key)| mappings.iter().position(|(name, _)| name == key));
            let mapping = position.map(|position| mappings.remove(position));
            queries.push(Self::new(spec.names[0], spec, mapping.map(|(_, reference)| reference)));
        }
        queries.extend(
            mappings.into_iter().map(|(name, reference)| Self::new(name, ColumnSpec::optional(&[]), Some(reference))),
        );
        queries
    }

    pub fn to_spec(&self) -> ColumnSpec<'_> {
        self.mapped_name.as_ref().map_or(self.spec, |name| ColumnSpec::required(name))
    }

    pub fn is_mapped(&self) -> bool {
        self.mapped_name.is_some() || self.mapped_index.is_some()
    }
}
