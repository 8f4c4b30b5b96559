//! Converts numbers to result values.

use surmise_query::datum::Datum;

/// Rounds `value` to 8 decimal places, which drops the spurious digits of the conversion from `f32` to `f64`.
pub(crate) fn probability_to_datum(value: f32) -> Datum {
    Datum::Float((f64::from(value) * 1e8).round() / 1e8)
}

pub(crate) fn json_to_datum(json: &serde_json::Value) -> Datum {
    use serde_json::Value as Json;
    match json {
        Json::Null => Datum::Null,
        Json::Bool(boolean) => (*boolean).into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Datum::from),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(json_to_datum).collect(),
        Json::Object(fields) => Datum::from_entries(fields.iter().map(|(key, item)| (&**key, json_to_datum(item)))),
    }
}

/// Packs the ISO 8601 `date` into the integer `yyyymmdd`, with 0 for each missing part. No date is 0.
pub(crate) fn pack_date(date: Option<&str>) -> u32 {
    let parse_part = |range| date.and_then(|date| date.get::<std::ops::Range<usize>>(range)?.parse().ok()).unwrap_or(0);
    parse_part(0..4) * 10_000 + parse_part(5..7) * 100 + parse_part(8..10)
}

/// Returns the text of a date from [`pack_date`].
pub(crate) fn date_to_datum(date: u32) -> Datum {
    match (date / 10_000, date / 100 % 100, date % 100) {
        (year, 0, _) => format!("{year:04}"),
        (year, month, 0) => format!("{year:04}-{month:02}"),
        (year, month, day) => format!("{year:04}-{month:02}-{day:02}"),
    }
    .into()
}
