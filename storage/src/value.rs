//! Property values.

use std::sync::Arc;

use surmise_temporal::Temporal;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A stored value. `Null` represents an absent property. `==` compares types too: `0` differs from `0.0`.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Arc<str>),
    List(Arc<[Value]>),
    Map(Arc<[(Arc<str>, Value)]>),
    Temporal(Arc<Temporal>),
    /// A non-empty list of floats, packed. A column stores every such list in this form, and never as a `List`.
    Floats(Arc<[f64]>),
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::String(a), Self::String(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a == b,
            (Self::Temporal(a), Self::Temporal(b)) => a == b,
            (Self::Floats(a), Self::Floats(b)) => a == b,
            (Self::Floats(_), Self::List(_)) | (Self::List(_), Self::Floats(_)) => {
                self.unpack_floats() == other.unpack_floats()
            }
            _ => false,
        }
    }
}

impl Value {
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_temporal(&self) -> Option<&Temporal> {
        if let Self::Temporal(temporal) = self { Some(temporal) } else { None }
    }

    /// Returns the items of a non-empty list of numbers, packed or not.
    pub fn to_floats(&self) -> Option<Arc<[f64]>> {
        let to_float =
            |item: &Self| if let Self::Float(float) = *item { Some(float) } else { Some(item.as_int()? as f64) };
        match self {
            Self::Floats(floats) => Some(floats.clone()),
            Self::List(items) if !items.is_empty() => items.iter().map(to_float).collect(),
            _ => None,
        }
    }

    /// Converts a non-empty `List` of floats to `Floats`.
    #[inline]
    pub fn pack_floats(&mut self) {
        if let Self::List(items) = self
            && items.iter().all(|item| matches!(item, Self::Float(_)))
            && let Some(floats) = self.to_floats()
        {
            *self = Self::Floats(floats);
        }
    }

    /// Returns a `List` for `Floats`, and a clone of any other value.
    #[must_use]
    pub fn unpack_floats(&self) -> Self {
        match self {
            Self::Floats(floats) => Self::List(floats.iter().copied().map(Self::Float).collect()),
            _ => self.clone(),
        }
    }

    /// Returns the items of a `List`, or an empty slice for any other variant. See also [`Self::to_floats`].
    pub fn as_list_items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// The equality used by indexes: `0` matches `0.0`, and null and NaN match nothing.
    #[inline]
    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, _) => false,
            (Self::Int(int), Self::Float(float)) | (Self::Float(float), Self::Int(int)) => {
                to_exact_integer(*float) == Some(*int)
            }
            (Self::List(a), Self::List(b)) => a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.matches(b)),
            (Self::Floats(_), Self::List(_)) | (Self::List(_), Self::Floats(_)) => {
                self.unpack_floats().matches(&other.unpack_floats())
            }
            _ => self == other,
        }
    }

    /// Like `==`, except that NaN equals NaN.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a == b || (a.is_nan() && b.is_nan()),
            (Self::List(a), Self::List(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.is_identical(b))
            }
            (Self::Floats(_), _) | (_, Self::Floats(_)) => self.unpack_floats().is_identical(&other.unpack_floats()),
            (Self::Map(a), Self::Map(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.0 == b.0 && a.1.is_identical(&b.1))
            }
            _ => self == other,
        }
    }

    /// Returns a hash consistent with [`Self::matches`]. Indexes store it, so it is part of the file format.
    pub(crate) fn stable_hash(&self, seed: u64) -> u64 {
        match self {
            Self::Null | Self::Map(_) => seed,
            Self::Bool(boolean) => xxh3_64_with_seed(&[u8::from(*boolean)], seed),
            Self::Int(int) => xxh3_64_with_seed(&int.to_le_bytes(), seed),
            Self::Float(float) => {
                xxh3_64_with_seed(&to_exact_integer(*float).map_or(float.to_le_bytes(), i64::to_le_bytes), seed)
            }
            Self::String(text) => xxh3_64_with_seed(text.as_bytes(), seed),
            Self::List(items) => items.iter().fold(seed, |hash, item| item.stable_hash(hash)),
            Self::Floats(floats) => floats.iter().fold(seed, |hash, &float| Self::Float(float).stable_hash(hash)),
            Self::Temporal(temporal) => xxh3_64_with_seed(&temporal.to_bytes(), seed),
        }
    }
}

fn to_exact_integer(float: f64) -> Option<i64> {
    // The upper bound is open because `i64::MAX as f64` rounds up.
    (float.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&float)).then_some(float as i64)
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<Temporal> for Value {
    fn from(temporal: Temporal) -> Self {
        Self::Temporal(Arc::new(temporal))
    }
}

/// The format used in error messages.
impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(boolean) => write!(f, "{boolean}"),
            Self::Int(int) => write!(f, "{int}"),
            Self::Float(float) => write!(f, "{float:?}"),
            Self::String(text) => write!(f, "{text:?}"),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")),
            Self::Map(_) => f.write_str("a map"),
            Self::Temporal(temporal) => write!(f, "{temporal}"),
            Self::Floats(floats) => write!(f, "{floats:?}"),
        }
    }
}
