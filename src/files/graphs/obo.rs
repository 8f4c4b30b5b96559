//! The OBO flat file format of ontologies, versions 1.2 and 1.4. Terms and instances are nodes, and their `is_a`,
//! `instance_of` and `relationship` clauses are edges.

use std::io::BufRead;

use rustc_hash::FxHashSet;
use surmise_common::{Error, ExecutionContext, Reservation, Result};
use surmise_storage::Value;

use crate::files::TableRole;
use crate::files::memory_table::MemoryTable;
use crate::files::records::for_each_line;

/// The tags that a stanza has at most once. The values of any other form a list.
const SINGLE_TAGS: [&str; 6] = ["name", "def", "comment", "namespace", "created_by", "creation_date"];
const BOOLEAN_TAGS: [&str; 3] = ["is_obsolete", "is_anonymous", "builtin"];
/// The tags whose value begins with a quoted string.
const QUOTED_TAGS: [&str; 2] = ["def", "synonym"];
/// The estimated memory usage of a clause or an id, excluding its text.
const ITEM_OVERHEAD_BYTES: usize = 96;

struct Clause {
    line_number: u64,
    tag: String,
    value: String,
    /// Whether this is a synonym that means the same as the term's name.
    is_exact_synonym: bool,
}

struct Stanza {
    line_number: u64,
    /// False for the definition of a relation.
    is_node: bool,
    clauses: Vec<Clause>,
}

struct OboReader {
    role: TableRole,
    table: MemoryTable,
    defined_ids: FxHashSet<String>,
    /// Each target of an edge, with its line. It may be defined in another ontology.
    referenced_ids: Vec<(u64, String)>,
    memory: Reservation,
}

pub(super) fn read_obo(
    text: &mut dyn BufRead,
    role: TableRole,
    table: MemoryTable,
    context: &ExecutionContext,
) -> Result<MemoryTable> {
    let (defined_ids, referenced_ids) = Default::default();
    let mut reader = OboReader { role, table, defined_ids, referenced_ids, memory: context.reserve_memory(0)? };
    let (mut stanzas, mut continued) = (Vec::<Stanza>::new(), String::new());
    for_each_line(text, |line_number, line| {
        reader.memory.grow(ITEM_OVERHEAD_BYTES + line.len())?;
        continued.push_str(line.trim_end_matches(['\n', '\r']));
        // An unescaped backslash at the end continues the line.
        if continued.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
            continued.pop();
            return Ok(());
        }
        let line = std::mem::take(&mut continued);
        match line.trim() {
            line if line.is_empty() || line.starts_with('!') => {}
            line if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) => {
                stanzas.push(Stanza { line_number, is_node: matches!(name, "Term" | "Instance"), clauses: Vec::new() });
            }
            line => {
                let clause = parse_clause(line_number, line)?;
                stanzas.last_mut().into_iter().zip([clause]).for_each(|(stanza, clause)| stanza.clauses.push(clause));
            }
        }
        Ok(())
    })?;
    for stanza in stanzas.into_iter().filter(|stanza| stanza.is_node) {
        context.check_cancelled()?;
        reader.push_stanza(&stanza)?;
    }
    for (line_number, id) in reader.referenced_ids {
        if reader.defined_ids.insert(id.clone()) {
            reader.table.push_row(line_number, &[&id])?;
        }
    }
    Ok(reader.table)
}

fn parse_clause(line_number: u64, line: &str) -> Result<Clause> {
    let (tag, rest) =
        (line.split_once(':').filter(|(tag, _)| !tag.is_empty() && !tag.trim_end().contains(char::is_whitespace)))
            .ok_or_else(|| Error::data("this is neither a stanza such as `[Term]` nor a clause such as `id: X:1`"))?;
    let (tag, rest) = (tag.trim_end(), rest.trim_start());
    // OBO 1.0 gives a synonym's scope in its tag.
    let base_tag = if tag.ends_with("_synonym") { "synonym" } else { tag };
    let (value, is_exact_synonym) = match rest.strip_prefix('"').filter(|_| QUOTED_TAGS.contains(&base_tag)) {
        Some(quoted) => {
            let unclosed_error = || Error::data(format!("the quoted text of `{tag}` is never closed"));
            let end = iter_unescaped(quoted).find(|&(_, c)| c == '"').ok_or_else(unclosed_error)?.0;
            (&quoted[..end], tag == "exact_synonym" || quoted[end + 1..].trim_start().starts_with("EXACT"))
        }
        None => (strip_trailer(rest), false),
    };
    Ok(Clause { line_number, tag: base_tag.to_owned(), value: unescape(value), is_exact_synonym })
}

/// Iterates over the characters that no backslash escapes, with their offsets.
fn iter_unescaped(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut is_escaped = false;
    text.char_indices().filter(move |&(_, c)| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && c == '\\';
        !was_escaped
    })
}

/// Removes the `! comment` and the `{key="value"}` qualifiers that may follow a value.
fn strip_trailer(value: &str) -> &str {
    let (mut is_quoted, mut qualifiers_start, mut end) = (false, None, value.len());
    for (offset, c) in iter_unescaped(value) {
        let follows_space = offset == 0 || value[..offset].ends_with(char::is_whitespace);
        match c {
            '"' => is_quoted = !is_quoted,
            '{' if !is_quoted && follows_space => qualifiers_start = Some(offset),
            '!' if !is_quoted && follows_space => {
                end = offset;
                break;
            }
            _ => {}
        }
    }
    let value = value[..end].trim_end();
    // Chemical names have unescaped braces, but no `=` in them.
    qualifiers_start
        .filter(|&start| value.ends_with('}') && value[start..].contains('='))
        .map_or(value, |start| value[..start].trim_end())
}

fn unescape(text: &str) -> String {
    let mut chars = text.chars();
    let next_char = || match chars.next()? {
        '\\' => chars.next().map(|escaped| match escaped {
            'n' => '\n',
            't' => '\t',
            'W' => ' ',
            other => other,
        }),
        other => Some(other),
    };
    std::iter::from_fn(next_char).collect()
}

impl OboReader {
    fn push_stanza(&mut self, stanza: &Stanza) -> Result<()> {
        let error_at = |line_number: u64, message: &str| Error::data(message).at(format_args!("line {line_number}"));
        let id = stanza.clauses.iter().find(|clause| clause.tag == "id" && !clause.value.is_empty());
        let id = &id.ok_or_else(|| error_at(stanza.line_number, "the stanza has no `id`"))?.value;
        let mut properties: Vec<&Clause> = Vec::new();
        for clause in &stanza.clauses {
            let Clause { line_number, tag, value, is_exact_synonym } = clause;
            let mut words = value.split_whitespace();
            let edge = match &**tag {
                "is_a" | "instance_of" => Some(Some(&**tag).zip(words.next())),
                "relationship" => Some(words.next().zip(words.next())),
                _ => None,
            };
            let edge = edge
                .map(|edge| edge.ok_or_else(|| error_at(*line_number, &format!("`{tag}` has no target"))))
                .transpose()?;
            match (self.role, edge) {
                (TableRole::Edges, Some((edge_type, target))) => {
                    self.table.push_row(*line_number, &[id, edge_type, target])?
                }
                (TableRole::Nodes, Some((_, target))) => self.referenced_ids.push((*line_number, target.to_owned())),
                _ if value.trim().is_empty() => {}
                (TableRole::Nodes, None) if tag != "id" => properties.push(clause),
                (TableRole::Aliases, _) if *is_exact_synonym || tag == "alt_id" => {
                    self.table.push_row(*line_number, &[id, value])?
                }
                (TableRole::Documents, _) if tag == "def" => self.table.push_row(*line_number, &[id, value])?,
                _ => {}
            }
        }
        if self.role != TableRole::Nodes {
            return Ok(());
        }
        properties.sort_by_key(|clause| &clause.tag);
        for clauses in properties.chunk_by(|a, b| a.tag == b.tag) {
            let Clause { tag, value, .. } = clauses[0];
            let value = match &**tag {
                tag if BOOLEAN_TAGS.contains(&tag) => Value::Bool(value == "true"),
                tag if tag == "name" || SINGLE_TAGS.contains(&tag) && clauses.len() == 1 => value.as_str().into(),
                // A description may follow the id.
                "xref" => Value::List(
                    clauses.iter().filter_map(|xref| xref.value.split(" \"").next()).map(Value::from).collect(),
                ),
                _ => Value::List(clauses.iter().map(|clause| clause.value.as_str().into()).collect()),
            };
            self.table.push_cell(tag, value)?;
        }
        self.defined_ids.insert(id.clone());
        self.table.push_row(stanza.line_number, &[id])
    }
}
