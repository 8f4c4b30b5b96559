//! JATS, the XML of PubMed Central's full texts.

use surmise_common::{Result, XmlContent, XmlElement};

use super::citation::{Citation, format_pmc_id};
use crate::Article;

/// The elements that are not the article's own prose.
pub(super) const SKIPPED_NAMES: [&str; 21] = [
    "back",
    "sub-article",
    "response",
    "ref-list",
    "mixed-citation",
    "element-citation",
    "table-wrap",
    "table-wrap-group",
    "table",
    "array",
    "disp-formula",
    "tex-math",
    "code",
    "supplementary-material",
    "fn",
    "label",
    "object-id",
    "alt-text",
    "permissions",
    "ack",
    "related-article",
];
/// The elements that lie within a sentence. Any other begins and ends a passage.
const INLINE_NAMES: [&str; 24] = [
    "italic",
    "bold",
    "sup",
    "sub",
    "sc",
    "underline",
    "overline",
    "strike",
    "monospace",
    "roman",
    "sans-serif",
    "xref",
    "ext-link",
    "uri",
    "email",
    "named-content",
    "styled-content",
    "abbrev",
    "inline-formula",
    "inline-graphic",
    "math",
    "chem-struct",
    "funding-source",
    "target",
];
/// The types of publication dates, by priority. Other types are dates of deposit, correction or retraction.
const DATE_TYPES: [&str; 5] = ["epub", "pub", "ppub", "epub-ppub", "collection"];

pub(super) fn convert_article(article: XmlElement) -> Result<Article> {
    let mut citation = Citation::default();
    let meta = article.find_path(&["front", "article-meta"]).unwrap_or(article);
    let find_id = |id_types: &[&str]| {
        let id = meta.find_children("article-id").find(|id| id.has_attribute("pub-id-type", id_types));
        id.map_or("", |id| id.text().trim())
    };
    let (pmcid, doi) = (format_pmc_id(find_id(&["pmc", "pmcid", "pmcaid", "pmc-uid"])), find_id(&["doi"]));
    let ids = [find_id(&["pmid"]), &pmcid, doi, meta.get_path_text(&["article-id"])];
    ids.into_iter().find(|id| !id.is_empty()).unwrap_or_default().clone_into(&mut citation.id);

    let title = meta.find_path(&["title-group", "article-title"]);
    let body = article.iter_children().filter(|child| matches!(child.name(), "body" | "floats-group"));
    for block in title.into_iter().chain(meta.find_children("abstract")).chain(body) {
        let mut passage = String::new();
        collect_passages(block, &mut passage, &mut citation);
        citation.push_passage(&passage);
    }

    let rank_date = |date: &XmlElement| match date.get_attribute("pub-type").or(date.get_attribute("date-type")) {
        Some(date_type) => DATE_TYPES.iter().position(|known| *known == date_type).unwrap_or(usize::MAX),
        None => DATE_TYPES.len(),
    };
    if let Some(date) = meta.find_children("pub-date").min_by_key(rank_date) {
        citation.set_date(&["year", "month", "day"].map(|name| date.get_path_text(&[name])).join(" "));
        citation.set_date(&date.get_attribute("iso-8601-date").unwrap_or_default());
    }
    let journal = article.find_path(&["front"]).and_then(|front| front.find_descendants("journal-title").next());
    citation.set_field("journal", journal.map_or("", XmlElement::text));
    citation.set_field("volume", meta.get_path_text(&["volume"]));
    citation.set_field("issue", meta.get_path_text(&["issue"]));
    citation.set_field("doi", doi);
    citation.set_field("pmcid", &pmcid);
    let is_author = |person: &XmlElement| person.get_attribute("contrib-type").is_none_or(|role| role == "author");
    let format_author = |author: XmlElement| {
        let get_part = |name| author.find_descendants(name).next().map_or("", XmlElement::text);
        ["surname", "given-names"].map(get_part).join(" ")
    };
    citation.set_list("authors", meta.find_descendants("contrib").filter(is_author).map(format_author));
    citation.set_list("publication_types", article.get_attribute("article-type").into_iter());
    citation.set_list("keywords", meta.find_descendants("kwd").map(XmlElement::text));
    citation.into_article("<article-id>")
}

/// Appends the text of `element` to `passage`, which moves to `citation` at each boundary of a block.
fn collect_passages(element: XmlElement, passage: &mut String, citation: &mut Citation) {
    for content in element.iter_content() {
        match content {
            XmlContent::Text(text) => passage.push_str(text),
            // A superscript citation would join the word or the period before it.
            XmlContent::Element(child) if is_citation(child) && (child.name() == "sup" || ends_in_word(passage)) => {}
            XmlContent::Element(child) if child.name() == "break" => passage.push(' '),
            XmlContent::Element(child) if INLINE_NAMES.contains(&child.name()) => passage.push_str(child.text()),
            XmlContent::Element(child) => {
                citation.push_passage(&std::mem::take(passage));
                collect_passages(child, passage, citation);
                citation.push_passage(&std::mem::take(passage));
            }
        }
    }
}

fn is_citation(element: XmlElement) -> bool {
    let is_reference = |xref: XmlElement| xref.has_attribute("ref-type", &["bibr", "fn"]);
    is_reference(element) || element.name() == "sup" && element.find_children("xref").any(is_reference)
}

fn ends_in_word(passage: &str) -> bool {
    passage.ends_with(|c: char| c.is_alphanumeric() || matches!(c, '.' | ')'))
}
