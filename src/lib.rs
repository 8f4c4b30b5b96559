//! Surmise is an embedded graph database that also predicts missing edges and explains each prediction.
//!
//! Its language follows openCypher, and adds `PREDICT` and `EXTRACT`. Start at [`Database`].
//!
//! ```
//! use surmise::Database;
//!
//! #[derive(serde::Deserialize)]
//! struct Link {
//!     gene: String,
//!     score: f64,
//! }
//!
//! let db = Database::in_memory(); // or Database::open("bio.surmise")?
//! db.query("CREATE (:Disease {name: 'asthma'})-[:DaG {score: 0.9}]->(:Gene {name: 'IL13'})")?;
//!
//! let genes = db.prepare("MATCH ({name: $name})-[e:DaG]->(g) RETURN g.name AS gene, e.score AS score")?;
//! let links: Vec<Link> = genes.query([("name", "asthma")])?.deserialize()?;
//! assert_eq!((links[0].gene.as_str(), links[0].score), ("IL13", 0.9));
//! # Ok::<(), surmise::Error>(())
//! ```

#![warn(missing_docs)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod commands;
mod connection;
mod database;
mod deserialize;
mod dump;
mod export;
mod extensions;
mod files;
mod frames;
mod import;
mod memory;
mod notices;
mod rows;
mod shards;

pub use arrow_array;
pub use connection::{Connection, Transaction};
pub use database::{Database, Options, Statement};
pub use frames::Frame;
pub use rows::Rows;
pub use surmise_common::{CancelFlag, Error, ErrorKind, Observer, Result};
pub use surmise_ext_extract::RuleFunction;
pub use surmise_ext_predict::Embeddings;
pub use surmise_query::{Counters, Edge, Entries, Node, Parameters, Path, RowSink, Value};
pub use surmise_storage::EngineKind;
pub use surmise_temporal::{Duration, Temporal, TemporalKind};

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct RustGuideDoctests;
