//! Conversions between [`Datum`] and Rust types, stored values, options and parameters.

use surmise_common::{Error, Result};
use surmise_storage::Value as Stored;
use surmise_temporal::Temporal;

use super::Datum;
use super::collection::HasShape;
use crate::value::Value;

/// A nested value with more elements is not converted. It may share its items, and be far larger when they are copied.
const MAX_NESTED_ELEMENTS: u32 = 1 << 24;

macro_rules! datum_from {
    ($($source:ty => |$value:ident| $datum:expr,)*) => {$(
        impl From<$source> for Datum {
            #[inline]
            fn from($value: $source) -> Self {
                $datum
            }
        }
    )*};
}

datum_from! {
    bool => |boolean| Self::Bool(boolean),
    i64 => |int| Self::Int(int),
    u64 => |count| Self::Int(count.try_into().unwrap_or(i64::MAX)),
    usize => |count| (count as u64).into(),
    f64 => |float| Self::Float(float),
    &str => |text| Self::String(text.into()),
    String => |text| Self::String(text.into()),
    Vec<Datum> => |items| Self::List(items.into()),
    Temporal => |temporal| Self::Temporal(temporal.into()),
    &Stored => |stored| match stored {
        Stored::Null => Self::Null,
        Stored::Bool(boolean) => Self::Bool(*boolean),
        Stored::Int(int) => Self::Int(*int),
        Stored::Float(float) => Self::Float(*float),
        Stored::String(text) => Self::String(text.clone()),
        Stored::List(items) => items.iter().collect(),
        Stored::Floats(floats) => floats.iter().copied().collect(),
        Stored::Temporal(temporal) => Self::Temporal(temporal.clone()),
        Stored::Map(entries) => Self::Map(entries.iter().map(|(key, value)| (key.clone(), value.into())).collect()),
    },
    &Value => |value| match value {
        Value::Null => Self::Null,
        Value::Bool(boolean) => Self::Bool(*boolean),
        Value::Int(int) => Self::Int(*int),
        Value::Float(float) => Self::Float(*float),
        Value::String(text) => Self::String(text.clone()),
        Value::List(items) => items.iter().collect(),
        Value::Map(entries) => Self::Map(entries.iter().map(|(key, value)| (key.clone(), value.into())).collect()),
        Value::Temporal(temporal) => Self::Temporal(temporal.clone()),
        Value::Node(node) => Self::Node(node.id),
        Value::Edge(edge) => edge.id.map_or_else(|| (&Value::Map(edge.properties.clone())).into(), Self::Edge),
        Value::Path(path) => {
            let edges = path.edges.iter().map(|edge| edge.id.unwrap_or(u32::MAX));
            Self::Path(itertools::interleave(path.nodes.iter().map(|node| node.id), edges).collect())
        }
    },
}

impl<T: Into<Datum>> From<Option<T>> for Datum {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Collects into a list.
impl<T: Into<Datum>> FromIterator<T> for Datum {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl Datum {
    fn is_too_large_to_copy(&self) -> bool {
        self.shape().depth > 1 && self.shape().element_count > MAX_NESTED_ELEMENTS
    }

    /// Converts to a stored value, including lists of maps. Returns `None` if it contains a node, an edge or a path, or
    /// is too large.
    pub fn to_stored(&self) -> Option<Stored> {
        Some(match self {
            _ if self.is_too_large_to_copy() => return None,
            Self::Null => Stored::Null,
            Self::Bool(boolean) => Stored::Bool(*boolean),
            Self::Int(int) => Stored::Int(*int),
            Self::Float(float) => Stored::Float(*float),
            Self::String(text) => Stored::String(text.clone()),
            Self::Temporal(temporal) => Stored::Temporal(temporal.clone()),
            Self::List(items) => Stored::List(items.iter().map(Self::to_stored).collect::<Option<_>>()?),
            Self::Map(entries) => Stored::Map(
                entries.iter().map(|(key, value)| Some((key.clone(), value.to_stored()?))).collect::<Option<_>>()?,
            ),
            Self::Node(_) | Self::Edge(_) | Self::Path(_) | Self::Proposed(_) => return None,
        })
    }

    /// Returns the items of a list of numbers.
    pub fn to_vector(&self) -> Option<Vec<f64>> {
        if let Self::List(items) = self { items.iter().map(Self::as_number).collect() } else { None }
    }

    /// Converts to a value for the property `key`. Fails unless it is null, a scalar or a list of scalars.
    pub fn to_property(&self, key: &str) -> Result<Stored> {
        let is_scalar = |datum: &Self| {
            matches!(datum, Self::Bool(_) | Self::Int(_) | Self::Float(_) | Self::String(_) | Self::Temporal(_))
        };
        let allowed = match self {
            Self::List(items) => items.iter().all(is_scalar),
            _ => self.is_null() || is_scalar(self),
        };
        allowed.then(|| self.to_stored()).flatten().ok_or_else(|| {
            let message = format!(
                "the property `{key}` can hold a boolean, a number, a string, a temporal value, or a list of those"
            );
            Error::query(message).with_code("TypeError.InvalidPropertyType")
        })
    }

    /// Converts to a map for [`surmise_common::parse_options`]. Null is the empty map.
    pub fn to_options(&self) -> Result<serde_json::Map<String, serde_json::Value>> {
        match self {
            Self::Null => Ok(serde_json::Map::new()),
            _ if self.is_too_large_to_copy() => {
                Err(Error::query(format!("the options have more than {MAX_NESTED_ELEMENTS} elements")))
            }
            Self::Map(entries) => entries.iter().map(|(key, value)| Ok((key.to_string(), value.to_json()?))).collect(),
            _ => Err(self.make_type_error("OPTIONS", "a map")),
        }
    }

    fn to_json(&self) -> Result<serde_json::Value> {
        Ok(match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(boolean) => (*boolean).into(),
            Self::Int(int) => (*int).into(),
            Self::Float(float) if float.is_finite() => (*float).into(),
            Self::String(text) => (**text).into(),
            Self::Temporal(temporal) => temporal.to_string().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect::<Result<_>>()?,
            Self::Map(_) => self.to_options()?.into(),
            _ => return Err(self.make_type_error("an option", "a boolean, a finite number, a string, a list or a map")),
        })
    }
}
