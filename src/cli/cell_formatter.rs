//! Formats table cells as text, and highlights the mentions in sentences.

use std::ops::Range;

use console::style;
use surmise_query::keywords::quote_name;

use super::terminal::escape_control_chars;
use crate::Value;

const MAX_INLINE_ITEM_BYTES: usize = 40;
const SPAN_FIELDS: [&str; 2] = ["source_span", "target_span"];

pub(super) struct CellFormatter<'a> {
    pub columns: &'a [String],
    /// On a terminal, floats are rounded to save space.
    pub is_terminal: bool,
}

impl CellFormatter<'_> {
    pub fn format_row(&self, row: &[Value]) -> Vec<String> {
        let named_values = || self.columns.iter().map(String::as_str).zip(row);
        let format_cell = |(column, value): (&str, &Value)| match value {
            Value::String(text) if get_field_name(column) == "text" => {
                let mut mentions =
                    get_span_ranges(text, named_values().map(|(column, value)| (get_field_name(column), value)));
                if mentions.is_empty() && column.contains("evidence") {
                    mentions = find_occurrences(text, row);
                }
                highlight_mentions(text, mentions, escape_cell_text)
            }
            Value::String(text) => escape_cell_text(text),
            Value::Temporal(temporal) => temporal.to_string(),
            // A list with long items, such as explanations or sentences, gets one line per item.
            Value::List(items) if items.iter().any(|item| item.to_string().len() > MAX_INLINE_ITEM_BYTES) => {
                format!("[{}]", self.format_literals(items, ",\n"))
            }
            _ => self.format_literal(value),
        };
        named_values().map(format_cell).collect()
    }

    fn format_literals(&self, items: &[Value], separator: &str) -> String {
        items.iter().map(|item| self.format_literal(item)).collect::<Vec<_>>().join(separator)
    }

    fn format_literal(&self, value: &Value) -> String {
        match value {
            Value::Float(float) if self.is_terminal => round_float(*float).to_string(),
            Value::List(items) => format!("[{}]", self.format_literals(items, ", ")),
            Value::Map(entries) => self.format_map(entries),
            Value::Edge(edge) if !edge.properties.is_empty() => {
                format!("[:{} {}]", escape_cell_text(&quote_name(&edge.edge_type)), self.format_map(&edge.properties))
            }
            _ => escape_cell_text(&value.to_string()),
        }
    }

    fn format_map(&self, entries: &surmise_query::Entries) -> String {
        let named_values = || entries.iter().map(|(key, value)| (&**key, value));
        let escape_unquoted = |segment: &str| {
            let literal = Value::from(segment).to_string();
            literal[1..literal.len() - 1].to_owned()
        };
        let format_entry = |(key, value): (&str, &Value)| match value {
            Value::String(text) if key == "text" => {
                format!("text: '{}'", highlight_mentions(text, get_span_ranges(text, named_values()), escape_unquoted))
            }
            _ => format!("{}: {}", escape_cell_text(&quote_name(key)), self.format_literal(value)),
        };
        format!("{{{}}}", named_values().map(format_entry).collect::<Vec<_>>().join(", "))
    }
}

fn escape_cell_text(text: &str) -> String {
    escape_control_chars(text).replace('\t', "\\t")
}

/// Returns the last segment of `column`: `text` for `e.evidence[0].text`.
fn get_field_name(column: &str) -> &str {
    column.rsplit('.').next().unwrap_or(column)
}

/// Rounds to six significant digits if `float` is below 1 in magnitude, and otherwise to six decimal places.
fn round_float(float: f64) -> Value {
    let digits = if float.abs() < 1.0 { format!("{float:.5e}") } else { format!("{float:.6}") };
    Value::Float(digits.parse().unwrap_or(float))
}

/// Returns the byte ranges in `text` of the spans in `fields`. Spans are character offsets.
fn get_span_ranges<'a>(text: &str, fields: impl Iterator<Item = (&'a str, &'a Value)>) -> Vec<Range<usize>> {
    let to_byte_offset = |position: &Value| {
        let Value::Int(position) = *position else { return None };
        text.char_indices().map(|(byte, _)| byte).chain([text.len()]).nth(position.try_into().ok()?)
    };
    let to_byte_range = |(_, span): (_, &Value)| match span {
        Value::List(bounds) if bounds.len() == 2 => Some(to_byte_offset(&bounds[0])?..to_byte_offset(&bounds[1])?),
        _ => None,
    };
    fields.filter(|(name, _)| SPAN_FIELDS.contains(name)).filter_map(to_byte_range).collect()
}

/// Returns the byte ranges of whole-word matches in `text` of the other strings in `row`, such as node names.
fn find_occurrences(text: &str, row: &[Value]) -> Vec<Range<usize>> {
    let lowercase_text = text.to_ascii_lowercase();
    let mut ranges = Vec::new();
    for value in row {
        let Value::String(name) = value else { continue };
        if (1..text.len()).contains(&name.len()) {
            ranges.extend(
                lowercase_text.match_indices(&name.to_ascii_lowercase()).map(|(start, _)| start..start + name.len()),
            );
        }
    }
    let is_word_char = char::is_alphanumeric;
    ranges.retain(|range| !text[..range.start].ends_with(is_word_char) && !text[range.end..].starts_with(is_word_char));
    ranges
}

fn highlight_mentions(text: &str, mut mentions: Vec<Range<usize>>, escape: impl Fn(&str) -> String) -> String {
    mentions.sort_by_key(|mention| mention.start);
    let (mut output, mut offset) = (String::new(), 0);
    for mention in mentions {
        let start = mention.start.max(offset);
        if start < mention.end {
            output += &escape(&text[offset..start]);
            output += &style(escape(&text[start..mention.end])).yellow().bold().to_string();
            offset = mention.end;
        }
    }
    output + &escape(&text[offset..])
}
