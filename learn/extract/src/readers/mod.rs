//! Streaming readers of literature formats. They hold one article at a time, so a file need not fit in memory.

mod bioc;
mod bioc_json;
mod bioc_xml;
mod builder;
mod citation;
mod conllu;
mod dates;
mod jats;
mod pubmed;
mod pubtator;
mod tagged;
mod xml;

use std::io::{self, BufRead, Read};

use surmise_common::{Error, ErrorKind, MAX_RECORD_BYTES, Result};

use crate::Article;
pub(crate) use builder::ArticleBuilder;
pub use dates::normalize_date;
pub(crate) use pubtator::get_default_labels;

/// The maximum size in bytes of an article's text or a line.
const MAX_BYTES: usize = MAX_RECORD_BYTES;

fn size_limit_error(subject: &str) -> Error {
    Error::new(ErrorKind::Limit, format!("{subject} is longer than 64 MiB. Split it into several articles"))
}

/// A format of article files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `id|t|title`, `id|a|abstract`, then a line for each mention.
    PubTator,
    /// BioC in JSON: a collection, a list of documents, or one on each line.
    BiocJson,
    /// BioC XML, PubMed XML or JATS, as its elements show.
    Xml,
    /// PubMed's text format, with fields such as `PMID- 1`.
    Medline,
    /// The format of reference managers, with records from `TY  -` to `ER  -`.
    Ris,
    /// Dependency parses, with `# newdoc id = ...` before each article.
    Conllu,
}

/// One article of a file, or its parse error.
#[derive(Debug)]
pub struct ArticleEntry {
    /// The line number of the error, or else of a line of the article.
    pub line: u64,
    /// The article.
    pub article: Result<Article>,
    /// The number of mentions dropped because their offsets do not match their text.
    pub misaligned_count: usize,
    /// Whether the file withdraws the article, of which only the id is set.
    pub is_deletion: bool,
}

impl ArticleEntry {
    fn new(line: u64, article: Result<Article>) -> Self {
        Self { line, article, misaligned_count: 0, is_deletion: false }
    }

    fn for_deletion(line: u64, id: &str) -> Self {
        Self { is_deletion: true, ..Self::new(line, Ok(Article { id: id.to_owned(), ..Article::default() })) }
    }
}

/// Receives each entry. Returning an error aborts the read.
pub type ArticleSink<'a> = &'a mut dyn FnMut(ArticleEntry) -> Result<()>;

/// Passes each article of `input` to `sink`. Recoverable errors are passed to `sink` as well; any other error is
/// returned, with its line number.
pub fn read_articles(format: Format, input: &mut dyn BufRead, sink: ArticleSink) -> Result<()> {
    match format {
        Format::PubTator => pubtator::read_pubtator(input, sink),
        Format::BiocJson => bioc_json::read_bioc_json(input, sink),
        Format::Xml => xml::read_xml(input, sink),
        Format::Medline => tagged::read_medline(input, sink),
        Format::Ris => tagged::read_ris(input, sink),
        Format::Conllu => conllu::read_conllu(input, sink),
    }
}

/// Calls `visit` with the number and text of each line.
fn for_each_line(input: &mut dyn BufRead, mut visit: impl FnMut(u64, &str) -> Result<()>) -> Result<()> {
    let mut line = String::new();
    for number in 1.. {
        line.clear();
        let at_line = |error: Error| Err(error.at(format_args!("line {number}")));
        match input.take(MAX_BYTES as u64).read_line(&mut line) {
            Ok(0) => break,
            Ok(MAX_BYTES) => return at_line(size_limit_error("the line")),
            // A file without any line feed may end its lines with carriage returns.
            Ok(_) if number == 1 && !line.ends_with('\n') => {
                return (1..).zip(line.split('\r')).try_for_each(|(number, line)| visit(number, line));
            }
            Ok(_) => visit(number, line.trim_end_matches(['\n', '\r']))?,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                return at_line(Error::data(
                    "this is not UTF-8. Save the file as UTF-8, or name its encoding in OPTIONS",
                ));
            }
            Err(error) => return at_line(error.into()),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
