//! An ordered set of byte strings, none a prefix of another: a B-tree of two levels.
//!
//! Chunk 0 is the directory, and chunk 1 is the first leaf. For each other leaf, the directory has the leaf's lower
//! bound followed by its chunk index.

use std::ops::Range;

use surmise_common::{ExecutionContext, Result};

use super::{Chunk, TableId, TableView, Tables};
use crate::format::indexes::{SortedKeyEdit, SortedKeys};

const DIRECTORY: u32 = 0;
const FIRST_LEAF: u32 = 1;
/// A larger leaf is split in half.
const MAX_LEAF_BYTES: usize = 16 << 10;
/// A bulk load leaves room for insertions.
const LOADED_LEAF_BYTES: usize = MAX_LEAF_BYTES * 3 / 4;

static NO_KEYS: SortedKeys = SortedKeys { bytes: Vec::new(), ends: Vec::new() };

/// Splits off the big-endian number with which an index key or a directory entry ends.
pub(crate) fn split_suffix(key: &[u8]) -> (&[u8], u32) {
    key.split_last_chunk().map_or((key, 0), |(prefix, suffix)| (prefix, u32::from_be_bytes(*suffix)))
}

impl SortedKeys {
    fn get_start(&self, position: usize) -> usize {
        position.checked_sub(1).map_or(0, |previous| self.ends[previous] as usize)
    }

    fn get_key(&self, position: usize) -> &[u8] {
        &self.bytes[self.get_start(position)..self.ends[position] as usize]
    }

    /// Returns the number of leading keys for which `is_before` is true.
    fn find_partition_point(&self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        let (mut low, mut high) = (0, self.ends.len());
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if is_before(self.get_key(middle)) { (middle + 1, high) } else { (low, middle) };
        }
        low
    }

    fn push_key(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len() as u32);
    }

    /// In a directory: returns the position of the leaf that covers `key`.
    fn find_leaf(&self, key: &[u8]) -> usize {
        self.find_partition_point(|entry| split_suffix(entry).0 <= key)
    }

    /// In a directory: returns the chunk index of the leaf at `position`.
    fn get_leaf_index(&self, position: usize) -> u32 {
        position.checked_sub(1).map_or(FIRST_LEAF, |entry| split_suffix(self.get_key(entry)).1)
    }
}

impl Chunk for SortedKeys {
    type Edit = SortedKeyEdit;

    fn apply(&mut self, SortedKeyEdit { key, is_present }: SortedKeyEdit) {
        let position = self.find_partition_point(|other| *other < *key);
        let (start, length) = (self.get_start(position), key.len() as u32);
        match (position < self.ends.len() && self.get_key(position) == key, is_present) {
            (false, true) => {
                self.bytes.extend_from_slice(&key);
                self.bytes[start..].rotate_right(key.len());
                self.ends.insert(position, start as u32);
                self.ends[position..].iter_mut().for_each(|end| *end += length);
            }
            (true, false) => {
                self.bytes.drain(start..start + key.len());
                self.ends.remove(position);
                self.ends[position..].iter_mut().for_each(|end| *end -= length);
            }
            _ => {}
        }
    }
}

impl<'a> TableView<'a> {
    fn get_sorted_keys(self, chunk_index: u32) -> Result<&'a SortedKeys> {
        Ok(self.get(chunk_index)?.unwrap_or(&NO_KEYS))
    }

    /// Returns the fraction of the leaves that lie after the first and up to the last that `range` touches.
    pub fn estimate_key_fraction(self, range: Range<&[u8]>) -> Result<f64> {
        let directory = self.get_sorted_keys(DIRECTORY)?;
        let leaf_count = directory.find_leaf(range.end).saturating_sub(directory.find_leaf(range.start));
        Ok(leaf_count as f64 / (directory.ends.len() + 1) as f64)
    }

    /// Calls `visit` with the keys in `range`, in order, until it returns false.
    pub fn scan_keys(
        self,
        range: Range<&[u8]>,
        is_descending: bool,
        context: &ExecutionContext,
        mut visit: impl FnMut(&[u8]) -> Result<bool>,
    ) -> Result<()> {
        let take_next =
            |positions: &mut Range<usize>| if is_descending { positions.next_back() } else { positions.next() };
        let directory = self.get_sorted_keys(DIRECTORY)?;
        let mut leaves = directory.find_leaf(range.start)..directory.find_leaf(range.end) + 1;
        while let Some(leaf_position) = take_next(&mut leaves) {
            context.check_cancelled()?;
            let leaf = self.get_sorted_keys(directory.get_leaf_index(leaf_position))?;
            let mut positions =
                leaf.find_partition_point(|key| key < range.start)..leaf.find_partition_point(|key| key < range.end);
            while let Some(position) = take_next(&mut positions) {
                if !visit(leaf.get_key(position))? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

impl Tables {
    /// Inserts or removes `key`, according to `is_present`.
    pub fn set_sorted_key(&mut self, table: TableId, key: Vec<u8>, is_present: bool) -> Result<()> {
        let directory = self.view_table(table).get_sorted_keys(DIRECTORY)?;
        let position = directory.find_leaf(&key);
        let leaf_index = directory.get_leaf_index(position);
        self.apply_edit::<SortedKeys>(table, leaf_index, SortedKeyEdit { key, is_present })?;
        let leaf = self.view_table(table).get_sorted_keys(leaf_index)?;
        if leaf.ends.is_empty() && position > 0 {
            let key = self.view_table(table).get_sorted_keys(DIRECTORY)?.get_key(position - 1).to_vec();
            self.remove_chunk(table, leaf_index);
            return self.apply_edit::<SortedKeys>(table, DIRECTORY, SortedKeyEdit { key, is_present: false });
        }
        if leaf.bytes.len() <= MAX_LEAF_BYTES || leaf.ends.len() == 1 {
            return Ok(());
        }
        let (leaf, mut upper_half) = (self.chunk_mut::<SortedKeys>(table, leaf_index)?, SortedKeys::default());
        let middle = leaf.ends.len() / 2;
        (middle..leaf.ends.len()).for_each(|position| upper_half.push_key(leaf.get_key(position)));
        leaf.bytes.truncate(leaf.get_start(middle));
        leaf.ends.truncate(middle);
        self.add_leaf(table, upper_half)
    }

    fn add_leaf(&mut self, table: TableId, leaf: SortedKeys) -> Result<()> {
        self.add_to_len(table, 1);
        let leaf_index = FIRST_LEAF + self.get_table(table).len as u32;
        let key = [leaf.get_key(0), &leaf_index.to_be_bytes()].concat();
        *self.chunk_mut(table, leaf_index)? = leaf;
        self.apply_edit::<SortedKeys>(table, DIRECTORY, SortedKeyEdit { key, is_present: true })
    }

    /// Fills the empty `table` with the ascending `keys`.
    pub fn load_sorted_keys(&mut self, table: TableId, keys: &[Box<[u8]>], context: &ExecutionContext) -> Result<()> {
        let mut leaf = SortedKeys::default();
        for (position, key) in keys.iter().enumerate() {
            leaf.push_key(key);
            if leaf.bytes.len() >= LOADED_LEAF_BYTES || position + 1 == keys.len() {
                context.check_cancelled()?;
                self.add_leaf(table, std::mem::take(&mut leaf))?;
            }
        }
        Ok(())
    }
}
