//! Converts numbers to result values.

use surmise_query::datum::Datum;
use surmise_storage::{Temporal, TemporalKind, Value};

use std::time::Instant;

/// Converts `number` through its shortest decimal representation, so that widening to `f64` adds no digits.
pub(crate) fn f32_to_datum(number: f32) -> Datum {
    Datum::Float(number.to_string().parse().unwrap_or(number.into()))
}

pub(crate) fn measure_elapsed_seconds(start: Instant) -> Datum {
    Datum::Float(start.elapsed().as_millis() as f64 / 1000.0)
}

/// Returns a finite number, or 0 or 1 for a boolean.
pub(crate) fn to_number(value: &Value) -> Option<f64> {
    match *value {
        Value::Bool(boolean) => Some(f64::from(boolean)),
        Value::Int(number) => Some(number as f64),
        Value::Float(number) => number.is_finite().then_some(number),
        _ => None,
    }
}

/// Returns a temporal value, or the ISO 8601 text of a date with an optional time, in seconds.
pub(crate) fn to_seconds(value: &Value) -> Option<f64> {
    match value {
        Value::String(text) => Temporal::parse(TemporalKind::DateTime, text).ok().as_ref().map(Temporal::to_seconds),
        _ => value.as_temporal().map(Temporal::to_seconds),
    }
}

/// Like [`to_seconds`], for a value that need not be a time. Text of digits alone is more likely a code than a date.
pub(crate) fn detect_seconds(value: &Value) -> Option<f64> {
    const YEAR_LENGTH: usize = 4;
    value.as_str().is_none_or(|text| text.as_bytes().get(YEAR_LENGTH) == Some(&b'-')).then(|| to_seconds(value))?
}

/// Returns the items of a list of finite numbers.
pub(crate) fn to_vector(value: &Value) -> Option<Vec<f64>> {
    value.to_floats().filter(|numbers| numbers.iter().all(|number| number.is_finite())).map(|numbers| numbers.to_vec())
}
