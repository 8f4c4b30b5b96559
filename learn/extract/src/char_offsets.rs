//! Converts between the byte and character offsets of one text, in logarithmic time.

use crate::article::Span;

/// The offsets just after a character that has several bytes.
#[derive(Clone, Copy, Default)]
struct Checkpoint {
    byte: usize,
    character: usize,
}

/// An index of a text's non-ASCII characters, for converting many offsets.
#[derive(Default)]
pub struct CharOffsets {
    checkpoints: Vec<Checkpoint>,
}

impl CharOffsets {
    /// Indexes `text`.
    pub fn new(text: &str) -> Self {
        let mut offsets = Self::default();
        offsets.append(0, text);
        offsets
    }

    /// Indexes `text`, which starts at the byte `start`. Any text since the previous call must be ASCII.
    pub(crate) fn append(&mut self, start: usize, text: &str) {
        if text.is_ascii() {
            return;
        }
        let characters = text.char_indices().zip(self.to_char_offset(start) + 1..);
        for ((offset, letter), character) in characters.filter(|((_, letter), _)| !letter.is_ascii()) {
            self.checkpoints.push(Checkpoint { byte: start + offset + letter.len_utf8(), character });
        }
    }

    fn find_last(&self, is_before: impl Fn(&Checkpoint) -> bool) -> Checkpoint {
        self.checkpoints[..self.checkpoints.partition_point(is_before)].last().copied().unwrap_or_default()
    }

    /// Returns the number of characters before the offset `byte`.
    pub fn to_char_offset(&self, byte: usize) -> usize {
        let checkpoint = self.find_last(|checkpoint| checkpoint.byte <= byte);
        checkpoint.character + (byte - checkpoint.byte)
    }

    /// Returns the span of the characters `start..end` of `region`, relative to it. `None` if empty or out of bounds.
    pub(crate) fn find_span(&self, region: Span, start: usize, end: usize) -> Option<Span> {
        let first_character = self.to_char_offset(region.start as usize);
        let to_byte_offset = |offset: usize| {
            let character = first_character.checked_add(offset)?;
            let checkpoint = self.find_last(|checkpoint| checkpoint.character <= character);
            checkpoint.byte.checked_add(character - checkpoint.character).filter(|&byte| byte <= region.end as usize)
        };
        let span = Span::new(to_byte_offset(start)?, to_byte_offset(end)?);
        (start < end).then(|| span.relative_to(region))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_equal_those_of_a_scan() {
        let (prefix, passage) = ("é a ", "ßx→y𝛼");
        let (mut offsets, region) = (CharOffsets::new(prefix), Span::new(prefix.len(), prefix.len() + passage.len()));
        offsets.append(prefix.len(), passage);
        for (start, end) in (0..8).flat_map(|start| (0..8).chain([usize::MAX]).map(move |end| (start, end))) {
            assert_eq!(
                offsets.find_span(region, start, end),
                Span::from_char_offsets(passage, start, end),
                "{start}..{end}"
            );
        }
        for (character, (byte, _)) in [prefix, passage].concat().char_indices().enumerate() {
            assert_eq!(offsets.to_char_offset(byte), character);
        }
    }
}
