//! Converts between temporal values and Arrow's types.
//!
//! A column that no Arrow type holds exactly, such as one of datetimes in several zones, is ISO 8601 text. The metadata
//! of its field then names the kind, so that Arrow and Parquet give the values back.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, IntervalMonthDayNanoType};
use arrow_array::{Array, Int64Array, LargeStringArray};
use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};
use surmise_common::{Error, Result};
use surmise_storage::Value;
use surmise_temporal::{DAY, Duration, SECOND, Temporal, TemporalKind};

use super::from_arrow::cast_checked;
use super::to_arrow::EncodedArray;

/// The key of a field's metadata. Its value is the name of a [`TemporalKind`], or [`UNSPLIT_DURATION`].
pub(super) const TYPE_METADATA_KEY: &str = "surmise:type";
/// Marks durations such as `PT48H`, which would otherwise be read as `P2D`.
const UNSPLIT_DURATION: &str = "seconds";
const MICROSECOND: i128 = SECOND / 1_000_000;

fn to_nanoseconds(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => SECOND / 1000,
        TimeUnit::Microsecond => MICROSECOND,
        TimeUnit::Nanosecond => 1,
    }
}

/// Returns the duration of `nanoseconds` with its whole days apart, as Python's `timedelta` has them.
pub(crate) fn split_days(nanoseconds: i128) -> Result<Temporal> {
    Duration::new(0, (nanoseconds / DAY) as i64, nanoseconds % DAY).map(Temporal::Duration)
}

/// Returns `None` unless the column is temporal.
pub(super) fn decode_temporal_array(field: &Field, array: &dyn Array) -> Option<Result<Vec<Value>>> {
    fn collect_values<T>(
        items: impl IntoIterator<Item = Option<T>>,
        convert: impl Fn(T) -> Result<Temporal>,
    ) -> Result<Vec<Value>> {
        let convert = |item| convert(item).map(Value::from).map_err(|error| Error::data(error.message()));
        items.into_iter().map(|item| item.map_or(Ok(Value::Null), convert)).collect()
    }
    let type_hint = field.metadata().get(TYPE_METADATA_KEY).map(|hint| &**hint);
    let convert_counts = |unit_nanoseconds: i128, convert: &dyn Fn(i128) -> Result<Temporal>| {
        let counts = cast_checked(array, &DataType::Int64)?;
        collect_values(counts.as_primitive::<Int64Type>(), |count| convert(i128::from(count) * unit_nanoseconds))
    };
    let convert_to = |kind: TemporalKind, unit_nanoseconds: i128| {
        convert_counts(unit_nanoseconds, &|nanoseconds| Temporal::from_nanoseconds(kind, nanoseconds))
    };
    Some(match array.data_type() {
        DataType::Date32 => convert_to(TemporalKind::Date, DAY),
        DataType::Date64 => convert_to(TemporalKind::Date, to_nanoseconds(TimeUnit::Millisecond)),
        DataType::Time32(unit) | DataType::Time64(unit) => convert_to(TemporalKind::LocalTime, to_nanoseconds(*unit)),
        DataType::Timestamp(unit, None) => convert_to(TemporalKind::LocalDateTime, to_nanoseconds(*unit)),
        DataType::Timestamp(unit, Some(zone)) if &**zone == "UTC" => {
            convert_to(TemporalKind::DateTime, to_nanoseconds(*unit))
        }
        DataType::Timestamp(unit, Some(zone)) => convert_counts(to_nanoseconds(*unit), &|nanoseconds| {
            Temporal::from_instant(TemporalKind::DateTime, nanoseconds, zone)
        }),
        DataType::Duration(unit) if type_hint == Some(UNSPLIT_DURATION) => {
            convert_to(TemporalKind::Duration, to_nanoseconds(*unit))
        }
        DataType::Duration(unit) => convert_counts(to_nanoseconds(*unit), &split_days),
        DataType::Interval(_) => {
            cast_checked(array, &DataType::Interval(IntervalUnit::MonthDayNano)).and_then(|intervals| {
                collect_values(intervals.as_primitive::<IntervalMonthDayNanoType>(), |interval| {
                    Duration::new(interval.months.into(), interval.days.into(), interval.nanoseconds.into())
                        .map(Temporal::Duration)
                })
            })
        }
        _ => {
            let kind = TemporalKind::from_name(type_hint?)?;
            let texts = cast_checked(array, &DataType::LargeUtf8);
            texts.and_then(|texts| collect_values(texts.as_string::<i64>(), |text| Temporal::parse(kind, text)))
        }
    })
}

/// Returns `None` unless all `values` have one kind.
pub(super) fn encode_temporal_array(values: &[Option<&Temporal>]) -> Option<EncodedArray> {
    let kind = values.iter().flatten().next()?.kind();
    values.iter().flatten().all(|value| value.kind() == kind).then(|| {
        encode_natively(kind, values).unwrap_or_else(|| {
            let texts: LargeStringArray = values.iter().map(|value| value.map(Temporal::to_string)).collect();
            EncodedArray { array: Arc::new(texts), type_hint: Some(kind.name()) }
        })
    })
}

fn encode_natively(kind: TemporalKind, values: &[Option<&Temporal>]) -> Option<EncodedArray> {
    let present_values = || values.iter().flatten().copied();
    // Microseconds cover every year, and nanoseconds only those from 1678 to 2261.
    let is_coarse = present_values().all(|value| value.to_nanoseconds() % MICROSECOND == 0);
    let (unit, mut type_hint) = (if is_coarse { TimeUnit::Microsecond } else { TimeUnit::Nanosecond }, None);
    let data_type = match kind {
        TemporalKind::Date => DataType::Date32,
        TemporalKind::LocalTime => DataType::Time64(unit),
        TemporalKind::LocalDateTime => DataType::Timestamp(unit, None),
        TemporalKind::DateTime => {
            let zone = format_zone(present_values().next()?)?;
            present_values().all(|value| format_zone(value).as_ref() == Some(&zone)).then_some(())?;
            DataType::Timestamp(unit, Some(zone.into()))
        }
        TemporalKind::Duration => {
            let is_restored_by = |restore: &dyn Fn(i128) -> Result<Temporal>| {
                present_values().all(|value| restore(value.to_nanoseconds()).is_ok_and(|restored| restored == *value))
            };
            if !is_restored_by(&split_days) {
                is_restored_by(&|nanoseconds| Temporal::from_nanoseconds(kind, nanoseconds)).then_some(())?;
                type_hint = Some(UNSPLIT_DURATION);
            }
            DataType::Duration(unit)
        }
        TemporalKind::Time => return None,
    };
    let unit_nanoseconds = if kind == TemporalKind::Date { DAY } else { to_nanoseconds(unit) };
    let to_count = |value: &Temporal| i64::try_from(value.to_nanoseconds() / unit_nanoseconds);
    let counts: Int64Array = values.iter().map(|value| value.map(to_count).transpose().ok()).collect::<Option<_>>()?;
    Some(EncodedArray { array: cast_checked(&counts, &data_type).ok()?, type_hint })
}

/// Returns `None` for an offset with seconds, which Arrow cannot name.
fn format_zone(value: &Temporal) -> Option<String> {
    match (value.zone_name(), value.offset_seconds()?) {
        (Some(name), _) => Some(name.to_owned()),
        (None, 0) => Some("UTC".to_owned()),
        (None, seconds) => {
            let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
            (seconds % 60 == 0).then(|| format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60))
        }
    }
}
