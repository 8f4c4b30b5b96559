//! `IMPORT DOCUMENTS` and `IMPORT ALIASES`: texts that are attached to nodes.

use surmise_common::Result;
use surmise_storage::{Graph, NodeId, TextWriter};

use super::ImportContext;
use super::node_ids::NodeIdResolver;
use crate::files::{ColumnSpec, TableRole, TableRow};

const ENTITY_COLUMN: usize = 0;
const TEXT_COLUMN: usize = 1;
const SOURCE_COLUMN: usize = 2;

pub(crate) fn import_documents(import: &mut ImportContext, graph: &mut Graph) -> Result<()> {
    let columns =
        [ColumnSpec::required(&["entity"]), ColumnSpec::required(&["text"]), ColumnSpec::optional(&["source"])];
    import_texts(import, graph, TableRole::Documents, &columns, |writer, graph, node, row| {
        writer.add_document(graph, node, row.get_required(TEXT_COLUMN)?, row.get(SOURCE_COLUMN))
    })
}

pub(crate) fn import_aliases(import: &mut ImportContext, graph: &mut Graph) -> Result<()> {
    let columns = [ColumnSpec::required(&["entity"]), ColumnSpec::required(&["alias"])];
    import_texts(import, graph, TableRole::Aliases, &columns, |writer, graph, node, row| {
        writer.add_alias(graph, node, row.get_required(TEXT_COLUMN)?.trim())
    })
}

/// Calls `insert_row` on each row. It returns whether the row was new.
fn import_texts(
    import: &mut ImportContext,
    graph: &mut Graph,
    role: TableRole,
    columns: &[ColumnSpec],
    insert_row: impl Fn(&mut TextWriter, &mut Graph, NodeId, &TableRow) -> Result<bool>,
) -> Result<()> {
    let (mut resolver, mut memory) = (NodeIdResolver::new(graph, None)?, import.context.reserve_memory(0)?);
    let mut writer = TextWriter::default();
    import.for_each_file(role, |import, file| {
        let mut table = import.open_table(file, role, columns)?;
        import.for_each_row(&mut table, |row, counts| {
            let node = resolver.resolve_id(graph, row.get_required(ENTITY_COLUMN)?)?;
            memory.grow(2 * row.get_required(TEXT_COLUMN)?.len())?;
            *(if insert_row(&mut writer, graph, node, row)? { &mut counts.added } else { &mut counts.unchanged }) += 1;
            Ok(())
        })
    })?;
    writer.finish(graph, import.context)
}
