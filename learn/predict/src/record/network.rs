//! The stored form of a network. Its input weights are matched to features by name.

use surmise_common::{Error, ErrorKind, Result};
use surmise_tensors::{Dtype, Tensor, TensorRecord, malformed_error};

use crate::graph::TrainingGraph;
use crate::network::{MAX_UNIT_COUNT, Network, NetworkShape};

pub(super) fn write_network(name: &str, Network { shape, weights, .. }: &Network, record: &mut TensorRecord) {
    let predicted = || weights.iter().zip(0u32..).filter(|(weights, _)| !weights.is_empty());
    record.put_tensor(format!("{name}/relations"), Tensor::from_values(predicted().map(|(_, relation)| relation)));
    for (part, range, row_shape) in [
        ("input_weights", 0..shape.bias_offset(), &[shape.unit_count, shape.input_count][..]),
        ("biases", shape.bias_offset()..shape.output_offset(), &[shape.unit_count]),
        ("output_weights", shape.output_offset()..shape.count_weights(), &[shape.unit_count]),
    ] {
        let rows = predicted().map(|(weights, _)| bytemuck::cast_slice(&weights[range.clone()]));
        record.put_tensor(format!("{name}/{part}"), Tensor::concat::<f32>(rows).into_rows(row_shape));
    }
}

/// Returns a network over `feature_names`. A feature that `stored_names` lacks gets the weight zero.
pub(super) fn read_network(
    name: &str,
    record: &TensorRecord,
    stored_names: &[String],
    feature_names: &[String],
    graph: &TrainingGraph,
) -> Result<Network> {
    let to_column = |name: &String| {
        let cause = || format!("it reads the feature `{name}`, which this version of Surmise does not compute");
        feature_names.iter().position(|other| other == name).ok_or_else(|| Error::new(ErrorKind::Damaged, cause()))
    };
    let columns: Vec<usize> = stored_names.iter().map(to_column).collect::<Result<_>>()?;
    let relations: Vec<u32> = record.get_values(&format!("{name}/relations"))?;
    let input_weights = record.get_tensor(&format!("{name}/input_weights"), Dtype::F32)?;
    let biases: Vec<f32> = record.get_values(&format!("{name}/biases"))?;
    let output_weights: Vec<f32> = record.get_values(&format!("{name}/output_weights"))?;
    let (unit_count, relation_count) = (input_weights.shape.get(1).copied().unwrap_or(0), 2 * graph.edge_types().len());
    if input_weights.shape != [relations.len(), unit_count, columns.len()]
        || !(1..=MAX_UNIT_COUNT).contains(&unit_count)
        || [biases.len(), output_weights.len()] != [relations.len() * unit_count; 2]
        || relations.iter().any(|&relation| relation as usize >= relation_count)
    {
        return Err(malformed_error(format_args!("the shapes of the weights of `{name}` are inconsistent")));
    }
    let shape = NetworkShape { input_count: feature_names.len(), unit_count };
    let mut stored_rows = input_weights.bytes.as_chunks().0.chunks_exact(columns.len().max(1));
    let mut weights_by_relation = vec![Vec::new(); relation_count];
    for (index, relation) in relations.into_iter().enumerate() {
        let mut weights = vec![0.0; shape.bias_offset()];
        for (row, stored_row) in weights.chunks_mut(shape.input_count).zip(stored_rows.by_ref()) {
            columns.iter().zip(stored_row).for_each(|(&column, &bytes)| row[column] = f32::from_le_bytes(bytes));
        }
        weights.extend(
            [&biases, &output_weights].into_iter().flat_map(|values| &values[index * unit_count..][..unit_count]),
        );
        weights_by_relation[relation as usize] = weights;
    }
    Ok(Network { shape, weights: weights_by_relation, mean_inputs: Vec::new() })
}
