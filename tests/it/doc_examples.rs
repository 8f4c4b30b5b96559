//! Runs the `surmise` code blocks of each documentation page in order, in a directory with the demo's files.
//!
//! Every statement that has columns must return a row. An `output` block after an example shows the result of its last
//! statement, with two or more spaces between the columns. An example after `<!-- new database -->` starts afresh.

use serde_json::{Map, Value};

use crate::support::{TestDirectory, get_repository_root};

/// The documentation rounds numbers to two decimals.
const TOLERANCE: f64 = 0.01;

type Row = Map<String, Value>;

struct Example<'a> {
    script: &'a str,
    expected_output: Option<&'a str>,
    /// Whether the next example starts from a new database.
    is_last_of_database: bool,
}

fn parse_examples(page: &str) -> impl Iterator<Item = Example<'_>> {
    page.split("```surmise\n").skip(1).map(|text| {
        let (script, rest) = text.split_once("```").unwrap();
        let expected_output =
            rest.trim_start().strip_prefix("```output\n").map(|rest| rest.split_once("```").unwrap().0);
        Example { script, expected_output, is_last_of_database: rest.ends_with("<!-- new database -->\n") }
    })
}

fn matches_cell(expected: &str, actual: &Value) -> bool {
    match actual {
        Value::String(text) => text == expected,
        Value::Number(number) => {
            expected.parse::<f64>().is_ok_and(|expected| (expected - number.as_f64().unwrap()).abs() <= TOLERANCE)
        }
        other => serde_json::from_str::<Value>(expected).is_ok_and(|expected| expected == *other),
    }
}

fn matches_output(expected_output: &str, rows: &[Row]) -> bool {
    let mut lines = expected_output
        .lines()
        .map(|line| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect::<Vec<_>>());
    let columns = lines.next().unwrap();
    let matches_row = |(cells, row): (Vec<&str>, &Row)| {
        row.keys().eq(&columns)
            && cells.len() == row.len()
            && cells.iter().zip(row.values()).all(|(expected, actual)| matches_cell(expected, actual))
    };
    lines.clone().count() == rows.len() && lines.zip(rows).all(matches_row)
}

#[test]
fn documentation_examples_return_their_rows() {
    let pages = get_repository_root().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let (mut output_count, mut failures) = (0, Vec::new());
    for page in pages.chain([get_repository_root().join("README.md")]) {
        let mut directory = TestDirectory::with_demo_files();
        for Example { script, expected_output, is_last_of_database } in
            parse_examples(&std::fs::read_to_string(&page).unwrap())
        {
            let output = directory.run_cli(&["db", "--format", "json"], script);
            assert_eq!(output.code, Some(0), "{}: {}", page.display(), output.stderr);
            let results: Vec<Vec<Row>> =
                serde_json::Deserializer::from_str(&output.stdout).into_iter().map(Result::unwrap).collect();
            if let Some(index) = results.iter().position(Vec::is_empty) {
                failures.push(format!("{}: result {index} has no rows in\n{script}", page.display()));
            }
            if expected_output.is_some_and(|expected| !matches_output(expected, results.last().unwrap())) {
                failures.push(format!("{}: {script}gave {:?}", page.display(), results.last()));
            }
            output_count += usize::from(expected_output.is_some());
            if is_last_of_database {
                directory = TestDirectory::with_demo_files();
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(output_count > 0);
}
