//! [`Duration`]: months, days and nanoseconds, kept apart because months and days vary in length.

use surmise_common::{Error, Result, format_suggestion};

use crate::{DAY, HOUR, MINUTE, SECOND, invalid_value_error};

/// The average month of the Gregorian calendar, in nanoseconds.
pub(crate) const AVERAGE_MONTH: i128 = 2_629_746 * SECOND;

/// An amount of time. Its three components have independent signs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Duration {
    pub(crate) months: i64,
    pub(crate) days: i64,
    /// Its whole seconds fit in an `i64`.
    pub(crate) nanoseconds: i128,
}

/// A number of units, or a factor.
#[derive(Clone, Copy, Debug)]
pub enum Amount {
    /// An exact amount.
    Int(i64),
    /// An amount whose fraction carries into smaller units.
    Float(f64),
}

#[derive(Clone, Copy)]
enum Unit {
    Months(i128),
    Days(i128),
    Nanoseconds(i128),
}

const UNITS: [(&str, Unit); 11] = [
    ("years", Unit::Months(12)),
    ("quarters", Unit::Months(3)),
    ("months", Unit::Months(1)),
    ("weeks", Unit::Days(7)),
    ("days", Unit::Days(1)),
    ("hours", Unit::Nanoseconds(HOUR)),
    ("minutes", Unit::Nanoseconds(MINUTE)),
    ("seconds", Unit::Nanoseconds(SECOND)),
    ("milliseconds", Unit::Nanoseconds(1_000_000)),
    ("microseconds", Unit::Nanoseconds(1_000)),
    ("nanoseconds", Unit::Nanoseconds(1)),
];

impl Amount {
    fn to_float(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    /// Multiplies by `unit_nanoseconds`. It rounds to the nearest nanosecond, and a tie toward zero.
    fn to_nanoseconds(self, unit_nanoseconds: i128) -> Result<i128> {
        match self {
            Self::Int(int) => Ok(i128::from(int) * unit_nanoseconds),
            Self::Float(float) if float.abs() < i64::MAX as f64 => {
                let fraction = float.fract() * unit_nanoseconds as f64;
                let rounded = if fraction.fract().abs() == 0.5 { fraction.trunc() } else { fraction.round() };
                Ok(float as i128 * unit_nanoseconds + rounded as i128)
            }
            Self::Float(float) => Err(invalid_value_error(format!("a duration cannot have {float} of a unit"))),
        }
    }
}

impl Duration {
    /// Fails if the whole seconds of `nanoseconds` exceed 64 bits.
    pub fn new(months: i64, days: i64, nanoseconds: i128) -> Result<Self> {
        Self::from_wide(months.into(), days.into(), nanoseconds)
    }

    fn from_wide(months: i128, days: i128, nanoseconds: i128) -> Result<Self> {
        let narrow =
            |count: i128| i64::try_from(count).ok().filter(|&count| count != i64::MIN).ok_or_else(overflow_error);
        narrow(nanoseconds / SECOND)?;
        Ok(Self { months: narrow(months)?, days: narrow(days)?, nanoseconds })
    }

    /// Returns the months, including those of whole years.
    pub fn months(self) -> i64 {
        self.months
    }

    /// Returns the days, including those of whole weeks.
    pub fn days(self) -> i64 {
        self.days
    }

    /// Returns the hours, minutes and seconds, in nanoseconds.
    pub fn nanoseconds(self) -> i128 {
        self.nanoseconds
    }

    pub(crate) fn to_nanoseconds(self) -> i128 {
        i128::from(self.months) * AVERAGE_MONTH + i128::from(self.days) * DAY + self.nanoseconds
    }

    /// Sums amounts of named units, such as `days`. Fractions of months carry into days, and those of days into seconds.
    pub fn from_units<'a>(amounts: impl IntoIterator<Item = (&'a str, Amount)>) -> Result<Self> {
        // Each total is in nanoseconds.
        let (mut month_total, mut day_total, mut time_total) = (0i128, 0, 0);
        for (name, amount) in amounts {
            let Some((_, unit)) = UNITS.iter().find(|(unit_name, _)| unit_name.eq_ignore_ascii_case(name)) else {
                let suggestion = format_suggestion(name, UNITS.map(|(unit_name, _)| unit_name));
                return Err(invalid_value_error(format!("a duration has no unit `{name}`.{suggestion}")));
            };
            let (total, unit_nanoseconds) = match *unit {
                Unit::Months(count) => (&mut month_total, count * AVERAGE_MONTH),
                Unit::Days(count) => (&mut day_total, count * DAY),
                Unit::Nanoseconds(count) => (&mut time_total, count),
            };
            *total = total.checked_add(amount.to_nanoseconds(unit_nanoseconds)?).ok_or_else(overflow_error)?;
        }
        day_total += month_total % AVERAGE_MONTH;
        Self::from_wide(month_total / AVERAGE_MONTH, day_total / DAY, time_total + day_total % DAY)
    }

    /// Adds the components pairwise.
    pub fn checked_add(self, other: Self) -> Result<Self> {
        let add = |a: i64, b: i64| i128::from(a) + i128::from(b);
        Self::from_wide(
            add(self.months, other.months),
            add(self.days, other.days),
            self.nanoseconds + other.nanoseconds,
        )
    }

    /// Negates each component.
    #[must_use]
    pub fn negate(self) -> Self {
        Self { months: -self.months, days: -self.days, nanoseconds: -self.nanoseconds }
    }

    /// Multiplies each component by `factor`.
    pub fn checked_mul(self, factor: Amount) -> Result<Self> {
        let Amount::Int(factor) = factor else { return self.map_components(|count| count * factor.to_float()) };
        let multiply = |count: i128| count.checked_mul(factor.into()).ok_or_else(overflow_error);
        Self::from_wide(multiply(self.months.into())?, multiply(self.days.into())?, multiply(self.nanoseconds)?)
    }

    /// Divides each component by `divisor`.
    pub fn checked_div(self, divisor: Amount) -> Result<Self> {
        match divisor {
            _ if divisor.to_float() == 0.0 => {
                Err(Error::query("division by zero").with_code("ArithmeticError.DivisionByZero"))
            }
            Amount::Float(divisor) => self.map_components(|count| count / divisor),
            Amount::Int(divisor) => {
                let divisor = i128::from(divisor);
                let month_total = i128::from(self.months) * AVERAGE_MONTH / divisor;
                let day_total = i128::from(self.days) * DAY / divisor + month_total % AVERAGE_MONTH;
                let nanoseconds = self.nanoseconds / divisor + day_total % DAY;
                Self::from_wide(month_total / AVERAGE_MONTH, day_total / DAY, nanoseconds)
            }
        }
    }

    fn map_components(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        let components = [
            ("months", self.months as f64),
            ("days", self.days as f64),
            ("seconds", (self.nanoseconds / SECOND) as f64),
            ("nanoseconds", (self.nanoseconds % SECOND) as f64),
        ];
        Self::from_units(components.map(|(unit, count)| (unit, Amount::Float(scale(count)))))
    }
}

fn overflow_error() -> Error {
    Error::query("the duration does not fit in 64 bits").with_code("ArithmeticError.IntegerOverflow")
}
