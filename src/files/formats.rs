//! Recognizes file formats by their extensions, and names the formats that are not read.

use std::path::Path;

use surmise_common::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Compression {
    Gzip,
    Bzip2,
    Zstandard,
}

pub(crate) struct FileType {
    /// In lower case, without the extension of the compression.
    pub extension: String,
    pub compression: Option<Compression>,
}

/// Returns the file type that the extension of `path` indicates.
pub(crate) fn detect_file_type(path: &Path) -> FileType {
    let get_extension = |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let get_inner_extension = || get_extension(&path.with_extension(""));
    let (extension, compression) = match get_extension(path).as_str() {
        "gz" | "bgz" => (get_inner_extension(), Some(Compression::Gzip)),
        "bz2" => (get_inner_extension(), Some(Compression::Bzip2)),
        "zst" | "zstd" => (get_inner_extension(), Some(Compression::Zstandard)),
        "tgz" => ("tar".into(), Some(Compression::Gzip)),
        "tbz2" => ("tar".into(), Some(Compression::Bzip2)),
        other => (other.into(), None),
    };
    FileType { extension, compression }
}

struct UnsupportedFormat {
    name: &'static str,
    extensions: &'static [&'static str],
    /// The first bytes of such a file.
    signatures: &'static [&'static [u8]],
    hint: &'static str,
}

const fn define_format(
    name: &'static str,
    extensions: &'static [&'static str],
    signatures: &'static [&'static [u8]],
    hint: &'static str,
) -> UnsupportedFormat {
    UnsupportedFormat { name, extensions, signatures, hint }
}

const DECOMPRESS: &str = "Decompress it first";
const SAVE_AS_TABLE: &str = "Save it as CSV or Parquet";
const SAVE_AS_XLSX: &str = "Save it as .xlsx or CSV";
const SAVE_AS_GRAPHML: &str = "Convert it to GraphML, or to tables of nodes and edges";
const SAVE_AS_TURTLE: &str = "Convert it to Turtle, N-Triples or OBO";
const SAVE_AS_TEXT: &str = "Extract its text to a .txt file";
const SAVE_AS_RIS: &str = "Export the records as RIS";

const UNSUPPORTED_FORMATS: [UnsupportedFormat; 25] = [
    define_format("an xz-compressed file", &["xz", "txz", "lzma"], &[b"\xfd7zXZ\0"], DECOMPRESS),
    define_format("an LZ4-compressed file", &["lz4"], &[b"\x04\x22\x4d\x18"], DECOMPRESS),
    define_format("a 7z archive", &["7z"], &[b"7z\xbc\xaf\x27\x1c"], DECOMPRESS),
    define_format("a RAR archive", &["rar"], &[b"Rar!\x1a\x07"], DECOMPRESS),
    define_format("a Word document", &["docx", "doc"], &[], SAVE_AS_TEXT),
    define_format("an Excel 97-2003 or encrypted workbook", &[], &[b"\xd0\xcf\x11\xe0"], SAVE_AS_XLSX),
    define_format("a binary Excel workbook", &["xlsb"], &[], SAVE_AS_XLSX),
    define_format("an OpenDocument spreadsheet", &["ods"], &[], SAVE_AS_XLSX),
    define_format("an Arrow IPC (Feather) file", &["arrow", "feather"], &[b"ARROW1"], SAVE_AS_TABLE),
    define_format("an Avro file", &["avro"], &[b"Obj\x01"], SAVE_AS_TABLE),
    define_format("an SQLite database", &[], &[b"SQLite format 3\0"], SAVE_AS_TABLE),
    define_format("an HDF5 file", &[], &[b"\x89HDF"], SAVE_AS_TABLE),
    define_format("a NumPy file", &["npz"], &[b"\x93NUMPY"], SAVE_AS_TABLE),
    define_format("a Python pickle", &["pkl", "pickle", "gpickle", "pt"], &[], SAVE_AS_TABLE),
    define_format("an R data file", &["rds", "rdata", "rda"], &[], SAVE_AS_TABLE),
    define_format("a PDF document", &["pdf"], &[b"%PDF-"], SAVE_AS_TEXT),
    define_format("an HTML page", &["html", "htm"], &[b"<!DOCTYPE html", b"<!doctype html", b"<html"], SAVE_AS_TEXT),
    define_format("RDF/XML or OWL", &["owl", "rdf", "owx", "ofn"], &[], SAVE_AS_TURTLE),
    define_format("JSON-LD", &["jsonld"], &[], SAVE_AS_TURTLE),
    define_format("GEXF", &["gexf"], &[], SAVE_AS_GRAPHML),
    define_format("GML or XGMML", &["gml", "xgmml"], &[], SAVE_AS_GRAPHML),
    define_format("a Graphviz DOT file", &["dot", "gv"], &[], SAVE_AS_GRAPHML),
    define_format("a Pajek or Matrix Market file", &["paj", "mtx"], &[b"*Vertices", b"*vertices"], SAVE_AS_GRAPHML),
    define_format("BibTeX", &["bib", "bibtex"], &[], SAVE_AS_RIS),
    define_format(
        "an EndNote or Web of Science export",
        &["enw", "ciw"],
        &[b"%0 ", b"FN Clarivate", b"FN Thomson"],
        SAVE_AS_RIS,
    ),
];

struct MisnamedFormat {
    name: &'static str,
    offset: usize,
    signature: &'static [u8],
    extension: &'static str,
}

/// The formats that are read, but only under their own extensions.
const MISNAMED_FORMATS: [MisnamedFormat; 6] = [
    MisnamedFormat { name: "compressed with gzip", offset: 0, signature: b"\x1f\x8b", extension: ".gz" },
    MisnamedFormat { name: "compressed with bzip2", offset: 4, signature: b"1AY&SY", extension: ".bz2" },
    MisnamedFormat { name: "compressed with Zstandard", offset: 0, signature: b"\x28\xb5\x2f\xfd", extension: ".zst" },
    MisnamedFormat {
        name: "a workbook or a zip archive",
        offset: 0,
        signature: b"PK\x03\x04",
        extension: ".xlsx or .zip",
    },
    MisnamedFormat { name: "a Parquet file", offset: 0, signature: b"PAR1\x15", extension: ".parquet" },
    MisnamedFormat { name: "a tar archive", offset: 256, signature: b"\0ustar", extension: ".tar" },
];

/// Fails, and names the format, if `path` or the file's first bytes show one that cannot be read as text.
pub(crate) fn reject_unsupported_format(path: &Path, prefix: &[u8]) -> Result<()> {
    let extension = detect_file_type(path).extension;
    let matches_file = |format: &&UnsupportedFormat| {
        format.extensions.contains(&&*extension) || format.signatures.iter().any(|bytes| prefix.starts_with(bytes))
    };
    if let Some(UnsupportedFormat { name, hint, .. }) = UNSUPPORTED_FORMATS.iter().find(matches_file) {
        return Err(Error::data(format!("it is {name}, which Surmise does not read. {hint}")));
    }
    let has_signature =
        |format: &&MisnamedFormat| prefix.get(format.offset..).is_some_and(|rest| rest.starts_with(format.signature));
    MISNAMED_FORMATS.iter().find(has_signature).map_or(Ok(()), |MisnamedFormat { name, extension, .. }| {
        Err(Error::data(format!("it is {name}. Rename it so that it ends in {extension}")))
    })
}
