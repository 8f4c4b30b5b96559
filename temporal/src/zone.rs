//! Time zones. A value keeps its offset, so it means the same instant after the zone's rules change.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase};
use surmise_common::Result;

use crate::parse::parse_offset;
use crate::{DateTime, SECOND, from_epoch_nanoseconds, invalid_value_error, to_epoch_nanoseconds};

/// The bundled database gives the same results on every machine, including those that have none of their own.
static DATABASE: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Zone {
    /// In a named zone that is not yet part of a value, this only selects between two equal local times.
    pub offset_seconds: i32,
    pub name: Option<Arc<str>>,
}

impl Zone {
    pub const UTC: Self = Self::fixed(0);

    pub const fn fixed(offset_seconds: i32) -> Self {
        Self { offset_seconds, name: None }
    }

    /// Parses an offset or an IANA name.
    pub fn parse(text: &str) -> Result<Self> {
        if let Some(offset_seconds) = parse_offset(text) {
            return Ok(Self::fixed(offset_seconds));
        }
        Ok(Self { offset_seconds: i32::MAX, name: find_rules(text)?.iana_name().map(Into::into) })
    }

    fn with_offset(&self, offset_seconds: i32) -> Self {
        Self { offset_seconds, name: self.name.clone() }
    }
}

fn find_rules(name: &str) -> Result<TimeZone> {
    DATABASE.get(name).ok().filter(|rules| rules.iana_name().is_some()).ok_or_else(|| {
        invalid_value_error(format!(
            "unknown time zone '{name}'. Use a name such as 'Europe/Paris', or an offset such as '+01:00'"
        ))
    })
}

/// A local date and time with its offset from UTC, and optionally the name of its zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZonedDateTime {
    pub(crate) local: DateTime,
    pub(crate) zone: Zone,
}

impl ZonedDateTime {
    pub(crate) fn from_instant(epoch_nanoseconds: i128, zone: &Zone) -> Result<Self> {
        let mut offset_seconds = zone.offset_seconds;
        if let Some(name) = &zone.name {
            let clamped = epoch_nanoseconds.clamp(Timestamp::MIN.as_nanosecond(), Timestamp::MAX.as_nanosecond());
            let timestamp = Timestamp::from_second(clamped.div_euclid(SECOND) as i64).unwrap_or_default();
            offset_seconds = find_rules(name)?.to_offset(timestamp).seconds();
        }
        let local = from_epoch_nanoseconds(epoch_nanoseconds.saturating_add(i128::from(offset_seconds) * SECOND))?;
        Ok(Self { local, zone: zone.with_offset(offset_seconds) })
    }

    /// A local time that a transition skips moves forward. One that occurs twice keeps the offset of `zone` if it can,
    /// and is otherwise the earlier one.
    pub(crate) fn from_local(local: DateTime, zone: &Zone) -> Result<Self> {
        let Some(name) = &zone.name else { return Ok(Self { local, zone: zone.clone() }) };
        let offset = match find_rules(name)?.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Fold { after, .. } if after.seconds() == zone.offset_seconds => after,
            AmbiguousOffset::Fold { before, .. } => before,
            AmbiguousOffset::Gap { before, .. } => {
                return Self::from_instant(to_epoch_nanoseconds(local) - i128::from(before.seconds()) * SECOND, zone);
            }
        };
        Ok(Self { local, zone: zone.with_offset(offset.seconds()) })
    }

    pub(crate) fn to_instant(&self) -> i128 {
        to_epoch_nanoseconds(self.local) - i128::from(self.zone.offset_seconds) * SECOND
    }
}
