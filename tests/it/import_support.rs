//! A database beside a directory of input files, for the tests of file formats.

use std::io::{Cursor, Write};

use surmise::Database;

use crate::support::{TestDirectory, assert_fails, query_notices, query_rows};

pub const NODES_QUERY: &str = "MATCH (n) RETURN n ORDER BY id(n)";
pub const EDGES_QUERY: &str = "MATCH (a)-[e]->(b) RETURN a.id, e, b.id ORDER BY a.id, type(e), b.id";

/// In its statements, `'./name'` is the file `name`.
pub struct ImportFixture {
    pub directory: TestDirectory,
    pub db: Database,
}

impl ImportFixture {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let fixture = Self { directory: TestDirectory::new(), db: Database::in_memory() };
        files.iter().for_each(|(name, content)| fixture.write_file(name, content));
        fixture
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        self.directory.write_file(name, content);
    }

    pub fn reset_database(&mut self) {
        self.db = Database::in_memory();
    }

    pub fn resolve_paths(&self, script: &str) -> String {
        script.replace("'./", self.directory.quote_path("").trim_end_matches('\''))
    }

    #[track_caller]
    pub fn query_rows(&self, script: &str) -> Vec<String> {
        query_rows(&self.db, &self.resolve_paths(script))
    }

    #[track_caller]
    pub fn query_notices(&self, script: &str) -> String {
        query_notices(&self.db, &self.resolve_paths(script))
    }

    #[track_caller]
    pub fn assert_fails(&self, script: &str, substrings: &[&str]) {
        assert_fails(&self.db, &self.resolve_paths(script), substrings);
    }

    /// Runs `script` in a new database, and returns the rows of `query`.
    #[track_caller]
    pub fn import_anew(&mut self, script: &str, query: &str) -> Vec<String> {
        self.reset_database();
        self.query_rows(&format!("{script}; {query}"))
    }
}

pub fn build_gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn build_tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, *content).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn build_zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Returns a workbook with the named sheets, whose cells are separated by `|`. A cell that begins with `=` is a number,
/// and one that begins with `@` is a number that is formatted as a date.
pub fn build_workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    const RELATIONSHIPS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let format_cell = |row: usize, column: char, cell: &str| match cell.split_at_checked(1) {
        None => String::new(),
        Some(("=", number)) => format!(r#"<c r="{column}{row}"><v>{number}</v></c>"#),
        Some(("@", number)) => format!(r#"<c r="{column}{row}" s="1"><v>{number}</v></c>"#),
        _ => format!(r#"<c r="{column}{row}" t="inlineStr"><is><t>{cell}</t></is></c>"#),
    };
    let (mut parts, mut sheet_list, mut relationships) = (Vec::new(), String::new(), String::new());
    for (id, (name, rows)) in (1..).zip(sheets) {
        let rows = (1..).zip(rows.lines()).map(|(row, line)| {
            let cells = ('A'..).zip(line.split('|')).map(|(column, cell)| format_cell(row, column, cell));
            format!(r#"<row r="{row}">{}</row>"#, String::from_iter(cells))
        });
        parts.push((
            format!("xl/worksheets/{id}.xml"),
            format!("<worksheet><sheetData>{}</sheetData></worksheet>", String::from_iter(rows)),
        ));
        sheet_list += &format!(r#"<sheet name="{name}" sheetId="{id}" r:id="r{id}"/>"#);
        relationships +=
            &format!(r#"<Relationship Id="r{id}" Type="{RELATIONSHIPS}/worksheet" Target="worksheets/{id}.xml"/>"#);
    }
    let root = format!(r#"<Relationship Id="r1" Type="{RELATIONSHIPS}/officeDocument" Target="xl/workbook.xml"/>"#);
    parts.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        (
            "xl/workbook.xml".into(),
            format!(r#"<workbook xmlns:r="{RELATIONSHIPS}"><sheets>{sheet_list}</sheets></workbook>"#),
        ),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{relationships}</Relationships>")),
        (
            "xl/styles.xml".into(),
            r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>"#.into(),
        ),
    ]);
    build_zip(&Vec::from_iter(parts.iter().map(|(name, content)| (name.as_str(), content.as_bytes()))))
}
