//! The model that scores a sentence: a sum of terms for its votes, its n-grams and, in a pack, a network.
//!
//! It starts as a pack's model, or as the average of the label model and an n-gram classifier that is trained on it.
//! `correction` then fits it to targets: a teacher's, known edges, decisions on edges, and labels.
//! The votes of rules that read the graph stay a separate term, so that a sentence can be scored without them.

mod correction;
mod known_edges;

use surmise_common::{ExecutionContext, Result};
use surmise_kernels::{scale, sigmoid};

use crate::calibration::to_logit;
use crate::examples::{CandidateExample, LabelingFunctionInfo};
use crate::features::BUCKET_COUNT;
use crate::label_model::{LabelModel, compute_mean, compute_variance, sum_weights, to_sign};
use crate::logistic::{self, LogisticRegression, sparse_dot};
use crate::model::TrainingSettings;
use crate::network::Activations;
use crate::pack::{NetworkClassifier, PackModel};
use crate::sparse::LabelMatrix;
use crate::stance::{Effect, Stance};
use crate::teacher::TeacherScores;
pub(crate) use correction::CorrectionFitter;

// These were chosen by cross-validation on half of the tune sentences of Nicholson et al. (2022).

/// The classifier's asymptotic weight in the logit. It has half of it at [`HALF_WEIGHT_EXAMPLE_COUNT`] examples.
const CLASSIFIER_WEIGHT: f32 = 0.4;
const HALF_WEIGHT_EXAMPLE_COUNT: f32 = 1000.0;

/// The prior variance of an n-gram's weight at `REFERENCE_EXAMPLE_COUNT` examples. It is larger with fewer examples.
const NGRAM_VARIANCE: f32 = 0.02;
const REFERENCE_EXAMPLE_COUNT: f32 = 30_000.0;
const MAX_VARIANCE_FACTOR: f32 = 5.0;
const NGRAM_EPOCHS: usize = 6;

/// The minimum weight of a rule that the user added to a pack, whose model knows nothing of it.
const MIN_ADDED_RULE_WEIGHT: f32 = 2.0;
/// The weight of a rule that reads the graph, beside a pack's model.
const GRAPH_RULE_WEIGHT: f32 = 0.4;

/// The factor on the probability of a sentence that denies the relation.
const DENIAL_FACTOR: f32 = 0.08;
/// Without a network to tell what a sentence denies, it refutes a pair whose mentions are at most this far apart.
const MAX_REFUTATION_TOKENS: usize = 16;
/// If more than this fraction of the positives are denials, the relation is itself negative, like "has no effect on".
const MAX_DENIED_POSITIVE_FRACTION: f32 = 0.6;
const MIN_DENIED_POSITIVE_COUNT: usize = 3;

/// What the sentence model says of one candidate.
#[derive(Clone, Copy, Debug, Default)]
pub struct SentenceScore {
    /// The logit that the sentence states or suggests the relation, excluding rules that read the graph.
    pub logit: f32,
    /// What the sentence claims about the pair.
    pub stance: Stance,
    /// The sign of that claim.
    pub effect: Option<Effect>,
    /// Whether the sentence denies this relation, and not some other one.
    pub refutes: bool,
}

/// A linear model over a candidate's votes, its n-grams and its encoding.
#[derive(Clone, Debug)]
pub(crate) struct LinearScorer {
    /// Scores from the votes alone.
    pub label_model: LabelModel,
    pub text: VoteWeights,
    pub graph: VoteWeights,
    /// Empty without a classifier.
    pub ngram_weights: Vec<f32>,
    pub network: Option<NetworkClassifier>,
    pub teacher_scores: TeacherScores,
    /// If false, every sentence counts as asserted.
    pub uses_stance: bool,
}

/// A weight for each rule, and a bias.
#[derive(Clone, Debug)]
pub(crate) struct VoteWeights {
    pub weights: Vec<f32>,
    pub bias: f32,
}

impl VoteWeights {
    fn compute_logit(&self, votes: &[u32]) -> f32 {
        self.bias + sum_weights(&self.weights, votes)
    }

    fn scale_weights(&mut self, factor: f32) {
        self.weights.iter_mut().chain([&mut self.bias]).for_each(|weight| *weight *= factor);
    }

    fn compute_logits(&self, examples: &[CandidateExample]) -> Vec<f32> {
        examples.iter().map(|example| self.compute_logit(&example.votes)).collect()
    }
}

impl LinearScorer {
    /// Fits to the votes of `labeling_functions` on `examples`, ignoring labels.
    pub fn from_votes(
        examples: &[CandidateExample],
        labeling_functions: &[LabelingFunctionInfo],
        settings: &TrainingSettings,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let mut votes = LabelMatrix::default();
        examples.iter().for_each(|example| votes.push(example.votes.iter().copied()));
        let label_model = LabelModel::fit(&votes, labeling_functions, settings.aggregation, context)?;
        let build_term = |reads_graph: bool, bias: f32| {
            let weights = labeling_functions.iter().zip(&label_model.weights);
            let weights = weights.map(
                |(labeling_function, weight)| if labeling_function.reads_graph == reads_graph { *weight } else { 0.0 },
            );
            VoteWeights { weights: weights.collect(), bias }
        };
        let (text, graph) = (build_term(false, label_model.intercept), build_term(true, 0.0));
        let mut scorer = Self {
            label_model,
            text,
            graph,
            ngram_weights: Vec::new(),
            network: None,
            teacher_scores: TeacherScores::default(),
            uses_stance: settings.stance
                && (settings.pack.is_some() || !is_negative_relation(examples, labeling_functions)),
        };
        scorer.center_graph_term(examples);
        match &settings.pack {
            Some(pack) => scorer.adopt_pack(pack, labeling_functions, examples),
            None if !settings.ngrams => {}
            None if labeling_functions.is_empty() => scorer.ngram_weights = vec![0.0; BUCKET_COUNT],
            None => scorer.fit_ngram_classifier(examples, settings.seed, context)?,
        }
        Ok(scorer)
    }

    /// Replaces the weights by those of `pack`. They do not depend on the articles, so neither does a sentence's score.
    fn adopt_pack(&mut self, pack: &PackModel, rules: &[LabelingFunctionInfo], examples: &[CandidateExample]) {
        for (index, rule) in rules.iter().enumerate() {
            // Copies of a rule share its weight.
            let is_same = |condition_hash, polarity| (rule.condition_hash, rule.polarity) == (condition_hash, polarity);
            let copy_count = rules.iter().filter(|other| is_same(other.condition_hash, other.polarity)).count() as f32;
            let sign = to_sign(rule.polarity);
            match pack.rule_weights.iter().find(|known| is_same(known.condition_hash, known.polarity)) {
                _ if rule.reads_graph => self.graph.weights[index] = sign * GRAPH_RULE_WEIGHT / copy_count,
                Some(known) => self.text.weights[index] = known.weight / copy_count,
                None => {
                    let weight = self.text.weights[index].abs().max(MIN_ADDED_RULE_WEIGHT / copy_count);
                    self.text.weights[index] = sign * weight;
                }
            }
        }
        self.center_graph_term(examples);
        self.text.bias = pack.bias;
        self.ngram_weights.clone_from(&pack.ngram_weights);
        self.network = Some(pack.classifier.clone());
    }

    pub fn has_valid_shape(&self, rule_count: usize) -> bool {
        [&self.label_model.weights, &self.text.weights, &self.graph.weights].iter().all(|term| term.len() == rule_count)
            && [0, BUCKET_COUNT].contains(&self.ngram_weights.len())
    }

    /// Centers the graph term on zero, so that omitting it treats a pair as neither curated nor new.
    pub fn center_graph_term(&mut self, examples: &[CandidateExample]) {
        let average = compute_mean(self.graph.compute_logits(examples).into_iter());
        self.graph.bias -= average;
        self.text.bias += average;
    }

    fn fit_ngram_classifier(
        &mut self,
        examples: &[CandidateExample],
        seed: u64,
        context: &ExecutionContext,
    ) -> Result<()> {
        let prior = self.label_model.prior;
        let offset = to_logit(prior);
        let regression_examples: Vec<logistic::RegressionExample> = (examples.iter())
            .map(|CandidateExample { votes, features, .. }| {
                let target = sigmoid(self.label_model.compute_logit(votes));
                logistic::RegressionExample {
                    features,
                    target: if votes.is_empty() { target.min(prior) } else { target },
                    offset,
                }
            })
            .collect();
        let count = examples.len() as f32;
        let regression = LogisticRegression {
            feature_count: BUCKET_COUNT,
            prior_variance: NGRAM_VARIANCE * (REFERENCE_EXAMPLE_COUNT / count).sqrt().min(MAX_VARIANCE_FACTOR),
            epochs: NGRAM_EPOCHS,
            seed,
        };
        self.ngram_weights = regression.fit(&regression_examples, context)?;
        // The weight shrinks with few examples, but is at least the graph term's fraction of the variance.
        let base_weight = CLASSIFIER_WEIGHT * count / (count + HALF_WEIGHT_EXAMPLE_COUNT);
        let [text, graph] = [&self.text, &self.graph].map(|term| compute_variance(&term.compute_logits(examples)));
        let classifier_weight = base_weight.max(graph / (graph + text).max(f32::EPSILON));
        self.ngram_weights.iter_mut().for_each(|weight| *weight *= classifier_weight);
        self.text.scale_weights(1.0 - classifier_weight);
        self.text.bias += classifier_weight * offset;
        self.graph.scale_weights(1.0 - base_weight);
        Ok(())
    }

    /// Multiplies the text logit by `factor`.
    fn scale_text_logit(&mut self, factor: f32) {
        self.text.scale_weights(factor);
        scale(&mut self.ngram_weights, factor);
        scale(&mut self.teacher_scores.residuals, factor);
        self.network.iter_mut().for_each(|network| network.scale_logits(factor));
    }

    /// Scores `example` as if it were affirmative: [`SentenceScore::apply_denial`] remains to be called.
    pub fn score_example(&self, example: &CandidateExample, activations: &mut Activations) -> SentenceScore {
        let analysis = &example.analysis;
        let network_logit = self.network.as_ref().map_or(0.0, |network| network.compute_logit(analysis, activations));
        let ngram_logit =
            if self.ngram_weights.is_empty() { 0.0 } else { sparse_dot(&self.ngram_weights, &example.features) };
        let stance = if self.uses_stance { analysis.stance } else { Stance::Asserted };
        let is_relevant = match &self.network {
            Some(network) => network_logit > network.head.relevance_threshold,
            None => analysis.network_input.count_tokens_between() <= MAX_REFUTATION_TOKENS,
        };
        let teacher_residual = self.teacher_scores.get_residual(example.key);
        SentenceScore {
            logit: self.text.compute_logit(&example.votes) + ngram_logit + network_logit + teacher_residual,
            stance,
            effect: analysis.effect,
            refutes: stance == Stance::Denied && is_relevant,
        }
    }

    /// Returns the logits of [`Self::score_example`].
    pub fn compute_logits<'a>(
        &self,
        examples: impl IntoIterator<Item = &'a CandidateExample>,
        context: &ExecutionContext,
    ) -> Result<Vec<f32>> {
        let mut activations = Activations::default();
        let compute_logit =
            |example| context.check_cancelled().map(|()| self.score_example(example, &mut activations).logit);
        examples.into_iter().map(compute_logit).collect()
    }

    /// Returns the term that rules that read the graph add to the text logit.
    pub fn compute_graph_logit(&self, votes: &[u32]) -> f32 {
        self.graph.compute_logit(votes)
    }
}

impl SentenceScore {
    /// Lowers the logit if the sentence is a denial.
    #[must_use]
    pub fn apply_denial(self) -> Self {
        let logit =
            if self.stance == Stance::Denied { to_logit(DENIAL_FACTOR * sigmoid(self.logit)) } else { self.logit };
        Self { logit, ..self }
    }
}

/// Whether most of the candidates that are labelled true, or that have only true votes on their text, are denials.
fn is_negative_relation(examples: &[CandidateExample], rules: &[LabelingFunctionInfo]) -> bool {
    let is_positive = |example: &&CandidateExample| {
        let mut votes =
            example.votes.iter().map(|rule| rules[*rule as usize]).filter(|rule| !rule.reads_graph).peekable();
        example.label.unwrap_or_else(|| votes.peek().is_some() && votes.all(|rule| rule.polarity))
    };
    let denials =
        Vec::from_iter(examples.iter().filter(is_positive).map(|example| example.analysis.stance == Stance::Denied));
    let denial_count = denials.iter().filter(|is_denial| **is_denial).count();
    denial_count >= MIN_DENIED_POSITIVE_COUNT
        && denial_count as f32 > MAX_DENIED_POSITIVE_FRACTION * denials.len() as f32
}
