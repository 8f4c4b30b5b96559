//! Dates, times and durations, as openCypher defines them. jiff supplies the calendar and the time zone database.

mod arithmetic;
mod components;
mod duration;
mod encoding;
mod fields;
mod format;
mod parse;
mod zone;

pub use arithmetic::DifferenceUnit;
pub use duration::{Amount, Duration};
pub use fields::Fields;
pub use jiff::civil::{Date, DateTime, Time};
pub use zone::ZonedDateTime;

use jiff::SignedDuration;
use surmise_common::{Error, Result};

use zone::Zone;

/// The number of nanoseconds in a second.
pub const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
/// The number of nanoseconds in a day of 24 hours.
pub const DAY: i128 = 24 * HOUR;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// A date, a time, both, or a duration. It displays in ISO 8601 notation. Years range from -9999 to 9999.
///
/// Values are ordered by kind, then by [`Self::to_nanoseconds`]. The same instant in two zones is two values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Temporal {
    /// An instant, with its time zone.
    DateTime(ZonedDateTime),
    /// A date and a time, without a zone.
    LocalDateTime(DateTime),
    /// A calendar date.
    Date(Date),
    /// A time of day with an offset from UTC.
    Time {
        /// The local time.
        time: Time,
        /// The offset east of UTC.
        offset_seconds: i32,
    },
    /// A time of day without a zone.
    LocalTime(Time),
    /// An amount of time.
    Duration(Duration),
}

/// The variants of [`Temporal`], in sort order. The order is part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TemporalKind {
    /// [`Temporal::DateTime`].
    DateTime,
    /// [`Temporal::LocalDateTime`].
    LocalDateTime,
    /// [`Temporal::Date`].
    Date,
    /// [`Temporal::Time`].
    Time,
    /// [`Temporal::LocalTime`].
    LocalTime,
    /// [`Temporal::Duration`].
    Duration,
}

impl TemporalKind {
    /// Every kind, in sort order.
    pub const ALL: [Self; 6] =
        [Self::DateTime, Self::LocalDateTime, Self::Date, Self::Time, Self::LocalTime, Self::Duration];

    /// Returns the name of the function that creates values of this kind.
    pub fn name(self) -> &'static str {
        ["datetime", "localdatetime", "date", "time", "localtime", "duration"][self as usize]
    }

    /// The inverse of [`Self::name`]. It ignores case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    fn has_date(self) -> bool {
        matches!(self, Self::DateTime | Self::LocalDateTime | Self::Date)
    }

    fn has_time(self) -> bool {
        !matches!(self, Self::Date | Self::Duration)
    }

    fn has_zone(self) -> bool {
        matches!(self, Self::DateTime | Self::Time)
    }
}

impl Temporal {
    /// Returns which variant this is.
    pub fn kind(&self) -> TemporalKind {
        match self {
            Self::DateTime(_) => TemporalKind::DateTime,
            Self::LocalDateTime(_) => TemporalKind::LocalDateTime,
            Self::Date(_) => TemporalKind::Date,
            Self::Time { .. } => TemporalKind::Time,
            Self::LocalTime(_) => TemporalKind::LocalTime,
            Self::Duration(_) => TemporalKind::Duration,
        }
    }

    /// Returns the local date, unless this is a time or a duration.
    pub fn date(&self) -> Option<Date> {
        match self {
            Self::DateTime(zoned) => Some(zoned.local.date()),
            Self::LocalDateTime(local) => Some(local.date()),
            Self::Date(date) => Some(*date),
            _ => None,
        }
    }

    /// Returns the local time, unless this is a date or a duration.
    pub fn time(&self) -> Option<Time> {
        match self {
            Self::DateTime(zoned) => Some(zoned.local.time()),
            Self::LocalDateTime(local) => Some(local.time()),
            Self::Time { time, .. } | Self::LocalTime(time) => Some(*time),
            _ => None,
        }
    }

    /// Returns the offset east of UTC, if the value has a zone.
    pub fn offset_seconds(&self) -> Option<i32> {
        match self {
            Self::DateTime(zoned) => Some(zoned.zone.offset_seconds),
            Self::Time { offset_seconds, .. } => Some(*offset_seconds),
            _ => None,
        }
    }

    /// Returns the IANA name of the zone, if the value has one.
    pub fn zone_name(&self) -> Option<&str> {
        if let Self::DateTime(zoned) = self { zoned.zone.name.as_deref() } else { None }
    }

    fn zone(&self) -> Option<Zone> {
        if let Self::DateTime(zoned) = self { Some(zoned.zone.clone()) } else { self.offset_seconds().map(Zone::fixed) }
    }

    /// Returns the local date and time. A missing date is 1970-01-01, and a missing time is midnight.
    fn to_local(&self) -> DateTime {
        self.date().unwrap_or(EPOCH.date()).to_datetime(self.time().unwrap_or(Time::MIN))
    }

    /// Returns the time since 1970-01-01T00:00Z, the time since midnight UTC for a time of day, or the length of a
    /// duration. A value without a zone is taken as UTC, and a month has its average length of 30.436875 days.
    pub fn to_nanoseconds(&self) -> i128 {
        match self {
            Self::Duration(duration) => duration.to_nanoseconds(),
            _ => to_epoch_nanoseconds(self.to_local()) - i128::from(self.offset_seconds().unwrap_or(0)) * SECOND,
        }
    }

    /// Returns [`Self::to_nanoseconds`] in seconds.
    pub fn to_seconds(&self) -> f64 {
        self.to_nanoseconds() as f64 / SECOND as f64
    }

    /// The inverse of [`Self::to_nanoseconds`], in UTC. A duration has no months or days.
    pub fn from_nanoseconds(kind: TemporalKind, nanoseconds: i128) -> Result<Self> {
        if kind == TemporalKind::Duration {
            return Duration::new(0, 0, nanoseconds).map(Self::Duration);
        }
        Self::from_zoned(kind, ZonedDateTime::from_instant(nanoseconds, &Zone::UTC)?)
    }

    /// Returns the `kind` of value for the instant `epoch_nanoseconds` in `zone`: an IANA name, or an offset.
    pub fn from_instant(kind: TemporalKind, epoch_nanoseconds: i128, zone: &str) -> Result<Self> {
        Self::from_zoned(kind, ZonedDateTime::from_instant(epoch_nanoseconds, &Zone::parse(zone)?)?)
    }

    /// Keeps the parts of `zoned` that `kind` has.
    fn from_zoned(kind: TemporalKind, zoned: ZonedDateTime) -> Result<Self> {
        Ok(match kind {
            TemporalKind::DateTime => Self::DateTime(zoned),
            TemporalKind::LocalDateTime => Self::LocalDateTime(zoned.local),
            TemporalKind::Date => Self::Date(zoned.local.date()),
            TemporalKind::Time => Self::Time { time: zoned.local.time(), offset_seconds: zoned.zone.offset_seconds },
            TemporalKind::LocalTime => Self::LocalTime(zoned.local.time()),
            TemporalKind::Duration => return Err(invalid_value_error("an instant cannot be converted to a duration")),
        })
    }

    /// Converts to `kind`. A missing time is midnight if there is a date, and a missing zone is UTC.
    pub fn convert_to(&self, kind: TemporalKind) -> Result<Self> {
        if kind == self.kind() {
            return Ok(self.clone());
        }
        if !(if kind.has_date() { self.kind().has_date() } else { self.kind().has_time() }) {
            return Err(invalid_value_error(format!("the {} {self} is not a {}", self.kind().name(), kind.name())));
        }
        Self::from_zoned(kind, self.to_zoned())
    }

    fn to_zoned(&self) -> ZonedDateTime {
        ZonedDateTime { local: self.to_local(), zone: self.zone().unwrap_or(Zone::UTC) }
    }
}

/// Returns the current time as nanoseconds since 1970-01-01T00:00Z.
pub fn read_clock() -> i128 {
    jiff::Timestamp::now().as_nanosecond()
}

fn to_epoch_nanoseconds(local: DateTime) -> i128 {
    local.duration_since(EPOCH).as_nanos()
}

fn from_epoch_nanoseconds(nanoseconds: i128) -> Result<DateTime> {
    let elapsed = SignedDuration::try_from_nanos_i128(nanoseconds);
    elapsed.and_then(|elapsed| EPOCH.checked_add(elapsed).ok()).ok_or_else(year_range_error)
}

fn year_range_error() -> Error {
    invalid_value_error("the result is outside the years -9999 to 9999")
}

fn invalid_value_error(message: impl Into<String>) -> Error {
    Error::query(message).with_code("ArgumentError.InvalidArgumentValue")
}
