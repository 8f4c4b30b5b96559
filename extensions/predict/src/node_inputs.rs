//! What a model reads of each node: its texts, its name and its numeric properties.

use surmise_common::{Error, ExecutionContext, Result};
use surmise_predict::{ALL_PROPERTIES, Method, NameAffixes, NodeProperty, TrainingOptions};
use surmise_query::lookup::resolve_name;
use surmise_storage::{Graph, ID_KEY, KeyId, NodeId, Value};

use crate::conversion::{detect_seconds, to_number, to_vector};
use crate::display_name::get_display_name;
use crate::node_map::NodeMap;

const NAME_KEY: &str = "name";

/// Returns the keys that the option `properties` selects. `'*'` leaves out `id`, which says nothing about a node.
fn list_property_keys(graph: &Graph, options: &TrainingOptions) -> Vec<KeyId> {
    let (keys, has_name) = (&graph.catalog().keys, |name: &str| options.properties.iter().any(|other| other == name));
    let is_selected = |&key: &KeyId| has_name(keys.get_name(key)) || key != ID_KEY && has_name(ALL_PROPERTIES);
    keys.ids().filter(|key| is_selected(key) && graph.count_key_uses(*key).0 > 0).collect()
}

/// Rejects a name in the option `properties` that no node has, and tells of values that the method cannot read.
pub(crate) fn check_properties(graph: &Graph, options: &TrainingOptions, context: &ExecutionContext) -> Result<()> {
    for name in options.properties.iter().filter(|name| *name != ALL_PROPERTIES) {
        let key =
            resolve_name(&graph.catalog().keys, "property", name).map_err(|error| error.at("option `properties`"))?;
        let Some((_, value)) = graph.node_column(key).iter()?.next() else {
            return Err(Error::query(format!(
                "option `properties`: no node has the property `{name}`. For a property of edges, use `weight` or `time`"
            )));
        };
        let is_text = value.as_str().is_some() || value.as_list_items().iter().any(|item| item.as_str().is_some());
        if !is_text && options.method != Method::Ranker {
            context.emit_notice(&format!(
                "'{}' reads only text, so it ignores `{name}`. 'ranker' reads it",
                options.method.name()
            ));
        } else if is_text && !options.reads_text() && detect_seconds(value).is_none() {
            return Err(Error::query(format!(
                "option `properties`: `{name}` is text, so it conflicts with `text: false`"
            )));
        }
    }
    Ok(())
}

/// Reads the texts of nodes.
#[derive(Default)]
pub(crate) struct TextReader {
    /// The properties whose strings are read besides the documents.
    keys: Vec<KeyId>,
}

impl TextReader {
    pub fn new(graph: &Graph, options: &TrainingOptions) -> Self {
        let mut keys = list_property_keys(graph, options);
        keys.extend(graph.catalog().keys.get_id(NAME_KEY).filter(|key| !keys.contains(key)));
        Self { keys }
    }

    /// Returns the documents of `node`, and those of its strings that are neither a date nor one of the documents.
    pub fn collect_texts<'a>(&self, graph: &'a Graph, node: NodeId) -> Result<Vec<&'a str>> {
        let mut texts: Vec<&str> = graph.get_documents(node)?.iter().map(|document| document.text).collect();
        let document_count = texts.len();
        for &key in &self.keys {
            let value = graph.node_property(node, key)?;
            let items =
                std::iter::once(value).chain(value.as_list_items()).filter(|item| detect_seconds(item).is_none());
            for text in items.filter_map(Value::as_str) {
                texts.extend((!texts[..document_count].contains(&text)).then_some(text));
            }
        }
        Ok(texts)
    }
}

/// Returns the texts that a model with `options` reads, by index in `nodes`.
pub(crate) fn collect_documents<'a>(
    graph: &'a Graph,
    nodes: &NodeMap,
    options: &TrainingOptions,
    context: &ExecutionContext,
) -> Result<Vec<Vec<&'a str>>> {
    if !options.reads_text() {
        return Ok(Vec::new());
    }
    let (reader, mut texts) = (TextReader::new(graph, options), vec![Vec::new(); nodes.ids.len()]);
    for (node, index) in graph.node_ids()?.iter().filter_map(|node| Some((node, nodes.find_index(node)?))) {
        context.check_cancelled()?;
        texts[index as usize] = reader.collect_texts(graph, node)?;
    }
    Ok(texts)
}

/// Returns the affixes of the nodes' names, by index in `nodes`, or nothing if no node has a name.
pub(crate) fn collect_names(graph: &Graph, nodes: &NodeMap, context: &ExecutionContext) -> Result<Vec<NameAffixes>> {
    let mut names = Vec::new();
    let Some(key) = graph.catalog().keys.get_id(NAME_KEY) else { return Ok(names) };
    graph.node_column(key).for_each(context, |node, value| {
        if let Some((index, name)) = nodes.find_index(node).zip(value.as_str()) {
            names.resize(nodes.ids.len(), NameAffixes::default());
            names[index as usize] = NameAffixes::new(name);
        }
        Ok(())
    })?;
    Ok(names)
}

/// Returns the selected properties that hold numbers, booleans, times or vectors.
pub(crate) fn collect_numeric_properties(
    graph: &Graph,
    nodes: &NodeMap,
    options: &TrainingOptions,
    context: &ExecutionContext,
) -> Result<Vec<NodeProperty>> {
    let (mut properties, mut memory) = (Vec::new(), context.reserve_memory(0)?);
    for key in list_property_keys(graph, options) {
        let name = graph.catalog().keys.get_name(key);
        let mut property = NodeProperty { name: name.to_owned(), width: 0, nodes: Vec::new(), values: Vec::new() };
        // Scalars are stored relative to the first, so that large values such as times keep their differences.
        let mut origin = None;
        graph.node_column(key).for_each(context, |node, value| {
            let scalar = to_number(value).or_else(|| detect_seconds(value)).map(|number| vec![number]);
            let Some((index, mut values)) = nodes.find_index(node).zip(scalar.or_else(|| to_vector(value))) else {
                return Ok(());
            };
            if property.width != 0 && property.width != values.len() {
                return Err(Error::data(format!(
                    "option `properties`: `{name}` has {} numbers at {}, but {} at {}. Vectors need equal lengths",
                    values.len(),
                    get_display_name(graph, node)?,
                    property.width,
                    get_display_name(graph, nodes.get_id(property.nodes[0]))?
                )));
            }
            if let [number] = &mut values[..] {
                *number -= *origin.get_or_insert(*number);
            }
            memory.grow(size_of_val(&values[..]))?;
            property.width = values.len();
            property.nodes.push(index);
            property.values.extend(values.into_iter().map(|number| (number as f32).clamp(f32::MIN, f32::MAX)));
            Ok(())
        })?;
        properties.extend((property.width > 0).then_some(property));
    }
    Ok(properties)
}
