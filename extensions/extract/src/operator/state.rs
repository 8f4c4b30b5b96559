//! The state that the edges of one `EXTRACT` clause share.

use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use surmise_common::Result;

use super::edges::{ExtractedEdges, collect_evidence};
use crate::batches::{BatchId, CandidateBatch, Stage};
use crate::fingerprint::compute_fingerprint;
use crate::stages::ExtractionPipeline;
use crate::trained::TrainedExtractor;

/// The capacity of the evidence batch cache. It is also limited to one batch per `BYTES_PER_CACHED_BATCH` available.
const MAX_CACHED_BATCHES: usize = 128;
const BYTES_PER_CACHED_BATCH: usize = 8 << 20;

/// Returns the edges of the stored articles and imported candidates.
pub(crate) fn extract_stored_edges(
    pipeline: &ExtractionPipeline,
    trained: &TrainedExtractor,
) -> Result<ExtractedEdges> {
    let memory = Mutex::new(pipeline.context.reserve_memory(0)?);
    let collect_batch = |id: BatchId| {
        pipeline.context.check_cancelled()?;
        let scores = pipeline.load_labelled_scores(id, trained)?;
        let candidates = collect_evidence(&pipeline.extractor.relation, trained.cutoff, id, &scores);
        memory.lock().grow(3 * size_of_val(&candidates[..]))?;
        Ok(candidates)
    };
    let candidates = pipeline.list_batches().into_par_iter().map(collect_batch).collect::<Result<Vec<_>>>()?.concat();
    ExtractedEdges::new(candidates, trained, &pipeline.context)
}

/// One extractor on one snapshot, with a cache of the batches that evidence is read from.
pub(super) struct ExtractOperator {
    pub pipeline: ExtractionPipeline,
    pub trained: Arc<TrainedExtractor>,
    pub edge_type: Arc<str>,
    pub batch_cache: Mutex<FxHashMap<BatchId, Arc<CandidateBatch>>>,
}

impl ExtractOperator {
    pub fn load_extracted_edges(&self) -> Result<Arc<ExtractedEdges>> {
        let Self { pipeline, trained, .. } = self;
        let stores = pipeline.get_source_stores().into_iter().chain([pipeline.get_stage_store(Stage::Labels)]);
        let revisions: Vec<u64> = stores.map(|store| store.revision()).collect();
        let revision =
            compute_fingerprint((revisions, pipeline.linker.version, trained.version, trained.cutoff.to_bits()));
        let name = format!("findings/{}", pipeline.extractor.name);
        let extract_edges = || extract_stored_edges(pipeline, trained);
        pipeline.graph.get_or_build_derived(&name, revision, ExtractedEdges::estimate_memory_bytes, extract_edges)
    }

    pub fn load_cached_batch(&self, id: BatchId) -> Result<Arc<CandidateBatch>> {
        if let Some(batch) = self.batch_cache.lock().get(&id) {
            return Ok(batch.clone());
        }
        let (batch, mut cached) = (Arc::new(self.pipeline.load_batch(id)?), self.batch_cache.lock());
        if cached.len() >= MAX_CACHED_BATCHES.min(self.pipeline.context.available_memory() / BYTES_PER_CACHED_BATCH) {
            cached.clear();
        }
        cached.insert(id, batch.clone());
        Ok(batch)
    }
}
