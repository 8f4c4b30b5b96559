//! Functions that join strings, search them with regular expressions, and measure their similarity.

use std::cell::RefCell;
use std::sync::Arc;

use regex_automata::meta::Regex;
use surmise_common::{Error, ErrorKind, Result};

use super::{Arguments, text};
use crate::datum::Datum;
use crate::regex::compile_search;

const CACHED_SEARCHES: usize = 8;
/// A comparison cannot be cancelled and takes quadratic time, so this bounds the product of the strings' lengths.
const MAX_COMPARISON_STEPS: usize = 100_000_000;
/// The estimated memory of a string in a list, in addition to its text.
const ITEM_BYTES: usize = 64;

/// Joins the non-null items of a list.
pub(super) fn join_list(arguments: Arguments<'_>) -> Result<Datum> {
    let (separator, mut output) = (arguments.get_string(1)?, String::new());
    for (index, item) in arguments.get_list()?.iter().filter(|item| !item.is_null()).enumerate() {
        let item = text::to_string(item).ok_or_else(|| item.make_type_error("joining", "strings or other scalars"))?;
        output.extend([if index == 0 { "" } else { separator }, item.as_str().unwrap_or_default()]);
        arguments.cx.execution_context().check_memory_available(3 * output.len())?;
    }
    Ok(output.into())
}

/// Returns the position in characters of the second argument in the first, or -1.
pub(super) fn find_substring(arguments: Arguments<'_>) -> Result<Datum> {
    let (text, substring) = (arguments.get_string(0)?, arguments.get_string(1)?);
    Ok(text.find(substring).map_or(Datum::Int(-1), |offset| text::count_characters(&text[..offset]).into()))
}

/// Returns the compiled regular expression in the second argument.
fn get_search(arguments: Arguments<'_>) -> Result<Arc<Regex>> {
    thread_local! {
        static SEARCHES: RefCell<Vec<(String, Arc<Regex>)>> = const { RefCell::new(Vec::new()) };
    }
    let pattern = arguments.get_string(1)?;
    SEARCHES.with_borrow_mut(|searches| {
        if let Some((_, regex)) = searches.iter().find(|(cached, _)| cached == pattern) {
            return Ok(regex.clone());
        }
        arguments.cx.execution_context().check_cancelled()?;
        let regex = Arc::new(compile_search(pattern)?);
        searches.truncate(CACHED_SEARCHES - 1);
        searches.insert(0, (pattern.to_owned(), regex.clone()));
        Ok(regex)
    })
}

/// Checks for cancellation, and that a result of `bytes` fits in memory.
fn check_limits(arguments: Arguments<'_>, bytes: usize) -> Result<()> {
    let context = arguments.cx.execution_context();
    context.check_cancelled().and_then(|()| context.check_memory_available(bytes))
}

/// Replaces every match. In the replacement, `$1` and `${name}` refer to groups, and `$$` is a dollar sign.
pub(super) fn replace_matches(arguments: Arguments<'_>) -> Result<Datum> {
    let (text, replacement) = (arguments.get_string(0)?, delimit_group_numbers(arguments.get_string(2)?));
    let (mut output, mut offset) = (String::new(), 0);
    for captures in get_search(arguments)?.captures_iter(text) {
        let Some(found) = captures.get_match() else { continue };
        check_limits(arguments, 3 * output.len() + replacement.len().saturating_mul(found.len()))?;
        output.push_str(&text[offset..found.start()]);
        captures.interpolate_string_into(text, &replacement, &mut output);
        offset = found.end();
    }
    Ok((output + &text[offset..]).into())
}

/// Rewrites `$1` as `${1}`. The regex library would read `$1_x` as a group named `1_x`.
fn delimit_group_numbers(replacement: &str) -> String {
    let (mut output, mut rest) = (String::new(), replacement);
    while let Some((before, after)) = rest.split_once('$') {
        let (number, remainder) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
        output.push_str(before);
        rest = match after.strip_prefix('$') {
            _ if !number.is_empty() => {
                output.extend(["${", number, "}"]);
                remainder
            }
            stripped => {
                output.push_str(if after.starts_with('{') { "$" } else { "$$" });
                stripped.unwrap_or(after)
            }
        };
    }
    output + rest
}

pub(super) fn split_at_matches(arguments: Arguments<'_>) -> Result<Datum> {
    let (text, regex) = (arguments.get_string(0)?, get_search(arguments)?);
    let parts = regex.split(text).enumerate();
    parts.map(|(index, span)| check_limits(arguments, ITEM_BYTES * index).map(|()| &text[span.range()])).collect()
}

/// Returns a list for each match: the whole match, then each group.
pub(super) fn list_match_groups(arguments: Arguments<'_>) -> Result<Datum> {
    let (text, mut matches, mut bytes) = (arguments.get_string(0)?, Vec::new(), 0);
    for captures in get_search(arguments)?.captures_iter(text) {
        let groups: Datum = captures.iter().map(|span| span.map(|span| &text[span.range()])).collect();
        bytes += groups.estimate_memory_bytes();
        check_limits(arguments, bytes)?;
        matches.push(groups);
    }
    Ok(matches.into())
}

pub(super) fn compare_strings<T: Into<Datum>>(arguments: Arguments<'_>, compare: fn(&str, &str) -> T) -> Result<Datum> {
    let (a, b) = (arguments.get_string(0)?, arguments.get_string(1)?);
    if a.len().saturating_mul(b.len()) > MAX_COMPARISON_STEPS {
        let message = format!("{}() cannot compare strings of {} and {} bytes", arguments.name, a.len(), b.len());
        return Err(Error::new(ErrorKind::Limit, message));
    }
    arguments.cx.execution_context().check_cancelled()?;
    Ok(compare(a, b).into())
}

/// Applies `measure` to two lists of numbers of the same length.
pub(super) fn compare_vectors(arguments: Arguments<'_>, measure: fn(&[f64], &[f64]) -> f64) -> Result<Datum> {
    let [a, b] = [0, 1].map(|position| {
        arguments.values[position].to_vector().ok_or_else(|| arguments.type_error(position, "a list of numbers"))
    });
    let (a, b) = (a?, b?);
    if a.len() != b.len() {
        return Err(Error::query(format!(
            "{}() needs vectors of one length, but got {} and {}",
            arguments.name,
            surmise_storage::describe_vector(&a),
            surmise_storage::describe_vector(&b)
        )));
    }
    Ok(Some(measure(&a, &b)).filter(|score| !score.is_nan()).into())
}
