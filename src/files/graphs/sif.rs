//! Cytoscape's simple interaction format: a source, a type and any number of targets on each line, or a node alone.

use std::io::BufRead;

use surmise_common::{ColumnSpec, Error, Result};

use crate::files::TableRole;
use crate::files::memory_table::MemoryTable;
use crate::files::records::for_each_line;

/// Returns whether the file is an ordinary table with a header, as Hetionet's is.
pub(super) fn has_header(prefix: &[u8]) -> bool {
    let first_line =
        String::from_utf8_lossy(prefix.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default());
    let names: Vec<String> = first_line.split(['\t', ',', ' ']).map(String::from).collect();
    ColumnSpec::for_edges(false).iter().all(|column| !column.required || column.find_index(&names).is_some())
}

/// Names may contain spaces only if the file `has_tabs`.
pub(super) fn read_sif(
    text: &mut dyn BufRead,
    has_tabs: bool,
    role: TableRole,
    mut table: MemoryTable,
) -> Result<MemoryTable> {
    let mut seen_nodes = rustc_hash::FxHashSet::default();
    for_each_line(text, |line_number, line| {
        let fields =
            line.split(|c| c == '\t' || c == ' ' && !has_tabs).map(str::trim).filter(|field| !field.is_empty());
        let fields: Vec<&str> = fields.collect();
        let (source, edge_type, targets) = match &fields[..] {
            [] => return Ok(()),
            [first, ..] if *first == "#" || first.starts_with("# ") => return Ok(()),
            [node] => (node, &"", &[][..]),
            [_, _] => return Err(Error::data("the line has a source and a type, but no target")),
            [source, edge_type, targets @ ..] => (source, edge_type, targets),
        };
        if role == TableRole::Edges {
            return targets.iter().try_for_each(|target| table.push_row(line_number, &[source, edge_type, target]));
        }
        let mut new_nodes = std::iter::once(source).chain(targets).filter(|node| seen_nodes.insert(node.to_string()));
        new_nodes.try_for_each(|node| table.push_row(line_number, &[node]))
    })?;
    Ok(table)
}
