//! `.schema`: lists the labels, edge types, indexes, models and extractors in statement syntax.

use surmise_query::keywords::quote_name;

use crate::cli::language::{SchemaRow, query_schema};
use crate::{Connection, Result, Value};

pub(super) const COLUMNS: [&str; 3] = ["item", "count", "details"];

const MODEL_AND_EXTRACTOR_QUERIES: [&str; 2] = [
    "CALL models() YIELD name, method, predicts
     RETURN 'MODEL ' + name, '', reduce(text = method + ' for', pattern IN predicts | text + ' ' + pattern)",
    "CALL extractors() YIELD name, pattern, rules, trained
     RETURN 'EXTRACTOR ' + name, '', pattern + ', ' + toString(rules) + CASE WHEN trained THEN ' rules' ELSE ' rules, untrained' END",
];

pub(super) fn query_schema_rows(connection: &mut Connection) -> Result<Vec<Vec<Value>>> {
    let mut rows: Vec<_> = query_schema(connection)?.iter().map(format_schema_row).collect();
    for query in MODEL_AND_EXTRACTOR_QUERIES {
        rows.extend(connection.query(query)?);
    }
    Ok(rows)
}

fn format_schema_row(row: &SchemaRow) -> Vec<Value> {
    let [name, source, target] = [&row.name, &row.source, &row.target]
        .map(|name| name.as_ref().map(|name| format!(":{}", quote_name(name))).unwrap_or_default());
    let item = match &*row.kind {
        "node" => format!("({name})"),
        "edge" => format!("({source})-[{name}]->({target})"),
        "constraint" => format!("UNIQUE ({name})"),
        kind => kind.to_uppercase(),
    };
    vec![item.into(), row.count.map_or("".into(), Value::Int), row.properties.join(", ").into()]
}
