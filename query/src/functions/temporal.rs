//! The functions and operators on dates, times and durations.

use surmise_common::{Error, Result};
use surmise_temporal::{Amount, DifferenceUnit, Duration, Fields, Temporal, TemporalKind, read_clock};

use super::Arguments;
use crate::datum::{Datum, overflow_error};
use crate::syntax::ast::BinaryOperator;

impl<'a> Arguments<'a> {
    /// Returns the kind of value that the function's name starts with.
    fn get_temporal_kind(&self) -> TemporalKind {
        self.name
            .split('.')
            .next()
            .and_then(TemporalKind::from_name)
            .expect("a temporal function is named after a kind")
    }

    fn get_temporal(&self, position: usize) -> Result<&'a Temporal> {
        self.values[position].as_temporal().ok_or_else(|| self.type_error(position, "a date or a time"))
    }
}

pub(crate) fn as_duration(value: &Datum) -> Option<Duration> {
    if let Temporal::Duration(duration) = value.as_temporal()? { Some(*duration) } else { None }
}

pub(crate) fn from_duration(duration: Duration) -> Datum {
    Temporal::Duration(duration).into()
}

fn as_amount(value: &Datum) -> Option<Amount> {
    if let Datum::Int(int) = *value { Some(Amount::Int(int)) } else { value.as_number().map(Amount::Float) }
}

pub(super) fn construct(arguments: Arguments<'_>) -> Result<Datum> {
    let kind = arguments.get_temporal_kind();
    let temporal = match arguments.values.first() {
        None => return read_statement_clock(arguments),
        Some(Datum::String(text)) => Temporal::parse(kind, text)?,
        Some(Datum::Temporal(temporal)) => temporal.convert_to(kind)?,
        Some(Datum::Map(entries)) if entries.iter().any(|(_, value)| value.is_null()) => return Ok(Datum::Null),
        Some(Datum::Map(entries)) if kind == TemporalKind::Duration => {
            let amounts = entries.iter().map(|(unit, value)| {
                Ok((&**unit, as_amount(value).ok_or_else(|| value.make_type_error(&format!("`{unit}`"), "a number"))?))
            });
            Temporal::Duration(Duration::from_units(amounts.collect::<Result<Vec<_>>>()?)?)
        }
        Some(Datum::Map(_)) => collect_fields(arguments, 0)?.build(arguments.cx.get_statement_time())?,
        Some(_) => return Err(arguments.type_error(0, "a string, a map or a temporal value")),
    };
    Ok(temporal.into())
}

/// Reads the optional map argument at `position`.
fn collect_fields(arguments: Arguments<'_>, position: usize) -> Result<Fields> {
    let mut fields = Fields::new(arguments.get_temporal_kind());
    let entries = match arguments.values.get(position) {
        Some(Datum::Map(entries)) => entries,
        Some(_) => return Err(arguments.type_error(position, "a map")),
        None => return Ok(fields),
    };
    for (name, value) in entries.iter() {
        let type_error = |expected| value.make_type_error(&format!("`{name}`"), expected);
        match value {
            _ if name.eq_ignore_ascii_case("timezone") => {
                fields.set_zone(value.as_str().ok_or_else(|| type_error("a string"))?)?
            }
            _ if TemporalKind::from_name(name).is_some() => {
                fields.set_base(name, value.as_temporal().ok_or_else(|| type_error("a date or a time"))?)?
            }
            Datum::Int(number) => fields.set_number(name, *number)?,
            _ => return Err(type_error("an integer")),
        }
    }
    Ok(fields)
}

pub(super) fn truncate(arguments: Arguments<'_>) -> Result<Datum> {
    let (unit, source) = (arguments.get_string(0)?, arguments.get_temporal(1)?);
    collect_fields(arguments, 2)?.build_truncated(unit, source, arguments.cx.get_statement_time()).map(Datum::from)
}

pub(super) fn read_statement_clock(arguments: Arguments<'_>) -> Result<Datum> {
    from_clock(arguments, arguments.cx.get_statement_time())
}

pub(super) fn read_real_clock(arguments: Arguments<'_>) -> Result<Datum> {
    from_clock(arguments, read_clock())
}

/// The optional argument is a zone, or a map with a `timezone`.
fn from_clock(arguments: Arguments<'_>, now: i128) -> Result<Datum> {
    let temporal = match arguments.values.first() {
        None => Temporal::from_nanoseconds(arguments.get_temporal_kind(), now),
        Some(Datum::String(zone)) => Temporal::from_instant(arguments.get_temporal_kind(), now, zone),
        Some(_) => collect_fields(arguments, 0)?.build(now),
    };
    temporal.map(Datum::from)
}

/// `units` holds the length in nanoseconds of the unit of each argument.
pub(super) fn from_epoch(arguments: Arguments<'_>, units: &[i128]) -> Result<Datum> {
    let terms = units.iter().enumerate().map(|(position, unit)| match arguments.values[position] {
        Datum::Int(count) => Ok(i128::from(count) * unit),
        _ => Err(arguments.type_error(position, "an integer")),
    });
    Temporal::from_nanoseconds(TemporalKind::DateTime, terms.sum::<Result<_>>()?).map(Datum::from)
}

pub(super) fn measure_difference(arguments: Arguments<'_>, unit: DifferenceUnit) -> Result<Datum> {
    arguments.get_temporal(0)?.measure_until(arguments.get_temporal(1)?, unit).map(from_duration)
}

pub(crate) fn get_component(temporal: &Temporal, name: &str) -> Result<Datum> {
    if let Some(number) = temporal.get_component(name) {
        return number.try_into().map(Datum::Int).map_err(|_| overflow_error());
    }
    temporal.get_text_component(name).map(Datum::from).ok_or_else(|| {
        Error::query(format!("the {} {temporal} has no component `{name}`", temporal.kind().name()))
            .with_code("TypeError.InvalidArgumentType")
    })
}

/// Applies an arithmetic `operator` to two non-null operands, of which at least one is temporal.
#[cold]
pub(crate) fn apply_operator(operator: BinaryOperator, a: &Datum, b: &Datum) -> Result<Datum> {
    use BinaryOperator::*;
    match (operator, as_duration(a), as_duration(b)) {
        (Add | Subtract, _, Some(duration)) if let Some(start) = a.as_temporal() => {
            start.add_duration(if operator == Add { duration } else { duration.negate() }).map(Datum::from)
        }
        (Add, Some(duration), _) if let Some(start) = b.as_temporal() => start.add_duration(duration).map(Datum::from),
        (Multiply, Some(duration), _) | (Multiply, _, Some(duration))
            if let Some(factor) = as_amount(a).or(as_amount(b)) =>
        {
            duration.checked_mul(factor).map(from_duration)
        }
        (Divide, Some(duration), _) if let Some(divisor) = as_amount(b) => {
            duration.checked_div(divisor).map(from_duration)
        }
        _ => {
            let [a, b] = [a, b].map(|operand| match operand.as_temporal() {
                Some(temporal) => format!("the {} {temporal}", temporal.kind().name()),
                None => operand.type_of().display_name().to_owned(),
            });
            let symbol = operator.to_symbol();
            let hint = "Add or subtract a duration(), or use duration.between()";
            Err(Error::query(format!("`{symbol}` is not defined for {a} and {b}. {hint}"))
                .with_code("TypeError.InvalidArgumentType"))
        }
    }
}
