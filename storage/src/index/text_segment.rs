//! Builds one segment of a full-text index: the positions of every term in a set of texts.

use frostem::{Algorithm, Stemmer};
use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Reservation, Result, split_words};

use crate::format::indexes::{TermRecord, TextBlock, TextHeader};

/// A search reads one block for each term and segment.
const TARGET_BLOCK_BYTES: usize = 16 << 10;
/// A segment has fewer than `2 ^ BLOCK_INDEX_BITS` blocks.
pub(super) const BLOCK_INDEX_BITS: u32 = 12;
/// The bits of a position below those of its field.
const WORD_OFFSET_BITS: u32 = 24;
/// The memory of a distinct word during a build, in addition to its text.
const WORD_OVERHEAD_BYTES: usize = 160;
/// The estimated size of one occurrence in a growing posting list.
const BYTES_PER_OCCURRENCE: usize = 5;

/// How words become terms. Every analyzer ignores case.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextAnalyzer {
    /// Snowball's English stemmer.
    English,
    /// No stemming.
    Standard,
}

impl TextAnalyzer {
    pub fn to_term(self, word: &str) -> String {
        let word = word.to_lowercase();
        match self {
            Self::English => Stemmer::new(Algorithm::English).stem(&word).into_owned(),
            Self::Standard => word,
        }
    }
}

/// One word of an indexed text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occurrence {
    pub text_index: u32,
    /// Adjacent words have consecutive positions.
    pub position: u32,
}

impl Occurrence {
    /// Returns the position of its property among the keys of the index.
    pub fn field(self) -> usize {
        (self.position >> WORD_OFFSET_BITS) as usize
    }
}

/// A segment in memory.
#[derive(Default)]
pub(super) struct TextSegment {
    pub header: TextHeader,
    pub blocks: Vec<TextBlock>,
}

impl TextSegment {
    pub fn estimate_memory_bytes(&self) -> usize {
        let terms = self.blocks.iter().flat_map(|block| &block.terms);
        2 * size_of_val(&self.header.ids[..]) + terms.map(TermRecord::estimate_bytes).sum::<usize>()
    }
}

impl TermRecord {
    fn estimate_bytes(&self) -> usize {
        size_of::<Self>() + self.term.len() + self.postings.len()
    }

    pub(super) fn iter_occurrences(&self) -> impl Iterator<Item = Occurrence> {
        let (mut bytes, mut current) = (self.postings.iter(), Occurrence { text_index: 0, position: 0 });
        std::iter::from_fn(move || {
            let number = read_varint(&mut bytes)?;
            current = match number % 2 {
                0 => Occurrence { position: current.position + (number / 2) as u32, ..current },
                _ => Occurrence {
                    text_index: current.text_index + (number / 2) as u32,
                    position: read_varint(&mut bytes)? as u32,
                },
            };
            Some(current)
        })
    }
}

#[inline]
fn read_varint(bytes: &mut std::slice::Iter<u8>) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.next()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    Some(number)
}

#[inline]
fn write_varint(mut number: u64, bytes: &mut Vec<u8>) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[derive(Default)]
struct PostingWriter {
    bytes: Vec<u8>,
    last: Option<Occurrence>,
}

impl PostingWriter {
    #[inline]
    fn add_occurrence(&mut self, occurrence: Occurrence) {
        match self.last.replace(occurrence) {
            Some(last) if last.text_index == occurrence.text_index => {
                write_varint(2 * u64::from(occurrence.position - last.position), &mut self.bytes)
            }
            last => {
                let text_delta = occurrence.text_index - last.map_or(0, |last| last.text_index);
                write_varint(2 * u64::from(text_delta) + 1, &mut self.bytes);
                write_varint(occurrence.position.into(), &mut self.bytes);
            }
        }
    }
}

/// Receives the texts of a segment.
pub struct TextSink<'a> {
    analyzer: TextAnalyzer,
    context: &'a ExecutionContext,
    memory: Reservation,
    header: TextHeader,
    next_position: u32,
    /// The index in `postings` of each word as it is written, so that it is stemmed once.
    word_indices: FxHashMap<Box<str>, usize>,
    term_indices: FxHashMap<String, usize>,
    postings: Vec<PostingWriter>,
}

impl<'a> TextSink<'a> {
    pub(super) fn new(analyzer: TextAnalyzer, fingerprint: u64, context: &'a ExecutionContext) -> Result<Self> {
        let (header, memory) = (TextHeader { fingerprint, ..TextHeader::default() }, context.reserve_memory(0)?);
        let (word_indices, term_indices, postings) = Default::default();
        Ok(Self { analyzer, context, memory, header, next_position: 0, word_indices, term_indices, postings })
    }

    /// Adds the next text of `id`.
    pub fn add_text(&mut self, id: u32, text: &str) -> Result<()> {
        self.start_text(id);
        self.append_field(0, text)
    }

    pub(super) fn start_text(&mut self, id: u32) {
        self.header.ids.push(id);
        self.header.lengths.push(0);
        self.next_position = 0;
    }

    /// Appends `text` to the current text. `field` never decreases, and no phrase spans two calls.
    pub(super) fn append_field(&mut self, field: u8, text: &str) -> Result<()> {
        let field_start = u32::from(field) << WORD_OFFSET_BITS;
        let last_position = field_start | ((1 << WORD_OFFSET_BITS) - 1);
        let (text_index, mut word_count) = (self.header.ids.len() - 1, 0);
        self.next_position = self.next_position.clamp(field_start, last_position);
        for word in split_words(text) {
            self.context.check_cancelled_periodically(word_count)?;
            let term_index = match self.word_indices.get(word) {
                Some(&term_index) => term_index,
                None => self.intern_word(word)?,
            };
            let occurrence = Occurrence { text_index: text_index as u32, position: self.next_position };
            self.postings[term_index].add_occurrence(occurrence);
            self.next_position += u32::from(self.next_position < last_position);
            word_count += 1;
        }
        self.next_position += u32::from(self.next_position < last_position);
        self.header.lengths[text_index] += word_count as u32;
        self.memory.grow(BYTES_PER_OCCURRENCE * word_count)
    }

    #[cold]
    fn intern_word(&mut self, word: &str) -> Result<usize> {
        self.memory.grow(WORD_OVERHEAD_BYTES + 2 * word.len())?;
        let term_index = *self.term_indices.entry(self.analyzer.to_term(word)).or_insert(self.postings.len());
        self.postings.resize_with(self.term_indices.len(), PostingWriter::default);
        self.word_indices.insert(word.into(), term_index);
        Ok(term_index)
    }

    pub(super) fn finish(mut self) -> TextSegment {
        let to_record = |(term, index): (String, usize)| TermRecord {
            term,
            postings: std::mem::take(&mut self.postings[index].bytes),
        };
        let mut terms: Vec<_> = self.term_indices.into_iter().map(to_record).collect();
        terms.sort_unstable_by(|a, b| a.term.cmp(&b.term));
        let total_bytes: usize = terms.iter().map(TermRecord::estimate_bytes).sum();
        let max_block_bytes = TARGET_BLOCK_BYTES.max(total_bytes >> (BLOCK_INDEX_BITS - 1));
        let (mut blocks, mut block_bytes) = (Vec::<TextBlock>::new(), 0);
        for record in terms {
            if blocks.is_empty() || block_bytes >= max_block_bytes {
                self.header.first_terms.push(record.term.clone());
                blocks.push(TextBlock::default());
                block_bytes = 0;
            }
            block_bytes += record.estimate_bytes();
            blocks[self.header.first_terms.len() - 1].terms.push(record);
        }
        TextSegment { header: self.header, blocks }
    }
}
