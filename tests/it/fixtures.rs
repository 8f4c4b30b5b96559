//! The databases in tests/fixtures/format-1, which release 0.1.0 wrote, and the rows that it returned for them.

use std::fs::File;
use std::path::Path;

use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::support::{TestDirectory, get_repository_root};

pub const ENGINES: [&str; 2] = ["redb", "sled"];
/// Scores may differ by this much between processors with different vector instructions.
const SCORE_TOLERANCE: f64 = 1e-4;
/// Reasons are computed when they are read, so they follow the current wording.
const REWORDED_COLUMN: &str = "p.because";

/// Unpacks the fixture `name`, which is `redb`, `sled` or `dump`, to the path `target`.
pub fn unpack_fixture(name: &str, target: &Path) {
    decompress_files(&get_repository_root().join("tests/fixtures/format-1").join(name), target);
}

/// Copies the directory `source`, or the file `source.gz`, to `target` and decompresses each file.
fn decompress_files(source: &Path, target: &Path) {
    let Ok(entries) = source.read_dir() else {
        let mut input = GzDecoder::new(File::open(source.with_added_extension("gz")).unwrap());
        std::io::copy(&mut input, &mut File::create(target).unwrap()).unwrap();
        return;
    };
    std::fs::create_dir(target).unwrap();
    for entry in entries {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap();
        decompress_files(&source.join(name), &target.join(name));
    }
}

/// A query, and the rows that release 0.1.0 returned.
#[derive(Deserialize)]
pub struct RecordedQuery {
    pub name: String,
    pub query: String,
    pub rows: Vec<Json>,
}

pub fn load_recorded_queries() -> Vec<RecordedQuery> {
    let file = File::open(get_repository_root().join("tests/fixtures/format-1/expected.json.gz")).unwrap();
    serde_json::from_str(&std::io::read_to_string(GzDecoder::new(file)).unwrap()).unwrap()
}

impl RecordedQuery {
    /// Asserts that the command, run in `directory` with `arguments`, returns the recorded rows.
    #[track_caller]
    pub fn assert_rows(&self, directory: &TestDirectory, arguments: &[&str]) {
        let rows = directory.run_cli(&[arguments, &["--format", "jsonl"]].concat(), &self.query).parse_json_lines();
        assert_eq!(rows.len(), self.rows.len(), "the row count of `{}` with {arguments:?}", self.name);
        for (actual, expected) in rows.iter().zip(&self.rows) {
            assert!(is_close(actual, expected), "`{}` with {arguments:?}: {actual}, expected {expected}", self.name);
        }
    }
}

fn is_close(actual: &Json, expected: &Json) -> bool {
    match (actual, expected) {
        (Json::Number(a), Json::Number(b)) if a.is_f64() && b.is_f64() => {
            (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() <= SCORE_TOLERANCE
        }
        (Json::Object(a), Json::Object(b)) => {
            a.len() == b.len()
                && a.iter().all(|(key, value)| {
                    b.get(key).is_some_and(|other| key == REWORDED_COLUMN || is_close(value, other))
                })
        }
        _ => actual == expected,
    }
}
