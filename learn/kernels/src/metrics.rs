//! Ranking metrics. Tied items get their mean rank, and a NaN score ranks below every number.

/// The numbers of positive and negative items in a group.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct ClassCounts {
    pub positives: f64,
    pub negatives: f64,
}

/// Returns the class counts of each group of tied scores, in descending score order.
pub(crate) fn count_tied_groups(scores: &[f32], labels: &[bool]) -> Vec<ClassCounts> {
    assert_eq!(scores.len(), labels.len());
    let replace_nan = |score: f32| if score.is_nan() { f32::NEG_INFINITY } else { score };
    let mut items: Vec<(f32, bool)> = scores.iter().map(|&score| replace_nan(score)).zip(labels.to_vec()).collect();
    items.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let count_classes = |group: &[(f32, bool)]| {
        let positives = group.iter().filter(|item| item.1).count();
        ClassCounts { positives: positives as f64, negatives: (group.len() - positives) as f64 }
    };
    items.chunk_by(|a, b| a.0 == b.0).map(count_classes).collect()
}

/// Returns the probability that a positive outscores a negative, with ties as 0.5. `None` unless both classes occur.
pub fn compute_auroc(scores: &[f32], labels: &[bool]) -> Option<f64> {
    let (mut positives, mut negatives, mut concordant_pairs) = (0.0, 0.0, 0.0);
    for ClassCounts { positives: tied_positives, negatives: tied_negatives } in count_tied_groups(scores, labels) {
        concordant_pairs += tied_negatives * (positives + tied_positives / 2.0);
        positives += tied_positives;
        negatives += tied_negatives;
    }
    (positives * negatives > 0.0).then(|| concordant_pairs / (positives * negatives))
}

/// Returns the area under the precision-recall curve, as average precision with one threshold per distinct score.
/// `None` if there are no positives.
pub fn compute_aupr(scores: &[f32], labels: &[bool]) -> Option<f64> {
    let (mut positives, mut item_count, mut area) = (0.0, 0.0, 0.0);
    for ClassCounts { positives: tied_positives, negatives: tied_negatives } in count_tied_groups(scores, labels) {
        positives += tied_positives;
        item_count += tied_positives + tied_negatives;
        area += tied_positives * positives / item_count;
    }
    (positives > 0.0).then(|| area / positives)
}

/// The rank of one positive among its negatives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    /// The number of negatives with a higher score.
    pub higher_count: usize,
    /// The number of negatives with an equal score.
    pub tied_count: usize,
    /// The total number of negatives.
    pub negative_count: usize,
    /// False if the positive's score is NaN, in which case it is never a hit.
    pub has_score: bool,
}

impl Rank {
    /// Ranks `score` among `negative_scores`.
    pub fn from_scores(score: f32, negative_scores: &[f32]) -> Self {
        if score.is_nan() {
            return Self {
                higher_count: negative_scores.len(),
                tied_count: 0,
                negative_count: negative_scores.len(),
                has_score: false,
            };
        }
        let higher_count = negative_scores.iter().filter(|&&negative_score| negative_score > score).count();
        let tied_count = negative_scores.iter().filter(|&&negative_score| negative_score == score).count();
        Self { higher_count, tied_count, negative_count: negative_scores.len(), has_score: true }
    }

    /// Ranks each of `scores` among `negative_scores`, in time that is linearithmic in their total length.
    pub fn rank_all(scores: &[f32], negative_scores: &[f32]) -> Vec<Self> {
        // Up to this many scores, a vectorized scan for each is faster than a sort.
        const MAX_SCANNED_SCORES: usize = 64;
        if scores.len() <= MAX_SCANNED_SCORES {
            return scores.iter().map(|&score| Self::from_scores(score, negative_scores)).collect();
        }
        let mut descending: Vec<f32> = negative_scores.iter().copied().filter(|score| !score.is_nan()).collect();
        descending.sort_unstable_by(|a, b| b.total_cmp(a));
        let compute_rank = |&score: &f32| {
            if score.is_nan() {
                return Self::from_scores(score, negative_scores);
            }
            let higher_count = descending.partition_point(|&other| other > score);
            let tied_count = descending[higher_count..].partition_point(|&other| other == score);
            Self { higher_count, tied_count, negative_count: negative_scores.len(), has_score: true }
        };
        scores.iter().map(compute_rank).collect()
    }

    /// Returns the mean of the optimistic and pessimistic 1-based ranks, or infinity if there is no score.
    pub fn expected_rank(self) -> f64 {
        if self.has_score { 1.0 + self.higher_count as f64 + self.tied_count as f64 / 2.0 } else { f64::INFINITY }
    }

    /// Returns the probability that the positive is in the top `k` when ties are broken at random.
    pub fn hits_at_k(self, k: usize) -> f64 {
        if self.has_score {
            (k.saturating_sub(self.higher_count) as f64 / (self.tied_count + 1) as f64).min(1.0)
        } else {
            0.0
        }
    }

    /// Returns the fraction of negatives ranked below the positive, with ties as 0.5.
    pub fn fraction_outranked(self) -> f64 {
        (1.0 - (self.expected_rank() - 1.0) / self.negative_count.max(1) as f64).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorted_ranking_equals_scanning() {
        let scores = Vec::from_iter((0..90).map(|index| (index % 7 - 3) as f32).chain([f32::NAN, -0.0]));
        let expected = Vec::from_iter(scores.iter().map(|&score| Rank::from_scores(score, &scores[40..])));
        assert_eq!(Rank::rank_all(&scores, &scores[40..]), expected);
    }

    #[test]
    fn auroc_and_aupr_match_expected_values() {
        let (scores, labels) = ([0.9, 0.8, 0.8, 0.1], [true, false, true, false]);
        assert_eq!(compute_auroc(&scores, &labels), Some(3.5 / 4.0));
        assert_eq!(compute_aupr(&scores, &labels), Some((1.0 + 2.0 / 3.0) / 2.0));
    }

    #[test]
    fn constant_score_yields_chance_level() {
        let labels = [true, false, false, false];
        assert_eq!((compute_auroc(&[0.0; 4], &labels), compute_aupr(&[0.0; 4], &labels)), (Some(0.5), Some(0.25)));
        assert_eq!(compute_auroc(&[1.0], &[true]), None);
    }

    #[test]
    fn positive_tied_with_eight_negatives_has_rank_five() {
        let rank = Rank::from_scores(1.0, &[1.0; 8]);
        assert_eq!((rank.expected_rank(), rank.hits_at_k(3), rank.fraction_outranked()), (5.0, 1.0 / 3.0, 0.5));
    }

    #[test]
    fn nan_score_is_never_a_hit() {
        assert_eq!(Rank::from_scores(f32::NAN, &[0.0]).hits_at_k(10), 0.0);
        assert_eq!(compute_auroc(&[f32::NAN, 0.0], &[true, false]), Some(0.0));
    }
}
