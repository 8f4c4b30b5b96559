//! The procedures that list candidates: all of them, or those whose labels would teach the most.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use surmise_common::Result;
use surmise_extract::{CandidateAnalysis, Effect, Field, Stance};
use surmise_kernels::{hash_to_unit_interval, sigmoid};
use surmise_query::datum::{Datum, Type};
use surmise_query::procedure::Invocation;

use crate::batches::BatchId;
use crate::conversion::probability_to_datum;
use crate::labels::id_to_datum;
use crate::rules::RuleSet;
use crate::stages::ExtractionPipeline;
use crate::trained::TrainedExtractor;

pub(super) const CANDIDATE_COLUMNS: [(&str, Type); 15] = [
    ("id", Type::Any),
    ("source", Type::Node),
    ("target", Type::Node),
    ("text", Type::String),
    ("source_span", Type::List),
    ("target_span", Type::List),
    ("article", Type::String),
    ("label", Type::Bool),
    ("masked", Type::String),
    ("votes", Type::Map),
    ("label_model", Type::Float),
    ("probability", Type::Float),
    ("text_probability", Type::Float),
    ("stance", Type::String),
    ("effect", Type::String),
];
const MASKED_COLUMN: usize = 8;
const VOTES_COLUMN: usize = 9;
const SCORE_COLUMNS: std::ops::Range<usize> = 10..13;
const ANALYSIS_COLUMNS: std::ops::Range<usize> = 13..15;
const DEFAULT_CANDIDATES_TO_LABEL: usize = 20;
/// Before training, a candidate of a curated pair is this much likelier to be offered, since few others are positive.
const CURATED_SAMPLING_WEIGHT: f32 = 5.0;
/// A candidate is half as likely to be offered if this many words lie between its mentions.
const HALF_WEIGHT_DISTANCE: f32 = 8.0;

/// Builds the rows of `candidates()`. Votes come from the current rules, and scores from the last training.
struct CandidateRowBuilder {
    pipeline: ExtractionPipeline,
    rules: RuleSet,
    trained: Option<Arc<TrainedExtractor>>,
    projected: Vec<bool>,
}

impl CandidateRowBuilder {
    fn new(call: &Invocation) -> Result<Self> {
        let pipeline = ExtractionPipeline::from_invocation(call)?;
        let rules = RuleSet::compile(&pipeline.extractor.rules, call.graph, call.context)?;
        Ok(Self {
            rules,
            trained: pipeline.extractor.load_trained(call.graph)?,
            pipeline,
            projected: call.projected.to_vec(),
        })
    }

    /// Returns the `selected` rows (ascending) of the batch `id`, or all rows if `selected` is `None`.
    fn build_rows(&self, id: BatchId, selected: Option<Vec<usize>>) -> Result<Vec<Vec<Datum>>> {
        let Self { pipeline, projected, .. } = self;
        pipeline.context.check_cancelled()?;
        let batch = pipeline.load_batch(id)?;
        let (selected, labels) =
            (selected.unwrap_or_else(|| (0..batch.len()).collect()), pipeline.load_labels(&batch)?);
        let to_row = |row: &usize| {
            pipeline.context.check_cancelled()?;
            let view = batch.get_candidate_view(*row);
            let mentions = [view.source, view.target];
            let mut values = vec![id_to_datum(batch.candidate_id(*row))];
            values.extend(mentions.map(|mention| Datum::Node(mention.node)));
            values.push(view.text.into());
            values.extend(mentions.map(|mention| Datum::from_iter(mention.span.to_char_offsets(view.text))));
            values.extend([batch.article_id(*row).into(), labels[*row].into()]);
            values.push(projected[MASKED_COLUMN].then(|| view.get_field(Field::Masked).into_owned()).into());
            values.resize(CANDIDATE_COLUMNS.len(), Datum::Null);
            if projected[ANALYSIS_COLUMNS].contains(&true) {
                let CandidateAnalysis { stance, effect, .. } = CandidateAnalysis::new(&view);
                values[ANALYSIS_COLUMNS]
                    .clone_from_slice(&[stance.get_name().into(), effect.map(Effect::get_name).into()]);
            }
            Ok(values)
        };
        let mut rows: Vec<Vec<Datum>> = selected.iter().map(to_row).collect::<Result<_>>()?;
        if projected[VOTES_COLUMN] {
            for (row, votes) in rows.iter_mut().zip(pipeline.compute_votes(&batch, &self.rules, &selected)?.iter()) {
                let rules = votes.iter().map(|rule| &pipeline.extractor.rules[*rule as usize]);
                row[VOTES_COLUMN] = Datum::from_entries(rules.map(|rule| (rule.name.as_str(), rule.vote.into())));
            }
        }
        if let Some(trained) = self.trained.as_ref().filter(|_| projected[SCORE_COLUMNS].contains(&true)) {
            let scores = pipeline.score_batch(&batch, trained)?;
            let votes = pipeline.compute_votes(&batch, &*pipeline.compile_trained_rules(trained)?, &selected)?;
            for ((row, votes), text_logit) in
                rows.iter_mut().zip(votes.iter()).zip(selected.iter().map(|row| scores[*row].score.logit))
            {
                let logits = [
                    trained.model.label_model().compute_logit(votes),
                    text_logit + trained.model.compute_graph_logit(votes),
                    text_logit,
                ];
                row[SCORE_COLUMNS].clone_from_slice(&logits.map(|logit| probability_to_datum(sigmoid(logit))));
            }
        }
        Ok(rows)
    }
}

pub(super) fn list_candidates(call: &mut Invocation) -> Result<()> {
    let builder = CandidateRowBuilder::new(call)?;
    for batch_ids in builder.pipeline.list_batches().chunks(2 * rayon::current_num_threads()) {
        let rows = batch_ids.par_iter().map(|id| builder.build_rows(*id, None)).collect::<Result<Vec<_>>>()?;
        for row in rows.into_iter().flatten() {
            if !(call.emit)(row)? {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// An unlabelled candidate, for uncertainty sampling.
#[derive(Clone, Copy)]
struct UncertainCandidate {
    /// The absolute logit, so that a smaller margin means a less certain prediction. Before training, a random key.
    margin: f32,
    pair: [u32; 2],
    batch: BatchId,
    row: usize,
}

/// Returns the unlabelled candidates of the batch `id`, with keys whose smallest are a weighted random sample. Plain
/// statements with near mentions weigh more, as they are likelier to be positive.
fn draw_random_keys(pipeline: &ExtractionPipeline, id: BatchId) -> Result<Vec<UncertainCandidate>> {
    let (batch, relation) = (pipeline.load_batch(id)?, &pipeline.extractor.relation);
    let labels = pipeline.load_labels(&batch)?;
    let draw_key = |row: usize| {
        pipeline.context.check_cancelled()?;
        let view = batch.get_candidate_view(row);
        let pair = relation.canonicalize_pair(view.source.node, view.target.node);
        let mut weight = 1.0 / (1.0 + view.count_words_between() as f32 / HALF_WEIGHT_DISTANCE);
        weight *= if relation.is_curated(&pipeline.graph, pair)? { CURATED_SAMPLING_WEIGHT } else { 1.0 };
        weight *= if CandidateAnalysis::new(&view).stance == Stance::Asserted { 1.0 } else { 0.5 };
        let margin = hash_to_unit_interval(id.storage_index().into(), row as u64) / weight;
        Ok(UncertainCandidate { margin, pair, batch: id, row })
    };
    (0..batch.len()).filter(|row| labels[*row].is_none()).map(draw_key).collect()
}

/// Emits the unlabelled candidates with the smallest margins, at most one for each pair.
pub(super) fn list_candidates_to_label(call: &mut Invocation) -> Result<()> {
    let count = call.get_count_argument(1, "count", DEFAULT_CANDIDATES_TO_LABEL)?;
    let builder = CandidateRowBuilder::new(call)?;
    let pipeline = &builder.pipeline;
    let select_uncertain = |unlabelled: Vec<UncertainCandidate>| -> Vec<_> {
        let sorted = unlabelled.into_iter().sorted_by(|a, b| a.margin.total_cmp(&b.margin));
        sorted.unique_by(|candidate| candidate.pair).take(count).collect()
    };
    let select_in_batch = |id: BatchId| {
        pipeline.context.check_cancelled()?;
        let Some(trained) = &builder.trained else { return draw_random_keys(pipeline, id).map(select_uncertain) };
        let scores = pipeline.load_labelled_scores(id, trained)?.into_iter().enumerate();
        let unlabelled = scores.filter(|(_, scored)| scored.label.is_none()).map(|(row, scored)| {
            let pair = pipeline.extractor.relation.canonicalize_pair(scored.source, scored.target);
            UncertainCandidate { margin: scored.score.logit.abs(), pair, batch: id, row }
        });
        Ok(select_uncertain(unlabelled.collect()))
    };
    let shortlist = pipeline.list_batches().into_par_iter().map(select_in_batch).collect::<Result<Vec<_>>>()?.concat();
    let mut by_batch: BTreeMap<BatchId, BTreeMap<usize, usize>> = BTreeMap::new();
    for (rank, candidate) in select_uncertain(shortlist).into_iter().enumerate() {
        by_batch.entry(candidate.batch).or_default().insert(candidate.row, rank);
    }
    let mut ranked = BTreeMap::new();
    for (id, ranks) in by_batch {
        ranked.extend(ranks.values().copied().zip(builder.build_rows(id, Some(ranks.keys().copied().collect()))?));
    }
    call.emit_all(ranked.into_values())
}
