//! The chunks of range, full-text and vector indexes. They are read in their stored form.

use rkyv::{Archive, Deserialize, Serialize};

/// Byte strings in ascending order.
#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub(crate) struct SortedKeys {
    /// The keys, concatenated.
    pub bytes: Vec<u8>,
    /// The end of each key in `bytes`.
    pub ends: Vec<u32>,
}

/// Inserts `key` into a [`SortedKeys`], or removes it.
#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct SortedKeyEdit {
    pub key: Vec<u8>,
    pub is_present: bool,
}

/// The texts of one segment of a full-text index, and the directory of its blocks.
#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub(crate) struct TextHeader {
    /// The source's fingerprint of the segment when it was built.
    pub fingerprint: u64,
    /// For each text, the id that it belongs to, ascending.
    pub ids: Vec<u32>,
    /// For each text, its number of words.
    pub lengths: Vec<u32>,
    /// The first term of each block.
    pub first_terms: Vec<String>,
}

/// Consecutive terms of a segment, in ascending order.
#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub(crate) struct TextBlock {
    pub terms: Vec<TermRecord>,
}

#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub(crate) struct TermRecord {
    pub term: String,
    /// LEB128 numbers. An odd `n` advances by `n / 2` texts and is followed by a position. An even `n` advances by
    /// `n / 2` positions in the same text.
    pub postings: Vec<u8>,
}

/// The vectors of consecutive slots: either quantized, as `bytes` times `scales`, or as `floats`.
#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub(crate) struct VectorCodes {
    pub bytes: Vec<i8>,
    pub scales: Vec<f32>,
    pub floats: Vec<f32>,
}

/// The proximity graph of consecutive slots.
#[derive(Clone, Default, Archive, Serialize, Deserialize)]
pub(crate) struct VectorLinks {
    /// For each slot, the id of its node or edge, or `u32::MAX` if that has changed.
    pub ids: Vec<u32>,
    /// For each slot, the same number of neighbouring slots, padded with `u32::MAX`.
    pub neighbours: Vec<u32>,
}
