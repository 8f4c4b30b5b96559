//! DIAMOnD (Ghiassian, Menche and Barabási 2015): grows the seeds into a module, one node at a time, always adding the
//! node whose links into the module have the lowest p-value.

use surmise_common::{ExecutionContext, Result};

use super::CandidateGraph;

/// The number of nodes that are added, as in the paper.
const ITERATION_COUNT: usize = 200;

/// The first node added scores `ITERATION_COUNT`, and each later one scores one less. Nodes never added score zero.
pub(crate) fn score_by_diamond(
    candidate_graph: &CandidateGraph,
    seeds: &[usize],
    context: &ExecutionContext,
) -> Result<Vec<f32>> {
    let connected_count =
        (0..candidate_graph.len()).filter(|&index| !candidate_graph.get_neighbors(index).is_empty()).count();
    let ln_factorials = compute_ln_factorials(connected_count);
    let (mut is_in_module, mut link_counts) = (vec![false; candidate_graph.len()], vec![0; candidate_graph.len()]);
    let (mut scores, mut frontier, mut module_size) = (vec![0.0; candidate_graph.len()], Vec::new(), 0);
    let mut pending: Vec<usize> =
        seeds.iter().copied().filter(|&seed| !candidate_graph.get_neighbors(seed).is_empty()).collect();
    for iteration in 0..ITERATION_COUNT {
        context.check_cancelled()?;
        for index in pending.drain(..) {
            (is_in_module[index], module_size) = (true, module_size + 1);
            for &other in candidate_graph.get_neighbors(index) {
                link_counts[other as usize] += 1;
                if link_counts[other as usize] == 1 {
                    frontier.push(other as usize);
                }
            }
        }
        // Among nodes with equal link counts, the one with the lowest degree has the lowest p-value.
        let mut best_by_link_count: Vec<Option<(usize, usize)>> = Vec::new();
        for &index in frontier.iter().filter(|&&index| !is_in_module[index]) {
            best_by_link_count.resize(best_by_link_count.len().max(link_counts[index] + 1), None);
            let entry = (candidate_graph.get_neighbors(index).len(), index);
            best_by_link_count[link_counts[index]] =
                Some(best_by_link_count[link_counts[index]].map_or(entry, |best| best.min(entry)));
        }
        let ln_p_values = best_by_link_count.iter().flatten().map(|&(degree, index)| {
            (compute_ln_p_value(&ln_factorials, module_size, degree, link_counts[index]), index)
        });
        let Some((_, selected)) = ln_p_values.min_by(|a, b| a.0.total_cmp(&b.0)) else { break };
        scores[selected] = (ITERATION_COUNT - iteration) as f32;
        pending.push(selected);
    }
    Ok(scores)
}

/// Returns the logarithms of the factorials of `0..=max`.
fn compute_ln_factorials(max: usize) -> Vec<f64> {
    let mut total = 0.0;
    let next = |n: usize| {
        total += (n.max(1) as f64).ln();
        total
    };
    (0..=max).map(next).collect()
}

/// Returns the logarithm of the hypergeometric probability that at least `links` of `degree` links to random nodes end
/// in a module of `module_size` nodes.
fn compute_ln_p_value(ln_factorials: &[f64], module_size: usize, degree: usize, links: usize) -> f64 {
    let node_count = ln_factorials.len() - 1;
    let ln_choose = |n: usize, k: usize| ln_factorials[n] - ln_factorials[k] - ln_factorials[n - k];
    let ln_pmf = |links| {
        ln_choose(module_size, links) + ln_choose(node_count - module_size, degree - links)
            - ln_choose(node_count, degree)
    };
    let terms = (links..=degree.min(module_size)).map(ln_pmf);
    let max_term = terms.clone().fold(f64::MIN, f64::max);
    max_term + terms.filter(|term| term - max_term > -30.0).map(|term| (term - max_term).exp()).sum::<f64>().ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn p_value_equals_hypergeometric_tail() {
        // Three links among ten nodes, at least two into a module of four: (6 * 6 + 4) / 120.
        assert!((compute_ln_p_value(&compute_ln_factorials(10), 4, 3, 2).exp() - 1.0 / 3.0).abs() < 1e-12);
    }

    #[test]
    fn low_degree_node_outranks_hub_with_more_seed_links() {
        // With seeds 0, 1 and 2 among nine nodes, node 3 has 2 of 2 links inside (p = 3/36) and node 4 has 3 of 7
        // (p = 15/36). With 3 inside, the hub's p = 95/126 is the only one left.
        let pairs = [(3, 0), (3, 1), (4, 0), (4, 1), (4, 2), (4, 5), (4, 6), (4, 7), (4, 8)];
        let scores =
            score_by_diamond(&CandidateGraph::from_pairs(10, &pairs), &[0, 1, 2], &ExecutionContext::default())
                .unwrap();
        assert_eq!((scores[3], scores[4], scores[5], scores[9]), (200.0, 199.0, 198.0, 0.0));
    }
}
