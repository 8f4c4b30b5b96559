//! Full-text indexes. Each range of ids has one immutable segment, which a merge replaces.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rayon::prelude::*;
use roaring::RoaringBitmap;
use surmise_common::{Error, ErrorKind, ExecutionContext, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::text_segment::{BLOCK_INDEX_BITS, Occurrence, TextAnalyzer, TextSegment, TextSink};
use super::{ARTICLE_INDEX_ID, DOCUMENT_INDEX_ID, EntityKind, IndexDefinition, IndexKind, MAX_PENDING_IDS};
use crate::codec::Codec;
use crate::format::indexes::{TextBlock, TextHeader};
use crate::tables::{CompressedChunk, IdSet, TableId, TableKind};
use crate::{BatchStore, Graph, Value};

const IDS_PER_SEGMENT: u32 = 1 << 14;
const BATCHES_PER_SEGMENT: u32 = 8;

static EMPTY_HEADER: TextHeader =
    TextHeader { fingerprint: 0, ids: Vec::new(), lengths: Vec::new(), first_terms: Vec::new() };

type TextLoader<'a> = dyn Fn(u32, &mut TextSink) -> Result<()> + Sync + 'a;

/// The texts that a full-text index covers.
pub struct TextSource<'a> {
    index_id: u32,
    analyzer: TextAnalyzer,
    id_bound: u32,
    /// Changes whenever any text does.
    revision: u64,
    /// If set, ids are its batches. They are never marked as pending: their content hashes reveal changes.
    batch_store: Option<BatchStore<'a>>,
    /// Adds the texts of an id, if it has any.
    load_texts: Box<TextLoader<'a>>,
}

impl<'a> TextSource<'a> {
    /// The documents of each node.
    pub fn from_documents(graph: &'a Graph) -> Self {
        Self {
            index_id: DOCUMENT_INDEX_ID,
            analyzer: TextAnalyzer::English,
            id_bound: graph.next_node_id(),
            revision: graph.documents_revision(),
            batch_store: None,
            load_texts: Box::new(|node, sink| {
                graph.get_documents(node)?.iter().try_for_each(|document| sink.add_text(node, document.text))
            }),
        }
    }

    /// The articles in `store`. `load_texts` adds those of one batch.
    pub fn from_articles(
        store: BatchStore<'a>,
        load_texts: impl Fn(u32, &mut TextSink) -> Result<()> + Sync + 'a,
    ) -> Self {
        Self {
            index_id: ARTICLE_INDEX_ID,
            analyzer: TextAnalyzer::English,
            id_bound: store.batch_count(),
            revision: store.revision(),
            batch_store: Some(store),
            load_texts: Box::new(load_texts),
        }
    }

    /// One text for each node or edge, from the strings and lists of strings in the properties of `index`.
    pub fn from_properties(graph: &'a Graph, index: &'a IndexDefinition) -> Self {
        let load_texts = move |id, sink: &mut TextSink| {
            let mut is_started = false;
            for (field, &key) in (0..=u8::MAX).zip(if graph.is_covered(index, id)? { &index.keys[..] } else { &[] }) {
                let value = graph.get_column(index.entity, key).get(id)?;
                for text in std::iter::once(value).chain(value.as_list_items()).filter_map(Value::as_str) {
                    if !std::mem::replace(&mut is_started, true) {
                        sink.start_text(id);
                    }
                    sink.append_field(field, text)?;
                }
            }
            Ok(())
        };
        let data_revision =
            if index.entity == EntityKind::Node { graph.nodes_revision() } else { graph.edges_revision() };
        Self {
            index_id: index.id,
            analyzer: if let IndexKind::FullText(analyzer) = index.kind { analyzer } else { TextAnalyzer::Standard },
            id_bound: graph.get_id_bound(index.entity),
            revision: data_revision ^ graph.catalog_revision().rotate_left(u64::BITS / 2),
            batch_store: None,
            load_texts: Box::new(load_texts),
        }
    }

    fn get_segment_size(&self) -> u32 {
        if self.batch_store.is_some() { BATCHES_PER_SEGMENT } else { IDS_PER_SEGMENT }
    }

    fn get_segment_ids(&self, segment_index: u32) -> std::ops::Range<u32> {
        let start = segment_index * self.get_segment_size();
        start..start.saturating_add(self.get_segment_size()).min(self.id_bound)
    }

    fn compute_fingerprint(&self, segment_index: u32) -> Result<u64> {
        let Some(store) = self.batch_store else { return Ok(0) };
        self.get_segment_ids(segment_index).try_fold(0, |hash, batch_index| {
            let content_hash = store.get_metadata(batch_index)?.unwrap_or_default().content_hash;
            Ok(xxh3_64_with_seed(&content_hash.to_le_bytes(), hash))
        })
    }

    fn build_segment(
        &self,
        segment_index: u32,
        ids: impl IntoIterator<Item = u32>,
        context: &ExecutionContext,
    ) -> Result<TextSegment> {
        let mut sink = TextSink::new(self.analyzer, self.compute_fingerprint(segment_index)?, context)?;
        ids.into_iter().try_for_each(|id| (self.load_texts)(id, &mut sink))?;
        Ok(sink.finish())
    }
}

/// A stored segment, with the ids for which it is out of date.
struct SegmentState<'a> {
    segment_index: u32,
    header: &'a TextHeader,
    pending_ids: RoaringBitmap,
}

fn to_block_chunk_index(segment_index: u32, block_index: usize) -> u32 {
    segment_index << BLOCK_INDEX_BITS | block_index as u32
}

impl Graph {
    fn list_segments(&self, source: &TextSource) -> Result<Vec<SegmentState<'_>>> {
        let headers = self.tables.view_table(TableId(TableKind::TextHeaders, source.index_id));
        let all_pending_ids = self.get_pending_ids(source.index_id)?;
        let load_state = |segment_index| {
            let (header, ids) =
                (headers.get(segment_index)?.unwrap_or(&EMPTY_HEADER), source.get_segment_ids(segment_index));
            let pending_ids = match header.fingerprint == source.compute_fingerprint(segment_index)? {
                true => all_pending_ids.range(ids).collect(),
                false => ids.chain(header.ids.iter().copied()).collect(),
            };
            Ok(SegmentState { segment_index, header, pending_ids })
        };
        (0..source.id_bound.div_ceil(source.get_segment_size())).map(load_state).collect()
    }

    /// Rebuilds the segments that are too far out of date. `source` reads a clone of this graph. Segments that do not
    /// fit in the memory budget stay as they are, since searches are correct without them.
    pub fn merge_text_index(&mut self, source: &TextSource, context: &ExecutionContext) -> Result<()> {
        let (snapshot, mut memory) = (self.clone(), context.reserve_memory(0)?);
        let mut segments = snapshot.list_segments(source)?;
        let max_pending_ids = if source.batch_store.is_some() { 0 } else { MAX_PENDING_IDS };
        segments.retain(|segment| segment.pending_ids.len() > max_pending_ids);
        let rebuild_segment = |&SegmentState { segment_index, .. }: &SegmentState| {
            let segment = source.build_segment(segment_index, source.get_segment_ids(segment_index), context)?;
            let blocks = segment.blocks.iter().map(|block| Ok(CompressedChunk::new(&block.encode()?)));
            Ok((CompressedChunk::new(&segment.header.encode()?), blocks.collect::<Result<Vec<_>>>()?))
        };
        let [header_table, block_table, pending_table] =
            [TableKind::TextHeaders, TableKind::TextBlocks, TableKind::PendingIds]
                .map(|kind| TableId(kind, source.index_id));
        for group in segments.chunks(rayon::current_num_threads()) {
            let results: Vec<Result<_>> = group.par_iter().map(rebuild_segment).collect();
            for (old, result) in group.iter().zip(results) {
                let charged = result.and_then(|(header, blocks)| {
                    memory.grow(blocks.iter().map(|block| block.bytes.len()).sum()).map(|()| (header, blocks))
                });
                let (header, blocks) = match charged {
                    Err(error) if error.kind() == ErrorKind::Limit => return Ok(()),
                    other => other?,
                };
                for block_index in blocks.len()..old.header.first_terms.len() {
                    self.tables.remove_chunk(block_table, to_block_chunk_index(old.segment_index, block_index));
                }
                for (block_index, block) in blocks.into_iter().enumerate() {
                    self.tables.put_compressed_chunk(
                        block_table,
                        to_block_chunk_index(old.segment_index, block_index),
                        block,
                    );
                }
                self.tables.put_compressed_chunk(header_table, old.segment_index, header);
                self.tables.chunk_mut::<IdSet>(pending_table, 0)?.0 -= &old.pending_ids;
            }
        }
        Ok(())
    }

    /// Opens the index of `source`. Pending ids are indexed in memory, and cached until any text changes.
    pub fn open_text_index(&self, source: &TextSource, context: &ExecutionContext) -> Result<TextIndexReader<'_>> {
        let segments = self.list_segments(source)?;
        let build_pending = |SegmentState { segment_index, pending_ids, .. }: &SegmentState| {
            let name = format!("text index/{}/{segment_index}", source.index_id);
            let revision = source.revision
                ^ self.tables.get_table(TableId(TableKind::TextHeaders, source.index_id)).revision.rotate_left(7);
            self.get_or_build_derived(&name, revision, TextSegment::estimate_memory_bytes, || {
                source.build_segment(*segment_index, pending_ids, context)
            })
        };
        let outdated: Vec<_> = segments.iter().filter(|segment| !segment.pending_ids.is_empty()).collect();
        let pending_segments: Vec<_> = outdated.into_par_iter().map(build_pending).collect::<Result<_>>()?;
        let mut reader = TextIndexReader {
            graph: self,
            index_id: source.index_id,
            analyzer: source.analyzer,
            segments: Vec::new(),
            text_count: 0,
            word_count: 0,
        };
        let contents = segments
            .into_iter()
            .map(SegmentContent::Stored)
            .chain(pending_segments.into_iter().map(SegmentContent::Pending));
        contents.for_each(|content| reader.add_segment(content));
        Ok(reader)
    }

    /// Compares the ids and lengths of the texts. Checksums cover the postings.
    pub(super) fn verify_text_index(&self, source: &TextSource, context: &ExecutionContext) -> Result<()> {
        for SegmentState { segment_index, header, pending_ids } in self.list_segments(source)? {
            let ids = source.get_segment_ids(segment_index).filter(|&id| !pending_ids.contains(id));
            let expected = source.build_segment(segment_index, ids, context)?.header;
            let actual = header.ids.iter().zip(&header.lengths).filter(|(id, _)| !pending_ids.contains(**id));
            if !actual.eq(expected.ids.iter().zip(&expected.lengths)) {
                return Err(Error::damaged(format!(
                    "segment {segment_index} of a full-text index does not match its texts"
                )));
            }
        }
        Ok(())
    }
}

enum SegmentContent<'a> {
    Stored(SegmentState<'a>),
    Pending(Arc<TextSegment>),
}

struct OpenSegment<'a> {
    first_text_index: u32,
    content: SegmentContent<'a>,
}

impl OpenSegment<'_> {
    fn get_header(&self) -> &TextHeader {
        match &self.content {
            SegmentContent::Stored(state) => state.header,
            SegmentContent::Pending(segment) => &segment.header,
        }
    }

    /// Returns whether the segment's text at `position` is up to date.
    #[inline]
    fn is_current(&self, position: usize) -> bool {
        match &self.content {
            SegmentContent::Stored(state) => {
                state.pending_ids.is_empty() || !state.pending_ids.contains(state.header.ids[position])
            }
            SegmentContent::Pending(_) => true,
        }
    }
}

/// Locates a text in its source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexedText {
    pub id: u32,
    /// Its position among the texts of `id`.
    pub part: usize,
}

/// Reads the postings of one index. It numbers the texts with indices of its own.
pub struct TextIndexReader<'a> {
    graph: &'a Graph,
    index_id: u32,
    segments: Vec<OpenSegment<'a>>,
    pub analyzer: TextAnalyzer,
    pub text_count: u64,
    /// The total length of the texts.
    pub word_count: u64,
}

impl<'a> TextIndexReader<'a> {
    fn add_segment(&mut self, content: SegmentContent<'a>) {
        let first_text_index =
            self.segments.last().map_or(0, |last| last.first_text_index + last.get_header().ids.len() as u32);
        let segment = OpenSegment { first_text_index, content };
        for (_, &length) in
            segment.get_header().lengths.iter().enumerate().filter(|(position, _)| segment.is_current(*position))
        {
            (self.text_count, self.word_count) = (self.text_count + 1, self.word_count + u64::from(length));
        }
        self.segments.push(segment);
    }

    fn find_text(&self, text_index: u32) -> (&TextHeader, usize) {
        let segment =
            &self.segments[self.segments.partition_point(|segment| segment.first_text_index <= text_index) - 1];
        (segment.get_header(), (text_index - segment.first_text_index) as usize)
    }

    /// Returns the number of words of a text.
    pub fn get_length(&self, text_index: u32) -> u32 {
        let (header, position) = self.find_text(text_index);
        header.lengths[position]
    }

    pub fn locate_text(&self, text_index: u32) -> IndexedText {
        let (header, position) = self.find_text(text_index);
        let id = header.ids[position];
        IndexedText { id, part: position - header.ids.partition_point(|&other| other < id) }
    }

    /// Returns the sorted occurrences of the terms in `range` for which `is_selected` is true.
    pub fn find_occurrences(
        &self,
        range: RangeInclusive<&str>,
        is_selected: impl Fn(&str) -> bool,
        context: &ExecutionContext,
    ) -> Result<Vec<Occurrence>> {
        let blocks = self.graph.tables.view_table(TableId(TableKind::TextBlocks, self.index_id));
        let mut occurrences = Vec::new();
        for segment in &self.segments {
            let count_blocks_up_to =
                |term: &str| segment.get_header().first_terms.partition_point(|first| **first <= *term);
            for block_index in count_blocks_up_to(range.start()).saturating_sub(1)..count_blocks_up_to(range.end()) {
                context.check_cancelled()?;
                context.check_memory_available(2 * size_of_val(&occurrences[..]))?;
                let block: &TextBlock = match &segment.content {
                    SegmentContent::Pending(pending) => &pending.blocks[block_index],
                    SegmentContent::Stored(state) => blocks
                        .get(to_block_chunk_index(state.segment_index, block_index))?
                        .ok_or_else(|| Error::damaged("a block of a full-text index is missing"))?,
                };
                let records =
                    block.terms.iter().filter(|record| range.contains(&&*record.term) && is_selected(&record.term));
                for Occurrence { text_index, position } in records.flat_map(|record| record.iter_occurrences()) {
                    if segment.is_current(text_index as usize) {
                        occurrences.push(Occurrence { text_index: segment.first_text_index + text_index, position });
                    }
                }
            }
        }
        occurrences.sort_unstable();
        Ok(occurrences)
    }
}
