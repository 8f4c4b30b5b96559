//! The stages of extraction, and what each holds for one batch.

use std::ops::Range;

use rkyv::util::AlignedVec;
use surmise_common::{ExecutionContext, Result};
use surmise_extract::{Article, CandidateView, Candidates, SentenceScore, hash_sentence};
use surmise_storage::{Codec, NodeId};

use crate::entity_linking::EntityLinker;
use crate::fingerprint::compute_fingerprint;
use crate::imported::{GENERATED_ID_PREFIX, ImportedCandidate, hash_candidate};
use crate::records::{Convert, Stored, convert_fields, extractors_v2, v1};

/// A batch of the articles, or of an extractor's imported candidates.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BatchId {
    Articles(u32),
    Imported(u32),
}

impl BatchId {
    /// Returns the batch's index in the stores of the derived stages.
    pub fn storage_index(self) -> u32 {
        match self {
            Self::Articles(batch_index) => 2 * batch_index,
            Self::Imported(batch_index) => 2 * batch_index + 1,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Candidates,
    Votes,
    Scores,
    /// Labels set by `LABEL CANDIDATE`, keyed by candidate id. This stage is not derived.
    Labels,
}

impl Stage {
    pub const ALL: [Self; 4] = [Self::Candidates, Self::Votes, Self::Scores, Self::Labels];

    /// Increment a stage's version whenever the same input would give another output.
    fn get_algorithm_version(self) -> u64 {
        match self {
            // The pairing of mentions. Entity linking has its own version, in `LinkingSettings`.
            Self::Candidates => 1,
            // The variables of rules. A new version discards the votes of application-defined functions too.
            Self::Votes => 1,
            // The features and scorers of a trained model.
            Self::Scores => 1,
            Self::Labels => 1,
        }
    }

    /// Returns the key that a batch of this stage is stored with. Version 1 adds nothing, as in Surmise 0.1.0.
    pub fn compute_key(self, input_hash: u64) -> u64 {
        input_hash.wrapping_add(self.get_algorithm_version() - 1)
    }

    pub fn store_name(self, extractor: &str) -> String {
        format!("{}/{extractor}", ["candidates", "votes", "scores", "labels"][self as usize])
    }
}

/// A batch with its candidates.
#[derive(Default)]
pub(crate) struct CandidateBatch {
    /// `None` for text that is not stored.
    pub id: Option<BatchId>,
    /// An imported candidate has its own single-sentence article, with the candidate's id.
    pub articles: Vec<Article>,
    pub candidates: Candidates,
    /// The label of each imported candidate, from its file.
    pub imported_labels: Option<Vec<Option<bool>>>,
    /// A hash of the articles and candidates.
    pub content_hash: u64,
}

impl CandidateBatch {
    pub fn from_text(text: &str, linker: &EntityLinker, context: &ExecutionContext) -> Result<Self> {
        let articles = vec![Article::from_passages("", &[text])?];
        Ok(Self { candidates: linker.find_candidates(&articles, context)?, articles, ..Self::default() })
    }

    /// Drops the candidates whose nodes no longer exist or no longer have the relation's labels.
    pub fn from_imported(mut imported: Vec<ImportedCandidate>, linker: &EntityLinker) -> Self {
        imported.retain(|candidate| {
            linker.endpoint_nodes(0).contains(candidate.source.node)
                && linker.endpoint_nodes(1).contains(candidate.target.node)
        });
        let mut batch =
            Self { imported_labels: Some(imported.iter().map(|row| row.label).collect()), ..Self::default() };
        for ImportedCandidate { id, text, source, target, .. } in imported {
            batch.candidates.push_imported(batch.articles.len(), &text, source, target);
            batch.articles.push(Article::from_sentence(id, text));
        }
        batch
    }

    pub fn len(&self) -> usize {
        self.candidates.rows.len()
    }

    pub fn get_candidate_view(&self, row: usize) -> CandidateView<'_> {
        self.candidates.get_view(&self.articles, row)
    }

    /// Returns the id of the stored article that contains the candidate at `row`.
    pub fn article_id(&self, row: usize) -> Option<&str> {
        matches!(self.id, Some(BatchId::Articles(_))).then(|| self.get_candidate_view(row).article.id.as_str())
    }

    /// Returns a hash of the id of the article of the candidate at `row`, or of its sentence if it has no article.
    pub fn compute_article_key(&self, row: usize) -> u64 {
        let view = self.get_candidate_view(row);
        if self.imported_labels.is_some() { hash_sentence(view.text) } else { compute_fingerprint(&view.article.id) }
    }

    /// Returns the rows of the candidates of the article at index `article`.
    pub fn get_article_rows(&self, article: usize) -> Range<usize> {
        let Candidates { sentences, rows } = &self.candidates;
        let find_start =
            |article| rows.partition_point(|row| (sentences[row.sentence as usize].article as usize) < article);
        find_start(article)..find_start(article + 1)
    }

    /// A generated id is stable while the sentence and mentions are unchanged, even if they move within the article.
    pub fn candidate_id(&self, row: usize) -> String {
        let CandidateView { article, text, source, target, .. } = self.get_candidate_view(row);
        match self.imported_labels {
            Some(_) => article.id.clone(),
            None => format!("{GENERATED_ID_PREFIX}{}:{:012x}", article.id, hash_candidate(text, source, target) >> 16),
        }
    }
}

/// A candidate with the score of its text.
#[derive(Clone, Copy)]
pub(crate) struct ScoredCandidate {
    pub source: NodeId,
    pub target: NodeId,
    pub score: SentenceScore,
    /// What the rest of its article adds to its logit as evidence.
    pub article_shift: f32,
    /// See [`CandidateBatch::compute_article_key`].
    pub article_key: u64,
    /// The article's date, from `pack_date`.
    pub date: u32,
    /// The label from the imported file.
    pub label: Option<bool>,
}

/// The candidates of one batch that a rule votes on.
pub(crate) struct RuleVotes {
    pub condition_hash: u64,
    pub rows: Vec<u32>,
}

convert_fields!(ScoredCandidate <=> extractors_v2::ScoredCandidate {
    source, target, score, article_shift, article_key, date, label
});
convert_fields!(RuleVotes <=> v1::RuleVotes { condition_hash, rows });

impl Stored for Vec<ScoredCandidate> {
    const VERSION: u32 = 2;

    fn decode_version(version: u32, body: &AlignedVec) -> Result<Self> {
        if version != 1 {
            return Self::decode_current_version(version, body);
        }
        Ok(Vec::<v1::ScoredCandidate>::decode(body)?
            .into_iter()
            .map(|record| Convert::from_record(record.into()))
            .collect())
    }
}

impl Stored for Vec<RuleVotes> {
    const VERSION: u32 = 1;
}
