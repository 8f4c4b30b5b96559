//! `IMPORT ARTICLES`: the formats of the literature, tables of plain text, and plain text files.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{BufReader, Read};

use serde::Deserialize;
use surmise_common::{Error, Result};
use surmise_ext_extract::ArticleWriter;
use surmise_extract::{Article, ArticleEntry, Format, normalize_date, read_articles};
use surmise_storage::{Graph, Value};

use super::ImportContext;
use super::cell_types::CellType;
use crate::files::{
    ColumnSpec, InputFile, TableRole, TableRow, format_location, invalid_utf8_error, locate_parser_error,
    read_bounded_line, reject_unsupported_format,
};
use crate::frames::to_public_value;

/// Never occurs in UTF-8, so using it as the line terminator reads a whole text as one line.
const INVALID_UTF8_BYTE: u8 = 0xff;
/// The number of leading bytes that are read to detect the format.
const FORMAT_PROBE_BYTES: u64 = 1 << 14;

/// Some databases put a few lines about the export before the first record of RIS.
const MAX_RIS_PREAMBLE_LINES: usize = 10;

const ID_COLUMN: usize = 0;
const TEXT_COLUMN: usize = 1;
const TITLE_COLUMN: usize = 2;
/// The names of the columns that give the date, by priority. They stay in the metadata unless they are `date`.
const DATE_NAMES: [&str; 8] =
    ["date", "publication_date", "pub_date", "published", "publish_time", "year", "publication_year", "pub_year"];

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a label or a list of labels")]
pub(crate) enum LabelList {
    One(String),
    Several(Vec<String>),
}

/// Returns (mention type, label) pairs. A type that must link to no node is paired with the empty label.
fn flatten_type_labels(types: &BTreeMap<String, LabelList>) -> Vec<(String, String)> {
    let pairs = types.iter().flat_map(|(mention_type, labels)| {
        let labels = match labels {
            LabelList::One(label) => vec![label.clone()],
            LabelList::Several(labels) if labels.is_empty() => vec![String::new()],
            LabelList::Several(labels) => labels.clone(),
        };
        labels.into_iter().map(|label| (mention_type.clone(), label))
    });
    pairs.collect()
}

pub(crate) fn import_articles(import: &mut ImportContext, graph: &mut Graph) -> Result<()> {
    let (mut writer, mut deleted_count) = (ArticleWriter::new(import.context)?, 0);
    read_all_articles(import, &mut |update| match update {
        ArticleUpdate::Store(article) => writer.push(*article, graph),
        ArticleUpdate::Delete(id) => writer.remove(&id, graph).map(|existed| deleted_count += usize::from(existed)),
    })?;
    import.counts.add_ingested(writer.finish(graph)?);
    if deleted_count > 0 {
        import.context.emit_notice(&format!("articles deleted, as <DeleteCitation> requests: {deleted_count}"));
    }
    Ok(())
}

pub(crate) enum ArticleUpdate {
    Store(Box<Article>),
    /// The id of an article that its publisher withdrew.
    Delete(String),
}

type ArticleSink<'a> = &'a mut dyn FnMut(ArticleUpdate) -> Result<()>;

/// Passes each valid article in the import's files to `sink`.
pub(crate) fn read_all_articles(import: &mut ImportContext, sink: ArticleSink) -> Result<()> {
    let types = flatten_type_labels(&import.options.types);
    let (mut misaligned_count, mut first_misaligned_location) = (0, None);
    import.for_each_file(TableRole::Articles, |import, file| {
        let (path, extension) = (&file.name, file.extension());
        if file.frame.is_some() || matches!(&*extension, "parquet" | "xlsx" | "xlsm") {
            return import_table(import, file, sink);
        }
        let (mut input, mut prefix) = (file.open_text(import.options.encoding, import.context)?, Vec::new());
        let format = (input.by_ref().take(FORMAT_PROBE_BYTES).read_to_end(&mut prefix).map_err(Error::from))
            .and_then(|_| reject_unsupported_format(path, &prefix))
            .and_then(|()| detect_article_format(&extension, &prefix))
            .map_err(|error| error.at(path.display()))?;
        let Some(format) = format else {
            if is_plain_text(&extension, &prefix)
                && import.options.columns.is_empty()
                && import.options.header.is_none()
            {
                return import_plain_text(import, file, &mut prefix.chain(input), sink);
            }
            drop(input);
            return import_table(import, file, sink);
        };
        let (mut sink_failed, mut is_empty) = (false, true);
        let result = read_articles(format, &mut prefix.chain(input), &mut |entry| {
            let ArticleEntry { line, article, misaligned_count: count, is_deletion } = entry;
            is_empty = false;
            if count > 0 {
                misaligned_count += count;
                first_misaligned_location.get_or_insert_with(|| format_location(path, line));
            }
            let result = match article {
                Ok(article) if is_deletion => sink(ArticleUpdate::Delete(article.id)),
                Ok(article) => sink(ArticleUpdate::Store(Article { type_mappings: types.clone(), ..article }.into())),
                Err(error) => import.handle_row_error(error.at(format_location(path, line))),
            };
            result.inspect_err(|_| sink_failed = true)
        });
        import.context.check_cancelled()?;
        result.map_err(|error| if sink_failed { error } else { locate_parser_error(error, path) })?;
        if is_empty {
            import.context.emit_notice(&format!("{} contains no article", path.display()));
        }
        Ok(())
    })?;
    if let Some(location) = first_misaligned_location {
        let cause = "their offsets do not match their text";
        import.context.emit_notice(&format!(
            "{misaligned_count} mentions were skipped, because {cause}. The first is in the article at {location}"
        ));
    }
    Ok(())
}

/// Returns `None` for a table or plain text. Downloads often have no extension of their own, so the content decides too.
fn detect_article_format(extension: &str, prefix: &[u8]) -> Result<Option<Format>> {
    let text = String::from_utf8_lossy(prefix);
    let lines = || text.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    let first_line = lines().next().unwrap_or_default();
    let first_field = first_line.split(['\t', ',']).next().unwrap_or_default();
    let starts_record = |line: &str| line.starts_with("TY  -");
    Ok(Some(match extension {
        "json" | "jsonl" | "ndjson" if starts_with_row(prefix) => return Ok(None),
        "json" | "jsonl" | "ndjson" | "biocjson" => Format::BiocJson,
        "xml" | "nxml" | "bioc" | "biocxml" => Format::Xml,
        "conllu" | "conll" => Format::Conllu,
        _ if first_line.starts_with("PMID-") => Format::Medline,
        _ if starts_record(first_line)
            || extension != "md" && lines().take(MAX_RIS_PREAMBLE_LINES).any(starts_record) =>
        {
            Format::Ris
        }
        _ if ["|t|", "|title|", "|front|"].iter().any(|marker| first_field.contains(marker)) => Format::PubTator,
        _ if first_line.starts_with("<?xml") => Format::Xml,
        "nbib" | "medline" => Format::Medline,
        "ris" => Format::Ris,
        "pubtator" => Format::PubTator,
        _ if (first_line.starts_with("1. ") || first_line.starts_with("1: ")) && is_pubmed_display(&text) => {
            return Err(Error::data(
                "it is PubMed's Abstract or Summary text, which does not mark the fields of a record. \
                 Save the search results in the format PubMed",
            ));
        }
        _ => return Ok(None),
    }))
}

fn is_pubmed_display(text: &str) -> bool {
    text.split("PMID:").skip(1).any(|rest| rest.trim_start().starts_with(|c: char| c.is_ascii_digit()))
}

/// Returns whether the JSON in `prefix` begins with a table row rather than a BioC object. `prefix` may end inside it.
fn starts_with_row(prefix: &[u8]) -> bool {
    let has_key = |key: &&str| {
        let quoted = format!("\"{key}\"");
        memchr::memmem::find_iter(prefix, &quoted)
            .any(|offset| prefix[offset + quoted.len()..].trim_ascii_start().starts_with(b":"))
    };
    let has_keys = prefix.contains(&b':');
    has_keys && !["passages", "documents", "PubTator3", "infons"].iter().any(has_key)
}

/// Returns whether the file is a single plain text article. A `.txt` file with a tab in its first line is a table.
fn is_plain_text(extension: &str, prefix: &[u8]) -> bool {
    let first_line = prefix.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    matches!(extension, "txt" | "md") && !first_line.trim_ascii_end().contains(&b'\t')
}

/// Imports one article whose id is the file name, with one passage per paragraph.
fn import_plain_text(
    import: &mut ImportContext,
    file: &InputFile,
    input: &mut dyn Read,
    sink: ArticleSink,
) -> Result<()> {
    let mut bytes = Vec::new();
    let read_result = read_bounded_line(&mut BufReader::new(input), INVALID_UTF8_BYTE, &mut bytes);
    import.context.check_cancelled()?;
    let article = read_result
        .and_then(|_| String::from_utf8(bytes).map_err(|_| invalid_utf8_error("the text")))
        .and_then(|text| {
            let text = text.replace("\r\n", "\n");
            let lines: Vec<&str> = text.split(['\n', '\r']).map(str::trim).collect();
            let paragraphs: Vec<String> = lines.split(|line| line.is_empty()).map(|lines| lines.join(" ")).collect();
            let passages: Vec<&str> = paragraphs.iter().map(String::as_str).filter(|text| !text.is_empty()).collect();
            Article::from_passages(&file.name.file_name().unwrap_or_default().to_string_lossy(), &passages)
        });
    match article {
        Ok(article) => sink(ArticleUpdate::Store(article.into())),
        Err(error) => import.handle_row_error(error.at(file.name.display())),
    }
}

fn import_table<'a>(import: &mut ImportContext<'a>, file: &InputFile<'a>, sink: ArticleSink) -> Result<()> {
    let columns = [
        ColumnSpec::required(&["id", "pmid", "pubmed_id", "doi"]),
        // PubMed's CSV has titles but no abstracts.
        ColumnSpec::required(&["text", "abstract", "title"]),
        ColumnSpec::optional(&["title"]),
    ];
    let mut table = import.open_table(file, TableRole::Articles, &columns)?;
    if table.column_index(TEXT_COLUMN).is_some() && table.column_index(TEXT_COLUMN) == table.column_index(TITLE_COLUMN)
    {
        table.set_column_index(TITLE_COLUMN, None);
        import.context.emit_notice(&format!(
            "{} has no column `text` or `abstract`, so only titles are read",
            file.name.display()
        ));
    }
    let format_key = |name: &str| name.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase();
    let (indexes, keys): (Vec<usize>, Vec<String>) = (table.iter_extra_columns())
        .map(|(index, mapped_name)| {
            (index, mapped_name.map_or_else(|| format_key(&table.column_names()[index]), String::from))
        })
        .unzip();
    let date_positions = DATE_NAMES.iter().filter_map(|name| ColumnSpec::optional(&[name]).find_index(&keys));
    let date_indexes: Vec<usize> = date_positions.map(|position| indexes[position]).collect();
    let mut date_notice = None;
    import.for_each_row(&mut table, |row, _| {
        let passages: Vec<&str> = [row.get(TITLE_COLUMN), row.get(TEXT_COLUMN)].into_iter().flatten().collect();
        if passages.is_empty() {
            row.get_required(TEXT_COLUMN)?;
        }
        let article = Article::from_passages(row.get_required(ID_COLUMN)?.trim(), &passages)?;
        let date = date_indexes.iter().find_map(|&index| normalize_date(&row.format_cell(index)));
        let date_cell = date_indexes.iter().map(|&index| row.format_cell(index)).find(|cell| !cell.trim().is_empty());
        let is_partly_read = |cell: &Cow<str>| match &date {
            Some(date) => !date.contains('-') && cell.matches(['/', '-']).count() == 2,
            None => true,
        };
        if let Some(cell) = date_cell.filter(|cell| date_notice.is_none() && is_partly_read(cell)) {
            let (location, read_as) = (row.table.current_location(), date.as_deref().unwrap_or("null"));
            date_notice = Some(format!("{location}: the date {cell:?} is the first that is unclear, and is read as {read_as}. Write dates as 2019-03-27"));
        }
        let is_date_copy =
            |key: &str, index: usize| key == "date" && date.as_deref() == Some(row.format_cell(index).trim());
        let fields = keys.iter().zip(&indexes).filter(|&(key, &index)| !is_date_copy(key, index));
        let metadata: serde_json::Map<_, _> =
            fields.filter_map(|(key, &index)| Some((key.clone(), convert_metadata_cell(row, index)?))).collect();
        sink(ArticleUpdate::Store(Article { date, metadata: metadata.into(), ..article }.into()))
    })?;
    date_notice.inspect(|notice| import.context.emit_notice(notice));
    Ok(())
}

/// Articles are streamed, so each cell of text is typed by itself: it is a number only if it is spelled as one prints.
fn convert_metadata_cell(row: &TableRow, column_index: usize) -> Option<serde_json::Value> {
    let value = row.get_value(column_index).unwrap_or_else(|| match row.get_text(column_index).trim() {
        "" => Value::Null,
        text => CellType::Number(None)
            .parse_cell(text)
            .filter(|number| number.to_string() == text)
            .unwrap_or_else(|| text.into()),
    });
    serde_json::to_value(to_public_value(&value)).ok().filter(|json| !json.is_null())
}
