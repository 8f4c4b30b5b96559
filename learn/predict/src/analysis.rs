//! Two analyses from the DOUBLER paper: similarity edges, and the terms that discriminate between two node groups.

use rayon::prelude::*;
use surmise_common::{ExecutionContext, Result};

use crate::graph::{NONE, TrainingGraph};
use crate::sparse::{CsrMatrix, SparseAccumulator, retain_top_k};
use crate::text::{TextCorpus, normalize_l2};

/// The node representation on which similarity is computed.
#[derive(Clone, Copy)]
pub enum SimilarityBasis<'a> {
    /// Tokens of their documents, weighted by tf-idf.
    Documents(&'a TextCorpus),
    /// Neighbors, by edges of any type and direction.
    Neighbors(&'a TrainingGraph),
}

/// Two nodes and their cosine similarity.
#[derive(Clone, Copy, Debug)]
pub struct SimilarPair {
    /// The node that was searched for, or the lower of an unordered pair.
    pub source: u32,
    /// The other node.
    pub target: u32,
    /// Their cosine similarity.
    pub similarity: f32,
}

/// Pairs each of `nodes` with its `count` nearest neighbors among them, by cosine similarity. Returns each pair once,
/// lower id first, by descending similarity.
pub fn find_similar_nodes(
    basis: SimilarityBasis,
    nodes: &[u32],
    count: usize,
    context: &ExecutionContext,
) -> Result<Vec<SimilarPair>> {
    let (rows, width): (CsrMatrix, usize) = match basis {
        SimilarityBasis::Documents(texts) => {
            (nodes.iter().map(|&node| texts.get_index().tf_idf.iter_row(node)).collect(), texts.terms().len())
        }
        SimilarityBasis::Neighbors(graph) => {
            let row = |&node: &u32| {
                let mut row: Vec<_> = graph.get_neighbors(node).iter().map(|&other| (other, 1.0)).collect();
                row.sort_unstable_by_key(|entry| entry.0);
                row.dedup();
                normalize_l2(&mut row);
                row
            };
            (nodes.iter().map(row).collect(), graph.node_count())
        }
    };
    let _memory = context.reserve_memory(nodes.len().saturating_mul(count.min(nodes.len())).saturating_mul(24))?;
    let (columns, task) = (rows.transpose(width), context.start_task("Comparing nodes", Some(nodes.len() as u64)));
    let find_nearest = |accumulator: &mut SparseAccumulator, row: u32| {
        task.advance(1)?;
        accumulator.ensure_capacity(nodes.len());
        for (column, weight) in rows.iter_row(row) {
            let (others, weights) = columns.get_row(column);
            accumulator.add_all(others, weights, weight);
        }
        let mut others = accumulator.drain(row);
        retain_top_k(&mut others, count);
        let pair = |other: u32| (nodes[row.min(other) as usize], nodes[row.max(other) as usize]);
        Ok(others.into_iter().map(|(other, cosine)| (pair(other), cosine.min(1.0))).collect())
    };
    let mut pairs = (0..rows.row_count())
        .into_par_iter()
        .map_init(SparseAccumulator::default, find_nearest)
        .collect::<Result<Vec<Vec<_>>>>()?
        .concat();
    pairs.sort_by_key(|pair| pair.0);
    pairs.dedup_by_key(|pair| pair.0);
    retain_top_k(&mut pairs, usize::MAX);
    Ok(pairs.into_iter().map(|((source, target), similarity)| SimilarPair { source, target, similarity }).collect())
}

/// A token's frequency in two node groups.
#[derive(Clone, Debug)]
pub struct TermContrast {
    /// The token.
    pub term: String,
    /// The fraction of each group's nodes whose documents contain the token.
    pub fractions: [f64; 2],
    /// The inverse document frequency: `ln(nodes with documents / nodes that contain the token)`.
    pub idf: f64,
    /// The two-proportion z statistic: positive if the token is more frequent in the first group.
    pub z: f64,
}

/// Returns the `count` tokens most overrepresented in the first group, then those for the second.
pub fn contrast_terms(texts: &TextCorpus, groups: [&[u32]; 2], count: usize) -> Vec<TermContrast> {
    let document_frequencies = groups.map(|nodes| {
        let (mut accumulator, mut document_frequencies) =
            (SparseAccumulator::default(), vec![0.0; texts.terms().len()]);
        accumulator.ensure_capacity(document_frequencies.len());
        nodes
            .iter()
            .flat_map(|&node| texts.term_counts().get_row(node).0)
            .for_each(|&token| accumulator.add(token, 1.0));
        accumulator
            .drain(NONE)
            .into_iter()
            .for_each(|(token, nodes)| document_frequencies[token as usize] = f64::from(nodes));
        document_frequencies
    });
    let sizes = groups.map(|nodes| nodes.len().max(1) as f64);
    let document_count = texts.get_index().document_count as f64;
    let contrast = |(token, term): (usize, &String)| {
        let fractions = [0, 1].map(|group| document_frequencies[group][token] / sizes[group]);
        let pooled = (document_frequencies[0][token] + document_frequencies[1][token]) / (sizes[0] + sizes[1]);
        let z =
            (fractions[0] - fractions[1]) / (pooled * (1.0 - pooled) * (sizes[0].recip() + sizes[1].recip())).sqrt();
        let idf = (document_count / texts.get_index().postings.get_row(token as u32).0.len() as f64).ln();
        (z.is_finite() && z != 0.0).then(|| TermContrast { term: term.clone(), fractions, idf, z })
    };
    let mut terms: Vec<_> = texts.terms().iter().enumerate().filter_map(contrast).collect();
    terms.sort_by(|a, b| b.z.abs().total_cmp(&a.z.abs()));
    let select_top_terms =
        |is_first_group: bool| terms.iter().filter(move |term| (term.z > 0.0) == is_first_group).take(count).cloned();
    select_top_terms(true).chain(select_top_terms(false)).collect()
}
