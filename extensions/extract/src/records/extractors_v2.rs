//! Version 2 of an extractor's definition and of its scores.

use rkyv::{Archive, Deserialize, Serialize};

use super::v1;

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct Extractor {
    pub name: String,
    pub relation: v1::Relation,
    pub rules: Vec<v1::Rule>,
    pub model: Option<String>,
    pub description: Option<String>,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct SentenceScore {
    pub logit: f32,
    /// An index into `STANCES`.
    pub stance: u8,
    /// An index into `EFFECTS`.
    pub effect: u8,
    pub refutes: bool,
}

#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct ScoredCandidate {
    pub source: u32,
    pub target: u32,
    pub score: SentenceScore,
    pub article_shift: f32,
    pub article_key: u64,
    pub date: u32,
    pub label: Option<bool>,
}

impl From<v1::ScoredCandidate> for ScoredCandidate {
    /// The key of the article is 0, which stands for unknown.
    fn from(v1::ScoredCandidate { source, target, logit, label }: v1::ScoredCandidate) -> Self {
        let score = SentenceScore { logit, stance: 0, effect: 0, refutes: false };
        Self { source, target, score, article_shift: 0.0, article_key: 0, date: 0, label }
    }
}
