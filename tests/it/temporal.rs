//! Temporal values and packed float lists in files, dumps, output and errors.

use surmise::{Database, Temporal, TemporalKind};

use crate::support::{TestDirectory, assert_fails, query_rows};

const VALUES: &str = "[date('2024-02-29'), localtime('23:59:59.000000001'), time('08:00-03:30'), \
    localdatetime('1969-12-31T12:00'), datetime('2024-10-27T02:30+01:00[Europe/Paris]'), duration('P1M-2DT0.5S')]";

#[test]
fn values_survive_the_log_a_checkpoint_and_a_dump() {
    let directory = TestDirectory::new();
    let read_values = |db: &Database| query_rows(db, "MATCH (n) RETURN n.all, n.last, n.single, n.double");
    let expected = [format!("{VALUES}, duration('P1M-2DT0.5S'), [0.5, -0.0], [0.1, NaN]")];
    let create =
        format!("CREATE ({{all: {VALUES}, last: last({VALUES}), single: [0.5, -0.0], double: [0.1, 0.0 / 0.0]}})");
    for statement in [&create, "COMPACT", &format!("EXPORT DATABASE TO {}", directory.quote_path("dump"))] {
        Database::open(directory.join("db")).unwrap().query(statement).unwrap();
        assert_eq!(read_values(&Database::open(directory.join("db")).unwrap()), expected);
    }
    let restored = Database::in_memory();
    restored.query(&format!("IMPORT DATABASE FROM {}", directory.quote_path("dump"))).unwrap();
    assert_eq!(read_values(&restored), expected);
}

#[test]
fn command_line_prints_iso_text() {
    let run =
        |format| TestDirectory::new().run_cli(&["--format", format], "RETURN date('20240229') AS d").expect_success();
    assert_eq!(run("csv"), "d\n2024-02-29\n");
    assert_eq!(run("jsonl"), "{\"d\":\"2024-02-29\"}\n");
}

#[test]
fn parameters_and_deserialization_accept_temporal_values() {
    let start = Temporal::parse(TemporalKind::Date, "1970-01-02").unwrap();
    assert_eq!(start.to_seconds(), 86_400.0);
    let db = Database::in_memory();
    let rows = db.prepare("RETURN $start + duration('P1D')").unwrap().query([("start", start)]).unwrap();
    assert_eq!(rows.deserialize::<String>().unwrap(), ["1970-01-03"]);
}

#[test]
fn errors_name_the_invalid_value() {
    let db = Database::in_memory();
    assert_fails(&db, "RETURN date('2023-02-29')", &["'2023-02-29'", "`day` must be from 1 to 28"]);
    assert_fails(&db, "UNWIND ['31/12/2023'] AS text RETURN date(text)", &["'31/12/2023'", "ISO 8601"]);
    assert_fails(&db, "RETURN datetime({year: 2024, timezone: 'Mars/Olympus'})", &["time zone 'Mars/Olympus'"]);
    assert_fails(&db, "RETURN duration({day: 1})", &["`day`", "days"]);
}
