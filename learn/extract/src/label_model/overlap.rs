//! Co-occurrence statistics of the rules' votes, used to detect dependent rules.

use surmise_common::{ExecutionContext, Result};

use super::{FULL_CONFIDENCE_ROWS, to_sign};
use crate::examples::LabelingFunctionInfo;
use crate::sparse::LabelMatrix;

/// The correlation above which rules are discounted as near-duplicates. Two independent rules with 90% accuracy
/// reach 0.64.
const DUPLICATE_CORRELATION: f64 = 0.7;

/// Two rules with no overlap are treated as mutually exclusive if their expected overlap is at least this many rows.
const MIN_EXPECTED_OVERLAP: f64 = 10.0;
/// Two mutually exclusive rules are exhaustive if their total coverage exceeds this.
const EXHAUSTIVE_COVERAGE: f64 = 0.999;

/// An independent source: one rule, or a mutually exclusive true and false rule, such as "curated" and "not curated".
pub(super) struct VoteSource {
    rule: usize,
    opposite: Option<usize>,
    /// The fraction of its evidence that similar rules do not duplicate.
    pub redundancy_weight: f32,
    /// The scale of a vote: 0.5 for an exhaustive pair, which encodes one binary feature, otherwise 1.
    pub vote_scale: f32,
}

impl VoteSource {
    pub fn from_rule(rule: usize) -> Self {
        Self { rule, opposite: None, redundancy_weight: 1.0, vote_scale: 1.0 }
    }

    pub fn iter_rules(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        std::iter::once(self.rule).chain(self.opposite)
    }
}

pub(super) struct OverlapMatrix<'a> {
    labeling_functions: &'a [LabelingFunctionInfo],
    pub row_count: usize,
    /// The number of candidates that both of two rules vote on. Only the lower triangle is filled.
    cooccurrence_counts: Vec<u32>,
}

impl<'a> OverlapMatrix<'a> {
    pub fn estimate_memory_bytes(rule_count: usize) -> usize {
        rule_count * rule_count * size_of::<u32>()
    }

    pub fn from_votes(
        votes: &LabelMatrix,
        labeling_functions: &'a [LabelingFunctionInfo],
        context: &ExecutionContext,
    ) -> Result<Self> {
        let rule_count = labeling_functions.len();
        let mut cooccurrence_counts = vec![0; rule_count * rule_count];
        for row in votes.iter() {
            context.check_cancelled()?;
            for (index, rule) in row.iter().enumerate() {
                row[..=index]
                    .iter()
                    .for_each(|other| cooccurrence_counts[*rule as usize * rule_count + *other as usize] += 1);
            }
        }
        Ok(Self { labeling_functions, row_count: votes.len(), cooccurrence_counts })
    }

    /// Returns the fraction of candidates that both `a` and `b` vote on.
    pub fn compute_joint_coverage(&self, a: usize, b: usize) -> f64 {
        f64::from(self.cooccurrence_counts[a.max(b) * self.labeling_functions.len() + a.min(b)])
            / self.row_count.max(1) as f64
    }

    pub fn compute_deviation(&self, rule: usize) -> f64 {
        (self.compute_joint_coverage(rule, rule) * (1.0 - self.compute_joint_coverage(rule, rule))).sqrt()
    }

    /// Returns the correlation of the vote indicators of `a` and `b`; 0 if either is constant.
    pub fn compute_correlation(&self, a: usize, b: usize) -> f64 {
        let scale = self.compute_deviation(a) * self.compute_deviation(b);
        if scale > 0.0 {
            (self.compute_joint_coverage(a, b) - self.compute_joint_coverage(a, a) * self.compute_joint_coverage(b, b))
                / scale
        } else {
            0.0
        }
    }

    /// Returns the first rule with the same condition as `rule`, or with identical observed votes.
    fn find_canonical_rule(&self, rule: usize) -> usize {
        let (labeling_function, coverage) = (self.labeling_functions[rule], self.compute_joint_coverage(rule, rule));
        let is_duplicate = |other: &usize| {
            let has_equal_votes =
                [self.compute_joint_coverage(*other, *other), self.compute_joint_coverage(rule, *other)]
                    == [coverage; 2];
            let is_observed_duplicate =
                has_equal_votes && coverage > 0.0 && self.row_count as f32 >= FULL_CONFIDENCE_ROWS;
            self.labeling_functions[*other].polarity == labeling_function.polarity
                && (self.labeling_functions[*other].condition_hash == labeling_function.condition_hash
                    || is_observed_duplicate)
        };
        (0..rule).find(is_duplicate).unwrap_or(rule)
    }

    /// Returns whether one of the mutually exclusive rules `a` and `b` always votes.
    fn is_exhaustive_pair(&self, a: usize, b: usize) -> bool {
        self.compute_joint_coverage(a, a) + self.compute_joint_coverage(b, b) > EXHAUSTIVE_COVERAGE
    }

    /// Groups the rules into sources, omitting exact duplicates.
    pub fn group_sources(&self) -> Vec<VoteSource> {
        let rules: Vec<usize> =
            (0..self.labeling_functions.len()).filter(|rule| self.find_canonical_rule(*rule) == *rule).collect();
        let expected_overlap = |(a, b): &(usize, usize)| {
            self.compute_joint_coverage(*a, *a) * self.compute_joint_coverage(*b, *b) * self.row_count as f64
        };
        let mut exclusive: Vec<(usize, usize)> = (rules.iter().flat_map(|a| rules.iter().map(|b| (*a, *b))))
            .filter(|(a, b)| {
                self.labeling_functions[*a].polarity
                    && !self.labeling_functions[*b].polarity
                    && self.compute_joint_coverage(*a, *b) == 0.0
            })
            .filter(|pair| expected_overlap(pair) >= MIN_EXPECTED_OVERLAP || self.is_exhaustive_pair(pair.0, pair.1))
            .collect();
        exclusive.sort_by(|a, b| self.compute_correlation(a.0, a.1).total_cmp(&self.compute_correlation(b.0, b.1)));
        let mut is_paired = vec![false; self.labeling_functions.len()];
        let mut sources = Vec::new();
        for (rule, opposite) in exclusive {
            if !is_paired[rule] && !is_paired[opposite] {
                (is_paired[rule], is_paired[opposite]) = (true, true);
                let vote_scale = if self.is_exhaustive_pair(rule, opposite) { 0.5 } else { 1.0 };
                sources.push(VoteSource { rule, opposite: Some(opposite), redundancy_weight: 1.0, vote_scale });
            }
        }
        sources.extend(rules.into_iter().filter(|rule| !is_paired[*rule]).map(VoteSource::from_rule));
        let redundancy_weights: Vec<f64> = (sources.iter())
            .map(|source| {
                sources.iter().map(|other| self.compute_similarity(source, other)).sum::<f64>().max(1.0).recip()
            })
            .collect();
        sources
            .into_iter()
            .zip(redundancy_weights)
            .map(|(source, redundancy_weight)| VoteSource { redundancy_weight: redundancy_weight as f32, ..source })
            .collect()
    }

    /// Returns a similarity from 0 for independent sources to 1 for duplicates.
    pub fn compute_similarity(&self, a: &VoteSource, b: &VoteSource) -> f64 {
        let agreement = |a: usize, b: usize| {
            self.compute_correlation(a, b)
                * f64::from(to_sign(self.labeling_functions[a].polarity == self.labeling_functions[b].polarity))
        };
        let max_agreement =
            a.iter_rules().flat_map(|a| b.iter_rules().map(move |b| agreement(a, b))).fold(0.0, f64::max);
        // With few rows, any two rules may agree by chance.
        let confidence = if a.rule == b.rule {
            1.0
        } else {
            (self.row_count as f64 / f64::from(FULL_CONFIDENCE_ROWS)).powi(2).min(1.0)
        };
        confidence * ((max_agreement - DUPLICATE_CORRELATION) / (1.0 - DUPLICATE_CORRELATION)).clamp(0.0, 1.0)
    }

    /// Divides each canonical rule's weight equally among it and its exact duplicates.
    pub fn split_duplicate_weights(&self, weights: &mut [f32]) {
        let canonical_rules: Vec<usize> = (0..weights.len()).map(|rule| self.find_canonical_rule(rule)).collect();
        let total_weights = weights.to_vec();
        for (weight, canonical_rule) in weights.iter_mut().zip(&canonical_rules) {
            *weight = total_weights[*canonical_rule]
                / canonical_rules.iter().filter(|other| *other == canonical_rule).count() as f32;
        }
    }
}
