//! Parses ISO 8601 text. Unlike jiff's parser it accepts week and ordinal dates, reduced precision, and durations whose
//! components have fractions and signs.

use surmise_common::{Error, Result};

use crate::zone::Zone;
use crate::{Amount, Duration, EPOCH, Fields, Temporal, TemporalKind, ZonedDateTime, invalid_value_error};

const MAX_OFFSET_SECONDS: i64 = 18 * 3600;
const FRACTION_DIGITS: usize = 9;
const MAX_QUOTED_CHARS: usize = 80;

type FieldList = Vec<(&'static str, i64)>;

impl Temporal {
    /// Parses the ISO 8601 `text` as a value of `kind`. A datetime or a time without a zone is in UTC.
    pub fn parse(kind: TemporalKind, text: &str) -> Result<Self> {
        let parsed = match kind {
            TemporalKind::Duration => parse_duration(text.trim()).map(Self::Duration),
            _ => parse_instant(kind, text.trim()),
        };
        parsed.map_err(|error| {
            let quoted: String = text.chars().take(MAX_QUOTED_CHARS).collect();
            error.at(format_args!("'{quoted}' is not a valid {}", kind.name()))
        })
    }
}

fn syntax_error(kind: TemporalKind) -> Error {
    let example = match kind {
        TemporalKind::DateTime => "2024-03-31T14:30:00+02:00",
        TemporalKind::LocalDateTime => "2024-03-31T14:30:00",
        TemporalKind::Date => "2024-03-31",
        TemporalKind::Time => "14:30:00+02:00",
        TemporalKind::LocalTime => "14:30:00",
        TemporalKind::Duration => "P1Y2M10DT2H30M",
    };
    invalid_value_error(format!("expected ISO 8601 text such as '{example}'"))
}

struct Scanner<'a>(&'a str);

impl Scanner<'_> {
    fn consume(&mut self, characters: &[char]) -> bool {
        self.0.strip_prefix(characters).map(|rest| self.0 = rest).is_some()
    }

    fn count_digits(&self) -> usize {
        self.0.bytes().take_while(u8::is_ascii_digit).count()
    }

    fn read_number(&mut self, digit_count: usize) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(digit_count).filter(|_| self.count_digits() >= digit_count)?;
        self.0 = rest;
        digits.parse().ok()
    }

    /// Reads a number after an optional `separator`. Consumes nothing if there is none.
    fn read_optional(&mut self, separator: char, digit_count: usize) -> Option<i64> {
        let mut rest = Scanner(self.0.strip_prefix(separator).unwrap_or(self.0));
        rest.read_number(digit_count).inspect(|_| self.0 = rest.0)
    }

    /// Returns -1 or 1.
    fn read_sign(&mut self) -> Option<i64> {
        if self.consume(&['-']) { Some(-1) } else { self.consume(&['+']).then_some(1) }
    }

    /// Reads a decimal fraction as nanoseconds.
    fn read_fraction(&mut self) -> Option<i64> {
        if !self.consume(&['.', ',']) {
            return Some(0);
        }
        let digit_count = self.count_digits();
        let missing_digits = FRACTION_DIGITS.checked_sub(digit_count)?;
        Some(self.read_number(digit_count)? * 10i64.pow(missing_digits as u32))
    }

    fn read_date(&mut self, fields: &mut FieldList) -> Option<()> {
        let year = match self.read_sign() {
            Some(sign) => sign * self.read_number(self.count_digits())?,
            None => self.read_number(4)?,
        };
        fields.push(("year", year));
        let is_extended = self.consume(&['-']);
        // The extended format separates its numbers, so they may lack leading zeros.
        let get_width = |scanner: &Self| if is_extended { scanner.count_digits().clamp(1, 2) } else { 2 };
        if self.consume(&['W']) {
            fields.push(("week", self.read_number(2)?));
            fields.extend(self.read_optional('-', 1).map(|day| ("dayOfWeek", day)));
        } else if self.consume(&['Q']) {
            fields.push(("quarter", self.read_number(1)?));
            fields.extend(self.read_optional('-', 2).map(|day| ("dayOfQuarter", day)));
        } else if self.count_digits() == 3 {
            fields.push(("ordinalDay", self.read_number(3)?));
        } else if is_extended || self.count_digits() > 0 {
            fields.push(("month", self.read_number(get_width(self))?));
            if if is_extended { self.consume(&['-']) } else { self.count_digits() > 0 } {
                fields.push(("day", self.read_number(get_width(self))?));
            }
        }
        Some(())
    }

    fn read_time(&mut self, fields: &mut FieldList) -> Option<()> {
        fields.push(("hour", self.read_number(self.count_digits().clamp(1, 2))?));
        fields.extend(self.read_optional(':', 2).map(|minute| ("minute", minute)));
        if let Some(second) = self.read_optional(':', 2) {
            fields.extend([("second", second), ("nanosecond", self.read_fraction()?)]);
        }
        Some(())
    }
}

/// Parses `Z`, `+01`, `+0130` or `+01:30:15` as seconds.
pub(crate) fn parse_offset(text: &str) -> Option<i32> {
    if text.eq_ignore_ascii_case("Z") {
        return Some(0);
    }
    let mut scanner = Scanner(text);
    let (sign, hours) = (scanner.read_sign()?, scanner.read_number(2)?);
    let [minutes, seconds] = [(); 2].map(|()| scanner.read_optional(':', 2).unwrap_or(0));
    let total = 3600 * hours + 60 * minutes + seconds;
    (scanner.0.is_empty() && minutes < 60 && seconds < 60 && total <= MAX_OFFSET_SECONDS)
        .then_some((sign * total) as i32)
}

fn parse_instant(kind: TemporalKind, text: &str) -> Result<Temporal> {
    let (text, zone_name) = match text.strip_suffix(']').and_then(|text| text.split_once('[')) {
        Some((text, zone_name)) if kind == TemporalKind::DateTime => (text, Some(zone_name)),
        _ => (text, None),
    };
    let (mut scanner, mut numbers) = (Scanner(text), FieldList::new());
    if kind.has_date() {
        scanner.read_date(&mut numbers).ok_or_else(|| syntax_error(kind))?;
    }
    if kind.has_time() && (scanner.consume(&['T', 't', ' ']) || !kind.has_date()) {
        scanner.read_time(&mut numbers).ok_or_else(|| syntax_error(kind))?;
    }
    let offset = match scanner.0.trim_start() {
        "" => None,
        rest => Some(parse_offset(rest).filter(|_| kind.has_zone()).ok_or_else(|| syntax_error(kind))?),
    };
    let mut fields = Fields::new(kind);
    numbers.into_iter().try_for_each(|(name, number)| fields.set_number(name, number))?;
    let local = if kind.has_date() { fields.build_date()? } else { EPOCH.date() }.to_datetime(fields.build_time()?);
    let fixed = ZonedDateTime { local, zone: Zone::fixed(offset.unwrap_or(0)) };
    let zoned = match (zone_name.map(Zone::parse).transpose()?, offset) {
        (None, _) => fixed,
        (Some(zone), None) => ZonedDateTime::from_local(local, &zone)?,
        // The offset fixes the instant, even if the zone's rules have changed since the text was written.
        (Some(zone), Some(_)) => ZonedDateTime::from_instant(fixed.to_instant(), &zone)?,
    };
    Temporal::from_zoned(kind, zoned)
}

fn parse_duration(text: &str) -> Result<Duration> {
    let (text, is_negative) = text.strip_prefix('-').map_or((text.trim_start_matches('+'), false), |rest| (rest, true));
    let amounts = text.to_ascii_uppercase().strip_prefix('P').and_then(|text| {
        parse_designated_amounts(text).or_else(|| parse_positional_amounts(text)).filter(|amounts| !amounts.is_empty())
    });
    let duration = Duration::from_units(amounts.ok_or_else(|| syntax_error(TemporalKind::Duration))?)?;
    Ok(if is_negative { duration.negate() } else { duration })
}

/// Parses the part of `P1Y2M3DT4H5M6.7S` after `P`.
fn parse_designated_amounts(text: &str) -> Option<Vec<(&'static str, Amount)>> {
    const DATE_UNITS: &[(char, &str)] = &[('Y', "years"), ('M', "months"), ('W', "weeks"), ('D', "days")];
    const TIME_UNITS: &[(char, &str)] = &[('H', "hours"), ('M', "minutes"), ('S', "seconds")];
    let (date_text, time_text) = text.split_once('T').unwrap_or((text, ""));
    let mut amounts = Vec::new();
    for (mut rest, units) in [(date_text, DATE_UNITS), (time_text, TIME_UNITS)] {
        for &(designator, unit) in units {
            let Some((number, after)) = rest.split_once(designator) else { continue };
            let mut scanner = Scanner(number);
            let sign = scanner.read_sign().unwrap_or(1);
            let (whole, fraction) = (scanner.read_number(scanner.count_digits())?, scanner.read_fraction()?);
            if !scanner.0.is_empty() {
                return None;
            }
            amounts.extend([(unit, Amount::Int(sign * whole)), (unit, Amount::Float((sign * fraction) as f64 / 1e9))]);
            rest = after;
        }
        if !rest.is_empty() {
            return None;
        }
    }
    Some(amounts)
}

/// Parses the part of `P2012-02-02T14:37:21.545` after `P`.
fn parse_positional_amounts(text: &str) -> Option<Vec<(&'static str, Amount)>> {
    const UNITS: [&str; 7] = ["years", "months", "days", "hours", "minutes", "seconds", "nanoseconds"];
    let mut scanner = Scanner(text);
    let mut numbers = vec![scanner.read_number(4)?, scanner.read_optional('-', 2)?, scanner.read_optional('-', 2)?];
    if scanner.consume(&['T']) {
        let mut time_fields = FieldList::new();
        scanner.read_time(&mut time_fields)?;
        numbers.extend(time_fields.into_iter().map(|(_, number)| number));
    }
    scanner.0.is_empty().then(|| UNITS.into_iter().zip(numbers.into_iter().map(Amount::Int)).collect())
}
