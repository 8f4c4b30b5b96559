//! String functions, which index by character, and conversions between strings and other types.

use surmise_common::Result;

use super::Arguments;
use crate::datum::Datum;
use crate::value::Value;

/// Splitting a longer string is preceded by a memory budget check.
const LONG_TEXT_BYTES: usize = 1024;

/// Estimated memory per item in the result of `split()`.
const SPLIT_ITEM_BYTES: usize = 64;

#[inline]
pub(crate) fn count_characters(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() }
}

fn split_at_character(text: &str, characters: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(characters).map_or(text.len(), |(byte, _)| byte))
}

pub(crate) fn take_left<'a>(text: &'a str, counts: &[usize]) -> &'a str {
    split_at_character(text, counts[0]).0
}

pub(crate) fn take_right<'a>(text: &'a str, counts: &[usize]) -> &'a str {
    split_at_character(text, count_characters(text).saturating_sub(counts[0])).1
}

pub(crate) fn take_substring<'a>(text: &'a str, counts: &[usize]) -> &'a str {
    let rest = split_at_character(text, counts[0]).1;
    counts.get(1).map_or(rest, |&length| split_at_character(rest, length).0)
}

pub(crate) fn replace_substring(arguments: Arguments<'_>) -> Result<Datum> {
    let (text, old, new) = (arguments.get_string(0)?, arguments.get_string(1)?, arguments.get_string(2)?);
    arguments
        .cx
        .execution_context()
        .check_memory_available(2 * (text.len() + text.matches(old).count().saturating_mul(new.len())))?;
    Ok(text.replace(old, new).into())
}

pub(crate) fn split_string(arguments: Arguments<'_>) -> Result<Datum> {
    let (text, separator) = (arguments.get_string(0)?, arguments.get_string(1)?);
    if text.len() > LONG_TEXT_BYTES {
        arguments.cx.execution_context().check_memory_available(SPLIT_ITEM_BYTES * text.matches(separator).count())?;
    }
    let parts: Vec<_> = match separator.parse::<char>() {
        Ok(character) => text.split([character]).collect(),
        Err(_) => text.split(separator).filter(|part| !(separator.is_empty() && part.is_empty())).collect(),
    };
    Ok(parts.into_iter().collect())
}

// Each conversion returns null for a string that does not parse, and `None` for an unsupported value.

pub(crate) fn to_boolean(value: &Datum) -> Option<Datum> {
    match value {
        Datum::Bool(_) => Some(value.clone()),
        Datum::Int(int) => Some((*int != 0).into()),
        Datum::String(text) => Some(text.trim().to_ascii_lowercase().parse::<bool>().ok().into()),
        _ => None,
    }
}

pub(crate) fn to_integer(value: &Datum) -> Option<Datum> {
    let truncate = |float: f64| (i64::MIN as f64..i64::MAX as f64).contains(&float).then_some(float as i64);
    match value {
        Datum::Int(_) => Some(value.clone()),
        Datum::Bool(boolean) => Some(i64::from(*boolean).into()),
        Datum::Float(float) => truncate(*float).map(Datum::Int),
        Datum::String(text) => {
            Some(text.trim().parse::<i64>().ok().or_else(|| truncate(text.trim().parse().ok()?)).into())
        }
        _ => None,
    }
}

pub(crate) fn to_float(value: &Datum) -> Option<Datum> {
    match value {
        Datum::String(text) => Some(text.trim().parse::<f64>().ok().into()),
        _ => value.as_number().map(Datum::Float),
    }
}

pub(crate) fn to_string(value: &Datum) -> Option<Datum> {
    match value {
        Datum::String(_) => Some(value.clone()),
        Datum::Bool(_) | Datum::Int(_) | Datum::Float(_) => Some(Value::from_scalar(value).to_string().into()),
        Datum::Temporal(temporal) => Some(temporal.to_string().into()),
        _ => None,
    }
}
