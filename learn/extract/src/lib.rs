//! Weakly supervised relation extraction, after Nicholson, Himmelstein and Greene (2022). Independent of storage and
//! queries: a node is an integer id, and a rule (labeling function) is a column of a [`LabelMatrix`].
//!
//! [`read_articles`] parses [`Article`]s. A [`CandidateGenerator`] pairs their mentions into [`Candidates`].
//! [`ConditionSet`] evaluates the text-only rules. An [`ExtractionModel`] is trained on the votes and any labels.

mod analysis;
mod article;
mod article_metadata;
mod article_model;
mod calibration;
mod candidate_view;
mod candidates;
mod char_offsets;
mod conditions;
mod cutoff;
#[cfg(feature = "encoder")]
mod distillation;
#[cfg_attr(not(feature = "encoder"), path = "encoder_disabled.rs")]
mod encoder;
mod encoder_weights;
pub mod evaluation;
mod examples;
mod features;
mod label_model;
mod linking;
pub mod literature;
mod logistic;
mod marked_sentence;
mod masked;
mod matcher;
mod model;
mod network;
mod pack;
mod pair_tokens;
mod quantization;
mod readers;
pub mod record;
mod scorer;
mod sentences;
mod sparse;
mod stance;
mod teacher;

pub use analysis::CandidateAnalysis;
pub use article::{Article, Concept, Mention, Span, Token};
pub use article_metadata::ArticleMetadata;
pub use article_model::{ArticleCandidate, ArticleModel, ArticlePair, ArticleSummary};
pub use candidate_view::{CandidateView, Field};
pub use candidates::{Candidate, CandidateGenerator, Candidates, EndpointMention, LinkedMention, Sentence};
pub use char_offsets::CharOffsets;
pub use conditions::{Condition, ConditionSet};
pub use cutoff::{DEFAULT_CUTOFF, ScoredPair, compute_equal_error_cutoff};
pub use encoder::PretrainedEncoder;
pub use examples::{CandidateExample, ExampleBuilder, LabelingFunctionInfo, hash_sentence};
pub use label_model::{LabelModel, VoteAggregation};
pub use linking::{Alias, AliasCounts, EndpointNode, EntityIndex, LearnedAliases, MentionLinker};
pub use model::{ExtractionModel, TrainingSettings};
pub use pack::PackModel;
pub use readers::{ArticleEntry, ArticleSink, Format, normalize_date, read_articles};
pub use scorer::SentenceScore;
pub use sparse::LabelMatrix;
pub use stance::{Effect, Stance};
pub use teacher::{Teacher, TeacherScores, validate_description};

/// What the program that trains the bundled [`PackModel`]s builds them from.
pub mod pretraining {
    pub use crate::article_model::{ARTICLE_FEATURE_COUNT, NODE_FEATURE_COUNT, PAIR_FEATURE_COUNT};
    pub use crate::features::{BUCKET_COUNT, SparseFeature};
    pub use crate::logistic::{LogisticRegression, RegressionExample, sparse_dot};
    pub use crate::network::{
        Activations, ENCODING_SIZE, Markers, NetworkExample, NetworkInput, NetworkTrainer, PairNetwork, WordKey,
    };
    pub use crate::pack::{INDICATOR_COUNT, NetworkClassifier, NetworkHead, RuleWeight};
}
