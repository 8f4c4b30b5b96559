//! Reads a list of maps as a table whose columns are the union of all keys. As in JSON Lines, cells keep their types.

use rustc_hash::FxHashMap;
use surmise_common::{Error, ExecutionContext, Result};
use surmise_storage::Value as Stored;

use super::typed::{MAX_KEYS, coerce_cell, too_many_keys_error};
use crate::{Entries, Value};

pub(super) struct MapRowReader<'a> {
    maps: &'a [Entries],
    context: &'a ExecutionContext,
    /// Maps each key to its column index.
    column_indexes: FxHashMap<&'a str, usize>,
    cells: Result<Vec<Stored>>,
    /// The 1-based number of the current row.
    pub row_number: u64,
}

impl<'a> MapRowReader<'a> {
    /// Returns the column names, in order of first occurrence, and the reader.
    pub fn new(maps: &'a [Entries], context: &'a ExecutionContext) -> Result<(Vec<String>, Self)> {
        let (mut column_names, mut column_indexes) = (Vec::new(), FxHashMap::default());
        for (key, _) in maps.iter().flatten() {
            column_indexes.entry(&**key).or_insert_with(|| {
                column_names.push(key.to_string());
                column_names.len() - 1
            });
        }
        if column_names.len() > MAX_KEYS {
            return Err(too_many_keys_error());
        }
        Ok((column_names, Self { maps, context, column_indexes, cells: Ok(Vec::new()), row_number: 0 }))
    }

    /// Returns false at end of input. Columns flagged in `as_text` are read as strings.
    pub fn advance_row(&mut self, as_text: &[bool]) -> Result<bool> {
        let Some(map) = self.maps.get(self.row_number as usize) else { return Ok(false) };
        self.context.check_cancelled()?;
        self.row_number += 1;
        self.cells = map.iter().try_fold(vec![Stored::Null; as_text.len()], |mut cells, (key, value)| {
            let unsupported_type_error =
                || Error::data(format!("`{key}` contains a node, an edge or a path. Pass its id instead"));
            let column_index = self.column_indexes[&**key];
            // pandas writes a missing value of any type as NaN.
            if matches!(value, Value::Float(float) if float.is_nan()) {
                return Ok(cells);
            }
            cells[column_index] =
                coerce_cell(to_stored_value(value).ok_or_else(unsupported_type_error)?, as_text[column_index]);
            Ok(cells)
        });
        Ok(true)
    }

    pub fn get_row(&self) -> Result<&[Stored]> {
        self.cells.as_deref().map_err(Error::clone)
    }
}

fn to_stored_value(value: &Value) -> Option<Stored> {
    Some(match value {
        Value::Null => Stored::Null,
        Value::Bool(boolean) => Stored::Bool(*boolean),
        Value::Int(int) => Stored::Int(*int),
        Value::Float(float) => Stored::Float(*float),
        Value::String(text) => Stored::String(text.clone()),
        Value::Temporal(temporal) => Stored::Temporal(temporal.clone()),
        Value::List(items) => Stored::List(items.iter().map(to_stored_value).collect::<Option<_>>()?),
        Value::Map(entries) => Stored::Map(
            entries.iter().map(|(key, value)| Some((key.clone(), to_stored_value(value)?))).collect::<Option<_>>()?,
        ),
        Value::Node(_) | Value::Edge(_) | Value::Path(_) => return None,
    })
}
