//! The stored articles and imported candidates: adding, replacing and removing them.
//!
//! An item stays in the batch that it was first written to, so a change invalidates one batch of each later stage.

pub(crate) mod shard;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Reservation, Result};
use surmise_extract::Article;
use surmise_storage::Graph;

use crate::batches::BatchId;
use crate::definition::Extractor;
use crate::entity_linking::check_concepts_resolve;
use crate::imported::ImportedCandidate;
use crate::records::Stored;
use crate::retraction::{RetractionCounts, retract_sentences};
use crate::stages::ExtractionPipeline;
use crate::stores::{ARTICLES, imported_store_name, read_article_batch};

/// A batch is full at this many bytes of text.
const TARGET_BATCH_BYTES: usize = 400_000;

/// Buffered items are flushed at this many bytes of text.
const FLUSH_THRESHOLD_BYTES: usize = 16 * TARGET_BATCH_BYTES;

/// The estimated size of an item, excluding its text.
const ITEM_OVERHEAD_BYTES: usize = 64;

/// A record that is stored in a batch store, keyed by its id.
trait CorpusItem: PartialEq + Send + Sync + Sized {
    fn id(&self) -> &str;
    fn estimate_bytes(&self) -> usize;
    /// Returns the item to store when `self` replaces `previous`.
    fn merge_with_previous(self, previous: &Self) -> Self;
}

impl CorpusItem for Article {
    fn id(&self) -> &str {
        &self.id
    }

    fn estimate_bytes(&self) -> usize {
        self.text.len() + self.metadata.size_bytes() + ITEM_OVERHEAD_BYTES
    }

    fn merge_with_previous(self, previous: &Self) -> Self {
        Article::merge_with_existing(self, previous)
    }
}

impl CorpusItem for ImportedCandidate {
    fn id(&self) -> &str {
        &self.id
    }

    fn estimate_bytes(&self) -> usize {
        self.text.len() + ITEM_OVERHEAD_BYTES
    }

    /// Keeps the label of `previous` if `self` has no label and has the same text and mentions.
    fn merge_with_previous(self, previous: &Self) -> Self {
        let is_same = (&self.text, self.source, self.target) == (&previous.text, previous.source, previous.target);
        Self { label: self.label.or(previous.label.filter(|_| is_same)), ..self }
    }
}

/// The row counts of an import, by outcome.
#[derive(Clone, Copy, Default)]
pub struct IngestCounts {
    /// Rows with a new id.
    pub added: u64,
    /// Rows that replaced a stored item with different content.
    pub updated: u64,
    /// Rows that were identical to the stored item.
    pub unchanged: u64,
}

struct BatchWriter<'a, T> {
    store_name: String,
    buffer: Vec<T>,
    buffered_bytes: usize,
    modified_batches: BTreeSet<u32>,
    /// The ids of the stored items that were replaced or removed.
    changed_ids: BTreeSet<String>,
    counts: IngestCounts,
    /// Batches stay in memory, compressed, until the commit.
    memory: Reservation,
    context: &'a ExecutionContext,
}

impl<'a, T: CorpusItem> BatchWriter<'a, T>
where
    Vec<T>: Stored,
{
    fn new(store_name: String, context: &'a ExecutionContext) -> Result<Self> {
        let (buffer, modified_batches, changed_ids, counts) = Default::default();
        Ok(Self {
            store_name,
            buffer,
            buffered_bytes: 0,
            modified_batches,
            changed_ids,
            counts,
            memory: context.reserve_memory(0)?,
            context,
        })
    }

    fn push(&mut self, item: T, graph: &mut Graph) -> Result<()> {
        self.buffered_bytes += item.estimate_bytes();
        self.buffer.push(item);
        if self.buffered_bytes >= FLUSH_THRESHOLD_BYTES { self.flush(graph) } else { Ok(()) }
    }

    fn flush(&mut self, graph: &mut Graph) -> Result<()> {
        self.context.check_cancelled()?;
        self.buffered_bytes = 0;
        let mut changed = BTreeMap::new();
        let new_items = self.update_stored_items(graph, &mut changed)?;
        self.append_items(new_items, graph, &mut changed)?;
        let serialize_batch = |(batch_index, batch): (u32, Vec<T>)| {
            let item_count = batch.len();
            Ok((batch_index, batch.into_batch(0, item_count)?))
        };
        for (batch_index, serialized) in changed.into_par_iter().map(serialize_batch).collect::<Result<Vec<_>>>()? {
            if self.modified_batches.insert(batch_index) {
                self.memory.grow(serialized.size_bytes())?;
            }
            graph.put_batch(&self.store_name, batch_index, serialized)?;
        }
        Ok(())
    }

    /// Applies the buffered items whose ids are already stored. Returns the other items, deduplicated by id.
    fn update_stored_items(&mut self, graph: &Graph, changed: &mut BTreeMap<u32, Vec<T>>) -> Result<Vec<T>> {
        let store = graph.batch_store(&self.store_name);
        let mut items_by_batch: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        for (index, item) in self.buffer.iter().enumerate() {
            store
                .find_batches_by_key(item.id())?
                .into_iter()
                .for_each(|batch| items_by_batch.entry(batch).or_default().push(index));
        }
        let mut items: Vec<Option<T>> = self.buffer.drain(..).map(Some).collect();
        for (batch_index, indexes) in items_by_batch {
            self.context.check_cancelled()?;
            let mut batch = Vec::<T>::read_batch(store, batch_index)?;
            let index_by_id: FxHashMap<String, usize> =
                batch.iter().map(|item| item.id().to_owned()).zip(0..).collect();
            let updated_before = self.counts.updated;
            for index in indexes {
                if let Some(item) = items[index].take_if(|item| index_by_id.contains_key(item.id())) {
                    let item_index = index_by_id[item.id()];
                    self.replace_item(&mut batch[item_index], item);
                }
            }
            if self.counts.updated > updated_before {
                changed.insert(batch_index, batch);
            }
        }
        let (mut new_items, mut index_by_id) = (Vec::<T>::new(), FxHashMap::default());
        for item in items.into_iter().flatten() {
            match *index_by_id.entry(item.id().to_owned()).or_insert(new_items.len()) {
                item_index if item_index < new_items.len() => self.replace_item(&mut new_items[item_index], item),
                _ => new_items.push(item),
            }
        }
        Ok(new_items)
    }

    fn replace_item(&mut self, stored: &mut T, item: T) {
        let item = item.merge_with_previous(stored);
        if item == *stored {
            self.counts.unchanged += 1;
        } else {
            self.counts.updated += 1;
            self.changed_ids.insert(item.id().to_owned());
            *stored = item;
        }
    }

    fn append_items(
        &mut self,
        new_items: Vec<T>,
        graph: &mut Graph,
        changed: &mut BTreeMap<u32, Vec<T>>,
    ) -> Result<()> {
        let store = graph.batch_store(&self.store_name);
        let (mut batch_index, mut bytes) = (store.batch_count(), 0);
        // Appending to the last batch rescores all of it, so that is done only while the batch is small.
        if let Some(last_batch) =
            batch_index.checked_sub(1).filter(|last_batch| !new_items.is_empty() && !changed.contains_key(last_batch))
        {
            let batch = Vec::<T>::read_batch(store, last_batch)?;
            let used_bytes = batch.iter().map(CorpusItem::estimate_bytes).sum();
            if used_bytes < TARGET_BATCH_BYTES / 8 {
                (batch_index, bytes) = (last_batch, used_bytes);
                changed.insert(last_batch, batch);
            }
        }
        for item in new_items {
            if bytes >= TARGET_BATCH_BYTES {
                (batch_index, bytes) = (batch_index + 1, 0);
            }
            bytes += item.estimate_bytes();
            self.counts.added += 1;
            graph.set_batch_key(&self.store_name, item.id(), batch_index, true)?;
            changed.entry(batch_index).or_default().push(item);
        }
        Ok(())
    }
}

/// Recomputes the derived stages of `batches`, if `extractor` is trained.
fn score_batches(
    extractor: &str,
    batches: impl Iterator<Item = BatchId>,
    graph: &mut Graph,
    context: &ExecutionContext,
) -> Result<()> {
    let extractor = Extractor::get_by_name(graph, extractor)?;
    if let Some(trained) = extractor.load_trained(graph)? {
        let mut pipeline = ExtractionPipeline::new(graph, extractor, context)?.with_pending_writes()?;
        pipeline.score_batches(&batches.collect::<Vec<_>>(), &trained)?;
        pipeline.write_pending(graph)?;
    }
    Ok(())
}

fn score_articles(batches: &BTreeSet<u32>, graph: &mut Graph, context: &ExecutionContext) -> Result<()> {
    let batches = || batches.iter().copied().map(BatchId::Articles);
    Extractor::list_all(graph)?
        .iter()
        .try_for_each(|extractor| score_batches(&extractor.name, batches(), graph, context))
}

fn retract_changed_articles(ids: &BTreeSet<String>, graph: &mut Graph, context: &ExecutionContext) -> Result<()> {
    let RetractionCounts { updated_count, deleted_count } = retract_sentences(ids, graph, context)?;
    if updated_count + deleted_count > 0 {
        context.emit_notice(&format!(
            "accepted edges cited sentences that their articles no longer have: {updated_count} were updated, and \
             {deleted_count} had no other evidence and were deleted"
        ));
    }
    Ok(())
}

/// Stores the articles of one import.
pub struct ArticleWriter<'a> {
    writer: BatchWriter<'a, Article>,
    mention_count: usize,
    unresolved_count: usize,
}

impl<'a> ArticleWriter<'a> {
    /// Starts an import.
    pub fn new(context: &'a ExecutionContext) -> Result<Self> {
        Ok(Self { writer: BatchWriter::new(ARTICLES.to_owned(), context)?, mention_count: 0, unresolved_count: 0 })
    }

    /// Inserts `article`, or replaces the stored article with the same id.
    pub fn push(&mut self, article: Article, graph: &mut Graph) -> Result<()> {
        let resolved = check_concepts_resolve(graph, &article, self.writer.context)?;
        self.mention_count += article.mentions.len();
        self.unresolved_count += article.mentions.iter().filter(|mention| !resolved[mention.concept as usize]).count();
        self.writer.push(article, graph)
    }

    /// Removes the article `id` as `DROP ARTICLE` does. Returns whether it existed.
    pub fn remove(&mut self, id: &str, graph: &mut Graph) -> Result<bool> {
        self.writer.flush(graph)?;
        let Some(batch_index) = remove_from_batch(id, graph)? else { return Ok(false) };
        self.writer.modified_batches.insert(batch_index);
        self.writer.changed_ids.insert(id.to_owned());
        Ok(true)
    }

    /// Flushes the buffer, and scores the modified batches with every trained extractor.
    pub fn finish(self, graph: &mut Graph) -> Result<IngestCounts> {
        let Self { mut writer, mention_count: mentions, unresolved_count: unresolved } = self;
        writer.flush(graph)?;
        score_articles(&writer.modified_batches, graph, writer.context)?;
        retract_changed_articles(&writer.changed_ids, graph, writer.context)?;
        if unresolved > 0 {
            let hint = "CALL unresolved_mentions() lists them, and IMPORT ALIASES resolves more";
            writer.context.emit_notice(&format!("{unresolved} of {mentions} mentions resolve to no node. {hint}"));
        }
        Ok(writer.counts)
    }
}

/// Stores the candidates of one import.
pub struct CandidateWriter<'a> {
    writer: BatchWriter<'a, ImportedCandidate>,
    extractor: std::sync::Arc<Extractor>,
}

impl<'a> CandidateWriter<'a> {
    /// Starts an import for the named extractor.
    pub fn new(extractor: &str, graph: &Graph, context: &'a ExecutionContext) -> Result<Self> {
        let extractor = Extractor::get_by_name(graph, extractor)?;
        let writer = BatchWriter::new(imported_store_name(&extractor.name), context)?;
        Ok(Self { writer, extractor })
    }

    /// Returns the source and target labels.
    pub fn labels(&self) -> &[String; 2] {
        &self.extractor.relation.labels
    }

    /// Inserts `candidate`, or replaces the stored candidate with the same id.
    pub fn push(&mut self, candidate: ImportedCandidate, graph: &mut Graph) -> Result<()> {
        self.writer.push(candidate, graph)
    }

    /// Flushes the buffer, and scores the modified batches if the extractor is trained.
    pub fn finish(mut self, graph: &mut Graph) -> Result<IngestCounts> {
        self.writer.flush(graph)?;
        score_batches(
            &self.extractor.name,
            self.writer.modified_batches.iter().copied().map(BatchId::Imported),
            graph,
            self.writer.context,
        )?;
        Ok(self.writer.counts)
    }
}

/// Removes the article `id` and its candidates. Returns whether it existed.
pub(crate) fn remove_article(id: &str, graph: &mut Graph, context: &ExecutionContext) -> Result<bool> {
    let Some(batch_index) = remove_from_batch(id, graph)? else { return Ok(false) };
    score_articles(&[batch_index].into(), graph, context).map(|()| true)
}

/// Removes the article `id` without rescoring its batch. Returns the index of that batch, if the article existed.
fn remove_from_batch(id: &str, graph: &mut Graph) -> Result<Option<u32>> {
    for batch_index in graph.batch_store(ARTICLES).find_batches_by_key(id)? {
        let mut batch = read_article_batch(graph.batch_store(ARTICLES), batch_index)?;
        if let Some(item_index) = batch.iter().position(|article| article.id == id) {
            batch.remove(item_index);
            let item_count = batch.len();
            graph.put_batch(ARTICLES, batch_index, batch.into_batch(0, item_count)?)?;
            graph.set_batch_key(ARTICLES, id, batch_index, false)?;
            return Ok(Some(batch_index));
        }
    }
    Ok(None)
}

/// Calls `visit` with each stored article until it returns false.
pub(crate) fn for_each_article(
    graph: &Graph,
    context: &ExecutionContext,
    mut visit: impl FnMut(Article) -> Result<bool>,
) -> Result<()> {
    let store = graph.batch_store(ARTICLES);
    for batch_index in 0..store.batch_count() {
        context.check_cancelled()?;
        for article in read_article_batch(store, batch_index)? {
            if !visit(article)? {
                return Ok(());
            }
        }
    }
    Ok(())
}
