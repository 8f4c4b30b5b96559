//! Converts the publication dates of citations to ISO 8601.

const MONTH_NAMES: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const YEARS: std::ops::RangeInclusive<u32> = 1000..=2999;
const MIN_MONTH_ABBREVIATION_LEN: usize = 3;

/// Returns the date in `text` as `2019`, `2019-03` or `2019-03-27`: as precise as it is unambiguous. A range such as
/// `1998 Dec-1999 Jan` gives its start, and `03/04/2019` only its year. Returns `None` if there is no year.
pub fn normalize_date(text: &str) -> Option<String> {
    let text = text.trim();
    let words: Vec<&str> = match text.len() == "20190327".len() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        true => vec![&text[..4], &text[4..6], &text[6..]],
        false => text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect(),
    };
    let parse_year = |word: &str| word.parse().ok().filter(|year| YEARS.contains(year));
    let (year_index, year) = (0..).zip(&words).find_map(|(index, word)| Some((index, parse_year(word)?)))?;
    // The day of `2019-03-27T10:00` ends at the `T`.
    let parse_number = |word: &str| word.split('T').next()?.parse::<u32>().ok();
    let (month, day) = match (&words[..year_index], &words[year_index + 1..]) {
        ([], [month, rest @ ..]) => {
            (parse_month_name(month).or(parse_number(month)), rest.first().and_then(|day| parse_number(day)))
        }
        ([month], _) => (parse_month_name(month).or(parse_number(month)), None),
        ([.., day, month], _) | ([.., month, day], _)
            if parse_month_name(month).is_some() && parse_number(day).is_some() =>
        {
            (parse_month_name(month), parse_number(day))
        }
        ([first, second], _) => match (parse_number(first), parse_number(second)) {
            (Some(day @ 13..), month) | (month, Some(day @ 13..)) => (month, Some(day)),
            // Only the order day, month, year is written with points.
            (day @ Some(_), month) if text.contains('.') => (month, day),
            (month, day) if month == day => (month.or(parse_month_name(first)), day),
            _ => (None, None),
        },
        _ => (None, None),
    };
    Some(match (month.filter(|month| (1..=12).contains(month)), day) {
        (Some(month), Some(day)) if (1..=count_days(year, month)).contains(&day) => {
            format!("{year}-{month:02}-{day:02}")
        }
        (Some(month), _) => format!("{year}-{month:02}"),
        (None, _) => year.to_string(),
    })
}

fn parse_month_name(word: &str) -> Option<u32> {
    let matches_word = |name: &str| name.get(..word.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(word));
    let month = (1..).zip(MONTH_NAMES).find(|(_, name)| matches_word(name))?.0;
    (word.len() >= MIN_MONTH_ABBREVIATION_LEN).then_some(month)
}

fn count_days(year: u32, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400))),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

#[cfg(test)]
mod tests {
    use super::normalize_date;

    #[test]
    fn date_is_as_precise_as_it_is_unambiguous() {
        for (expected, texts) in [
            (
                "2019-03-27",
                "2019 Mar 27|2019/03/27/|2019-03-27T10:00:00Z|20190327|March 27, 2019|27 Mar 2019|27.03.2019",
            ),
            ("2019-03", "2019 Mar-Apr|00.03.2019|2019/03//|2019 3|Mar 2019|2019 Mar 32|2019 Mar-2020 Jan|3/2019"),
            ("2019", "2019|2019 Spring|2019///|03/04/2019|2019-2020|Winter 2019|2019.0"),
        ] {
            texts.split('|').for_each(|text| assert_eq!(normalize_date(text).as_deref(), Some(expected), "{text}"));
        }
        assert_eq!([normalize_date(""), normalize_date("in press"), normalize_date("12")], [None, None, None]);
    }
}
