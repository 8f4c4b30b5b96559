//! CoNLL-U: a line for each word with its part of speech and its head, and a blank line after each sentence.

use std::io::BufRead;

use surmise_common::{Error, Result};

use super::{ArticleEntry, ArticleSink, MAX_BYTES, for_each_line, size_limit_error};
use crate::article::{Article, Span, Token};

struct Document {
    article: Article,
    first_line: u64,
    /// The index of the current sentence's first word.
    sentence_start: usize,
    /// The last word index and the shared span of the current multiword token.
    multiword_token: Option<(usize, Span)>,
    space_before: bool,
}

pub(super) fn read_conllu(input: &mut dyn BufRead, sink: ArticleSink) -> Result<()> {
    let mut document: Option<Document> = None;
    let mut skipping = false;
    let mut process_line = |line_number: u64, line: Option<&str>| {
        let id = line.and_then(parse_document_id);
        let result = match (&mut document, line) {
            (Some(document), Some(line)) if id.is_none() && !line.trim().is_empty() => document.parse_token_line(line),
            (Some(document), _) => document.end_sentence(),
            (None, Some(line)) if !skipping && !line.starts_with('#') && !line.trim().is_empty() => {
                Err(Error::data("this word belongs to no article. Put `# newdoc id = ...` before it"))
            }
            (None, _) => Ok(()),
        };
        if let Err(error) = result {
            (document, skipping) = (None, true);
            sink(ArticleEntry::new(line_number, Err(error)))?;
        }
        if (id.is_some() || line.is_none())
            && let Some(finished) = std::mem::replace(&mut document, id.map(|id| Document::new(id, line_number)))
        {
            sink(ArticleEntry::new(finished.first_line, Ok(finished.article)))?;
        }
        Ok(())
    };
    let mut last = 0;
    for_each_line(input, |line_number, line| {
        last = line_number;
        process_line(line_number, Some(line))
    })?;
    process_line(last, None)
}

fn parse_document_id(line: &str) -> Option<&str> {
    let (key, id) = line.strip_prefix('#')?.split_once('=')?;
    (matches!(key.trim(), "newdoc id" | "newdoc_id") && !id.trim().is_empty()).then_some(id.trim())
}

impl Document {
    fn new(id: &str, first_line: u64) -> Self {
        let article = Article { id: id.to_owned(), ..Article::default() };
        Self { article, first_line, sentence_start: 0, multiword_token: None, space_before: false }
    }

    fn parse_token_line(&mut self, line: &str) -> Result<()> {
        if line.starts_with('#') {
            return Ok(());
        } else if self.article.text.len() > MAX_BYTES {
            return Err(size_limit_error("the article"));
        }
        let fields: Vec<&str> = line.split('\t').collect();
        let [id, form, _, universal, specific, _, head, relation, _, misc] = fields[..] else {
            return Err(Error::data(format!("a word needs 10 tab-separated fields, not {}", fields.len())));
        };
        let parse_index = |text: &str| {
            let index_error =
                |_| Error::data(format!("`{text}` is not a word index. Check the first and seventh fields"));
            text.parse::<u16>().map(usize::from).map_err(index_error)
        };
        if id.contains('.') {
            return Ok(());
        }
        if let Some((_, last)) = id.split_once('-') {
            self.multiword_token = Some((parse_index(last)?, self.append_form(form, misc)));
            return Ok(());
        }
        let position = self.article.parse.len() - self.sentence_start + 1;
        if parse_index(id)? != position {
            return Err(Error::data(format!("word {position} is numbered {id}. End each sentence with a blank line")));
        }
        let span = match self.multiword_token {
            Some((last, span)) if position <= last => span,
            _ => self.append_form(form, misc),
        };
        let head = if head == "_" { None } else { parse_index(head)?.checked_sub(1) };
        self.article.parse.push(Token {
            span,
            pos: if universal == "_" { specific } else { universal }.to_owned(),
            head: head.map(|head| (self.sentence_start + head) as u32),
            relation: relation.to_owned(),
        });
        Ok(())
    }

    fn append_form(&mut self, form: &str, misc: &str) -> Span {
        let text = &mut self.article.text;
        if std::mem::replace(&mut self.space_before, !misc.contains("SpaceAfter=No")) {
            text.push(' ');
        }
        text.push_str(form);
        Span::new(text.len() - form.len(), text.len())
    }

    fn end_sentence(&mut self) -> Result<()> {
        let Article { parse, sentences, .. } = &mut self.article;
        let words = &parse[self.sentence_start..];
        if words.iter().any(|word| word.head.is_some_and(|head| head as usize >= parse.len())) {
            return Err(Error::data("a word of the sentence that ends here has a head beyond its last word"));
        }
        if let (Some(first), Some(last)) = (words.first(), words.last()) {
            sentences.push(Span { start: first.span.start, end: last.span.end });
        }
        (self.sentence_start, self.multiword_token) = (parse.len(), None);
        Ok(())
    }
}
