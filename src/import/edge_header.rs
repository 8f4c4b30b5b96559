//! Opens a table of edges, and infers its columns if it has no header.

use rustc_hash::FxHashSet;
use surmise_common::{Error, Result};
use surmise_storage::Graph;

use super::ImportContext;
use super::node_ids::NodeIdResolver;
use crate::files::{ColumnSpec, InputFile, SampleRows, TableReader, TableRequest, TableRole};

pub(super) const SOURCE_COLUMN: usize = 0;
pub(super) const TYPE_COLUMN: usize = 1;
pub(super) const TARGET_COLUMN: usize = 2;

const TRIPLE_COLUMNS: [&str; 3] = ["source", "type", "target"];
/// From this many rows, it is significant that a value does not recur.
const MIN_SAMPLE_ROWS: usize = 20;

/// `labels` and `statement_type` are those of the statement's pattern.
pub(super) fn open_edge_table<'a>(
    import: &ImportContext<'a>,
    graph: &Graph,
    file: &InputFile<'a>,
    labels: [Option<&str>; 2],
    statement_type: Option<&str>,
    creates_nodes: bool,
) -> Result<TableReader<'a>> {
    let is_node = |endpoint: usize, id: &str| {
        NodeIdResolver::new(graph, labels[endpoint]).and_then(|mut resolver| resolver.resolve_id(graph, id)).is_ok()
    };
    let mut notice = None;
    let mut infer_header = |rows: &SampleRows| {
        let column_names = choose_columns(&rows[0], statement_type)?;
        let target_index = column_names.iter().position(|name| *name == "target")?;
        let are_nodes = is_node(0, &rows[0][0]) && is_node(1, &rows[0][target_index]);
        let is_plausible = || creates_nodes && !is_unknown_header(rows) && !has_other_order(rows, target_index);
        let is_integer = |cell: &String| cell.parse::<u64>().is_ok();
        let are_integer_triples = column_names == TRIPLE_COLUMNS && rows[0].iter().all(is_integer);
        let is_accepted = are_nodes || is_plausible();
        notice = (is_accepted && (!are_nodes || are_integer_triples)).then(|| {
            let mut other_order = column_names.to_vec();
            other_order.swap(column_names.len() - 2, column_names.len() - 1);
            format!(
                "{} has no header, so its columns are read in the order {}. For another order, add OPTIONS {{header: ['{}']}}",
                file.name.display(),
                column_names.join(", "),
                other_order.join("', '")
            )
        });
        is_accepted.then(|| column_names.iter().map(ToString::to_string).collect())
    };
    let (columns, options) = (&ColumnSpec::for_edges(statement_type.is_none()), &import.options.to_table_options());
    let request = TableRequest { role: TableRole::Edges, columns, options, infer_header: &mut infer_header };
    let mut table = TableReader::open(file, request, import.context)?;
    notice.inspect(|notice| import.context.emit_notice(notice));
    apply_gephi_layout(&mut table, statement_type.is_some()).map_err(|error| error.at(file.name.display()))?;
    Ok(table)
}

fn choose_columns(first_row: &[String], statement_type: Option<&str>) -> Option<&'static [&'static str]> {
    match (first_row, statement_type) {
        ([_, _], Some(_)) => Some(&["source", "target"]),
        ([_, middle, last], Some(edge_type)) if middle != edge_type && last.parse::<f64>().is_ok() => {
            Some(&["source", "target", "weight"])
        }
        ([_, _, _], _) => Some(&TRIPLE_COLUMNS),
        _ => None,
    }
}

/// Returns whether the first of `rows` looks like a header, though it lacks the required names.
fn is_unknown_header(rows: &SampleRows) -> bool {
    let (first_row, other_rows) = (&rows[0], &rows[1..]);
    let known_columns =
        ColumnSpec::for_edges(true).iter().filter(|column| column.find_index(first_row).is_some()).count();
    let is_word = |cell: &String| {
        let letters = cell.trim_end_matches(|c: char| c.is_ascii_digit());
        !letters.is_empty() && letters.chars().all(|c| c.is_alphabetic() || matches!(c, '_' | ' '))
    };
    let recurs = |cell: &String| other_rows.iter().any(|row| row.contains(cell));
    let has_other_shape = |index: usize| other_rows.iter().all(|row| !row.get(index).is_some_and(is_word));
    let is_not_text = |cell: &String| cell.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER);
    first_row.iter().any(is_not_text)
        || known_columns > 1
        || first_row.iter().all(is_word)
            && !first_row.iter().any(recurs)
            && (known_columns > 0
                || other_rows.len() >= MIN_SAMPLE_ROWS
                || !other_rows.is_empty() && has_other_shape(0))
}

/// Returns whether the middle column of triples holds the targets: it shares values with the first, and the last does not.
fn has_other_order(rows: &SampleRows, target_index: usize) -> bool {
    let collect_column = |index: usize| FxHashSet::from_iter(rows.iter().filter_map(|row| row.get(index)));
    let (first, middle, last) = (collect_column(0), collect_column(1), collect_column(2));
    let are_weights = last.iter().all(|cell| cell.parse::<f64>().is_ok()) && last.iter().any(|cell| cell.contains('.'));
    let has_few_last_values =
        rows.len() >= MIN_SAMPLE_ROWS && 2 * last.len() < middle.len() && 2 * middle.len() > rows.len();
    target_index == 2
        && (are_weights || last.is_disjoint(&first) && (!middle.is_disjoint(&first) || has_few_last_values))
}

/// In Gephi's tables, `Type` is `Directed` or `Undirected`, and `Kind` or `Label` names the relation.
fn apply_gephi_layout(table: &mut TableReader, has_statement_type: bool) -> Result<()> {
    let Some(type_index) = table.column_index(TYPE_COLUMN) else { return Ok(()) };
    let rows = table.sample_rows();
    let iter_cells = |index: usize| rows.iter().filter_map(move |row| row.get(index));
    let is_direction =
        |cell: &String| ["directed", "undirected", "mixed"].iter().any(|name| cell.eq_ignore_ascii_case(name));
    if rows.is_empty()
        || !table.column_names()[type_index].eq_ignore_ascii_case("type")
        || !iter_cells(type_index).all(is_direction)
    {
        return Ok(());
    }
    let mut candidates = ["kind", "relation", "label"]
        .into_iter()
        .filter_map(|name| ColumnSpec::optional(&[name]).find_index(table.column_names()));
    let relation_index =
        candidates.find(|&index| !has_statement_type && iter_cells(index).any(|cell| !cell.is_empty()));
    if relation_index.is_none() && !has_statement_type {
        return Err(Error::data(
            "the column `Type` holds directions, as in Gephi. Name the type as in IMPORT EDGES ()-[:TYPE]->()",
        ));
    }
    table.set_column_index(TYPE_COLUMN, relation_index);
    Ok(())
}
