//! The rkyv layout in which version 0.1.0 stored a model, and its conversion to layout 2.
//!
//! These types are frozen: the order and types of their fields are the layout. Large arrays are declared as bytes, so
//! that the conversion can borrow them. The small types serialize to the metadata entries of layout 2.

use std::sync::{Arc, LazyLock};

use rkyv::rancor::{self, Failure, Strategy};
use rkyv::{Archive, Archived, Deserialize};
use serde::Serialize;
use serde_json::json;
use surmise_common::Result;
use surmise_tensors::{Tensor, TensorRecord, malformed_error};

use crate::side::SideInformation;

/// The ranker's input features, by column.
#[rustfmt::skip]
pub(crate) const FEATURE_NAMES: [&str; 50] = [
    "forward_log_probability", "reverse_log_probability",
    "tail_degree", "tail_degree_as_head", "tail_total_degree", "tail_token_count", "is_head",
    "one_hop_paths", "two_hop_paths", "three_hop_paths", "four_hop_paths", "positive_neighbor_fraction",
    "best_rule", "second_rule", "rule_sum",
    "knn_sum", "knn_vote", "knn_max", "knn_regression",
    "text_knn_sum", "text_knn_vote", "text_knn_max",
    "co_neighbor_max", "co_neighbor_sum", "group_density_max", "group_density_sum",
    "head_text_similarity", "positive_text_similarity", "rare_token_max", "rare_token_sum",
    "tail_title_overlap", "head_title_overlap",
    "head_degree", "head_total_degree", "unobserved_log_mass", "max_forward_log_probability",
    "rule_0", "rule_1", "rule_2", "rule_3", "rule_4", "rule_5", "rule_6",
    "rule_7", "rule_8", "rule_9", "rule_10", "rule_11", "rule_12", "rule_13",
];
const RANKER_UNIT_COUNT: usize = 48;
const CONFIDENCE_COUNT: usize = 24;
const CALIBRATION_TERM_COUNT: usize = 6;
const SPLINE_WEIGHT_COUNT: usize = 7;
/// Layout 1 was calibrated as if no edge were missing, and corrected its odds afterwards with this factor.
const ODDS_CORRECTION: f32 = 0.7;
static NO_SIDE_INFORMATION: LazyLock<SideInformation> = LazyLock::new(SideInformation::default);

/// An array of `u32` or `f32`.
type Words = Vec<[u8; 4]>;

#[derive(Archive)]
#[expect(dead_code, reason = "only the archived form is constructed")]
struct Model {
    options: Options,
    report: Report,
    graph: Graph,
    texts: Texts,
    scorer: Scorer,
    calibration: Calibration,
    removed_edges: Vec<RemovedEdge>,
}

#[derive(Archive, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Method {
    Ranker,
    Embedding,
    Doubler,
    Distmult,
    Node2vec,
    Diamond,
    Neighborhood,
    RandomWalk,
    Degree,
}

#[derive(Archive, Deserialize, Serialize)]
struct Options {
    method: Method,
    seed: u64,
    epochs: Option<u32>,
    text: Option<bool>,
    properties: Vec<String>,
    dimensions: Option<u32>,
    text_dimensions: Option<u32>,
    negatives: Option<u32>,
    batch_size: Option<u32>,
    learning_rate: Option<f32>,
    regularization: Option<f32>,
    alpha: Option<f32>,
    restart: Option<f32>,
    p: Option<f32>,
    q: Option<f32>,
    search: Option<f32>,
    accepted: bool,
    #[serde(rename = "where")]
    condition: Option<String>,
}

#[derive(Archive, Deserialize, Serialize)]
struct Report {
    epochs: u32,
    edges_trained: u64,
    holdout_edge_count: u64,
    learning_curve: Vec<Metrics>,
    trials: Vec<Trial>,
}

#[derive(Archive, Deserialize, Serialize)]
struct Metrics {
    epoch: u32,
    mrr: f32,
    recall_at_100: f32,
    discounted_gain: f32,
}

#[derive(Archive, Deserialize, Serialize)]
struct Trial {
    dimensions: u32,
    learning_rate: f32,
    regularization: f32,
    alpha: f32,
    metrics: Metrics,
}

#[derive(Archive)]
struct Graph {
    edge_types: Vec<EdgeType>,
    candidate_sets: Vec<Arc<CandidateSet>>,
    group_offsets: Words,
    relations: Words,
    neighbor_offsets: Words,
    neighbors: Words,
}

#[derive(Archive, Deserialize, Serialize)]
struct EdgeType {
    name: String,
    undirected: bool,
    predicted: bool,
    has_loops: bool,
    target_set: u32,
    source_set: u32,
}

#[derive(Archive)]
struct CandidateSet {
    nodes: Words,
    _indices: Words,
}

#[derive(Archive)]
struct Texts {
    tokenizer: String,
    terms: Vec<String>,
    term_counts: Matrix,
    title_counts: Matrix,
    fingerprints: Vec<[u8; 8]>,
}

#[derive(Archive)]
struct Matrix {
    offsets: Words,
    columns: Words,
    values: Words,
}

#[derive(Archive)]
#[expect(dead_code, reason = "only the archived form is constructed")]
enum Scorer {
    Ranker(Box<RankerScorer>),
    Embedding(Box<Embedding>),
    Node2vec(Vec<Vectors>),
    Diamond,
    Neighborhood,
    RandomWalk { restart: f32 },
    Degree,
}

#[derive(Archive)]
struct RankerScorer {
    embedding: Embedding,
    log_partitions: Matrix,
    rules: Vec<Vec<Rule>>,
    /// By relation, unless it is not predicted: the input weights, the biases and the output weights.
    weights: Vec<Words>,
}

#[derive(Archive)]
struct Rule {
    metapath: Words,
    confidences: [f32; CONFIDENCE_COUNT],
    scale: f32,
}

#[derive(Archive)]
struct Embedding {
    config: EmbeddingConfig,
    nodes: Parameters,
    tokens: Parameters,
    text_vectors: Vectors,
    relations: Parameters,
    shifts: Parameters,
}

#[derive(Archive, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Interaction {
    DistMult,
    ComplEx,
}

#[derive(Archive, Deserialize, Serialize)]
struct EmbeddingConfig {
    interaction: Interaction,
    dimensions: u32,
    text_dimensions: u32,
    negative_count: u32,
    batch_size: u32,
    learning_rate: f32,
    regularization: f32,
    alpha: f32,
}

#[derive(Archive)]
struct Parameters {
    vectors: Vectors,
    accumulators: Words,
}

#[derive(Archive)]
struct Vectors {
    lines: Vec<[u8; 64]>,
    width: u32,
}

#[derive(Archive)]
struct Calibration {
    relation_weights: Vec<[u8; 4 * CALIBRATION_TERM_COUNT]>,
    spline_weights: [f32; SPLINE_WEIGHT_COUNT],
}

#[derive(Archive)]
struct RemovedEdge {
    source: u32,
    relation: u32,
    target: u32,
}

/// Returns the record of layout 2 that is equivalent to `bytes`, which must be 16-byte aligned.
pub fn upgrade_model(bytes: &[u8]) -> Result<TensorRecord<'_>> {
    let ArchivedModel { options, report, graph, texts, scorer, calibration, removed_edges } =
        rkyv::access::<ArchivedModel, Failure>(bytes).map_err(|_| malformed_error("it is not a model of layout 1"))?;
    let mut record = TensorRecord::default();
    record.put_metadata("options", deserialize::<Options>(options)?)?;
    record.put_metadata("report", deserialize::<Report>(report)?)?;
    graph.upgrade(&mut record)?;
    texts.upgrade(&mut record);
    scorer.upgrade(&mut record)?;
    let relation_weights = Tensor::from_bytes::<f32>(calibration.relation_weights.as_flattened());
    record.put_tensor("calibration/relation_weights", relation_weights.into_rows(&[CALIBRATION_TERM_COUNT]));
    record.put_tensor("calibration/spline_weights", Tensor::from_values(calibration.spline_weights.map(f32::from)));
    record.put_tensor("calibration/odds_correction", Tensor::from_values([ODDS_CORRECTION]));
    for name in ["graph/strengths", "graph/times"] {
        record.put_tensor(name, Tensor::from_slice::<f32>(&[]));
    }
    super::side::write_side_information(&NO_SIDE_INFORMATION, &mut record);
    let triples = removed_edges.iter().flat_map(|edge| [edge.source.into(), edge.relation / 2, edge.target.into()]);
    record.put_tensor("removed_edges", Tensor::from_values::<u32>(triples).into_rows(&[3]));
    Ok(record)
}

fn deserialize<T>(archived: &Archived<T>) -> Result<T>
where
    T: Archive<Archived: Deserialize<T, Strategy<rkyv::de::Pool, rancor::Error>>>,
{
    rkyv::deserialize(archived).map_err(malformed_error)
}

fn iter_u32(words: &[[u8; 4]]) -> impl Iterator<Item = u32> {
    words.iter().copied().map(u32::from_le_bytes)
}

impl ArchivedGraph {
    fn upgrade<'a>(&'a self, record: &mut TensorRecord<'a>) -> Result<()> {
        record.put_metadata("edge_types", deserialize::<Vec<EdgeType>>(&self.edge_types)?)?;
        // Layout 1 indexed nodes by their ids.
        record.put_tensor("node_ids", Tensor::from_values(0..self.group_offsets.len().saturating_sub(1) as u32));
        record.put_lists("graph/candidate_sets", self.candidate_sets.iter().map(|set| iter_u32(&set.nodes)));
        for (name, words) in [
            ("graph/group_offsets", &self.group_offsets),
            ("graph/relations", &self.relations),
            ("graph/neighbor_offsets", &self.neighbor_offsets),
            ("graph/neighbors", &self.neighbors),
        ] {
            record.put_tensor(name, Tensor::from_bytes::<u32>(words.as_flattened()));
        }
        Ok(())
    }
}

impl ArchivedTexts {
    fn upgrade<'a>(&'a self, record: &mut TensorRecord<'a>) {
        record.put_tensor("text/tokenizer", Tensor::from_slice(self.tokenizer.as_bytes()));
        record.put_lists("text/terms", self.terms.iter().map(|term| term.bytes()));
        self.term_counts.upgrade("text/term_counts", record);
        self.title_counts.upgrade("text/title_counts", record);
        record.put_tensor("text/fingerprints", Tensor::from_bytes::<u64>(self.fingerprints.as_flattened()));
    }
}

impl ArchivedMatrix {
    fn upgrade<'a>(&'a self, name: &str, record: &mut TensorRecord<'a>) {
        record.put_tensor(format!("{name}/offsets"), Tensor::from_bytes::<u32>(self.offsets.as_flattened()));
        record.put_tensor(format!("{name}/columns"), Tensor::from_bytes::<u32>(self.columns.as_flattened()));
        record.put_tensor(format!("{name}/values"), Tensor::from_bytes::<f32>(self.values.as_flattened()));
    }
}

impl ArchivedScorer {
    fn upgrade<'a>(&'a self, record: &mut TensorRecord<'a>) -> Result<()> {
        let metadata = match self {
            Self::Ranker(ranker) => {
                ranker.upgrade(record)?;
                json!({"kind": "ranker", "feature_names": FEATURE_NAMES[..]})
            }
            Self::Embedding(embedding) => {
                embedding.upgrade(record)?;
                json!({"kind": "embedding"})
            }
            Self::Node2vec(tables) => {
                for (index, table) in tables.iter().enumerate() {
                    record.put_tensor(format!("node2vec/{index}"), table.to_tensor());
                }
                json!({"kind": "node2vec"})
            }
            Self::Diamond => json!({"kind": "diamond"}),
            Self::Neighborhood => json!({"kind": "neighborhood"}),
            Self::RandomWalk { restart } => json!({"kind": "random_walk", "restart": restart.to_native()}),
            Self::Degree => json!({"kind": "degree"}),
        };
        record.put_metadata("scorer", metadata)
    }
}

impl ArchivedRankerScorer {
    fn upgrade<'a>(&'a self, record: &mut TensorRecord<'a>) -> Result<()> {
        self.embedding.upgrade(record)?;
        self.log_partitions.upgrade("log_partitions", record);

        let rules = || self.rules.iter().flat_map(|rules| rules.iter());
        record.put_tensor("rules/counts", Tensor::from_values(self.rules.iter().map(|rules| rules.len() as u32)));
        record.put_lists("rules/metapaths", rules().map(|rule| iter_u32(&rule.metapath)));
        let confidences = Tensor::from_values(rules().flat_map(|rule| rule.confidences.map(f32::from)));
        record.put_tensor("rules/confidences", confidences.into_rows(&[CONFIDENCE_COUNT]));
        record.put_tensor("rules/scales", Tensor::from_values(rules().map(|rule| rule.scale.to_native())));

        let bias_offset = RANKER_UNIT_COUNT * FEATURE_NAMES.len();
        let (output_offset, end) = (bias_offset + RANKER_UNIT_COUNT, bias_offset + 2 * RANKER_UNIT_COUNT);
        let predicted = || self.weights.iter().zip(0u32..).filter(|(weights, _)| weights.len() == end);
        record.put_tensor("ranker/relations", Tensor::from_values(predicted().map(|(_, relation)| relation)));
        for (name, range, row_shape) in [
            ("ranker/input_weights", 0..bias_offset, &[RANKER_UNIT_COUNT, FEATURE_NAMES.len()][..]),
            ("ranker/biases", bias_offset..output_offset, &[RANKER_UNIT_COUNT]),
            ("ranker/output_weights", output_offset..end, &[RANKER_UNIT_COUNT]),
        ] {
            let rows = predicted().map(|(weights, _)| weights.as_slice()[range.clone()].as_flattened());
            record.put_tensor(name, Tensor::concat::<f32>(rows).into_rows(row_shape));
        }
        Ok(())
    }
}

impl ArchivedEmbedding {
    fn upgrade<'a>(&'a self, record: &mut TensorRecord<'a>) -> Result<()> {
        for (name, parameters) in [
            ("embedding/nodes", &self.nodes),
            ("embedding/tokens", &self.tokens),
            ("embedding/relations", &self.relations),
            ("embedding/shifts", &self.shifts),
        ] {
            record.put_tensor(name, parameters.vectors.to_tensor());
            let accumulators = Tensor::from_bytes::<f32>(parameters.accumulators.as_flattened());
            record.put_tensor(format!("{name}/accumulators"), accumulators);
        }
        record.put_tensor("embedding/text_vectors", self.text_vectors.to_tensor());
        record.put_metadata("embedding", deserialize::<EmbeddingConfig>(&self.config)?)
    }
}

impl ArchivedVectors {
    fn to_tensor(&self) -> Tensor<'_> {
        Tensor::from_bytes::<f32>(self.lines.as_flattened()).into_rows(&[self.width.to_native() as usize])
    }
}
