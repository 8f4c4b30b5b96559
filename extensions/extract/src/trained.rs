//! The result of an extractor's last training, and its stored form.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use surmise_common::{Error, Result};
use surmise_ext_support::trained::TrainedArtifact;
use surmise_extract::{ExtractionModel, LabelingFunctionInfo, LearnedAliases};
use surmise_storage::Graph;
use surmise_tensors::{Tensor, TensorRecord, malformed_error};

use crate::definition::{Extractor, TRAINED_ARTIFACT};
use crate::entity_linking::LinkingSettings;
use crate::records::v1;
use crate::rule_syntax::Rule;

pub(crate) struct TrainedExtractor {
    /// The rules at training time. The model uses them until it is retrained.
    pub rules: Vec<Rule>,
    pub labeling_functions: Vec<LabelingFunctionInfo>,
    pub model: ExtractionModel,
    pub cutoff: f32,
    pub linking: LinkingSettings,
    /// A hash of the rules and the model. It is part of the input hash of stored scores.
    pub version: u64,
    /// The `OPTIONS` of the training.
    pub options: Map<String, Value>,
    /// The sorted keys of the sentences whose labels were used in training.
    pub labelled_sentences: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
struct TrainingRecord {
    /// In the order of the model's rule weights.
    rules: Vec<RuleRecord>,
    cutoff: f32,
    proper_names: [bool; 2],
    /// Absent in version 0.1.0.
    aliases: Option<Arc<LearnedAliases>>,
    version: u64,
    options: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct RuleRecord {
    name: String,
    vote: bool,
    condition: String,
    reads_graph: bool,
    condition_hash: u64,
}

impl TrainedArtifact for TrainedExtractor {
    const KEYWORD: &str = "EXTRACTOR";

    fn to_record(&self) -> Result<TensorRecord<'_>> {
        let to_rule_record = |(Rule { name, vote, condition }, function): (Rule, &LabelingFunctionInfo)| {
            let LabelingFunctionInfo { reads_graph, condition_hash, .. } = *function;
            RuleRecord { name, vote, condition, reads_graph, condition_hash }
        };
        let Self { cutoff, version, .. } = *self;
        let LinkingSettings { proper_names, aliases, .. } = self.linking.clone();
        let rules = self.rules.iter().cloned().zip(&self.labeling_functions).map(to_rule_record).collect();
        let mut record = self.model.to_record()?;
        record.put_metadata(
            "training",
            TrainingRecord { rules, cutoff, proper_names, aliases, version, options: self.options.clone() },
        )?;
        record.put_tensor("labelled_sentences", Tensor::from_slice(&self.labelled_sentences));
        Ok(record)
    }

    fn from_record(record: &TensorRecord) -> Result<Self> {
        let TrainingRecord { rules, cutoff, proper_names, aliases, version, options } =
            record.get_metadata("training")?;
        let model = ExtractionModel::from_record(record)?;
        if !model.has_valid_shape(rules.len()) {
            return Err(malformed_error("the shapes of its tensors do not match its rules"));
        }
        let split_rule_record = |RuleRecord { name, vote, condition, reads_graph, condition_hash }| {
            (Rule { name, vote, condition }, LabelingFunctionInfo { polarity: vote, reads_graph, condition_hash })
        };
        let (rules, labeling_functions) = rules.into_iter().map(split_rule_record).unzip();
        let labelled_sentences = record.get_values("labelled_sentences")?;
        let linking = LinkingSettings::new(proper_names, aliases);
        Ok(Self { rules, labeling_functions, model, cutoff, linking, version, options, labelled_sentences })
    }

    fn upgrade_v1(bytes: &[u8]) -> Result<TensorRecord<'_>> {
        v1::upgrade_trained_extractor(bytes)
    }
}

impl Extractor {
    pub fn load_trained(&self, graph: &Graph) -> Result<Option<Arc<TrainedExtractor>>> {
        graph.load_artifact(TRAINED_ARTIFACT, &self.name, |bytes| {
            TrainedExtractor::deserialize_versioned(bytes, &self.name)
        })
    }

    pub fn require_trained(&self, graph: &Graph) -> Result<Arc<TrainedExtractor>> {
        let name = &self.name;
        let untrained_error =
            || Error::query(format!("the extractor `{name}` is not trained. Run TRAIN EXTRACTOR {name}"));
        self.load_trained(graph)?.ok_or_else(untrained_error)
    }

    pub fn store_trained(&self, graph: &mut Graph, trained: &TrainedExtractor) -> Result<()> {
        graph.put_artifact(TRAINED_ARTIFACT, &self.name, &trained.serialize_versioned()?)
    }
}
