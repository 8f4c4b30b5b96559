//! The stored form of a [`Model`]: metadata and named tensors. docs/format.md lists them.

mod metadata;
mod network;
mod scorer;
mod side;
#[cfg(test)]
mod tests;
pub mod v1;

use std::sync::{Arc, OnceLock};

use surmise_common::Result;
use surmise_tensors::{Tensor, TensorRecord, malformed_error};

use crate::calibration::{Calibration, TERM_COUNT};
use crate::edge_attributes::EdgeAttributes;
use crate::graph::{CandidateSet, Relation, TrainingGraph, Triple};
use crate::model::Model;
use crate::sparse::CsrMatrix;
use crate::text::TextCorpus;
use crate::view::DerivedIndexes;
use metadata::{EdgeTypeRecord, ReportRecord, format_options};

impl Model {
    /// Returns the stored form, which borrows the large arrays.
    pub fn to_record(&self) -> Result<TensorRecord<'_>> {
        let mut record = TensorRecord::default();
        record.put_metadata("options", format_options(&self.options))?;
        record.put_metadata("report", ReportRecord::from(self.report.clone()))?;
        write_graph(&self.graph, &mut record)?;
        write_texts(&self.texts, &mut record);
        scorer::write_scorer(&self.scorer, &mut record)?;
        side::write_side_information(&self.side, &mut record);
        write_calibration("calibration", &self.calibration, &mut record);
        write_triples("removed_edges", self.removed_edges.iter().copied(), &mut record);
        Ok(record)
    }

    /// Reads the output of [`Self::to_record`] or [`v1::upgrade_model`]. It validates shapes, and leaves the values to
    /// the storage layer's checksums.
    pub fn from_record(record: &TensorRecord) -> Result<Self> {
        let (graph, texts) = (read_graph(record)?, read_texts(record)?);
        let scorer = scorer::read_scorer(record, &graph)?;
        let (side, calibration) = (side::read_side_information(record)?, read_calibration("calibration", record)?);
        if !(scorer.has_valid_shape(&graph, &texts)
            && side.has_valid_shape(graph.node_count(), graph.edge_types().len())
            && graph.list_predicted_relations().into_iter().all(|relation| calibration.has_weights(relation)))
        {
            return Err(malformed_error("the shapes of its tensors do not match its graph"));
        }
        Ok(Self {
            options: record.get_metadata("options")?,
            report: record.get_metadata::<ReportRecord>("report")?.into(),
            graph,
            texts,
            side,
            scorer,
            calibration,
            removed_edges: read_triples("removed_edges", record)?,
            indexes: DerivedIndexes::default(),
        })
    }
}

fn write_calibration<'a>(name: &str, calibration: &'a Calibration, record: &mut TensorRecord<'a>) {
    let relation_weights = Tensor::from_slice(calibration.relation_weights.as_flattened());
    record.put_tensor(format!("{name}/relation_weights"), relation_weights.into_rows(&[TERM_COUNT]));
    record.put_tensor(format!("{name}/spline_weights"), Tensor::from_slice(&calibration.spline_weights));
    record.put_tensor(format!("{name}/odds_correction"), Tensor::from_values([calibration.odds_correction]));
}

fn read_calibration(name: &str, record: &TensorRecord) -> Result<Calibration> {
    let to_error = |_| malformed_error(format_args!("`{name}` has the wrong shape"));
    let [odds_correction] = record.get_values(&format!("{name}/odds_correction"))?.try_into().map_err(to_error)?;
    Ok(Calibration {
        relation_weights: record.get_rows(&format!("{name}/relation_weights"))?,
        spline_weights: record.get_values(&format!("{name}/spline_weights"))?.try_into().map_err(to_error)?,
        odds_correction,
    })
}

fn write_triples(name: &str, edges: impl Iterator<Item = Triple>, record: &mut TensorRecord) {
    let values = edges.flat_map(|edge| [edge.source, edge.edge_type as u32, edge.target]);
    record.put_tensor(name, Tensor::from_values(values).into_rows(&[3]));
}

fn read_triples(name: &str, record: &TensorRecord) -> Result<Vec<Triple>> {
    let to_triple = |[source, edge_type, target]: [u32; 3]| Triple { source, edge_type: edge_type as usize, target };
    Ok(record.get_rows(name)?.into_iter().map(to_triple).collect())
}

fn read_strings(name: &str, record: &TensorRecord) -> Result<Vec<String>> {
    record.get_lists(name)?.into_iter().map(String::from_utf8).collect::<Result<_, _>>().map_err(malformed_error)
}

fn write_graph<'a>(graph: &'a TrainingGraph, record: &mut TensorRecord<'a>) -> Result<()> {
    record.put_lists("graph/candidate_sets", graph.candidate_sets().iter().map(|set| set.nodes().iter().copied()));
    record.put_tensor("graph/group_offsets", Tensor::from_slice(&graph.group_offsets));
    record.put_tensor("graph/relations", Tensor::from_values(graph.relations.iter().map(|relation| relation.0)));
    record.put_tensor("graph/neighbor_offsets", Tensor::from_slice(&graph.neighbor_offsets));
    record.put_tensor("graph/neighbors", Tensor::from_slice(&graph.neighbors));
    record.put_tensor("graph/strengths", Tensor::from_slice(&graph.attributes.strengths));
    record.put_tensor("graph/times", Tensor::from_slice(&graph.attributes.times));
    record.put_metadata("edge_types", Vec::from_iter(graph.edge_types().iter().cloned().map(EdgeTypeRecord::from)))
}

fn read_graph(record: &TensorRecord) -> Result<TrainingGraph> {
    let group_offsets: Vec<u32> = record.get_values("graph/group_offsets")?;
    let node_count = group_offsets.len().saturating_sub(1);
    let to_candidate_set = |nodes: Vec<u32>| match nodes.iter().all(|&node| (node as usize) < node_count) {
        true => Ok(Arc::new(CandidateSet::new(nodes, node_count))),
        false => Err(malformed_error("a candidate is not a node of its graph")),
    };
    let edge_types: Vec<EdgeTypeRecord> = record.get_metadata("edge_types")?;
    let candidate_sets = record.get_lists("graph/candidate_sets")?.into_iter().map(to_candidate_set);
    let graph = TrainingGraph {
        group_offsets,
        relations: record.get_values("graph/relations")?.into_iter().map(Relation).collect(),
        neighbor_offsets: record.get_values("graph/neighbor_offsets")?,
        neighbors: record.get_values("graph/neighbors")?,
        attributes: EdgeAttributes::new(record.get_values("graph/strengths")?, record.get_values("graph/times")?),
        ..TrainingGraph::empty(edge_types.into_iter().map(Into::into).collect(), candidate_sets.collect::<Result<_>>()?)
    };
    if graph.has_valid_shape() { Ok(graph) } else { Err(malformed_error("the arrays of its graph are inconsistent")) }
}

fn write_texts<'a>(texts: &'a TextCorpus, record: &mut TensorRecord<'a>) {
    record.put_tensor("text/tokenizer", Tensor::from_slice(texts.tokenizer.as_bytes()));
    record.put_lists("text/terms", texts.terms.iter().map(|term| term.bytes()));
    write_matrix("text/term_counts", &texts.term_counts, record);
    write_matrix("text/title_counts", &texts.title_counts, record);
    record.put_tensor("text/fingerprints", Tensor::from_slice(&texts.fingerprints));
}

fn read_texts(record: &TensorRecord) -> Result<TextCorpus> {
    Ok(TextCorpus {
        tokenizer: record.get_text("text/tokenizer")?.to_owned(),
        terms: read_strings("text/terms", record)?,
        term_counts: read_matrix("text/term_counts", record)?,
        title_counts: read_matrix("text/title_counts", record)?,
        fingerprints: record.get_values("text/fingerprints")?,
        index: OnceLock::new(),
    })
}

fn write_matrix<'a>(name: &str, matrix: &'a CsrMatrix, record: &mut TensorRecord<'a>) {
    record.put_tensor(format!("{name}/offsets"), Tensor::from_slice(&matrix.offsets));
    record.put_tensor(format!("{name}/columns"), Tensor::from_slice(&matrix.columns));
    record.put_tensor(format!("{name}/values"), Tensor::from_slice(&matrix.values));
}

fn read_matrix(name: &str, record: &TensorRecord) -> Result<CsrMatrix> {
    let matrix = CsrMatrix {
        offsets: record.get_values(&format!("{name}/offsets"))?,
        columns: record.get_values(&format!("{name}/columns"))?,
        values: record.get_values(&format!("{name}/values"))?,
    };
    let len = matrix.columns.len();
    let is_valid = matrix.offsets.last() == Some(&(len as u32)) && matrix.values.len() == len;
    if is_valid { Ok(matrix) } else { Err(malformed_error(format_args!("the arrays of `{name}` are inconsistent"))) }
}
