//! The trained model: a linear scorer and an optional encoder, combined by a weighted average of their logits.

use surmise_common::{ExecutionContext, Result};

use crate::article_model::ArticleModel;
use crate::candidate_view::CandidateView;
use crate::encoder::{Encoder, PretrainedEncoder};
use crate::examples::{CandidateExample, ExampleBuilder, LabelingFunctionInfo};
use crate::label_model::{LabelModel, VoteAggregation};
use crate::marked_sentence::MarkedSentence;
use crate::network::Activations;
use crate::pack::PackModel;
use crate::scorer::{CorrectionFitter, LinearScorer, SentenceScore};
use crate::sparse::LabelMatrix;
use crate::teacher::TeacherScores;

/// Candidates are scored in chunks of this many, which bounds the memory of their features.
const SCORING_CHUNK_SIZE: usize = 512;

/// The training settings of an [`ExtractionModel`].
#[derive(Clone, Default)]
pub struct TrainingSettings {
    /// How the label model combines votes.
    pub aggregation: VoteAggregation,
    /// Whether there is an n-gram classifier.
    pub ngrams: bool,
    /// The pretrained model to start from, in place of the label model and the classifier that it teaches.
    pub pack: Option<PackModel>,
    /// Whether to learn from the pairs that have a curated edge.
    pub known_edges: bool,
    /// Whether denials, speculation and aims are told from assertions.
    pub stance: bool,
    /// Scores a pair in an article. Without it, a pair has the score of its best sentence.
    pub article_model: Option<ArticleModel>,
    /// The transformer to add, if any.
    pub encoder: Option<PretrainedEncoder>,
    /// Whether all encoder layers are trained, rather than only the head.
    pub fine_tune: bool,
    /// Seeds the shuffling and splitting of the examples.
    pub seed: u64,
}

/// Scores candidates.
pub struct ExtractionModel {
    pub(crate) scorer: LinearScorer,
    pub(crate) encoder: Option<WeightedEncoder>,
    /// See [`TrainingSettings::article_model`].
    pub article_model: Option<ArticleModel>,
}

/// An encoder and its weight in the blended logit.
pub(crate) struct WeightedEncoder {
    pub encoder: Encoder,
    pub weight: f32,
}

impl ExtractionModel {
    /// Trains on `examples`, whose votes index into `labeling_functions`.
    pub fn train(
        examples: &[CandidateExample],
        labeling_functions: &[LabelingFunctionInfo],
        settings: &TrainingSettings,
        context: &ExecutionContext,
    ) -> Result<Self> {
        let mut scorer = LinearScorer::from_votes(examples, labeling_functions, settings, context)?;
        let fitter = CorrectionFitter { labeling_functions, seed: settings.seed, context };
        if settings.known_edges {
            fitter.fit_known_edges(&mut scorer, examples)?;
        }
        fitter.fit_teacher_scores(&mut scorer, examples)?;
        fitter.fit_feedback(&mut scorer, examples)?;
        let encoder = match &settings.encoder {
            #[cfg(not(feature = "encoder"))]
            Some(pretrained) => match *pretrained {},
            #[cfg(feature = "encoder")]
            Some(pretrained) => crate::distillation::train_encoder(
                pretrained,
                scorer.clone(),
                examples,
                labeling_functions,
                settings,
                context,
            )?,
            None => None,
        };
        fitter.fit_labels(&mut scorer, &Vec::from_iter(examples))?;
        scorer.center_graph_term(examples);
        Ok(Self { scorer, encoder, article_model: settings.article_model.clone() })
    }

    /// Returns whether a deserialized model has the shape that this version expects for `rule_count` rules.
    pub fn has_valid_shape(&self, rule_count: usize) -> bool {
        self.scorer.has_valid_shape(rule_count)
    }

    /// Returns the label model, which scores from the votes alone.
    pub fn label_model(&self) -> &LabelModel {
        &self.scorer.label_model
    }

    /// Returns the weight of the rule at `index`: in the pack's model if there is one, and else in the label model.
    pub fn get_rule_weight(&self, index: usize) -> f32 {
        let LinearScorer { label_model, text, graph, network, .. } = &self.scorer;
        if network.is_some() { text.weights[index] + graph.weights[index] } else { label_model.weights[index] }
    }

    /// Returns the encoder's weight in the text logit; 0 without an encoder.
    pub fn encoder_weight(&self) -> f32 {
        self.encoder.as_ref().map_or(0.0, |encoder| encoder.weight)
    }

    /// Returns the logits that the teacher gave to the sentences that it read.
    pub fn teacher_scores(&self) -> &TeacherScores {
        &self.scorer.teacher_scores
    }

    /// Returns whether denials, speculation and aims are told from assertions.
    pub fn uses_stance(&self) -> bool {
        self.scorer.uses_stance
    }

    /// Returns a builder of the examples that this model scores.
    pub fn create_example_builder(&self) -> ExampleBuilder {
        ExampleBuilder::new(!self.scorer.ngram_weights.is_empty(), self.encoder.is_some())
    }

    /// Scores the sentence of each of `views`. `votes` has a row for each.
    pub fn score_candidates(
        &self,
        views: &[CandidateView],
        votes: &LabelMatrix,
        context: &ExecutionContext,
    ) -> Result<Vec<SentenceScore>> {
        let (mut builder, mut scores) = (self.create_example_builder(), Vec::with_capacity(views.len()));
        for chunk in views.chunks(SCORING_CHUNK_SIZE) {
            // One candidate takes time proportional to the length of its sentence, which is unbounded.
            let build_example =
                |(view, row)| context.check_cancelled().map(|()| builder.build_example(view, votes.get_row(row)));
            let examples = chunk.iter().zip(scores.len()..).map(build_example).collect::<Result<Vec<_>>>()?;
            scores.extend(self.score_examples(&Vec::from_iter(&examples), context)?);
        }
        Ok(scores)
    }

    pub(crate) fn score_examples(
        &self,
        examples: &[&CandidateExample],
        context: &ExecutionContext,
    ) -> Result<Vec<SentenceScore>> {
        let mut activations = Activations::default();
        let score_example = |example: &&CandidateExample| {
            context.check_cancelled().map(|()| self.scorer.score_example(example, &mut activations))
        };
        let mut scores = examples.iter().map(score_example).collect::<Result<Vec<_>>>()?;
        if let Some(WeightedEncoder { encoder, weight }) = &self.encoder {
            let encoder_logits = encoder.compute_logits(&collect_sentences(examples), context)?;
            scores
                .iter_mut()
                .zip(encoder_logits)
                .for_each(|(score, logit)| score.logit += weight * (logit - score.logit));
        }
        Ok(scores.into_iter().map(SentenceScore::apply_denial).collect())
    }

    /// Returns the term that rules that read the graph add to the text logit.
    pub fn compute_graph_logit(&self, votes: &[u32]) -> f32 {
        self.scorer.compute_graph_logit(votes)
    }
}

pub(crate) fn collect_sentences<'a>(examples: &[&'a CandidateExample]) -> Vec<&'a MarkedSentence> {
    examples.iter().filter_map(|example| example.sentence.as_deref()).collect()
}

impl PackModel {
    /// Scores `examples`, whose votes index into `rules`, as an extractor without labels would.
    pub fn score_examples(
        &self,
        examples: &[CandidateExample],
        rules: &[LabelingFunctionInfo],
    ) -> Result<Vec<SentenceScore>> {
        let settings = TrainingSettings { pack: Some(self.clone()), stance: true, ..TrainingSettings::default() };
        let context = ExecutionContext::default();
        ExtractionModel::train(&[], rules, &settings, &context)?.score_examples(&Vec::from_iter(examples), &context)
    }
}
