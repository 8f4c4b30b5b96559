//! [`Value`]: the type of query results and parameters. It owns its data, so it can outlive its database.

use std::fmt::{self, Display, Formatter, Write};
use std::sync::Arc;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value as Json;
use surmise_temporal::Temporal;

/// The entries of a map, or the properties of a node or edge. Keys are unique.
pub type Entries = Vec<(Arc<str>, Value)>;

/// A value of the query language. It displays as the equivalent literal.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A float.
    Float(f64),
    /// A string.
    String(Arc<str>),
    /// A list.
    List(Vec<Value>),
    /// A map.
    Map(Entries),
    /// A node.
    Node(Box<Node>),
    /// An edge.
    Edge(Box<Edge>),
    /// A path.
    Path(Box<Path>),
    /// A date, a time, both, or a duration. It serializes as ISO 8601 text.
    Temporal(Arc<Temporal>),
}

/// A node, as it was when the query read it.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Node {
    /// The result of `id(node)`. This is not the property `id`.
    pub id: u32,
    /// Its labels.
    pub labels: Vec<String>,
    /// Its properties.
    #[serde(serialize_with = "serialize_entries")]
    pub properties: Entries,
}

/// An edge, as it was when the query read it.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Edge {
    /// The result of `id(edge)`. An edge from `PREDICT` or `EXTRACT` has none.
    pub id: Option<u32>,
    /// Its type.
    #[serde(rename = "type")]
    pub edge_type: String,
    /// The [`Node::id`] of its source.
    pub source: u32,
    /// The [`Node::id`] of its target.
    pub target: u32,
    /// Its properties.
    #[serde(serialize_with = "serialize_entries")]
    pub properties: Entries,
}

/// A path. `edges[i]` connects `nodes[i]` and `nodes[i + 1]`, in either direction.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Path {
    /// Its nodes, one more than its edges.
    pub nodes: Vec<Node>,
    /// Its edges.
    pub edges: Vec<Edge>,
}

macro_rules! value_from {
    ($($source:ty => $variant:ident,)*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from! {
    bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, &str => String, String => String,
    Temporal => Temporal,
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(boolean) => boolean.into(),
            Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Self::from),
            Json::String(text) => text.into(),
            Json::Array(items) => items.into(),
            Json::Object(entries) => {
                Self::Map(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
            }
        }
    }
}

fn serialize_entries<S: Serializer>(entries: &Entries, serializer: S) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(Some(entries.len()))?;
    entries.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
    map.end()
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(boolean) => boolean.serialize(serializer),
            Self::Int(int) => int.serialize(serializer),
            Self::Float(float) => float.serialize(serializer),
            Self::String(text) => text.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(entries) => serialize_entries(entries, serializer),
            Self::Node(node) => node.serialize(serializer),
            Self::Edge(edge) => edge.serialize(serializer),
            Self::Path(path) => path.serialize(serializer),
            Self::Temporal(temporal) => serializer.collect_str(temporal),
        }
    }
}

/// Displays a name, in backticks if it needs them.
pub struct QuotedName<'a>(pub &'a str);

impl Display for QuotedName<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(name) = self;
        let is_identifier =
            name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if is_identifier { f.write_str(name) } else { write!(f, "`{}`", name.replace('`', "``")) }
    }
}

fn write_entries(f: &mut Formatter<'_>, entries: &Entries) -> fmt::Result {
    f.write_char('{')?;
    for (index, (key, value)) in entries.iter().enumerate() {
        write!(f, "{}{}: {value}", if index == 0 { "" } else { ", " }, QuotedName(key))?;
    }
    f.write_char('}')
}

fn write_string(f: &mut Formatter<'_>, text: &str) -> fmt::Result {
    f.write_char('\'')?;
    for c in text.chars() {
        match c {
            '\'' | '\\' | '\n' | '\r' | '\t' => write!(f, "{}", c.escape_default())?,
            _ if c.is_control() => write!(f, "\\u{:04x}", u32::from(c))?,
            _ => f.write_char(c)?,
        }
    }
    f.write_char('\'')
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(boolean) => write!(f, "{boolean}"),
            Self::Int(int) => write!(f, "{int}"),
            Self::Float(float) if float.is_infinite() => {
                f.write_str(if *float > 0.0 { "Infinity" } else { "-Infinity" })
            }
            Self::Float(float) => write!(f, "{float:?}"),
            Self::String(text) => write_string(f, text),
            Self::List(items) => write!(f, "[{}]", itertools::Itertools::format(items.iter(), ", ")),
            Self::Map(entries) => write_entries(f, entries),
            Self::Node(node) => node.fmt(f),
            Self::Edge(edge) => edge.fmt(f),
            Self::Path(path) => path.fmt(f),
            Self::Temporal(temporal) => write!(f, "{}('{temporal}')", temporal.kind().name()),
        }
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_char('(')?;
        self.labels.iter().try_for_each(|label| write!(f, ":{}", QuotedName(label)))?;
        if !self.properties.is_empty() {
            f.write_str(if self.labels.is_empty() { "" } else { " " })?;
            write_entries(f, &self.properties)?;
        }
        f.write_char(')')
    }
}

impl Display for Edge {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "[:{}", QuotedName(&self.edge_type))?;
        if !self.properties.is_empty() {
            f.write_char(' ')?;
            write_entries(f, &self.properties)?;
        }
        f.write_char(']')
    }
}

impl Display for Path {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, node) in self.nodes.iter().enumerate() {
            match self.edges.get(index) {
                Some(edge) if edge.source == node.id => write!(f, "{node}-{edge}->")?,
                Some(edge) => write!(f, "{node}<-{edge}-")?,
                None => node.fmt(f)?,
            }
        }
        Ok(())
    }
}
