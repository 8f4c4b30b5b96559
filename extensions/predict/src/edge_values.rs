//! The options `weight` and `time`, which name properties of edges.

use surmise_common::{Error, ExecutionContext, Result};
use surmise_predict::TrainingOptions;
use surmise_storage::{Direction, EdgeId, Graph, Value};

use crate::conversion::{detect_seconds, to_number, to_seconds};
use crate::display_name::get_display_name;

/// The number of edges of each type whose properties are inspected for a time.
const INSPECTED_EDGE_COUNT: usize = 100;
/// A numeric property with one of these words in its key looks like a time.
const TIME_WORDS: [&str; 14] = [
    "time",
    "timestamp",
    "ts",
    "date",
    "datetime",
    "day",
    "week",
    "month",
    "year",
    "at",
    "since",
    "when",
    "created",
    "updated",
];

/// One of the two options.
#[derive(Clone, Copy)]
pub(crate) struct EdgeValueOption<'a> {
    pub name: &'static str,
    /// The property's key, if the option is given.
    pub key: Option<&'a str>,
    convert: fn(&Value) -> Option<f64>,
    expected: &'static str,
}

impl<'a> EdgeValueOption<'a> {
    /// Returns `weight`, then `time`.
    pub fn list_all(options: &'a TrainingOptions) -> [Self; 2] {
        [
            Self {
                name: "weight",
                key: options.weight.as_deref(),
                convert: |value| to_number(value).filter(|weight| *weight >= 0.0),
                expected: "a finite number that is not negative",
            },
            Self {
                name: "time",
                key: options.time.as_deref(),
                convert: |value| to_number(value).or_else(|| to_seconds(value)),
                expected: "a number, ISO 8601 text or a temporal value",
            },
        ]
    }

    /// Returns the value of each of `edges`, or NaN where it has none. Returns nothing if none has one.
    pub fn read_values(self, graph: &Graph, edges: &[EdgeId]) -> Result<Vec<f64>> {
        let Some((name, key)) = self.key.and_then(|name| Some((name, graph.catalog().keys.get_id(name)?))) else {
            return Ok(Vec::new());
        };
        let read_value = |&id: &EdgeId| {
            let value = graph.edge_property(id, key)?;
            let converted = if value.is_null() { Some(f64::NAN) } else { (self.convert)(value) };
            match (converted, graph.get_edge(id)?) {
                (None, Some(edge)) => Err(Error::data(format!(
                    "option `{}`: the :{} edge from {} to {} has `{name}` = {value}, which is not {}",
                    self.name,
                    graph.catalog().types.get_name(edge.type_id),
                    get_display_name(graph, edge.source)?,
                    get_display_name(graph, edge.target)?,
                    self.expected
                ))),
                _ => Ok(converted.unwrap_or(f64::NAN)),
            }
        };
        let values: Vec<f64> = edges.iter().map(read_value).collect::<Result<_>>()?;
        Ok(if values.iter().all(|value| value.is_nan()) { Vec::new() } else { values })
    }
}

fn has_time_word(key: &str) -> bool {
    // An underscore goes before each capital that follows a lowercase letter, so that `createdAt` has two words.
    let mut words = String::new();
    for (previous, character) in "_".chars().chain(key.chars()).zip(key.chars()) {
        words.extend((previous.is_lowercase() && character.is_uppercase()).then_some('_'));
        words.extend(character.to_lowercase());
    }
    words.split(|character: char| !character.is_alphabetic()).any(|word| TIME_WORDS.contains(&word))
}

/// Emits a notice if edges of `edge_types` have a property that looks like a time.
pub(crate) fn report_unused_time(graph: &Graph, edge_types: &[&str], context: &ExecutionContext) -> Result<()> {
    for type_id in edge_types.iter().filter_map(|name| graph.catalog().types.get_id(name)) {
        let adjacency = graph.get_adjacency(type_id, Direction::Outgoing);
        for source in graph.nodes_with_edges(type_id, Direction::Outgoing)?.iter().take(INSPECTED_EDGE_COUNT) {
            let Some((_, edge)) = adjacency.get_list(source)?.iter().next() else { continue };
            for (key, value) in graph.edge_properties(edge)? {
                let (key, edge_type) = (graph.catalog().keys.get_name(key), graph.catalog().types.get_name(type_id));
                if detect_seconds(value).is_some() || to_number(value).is_some() && has_time_word(key) {
                    context.emit_notice(&format!(
                        "`{key}` of :{edge_type} looks like a time. A random split lets the model see later edges, which \
                         flatters it. To split by time, train with OPTIONS {{time: '{key}'}}"
                    ));
                    return Ok(());
                }
            }
        }
    }
    Ok(())
}
