//! Training the default method: samples from each fold, then the retriever and the reranker.

use roaring::RoaringBitmap;
use surmise_common::{ExecutionContext, Reservation, Result};
use surmise_kernels::{hash_pair, hash_to_unit_interval};

use super::{TrainingData, map_weighted_queries};
use crate::calibration::{Calibration, ScoreKind};
use crate::embedding::Embedding;
use crate::features::groups::compute_sampling_weights;
use crate::features::rules::{PathRule, mine_rules};
use crate::features::{FEATURE_COUNT, FeatureExtractor, compute_log_partitions, get_columns};
use crate::graph::Relation;
use crate::holdout::Fold;
use crate::network::{Network, NetworkConfig};
use crate::pairs::{PAIR_LAYOUT, PairBatch, PairExtractor, Tail, select_pair_rules};
use crate::quantization::QuantizedFeatures;
use crate::reranker::{Reranker, choose_orientations};
use crate::sampling::{RankingSample, WeightedQuery};
use crate::scorer::RankerScorer;
use crate::sparse::sample_strided;
use crate::view::DerivedIndexes;

/// A type with more edges than the median is skipped in later folds once it has this many holdout edges.
const FREQUENT_TYPE_HOLDOUT_EDGES: usize = 5000;
/// The maximum numbers of queries, and of those with a cold head.
const MAX_QUERIES: usize = 50_000;
const MAX_COLD_QUERIES: usize = 3000;
/// The maximum numbers of candidates that the reranker and the retriever are trained on.
const MAX_RERANKER_CANDIDATES: usize = 2_500_000;
const MAX_RETRIEVER_CANDIDATES: usize = 1_000_000;
/// The bounds on the number of negatives in one sample.
const MIN_NEGATIVES: usize = 24;
const MAX_NEGATIVES: usize = 400;
/// A sample also has up to this many known negatives, each with this weight.
const MAX_KNOWN_NEGATIVES: usize = 4;
const KNOWN_NEGATIVE_WEIGHT: f32 = 2.0;
const MAX_RETRIEVER_RULES: usize = 12;
const RETRIEVER: NetworkConfig =
    NetworkConfig { task_name: "Fitting the retriever", unit_count: 24, epochs: 6, seed: 0 };
const RERANKER: NetworkConfig = NetworkConfig { task_name: "Fitting the reranker", unit_count: 48, epochs: 4, seed: 0 };

pub(super) struct RankerTrainer<'a> {
    data: &'a TrainingData,
    fold_count: usize,
    seed: u64,
    context: &'a ExecutionContext,
    retriever_rules: Vec<Vec<PathRule>>,
    reranker_rules: Vec<Vec<PathRule>>,
    orientations: Vec<Relation>,
    retriever_samples: Vec<RankingSample>,
    reranker_samples: Vec<RankingSample>,
    memory: Reservation,
}

impl<'a> RankerTrainer<'a> {
    /// Mines the rules on `first_fold`.
    pub fn new(
        data: &'a TrainingData,
        first_fold: &Fold,
        fold_count: u64,
        seed: u64,
        context: &'a ExecutionContext,
    ) -> Result<Self> {
        let mut retriever_rules = mine_rules(&first_fold.train, seed, context)?;
        let reranker_rules = select_pair_rules(&first_fold.train, &retriever_rules, context)?;
        retriever_rules.iter_mut().for_each(|rules| rules.truncate(MAX_RETRIEVER_RULES));
        Ok(Self {
            data,
            fold_count: fold_count as usize,
            seed,
            context,
            retriever_rules,
            reranker_rules,
            orientations: choose_orientations(&data.graph),
            retriever_samples: Vec::new(),
            reranker_samples: Vec::new(),
            memory: context.reserve_memory(0)?,
        })
    }

    fn sample_queries(&self, fold: &Fold, index: u64, seed: u64) -> Result<Vec<WeightedQuery>> {
        let (mut relations, median) = (fold.train.list_predicted_relations(), fold.compute_median_holdout_count());
        let needs_samples = |holdout_count: usize| {
            holdout_count <= median || index as usize * holdout_count < FREQUENT_TYPE_HOLDOUT_EDGES
        };
        relations.retain(|&relation| needs_samples(fold.count_holdout_edges(relation)));
        let sample = |is_cold, max_count: usize| {
            fold.sample_queries(&relations, is_cold, max_count / self.fold_count, seed, self.context)
        };
        Ok([sample(false, MAX_QUERIES)?, sample(true, MAX_COLD_QUERIES)?].concat())
    }

    /// Adds the samples of the fold at `index`, given the `embedding` of its training edges.
    pub fn collect_samples(&mut self, fold: &Fold, index: u64, embedding: &Embedding) -> Result<()> {
        let (seed, indexes) = (hash_pair(self.seed, index), DerivedIndexes::default());
        let (view, weighted_queries) =
            (self.data.create_view(&fold.train, &indexes), self.sample_queries(fold, index, seed)?);
        let log_partitions = &compute_log_partitions(&fold.train, embedding, self.context)?;
        let extractor =
            FeatureExtractor { view, embedding, log_partitions, rules: &self.retriever_rules, is_approximate: true };
        let cold_nodes = &fold.cold_nodes;
        let pair_extractor = PairExtractor { view, embedding, log_partitions, rules: &self.reranker_rules, cold_nodes };

        // A query with more positives, which are rarer, gets more negatives.
        let get_share = |entry: &WeightedQuery| {
            let holdout = if entry.is_cold { &fold.cold_holdout } else { &fold.holdout };
            (holdout.get_positives(entry.query).len().max(1) as f32).sqrt()
        };
        let negatives_per_share =
            (MAX_RERANKER_CANDIDATES / self.fold_count) as f32 / weighted_queries.iter().map(get_share).sum::<f32>();
        let count_negatives = |entry: &WeightedQuery| {
            let count = ((negatives_per_share * get_share(entry)) as usize).clamp(MIN_NEGATIVES, MAX_NEGATIVES);
            count.min(fold.train.get_candidate_set(entry.query.relation).nodes().len())
        };
        let candidate_count: usize = weighted_queries.iter().map(count_negatives).sum();
        let retriever_fraction = (MAX_RETRIEVER_CANDIDATES / self.fold_count) as f32 / candidate_count as f32;
        let value_count = PAIR_LAYOUT.features.len() + (FEATURE_COUNT as f32 * retriever_fraction.min(1.0)) as usize;
        self.memory.grow(candidate_count * value_count * QuantizedFeatures::BYTES_PER_VALUE)?;

        let samples = map_weighted_queries(fold, &weighted_queries, self.context, |indices, queries| {
            Ok(extractor.map_feature_matrices(queries, |position, features| {
                let entry = weighted_queries[indices[position]];
                let (sample, candidate_indices) =
                    fold.build_sample(entry, compute_sampling_weights(features), count_negatives(&entry), seed);
                let is_for_retriever = hash_to_unit_interval(seed, indices[position] as u64) < retriever_fraction;
                let retriever_sample = is_for_retriever.then(|| RankingSample {
                    features: QuantizedFeatures::new(
                        &features.gather_inputs(&candidate_indices),
                        candidate_indices.len(),
                    ),
                    ..sample.clone()
                });
                (!candidate_indices.is_empty())
                    .then(|| (retriever_sample, self.add_pair_features(sample, &candidate_indices, pair_extractor)))
            }))
        })?;
        for (retriever_sample, reranker_sample) in samples.into_iter().flatten() {
            self.retriever_samples.extend(retriever_sample);
            self.reranker_samples.push(reranker_sample);
        }
        Ok(())
    }

    /// Returns `sample` with some of its query's known negatives, and with the reranker's features.
    fn add_pair_features(
        &self,
        mut sample: RankingSample,
        candidate_indices: &[usize],
        extractor: PairExtractor,
    ) -> RankingSample {
        let (query, graph) = (sample.query, extractor.view.graph);
        let candidates = graph.get_candidate_set(query.relation).nodes();
        let mut tails = Vec::from_iter(candidate_indices.iter().map(|&index| Tail::new(candidates[index])));
        let known_negatives =
            extractor.view.get_negatives().map_or(&[][..], |negatives| negatives.get_positives(query));
        tails.extend(sample_strided(known_negatives, MAX_KNOWN_NEGATIVES).map(Tail::new));
        sample.known_negative_count = tails.len() - candidate_indices.len();
        sample.weights.resize(tails.len(), KNOWN_NEGATIVE_WEIGHT);

        let is_oriented = self.orientations.binary_search(&query.relation).is_ok();
        sample.weights_relation = if is_oriented { query.relation } else { graph.invert_relation(query.relation) };
        let rows =
            PairBatch { extractor, query, tails: &tails, orientation: sample.weights_relation }.compute_features();
        let mut columns = Vec::with_capacity(rows.len());
        for column in 0..PAIR_LAYOUT.features.len() {
            columns.extend(rows[column..].iter().step_by(PAIR_LAYOUT.features.len()));
        }
        RankingSample { features: QuantizedFeatures::new(&columns, tails.len()), ..sample }
    }

    /// Returns the scorer for the `embedding` of all edges, and the scored samples whose nodes are not cold.
    pub fn fit_networks(
        mut self,
        embedding: Embedding,
        cold_nodes: RoaringBitmap,
    ) -> Result<(RankerScorer, Vec<RankingSample>)> {
        let (graph, seed, context) = (&self.data.graph, self.seed, self.context);
        let config = NetworkConfig { seed, ..RETRIEVER };
        let relations = graph.list_predicted_relations();
        let retriever = Network::fit(&mut self.retriever_samples, get_columns(), &relations, config, context)?;
        let config = NetworkConfig { seed, ..RERANKER };
        let network =
            Network::fit(&mut self.reranker_samples, &PAIR_LAYOUT.features, &self.orientations, config, context)?;
        let (mut cold_samples, samples): (Vec<_>, Vec<_>) =
            self.reranker_samples.into_iter().partition(|sample| sample.is_cold);
        let (label_model, relation_count) = (self.data.get_label_model(true), 2 * graph.edge_types().len());
        let cold_calibration =
            Calibration::fit(&mut cold_samples, ScoreKind::LogOdds, label_model, relation_count, context)?;
        let reranker = Some(Reranker { rules: self.reranker_rules, network, cold_nodes, cold_calibration });
        let log_partitions = compute_log_partitions(graph, &embedding, context)?;
        Ok((RankerScorer { embedding, log_partitions, rules: self.retriever_rules, retriever, reranker }, samples))
    }
}
