//! Formats values in ISO 8601 notation, without trailing zero components.

use std::fmt::{Display, Formatter, Result, Write};

use crate::{Duration, HOUR, MINUTE, SECOND, Temporal, Time};

impl Display for Temporal {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if let Self::Duration(duration) = self {
            return duration.fmt(f);
        }
        if let Some(date) = self.date() {
            let sign = if date.year() < 0 { "-" } else { "" };
            write!(f, "{sign}{:04}-{:02}-{:02}", date.year().abs(), date.month(), date.day())?;
        }
        if let Some(time) = self.time() {
            f.write_str(if self.kind().has_date() { "T" } else { "" })?;
            write_time(f, time)?;
        }
        if let Some(seconds) = self.offset_seconds() {
            Offset(seconds).fmt(f)?;
        }
        self.zone_name().map_or(Ok(()), |name| write!(f, "[{name}]"))
    }
}

fn write_time(f: &mut Formatter<'_>, time: Time) -> Result {
    write!(f, "{:02}:{:02}", time.hour(), time.minute())?;
    match (time.second(), time.subsec_nanosecond()) {
        (0, 0) => Ok(()),
        (second, 0) => write!(f, ":{second:02}"),
        (second, fraction) if fraction % 1_000_000 == 0 => write!(f, ":{second:02}.{:03}", fraction / 1_000_000),
        (second, fraction) if fraction % 1_000 == 0 => write!(f, ":{second:02}.{:06}", fraction / 1_000),
        (second, fraction) => write!(f, ":{second:02}.{fraction:09}"),
    }
}

/// Displays an offset from UTC, given in seconds.
pub(crate) struct Offset(pub i32);

impl Display for Offset {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (sign, seconds) = (if self.0 < 0 { '-' } else { '+' }, self.0.unsigned_abs());
        if seconds == 0 {
            return f.write_char('Z');
        }
        write!(f, "{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60)?;
        if seconds % 60 == 0 { Ok(()) } else { write!(f, ":{:02}", seconds % 60) }
    }
}

impl Display for Duration {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Self { months, days, nanoseconds } = *self;
        let write_nonzero = |f: &mut Formatter<'_>, count: i128, designator: char| match count {
            0 => Ok(()),
            _ => write!(f, "{count}{designator}"),
        };
        if *self == Self::default() {
            return f.write_str("PT0S");
        }
        f.write_char('P')?;
        write_nonzero(f, (months / 12).into(), 'Y')?;
        write_nonzero(f, (months % 12).into(), 'M')?;
        write_nonzero(f, days.into(), 'D')?;
        f.write_str(if nanoseconds == 0 { "" } else { "T" })?;
        write_nonzero(f, nanoseconds / HOUR, 'H')?;
        write_nonzero(f, nanoseconds % HOUR / MINUTE, 'M')?;
        let (seconds, fraction) = (nanoseconds % MINUTE / SECOND, (nanoseconds % SECOND).abs());
        if fraction == 0 {
            return write_nonzero(f, seconds, 'S');
        }
        let sign = if nanoseconds < 0 { "-" } else { "" };
        write!(f, "{sign}{}.{}S", seconds.abs(), format!("{fraction:09}").trim_end_matches('0'))
    }
}
