//! The auxiliary loss of predicting an edge's relation from its two ends (Chen et al. 2021).

use surmise_kernels::{MatRef, matmul, scale, softmax};

use super::softmax::SoftmaxBatch;
use super::{Embedding, Interaction, VectorTable};

/// Adds the loss's gradient to `gradients`, whose rows are those of `vectors`, and returns that of the relations. Each
/// query of `batch` contributes one of its edges.
pub(super) fn add_gradients(
    embedding: &Embedding,
    batch: &SoftmaxBatch,
    vectors: &VectorTable,
    gradients: &mut VectorTable,
) -> Vec<f32> {
    let loss_weight = embedding.config.relation_loss_weight;
    if loss_weight == 0.0 {
        return Vec::new();
    }
    let (width, query_count, relation_count) =
        (embedding.width(), batch.link_queries.len(), embedding.relations.accumulators.len());
    let edges = batch.link_queries.iter().zip(&batch.positives);
    let rows = Vec::from_iter(
        edges.clone().map(|(query, positives)| [batch.row_by_node[query.head as usize], positives.row_indices[0]]),
    );
    // The inner product of a relation with the conjugate of the head times the tail is the edge's score.
    let mut products = vec![0.0; query_count * width];
    for (product, &[head, tail]) in products.chunks_mut(width).zip(&rows) {
        Interaction::ComplEx.add_product(product, vectors.row(head), vectors.row(tail), true);
    }
    let (relations, mut scores) = (
        MatRef::new(embedding.relations.table.values(), relation_count, width),
        vec![0.0; query_count * relation_count],
    );
    matmul(&mut scores, MatRef::new(&products, query_count, width), relations.transpose());
    for (scores, (query, positives)) in scores.chunks_mut(relation_count).zip(edges) {
        softmax(scores);
        scores[query.relation.index()] -= 1.0;
        scale(scores, loss_weight * positives.weight * positives.row_indices.len() as f32);
    }
    let (score_gradients, mut relation_gradients) =
        (MatRef::new(&scores, query_count, relation_count), vec![0.0; relation_count * width]);
    matmul(&mut relation_gradients, score_gradients.transpose(), MatRef::new(&products, query_count, width));
    matmul(&mut products, score_gradients, relations);
    for (product_gradient, &[head, tail]) in products.chunks(width).zip(&rows) {
        Interaction::ComplEx.add_product(gradients.row_mut(head), product_gradient, vectors.row(tail), true);
        Interaction::ComplEx.add_product(gradients.row_mut(tail), product_gradient, vectors.row(head), false);
    }
    relation_gradients
}
