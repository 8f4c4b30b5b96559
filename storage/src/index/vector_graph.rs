//! The proximity graph of a vector index: Vamana (Subramanya et al. 2019), built in parallel batches without locks
//! (Manohar et al. 2024), so that the graph does not depend on the number of threads.
//!
//! It lives in copy-on-write chunks, which an external index library could not provide.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use rayon::prelude::*;
use roaring::RoaringBitmap;
use surmise_common::{Error, ExecutionContext, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::vector::{VectorMetric, compute_norm};
use super::{IndexDefinition, IndexKind};
use crate::format::indexes::{VectorCodes, VectorLinks};
use crate::tables::{Chunk, TableId, TableKind, TableView, Tables};

const SLOTS_PER_CHUNK: u32 = 256;
/// A slot's neighbours are pruned to `PRUNED_DEGREE` when they exceed `MAX_DEGREE`, which is part of the file format.
const MAX_DEGREE: usize = 40;
const PRUNED_DEGREE: usize = 28;
const BUILD_BEAM_WIDTH: usize = 64;
/// Vamana's alpha for each pass of the pruning. The first keeps only diverse neighbours, and the second adds others.
const PRUNING_FACTORS: [f32; 2] = [1.0, 1.2];
/// Copies of one vector link to few of each other, or a search could never leave them.
const MAX_DUPLICATE_NEIGHBOURS: usize = 4;
const MAX_DUPLICATE_DISTANCE: f32 = 1e-6;
/// A search starts from this many evenly spaced slots.
const ENTRY_POINT_COUNT: u32 = 16;
/// The slots of one batch cannot find each other, so it is at most this fraction of those before it.
const MAX_BATCH_DIVISOR: u32 = 32;
/// With fewer dimensions, or without normalization, neighbours can be closer than the error of 8 bits.
const MIN_QUANTIZED_DIMENSIONS: usize = 96;
const CACHE_LINE_BYTES: usize = 64;
const NONE: u32 = u32::MAX;

/// The encoded vector of one slot.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Code<'a> {
    /// `scale` times `components` has the norm 1.
    Quantized {
        components: &'a [i8],
        scale: f32,
    },
    Floats(&'a [f32]),
}

impl Code<'_> {
    /// Returns the squared Euclidean distance.
    #[inline]
    fn compute_distance(self, other: Self) -> f32 {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || match (self, other) {
                (
                    Self::Quantized { components: a, scale: a_scale },
                    Self::Quantized { components: b, scale: b_scale },
                ) => {
                    let product: i32 = a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum();
                    let distance = 2.0 - 2.0 * product as f32 * (a_scale * b_scale);
                    if distance > MAX_DUPLICATE_DISTANCE { distance } else { 0.0 }
                }
                (Self::Floats(a), Self::Floats(b)) => {
                    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
                    let mut lanes = [0.0f32; 16];
                    for (a, b) in a_chunks.iter().zip(b_chunks) {
                        lanes = std::array::from_fn(|lane| lanes[lane] + (a[lane] - b[lane]) * (a[lane] - b[lane]));
                    }
                    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| (a - b) * (a - b))).sum()
                }
                _ => unreachable!("an index has one encoding"),
            },
        )
    }

    /// Reads a little of each cache line, so that the cache misses of several codes overlap.
    #[inline]
    fn touch_memory(self) -> u32 {
        match self {
            Self::Quantized { components, .. } => {
                components.iter().step_by(CACHE_LINE_BYTES).fold(0, |sum, &byte| sum ^ byte as u32)
            }
            Self::Floats(floats) => {
                floats.iter().step_by(CACHE_LINE_BYTES / size_of::<f32>()).fold(0, |sum, float| sum ^ float.to_bits())
            }
        }
    }
}

/// A slot, ordered by its distance from a target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate {
    /// The bits of a float that is not negative sort as it does.
    distance_bits: u32,
    pub slot: u32,
}

impl Candidate {
    #[inline]
    fn new(slot: u32, code: Code, target: Code) -> Self {
        Self { distance_bits: code.compute_distance(target).to_bits(), slot }
    }

    pub fn distance(self) -> f32 {
        f32::from_bits(self.distance_bits)
    }
}

/// The tables and the encoding of one index. Its methods modify the graph.
#[derive(Clone, Copy)]
pub(super) struct VectorLayout {
    code_table: TableId,
    link_table: TableId,
    dimensions: usize,
    pub metric: VectorMetric,
}

impl VectorLayout {
    /// Returns `None` if `index` has never had a vector, and its dimensions are unknown.
    pub fn from_definition(index: &IndexDefinition) -> Option<Self> {
        let IndexKind::Vector { metric, dimensions } = index.kind else { return None };
        let [code_table, link_table] =
            [TableKind::VectorCodes, TableKind::VectorLinks].map(|kind| index.get_table_id(kind));
        Some(Self { code_table, link_table, dimensions: dimensions? as usize, metric })
    }

    #[inline]
    fn is_quantized(self) -> bool {
        self.metric == VectorMetric::Cosine && self.dimensions >= MIN_QUANTIZED_DIMENSIONS
    }

    pub fn estimate_slot_bytes(self) -> usize {
        self.dimensions * if self.is_quantized() { 1 } else { size_of::<f32>() } + 2 * MAX_DEGREE * size_of::<u32>()
    }

    /// Returns a chunk that holds only `vector`.
    pub fn encode_vector(self, vector: &[f64]) -> VectorCodes {
        let mut codes = VectorCodes::default();
        self.append_code(vector, &mut codes);
        codes
    }

    fn append_code(self, vector: &[f64], codes: &mut VectorCodes) {
        if !self.is_quantized() {
            let norm = if self.metric == VectorMetric::Cosine { compute_norm(vector) } else { 1.0 };
            return codes.floats.extend(vector.iter().map(|number| (number / norm) as f32));
        }
        let factor = f64::from(i8::MAX) / vector.iter().fold(0.0, |max, number| number.abs().max(max));
        let start = codes.bytes.len();
        codes.bytes.extend(vector.iter().map(|number| (number * factor + 0.5f64.copysign(*number)) as i8));
        let squared_norm: i32 = codes.bytes[start..].iter().map(|&byte| i32::from(byte).pow(2)).sum();
        codes.scales.push((squared_norm as f32).sqrt().recip());
    }

    #[inline]
    pub fn get_code(self, codes: &VectorCodes, offset: usize) -> Code<'_> {
        let range = offset * self.dimensions..(offset + 1) * self.dimensions;
        match self.is_quantized() {
            true => Code::Quantized { components: &codes.bytes[range], scale: codes.scales[offset] },
            false => Code::Floats(&codes.floats[range]),
        }
    }

    pub fn clear_slots(self, tables: &mut Tables) {
        tables.clear_table(self.code_table);
        tables.clear_table(self.link_table);
    }

    /// Detaches the slots of `ids` from them.
    pub fn kill_slots(self, tables: &mut Tables, ids: &RoaringBitmap, context: &ExecutionContext) -> Result<()> {
        for slot in 0..VectorGraph::new(tables, self).slot_count {
            context.check_cancelled_periodically(slot as usize)?;
            if VectorGraph::new(tables, self).get_id(slot)?.is_some_and(|id| ids.contains(id)) {
                tables.chunk_mut::<VectorLinks>(self.link_table, slot / SLOTS_PER_CHUNK)?.ids[to_offset(slot)] = NONE;
                tables.add_to_len(self.link_table, 1);
            }
        }
        Ok(())
    }

    /// Gives each `(id, vector)` a slot, and links it into the graph.
    pub fn insert_vectors(
        self,
        tables: &mut Tables,
        mut entries: Vec<(u32, Arc<[f64]>)>,
        context: &ExecutionContext,
    ) -> Result<()> {
        // Similar vectors often have adjacent ids, and would share a batch.
        entries.sort_by_cached_key(|(id, _)| xxh3_64(&id.to_le_bytes()));
        let first_slot = VectorGraph::new(tables, self).slot_count;
        let task = context.start_task("Indexing vectors", Some(entries.len() as u64));
        let mut remaining = &entries[..];
        while !remaining.is_empty() {
            let start = VectorGraph::new(tables, self).slot_count;
            let batch_size = ((start - first_slot) / MAX_BATCH_DIVISOR).max(1) as usize;
            let batch;
            (batch, remaining) = remaining.split_at(batch_size.min(remaining.len()));
            for (slot, (id, vector)) in (start..).zip(batch) {
                self.append_code(vector, tables.chunk_mut(self.code_table, slot / SLOTS_PER_CHUNK)?);
                let links = tables.chunk_mut::<VectorLinks>(self.link_table, slot / SLOTS_PER_CHUNK)?;
                links.ids.push(*id);
                links.neighbours.extend([NONE; MAX_DEGREE]);
            }
            self.link_slots(tables, start..start + batch.len() as u32, context)?;
            tables.add_to_len(self.code_table, batch.len() as i64);
            task.advance(batch.len() as u64)?;
        }
        Ok(())
    }

    /// Links the new `slots` to their nearest neighbours, and those back to them.
    fn link_slots(self, tables: &mut Tables, slots: std::ops::Range<u32>, context: &ExecutionContext) -> Result<()> {
        let graph = VectorGraph::new(tables, self);
        let find_neighbours = |slot| {
            let mut expanded = Vec::new();
            graph.search_beam(
                graph.get_code(slot)?,
                BUILD_BEAM_WIDTH,
                |_| Ok(true),
                |candidate| expanded.push(candidate),
                context,
            )?;
            Ok((slot, graph.prune_candidates(expanded)?))
        };
        let mut lists: Vec<(u32, Vec<u32>)> = slots.into_par_iter().map(find_neighbours).collect::<Result<_>>()?;

        let mut reverse_links: Vec<(u32, u32)> = lists
            .iter()
            .flat_map(|(slot, neighbours)| neighbours.iter().map(|&neighbour| (neighbour, *slot)))
            .collect();
        reverse_links.par_sort_unstable();
        let extend_neighbours = |links: &[(u32, u32)]| {
            let slot = links[0].0;
            let neighbours: Vec<u32> =
                graph.iter_neighbours(slot)?.chain(links.iter().map(|(_, new_slot)| *new_slot)).collect();
            if neighbours.len() <= MAX_DEGREE {
                return Ok((slot, neighbours));
            }
            context.check_cancelled()?;
            let mut candidates = Vec::new();
            graph.measure_slots(&neighbours, graph.get_code(slot)?, &mut candidates)?;
            Ok((slot, graph.prune_candidates(candidates)?))
        };
        lists.extend(reverse_links.par_chunk_by(|a, b| a.0 == b.0).map(extend_neighbours).collect::<Result<Vec<_>>>()?);

        for chunk_lists in lists.chunk_by(|a, b| a.0 / SLOTS_PER_CHUNK == b.0 / SLOTS_PER_CHUNK) {
            let links = tables.chunk_mut::<VectorLinks>(self.link_table, chunk_lists[0].0 / SLOTS_PER_CHUNK)?;
            for (slot, neighbours) in chunk_lists {
                let stored = &mut links.neighbours[to_offset(*slot) * MAX_DEGREE..][..MAX_DEGREE];
                stored.fill(NONE);
                stored[..neighbours.len()].copy_from_slice(neighbours);
            }
        }
        Ok(())
    }
}

#[inline]
fn to_offset(slot: u32) -> usize {
    (slot % SLOTS_PER_CHUNK) as usize
}

#[inline]
fn get_chunk<T: Chunk>(table: TableView<'_>, slot: u32) -> Result<&T> {
    table
        .get(slot / SLOTS_PER_CHUNK)?
        .ok_or_else(|| Error::damaged(format!("slot {slot} of a vector index is missing")))
}

/// A read-only view of the graph.
pub(super) struct VectorGraph<'a> {
    pub layout: VectorLayout,
    codes: TableView<'a>,
    links: TableView<'a>,
    pub slot_count: u32,
    pub dead_slot_count: u32,
}

/// A candidate during pruning.
struct PruningState<'a> {
    candidate: Candidate,
    code: Code<'a>,
    /// The number of selected neighbours that it has been compared with, and its distance to the nearest of them.
    compared_count: usize,
    min_distance: f32,
    is_selected: bool,
}

impl<'a> VectorGraph<'a> {
    pub fn new(tables: &'a Tables, layout: VectorLayout) -> Self {
        let [codes, links] = [layout.code_table, layout.link_table].map(|table| tables.view_table(table));
        let [slot_count, dead_slot_count] =
            [layout.code_table, layout.link_table].map(|table| tables.get_table(table).len as u32);
        Self { layout, codes, links, slot_count, dead_slot_count }
    }

    /// Returns the node or edge of `slot`, unless the slot is dead.
    #[inline]
    pub fn get_id(&self, slot: u32) -> Result<Option<u32>> {
        Ok(Some(get_chunk::<VectorLinks>(self.links, slot)?.ids[to_offset(slot)]).filter(|&id| id != NONE))
    }

    #[inline]
    fn get_code(&self, slot: u32) -> Result<Code<'a>> {
        Ok(self.layout.get_code(get_chunk(self.codes, slot)?, to_offset(slot)))
    }

    pub fn holds_vector(&self, slot: u32, vector: &[f64]) -> Result<bool> {
        Ok(self.get_code(slot)? == self.layout.get_code(&self.layout.encode_vector(vector), 0))
    }

    #[inline]
    fn iter_neighbours(&self, slot: u32) -> Result<impl Iterator<Item = u32> + use<'a>> {
        let stored =
            &get_chunk::<VectorLinks>(self.links, slot)?.neighbours[to_offset(slot) * MAX_DEGREE..][..MAX_DEGREE];
        Ok(stored.iter().copied().take_while(|&neighbour| neighbour != NONE))
    }

    /// Appends `slots` to `candidates`, with their distances from `target`.
    #[inline]
    fn measure_slots(&self, slots: &[u32], target: Code, candidates: &mut Vec<Candidate>) -> Result<()> {
        std::hint::black_box(
            slots.iter().try_fold(0, |sum, &slot| self.get_code(slot).map(|code| sum ^ code.touch_memory()))?,
        );
        slots
            .iter()
            .try_for_each(|&slot| self.get_code(slot).map(|code| candidates.push(Candidate::new(slot, code, target))))
    }

    /// Returns up to `beam_width` eligible slots near `target`, the nearest first. Calls `on_expand` for each slot whose
    /// neighbours it visits.
    pub fn search_beam(
        &self,
        target: Code,
        beam_width: usize,
        is_eligible: impl Fn(u32) -> Result<bool>,
        mut on_expand: impl FnMut(Candidate),
        context: &ExecutionContext,
    ) -> Result<Vec<Candidate>> {
        let mut visited = vec![0u64; self.slot_count.div_ceil(u64::BITS) as usize];
        let mut mark_visited = |slot: &u32| {
            let (word, bit) = (&mut visited[(slot / u64::BITS) as usize], 1 << (slot % u64::BITS));
            std::mem::replace(word, *word | bit) & bit == 0
        };
        let stride = (self.slot_count / ENTRY_POINT_COUNT).max(1) as usize;
        let mut new_slots: Vec<u32> = (0..self.slot_count).step_by(stride).filter(&mut mark_visited).collect();
        let (mut frontier, mut nearest, mut measured) = (BinaryHeap::new(), BinaryHeap::new(), Vec::new());
        for step in 0.. {
            context.check_cancelled_periodically(step)?;
            self.measure_slots(&new_slots, target, &mut measured)?;
            let is_in_beam = |nearest: &BinaryHeap<Candidate>, candidate| {
                nearest.len() < beam_width || Some(&candidate) <= nearest.peek()
            };
            for candidate in measured.drain(..) {
                if is_in_beam(&nearest, candidate) {
                    frontier.push(Reverse(candidate));
                    if is_eligible(candidate.slot)? {
                        nearest.push(candidate);
                    }
                    if nearest.len() > beam_width {
                        nearest.pop();
                    }
                }
            }
            let Some(Reverse(closest)) = frontier.pop().filter(|&Reverse(closest)| is_in_beam(&nearest, closest))
            else {
                break;
            };
            on_expand(closest);
            new_slots.clear();
            new_slots.extend(self.iter_neighbours(closest.slot)?.filter(&mut mark_visited));
        }
        Ok(nearest.into_sorted_vec())
    }

    /// Returns the `count` eligible slots that are nearest to `target`, by measuring all of them.
    pub fn scan_slots(
        &self,
        target: Code,
        count: usize,
        is_eligible: impl Fn(u32) -> Result<bool>,
        context: &ExecutionContext,
    ) -> Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        for slot in 0..self.slot_count {
            context.check_cancelled_periodically(slot as usize)?;
            if is_eligible(slot)? {
                candidates.push(Candidate::new(slot, self.get_code(slot)?, target));
            }
        }
        if count < candidates.len() {
            candidates.select_nth_unstable(count);
            candidates.truncate(count);
        }
        candidates.sort_unstable();
        Ok(candidates)
    }

    /// Selects neighbours: a candidate is skipped if it is much closer to a selected one than to the target.
    fn prune_candidates(&self, mut candidates: Vec<Candidate>) -> Result<Vec<u32>> {
        candidates.sort_unstable();
        let duplicate_count = candidates.partition_point(|candidate| candidate.distance() == 0.0);
        // The newest copies are kept, so that they become reachable.
        candidates.drain(..duplicate_count.saturating_sub(MAX_DUPLICATE_NEIGHBOURS));
        let create_state = |candidate: Candidate| {
            let code = self.get_code(candidate.slot)?;
            Ok(PruningState { candidate, code, compared_count: 0, min_distance: f32::INFINITY, is_selected: false })
        };
        let mut states = candidates.into_iter().map(create_state).collect::<Result<Vec<_>>>()?;
        let (mut slots, mut codes) = (Vec::with_capacity(PRUNED_DEGREE), Vec::with_capacity(PRUNED_DEGREE));
        for factor in PRUNING_FACTORS {
            for state in states.iter_mut().filter(|state| !state.is_selected) {
                let distance = state.candidate.distance();
                while factor * state.min_distance >= distance
                    && let Some(&selected) = codes.get(state.compared_count)
                {
                    state.min_distance = state.min_distance.min(state.code.compute_distance(selected));
                    state.compared_count += 1;
                }
                if factor * state.min_distance >= distance {
                    state.is_selected = true;
                    slots.push(state.candidate.slot);
                    codes.push(state.code);
                }
                if slots.len() == PRUNED_DEGREE {
                    return Ok(slots);
                }
            }
        }
        Ok(slots)
    }
}
