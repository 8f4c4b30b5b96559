//! Shared by every layer of Surmise: the error type, the execution context, option maps and paths.

mod columns;
mod context;
mod device;
mod error;
mod options;
mod panics;
mod paths;
mod pattern;
mod read_position;
mod words;
mod xml;

pub use columns::{ColumnAnnotation, ColumnSpec, infer_edge_header, normalize_column_name};
pub use context::{CancelFlag, EvictableCache, ExecutionContext, MemoryBudget, Observer, ProgressTask, Reservation};
pub use device::Device;
pub use error::{Error, ErrorKind, Result};
pub use options::{find_closest_match, format_suggestion, parse_options, reject_options};
pub use panics::{catch_panic, is_catching_panics};
pub use paths::{expand_home, split_home_prefix};
pub use pattern::{CompiledPattern, Pattern};
pub use read_position::{MAX_RECORD_BYTES, ReadPosition, TrackedReader};
pub use words::{iter_word_ranges, split_words};
pub use xml::{XmlContent, XmlElement, XmlReader};
