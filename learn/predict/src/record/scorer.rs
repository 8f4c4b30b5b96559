//! The stored form of each method's trained state.

use surmise_common::Result;
use surmise_tensors::{Dtype, Tensor, TensorRecord, malformed_error};

use super::metadata::{EmbeddingRecord, ScorerRecord};
use super::network::{read_network, write_network};
use super::{read_calibration, read_matrix, write_calibration, write_matrix};
use crate::embedding::{Embedding, FLOATS_PER_LINE, ParameterTable, VectorTable};
use crate::features::get_columns;
use crate::features::rules::{BUCKET_COUNT, PathRule};
use crate::graph::{Relation, TrainingGraph};
use crate::pairs::PAIR_LAYOUT;
use crate::reranker::Reranker;
use crate::scorer::{RankerScorer, Scorer};

pub(super) fn write_scorer<'a>(scorer: &'a Scorer, record: &mut TensorRecord<'a>) -> Result<()> {
    if let Some(embedding) = scorer.get_embedding() {
        write_embedding(embedding, record)?;
    }
    let metadata = match scorer {
        Scorer::Ranker(ranked) => {
            write_matrix("log_partitions", &ranked.log_partitions, record);
            write_rules("rules", &ranked.rules, record);
            write_network("ranker", &ranked.retriever, record);
            ranked.reranker.iter().for_each(|reranker| write_reranker(reranker, record));
            let reranker_feature_names = ranked.reranker.as_ref().map(|_| PAIR_LAYOUT.names.clone());
            ScorerRecord::Ranker { feature_names: list_retriever_feature_names(), reranker_feature_names }
        }
        Scorer::Embedding(_) => ScorerRecord::Embedding,
        Scorer::Node2vec(tables) => {
            for (index, table) in tables.iter().enumerate() {
                write_vectors(&format!("node2vec/{index}"), table, record);
            }
            ScorerRecord::Node2vec
        }
        Scorer::Diamond => ScorerRecord::Diamond,
        Scorer::Neighborhood => ScorerRecord::Neighborhood,
        Scorer::RandomWalk { restart } => ScorerRecord::RandomWalk { restart: *restart },
        Scorer::Degree => ScorerRecord::Degree,
    };
    record.put_metadata("scorer", metadata)
}

pub(super) fn read_scorer(record: &TensorRecord, graph: &TrainingGraph) -> Result<Scorer> {
    Ok(match record.get_metadata("scorer")? {
        ScorerRecord::Ranker { feature_names, reranker_feature_names } => Scorer::Ranker(Box::new(RankerScorer {
            embedding: read_embedding(record)?,
            log_partitions: read_matrix("log_partitions", record)?,
            rules: read_rules("rules", record)?,
            retriever: read_network("ranker", record, &feature_names, &list_retriever_feature_names(), graph)?,
            reranker: reranker_feature_names.map(|names| read_reranker(record, &names, graph)).transpose()?,
        })),
        ScorerRecord::Embedding => Scorer::Embedding(Box::new(read_embedding(record)?)),
        ScorerRecord::Node2vec => {
            let tables =
                (0..graph.candidate_sets().len()).map(|index| read_vectors(&format!("node2vec/{index}"), record));
            Scorer::Node2vec(tables.collect::<Result<_>>()?)
        }
        ScorerRecord::Diamond => Scorer::Diamond,
        ScorerRecord::Neighborhood => Scorer::Neighborhood,
        ScorerRecord::RandomWalk { restart } => Scorer::RandomWalk { restart },
        ScorerRecord::Degree => Scorer::Degree,
    })
}

fn write_vectors<'a>(name: &str, table: &'a VectorTable, record: &mut TensorRecord<'a>) {
    record.put_tensor(name, Tensor::from_slice(table.values()).into_rows(&[table.width()]));
}

fn read_vectors(name: &str, record: &TensorRecord) -> Result<VectorTable> {
    let tensor = record.get_tensor(name, Dtype::F32)?;
    match tensor.shape[..] {
        [_, width] if width.is_multiple_of(FLOATS_PER_LINE) => Ok(VectorTable::from_bytes(&tensor.bytes, width)),
        _ => Err(malformed_error(format_args!("the tensor `{name}` has the shape {:?}", tensor.shape))),
    }
}

fn write_embedding<'a>(embedding: &'a Embedding, record: &mut TensorRecord<'a>) -> Result<()> {
    let mut write_parameters = |name: &str, parameters: &'a ParameterTable| {
        write_vectors(name, &parameters.table, record);
        record.put_tensor(format!("{name}/accumulators"), Tensor::from_slice(&parameters.accumulators));
    };
    write_parameters("embedding/nodes", &embedding.nodes);
    write_parameters("embedding/tokens", &embedding.tokens);
    write_parameters("embedding/relations", &embedding.relations);
    write_parameters("embedding/shifts", &embedding.shifts);
    write_vectors("embedding/text_vectors", &embedding.text_vectors, record);
    record.put_metadata("embedding", EmbeddingRecord::from(embedding.config))
}

fn read_embedding(record: &TensorRecord) -> Result<Embedding> {
    let read_parameters = |name: &str| -> Result<_> {
        let accumulators = record.get_values(&format!("{name}/accumulators"))?;
        Ok(ParameterTable { table: read_vectors(name, record)?, accumulators })
    };
    Ok(Embedding {
        config: record.get_metadata::<EmbeddingRecord>("embedding")?.into(),
        nodes: read_parameters("embedding/nodes")?,
        tokens: read_parameters("embedding/tokens")?,
        text_vectors: read_vectors("embedding/text_vectors", record)?,
        relations: read_parameters("embedding/relations")?,
        shifts: read_parameters("embedding/shifts")?,
    })
}

fn write_rules(name: &str, rules_by_relation: &[Vec<PathRule>], record: &mut TensorRecord) {
    let rules = || rules_by_relation.iter().flatten();
    record.put_tensor(
        format!("{name}/counts"),
        Tensor::from_values(rules_by_relation.iter().map(|rules| rules.len() as u32)),
    );
    record.put_lists(&format!("{name}/metapaths"), rules().map(|rule| rule.metapath.iter().map(|relation| relation.0)));
    let confidences = Tensor::from_values(rules().flat_map(|rule| rule.confidences));
    record.put_tensor(format!("{name}/confidences"), confidences.into_rows(&[BUCKET_COUNT]));
    record.put_tensor(format!("{name}/scales"), Tensor::from_values(rules().map(|rule| rule.scale)));
}

fn read_rules(name: &str, record: &TensorRecord) -> Result<Vec<Vec<PathRule>>> {
    let mut rules = (record.get_lists(&format!("{name}/metapaths"))?.into_iter())
        .zip(record.get_rows(&format!("{name}/confidences"))?)
        .zip(record.get_values(&format!("{name}/scales"))?)
        .map(|((metapath, confidences), scale)| PathRule {
            metapath: metapath.into_iter().map(Relation).collect(),
            confidences,
            scale,
        });
    let counts: Vec<u32> = record.get_values(&format!("{name}/counts"))?;
    if counts.iter().map(|&count| count as usize).sum::<usize>() != rules.len() {
        return Err(malformed_error("some of its rules are missing"));
    }
    Ok(counts.into_iter().map(|count| rules.by_ref().take(count as usize).collect()).collect())
}

fn list_retriever_feature_names() -> Vec<String> {
    get_columns().iter().map(|feature| feature.name.into()).collect()
}

fn write_reranker<'a>(reranker: &'a Reranker, record: &mut TensorRecord<'a>) {
    write_rules("reranker/rules", &reranker.rules, record);
    write_network("reranker", &reranker.network, record);
    record.put_tensor("reranker/mean_inputs", Tensor::from_slice(&reranker.network.mean_inputs));
    record.put_tensor("reranker/cold_nodes", Tensor::from_values(&reranker.cold_nodes));
    write_calibration("reranker/cold_calibration", &reranker.cold_calibration, record);
}

fn read_reranker(record: &TensorRecord, feature_names: &[String], graph: &TrainingGraph) -> Result<Reranker> {
    let mut network = read_network("reranker", record, feature_names, &PAIR_LAYOUT.names, graph)?;
    let stored_means: Vec<f32> = record.get_values("reranker/mean_inputs")?;
    let find_mean =
        |name| feature_names.iter().zip(&stored_means).find(|entry| entry.0 == name).map_or(0.0, |entry| *entry.1);
    network.mean_inputs = PAIR_LAYOUT.names.iter().map(find_mean).collect();
    Ok(Reranker {
        rules: read_rules("reranker/rules", record)?,
        network,
        cold_nodes: record.get_values::<u32>("reranker/cold_nodes")?.into_iter().collect(),
        cold_calibration: read_calibration("reranker/cold_calibration", record)?,
    })
}
