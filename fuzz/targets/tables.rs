//! Imports a table or a graph file. The first line of the input is the file's extension.

#![no_main]

use surmise::Options;

const EXTENSIONS: [&str; 9] = ["csv", "tsv", "txt", "sif", "obo", "graphml", "json", "nt", "ttl"];
const MEMORY_BUDGET_BYTES: usize = 64 << 20;
const STATEMENTS: [&str; 4] = [
    "IMPORT EDGES FROM $path",
    "IMPORT NODES FROM $path OPTIONS {on_error: 'skip'}",
    "IMPORT EDGES (:A)-[:T]->() FROM $path OPTIONS {on_error: 'skip', create_nodes: true}",
    "LOAD CSV WITH HEADERS FROM $path AS row RETURN row",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let split_input = |extension: &&'static str| Some((*extension, bytes.strip_prefix(extension.as_bytes())?.strip_prefix(b"\n")?));
    let Some((extension, content)) = EXTENSIONS.iter().find_map(split_input) else { return };
    let path = std::env::temp_dir().join(format!("surmise-fuzz-{}.{extension}", std::process::id()));
    std::fs::write(&path, content).unwrap();
    let database = Options::default().memory(MEMORY_BUDGET_BYTES).in_memory();
    for statement in STATEMENTS {
        let _ = database.connect().query_with(statement, [("path", path.to_str().unwrap())]);
    }
    std::fs::remove_file(path).unwrap();
    database.query("CHECK").unwrap();
});
