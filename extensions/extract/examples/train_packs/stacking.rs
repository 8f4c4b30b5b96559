//! Mixes a pack's rules, n-grams and network by logistic regression, on sentences that the network was not trained on.
//!
//! Every input is linear in the votes, the n-grams or the encoding, so the mix folds into one weight for each of those.

use surmise_common::{ExecutionContext, Result};
use surmise_ext_extract::RulePack;
use surmise_extract::pretraining::*;
use surmise_extract::{ArticleModel, CandidateExample, LabelingFunctionInfo, PackModel, SentenceScore, Stance};
use surmise_kernels::metrics::{compute_aupr, compute_auroc};
use surmise_kernels::{axpy, dot, hash_to_unit_interval, sigmoid};

use crate::network::{MultiTaskNetwork, Task, get_markers, sum_votes};

const FOLD_COUNT: usize = 5;
const EPOCHS: usize = 30;

/// The weight of a vote before its rule's own correction. It is fixed, since the large corpora would lower it, and rules
/// carry over to other text better than what is learned from one corpus.
const VOTE_WEIGHT: f32 = 0.35;

// The prior deviations of the weights.
const BIAS_PRIOR: f32 = 1.0;
const COMPONENT_PRIOR: f32 = 0.15;
const INDICATOR_PRIOR: f32 = 0.7;
const RULE_PRIOR: f32 = 0.15;
const NGRAM_PRIOR: f32 = 0.13;
const ENCODING_PRIOR: f32 = 0.035;
/// The fraction of the positives whose network logit is below the pack's relevance threshold.
const RELEVANCE_QUANTILE: f32 = 0.03;

/// Labelled sentences from one source.
pub struct LabelledSet {
    pub name: &'static str,
    pub examples: Vec<CandidateExample>,
    /// Whether the set has a bias of its own, so that its rate of positives does not calibrate the pack.
    pub has_own_bias: bool,
}

/// Fits an n-gram classifier to the labels of `examples`. The last weight is the bias.
pub fn fit_ngram_weights<'a>(
    examples: impl IntoIterator<Item = &'a CandidateExample>,
    prior_variance: f32,
) -> Result<Vec<f32>> {
    let rows = examples
        .into_iter()
        .map(|example| ([&example.features[..], &[(BUCKET_COUNT as u32, 3.0)]].concat(), example.label));
    let rows = Vec::from_iter(rows);
    let examples = rows.iter().map(|(features, label)| RegressionExample {
        features,
        target: f32::from(*label == Some(true)),
        offset: 0.0,
    });
    let regression = LogisticRegression { feature_count: BUCKET_COUNT + 1, prior_variance, epochs: 12, seed: 0 };
    let mut weights = regression.fit(&Vec::from_iter(examples), &ExecutionContext::default())?;
    weights[BUCKET_COUNT] *= 3.0;
    Ok(weights)
}

/// The inputs of one pack's mix.
pub struct Stacker<'a> {
    pub pack: RulePack,
    pub network: &'a MultiTaskNetwork,
    /// The heads whose logits are mixed.
    pub tasks: Vec<Task>,
    pub rules: Vec<LabelingFunctionInfo>,
    /// An n-gram classifier from the network's training data, or zeros.
    pub base_ngram_weights: Vec<f32>,
}

/// The first column of each group of features, after those of the n-grams.
struct Columns {
    /// The common bias, and then that of each set.
    biases: usize,
    /// The base n-gram logit, and then the logit of each task.
    components: usize,
    indicators: usize,
    rules: usize,
    encoding: usize,
}

struct Row<'a> {
    example: &'a CandidateExample,
    set: usize,
    /// The prior mean of the logit.
    offset: f32,
    features: Vec<SparseFeature>,
}

impl Stacker<'_> {
    fn list_components(&self, example: &CandidateExample, encoding: &[f32]) -> Vec<f32> {
        let logits = self.tasks.iter().map(|task| self.network.compute_logit(*task, encoding));
        [sparse_dot(&self.base_ngram_weights, &example.features)].into_iter().chain(logits).collect()
    }

    /// Fits the pack's sentence model to `sets`, and prints its cross-validated accuracy on each.
    pub fn fit(&self, sets: &[LabelledSet], article_model: ArticleModel) -> Result<PackModel> {
        let components = BUCKET_COUNT + 1 + sets.len();
        let indicators = components + 1 + self.tasks.len();
        let rules = indicators + INDICATOR_COUNT;
        let columns =
            Columns { biases: BUCKET_COUNT, components, indicators, rules, encoding: rules + self.rules.len() };
        let examples = Vec::from_iter(
            sets.iter().enumerate().flat_map(|(index, set)| set.examples.iter().map(move |example| (index, example))),
        );
        // Centering the encoding keeps the regression well conditioned.
        let (mut encodings, mut mean) = (
            Vec::from_iter(examples.iter().map(|(_, example)| self.network.encode(self.pack, example))),
            [0.0; ENCODING_SIZE],
        );
        encodings.iter().for_each(|encoding| axpy(&mut mean, 1.0 / examples.len() as f32, encoding));
        encodings.iter_mut().for_each(|encoding| axpy(encoding, -1.0, &mean));
        let rows = Vec::from_iter(examples.iter().zip(&encodings).map(|(&(set, example), encoding)| {
            let mut features =
                Vec::from_iter(example.features.iter().map(|(bucket, value)| (*bucket, NGRAM_PRIOR * value)));
            let mut append = |column: usize, prior: f32, values: &[f32]| {
                features.extend((column as u32..).zip(values.iter().map(|value| prior * value)));
            };
            append(columns.biases, BIAS_PRIOR, &[1.0]);
            append(columns.biases + 1 + set, BIAS_PRIOR, &[f32::from(sets[set].has_own_bias)]);
            append(columns.components, COMPONENT_PRIOR, &self.list_components(example, encoding));
            append(columns.indicators, INDICATOR_PRIOR, &example.analysis.to_indicators());
            example.votes.iter().for_each(|rule| append(columns.rules + *rule as usize, RULE_PRIOR, &[1.0]));
            append(columns.encoding, ENCODING_PRIOR, encoding);
            Row { example, set, offset: VOTE_WEIGHT * sum_votes(example, &self.rules), features }
        }));
        self.report_accuracy(sets, &rows, &columns)?;
        let mut model = self.fold_weights(&fit_rows(rows.iter(), &columns)?, &columns, article_model);
        let head = &mut model.classifier.head;
        let mean_logit = dot(&head.weights, &mean);
        let positives = examples.iter().zip(&encodings).filter(|((_, example), _)| example.label == Some(true));
        let mut positive_logits =
            Vec::from_iter(positives.map(|(_, encoding)| dot(&head.weights, encoding) + mean_logit));
        positive_logits.sort_by(f32::total_cmp);
        head.relevance_threshold = positive_logits[(RELEVANCE_QUANTILE * positive_logits.len() as f32) as usize];
        model.bias -= mean_logit;
        Ok(model)
    }

    fn fold_weights(&self, weights: &[f32], columns: &Columns, article_model: ArticleModel) -> PackModel {
        let scale_weights = |range: std::ops::Range<usize>, prior: f32| {
            Vec::from_iter(weights[range].iter().map(|weight| prior * weight))
        };
        let components = scale_weights(columns.components..columns.indicators, COMPONENT_PRIOR);
        let mut ngram_weights = scale_weights(0..BUCKET_COUNT, NGRAM_PRIOR);
        axpy(&mut ngram_weights, components[0], &self.base_ngram_weights[..BUCKET_COUNT]);
        let mut head_weights = scale_weights(columns.encoding..weights.len(), ENCODING_PRIOR);
        self.tasks
            .iter()
            .zip(&components[1..])
            .for_each(|(task, weight)| axpy(&mut head_weights, *weight, self.network.get_head(*task)));
        let rule_weights = self.rules.iter().zip(&weights[columns.rules..]).map(|(rule, weight)| RuleWeight {
            condition_hash: rule.condition_hash,
            polarity: rule.polarity,
            weight: RULE_PRIOR * weight + if rule.polarity { VOTE_WEIGHT } else { -VOTE_WEIGHT },
        });
        let head = NetworkHead {
            markers: get_markers(self.pack),
            weights: head_weights,
            indicator_weights: std::array::from_fn(|index| INDICATOR_PRIOR * weights[columns.indicators + index]),
            relevance_threshold: 0.0,
        };
        PackModel {
            bias: BIAS_PRIOR * weights[columns.biases],
            rule_weights: rule_weights.collect(),
            ngram_weights,
            classifier: NetworkClassifier { network: self.network.network.clone(), head },
            article_model,
        }
    }

    fn report_accuracy(&self, sets: &[LabelledSet], rows: &[Row], columns: &Columns) -> Result<()> {
        let get_fold = |row: &Row| (hash_to_unit_interval(1, row.example.group) * FOLD_COUNT as f32) as usize;
        let mut probabilities = vec![0.0; rows.len()];
        for fold in 0..FOLD_COUNT {
            let weights = fit_rows(rows.iter().filter(|row| get_fold(row) != fold), columns)?;
            for (row, probability) in rows.iter().zip(&mut probabilities).filter(|(row, _)| get_fold(row) == fold) {
                let score = SentenceScore {
                    logit: row.offset + sparse_dot(&weights, &row.features),
                    stance: row.example.analysis.stance,
                    ..SentenceScore::default()
                };
                *probability = sigmoid(score.apply_denial().logit);
            }
        }
        for (index, set) in sets.iter().enumerate().filter(|(_, set)| !set.examples.is_empty()) {
            let scores = Vec::from_iter(
                rows.iter().zip(&probabilities).filter(|(row, _)| row.set == index).map(|(_, score)| *score),
            );
            let labels = Vec::from_iter(set.examples.iter().map(|example| example.label == Some(true)));
            let vote_sums = Vec::from_iter(set.examples.iter().map(|example| sum_votes(example, &self.rules)));
            let [model, votes] = [&scores, &vote_sums].map(|scores| {
                format!(
                    "{:.3} / {:.3}",
                    compute_auroc(scores, &labels).unwrap_or(f64::NAN),
                    compute_aupr(scores, &labels).unwrap_or(f64::NAN)
                )
            });
            let mut bins = surmise_kernels::curves::CalibrationBins::default();
            scores.iter().zip(&labels).for_each(|(score, label)| bins.add_prediction(*score, *label));
            let (pack, positive_count) = (self.pack.get_name(), labels.iter().filter(|label| **label).count());
            println!(
                "| {pack} | {} | {positive_count} of {} | {votes} | {model} | {:.3} |",
                set.name,
                labels.len(),
                bins.compute_error()
            );
        }
        Ok(())
    }
}

/// Denials are left out, since their logits are lowered afterwards.
fn fit_rows<'a>(rows: impl Iterator<Item = &'a Row<'a>>, columns: &Columns) -> Result<Vec<f32>> {
    let examples = rows.filter(|row| row.example.analysis.stance != Stance::Denied).map(|row| RegressionExample {
        features: &row.features,
        target: f32::from(row.example.label == Some(true)),
        offset: row.offset,
    });
    let regression = LogisticRegression {
        feature_count: columns.encoding + ENCODING_SIZE,
        prior_variance: 1.0,
        epochs: EPOCHS,
        seed: 0,
    };
    regression.fit(&Vec::from_iter(examples), &ExecutionContext::default())
}
