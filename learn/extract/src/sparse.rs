//! Variable-length rows in compressed sparse row (CSR) layout: each candidate's votes or features.

/// A list of rows in CSR layout.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseRows<T> {
    offsets: Vec<usize>,
    items: Vec<T>,
}

/// For each candidate, the indices of the rules that vote on it, ascending. Each rule has a fixed polarity.
pub type LabelMatrix = SparseRows<u32>;

impl<T> Default for SparseRows<T> {
    fn default() -> Self {
        Self { offsets: vec![0], items: Vec::new() }
    }
}

impl<T: Copy> SparseRows<T> {
    /// Appends a row.
    pub fn push(&mut self, row: impl IntoIterator<Item = T>) {
        self.items.extend(row);
        self.offsets.push(self.items.len());
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the row at `index`.
    pub fn get_row(&self, index: usize) -> &[T] {
        &self.items[self.offsets[index]..self.offsets[index + 1]]
    }

    /// Iterates over the rows.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> {
        self.offsets.windows(2).map(|bounds| &self.items[bounds[0]..bounds[1]])
    }

    /// Returns the heap size in bytes.
    pub fn estimate_memory_bytes(&self) -> usize {
        size_of_val(&self.offsets[..]) + size_of_val(&self.items[..])
    }
}

impl LabelMatrix {
    /// Builds a matrix of `row_count` candidates. `columns[rule]` lists the candidates that `rule` votes on.
    pub fn from_columns(row_count: usize, columns: &[impl AsRef<[u32]>]) -> Self {
        let mut offsets = vec![0; row_count + 1];
        columns.iter().flat_map(AsRef::as_ref).for_each(|row| offsets[*row as usize + 1] += 1);
        (0..row_count).for_each(|row| offsets[row + 1] += offsets[row]);
        let (mut next_offsets, mut items) = (offsets.clone(), vec![0; offsets[row_count]]);
        for (column, rule) in columns.iter().zip(0..) {
            for row in column.as_ref() {
                items[next_offsets[*row as usize]] = rule;
                next_offsets[*row as usize] += 1;
            }
        }
        Self { offsets, items }
    }
}
