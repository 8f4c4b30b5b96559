//! Adding a duration to a date or a time, and the duration between two of them.

use jiff::Span;
use surmise_common::Result;

use crate::zone::Zone;
use crate::{
    DAY, DateTime, Duration, EPOCH, Temporal, TemporalKind, Time, ZonedDateTime, from_epoch_nanoseconds,
    invalid_value_error, to_epoch_nanoseconds, year_range_error,
};

/// The components in which [`Temporal::measure_until`] expresses a difference.
#[derive(Clone, Copy, PartialEq)]
pub enum DifferenceUnit {
    /// Whole months, then whole days, then the remaining time.
    All,
    /// Whole months.
    Months,
    /// Whole days.
    Days,
    /// The exact elapsed time.
    Seconds,
}

impl ZonedDateTime {
    /// Adds `months` and `days` to the local date. A day that the resulting month lacks becomes its last.
    fn add_to_date(&self, months: i64, days: i64) -> Result<Self> {
        let shifted = Span::new().try_months(months).and_then(|span| self.local.checked_add(span));
        let shifted = to_epoch_nanoseconds(shifted.map_err(|_| year_range_error())?);
        Self::from_local(from_epoch_nanoseconds(shifted + i128::from(days) * DAY)?, &self.zone)
    }
}

impl Temporal {
    /// Adds `duration`. A date ignores a remainder of less than a day, and a time of day wraps around midnight.
    pub fn add_duration(&self, duration: Duration) -> Result<Self> {
        let Duration { months, days, nanoseconds } = duration;
        let (months, days, nanoseconds) = match self {
            Self::Duration(own) => return own.checked_add(duration).map(Self::Duration),
            Self::Date(_) => (months, days, nanoseconds / DAY * DAY),
            Self::Time { .. } | Self::LocalTime(_) => (0, 0, nanoseconds % DAY),
            Self::DateTime(_) | Self::LocalDateTime(_) => (months, days, nanoseconds),
        };
        let shifted = self.to_zoned().add_to_date(months, days)?;
        Self::from_zoned(self.kind(), ZonedDateTime::from_instant(shifted.to_instant() + nanoseconds, &shifted.zone)?)
    }

    /// Returns the duration from this value to `end`. Each takes a missing date or zone from the other.
    pub fn measure_until(&self, end: &Self, unit: DifferenceUnit) -> Result<Duration> {
        let start = self.complete_from(end)?;
        let end_instant = end.complete_from(self)?.to_instant();
        let end_local = ZonedDateTime::from_instant(end_instant, &start.zone)?.local;
        let has_dates = self.kind().has_date() && end.kind().has_date();
        let includes = |component| unit == DifferenceUnit::All || unit == component;

        let months =
            if has_dates && includes(DifferenceUnit::Months) { count_months(start.local, end_local) } else { 0 };
        let start = start.add_to_date(months, 0)?;
        let whole_days = (to_epoch_nanoseconds(end_local) - to_epoch_nanoseconds(start.local)) / DAY;
        let days = if has_dates && includes(DifferenceUnit::Days) { whole_days as i64 } else { 0 };
        let remainder = end_instant - start.add_to_date(0, days)?.to_instant();
        Duration::new(months, days, if includes(DifferenceUnit::Seconds) { remainder } else { 0 })
    }

    fn complete_from(&self, other: &Self) -> Result<ZonedDateTime> {
        if self.kind() == TemporalKind::Duration {
            return Err(invalid_value_error(format!("expected a date or a time, but got the duration {self}")));
        }
        let date = self.date().or(other.date()).unwrap_or(EPOCH.date());
        let zone = self.zone().or_else(|| other.zone()).unwrap_or(Zone::UTC);
        ZonedDateTime::from_local(date.to_datetime(self.time().unwrap_or(Time::MIN)), &zone)
    }
}

/// Returns the number of whole months from `start` to `end`.
fn count_months(start: DateTime, end: DateTime) -> i64 {
    let months = 12 * (i64::from(end.year()) - i64::from(start.year())) + i64::from(end.month() - start.month());
    let order_in_month = (end.day(), end.time()).cmp(&(start.day(), start.time()));
    if months.signum() == -(order_in_month as i64) { months - months.signum() } else { months }
}
