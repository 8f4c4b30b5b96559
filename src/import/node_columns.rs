//! The column of a table that gives its nodes their labels.

use rustc_hash::FxHashSet;

use super::{ImportContext, ImportOptions};
use crate::files::{ColumnSpec, TableReader, TableRow};

/// From this many rows, a column of mostly distinct values holds names and not labels.
const MIN_SAMPLE_ROWS: usize = 20;

/// The column that holds the labels of each row.
pub(super) struct LabelColumn {
    pub index: usize,
    separator: Option<char>,
}

impl LabelColumn {
    pub fn new(table: &TableReader, index: usize, options: &ImportOptions) -> Self {
        let separator = match &table.column_names()[index] {
            _ if table.is_from_graph_file() => None,
            name if name.contains(':') => Some(options.get_array_delimiter()),
            name => name.ends_with("category").then_some('|'),
        };
        Self { index, separator }
    }

    /// Calls `visit` with each label in `row`.
    pub fn for_each_label(&self, row: &TableRow, mut visit: impl FnMut(&str)) {
        let cell = row.format_cell(self.index);
        // `EXPORT` writes a list as JSON.
        let json_labels: Option<Vec<String>> =
            cell.starts_with('[').then(|| serde_json::from_str(&cell).ok()).flatten();
        let plain_labels = cell.split(|c| Some(c) == self.separator).filter(|_| json_labels.is_none());
        let labels = plain_labels
            .chain(json_labels.iter().flatten().map(String::as_str))
            .chain(row.iter_list_strings(self.index));
        labels.map(str::trim).filter(|label| !label.is_empty()).for_each(&mut visit);
    }
}

/// In Gephi's tables, `Label` is the text that is shown. Makes it the `name`, if the table is such a one.
pub(super) fn apply_gephi_layout(
    table: &mut TableReader,
    label_column: usize,
    has_statement_labels: bool,
    import: &ImportContext,
) {
    let Some(index) = table.column_index(label_column) else { return };
    let (names, rows) = (table.column_names(), table.sample_rows());
    let distinct_labels: FxHashSet<_> = rows.iter().filter_map(|row| row.get(index)).collect();
    let are_labels_names = distinct_labels.len() == rows.len() && rows.len() > 1
        || rows.len() >= MIN_SAMPLE_ROWS && 2 * distinct_labels.len() > rows.len();
    if (names[index] == "Label" && names[..index] == ["Id"])
        && import.options.columns.is_empty()
        && ColumnSpec::optional(&["name"]).find_index(names).is_none()
        && (has_statement_labels || are_labels_names)
    {
        table.set_column_index(label_column, None);
        table.rename_column(index, "name");
        let hint = "If it holds labels, add OPTIONS {columns: {label: 'Label'}}";
        import.context.emit_notice(&format!("the column `Label` is read as `name`, as in Gephi. {hint}"));
    }
}
