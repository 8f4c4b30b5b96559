//! Tests on synthetic votes with specified accuracies, covering observed failure modes of label models.

use rand::RngExt;
use surmise_common::{CancelFlag, MemoryBudget};
use surmise_kernels::create_rng;
use surmise_kernels::metrics::compute_auroc;

use super::*;

fn build_labeling_functions(polarities: &[bool]) -> Vec<LabelingFunctionInfo> {
    polarities
        .iter()
        .zip(0..)
        .map(|(vote, condition)| LabelingFunctionInfo {
            polarity: *vote,
            reads_graph: false,
            condition_hash: condition,
        })
        .collect()
}

struct SyntheticVotes {
    labels: Vec<bool>,
    columns: Vec<Vec<u32>>,
    polarities: Vec<bool>,
}

impl SyntheticVotes {
    /// Each of `specs` is `(coverage, accuracy)`, and yields a true and a false rule.
    fn new(seed: u64, rows: usize, prior: f64, specs: &[(f64, f64)]) -> Self {
        let mut rng = create_rng(seed, 0);
        let labels: Vec<bool> = (0..rows).map(|_| rng.random_bool(prior)).collect();
        let mut columns = vec![Vec::new(); 2 * specs.len()];
        for (spec_index, (coverage, accuracy)) in specs.iter().enumerate() {
            for (row, class) in (0..).zip(&labels) {
                if rng.random_bool(*coverage) {
                    columns[2 * spec_index + usize::from(rng.random_bool(*accuracy) != *class)].push(row);
                }
            }
        }
        Self { labels, columns, polarities: specs.iter().flat_map(|_| [true, false]).collect() }
    }

    fn build_label_matrix(&self) -> LabelMatrix {
        LabelMatrix::from_columns(self.labels.len(), &self.columns)
    }

    fn fit_model(&self, aggregation: VoteAggregation) -> LabelModel {
        LabelModel::fit(
            &self.build_label_matrix(),
            &build_labeling_functions(&self.polarities),
            aggregation,
            &ExecutionContext::default(),
        )
        .unwrap()
    }

    fn predict_probabilities(&self, aggregation: VoteAggregation) -> Vec<f32> {
        let model = self.fit_model(aggregation);
        self.build_label_matrix().iter().map(|row| sigmoid(model.compute_logit(row))).collect()
    }

    fn compute_auroc(&self, aggregation: VoteAggregation) -> f64 {
        compute_auroc(&self.predict_probabilities(aggregation), &self.labels).unwrap()
    }
}

#[test]
fn robust_model_outperforms_majority_vote_without_abstentions() {
    for seed in 0..5 {
        let synthetic =
            SyntheticVotes::new(seed, 5000, 0.5, &[0.9, 0.7, 0.6, 0.6, 0.6].map(|accuracy| (1.0, accuracy)));
        assert!(
            synthetic.compute_auroc(VoteAggregation::Robust)
                > synthetic.compute_auroc(VoteAggregation::Majority) + 0.04
        );
    }
}

#[test]
fn fit_recovers_true_accuracies() {
    let specs = [(0.8, 0.9), (0.5, 0.8), (0.3, 0.7), (0.9, 0.65), (0.4, 0.85), (0.6, 0.75)];
    let model = SyntheticVotes::new(1, 40_000, 0.3, &specs).fit_model(VoteAggregation::Robust);
    for ((_, accuracy), weights) in specs.iter().zip(model.weights.chunks(2)) {
        assert!((sigmoid((weights[0] - weights[1]) / 2.0) - *accuracy as f32).abs() < 0.015, "{model:?}");
    }
    assert!((model.prior - 0.3).abs() < 0.02);
}

#[test]
fn weight_sign_matches_polarity() {
    for seed in 0..10 {
        let synthetic =
            SyntheticVotes::new(seed, 500, 0.3, &[(0.5, 0.9), (0.3, 0.2), (0.1, 0.5), (0.7, 0.8), (0.0, 0.5)]);
        for aggregation in [VoteAggregation::Robust, VoteAggregation::Independent] {
            let weights = synthetic.fit_model(aggregation).weights;
            assert!(weights.iter().zip(&synthetic.polarities).all(|(weight, vote)| weight * to_sign(*vote) > 0.0));
        }
    }
}

#[test]
fn duplicate_rules_do_not_change_probabilities() {
    let mut synthetic = SyntheticVotes::new(2, 3000, 0.4, &[(0.6, 0.8), (0.5, 0.7), (0.5, 0.9), (0.8, 0.6)]);
    let before = synthetic.predict_probabilities(VoteAggregation::Robust);
    synthetic.columns.extend(vec![synthetic.columns[2].clone(); 5]);
    synthetic.polarities.extend([true; 5]);
    assert!(
        synthetic.predict_probabilities(VoteAggregation::Robust).iter().zip(before).all(|(a, b)| (a - b).abs() < 1e-3)
    );
}

#[test]
fn near_duplicates_of_inaccurate_rule_do_not_reduce_auroc() {
    let mut synthetic = SyntheticVotes::new(3, 5000, 0.5, &[(0.7, 0.85), (0.7, 0.8), (0.7, 0.8), (0.9, 0.55)]);
    let before = synthetic.compute_auroc(VoteAggregation::Robust);
    for copy in 0..5 {
        synthetic.columns.push(synthetic.columns[6].iter().copied().filter(|row| row % 40 != copy).collect());
        synthetic.polarities.push(true);
    }
    assert!(synthetic.compute_auroc(VoteAggregation::Robust) > before - 0.02);
    assert!(synthetic.compute_auroc(VoteAggregation::Independent) < before - 0.1);
}

#[test]
fn low_coverage_votes_raise_logit_and_abstention_is_negative() {
    let model = SyntheticVotes::new(4, 1000, 0.5, &[(0.02, 0.9); 3]).fit_model(VoteAggregation::Robust);
    assert!(model.compute_logit(&[0]) > model.compute_logit(&[]) + 1.0 && model.compute_logit(&[]) < 0.0, "{model:?}");
}

#[test]
fn fit_recovers_low_prior() {
    for specs in [&[(0.5, 0.9); 5][..], &[(1.0, 0.8); 5], &[(0.9, 0.9); 3]] {
        let probabilities = SyntheticVotes::new(5, 10_000, 0.05, specs).predict_probabilities(VoteAggregation::Robust);
        assert!((0.02..0.1).contains(&compute_mean(probabilities.into_iter())));
    }
}

#[test]
fn single_rule_determines_prediction() {
    let synthetic =
        SyntheticVotes { labels: vec![false; 100], columns: vec![(0..20).collect()], polarities: vec![true] };
    let model = synthetic.fit_model(VoteAggregation::Robust);
    assert!(model.compute_logit(&[0]) > 1.0 && model.compute_logit(&[]) < -1.0);
}

#[test]
fn million_candidates_and_500_rules_fit_in_64_mib() {
    let mut rng = create_rng(6, 0);
    let mut votes = LabelMatrix::default();
    for _ in 0..1_000_000 {
        let class = u32::from(rng.random_bool(0.7));
        votes.push(
            [0, 166, 332].map(|from| from + 2 * rng.random_range(0..83) + (class ^ u32::from(rng.random_bool(0.1)))),
        );
    }
    let context = ExecutionContext::new(CancelFlag::default(), None, MemoryBudget::new(64 << 20), None);
    let _votes = context.reserve_memory(votes.estimate_memory_bytes()).unwrap();
    let polarities: Vec<bool> = (0..500).map(|rule| rule % 2 == 0).collect();
    let model =
        LabelModel::fit(&votes, &build_labeling_functions(&polarities), VoteAggregation::Robust, &context).unwrap();
    assert!(model.compute_logit(&[0, 200, 400]) > 1.0 && model.compute_logit(&[1, 201, 401]) < -1.0);
}
