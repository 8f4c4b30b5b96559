//! The formats that hold a whole graph. Each is read as the table that a statement needs: its nodes, its edges, or the
//! aliases or documents of its nodes.

mod elements;
mod graphml;
mod json;
mod keyed_graph;
mod obo;
mod rdf;
mod sif;

use std::io::BufRead;

use surmise_common::{Error, ExecutionContext, Result};

pub(super) use elements::read_elements;

use super::memory_table::{MemoryTable, TableOrigin};
use super::{InputFile, TableOptions, TableRole};

const LABEL_COLUMN: &str = ":LABEL";
const TYPE_COLUMN: &str = ":TYPE";
/// The columns that tell apart the nodes that share an id.
pub(crate) const SOURCE_LABEL_COLUMN: &str = ":START_LABEL";
pub(crate) const TARGET_LABEL_COLUMN: &str = ":END_LABEL";

#[derive(Clone, Copy)]
pub(super) enum GraphFormat {
    GraphMl,
    /// A graph, or an array of rows.
    Json,
    Obo,
    /// N-Triples, or N-Quads.
    RdfLines,
    /// Turtle, or TriG.
    Turtle,
    Sif {
        has_tabs: bool,
    },
}

pub(super) fn detect_format(file: &InputFile, prefix: &[u8], options: &TableOptions) -> Option<GraphFormat> {
    Some(match file.extension().as_str() {
        "graphml" | "xml" => GraphFormat::GraphMl,
        "json" | "cyjs" => GraphFormat::Json,
        "obo" => GraphFormat::Obo,
        "nt" | "nq" | "ntriples" => GraphFormat::RdfLines,
        "ttl" | "trig" | "turtle" | "n3" => GraphFormat::Turtle,
        "sif" if options.columns.is_empty() && options.header.is_none() && !sif::has_header(prefix) => {
            GraphFormat::Sif {
                has_tabs: options.delimiter.is_none() && prefix.contains(&b'\t')
                    || options.delimiter == Some(super::Separator::TAB),
            }
        }
        _ => return None,
    })
}

/// Errors begin with their line number, if they have one.
pub(super) fn read_table(
    format: GraphFormat,
    text: &mut dyn BufRead,
    role: TableRole,
    context: &ExecutionContext,
) -> Result<MemoryTable> {
    let role = if role == TableRole::Other { TableRole::Edges } else { role };
    let create_table = |has_texts: bool| create_table(role, has_texts, context);
    match format {
        GraphFormat::GraphMl => graphml::read_graphml(text, role, create_table(false)?, context),
        GraphFormat::Json => json::read_json(text, role, context),
        GraphFormat::Obo => obo::read_obo(text, role, create_table(true)?, context),
        GraphFormat::RdfLines => rdf::read_rdf(text, false, role, create_table(true)?, context),
        GraphFormat::Turtle => rdf::read_rdf(text, true, role, create_table(true)?, context),
        GraphFormat::Sif { has_tabs } => sif::read_sif(text, has_tabs, role, create_table(false)?),
    }
}

/// Returns an empty table with the first columns of `role`. Only a format that `has_texts` has aliases and documents.
fn create_table(role: TableRole, has_texts: bool, context: &ExecutionContext) -> Result<MemoryTable> {
    let column_names: &[&str] = match role {
        TableRole::Nodes => &[":ID", LABEL_COLUMN],
        TableRole::Edges => &[":START_ID", TYPE_COLUMN, ":END_ID"],
        TableRole::Aliases if has_texts => &["entity", "alias"],
        TableRole::Documents if has_texts => &["entity", "text"],
        _ => return Err(Error::data("it is a graph file. Read it with IMPORT NODES or IMPORT EDGES")),
    };
    MemoryTable::new(TableOrigin::GraphFile, column_names, context)
}
