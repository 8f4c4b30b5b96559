//! The documents and aliases of nodes. A text that many nodes share is stored once.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use surmise_common::{Error, ExecutionContext, Result};

use super::Graph;
use crate::tables::{TableId, TableKind};
use crate::{NodeId, Value};

/// By text id.
const TEXTS: TableId = TableId(TableKind::Text, 0);
/// By text id: the number of documents that reference the text.
const TEXT_REF_COUNTS: TableId = TableId(TableKind::Text, 1);
/// By node: a list in which text ids and sources alternate.
const DOCUMENTS: TableId = TableId(TableKind::Text, 2);
/// By node: a list of strings.
const ALIASES: TableId = TableId(TableKind::Text, 3);
const TEXT_INDEX: TableId = TableId(TableKind::TextIndex, 0);

/// A text that describes a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Document<'a> {
    /// Equal texts have the same id. Ids increase monotonically and are never reused.
    pub text_id: u32,
    pub text: &'a str,
    pub source: Option<&'a str>,
}

/// Appending copies a node's list, so a list with at least this many items is buffered instead.
const MIN_BUFFERED_ITEMS: usize = 16;

/// Adds documents and aliases in time linear in their number. Some reach the graph only in [`Self::finish`].
#[derive(Default)]
pub struct TextWriter {
    documents: FxHashMap<NodeId, BufferedList>,
    aliases: FxHashMap<NodeId, BufferedList>,
}

struct BufferedList {
    items: Vec<Value>,
    entry_keys: FxHashSet<EntryKey>,
}

/// Identifies a document by its text id and source, or an alias by its text.
#[derive(PartialEq, Eq, Hash)]
struct EntryKey {
    text_id: Option<i64>,
    text: Option<Arc<str>>,
}

impl EntryKey {
    fn new(entry: &[Value]) -> Self {
        let text = if let Some(Value::String(text)) = entry.last() { Some(text.clone()) } else { None };
        Self { text_id: entry.first().and_then(Value::as_int), text }
    }
}

impl TextWriter {
    /// Adds a document to `node`. Returns false if it already has `text` from `source`.
    pub fn add_document(&mut self, graph: &mut Graph, node: NodeId, text: &str, source: Option<&str>) -> Result<bool> {
        graph.require_node(node)?;
        let text_id = graph.intern_text(text.into())?;
        let entry = [Value::Int(text_id.into()), source.map_or(Value::Null, Value::from)];
        let is_added = append_if_absent(&mut self.documents, graph, DOCUMENTS, node, &entry)?;
        if is_added {
            graph.adjust_ref_count(text_id, 1)?;
            graph.mark_documents_pending(node)?;
        }
        Ok(is_added)
    }

    /// Adds `alias` to `node`. Returns false if it already has it.
    pub fn add_alias(&mut self, graph: &mut Graph, node: NodeId, alias: &str) -> Result<bool> {
        graph.require_node(node)?;
        append_if_absent(&mut self.aliases, graph, ALIASES, node, &[alias.into()])
    }

    /// Stores the buffered lists.
    pub fn finish(self, graph: &mut Graph, context: &ExecutionContext) -> Result<()> {
        for (column, lists) in [(DOCUMENTS, self.documents), (ALIASES, self.aliases)] {
            for (node, list) in lists {
                context.check_cancelled()?;
                graph.tables.set_value(column, node, Value::List(list.items.into()))?;
            }
        }
        Ok(())
    }
}

/// Appends `entry` to the flat list of equal-length entries of `node`. Returns false if it is already present.
fn append_if_absent(
    buffers: &mut FxHashMap<NodeId, BufferedList>,
    graph: &mut Graph,
    column: TableId,
    node: NodeId,
    entry: &[Value],
) -> Result<bool> {
    let items = graph.tables.view_table(column).get_value(node)?.as_list_items();
    if items.len() >= MIN_BUFFERED_ITEMS {
        let list = buffers.entry(node).or_insert_with(|| BufferedList {
            items: items.to_vec(),
            entry_keys: items.chunks_exact(entry.len()).map(EntryKey::new).collect(),
        });
        let is_new = list.entry_keys.insert(EntryKey::new(entry));
        list.items.extend_from_slice(if is_new { entry } else { &[] });
        return Ok(is_new);
    }
    if items.chunks_exact(entry.len()).any(|other| other == entry) {
        return Ok(false);
    }
    let list = Value::List(items.iter().chain(entry).cloned().collect());
    graph.tables.set_value(column, node, list)?;
    Ok(true)
}

impl Graph {
    /// Returns the documents of `node`, in insertion order.
    pub fn get_documents(&self, node: NodeId) -> Result<Vec<Document<'_>>> {
        let entries = self.tables.view_table(DOCUMENTS).get_value(node)?.as_list_items().as_chunks::<2>().0.iter();
        entries
            .map(|entry| {
                let text_id = entry[0].as_int().unwrap_or_default() as u32;
                let text = self.tables.view_table(TEXTS).get_value(text_id)?.as_str();
                let text = text.ok_or_else(|| Error::damaged(format!("text {text_id} is missing")))?;
                Ok(Document { text_id, text, source: entry[1].as_str() })
            })
            .collect()
    }

    /// Iterates over the nodes that have documents, in ascending order.
    pub fn iter_nodes_with_documents(&self) -> Result<impl Iterator<Item = NodeId>> {
        Ok(self.tables.view_table(DOCUMENTS).iter_values()?.map(|(node, _)| node))
    }

    /// The number of distinct texts.
    pub fn text_count(&self) -> u64 {
        self.tables.get_table(TEXTS).len
    }

    /// Changes whenever any node's documents do.
    pub fn documents_revision(&self) -> u64 {
        self.tables.get_table(DOCUMENTS).revision
    }

    /// Iterates over the aliases of `node`, in insertion order.
    pub fn iter_node_aliases(&self, node: NodeId) -> Result<impl Iterator<Item = &str>> {
        Ok(self.tables.view_table(ALIASES).get_value(node)?.as_list_items().iter().filter_map(Value::as_str))
    }

    /// Iterates over every alias with its node, in ascending node order.
    pub fn iter_all_aliases(&self) -> Result<impl Iterator<Item = (NodeId, &str)>> {
        let lists = self.tables.view_table(ALIASES).iter_values()?;
        Ok(lists.flat_map(|(node, list)| {
            list.as_list_items().iter().filter_map(move |alias| Some((node, alias.as_str()?)))
        }))
    }

    /// Removes `alias` from `node`. Returns whether it had it.
    pub fn remove_alias(&mut self, node: NodeId, alias: &str) -> Result<bool> {
        let aliases = self.tables.view_table(ALIASES).get_value(node)?.as_list_items();
        let remaining: Arc<[Value]> = aliases.iter().filter(|other| other.as_str() != Some(alias)).cloned().collect();
        let is_removed = remaining.len() < aliases.len();
        self.tables.set_value(
            ALIASES,
            node,
            if remaining.is_empty() { Value::Null } else { Value::List(remaining) },
        )?;
        Ok(is_removed)
    }

    /// Changes whenever any node's aliases do.
    pub fn aliases_revision(&self) -> u64 {
        self.tables.get_table(ALIASES).revision
    }

    pub(super) fn remove_node_texts(&mut self, node: NodeId) -> Result<()> {
        self.tables.set_value(ALIASES, node, Value::Null)?;
        let documents = self.tables.set_value(DOCUMENTS, node, Value::Null)?;
        if !documents.is_null() {
            self.mark_documents_pending(node)?;
        }
        documents
            .as_list_items()
            .iter()
            .filter_map(Value::as_int)
            .try_for_each(|text_id| self.adjust_ref_count(text_id as u32, -1))
    }

    fn intern_text(&mut self, text: Value) -> Result<u32> {
        for id in self.tables.probe_index(TEXT_INDEX, &text)? {
            if *self.tables.view_table(TEXTS).get_value(id)? == text {
                return Ok(id);
            }
        }
        let id = self.allocate_ids(TEXT_INDEX, 1)?;
        self.tables.set_index_entry(TEXT_INDEX, &text, id, true)?;
        self.tables.set_value(TEXTS, id, text)?;
        Ok(id)
    }

    /// Adds `delta` to the reference count of `text_id`, and deletes the text when the count reaches 0.
    fn adjust_ref_count(&mut self, text_id: u32, delta: i64) -> Result<()> {
        let ref_count = self.tables.view_table(TEXT_REF_COUNTS).get_value(text_id)?.as_int().unwrap_or(0) + delta;
        self.tables.set_value(
            TEXT_REF_COUNTS,
            text_id,
            if ref_count > 0 { Value::Int(ref_count) } else { Value::Null },
        )?;
        if ref_count == 0 {
            let text = self.tables.set_value(TEXTS, text_id, Value::Null)?;
            self.tables.set_index_entry(TEXT_INDEX, &text, text_id, false)?;
        }
        Ok(())
    }
}
