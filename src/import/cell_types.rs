//! The types of cells in text, and their declarations in Neo4j's header format, such as `age:int` or `tags:string[]`.

use surmise_common::ColumnAnnotation;
use surmise_storage::Value;
use surmise_temporal::{Temporal, TemporalKind};

use super::ImportOptions;
use super::numbers::{DecimalMark, parse_localized_number, parse_number};
use crate::files::has_time_zone;

/// The strings that denote a missing value in a column that is not text.
const NULL_MARKERS: [&str; 8] = ["", "NA", "N/A", "#N/A", "NaN", "null", "None", "-"];

const NAMESPACE_PREFIXES: [&str; 5] = ["dc", "dct", "dcterms", "schema", "prism"];

pub(super) fn is_null_marker(trimmed_cell: &str) -> bool {
    NULL_MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(trimmed_cell))
}

#[derive(Clone, PartialEq)]
pub(super) enum CellType {
    Text,
    /// An integer or a float, as it is written: plainly, or with a decimal mark and separated thousands.
    Number(Option<DecimalMark>),
    Integer(Option<DecimalMark>),
    Float(Option<DecimalMark>),
    Boolean,
    /// A map of coordinates. It has the defaults that the header gives.
    Point(String),
    /// The zone is that of a value that has none.
    Temporal(TemporalKind, Option<String>),
}

impl CellType {
    /// Returns `None` if `cell` is not a valid value of this type.
    pub fn parse_cell(&self, cell: &str) -> Option<Value> {
        let trimmed = cell.trim();
        let parse_with = |mark: Option<DecimalMark>| match mark {
            Some(mark) => parse_localized_number(trimmed, mark),
            None => parse_number(trimmed),
        };
        let value = match self {
            Self::Text if cell.is_empty() => None,
            Self::Text => Some(cell.into()),
            Self::Number(mark) => parse_with(*mark),
            Self::Integer(mark) => trimmed.parse().ok().map(Value::Int).or_else(|| parse_with(*mark)),
            Self::Float(mark) => match mark.and_then(|_| parse_with(*mark)) {
                Some(Value::Int(int)) => Some(Value::Float(int as f64)),
                localized => localized.or(trimmed.parse().ok().filter(|float: &f64| !float.is_nan()).map(Value::Float)),
            },
            Self::Boolean => trimmed.to_ascii_lowercase().parse().ok().map(Value::Bool),
            Self::Point(defaults) => parse_point(trimmed, defaults),
            Self::Temporal(kind, zone) => parse_temporal(trimmed, *kind, zone.as_deref()).map(Value::from),
        };
        value.or_else(|| is_null_marker(trimmed).then_some(Value::Null))
    }
}

fn parse_temporal(cell: &str, kind: TemporalKind, default_zone: Option<&str>) -> Option<Temporal> {
    // SQL databases put a space before the time.
    let text = cell.replacen(' ', "T", 1);
    let is_zoned = matches!(kind, TemporalKind::DateTime | TemporalKind::Time);
    let Some(zone) = default_zone.filter(|_| is_zoned && !has_time_zone(&text)) else {
        return Temporal::parse(kind, &text).ok();
    };
    let local_kind = if kind == TemporalKind::Time { TemporalKind::LocalTime } else { TemporalKind::LocalDateTime };
    let mut fields = surmise_temporal::Fields::new(kind);
    fields
        .set_base(kind.name(), &Temporal::parse(local_kind, &text).ok()?)
        .and_then(|()| fields.set_zone(zone))
        .ok()?;
    fields.build(surmise_temporal::read_clock()).ok()
}

/// Parses `{latitude: 55.6, longitude: 12.9}`.
fn parse_point(cell: &str, defaults: &str) -> Option<Value> {
    let own_entries = cell.strip_prefix('{')?.strip_suffix('}')?;
    let mut entries = Vec::<(std::sync::Arc<str>, Value)>::new();
    for entry in own_entries.split(',').chain(defaults.split(',').filter(|entry| !entry.trim().is_empty())) {
        let [key, value] = <[&str; 2]>::from(entry.split_once(':')?).map(|part| part.trim().trim_matches(['\'', '"']));
        if !entries.iter().any(|(existing, _)| existing.eq_ignore_ascii_case(key)) {
            let value = match &*key.to_lowercase() {
                "crs" => value.into(),
                "srid" => Value::Int(value.parse().ok()?),
                _ => Value::Float(value.parse().ok()?),
            };
            entries.push((key.to_lowercase().into(), value));
        }
    }
    Some(Value::Map(entries.into()))
}

/// The type of a whole cell, which may be a list.
#[derive(Clone)]
pub(super) struct DeclaredType {
    item_type: CellType,
    /// `None` unless the cell is a list.
    item_separator: Option<char>,
    /// The number of items that a vector must have.
    dimensions: Option<usize>,
}

impl From<CellType> for DeclaredType {
    fn from(item_type: CellType) -> Self {
        Self { item_type, ..Self::TEXT }
    }
}

impl DeclaredType {
    pub const TEXT: Self = Self { item_type: CellType::Text, item_separator: None, dimensions: None };

    /// Returns the property name and its type, or `None` if `annotation` names no type, as in `dc:title`.
    pub fn from_annotation<'a>(annotation: &ColumnAnnotation<'a>, options: &ImportOptions) -> Option<(&'a str, Self)> {
        let is_vector = annotation.matches_name(":vector");
        let type_name =
            if is_vector { annotation.get_option("coordinateType").unwrap_or("float") } else { annotation.type_name };
        let item_type = match &*type_name.to_lowercase() {
            "string" | "char" => CellType::Text,
            "int" | "long" | "short" | "byte" | "integer" => CellType::Integer(options.decimal),
            "float" | "double" => CellType::Float(options.decimal),
            "boolean" => CellType::Boolean,
            "point" => CellType::Point(annotation.options.to_owned()),
            name => {
                CellType::Temporal(TemporalKind::from_name(name)?, annotation.get_option("timezone").map(String::from))
            }
        };
        let item_separator = (annotation.is_array || is_vector).then(|| options.get_array_delimiter());
        let dimensions = annotation.get_option("dimensions").and_then(|count| count.parse().ok());
        // `dc:date` and its kin are prefixed names.
        let is_prefixed_name =
            matches!(item_type, CellType::Temporal(..)) && NAMESPACE_PREFIXES.contains(&annotation.name);
        (!annotation.name.is_empty() && !is_prefixed_name)
            .then_some((annotation.name, Self { item_type, item_separator, dimensions }))
    }

    pub fn is_text(&self) -> bool {
        self.item_type == CellType::Text && self.item_separator.is_none()
    }

    /// Returns `None` if `cell` is not a valid value of this type.
    #[inline]
    pub fn parse_cell(&self, cell: &str) -> Option<Value> {
        let Some(separator) = self.item_separator.filter(|_| !cell.trim().is_empty()) else {
            return self.item_type.parse_cell(cell);
        };
        let parse_item = |item: &str| {
            if self.item_type == CellType::Text { Some(item.into()) } else { self.item_type.parse_cell(item) }
        };
        let items: Vec<Value> = cell.split(separator).map(parse_item).collect::<Option<_>>()?;
        self.dimensions.is_none_or(|count| count == items.len()).then(|| Value::List(items.into()))
    }
}
