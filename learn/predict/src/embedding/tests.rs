//! Checks the analytic gradients against candle's autograd. Each test runs one training step, and recovers the gradient
//! from the parameter update.

use candle_core::{D, Device, Tensor, Var};
use surmise_common::ExecutionContext;
use surmise_kernels::{create_rng, sample_normal_vector};

use super::{
    Embedding, EmbeddingConfig, EpochInput, FLOATS_PER_LINE, Interaction, ParameterTable, doubler, softmax,
    table::ADAGRAD_EPSILON,
};
use crate::{LinkQuery, TextCorpus, TrainingGraph, TypedEdges};

type TestResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

const NODE_COUNT: usize = 14;

struct Fixture {
    graph: TrainingGraph,
    token_weights: crate::sparse::CsrMatrix,
    embedding: Embedding,
    /// The nodes, tokens, relations and shifts before the step.
    variables: [Var; 4],
}

fn get_parameter_tables(embedding: &mut Embedding) -> [&mut ParameterTable; 4] {
    [&mut embedding.nodes, &mut embedding.tokens, &mut embedding.relations, &mut embedding.shifts]
}

impl Fixture {
    fn new(interaction: Interaction, text_dimensions: usize) -> TestResult<Self> {
        let all_nodes: roaring::RoaringBitmap = (0..NODE_COUNT as u32).collect();
        let edges = |pairs: &[(u32, u32)]| TypedEdges {
            predicted: true,
            endpoints: [all_nodes.clone(), all_nodes.clone()],
            pairs: pairs.to_vec(),
            ..Default::default()
        };
        let graph = TrainingGraph::new(
            NODE_COUNT,
            &[edges(&[(0, 1), (0, 2), (3, 1), (4, 5)]), edges(&[(1, 0), (2, 6), (2, 3)])],
        );
        let words = ["red fox", "red red hen", "blue fox", "hen", "blue whale and red fox"];
        let documents: Vec<Vec<&str>> = (0..NODE_COUNT - 2).map(|node| vec![words[node % words.len()]]).collect();
        let texts = TextCorpus::new(&documents, &ExecutionContext::default())?;
        let config = EmbeddingConfig {
            interaction,
            dimensions: 2 * FLOATS_PER_LINE,
            text_dimensions,
            negative_count: if interaction == Interaction::DistMult { 20 } else { 3 },
            batch_size: 64,
            learning_rate: 0.5,
            regularization: 0.07,
            alpha: 0.6,
            relation_loss_weight: 0.8,
        };
        let mut embedding = Embedding::new(config, &graph, &texts, 1);
        let rng = &mut create_rng(2, 0);
        let variables = get_parameter_tables(&mut embedding).map(|ParameterTable { table, accumulators: squares }| {
            let values = sample_normal_vector(rng, table.values().len(), 0.4);
            table.values_mut().copy_from_slice(&values);
            Var::from_vec(values, (squares.len(), table.width()), &Device::Cpu).unwrap()
        });
        Ok(Self { graph, token_weights: config.compute_token_weights(&texts), embedding, variables })
    }

    /// Returns the text vector of every node.
    fn compute_text_vectors(&self) -> TestResult<Tensor> {
        let tokens = self.variables[1].dim(0)?;
        let mut dense = vec![0.0f32; NODE_COUNT * tokens];
        for node in 0..NODE_COUNT {
            self.token_weights
                .iter_row(node as u32)
                .for_each(|(token, weight)| dense[node * tokens + token as usize] = weight);
        }
        Ok(Tensor::from_vec(dense, (NODE_COUNT, tokens), &Device::Cpu)?.matmul(&self.variables[1])?)
    }

    /// Asserts that the last step applied the gradient of `loss`, which depends on `expected_table_count` tables.
    fn assert_step_matches_gradient(&mut self, loss: &Tensor, expected_table_count: usize) -> TestResult {
        let (gradients, learning_rate, mut checked_count) = (loss.backward()?, self.embedding.config.learning_rate, 0);
        for (variable, after) in self.variables.iter().zip(get_parameter_tables(&mut self.embedding)) {
            let Some(gradient) = gradients.get(variable) else { continue };
            for (row, (gradient, before)) in
                gradient.to_vec2::<f32>()?.iter().zip(variable.to_vec2::<f32>()?).enumerate()
            {
                let step_size = learning_rate / (after.accumulators[row] + ADAGRAD_EPSILON).sqrt();
                for ((gradient, before), after) in gradient.iter().zip(before).zip(after.table.row(row as u32)) {
                    let actual = (before - after) / step_size;
                    assert!(
                        (actual - gradient).abs() < 2e-4 * (1.0 + gradient.abs()),
                        "row {row}: {actual} for {gradient}"
                    );
                }
            }
            checked_count += 1;
        }
        assert_eq!(checked_count, expected_table_count);
        Ok(())
    }
}

fn select_rows(table: &Tensor, rows: &[u32]) -> TestResult<Tensor> {
    Ok(table.index_select(&Tensor::new(rows, &Device::Cpu)?, 0)?)
}

fn check_doubler_gradient(text_dimensions: usize) -> TestResult {
    let mut fixture = Fixture::new(Interaction::DistMult, text_dimensions)?;
    let (graph, config, context) = (&fixture.graph, fixture.embedding.config, &ExecutionContext::default());
    let to_query_and_tail = |crate::Triple { source: head, edge_type, target: tail }| {
        (LinkQuery { head, relation: crate::Relation::forward(edge_type) }, tail)
    };
    let batch = doubler::DoublerBatch::sample(
        graph,
        &graph.iter_edges().map(to_query_and_tail).collect::<Vec<_>>(),
        config.negative_count,
        3,
    );
    let buffers = &mut doubler::DoublerBuffers::new(&fixture.embedding);
    let input = EpochInput { graph, token_weights: &fixture.token_weights, fine_tune_queries: None, seed: 0, context };
    doubler::train_step(&mut fixture.embedding, input, &batch, buffers);

    let mut modalities = vec![(fixture.variables[0].as_tensor().clone(), 0)];
    if text_dimensions > 0 {
        modalities.push((fixture.compute_text_vectors()?, config.dimensions));
    }
    let mut losses = Vec::new();
    for (link_query, nodes) in batch.link_queries.iter().zip(batch.nodes.chunks(config.negative_count + 2)) {
        assert!(nodes[2..].iter().all(|&node| !graph.has_edge(link_query.head, link_query.relation, node)));
        let (mut scores, mut distances) =
            (Tensor::zeros(nodes.len() - 1, candle_core::DType::F32, &Device::Cpu)?, Vec::new());
        for (vectors, first) in &modalities {
            let relation =
                select_rows(&fixture.variables[2], &[link_query.relation.0])?.narrow(1, *first, vectors.dim(1)?)?;
            let group = (select_rows(vectors, &nodes[..1])? * relation)?;
            scores = (scores + select_rows(vectors, &nodes[1..])?.broadcast_mul(&group)?.sum(1)?)?;
            let offset = (select_rows(vectors, &nodes[1..2])? - select_rows(vectors, &nodes[2..])?.mean_keepdim(0)?)?;
            distances.push(offset.sqr()?.sum_all()?.sqrt()?);
        }
        let cross_entropy = ((scores.exp()? + 1.0)?.log()?.sum_all()? - scores.get(0)?)?;
        losses.push(match &distances[..] {
            [node_distance, text_distance] => {
                let alpha = f64::from(config.alpha);
                ((cross_entropy * alpha)? + ((node_distance - text_distance)?.abs()? * (1.0 - alpha))?)?
            }
            _ => cross_entropy,
        });
    }
    fixture.assert_step_matches_gradient(&Tensor::stack(&losses, 0)?.sum_all()?, 1 + modalities.len())
}

#[test]
fn distmult_gradient_matches_autograd() -> TestResult {
    check_doubler_gradient(0)
}

#[test]
fn doubler_equation_10_gradient_matches_autograd() -> TestResult {
    check_doubler_gradient(FLOATS_PER_LINE)
}

/// Returns the real and the imaginary parts of each row.
fn split_complex(vectors: &Tensor) -> TestResult<(Tensor, Tensor)> {
    let lines = vectors.reshape((vectors.dim(0)?, (), 2, FLOATS_PER_LINE / 2))?;
    Ok((lines.narrow(2, 0, 1)?.flatten_from(1)?, lines.narrow(2, 1, 1)?.flatten_from(1)?))
}

fn compute_n3_penalty(vectors: &Tensor) -> TestResult<Tensor> {
    let (real, imaginary) = split_complex(vectors)?;
    Ok((real.sqr()? + imaginary.sqr()?)?.powf(1.5)?.sum_all()?)
}

#[test]
fn complex_softmax_gradient_matches_autograd() -> TestResult {
    let mut fixture = Fixture::new(Interaction::ComplEx, FLOATS_PER_LINE)?;
    let (graph, config, context) = (&fixture.graph, fixture.embedding.config, &ExecutionContext::default());
    let link_queries: Vec<LinkQuery> = graph.iter_queries().skip(2).collect();
    let batch = softmax::SoftmaxBatch::sample(graph, &link_queries, config.negative_count, &mut create_rng(3, 0));
    assert!(batch.negative_log_weight > 0.0);
    let buffers = &mut softmax::SoftmaxBuffers::new(&fixture.embedding);
    let input = EpochInput { graph, token_weights: &fixture.token_weights, fine_tune_queries: None, seed: 0, context };
    softmax::train_step(&mut fixture.embedding, input, &batch, buffers);

    let vectors =
        Tensor::cat(&[fixture.variables[0].as_tensor(), &fixture.compute_text_vectors()?], 1)?.contiguous()?;
    let candidates = select_rows(&vectors, &batch.nodes[..batch.negative_rows.end])?;
    let logit_correction = (0..batch.negative_rows.end)
        .map(|row| if batch.negative_rows.contains(&row) { batch.negative_log_weight } else { 0.0 });
    let (logit_correction, (tail_re, tail_im)) =
        (Tensor::from_iter(logit_correction, &Device::Cpu)?, split_complex(&candidates)?);
    let mut losses = Vec::new();
    for (link_query, softmax::SampledPositives { row_indices: positive_rows, weight }) in
        batch.link_queries.iter().zip(&batch.positives)
    {
        let (head, relation) =
            (select_rows(&vectors, &[link_query.head])?, select_rows(&fixture.variables[2], &[link_query.relation.0])?);
        let ((a, b), (c, d)) = (split_complex(&head)?, split_complex(&relation)?);
        let (shift_re, shift_im) = split_complex(&select_rows(&fixture.variables[3], &[link_query.relation.0])?)?;
        let (re, im) = ((((&a * &c)? - (&b * &d)?)? + shift_re)?, (((&a * &d)? + (&b * &c)?)? + shift_im)?);
        let scores = ((tail_re.broadcast_mul(&re)? + tail_im.broadcast_mul(&im)?)?.sum(1)? + &logit_correction)?;
        let ((all_re, all_im), (t_re, t_im)) =
            (split_complex(&fixture.variables[2])?, split_complex(&select_rows(&candidates, &positive_rows[..1])?)?);
        let (product_re, product_im) = (((&a * &t_re)? + (&b * &t_im)?)?, ((&a * &t_im)? - (&b * &t_re)?)?);
        let relation_scores = (all_re.broadcast_mul(&product_re)? + all_im.broadcast_mul(&product_im)?)?.sum(1)?;
        let relation_loss =
            (relation_scores.log_sum_exp(D::Minus1)? - relation_scores.get(link_query.relation.index())?)?;
        losses.push((relation_loss * f64::from(config.relation_loss_weight * weight * positive_rows.len() as f32))?);
        for &row in positive_rows {
            let cross_entropy = (scores.log_sum_exp(D::Minus1)? - scores.get(row as usize)?)?;
            let penalty = ((compute_n3_penalty(&head)? + compute_n3_penalty(&relation)?)?
                + compute_n3_penalty(&select_rows(&candidates, &[row])?)?)?;
            losses.push(((cross_entropy + (penalty * f64::from(config.regularization))?)? * f64::from(*weight))?);
        }
    }
    fixture.assert_step_matches_gradient(&Tensor::stack(&losses, 0)?.sum_all()?, 4)
}
