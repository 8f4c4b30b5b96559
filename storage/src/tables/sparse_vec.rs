//! A vector whose memory is proportional to its occupied slots, however large their indices are.

use std::mem;

/// A sparse vector becomes dense when its span is at most this multiple of its occupied slots.
const DENSIFY_SPAN_RATIO: usize = 8;
/// A dense vector becomes sparse when its span exceeds this multiple. The gap to the other ratio amortizes conversions.
const SPARSIFY_SPAN_RATIO: usize = 16;

/// An element of a [`SparseVec`]. The default value is vacant.
pub(crate) trait Slot: Default {
    fn is_vacant(&self) -> bool;
}

impl<T> Slot for Option<T> {
    fn is_vacant(&self) -> bool {
        self.is_none()
    }
}

/// Either a dense window of slots from `first_index`, or the occupied slots sorted by index. The other list is empty.
#[derive(Clone, Default)]
pub(crate) struct SparseVec<T> {
    first_index: u32,
    occupied_count: u32,
    dense: Vec<T>,
    sparse: Vec<(u32, T)>,
}

impl<T: Slot> SparseVec<T> {
    pub const fn new() -> Self {
        Self { first_index: 0, occupied_count: 0, dense: Vec::new(), sparse: Vec::new() }
    }

    /// Creates a vector from `slots` at consecutive indices from `first_index`.
    pub fn from_dense(first_index: u32, slots: Vec<T>) -> Self {
        let occupied_count = slots.iter().filter(|slot| !slot.is_vacant()).count() as u32;
        let mut vector = Self { first_index, occupied_count, dense: slots, sparse: Vec::new() };
        vector.choose_representation();
        vector
    }

    /// Creates a vector from occupied slots in ascending index order.
    pub fn from_sorted(entries: Vec<(u32, T)>) -> Self {
        let mut vector = Self { occupied_count: entries.len() as u32, sparse: entries, ..Self::new() };
        vector.choose_representation();
        vector
    }

    pub fn occupied_count(&self) -> usize {
        self.occupied_count as usize
    }

    /// Returns an exclusive upper bound of the occupied indices. It is exact unless slots were vacated.
    pub fn end_index(&self) -> u32 {
        self.sparse.last().map_or(self.first_index + self.dense.len() as u32, |(index, _)| index + 1)
    }

    /// Returns the first index and the slots of the dense window, which is empty in a sparse vector.
    pub fn as_dense(&self) -> (u32, &[T]) {
        (self.first_index, &self.dense)
    }

    /// Returns the slots from `start_index` on of a sparse vector. A dense vector has none.
    pub fn get_sparse_entries_from(&self, start_index: u32) -> &[(u32, T)] {
        &self.sparse[self.sparse.partition_point(|(index, _)| *index < start_index)..]
    }

    /// Returns the slot at `index`. A vacant slot is either returned or `None`.
    #[inline]
    pub fn get(&self, index: u32) -> Option<&T> {
        match self.dense.get(index.wrapping_sub(self.first_index) as usize) {
            None if !self.sparse.is_empty() => self.search(index).ok().map(|position| &self.sparse[position].1),
            slot => slot,
        }
    }

    /// Like [`Self::get`]. The caller must not change whether the slot is vacant.
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        if self.sparse.is_empty() {
            return self.dense.get_mut(index.wrapping_sub(self.first_index) as usize);
        }
        self.search(index).ok().map(|position| &mut self.sparse[position].1)
    }

    #[inline(never)]
    fn search(&self, index: u32) -> Result<usize, usize> {
        self.sparse.binary_search_by_key(&index, |(index, _)| *index)
    }

    /// Iterates over the occupied slots, in ascending index order.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let dense = self.dense.iter().zip(self.first_index..).map(|(slot, index)| (index, slot));
        dense.filter(|(_, slot)| !slot.is_vacant()).chain(self.sparse.iter().map(|(index, slot)| (*index, slot)))
    }

    /// Replaces the slot at `index` with `value`, which may be vacant, and returns the previous value.
    pub fn set(&mut self, index: u32, value: T) -> T {
        let is_insertion = !value.is_vacant();
        if is_insertion && self.sparse.is_empty() {
            self.extend_window(index);
        }
        let previous = match self.dense.get_mut(index.wrapping_sub(self.first_index) as usize) {
            Some(slot) => mem::replace(slot, value),
            None => match (self.search(index), is_insertion) {
                (Ok(position), true) => mem::replace(&mut self.sparse[position].1, value),
                (Ok(position), false) => self.sparse.remove(position).1,
                (Err(position), true) => {
                    self.sparse.insert(position, (index, value));
                    T::default()
                }
                (Err(_), false) => T::default(),
            },
        };
        self.occupied_count = self.occupied_count + u32::from(is_insertion) - u32::from(!previous.is_vacant());
        self.choose_representation();
        previous
    }

    /// Extends the dense window to include `index`, or converts to the sparse form if it would be too empty.
    fn extend_window(&mut self, index: u32) {
        if self.dense.is_empty() {
            (self.first_index, self.dense) = (index, vec![T::default()]);
            return;
        }
        let first_index = self.first_index.min(index);
        let span = (self.end_index().max(index + 1) - first_index) as usize;
        if span > SPARSIFY_SPAN_RATIO * (self.occupied_count() + 1) {
            self.convert_to_sparse();
        } else if span > self.dense.len() {
            self.dense.resize_with(span, T::default);
            self.dense.rotate_right((self.first_index - first_index) as usize);
            self.first_index = first_index;
        }
    }

    #[inline]
    fn choose_representation(&mut self) {
        if self.dense.len() > SPARSIFY_SPAN_RATIO * self.occupied_count() {
            self.convert_to_sparse();
        }
        if let Some(&(first_index, _)) = self.sparse.first() {
            let span = (self.end_index() - first_index) as usize;
            if span <= DENSIFY_SPAN_RATIO * self.occupied_count() {
                self.first_index = first_index;
                self.dense.resize_with(span, T::default);
                for (index, slot) in mem::take(&mut self.sparse) {
                    self.dense[(index - first_index) as usize] = slot;
                }
            }
        }
    }

    fn convert_to_sparse(&mut self) {
        let slots = mem::take(&mut self.dense).into_iter().zip(mem::take(&mut self.first_index)..);
        self.sparse = slots.filter(|(slot, _)| !slot.is_vacant()).map(|(slot, index)| (index, slot)).collect();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn matches_ordered_map_and_allocates_slots_in_proportion_to_content() {
        let mut rng = StdRng::seed_from_u64(1);
        for indices in [0..20, 500..900, 0..5000, u32::MAX - 300..u32::MAX - 1, 0..u32::MAX - 1] {
            let (mut vector, mut expected) = (SparseVec::<Option<u32>>::new(), BTreeMap::new());
            for step in 0..3000 {
                // The vector grows, shrinks until it is empty, and grows again.
                let is_removal = rng.random_bool(if step / 1000 == 1 { 0.95 } else { 0.1 });
                let index = rng.random_range(indices.clone());
                if is_removal {
                    let index = expected.range(index..).next().map_or(index, |(index, _)| *index);
                    assert_eq!(vector.set(index, None), expected.remove(&index));
                } else {
                    assert_eq!(vector.set(index, Some(step)), expected.insert(index, step));
                }
                assert_eq!(vector.get(index).copied().flatten(), expected.get(&index).copied());
                assert!(vector.dense.len() + vector.sparse.len() <= SPARSIFY_SPAN_RATIO * expected.len());
            }
            assert!(vector.iter().map(|(index, slot)| (index, slot.unwrap())).eq(expected));
        }
    }
}
