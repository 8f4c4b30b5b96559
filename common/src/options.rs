//! `OPTIONS {...}` maps. A struct that derives `Deserialize` is the one definition of a statement's options.

use serde::de::{self, DeserializeOwned, Visitor};
use serde_json::{Map, Value};

use crate::{Error, Result};

/// Deserializes `options` into the struct `T`, which needs `#[serde(default)]`. An unknown key is an error that
/// suggests the closest field name.
pub fn parse_options<T: DeserializeOwned>(options: Map<String, Value>) -> Result<T> {
    let mut field_names: &[&str] = &[];
    let _ = T::deserialize(FieldNameCollector(&mut field_names));
    if let Some(key) = options.keys().find(|key| !field_names.contains(&key.as_str())) {
        let hint = format_suggestion(key, field_names.iter().copied());
        return Err(Error::query(format!("unknown option `{key}`.{hint} The options are: {}", field_names.join(", "))));
    }
    serde_path_to_error::deserialize(Value::Object(options))
        .map_err(|error| Error::query(format!("option `{}`: {}", error.path(), error.inner())))
}

/// Fails unless `options` is empty. For statements that take no options.
pub fn reject_options(options: &Map<String, Value>) -> Result<()> {
    let reject = |key| Err(Error::query(format!("unknown option `{key}`. This statement takes no options")));
    options.keys().next().map_or(Ok(()), reject)
}

/// The minimum normalized Damerau-Levenshtein similarity of a suggested name.
const MIN_SIMILARITY: f64 = 0.5;

/// Returns the candidate most similar to `name`, ignoring case, or `None` if none reaches `MIN_SIMILARITY`.
pub fn find_closest_match<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, candidate)| candidate)
}

/// Returns " Did you mean ...?" for the [closest match](find_closest_match) of `name`, or an empty string.
pub fn format_suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    find_closest_match(name, candidates).map(|candidate| format!(" Did you mean `{candidate}`?")).unwrap_or_default()
}

/// A deserializer that only records the field names of a struct.
struct FieldNameCollector<'a>(&'a mut &'static [&'static str]);

impl<'de> de::Deserializer<'de> for FieldNameCollector<'_> {
    type Error = de::value::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _visitor: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("this deserializer only collects field names"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, PartialEq, serde::Deserialize)]
    #[serde(default)]
    struct TrainingOptions {
        epochs: Option<u32>,
        seed: u64,
    }

    fn parse_json_options(json: &str) -> Result<TrainingOptions> {
        parse_options(serde_json::from_str(json).unwrap())
    }

    #[test]
    fn valid_keys_are_parsed() {
        assert_eq!(parse_json_options(r#"{"epochs": 3}"#).unwrap(), TrainingOptions { epochs: Some(3), seed: 0 });
    }

    #[test]
    fn unknown_key_error_suggests_closest_match() {
        assert!(parse_json_options(r#"{"epoch": 3}"#).unwrap_err().message().contains("Did you mean `epochs`?"));
    }

    #[test]
    fn invalid_value_error_names_its_key() {
        assert!(parse_json_options(r#"{"seed": "x"}"#).unwrap_err().message().starts_with("option `seed`"));
    }
}
