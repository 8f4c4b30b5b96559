//! The types of chunk, and the interface that they share.

use std::sync::Arc;

use rkyv::util::AlignedVec;
use surmise_common::Result;

use super::{AdjacencyChunk, ColumnChunk, EdgeChunk, IdSet, IndexBucket};
use crate::codec::{Codec, copy_aligned};
use crate::format::indexes::{SortedKeys, TextBlock, TextHeader, VectorCodes, VectorLinks};

/// The content of a chunk. A chunk that was never written is the default.
pub(crate) trait Chunk: ChunkVariant + Codec + Clone + Default + Send + Sync + 'static {
    /// A small change. Use `()` for a chunk that is only ever written whole.
    type Edit: Codec;

    fn apply(&mut self, edit: Self::Edit);
}

/// Converts between a type of chunk and its variant of [`AnyChunk`].
pub(crate) trait ChunkVariant: Sized {
    const KIND: ChunkKind;

    fn into_any(chunk: Arc<Self>) -> AnyChunk;
    fn from_any(chunk: &AnyChunk) -> &Arc<Self>;
    fn from_any_mut(chunk: &mut AnyChunk) -> &mut Arc<Self>;
}

const CHUNK_TYPE_INVARIANT: &str = "a table's chunks have the type that its kind declares";

macro_rules! chunk_kinds {
    ($($kind:ident: $chunk:ty,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum ChunkKind { $($kind,)* }

        /// A chunk of any type.
        #[derive(Clone)]
        pub(crate) enum AnyChunk { $($kind(Arc<$chunk>),)* }

        impl AnyChunk {
            /// Builds a chunk from its optional encoded bytes and the edits logged after them.
            pub fn decode(kind: ChunkKind, bytes: Option<AlignedVec>, edits: &[Vec<u8>]) -> Result<Self> {
                match kind { $(ChunkKind::$kind => decode_chunk(bytes, edits).map(Self::$kind),)* }
            }

            pub fn encode(&self) -> Result<AlignedVec> {
                match self { $(Self::$kind(chunk) => <$chunk>::encode(chunk),)* }
            }
        }

        $(impl ChunkVariant for $chunk {
            const KIND: ChunkKind = ChunkKind::$kind;

            fn into_any(chunk: Arc<Self>) -> AnyChunk {
                AnyChunk::$kind(chunk)
            }

            #[inline]
            fn from_any(chunk: &AnyChunk) -> &Arc<Self> {
                if let AnyChunk::$kind(chunk) = chunk { chunk } else { unreachable!("{CHUNK_TYPE_INVARIANT}") }
            }

            fn from_any_mut(chunk: &mut AnyChunk) -> &mut Arc<Self> {
                if let AnyChunk::$kind(chunk) = chunk { chunk } else { unreachable!("{CHUNK_TYPE_INVARIANT}") }
            }
        })*
    };
}

chunk_kinds! {
    Set: IdSet,
    EdgeList: EdgeChunk,
    Adjacency: AdjacencyChunk,
    Column: ColumnChunk,
    Index: IndexBucket,
    Bytes: OpaqueBytes,
    SortedKeys: SortedKeys,
    TextHeader: TextHeader,
    TextBlock: TextBlock,
    VectorCodes: VectorCodes,
    VectorLinks: VectorLinks,
}

fn decode_chunk<T: Chunk>(bytes: Option<AlignedVec>, edits: &[Vec<u8>]) -> Result<Arc<T>> {
    let mut chunk = bytes.map_or_else(|| Ok(T::default()), T::decode_owned)?;
    for edit in edits {
        chunk.apply(T::Edit::decode(&copy_aligned(edit))?);
    }
    Ok(Arc::new(chunk))
}

/// An artifact or a batch, which a higher layer interprets.
#[derive(Clone, Default)]
pub(crate) struct OpaqueBytes(pub AlignedVec);

impl Codec for OpaqueBytes {
    fn encode(&self) -> Result<AlignedVec> {
        Ok(copy_aligned(&self.0))
    }

    fn decode(bytes: &AlignedVec) -> Result<Self> {
        Ok(Self(copy_aligned(bytes)))
    }

    fn decode_owned(bytes: AlignedVec) -> Result<Self> {
        Ok(Self(bytes))
    }
}

macro_rules! chunks_without_edits {
    ($($chunk:ty),*) => {$(
        impl Chunk for $chunk {
            type Edit = ();

            fn apply(&mut self, (): ()) {}
        }
    )*};
}

chunks_without_edits!(OpaqueBytes, TextHeader, TextBlock, VectorCodes, VectorLinks);
