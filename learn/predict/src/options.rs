//! The options of `TRAIN MODEL`.

use surmise_common::{Device, Error, Result};

/// How a model scores an edge.
#[derive(serde::Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// A retriever and a reranker over an embedding, path rules, similar nodes, text and side information.
    #[default]
    Ranker,
    /// The ranker's embedding alone.
    Embedding,
    /// Sztyler and Malone 2020.
    Doubler,
    /// The same without text (Yang et al. 2014).
    Distmult,
    /// Grover and Leskovec 2016, with a logistic regression for each head.
    Node2vec,
    /// Ghiassian et al. 2015.
    Diamond,
    /// Navlakha and Kingsford 2010.
    Neighborhood,
    /// A random walk with restart at the head's existing tails.
    RandomWalk,
    /// The candidate's degree in the edge type.
    Degree,
}

impl Method {
    /// Its name in `OPTIONS`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ranker => "ranker",
            Self::Embedding => "embedding",
            Self::Doubler => "doubler",
            Self::Distmult => "distmult",
            Self::Node2vec => "node2vec",
            Self::Diamond => "diamond",
            Self::Neighborhood => "neighborhood",
            Self::RandomWalk => "random_walk",
            Self::Degree => "degree",
        }
    }
}

/// The options of `TRAIN MODEL`. An absent value takes the method's default.
#[derive(serde::Deserialize, Clone, Debug, Default)]
#[serde(default)]
pub struct TrainingOptions {
    /// How edges are scored.
    pub method: Method,
    /// The random seed.
    pub seed: u64,
    /// Run exactly this many epochs.
    pub epochs: Option<u32>,
    /// Whether to read the documents.
    pub text: Option<bool>,
    /// The node properties to read. [`ALL_PROPERTIES`] stands for all.
    #[serde(deserialize_with = "deserialize_keys")]
    pub properties: Vec<String>,
    /// The edge property that holds confidence or strength.
    pub weight: Option<String>,
    /// The edge property that holds the time.
    pub time: Option<String>,
    /// The edge type whose edges are known negatives.
    pub negative_edges: Option<String>,
    /// Whether to read the stored articles.
    pub literature: Option<bool>,
    /// The dimension of a node's vector.
    pub dimensions: Option<u32>,
    /// The dimension of a token's vector.
    pub text_dimensions: Option<u32>,
    /// The number of negatives sampled per edge, or per batch where a batch shares them.
    pub negatives: Option<u32>,
    /// The number of edges, or queries, in a batch.
    pub batch_size: Option<u32>,
    /// The optimizer's step size.
    pub learning_rate: Option<f32>,
    /// The weight of the N3 penalty.
    pub regularization: Option<f32>,
    /// DOUBLER's weight of the prediction loss against the offset loss.
    pub alpha: Option<f32>,
    /// The random walk's restart probability at each step.
    pub restart: Option<f32>,
    /// node2vec's return parameter.
    pub p: Option<f32>,
    /// node2vec's in-out parameter.
    pub q: Option<f32>,
    /// The time budget of the random hyperparameter search, in seconds.
    pub search: Option<f32>,
    /// Whether to learn from accepted edges too.
    pub accepted: bool,
    /// A condition on the edge `e`; edges for which it is false are not learned from.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Where training runs. It is not stored with the model.
    pub device: Device,
}

/// The value of `properties` that selects all.
pub const ALL_PROPERTIES: &str = "*";

fn deserialize_keys<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(serde::Deserialize)]
    #[serde(untagged, expecting = "expected a list of property names, or '*'")]
    enum Keys {
        One(String),
        List(Vec<String>),
    }
    Ok(match serde::Deserialize::deserialize(deserializer)? {
        Keys::One(key) => vec![key],
        Keys::List(keys) => keys,
    })
}

impl TrainingOptions {
    /// Whether training reads the documents.
    pub fn reads_text(&self) -> bool {
        matches!(self.method, Method::Ranker | Method::Embedding | Method::Doubler) && self.text != Some(false)
    }

    /// Rejects out-of-range values, options that do not apply to the method, and an unavailable device.
    pub fn validate_values(&self) -> Result<()> {
        use Method::*;
        let embedding_methods = &[Ranker, Embedding, Doubler, Distmult][..];
        let trained_methods = &[Ranker, Embedding, Doubler, Distmult, Node2vec][..];
        let text_methods = &[Ranker, Embedding, Doubler][..];
        let count = |value: Option<u32>| value.map(|value| value as f32);
        let limits = [
            ("epochs", count(self.epochs), 1.0, 1e6, trained_methods),
            ("text", self.text.filter(|&text| text).map(|_| 1.0), 1.0, 1.0, text_methods),
            ("properties", self.properties.first().map(|_| 1.0), 1.0, 1.0, text_methods),
            ("weight", self.weight.as_ref().map(|_| 1.0), 1.0, 1.0, &[Ranker, Embedding]),
            ("negative_edges", self.negative_edges.as_ref().map(|_| 1.0), 1.0, 1.0, &[Ranker]),
            ("literature", self.literature.filter(|&literature| literature).map(|_| 1.0), 1.0, 1.0, &[Ranker]),
            ("dimensions", count(self.dimensions), 1.0, 8192.0, trained_methods),
            ("text_dimensions", count(self.text_dimensions), 1.0, 8192.0, text_methods),
            ("negatives", count(self.negatives), 1.0, 50_000.0, trained_methods),
            ("batch_size", count(self.batch_size), 1.0, 65_536.0, embedding_methods),
            ("learning_rate", self.learning_rate, 1e-6, 1.0, trained_methods),
            ("regularization", self.regularization, 0.0, 100.0, &[Ranker, Embedding]),
            ("alpha", self.alpha, 0.0, 1.0, &[Doubler]),
            ("restart", self.restart, 0.01, 1.0, &[RandomWalk]),
            ("p", self.p, 0.05, 20.0, &[Node2vec]),
            ("q", self.q, 0.05, 20.0, &[Node2vec]),
            ("search", self.search, 0.0, 1e7, embedding_methods),
        ];
        for (name, value, min, max, methods) in limits {
            let Some(value) = value else { continue };
            if !methods.contains(&self.method) {
                let methods: Vec<_> = methods.iter().map(|method| method.name()).collect();
                let (method, methods) = (self.method.name(), methods.join(", "));
                return Err(Error::query(format!(
                    "option `{name}` does not apply to '{method}'. It applies to: {methods}"
                )));
            }
            if !(min..=max).contains(&value) {
                return Err(Error::query(format!("option `{name}` must be between {min} and {max}, not {value}")));
            }
        }
        if !self.properties.is_empty() && !self.reads_text() && self.method != Ranker {
            return Err(Error::query("option `properties` adds text input, so it conflicts with `text: false`"));
        }
        self.device.check_available()
    }
}
