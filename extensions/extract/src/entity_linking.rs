//! Entity linking. Concept ids match a node's `id` and aliases; plain text matches its `name` and aliases.

use std::sync::Arc;

use surmise_common::{ExecutionContext, Result};
use surmise_extract::{Alias, Article, CandidateGenerator, Candidates, EntityIndex, LearnedAliases, MentionLinker};
use surmise_storage::{Graph, ID_KEY, RoaringBitmap, Value};

use crate::definition::Relation;
use crate::fingerprint::compute_fingerprint;
use crate::stores::{ARTICLES, read_article_batch};

struct LabelVocabulary {
    vocabulary: Arc<EntityIndex>,
    nodes: RoaringBitmap,
    /// A hash of the nodes, ids, names and aliases, which changes far less often than the graph's revisions.
    content_hash: u64,
    size_bytes: usize,
}

/// The estimated size of an id, a name or an alias in an entity index or a gazetteer.
const BYTES_PER_NAME: usize = 128;

fn load_label_vocabulary(graph: &Graph, label: &str, context: &ExecutionContext) -> Result<Arc<LabelVocabulary>> {
    let (label_id, name_key) = (graph.catalog().labels.get_id(label), graph.catalog().keys.get_id("name"));
    let columns = [Some(ID_KEY), name_key].map(|key| key.map(|key| graph.node_column_revision(key)));
    let revision =
        compute_fingerprint((label_id.map(|label| graph.label_revision(label)), columns, graph.aliases_revision()));
    let estimate_bytes = |vocabulary: &LabelVocabulary| vocabulary.size_bytes;
    graph.get_or_build_derived(&format!("vocabulary/{label}"), revision, estimate_bytes, || {
        let nodes = label_id.map(|label| graph.nodes_with_label(label).cloned()).transpose()?.unwrap_or_default();
        let (mut vocabulary, mut content_hash, mut size_bytes) = (EntityIndex::new(label), 0u64, 0);
        for node in &nodes {
            context.check_cancelled()?;
            let id = match graph.node_property(node, ID_KEY)? {
                Value::Int(number) => number.to_string(),
                other => other.as_str().unwrap_or_default().to_owned(),
            };
            let name = name_key.map(|key| graph.node_property(node, key)).transpose()?.and_then(Value::as_str);
            let aliases: Vec<&str> = graph.iter_node_aliases(node)?.collect();
            aliases.iter().chain([&id.as_str()]).for_each(|id| vocabulary.add_id(id, node));
            aliases.iter().chain(&name).for_each(|name| vocabulary.add_name(name, node));
            size_bytes += (aliases.len() + 1) * BYTES_PER_NAME;
            content_hash = compute_fingerprint((content_hash, node, id, name, aliases));
        }
        Ok(LabelVocabulary { vocabulary: Arc::new(vocabulary), nodes, content_hash, size_bytes })
    })
}

/// The version of the algorithm that links mentions. Increment it whenever the same input would give other mentions.
const LINKING_VERSION: u64 = 2;
/// The maximum numbers of article batches from which proper names and aliases are inferred.
const PROPER_NAME_BATCHES: u32 = 3;
const ALIAS_BATCHES: u32 = 200;

/// What a training inferred about the names of a relation's nodes. It holds until the next training.
#[derive(Clone)]
pub(crate) struct LinkingSettings {
    /// For the source and the target, whether a name must be capitalized to match in plain text.
    pub proper_names: [bool; 2],
    /// `None` for a training by version 0.1.0, whose stored candidates stay valid until the next.
    pub aliases: Option<Arc<LearnedAliases>>,
    aliases_hash: Option<u64>,
}

impl LinkingSettings {
    pub fn new(proper_names: [bool; 2], aliases: Option<Arc<LearnedAliases>>) -> Self {
        let hash_list = |aliases: &[Alias]| {
            aliases.iter().fold(0u64, |hash, Alias { entity, text }| {
                compute_fingerprint((hash, entity.node, entity.endpoint as u32, text))
            })
        };
        let aliases_hash = aliases.as_ref().map(|aliases| {
            compute_fingerprint((LINKING_VERSION, hash_list(&aliases.added), hash_list(&aliases.excluded)))
        });
        Self { proper_names, aliases, aliases_hash }
    }

    /// Infers the settings from the stored articles, except `proper_names` if that is given.
    pub fn infer(
        graph: &Graph,
        relation: &Relation,
        proper_names: Option<[bool; 2]>,
        learn_aliases: bool,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let linker = EntityLinker::from_graph_names(graph, relation, context)?;
        let store = graph.batch_store(ARTICLES);
        let read_batch = |batch_index| context.check_cancelled().and_then(|()| read_article_batch(store, batch_index));
        let proper_names = match proper_names {
            Some(explicit) => explicit,
            None => {
                let batches = sample_batches(graph, PROPER_NAME_BATCHES).into_iter().map(read_batch);
                linker.mention_linker.detect_proper_names(&batches.collect::<Result<Vec<_>>>()?.concat(), context)?
            }
        };
        let learn = || {
            let _task = context.start_task("Learning aliases", None);
            linker.mention_linker.learn_aliases(&sample_batches(graph, ALIAS_BATCHES), &read_batch, context)
        };
        let estimate_bytes = |aliases: &LearnedAliases| (aliases.added.len() + aliases.excluded.len()) * BYTES_PER_NAME;
        let revision = compute_fingerprint((linker.version, store.revision()));
        let aliases = match learn_aliases {
            true => graph.get_or_build_derived(&format!("aliases/{relation}"), revision, estimate_bytes, learn)?,
            false => Arc::default(),
        };
        Ok(Self::new(proper_names, Some(aliases)))
    }
}

/// Returns the indexes of up to `count` evenly spaced batches of articles.
fn sample_batches(graph: &Graph, count: u32) -> Vec<u32> {
    let batch_count = graph.batch_store(ARTICLES).batch_count();
    (0..batch_count).step_by(batch_count.div_ceil(count).max(1) as usize).collect()
}

/// Generates the candidates of one relation from the current graph.
pub(crate) struct EntityLinker {
    pub mention_linker: Arc<MentionLinker>,
    vocabularies: [Arc<LabelVocabulary>; 2],
    unordered: bool,
    pub settings: LinkingSettings,
    /// Changes whenever the generated candidates might change.
    pub version: u64,
}

impl EntityLinker {
    /// Returns a linker that has learned nothing from the articles.
    pub fn from_graph_names(graph: &Graph, relation: &Relation, context: &ExecutionContext) -> Result<Self> {
        Self::new(graph, relation, LinkingSettings::new([false; 2], None), context)
    }

    pub fn new(
        graph: &Graph,
        relation: &Relation,
        settings: LinkingSettings,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let vocabularies = [
            load_label_vocabulary(graph, &relation.labels[0], context)?,
            load_label_vocabulary(graph, &relation.labels[1], context)?,
        ];
        let graph_hash = compute_fingerprint((relation, vocabularies[0].content_hash, vocabularies[1].content_hash));
        let vocabulary_hash = settings.aliases_hash.map_or(graph_hash, |hash| compute_fingerprint((graph_hash, hash)));
        let aliases =
            settings.aliases.as_deref().filter(|aliases| !aliases.added.is_empty() || !aliases.excluded.is_empty());
        let alias_bytes = aliases.map_or(0, |aliases| aliases.added.len() * BYTES_PER_NAME);
        let estimate_bytes = |_: &MentionLinker| vocabularies[0].size_bytes + vocabularies[1].size_bytes + alias_bytes;
        let (cache_name, revision) = match aliases {
            Some(_) => (format!("linker with aliases/{relation}"), vocabulary_hash),
            None => (format!("linker/{relation}"), graph_hash),
        };
        let mention_linker = graph.get_or_build_derived(&cache_name, revision, estimate_bytes, || {
            let mut aliases = aliases.cloned().unwrap_or_default();
            let has_node = |alias: &Alias| {
                vocabularies.get(alias.entity.endpoint).is_some_and(|label| label.nodes.contains(alias.entity.node))
            };
            aliases.added.retain(has_node);
            Ok(MentionLinker::new(vocabularies.each_ref().map(|label| label.vocabulary.clone()), Arc::new(aliases)))
        })?;
        let version = compute_fingerprint((vocabulary_hash, settings.proper_names));
        Ok(Self { mention_linker, vocabularies, unordered: !relation.directed, settings, version })
    }

    pub fn get_generator(&self) -> CandidateGenerator<'_> {
        CandidateGenerator {
            linker: &self.mention_linker,
            unordered: self.unordered,
            proper_names: self.settings.proper_names,
        }
    }

    pub fn find_candidates(&self, articles: &[Article], context: &ExecutionContext) -> Result<Candidates> {
        self.get_generator().generate_candidates(articles, context)
    }

    /// Returns the nodes that can be the source (`endpoint` 0) or the target (1).
    pub fn endpoint_nodes(&self, endpoint: usize) -> &RoaringBitmap {
        &self.vocabularies[endpoint].nodes
    }
}

/// Returns, for each concept of `article`, whether it resolves to a node of any label.
pub(crate) fn check_concepts_resolve(
    graph: &Graph,
    article: &Article,
    context: &ExecutionContext,
) -> Result<Vec<bool>> {
    let mut resolved = vec![false; article.concepts.len()];
    for label in graph.catalog().labels.iter() {
        if article.concepts.iter().any(|concept| article.maps_type_to_label(&concept.entity_type, label)) {
            let vocabulary = &load_label_vocabulary(graph, label, context)?.vocabulary;
            for (resolved, concept) in resolved.iter_mut().zip(&article.concepts) {
                *resolved |= vocabulary.resolve_concept(article, concept).is_some_and(|nodes| !nodes.is_empty());
            }
        }
    }
    Ok(resolved)
}
