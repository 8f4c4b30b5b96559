//! Learns aliases from annotated articles, and suggests aliases from the abbreviations that any article defines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use surmise_common::{ExecutionContext, Result};

use super::abbreviations::find_abbreviations;
use super::names::normalize_name;
use super::{EndpointNode, MentionLinker};
use crate::article::Article;

/// An alias is learned if annotations confirm at least this fraction of its matches.
const MIN_ALIAS_PRECISION: f32 = 0.5;
/// A name from the graph is excluded if it matches in this many articles, and less than this fraction is annotated.
const MIN_EXCLUSION_ARTICLES: u32 = 4;
const MAX_EXCLUSION_PRECISION: f32 = 0.2;

/// A spelling of a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Alias {
    /// The node.
    pub entity: EndpointNode,
    /// The spelling.
    pub text: String,
}

/// The number of articles that have each alias.
pub type AliasCounts = BTreeMap<Alias, u32>;

/// How annotated articles spell the nodes of a relation. It applies to plain text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LearnedAliases {
    /// Spellings that the graph lacks.
    pub added: Vec<Alias>,
    /// Spellings that match a name in the graph but usually mean something else, ascending.
    pub excluded: Vec<Alias>,
}

impl LearnedAliases {
    pub(super) fn is_excluded(&self, entity: EndpointNode, text: &str) -> bool {
        self.excluded.binary_search_by(|alias| (alias.entity, alias.text.as_str()).cmp(&(entity, text))).is_ok()
    }
}

/// Returns the articles of the batch at an index.
pub type BatchReader<'a> = &'a (dyn Fn(u32) -> Result<Vec<Article>> + Sync);

/// Counts the articles of `batches` for which `list_aliases` returns each item.
fn count_articles<T: Ord + Send>(
    batches: &[u32],
    read_batch: BatchReader,
    list_aliases: impl Fn(&Article) -> Result<BTreeSet<T>> + Sync,
) -> Result<BTreeMap<T, u32>> {
    let list_batch = |batch: &u32| read_batch(*batch)?.iter().map(&list_aliases).collect::<Result<Vec<_>>>();
    let mut counts = BTreeMap::new();
    for chunk in batches.chunks(2 * rayon::current_num_threads()) {
        let lists = chunk.par_iter().map(list_batch).collect::<Result<Vec<_>>>()?;
        lists.into_iter().flatten().flatten().for_each(|item| *counts.entry(item).or_default() += 1);
    }
    Ok(counts)
}

/// How annotations judge a match of a spelling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    SameNode,
    /// An annotation of the same type has another id, such as that of the gene in another species.
    SameType,
    Unconfirmed,
}

impl MentionLinker {
    /// Counts the articles in which an annotation spells a node in a way that the graph's names do not match.
    pub fn count_annotated_spellings(
        &self,
        batches: &[u32],
        read_batch: BatchReader,
        context: &ExecutionContext,
    ) -> Result<AliasCounts> {
        count_articles(batches, read_batch, |article| {
            let mut aliases = BTreeSet::new();
            if article.is_annotated {
                let mentions = self.link_mentions(article, [false; 2], context)?.into_iter();
                aliases.extend(mentions.map(|mention| Alias {
                    entity: mention.entity,
                    text: mention.span.slice_text(&article.text).into(),
                }));
                let gazetteer = self.get_gazetteer(context)?;
                aliases.retain(|alias| gazetteer.find_by_name(&alias.text, |entry| !entry.is_learned).is_empty());
            }
            Ok(aliases)
        })
    }

    /// Matches the annotated spellings and the graph's names in the annotated articles of `batches`, as if those were
    /// plain text, and keeps what the annotations confirm.
    pub fn learn_aliases(
        &self,
        batches: &[u32],
        read_batch: BatchReader,
        context: &ExecutionContext,
    ) -> Result<LearnedAliases> {
        let mut added = Vec::from_iter(self.count_annotated_spellings(batches, read_batch, context)?.into_keys());
        let linker =
            Self::new(self.endpoints.clone(), Arc::new(LearnedAliases { added: added.clone(), excluded: Vec::new() }));
        let verdicts = count_articles(batches, read_batch, |article| linker.judge_matches(article, context))?;
        let (mut by_key, mut by_spelling) = (BTreeMap::<_, [u32; 3]>::new(), BTreeMap::<_, [u32; 3]>::new());
        for ((alias, verdict), count) in verdicts {
            by_key.entry((alias.entity, normalize_name(&alias.text))).or_default()[verdict as usize] += count;
            by_spelling.entry(alias).or_default()[verdict as usize] += count;
        }
        added.retain(|alias| {
            by_key.get(&(alias.entity, normalize_name(&alias.text))).is_some_and(
                |[same_node, same_type, unconfirmed]| {
                    *same_node > 0
                        && (same_node + same_type) as f32
                            >= MIN_ALIAS_PRECISION * (same_node + same_type + unconfirmed) as f32
                },
            )
        });
        by_spelling.retain(|_, [same_node, same_type, unconfirmed]| {
            let confirmed = *same_node + *same_type;
            *unconfirmed >= MIN_EXCLUSION_ARTICLES
                && (confirmed as f32) < MAX_EXCLUSION_PRECISION * (confirmed + *unconfirmed) as f32
        });
        Ok(LearnedAliases { added, excluded: by_spelling.into_keys().collect() })
    }

    /// Returns each spelling that matches in `article` with the best verdict on it. An article that has no annotation of
    /// an endpoint's type says nothing of that endpoint.
    fn judge_matches(&self, article: &Article, context: &ExecutionContext) -> Result<BTreeSet<(Alias, Verdict)>> {
        if article.mentions.is_empty() {
            return Ok(BTreeSet::new());
        }
        let resolved = self.endpoints.each_ref().map(|index| {
            Vec::from_iter(article.concepts.iter().map(|concept| index.resolve_concept(article, concept)))
        });
        let is_annotated = resolved.each_ref().map(|concepts| concepts.iter().any(Option::is_some));
        let mut verdicts = BTreeMap::new();
        for mention in self
            .tag_article(article, [false; 2], context)?
            .iter()
            .filter(|mention| is_annotated[mention.entity.endpoint])
        {
            let preceding =
                &article.mentions[..article.mentions.partition_point(|other| other.span.start < mention.span.end)];
            let overlapping = preceding.iter().rev().take_while(|other| other.span.overlaps(mention.span));
            let concepts = overlapping.filter_map(|other| resolved[mention.entity.endpoint][other.concept as usize]);
            let verdict = concepts
                .map(|nodes| if nodes.contains(&mention.entity.node) { Verdict::SameNode } else { Verdict::SameType });
            let alias = Alias { entity: mention.entity, text: mention.span.slice_text(&article.text).into() };
            let best = verdicts.entry(alias).or_insert(Verdict::Unconfirmed);
            *best = verdict.fold(*best, Verdict::min);
        }
        Ok(verdicts.into_iter().collect())
    }

    /// Counts the articles that define an abbreviation of which only one form names a node. The other is the alias.
    pub fn count_defined_aliases(
        &self,
        batches: &[u32],
        read_batch: BatchReader,
        context: &ExecutionContext,
    ) -> Result<AliasCounts> {
        let gazetteer = self.get_gazetteer(context)?;
        count_articles(batches, read_batch, |article| {
            let mut aliases = BTreeSet::new();
            for definition in find_abbreviations(article) {
                context.check_cancelled()?;
                let resolved = self.resolve_abbreviation(article, definition, gazetteer);
                let (entities, span) = match resolved.long_form_entities.is_empty() {
                    true => (resolved.short_form_entities, definition.long_form),
                    false => (resolved.long_form_entities, definition.short_form),
                };
                let text = span.slice_text(&article.text);
                let named = gazetteer.find_by_name(text, |entry| !entry.is_learned);
                aliases.extend(
                    entities
                        .into_iter()
                        .filter(|entity| !named.contains(entity))
                        .map(|entity| Alias { entity, text: text.into() }),
                );
            }
            Ok(aliases)
        })
    }
}
