use serde_json::json;
use surmise_common::ExecutionContext;
use surmise_kernels::hash_to_unit_interval;

use super::{PAIR_LAYOUT, Tail};
use crate::{
    CoMention, LinkQuery, Literature, Model, NameAffixes, NodeProperty, Relation, SideInformation, TextCorpus,
    TrainingData, TrainingGraph, Triple, TypedEdges,
};

const NODE_COUNT: u32 = 60;

fn draw_number(salt: u64, a: u32, b: u32) -> f32 {
    hash_to_unit_interval(salt, u64::from(a) << 32 | u64::from(b))
}

/// Trains on a directed and an undirected type, with every kind of input.
fn train_model() -> Model {
    let all_pairs = || (0..NODE_COUNT).flat_map(|a| (0..NODE_COUNT).map(move |b| (a, b))).filter(|(a, b)| a != b);
    let create_type = |salt: u64, undirected: bool| {
        let pairs = Vec::from_iter(all_pairs().filter(|&(a, b)| a % 3 == b % 3 && draw_number(salt, a, b) < 0.15));
        let draw_values = |salt| pairs.iter().map(|&(a, b)| f64::from(draw_number(salt, a, b))).collect();
        TypedEdges {
            undirected,
            predicted: true,
            strengths: draw_values(7),
            times: draw_values(8),
            pairs,
            ..Default::default()
        }
    };
    let graph = TrainingGraph::new(NODE_COUNT as usize, &[create_type(1, false), create_type(2, true)]);
    let names = Vec::from_iter(
        (0..NODE_COUNT).map(|node| format!("{} item {}", ["oak", "elm", "ash"][node as usize % 3], node % 7)),
    );
    let sample_edges = |salt| {
        let edges = all_pairs().map(|(source, target)| Triple { source, edge_type: source as usize % 2, target });
        Vec::from_iter(
            edges.filter(|&edge| draw_number(salt, edge.source, edge.target) < 0.05 && !graph.contains_triple(edge)),
        )
    };
    let create_property = |width: usize| NodeProperty {
        name: format!("width {width}"),
        width,
        nodes: (0..NODE_COUNT).collect(),
        values: (0..NODE_COUNT * width as u32).map(|index| draw_number(9, index, 0)).collect(),
    };
    let to_mention = |edge| CoMention {
        edge,
        article_count: 1,
        sentence_count: 2,
        summary_count: 1,
        specificity: 0.5,
        citation: Default::default(),
    };
    let side = SideInformation {
        names: names.iter().map(|name| NameAffixes::new(name)).collect(),
        properties: [1, 1, 3].map(create_property).into(),
        literature: Literature { co_mentions: sample_edges(3).into_iter().map(to_mention).collect() },
        negatives: sample_edges(4),
    };
    let context = ExecutionContext::default();
    let texts = TextCorpus::new(&Vec::from_iter(names.iter().map(|name| vec![name.as_str()])), &context).unwrap();
    let options = serde_json::from_value(json!({"epochs": 2})).unwrap();
    Model::train(TrainingData { graph, texts, side, missing_ratio: None }, options, &context).unwrap()
}

#[test]
fn features_are_identical_from_either_end_and_in_any_batch() {
    let model = train_model();
    let (scorer, tails) = (model.create_pair_scorer().unwrap(), Vec::from_iter((0..NODE_COUNT).map(Tail::new)));
    let mut is_nonzero = vec![false; PAIR_LAYOUT.names.len()];
    for relation in [Relation::forward(0), Relation::forward(1)] {
        for head in 0..NODE_COUNT {
            let rows = scorer.create_batch(LinkQuery { head, relation }, &tails).compute_features();
            for (row, tail) in rows.chunks(PAIR_LAYOUT.names.len()).zip(0..) {
                let reverse_query = LinkQuery { head: tail, relation: model.graph.invert_relation(relation) };
                let reverse_row = scorer.create_batch(reverse_query, &[Tail::new(head)]).compute_features();
                for (column, name) in PAIR_LAYOUT.names.iter().enumerate() {
                    assert_eq!(row[column], reverse_row[column], "{name} of {head}, {tail}");
                    is_nonzero[column] |= row[column] != 0.0;
                }
            }
        }
    }
    assert!(PAIR_LAYOUT.group_columns.iter().all(|columns| is_nonzero[columns.clone()].contains(&true)));
}

#[test]
fn model_with_every_input_round_trips() {
    let model = train_model();
    let loaded = Model::from_record(&model.to_record().unwrap()).unwrap();
    assert!(loaded.side == model.side && loaded.graph.attributes == model.graph.attributes);
    let (query, tails) =
        (LinkQuery { head: 1, relation: Relation::forward(0) }, Vec::from_iter((0..NODE_COUNT).map(Tail::new)));
    let [scores, loaded_scores] =
        [&model, &loaded].map(|model| model.create_pair_scorer().unwrap().score_tails(query, &tails));
    assert_eq!(scores, loaded_scores);
}

#[test]
fn feature_names_are_unique() {
    assert_eq!(std::collections::BTreeSet::from_iter(&PAIR_LAYOUT.names).len(), PAIR_LAYOUT.names.len());
}
