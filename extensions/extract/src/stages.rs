//! The stages of extraction for each batch of articles: candidates, votes and scores.
//!
//! Each stage is stored with a key made of its inputs' hash and its algorithm's version, and is valid only while that
//! key matches. A stale stage is recomputed: transiently by a read-only statement, and persistently by a writing one.
//! So statement order affects only cost, never results. Votes that depend on the graph are never stored.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rayon::prelude::*;
use surmise_common::{ExecutionContext, Reservation, Result};
use surmise_extract::{CandidateView, Candidates, LabelMatrix};
use surmise_query::procedure::Invocation;
use surmise_storage::{BatchMetadata, BatchStore, Graph, SerializedBatch};

use crate::batches::{BatchId, CandidateBatch, RuleVotes, ScoredCandidate, Stage};
use crate::conversion::pack_date;
use crate::definition::Extractor;
use crate::entity_linking::{EntityLinker, LinkingSettings};
use crate::fingerprint::compute_fingerprint;
use crate::records::Stored;
use crate::rules::{RuleSet, VoteColumns};
use crate::stores::{ARTICLES, ManualLabels, imported_store_name, read_article_batch};
use crate::trained::TrainedExtractor;

/// Computes one extractor's stages on one snapshot.
pub(crate) struct ExtractionPipeline {
    pub graph: Graph,
    pub extractor: Arc<Extractor>,
    pub linker: EntityLinker,
    pub context: ExecutionContext,
    /// The graph without its accepted edges. Rules are evaluated on it.
    curated_graph: OnceLock<Result<Graph>>,
    /// Computed stages to be stored. `None` if the pipeline is read-only.
    pending_writes: Option<Mutex<PendingWrites>>,
}

struct PendingWrites {
    batches: Vec<(Stage, BatchId, SerializedBatch)>,
    /// The number of `batches` already applied to the pipeline's own graph.
    applied_count: usize,
    memory: Reservation,
}

impl ExtractionPipeline {
    /// Uses the linking settings of the last training, if any, so that it generates the same candidates.
    pub fn new(graph: &Graph, extractor: Arc<Extractor>, context: &ExecutionContext) -> Result<Self> {
        let linking = match extractor.load_trained(graph)? {
            Some(trained) => trained.linking.clone(),
            None => LinkingSettings::infer(graph, &extractor.relation, None, true, context)?,
        };
        Self::with_linking(graph, extractor, linking, context)
    }

    /// Returns the pipeline of the extractor that the first argument of `call` names.
    pub fn from_invocation(call: &Invocation) -> Result<Self> {
        let argument = &call.arguments[0];
        let name = argument.as_str().ok_or_else(|| argument.make_type_error("the procedure", "an extractor's name"))?;
        Self::new(call.graph, Extractor::get_by_name(call.graph, name)?, call.context)
    }

    pub fn with_linking(
        graph: &Graph,
        extractor: Arc<Extractor>,
        linking: LinkingSettings,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let linker = EntityLinker::new(graph, &extractor.relation, linking, context)?;
        Ok(Self {
            graph: graph.clone(),
            extractor,
            linker,
            context: context.clone(),
            curated_graph: OnceLock::new(),
            pending_writes: None,
        })
    }

    /// Makes the pipeline queue the stages that it computes, for [`Self::write_pending`].
    pub fn with_pending_writes(self) -> Result<Self> {
        let pending_writes =
            PendingWrites { batches: Vec::new(), applied_count: 0, memory: self.context.reserve_memory(0)? };
        Ok(Self { pending_writes: Some(Mutex::new(pending_writes)), ..self })
    }

    /// Writes the queued stages to `graph`. Their input hashes make that safe even if `graph` has changed since.
    pub fn write_pending(self, graph: &mut Graph) -> Result<()> {
        let mut batches =
            self.pending_writes.into_iter().flat_map(|pending_writes| pending_writes.into_inner().batches);
        batches.try_for_each(|(stage, id, batch)| {
            graph.put_batch(&stage.store_name(&self.extractor.name), id.storage_index(), batch)
        })
    }

    pub fn get_stage_store(&self, stage: Stage) -> BatchStore<'_> {
        self.graph.batch_store(&stage.store_name(&self.extractor.name))
    }

    /// Returns the batch stores of articles and of imported candidates.
    pub fn get_source_stores(&self) -> [BatchStore<'_>; 2] {
        [self.graph.batch_store(ARTICLES), self.graph.batch_store(&imported_store_name(&self.extractor.name))]
    }

    pub fn list_batches(&self) -> Vec<BatchId> {
        let [articles, imported] = self.get_source_stores().map(BatchStore::batch_count);
        (0..articles).map(BatchId::Articles).chain((0..imported).map(BatchId::Imported)).collect()
    }

    /// Runs `process_batch` on `batches` in parallel. The stages that it queues are visible to the next call.
    pub fn map_batches<T: Send>(
        &mut self,
        task_name: &str,
        batches: &[BatchId],
        process_batch: impl Fn(&Self, BatchId) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let task = self.context.start_task(task_name, Some(batches.len() as u64));
        let results = batches.par_iter().map(|id| task.advance(1).and_then(|()| process_batch(self, *id))).collect();
        if let Some(pending_writes) = self.pending_writes.as_mut().map(Mutex::get_mut) {
            for (stage, id, batch) in &pending_writes.batches[pending_writes.applied_count..] {
                self.graph.put_batch(&stage.store_name(&self.extractor.name), id.storage_index(), batch.clone())?;
            }
            pending_writes.applied_count = pending_writes.batches.len();
        }
        results
    }

    fn queue_write(
        &self,
        stage: Stage,
        id: BatchId,
        serialize: impl FnOnce() -> Result<SerializedBatch>,
    ) -> Result<()> {
        let Some(pending_writes) = &self.pending_writes else { return Ok(()) };
        let (batch, mut pending_writes) = (serialize()?, pending_writes.lock());
        pending_writes.memory.grow(batch.size_bytes())?;
        pending_writes.batches.push((stage, id, batch));
        Ok(())
    }

    /// Returns the metadata of `stage` of the batch `id`, if the current algorithm computed it from `input_hash`.
    fn get_current_metadata(&self, stage: Stage, id: BatchId, input_hash: u64) -> Result<Option<BatchMetadata>> {
        let metadata = self.get_stage_store(stage).get_metadata(id.storage_index())?;
        Ok(metadata.filter(|metadata| metadata.input_hash == stage.compute_key(input_hash)))
    }

    fn read_stage<T: Stored + Default>(&self, stage: Stage, id: BatchId) -> Result<T> {
        T::read_batch(self.get_stage_store(stage), id.storage_index())
    }

    fn read_if_current<T: Stored + Default>(&self, stage: Stage, id: BatchId, input_hash: u64) -> Result<Option<T>> {
        self.get_current_metadata(stage, id, input_hash)?.map(|_| self.read_stage(stage, id)).transpose()
    }

    /// Returns the content hash of the batch `id` as it was imported.
    fn get_source_hash(&self, id: BatchId) -> Result<u64> {
        let (BatchId::Articles(batch_index) | BatchId::Imported(batch_index)) = id;
        Ok(self.get_source_stores()[id.storage_index() as usize % 2]
            .get_metadata(batch_index)?
            .unwrap_or_default()
            .content_hash)
    }

    /// Returns the candidate count and [`CandidateBatch::content_hash`] from stored metadata, if that is current.
    fn get_batch_summary(&self, id: BatchId) -> Result<Option<(usize, u64)>> {
        let source_hash = self.get_source_hash(id)?;
        let metadata =
            self.get_current_metadata(Stage::Candidates, id, compute_fingerprint((source_hash, self.linker.version)))?;
        Ok(metadata
            .map(|metadata| (metadata.item_count as usize, compute_fingerprint((source_hash, metadata.content_hash)))))
    }

    pub fn count_candidates(&self, id: BatchId) -> Result<usize> {
        self.get_batch_summary(id)?.map_or_else(|| Ok(self.load_batch(id)?.len()), |(count, _)| Ok(count))
    }

    pub fn load_batch(&self, id: BatchId) -> Result<CandidateBatch> {
        let (summary, [articles, imported]) = (self.get_batch_summary(id)?, self.get_source_stores());
        let mut batch = match id {
            BatchId::Imported(batch_index) => {
                CandidateBatch::from_imported(Stored::read_batch(imported, batch_index)?, &self.linker)
            }
            BatchId::Articles(batch_index) => {
                let articles = read_article_batch(articles, batch_index)?;
                let candidates = match summary {
                    Some(_) => self.read_stage(Stage::Candidates, id)?,
                    None => self.linker.find_candidates(&articles, &self.context)?,
                };
                CandidateBatch { articles, candidates, ..CandidateBatch::default() }
            }
        };
        batch.id = Some(id);
        batch.content_hash = match summary {
            Some((_, content_hash)) => content_hash,
            None => {
                let source_hash = self.get_source_hash(id)?;
                let key = Stage::Candidates.compute_key(compute_fingerprint((source_hash, self.linker.version)));
                // Imported candidates are already stored. Only the subset whose nodes exist can change, so hash it.
                let serialized = match id {
                    BatchId::Articles(_) => batch.candidates.clone().into_batch(key, batch.len())?,
                    BatchId::Imported(_) => compute_fingerprint(&batch.candidates).into_batch(key, batch.len())?,
                };
                let content_hash = compute_fingerprint((source_hash, serialized.metadata.content_hash));
                self.queue_write(Stage::Candidates, id, || Ok(serialized))?;
                content_hash
            }
        };
        Ok(batch)
    }

    /// Returns the votes of the rules that do not read the graph. The columns of the other rules are empty.
    pub fn compute_text_votes(&self, batch: &CandidateBatch, rules: &RuleSet) -> Result<VoteColumns> {
        let stored = batch.id.map(|id| self.read_if_current(Stage::Votes, id, batch.content_hash)).transpose()?;
        let stored: Vec<RuleVotes> = stored.flatten().unwrap_or_default();
        let (mut columns, mut missing) = (vec![Vec::new(); rules.labeling_functions().len()], Vec::new());
        for rule in rules.select_rule_indexes(false) {
            match stored.iter().find(|votes| votes.condition_hash == rules.condition_hash(rule)) {
                Some(votes) => columns[rule].clone_from(&votes.rows),
                None => missing.push(rule),
            }
        }
        let computed_columns =
            rules.apply_rules(&missing, (&batch.articles, &batch.candidates), &self.graph, &self.context)?;
        missing.iter().zip(computed_columns).for_each(|(rule, column)| columns[*rule] = column);
        if let Some(id) = batch.id.filter(|_| !missing.is_empty()) {
            self.queue_write(Stage::Votes, id, || {
                let keyed: Vec<_> = rules
                    .select_rule_indexes(false)
                    .iter()
                    .map(|rule| RuleVotes { condition_hash: rules.condition_hash(*rule), rows: columns[*rule].clone() })
                    .collect();
                keyed.into_batch(Stage::Votes.compute_key(batch.content_hash), batch.len())
            })?;
        }
        Ok(columns)
    }

    /// Returns the votes of all `rules` on `rows`, which must be ascending.
    pub fn compute_votes(&self, batch: &CandidateBatch, rules: &RuleSet, rows: &[usize]) -> Result<LabelMatrix> {
        let (mut columns, graph_rules) = (self.compute_text_votes(batch, rules)?, rules.select_rule_indexes(true));
        if !graph_rules.is_empty() {
            let selected = rows.iter().map(|row| batch.candidates.rows[*row]).collect();
            let selected = Candidates { sentences: batch.candidates.sentences.clone(), rows: selected };
            let computed_columns = rules.apply_rules(
                &graph_rules,
                (&batch.articles, &selected),
                self.get_curated_graph()?,
                &self.context,
            )?;
            for (rule, column) in graph_rules.into_iter().zip(computed_columns) {
                columns[rule] = column.into_iter().map(|index| rows[index as usize] as u32).collect();
            }
        }
        let (all_votes, mut votes) = (LabelMatrix::from_columns(batch.len(), &columns), LabelMatrix::default());
        rows.iter().for_each(|row| votes.push(all_votes.get_row(*row).iter().copied()));
        Ok(votes)
    }

    fn get_curated_graph(&self) -> Result<&Graph> {
        let without_accepted = || {
            let mut graph = self.graph.clone();
            for edge in self.graph.find_accepted_edges()? {
                self.context.check_cancelled()?;
                graph.delete_edge(edge)?;
            }
            Ok(graph)
        };
        self.curated_graph.get_or_init(without_accepted).as_ref().map_err(Clone::clone)
    }

    /// The result is cached for the process, so that repeated `EXTRACT ... FROM` calls do not recompile the rules.
    pub fn compile_trained_rules(&self, trained: &TrainedExtractor) -> Result<Arc<RuleSet>> {
        let name = format!("rules/{}", self.extractor.name);
        // Compiled patterns and their match caches dominate the size.
        const BYTES_PER_RULE: usize = 32 << 10;
        self.graph.get_or_build_derived(
            &name,
            trained.version,
            |_| trained.rules.len() * BYTES_PER_RULE,
            || RuleSet::compile(&trained.rules, &self.graph, &self.context),
        )
    }

    /// Returns the scores of the stored batch `id`. The batch is not loaded if its stored scores are current.
    pub fn load_scores(&self, id: BatchId, trained: &TrainedExtractor) -> Result<Vec<ScoredCandidate>> {
        if let Some((_, content_hash)) = self.get_batch_summary(id)?
            && let Some(scores) = self.read_if_current::<Vec<ScoredCandidate>>(
                Stage::Scores,
                id,
                compute_fingerprint((content_hash, trained.version)),
            )?
            && scores.first().is_none_or(|scored| scored.article_key != 0)
        {
            return Ok(scores);
        }
        self.score_batch(&self.load_batch(id)?, trained)
    }

    pub fn score_batch(&self, batch: &CandidateBatch, trained: &TrainedExtractor) -> Result<Vec<ScoredCandidate>> {
        let input_hash = compute_fingerprint((batch.content_hash, trained.version));
        let stored = batch.id.map(|id| self.read_if_current::<Vec<ScoredCandidate>>(Stage::Scores, id, input_hash));
        if let Some(mut scores) = stored.transpose()?.flatten() {
            // Version 0.1.0 did not store the keys of articles.
            for (row, scored) in scores.iter_mut().enumerate().filter(|(_, scored)| scored.article_key == 0) {
                scored.article_key = batch.compute_article_key(row);
            }
            return Ok(scores);
        }
        let votes = LabelMatrix::from_columns(
            batch.len(),
            &self.compute_text_votes(batch, &*self.compile_trained_rules(trained)?)?,
        );
        let views: Vec<CandidateView> = (0..batch.len()).map(|row| batch.get_candidate_view(row)).collect();
        let sentence_scores = trained.model.score_candidates(&views, &votes, &self.context)?;
        let scores = views.iter().zip(sentence_scores).enumerate().map(|(row, (view, score))| ScoredCandidate {
            source: view.source.node,
            target: view.target.node,
            score,
            article_shift: 0.0,
            article_key: batch.compute_article_key(row),
            date: pack_date(view.article.date.as_deref()),
            label: batch.imported_labels.as_ref().and_then(|labels| labels[row]),
        });
        let mut scores = Vec::from_iter(scores);
        if let Some(article_model) = &trained.model.article_model {
            self.shift_by_articles(batch, article_model, &mut scores)?;
        }
        if let Some(id) = batch.id {
            self.queue_scores(id, batch, trained, &scores)?;
        }
        Ok(scores)
    }

    /// Queues `scores`, which were computed for the stored batch `id`.
    pub fn queue_scores(
        &self,
        id: BatchId,
        batch: &CandidateBatch,
        trained: &TrainedExtractor,
        scores: &[ScoredCandidate],
    ) -> Result<()> {
        let key = Stage::Scores.compute_key(compute_fingerprint((batch.content_hash, trained.version)));
        self.queue_write(Stage::Scores, id, || scores.to_vec().into_batch(key, scores.len()))
    }

    pub fn score_batches(&mut self, batches: &[BatchId], trained: &TrainedExtractor) -> Result<()> {
        self.map_batches("Scoring candidates", batches, |pipeline, id| pipeline.load_scores(id, trained).map(drop))
            .map(drop)
    }

    /// Returns the scores of the stored batch `id`, with the labels from `LABEL CANDIDATE` applied.
    pub fn load_labelled_scores(&self, id: BatchId, trained: &TrainedExtractor) -> Result<Vec<ScoredCandidate>> {
        let mut scores = self.load_scores(id, trained)?;
        if self
            .get_stage_store(Stage::Labels)
            .get_metadata(id.storage_index())?
            .is_some_and(|metadata| metadata.item_count > 0)
        {
            scores
                .iter_mut()
                .zip(self.load_labels(&self.load_batch(id)?)?)
                .for_each(|(scored, label)| scored.label = label);
        }
        Ok(scores)
    }

    /// Returns each candidate's label. A label from `LABEL CANDIDATE` overrides an imported one.
    pub fn load_labels(&self, batch: &CandidateBatch) -> Result<Vec<Option<bool>>> {
        let mut labels = batch.imported_labels.clone().unwrap_or_else(|| vec![None; batch.len()]);
        let manual_labels = batch.id.map(|id| self.read_stage::<ManualLabels>(Stage::Labels, id)).transpose()?;
        if let Some(manual_labels) = manual_labels.filter(|manual_labels| !manual_labels.is_empty()) {
            for (row, label) in labels.iter_mut().enumerate() {
                self.context.check_cancelled()?;
                *label = manual_labels.get(&batch.candidate_id(row)).copied().unwrap_or(*label);
            }
        }
        Ok(labels)
    }
}
