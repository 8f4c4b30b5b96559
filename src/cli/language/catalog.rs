//! Queries the names that are defined in a database.

use serde::Deserialize;

use crate::{Connection, Result};

/// A row of `CALL schema()`.
#[derive(Deserialize)]
pub struct SchemaRow {
    pub kind: String,
    pub name: Option<String>,
    pub source: Option<String>,
    pub target: Option<String>,
    pub count: Option<i64>,
    pub properties: Vec<String>,
}

pub fn query_schema(connection: &mut Connection) -> Result<Vec<SchemaRow>> {
    connection.query("CALL schema()")?.deserialize()
}

/// Returns the `name` column of `procedure`, which is `models` or `extractors`.
pub fn query_names(connection: &mut Connection, procedure: &str) -> Result<Vec<String>> {
    connection.query(&format!("CALL {procedure}() YIELD name RETURN name"))?.deserialize()
}
