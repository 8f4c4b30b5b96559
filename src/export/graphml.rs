//! Writes the nodes and edges of a result as GraphML, for Cytoscape, Gephi and NetworkX.
//!
//! GraphML declares its keys first, and readers expect nodes before edges, so both are buffered in temporary files.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use surmise_common::ExecutionContext;
use surmise_query::{ColumnSink, ColumnValue};
use surmise_storage::RoaringBitmap;

use super::text::{to_plain_text, write_number};
use crate::rows::{GraphElement, SeenElements};
use crate::{Entries, Error, Result, RowSink, Value};

const XML_HEADER: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">"#;
const BUFFER_BYTES: usize = 1 << 18;
/// Begins the description of a key whose strings stand for values of another type, which follows it.
pub(crate) const GRAPHML_TYPE_PREFIX: &str = "Surmise type: ";
/// The key of the text that Gephi shows, and its name if a property has the name `label`.
const DISPLAY_KEY: &str = "label";
pub(crate) const GRAPHML_RENAMED_LABEL: &str = "_label";
const GRAPHML_TYPES: [&str; 4] = ["boolean", "long", "double", "string"];

pub(super) struct GraphMlWriter {
    nodes: ElementWriter,
    edges: ElementWriter,
    seen: SeenElements,
    /// The edge endpoints that had not been seen as nodes when their edge was written.
    unseen_endpoints: RoaringBitmap,
    row_count: u64,
}

impl GraphMlWriter {
    pub fn new(temp_directory: &Path) -> Result<Self> {
        let (nodes, edges) = (
            ElementWriter::new("node", "labels", temp_directory)?,
            ElementWriter::new("edge", "type", temp_directory)?,
        );
        Ok(Self { nodes, edges, seen: SeenElements::default(), unseen_endpoints: RoaringBitmap::new(), row_count: 0 })
    }

    fn write_elements<'a>(&mut self, row_count: usize, values: impl Iterator<Item = &'a Value>) -> Result<()> {
        self.row_count += row_count as u64;
        for element in self.seen.collect_unseen(values) {
            match element {
                GraphElement::Node(node) => {
                    let is_ambiguous = node.labels.iter().any(|label| label.contains([':', '[']));
                    let labels = if is_ambiguous {
                        serde_json::Value::from(&node.labels[..]).to_string()
                    } else {
                        node.labels.join(":")
                    };
                    self.nodes.write_element(&[("id", node.id)], &labels, &node.properties)?;
                }
                GraphElement::Edge(edge) => {
                    let [source, target] = [edge.source, edge.target];
                    self.unseen_endpoints
                        .extend([source, target].into_iter().filter(|&endpoint| !self.seen.has_node(endpoint)));
                    // NetworkX would replace the property `id` with an attribute of that name.
                    self.edges.write_element(
                        &[("source", source), ("target", target)],
                        &edge.edge_type,
                        &edge.properties,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// Writes the file, and returns the number of rows.
    pub fn finish(mut self, output: &mut impl Write, context: &ExecutionContext) -> Result<u64> {
        // An endpoint that the query did not return is written as a node without labels or properties.
        for endpoint in self.unseen_endpoints.iter().filter(|&endpoint| !self.seen.has_node(endpoint)) {
            self.nodes.write_element(&[("id", endpoint)], "", &Entries::new())?;
        }
        if self.row_count > 0 && self.nodes.elements.stream_position()? == 0 {
            return Err(Error::query(
                "GraphML contains nodes, edges and paths, but the query returns none. RETURN a, e, b",
            ));
        }
        writeln!(output, "{XML_HEADER}")?;
        self.nodes.write_keys(output)?;
        self.edges.write_keys(output)?;
        writeln!(output, r#" <graph edgedefault="directed">"#)?;
        self.nodes.copy_elements(output, context)?;
        self.edges.copy_elements(output, context)?;
        writeln!(output, " </graph>\n</graphml>")?;
        Ok(self.row_count)
    }
}

impl RowSink for GraphMlWriter {
    fn columns(&mut self, _: &Arc<[String]>) -> Result<()> {
        Ok(())
    }

    fn rows(&mut self, rows: Vec<Vec<Value>>) -> Result<bool> {
        self.write_elements(rows.len(), rows.iter().flatten()).map(|()| true)
    }

    fn by_column(&mut self) -> Option<&mut dyn ColumnSink> {
        Some(self)
    }
}

impl ColumnSink for GraphMlWriter {
    fn append(&mut self, columns: Vec<Vec<ColumnValue<'_>>>) -> Result<()> {
        let values = columns
            .iter()
            .flatten()
            .filter_map(|cell| if let ColumnValue::Value(value) = cell { Some(value) } else { None });
        self.write_elements(columns.first().map_or(0, Vec::len), values)
    }

    fn has_node(&self, id: u32) -> bool {
        self.seen.has_node(id)
    }
}

/// Buffers the elements and key declarations of one GraphML domain: nodes or edges.
struct ElementWriter {
    tag: &'static str,
    /// The key that stores a node's labels or an edge's type.
    label_key: &'static str,
    keys: FxHashMap<Arc<str>, KeyDeclaration>,
    elements: BufWriter<File>,
}

/// The `<key>` declaration of a property.
struct KeyDeclaration {
    id: String,
    /// The common type of all the property's values so far.
    attribute_type: &'static str,
}

impl ElementWriter {
    fn new(tag: &'static str, label_key: &'static str, temp_directory: &Path) -> io::Result<Self> {
        let elements = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(temp_directory)?);
        Ok(Self { tag, label_key, keys: FxHashMap::default(), elements })
    }

    /// Writes one element. Each of `id_attributes` is a name, and the node that it refers to.
    fn write_element(&mut self, id_attributes: &[(&str, u32)], label: &str, properties: &Entries) -> io::Result<()> {
        let xml = &mut self.elements;
        write_strings(xml, ["  <", self.tag])?;
        for (name, number) in id_attributes {
            write_strings(xml, [" ", name, "=\"n"])?;
            serde_json::to_writer(&mut *xml, number)?;
            xml.write_all(b"\"")?;
        }
        write_strings(xml, ["><data key=\"", self.label_key, "\">", &escape_xml(label), "</data>"])?;
        let find_property = |name: &str| properties.iter().find(|(key, _)| &**key == name).map(|(_, value)| value);
        if let Some(shown) = find_property("name").or_else(|| find_property("id")).filter(|_| self.tag == "node") {
            write_strings(xml, ["<data key=\"", DISPLAY_KEY, "\">", &escape_xml(&to_plain_text(shown)?), "</data>"])?;
        }
        for (name, value) in properties {
            let value_type = match value {
                Value::Null => continue,
                Value::Bool(_) => "boolean",
                Value::Int(_) => "long",
                Value::Float(_) => "double",
                Value::List(items) if let Some(list_type) = find_temporal_list_type(items) => list_type,
                Value::List(_) | Value::Map(_) => "json",
                Value::Temporal(temporal) => temporal.kind().name(),
                _ => "string",
            };
            let number = self.keys.len();
            let create_key = || KeyDeclaration { id: format!("{}{number}", self.tag), attribute_type: value_type };
            let key = self.keys.entry(name.clone()).or_insert_with(create_key);
            key.attribute_type = match (key.attribute_type, value_type) {
                _ if key.attribute_type == value_type => value_type,
                ("long", "double") | ("double", "long") => "double",
                (a, b) if [a, b].iter().all(|name| *name == "json" || name.ends_with("[]")) => "json",
                _ => "string",
            };
            write_strings(xml, ["<data key=\"", &key.id, "\">"])?;
            if !write_number(value, xml)? {
                xml.write_all(escape_xml(&to_plain_text(value)?).as_bytes())?;
            }
            xml.write_all(b"</data>")?;
        }
        write_strings(xml, ["</", self.tag, ">\n"])
    }

    fn write_keys(&self, output: &mut impl Write) -> io::Result<()> {
        let mut label_key = self.label_key.to_owned();
        while self.keys.contains_key(&*label_key) {
            label_key.insert(0, '_');
        }
        let mut keys: Vec<_> = self.keys.iter().map(|(name, key)| (&**name, &*key.id, key.attribute_type)).collect();
        keys.sort_unstable();
        let display_name = if self.keys.contains_key(DISPLAY_KEY) { GRAPHML_RENAMED_LABEL } else { DISPLAY_KEY };
        let display_key = (self.tag == "node").then_some((display_name, DISPLAY_KEY, "string"));
        for (name, id, value_type) in
            [(&*label_key, self.label_key, "string")].into_iter().chain(display_key).chain(keys)
        {
            write!(output, r#" <key id="{id}" for="{}" attr.name="{}" "#, self.tag, escape_xml(name))?;
            match GRAPHML_TYPES.contains(&value_type) {
                true => writeln!(output, r#"attr.type="{value_type}"/>"#)?,
                false => {
                    writeln!(output, r#"attr.type="string"><desc>{GRAPHML_TYPE_PREFIX}{value_type}</desc></key>"#)?
                }
            }
        }
        Ok(())
    }

    fn copy_elements(mut self, output: &mut impl Write, context: &ExecutionContext) -> Result<()> {
        self.elements.rewind()?;
        let (mut file, mut buffer) = (self.elements.get_ref(), vec![0; BUFFER_BYTES]);
        while let length @ 1.. = file.read(&mut buffer)? {
            context.check_cancelled()?;
            output.write_all(&buffer[..length])?;
        }
        Ok(())
    }
}

/// Returns a type such as `date[]`, if `items` are temporal values of one kind.
fn find_temporal_list_type(items: &[Value]) -> Option<&'static str> {
    const LIST_TYPES: [&str; 6] = ["date[]", "time[]", "localtime[]", "datetime[]", "localdatetime[]", "duration[]"];
    let get_kind = |item: &Value| if let Value::Temporal(temporal) = item { Some(temporal.kind()) } else { None };
    let kind = get_kind(items.first()?).filter(|kind| items.iter().all(|item| get_kind(item) == Some(*kind)))?;
    LIST_TYPES.into_iter().find(|list_type| list_type.strip_suffix("[]") == Some(kind.name()))
}

#[inline]
fn write_strings<const N: usize>(output: &mut impl Write, parts: [&str; N]) -> io::Result<()> {
    parts.into_iter().try_for_each(|part| output.write_all(part.as_bytes()))
}

/// Escapes `text`, and replaces the control characters that XML cannot represent with U+FFFD.
fn escape_xml(text: &str) -> Cow<'_, str> {
    let is_illegal = |c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    let sanitized: Cow<str> =
        if text.contains(is_illegal) { text.replace(is_illegal, "\u{fffd}").into() } else { text.into() };
    quick_xml::escape::escape(sanitized)
}
