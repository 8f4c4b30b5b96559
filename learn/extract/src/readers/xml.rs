//! Finds the records in a file of BioC, PubMed or JATS XML, and passes each to the reader of its format.

use std::io::BufRead;

use surmise_common::{Error, ReadPosition, Result, XmlReader};

use super::{ArticleEntry, ArticleSink, bioc, bioc_xml, jats, pubmed};

const RECORD_NAMES: [&str; 7] = [
    "document",
    "PubmedArticle",
    "PubmedBookArticle",
    "MedlineCitation",
    "DeleteCitation",
    "DeleteDocument",
    "article",
];
/// The root elements of files with several records.
const COLLECTION_NAMES: [&str; 7] = [
    "collection",
    "PubmedArticleSet",
    "PubmedBookArticleSet",
    "BookDocumentSet",
    "MedlineCitationSet",
    "pmc-articleset",
    "OAI-PMH",
];

pub(super) fn read_xml(input: &mut dyn BufRead, sink: ArticleSink) -> Result<()> {
    let position = &ReadPosition::default();
    let (mut reader, mut is_root) = (XmlReader::new(input, position), true);
    while let Some(tag) = reader.read_start_tag()? {
        let (record_name, line) = (RECORD_NAMES.into_iter().find(|name| *name == tag.name()), position.line_number());
        if std::mem::take(&mut is_root) && record_name.is_none() && !COLLECTION_NAMES.contains(&tag.name()) {
            let message = format!("the XML begins with <{}>, so it is not BioC, PubMed XML or JATS", tag.name());
            return Err(position.locate_error(Error::data(message)));
        }
        match record_name {
            None => {}
            Some("document") => sink(bioc::build_entry(bioc_xml::convert_part(reader.read_content(&[])?), line))?,
            Some("article") => {
                sink(ArticleEntry::new(line, jats::convert_article(reader.read_content(&jats::SKIPPED_NAMES)?)))?;
            }
            Some("DeleteCitation" | "DeleteDocument") => (reader.read_content(&[])?.find_children("PMID"))
                .try_for_each(|pmid| sink(ArticleEntry::for_deletion(line, pmid.text().trim())))?,
            Some(_) => {
                sink(ArticleEntry::new(line, pubmed::convert_record(reader.read_content(&pubmed::SKIPPED_NAMES)?)))?;
            }
        }
    }
    Ok(())
}
