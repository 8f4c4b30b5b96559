//! Formats the parts of statements, for dumps.

use surmise_query::{QuotedName, Value};

use serde_json::{Map, Value as Json};

pub fn format_pattern(labels: [Option<&String>; 2], edge_type: &str, directed: bool) -> String {
    let [source, target] = labels.map(|label| label.map(|label| format!(":{}", QuotedName(label))).unwrap_or_default());
    format!("({source})-[:{}]-{}({target})", QuotedName(edge_type), if directed { ">" } else { "" })
}

/// Formats `options` as an `OPTIONS` clause with a leading space. Returns an empty string if there are none.
pub fn format_options_clause(options: &Map<String, Json>) -> String {
    if options.is_empty() { String::new() } else { format!(" OPTIONS {}", Value::from(Json::from(options.clone()))) }
}
