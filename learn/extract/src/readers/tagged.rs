//! The formats with a tag at the start of each field: MEDLINE (PubMed's text format and `.nbib`) and RIS.

use std::io::BufRead;

use surmise_common::{Error, MAX_RECORD_BYTES, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::citation::{Citation, format_pmc_id};
use super::{ArticleEntry, ArticleSink, for_each_line, size_limit_error};
use crate::Article;

/// A shorter number in RIS's `ID` is a reference manager's own, and differs in meaning from file to file.
const MIN_GLOBAL_ID_DIGITS: usize = 7;

struct Field {
    tag: String,
    value: String,
}

#[derive(Default)]
struct TaggedRecord {
    first_line: u64,
    fields: Vec<Field>,
    byte_count: usize,
    /// The first malformed line, if any.
    error: Option<ArticleEntry>,
}

impl TaggedRecord {
    fn push_field(&mut self, line_number: u64, (tag, value): (&str, &str)) {
        if self.fields.is_empty() {
            self.first_line = line_number;
        }
        self.byte_count += size_of::<Field>() + value.len();
        self.fields.push(Field { tag: tag.to_owned(), value: value.to_owned() });
    }

    fn continue_field(&mut self, line: &str) {
        if let Some(field) = self.fields.last_mut() {
            field.value.extend([" ", line.trim()]);
            self.byte_count += line.len();
        }
    }

    fn set_error(&mut self, line_number: u64, message: &str) {
        self.error.get_or_insert_with(|| ArticleEntry::new(line_number, Err(Error::data(message))));
    }

    fn check_size(&self, line_number: u64) -> Result<()> {
        match self.byte_count {
            ..=MAX_RECORD_BYTES => Ok(()),
            _ => Err(size_limit_error("the record").at(format_args!("line {line_number}"))),
        }
    }

    /// Passes the record to `sink` unless it is empty, and starts another.
    fn finish(&mut self, convert: fn(&Self) -> Result<Article>, sink: ArticleSink) -> Result<()> {
        let mut record = std::mem::take(self);
        match record.error.take() {
            Some(error) => sink(error),
            None if record.fields.is_empty() => Ok(()),
            None => sink(ArticleEntry::new(record.first_line, convert(&record))),
        }
    }

    fn iter_values<'a>(&'a self, tags: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.fields.iter().filter(|field| tags.contains(&&*field.tag)).map(|field| field.value.trim())
    }

    /// Returns the first value of the first of `tags` that has one, or the empty string.
    fn get_value<'a>(&'a self, tags: &'a [&str]) -> &'a str {
        tags.chunks(1).flat_map(|tag| self.iter_values(tag)).find(|value| !value.is_empty()).unwrap_or_default()
    }
}

/// Splits a line such as `TI  - A title` into its tag and value.
fn parse_field(line: &str) -> Option<(&str, &str)> {
    // A record that was pasted from a web page may have no-break spaces and dashes.
    let (padded_tag, value) = line.split_once(['-', '–'])?;
    let tag = padded_tag.trim_end();
    let is_tag = (2..=4).contains(&tag.len())
        && tag.starts_with(|c: char| c.is_ascii_uppercase())
        && tag.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    (is_tag
        && (3..=4).contains(&padded_tag.chars().count())
        && (value.is_empty() || value.starts_with(char::is_whitespace)))
    .then_some((tag, value))
}

pub(super) fn read_medline(input: &mut dyn BufRead, sink: ArticleSink) -> Result<()> {
    let mut record = TaggedRecord::default();
    for_each_line(input, |line_number, line| {
        match parse_field(line) {
            Some(field) => {
                if field.0 == "PMID" {
                    record.finish(convert_medline, sink)?;
                }
                // A record that has lost its first line must not add its title to the record before it.
                if field.0 == "TI" && !record.get_value(&["TI"]).is_empty() {
                    record.set_error(line_number, "this is a second title. Each record must begin with `PMID- `");
                }
                record.push_field(line_number, field);
            }
            None if line.trim().is_empty() => {}
            None if line.starts_with([' ', '\t']) && !record.fields.is_empty() => record.continue_field(line),
            None => {
                record.set_error(line_number, "this line has no MEDLINE tag, such as `TI  - `, and is not indented")
            }
        }
        record.check_size(line_number)
    })?;
    record.finish(convert_medline, sink)
}

fn convert_medline(record: &TaggedRecord) -> Result<Article> {
    let mut citation = Citation::default();
    record.get_value(&["PMID"]).clone_into(&mut citation.id);
    citation.push_passage(record.get_value(&["TI", "TT", "BTI"]));
    citation.push_passage(record.get_value(&["AB", "OAB"]));
    citation.set_date(record.get_value(&["DP", "DEP"]));
    citation.set_field("journal", record.get_value(&["JT", "TA"]));
    for (key, tag) in [("book", "BTI"), ("volume", "VI"), ("issue", "IP"), ("pages", "PG"), ("language", "LA")] {
        citation.set_field(key, record.get_value(&[tag]));
    }
    citation
        .set_field("doi", record.iter_values(&["AID", "LID"]).find_map(|id| id.strip_suffix("[doi]")).unwrap_or(""));
    citation.set_field("pmcid", record.get_value(&["PMC"]));
    citation.set_list("authors", record.iter_values(&["AU", "CN"]));
    citation.set_list("publication_types", record.iter_values(&["PT"]));
    // `*Asthma/genetics` is the descriptor `Asthma`, as a major topic and with a qualifier.
    let descriptors =
        record.iter_values(&["MH"]).filter_map(|heading| heading.trim_start_matches('*').split('/').next());
    citation.set_list("mesh", descriptors);
    citation.set_list("keywords", record.iter_values(&["OT"]));
    citation.into_article("`PMID- ` line")
}

pub(super) fn read_ris(input: &mut dyn BufRead, sink: ArticleSink) -> Result<()> {
    const UNTERMINATED: &str = "the record that begins here has no `ER  - ` line at its end";
    let mut record = TaggedRecord::default();
    for_each_line(input, |line_number, line| {
        // Exports are often concatenated, each with its byte-order mark.
        match parse_field(line.trim_start_matches('\u{feff}')).filter(|(tag, _)| tag.len() == 2) {
            Some(("ER", _)) => record.finish(convert_ris, sink)?,
            Some(field @ ("TY", _)) => {
                if !record.fields.is_empty() {
                    record.set_error(record.first_line, UNTERMINATED);
                }
                record.finish(convert_ris, sink)?;
                record.push_field(line_number, field);
            }
            Some(_) if record.fields.is_empty() => {
                record.set_error(line_number, "this field is outside a record. Each record must begin with `TY  - `");
            }
            Some(field) => record.push_field(line_number, field),
            // Some exports put a number or a note before each record. `continue_field` ignores those.
            None => match record.fields.last() {
                Some(field) if field.tag == "KW" => record.push_field(line_number, ("KW", line)),
                _ => record.continue_field(line),
            },
        }
        record.check_size(line_number)
    })?;
    if !record.fields.is_empty() {
        record.set_error(record.first_line, UNTERMINATED);
    }
    record.finish(convert_ris, sink)
}

fn convert_ris(record: &TaggedRecord) -> Result<Article> {
    let mut citation = Citation::default();
    let title = record.get_value(&["TI", "T1", "CT", "BT"]);
    citation.push_passage(title);
    let abstract_tags = if record.get_value(&["AB"]).is_empty() { &["N2"] } else { &["AB"] };
    record.iter_values(abstract_tags).for_each(|paragraph| citation.push_passage(paragraph));
    // `DA` is more precise than `PY`, but may have no year.
    [&["DA"], &["PY"], &["Y1"]].into_iter().for_each(|tag| citation.set_date(record.get_value(tag)));
    citation.set_field("journal", record.get_value(&["JF", "T2", "JO", "JA", "J2"]));
    for (key, tag) in [("volume", "VL"), ("issue", "IS"), ("language", "LA"), ("doi", "DO"), ("url", "UR")] {
        citation.set_field(key, record.get_value(&[tag]));
    }
    let pages = [record.get_value(&["SP"]), record.get_value(&["EP"])].join("-");
    citation.set_field("pages", pages.trim_matches('-'));
    let pmcid = record.iter_values(&["C2", "U2"]).find(|id| id.starts_with("PMC"));
    citation.set_field("pmcid", &format_pmc_id(pmcid.unwrap_or_default()));
    citation.set_list("authors", record.iter_values(&["AU", "A1"]));
    citation.set_list("publication_types", record.iter_values(&["TY"]));
    citation.set_list("keywords", record.iter_values(&["KW"]));
    citation.id = find_ris_id(record).unwrap_or_else(|| {
        let content = [title, record.get_value(abstract_tags), record.get_value(&["AU", "A1"])].join("\n");
        format!("ris:{:016x}", xxh3_64(content.as_bytes()))
    });
    citation.into_article("id")
}

/// Returns the PMID, or else the DOI or another id. The accession number of another database is never taken for a PMID.
fn find_ris_id(record: &TaggedRecord) -> Option<String> {
    let is_number = |id: &&str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit());
    let (database, accession) = (record.get_value(&["DB", "DP"]), record.get_value(&["AN"]));
    let lowercase_database = database.to_lowercase();
    let is_pubmed =
        database.is_empty() || ["pubmed", "medline", "nlm"].iter().any(|name| lowercase_database.contains(name));
    let linked_pmids = record.iter_values(&["UR", "L2"]).filter_map(|url| {
        let (_, id) = url.split_once("pubmed.ncbi.nlm.nih.gov/").or_else(|| url.split_once("/pubmed/"))?;
        Some(id.trim_end_matches('/'))
    });
    let scopus_pmid = (lowercase_database == "scopus").then(|| record.get_value(&["C2"]));
    let mut pmids = (is_pubmed.then_some(accession).into_iter())
        .chain(record.iter_values(&["PM"]))
        .chain(scopus_pmid)
        .chain(linked_pmids);
    let is_global = |id: &&str| !id.is_empty() && (!is_number(id) || id.len() >= MIN_GLOBAL_ID_DIGITS);
    (pmids.find(is_number).or(Some(record.get_value(&["DO"])).filter(|doi| !doi.is_empty())).map(str::to_owned))
        .or_else(|| (!accession.is_empty()).then(|| [database, accession].join(":").trim_start_matches(':').to_owned()))
        .or_else(|| Some(record.get_value(&["ID"])).filter(is_global).map(str::to_owned))
}
