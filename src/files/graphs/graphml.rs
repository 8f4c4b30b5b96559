//! GraphML, as Surmise, NetworkX, Gephi, Cytoscape, igraph, yEd, TinkerPop and Neo4j write it.

use std::io::BufRead;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use surmise_common::{Error, ExecutionContext, ReadPosition, Reservation, Result, XmlElement, XmlReader};
use surmise_storage::Value;
use surmise_temporal::{Temporal, TemporalKind};

use super::keyed_graph::{KeyedEdge, KeyedGraph, Properties, take_node_id};
use crate::files::TableRole;
use crate::files::json_lines::JsonCell;
use crate::files::memory_table::MemoryTable;
use crate::files::typed::coerce_cell;

/// The names of the keys that hold a node's labels or an edge's type, by priority.
const LABEL_KEY_NAMES: [&str; 3] = ["labels", "labelV", "kind"];
const TYPE_KEY_NAMES: [&str; 5] = ["type", "labelE", "interaction", "relation", "label"];
/// The estimated memory usage of a key, excluding its text.
const KEY_BYTES: usize = 320;

/// A `<key>` declaration.
struct Key {
    id: String,
    /// `None` for yEd's drawing instructions.
    name: Option<Arc<str>>,
    /// `node`, `edge`, `graph` or `all`.
    domain: String,
    value_type: String,
    default: Option<String>,
}

impl Key {
    fn parse(element: XmlElement) -> Self {
        let get_attribute = |name| element.get_attribute(name).map(|value| value.into_owned());
        let id = get_attribute("id").unwrap_or_default();
        let own_name = get_attribute("yfiles.type").is_none().then(|| id.clone());
        // Surmise describes the strings that stand for other values.
        let description = element.get_path_text(&["desc"]).strip_prefix(crate::export::GRAPHML_TYPE_PREFIX);
        // Neo4j writes a list as JSON.
        let list_type = get_attribute("attr.list").map(|_| "json".into());
        Self {
            name: get_attribute("attr.name").or(own_name).map(Arc::from),
            domain: get_attribute("for").unwrap_or_else(|| "all".into()),
            value_type: description.map(String::from).or(list_type).or(get_attribute("attr.type")).unwrap_or_default(),
            default: element.find_path(&["default"]).map(|default| default.text().to_owned()),
            id,
        }
    }

    fn applies_to(&self, domain: &str) -> bool {
        self.domain == domain || self.domain == "all"
    }

    fn parse_value(&self, text: &str) -> Result<Value> {
        let trimmed = text.trim();
        let value = match &*self.value_type {
            "" | "string" => Some(text.into()),
            _ if trimmed.is_empty() => Some(Value::Null),
            "boolean" => match &*trimmed.to_ascii_lowercase() {
                "true" | "1" => Some(Value::Bool(true)),
                "false" | "0" => Some(Value::Bool(false)),
                _ => None,
            },
            "int" | "long" | "integer" => {
                trimmed.parse().ok().map(Value::Int).or_else(|| trimmed.parse::<i128>().ok().map(|_| trimmed.into()))
            }
            "float" | "double" => trimmed.parse().ok().map(Value::Float),
            "json" => serde_json::from_str(trimmed).ok().map(|JsonCell(value)| value),
            name if let Some(kind) = name.strip_suffix("[]").and_then(TemporalKind::from_name) => {
                let texts = serde_json::from_str::<Vec<String>>(trimmed).ok();
                let parse_item = |text: &String| Temporal::parse(kind, text).ok().map(Value::from);
                texts.and_then(|texts| texts.iter().map(parse_item).collect()).map(Value::List)
            }
            name if let Some(kind) = TemporalKind::from_name(name) => {
                Temporal::parse(kind, trimmed).ok().map(Value::from)
            }
            _ => Some(text.into()),
        };
        let name = self.name.as_deref().unwrap_or_default();
        value.ok_or_else(|| {
            Error::data(format!("`{name}` is {trimmed:?}, but its key declares the type {}", self.value_type))
        })
    }
}

struct GraphMlReader {
    graph: KeyedGraph,
    keys: Vec<Key>,
    key_indexes: FxHashMap<String, Vec<usize>>,
    memory: Reservation,
}

pub(super) fn read_graphml(
    text: &mut dyn BufRead,
    role: TableRole,
    table: MemoryTable,
    context: &ExecutionContext,
) -> Result<MemoryTable> {
    let position = &ReadPosition::default();
    let mut xml = XmlReader::new(text, position);
    match xml.read_start_tag()?.map(XmlElement::name) {
        Some("graphml") => {}
        Some("RDF") => return Err(Error::data("it is RDF/XML, which Surmise does not read. Convert it to Turtle")),
        Some(name) => return Err(Error::data(format!("the XML begins with <{name}>, so it is not GraphML"))),
        None => return Err(Error::data("the file is empty")),
    }
    let (graph, memory) = (KeyedGraph::new(role, table, context)?, context.reserve_memory(0)?);
    let mut reader = GraphMlReader { graph, keys: Vec::new(), key_indexes: FxHashMap::default(), memory };
    while let Some(tag) = xml.read_start_tag()? {
        if matches!(tag.name(), "key" | "node" | "edge" | "hyperedge" | "data") {
            let line_number = position.line_number();
            let element = xml.read_content(&[])?;
            reader.read_element(element, line_number).map_err(|error| error.at(format_args!("line {line_number}")))?;
        }
    }
    reader.graph.finish(context)
}

impl GraphMlReader {
    fn read_element(&mut self, element: XmlElement, line_number: u64) -> Result<()> {
        match element.name() {
            "key" => {
                let key = Key::parse(element);
                self.memory.grow(KEY_BYTES + element.text().len())?;
                self.key_indexes.entry(key.id.clone()).or_default().push(self.keys.len());
                self.keys.push(key);
            }
            "node" => self.read_node(element, line_number)?,
            "edge" => self.read_edge(element, line_number)?,
            "hyperedge" => return Err(Error::data("a <hyperedge> cannot be stored. Replace it with a node and edges")),
            _ => {}
        }
        let mut nested_elements = element.find_children("graph").flat_map(XmlElement::iter_children);
        nested_elements.try_for_each(|nested| self.read_element(nested, line_number))
    }

    /// Returns the properties of a node or an edge, and the value of the key that has the best of `special_names`.
    fn read_data(&self, element: XmlElement, special_names: &[&str]) -> Result<(Properties, Option<Value>)> {
        let (domain, mut texts) = (element.name(), Vec::<(&Key, &str)>::new());
        for data in element.find_children("data") {
            let key_id = data.get_attribute("key").unwrap_or_default();
            let declared_keys = self.key_indexes.get(&*key_id).into_iter().flatten().map(|&index| &self.keys[index]);
            let undeclared_error = || Error::data(format!("no <key> declares `{key_id}`"));
            match declared_keys.max_by_key(|key| key.applies_to(domain)) {
                Some(key) => texts.push((key, data.text())),
                None if special_names.contains(&&*key_id) => {}
                None => return Err(undeclared_error()),
            }
        }
        let given_keys: FxHashSet<&str> = texts.iter().map(|(key, _)| &*key.id).collect();
        let defaults = self.keys.iter().filter_map(|key| Some((key, key.default.as_deref()?)));
        texts.extend(defaults.filter(|(key, _)| key.applies_to(domain) && !given_keys.contains(&*key.id)));
        let rank_key = |key: &Key| match special_names.iter().position(|name| key.name.as_deref() == Some(name)) {
            _ if key.id == special_names[0] => Some(0),
            rank => rank.map(|rank| rank + 1),
        };
        let special_index = (0..texts.len()).filter_map(|index| Some((rank_key(texts[index].0)?, index))).min();
        let special_value = special_index.map(|(_, index)| texts.remove(index).1.trim().into());
        let named_texts = texts.into_iter().filter_map(|(key, text)| Some((key.name.clone()?, key, text)));
        let properties =
            named_texts.map(|(name, key, text)| Ok((name, key.parse_value(text)?))).collect::<Result<_>>()?;
        // Neo4j also writes the labels and the type as attributes, and may not declare their keys.
        let attribute =
            || element.get_attribute(if domain == "node" { "labels" } else { "label" }).map(|text| (*text).into());
        Ok((properties, special_value.or_else(attribute)))
    }

    fn read_node(&mut self, element: XmlElement, line_number: u64) -> Result<()> {
        let xml_id = element.get_attribute("id").ok_or_else(|| Error::data("the <node> has no attribute `id`"))?;
        let (mut properties, labels) = self.read_data(element, &LABEL_KEY_NAMES)?;
        let labels = parse_labels(labels.as_ref().and_then(Value::as_str).unwrap_or_default());
        let id = take_node_id(&mut properties, &xml_id);
        // `label` is the text that Gephi shows. Surmise's own copies the name or the id.
        let drawn_label = element.find_children("data").flat_map(|data| data.find_descendants("NodeLabel")).next();
        let find_property = |name: &str| properties.iter().position(|(key, _)| &**key == name);
        match (find_property("label"), find_property("name")) {
            _ if let Some(index) = find_property(crate::export::GRAPHML_RENAMED_LABEL) => _ = properties.remove(index),
            (Some(label), name)
                if name.map_or(id.as_str().into(), |name| coerce_cell(properties[name].1.clone(), true))
                    == properties[label].1 =>
            {
                properties.remove(label);
            }
            (Some(label), None) if !self.key_indexes.contains_key(LABEL_KEY_NAMES[0]) => {
                properties[label].0 = "name".into()
            }
            (None, None) => properties.extend(drawn_label.map(|label| ("name".into(), label.text().trim().into()))),
            _ => {}
        }
        self.graph.add_node(line_number, &xml_id, id, labels, properties)
    }

    fn read_edge(&mut self, element: XmlElement, line_number: u64) -> Result<()> {
        let get_endpoint = |name| {
            let id = element.get_attribute(name).map(|id| id.into_owned());
            id.ok_or_else(|| Error::data(format!("the <edge> has no attribute `{name}`")))
        };
        let endpoints = [get_endpoint("source")?, get_endpoint("target")?];
        let (properties, edge_type) = self.read_data(element, &TYPE_KEY_NAMES)?;
        let edge_type = edge_type.as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        self.graph.add_edge(KeyedEdge { line_number, endpoints, edge_type, properties })
    }
}

/// Parses `A:B`, `:A:B`, or a JSON array.
fn parse_labels(text: &str) -> Vec<Value> {
    match serde_json::from_str::<Vec<String>>(text) {
        Ok(labels) => labels.iter().map(|label| label.as_str().into()).collect(),
        Err(_) => text.split(':').filter(|label| !label.is_empty()).map(Value::from).collect(),
    }
}
