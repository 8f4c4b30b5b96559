//! The built-in packs. Each is a script of `CREATE RULE` statements, appended to the common script, and a model.

use serde::Deserialize;
use surmise_common::{ExecutionContext, Result};
use surmise_extract::{Article, ArticleModel, Candidates, LabelMatrix, LabelingFunctionInfo, PackModel};
use surmise_query::syntax::statements::{CommandSyntax, parse_command};
use surmise_query::{QuotedName, split_script};
use surmise_storage::Store;
use surmise_tensors::TensorRecord;

use crate::rule_syntax::{Rule, parse_rule_definition};
use crate::rules::RuleSet;

/// A built-in pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RulePack {
    /// A disease is associated with a gene.
    Associates,
    /// A compound treats a disease.
    Treats,
    /// A compound binds the product of a gene.
    Binds,
    /// The products of two genes interact.
    Interacts,
}

const COMMON_SCRIPT: &str = include_str!("packs/common.txt");

/// Indexed by [`RulePack`].
const PACK_SCRIPTS: [&str; 4] = [
    include_str!("packs/associates.txt"),
    include_str!("packs/treats.txt"),
    include_str!("packs/binds.txt"),
    include_str!("packs/interacts.txt"),
];

/// The output of examples/train_packs. docs/extract-models.md is its model card.
const MODEL_BUNDLE: &[u8] = include_bytes!("packs/models.safetensors");
/// The key of the bundle's article model for relations that have no pack.
pub const GENERAL_ARTICLE_MODEL: &str = "general_article_model";

/// Returns whether a pack contains exactly `rule`. A rule that has the edge type substituted into it never matches.
pub(crate) fn is_built_in(rule: &Rule) -> bool {
    PACK_SCRIPTS.iter().chain([&COMMON_SCRIPT]).any(|script| contains_rule(script, rule))
}

fn contains_rule(script: &str, rule: &Rule) -> bool {
    script.contains(&(rule.to_create_statement("x") + ";"))
}

pub(crate) fn load_general_article_model() -> Result<ArticleModel> {
    TensorRecord::from_bytes(MODEL_BUNDLE)?.get_metadata(GENERAL_ARTICLE_MODEL)
}

impl RulePack {
    /// Every pack.
    pub const ALL: [Self; 4] = [Self::Associates, Self::Treats, Self::Binds, Self::Interacts];

    /// Returns the name that options use.
    pub fn get_name(self) -> &'static str {
        ["associates", "treats", "binds", "interacts"][self as usize]
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|pack| pack.get_name() == name)
    }

    /// Returns the pack of which `rules` have more than half. Version 0.1.0 did not store an extractor's pack.
    pub(crate) fn from_rules(rules: &[Rule]) -> Option<Self> {
        Self::ALL.into_iter().find(|pack| {
            let script = PACK_SCRIPTS[*pack as usize];
            2 * rules.iter().filter(|rule| contains_rule(script, rule)).count() > script.matches("CREATE RULE").count()
        })
    }

    /// Returns the pack's rules, with `edge_type` substituted for `T`.
    pub(crate) fn parse_rules(self, edge_type: &str) -> Result<Vec<Rule>> {
        let script = [COMMON_SCRIPT, PACK_SCRIPTS[self as usize]].concat();
        let script = script.replace("[:T]", &format!("[:{}]", QuotedName(edge_type)));
        let syntax = CommandSyntax { keywords: &["CREATE", "RULE"], parse: parse_rule_definition };
        split_script(&script).iter().map(|statement| Ok(parse_command(statement.text, &syntax)?.rule)).collect()
    }

    pub(crate) fn load_model(self) -> Result<PackModel> {
        PackModel::from_bundle(self.get_name(), &TensorRecord::from_bytes(MODEL_BUNDLE)?)
    }

    /// Returns the pack's rules that read only the text, and their votes on `candidates`, for training its model.
    pub fn apply_text_rules(
        self,
        articles: &[Article],
        candidates: &Candidates,
    ) -> Result<(Vec<LabelingFunctionInfo>, LabelMatrix)> {
        let context = ExecutionContext::default();
        let transaction = Store::in_memory(false).begin_transaction(context.clone())?;
        let rules = RuleSet::compile(&self.parse_rules("T")?, transaction.graph(), &context)?;
        let indexes = rules.select_rule_indexes(false);
        let columns = rules.apply_rules(&indexes, (articles, candidates), transaction.graph(), &context)?;
        let text_rules = rules.labeling_functions().into_iter().filter(|rule| !rule.reads_graph).collect();
        Ok((text_rules, LabelMatrix::from_columns(candidates.rows.len(), &columns)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bundle_is_small_and_was_trained_with_the_current_rules() {
        assert!(MODEL_BUNDLE.len() <= 8_000_000);
        for pack in RulePack::ALL {
            let (rules, _) = pack.apply_text_rules(&[], &Candidates::default()).unwrap();
            let weights = pack.load_model().unwrap().rule_weights;
            let is_current =
                rules.iter().map(|rule| rule.condition_hash).eq(weights.iter().map(|rule| rule.condition_hash));
            assert!(is_current, "the rules of {pack:?} have changed. Run examples/train_packs");
            assert_eq!(RulePack::from_rules(&pack.parse_rules("DaG").unwrap()), Some(pack));
        }
    }
}
