use serde_json::json;
use surmise_common::ExecutionContext;
use surmise_tensors::{Tensor, TensorRecord};

use crate::features::{FEATURE_COUNT, get_columns};
use crate::network::Network;
use crate::scorer::Scorer;
use crate::{
    LinkQuery, Model, Relation, ScoreCache, TextCorpus, TrainingData, TrainingGraph, TrainingOptions, TypedEdges,
};

const NODE_COUNT: u32 = 12;

fn train_model(method: &str) -> Model {
    let pairs = (0..NODE_COUNT).flat_map(|node| [1, 2, 5].map(|step| (node, (node + step) % NODE_COUNT))).collect();
    let edges = TypedEdges { predicted: true, pairs, ..TypedEdges::default() };
    let (context, options) = (ExecutionContext::default(), json!({"method": method, "seed": u64::MAX}));
    let options: TrainingOptions = serde_json::from_value(options).unwrap();
    let texts = TextCorpus::new(&vec![vec!["first text", "second"]; NODE_COUNT as usize], &context).unwrap();
    let graph = TrainingGraph::new(NODE_COUNT as usize, &[edges]);
    Model::train(TrainingData { graph, texts, side: Default::default(), missing_ratio: None }, options, &context)
        .unwrap()
}

fn compute_log_odds(model: &Model) -> Vec<f32> {
    let query = LinkQuery { head: 0, relation: Relation::forward(0) };
    let context = ExecutionContext::default();
    let cache = ScoreCache::new(&context).unwrap();
    let top_k = model
        .score_queries(&[query], &context, |_, scores| model.select_top_k(&scores, 99, |_| true, &cache, &context));
    top_k.unwrap()[0].iter().map(|prediction| prediction.log_odds).collect()
}

fn get_retriever(model: &Model) -> &Network {
    let Scorer::Ranker(ranked) = &model.scorer else { panic!("the method is 'ranker'") };
    &ranked.retriever
}

/// Returns the record of the ranker `model`, with only the retriever's input weights of `columns`, in that order.
fn select_columns<'a>(model: &'a Model, columns: &[usize]) -> TensorRecord<'a> {
    let mut record = model.to_record().unwrap();
    let rows = record.get_rows::<f32, FEATURE_COUNT>("ranker/input_weights").unwrap();
    let weights = Tensor::from_values(rows.iter().flat_map(|row| columns.iter().map(|&column| row[column])));
    record
        .put_tensor("ranker/input_weights", weights.into_rows(&[get_retriever(model).shape.unit_count, columns.len()]));
    let names = Vec::from_iter(columns.iter().map(|&column| get_columns()[column].name));
    record.put_metadata("scorer", json!({"kind": "ranker", "feature_names": names})).unwrap();
    record
}

#[test]
fn model_of_each_method_round_trips() {
    for method in ["ranker", "embedding", "doubler", "node2vec", "diamond", "neighborhood", "random_walk", "degree"] {
        let model = train_model(method);
        let bytes = model.to_record().unwrap().to_bytes().unwrap();
        let loaded = Model::from_record(&TensorRecord::from_bytes(&bytes).unwrap()).unwrap();
        assert_eq!(compute_log_odds(&loaded), compute_log_odds(&model), "{method}");
        assert_eq!(loaded.to_record().unwrap().to_bytes().unwrap(), bytes, "{method}");
    }
}

#[test]
fn ranker_weights_are_matched_by_feature_name() {
    let model = train_model("ranker");
    let reversed = select_columns(&model, &Vec::from_iter((0..FEATURE_COUNT).rev()));
    assert_eq!(get_retriever(&Model::from_record(&reversed).unwrap()).weights[0], get_retriever(&model).weights[0]);

    let omitted = get_columns().iter().position(|feature| feature.name == "tail_degree").unwrap();
    let older = select_columns(&model, &Vec::from_iter((0..FEATURE_COUNT).filter(|&column| column != omitted)));
    let trained = get_retriever(&model);
    let mut expected = trained.weights[0].clone();
    (0..trained.shape.unit_count).for_each(|unit| expected[unit * FEATURE_COUNT + omitted] = 0.0);
    assert_ne!(expected, trained.weights[0]);
    assert_eq!(get_retriever(&Model::from_record(&older).unwrap()).weights[0], expected);
}

#[test]
fn unknown_feature_and_wrong_shape_are_errors() {
    let model = train_model("ranker");
    let mut record = select_columns(&model, &[0]);
    for (names, cause) in [(json!(["future_feature"]), "`future_feature`"), (json!(["is_head", "rule_0"]), "shapes")] {
        record.put_metadata("scorer", json!({"kind": "ranker", "feature_names": names})).unwrap();
        assert!(Model::from_record(&record).unwrap_err().message().contains(cause), "{cause}");
    }
}
