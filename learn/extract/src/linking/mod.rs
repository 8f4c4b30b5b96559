//! Entity linking: finds the mentions of a relation's endpoints in an article, and the nodes that they name.
//!
//! `annotations` resolves the concept ids of an annotated article, and `tagging` matches names in plain text.

mod abbreviations;
mod aliases;
mod annotations;
mod biomedical;
mod entity_index;
mod gazetteer;
mod names;
mod tagging;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Result};

pub use aliases::{Alias, AliasCounts, LearnedAliases};
pub use entity_index::EntityIndex;
pub use gazetteer::EndpointNode;
use gazetteer::{Gazetteer, NameCase};

use crate::article::{Article, Span};

/// A mention of a node as one endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EntityMention {
    pub span: Span,
    pub entity: EndpointNode,
}

/// Links mentions to the nodes of a relation's two labels.
pub struct MentionLinker {
    endpoints: [Arc<EntityIndex>; 2],
    learned_aliases: Arc<LearnedAliases>,
    gazetteer: OnceLock<Gazetteer>,
    /// Held while the gazetteer is built. `OnceLock` cannot abandon a cancelled initialization.
    build_lock: Mutex<()>,
}

impl MentionLinker {
    /// `endpoints` are the nodes of the source's label and of the target's.
    pub fn new(endpoints: [Arc<EntityIndex>; 2], learned_aliases: Arc<LearnedAliases>) -> Self {
        Self { endpoints, learned_aliases, gazetteer: OnceLock::new(), build_lock: Mutex::default() }
    }

    fn get_gazetteer(&self, context: &ExecutionContext) -> Result<&Gazetteer> {
        let _lock = self.gazetteer.get().is_none().then(|| self.build_lock.lock());
        if let Some(gazetteer) = self.gazetteer.get() {
            return Ok(gazetteer);
        }
        let mut gazetteer = Gazetteer::default();
        for (endpoint, entity_index) in self.endpoints.iter().enumerate() {
            for (name, node) in &entity_index.names {
                context.check_cancelled()?;
                gazetteer.insert(name, EndpointNode { node: *node, endpoint }, false);
            }
        }
        self.learned_aliases.added.iter().for_each(|alias| gazetteer.insert(&alias.text, alias.entity, true));
        Ok(self.gazetteer.get_or_init(|| gazetteer))
    }

    /// Returns the mentions in `article`, in order. For an endpoint with `proper_names`, a capitalised name must be so
    /// in plain text.
    pub(crate) fn link_mentions(
        &self,
        article: &Article,
        proper_names: [bool; 2],
        context: &ExecutionContext,
    ) -> Result<Vec<EntityMention>> {
        let mut mentions = match article.is_annotated {
            true => self.link_annotations(article, context)?,
            false => self.tag_article(article, proper_names, context)?,
        };
        mentions.retain(|mention| !self.is_residue(article, mention));
        mentions.sort_unstable();
        Ok(mentions)
    }

    fn is_residue(&self, article: &Article, EntityMention { span, entity }: &EntityMention) -> bool {
        let label = self.endpoints[entity.endpoint].label.rsplit(':').next();
        let (before, after) = (&article.text[..span.start as usize], &article.text[span.end as usize..]);
        matches!(label, Some("Compound" | "Chemical" | "ChemicalEntity" | "Drug" | "SmallMolecule" | "Metabolite"))
            && biomedical::is_residue(before, span.slice_text(&article.text), after)
    }

    /// Returns, for the source and the target, whether the unannotated `articles` treat its names as proper names.
    ///
    /// A graph capitalises both "Apple" and "Aspirin"; only usage shows that "apple" is a different entity while
    /// "aspirin" is not. Decided by majority vote over each node's mentions, then over each endpoint's nodes.
    /// Sentence-initial words are skipped, as they are always capitalised.
    pub fn detect_proper_names(&self, articles: &[Article], context: &ExecutionContext) -> Result<[bool; 2]> {
        let mut capitalization_scores = FxHashMap::<EndpointNode, i64>::default();
        let plain_articles = articles.iter().filter(|article| !article.is_annotated);
        for text in
            plain_articles.flat_map(|article| article.sentences.iter().map(|span| span.slice_text(&article.text)))
        {
            context.check_cancelled()?;
            let (gazetteer, words, mut index) =
                (self.get_gazetteer(context)?, Vec::from_iter(names::iter_word_spans(text)), 0);
            while index < words.len() {
                let name = gazetteer.find_longest_match(text, &words[index..], |entry| entry.case != NameCase::Symbol);
                let has_capital = words[index].slice_text(text).starts_with(char::is_uppercase);
                for entity in name.entities.into_iter().filter(|_| index > 0) {
                    *capitalization_scores.entry(entity).or_default() += if has_capital { 1 } else { -1 };
                }
                index += name.word_count.max(1);
            }
        }
        Ok([0, 1].map(|endpoint| {
            let scores = capitalization_scores.iter().filter(|(entity, _)| entity.endpoint == endpoint);
            let (proper, common): (Vec<i64>, _) = scores.map(|(_, score)| score).partition(|score| **score >= 0);
            !proper.is_empty() && proper.len() >= common.len()
        }))
    }
}
