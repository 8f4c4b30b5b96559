//! Builds a date or a time from named fields, and truncates one.

use std::ops::RangeInclusive;

use jiff::Span;
use jiff::civil::{ISOWeekDate, Weekday};
use surmise_common::{Error, Result, format_suggestion};

use crate::components::{get_date_component, get_time_component};
use crate::zone::Zone;
use crate::{
    DAY, Date, EPOCH, HOUR, MINUTE, SECOND, Temporal, TemporalKind, Time, ZonedDateTime, from_epoch_nanoseconds,
    invalid_value_error, to_epoch_nanoseconds, year_range_error,
};

const DATE_FIELDS: [&str; 8] = ["year", "month", "day", "week", "dayOfWeek", "quarter", "dayOfQuarter", "ordinalDay"];
const TIME_FIELDS: [&str; 6] = ["hour", "minute", "second", "millisecond", "microsecond", "nanosecond"];
const EPOCH_FIELDS: [&str; 2] = ["epochSeconds", "epochMillis"];
const SUBSECOND_FIELDS: [(&str, i64); 3] = [("millisecond", 1_000_000), ("microsecond", 1_000), ("nanosecond", 1)];

/// The ways to name a day within its year. Their fields cannot be mixed.
const DAY_NOTATIONS: [&[&str]; 4] =
    [&["month", "day"], &["week", "dayOfWeek"], &["quarter", "dayOfQuarter"], &["ordinalDay"]];

/// The argument of `date({year: 1984, month: 10})` and its relatives. Field names ignore case.
pub struct Fields {
    kind: TemporalKind,
    numbers: Vec<(&'static str, i64)>,
    /// The defaults for the fields that are not set.
    base_date: Option<Date>,
    base_time: Option<Time>,
    base_zone: Option<Zone>,
    zone: Option<Zone>,
}

impl Fields {
    /// Starts a value of `kind`, which is not a duration.
    pub fn new(kind: TemporalKind) -> Self {
        Self { kind, numbers: Vec::new(), base_date: None, base_time: None, base_zone: None, zone: None }
    }

    /// Sets an integer field, such as `year`.
    pub fn set_number(&mut self, name: &str, number: i64) -> Result<()> {
        let names = (DATE_FIELDS.iter().filter(|_| self.kind.has_date()))
            .chain(TIME_FIELDS.iter().filter(|_| self.kind.has_time()))
            .chain(EPOCH_FIELDS.iter().filter(|_| self.kind == TemporalKind::DateTime));
        let Some(field) = names.clone().find(|field| field.eq_ignore_ascii_case(name)) else {
            let suggestion = format_suggestion(name, names.copied());
            return Err(invalid_value_error(format!("a {} has no field `{name}`.{suggestion}", self.kind.name())));
        };
        self.numbers.push((field, number));
        Ok(())
    }

    /// Sets the field `date`, `time` or `datetime`, which supplies defaults for the others.
    pub fn set_base(&mut self, name: &str, base: &Temporal) -> Result<()> {
        let part = TemporalKind::from_name(name)
            .filter(|part| matches!(part, TemporalKind::Date | TemporalKind::Time | TemporalKind::DateTime))
            .ok_or_else(|| invalid_value_error(format!("the field `{name}` cannot be the temporal value {base}")))?;
        if part.has_date() {
            self.base_date = base.convert_to(TemporalKind::Date)?.date();
        }
        if part.has_time() {
            (self.base_time, self.base_zone) = (base.convert_to(TemporalKind::LocalTime)?.time(), base.zone());
        }
        Ok(())
    }

    /// Sets the field `timezone`.
    pub fn set_zone(&mut self, text: &str) -> Result<()> {
        self.zone = Some(Zone::parse(text)?);
        Ok(())
    }

    fn get(&self, name: &str) -> Option<i64> {
        self.numbers.iter().find(|(field, _)| *field == name).map(|(_, number)| *number)
    }

    /// Builds the value. `now`, in epoch nanoseconds, is used if only `timezone` is set, and for a time in a named zone.
    pub fn build(&self, now: i128) -> Result<Temporal> {
        let is_empty = self.numbers.is_empty() && self.base_date.is_none() && self.base_time.is_none();
        if let Some(instant) = self.get_epoch_instant()?.or((is_empty && self.zone.is_some()).then_some(now)) {
            let zoned = ZonedDateTime::from_instant(instant, self.zone.as_ref().unwrap_or(&Zone::UTC))?;
            return Temporal::from_zoned(self.kind, zoned);
        }
        if self.zone.is_some() && !self.kind.has_zone() {
            return Err(invalid_value_error(format!("a {} has no `timezone`", self.kind.name())));
        }
        let date = if self.kind.has_date() { self.build_date()? } else { EPOCH.date() };
        let local = date.to_datetime(self.build_time()?);
        let (mut base_zone, mut zone) = (self.base_zone.clone(), self.zone.clone());
        if !self.kind.has_date() {
            base_zone = base_zone.map(|zone| Zone::fixed(zone.offset_seconds));
            let current = zone.map(|zone| ZonedDateTime::from_instant(now, &zone)).transpose()?;
            zone = current.map(|current| Zone::fixed(current.zone.offset_seconds));
        }
        let zoned = match (base_zone.filter(|_| self.kind.has_zone()), zone) {
            (Some(base_zone), Some(zone)) => {
                ZonedDateTime::from_instant(ZonedDateTime::from_local(local, &base_zone)?.to_instant(), &zone)?
            }
            (base_zone, zone) => ZonedDateTime::from_local(local, &base_zone.or(zone).unwrap_or(Zone::UTC))?,
        };
        Temporal::from_zoned(self.kind, zoned)
    }

    fn get_epoch_instant(&self) -> Result<Option<i128>> {
        let (field, count, unit) = match EPOCH_FIELDS.map(|field| self.get(field)) {
            [Some(seconds), _] => (EPOCH_FIELDS[0], seconds, SECOND),
            [_, Some(milliseconds)] => (EPOCH_FIELDS[1], milliseconds, SECOND / 1000),
            _ => return Ok(None),
        };
        let is_subsecond = |name: &str| SUBSECOND_FIELDS.iter().any(|(subsecond, _)| *subsecond == name);
        match self.numbers.iter().find(|(name, _)| *name != field && !is_subsecond(name)) {
            Some((other, _)) => Err(conflict_error(field, other)),
            None => Ok(Some(i128::from(count) * unit + i128::from(self.build_subsecond()?.unwrap_or(0)))),
        }
    }

    /// Fails if a field is set, there is no base, and the larger field before it in `names` is not set.
    fn require_larger_fields(&self, names: &[&str], has_base: bool) -> Result<()> {
        match names.array_windows().find(|[larger, smaller]| self.get(larger).is_none() && self.get(smaller).is_some())
        {
            Some([larger, smaller]) if !has_base => Err(invalid_value_error(format!("`{smaller}` needs `{larger}`"))),
            _ => Ok(()),
        }
    }

    pub(crate) fn build_date(&self) -> Result<Date> {
        let find_set_field = |notation: &'static [&'static str]| {
            notation.iter().find(|name| self.get(name).is_some()).map(|name| (notation, name))
        };
        let mut notations = DAY_NOTATIONS.into_iter().filter_map(find_set_field);
        let notation = match (notations.next(), notations.next()) {
            (Some((_, first)), Some((_, second))) => return Err(conflict_error(first, second)),
            (first, _) => first.map_or(DAY_NOTATIONS[0], |(notation, _)| notation),
        };
        self.require_larger_fields(notation, self.base_date.is_some())?;
        let get_base = |name: &str| get_date_component(self.base_date?, &name.to_ascii_lowercase());
        let year = self.get("year").or_else(|| get_base(if notation[0] == "week" { "weekYear" } else { "year" }));
        let year = year.ok_or_else(|| invalid_value_error(format!("a {} needs `year`", self.kind.name())))?;
        let year = check_range("year", year, -9999..=9999)? as i16;
        // A field of the base is clamped, so that changing the month of January 31 succeeds.
        let get_field = |name: &str, max: i64| match self.get(name) {
            Some(number) => check_range(name, number, 1..=max),
            None => Ok(get_base(name).unwrap_or(1).min(max)),
        };
        let start_of_month = |month: i64| Date::new(year, month as i8, 1).map_err(|_| year_range_error());
        let (first_day, day_number) = match notation[0] {
            "month" => {
                let first_day = start_of_month(get_field("month", 12)?)?;
                (first_day, get_field("day", first_day.days_in_month().into())?)
            }
            "week" => {
                let first_week = ISOWeekDate::new(year, 1, Weekday::Monday).map_err(|_| year_range_error())?;
                let week = get_field("week", first_week.weeks_in_year().into())?;
                (first_week.date(), 7 * (week - 1) + get_field("dayOfWeek", 7)?)
            }
            "quarter" => {
                let last_month = 3 * get_field("quarter", 4)?;
                let first_day = start_of_month(last_month - 2)?;
                let day_count = start_of_month(last_month)?.last_of_month().day_of_year() - first_day.day_of_year() + 1;
                (first_day, get_field("dayOfQuarter", day_count.into())?)
            }
            _ => (start_of_month(1)?, get_field("ordinalDay", start_of_month(1)?.days_in_year().into())?),
        };
        first_day.checked_add(Span::new().days(day_number - 1)).map_err(|_| year_range_error())
    }

    pub(crate) fn build_time(&self) -> Result<Time> {
        if !self.kind.has_date() && self.base_time.is_none() && self.get("hour").is_none() {
            return Err(invalid_value_error(format!("a {} needs `hour`", self.kind.name())));
        }
        self.require_larger_fields(&TIME_FIELDS[..3], self.base_time.is_some())?;
        let base = self.base_time.unwrap_or(Time::MIN);
        let get_field = |name: &str, max: i64| {
            check_range(name, self.get(name).or(get_time_component(base, name)).unwrap_or(0), 0..=max)
        };
        let (hour, minute, second) = (get_field("hour", 23)?, get_field("minute", 59)?, get_field("second", 59)?);
        let subsecond = self.build_subsecond()?.map_or(base.subsec_nanosecond(), |nanoseconds| nanoseconds as i32);
        Time::new(hour as i8, minute as i8, second as i8, subsecond)
            .map_err(|error| invalid_value_error(error.to_string()))
    }

    /// Returns the sum of the subsecond fields in nanoseconds. Each must be less than one of the next larger that is set.
    fn build_subsecond(&self) -> Result<Option<i64>> {
        let (mut total, mut limit) = (None, SECOND as i64);
        for (name, unit) in SUBSECOND_FIELDS {
            if let Some(number) = self.get(name) {
                *total.get_or_insert(0) += unit * check_range(name, number, 0..=limit / unit - 1)?;
                limit = unit;
            }
        }
        Ok(total)
    }

    /// Truncates `source` to the start of its `unit`, such as `month`, then applies the fields. `timezone` replaces the
    /// zone and keeps the local time.
    pub fn build_truncated(mut self, unit: &str, source: &Temporal, now: i128) -> Result<Temporal> {
        let local = source.convert_to(self.kind)?.to_local();
        let lowercase_unit = unit.to_ascii_lowercase();
        let (date, time) = match get_unit_nanoseconds(&lowercase_unit) {
            Some(length) if self.kind.has_time() || length == DAY => {
                let truncated = from_epoch_nanoseconds(to_epoch_nanoseconds(local).div_euclid(length) * length)?;
                (Some(truncated.date()), truncated.time())
            }
            _ => (truncate_date(local.date(), &lowercase_unit).filter(|_| self.kind.has_date()), Time::MIN),
        };
        if date.is_none() {
            return Err(invalid_value_error(format!("a {} cannot be truncated to '{unit}'", self.kind.name())));
        }
        // Smaller fields add to the fraction that remains.
        let fractions = [("millisecond", time.millisecond()), ("microsecond", time.microsecond())];
        if let Some(position) = fractions.iter().position(|(name, _)| *name == lowercase_unit) {
            self.numbers.extend(fractions[..=position].iter().map(|&(name, number)| (name, number.into())));
        }
        (self.base_date, self.base_time) = (date, Some(time));
        self.base_zone = source.zone().filter(|_| self.zone.is_none());
        self.build(now)
    }
}

fn get_unit_nanoseconds(unit: &str) -> Option<i128> {
    Some(match unit {
        "day" => DAY,
        "hour" => HOUR,
        "minute" => MINUTE,
        "second" => SECOND,
        "millisecond" => 1_000_000,
        "microsecond" => 1_000,
        _ => return None,
    })
}

fn truncate_date(date: Date, unit: &str) -> Option<Date> {
    let truncate_year = |year_count: i16| Date::new(date.year().div_euclid(year_count) * year_count, 1, 1).ok();
    match unit {
        "millennium" => truncate_year(1000),
        "century" => truncate_year(100),
        "decade" => truncate_year(10),
        "year" => truncate_year(1),
        "weekyear" => date.iso_week_date().first_of_year().ok().map(ISOWeekDate::date),
        "quarter" => Date::new(date.year(), (date.month() - 1) / 3 * 3 + 1, 1).ok(),
        "month" => Some(date.first_of_month()),
        "week" => date.iso_week_date().first_of_week().ok().map(ISOWeekDate::date),
        _ => None,
    }
}

fn check_range(name: &str, number: i64, range: RangeInclusive<i64>) -> Result<i64> {
    let message = || format!("`{name}` must be from {} to {}, but is {number}", range.start(), range.end());
    if range.contains(&number) { Ok(number) } else { Err(invalid_value_error(message())) }
}

fn conflict_error(first: &str, second: &str) -> Error {
    invalid_value_error(format!("`{first}` cannot be combined with `{second}`"))
}
