//! Removes the sentences of dropped or replaced articles from accepted edges.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use surmise_common::{ExecutionContext, Result};
use surmise_extract::literature::{ArticleEvidence, EdgeEvidence, SentenceEvidence};
use surmise_storage::{Graph, PROVENANCE_KEYS, Value};

use crate::conversion::probability_to_datum;
use crate::stores::{ARTICLES, read_article_batch};

pub(crate) const COUNTER_EVIDENCE_KEY: &str = "counter_evidence";

/// The numbers of accepted edges that a retraction changed.
#[derive(Default)]
pub(crate) struct RetractionCounts {
    pub updated_count: usize,
    pub deleted_count: usize,
}

pub(crate) fn get_map_entry<'a>(item: &'a Value, key: &str) -> &'a Value {
    let entries = if let Value::Map(entries) = item { &entries[..] } else { &[] };
    entries.iter().find(|(name, _)| &**name == key).map_or(&Value::Null, |(_, value)| value)
}

/// Returns the stored text of each of the `changed` articles that an accepted edge cites. A dropped one has none.
fn load_cited_texts(
    changed: &BTreeSet<String>,
    graph: &Graph,
    context: &ExecutionContext,
) -> Result<BTreeMap<String, String>> {
    let (store, mut texts, mut batches) = (graph.batch_store(ARTICLES), BTreeMap::new(), BTreeSet::new());
    let keys = Vec::from_iter(
        ["evidence", COUNTER_EVIDENCE_KEY].into_iter().filter_map(|key| graph.catalog().keys.get_id(key)),
    );
    for (edge, key) in graph.find_accepted_edges()?.into_iter().cartesian_product(keys) {
        context.check_cancelled()?;
        for item in graph.edge_property(edge, key)?.as_list_items().iter() {
            if let Some(id) = get_map_entry(item, "article").as_str().filter(|id| changed.contains(*id)) {
                texts.insert(id.to_owned(), String::new());
                batches.extend(store.find_batches_by_key(id)?);
            }
        }
    }
    for batch_index in batches {
        context.check_cancelled()?;
        for article in read_article_batch(store, batch_index)? {
            texts.entry(article.id).and_modify(|text| *text = article.text);
        }
    }
    Ok(texts)
}

/// Returns the probability of an edge from the sentences that it stores.
fn recompute_probability(evidence: &[Value], counter_evidence: &[Value]) -> f32 {
    let mut sentences_by_article = BTreeMap::<_, Vec<SentenceEvidence>>::new();
    for (items, refutes) in [(counter_evidence, true), (evidence, false)] {
        for item in items {
            let probability =
                if let Value::Float(value) = get_map_entry(item, "probability") { *value as f32 } else { 0.0 };
            let sentence = SentenceEvidence { probability, refutes, suggests: false, effect: None };
            sentences_by_article.entry(get_map_entry(item, "article").as_str()).or_default().push(sentence);
        }
    }
    let articles = sentences_by_article.values().map(|sentences| ArticleEvidence::new(sentences.iter().copied()));
    EdgeEvidence::new(&mut Vec::from_iter(articles)).probability
}

/// Removes from accepted edges the sentences that the `changed` articles no longer have, and deletes the edges that are
/// left without evidence.
pub(crate) fn retract_sentences(
    changed: &BTreeSet<String>,
    graph: &mut Graph,
    context: &ExecutionContext,
) -> Result<RetractionCounts> {
    let mut counts = RetractionCounts::default();
    let texts = if changed.is_empty() { BTreeMap::new() } else { load_cited_texts(changed, graph, context)? };
    if texts.is_empty() {
        return Ok(counts);
    }
    let is_retracted = |item: &Value| {
        let text = get_map_entry(item, "article").as_str().and_then(|id| texts.get(id));
        text.is_some_and(|text| get_map_entry(item, "text").as_str().is_none_or(|sentence| !text.contains(sentence)))
    };
    let [_, _, probability_key, evidence_key] = PROVENANCE_KEYS.map(|key| graph.intern_key(key));
    let keys = [evidence_key, graph.intern_key(COUNTER_EVIDENCE_KEY)];
    for edge in graph.find_accepted_edges()? {
        context.check_cancelled()?;
        let mut lists = [graph.edge_property(edge, keys[0])?, graph.edge_property(edge, keys[1])?]
            .map(|list| list.as_list_items().to_vec());
        if !lists.iter().flatten().any(is_retracted) {
            continue;
        }
        lists.iter_mut().for_each(|items| items.retain(|item| !is_retracted(item)));
        if lists[0].is_empty() {
            counts.deleted_count += usize::from(graph.delete_edge(edge)?);
            continue;
        }
        let probability = probability_to_datum(recompute_probability(&lists[0], &lists[1]));
        graph.set_edge_property(edge, probability_key, probability.to_stored().unwrap_or_default())?;
        for (key, items) in keys.into_iter().zip(lists) {
            graph.set_edge_property(
                edge,
                key,
                if items.is_empty() { Value::Null } else { Value::List(items.into()) },
            )?;
        }
        counts.updated_count += 1;
    }
    Ok(counts)
}
