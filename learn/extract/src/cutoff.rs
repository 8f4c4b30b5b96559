//! Selects the probability threshold above which a pair is classified as positive.

/// The cutoff when there are too few pairs to estimate one.
pub const DEFAULT_CUTOFF: f32 = 0.5;

/// The minimum number of curated pairs, and of other pairs, needed to estimate a cutoff.
const MIN_PAIRS: usize = 30;

/// A pair of nodes that has a candidate.
#[derive(Clone, Copy, Debug)]
pub struct ScoredPair {
    /// The maximum probability of its candidates.
    pub probability: f32,
    /// Whether the graph has a curated edge for it.
    pub is_curated: bool,
}

/// Returns the cutoff at which the false negative rate on curated pairs equals the false positive rate on other pairs
/// (Nicholson et al. 2022). A pair is positive above the cutoff.
pub fn compute_equal_error_cutoff(mut pairs: Vec<ScoredPair>) -> f32 {
    let curated = pairs.iter().filter(|pair| pair.is_curated).count();
    let others = pairs.len() - curated;
    if curated.min(others) < MIN_PAIRS {
        return DEFAULT_CUTOFF;
    }
    pairs.sort_unstable_by(|a, b| a.probability.total_cmp(&b.probability));
    let (mut false_negatives, mut false_positives) = (0, others);
    let (mut min_difference, mut cutoff) = (1.0, DEFAULT_CUTOFF);
    for tied in pairs.chunk_by(|a, b| a.probability == b.probability) {
        let tied_curated = tied.iter().filter(|pair| pair.is_curated).count();
        (false_negatives, false_positives) =
            (false_negatives + tied_curated, false_positives - (tied.len() - tied_curated));
        let rate_difference = (false_negatives as f64 / curated as f64 - false_positives as f64 / others as f64).abs();
        if rate_difference < min_difference {
            (min_difference, cutoff) = (rate_difference, tied[0].probability);
        }
    }
    cutoff
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_pair(probability: f32, is_curated: bool) -> ScoredPair {
        ScoredPair { probability, is_curated }
    }

    #[test]
    fn cutoff_equalizes_error_rates() {
        let others = (0..600).map(|step| create_pair(step as f32 / 1000.0, false));
        let curated = (0..60).map(|step| create_pair(0.2 + step as f32 / 100.0, true));
        assert!((compute_equal_error_cutoff(others.chain(curated).collect()) - 0.4).abs() < 0.011);
    }

    #[test]
    fn few_or_tied_pairs_return_default_cutoff() {
        assert_eq!(compute_equal_error_cutoff(vec![create_pair(0.9, true), create_pair(0.1, false)]), DEFAULT_CUTOFF);
        assert_eq!(
            compute_equal_error_cutoff((0..100).map(|index| create_pair(0.2, index % 2 == 0)).collect()),
            DEFAULT_CUTOFF
        );
    }
}
