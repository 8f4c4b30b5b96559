//! Relation extraction in the query language: the extractor statements, `EXTRACT`, and their procedures.
//!
//! `corpus` stores imported data, `stages` derives candidates, votes and scores from it, `train` and `evaluate` fit
//! models on those, and `operator` executes `EXTRACT`.

mod article_scores;
mod batches;
mod co_mentions;
mod commands;
mod conversion;
mod corpus;
mod definition;
mod dump_parts;
mod entity_linking;
mod evaluate;
mod feedback;
mod fingerprint;
mod functions;
mod imported;
mod labels;
mod operator;
mod packs;
mod procedures;
mod records;
mod retraction;
mod rule_syntax;
mod rule_variables;
mod rules;
mod sample;
mod stages;
mod stores;
mod train;
mod train_options;
mod trained;

use surmise_query::extension::Extension;
use surmise_query::proposal::EdgeClause;
use surmise_query::syntax::ast::EdgeClauseSyntax;

pub use co_mentions::{CoMentions, PairMentions, find_co_mentions};
pub use corpus::shard::{ShardScorer, create_worker_snapshot, merge_scored_shard};
pub use corpus::{ArticleWriter, CandidateWriter, IngestCounts};
pub use dump_parts::{EXTRACTION_PARTS, build_create_statements, build_train_statements};
pub use functions::{RuleFunction, register_rule_function};
pub use imported::ImportedCandidate;
pub use packs::{GENERAL_ARTICLE_MODEL, RulePack};
pub use stores::{ARTICLES, read_article_batch};

const EXTRACT_CLAUSE: EdgeClause = EdgeClause {
    syntax: EdgeClauseSyntax { keyword: "EXTRACT", has_from: true, has_top: false },
    operator_name: "Extract",
    create_provider: operator::create_edge_provider,
};

/// Returns the statements, the clause and the procedures to register with the engine.
pub fn create_extension() -> Extension {
    Extension {
        commands: commands::declare_commands(),
        edge_clauses: vec![EXTRACT_CLAUSE],
        procedures: procedures::declare_procedures(),
        inner_keywords: vec!["VOTE"],
    }
}
