//! The bibliographic fields of an article.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The fields of an article other than its text and date, such as `journal`. They are kept as JSON text, so that the
/// stages of extraction, which never read them, do not pay for parsing them.
#[derive(Clone, Debug, Default, Hash, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Map<String, Value>", into = "Map<String, Value>")]
pub struct ArticleMetadata(String);

impl ArticleMetadata {
    /// Wraps the output of [`Self::into_json_text`].
    pub fn from_json_text(text: String) -> Self {
        Self(text)
    }

    /// Returns a JSON object, or the empty string if there are no fields.
    pub fn into_json_text(self) -> String {
        self.0
    }

    /// Returns whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the size of the JSON text.
    pub fn size_bytes(&self) -> usize {
        self.0.len()
    }
}

impl From<Map<String, Value>> for ArticleMetadata {
    fn from(fields: Map<String, Value>) -> Self {
        Self(serde_json::to_string(&fields).ok().filter(|_| !fields.is_empty()).unwrap_or_default())
    }
}

impl From<ArticleMetadata> for Map<String, Value> {
    fn from(metadata: ArticleMetadata) -> Self {
        serde_json::from_str(&metadata.0).unwrap_or_default()
    }
}
