//! Scoring articles in one process and storing them in another.
//!
//! A [`ShardScorer`] scores articles against a snapshot of the database, and serializes those that have a candidate,
//! with their scores. Selecting them by score would bias later training.
//! [`merge_scored_shard`] stores them like an import, without rescoring them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use surmise_common::{Error, ExecutionContext, Reservation, Result};
use surmise_extract::Article;
use surmise_storage::Graph;

use super::{
    BatchWriter, CorpusItem, FLUSH_THRESHOLD_BYTES, IngestCounts, TARGET_BATCH_BYTES, remove_article,
    retract_changed_articles, score_articles,
};
use crate::batches::{BatchId, CandidateBatch, ScoredCandidate, Stage};
use crate::definition::Extractor;
use crate::fingerprint::compute_fingerprint;
use crate::records::{Convert, Stored, articles_v2, convert_fields};
use crate::stages::ExtractionPipeline;
use crate::stores::{ARTICLES, imported_store_name, read_article_batch};
use crate::trained::TrainedExtractor;

struct ScoredShard {
    extractor: String,
    /// The [`TrainedExtractor::version`] that produced the scores.
    version: u64,
    /// In input order, deduplicated by id.
    articles: Vec<ShardEntry>,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost an allocation for each retained article")]
enum ShardEntry {
    Retained(Article, Vec<ScoredCandidate>),
    /// The id and the [`hash_content`] of an article that has no candidate.
    Discarded(String, u64),
}

convert_fields!(ScoredShard <=> articles_v2::ScoredShard { extractor, version, articles });

impl Stored for ScoredShard {
    const VERSION: u32 = 2;
}

impl Convert for ShardEntry {
    type Record = articles_v2::ShardEntry;

    fn into_record(self) -> Self::Record {
        match self {
            Self::Retained(article, scores) => {
                articles_v2::ShardEntry::Retained(article.into_record(), scores.into_record())
            }
            Self::Discarded(id, content_hash) => articles_v2::ShardEntry::Discarded(id, content_hash),
        }
    }

    fn from_record(record: Self::Record) -> Self {
        match record {
            articles_v2::ShardEntry::Retained(article, scores) => {
                Self::Retained(Article::from_record(article), Vec::from_record(scores))
            }
            articles_v2::ShardEntry::Discarded(id, content_hash) => Self::Discarded(id, content_hash),
        }
    }
}

impl ShardEntry {
    fn id(&self) -> &str {
        match self {
            Self::Retained(Article { id, .. }, _) | Self::Discarded(id, _) => id,
        }
    }
}

/// Hashes the fields that come from the article's own file. The parse is excluded: it may come from another file.
fn hash_content(article: &Article) -> u64 {
    compute_fingerprint((&article.text, &article.mentions, &article.concepts, &article.type_mappings))
}

/// Returns a copy of `graph` without articles and candidates, which a [`ShardScorer`] does not read.
pub fn create_worker_snapshot(graph: &Graph) -> Result<Graph> {
    let mut snapshot = graph.clone();
    snapshot.clear_batch_store(ARTICLES);
    for extractor in Extractor::list_all(graph)? {
        snapshot.clear_batch_store(&imported_store_name(&extractor.name));
        Stage::ALL.iter().for_each(|stage| snapshot.clear_batch_store(&stage.store_name(&extractor.name)));
    }
    Ok(snapshot)
}

/// Scores articles with a trained extractor, without writing to the database.
pub struct ShardScorer {
    pipeline: ExtractionPipeline,
    trained: Arc<TrainedExtractor>,
    keep_all: bool,
    /// Unscored articles, grouped into batches.
    pending_batches: Vec<Vec<Article>>,
    /// The estimated size of the unscored articles.
    pending_bytes: usize,
    entries: Vec<ShardEntry>,
    memory: Reservation,
}

impl ShardScorer {
    /// If `keep_all` is true, articles with no candidate are retained too.
    pub fn new(extractor: &str, keep_all: bool, graph: &Graph, context: &ExecutionContext) -> Result<Self> {
        let extractor = Extractor::get_by_name(graph, extractor)?;
        let (trained, memory) = (extractor.require_trained(graph)?, context.reserve_memory(0)?);
        let pipeline = ExtractionPipeline::new(graph, extractor, context)?;
        Ok(Self {
            pipeline,
            trained,
            keep_all,
            pending_batches: Vec::new(),
            pending_bytes: 0,
            entries: Vec::new(),
            memory,
        })
    }

    /// Adds `article`, replacing any earlier article with the same id.
    pub fn push(&mut self, article: Article) -> Result<()> {
        let batch_index = self.pending_bytes / TARGET_BATCH_BYTES;
        self.pending_bytes += article.estimate_bytes();
        self.pending_batches.resize_with(batch_index + 1, Vec::new);
        self.pending_batches[batch_index].push(article);
        if self.pending_bytes >= FLUSH_THRESHOLD_BYTES { self.flush() } else { Ok(()) }
    }

    /// Records that the article `id` was withdrawn, so that merging the shard removes it.
    pub fn remove(&mut self, id: String) -> Result<()> {
        self.flush()?;
        self.entries.push(ShardEntry::Discarded(id, hash_content(&Article::default())));
        self.memory.grow(2 * size_of::<ShardEntry>())
    }

    fn flush(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.pending_batches);
        self.pending_bytes = 0;
        let scored = batches.into_par_iter().map(|articles| self.score_batch(articles)).collect::<Result<Vec<_>>>()?;
        for scored in scored.into_iter().flatten() {
            let text_bytes = if let ShardEntry::Retained(article, _) = &scored { article.estimate_bytes() } else { 0 };
            self.memory.grow(2 * size_of::<ShardEntry>() + 4 * text_bytes)?;
            self.entries.push(scored);
        }
        Ok(())
    }

    fn score_batch(&self, articles: Vec<Article>) -> Result<Vec<ShardEntry>> {
        self.pipeline.context.check_cancelled()?;
        let mut batch = CandidateBatch::default();
        (batch.candidates, batch.articles) =
            (self.pipeline.linker.find_candidates(&articles, &self.pipeline.context)?, articles);
        let mut scores_by_article = vec![Vec::new(); batch.articles.len()];
        for (row, scored) in batch.candidates.rows.iter().zip(self.pipeline.score_batch(&batch, &self.trained)?) {
            scores_by_article[batch.candidates.sentences[row.sentence as usize].article as usize].push(scored);
        }
        let to_entry = |(article, scores): (Article, Vec<ScoredCandidate>)| {
            if self.keep_all || !scores.is_empty() {
                return ShardEntry::Retained(article, scores);
            }
            let content_hash = hash_content(&article);
            ShardEntry::Discarded(article.id, content_hash)
        };
        Ok(batch.articles.into_iter().zip(scores_by_article).map(to_entry).collect())
    }

    /// Returns the serialized shard, for [`merge_scored_shard`].
    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.flush()?;
        let (mut articles, mut index_by_id) = (Vec::new(), FxHashMap::default());
        for entry in self.entries {
            match *index_by_id.entry(entry.id().to_owned()).or_insert(articles.len()) {
                entry_index if entry_index < articles.len() => articles[entry_index] = entry,
                _ => articles.push(entry),
            }
        }
        let extractor = self.pipeline.extractor.name.clone();
        Ok(ScoredShard { extractor, version: self.trained.version, articles }.into_bytes()?.into_vec())
    }
}

/// Stores the output of a [`ShardScorer`]. Returns the counts of retained articles, and the number discarded.
pub fn merge_scored_shard(bytes: &[u8], graph: &mut Graph, context: &ExecutionContext) -> Result<(IngestCounts, u64)> {
    let shard = ScoredShard::from_bytes(bytes).map_err(|_| Error::data("the scored shard is malformed"))?;
    let extractor = Extractor::get_by_name(graph, &shard.extractor)?;
    let trained = extractor.require_trained(graph)?;
    if trained.version != shard.version {
        return Err(Error::query(format!(
            "the extractor `{}` was retrained after the shard was scored. Run the job again",
            extractor.name
        )));
    }
    let (mut writer, mut scores, mut discarded) =
        (BatchWriter::new(ARTICLES.to_owned(), context)?, FxHashMap::default(), FxHashMap::default());
    for entry in shard.articles {
        match entry {
            ShardEntry::Retained(article, scored) => {
                scores.insert(compute_fingerprint(&article), scored);
                writer.push(article, graph)?;
            }
            ShardEntry::Discarded(id, content_hash) => _ = discarded.insert(id, content_hash),
        }
    }
    writer.flush(graph)?;

    let mut pipeline = ExtractionPipeline::new(graph, extractor, context)?.with_pending_writes()?;
    let modified_batches: Vec<_> = writer.modified_batches.iter().copied().map(BatchId::Articles).collect();
    pipeline.map_batches("Storing scores", &modified_batches, |pipeline, id| {
        let batch = pipeline.load_batch(id)?;
        let article_scores =
            batch.articles.iter().map(|article| scores.get(&compute_fingerprint(article)).map(Vec::as_slice));
        let endpoints = || batch.candidates.rows.iter().map(|row| (row.source.node, row.target.node));
        let matches_candidates =
            |scores: &Vec<ScoredCandidate>| scores.iter().map(|scored| (scored.source, scored.target)).eq(endpoints());
        // A batch that also contains older articles is scored by `score_articles` below.
        let scores = article_scores.collect::<Option<Vec<_>>>().map(|parts| parts.concat()).filter(matches_candidates);
        scores.map_or(Ok(()), |scores| pipeline.queue_scores(id, &batch, &trained, &scores))
    })?;
    pipeline.write_pending(graph)?;
    score_articles(&writer.modified_batches, graph, context)?;
    writer.changed_ids.extend(remove_superseded_articles(&discarded, graph, context)?);
    retract_changed_articles(&writer.changed_ids, graph, context)?;
    Ok((writer.counts, discarded.len() as u64))
}

/// Removes each stored article whose newer version is in `discarded`, so that it no longer supports edges.
/// Returns their ids.
fn remove_superseded_articles(
    discarded: &FxHashMap<String, u64>,
    graph: &mut Graph,
    context: &ExecutionContext,
) -> Result<Vec<String>> {
    let (store, mut superseded) = (graph.batch_store(ARTICLES), BTreeMap::new());
    for id in discarded.keys() {
        superseded.extend(store.find_batches_by_key(id)?.into_iter().map(|batch_index| (batch_index, Vec::new())));
    }
    for (batch_index, ids) in &mut superseded {
        context.check_cancelled()?;
        let differs =
            |stored: &Article| discarded.get(&stored.id).is_some_and(|new_hash| *new_hash != hash_content(stored));
        ids.extend(read_article_batch(store, *batch_index)?.into_iter().filter(differs).map(|stored| stored.id));
    }
    superseded.values().flatten().try_for_each(|id| remove_article(id, graph, context).map(drop))?;
    Ok(superseded.into_values().flatten().collect())
}
