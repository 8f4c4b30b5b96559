//! Columnar row batches and single-row views.

use surmise_common::Result;

use crate::datum::Datum;
use crate::logical::expr::Slot;

/// The row count at which a batch is flushed downstream.
pub(crate) const BATCH_ROWS: usize = 2048;

/// Smaller batches do not amortize the setup cost of a fast path.
pub(crate) const MIN_FAST_PATH_ROWS: usize = 32;

/// Sentinel for null in an id column, and for a missing row in a list of row indices.
pub(crate) const NULL_ID: u32 = u32::MAX;

/// Estimated fixed cost of a column, for memory accounting.
const COLUMN_OVERHEAD_BYTES: usize = 64;

#[derive(Clone)]
pub(crate) enum BatchColumn {
    Nodes(Vec<u32>),
    Edges(Vec<u32>),
    Values(Vec<Datum>),
}

impl Default for BatchColumn {
    fn default() -> Self {
        Self::Nodes(Vec::new())
    }
}

impl BatchColumn {
    #[inline]
    pub fn get(&self, index: usize) -> Datum {
        match self {
            Self::Nodes(ids) | Self::Edges(ids) if ids[index] == NULL_ID => Datum::Null,
            Self::Nodes(ids) => Datum::Node(ids[index]),
            Self::Edges(ids) => Datum::Edge(ids[index]),
            Self::Values(values) => values[index].clone(),
        }
    }

    /// Appends `value`. An id column is converted to [`Self::Values`] only when `value` requires it.
    #[inline]
    pub fn push(&mut self, value: Datum) {
        if let Self::Values(values) = self { values.push(value) } else { self.push_id(value) }
    }

    fn push_id(&mut self, value: Datum) {
        match (&mut *self, value) {
            (Self::Values(values), value) => values.push(value),
            (Self::Nodes(ids), Datum::Node(id)) | (Self::Edges(ids), Datum::Edge(id)) => ids.push(id),
            (Self::Nodes(ids) | Self::Edges(ids), Datum::Null) => ids.push(NULL_ID),
            (Self::Nodes(ids), Datum::Edge(id)) if ids.is_empty() => *self = Self::Edges(vec![id]),
            (Self::Nodes(ids) | Self::Edges(ids), value) => {
                let length = ids.len();
                *self = Self::Values((0..length).map(|index| self.get(index)).chain([value]).collect());
            }
        }
    }

    /// Returns the values at the indices `rows`, with null for [`NULL_ID`].
    pub fn gather(&self, rows: &[u32]) -> Self {
        let gather_ids =
            |ids: &[u32]| rows.iter().map(|&row| ids.get(row as usize).copied().unwrap_or(NULL_ID)).collect();
        match self {
            Self::Nodes(ids) => Self::Nodes(gather_ids(ids)),
            Self::Edges(ids) => Self::Edges(gather_ids(ids)),
            Self::Values(values) => {
                Self::Values(rows.iter().map(|&row| values.get(row as usize).cloned().unwrap_or_default()).collect())
            }
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct RowBatch {
    pub len: usize,
    pub columns: Vec<(Slot, BatchColumn)>,
    /// The multiplicity of each row; `None` means 1 for all. Set only if the downstream operator accepts it.
    pub multiplicities: Option<Vec<u64>>,
}

impl RowBatch {
    /// Returns a batch of one row and no columns: the input of every query.
    pub fn unit() -> Self {
        Self { len: 1, ..Self::default() }
    }

    #[inline]
    pub fn get_column(&self, slot: Slot) -> Option<&BatchColumn> {
        self.columns.iter().find(|(column_slot, _)| *column_slot == slot).map(|(_, column)| column)
    }

    /// Returns the node ids in `slot`, which an earlier operator of the same pattern must have bound or validated.
    pub fn get_node_ids(&self, slot: Slot) -> &[u32] {
        match self.get_column(slot) {
            Some(BatchColumn::Nodes(ids)) => ids,
            _ => unreachable!("the planner binds a node before it is used"),
        }
    }

    pub fn set_column(&mut self, slot: Slot, column: BatchColumn) {
        self.columns.retain(|(column_slot, _)| *column_slot != slot);
        self.columns.push((slot, column));
    }

    #[inline]
    pub fn get_multiplicity(&self, index: usize) -> u64 {
        self.multiplicities.as_ref().map_or(1, |multiplicities| multiplicities[index])
    }

    pub fn total_multiplicity(&self) -> u64 {
        let sum = |multiplicities: &Vec<u64>| {
            multiplicities.iter().fold(0u64, |sum, &multiplicity| sum.saturating_add(multiplicity))
        };
        self.multiplicities.as_ref().map_or(self.len as u64, sum)
    }

    /// Returns the rows at the indices `rows`, projected to `output_slots`.
    pub fn gather(&self, rows: &[u32], output_slots: &[Slot]) -> Self {
        self.gather_columns(rows, self.columns.iter().filter(|(slot, _)| output_slots.binary_search(slot).is_ok()))
    }

    /// Returns the rows at the indices `rows`, with all columns.
    pub fn gather_all_columns(&self, rows: &[u32]) -> Self {
        self.gather_columns(rows, self.columns.iter())
    }

    fn gather_columns<'a>(&self, rows: &[u32], retained: impl Iterator<Item = &'a (Slot, BatchColumn)>) -> Self {
        Self {
            len: rows.len(),
            columns: retained.map(|(slot, column)| (*slot, column.gather(rows))).collect(),
            multiplicities: self
                .multiplicities
                .as_ref()
                .map(|multiplicities| rows.iter().map(|&row| multiplicities[row as usize]).collect()),
        }
    }

    /// Like [`Self::gather`] for strictly ascending `rows`. Returns `self` unchanged if all rows are selected.
    pub fn select_rows(self, rows: &[u32], output_slots: &[Slot]) -> Self {
        if rows.len() == self.len { self } else { self.gather(rows, output_slots) }
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        let column = |(_, column): &(Slot, BatchColumn)| match column {
            BatchColumn::Nodes(ids) | BatchColumn::Edges(ids) => COLUMN_OVERHEAD_BYTES + size_of_val(&ids[..]),
            BatchColumn::Values(values) => {
                COLUMN_OVERHEAD_BYTES + values.iter().map(Datum::estimate_memory_bytes).sum::<usize>()
            }
        };
        size_of::<Self>()
            + self.columns.iter().map(column).sum::<usize>()
            + self.multiplicities.as_ref().map_or(0, |_| size_of::<u64>() * self.len)
    }
}

/// The variable scope of an expression: a batch row or local values, with an optional parent scope.
#[derive(Clone, Copy)]
pub(crate) struct RowView<'a> {
    source: RowSource<'a>,
    parent: Option<&'a RowView<'a>>,
}

#[derive(Clone, Copy)]
enum RowSource<'a> {
    Batch(&'a RowBatch, usize),
    /// The values of consecutive slots.
    Locals(Slot, &'a [Datum]),
}

impl<'a> RowView<'a> {
    #[inline]
    pub fn from_batch(batch: &'a RowBatch, index: usize, parent: Option<&'a RowView<'a>>) -> Self {
        Self { source: RowSource::Batch(batch, index), parent }
    }

    pub fn from_locals(first_slot: Slot, values: &'a [Datum], parent: Option<&'a RowView<'a>>) -> Self {
        Self { source: RowSource::Locals(first_slot, values), parent }
    }

    /// Returns a child scope that binds `slot` to `value`.
    pub fn with_binding(&'a self, slot: Slot, value: &'a Datum) -> Self {
        Self::from_locals(slot, std::slice::from_ref(value), Some(self))
    }

    /// Returns the value in `slot`, or null if no operator has bound it.
    #[inline]
    pub fn get(&self, slot: Slot) -> Datum {
        if let RowSource::Batch(batch, index) = self.source
            && let Some(column) = batch.get_column(slot)
        {
            return column.get(index);
        }
        self.get_ref(slot, &mut Datum::Null).clone()
    }

    /// Returns the node id in `slot` if this is a batch row and that column holds node ids.
    #[inline]
    pub fn get_node_id(&self, slot: Slot) -> Option<u32> {
        let RowSource::Batch(batch, index) = self.source else { return None };
        let BatchColumn::Nodes(nodes) = batch.get_column(slot)? else { return None };
        Some(nodes[index]).filter(|&node| node != NULL_ID)
    }

    /// Like [`Self::get`], without cloning. An id is converted to a value in `buffer`, which must be null.
    #[inline(always)]
    pub fn get_ref(&self, slot: Slot, buffer: &'a mut Datum) -> &'a Datum {
        let mut row = self;
        loop {
            match row.source {
                RowSource::Batch(batch, index) => match batch.get_column(slot) {
                    Some(BatchColumn::Values(values)) => return &values[index],
                    Some(ids) => {
                        *buffer = ids.get(index);
                        return buffer;
                    }
                    None => {}
                },
                RowSource::Locals(first_slot, values)
                    if let Some(value) = values.get(slot.wrapping_sub(first_slot)) =>
                {
                    return value;
                }
                RowSource::Locals(..) => {}
            }
            let Some(parent) = row.parent else { return buffer };
            row = parent;
        }
    }
}

/// Builds the output of an operator that emits zero or more rows, with additional columns, per row of `input`.
pub(crate) struct FanoutBuilder<'a> {
    input: &'a RowBatch,
    output_slots: &'a [Slot],
    /// The input row index of each output row.
    input_rows: Vec<u32>,
    /// The added columns that are in `output_slots`.
    added_columns: Vec<AddedColumn>,
    buffered_bytes: usize,
}

struct AddedColumn {
    /// The index among all added slots, including those that are not output.
    position: usize,
    slot: Slot,
    column: BatchColumn,
}

impl<'a> FanoutBuilder<'a> {
    /// The buffered size at which a partial batch is flushed.
    const MAX_BYTES: usize = 4 << 20;

    pub fn new(input: &'a RowBatch, output_slots: &'a [Slot], added: impl IntoIterator<Item = Slot>) -> Self {
        let retained = added.into_iter().enumerate().filter(|(_, slot)| output_slots.binary_search(slot).is_ok());
        let added = retained.map(|(position, slot)| AddedColumn { position, slot, column: BatchColumn::default() });
        Self { input, output_slots, input_rows: Vec::new(), added_columns: added.collect(), buffered_bytes: 0 }
    }

    /// Appends a row for input `row`, calling `value` with the position of each added slot that is output.
    /// Returns whether `next` accepts more rows.
    #[inline]
    pub fn push(
        &mut self,
        row: usize,
        mut value: impl FnMut(usize) -> Datum,
        next: &mut BatchConsumer<'_>,
    ) -> Result<bool> {
        self.input_rows.push(row as u32);
        for AddedColumn { position, column, .. } in &mut self.added_columns {
            let value = value(*position);
            if let Datum::List(items) = &value {
                self.buffered_bytes += size_of_val(&**items);
            }
            column.push(value);
        }
        self.flush_if_full(next)
    }

    /// Joins input `row` with every row of `inner`, which holds the added slots.
    pub fn join_rows(&mut self, row: usize, mut inner: RowBatch, next: &mut BatchConsumer<'_>) -> Result<bool> {
        if inner.len < MIN_FAST_PATH_ROWS {
            for index in 0..inner.len {
                self.input_rows.push(row as u32);
                self.added_columns.iter_mut().for_each(|AddedColumn { slot, column, .. }| {
                    column.push(RowView::from_batch(&inner, index, None).get(*slot))
                });
            }
            self.buffered_bytes += inner.estimate_memory_bytes();
            return self.flush_if_full(next);
        }
        if !self.flush(next)? {
            return Ok(false);
        }
        self.input_rows.resize(inner.len, row as u32);
        for AddedColumn { slot, column, .. } in &mut self.added_columns {
            let found = inner.columns.iter_mut().find(|(found, _)| found == slot);
            *column = found
                .map_or_else(|| BatchColumn::Nodes(vec![NULL_ID; inner.len]), |(_, column)| std::mem::take(column));
        }
        self.flush(next)
    }

    #[inline]
    fn flush_if_full(&mut self, next: &mut BatchConsumer<'_>) -> Result<bool> {
        if self.input_rows.len() < BATCH_ROWS && self.buffered_bytes < Self::MAX_BYTES {
            Ok(true)
        } else {
            self.flush(next)
        }
    }

    pub fn flush(&mut self, next: &mut BatchConsumer<'_>) -> Result<bool> {
        let mut batch = self.input.gather(&self.input_rows, self.output_slots);
        for AddedColumn { slot, column, .. } in &mut self.added_columns {
            let is_full = matches!(column, BatchColumn::Values(values) if values.len() == BATCH_ROWS);
            let empty =
                if is_full { BatchColumn::Values(Vec::with_capacity(BATCH_ROWS)) } else { BatchColumn::default() };
            batch.set_column(*slot, std::mem::replace(column, empty));
        }
        self.input_rows.clear();
        self.buffered_bytes = 0;
        next(batch)
    }
}

/// Emits `row_count` rows with the columns `slots`, calling `value` with each row index and column index.
pub(crate) fn emit_rows(
    slots: &[Slot],
    row_count: usize,
    mut value: impl FnMut(usize, usize) -> Result<Datum>,
    next: &mut BatchConsumer<'_>,
) -> Result<()> {
    for start in (0..row_count).step_by(BATCH_ROWS) {
        let rows = start..row_count.min(start + BATCH_ROWS);
        let mut batch = RowBatch { len: rows.len(), ..RowBatch::default() };
        for (position, &slot) in slots.iter().enumerate() {
            let mut column = BatchColumn::default();
            rows.clone().try_for_each(|row| value(row, position).map(|value| column.push(value)))?;
            batch.columns.push((slot, column));
        }
        if !next(batch)? {
            break;
        }
    }
    Ok(())
}

/// Consumes a batch and returns whether it accepts more.
pub(crate) type BatchConsumer<'a> = dyn FnMut(RowBatch) -> Result<bool> + 'a;

/// Returns a copy of `batch` with each row's index in the slot `tag`.
pub(crate) fn tag_rows(batch: &RowBatch, tag: Slot) -> RowBatch {
    let mut tagged = RowBatch { multiplicities: None, ..batch.clone() };
    tagged.set_column(tag, BatchColumn::Nodes((0..batch.len as u32).collect()));
    tagged
}
