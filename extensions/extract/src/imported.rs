//! Candidates imported from a table, and id generation for candidates that have no id.

use surmise_common::{Error, Result};
use surmise_extract::{LinkedMention, Span};
use surmise_storage::NodeId;

use crate::fingerprint::compute_fingerprint;
use crate::records::{Stored, convert_fields, v1};

/// The prefix of every generated candidate id. An imported id must not start with it.
pub(crate) const GENERATED_ID_PREFIX: char = '~';

/// Returns the hash in a generated id. Labels are stored under those ids, so it is part of the file format.
pub(crate) fn hash_candidate(text: &str, source: LinkedMention, target: LinkedMention) -> u64 {
    compute_fingerprint((text, source, target))
}

/// Returns the article id in a generated `candidate_id`, or `None` if the candidate was imported.
pub(crate) fn parse_article_id(candidate_id: &str) -> Option<&str> {
    candidate_id.strip_prefix(GENERATED_ID_PREFIX)?.rsplit_once(':').map(|(article, _)| article)
}

/// A candidate from `IMPORT CANDIDATES`, with its own sentence and mentions.
#[derive(Clone, PartialEq)]
pub struct ImportedCandidate {
    pub(crate) id: String,
    pub(crate) text: String,
    pub(crate) source: LinkedMention,
    pub(crate) target: LinkedMention,
    pub(crate) label: Option<bool>,
}

convert_fields!(ImportedCandidate <=> v1::ImportedCandidate { id, text, source, target, label });

impl Stored for Vec<ImportedCandidate> {
    const VERSION: u32 = 1;
}

impl ImportedCandidate {
    /// The number of leading [`Self::COLUMNS`] that a table must have.
    pub const REQUIRED_COLUMN_COUNT: usize = 7;

    /// The columns of a table of candidates.
    pub const COLUMNS: [&str; 9] = [
        "source",
        "target",
        "text",
        "source_start",
        "source_end",
        "target_start",
        "target_end",
        "candidate_id",
        "label",
    ];

    /// Parses `cells`, one for each of [`Self::COLUMNS`]. `node` takes a column index and resolves the id in it.
    pub fn from_cells(cells: [Option<&str>; 9], mut node: impl FnMut(usize, &str) -> Result<NodeId>) -> Result<Self> {
        let cell = |column: usize| {
            cells[column].ok_or_else(|| Error::data(format!("the column `{}` is empty", Self::COLUMNS[column])))
        };
        let offset = |column: usize| {
            let error_message = || {
                format!("`{}` is {:?}, not a number of characters", Self::COLUMNS[column], cells[column].unwrap_or(""))
            };
            parse_whole_number(cell(column)?).ok_or_else(|| Error::data(error_message()))
        };
        let text = cell(2)?;
        let mut parse_mention = |endpoint: usize| {
            let (start, stop) = (offset(3 + 2 * endpoint)?, offset(4 + 2 * endpoint)?);
            let span = Span::from_char_offsets(text, start, stop).ok_or_else(|| {
                let (name, length) = (Self::COLUMNS[endpoint], text.chars().count());
                Error::data(format!(
                    "the {name}'s offsets {start} and {stop} select nothing in a text of {length} characters"
                ))
            })?;
            Ok::<_, Error>(LinkedMention { span, node: node(endpoint, cell(endpoint)?)? })
        };
        let (source, target) = (parse_mention(0)?, parse_mention(1)?);
        let label = match cells[8].map(|label| label.trim().to_ascii_lowercase()).as_deref() {
            None => None,
            Some(label) if label == "true" || parse_whole_number(label) == Some(1) => Some(true),
            Some(label) if label == "false" || parse_whole_number(label) == Some(0) => Some(false),
            Some(other) => return Err(Error::data(format!("the label is {other:?}. Write 1, 0, or nothing"))),
        };
        let id = match cells[7].map(str::trim) {
            Some(id) if id.starts_with(GENERATED_ID_PREFIX) => {
                return Err(Error::data(format!(
                    "the candidate_id {id:?} begins with `{GENERATED_ID_PREFIX}`, which is reserved for generated ids"
                )));
            }
            Some(id) => id.to_owned(),
            None => format!("{GENERATED_ID_PREFIX}{:016x}", hash_candidate(text, source, target)),
        };
        Ok(Self { id, text: text.to_owned(), source, target, label })
    }
}

/// Accepts `3.0` as well as `3`, because spreadsheets and data frames may write integers as floats.
fn parse_whole_number(text: &str) -> Option<usize> {
    text.trim()
        .parse::<f64>()
        .ok()
        .filter(|number| *number >= 0.0 && number.fract() == 0.0)
        .map(|number| number as usize)
}
