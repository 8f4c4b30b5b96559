//! [`Datum`]: the runtime value. Nodes and edges are ids until they are materialized as a [`crate::value::Value`].

pub mod collection;
pub(crate) mod compare;
mod convert;

use std::sync::Arc;

use surmise_common::{Error, ErrorKind, ExecutionContext, Result};
use surmise_storage::{EdgeId, Graph, NodeId};
use surmise_temporal::{Temporal, TemporalKind};

use collection::{Collection, HasShape, Shape};

/// Bounds the stack that comparing, converting or dropping a value needs. It exceeds the nesting that literals may have.
const MAX_VALUE_DEPTH: u32 = 512;
/// The most elements or bytes of a value that is not [large](Datum::is_large).
const LARGE_VALUE_LENGTH: usize = 4096;
/// The nesting depth down to which memory estimates include lists and maps.
const MAX_ESTIMATE_DEPTH: usize = 4;
/// The size of an `Arc` allocation's two reference counts.
const ARC_HEADER_BYTES: usize = 16;
const ESTIMATED_MAP_KEY_BYTES: usize = 32;
const ESTIMATED_PROPOSED_EDGE_BYTES: usize = 256;

/// Entries in insertion order, with unique keys.
pub type Map = Collection<(Arc<str>, Datum)>;
pub type List = Collection<Datum>;

/// `==` and `Ord` are those of grouping and sorting: null equals null, and `1` equals `1.0`.
#[derive(Clone, Debug, Default)]
// A word-sized tag lets values be copied as whole words. With a byte tag, each copy stalls on store forwarding.
#[repr(u64)]
pub enum Datum {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Arc<str>),
    List(List),
    Map(Map),
    Node(NodeId),
    Edge(EdgeId),
    /// Node ids at the even indices, and edge ids at the odd ones.
    Path(Arc<[u32]>),
    Proposed(Arc<ProposedEdge>),
    Temporal(Arc<Temporal>),
}

/// The static type of a value. Every type is nullable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// An unknown type.
    Any,
    /// True or false.
    Bool,
    /// An integer.
    Int,
    /// A float. An integer is also accepted.
    Float,
    /// An integer or a float.
    Number,
    /// A string.
    String,
    /// A list.
    List,
    /// A map.
    Map,
    /// A node.
    Node,
    /// An edge.
    Edge,
    /// A path.
    Path,
    /// A date, a time, both, or a duration.
    Temporal,
}

impl Type {
    /// Whether a value of static type `actual` may be of this type at run time.
    pub(crate) fn is_compatible_with(self, actual: Self) -> bool {
        use Type::*;
        self == actual
            || matches!((self, actual), (Any, _) | (_, Any) | (Float | Number, Int | Float) | (Int | Float, Number))
    }

    /// Returns the type's name with its article, for error messages.
    pub(crate) fn display_name(self) -> &'static str {
        match self {
            Self::Any => "null",
            Self::Bool => "a boolean",
            Self::Int => "an integer",
            Self::Float => "a float",
            Self::Number => "a number",
            Self::String => "a string",
            Self::List => "a list",
            Self::Map => "a map",
            Self::Node => "a node",
            Self::Edge => "an edge",
            Self::Path => "a path",
            Self::Temporal => "a temporal value",
        }
    }
}

impl Datum {
    /// Builds a map from `entries`, whose keys must be unique.
    pub fn from_entries<'a>(entries: impl IntoIterator<Item = (&'a str, Datum)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_temporal(&self) -> Option<&Temporal> {
        if let Self::Temporal(temporal) = self { Some(temporal) } else { None }
    }

    /// An integer or a float.
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Int(int) => Some(int as f64),
            Self::Float(float) => Some(float),
            _ => None,
        }
    }

    pub fn type_of(&self) -> Type {
        match self {
            Self::Null => Type::Any,
            Self::Bool(_) => Type::Bool,
            Self::Int(_) => Type::Int,
            Self::Float(_) => Type::Float,
            Self::String(_) => Type::String,
            Self::List(_) => Type::List,
            Self::Map(_) => Type::Map,
            Self::Node(_) => Type::Node,
            Self::Edge(_) | Self::Proposed(_) => Type::Edge,
            Self::Path(_) => Type::Path,
            Self::Temporal(_) => Type::Temporal,
        }
    }

    /// Returns the type error for passing this value to `consumer`, which requires `expected`.
    #[cold]
    pub fn make_type_error(&self, consumer: &str, expected: &str) -> Error {
        let found = match self {
            Self::Proposed(_) => "an edge that is only proposed",
            Self::Temporal(temporal) if temporal.kind() == TemporalKind::Duration => "a duration",
            Self::Temporal(_) => "a date or a time",
            _ => self.type_of().display_name(),
        };
        Error::query(format!("{consumer} needs {expected}, but got {found}")).with_code("TypeError.InvalidArgumentType")
    }

    /// Returns the approximate memory usage in bytes. Shared allocations are counted partially.
    pub fn estimate_memory_bytes(&self) -> usize {
        size_of::<Self>() + self.estimate_heap_bytes(MAX_ESTIMATE_DEPTH)
    }

    /// Recurses only to `max_depth`, since values with shared substructure can be exponentially large.
    fn estimate_heap_bytes(&self, max_depth: usize) -> usize {
        let inner = |item: &Self| size_of::<Self>() + item.estimate_heap_bytes(max_depth - 1);
        match self {
            Self::String(text) => (ARC_HEADER_BYTES + text.len()) / Arc::strong_count(text),
            Self::List(items) if max_depth > 0 && items.reference_count() <= 2 => {
                ARC_HEADER_BYTES + items.iter().map(inner).sum::<usize>()
            }
            Self::Map(entries) if max_depth > 0 && entries.reference_count() <= 2 => {
                entries.iter().map(|(_, value)| ESTIMATED_MAP_KEY_BYTES + inner(value)).sum()
            }
            Self::Path(ids) => ARC_HEADER_BYTES + size_of_val(&**ids),
            Self::Proposed(_) => ESTIMATED_PROPOSED_EDGE_BYTES,
            Self::Temporal(temporal) => (ARC_HEADER_BYTES + size_of::<Temporal>()) / Arc::strong_count(temporal),
            _ => 0,
        }
    }

    /// Fails if lists and maps are nested too deeply. Call it on every value that wraps another.
    #[inline]
    pub(crate) fn check_depth(self) -> Result<Self> {
        if self.shape().depth > MAX_VALUE_DEPTH { Err(make_depth_error()) } else { Ok(self) }
    }

    /// Returns whether an operation on this value may take long enough to need its own cancellation check.
    #[inline]
    pub(crate) fn is_large(&self) -> bool {
        self.as_str().map_or_else(|| self.shape().element_count as usize, str::len) > LARGE_VALUE_LENGTH
    }
}

impl HasShape for Datum {
    #[inline]
    fn shape(&self) -> Shape {
        match self {
            Self::List(items) => items.shape(),
            Self::Map(entries) => entries.shape(),
            _ => Shape::default(),
        }
    }
}

#[cold]
fn make_depth_error() -> Error {
    Error::new(ErrorKind::Limit, format!("a list or a map is nested more than {MAX_VALUE_DEPTH} levels deep"))
}

/// Returns the value of `key` in `map`.
pub(crate) fn get_map_value<'a>(map: &'a [(Arc<str>, Datum)], key: &str) -> Option<&'a Datum> {
    map.iter().find(|(name, _)| &**name == key).map(|(_, value)| value)
}

/// An edge that a model or an extractor proposes. It reads like a stored edge, whose properties are its fields.
pub struct ProposedEdge {
    pub source: NodeId,
    pub edge_type: Arc<str>,
    pub target: NodeId,
    pub fields: Box<dyn EdgeFields>,
}

/// The fields of a proposed edge. Each is computed lazily, when a query reads it, because some are expensive.
pub trait EdgeFields: Send + Sync {
    fn names(&self) -> &'static [&'static str];
    /// Returns whether the pair is unordered, so that a stored edge in the reverse direction is the same edge.
    fn is_unordered(&self, edge_type: &str) -> bool;
    /// `name` is one of [`Self::names`]. `graph` is the statement's, and may have changed since the proposal.
    fn get(&self, name: &str, graph: &Graph, context: &ExecutionContext) -> Result<Datum>;
    /// Returns what `ACCEPT` stores besides the provenance. It is called before `ACCEPT` reads any field, with the
    /// number of edges that the clause accepts. A null removes the property.
    fn list_accepted_properties(
        &self,
        _: usize,
        _: &Graph,
        _: &ExecutionContext,
    ) -> Result<Vec<(&'static str, Datum)>> {
        Ok(Vec::new())
    }
}

impl ProposedEdge {
    /// Returns the key by which proposed edges are compared.
    pub fn identity_key(&self) -> (NodeId, &str, NodeId, &'static [&'static str]) {
        (self.source, &self.edge_type, self.target, self.fields.names())
    }
}

impl std::fmt::Debug for ProposedEdge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.identity_key().fmt(f)
    }
}

pub(crate) fn overflow_error() -> Error {
    Error::query("the result does not fit in a 64-bit integer. Use toFloat()")
        .with_code("ArithmeticError.IntegerOverflow")
}
