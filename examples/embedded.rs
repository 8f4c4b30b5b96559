//! An application that embeds Surmise: it suggests genes for a disease, from the demo's invented data.
//!
//! `cargo run --release --example embedded -- genes.surmise 'meadow wheeze'`
//!
//! The first run builds the database and trains a model. Later runs only open the file.

use std::process::ExitCode;

use serde::Deserialize;
use surmise::{Database, Result};

const DATA_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/demo");

#[derive(Deserialize)]
struct Suggestion {
    gene: String,
    probability: f64,
    because: Vec<String>,
}

/// Imports and trains in one transaction, so an interrupted run leaves no partial database.
fn build_database(db: &Database) -> Result<()> {
    let mut transaction = db.transaction()?;
    for (import_kind, file) in [("NODES", "nodes.tsv"), ("EDGES", "edges.tsv"), ("DOCUMENTS", "documents.tsv")] {
        transaction
            .query_with(&format!("IMPORT {import_kind} FROM $path"), [("path", format!("{DATA_DIRECTORY}/{file}"))])?;
    }
    transaction.query("TRAIN MODEL genes FOR (:Disease)-[:DaG]->(:Gene)")?;
    transaction.commit()
}

fn suggest_genes(path: &str, disease: &str) -> Result<Vec<Suggestion>> {
    let db = Database::open(path)?;
    if db.query("CALL models() YIELD name RETURN name")?.is_empty() {
        build_database(&db)?;
    }
    let statement = db.prepare(
        "MATCH (d:Disease {name: $disease})
         PREDICT (d)-[p:DaG]->(g:Gene) TOP 3
         RETURN g.name AS gene, p.probability AS probability, p.because AS because",
    )?;
    statement.query([("disease", disease)])?.deserialize()
}

fn main() -> ExitCode {
    let [_, path, disease] = &std::env::args().collect::<Vec<_>>()[..] else {
        eprintln!("usage: embedded DATABASE DISEASE");
        return ExitCode::from(2);
    };
    match suggest_genes(path, disease) {
        Ok(suggestions) if suggestions.is_empty() => eprintln!("no disease is named {disease:?}"),
        Ok(suggestions) => {
            for Suggestion { gene, probability, because } in suggestions {
                println!("{gene}\t{probability:.2}\t{}", because.join("; "));
            }
            return ExitCode::SUCCESS;
        }
        Err(error) => eprintln!("{error}"),
    }
    ExitCode::FAILURE
}
