//! Invariants of every article that a reader accepts.

use surmise_extract::{Format, read_articles};

/// Parses `bytes` as `format`, and panics if a span or an index in an accepted article is out of bounds.
pub fn check_article_invariants(format: Format, mut bytes: &[u8]) {
    let _ = read_articles(format, &mut bytes, &mut |entry| {
        let Ok(article) = entry.article else { return Ok(()) };
        let spans = article.mentions.iter().map(|mention| mention.span).chain(article.parse.iter().map(|token| token.span));
        for span in spans.chain(article.sentences.iter().copied()) {
            assert!(span.slice_text(&article.text).len() <= article.text.len());
        }
        assert!(article.mentions.iter().all(|mention| (mention.concept as usize) < article.concepts.len()));
        assert!(article.parse.iter().filter_map(|token| token.head).all(|head| (head as usize) < article.parse.len()));
        Ok(())
    });
}
