//! Deserializes result rows into serde types.

use serde::de::value::{Error as SerdeError, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use crate::{Error, Result, Value};

pub(crate) fn deserialize_row<T: DeserializeOwned>(columns: &[String], values: &[Value]) -> Result<T> {
    serde_path_to_error::deserialize(RowDeserializer { columns, values }).map_err(|error| {
        match error.path().iter().next() {
            Some(_) => Error::query(format!("`{}`: {}", error.path(), error.inner())),
            None => Error::query(error.inner().to_string()),
        }
    })
}

#[derive(Clone, Copy)]
struct ValueDeserializer<'a>(&'a Value);

impl<'a> IntoDeserializer<'a, SerdeError> for ValueDeserializer<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn visit_list<'a, V: Visitor<'a>>(items: &'a [Value], visitor: V) -> Result<V::Value, SerdeError> {
    SeqDeserializer::new(items.iter().map(ValueDeserializer)).deserialize_any(visitor)
}

impl<'a> Deserializer<'a> for ValueDeserializer<'a> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        let entries = match self.0 {
            Value::Null => return visitor.visit_unit(),
            Value::Bool(boolean) => return visitor.visit_bool(*boolean),
            Value::Int(int) => return visitor.visit_i64(*int),
            Value::Float(float) => return visitor.visit_f64(*float),
            Value::String(text) => return visitor.visit_borrowed_str(text),
            Value::Temporal(temporal) => return visitor.visit_string(temporal.to_string()),
            Value::List(items) => return visit_list(items, visitor),
            Value::Path(_) => {
                return Err(SerdeError::custom("a path cannot be deserialized. Return nodes(path) instead"));
            }
            Value::Map(entries) => entries,
            Value::Node(node) => &node.properties,
            Value::Edge(edge) => &edge.properties,
        };
        MapDeserializer::new(entries.iter().map(|(key, value)| (&**key, ValueDeserializer(value))))
            .deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        if *self.0 == Value::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &'static str, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        match self.0 {
            Value::String(variant) => visitor.visit_enum((&**variant).into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}

struct RowDeserializer<'a> {
    columns: &'a [String],
    values: &'a [Value],
}

impl<'a> RowDeserializer<'a> {
    fn get_single_value(&self) -> Result<ValueDeserializer<'a>, SerdeError> {
        match self.values {
            [value] => Ok(ValueDeserializer(value)),
            values => Err(SerdeError::custom(format!(
                "it has {} columns. Deserialize it as a struct or a tuple",
                values.len()
            ))),
        }
    }
}

macro_rules! forward_to_single_value {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'a>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, SerdeError> {
            self.get_single_value()?.$method($($argument,)* visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for RowDeserializer<'a> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        MapDeserializer::new(self.columns.iter().map(String::as_str).zip(self.values.iter().map(ValueDeserializer)))
            .deserialize_any(visitor)
    }

    /// A single column whose name is not in `fields`, as in `RETURN node`, is deserialized as the struct itself.
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        match (self.columns, self.values) {
            ([name], [value @ (Value::Node(_) | Value::Edge(_) | Value::Map(_))])
                if !fields.contains(&name.as_str()) =>
            {
                ValueDeserializer(value).deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        match self.values {
            [Value::List(items)] => visit_list(items, visitor),
            values => visit_list(values, visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, SerdeError> {
        visit_list(self.values, visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        visit_list(self.values, visitor)
    }

    forward_to_single_value! {
        deserialize_bool() deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_u8()
        deserialize_u16() deserialize_u32() deserialize_u64() deserialize_f32() deserialize_f64() deserialize_char()
        deserialize_str() deserialize_string() deserialize_option() deserialize_newtype_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    forward_to_deserialize_any! { <V: Visitor<'a>> bytes byte_buf unit unit_struct map identifier ignored_any }
}
