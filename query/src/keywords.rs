//! The language's keywords and built-in names, for syntax highlighting and completion.

use crate::functions::Function;
use crate::logical::operators::AggregateKind;
use crate::value::QuotedName;

const KEYWORDS: &str = "ACCEPT ALIASES ALL AND ARTICLES AS ASC ASCENDING BACKUP BEGIN BY CALL CANDIDATES CASE CHECK \
    COLLECT COMMIT COMPACT CONSTRAINT CONSTRAINTS CONTAINS COUNT CREATE CSV DATABASE DELETE DESC DESCENDING DETACH \
    DISTINCT DOCUMENTS DROP EACH EDGES ELSE END ENDS EXISTS EXPLAIN EXPORT FALSE FIELDTERMINATOR FOR FOREACH FROM \
    FULLTEXT HEADERS IF IMPORT IN INDEX INDEXES IS LIMIT LOAD MATCH MERGE NODES NOT NULL OFFSET ON OPTIONAL OPTIONS \
    OR ORDER PROFILE RANGE REJECT REMOVE REQUIRE RETURN ROLLBACK SET SHORTEST SHOW SKIP STARTS THEN TO TOP TRANSACTIONS \
    TRUE UNION UNIQUE UNREJECT UNWIND USING VECTOR WHEN WHERE WITH XOR YIELD";

/// Returns the keywords that no extension adds.
pub(crate) fn list_core_keywords() -> impl Iterator<Item = &'static str> {
    KEYWORDS.split(' ')
}

/// Returns the names of the functions and aggregates.
pub fn list_functions() -> impl Iterator<Item = &'static str> {
    let special = ["coalesce", "shortestPath", "allShortestPaths", "reduce", "linenumber", "file"];
    Function::iter_names().chain(AggregateKind::BY_NAME.map(|(name, _)| name)).chain(special)
}

/// Returns `name` as an identifier, in backticks if it needs them.
pub fn quote_name(name: &str) -> String {
    QuotedName(name).to_string()
}
