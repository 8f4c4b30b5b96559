//! Version 2 of the records that contain articles, which adds `date` and `metadata`.

use rkyv::{Archive, Deserialize, Serialize};

use super::v1;

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Article {
    pub id: String,
    pub text: String,
    pub sentences: Vec<v1::Span>,
    pub is_annotated: bool,
    pub mentions: Vec<v1::Mention>,
    pub concepts: Vec<v1::Concept>,
    pub type_mappings: Vec<(String, String)>,
    pub parse: Vec<v1::Token>,
    pub date: Option<String>,
    /// A JSON object, or empty.
    pub metadata: String,
}

impl From<v1::Article> for Article {
    fn from(article: v1::Article) -> Self {
        let v1::Article { id, text, sentences, is_annotated, mentions, concepts, type_mappings, parse } = article;
        let (date, metadata) = Default::default();
        Self { id, text, sentences, is_annotated, mentions, concepts, type_mappings, parse, date, metadata }
    }
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct ScoredShard {
    pub extractor: String,
    pub version: u64,
    pub articles: Vec<ShardEntry>,
}

#[derive(Archive, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a box would cost an allocation for each retained article")]
pub(crate) enum ShardEntry {
    Retained(Article, Vec<super::extractors_v2::ScoredCandidate>),
    Discarded(String, u64),
}
