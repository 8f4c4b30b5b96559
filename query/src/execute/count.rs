//! Counts matches without enumerating them: all edges between two node sets, and the edge pairs of two expansions.

use surmise_common::Result;
use surmise_storage::{Direction, Edge, EdgeId, NodeId};

use crate::logical::expr::{Labels, Slot};
use crate::plan::operator::Expand;
use crate::runtime::batch::RowBatch;
use crate::runtime::context::QueryContext;
use crate::runtime::stage::{BoxedStage, streaming_stage};
use crate::runtime::topology::{DegreeCounter, collect_used_edges};

const NODES_PER_CANCELLATION_CHECK: usize = 1024;

/// Multiplies the multiplicity of each row of `batch` by `factor(row)`, and drops the rows whose factor is 0.
pub(super) fn scale_multiplicities(
    batch: &RowBatch,
    output_slots: &[Slot],
    mut factor: impl FnMut(usize) -> Result<u64>,
) -> Result<RowBatch> {
    let (mut rows, mut multiplicities) = (Vec::with_capacity(batch.len), Vec::with_capacity(batch.len));
    for row in 0..batch.len {
        if let factor @ 1.. = factor(row)? {
            rows.push(row as u32);
            multiplicities.push(batch.get_multiplicity(row).saturating_mul(factor));
        }
    }
    Ok(RowBatch { multiplicities: Some(multiplicities), ..batch.gather(&rows, output_slots) })
}

pub(super) fn create_count_all_stage<'a>(
    cx: QueryContext<'a>,
    labels: &Labels,
    spec: &'a Expand,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let (start_nodes, degree_counter) =
        (cx.resolve_label_filter(labels)?.into_node_set(cx)?, DegreeCounter::new_simplified(cx, spec)?);
    let mut total = 0;
    for scan in degree_counter.scans.get_all() {
        let nodes_with_edges = cx.graph.nodes_with_edges(scan.type_id, scan.direction)?;
        if degree_counter.labels.is_unrestricted() && !scan.skips_self_loops && nodes_with_edges.is_subset(&start_nodes)
        {
            total += cx.graph.edge_count(scan.type_id);
            continue;
        }
        for (position, node) in (nodes_with_edges & &*start_nodes).into_iter().enumerate() {
            if position % NODES_PER_CANCELLATION_CHECK == 0 {
                cx.state.context.check_cancelled()?;
            }
            total += scan.count_edges(node, None, &degree_counter.labels)? as u64;
        }
    }
    Ok(streaming_stage(move |batch, next| next(scale_multiplicities(&batch, output_slots, |_| Ok(total))?)))
}

/// The two expansions must use distinct edges, so the count is the product of their counts minus the edges both match.
pub(super) fn create_count_pairs_stage<'a>(
    cx: QueryContext<'a>,
    specs: &'a [Expand; 2],
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let (first, second) =
        (DegreeCounter::new_simplified(cx, &specs[0])?, DegreeCounter::new_simplified(cx, &specs[1])?);
    Ok(streaming_stage(move |batch, next| {
        let (start_nodes, mut used_edges) =
            (specs.each_ref().map(|spec| batch.get_node_ids(spec.spec.from)), [Vec::new(), Vec::new()]);
        next(scale_multiplicities(&batch, output_slots, |row| {
            for (spec, used_edges) in specs.iter().zip(&mut used_edges) {
                collect_used_edges(&cx.get_row(&batch, row), &spec.spec.distinct_from, used_edges);
            }
            let [a, b] = start_nodes.map(|nodes| nodes[row]);
            let product =
                first.count_edges(cx, a, None, &used_edges[0])? * second.count_edges(cx, b, None, &used_edges[1])?;
            let mut overlap_count = 0;
            for scan in first.scans.get_for_node(a)?.iter().filter(|_| product > 0) {
                let mut count_overlap = |neighbor: NodeId, id: EdgeId| {
                    let (source, target) =
                        if scan.direction == Direction::Outgoing { (a, neighbor) } else { (neighbor, a) };
                    let edge = Edge { type_id: scan.type_id, source, target };
                    let matches_first = !(scan.skips_self_loops && neighbor == a)
                        && first.labels.matches(neighbor)
                        && !used_edges[0].contains(&id);
                    overlap_count += u64::from(matches_first && second.matches_edge(edge, b, None));
                };
                // An edge that both expansions match is incident to both start nodes.
                let edges = scan.adjacency.get_list(a)?;
                if a == b {
                    edges.iter().for_each(|(neighbor, id)| count_overlap(neighbor, id));
                } else {
                    edges.find_edges_to(b).iter().for_each(|&id| count_overlap(b, id));
                }
            }
            Ok(product - overlap_count)
        })?)
    }))
}
