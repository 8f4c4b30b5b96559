//! PubMed XML: the baseline and update files, and the output of E-utilities.

use surmise_common::{Result, XmlElement};

use super::citation::Citation;
use crate::Article;

/// The large parts of a record that are not read. The first two describe other articles.
pub(super) const SKIPPED_NAMES: [&str; 7] = [
    "ReferenceList",
    "CommentsCorrectionsList",
    "AffiliationInfo",
    "GrantList",
    "History",
    "InvestigatorList",
    "ChemicalList",
];

/// Converts a `PubmedArticle`, a `PubmedBookArticle` or a `MedlineCitation`.
pub(super) fn convert_record(record: XmlElement) -> Result<Article> {
    let entry = record.find_path(&["MedlineCitation"]).or(record.find_path(&["BookDocument"])).unwrap_or(record);
    let article = entry.find_path(&["Article"]).unwrap_or(entry);
    let mut citation = Citation::default();
    entry.get_path_text(&["PMID"]).clone_into(&mut citation.id);

    let title_paths = [&["ArticleTitle"][..], &["VernacularTitle"], &["Book", "BookTitle"]];
    let mut titles = title_paths.into_iter().map(|path| article.get_path_text(path));
    citation.push_passage(titles.find(|title| !title.trim().is_empty()).unwrap_or_default());
    let is_english = |other: &XmlElement| other.get_attribute("Language").is_none_or(|language| language == "eng");
    let summary = article.find_path(&["Abstract"]).or_else(|| entry.find_children("OtherAbstract").find(is_english));
    for section in summary.into_iter().flat_map(|summary| summary.find_children("AbstractText")) {
        citation.push_passage(section.text());
    }

    for path in [&["Journal", "JournalIssue", "PubDate"][..], &["Book", "PubDate"], &["ArticleDate"]] {
        if let Some(date) = article.find_path(path) {
            citation
                .set_date(&["MedlineDate", "Year", "Month", "Day"].map(|name| date.get_path_text(&[name])).join(" "));
        }
    }
    citation.set_field("journal", article.get_path_text(&["Journal", "Title"]));
    citation.set_field("journal", entry.get_path_text(&["MedlineJournalInfo", "MedlineTA"]));
    citation.set_field("book", article.get_path_text(&["Book", "BookTitle"]));
    citation.set_field("volume", article.get_path_text(&["Journal", "JournalIssue", "Volume"]));
    citation.set_field("issue", article.get_path_text(&["Journal", "JournalIssue", "Issue"]));
    citation.set_field("pages", article.get_path_text(&["Pagination", "MedlinePgn"]));
    citation.set_field("language", article.get_path_text(&["Language"]));
    let id_list = record.find_path(&["PubmedData", "ArticleIdList"]).or(entry.find_path(&["ArticleIdList"]));
    for id in id_list.into_iter().flat_map(XmlElement::iter_children).chain(article.find_children("ELocationID")) {
        match id.get_attribute("IdType").or_else(|| id.get_attribute("EIdType")).as_deref() {
            Some("doi") => citation.set_field("doi", id.text()),
            Some("pmc") => citation.set_field("pmcid", id.text()),
            _ => {}
        }
    }
    let authors = article.find_children("AuthorList").flat_map(XmlElement::iter_children);
    let format_author = |author: XmlElement| {
        ["LastName", "Initials", "CollectiveName"].map(|name| author.get_path_text(&[name])).join(" ")
    };
    citation.set_list("authors", authors.map(format_author));
    for (key, name) in [("publication_types", "PublicationType"), ("mesh", "DescriptorName"), ("keywords", "Keyword")] {
        citation.set_list(key, entry.find_descendants(name).map(XmlElement::text));
    }
    citation.into_article("<PMID>")
}
