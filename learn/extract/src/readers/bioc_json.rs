//! Streaming reader of BioC JSON, which holds one document at a time.

use std::fmt;
use std::io::BufRead;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use surmise_common::{Error, ReadPosition, Result};

use super::{ArticleSink, bioc};

pub(super) fn read_bioc_json(input: &mut dyn BufRead, sink: ArticleSink) -> Result<()> {
    let position = &ReadPosition::default();
    let mut json = serde_json::Deserializer::from_reader(position.track(input));
    let mut visitor = DocumentVisitor { sink, position, sink_error: None };
    while json.end().is_err() {
        if let Err(error) = (&mut visitor).deserialize(&mut json) {
            return Err(visitor
                .sink_error
                .unwrap_or_else(|| position.locate_error(Error::data(format!("this is not BioC JSON: {error}")))));
        }
    }
    Ok(())
}

/// Visits a document, or a list or collection of them.
struct DocumentVisitor<'a, 'b> {
    sink: ArticleSink<'a>,
    position: &'b ReadPosition,
    /// The sink's error, which cannot be propagated through serde.
    sink_error: Option<Error>,
}

impl<'de> DeserializeSeed<'de> for &mut DocumentVisitor<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut DocumentVisitor<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a collection, a document or a list of documents")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let line = self.position.line_number();
        let mut fields = Map::new();
        let mut is_collection = false;
        while let Some(key) = object.next_key::<String>()? {
            if matches!(key.as_str(), "documents" | "PubTator3") {
                is_collection = true;
                object.next_value_seed(&mut *self)?;
            } else {
                fields.insert(key, object.next_value()?);
            }
        }
        if is_collection {
            return Ok(());
        }
        self.position.start_record();
        let document = if fields.contains_key("passages") {
            serde_json::from_value(Value::Object(fields))
                .map_err(|error| Error::data(format!("the document does not follow BioC: {error}")))
        } else {
            Err(Error::data("this is not a BioC document: it has no `passages`"))
        };
        (self.sink)(bioc::build_entry(document, line)).map_err(|error| {
            self.sink_error = Some(error);
            de::Error::custom("stopped")
        })
    }
}
