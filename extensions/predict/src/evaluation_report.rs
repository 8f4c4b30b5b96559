//! The tables that `EVALUATE MODEL` returns.

use std::collections::BTreeMap;

use itertools::Itertools;
use surmise_common::{ExecutionContext, Result};
use surmise_ext_support::curves::round_metric;
use surmise_predict::{
    Evaluation, HITS_CUTOFFS, LinkQuery, RankingMetrics, TextCorpus, TrainingOptions, contrast_terms,
};
use surmise_query::command::ResultTable;
use surmise_query::datum::Datum;
use surmise_storage::{Graph, NodeId};

use crate::display_name::get_display_name;
use crate::fields::LoadedModel;
use crate::node_inputs::collect_documents;
use crate::node_map::NodeMap;

/// A model wins on a head if its recall is higher by more than this, as in the DOUBLER paper.
const MIN_RECALL_MARGIN: f64 = 0.2;
const MAX_REPORTED_TERMS: usize = 15;

pub(crate) struct EvaluatedModel {
    pub loaded: LoadedModel,
    /// Their heads are node ids.
    pub folds: Vec<Evaluation>,
}

impl EvaluatedModel {
    /// Returns the tails of `query` in the model's graph. The head and the tails are node ids.
    fn list_known_tails(&self, query: LinkQuery) -> Vec<NodeId> {
        let (graph, nodes) = (self.loaded.model().graph(), self.loaded.nodes());
        let tails = nodes.find_index(query.head).map_or(&[][..], |head| graph.get_tails(head, query.relation));
        tails.iter().map(|&tail| nodes.get_id(tail)).collect()
    }
}

fn compute_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The sample standard deviation, if there are two values or more.
fn compute_standard_deviation(values: &[f64]) -> Datum {
    let squares: f64 = values.iter().map(|value| (value - compute_mean(values)).powi(2)).sum();
    if values.len() < 2 { Datum::Null } else { round_metric((squares / (values.len() - 1) as f64).sqrt()) }
}

/// Returns a row for each model and the degree baseline, then the same rows without edges whose reverse was known.
pub(crate) fn report_by_model(
    models: &[EvaluatedModel],
    cutoffs: &[usize],
    excluded_count: usize,
    curves: bool,
) -> ResultTable {
    let has_multiple_folds = models[0].folds.len() > 1;
    let row = |name: &str, subset: &str, metrics: Vec<&RankingMetrics>, calibrated: &[Evaluation]| {
        let edges: usize = metrics.iter().map(|metrics| metrics.edge_count).sum();
        let mut row: Vec<(String, Datum)> = [
            ("model", name.into()),
            ("subset", subset.into()),
            ("edges", Datum::from(edges)),
            ("left_out", Datum::from(excluded_count)),
        ]
        .map(|(column, cell)| (column.to_owned(), cell))
        .into();
        let mut add_column = |column: String, with_deviation: bool, get_metric: &dyn Fn(&RankingMetrics) -> f64| {
            let values: Vec<f64> = metrics.iter().map(|metrics| get_metric(metrics)).collect();
            row.push((column.clone(), round_metric(compute_mean(&values))));
            row.extend(
                (with_deviation && has_multiple_folds).then(|| (column + "_sd", compute_standard_deviation(&values))),
            );
        };
        cutoffs
            .iter()
            .enumerate()
            .for_each(|(index, k)| add_column(format!("recall_at_{k}"), true, &|metrics| metrics.recall[index]));
        add_column("mrr".into(), true, &|metrics| metrics.mrr);
        add_column("target_mrr".into(), false, &|metrics| metrics.target_mrr);
        HITS_CUTOFFS
            .iter()
            .enumerate()
            .for_each(|(index, k)| add_column(format!("hits_at_{k}"), false, &|metrics| metrics.hits[index]));
        add_column("auroc".into(), true, &|metrics| metrics.auroc);
        let mut add_column = |column: &str, get_metric: fn(&Evaluation) -> f64| {
            let values: Vec<f64> = calibrated.iter().map(get_metric).collect();
            row.push((
                column.to_owned(),
                if values.is_empty() { Datum::Null } else { round_metric(compute_mean(&values)) },
            ));
        };
        add_column("calibration_error", |fold| fold.calibration_error);
        add_column("top_bin_size", |fold| fold.top_bin.count);
        add_column("top_bin_predicted", |fold| fold.top_bin.mean_probability());
        add_column("top_bin_observed", |fold| fold.top_bin.positive_fraction());
        row.extend(
            curves.then(|| crate::curves::build_model_curve_columns(&metrics, calibrated)).into_iter().flatten(),
        );
        row
    };
    let mut rows = Vec::new();
    for (subset, all_edges) in [("all", true), ("no known reverse", false)] {
        let scorers = models.iter().map(|evaluated| (&*evaluated.loaded.name, &evaluated.folds, false));
        for (name, folds, is_baseline) in scorers.chain([("degree baseline", &models[0].folds, true)]) {
            let any_reverse = folds.iter().any(|fold| fold.without_reverse.is_some());
            let metrics = folds
                .iter()
                .map(|fold| fold.without_reverse.as_ref().filter(|_| !all_edges).unwrap_or(&fold.all))
                .map(|metrics| if is_baseline { &metrics.baseline } else { &metrics.model });
            let metrics: Vec<_> = metrics.filter(|metrics| metrics.edge_count > 0).collect();
            if all_edges || any_reverse && !metrics.is_empty() {
                rows.push(row(name, subset, metrics, if all_edges && !is_baseline { folds } else { &[] }));
            }
        }
    }
    ResultTable::from_named_rows(rows)
}

/// Returns each head's test edge count, and its recall at the last cutoff, averaged over the folds that tested it.
fn summarize_heads(evaluated: &EvaluatedModel) -> BTreeMap<LinkQuery, (usize, f64)> {
    let results = evaluated.folds.iter().flat_map(|fold| &fold.heads).into_group_map_by(|head| head.query);
    let summarise = |(query, results): (LinkQuery, Vec<&surmise_predict::HeadResult>)| {
        let recalls: Vec<f64> = results.iter().filter_map(|result| result.recall.last().copied()).collect();
        (query, (results.iter().map(|result| result.edge_count).sum(), compute_mean(&recalls)))
    };
    results.into_iter().map(summarise).collect()
}

struct HeadComparison {
    query: LinkQuery,
    test_edge_count: usize,
    recall: f64,
    /// `recall` minus the recall of the second model, if there is one.
    lead: Option<f64>,
}

/// Returns the first model's result for each head, by descending `lead`, or `recall` if there is no second model.
fn compare_heads(models: &[EvaluatedModel]) -> Vec<HeadComparison> {
    let others = models.get(1).map(summarize_heads).unwrap_or_default();
    let compare = |(query, (test_edge_count, recall)): (LinkQuery, (usize, f64))| {
        let lead = others.get(&query).map(|(_, other_recall)| recall - other_recall);
        HeadComparison { query, test_edge_count, recall, lead }
    };
    let sort_key = |comparison: &HeadComparison| comparison.lead.unwrap_or(comparison.recall);
    summarize_heads(&models[0]).into_iter().map(compare).sorted_by(|a, b| sort_key(b).total_cmp(&sort_key(a))).collect()
}

pub(crate) fn report_by_head(models: &[EvaluatedModel], graph: &Graph) -> Result<ResultTable> {
    let training_graph = models[0].loaded.model().graph();
    let row = |HeadComparison { query, test_edge_count, recall, lead }: HeadComparison| {
        let mut row = vec![
            ("head", get_display_name(graph, query.head)?.as_str().into()),
            ("type", training_graph.get_edge_type(query.relation).name.as_str().into()),
            ("known_edges", Datum::from(models[0].list_known_tails(query).len())),
            ("test_edges", Datum::from(test_edge_count)),
            ("recall", round_metric(recall)),
        ];
        row.extend(
            lead.into_iter()
                .flat_map(|lead| [("other_recall", round_metric(recall - lead)), ("lead", round_metric(lead))]),
        );
        Ok(row)
    };
    compare_heads(models).into_iter().map(row).collect::<Result<_>>().map(ResultTable::from_named_rows)
}

/// Returns the terms that distinguish the heads on which each model wins, in their documents and in their tails'.
pub(crate) fn report_by_term(
    models: &[EvaluatedModel],
    graph: &Graph,
    context: &ExecutionContext,
) -> Result<ResultTable> {
    let (node_map, head_results) = (NodeMap::from_graph(graph)?, compare_heads(models));
    let texts = TextCorpus::new(&collect_documents(graph, &node_map, &TrainingOptions::default(), context)?, context)?;
    let winning_queries = [1.0, -1.0].map(|sign| {
        let wins = head_results.iter().filter(|result| result.lead.is_some_and(|lead| sign * lead > MIN_RECALL_MARGIN));
        wins.map(|result| result.query).collect::<Vec<_>>()
    });
    let mut rows = Vec::new();
    for (documents_of, use_heads) in [("heads", true), ("answers", false)] {
        let nodes = winning_queries.each_ref().map(|queries| {
            let get_nodes = |query: &LinkQuery| {
                if use_heads { vec![query.head] } else { models[0].list_known_tails(*query) }
            };
            queries.iter().flat_map(get_nodes).unique().filter_map(|id| node_map.find_index(id)).collect::<Vec<_>>()
        });
        for term in contrast_terms(&texts, [&nodes[0], &nodes[1]], MAX_REPORTED_TERMS) {
            let winner = usize::from(term.z < 0.0);
            let numbers =
                [term.fractions[winner], term.fractions[1 - winner], term.idf, term.z.abs()].map(round_metric);
            let names = [&*models[winner].loaded.name, documents_of, &term.term].map(Datum::from);
            rows.push(names.into_iter().chain(numbers).collect());
        }
    }
    let columns = ["winner", "documents_of", "term", "share_where_it_wins", "share_where_it_loses", "idf", "z"];
    Ok(ResultTable { columns: columns.map(String::from).into(), rows })
}
