//! Runs the statements of one tool call, and bounds their results so that they fit in a model's context.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value as Json, json};

use crate::notices::NoticeCollector;
use crate::{Connection, Counters, Database, Error, Parameters, Result, RowSink, Value};

pub(super) const MAX_ROWS: usize = 1000;
const MAX_RESULT_BYTES: usize = 64 << 10;
const MAX_STRING_CHARS: usize = 4000;
const MAX_LIST_ITEMS: usize = 100;
/// A longer list of floats is taken to be an embedding, whose components tell a reader nothing.
const MAX_FLOAT_ITEMS: usize = 16;

pub(super) struct ToolSession {
    database: Database,
    pub connection: Connection,
    notices: Arc<NoticeCollector>,
}

impl ToolSession {
    pub fn new(database: Database, timeout: Duration) -> Self {
        let (mut connection, notices) = (database.connect(), Arc::new(NoticeCollector::new(None)));
        connection.set_timeout(Some(timeout));
        connection.set_observer(notices.clone());
        Self { database, connection, notices }
    }

    /// Runs one statement. The result has `rows`, and also `truncated`, `changes` and `notices` where they apply.
    pub fn run_statement(&mut self, text: &str, parameters: Json, row_limit: usize) -> Result<Json> {
        let entries = parameters.as_object().into_iter().flatten();
        let parameters: Parameters = entries.map(|(name, value)| (name.clone(), value.clone().into())).collect();
        let mut sink = BoundedSink { row_limit: row_limit.min(MAX_ROWS), ..BoundedSink::default() };
        let counters = self.connection.stream(&self.database.prepare(text)?, &parameters, &mut sink)?;
        if self.connection.in_transaction() {
            return Err(Error::query("each call is one transaction, so BEGIN is not available"));
        }
        let (row_count, notices) = (sink.rows.len(), self.notices.take_messages());
        let mut output = json!({"rows": sink.rows});
        if sink.is_truncated {
            output["truncated"] =
                format!("only the first {row_count} rows are shown. Filter, aggregate or use SKIP").into();
        }
        if counters != Counters::default() {
            output["changes"] = json!(counters);
        }
        if !notices.is_empty() {
            output["notices"] = encode_value(&notices.into());
        }
        Ok(output)
    }
}

#[derive(Default)]
struct BoundedSink {
    row_limit: usize,
    columns: Arc<[String]>,
    rows: Vec<Json>,
    size_bytes: usize,
    is_truncated: bool,
}

impl RowSink for BoundedSink {
    fn columns(&mut self, names: &Arc<[String]>) -> Result<()> {
        self.columns = names.clone();
        Ok(())
    }

    fn rows(&mut self, rows: Vec<Vec<Value>>) -> Result<bool> {
        for values in rows.iter().filter(|values| !values.is_empty()) {
            let row = Json::from_iter(self.columns.iter().zip(values.iter().map(encode_value)));
            self.size_bytes += row.to_string().len();
            self.is_truncated |= self.rows.len() == self.row_limit || self.size_bytes > MAX_RESULT_BYTES;
            if self.is_truncated {
                break;
            }
            self.rows.push(row);
        }
        Ok(!self.is_truncated)
    }
}

fn encode_value(value: &Value) -> Json {
    abbreviate_json(json!(value))
}

/// Cuts long strings and lists, and says how much is omitted.
fn abbreviate_json(json: Json) -> Json {
    match json {
        Json::String(text) if let Some((end, _)) = text.char_indices().nth(MAX_STRING_CHARS) => {
            format!("{}... ({} more characters)", &text[..end], text[end..].chars().count()).into()
        }
        Json::Array(items) => {
            let max_count = if items.iter().all(Json::is_f64) { MAX_FLOAT_ITEMS } else { MAX_LIST_ITEMS };
            let remark = (items.len() > max_count).then(|| format!("... ({} more items)", items.len() - max_count));
            items.into_iter().take(max_count).map(abbreviate_json).chain(remark.map(Json::from)).collect()
        }
        Json::Object(entries) => {
            entries.into_iter().map(|(key, value)| (key, abbreviate_json(value))).collect::<Map<_, _>>().into()
        }
        other => other,
    }
}
