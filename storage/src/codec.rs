//! Serialization: rkyv with validation on decode, and bit packing for lists of ids.

use bitpacking::{BitPacker, BitPacker4x};
use rkyv::api::high::{HighDeserializer, HighSerializer, HighValidator};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::Error as RkyvError;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::util::AlignedVec;
use rkyv::{Archive, Deserialize, Serialize};
use surmise_common::{Error, ErrorKind, Result};

/// A storable type. Implemented for every type that derives rkyv's `Archive`, `Serialize` and `Deserialize`.
pub trait Codec: Sized {
    fn encode(&self) -> Result<AlignedVec>;
    fn decode(bytes: &AlignedVec) -> Result<Self>;

    /// Like [`Self::decode`], but takes ownership of `bytes`, so that an implementation can avoid a copy.
    fn decode_owned(bytes: AlignedVec) -> Result<Self> {
        Self::decode(&bytes)
    }
}

impl<T> Codec for T
where
    T: Archive + for<'a> Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, RkyvError>>,
    T::Archived: for<'a> CheckBytes<HighValidator<'a, RkyvError>> + Deserialize<T, HighDeserializer<RkyvError>>,
{
    fn encode(&self) -> Result<AlignedVec> {
        rkyv::to_bytes(self).map_err(too_large_error)
    }

    fn decode(bytes: &AlignedVec) -> Result<Self> {
        rkyv::from_bytes(bytes).map_err(malformed_record_error)
    }
}

pub(crate) fn too_large_error(cause: RkyvError) -> Error {
    Error::new(ErrorKind::Limit, format!("too large to store: {cause}"))
}

pub(crate) fn malformed_record_error(cause: RkyvError) -> Error {
    Error::damaged(format!("a record is malformed ({cause})"))
}

/// Returns a copy of `bytes` with the alignment that [`Codec::decode`] requires.
pub fn copy_aligned(bytes: &[u8]) -> AlignedVec {
    let mut buffer = AlignedVec::with_capacity(bytes.len());
    buffer.extend_from_slice(bytes);
    buffer
}

const BLOCK_LEN: usize = BitPacker4x::BLOCK_LEN;

/// A list of integers as zigzag-encoded deltas, bit-packed in blocks of 128, each at its minimum bit width.
#[derive(Archive, Serialize, Deserialize)]
pub(crate) struct BitPackedList {
    len: u32,
    bit_widths: Vec<u8>,
    bits: Vec<u8>,
}

impl BitPackedList {
    pub fn new(numbers: &[u32]) -> Self {
        let packer = BitPacker4x::new();
        let mut packed = Self { len: numbers.len() as u32, bit_widths: Vec::new(), bits: Vec::new() };
        let mut previous = 0u32;
        for numbers in numbers.chunks(BLOCK_LEN) {
            let mut block = [0; BLOCK_LEN];
            for (slot, &number) in block.iter_mut().zip(numbers) {
                let difference = number.wrapping_sub(previous) as i32;
                *slot = ((difference << 1) ^ (difference >> 31)) as u32;
                previous = number;
            }
            let (bit_width, mut bits) = (packer.num_bits(&block), [0; 4 * BLOCK_LEN]);
            let size = packer.compress(&block, &mut bits, bit_width);
            packed.bit_widths.push(bit_width);
            packed.bits.extend_from_slice(&bits[..size]);
        }
        packed
    }

    pub fn unpack(&self) -> Vec<u32> {
        let packer = BitPacker4x::new();
        let mut numbers = vec![0; self.bit_widths.len() * BLOCK_LEN];
        let mut bits = &self.bits[..];
        for (block, &bit_width) in numbers.chunks_mut(BLOCK_LEN).zip(&self.bit_widths) {
            bits = &bits[packer.decompress(bits, block, bit_width)..];
        }
        numbers.truncate(self.len as usize);
        if numbers.len() < BLOCK_LEN {
            numbers.shrink_to_fit();
        }
        let mut previous = 0u32;
        for number in &mut numbers {
            previous = previous.wrapping_add((*number >> 1) ^ (*number & 1).wrapping_neg());
            *number = previous;
        }
        numbers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bit_packing_round_trips() {
        let scattered: Vec<u32> = (0..1000u32).map(|i| i.wrapping_mul(2_654_435_761)).collect();
        for numbers in [vec![], vec![u32::MAX, 0, u32::MAX], (5..300).collect(), scattered] {
            assert_eq!(BitPackedList::new(&numbers).unpack(), numbers);
        }
    }
}
