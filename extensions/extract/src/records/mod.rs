//! Converts working types to versioned records, and reads and writes those.
//!
//! A stored record is its rkyv encoding, then its version and [`VERSION_MARKER`]. Surmise 0.1.0 wrote version 1 without
//! those two.

pub(crate) mod articles_v2;
pub(crate) mod extractors_v2;
pub(crate) mod v1;

use rkyv::util::AlignedVec;
use surmise_common::{Error, Result};
use surmise_extract::{
    Article, ArticleMetadata, Candidate, Candidates, Concept, LinkedMention, Mention, Sentence, Span, Token,
};
use surmise_storage::{BatchStore, Codec, SerializedBatch, copy_aligned};
use xxhash_rust::xxh3::xxh3_64;

/// Every record of 0.1.0 ends in the length of a list, which is never this large.
const VERSION_MARKER: [u8; 4] = [0xff; 4];

/// A working type that has a record type.
pub(crate) trait Convert: Sized {
    type Record;

    fn into_record(self) -> Self::Record;
    fn from_record(record: Self::Record) -> Self;
}

/// Implements [`Convert`] for a struct whose record has the same field names.
macro_rules! convert_fields {
    ($working:ident <=> $record:path { $($field:ident),* }) => {
        impl $crate::records::Convert for $working {
            type Record = $record;

            fn into_record(self) -> Self::Record {
                Self::Record { $($field: $crate::records::Convert::into_record(self.$field)),* }
            }

            fn from_record(record: Self::Record) -> Self {
                Self { $($field: $crate::records::Convert::from_record(record.$field)),* }
            }
        }
    };
}
pub(crate) use convert_fields;

macro_rules! convert_unchanged {
    ($($type:ty),*) => {$(
        impl Convert for $type {
            type Record = Self;

            fn into_record(self) -> Self {
                self
            }

            fn from_record(record: Self) -> Self {
                record
            }
        }
    )*};
}

convert_unchanged!(
    bool,
    u32,
    u64,
    f32,
    String,
    Option<bool>,
    Option<u32>,
    Option<String>,
    [String; 2],
    (String, String),
    v1::Labels
);

impl<T: Convert> Convert for Vec<T> {
    type Record = Vec<T::Record>;

    fn into_record(self) -> Self::Record {
        self.into_iter().map(T::into_record).collect()
    }

    fn from_record(record: Self::Record) -> Self {
        record.into_iter().map(T::from_record).collect()
    }
}

impl Convert for ArticleMetadata {
    type Record = String;

    fn into_record(self) -> String {
        self.into_json_text()
    }

    fn from_record(record: String) -> Self {
        Self::from_json_text(record)
    }
}

convert_fields!(Span <=> v1::Span { start, end });
convert_fields!(Concept <=> v1::Concept { entity_type, id });
convert_fields!(Mention <=> v1::Mention { span, concept });
convert_fields!(Token <=> v1::Token { span, pos, head, relation });
convert_fields!(Article <=> articles_v2::Article {
    id, text, sentences, is_annotated, mentions, concepts, type_mappings, parse, date, metadata
});
convert_fields!(LinkedMention <=> v1::LinkedMention { span, node });
convert_fields!(Candidate <=> v1::Candidate { sentence, source, target });
convert_fields!(Sentence <=> v1::Sentence { article, span, mentions });
convert_fields!(Candidates <=> v1::Candidates { sentences, rows });

/// A working type that is stored as a whole record: a batch, or an extractor's definition.
pub(crate) trait Stored: Convert<Record: Codec> {
    /// The version of [`Convert::Record`].
    const VERSION: u32;

    /// Decodes the `body` of a record. A type that has had several versions overrides this to convert the older ones.
    fn decode_version(version: u32, body: &AlignedVec) -> Result<Self> {
        Self::decode_current_version(version, body)
    }

    fn decode_current_version(version: u32, body: &AlignedVec) -> Result<Self> {
        if version != Self::VERSION {
            return Err(Error::damaged(format_args!(
                "an extraction record has version {version}, and this version of Surmise reads version {}",
                Self::VERSION
            )));
        }
        Self::Record::decode(body).map(Self::from_record)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode_versioned(copy_aligned(bytes))
    }

    fn into_bytes(self) -> Result<AlignedVec> {
        Ok(append_version(self.into_record().encode()?, Self::VERSION))
    }

    /// Returns the batch at `batch_index`, or an empty one if it was never written.
    fn read_batch(store: BatchStore, batch_index: u32) -> Result<Self>
    where
        Self: Default,
    {
        let RawBytes(bytes) = store.read_batch(batch_index)?;
        if bytes.is_empty() { Ok(Self::default()) } else { decode_versioned(bytes) }
    }

    fn into_batch(self, input_hash: u64, item_count: usize) -> Result<SerializedBatch> {
        let body = self.into_record().encode()?;
        // The version is not hashed, so that equal content keeps the stages that 0.1.0 derived from it.
        let content_hash = xxh3_64(&body);
        let mut batch = SerializedBatch::new(&RawBytes(append_version(body, Self::VERSION)), input_hash, item_count)?;
        batch.metadata.content_hash = content_hash;
        Ok(batch)
    }
}

impl Stored for Vec<Article> {
    const VERSION: u32 = 2;

    fn decode_version(version: u32, body: &AlignedVec) -> Result<Self> {
        if version != 1 {
            return Self::decode_current_version(version, body);
        }
        Ok(Vec::<v1::Article>::decode(body)?.into_iter().map(|record| Article::from_record(record.into())).collect())
    }
}

impl Stored for Candidates {
    const VERSION: u32 = 1;
}

impl Stored for v1::Labels {
    const VERSION: u32 = 1;
}

/// The stage of imported candidates stores only their fingerprint.
impl Stored for u64 {
    const VERSION: u32 = 1;
}

fn append_version(mut body: AlignedVec, version: u32) -> AlignedVec {
    body.extend_from_slice([version.to_le_bytes(), VERSION_MARKER].as_flattened());
    body
}

fn decode_versioned<T: Stored>(mut bytes: AlignedVec) -> Result<T> {
    let (body_len, version) = match bytes.strip_suffix(&VERSION_MARKER).and_then(<[u8]>::split_last_chunk) {
        Some((body, version)) => (body.len(), u32::from_le_bytes(*version)),
        None => (bytes.len(), 1),
    };
    bytes.resize(body_len, 0);
    T::decode_version(version, &bytes)
}

/// Passes encoded bytes through a batch store.
#[derive(Default)]
struct RawBytes(AlignedVec);

impl Codec for RawBytes {
    fn encode(&self) -> Result<AlignedVec> {
        Ok(copy_aligned(&self.0))
    }

    fn decode(bytes: &AlignedVec) -> Result<Self> {
        Ok(Self(copy_aligned(bytes)))
    }
}

const STANCES: [surmise_extract::Stance; 4] = {
    use surmise_extract::Stance::*;
    [Asserted, Speculative, Investigated, Denied]
};
const EFFECTS: [Option<surmise_extract::Effect>; 3] = {
    use surmise_extract::Effect::*;
    [None, Some(Increases), Some(Decreases)]
};

impl Convert for surmise_extract::SentenceScore {
    type Record = extractors_v2::SentenceScore;

    fn into_record(self) -> Self::Record {
        Self::Record {
            logit: self.logit,
            stance: STANCES.iter().position(|stance| *stance == self.stance).unwrap_or(0) as u8,
            effect: EFFECTS.iter().position(|effect| *effect == self.effect).unwrap_or(0) as u8,
            refutes: self.refutes,
        }
    }

    fn from_record(Self::Record { logit, stance, effect, refutes }: Self::Record) -> Self {
        let stance = STANCES.get(usize::from(stance)).copied().unwrap_or_default();
        Self { logit, stance, effect: EFFECTS.get(usize::from(effect)).copied().flatten(), refutes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn record_is_read_with_or_without_its_version_and_rejected_if_newer() {
        let articles = vec![Article::from_passages("a", &["One. Two."]).unwrap()];
        let version_1 = v1::Article {
            id: "a".into(),
            text: "One. Two.".into(),
            sentences: articles[0].sentences.clone().into_record(),
            is_annotated: false,
            mentions: Vec::new(),
            concepts: Vec::new(),
            type_mappings: Vec::new(),
            parse: Vec::new(),
        };
        let body = vec![version_1].encode().unwrap();
        assert_eq!(Vec::<Article>::from_bytes(&body).unwrap(), articles);
        let metadata = serde_json::from_str(r#"{"journal": "Fen Notes"}"#).unwrap();
        let articles = vec![Article { date: Some("2019-03".into()), metadata, ..articles[0].clone() }];
        assert_eq!(Vec::<Article>::from_bytes(&articles.clone().into_bytes().unwrap()).unwrap(), articles);
        let error = Vec::<Article>::from_bytes(&append_version(body, 9)).unwrap_err();
        assert!(error.message().contains("has version 9"), "{error}");
    }
}
