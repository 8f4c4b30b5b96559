//! The options of `TRAIN EXTRACTOR`, which `EVALUATE EXTRACTOR` takes too.

use std::sync::Arc;

use serde::Deserialize;
use surmise_common::{Device, Error, ExecutionContext, Result};
use surmise_extract::literature::ASSERTION_THRESHOLD;
use surmise_extract::{PretrainedEncoder, TrainingSettings, VoteAggregation};
use surmise_storage::Graph;

use crate::definition::Extractor;
use crate::entity_linking::LinkingSettings;
use crate::packs::load_general_article_model;
use crate::stages::ExtractionPipeline;

const DEFAULT_SAMPLE_SIZE: usize = 200_000;
const DEFAULT_TEACHER: &str = "cross-encoder/nli-MiniLM2-L6-H768";
const DEFAULT_TEACHER_SAMPLE_SIZE: usize = 2000;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Classifier {
    /// The model of the extractor's pack.
    Pretrained,
    Ngrams,
    None,
}

/// How the sentences of a pair give the probability of its edge.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Aggregation {
    Articles,
    Max,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CutoffMethod {
    EqualError,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(untagged, expecting = "expected a probability, or 'equal_error'")]
pub(crate) enum Cutoff {
    Probability(f32),
    Method(CutoffMethod),
}

#[derive(Deserialize)]
#[serde(default)]
pub(crate) struct TrainOptions {
    /// By default the pack's model if there is one, and otherwise n-grams.
    classifier: Option<Classifier>,
    pub encoder: Option<String>,
    fine_tune: bool,
    device: Device,
    label_model: VoteAggregation,
    /// Whether to train on labelled candidates and on decisions on edges.
    pub labels: bool,
    stance: bool,
    aggregation: Aggregation,
    /// Null is the default too.
    cutoff: Option<Cutoff>,
    /// The labels whose names must be capitalized to match in plain text. If omitted, inferred from the articles.
    pub proper_names: Option<Vec<String>>,
    learn_aliases: bool,
    /// The maximum number of unlabelled candidates to train on.
    pub sample: usize,
    /// The entailment model that reads the extractor's description, and the number of candidates that it labels.
    pub teacher: String,
    pub teacher_sample: usize,
    pub seed: u64,
}

impl Default for TrainOptions {
    fn default() -> Self {
        Self {
            classifier: None,
            encoder: None,
            fine_tune: true,
            device: Device::default(),
            label_model: VoteAggregation::default(),
            labels: true,
            stance: true,
            aggregation: Aggregation::Articles,
            cutoff: None,
            proper_names: None,
            learn_aliases: true,
            sample: DEFAULT_SAMPLE_SIZE,
            teacher: DEFAULT_TEACHER.to_owned(),
            teacher_sample: DEFAULT_TEACHER_SAMPLE_SIZE,
            seed: 0,
        }
    }
}

impl TrainOptions {
    /// Returns a pipeline that is independent of the last training, and queues the stages that it computes.
    pub fn create_pipeline(
        &self,
        graph: &Graph,
        extractor: Arc<Extractor>,
        context: &ExecutionContext,
    ) -> Result<ExtractionPipeline> {
        let relation = &extractor.relation;
        if let Some(other) = self.proper_names.iter().flatten().find(|label| !relation.labels.contains(label)) {
            return Err(Error::query(format!("option `proper_names`: `{other}` is not a label of {relation}")));
        }
        let proper_names =
            self.proper_names.as_ref().map(|proper| relation.labels.each_ref().map(|label| proper.contains(label)));
        let linking = LinkingSettings::infer(graph, relation, proper_names, self.learn_aliases, context)?;
        ExtractionPipeline::with_linking(graph, extractor, linking, context)?.with_pending_writes()
    }

    pub fn uses_ngrams(&self) -> bool {
        self.classifier != Some(Classifier::None)
    }

    pub fn get_cutoff(&self) -> Cutoff {
        self.cutoff.unwrap_or(Cutoff::Probability(ASSERTION_THRESHOLD))
    }

    /// The result learns from no known edges; `TrainingSample::prepare_training` decides that.
    pub fn build_settings(&self, pipeline: &ExtractionPipeline) -> Result<TrainingSettings> {
        let Extractor { name, relation, model, .. } = &*pipeline.extractor;
        if matches!(self.get_cutoff(), Cutoff::Probability(cutoff) if !(0.0..=1.0).contains(&cutoff))
            || self.sample == 0
        {
            return Err(Error::query("option `cutoff` must be from 0 to 1, and `sample` at least 1"));
        }
        if self.classifier == Some(Classifier::Pretrained) && model.is_none() {
            return Err(Error::query(format!(
                "option `classifier`: `{name}` was not created with a pack, so it has no pretrained model"
            )));
        }
        self.device.check_available()?;
        let entity_types = relation.labels.each_ref().map(String::as_str);
        let load_encoder = |model: &String| PretrainedEncoder::load(model, entity_types, &pipeline.context);
        let pack = model.filter(|_| matches!(self.classifier, None | Some(Classifier::Pretrained)));
        let pack = pack.map(|pack| pack.load_model()).transpose()?;
        let article_model = match (self.aggregation, &pack) {
            (Aggregation::Max, _) => None,
            (Aggregation::Articles, Some(pack)) => Some(pack.article_model.clone()),
            (Aggregation::Articles, None) => Some(load_general_article_model()?),
        };
        Ok(TrainingSettings {
            aggregation: self.label_model,
            ngrams: self.uses_ngrams(),
            pack,
            known_edges: false,
            stance: self.stance,
            article_model,
            encoder: self.encoder.as_ref().map(load_encoder).transpose()?,
            fine_tune: self.fine_tune,
            seed: self.seed,
        })
    }
}
