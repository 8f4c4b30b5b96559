//! Reads JSON Lines as a table whose columns are the union of all keys. The file is read in two passes, in blocks of
//! lines, and each block is parsed in parallel.

use std::io::BufRead;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;
use surmise_common::{Error, ExecutionContext, Result};
use surmise_query::dump::convert_json_error;
use surmise_storage::Value;

use super::json_object::{JsonKey, JsonObject};
use super::typed::{MAX_KEYS, coerce_cell, too_many_keys_error};
use super::{Encoding, InputFile, read_bounded_line};

const BLOCK_BYTES: usize = 1 << 20;
const BLOCK_CELLS: usize = 1 << 16;
/// The minimum number of lines in a parallel task.
const MIN_LINES_PER_TASK: usize = 256;

/// A buffer of complete lines.
#[derive(Default)]
struct LineBlock {
    bytes: Vec<u8>,
    lines: Vec<Range<usize>>,
}

impl LineBlock {
    /// Replaces the contents with up to `max_lines` lines of `text`. Returns false at end of input.
    fn read_lines(&mut self, text: &mut dyn BufRead, max_lines: usize) -> Result<bool> {
        self.bytes.clear();
        self.lines.clear();
        while self.bytes.len() < BLOCK_BYTES && self.lines.len() < max_lines {
            let start = self.bytes.len();
            if !read_bounded_line(text, b'\n', &mut self.bytes)? {
                break;
            }
            self.lines.push(start..self.bytes.len());
        }
        Ok(!self.lines.is_empty())
    }

    fn get_line(&self, line_index: usize) -> &[u8] {
        self.bytes[self.lines[line_index].clone()].trim_ascii_end()
    }

    fn par_lines(&self) -> impl IndexedParallelIterator<Item = &[u8]> {
        (0..self.lines.len())
            .into_par_iter()
            .with_min_len(MIN_LINES_PER_TASK)
            .map(|line_index| self.get_line(line_index))
    }
}

pub(super) struct JsonLinesReader<'a> {
    text: Box<dyn BufRead + 'a>,
    /// Maps each key to its column index.
    column_indexes: FxHashMap<String, usize>,
    block: LineBlock,
    /// The block's cells in row-major order, and the parse result of each line.
    cells: Vec<Value>,
    parse_results: Vec<Result<()>>,
    /// The index of the current line in `block`.
    line_index: usize,
    /// The 1-based number of the current line in the file.
    pub line_number: u64,
}

impl<'a> JsonLinesReader<'a> {
    /// Returns the column names, in order of first occurrence, and the reader.
    pub fn open(file: &InputFile, encoding: Encoding, context: &'a ExecutionContext) -> Result<(Vec<String>, Self)> {
        let column_indexes =
            scan_keys(&mut file.open_text(encoding, context)?).map_err(|error| error.at(file.name.display()))?;
        let mut column_names = vec![String::new(); column_indexes.len()];
        column_indexes.iter().for_each(|(key, &column_index)| column_names[column_index].clone_from(key));
        let (text, (block, cells, parse_results)) = (file.open_text(encoding, context)?, Default::default());
        Ok((column_names, Self { text, column_indexes, block, cells, parse_results, line_index: 0, line_number: 0 }))
    }

    /// Advances to the next non-blank line. Returns false at end of input. Columns flagged in `as_text` become strings.
    #[inline]
    pub fn advance_row(&mut self, as_text: &[bool]) -> Result<bool> {
        loop {
            (self.line_index, self.line_number) = (self.line_index + 1, self.line_number + 1);
            if self.line_index >= self.block.lines.len() && !self.read_next_block(as_text)? {
                return Ok(false);
            }
            if !self.block.get_line(self.line_index).is_empty() {
                return Ok(true);
            }
        }
    }

    fn read_next_block(&mut self, as_text: &[bool]) -> Result<bool> {
        let (width, column_indexes) = (as_text.len(), &self.column_indexes);
        let has_more = self.block.read_lines(&mut self.text, BLOCK_CELLS / width.max(1))?;
        self.cells.resize(self.block.lines.len() * width, Value::Null);
        let rows = self.block.par_lines().zip(self.cells.par_chunks_mut(width.max(1)));
        rows.map(|(line, row)| parse_line(line, column_indexes, as_text, row))
            .collect_into_vec(&mut self.parse_results);
        self.line_index = 0;
        Ok(has_more)
    }

    /// Returns the current row, or its parse error.
    #[inline]
    pub fn get_row(&self) -> Result<&[Value]> {
        let width = self.column_indexes.len();
        self.parse_results[self.line_index].clone().map(|()| &self.cells[self.line_index * width..][..width])
    }
}

fn parse_line(
    line: &[u8],
    column_indexes: &FxHashMap<String, usize>,
    as_text: &[bool],
    row: &mut [Value],
) -> Result<()> {
    row.fill(Value::Null);
    let object: JsonObject<JsonKey, JsonCell> =
        serde_json::from_slice(line).map_err(|error| convert_json_error(error).at("the line is not a JSON object"))?;
    for (JsonKey(key), JsonCell(value)) in object.0 {
        let Some(&column_index) = column_indexes.get(&*key) else { continue };
        row[column_index] = coerce_cell(value, as_text[column_index]);
    }
    Ok(())
}

/// Maps each distinct key to a column index. Malformed lines are skipped here and reported in the second pass.
fn scan_keys(text: &mut dyn BufRead) -> Result<FxHashMap<String, usize>> {
    let (mut column_indexes, mut block) = (FxHashMap::<String, usize>::default(), LineBlock::default());
    let mut is_blank = true;
    // The first line is its own block: it usually has most keys, so later blocks yield few new ones.
    while block.read_lines(text, if column_indexes.is_empty() { 1 } else { usize::MAX })? {
        is_blank &= block.bytes.trim_ascii().is_empty();
        let objects = block.par_lines().filter_map(|line| serde_json::from_slice(line).ok());
        let keys =
            objects.flat_map_iter(|object: JsonObject<JsonKey, IgnoredAny>| object.0).map(|(JsonKey(key), _)| key);
        for key in keys.filter(|key| !column_indexes.contains_key(&**key)).collect::<Vec<_>>() {
            let next_index = column_indexes.len();
            column_indexes.entry(key.into_owned()).or_insert(next_index);
        }
        if column_indexes.len() > MAX_KEYS {
            return Err(too_many_keys_error());
        }
    }
    if column_indexes.is_empty() && !is_blank {
        return Err(Error::data("no line is a JSON object. JSON Lines has one whole object on each line"));
    }
    Ok(column_indexes)
}

/// A value that is deserialized directly into its stored form, unless it is nested.
pub(super) struct JsonCell(pub Value);

impl<'de> Deserialize<'de> for JsonCell {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonCellVisitor).map(Self)
    }
}

struct JsonCellVisitor;

impl<'de> Visitor<'de> for JsonCellVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, boolean: bool) -> Result<Value, E> {
        Ok(Value::Bool(boolean))
    }

    fn visit_i64<E>(self, int: i64) -> Result<Value, E> {
        Ok(Value::Int(int))
    }

    fn visit_u64<E>(self, int: u64) -> Result<Value, E> {
        Ok(json_to_value(&int.into()))
    }

    fn visit_f64<E>(self, float: f64) -> Result<Value, E> {
        Ok(Value::Float(float))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Value, A::Error> {
        Ok(json_to_value(&Json::deserialize(SeqAccessDeserializer::new(items))?))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Value, A::Error> {
        Ok(json_to_value(&Json::deserialize(MapAccessDeserializer::new(entries))?))
    }
}

fn json_to_value(json: &Json) -> Value {
    match json {
        Json::Array(items) => Value::List(items.iter().map(json_to_value).collect()),
        Json::Object(map) => {
            Value::Map(map.iter().map(|(key, item)| (key.as_str().into(), json_to_value(item))).collect())
        }
        scalar => json_to_scalar(scalar).unwrap_or_default(),
    }
}

/// Returns `None` for an array or an object. An integer outside the `i64` range becomes a string.
pub(crate) fn json_to_scalar(json: &Json) -> Option<Value> {
    Some(match json {
        Json::Null => Value::Null,
        Json::Bool(boolean) => Value::Bool(*boolean),
        Json::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(int), _) => Value::Int(int),
            (_, Some(float)) if number.is_f64() => Value::Float(float),
            _ => number.to_string().as_str().into(),
        },
        Json::String(text) => text.as_str().into(),
        Json::Array(_) | Json::Object(_) => return None,
    })
}
