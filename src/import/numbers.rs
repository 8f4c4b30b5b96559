//! Numbers in text, with a decimal point or a decimal comma. A file has one convention, so all its columns decide.

use serde::Deserialize;
use surmise_storage::Value;

use super::cell_types::{CellType, is_null_marker};

const GROUP_DIGITS: usize = 3;
/// The characters that separate thousands with either decimal mark.
const GROUP_SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// Returns `None` for codes such as `007`, `+49` or a 20-digit string, where parsing would lose characters.
pub(super) fn parse_number(cell: &str) -> Option<Value> {
    if let Some(digits) = cell.strip_prefix('−').filter(|digits| !digits.starts_with('−')) {
        return parse_number(&format!("-{digits}"));
    }
    match cell.strip_prefix('-').unwrap_or(cell).as_bytes() {
        b"inf" | b"Inf" | b"Infinity" => cell.parse().ok().map(Value::Float),
        [b'0', b'0'..=b'9', ..] => None,
        digits if digits.iter().all(u8::is_ascii_digit) => cell.parse().ok().map(Value::Int),
        [b'0'..=b'9' | b'.', ..] => cell.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::Float),
        _ => None,
    }
}

/// Parses a number with the decimal `mark`, whose thousands may be separated, as in `1.250,25`.
pub(super) fn parse_localized_number(cell: &str, mark: DecimalMark) -> Option<Value> {
    let (decimal, thousands) = if mark == DecimalMark::Comma { (',', '.') } else { ('.', ',') };
    let is_separator = |c: char| c == thousands || GROUP_SPACES.contains(&c);
    let (integer_part, fraction) = cell.split_at(cell.find(decimal).unwrap_or(cell.len()));
    let mut groups = integer_part.trim_start_matches(['-', '−']).split(is_separator);
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let is_leading_group = |group: &str| (1..=GROUP_DIGITS).contains(&group.len()) && !group.starts_with('0');
    let is_grouped = groups.next().is_some_and(is_leading_group)
        && groups.all(|group| group.len() == GROUP_DIGITS && is_digits(group));
    if integer_part.contains(is_separator) && !is_grouped {
        return None;
    }
    parse_number(&(integer_part.replace(is_separator, "") + &fraction.replacen(decimal, ".", 1)))
}

/// How the cells of one column can be read as numbers.
#[derive(Clone, Copy, Default)]
pub(super) struct NumberProfile {
    /// Every cell is a plain number.
    is_plain: bool,
    /// Every cell is a number with the user's decimal mark, or else with a comma.
    is_localized: bool,
    /// A cell has a comma that cannot separate thousands, as in `0,5`.
    has_decimal_comma: bool,
    /// A cell has both a comma and a point.
    has_both_marks: bool,
    /// The first row with a comma or a point, if the column can be read as localized numbers.
    pub first_marked_row: Option<usize>,
}

impl NumberProfile {
    pub fn from_cells<'a>(cells: impl Iterator<Item = &'a str>, user_mark: Option<DecimalMark>) -> Self {
        let (mut profile, mut has_value) = (Self { is_plain: true, is_localized: true, ..Self::default() }, false);
        for (row, cell) in cells.map(str::trim).enumerate() {
            let number = profile.is_plain.then(|| parse_number(cell)).flatten();
            if number.is_none() && is_null_marker(cell) {
                continue;
            }
            (profile.is_plain, has_value) = (number.is_some(), true);
            if profile.is_localized && !matches!(number, Some(Value::Int(_))) {
                profile.is_localized = parse_localized_number(cell, user_mark.unwrap_or(DecimalMark::Comma)).is_some();
                let is_decimal = |(integer_part, fraction): (&str, &str)| {
                    fraction.len() != GROUP_DIGITS || integer_part.trim_start_matches(['-', '−']) == "0"
                };
                profile.has_decimal_comma |= cell.split_once(',').is_some_and(is_decimal);
                profile.has_both_marks |= cell.contains(',') && cell.contains('.');
                profile.first_marked_row = profile.first_marked_row.or(cell.contains([',', '.']).then_some(row));
            }
            if !profile.is_plain && !profile.is_localized {
                return Self::default();
            }
        }
        profile.first_marked_row = profile.first_marked_row.filter(|_| profile.is_localized);
        if has_value { profile } else { Self::default() }
    }
}

/// Returns the type of each column that holds numbers. A column that could be read in two ways, as `2.019` can in a file
/// with semicolons, holds numbers only if `user_mark` or another column decides.
pub(super) fn choose_number_types(
    profiles: &[NumberProfile],
    user_mark: Option<DecimalMark>,
    has_semicolons: bool,
) -> Vec<Option<CellType>> {
    // Between tabs, `1,2` is more often a list.
    let shows_comma = |profile: &NumberProfile| {
        profile.is_localized && (profile.has_both_marks || has_semicolons && profile.has_decimal_comma)
    };
    let uses_comma = profiles.iter().any(shows_comma);
    let may_use_comma =
        has_semicolons || profiles.iter().any(|profile| profile.is_localized && profile.has_decimal_comma);
    let uses_point = profiles.iter().any(|profile| profile.is_plain && !profile.is_localized);
    let choose_type = |profile: &NumberProfile| {
        let mark = match (profile.is_plain, profile.is_localized) {
            (false, false) => return None,
            (true, false) => None,
            (_, true) if user_mark.is_some() => user_mark,
            (true, true) if profile.first_marked_row.is_none() => None,
            _ if shows_comma(profile) || uses_comma && !uses_point && profile.first_marked_row.is_some() => {
                Some(DecimalMark::Comma)
            }
            (true, true) if !uses_comma && (uses_point || !may_use_comma) => None,
            _ => return None,
        };
        Some(CellType::Number(mark))
    };
    profiles.iter().map(choose_type).collect()
}
