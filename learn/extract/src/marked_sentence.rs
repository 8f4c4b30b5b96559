//! The input of the transformers.

use crate::article::Span;
use crate::candidate_view::{CandidateView, compute_segments};
use crate::masked::find_hyphenated_suffix;

/// A sentence with the spans of a candidate's two mentions.
#[derive(Debug)]
pub(crate) struct MarkedSentence {
    pub text: String,
    pub source: Span,
    pub target: Span,
}

impl MarkedSentence {
    pub fn new(view: &CandidateView) -> Self {
        Self { text: view.text.to_owned(), source: view.source.span, target: view.target.span }
    }

    /// Returns the text before, between and after the mentions.
    #[cfg_attr(not(feature = "encoder"), expect(dead_code, reason = "only the encoder reads segments"))]
    pub fn split_segments(&self) -> [String; 3] {
        let mut mentions = [self.source, self.target];
        let mut segments =
            compute_segments(&self.text, mentions).map(|segment| segment.slice_text(&self.text).to_owned());
        mentions.sort();
        for (segment, mention) in segments[1..].iter_mut().zip(mentions) {
            if let Some(word) = find_hyphenated_suffix(mention.slice_text(&self.text)) {
                segment.insert_str(0, &format!("-{word}"));
            }
        }
        segments
    }

    pub fn estimate_memory_bytes(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }
}
