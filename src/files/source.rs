//! Resolves the path of a statement to its input files.

use std::path::{Path, PathBuf};

use surmise_common::{Error, ErrorKind, ExecutionContext, Result, expand_home, format_suggestion, split_home_prefix};

use super::archive::{for_each_member, is_archive};
use super::partitions::parse_partitions;
use super::{InputFile, TableRole};
use crate::frames::TableParameter;

/// The inputs of one statement.
#[derive(Clone)]
pub(crate) struct InputSource<'a> {
    files: Vec<InputFile<'a>>,
    /// The part of the path that follows an archive, as in `kg.tar.gz/*nodes.tsv`.
    member_pattern: Option<glob::Pattern>,
}

impl<'a> InputSource<'a> {
    /// If there is a `frame`, `path` only names it. Fails if no file matches.
    pub fn resolve(path: &str, frame: Option<&'a TableParameter>, context: &ExecutionContext) -> Result<Self> {
        if let Some(table) = frame {
            let file = (!table.is_empty()).then(|| InputFile { name: path.into(), frame, ..InputFile::default() });
            return Ok(Self { files: file.into_iter().collect(), member_pattern: None });
        }
        context.require_file_access()?;
        let path = &convert_url(path)?;
        let is_archive_file = |prefix: &str| is_archive(Path::new(prefix)) && !expand_home(prefix).is_dir();
        let archive_end =
            path.match_indices(std::path::is_separator).find(|(index, _)| is_archive_file(&path[..*index]));
        let (pattern, member_pattern) = match archive_end {
            Some((index, _)) => (&path[..index], Some(&path[index + 1..])),
            None => (&**path, None),
        };
        let pattern_error = |error| Error::query(format!("{path} is not a valid pattern: {error}"));
        let paths = expand_pattern(pattern)?;
        let files = paths.iter().zip(parse_partitions(&paths));
        Ok(Self {
            files: files.map(|(path, partitions)| InputFile { partitions, ..InputFile::from_path(path) }).collect(),
            member_pattern: member_pattern.map(glob::Pattern::new).transpose().map_err(pattern_error)?,
        })
    }

    /// Calls `visit` with each file, and each member of an archive that suits `role`, until it returns false.
    pub fn for_each_file(
        &self,
        role: TableRole,
        context: &ExecutionContext,
        visit: &mut dyn FnMut(&InputFile<'a>) -> Result<bool>,
    ) -> Result<()> {
        for file in &self.files {
            let should_continue = match is_archive(&file.name) {
                true => for_each_member(file, self.member_pattern.as_ref(), role, context, visit)?,
                false => visit(file)?,
            };
            if !should_continue {
                break;
            }
        }
        Ok(())
    }
}

/// Converts a `file:` URL to a path. Neo4j resolves `file:///a.csv` in its import directory, so the working directory
/// is tried before the root.
fn convert_url(path: &str) -> Result<String> {
    let has_scheme = |scheme: &str| path.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    if ["http://", "https://", "ftp://", "s3://", "gs://"].into_iter().any(has_scheme) {
        return Err(Error::query(format!("{path} is not a local file. Download it first")));
    } else if !has_scheme("file:/") {
        return Ok(path.to_owned());
    }
    let decoded = percent_encoding::percent_decode_str(&path["file:".len()..]).decode_utf8_lossy();
    let relative_path = decoded.strip_prefix("//localhost/").unwrap_or(&decoded).trim_start_matches('/');
    let absolute_path = format!("/{relative_path}");
    let is_absolute = expand_pattern(relative_path).is_err() && expand_pattern(&absolute_path).is_ok();
    Ok(if is_absolute { absolute_path } else { relative_path.to_owned() })
}

/// Returns the files that match `pattern`, sorted. A directory stands for a Parquet data set. Fails if there are none.
fn expand_pattern(pattern: &str) -> Result<Vec<PathBuf>> {
    let path = expand_home(pattern);
    let escape = |directory: &Path| glob::Pattern::escape(&directory.to_string_lossy());
    if path.is_dir() {
        let mut paths = find_matching_files(&format!("{}/**/*.parquet", escape(&path)))?;
        // Spark keeps unfinished and auxiliary files under such names.
        let is_hidden = |name: &std::ffi::OsStr| name.to_string_lossy().starts_with(['_', '.']);
        paths.retain(|file| !file.strip_prefix(&path).is_ok_and(|rest| rest.iter().any(is_hidden)));
        let message = format!("{pattern} is a directory. Specify a file, or several with a `*`");
        return if paths.is_empty() { Err(Error::new(ErrorKind::Io, message)) } else { Ok(paths) };
    }
    if path.exists() {
        return Ok(vec![path]);
    }
    let home_pattern = split_home_prefix(pattern).map(|(home, rest)| format!("{}/{rest}", escape(&home)));
    let paths = find_matching_files(home_pattern.as_deref().unwrap_or(pattern))?;
    if paths.is_empty() { Err(file_not_found_error(&path)) } else { Ok(paths) }
}

fn find_matching_files(pattern: &str) -> Result<Vec<PathBuf>> {
    let entries =
        glob::glob(pattern).into_iter().flatten().filter(|entry| !entry.as_ref().is_ok_and(|path| path.is_dir()));
    entries.map(|entry| entry.map_err(|error| Error::new(ErrorKind::Io, error.to_string()))).collect()
}

fn file_not_found_error(path: &Path) -> Error {
    let absolute_path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let siblings = absolute_path.parent().and_then(|directory| directory.read_dir().ok()).into_iter().flatten();
    let siblings: Vec<_> = siblings.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let hint = format_suggestion(&name, siblings.iter().map(String::as_str));
    let message =
        format!("no such file: {}. Check the path; it resolves to {}.{hint}", path.display(), absolute_path.display());
    Error::new(ErrorKind::Io, message)
}
