//! Reads the members of tar and zip archives. Each in turn is copied to a temporary file, which any reader can open.

use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use surmise_common::{Error, ErrorKind, ExecutionContext, Result};

use super::input::{ExpansionLimit, RawReader};
use super::{InputFile, TableRole, detect_file_type};

/// The names, without their extensions, of members that describe the data.
const DOCUMENTATION_NAMES: [&str; 6] = ["readme", "license", "licence", "changelog", "manifest", "_success"];
/// The extensions of members that accompany the data: checksums, schemas, and the figures of PMC's packages.
const AUXILIARY_EXTENSIONS: [&str; 14] =
    ["md5", "crc", "key", "dtd", "xsd", "yaml", "yml", "pdf", "jpg", "jpeg", "gif", "png", "tif", "tiff"];
/// The words by which a member's name shows what it holds.
const ROLE_WORDS: [(TableRole, &[&str]); 5] = [
    (TableRole::Nodes, &["nodes", "node", "vertices"]),
    (TableRole::Edges, &["edges", "edge", "relationships", "rels"]),
    (TableRole::Documents, &["documents"]),
    (TableRole::Aliases, &["aliases"]),
    (TableRole::Articles, &["articles", "abstracts"]),
];

pub(super) fn is_archive(path: &Path) -> bool {
    matches!(detect_file_type(path).extension.as_str(), "tar" | "zip")
}

/// Calls `visit` with the members that match `pattern`, or else with those that suit `role`. Returns false as soon as
/// `visit` does.
pub(super) fn for_each_member<'a>(
    archive: &InputFile<'a>,
    pattern: Option<&glob::Pattern>,
    role: TableRole,
    context: &ExecutionContext,
    visit: &mut dyn FnMut(&InputFile<'a>) -> Result<bool>,
) -> Result<bool> {
    let reader = archive.open_raw(context)?;
    let (limit, mut member_count) = (reader.limit.clone(), 0);
    let mut visit_member = |name: &str, content: &mut dyn Read| {
        let name = name.trim_start_matches("./").trim_start_matches('/');
        let file_name = name.rsplit('/').next().unwrap_or(name);
        let is_selected = match pattern {
            _ if file_name.starts_with('.') => false,
            Some(pattern) => pattern.matches(name) || pattern.matches(file_name),
            None => suits_role(file_name, role),
        };
        if !is_selected {
            return Ok(true);
        }
        member_count += 1;
        let (name, mut copy) =
            (archive.name.join(name.replace(char::is_control, "?")), tempfile::NamedTempFile::new()?);
        io::copy(content, &mut copy).map_err(|error| Error::from(error).at(name.display()))?;
        let member = InputFile { name, archive_limit: Some(limit.clone()), ..InputFile::from_path(copy.path()) };
        visit(&member).map_err(|error| match pattern {
            None if error.kind() == ErrorKind::Data => {
                Error::data(format!("{error}. To read only some members, write '{}/name*'", archive.name.display()))
            }
            _ => error,
        })
    };
    let should_continue = match archive.extension().as_str() {
        "zip" => for_each_zip_member(&archive.name, reader, &mut visit_member)?,
        _ => for_each_tar_member(&archive.name, reader, &mut visit_member)?,
    };
    if member_count == 0 {
        let description = pattern.map_or("for this statement".into(), |pattern| format!("that matches `{pattern}`"));
        return Err(Error::data(format!("the archive has no member {description}")).at(archive.name.display()));
    }
    Ok(should_continue)
}

/// Returns false for documentation, and for a member whose name shows that another statement reads it.
pub(super) fn suits_role(file_name: &str, role: TableRole) -> bool {
    let file_name = file_name.to_lowercase();
    let has_word = |words: &[&str]| file_name.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
    let mut named_roles = ROLE_WORDS.iter().filter(|(_, words)| has_word(words)).map(|(role, _)| *role).peekable();
    !DOCUMENTATION_NAMES.contains(&file_name.split('.').next().unwrap_or_default())
        && !AUXILIARY_EXTENSIONS.contains(&&*detect_file_type(Path::new(&file_name)).extension)
        && (named_roles.peek().is_none() || role == TableRole::Other || named_roles.any(|named| named == role))
}

type MemberVisitor<'a> = dyn FnMut(&str, &mut dyn Read) -> Result<bool> + 'a;

fn for_each_tar_member(path: &Path, reader: RawReader, visit: &mut MemberVisitor) -> Result<bool> {
    // The library's messages quote the bytes of a malformed header.
    let convert_error = |error: io::Error| {
        let malformed_error = |_| Error::data("it is not a tar archive, or is damaged or truncated");
        error.downcast::<Error>().unwrap_or_else(malformed_error).at(path.display())
    };
    let mut archive = tar::Archive::new(BufReader::new(reader.decompress(detect_file_type(path).compression)?));
    for entry in archive.entries().map_err(convert_error)? {
        let mut entry = entry.map_err(convert_error)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if entry.header().entry_type().is_gnu_sparse() {
            return Err(Error::data("it has a sparse member. Extract it first").at(path.display()));
        }
        let mut content = ExactReader { remaining_bytes: entry.size(), content: &mut entry };
        if content.content.header().entry_type().is_file() && !visit(&name, &mut content)? {
            return Ok(false);
        }
    }
    // The checksum of the compression follows the last member.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(convert_error)?;
    Ok(true)
}

/// Fails if `content` ends early, which a tar entry does not report.
struct ExactReader<R> {
    content: R,
    remaining_bytes: u64,
}

impl<R: Read> Read for ExactReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.content.read(buffer)?;
        if byte_count == 0 && self.remaining_bytes > 0 && !buffer.is_empty() {
            return Err(io::Error::other(Error::data("the archive is truncated")));
        }
        self.remaining_bytes = self.remaining_bytes.saturating_sub(byte_count as u64);
        Ok(byte_count)
    }
}

/// Calls `visit` with each member's name and content, within the expansion limit of `reader`.
pub(super) fn for_each_zip_member(path: &Path, reader: RawReader, visit: &mut MemberVisitor) -> Result<bool> {
    let convert_error = |error: zip::result::ZipError| match error {
        zip::result::ZipError::Io(error) => Error::from(error).at(path.display()),
        other => Error::data(format!("it cannot be read as a zip file: {other}")).at(path.display()),
    };
    let limit: Arc<ExpansionLimit> = reader.limit.clone();
    let mut archive = zip::ZipArchive::new(reader).map_err(convert_error)?;
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(convert_error)?;
        let name = member.name().map_err(convert_error)?.into_owned();
        if member.is_file() && !visit(&name, &mut limit.apply(member))? {
            return Ok(false);
        }
    }
    Ok(true)
}
