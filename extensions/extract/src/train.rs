//! `TRAIN EXTRACTOR`: applies the rules, fits the model on a sample, scores every candidate, and sets the cutoff.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use surmise_common::{Device, Error, ErrorKind, Result, parse_options};
use surmise_ext_support::statements::format_options_clause;
use surmise_extract::literature::SentenceEvidence;
use surmise_extract::{CandidateExample, ExtractionModel, ScoredPair, compute_equal_error_cutoff};
use surmise_query::command::{CommandContext, ResultTable};
use surmise_query::datum::Datum;
use xxhash_rust::xxh3::xxh3_64;

use crate::definition::Extractor;
use crate::fingerprint::compute_fingerprint;
use crate::operator::extract_stored_edges;
use crate::packs::is_built_in;
use crate::rules::RuleSet;
use crate::sample::TrainingSample;
use crate::stages::ExtractionPipeline;
use crate::train_options::{Cutoff, CutoffMethod, TrainOptions};
use crate::trained::TrainedExtractor;

/// The estimated memory of one entry in the map of `score_pairs`.
const PAIR_ENTRY_BYTES: usize = 40;

/// Trains `name` with the options of its last training, if any.
pub(crate) fn retrain_extractor(name: &str, run: CommandContext) -> Result<ResultTable> {
    let graph = run.transaction.graph();
    let options = match Extractor::get_by_name(graph, name)?.load_trained(graph) {
        Ok(trained) => trained.map(|trained| trained.options.clone()).unwrap_or_default(),
        Err(error) if error.kind() == ErrorKind::Damaged => {
            run.context
                .emit_notice(&format!("the last training of `{name}` cannot be read, so the default options apply"));
            Default::default()
        }
        Err(error) => return Err(error),
    };
    if !options.is_empty() {
        let clause = format_options_clause(&options);
        run.context
            .emit_notice(&format!("`{name}` is trained as before, with{clause}. OPTIONS {{}} gives the defaults"));
    }
    train_extractor(name, CommandContext { options, ..run })
}

pub(crate) fn train_extractor(name: &str, run: CommandContext) -> Result<ResultTable> {
    let CommandContext { transaction, context, options: mut raw_options, .. } = run;
    let options: TrainOptions = parse_options(raw_options.clone())?;
    raw_options.shift_remove(Device::OPTION_KEY);
    let extractor = Extractor::get_by_name(transaction.graph(), name)?;
    let mut pipeline = options.create_pipeline(transaction.graph(), extractor.clone(), context)?;
    let (mut settings, rules) =
        (options.build_settings(&pipeline)?, RuleSet::compile(&extractor.rules, &pipeline.graph, &pipeline.context)?);

    let mut sample = TrainingSample::draw_from_corpus(&mut pipeline, &rules, &options, true)?;
    if !options.labels {
        sample.examples.iter_mut().for_each(|example| example.label = None);
        sample.labelled_sentences.clear();
    }
    sample.prepare_training(&pipeline, &options, &mut settings)?;
    if settings.known_edges {
        let pair_count =
            sample.examples.iter().filter(|example| example.curated).map(|example| example.pair).unique().count();
        context.emit_notice(&format!(
            "`{name}` has no rules, so it learns from the sentences of {pair_count} known edges"
        ));
    } else if settings.pack.is_none() && extractor.description.is_none() {
        warn_on_one_sided_votes(&sample, &pipeline);
    }
    warn_on_unused_rules(&sample, &rules, &pipeline);
    let proper_names = pipeline.linker.settings.proper_names;
    let inferred = extractor.relation.labels.iter().zip(proper_names).filter(|_| options.proper_names.is_none());
    for (label, _) in inferred.filter(|(_, proper)| *proper).dedup() {
        context.emit_notice(&format!(
            "the articles write :{label} names with capitals, so the same words in lower case match no node. \
             OPTIONS {{proper_names: []}} ignores case"
        ));
    }
    let labeling_functions = rules.labeling_functions();
    let model = {
        let _task = context.start_task("Training", None);
        ExtractionModel::train(&sample.examples, &labeling_functions, &settings, context)?
    };
    if settings.stance && !model.uses_stance() {
        context.emit_notice(&format!("most positive examples of `{name}` are denials, so denials are not marked down"));
    }
    let (candidate_count, labelled, labelled_sentences) =
        (sample.candidate_count, sample.labelled_count(), sample.labelled_sentences);
    drop(sample.examples);
    let version = compute_fingerprint((
        xxh3_64(&model.to_record()?.to_bytes()?),
        (0..labeling_functions.len()).map(|rule| rules.condition_hash(rule)).collect::<Vec<_>>(),
    ));
    let mut trained = TrainedExtractor {
        rules: extractor.rules.clone(),
        labeling_functions,
        model,
        cutoff: 0.0,
        linking: pipeline.linker.settings.clone(),
        version,
        options: raw_options,
        labelled_sentences,
    };

    let pairs = score_pairs(&mut pipeline, &trained)?;
    trained.cutoff = match options.get_cutoff() {
        Cutoff::Probability(cutoff) => cutoff,
        Cutoff::Method(CutoffMethod::EqualError) => compute_equal_error_cutoff(pairs.clone()),
    };
    let extracted = extract_stored_edges(&pipeline, &trained)?;
    let is_curated = extracted.edges.iter().map(|edge| extractor.relation.is_curated(&pipeline.graph, edge.pair));
    let recalled_count = is_curated.process_results(|flags| flags.filter(|is_curated| *is_curated).count())?;
    let result = ResultTable::from_single_row([
        ("extractor", name.into()),
        ("candidates", candidate_count.into()),
        ("labelled", labelled.into()),
        ("rules", trained.rules.len().into()),
        ("pairs", pairs.len().into()),
        ("curated", Datum::from(pairs.iter().filter(|pair| pair.is_curated).count())),
        ("cutoff", crate::conversion::probability_to_datum(trained.cutoff)),
        ("recalled", recalled_count.into()),
        ("added", (extracted.edges.len() - recalled_count).into()),
    ]);
    if settings.encoder.is_some() {
        context
            .emit_notice(&format!("the encoder's weight in a score is {:.0}%", 100.0 * trained.model.encoder_weight()));
    }

    let graph = transaction.graph_for_write()?;
    if Extractor::find_by_name(graph, name)?.is_none_or(|current| {
        (&current.relation, &current.description) != (&extractor.relation, &extractor.description)
    }) {
        return Err(Error::new(
            ErrorKind::Busy,
            format!("the extractor `{name}` was dropped while it was being trained"),
        ));
    }
    extractor.store_trained(graph, &trained)?;
    pipeline.write_pending(graph)?;
    Ok(result)
}

fn warn_on_one_sided_votes(sample: &TrainingSample, pipeline: &ExtractionPipeline) {
    let Extractor { name, rules, .. } = &*pipeline.extractor;
    for vote in [true, false] {
        let has_vote = |example: &CandidateExample| {
            example.label == Some(vote) || example.votes.iter().any(|rule| rules[*rule as usize].vote == vote)
        };
        if !sample.examples.iter().any(has_vote) {
            pipeline.context.emit_notice(&format!(
                "warning: no rule of `{name}` voted {vote} on any candidate, so its probabilities are unreliable. \
                 Add one with CREATE RULE {name}.name VOTE {vote} WHEN ..."
            ));
        }
    }
}

/// Built-in rules cover many text domains, and a function has one rule for each vote value, so both are exempt.
fn warn_on_unused_rules(sample: &TrainingSample, compiled: &RuleSet, pipeline: &ExtractionPipeline) {
    let Extractor { name, rules, .. } = &*pipeline.extractor;
    let mut is_exempt: Vec<bool> = (0..rules.len()).map(|rule| compiled.calls_function(rule)).collect();
    sample.examples.iter().flat_map(|example| &*example.votes).for_each(|rule| is_exempt[*rule as usize] = true);
    let unused_rules = rules.iter().zip(is_exempt).filter(|(rule, is_exempt)| !is_exempt && !is_built_in(rule));
    let unused_rules = unused_rules.map(|(rule, _)| &rule.name).join(", ");
    if !unused_rules.is_empty() {
        pipeline.context.emit_notice(&format!(
            "these rules of `{name}` never voted: {unused_rules}. CALL candidates('{name}') shows their input, and \
             `=~` must match a whole string"
        ));
    }
}

/// Scores every candidate, and returns their distinct pairs, each with the probability of its best sentence.
fn score_pairs(pipeline: &mut ExtractionPipeline, trained: &TrainedExtractor) -> Result<Vec<ScoredPair>> {
    let batches = pipeline.list_batches();
    pipeline.score_batches(&batches, trained)?;
    let relation = &pipeline.extractor.relation;
    let (mut best_by_pair, mut memory) = (FxHashMap::default(), pipeline.context.reserve_memory(0)?);
    for id in batches {
        pipeline.context.check_cancelled()?;
        let previous_len = best_by_pair.len();
        for scored in pipeline.load_scores(id, trained)? {
            let best = best_by_pair.entry(relation.canonicalize_pair(scored.source, scored.target)).or_insert(0f32);
            *best = best.max(SentenceEvidence::new(scored.score, scored.article_shift, None).probability);
        }
        memory.grow(PAIR_ENTRY_BYTES * (best_by_pair.len() - previous_len))?;
    }
    best_by_pair
        .into_iter()
        .map(|(pair, probability)| {
            pipeline.context.check_cancelled()?;
            Ok(ScoredPair { probability, is_curated: relation.is_curated(&pipeline.graph, pair)? })
        })
        .collect()
}
