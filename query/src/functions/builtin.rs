//! The table of scalar functions, and the graph, list and numeric ones.

use surmise_common::{Error, Result};
use surmise_storage::VectorMetric;
use surmise_temporal::{DifferenceUnit, SECOND};

use super::{Arguments, Body, Function, FunctionContext, lists, matching, temporal, text};
use crate::datum::{Datum, Type, overflow_error};

const ANY: &[Type] = &[];
const NUMBER: &[Type] = &[Type::Number];
const STRING: &[Type] = &[Type::String];
const LIST: &[Type] = &[Type::List];
const PATH: &[Type] = &[Type::Path];
const EDGE: &[Type] = &[Type::Edge];
const ENTITY: &[Type] = &[Type::Node, Type::Edge];
const KEYED: &[Type] = &[Type::Node, Type::Edge, Type::Map];
const SEQUENCE: &[Type] = &[Type::List, Type::String];
const MEASURABLE: &[Type] = &[Type::Path, Type::List, Type::String];
const TEMPORAL: &[Type] = &[Type::Temporal];
const NODE: &[Type] = &[Type::Node];

macro_rules! body {
    (: $body:expr) => {
        Body::General($body)
    };
    ($kind:ident: $body:expr) => {
        Body::$kind($body)
    };
}

macro_rules! functions {
    ($($name:literal $min:literal..=$max:literal, $first:ident -> $result:ident $(by $kind:ident)?: $body:expr;)*) => {
        &[$(Function { name: $name, arity: $min..=$max, first_types: $first, result: Type::$result, body: body!($($kind)?: $body) },)*]
    };
}

static FUNCTIONS: &[Function] = functions! {
    "id" 1..=1, ENTITY -> Int: get_id;
    "elementId" 1..=1, ENTITY -> String: |a| Ok(text::to_string(&get_id(a)?).into());
    "labels" 1..=1, NODE -> List: get_labels;
    "label" 1..=1, ENTITY -> String: get_label;
    "type" 1..=1, EDGE -> String: |a| Ok(a.get_edge()?.edge_type.into());
    "startNode" 1..=1, EDGE -> Node: |a| Ok(Datum::Node(a.get_edge()?.source));
    "endNode" 1..=1, EDGE -> Node: |a| Ok(Datum::Node(a.get_edge()?.target));
    "properties" 1..=1, KEYED -> Map: |a| a.cx.get_entries(&a.values[0], "properties()").map(Datum::Map);
    "keys" 1..=1, KEYED -> List: get_keys;
    "nodes" 1..=1, PATH -> List: |a| Ok(a.get_path()?.iter().step_by(2).copied().map(Datum::Node).collect());
    "relationships" 1..=1, PATH -> List: |a| Ok(a.get_path()?.iter().skip(1).step_by(2).copied().map(Datum::Edge).collect());
    "length" 1..=1, MEASURABLE -> Int: |a| a.get_path().map(|ids| (ids.len() / 2).into()).or_else(|_| get_size(a));
    "size" 1..=1, SEQUENCE -> Int: get_size;
    "isEmpty" 1..=1, ANY -> Bool: is_empty;
    "head" 1..=1, LIST -> Any: |a| Ok(a.get_list()?.first().cloned().into());
    "last" 1..=1, LIST -> Any: |a| Ok(a.get_list()?.last().cloned().into());
    "tail" 1..=1, LIST -> List: |a| Ok(a.get_list()?.iter().skip(1).cloned().collect());
    "reverse" 1..=1, SEQUENCE -> Any: reverse_sequence;
    "range" 2..=3, ANY -> List: build_range_list;
    "nullIf" 2..=2, ANY -> Any: |a| Ok(Some(a.values[0].clone()).filter(|value| value.equals(&a.values[1]) != Some(true)).into());
    "abs" 1..=1, NUMBER -> Number: compute_abs;
    "sign" 1..=1, NUMBER -> Int: |a| a.get_number(0).map(|number| (i64::from(number > 0.0) - i64::from(number < 0.0)).into());
    "ceil" 1..=1, NUMBER -> Float by Float: f64::ceil;
    "floor" 1..=1, NUMBER -> Float by Float: f64::floor;
    "round" 1..=2, NUMBER -> Float: round_number;
    "sqrt" 1..=1, NUMBER -> Float by Float: f64::sqrt;
    "exp" 1..=1, NUMBER -> Float by Float: f64::exp;
    "log" 1..=1, NUMBER -> Float by Float: f64::ln;
    "log2" 1..=1, NUMBER -> Float by Float: f64::log2;
    "log10" 1..=1, NUMBER -> Float by Float: f64::log10;
    "pow" 2..=2, NUMBER -> Float: |a| Ok(a.get_number(0)?.powf(a.get_number(1)?).into());
    "sin" 1..=1, NUMBER -> Float by Float: f64::sin;
    "cos" 1..=1, NUMBER -> Float by Float: f64::cos;
    "tan" 1..=1, NUMBER -> Float by Float: f64::tan;
    "cot" 1..=1, NUMBER -> Float by Float: |angle| angle.tan().recip();
    "asin" 1..=1, NUMBER -> Float by Float: f64::asin;
    "acos" 1..=1, NUMBER -> Float by Float: f64::acos;
    "atan" 1..=1, NUMBER -> Float by Float: f64::atan;
    "atan2" 2..=2, NUMBER -> Float: |a| Ok(a.get_number(0)?.atan2(a.get_number(1)?).into());
    "haversin" 1..=1, NUMBER -> Float by Float: |angle| (1.0 - angle.cos()) / 2.0;
    "degrees" 1..=1, NUMBER -> Float by Float: f64::to_degrees;
    "radians" 1..=1, NUMBER -> Float by Float: f64::to_radians;
    "isNaN" 1..=1, NUMBER -> Bool: |a| Ok(a.get_number(0)?.is_nan().into());
    "pi" 0..=0, ANY -> Float: |_| Ok(std::f64::consts::PI.into());
    "e" 0..=0, ANY -> Float: |_| Ok(std::f64::consts::E.into());
    "rand" 0..=0, ANY -> Float: |_| Ok(((generate_random_bits() >> 11) as f64 / (1u64 << 53) as f64).into());
    "randomUUID" 0..=0, ANY -> String: generate_random_uuid;
    "timestamp" 0..=0, ANY -> Int: |_| Ok(std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64).into());
    "toBoolean" 1..=1, ANY -> Bool: |a| a.convert_value(text::to_boolean, "a boolean, an integer or a string");
    "toInteger" 1..=1, ANY -> Int: |a| a.convert_value(text::to_integer, "a number that fits in 64 bits, a boolean or a string");
    "toFloat" 1..=1, ANY -> Float: |a| a.convert_value(text::to_float, "a number or a string");
    "toString" 1..=1, ANY -> String: |a| a.convert_value(text::to_string, "a boolean, a number, a string or a temporal value");
    "toBooleanOrNull" 1..=1, ANY -> Bool: |a| Ok(text::to_boolean(&a.values[0]).into());
    "toIntegerOrNull" 1..=1, ANY -> Int: |a| Ok(text::to_integer(&a.values[0]).into());
    "toFloatOrNull" 1..=1, ANY -> Float: |a| Ok(text::to_float(&a.values[0]).into());
    "toStringOrNull" 1..=1, ANY -> String: |a| Ok(text::to_string(&a.values[0]).into());
    "toBooleanList" 1..=1, LIST -> List: |a| a.convert_list(text::to_boolean);
    "toIntegerList" 1..=1, LIST -> List: |a| a.convert_list(text::to_integer);
    "toFloatList" 1..=1, LIST -> List: |a| a.convert_list(text::to_float);
    "toStringList" 1..=1, LIST -> List: |a| a.convert_list(text::to_string);
    "toLower" 1..=1, STRING -> String: |a| Ok(a.get_string(0)?.to_lowercase().into());
    "toUpper" 1..=1, STRING -> String: |a| Ok(a.get_string(0)?.to_uppercase().into());
    "trim" 1..=1, STRING -> String by Part: |text, _| text.trim();
    "lTrim" 1..=1, STRING -> String by Part: |text, _| text.trim_start();
    "rTrim" 1..=1, STRING -> String by Part: |text, _| text.trim_end();
    "left" 2..=2, STRING -> String by Part: text::take_left;
    "right" 2..=2, STRING -> String by Part: text::take_right;
    "substring" 2..=3, STRING -> String by Part: text::take_substring;
    "replace" 3..=3, STRING -> String: text::replace_substring;
    "split" 2..=2, STRING -> List: text::split_string;
    "coll.sort" 1..=1, LIST -> List: lists::sort_list;
    "coll.distinct" 1..=1, LIST -> List: lists::build_union;
    "coll.flatten" 1..=2, LIST -> List: lists::flatten_list;
    "coll.indexOf" 2..=2, LIST -> Int: |a| lists::find_item(a).map(Datum::Int);
    "coll.min" 1..=1, LIST -> Any: |a| Ok(lists::iter_non_null(a)?.min().cloned().into());
    "coll.max" 1..=1, LIST -> Any: |a| Ok(lists::iter_non_null(a)?.max().cloned().into());
    "coll.sum" 1..=1, LIST -> Number: lists::sum_list;
    "coll.avg" 1..=1, LIST -> Float: lists::average_list;
    "coll.contains" 2..=2, LIST -> Bool: |a| Ok((lists::find_item(a)? >= 0).into());
    "coll.union" 2..=2, LIST -> List: lists::build_union;
    "coll.intersection" 2..=2, LIST -> List: |a| lists::filter_by_membership(a, true);
    "coll.subtract" 2..=2, LIST -> List: |a| lists::filter_by_membership(a, false);
    "string.join" 2..=2, LIST -> String: matching::join_list;
    "string.indexOf" 2..=2, STRING -> Int: matching::find_substring;
    "string.regexReplace" 3..=3, STRING -> String: matching::replace_matches;
    "apoc.text.split" 2..=2, STRING -> List: matching::split_at_matches;
    "apoc.text.regexGroups" 2..=2, STRING -> List: matching::list_match_groups;
    "apoc.text.levenshteinDistance" 2..=2, STRING -> Int: |a| matching::compare_strings(a, strsim::levenshtein);
    "apoc.text.levenshteinSimilarity" 2..=2, STRING -> Float: |a| matching::compare_strings(a, strsim::normalized_levenshtein);
    "apoc.text.jaroWinklerDistance" 2..=2, STRING -> Float: |a| matching::compare_strings(a, |a, b| 1.0 - strsim::jaro_winkler(a, b));
    "apoc.text.sorensenDiceSimilarity" 2..=2, STRING -> Float: |a| matching::compare_strings(a, |a, b| strsim::sorensen_dice(&a.to_lowercase(), &b.to_lowercase()));
    "vector.similarity.cosine" 2..=2, LIST -> Float: |a| matching::compare_vectors(a, |a, b| VectorMetric::Cosine.compute_similarity(a, b));
    "vector.similarity.euclidean" 2..=2, LIST -> Float: |a| matching::compare_vectors(a, |a, b| VectorMetric::Euclidean.compute_similarity(a, b));
    "date" 0..=1, ANY -> Temporal: temporal::construct;
    "date.truncate" 2..=3, STRING -> Temporal: temporal::truncate;
    "date.transaction" 0..=1, ANY -> Temporal: temporal::read_statement_clock;
    "date.statement" 0..=1, ANY -> Temporal: temporal::read_statement_clock;
    "date.realtime" 0..=1, ANY -> Temporal: temporal::read_real_clock;
    "time" 0..=1, ANY -> Temporal: temporal::construct;
    "time.truncate" 2..=3, STRING -> Temporal: temporal::truncate;
    "time.transaction" 0..=1, ANY -> Temporal: temporal::read_statement_clock;
    "time.statement" 0..=1, ANY -> Temporal: temporal::read_statement_clock;
    "time.realtime" 0..=1, ANY -> Temporal: temporal::read_real_clock;
    "localtime" 0..=1, ANY -> Temporal: temporal::construct;
    "localtime.truncate" 2..=3, STRING -> Temporal: temporal::truncate;
    "localtime.transaction" 0..=1, ANY -> Temporal: temporal::read_statement_clock;
    "localtime.statement" 0..=1, ANY -> Temporal: temporal::read_statement_clock;
    "localtime.realtime" 0..=1, ANY -> Temporal: temporal::read_real_clock;
    "datetime" 0..=1, ANY -> Temporal: temporal::construct;
    "datetime.truncate" 2..=3, STRING -> Temporal: temporal::truncate;
    "datetime.transaction" 0..=1, ANY -> Temporal: temporal::read_statement_clock;
    "datetime.statement" 0..=1, ANY -> Temporal: temporal::read_statement_clock;
    "datetime.realtime" 0..=1, ANY -> Temporal: temporal::read_real_clock;
    "localdatetime" 0..=1, ANY -> Temporal: temporal::construct;
    "localdatetime.truncate" 2..=3, STRING -> Temporal: temporal::truncate;
    "localdatetime.transaction" 0..=1, ANY -> Temporal: temporal::read_statement_clock;
    "localdatetime.statement" 0..=1, ANY -> Temporal: temporal::read_statement_clock;
    "localdatetime.realtime" 0..=1, ANY -> Temporal: temporal::read_real_clock;
    "datetime.fromEpoch" 2..=2, NUMBER -> Temporal: |a| temporal::from_epoch(a, &[SECOND, 1]);
    "datetime.fromEpochMillis" 1..=1, NUMBER -> Temporal: |a| temporal::from_epoch(a, &[SECOND / 1000]);
    "duration" 1..=1, ANY -> Temporal: temporal::construct;
    "duration.between" 2..=2, TEMPORAL -> Temporal: |a| temporal::measure_difference(a, DifferenceUnit::All);
    "duration.inMonths" 2..=2, TEMPORAL -> Temporal: |a| temporal::measure_difference(a, DifferenceUnit::Months);
    "duration.inDays" 2..=2, TEMPORAL -> Temporal: |a| temporal::measure_difference(a, DifferenceUnit::Days);
    "duration.inSeconds" 2..=2, TEMPORAL -> Temporal: |a| temporal::measure_difference(a, DifferenceUnit::Seconds);
};

/// Names that other graph databases use.
const ALIASES: &[(&str, &str)] = &[
    ("ceiling", "ceil"),
    ("ln", "log"),
    ("lower", "toLower"),
    ("upper", "toUpper"),
    ("rels", "relationships"),
    ("char_length", "size"),
    ("string_split", "split"),
    ("apoc.coll.toset", "coll.distinct"),
    ("apoc.text.join", "string.join"),
    ("apoc.text.indexof", "string.indexOf"),
    ("apoc.text.replace", "string.regexReplace"),
    ("apoc.text.regreplace", "string.regexReplace"),
    ("apoc.text.distance", "apoc.text.levenshteinDistance"),
    ("levenshtein", "apoc.text.levenshteinDistance"),
    ("list_sort", "coll.sort"),
    ("list_distinct", "coll.distinct"),
    ("list_contains", "coll.contains"),
    ("list_sum", "coll.sum"),
];

fn get_id(arguments: Arguments<'_>) -> Result<Datum> {
    match arguments.values[0] {
        Datum::Node(id) | Datum::Edge(id) => Ok(Datum::Int(id.into())),
        _ => Err(arguments.type_error(0, "a node or a stored edge")),
    }
}

fn get_labels(arguments: Arguments<'_>) -> Result<Datum> {
    let Datum::Node(node) = arguments.values[0] else { return Err(arguments.type_error(0, "a node")) };
    arguments.cx.require_existing(&arguments.values[0])?;
    Ok(arguments.cx.get_label_names(node)?.into_iter().collect())
}

/// Returns a node's first label or an edge's type.
fn get_label(arguments: Arguments<'_>) -> Result<Datum> {
    match arguments.values[0] {
        Datum::Node(node) => Ok(arguments.cx.get_label_names(node)?.into_iter().next().into()),
        _ => Ok(arguments.get_edge()?.edge_type.into()),
    }
}

fn get_keys(Arguments { cx, values, .. }: Arguments<'_>) -> Result<Datum> {
    match &values[0] {
        Datum::Proposed(edge) => Ok(edge.fields.names().iter().copied().collect()),
        keyed => Ok(cx.get_entries(keyed, "keys()")?.iter().map(|(key, _)| Datum::String(key.clone())).collect()),
    }
}

fn get_size(arguments: Arguments<'_>) -> Result<Datum> {
    match &arguments.values[0] {
        Datum::List(items) => Ok(items.len().into()),
        Datum::String(text) => Ok(text::count_characters(text).into()),
        _ => Err(arguments.type_error(0, "a list or a string")),
    }
}

fn is_empty(arguments: Arguments<'_>) -> Result<Datum> {
    match &arguments.values[0] {
        Datum::Map(entries) => Ok(entries.is_empty().into()),
        _ => Ok((get_size(arguments)? == Datum::Int(0)).into()),
    }
}

fn reverse_sequence(arguments: Arguments<'_>) -> Result<Datum> {
    match &arguments.values[0] {
        Datum::String(text) => Ok(text.chars().rev().collect::<String>().into()),
        _ => Ok(arguments.get_list()?.iter().rev().cloned().collect()),
    }
}

/// Returns the integers of `range(start, end, step)`, or `None` if an argument is null.
pub(crate) fn iter_range(arguments: &[Datum]) -> Result<Option<impl ExactSizeIterator<Item = i64> + use<>>> {
    let mut bounds = [0, 0, 1];
    for (bound, argument) in bounds.iter_mut().zip(arguments) {
        match argument {
            Datum::Int(int) => *bound = i128::from(*int),
            Datum::Null => return Ok(None),
            other => {
                return Err(other
                    .make_type_error("range()", "integers")
                    .with_code("ArgumentError.InvalidArgumentType"));
            }
        }
    }
    let [start, end, step] = bounds;
    if step == 0 {
        return Err(Error::query("the step of range() cannot be 0").with_code("ArgumentError.NumberOutOfRange"));
    }
    let count = if (end - start).signum() == -step.signum() { 0 } else { (end - start) / step + 1 };
    Ok(Some((0..count.try_into().unwrap_or(usize::MAX)).map(move |index| (start + index as i128 * step) as i64)))
}

fn build_range_list(Arguments { cx, values, .. }: Arguments<'_>) -> Result<Datum> {
    let Some(range) = iter_range(values)? else { return Ok(Datum::Null) };
    if range.len() > u32::MAX as usize {
        return Err(Error::new(
            surmise_common::ErrorKind::Limit,
            "this range is too long for a list. UNWIND it directly",
        ));
    }
    cx.execution_context().check_memory_available(range.len() * size_of::<Datum>())?;
    Ok(range.collect())
}

fn compute_abs(arguments: Arguments<'_>) -> Result<Datum> {
    match arguments.values[0] {
        Datum::Int(int) => int.checked_abs().map(Datum::Int).ok_or_else(overflow_error),
        _ => Ok(arguments.get_number(0)?.abs().into()),
    }
}

fn round_number(arguments: Arguments<'_>) -> Result<Datum> {
    let digits = match arguments.values.get(1) {
        None => None,
        Some(&Datum::Int(digits)) => Some(digits),
        Some(_) => return Err(arguments.type_error(1, "an integer")),
    };
    Ok(round_to_digits(arguments.get_number(0)?, digits).into())
}

/// Rounds `number`. Ties round toward positive infinity without `digits`, and away from zero with it.
#[inline]
pub(crate) fn round_to_digits(number: f64, digits: Option<i64>) -> f64 {
    let Some(digits) = digits else { return if number.fract() == -0.5 { number.ceil() } else { number.round() } };
    if let Ok(exponent @ 0..=15) = u32::try_from(digits) {
        let scale = 10u64.pow(exponent) as f64;
        let scaled = number * scale;
        if scaled.abs() < 1e9 && (scaled.fract().abs() - 0.5).abs() > 1e-6 {
            return scaled.round() / scale;
        }
    }
    // Near a tie, shift the decimal point in the string form, because 1.005 * 100 is 100.49999999999999.
    let shift = |number: f64, exponent: i64| {
        format!("{number}e{exponent}").parse::<f64>().ok().filter(|scaled| scaled.is_finite())
    };
    let digits = digits.clamp(-400, 400);
    shift(number, digits).and_then(|scaled| shift(scaled.round(), -digits)).unwrap_or(number)
}

fn generate_random_bits() -> u64 {
    use std::hash::BuildHasher;
    // Each `RandomState` has new keys, seeded by the operating system's random number generator.
    std::hash::RandomState::new().hash_one(0u8)
}

fn generate_random_uuid(_: Arguments<'_>) -> Result<Datum> {
    let (version, variant) = (generate_random_bits() & !0xf000 | 0x4000, generate_random_bits() >> 2 | 1 << 63);
    let hex = format!("{version:016x}{variant:016x}");
    Ok([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").into())
}

impl Function {
    pub fn get_by_name(name: &str) -> Option<&'static Self> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
        let name = name.strip_prefix("apoc.").filter(|name| name.starts_with("coll.")).unwrap_or(name);
        FUNCTIONS.iter().find(|function| function.name.eq_ignore_ascii_case(name))
    }

    pub fn iter_names() -> impl Iterator<Item = &'static str> {
        FUNCTIONS.iter().map(|function| function.name)
    }

    pub fn is_volatile(&self) -> bool {
        matches!(self.name, "rand" | "randomUUID" | "timestamp") || self.name.ends_with(".realtime")
    }

    pub(crate) fn call(&self, cx: &dyn FunctionContext, values: &[Datum]) -> Result<Datum> {
        if values.iter().any(Datum::is_null) && self.name != "nullIf" {
            return Ok(Datum::Null);
        }
        if values.iter().any(Datum::is_large) {
            cx.execution_context().check_cancelled()?;
        }
        let arguments = Arguments { cx, values, name: self.name };
        match self.body {
            Body::General(body) => body(arguments),
            Body::Float(body) => Ok(body(arguments.get_number(0)?).into()),
            Body::Part(body) => {
                let (text, counts) = (arguments.get_string(0)?, &mut [0; 2][..values.len() - 1]);
                (1..)
                    .zip(&mut *counts)
                    .try_for_each(|(position, count)| arguments.get_count(position).map(|value| *count = value))?;
                Ok(body(text, counts).into())
            }
        }
    }
}
