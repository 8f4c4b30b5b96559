use super::*;

const COMMA: Separator = Separator::Byte(b',');

fn parse_records(text: &str, separator: Separator) -> Result<Vec<(u64, Vec<String>)>> {
    let dialect = Dialect { separator, line_terminator: b'\n', comments: Comments::Incidental };
    let mut records = RecordReader::new(Box::new(text.as_bytes()), dialect, 0);
    let (mut record, mut rows) = (Record::default(), Vec::new());
    while records.read_record(&mut record, 2)? {
        let fields = record.fields.iter().map(|field| String::from_utf8_lossy(&record.bytes[field.clone()]).into());
        rows.extend((!record.is_blank()).then(|| (record.line_number, fields.collect())));
    }
    Ok(rows)
}

fn parse_fields(text: &str, separator: Separator) -> Vec<Vec<String>> {
    parse_records(text, separator).unwrap().into_iter().map(|row| row.1).collect()
}

#[test]
fn tsv_quotes_are_literal_unless_they_enclose_the_field() {
    let parse_tsv = |text| parse_fields(text, Separator::TAB);
    assert_eq!(parse_tsv("\"a\" and \"b\"\t5\" disk\r\n"), [["\"a\" and \"b\"", "5\" disk"]]);
    assert_eq!(parse_tsv("\"say \"\"hi\"\"\"\t\"\"\n"), [["say \"hi\"", ""]]);
    assert_eq!(parse_tsv("a\t\"never closed\nb\tc"), [["a", "\"never closed"], ["b", "c"]]);
}

#[test]
fn quoted_tsv_field_can_contain_tabs_and_newlines() {
    assert_eq!(parse_fields("\"a\tb\"\t\"one\n\ntwo\"\nc\td\n", Separator::TAB), [["a\tb", "one\n\ntwo"], ["c", "d"]]);
    assert_eq!(parse_records("a\t\"1\n2\"\nc\td\n", Separator::TAB).unwrap()[1].0, 3);
}

#[test]
fn unpaired_quotes_do_not_merge_complete_rows() {
    assert_eq!(parse_fields("a\t\"start\nb\tend\"\n", Separator::TAB), [["a", "\"start"], ["b", "end\""]]);
    assert_eq!(parse_fields("\"a\tb\"\n", Separator::TAB), [["\"a", "b\""]]);
}

#[test]
fn csv_line_numbers_count_blank_lines_comments_and_quoted_newlines() {
    let rows = parse_records("a,b\r\n\n\"c\nd\",\"e\"\r\n# note\nf,g", COMMA).unwrap();
    assert_eq!(rows.iter().map(|row| (row.0, &row.1[1][..])).collect::<Vec<_>>(), [(1, "b"), (3, "e"), (6, "g")]);
}

#[test]
fn unclosed_csv_quote_is_an_error() {
    for text in ["a,\"b\nc,d\n", "a,\"b\nc,\"d\"\n"] {
        assert!(parse_records(text, COMMA).unwrap_err().message().contains("never closed"));
    }
}

#[test]
fn backslash_escapes_a_quote_only_where_the_standard_reading_fails() {
    for (text, expected) in [
        (r#"1,"say \"hi\", then go""#, r#"say "hi", then go"#),
        (r#"1,"5\"""#, "5\""),
        (r#"1,"5\", wide""#, "5\", wide"),
        ("1,\"one\ntwo \\\"x\\\" \\\\\"", "one\ntwo \"x\" \\"),
        (r#"1,"C:\dir\""#, r"C:\dir\"),
        (r#"1,"[""a\"",b""]""#, r#"["a\",b"]"#),
        (r#"1, "a, b" "#, "a, b"),
        (r#"1,"Odd" protein"#, r#""Odd" protein"#),
    ] {
        assert_eq!(parse_fields(&format!("{text}\n#2,\"z\"\n"), COMMA), [["1", expected], ["#2", "z"]], "{text}");
    }
}

#[test]
fn whitespace_separator_matches_runs() {
    assert_eq!(parse_fields("  a \t b\n# c d\n\"e f\"  \"g\" \n", Separator::Whitespace), [["a", "b"], ["e f", "g"]]);
}
