//! Vector indexes: validation, merging and search. The proximity graph finds candidates, and the stored values of the
//! best ones give exact scores.

use std::sync::Arc;

use roaring::RoaringBitmap;
use surmise_common::{Error, ExecutionContext, Result};

use super::vector_graph::{Candidate, VectorGraph, VectorLayout};
use super::{IndexDefinition, IndexKind};
use crate::tables::{IdSet, TableKind};
use crate::{Graph, Value};

const MAX_DIMENSIONS: usize = 16_384;
/// Squared distances of larger components could overflow single precision.
const MAX_COMPONENT: f64 = 1e15;
const DEFAULT_BEAM_WIDTH: usize = 64;
/// A scan is used if there are fewer eligible vectors than this multiple of the beam width, divided by their fraction.
const SCAN_COST_FACTOR: f64 = 32.0;
/// A bound on the typical error of the difference between two quantized squared distances.
const QUANTIZATION_TOLERANCE: f32 = 0.004;
const MAX_DESCRIBED_COMPONENTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VectorMetric {
    Cosine,
    Euclidean,
}

/// Sums `term` over the pairs of components, in independent lanes so that the loop is vectorized.
#[inline]
fn sum_pairs(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a_chunks, a_rest), (b_chunks, b_rest), mut lanes) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        lanes = std::array::from_fn(|lane| lanes[lane] + term(a[lane], b[lane]));
    }
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b))).sum()
}

pub(super) fn compute_norm(vector: &[f64]) -> f64 {
    sum_pairs(vector, vector, |a, b| a * b).sqrt()
}

impl VectorMetric {
    /// Returns a score from 0 to 1: `(1 + cosine) / 2`, or `1 / (1 + squared distance)`. NaN if it is undefined.
    pub fn compute_similarity(self, a: &[f64], b: &[f64]) -> f64 {
        match self {
            Self::Cosine => {
                (0.5 + 0.5 * sum_pairs(a, b, |a, b| a * b) / (compute_norm(a) * compute_norm(b))).clamp(0.0, 1.0)
            }
            Self::Euclidean => (1.0 + sum_pairs(a, b, |a, b| (a - b) * (a - b))).recip(),
        }
    }
}

/// Formats the first components and the length of `vector`, for an error message.
pub fn describe_vector(vector: &[f64]) -> String {
    let mut components: Vec<_> =
        vector.iter().take(MAX_DESCRIBED_COMPONENTS).map(|number| format!("{number:?}")).collect();
    components.extend((vector.len() > MAX_DESCRIBED_COMPONENTS).then(|| "...".to_owned()));
    format!("[{}] of length {}", components.join(", "), vector.len())
}

/// Returns what is wrong with `vector` for an index of `kind`, if anything.
fn find_vector_error(kind: IndexKind, vector: &[f64]) -> Option<String> {
    let IndexKind::Vector { metric, dimensions } = kind else { return None };
    let expected = match dimensions {
        Some(dimensions) if dimensions as usize != vector.len() => format!("{dimensions} dimensions"),
        _ if !(1..=MAX_DIMENSIONS).contains(&vector.len()) => format!("1 to {MAX_DIMENSIONS} dimensions"),
        _ if !vector.iter().all(|number| number.abs() <= MAX_COMPONENT) => format!("numbers up to {MAX_COMPONENT:e}"),
        _ if metric == VectorMetric::Cosine && compute_norm(vector) == 0.0 => "a vector that is not zero".to_owned(),
        _ => return None,
    };
    Some(format!("needs {expected}, but got {}", describe_vector(vector)))
}

pub struct VectorQuery<'a> {
    pub vector: &'a [f64],
    pub count: usize,
    /// If set, only these ids are eligible.
    pub filter: Option<&'a RoaringBitmap>,
    /// The number of candidates that the search keeps. A wider beam is slower and more accurate.
    pub beam_width: Option<usize>,
}

pub struct VectorMatch {
    pub id: u32,
    pub score: f64,
}

impl Graph {
    fn make_vector_error(&self, index: &IndexDefinition, cause: &str) -> String {
        format!("the vector index on `{}` {cause}", self.catalog.keys.get_name(index.keys[0]))
    }

    /// Fails if the index at `position` in the catalog is a vector index that cannot hold the value of `id`.
    pub(super) fn validate_indexed_vector(&mut self, position: usize, id: u32) -> Result<()> {
        let index = &self.catalog.indexes[position];
        let IndexKind::Vector { metric, dimensions } = index.kind else { return Ok(()) };
        let value: &Value = self.get_column(index.entity, index.keys[0]).get(id)?;
        let Some(vector) = value.to_floats() else {
            let cause = format!("needs a list of numbers, but got {:.60}", value.to_string());
            return Err(Error::data(self.make_vector_error(index, &cause)));
        };
        if let Some(cause) = find_vector_error(index.kind, &vector) {
            return Err(Error::data(self.make_vector_error(index, &cause)));
        }
        if dimensions.is_none() {
            self.catalog_mut().indexes[position].kind =
                IndexKind::Vector { metric, dimensions: Some(vector.len() as u32) };
        }
        Ok(())
    }

    /// Returns the current vector of `id`, if `index` covers it.
    fn get_indexed_vector(&self, index: &IndexDefinition, id: u32) -> Result<Option<Arc<[f64]>>> {
        Ok(if self.is_covered(index, id)? {
            self.get_column(index.entity, index.keys[0]).get(id)?.to_floats()
        } else {
            None
        })
    }

    /// Kills the slots of the pending ids and gives their current vectors new ones. Dead slots still guide searches, so
    /// the graph is rebuilt only when they are the majority.
    pub(super) fn merge_vector_index(&mut self, index: &IndexDefinition, context: &ExecutionContext) -> Result<()> {
        let Some(layout) = VectorLayout::from_definition(index) else { return Ok(()) };
        let mut ids =
            std::mem::take(&mut self.tables.chunk_mut::<IdSet>(index.get_table_id(TableKind::PendingIds), 0)?.0);
        layout.kill_slots(&mut self.tables, &ids, context)?;
        let graph = VectorGraph::new(&self.tables, layout);
        if 2 * graph.dead_slot_count > graph.slot_count {
            ids = self.collect_covered_ids(index, context)?;
            layout.clear_slots(&mut self.tables);
        }
        let _memory = context.reserve_memory(ids.len() as usize * layout.estimate_slot_bytes())?;
        let mut entries = Vec::new();
        for id in ids {
            context.check_cancelled_periodically(entries.len())?;
            entries.extend(self.get_indexed_vector(index, id)?.map(|vector| (id, vector)));
        }
        layout.insert_vectors(&mut self.tables, entries, context)
    }

    /// Returns the nearest vectors, the most similar first. The result is approximate, and its scores are exact.
    pub fn search_vector_index(
        &self,
        index: &IndexDefinition,
        query: &VectorQuery,
        context: &ExecutionContext,
    ) -> Result<Vec<VectorMatch>> {
        if let Some(cause) = find_vector_error(index.kind, query.vector) {
            return Err(Error::query(self.make_vector_error(index, &cause)));
        }
        let Some(layout) = VectorLayout::from_definition(index).filter(|_| query.count > 0) else {
            return Ok(Vec::new());
        };
        // A filter may exclude the neighbourhood of the query, and the nearest of the rest are harder to find.
        let default_width = DEFAULT_BEAM_WIDTH * if query.filter.is_some() { 2 } else { 1 };
        let beam_width = query.beam_width.unwrap_or(default_width).max(query.count.saturating_add(query.count / 2));
        let pending_ids = self.get_pending_ids(index.id)?;
        let ids: Vec<u32> = match query.filter {
            Some(filter) if filter.len() <= beam_width as u64 => filter.iter().collect(),
            _ => {
                let is_selected = |id| query.filter.is_none_or(|filter| filter.contains(id));
                let graph = VectorGraph::new(&self.tables, layout);
                let mut ids = find_candidates(
                    &graph,
                    query,
                    beam_width,
                    |id| is_selected(id) && !pending_ids.contains(id),
                    context,
                )?;
                ids.extend(pending_ids.iter().filter(|&id| is_selected(id)));
                ids
            }
        };
        let mut matches = Vec::new();
        for (position, id) in ids.into_iter().enumerate() {
            context.check_cancelled_periodically(position)?;
            let vector = self.get_indexed_vector(index, id)?;
            matches.extend(
                vector.map(|vector| VectorMatch { id, score: layout.metric.compute_similarity(query.vector, &vector) }),
            );
        }
        matches.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then(a.id.cmp(&b.id)));
        matches.truncate(query.count);
        Ok(matches)
    }

    pub(super) fn verify_vector_index(&self, index: &IndexDefinition, context: &ExecutionContext) -> Result<()> {
        let Some(layout) = VectorLayout::from_definition(index) else { return Ok(()) };
        let (graph, pending_ids) = (VectorGraph::new(&self.tables, layout), self.get_pending_ids(index.id)?);
        let mut unvisited_ids = self.collect_covered_ids(index, context)? - pending_ids;
        let make_error = |id| Error::damaged(format!("a vector index has no valid entry for {:?} {id}", index.entity));
        for slot in 0..graph.slot_count {
            context.check_cancelled_periodically(slot as usize)?;
            let Some(id) = graph.get_id(slot)?.filter(|&id| !pending_ids.contains(id)) else { continue };
            match self.get_indexed_vector(index, id)? {
                Some(vector) if unvisited_ids.remove(id) && graph.holds_vector(slot, &vector)? => {}
                _ => return Err(make_error(id)),
            }
        }
        unvisited_ids
            .iter()
            .try_for_each(|id| self.get_indexed_vector(index, id)?.map_or(Ok(()), |_| Err(make_error(id))))
    }
}

/// Returns the eligible ids in `graph` that may be among the nearest.
fn find_candidates(
    graph: &VectorGraph,
    query: &VectorQuery,
    beam_width: usize,
    is_eligible: impl Fn(u32) -> bool,
    context: &ExecutionContext,
) -> Result<Vec<u32>> {
    let (slot_count, encoded) = (f64::from(graph.slot_count), graph.layout.encode_vector(query.vector));
    let (target, is_eligible) =
        (graph.layout.get_code(&encoded, 0), |slot| Ok(graph.get_id(slot)?.is_some_and(&is_eligible)));
    let eligible_count = query.filter.map_or(slot_count, |filter| slot_count.min(filter.len() as f64));
    let mut nearest = Vec::new();
    if eligible_count * eligible_count > SCAN_COST_FACTOR * beam_width as f64 * slot_count {
        nearest = graph.search_beam(target, beam_width, is_eligible, |_| (), context)?;
    }
    // The scan also finds the slots that the graph does not lead to.
    if nearest.len() < query.count {
        nearest = graph.scan_slots(target, beam_width, is_eligible, context)?;
    }
    let cutoff = nearest.get(query.count - 1).map_or(f32::INFINITY, |last| last.distance() + QUANTIZATION_TOLERANCE);
    let to_id = |candidate: &Candidate| graph.get_id(candidate.slot).transpose();
    nearest.iter().take_while(|candidate| candidate.distance() <= cutoff).filter_map(to_id).collect()
}
