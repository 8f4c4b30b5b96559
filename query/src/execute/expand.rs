//! Matches one edge of a pattern: enumerates the edges, counts them, or binds the endpoints of a bound edge.

use surmise_common::Result;

use super::count::scale_multiplicities;
use crate::datum::Datum;
use crate::logical::expr::{EdgeFilter, Slot};
use crate::plan::operator::{Expand, ExpandTarget};
use crate::runtime::batch::{BATCH_ROWS, BatchColumn, BatchConsumer, FanoutBuilder, RowBatch};
use crate::runtime::context::QueryContext;
use crate::runtime::stage::{BoxedStage, Stage, streaming_stage};
use crate::runtime::topology::{DegreeCounter, collect_used_edges};

/// After this many label checks, redundant sets are removed from the label filter.
const LABEL_CHECKS_BEFORE_SIMPLIFYING: usize = 200;

pub(super) fn create_expand_stage<'a>(
    cx: QueryContext<'a>,
    spec: &'a Expand,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    Ok(Box::new(ExpandStage {
        cx,
        spec,
        output_slots,
        degree_counter: DegreeCounter::new(cx, spec)?,
        label_check_count: 0,
    }))
}

struct ExpandStage<'a> {
    cx: QueryContext<'a>,
    spec: &'a Expand,
    output_slots: &'a [Slot],
    degree_counter: DegreeCounter<'a>,
    label_check_count: usize,
}

/// Buffered output: the input row index, neighbor and edge of each row.
#[derive(Default)]
struct ExpandBuffer {
    input_rows: Vec<u32>,
    nodes: Vec<u32>,
    edges: Vec<u32>,
}

impl Stage for ExpandStage<'_> {
    fn push(&mut self, batch: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        let sources = batch.get_node_ids(self.spec.spec.from);
        if !self.degree_counter.labels.is_unrestricted() && self.label_check_count < LABEL_CHECKS_BEFORE_SIMPLIFYING {
            for &node in sources {
                for scan in self.degree_counter.scans.get_for_node(node)?.iter() {
                    self.label_check_count += scan.adjacency.get_list(node)?.len();
                }
            }
            if self.label_check_count >= LABEL_CHECKS_BEFORE_SIMPLIFYING {
                self.degree_counter.labels.remove_redundant_sets(self.cx, &self.degree_counter.scans)?;
            }
        }
        if self.spec.count_only { self.emit_counts(&batch, next) } else { self.emit_edges(&batch, next) }
    }
}

impl ExpandStage<'_> {
    fn get_bound_targets<'b>(&self, batch: &'b RowBatch) -> Option<&'b [u32]> {
        self.spec.to.bound.then(|| batch.get_node_ids(self.spec.to.slot))
    }

    fn emit_counts(&self, batch: &RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        let (expand_spec, targets) = (&self.spec.spec, self.get_bound_targets(batch));
        let (sources, mut used_edges) = (batch.get_node_ids(expand_spec.from), Vec::new());
        next(scale_multiplicities(batch, self.output_slots, |row| {
            collect_used_edges(&self.cx.get_row(batch, row), &expand_spec.distinct_from, &mut used_edges);
            self.degree_counter.count_edges(self.cx, sources[row], targets.map(|targets| targets[row]), &used_edges)
        })?)
    }

    fn emit_edges(&self, batch: &RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        let (expand_spec, targets) = (&self.spec.spec, self.get_bound_targets(batch));
        let keeps_edges = self.output_slots.contains(&expand_spec.edge);
        let (mut buffer, mut used_edges) = (ExpandBuffer::default(), Vec::new());
        for (row, &node) in batch.get_node_ids(expand_spec.from).iter().enumerate() {
            collect_used_edges(&self.cx.get_row(batch, row), &expand_spec.distinct_from, &mut used_edges);
            for scan in self.degree_counter.scans.get_for_node(node)?.iter() {
                let adjacency_list = scan.adjacency.get_list(node)?;
                if adjacency_list.len() > BATCH_ROWS {
                    self.cx.state.context.check_cancelled()?;
                }
                let (mut neighbors, mut edges) = (adjacency_list.neighbours, adjacency_list.edges);
                if let Some(targets) = targets {
                    edges = adjacency_list.find_edges_to(targets[row]);
                    neighbors =
                        &neighbors[neighbors.partition_point(|&neighbor| neighbor < targets[row])..][..edges.len()];
                }
                let all_match = used_edges.is_empty()
                    && self.degree_counter.labels.is_unrestricted()
                    && !(scan.skips_self_loops && neighbors.binary_search(&node).is_ok());
                while !edges.is_empty() {
                    let chunk_len = edges.len().min(BATCH_ROWS - buffer.input_rows.len());
                    if all_match {
                        buffer.nodes.extend_from_slice(&neighbors[..chunk_len]);
                        buffer.edges.extend_from_slice(if keeps_edges { &edges[..chunk_len] } else { &[] });
                    } else {
                        for (&neighbor, edge) in neighbors[..chunk_len].iter().zip(edges) {
                            let is_duplicate = (scan.skips_self_loops && neighbor == node)
                                || used_edges.iter().any(|used_edge| used_edge == edge);
                            if !is_duplicate && self.degree_counter.labels.matches(neighbor) {
                                buffer.nodes.push(neighbor);
                                buffer.edges.push(*edge);
                            }
                        }
                    }
                    buffer.input_rows.resize(buffer.nodes.len(), row as u32);
                    (neighbors, edges) = (&neighbors[chunk_len..], &edges[chunk_len..]);
                    if buffer.input_rows.len() == BATCH_ROWS && !self.flush(batch, &mut buffer, next)? {
                        return Ok(false);
                    }
                }
            }
        }
        self.flush(batch, &mut buffer, next)
    }

    fn flush(&self, batch: &RowBatch, buffer: &mut ExpandBuffer, next: &mut BatchConsumer<'_>) -> Result<bool> {
        let mut output = batch.gather(&buffer.input_rows, self.output_slots);
        let capacity = if buffer.input_rows.len() == BATCH_ROWS { BATCH_ROWS } else { 0 };
        output.set_column(
            self.spec.to.slot,
            BatchColumn::Nodes(std::mem::replace(&mut buffer.nodes, Vec::with_capacity(capacity))),
        );
        if self.output_slots.contains(&self.spec.spec.edge) {
            output.set_column(
                self.spec.spec.edge,
                BatchColumn::Edges(std::mem::replace(&mut buffer.edges, Vec::with_capacity(capacity))),
            );
        }
        buffer.input_rows.clear();
        buffer.edges.clear();
        next(output)
    }
}

pub(super) fn create_endpoints_stage<'a>(
    cx: QueryContext<'a>,
    slot: Slot,
    edge_filter: &'a EdgeFilter,
    endpoints: [ExpandTarget; 2],
    distinct_from: &'a [Slot],
    output_slots: &'a [Slot],
) -> BoxedStage<'a> {
    let scans = cx.resolve_scans(edge_filter);
    streaming_stage(move |batch, next| {
        let (mut output, mut used_edges) =
            (FanoutBuilder::new(&batch, output_slots, endpoints.map(|endpoint| endpoint.slot)), Vec::new());
        for index in 0..batch.len {
            let row = cx.get_row(&batch, index);
            collect_used_edges(&row, distinct_from, &mut used_edges);
            let edge = match row.get(slot) {
                Datum::Edge(id) if !used_edges.contains(&id) => cx.graph.get_edge(id)?,
                Datum::Edge(_) | Datum::Null => None,
                other => return Err(other.make_type_error("a pattern", "a stored edge")),
            };
            let Some(edge) = edge else { continue };
            for left in [edge.source, edge.target].into_iter().take(if edge.source == edge.target { 1 } else { 2 }) {
                let Some(right) = scans.follow_edge(edge, left) else { continue };
                let nodes = [left, right].map(Datum::Node);
                let is_match = match endpoints[0].slot == endpoints[1].slot {
                    true => left == right && (!endpoints[0].bound || row.get(endpoints[0].slot) == nodes[0]),
                    false => endpoints
                        .iter()
                        .zip(&nodes)
                        .all(|(endpoint, node)| !endpoint.bound || row.get(endpoint.slot) == *node),
                };
                if is_match && !output.push(index, |endpoint| nodes[endpoint].clone(), next)? {
                    return Ok(false);
                }
            }
        }
        output.flush(next)
    })
}
