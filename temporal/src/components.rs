//! The named components of a value, such as `year` and `minutesOfHour`.

use crate::{Date, Duration, SECOND, Temporal, Time};

impl Temporal {
    /// Returns the integer component `name`, ignoring case, or `None` if this kind of value has no such component.
    pub fn get_component(&self, name: &str) -> Option<i128> {
        let name = name.to_ascii_lowercase();
        match (self, name.as_str()) {
            (Self::Duration(duration), _) => get_duration_component(*duration, &name),
            (Self::DateTime(_), "epochseconds") => Some(self.to_nanoseconds().div_euclid(SECOND)),
            (Self::DateTime(_), "epochmillis") => Some(self.to_nanoseconds().div_euclid(SECOND / 1000)),
            (_, "offsetseconds") => self.offset_seconds().map(i128::from),
            (_, "offsetminutes") => self.offset_seconds().map(|seconds| i128::from(seconds / 60)),
            _ => (self.date().and_then(|date| get_date_component(date, &name)))
                .or_else(|| get_time_component(self.time()?, &name))
                .map(i128::from),
        }
    }

    /// Returns the component `timezone` or `offset`.
    pub fn get_text_component(&self, name: &str) -> Option<String> {
        let offset = || self.offset_seconds().map(|seconds| crate::format::Offset(seconds).to_string());
        match name.to_ascii_lowercase().as_str() {
            "timezone" => self.zone_name().map(str::to_owned).or_else(offset),
            "offset" => offset(),
            _ => None,
        }
    }
}

/// `name` is in lower case.
pub(crate) fn get_date_component(date: Date, name: &str) -> Option<i64> {
    let quarter_index = (date.month() - 1) / 3;
    Some(match name {
        "year" => date.year().into(),
        "quarter" => (quarter_index + 1).into(),
        "month" => date.month().into(),
        "week" => date.iso_week_date().week().into(),
        "weekyear" => date.iso_week_date().year().into(),
        "day" => date.day().into(),
        "ordinalday" => date.day_of_year().into(),
        "dayofweek" | "weekday" => date.weekday().to_monday_one_offset().into(),
        "dayofquarter" | "quarterday" => {
            (date.day_of_year() - Date::new(date.year(), 3 * quarter_index + 1, 1).ok()?.day_of_year() + 1).into()
        }
        _ => return None,
    })
}

pub(crate) fn get_time_component(time: Time, name: &str) -> Option<i64> {
    Some(match name {
        "hour" => time.hour().into(),
        "minute" => time.minute().into(),
        "second" => time.second().into(),
        "millisecond" => (time.subsec_nanosecond() / 1_000_000).into(),
        "microsecond" => (time.subsec_nanosecond() / 1_000).into(),
        "nanosecond" => time.subsec_nanosecond().into(),
        _ => return None,
    })
}

fn get_duration_component(Duration { months, days, nanoseconds }: Duration, name: &str) -> Option<i128> {
    let (months, days) = (i128::from(months), i128::from(days));
    let (seconds, fraction) = (nanoseconds.div_euclid(SECOND), nanoseconds.rem_euclid(SECOND));
    Some(match name {
        "years" => months / 12,
        "quarters" => months / 3,
        "months" => months,
        "weeks" => days / 7,
        "days" => days,
        "hours" => seconds / 3600,
        "minutes" => seconds / 60,
        "seconds" => seconds,
        "milliseconds" => nanoseconds.div_euclid(1_000_000),
        "microseconds" => nanoseconds.div_euclid(1_000),
        "nanoseconds" => nanoseconds,
        "quartersofyear" => months % 12 / 3,
        "monthsofquarter" => months % 3,
        "monthsofyear" => months % 12,
        "daysofweek" => days % 7,
        "minutesofhour" => seconds / 60 % 60,
        "secondsofminute" => seconds % 60,
        "millisecondsofsecond" => fraction / 1_000_000,
        "microsecondsofsecond" => fraction / 1_000,
        "nanosecondsofsecond" => fraction,
        _ => return None,
    })
}
