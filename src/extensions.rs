//! The extensions that every database registers with its query engine.

use surmise_common::Result;
use surmise_query::{QueryEngine, indexes};
use surmise_storage::Graph;

/// Returns an engine for the whole language.
pub(crate) fn create_engine() -> QueryEngine {
    QueryEngine::new([
        surmise_ext_algorithms::create_extension(),
        surmise_ext_search::create_extension(),
        surmise_ext_predict::create_extension(),
        surmise_ext_extract::create_extension(),
    ])
}

/// Returns the statements that declare the indexes, constraints, extractors and rules of `graph`.
pub(crate) fn dump_declarations(graph: &Graph) -> Result<Vec<String>> {
    Ok([indexes::dump_declarations(graph)?, surmise_ext_extract::build_create_statements(graph)?].concat())
}

/// Returns the `TRAIN` statements of the models and extractors of `graph`, with their most recent options.
pub(crate) fn dump_train_statements(graph: &Graph) -> Result<Vec<String>> {
    let models = surmise_ext_predict::build_train_statements(graph)?;
    Ok([models, surmise_ext_extract::build_train_statements(graph)?].concat())
}
