//! The procedures that search full-text and vector indexes, which `surmise_storage` keeps.

mod bm25;
mod entities;
mod text;
mod text_query;
mod vector;

use surmise_query::extension::Extension;

pub use text::index_articles;

/// Returns the search procedures to register with the engine.
pub fn create_extension() -> Extension {
    Extension {
        procedures: [text::declare_procedures(), vector::declare_procedures()].concat(),
        ..Extension::default()
    }
}
