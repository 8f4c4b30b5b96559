//! The hash in the keys of stored stages: XXH3-64 of an encoding that docs/format.md specifies.
//!
//! `std::hash::Hash` must not replace it, because its bytes may differ between compilers and platforms.

use surmise_extract::{Article, Candidate, Candidates, Concept, LinkedMention, Mention, Sentence, Span, Token};
use xxhash_rust::xxh3::Xxh3Default;

/// A value with a specified encoding.
pub(crate) trait Fingerprint {
    fn write_to(&self, hasher: &mut Xxh3Default);
}

pub(crate) fn compute_fingerprint(value: impl Fingerprint) -> u64 {
    let mut hasher = Xxh3Default::new();
    value.write_to(&mut hasher);
    hasher.digest()
}

/// Implements [`Fingerprint`] as the concatenation of the listed fields.
macro_rules! fingerprint_fields {
    ($type:ty $(where $($parameter:ident),*)? { $($field:tt),* }) => {
        impl$(<$($parameter: $crate::fingerprint::Fingerprint),*>)? $crate::fingerprint::Fingerprint for $type {
            fn write_to(&self, hasher: &mut xxhash_rust::xxh3::Xxh3Default) {
                $($crate::fingerprint::Fingerprint::write_to(&self.$field, hasher);)*
            }
        }
    };
}
pub(crate) use fingerprint_fields;

impl Fingerprint for bool {
    fn write_to(&self, hasher: &mut Xxh3Default) {
        hasher.update(&[u8::from(*self)]);
    }
}

impl Fingerprint for u32 {
    fn write_to(&self, hasher: &mut Xxh3Default) {
        hasher.update(&self.to_le_bytes());
    }
}

impl Fingerprint for u64 {
    fn write_to(&self, hasher: &mut Xxh3Default) {
        hasher.update(&self.to_le_bytes());
    }
}

impl Fingerprint for str {
    fn write_to(&self, hasher: &mut Xxh3Default) {
        hasher.update(self.as_bytes());
        // The terminator never occurs in UTF-8.
        hasher.update(&[0xff]);
    }
}

impl Fingerprint for String {
    fn write_to(&self, hasher: &mut Xxh3Default) {
        self.as_str().write_to(hasher);
    }
}

impl<T: Fingerprint> Fingerprint for [T] {
    fn write_to(&self, hasher: &mut Xxh3Default) {
        (self.len() as u64).write_to(hasher);
        self.iter().for_each(|item| item.write_to(hasher));
    }
}

impl<T: Fingerprint, const N: usize> Fingerprint for [T; N] {
    fn write_to(&self, hasher: &mut Xxh3Default) {
        self.as_slice().write_to(hasher);
    }
}

impl<T: Fingerprint> Fingerprint for Vec<T> {
    fn write_to(&self, hasher: &mut Xxh3Default) {
        self.as_slice().write_to(hasher);
    }
}

impl<T: Fingerprint> Fingerprint for Option<T> {
    fn write_to(&self, hasher: &mut Xxh3Default) {
        self.as_slice().write_to(hasher);
    }
}

impl<T: Fingerprint + ?Sized> Fingerprint for &T {
    fn write_to(&self, hasher: &mut Xxh3Default) {
        (**self).write_to(hasher);
    }
}

fingerprint_fields!((A, B) where A, B { 0, 1 });
fingerprint_fields!((A, B, C) where A, B, C { 0, 1, 2 });
fingerprint_fields!((A, B, C, D) where A, B, C, D { 0, 1, 2, 3 });
fingerprint_fields!((A, B, C, D, E) where A, B, C, D, E { 0, 1, 2, 3, 4 });
fingerprint_fields!(Span { start, end });
fingerprint_fields!(Concept { entity_type, id });
fingerprint_fields!(Mention { span, concept });
fingerprint_fields!(Token { span, pos, head, relation });
fingerprint_fields!(Article { id, text, sentences, is_annotated, mentions, concepts, type_mappings, parse });
fingerprint_fields!(LinkedMention { span, node });
fingerprint_fields!(Candidate { sentence, source, target });
fingerprint_fields!(Sentence { article, span, mentions });
fingerprint_fields!(Candidates { sentences, rows });

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fingerprint_hashes_the_specified_bytes() {
        let expected = b"\x07\0\0\0ab\xff\x01\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\0\x01";
        let fingerprint = compute_fingerprint((7u32, "ab", Some(true), None::<u32>, [false, true]));
        assert_eq!(fingerprint, xxhash_rust::xxh3::xxh3_64(expected));
    }
}
