//! The keywords and procedures of the language with all its extensions.

use std::sync::{Arc, LazyLock};

use surmise_query::procedure::Procedure;

use crate::extensions::create_engine;

/// In upper case.
pub(super) static KEYWORDS: LazyLock<Vec<&str>> = LazyLock::new(|| create_engine().list_keywords());
pub(super) static PROCEDURES: LazyLock<Vec<Arc<Procedure>>> = LazyLock::new(|| create_engine().list_procedures());
