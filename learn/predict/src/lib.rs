//! Link prediction over a typed graph and the documents of its nodes. Independent of storage and the query engine.
//!
//! [`Model::train`] holds out some edges of a [`TrainingGraph`], trains on the rest, and uses the holdout edges to tune
//! hyperparameters, fit the retriever and the reranker, and calibrate probabilities. [`Model::score_queries`] then
//! scores every candidate of a [`LinkQuery`] cheaply, and [`Model::select_top_k`] gives the best ones their final
//! scores. Training is deterministic for a given seed, with any number of threads and any memory budget.

mod analysis;
mod baselines;
mod calibration;
mod edge_attributes;
mod embedding;
mod evaluate;
mod explain;
mod features;
mod graph;
mod holdout;
mod leakage;
mod logistic;
mod model;
mod network;
mod options;
mod pairs;
mod prediction;
mod quantization;
pub mod record;
mod refresh;
mod reranker;
mod sampling;
mod scorer;
mod side;
mod sparse;
mod text;
mod train;
mod tune;
mod view;

pub use analysis::{SimilarPair, SimilarityBasis, contrast_terms, find_similar_nodes};
pub use evaluate::{Comparison, EdgeSplit, Evaluation, HITS_CUTOFFS, HeadResult, RankingMetrics};
pub use explain::{LiveGraph, Reason, ReasonPath};
pub use graph::{LinkQuery, Relation, TrainingGraph, Triple, TypedEdges};
pub use leakage::report_leakage;
pub use model::Model;
pub use options::{ALL_PROPERTIES, Method, TrainingOptions};
pub use prediction::{Prediction, QueryScores, ScoreCache};
pub use refresh::GraphDiff;
pub use side::{Citation, CoMention, Literature, NameAffixes, NodeProperty, SideInformation};
pub use text::TextCorpus;
pub use train::TrainingData;
pub use tune::EpochMetrics;
