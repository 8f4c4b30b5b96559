//! The integration tests, linked as one binary.

mod algorithms;
mod api;
mod batches;
mod command_line;
mod concurrency;
mod curves;
mod damage;
mod device;
mod doc_examples;
mod durability;
mod end_to_end;
mod explorer;
mod export;
mod extract;
#[cfg(feature = "encoder")]
mod extract_encoder;
mod extract_files;
#[cfg(feature = "encoder")]
mod extract_hub;
mod extract_limits;
mod extract_linking;
mod extract_literature;
mod extract_packs;
mod extract_supervision;
mod faults;
mod file_format;
mod fixtures;
mod formats;
mod import;
mod import_articles;
mod import_graphs;
mod import_support;
mod import_tables;
mod index_range;
mod index_text;
mod index_vector;
mod limits;
mod load_csv;
mod many_types;
mod migration;
mod naive_matcher;
mod nested_values;
mod predict;
mod predict_inputs;
mod predict_leakage;
mod predict_quality;
mod predict_reasons;
mod predict_storage;
mod predict_support;
mod procedures;
mod provenance;
mod repetitions;
#[cfg(unix)]
mod shell;
mod support;
mod temporal;
