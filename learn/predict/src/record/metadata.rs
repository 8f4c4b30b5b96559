//! The metadata entries of a stored model, and their conversions from and to the working types.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::embedding::{EmbeddingConfig, Interaction};
use crate::graph::EdgeType;
use crate::model::TrainingReport;
use crate::options::TrainingOptions;
use crate::tune::{EpochMetrics, TuningTrial};

/// Returns the options that define a model, under their names in `OPTIONS`. The parser of `OPTIONS` reads them back.
pub(super) fn format_options(options: &TrainingOptions) -> serde_json::Value {
    json!({
        "method": options.method.name(),
        "seed": options.seed,
        "epochs": options.epochs,
        "text": options.text,
        "properties": options.properties,
        "weight": options.weight,
        "time": options.time,
        "negative_edges": options.negative_edges,
        "literature": options.literature,
        "dimensions": options.dimensions,
        "text_dimensions": options.text_dimensions,
        "negatives": options.negatives,
        "batch_size": options.batch_size,
        "learning_rate": options.learning_rate,
        "regularization": options.regularization,
        "alpha": options.alpha,
        "restart": options.restart,
        "p": options.p,
        "q": options.q,
        "search": options.search,
        "accepted": options.accepted,
        "where": options.condition,
    })
}

/// Implements `From` in both directions between a working type and its record, converting each field with `Into`.
macro_rules! convert_fields {
    ($working:ident <=> $record:ident { $($field:ident),* } $(lists { $($list:ident),* })?) => {
        convert_fields!($working => $record { $($field),* } { $($($list),*)? });
        convert_fields!($record => $working { $($field),* } { $($($list),*)? });
    };
    ($from:ident => $to:ident { $($field:ident),* } { $($list:ident),* }) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                Self { $($field: value.$field.into(),)* $($list: value.$list.into_iter().map(Into::into).collect(),)* }
            }
        }
    };
}

#[derive(Serialize, Deserialize)]
pub(super) struct ReportRecord {
    epochs: u32,
    edges_trained: u64,
    holdout_edge_count: u64,
    learning_curve: Vec<MetricsRecord>,
    trials: Vec<TrialRecord>,
}

#[derive(Serialize, Deserialize)]
struct MetricsRecord {
    epoch: u32,
    mrr: Metric,
    recall_at_100: Metric,
    discounted_gain: Metric,
}

/// A number that may be NaN, which JSON writes as null.
#[derive(Serialize, Deserialize)]
struct Metric(Option<f32>);

impl From<f32> for Metric {
    fn from(value: f32) -> Self {
        Self(Some(value))
    }
}

impl From<Metric> for f32 {
    fn from(metric: Metric) -> Self {
        metric.0.unwrap_or(f32::NAN)
    }
}

#[derive(Serialize, Deserialize)]
struct TrialRecord {
    dimensions: u32,
    learning_rate: f32,
    regularization: f32,
    alpha: f32,
    metrics: MetricsRecord,
}

#[derive(Serialize, Deserialize)]
pub(super) struct EdgeTypeRecord {
    name: String,
    undirected: bool,
    predicted: bool,
    has_loops: bool,
    source_set: u32,
    target_set: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct EmbeddingRecord {
    interaction: InteractionRecord,
    dimensions: usize,
    text_dimensions: usize,
    negative_count: usize,
    batch_size: usize,
    learning_rate: f32,
    regularization: f32,
    alpha: f32,
    #[serde(default)]
    relation_loss_weight: f32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum InteractionRecord {
    DistMult,
    ComplEx,
}

impl From<Interaction> for InteractionRecord {
    fn from(interaction: Interaction) -> Self {
        match interaction {
            Interaction::DistMult => Self::DistMult,
            Interaction::ComplEx => Self::ComplEx,
        }
    }
}

impl From<InteractionRecord> for Interaction {
    fn from(interaction: InteractionRecord) -> Self {
        match interaction {
            InteractionRecord::DistMult => Self::DistMult,
            InteractionRecord::ComplEx => Self::ComplEx,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum ScorerRecord {
    /// The name of each column of the input weights of the retriever, and of the reranker if there is one.
    Ranker {
        feature_names: Vec<String>,
        #[serde(default)]
        reranker_feature_names: Option<Vec<String>>,
    },
    Embedding,
    Node2vec,
    Diamond,
    Neighborhood,
    RandomWalk {
        restart: f32,
    },
    Degree,
}

convert_fields!(TrainingReport <=> ReportRecord {
    epochs, edges_trained, holdout_edge_count
} lists { learning_curve, trials });
convert_fields!(EpochMetrics <=> MetricsRecord { epoch, mrr, recall_at_100, discounted_gain });
convert_fields!(TuningTrial <=> TrialRecord { dimensions, learning_rate, regularization, alpha, metrics });
convert_fields!(EdgeType <=> EdgeTypeRecord { name, undirected, predicted, has_loops, source_set, target_set });
convert_fields!(EmbeddingConfig <=> EmbeddingRecord {
    interaction, dimensions, text_dimensions, negative_count, batch_size, learning_rate, regularization, alpha,
    relation_loss_weight
});
