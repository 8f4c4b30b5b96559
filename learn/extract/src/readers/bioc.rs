//! The BioC document model, shared by the JSON and XML readers, and its conversion to an article.
//!
//! An annotation with a `pos` or `tag` infon is a word of a parse. A relation with a `dependency` infon links two.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use surmise_common::{Error, Result};

use super::ArticleEntry;
use super::builder::ArticleBuilder;
use super::citation::format_pmc_id;
use super::dates::normalize_date;
use crate::article::{Article, Span, Token};

/// The infons that hold a concept id, by priority and in any case.
const CONCEPT_ID_KEYS: [&str; 17] = [
    "identifier",
    "MESH",
    "NCBI Gene",
    "concept_id",
    "NCBI Taxonomy",
    "NCBI Species",
    "OMIM",
    "CVCL",
    "Cellosaurus",
    "tmVar",
    "CHEBI",
    "dbSNP",
    "UniProt",
    "cui",
    "concept",
    "normalized_id",
    "id",
];
/// The infons of a passage that describe it, and not its article.
const PASSAGE_INFON_KEYS: [&str; 3] = ["type", "section_type", "section"];

pub(super) type Infons = FxHashMap<String, Value>;

/// A document, a passage or a sentence: they have nearly the same fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Part {
    pub id: Value,
    /// PubTator 3 adds these four fields to a document in JSON.
    pub pmid: Value,
    pub pmcid: Value,
    pub date: Value,
    pub journal: Value,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub infons: Infons,
    pub offset: usize,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub text: String,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub passages: Vec<Part>,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub sentences: Vec<Part>,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub annotations: Vec<Annotation>,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub relations: Vec<Relation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Annotation {
    pub id: Value,
    pub infons: Infons,
    #[serde(deserialize_with = "deserialize_or_default")]
    pub text: String,
    pub locations: Vec<Location>,
}

#[derive(Deserialize)]
pub(super) struct Location {
    pub offset: usize,
    pub length: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Relation {
    pub infons: Infons,
    pub nodes: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    pub refid: Value,
    pub role: Value,
}

fn deserialize_or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// Converts a string or a number to text: BioC producers use either for ids.
fn value_to_string(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn find_infon(infons: &Infons, keys: &[&str]) -> Option<String> {
    keys.iter().find_map(|key| value_to_string(infons.get(*key)?))
}

pub(super) fn build_entry(document: Result<Part>, line: u64) -> ArticleEntry {
    let entry = document.and_then(|document| convert_document(&document, line));
    entry.unwrap_or_else(|error| ArticleEntry::new(line, Err(error)))
}

fn convert_document(document: &Part, line: u64) -> Result<ArticleEntry> {
    let id = find_article_id(document).ok_or_else(|| Error::data("the document has no id. Add an `id` field"))?;
    let mut builder = ArticleBuilder::new(&id);
    let mut regions = Vec::new();
    for passage in &document.passages {
        let has_text = !passage.text.is_empty() || passage.sentences.is_empty();
        for part in if has_text { std::slice::from_ref(passage) } else { &passage.sentences } {
            let span = (!is_omitted(passage)).then(|| builder.append_passage(&part.text)).transpose()?;
            regions.push(Region { offset: part.offset, span });
        }
    }
    let regions = RegionIndex::new(regions);
    let passages = document.passages.iter().filter(|passage| !is_omitted(passage));
    let passages = passages.flat_map(|passage| std::iter::once(passage).chain(&passage.sentences));
    let mut parse = Vec::new();
    for part in passages.chain([document]) {
        let mut words = FxHashMap::default();
        for annotation in &part.annotations {
            if std::ptr::eq(part, document) && regions.is_omitted(annotation) {
                continue;
            }
            let span = locate_annotation(&builder, &regions, part, annotation)?;
            if let (Some(pos), Some(span)) = (find_infon(&annotation.infons, &["pos", "tag"]), span) {
                words.insert(value_to_string(&annotation.id), parse.len());
                parse.push(Token { span, pos, head: None, relation: String::new() });
            } else if let Some(entity_type) = find_infon(&annotation.infons, &["type"]) {
                builder.add_mention(span, &entity_type, &find_concept_id(&annotation.infons).unwrap_or_default());
            }
        }
        for relation in &part.relations {
            let word = |roles: &[&str]| {
                let node = relation.nodes.iter().find(|node| roles.iter().any(|role| node.role == **role))?;
                words.get(&value_to_string(&node.refid)).copied()
            };
            let endpoints = word(&["governor", "head"]).zip(word(&["dependent", "dependant"]));
            if let (Some(name), Some((head, dependent))) = (find_infon(&relation.infons, &["dependency"]), endpoints) {
                (parse[dependent].head, parse[dependent].relation) = (Some(head as u32), name);
            }
        }
    }
    let entry = builder.finish(line, sort_tokens(parse));
    Ok(ArticleEntry { article: entry.article.map(|article| add_metadata(article, document)), ..entry })
}

/// Returns the PMID if there is one: a full text is numbered by PMC, but is the same article as its PubMed abstract.
fn find_article_id(document: &Part) -> Option<String> {
    let find_field = |key: &str| iter_article_infons(document).find_map(|infons| find_infon(infons, &[key]));
    let pmid = find_field("article-id_pmid").or_else(|| value_to_string(&document.pmid));
    pmid.filter(|pmid| pmid != "0" && pmid != "None").or_else(|| {
        let id = value_to_string(&document.id)?;
        let pmcid = find_field("article-id_pmc").or_else(|| value_to_string(&document.pmcid));
        Some(pmcid.map(|pmcid| format_pmc_id(&pmcid)).filter(|pmcid| *pmcid == format_pmc_id(&id)).unwrap_or(id))
    })
}

/// Iterates over the infons that may describe the whole article: its own, and those of its title.
fn iter_article_infons(document: &Part) -> impl Iterator<Item = &Infons> {
    std::iter::once(document).chain(document.passages.first()).map(|part| &part.infons)
}

fn add_metadata(article: Article, document: &Part) -> Article {
    let mut fields = std::collections::BTreeMap::new();
    for (key, value) in iter_article_infons(document).flatten() {
        let key = key.strip_prefix("article-id_").map_or(&**key, |key| if key == "pmc" { "pmcid" } else { key });
        fields.extend(value_to_string(value).filter(|_| !PASSAGE_INFON_KEYS.contains(&key)).map(|text| (key, text)));
    }
    // PubTator appends the date, volume and pages to the journal: `J Fen; 1992 Apr; 117(2)`.
    let source = fields.remove("journal").unwrap_or_default();
    let (journal, issue) = source.split_once(';').unwrap_or((&source, ""));
    let issue_date = issue.split([';', '.']).next().map(str::to_owned);
    let dates = [value_to_string(&document.date), fields.remove("date"), issue_date, fields.get("year").cloned()];
    let journal = value_to_string(&document.journal).or_else(|| value_to_string(&journal.into()));
    fields.extend(journal.map(|journal| ("journal", journal)));
    let pmcid = fields.remove("pmcid").or_else(|| value_to_string(&document.pmcid));
    fields.extend(pmcid.map(|pmcid| ("pmcid", format_pmc_id(&pmcid))));
    let to_json = |key: &str, text: String| match key {
        "authors" => text.split(',').map(str::trim).filter(|author| !author.is_empty()).collect(),
        _ => Value::from(text),
    };
    let metadata =
        serde_json::Map::from_iter(fields.into_iter().map(|(key, text)| (key.to_owned(), to_json(key, text))));
    Article { date: dates.iter().flatten().find_map(|date| normalize_date(date)), metadata: metadata.into(), ..article }
}

/// Returns whether `passage` is a reference, which is another article's claim, or a table, which has no sentences.
fn is_omitted(passage: &Part) -> bool {
    let mut types = PASSAGE_INFON_KEYS.iter().filter_map(|key| passage.infons.get(*key)?.as_str());
    types.any(|found| ["ref", "references", "table"].iter().any(|omitted| omitted.eq_ignore_ascii_case(found)))
}

fn find_concept_id(infons: &Infons) -> Option<String> {
    CONCEPT_ID_KEYS.iter().find_map(|key| {
        let id = value_to_string(infons.iter().find(|(found, _)| found.eq_ignore_ascii_case(key))?.1)?;
        // These vocabularies' numbers carry a prefix everywhere else.
        let needs_prefix = matches!(*key, "OMIM" | "CHEBI") && id.bytes().all(|byte| byte.is_ascii_digit());
        Some(if needs_prefix { format!("{key}:{id}") } else { id })
    })
}

fn locate_annotation(
    builder: &ArticleBuilder,
    regions: &RegionIndex,
    owner: &Part,
    annotation: &Annotation,
) -> Result<Option<Span>> {
    let Some(Location { offset, length }) = annotation.locations.first() else {
        return Err(Error::data(format!(
            "the annotation `{}` has no location. Add an offset and a length",
            annotation.text
        )));
    };
    // The text of a discontinuous mention differs from the text at its first location.
    let mention_text = if annotation.locations.len() == 1 { annotation.text.as_str() } else { "" };
    let owner_regions = regions.by_offset.get(&owner.offset).filter(|_| !owner.text.is_empty()).into_iter().flatten();
    Ok(owner_regions.chain(regions.find_enclosing(*offset)).find_map(|region| {
        let start = offset.checked_sub(region.offset)?;
        builder.locate_mention(region.span?, start, start.saturating_add(*length), mention_text)
    }))
}

/// The text of a passage or sentence.
#[derive(Clone, Copy)]
struct Region {
    /// Its offset as the file declares it. Offsets may be out of order or repeated.
    offset: usize,
    /// `None` if the text is omitted.
    span: Option<Span>,
}

struct RegionIndex {
    by_offset: FxHashMap<usize, Vec<Region>>,
    /// The regions whose offset is below that of all later ones.
    ascending: Vec<Region>,
}

impl RegionIndex {
    fn new(regions: Vec<Region>) -> Self {
        let mut index = Self { by_offset: FxHashMap::default(), ascending: Vec::new() };
        for region in regions {
            index.by_offset.entry(region.offset).or_default().push(region);
            index.ascending.truncate(index.ascending.partition_point(|earlier| earlier.offset < region.offset));
            index.ascending.push(region);
        }
        index
    }

    fn is_omitted(&self, annotation: &Annotation) -> bool {
        let region = annotation.locations.first().and_then(|location| self.find_enclosing(location.offset));
        region.is_some_and(|region| region.span.is_none())
    }

    /// Returns the last region that starts at or before `offset`.
    fn find_enclosing(&self, offset: usize) -> Option<&Region> {
        self.ascending[..self.ascending.partition_point(|region| region.offset <= offset)].last()
    }
}

fn sort_tokens(parse: Vec<Token>) -> Vec<Token> {
    let mut sorted: Vec<(usize, Token)> = parse.into_iter().enumerate().collect();
    sorted.sort_by_key(|(_, token)| token.span);
    let mut new_indices = vec![0; sorted.len()];
    for (new, (old, _)) in sorted.iter().enumerate() {
        new_indices[*old] = new as u32;
    }
    sorted
        .into_iter()
        .map(|(_, token)| Token { head: token.head.map(|head| new_indices[head as usize]), ..token })
        .collect()
}
