//! Pattern start operators: a label scan, a check of previously bound nodes, or an edge scan.

use surmise_common::Result;
use surmise_storage::Edge;

use crate::logical::expr::{Labels, Slot};
use crate::plan::operator::Expand;
use crate::runtime::batch::{BATCH_ROWS, BatchColumn, NULL_ID, RowBatch};
use crate::runtime::context::QueryContext;
use crate::runtime::stage::{BoxedStage, streaming_stage};
use crate::runtime::topology::{DegreeCounter, as_contiguous_range, to_pattern_node};
use crate::syntax::ast::EdgeDirection;

pub(super) fn create_require_stage<'a>(
    cx: QueryContext<'a>,
    slot: Slot,
    labels: &Labels,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let (labels, existing) = (cx.resolve_label_filter(labels)?, cx.graph.node_ids()?);
    Ok(streaming_stage(move |mut batch, next| {
        if !matches!(batch.get_column(slot), Some(BatchColumn::Nodes(_))) {
            let nodes =
                (0..batch.len).map(|row| Ok(to_pattern_node(&cx.get_row(&batch, row).get(slot))?.unwrap_or(NULL_ID)));
            batch.set_column(slot, BatchColumn::Nodes(nodes.collect::<Result<_>>()?));
        }
        let is_match = |node| if labels.is_unrestricted() { existing.contains(node) } else { labels.matches(node) };
        let rows: Vec<_> =
            (0..).zip(batch.get_node_ids(slot)).filter(|(_, node)| is_match(**node)).map(|(row, _)| row).collect();
        next(batch.select_rows(&rows, output_slots))
    }))
}

pub(super) fn create_scan_stage<'a>(
    cx: QueryContext<'a>,
    slot: Slot,
    labels: &Labels,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let members = cx.resolve_label_filter(labels)?.into_node_set(cx)?;
    let id_range = as_contiguous_range(&members);
    Ok(streaming_stage(move |batch, next| {
        let (mut rows, mut nodes) = (Vec::new(), Vec::new());
        for row in 0..batch.len {
            let (mut remaining_range, mut remaining) = (id_range.clone(), members.iter());
            loop {
                let free_rows = BATCH_ROWS - rows.len();
                match &mut remaining_range {
                    Some(range) => {
                        let end = range.start + free_rows.min(range.len()) as u32;
                        nodes.extend(std::mem::replace(&mut range.start, end)..end);
                    }
                    // Not `next_many`: in roaring 0.12 it skips a run of 65,536.
                    None => nodes.extend(remaining.by_ref().take(free_rows)),
                }
                rows.resize(nodes.len(), row as u32);
                let is_full = rows.len() == BATCH_ROWS;
                if is_full || row + 1 == batch.len {
                    let mut output = batch.gather(&rows, output_slots);
                    output.set_column(slot, BatchColumn::Nodes(std::mem::take(&mut nodes)));
                    rows.clear();
                    if !next(output)? {
                        return Ok(false);
                    }
                }
                if !is_full {
                    break;
                }
            }
        }
        Ok(true)
    }))
}

/// Scans edges in id order, which is the storage order of their properties. Must be the first operator of a plan.
pub(super) fn create_edge_scan_stage<'a>(
    cx: QueryContext<'a>,
    labels: &Labels,
    spec: &'a Expand,
    output_slots: &'a [Slot],
) -> Result<BoxedStage<'a>> {
    let (mut start_labels, expansion) = (cx.resolve_label_filter(labels)?, DegreeCounter::new_simplified(cx, spec)?);
    start_labels.remove_redundant_sets(cx, &cx.resolve_reversed_scans(&spec.spec.edge_filter))?;
    let mut is_selected_type = vec![false; cx.graph.catalog().types.ids().len()];
    expansion.scans.get_all().iter().for_each(|scan| is_selected_type[scan.type_id as usize] = true);
    let (is_outgoing, is_unrestricted) = (
        spec.spec.edge_filter.direction == EdgeDirection::Right,
        start_labels.is_unrestricted() && expansion.labels.is_unrestricted(),
    );
    Ok(streaming_stage(move |_, next| {
        for first in (0..cx.graph.next_edge_id()).step_by(BATCH_ROWS) {
            let stored = cx.graph.get_edge_slice(first)?;
            let stored = &stored[..stored.len().min(BATCH_ROWS)];
            let endpoints =
                |edge: &Edge| if is_outgoing { [edge.source, edge.target] } else { [edge.target, edge.source] };
            let is_match = |edge: &Edge| {
                is_selected_type.get(edge.type_id as usize) == Some(&true)
                    && (is_unrestricted
                        || (start_labels.matches(endpoints(edge)[0]) && expansion.labels.matches(endpoints(edge)[1])))
            };
            let mut edges = Vec::with_capacity(stored.len());
            edges.extend((first..).zip(stored).filter(|(_, edge)| is_match(edge)).map(|(id, _)| id));
            let mut batch = RowBatch { len: edges.len(), ..RowBatch::default() };
            for (endpoint, slot) in
                [spec.spec.from, spec.to.slot].into_iter().enumerate().filter(|(_, slot)| output_slots.contains(slot))
            {
                let nodes = edges.iter().map(|id| endpoints(&stored[(id - first) as usize])[endpoint]);
                batch.set_column(slot, BatchColumn::Nodes(nodes.collect()));
            }
            batch.set_column(spec.spec.edge, BatchColumn::Edges(edges));
            if !next(batch)? {
                return Ok(false);
            }
        }
        Ok(true)
    }))
}
