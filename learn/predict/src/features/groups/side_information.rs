//! Summaries of the candidate's properties, recent edges and articles.

use surmise_kernels::exp;

use crate::features::group::{Feature, FeatureGroup};
use crate::features::{FeatureMatrix, QueryInput, Workspace};
use crate::graph::LinkQuery;
use crate::side::property_model::PropertyTerm;

/// The sums of the property terms from both ends: those of scalars, of vectors and of pairs.
const PROPERTY_FITS: [Feature; 3] = [
    Feature::logarithmic("scalar_property_fit", 2.0).with_initial_weight(0.5),
    Feature::linear("vector_property_fit").with_initial_weight(1.0),
    Feature::logarithmic("property_pair_lift", 2.0).with_initial_weight(0.5),
];
/// The candidate's degree, with each edge decayed by its age.
pub(super) const RECENT_DEGREE: Feature = Feature::logarithmic("recent_degree", 0.3).with_initial_weight(0.3);
pub(super) const ARTICLE_COUNT: Feature = Feature::logarithmic("article_count", 0.5).with_initial_weight(0.5);

pub(super) const GROUP: FeatureGroup =
    FeatureGroup { features: &[&PROPERTY_FITS, &[RECENT_DEGREE, ARTICLE_COUNT]], compute };

const AGE_SCALE: f32 = 0.05;

fn compute(input: &QueryInput, _: &mut Workspace, features: &mut FeatureMatrix) {
    let QueryInput { view, graph, query, candidate_set, .. } = *input;
    let reverse = graph.invert_relation(query.relation);
    if let Some(properties) = view.get_property_index() {
        let [scalar_fits, vector_fits, pair_lifts] = features.get_columns_mut(PROPERTY_FITS);
        for (index, &node) in candidate_set.nodes().iter().enumerate() {
            let mut add_term = |term, value| match term {
                PropertyTerm::Lift(_) | PropertyTerm::ScalarFit(_) => scalar_fits[index] += value,
                PropertyTerm::VectorFit(_) | PropertyTerm::VectorSimilarity(_) => vector_fits[index] += value,
                PropertyTerm::Pair { .. } => pair_lifts[index] += value,
                PropertyTerm::Quantile(_) => {}
            };
            properties.visit_terms(graph, query, node, &mut add_term);
            properties.visit_terms(graph, LinkQuery { head: node, relation: reverse }, query.head, &mut add_term);
        }
    }
    if graph.has_times() {
        let compute_degree = |&(node, _): &(u32, u32)| {
            (
                node,
                graph.get_neighbor_range(node, Some(reverse)).map(|index| exp(-graph.get_age(index) / AGE_SCALE)).sum(),
            )
        };
        features.scatter_column(
            RECENT_DEGREE,
            candidate_set,
            graph.get_head_degrees(reverse).iter().map(compute_degree),
        );
    }
    let entries = view.get_literature_index().get_entries(query).iter();
    let counts = entries.map(|entry| (entry.tail, view.side.literature.co_mentions[entry.index].article_count as f32));
    features.scatter_column(ARTICLE_COUNT, candidate_set, counts);
}
