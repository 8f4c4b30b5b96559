//! `EVALUATE EXTRACTOR`: on a file of labelled candidates, or by refitting on a split of the stored ones.

use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Map;
use surmise_common::{ColumnSpec, Error, ExecutionContext, Result, parse_options};
use surmise_ext_support::curves::{CURVE_COLUMNS, calibration_to_datum, curve_to_datum};
use surmise_extract::evaluation::{
    Areas, CrossValidator, HeldOutScores, LabelCounts, METHODS, RuleSampling, compute_metrics, has_both_labels,
    sample_rules,
};
use surmise_extract::{LabelingFunctionInfo, hash_sentence};
use surmise_kernels::create_rng;
use surmise_query::Host;
use surmise_query::command::{CommandContext, ResultTable};
use surmise_query::datum::Datum;
use surmise_query::lookup::find_nodes_by_id;
use surmise_storage::NodeId;

use crate::batches::CandidateBatch;
use crate::definition::Extractor;
use crate::imported::ImportedCandidate;
use crate::rules::RuleSet;
use crate::sample::{TrainingSample, build_examples};
use crate::stages::ExtractionPipeline;
use crate::train_options::TrainOptions;

/// The evaluation options. All other keys are training options.
#[derive(Default, Deserialize)]
#[serde(default)]
struct EvaluateOptions {
    /// The number of cross-validation folds, which replace the 70/20/10 split.
    folds: Option<u32>,
    /// The paper's rule-reuse experiment: uses the rules that read the graph, plus `size` sampled from these names.
    pool: Option<Vec<String>>,
    size: usize,
    draws: Option<u64>,
    curves: bool,
}

const EVALUATE_OPTION_KEYS: [&str; 5] = ["folds", "pool", "size", "draws", "curves"];

const COLUMNS: [&str; 15] = [
    "method",
    "split",
    "auroc",
    "auroc_low",
    "auroc_high",
    "aupr",
    "aupr_low",
    "aupr_high",
    "truth",
    "candidates",
    "positives",
    "left_out",
    "labels_needed",
    "curated_recall",
    "uncurated_rate",
];

/// The outcomes of every run on one split of the candidates.
struct SplitOutcomes {
    name: &'static str,
    runs: Vec<HeldOutScores>,
}

pub(crate) fn evaluate_extractor(name: &str, run: CommandContext) -> Result<ResultTable> {
    let (graph, context, path) = (run.transaction.graph(), run.context, run.parse_path()?);
    let extractor = Extractor::get_by_name(graph, name)?;
    let unsupported_key = run.options.keys().find(|key| path.is_some() && *key != "curves");
    if let Some(key) = unsupported_key {
        return Err(Error::query(format!("option `{key}`: with ON the extractor is evaluated as it was trained")));
    }
    let (evaluate_options, train_overrides): (Map<_, _>, Map<_, _>) =
        run.options.into_iter().partition(|(key, _)| EVALUATE_OPTION_KEYS.contains(&key.as_str()));
    let evaluate_options: EvaluateOptions = parse_options(evaluate_options)?;
    if let Some(path) = path {
        let (outcomes, excluded_count) =
            evaluate_on_file(&ExtractionPipeline::new(graph, extractor, context)?, &path, run.host)?;
        return build_report(
            vec![SplitOutcomes { name: "file", runs: vec![outcomes] }],
            true,
            excluded_count,
            evaluate_options.curves,
            context,
        );
    }
    let mut train_options = extractor.load_trained(graph)?.map(|last| last.options.clone()).unwrap_or_default();
    train_options.extend(train_overrides);
    let options: TrainOptions = parse_options(train_options)?;
    let (splits, has_labels) =
        refit_and_evaluate(&mut options.create_pipeline(graph, extractor, context)?, &evaluate_options, &options)?;
    build_report(splits, has_labels, 0, evaluate_options.curves, context)
}

fn refit_and_evaluate(
    pipeline: &mut ExtractionPipeline,
    evaluate_options: &EvaluateOptions,
    options: &TrainOptions,
) -> Result<(Vec<SplitOutcomes>, bool)> {
    if evaluate_options.folds.is_some_and(|folds| !(2..=100).contains(&folds)) || evaluate_options.draws == Some(0) {
        return Err(Error::query("option `folds` must be from 2 to 100, and `draws` at least 1"));
    }
    if evaluate_options.curves && evaluate_options.pool.is_some() {
        return Err(Error::query("option `curves` shows one run, so it cannot be combined with `pool`"));
    }
    let mut settings = options.build_settings(pipeline)?;
    let rules = RuleSet::compile(&pipeline.extractor.rules, &pipeline.graph, &pipeline.context)?;
    let mut sample = TrainingSample::draw_from_corpus(pipeline, &rules, options, true)?;
    sample.prepare_training(pipeline, options, &mut settings)?;
    let context = &pipeline.context;
    let run = |examples: &[_], labeling_functions: &[LabelingFunctionInfo]| {
        let validator =
            CrossValidator { examples, labeling_functions, settings: &settings, use_labels: options.labels };
        evaluate_options.folds.map_or_else(
            || validator.evaluate_splits(context),
            |folds| Ok(vec![validator.cross_validate(folds, context)?]),
        )
    };
    let runs = match &evaluate_options.pool {
        None if evaluate_options.size > 0 || evaluate_options.draws.is_some() => {
            return Err(Error::query("the options `size` and `draws` need `pool`, a list of rule names to draw from"));
        }
        None => vec![run(&sample.examples, &rules.labeling_functions())?],
        Some(names) => {
            let pool = names.iter().map(|name| pipeline.extractor.get_rule_index(name)).collect::<Result<Vec<_>>>()?;
            let _memory = context.reserve_memory(evaluate_options.size.saturating_mul(sample.examples.len()))?;
            let draw = |draw: u64| {
                let choice =
                    RuleSampling { fixed: &rules.select_rule_indexes(true), pool: &pool, size: evaluate_options.size };
                let (examples, labeling_functions) = sample_rules(
                    &sample.examples,
                    &rules.labeling_functions(),
                    choice,
                    &mut create_rng(settings.seed, draw),
                );
                run(&examples, &labeling_functions)
            };
            (0..evaluate_options.draws.unwrap_or(50)).into_par_iter().map(draw).collect::<Result<_>>()?
        }
    };
    let names: &[&str] = if evaluate_options.folds.is_some() { &["folds"] } else { &CrossValidator::SPLIT_NAMES };
    let to_split_outcomes = |(index, name): (usize, &&'static str)| SplitOutcomes {
        name,
        runs: runs.iter().map(|run| run[index].clone()).collect(),
    };
    Ok((names.iter().enumerate().map(to_split_outcomes).collect(), has_both_labels(&sample.examples)))
}

/// Scores the file at `path`. Also returns the number of rows excluded because training used their sentences' labels.
fn evaluate_on_file(pipeline: &ExtractionPipeline, path: &str, host: &dyn Host) -> Result<(HeldOutScores, usize)> {
    let trained = pipeline.extractor.require_trained(&pipeline.graph)?;
    let mut candidates = read_labelled_candidates(pipeline, path, host)?;
    let row_count = candidates.len();
    candidates.retain(|candidate| trained.labelled_sentences.binary_search(&hash_sentence(&candidate.text)).is_err());
    let excluded_count = row_count - candidates.len();
    if excluded_count > 0 {
        pipeline.context.emit_notice(&format!(
            "{excluded_count} of {row_count} rows were excluded, because training used their labels"
        ));
    }
    let batch = CandidateBatch::from_imported(candidates, &pipeline.linker);
    let builder = trained.model.create_example_builder();
    let examples = build_examples(
        pipeline,
        &batch,
        &*pipeline.compile_trained_rules(&trained)?,
        &Vec::from_iter(0..batch.len()),
        builder,
    )?;
    let mut outcomes = HeldOutScores::default();
    outcomes.score_examples(&trained.model, &trained.labeling_functions, &examples, &pipeline.context)?;
    Ok((outcomes, excluded_count))
}

fn read_labelled_candidates(
    pipeline: &ExtractionPipeline,
    path: &str,
    host: &dyn Host,
) -> Result<Vec<ImportedCandidate>> {
    let names = ImportedCandidate::COLUMNS.map(|name| [name]);
    let columns = names.each_ref().map(|names| ColumnSpec { names, required: names[0] != "candidate_id" });
    let mut candidates = Vec::new();
    let mut memory = pipeline.context.reserve_memory(0)?;
    host.read_columns(path, &columns, &pipeline.context, &mut |_| None, &mut |cells| {
        let cells = std::array::from_fn(|column| cells[column]);
        let candidate = ImportedCandidate::from_cells(cells, |endpoint, id| resolve_endpoint(pipeline, endpoint, id))?;
        memory.grow(16 * candidate.text.len())?;
        candidates.push(candidate);
        Ok(())
    })?;
    Ok(candidates)
}

fn resolve_endpoint(pipeline: &ExtractionPipeline, endpoint: usize, id: &str) -> Result<NodeId> {
    let nodes = find_nodes_by_id(&pipeline.graph, id)?;
    let label = &pipeline.extractor.relation.labels[endpoint];
    let not_found_error = || Error::data(format!("no :{label} node has the id {id:?}. Import that node first"));
    nodes.into_iter().find(|node| pipeline.linker.endpoint_nodes(endpoint).contains(*node)).ok_or_else(not_found_error)
}

fn build_report(
    splits: Vec<SplitOutcomes>,
    has_labels: bool,
    excluded_count: usize,
    curves: bool,
    context: &ExecutionContext,
) -> Result<ResultTable> {
    let mut rows = Vec::new();
    if let Some(split) = splits.first().filter(|_| !has_labels) {
        context.emit_notice(&format!(
            "AUROC and AUPR need labels of both classes: label about {} random candidates, then evaluate with OPTIONS \
             {{folds: 5}}. Until then, a good extractor has a `curated_recall` well above its `uncurated_rate`",
            split.runs[0].estimate_labels_needed()
        ));
    }
    for SplitOutcomes { name, runs } in splits {
        if !has_labels {
            rows.push(build_unlabelled_row(name, &runs[0], curves));
            continue;
        }
        let LabelCounts { candidates, positives } = runs[0].count_labels();
        if positives == 0 || positives == candidates {
            let hint = if CrossValidator::SPLIT_NAMES.contains(&name) { ", or add OPTIONS {folds: 5}" } else { "" };
            context.emit_notice(&format!(
                "the {name} split has {candidates} candidates with ground truth, {positives} of them positive. \
                                 Metrics need both classes: label more{hint}"
            ));
        }
        let metrics = compute_metrics(&runs, 0, context)?;
        for (index, method) in METHODS.into_iter().enumerate() {
            let mut row: Vec<Datum> = vec![method.into(), name.into()];
            let intervals = metrics.get(index).map_or([None; 2], |&Areas { auroc, aupr }| [Some(auroc), Some(aupr)]);
            for interval in intervals {
                let bounds = interval.map(|interval| [interval.estimate, interval.low, interval.high].map(Datum::from));
                row.extend(bounds.unwrap_or([Datum::Null, Datum::Null, Datum::Null]));
            }
            row.push("labels".into());
            row.extend([candidates, positives, excluded_count].map(Datum::from));
            row.push(runs[0].estimate_labels_needed().into());
            row.resize(COLUMNS.len(), Datum::Null);
            row.extend(curves.then(|| build_extractor_curve_columns(&runs[0], index)).into_iter().flatten());
            rows.push(row);
        }
    }
    let columns = COLUMNS.into_iter().chain(CURVE_COLUMNS.into_iter().filter(|_| curves));
    Ok(ResultTable { columns: columns.map(String::from).collect(), rows })
}

/// Returns what can be known without labels: how often curated pairs and other pairs have a sentence that asserts them.
fn build_unlabelled_row(split: &str, outcomes: &HeldOutScores, curves: bool) -> Vec<Datum> {
    let summary = outcomes.summarize_pairs();
    let get_value = |column: &str| match column {
        "method" => "text only".into(),
        "split" => split.into(),
        "truth" => "curated edges".into(),
        "candidates" => summary.candidate_count.into(),
        "left_out" => 0usize.into(),
        "labels_needed" => outcomes.estimate_labels_needed().into(),
        "curated_recall" => summary.curated_recall.into(),
        "uncurated_rate" => summary.uncurated_rate.into(),
        _ => Datum::Null,
    };
    COLUMNS.into_iter().chain(CURVE_COLUMNS.into_iter().filter(|_| curves)).map(get_value).collect()
}

/// Returns one value for each of [`CURVE_COLUMNS`].
fn build_extractor_curve_columns(outcomes: &HeldOutScores, method: usize) -> [Datum; 3] {
    [
        curve_to_datum(outcomes.compute_roc_curve(method)),
        curve_to_datum(outcomes.compute_precision_recall_curve(method)),
        calibration_to_datum(outcomes.compute_calibration_bins(method)),
    ]
}
