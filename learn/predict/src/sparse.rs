//! A CSR matrix, a sparse accumulator, and selection helpers.

/// A matrix in compressed sparse row (CSR) format.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CsrMatrix {
    pub offsets: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<f32>,
}

impl Default for CsrMatrix {
    fn default() -> Self {
        Self { offsets: vec![0], columns: Vec::new(), values: Vec::new() }
    }
}

impl CsrMatrix {
    pub fn push_row(&mut self, row: impl IntoIterator<Item = (u32, f32)>) {
        for (column, value) in row {
            self.columns.push(column);
            self.values.push(value);
        }
        self.offsets.push(self.columns.len() as u32);
    }

    pub fn row_count(&self) -> u32 {
        self.offsets.len() as u32 - 1
    }

    /// Returns the columns and values of `row`. Out-of-range rows are empty.
    #[inline]
    pub fn get_row(&self, row: u32) -> (&[u32], &[f32]) {
        let Some(&[start, end]) = self.offsets.get(row as usize..row as usize + 2) else { return (&[], &[]) };
        (&self.columns[start as usize..end as usize], &self.values[start as usize..end as usize])
    }

    #[inline]
    pub fn iter_row(&self, row: u32) -> impl ExactSizeIterator<Item = (u32, f32)> + Clone {
        let (columns, values) = self.get_row(row);
        columns.iter().copied().zip(values.iter().copied())
    }

    /// Returns a copy with `transform` applied to each row.
    pub fn map_rows(&self, transform: impl Fn(&mut Vec<(u32, f32)>)) -> Self {
        let (mut transformed, mut entries) = (Self::default(), Vec::new());
        for row in 0..self.row_count() {
            entries.extend(self.iter_row(row));
            transform(&mut entries);
            transformed.push_row(entries.drain(..));
        }
        transformed
    }

    pub fn transpose(&self, width: usize) -> Self {
        let offsets = compute_offsets(self.columns.iter().copied(), width);
        let (mut columns, mut values) = (vec![0; self.columns.len()], vec![0.0; self.values.len()]);
        let mut next = offsets.clone();
        for row in 0..self.row_count() {
            for (column, value) in self.iter_row(row) {
                let position = &mut next[column as usize];
                (columns[*position as usize], values[*position as usize]) = (row, value);
                *position += 1;
            }
        }
        Self { offsets, columns, values }
    }
}

impl<Row: IntoIterator<Item = (u32, f32)>> FromIterator<Row> for CsrMatrix {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let mut matrix = Self::default();
        rows.into_iter().for_each(|row| matrix.push_row(row));
        matrix
    }
}

/// Returns the counting-sort offset of each key in `0..width`, followed by the total number of `keys`.
pub(crate) fn compute_offsets(keys: impl Iterator<Item = u32>, width: usize) -> Vec<u32> {
    let mut offsets = vec![0u32; width + 1];
    keys.for_each(|key| offsets[key as usize + 1] += 1);
    for key in 0..width {
        offsets[key + 1] += offsets[key];
    }
    offsets
}

/// Retains the `count` entries with the largest values, sorted by descending value, then ascending key.
pub(crate) fn retain_top_k<K: Ord>(entries: &mut Vec<(K, f32)>, count: usize) {
    let compare = |a: &(K, f32), b: &(K, f32)| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0));
    if entries.len() > count {
        entries.select_nth_unstable_by(count, compare);
        entries.truncate(count);
    }
    entries.sort_unstable_by(compare);
}

/// Returns at most `count` of `items`, at a constant stride.
pub(crate) fn sample_strided<T: Copy>(items: &[T], count: usize) -> impl ExactSizeIterator<Item = T> + Clone {
    items.iter().copied().step_by(items.len().div_ceil(count.max(1)).max(1))
}

/// Accumulates positive values by key. Draining takes time proportional to the number of active keys.
#[derive(Default)]
pub(crate) struct SparseAccumulator {
    sums: Vec<f32>,
    /// The active keys come first. One extra slot lets `add` write before it checks whether the key is new.
    keys: Vec<u32>,
    active_count: usize,
}

impl SparseAccumulator {
    /// Grows the accumulator to accept keys in `0..key_count`.
    pub fn ensure_capacity(&mut self, key_count: usize) {
        if self.sums.len() < key_count {
            self.sums.resize(key_count, 0.0);
            self.keys.resize(key_count + 1, 0);
        }
    }

    #[inline]
    pub fn add(&mut self, key: u32, value: f32) {
        self.add_all(&[key], &[value], 1.0);
    }

    /// Adds `factor * values[i]` to the sum of `keys[i]`.
    #[inline]
    pub fn add_all(&mut self, keys: &[u32], values: &[f32], factor: f32) {
        let (sums, active_keys, mut active_count) = (&mut self.sums[..], &mut self.keys[..], self.active_count);
        for (&key, &value) in keys.iter().zip(values) {
            let sum = &mut sums[key as usize];
            active_keys[active_count] = key;
            active_count += usize::from(sum.to_bits() == 0);
            // A sum must not stay zero, or its key would be listed twice.
            *sum += factor * value + f32::MIN_POSITIVE;
        }
        self.active_count = active_count;
    }

    /// Like `add_all` for each of `rows`, but requires an empty accumulator. Finds the active keys afterwards by
    /// scanning `0..width`, which is faster when there are more than `width` values.
    pub fn accumulate_dense<'a>(&mut self, rows: impl Iterator<Item = (&'a [u32], &'a [f32], f32)>, width: usize) {
        let (sums, active_keys, mut active_count) = (&mut self.sums[..width], &mut self.keys[..], 0);
        for (keys, values, factor) in rows {
            for (&key, &value) in keys.iter().zip(values) {
                sums[key as usize] += factor * value + f32::MIN_POSITIVE;
            }
        }
        for (sum, key) in sums.iter().zip(0..) {
            active_keys[active_count] = key;
            active_count += usize::from(sum.to_bits() != 0);
        }
        self.active_count = active_count;
    }

    /// Drains the sums into `out`, omitting `excluded_key`.
    pub fn drain_into(&mut self, out: &mut Vec<(u32, f32)>, excluded_key: u32) {
        out.clear();
        let keys = &self.keys[..std::mem::take(&mut self.active_count)];
        let is_active = self.sums.get(excluded_key as usize).is_some_and(|sum| sum.to_bits() != 0);
        let position = if is_active { keys.iter().position(|&key| key == excluded_key) } else { None };
        out.extend(keys.iter().map(|&key| (key, std::mem::take(&mut self.sums[key as usize]))));
        position.into_iter().for_each(|position| _ = out.remove(position));
    }

    /// Drains and returns the sums, omitting `excluded_key`.
    pub fn drain(&mut self, excluded_key: u32) -> Vec<(u32, f32)> {
        let mut sums = Vec::with_capacity(self.active_count);
        self.drain_into(&mut sums, excluded_key);
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_and_sparse_accumulation_are_equivalent() {
        let rows = [(&[1, 2, 4][..], &[1.0, 2.0, 3.0][..], 2.0), (&[2, 4], &[1.0, 1.0], 0.5)];
        let mut accumulator = SparseAccumulator::default();
        accumulator.ensure_capacity(6);
        rows.iter().for_each(|&(keys, values, factor)| accumulator.add_all(keys, values, factor));
        assert_eq!(accumulator.drain(2), [(1, 2.0), (4, 6.5)]);
        accumulator.accumulate_dense(rows.into_iter(), 6);
        assert_eq!(accumulator.drain(0), [(1, 2.0), (2, 4.5), (4, 6.5)]);
    }
}
