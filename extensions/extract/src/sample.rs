//! The candidates that training and evaluation learn from.

use parking_lot::Mutex;
use surmise_common::{Error, Reservation, Result};
use surmise_extract::{CandidateExample, ExampleBuilder, Teacher, TrainingSettings, hash_sentence};
use surmise_kernels::{hash_pair, hash_to_unit_interval};

use crate::batches::CandidateBatch;
use crate::definition::Extractor;
use crate::feedback::EdgeFeedback;
use crate::rules::RuleSet;
use crate::stages::ExtractionPipeline;
use crate::stores::read_article_batch;
use crate::train_options::TrainOptions;

/// With this many labels, an extractor without rules no longer learns from known edges, which are less reliable.
const MAX_LABELS_WITH_KNOWN_EDGES: usize = 100;

/// Every candidate with a label or a decision on its edge, plus a sample of the others, bounded by the option `sample`.
pub(crate) struct TrainingSample {
    pub examples: Vec<CandidateExample>,
    /// The number of candidates before sampling.
    pub candidate_count: usize,
    /// The keys of the labelled sentences, sorted.
    pub labelled_sentences: Vec<u64>,
    _memory: Reservation,
}

impl TrainingSample {
    pub fn draw_from_corpus(
        pipeline: &mut ExtractionPipeline,
        rules: &RuleSet,
        options: &TrainOptions,
        include_text_features: bool,
    ) -> Result<Self> {
        let batches = pipeline.list_batches();
        let candidate_count: usize = pipeline
            .map_batches("Finding candidates", &batches, ExtractionPipeline::count_candidates)?
            .into_iter()
            .sum();
        let (sampling_fraction, memory) =
            (options.sample as f32 / candidate_count as f32, Mutex::new(pipeline.context.reserve_memory(0)?));
        let extractor = pipeline.extractor.clone();
        let feedback = EdgeFeedback::load(&pipeline.graph, &extractor.relation, &pipeline.context)?;
        let batch_samples = pipeline.map_batches("Applying rules", &batches, |pipeline, id| {
            let batch = pipeline.load_batch(id)?;
            let (labels, decisions) = (pipeline.load_labels(&batch)?, feedback.label_batch(&batch));
            let is_sampled = |row: usize| {
                hash_to_unit_interval(options.seed, hash_pair(id.storage_index().into(), row as u64))
                    < sampling_fraction
            };
            let rows: Vec<usize> =
                (0..batch.len()).filter(|row| labels[*row].or(decisions[*row]).is_some() || is_sampled(*row)).collect();
            let builder = ExampleBuilder::new(
                include_text_features && options.uses_ngrams(),
                include_text_features && (options.encoder.is_some() || extractor.description.is_some()),
            );
            let mut examples = build_examples(pipeline, &batch, rules, &rows, builder)?;
            for (example, row) in examples.iter_mut().zip(&rows).filter(|_| options.labels) {
                example.feedback = decisions[*row];
            }
            let bytes = examples.iter().map(CandidateExample::estimate_memory_bytes).sum();
            memory
                .lock()
                .grow(bytes)
                .map_err(|error| error.at(format_args!("option `sample` is {}", options.sample)))?;
            let labelled = rows.into_iter().filter(|row| labels[*row].is_some());
            let hash_row =
                |row| pipeline.context.check_cancelled().map(|()| hash_sentence(batch.get_candidate_view(row).text));
            Ok((examples, labelled.map(hash_row).collect::<Result<Vec<_>>>()?))
        })?;
        let (mut examples, mut labelled_sentences) = (Vec::new(), Vec::new());
        for (batch_examples, sentences) in batch_samples {
            examples.extend(batch_examples);
            labelled_sentences.extend(sentences);
        }
        labelled_sentences.sort_unstable();
        Ok(Self { examples, candidate_count, labelled_sentences, _memory: memory.into_inner() })
    }

    pub fn labelled_count(&self) -> usize {
        self.labelled_sentences.len()
    }

    /// Checks that there is something to learn from, has the teacher label a sample if there is a description, and
    /// decides whether `settings` learn from known edges.
    pub fn prepare_training(
        &mut self,
        pipeline: &ExtractionPipeline,
        options: &TrainOptions,
        settings: &mut TrainingSettings,
    ) -> Result<()> {
        let Extractor { rules, description, .. } = &*pipeline.extractor;
        let description = description.as_deref().filter(|_| options.teacher_sample > 0);
        let has_supervision = !rules.is_empty() || settings.pack.is_some() || description.is_some();
        settings.known_edges = !has_supervision
            && settings.ngrams
            && (self.labelled_count() < MAX_LABELS_WITH_KNOWN_EDGES || !options.labels)
            && self.examples.iter().any(|example| example.curated);
        self.require_training_data(pipeline, has_supervision || settings.known_edges)?;
        let Some(description) = description else { return Ok(()) };
        // An unreadable earlier training only costs the cache.
        let previous = pipeline.extractor.load_trained(&pipeline.graph).ok().flatten();
        let previous = previous.filter(|previous| {
            previous
                .options
                .get("teacher")
                .map_or(options.teacher == TrainOptions::default().teacher, |model| *model == options.teacher)
        });
        let cached_scores = previous.as_ref().map(|previous| previous.model.teacher_scores());
        Teacher { model: &options.teacher, description, sample_size: options.teacher_sample, cached_scores }
            .label_examples(&mut self.examples, options.seed, &pipeline.context)
    }

    /// Returns an error with a hint if there are no candidates, or neither `has_supervision` nor labels.
    fn require_training_data(&self, pipeline: &ExtractionPipeline, has_supervision: bool) -> Result<()> {
        let Extractor { name, relation, .. } = &*pipeline.extractor;
        let [source, target] = &relation.labels;
        let cause = if pipeline.get_source_stores().iter().all(|store| store.item_count() == 0) {
            "has no candidates: there are no articles. Run IMPORT ARTICLES or IMPORT CANDIDATES".to_owned()
        } else if self.candidate_count == 0 {
            let first_batch = read_article_batch(pipeline.get_source_stores()[0], 0)?;
            let hint = if first_batch.iter().any(|article| article.is_annotated) {
                "CALL unresolved_mentions() lists the ids that resolve to no node, and IMPORT ALIASES maps them to nodes"
            } else {
                "Plain text must spell out a node's `name` property or one of its aliases. Give short forms and other \
                 spellings with IMPORT ALIASES, from a table of `entity` and `alias`"
            };
            format!("has no candidates: no sentence names both a :{source} and a :{target} node. {hint}")
        } else if !has_supervision && self.labelled_count() == 0 {
            format!(
                "has no rules, labels, description or known edges to learn from. Add a rule with CREATE RULE \
                 {name}.name VOTE true WHEN ..., label what CALL candidates_to_label('{name}') offers, or create some \
                 :{} edges whose nodes share a sentence",
                relation.edge_type
            )
        } else {
            return Ok(());
        };
        Err(Error::data(format!("the extractor `{name}` {cause}")))
    }
}

/// Converts `rows` of `batch` to examples for training or evaluation.
pub(crate) fn build_examples(
    pipeline: &ExtractionPipeline,
    batch: &CandidateBatch,
    rules: &RuleSet,
    rows: &[usize],
    mut builder: ExampleBuilder,
) -> Result<Vec<CandidateExample>> {
    let (votes, labels) = (pipeline.compute_votes(batch, rules, rows)?, pipeline.load_labels(batch)?);
    let example = |(row, votes): (&usize, &[u32])| {
        pipeline.context.check_cancelled()?;
        let view = batch.get_candidate_view(*row);
        let mut example = builder.build_example(&view, votes);
        example.label = labels[*row];
        example.group = batch.compute_article_key(*row);
        example.curated =
            pipeline.extractor.relation.is_curated(&pipeline.graph, [view.source.node, view.target.node])?;
        Ok(example)
    };
    rows.iter().zip(votes.iter()).map(example).collect()
}
