//! The total order of values, and a binary encoding that sorts in the same order. It is part of the file format.

use std::cmp::Ordering;

use crate::duration::AVERAGE_MONTH;
use crate::zone::Zone;
use crate::{DAY, Duration, SECOND, Temporal, TemporalKind, ZonedDateTime, from_epoch_nanoseconds};

impl Ord for Temporal {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Date(a), Self::Date(b)) => a.cmp(b),
            (Self::LocalDateTime(a), Self::LocalDateTime(b)) => a.cmp(b),
            (Self::Duration(a), Self::Duration(b)) => {
                (a.to_nanoseconds(), a.months, a.days).cmp(&(b.to_nanoseconds(), b.months, b.days))
            }
            _ => (self.kind(), self.to_nanoseconds(), self.offset_seconds(), self.zone_name()).cmp(&(
                other.kind(),
                other.to_nanoseconds(),
                other.offset_seconds(),
                other.zone_name(),
            )),
        }
    }
}

impl PartialOrd for Temporal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Temporal {
    /// Returns the encoding: the kind, [`Self::to_nanoseconds`], and then the months and days, or the offset and the
    /// zone's name. Integers are big-endian with the sign bit flipped. No encoding is a prefix of another.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![self.kind() as u8];
        bytes.extend((self.to_nanoseconds() ^ i128::MIN).to_be_bytes());
        if let Self::Duration(duration) = self {
            bytes.extend(
                [duration.months, duration.days].into_iter().flat_map(|count| (count ^ i64::MIN).to_be_bytes()),
            );
        }
        if let Some(offset_seconds) = self.offset_seconds() {
            bytes.extend((offset_seconds ^ i32::MIN).to_be_bytes());
            bytes.extend(self.zone_name().unwrap_or_default().bytes().chain([0]));
        }
        bytes
    }

    /// The inverse of [`Self::to_bytes`]. Returns `None` if `bytes` is malformed.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (kind, rest) = bytes.split_first()?;
        let (nanoseconds, rest) = rest.split_first_chunk()?;
        let (kind, nanoseconds) =
            (*TemporalKind::ALL.get(usize::from(*kind))?, i128::from_be_bytes(*nanoseconds) ^ i128::MIN);
        if kind == TemporalKind::Duration {
            let ([months, days], []) = rest.as_chunks() else { return None };
            let [months, days] = [months, days].map(|count| i64::from_be_bytes(*count) ^ i64::MIN);
            let remainder = nanoseconds.checked_sub(i128::from(months) * AVERAGE_MONTH + i128::from(days) * DAY)?;
            return Duration::new(months, days, remainder).ok().map(Self::Duration);
        }
        let mut zone = Zone::UTC;
        if kind.has_zone() {
            let (offset_seconds, name) = rest.split_first_chunk()?;
            let name = str::from_utf8(name.strip_suffix(&[0])?).ok()?;
            zone.offset_seconds = i32::from_be_bytes(*offset_seconds) ^ i32::MIN;
            zone.name = (!name.is_empty()).then(|| name.into());
        }
        let local = from_epoch_nanoseconds(nanoseconds.checked_add(i128::from(zone.offset_seconds) * SECOND)?).ok()?;
        Self::from_zoned(kind, ZonedDateTime { local, zone }).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoding_round_trips_and_preserves_order() {
        use TemporalKind::*;
        let ascending = [
            (DateTime, "-9999-01-01T00:00+18:00"),
            (DateTime, "2017-10-29T02:30+02:00[Europe/Stockholm]"),
            (DateTime, "2017-10-29T01:30Z"),
            (DateTime, "2017-10-29T02:30+01:00"),
            (DateTime, "2017-10-29T02:30+01:00[Europe/Stockholm]"),
            (DateTime, "9999-12-31T23:59:59.999999999-05:00[America/New_York]"),
            (LocalDateTime, "1969-12-31T23:59:59.500"),
            (Date, "0001-01-01"),
            (Date, "9999-12-31"),
            (Time, "00:30+01:00"),
            (Time, "23:30-01:00"),
            (LocalTime, "00:00:00.000001"),
            (Duration, "PT-0.001S"),
            (Duration, "PT24H"),
            (Duration, "P1D"),
            (Duration, "P1M-2DT3S"),
        ];
        let values = ascending.map(|(kind, text)| Temporal::parse(kind, text).unwrap());
        for (value, (_, text)) in values.iter().zip(ascending) {
            assert_eq!(value.to_string(), text);
            assert_eq!(Temporal::from_bytes(&value.to_bytes()).as_ref(), Some(value));
        }
        for [a, b] in values.array_windows() {
            assert!(a < b && a.to_bytes() < b.to_bytes(), "{a} must precede {b}");
        }
    }
}
