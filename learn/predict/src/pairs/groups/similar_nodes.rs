//! Collaborative filtering from both ends: whether nodes that are similar to one end are linked to the other.

use crate::explain::Explainer;
use crate::features::Feature;
use crate::graph::{LinkQuery, TrainingGraph};
use crate::pairs::similarity::Similarities;
use crate::pairs::spaces::{RelationSpace, Space};
use crate::pairs::{End, GroupColumns, PairBatch, PairGroup, PairWorkspace, Polarity};

const MAX: Feature = Feature::logarithmic("max", 0.1);
const SECOND: Feature = Feature::logarithmic("second", 0.1);
const CUBE_SUM: Feature = Feature::logarithmic("cube_sum", 0.001);
const MEAN: Feature = Feature::logarithmic("mean", 0.01);
const MAX_FRACTION: Feature = Feature::logarithmic("max_fraction", 0.03);
const FRACTION_SQUARES: Feature = Feature::logarithmic("fraction_squares", 0.003);

const fn declare_features(initial_weight: f32) -> [Feature; 6] {
    [MAX, SECOND, CUBE_SUM.with_initial_weight(initial_weight), MEAN, MAX_FRACTION, FRACTION_SQUARES]
}

/// Similarity by the edges of the pair's type.
pub(super) const BY_EDGES: PairGroup = PairGroup {
    kind: "similar_edges",
    shared: &[
        Feature::logarithmic("regression", 0.01),
        Feature::logarithmic("broad_vote", 0.02),
        Feature::logarithmic("vote", 0.02),
        Feature::logarithmic("narrow_vote", 0.05),
        Feature::linear("nearest_voter"),
        Feature::linear("second_voter"),
    ],
    per_end: &declare_features(0.15),
    compute: |batch, workspace, columns| {
        batch.visit_votes(workspace, |index, votes, similarities| {
            let (vote_columns, similarity_columns) = columns.get_shared_mut(index).split_at_mut(votes.len());
            vote_columns.copy_from_slice(&votes);
            similarity_columns.copy_from_slice(&similarities);
        });
        visit_by_edges(batch, workspace, |index, end, similarities| {
            let Similarities { max, second, cube_sum, mean, max_containment, containment_squares, .. } = similarities;
            let values = [max, second, cube_sum, mean, max_containment, containment_squares];
            columns.get_end_mut(index, end).copy_from_slice(&values);
        })
    },
    describe: describe_shared_edges,
    polarity: Polarity::Supporting(|explainer, tail| describe_absence(explainer, tail, "edges")),
};

/// Similarity by the edges of all types. Its fractions are the confidences of AnyBURL's rules with constants.
pub(super) const BY_NEIGHBORS: PairGroup = PairGroup {
    kind: "similar_neighbors",
    shared: &[],
    per_end: &declare_features(0.05),
    compute: |batch, workspace, columns| {
        fill_columns(batch, Some(batch.extractor.view.get_neighborhood_space().as_space()), workspace, columns)
    },
    describe: describe_shared_group,
    polarity: Polarity::Supporting(|explainer, tail| describe_absence(explainer, tail, "neighbors")),
};

pub(super) const BY_TEXT: PairGroup = PairGroup {
    kind: "similar_text",
    shared: &[],
    per_end: &declare_features(0.15),
    compute: |batch, workspace, columns| fill_columns(batch, batch.extractor.view.get_text_space(), workspace, columns),
    describe: |batch, explainer, workspace| {
        describe_nearest(batch, batch.extractor.view.get_text_space(), explainer, workspace, |node, nearest| {
            let (terms, names) =
                (explainer.describe_shared_terms(node, nearest)?, explainer.format_names(nearest, node));
            Some(format!("the texts of {names} share: {terms}"))
        })
    },
    polarity: Polarity::Supporting(|explainer, tail| describe_absence(explainer, tail, "texts")),
};

pub(super) const BY_NAME: PairGroup = PairGroup {
    kind: "similar_name",
    shared: &[],
    per_end: &[MAX, SECOND, CUBE_SUM, MEAN, MAX_FRACTION],
    compute: |batch, workspace, columns| fill_columns(batch, batch.extractor.view.get_name_space(), workspace, columns),
    describe: |batch, explainer, workspace| {
        describe_nearest(batch, batch.extractor.view.get_name_space(), explainer, workspace, |node, nearest| {
            Some(format!("{} have similar names", explainer.format_names(nearest, node)))
        })
    },
    polarity: Polarity::Supporting(|explainer, tail| describe_absence(explainer, tail, "names")),
};

/// Similarity to the other end's known negatives.
pub(super) const NEGATIVES: PairGroup = PairGroup {
    kind: "negatives",
    shared: &[],
    per_end: &[
        Feature::logarithmic("neighbor_max", 0.1),
        Feature::logarithmic("neighbor_cube_sum", 0.01).with_initial_weight(-0.1),
        Feature::logarithmic("text_max", 0.1),
        Feature::logarithmic("text_cube_sum", 0.01).with_initial_weight(-0.1),
    ],
    compute: |batch, workspace, columns| {
        visit_negatives(batch, workspace, |space_index, index, end, Similarities { max, cube_sum, .. }| {
            columns.get_end_mut(index, end)[2 * space_index..][..2].copy_from_slice(&[max, cube_sum]);
        })
    },
    describe: describe_negatives,
    polarity: Polarity::Opposing,
};

fn visit_by_edges(batch: &PairBatch, workspace: &mut PairWorkspace, visit: impl FnMut(usize, End, Similarities)) {
    let (graph, relation) = (batch.extractor.view.graph, batch.query.relation);
    let spaces = [relation, graph.invert_relation(relation)].map(|relation| RelationSpace { graph, relation });
    workspace.similarity.visit_similarities(batch, spaces.each_ref(), graph, visit);
}

fn visit_negatives(
    batch: &PairBatch,
    workspace: &mut PairWorkspace,
    mut visit: impl FnMut(usize, usize, End, Similarities),
) {
    let view = batch.extractor.view;
    let Some(negatives) = view.get_negatives() else { return };
    for (space_index, space) in
        [view.get_neighborhood_space().as_space()].into_iter().chain(view.get_text_space()).enumerate()
    {
        let visit = |index, end, similarities| visit(space_index, index, end, similarities);
        workspace.similarity.visit_similarities(batch, [space; 2], negatives, visit);
    }
}

fn fill_columns(
    batch: &PairBatch,
    space: Option<&impl Space>,
    workspace: &mut PairWorkspace,
    columns: &mut GroupColumns,
) {
    let Some(space) = space else { return };
    workspace.similarity.visit_similarities(
        batch,
        [space; 2],
        batch.extractor.view.graph,
        |index, end, similarities| {
            let Similarities { max, second, cube_sum, mean, max_density, density_squares, .. } = similarities;
            let values = [max, second, cube_sum, mean, max_density, density_squares];
            columns.get_end_mut(index, end).iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
        },
    );
}

/// What one end of a pair has in common with the nodes that the other end is linked to.
#[derive(Clone, Copy)]
struct Match {
    node: u32,
    /// The query from the other end.
    other: LinkQuery,
    similarities: Similarities,
}

/// The matches of each pair of a batch.
struct Matches<'a> {
    batch: &'a PairBatch<'a>,
    by_pair: Vec<Vec<Match>>,
}

impl<'a> Matches<'a> {
    fn new(batch: &'a PairBatch<'a>) -> Self {
        Self { batch, by_pair: vec![Vec::new(); batch.tails.len()] }
    }

    fn push(&mut self, index: usize, end: End, similarities: Similarities) {
        let (forward, reverse) = (self.batch.query, self.batch.get_reverse_query(&self.batch.tails[index]));
        let (node, other) = if end == End::Head { (forward.head, reverse) } else { (reverse.head, forward) };
        self.by_pair[index].push(Match { node, other, similarities });
    }

    /// Returns, for each pair, the description of its strongest match that has one.
    fn describe_best(
        self,
        get_strength: fn(&Similarities) -> f32,
        describe: impl Fn(Match) -> Option<String>,
    ) -> Vec<Option<String>> {
        let describe_pair = |mut matches: Vec<Match>| {
            matches.sort_by(|a, b| get_strength(&b.similarities).total_cmp(&get_strength(&a.similarities)));
            matches.into_iter().find_map(&describe)
        };
        self.by_pair.into_iter().map(describe_pair).collect()
    }

    /// Describes the nearest node's edge, followed by what `describe(node, nearest)` returns.
    fn describe_nearest(
        self,
        explainer: &Explainer,
        describe: impl Fn(Match, u32) -> Option<String>,
    ) -> Vec<Option<String>> {
        self.describe_best(
            |similarities| similarities.max,
            |matched| {
                let nearest = matched.similarities.nearest?;
                let edge = explainer.describe_edge(matched.other, nearest)?;
                Some(format!("{edge}; {}", describe(matched, nearest)?))
            },
        )
    }
}

fn find_matches<'a>(batch: &'a PairBatch, space: Option<&impl Space>, workspace: &mut PairWorkspace) -> Matches<'a> {
    let mut matches = Matches::new(batch);
    if let Some(space) = space {
        let visit = |index, end, similarities| matches.push(index, end, similarities);
        workspace.similarity.visit_similarities(batch, [space; 2], batch.extractor.view.graph, visit);
    }
    matches
}

fn describe_nearest(
    batch: &PairBatch,
    space: Option<&impl Space>,
    explainer: &Explainer,
    workspace: &mut PairWorkspace,
    describe: impl Fn(u32, u32) -> Option<String>,
) -> Vec<Option<String>> {
    find_matches(batch, space, workspace)
        .describe_nearest(explainer, |matched, nearest| describe(matched.node, nearest))
}

fn count_shared_tails(graph: &TrainingGraph, query: LinkQuery, other_head: u32) -> usize {
    graph.get_positives(query).iter().filter(|&&tail| graph.has_edge(other_head, query.relation, tail)).count()
}

fn describe_shared_edges(
    batch: &PairBatch,
    explainer: &Explainer,
    workspace: &mut PairWorkspace,
) -> Vec<Option<String>> {
    let (graph, mut matches) = (batch.extractor.view.graph, Matches::new(batch));
    visit_by_edges(batch, workspace, |index, end, similarities| matches.push(index, end, similarities));
    matches.describe_nearest(explainer, |Match { node, other, .. }, nearest| {
        let query = LinkQuery { head: node, relation: graph.invert_relation(other.relation) };
        let (count, names) = (count_shared_tails(graph, query, nearest), explainer.format_names(nearest, node));
        let (edge_type, noun) = (&graph.get_edge_type(query.relation).name, if count == 1 { "node" } else { "nodes" });
        Some(format!("{edge_type} edges link both {names} to {count} other {noun}"))
    })
}

fn describe_shared_group(
    batch: &PairBatch,
    explainer: &Explainer,
    workspace: &mut PairWorkspace,
) -> Vec<Option<String>> {
    let (graph, space) = (batch.extractor.view.graph, batch.extractor.view.get_neighborhood_space());
    find_matches(batch, Some(space.as_space()), workspace).describe_best(
        |similarities| similarities.max_density,
        |Match { node, other, similarities }| {
            explainer.describe_group(space.get_column_query(graph, similarities.densest_column?), node, other)
        },
    )
}

fn describe_negatives(batch: &PairBatch, explainer: &Explainer, workspace: &mut PairWorkspace) -> Vec<Option<String>> {
    let mut matches = Matches::new(batch);
    visit_negatives(batch, workspace, |_, index, end, similarities| matches.push(index, end, similarities));
    matches.describe_best(
        |similarities| similarities.max,
        |Match { node, other, similarities }| {
            let edge = explainer.format_edge(other, similarities.nearest?);
            Some(format!(
                "{edge} is known to be false, and {} are similar",
                explainer.format_names(similarities.nearest?, node)
            ))
        },
    )
}

fn describe_absence(explainer: &Explainer, tail: u32, basis: &str) -> String {
    let [head, tail] = [explainer.query.head, tail].map(|node| explainer.get_node_name(node));
    format!(
        "by their {basis}, {tail} is unlike the nodes linked to {head}, and {head} is unlike those linked to {tail}"
    )
}
