//! `IMPORT CANDIDATES`: sentences with two annotated mentions and optional labels.

use surmise_common::Result;
use surmise_ext_extract::{CandidateWriter, ImportedCandidate};
use surmise_storage::Graph;

use super::ImportContext;
use super::node_ids::NodeIdResolver;
use crate::files::{ColumnSpec, TableRole};

pub(crate) fn import_candidates(import: &mut ImportContext, graph: &mut Graph, extractor: &str) -> Result<()> {
    let mut writer = CandidateWriter::new(extractor, graph, import.context)?;
    let [source, target] = writer.labels();
    let mut resolvers = [NodeIdResolver::new(graph, Some(source))?, NodeIdResolver::new(graph, Some(target))?];
    let names = ImportedCandidate::COLUMNS.map(|name| [name]);
    let columns: Vec<ColumnSpec> = (0..)
        .zip(&names)
        .map(|(column_index, names)| ColumnSpec {
            names,
            required: column_index < ImportedCandidate::REQUIRED_COLUMN_COUNT,
        })
        .collect();
    import.for_each_file(TableRole::Other, |import, file| {
        let mut table = import.open_table(file, TableRole::Other, &columns)?;
        import.for_each_row(&mut table, |row, _| {
            let cells = std::array::from_fn(|column| row.get(column));
            writer.push(
                ImportedCandidate::from_cells(cells, |endpoint, id| resolvers[endpoint].resolve_id(graph, id))?,
                graph,
            )
        })
    })?;
    import.counts.add_ingested(writer.finish(graph)?);
    Ok(())
}
