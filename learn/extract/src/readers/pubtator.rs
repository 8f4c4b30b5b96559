//! The PubTator format, and PubTator's conventions for mention types and concept ids, which its BioC exports share.

use std::io::BufRead;

use surmise_common::{Error, Result};

use super::builder::ArticleBuilder;
use super::{ArticleEntry, ArticleSink, for_each_line};

/// Returns the node labels that `entity_type` maps to by default, besides the label of the same name.
pub(crate) fn get_default_labels(entity_type: &str) -> &'static [&'static str] {
    match entity_type {
        "GeneOrGeneProduct" => &["Gene"],
        "DiseaseOrPhenotypicFeature" => &["Disease"],
        "Chemical" | "ChemicalEntity" => &["Compound", "Chemical"],
        "OrganismTaxon" => &["Species"],
        _ => &[],
    }
}

/// Returns the ids in a mention's id `field`; one empty id if there are none.
pub(super) fn parse_concept_ids<'a>(entity_type: &str, field: &'a str) -> Vec<&'a str> {
    // The id of a sequence variant has these separators inside it.
    let is_variant = ["Variant", "Mutation", "Change", "SNP"].iter().any(|suffix| entity_type.ends_with(suffix));
    let ids: Vec<&str> = field
        .split(|character| !is_variant && matches!(character, ';' | ',' | '|'))
        .map(|id| id.split_once("(Tax:").map_or(id, |(id, _)| id).trim())
        .filter(|id| !matches!(*id, "" | "-" | "-1" | "None"))
        .collect();
    if ids.is_empty() { vec![""] } else { ids }
}

enum ParserState {
    Idle,
    Reading {
        builder: Box<ArticleBuilder>,
        first_line: u64,
        has_annotations: bool,
    },
    /// Skipping the remaining lines of a malformed article.
    Skipping {
        id: String,
    },
}

pub(super) fn read_pubtator(input: &mut dyn BufRead, sink: ArticleSink) -> Result<()> {
    let mut state = ParserState::Idle;
    for_each_line(input, |line_number, line| {
        let passage = parse_passage_line(line);
        let starts_new_article = passage.is_some_and(|(id, section, _)| match &state {
            ParserState::Idle => false,
            ParserState::Reading { builder, .. } => section == "t" || id != builder.id(),
            ParserState::Skipping { id: skipped } => section == "t" || id != skipped,
        });
        if line.trim().is_empty() || starts_new_article {
            finish_article(std::mem::replace(&mut state, ParserState::Idle), sink)?;
        }
        if line.trim().is_empty() {
            return Ok(());
        }
        if let Err(error) = process_line(&mut state, line_number, line, passage) {
            state = ParserState::Skipping { id: line.split(['|', '\t']).next().unwrap_or("").to_owned() };
            sink(ArticleEntry::new(line_number, Err(error)))?;
        }
        Ok(())
    })?;
    finish_article(state, sink)
}

fn finish_article(state: ParserState, sink: ArticleSink) -> Result<()> {
    match state {
        ParserState::Reading { builder, first_line, .. } => sink(builder.finish(first_line, Vec::new())),
        ParserState::Idle | ParserState::Skipping { .. } => Ok(()),
    }
}

/// Returns the id, section and text of a line such as `12|t|A title`.
fn parse_passage_line(line: &str) -> Option<(&str, &str, &str)> {
    let (id, rest) = line.split_once('|')?;
    let (section, text) = rest.split_once('|')?;
    // The passages of a full text are named by their types, such as `title_1`.
    let is_section = !section.is_empty() && section.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (!id.trim().is_empty() && !id.contains('\t') && is_section).then_some((id, section, text))
}

fn process_line(
    state: &mut ParserState,
    line_number: u64,
    line: &str,
    passage: Option<(&str, &str, &str)>,
) -> Result<()> {
    match (&mut *state, passage) {
        (ParserState::Skipping { .. }, _) => Ok(()),
        (ParserState::Idle, Some((id, "t" | "title" | "front", title))) => {
            let mut builder = Box::new(ArticleBuilder::new(id));
            builder.append_passage(title)?;
            *state = ParserState::Reading { builder, first_line: line_number, has_annotations: false };
            Ok(())
        }
        (ParserState::Idle, _) => Err(Error::data("an article must begin with its title, as `id|t|title`")),
        (ParserState::Reading { has_annotations: true, .. }, Some(_)) => {
            Err(Error::data("the abstract follows a mention. Put it right after the title"))
        }
        (ParserState::Reading { builder, .. }, Some((_, "ref" | "table", text))) => {
            builder.append_omitted_passage(text)
        }
        (ParserState::Reading { builder, .. }, Some((_, _, text))) => builder.append_passage(text).map(drop),
        (ParserState::Reading { builder, has_annotations, .. }, None) => {
            *has_annotations = true;
            parse_annotation(builder, line)
        }
    }
}

fn parse_annotation(builder: &mut ArticleBuilder, line: &str) -> Result<()> {
    const LAYOUT: &str = "A mention has the tab-separated fields id, start, end, text, type and concept";
    let fields: Vec<&str> = line.split('\t').collect();
    let [id, start, end, rest @ ..] = &fields[..] else {
        return Err(Error::data(format!("this is neither a title, an abstract nor a mention. {LAYOUT}")));
    };
    if *id != builder.id() {
        let article = builder.id();
        return Err(Error::data(format!("a line of article `{id}` is inside article `{article}`. Move or correct it")));
    }
    let (start, end) = match (start.trim().parse::<usize>(), end.trim().parse::<usize>()) {
        (Ok(start), Ok(end)) if start < end => (start, end),
        // A relation line has its type in the `start` field, and fewer fields than a mention.
        (Err(_), _) if start.starts_with(char::is_alphabetic) && matches!(rest.len(), 1 | 2) => return Ok(()),
        (Err(_), Err(_)) if start.starts_with(char::is_alphabetic) && end.contains([':', '|']) => return Ok(()),
        _ => return Err(Error::data(format!("`{start}` and `{end}` are not valid start and end offsets. {LAYOUT}"))),
    };
    let [mention_text, entity_type, ids @ ..] = rest else {
        return Err(Error::data(format!("the mention has only {} fields. {LAYOUT}", fields.len())));
    };
    if builder.is_omitted(start) {
        return Ok(());
    }
    let span = builder.locate_mention(builder.get_full_span(), start, end, mention_text);
    builder.add_mention(span, entity_type.trim(), ids.first().unwrap_or(&""));
    Ok(())
}
