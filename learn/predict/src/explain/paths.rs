//! Reasons that are paths. The paths of one metapath are one reason, with their number and the best example.

use itertools::Itertools;

use super::{Explainer, Reason, ReasonPath};
use crate::features::path_counts::{MAX_COUNTED_PATHS, PathCounter};
use crate::features::rules::find_metapaths_between;
use crate::graph::Relation;
use crate::pairs::{PairBatch, with_workspace};
use crate::sparse::retain_top_k;

/// The number of metapaths that are searched for each tail.
const MAX_METAPATHS: usize = 6;
/// This many of them are chosen for being short, and so easy to read.
const SHORT_METAPATH_COUNT: usize = 2;

/// Returns, for each tail of `batch`, the metapaths of the most confident rules that reach it, shortest first.
pub(super) fn list_rule_metapaths(batch: &PairBatch) -> Vec<Vec<Vec<Relation>>> {
    let matches = with_workspace(|workspace| batch.match_rules(workspace));
    let list_metapaths = |index: usize| {
        let reaching = matches.iter().filter(|matched| matched.counts[index] > 0.0);
        let mut confidences = Vec::from_iter(
            reaching.map(|matched| (&matched.metapath, matched.rule.get_confidence(matched.counts[index]))),
        );
        retain_top_k(&mut confidences, usize::MAX);
        let mut metapaths = Vec::from_iter(confidences.into_iter().map(|(metapath, _)| metapath).unique());
        let confident_count = metapaths.len().min(MAX_METAPATHS - SHORT_METAPATH_COUNT);
        metapaths[confident_count..].sort_by_key(|metapath| metapath.len());
        metapaths.truncate(MAX_METAPATHS);
        metapaths.sort_by_key(|metapath| metapath.len());
        metapaths.into_iter().cloned().collect()
    };
    (0..batch.tails.len()).map(list_metapaths).collect()
}

impl Explainer<'_> {
    /// Returns the metapaths with the greatest weight from the head to `tail`.
    pub(super) fn list_heaviest_metapaths(&self, tail: u32) -> Vec<Vec<Relation>> {
        let mut metapaths = Vec::from_iter(find_metapaths_between(self.view.graph, self.query, tail));
        retain_top_k(&mut metapaths, MAX_METAPATHS);
        metapaths.into_iter().map(|(metapath, _)| metapath).collect()
    }

    /// Returns, for each of `tails`, a reason for each of its `metapaths` that has a path, in the same order.
    pub(super) fn describe_paths(&self, tails: &[u32], metapaths: &[Vec<Vec<Relation>>]) -> Vec<Vec<Reason>> {
        let mut searches = Vec::new();
        for (tail_index, metapaths) in metapaths.iter().enumerate() {
            searches.extend(metapaths.iter().enumerate().map(|(rank, metapath)| (metapath, tail_index, rank)));
        }
        searches.sort_unstable();
        let (graph, mut counter) = (self.view.graph, PathCounter::default());
        let mut reasons = vec![vec![None; MAX_METAPATHS]; tails.len()];
        let is_usable = |from, relation, to| self.live_graph.has_edge(from, relation, to);
        for searches in searches.chunk_by(|a, b| a.0 == b.0) {
            counter.prepare_path_search(graph, self.query.head, searches[0].0);
            for &(metapath, tail_index, rank) in searches {
                let Some(nodes) = counter.find_path(graph, tails[tail_index], metapath, &is_usable) else { continue };
                let path_count = counter.count_paths(graph, metapath, &mut vec![tails[tail_index]]);
                reasons[tail_index][rank] =
                    Some(self.build_path_reason(ReasonPath { nodes, steps: metapath.clone() }, path_count));
            }
        }
        reasons.into_iter().map(|reasons| reasons.into_iter().flatten().collect()).collect()
    }

    fn build_path_reason(&self, path: ReasonPath, path_count: usize) -> Reason {
        let mut text = self.get_node_name(path.nodes[0]);
        for (&relation, &node) in path.steps.iter().zip(&path.nodes[1..]) {
            text += &format!(" {} {}", self.format_relation(relation), self.get_node_name(node));
        }
        match path_count {
            ..2 => {}
            MAX_COUNTED_PATHS.. => text += &format!("; one of at least {MAX_COUNTED_PATHS} paths of this kind"),
            _ => text += &format!("; one of {path_count} paths of this kind"),
        }
        Reason { kind: "path", text, contribution: None, path: Some(path) }
    }
}
