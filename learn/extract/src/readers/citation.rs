//! A bibliographic record, which the readers of PubMed XML, MEDLINE, RIS and JATS all build.

use serde_json::{Map, Value};
use surmise_common::{Error, Result};

use super::dates::normalize_date;
use crate::Article;

#[derive(Default)]
pub(super) struct Citation {
    pub id: String,
    passages: Vec<String>,
    date: Option<String>,
    metadata: Map<String, Value>,
}

impl Citation {
    /// Appends a title or a paragraph, unless it is blank.
    pub fn push_passage(&mut self, text: &str) {
        self.passages.extend(Some(collapse_whitespace(text)).filter(|text| !text.is_empty()));
    }

    /// Sets the date, unless it is set already or `text` has no year.
    pub fn set_date(&mut self, text: &str) {
        self.date = self.date.take().or_else(|| normalize_date(text));
    }

    /// Sets the metadata field `key`, unless it is set already or `text` is blank.
    pub fn set_field(&mut self, key: &str, text: &str) {
        if !text.trim().is_empty() {
            self.metadata.entry(key).or_insert_with(|| collapse_whitespace(text).into());
        }
    }

    /// Sets the metadata field `key` to the list of non-blank `items`, unless there are none.
    pub fn set_list(&mut self, key: &str, items: impl Iterator<Item: AsRef<str>>) {
        let items = items.map(|item| collapse_whitespace(item.as_ref())).filter(|item| !item.is_empty());
        let items: Vec<Value> = items.map(Value::from).collect();
        if !items.is_empty() {
            self.metadata.entry(key).or_insert(items.into());
        }
    }

    /// `id_name` is what the format calls the id, for the error if there is none.
    pub fn into_article(self, id_name: &str) -> Result<Article> {
        if self.id.trim().is_empty() {
            return Err(Error::data(format!("the record has no {id_name}")));
        }
        let passages: Vec<&str> = self.passages.iter().map(String::as_str).collect();
        Ok(Article {
            date: self.date,
            metadata: self.metadata.into(),
            ..Article::from_passages(self.id.trim(), &passages)?
        })
    }
}

/// Trims `text`, and replaces each run of ASCII whitespace with one space.
fn collapse_whitespace(text: &str) -> String {
    let text = text.trim();
    let has_line_break_or_tab = text.bytes().fold(false, |found, byte| found | (byte < b' '));
    if has_line_break_or_tab || text.contains("  ") {
        text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
    } else {
        text.to_owned()
    }
}

/// Returns `id` with the prefix `PMC`, which keeps it apart from the PMID with the same digits.
pub(super) fn format_pmc_id(id: &str) -> String {
    match id.trim().trim_start_matches("PMC") {
        "" => String::new(),
        number => format!("PMC{number}"),
    }
}
